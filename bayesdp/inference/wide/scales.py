"""The sizes of the effects, estimated by steps up their approximate marginal density."""

import numpy as np
from scipy import sparse

from bayesdp.arrays import Floats
from bayesdp.inference.wide.normal import Solution
from bayesdp.inference.wide.regions import Regions
from bayesdp.inference.wide.terms import Terms

# The degrees of freedom of the effects' Student's t.
FREEDOM = 4.0
# Learned scales are raised by this much in their logs: an estimate is too sure, and so is any one prior.
_CAUTION = 0.5
# The sds of log scales: what all of a kind share, and each one's own.
_SHARED, _OWN = 0.5, 0.7
_LARGEST, _LARGEST_OF_CELLS, _LONGEST_STEP = 4.0, 2.5, 0.5
# One common value makes an attribute's scale large, which must not put all its rare ones at zero.
_LARGEST_OF_VALUES = 1.3


class Scales:
    def __init__(self, regions: Regions, terms: Terms, *, learned: bool) -> None:
        self._terms, self.learned = terms, learned
        self._logs = terms.log_typical + _CAUTION * learned
        self._doubts, self._weights = 0 * self._logs, np.ones(len(terms.of_normal))
        self._largest = np.full(regions.size, _LARGEST_OF_CELLS if learned else _LARGEST)
        self._largest[regions.tables[0,].cells.start :] = _LARGEST_OF_VALUES if learned else _LARGEST

    @property
    def _sds(self) -> Floats:
        # A scale that is in doubt is taken at its mean, which is above its likeliest value.
        return np.asarray(np.exp(self._logs + self._doubts / 2).clip(0.01, _LARGEST))

    @property
    def spreads(self) -> Floats:
        """The variance of each cell's own effect."""
        return np.asarray(np.minimum(self._sds[self._terms.of_cell], self._largest) ** 2)

    @property
    def normals(self) -> sparse.csr_array:
        """From the coefficients to standard normals. An outlier among them is given a wider law."""
        return sparse.diags_array(self._weights**0.5 / self._sds[self._terms.of_normal]) @ self._terms.normals

    def loosen(self) -> None:
        self._logs = self._logs + _CAUTION * self.learned

    def learn(
        self, found: Solution, probes: Solution, noise: Floats, informed: Floats, slopes: Floats
    ) -> None:
        """`probes` and `noise` are from `Normal.deviations`.

        For each cell, `informed` is the precision that its log mean has from the results, and `slopes` is
        its log evidence's slope by its log scale.
        """
        terms, count, normals = self._terms, len(self._logs), self.normals
        standard, probed = normals @ found.coefficients, normals @ probes.coefficients
        # The share of a cell's own effect that the coefficients took up.
        leverage, seen = np.minimum(informed * (probes.log_means**2).mean(axis=1), 1), self.spreads * informed
        # How many of a term's coefficients the results fix.
        fixed = np.bincount(terms.of_normal, (noise * (noise - probed)).mean(axis=1), count).clip(0)
        slope = np.bincount(terms.of_cell, slopes + seen * leverage, count)
        slope += np.bincount(terms.of_normal, standard**2, count) - fixed
        curvature = np.bincount(terms.of_cell, 2 * (seen * (1 - leverage)) ** 2, count) + fixed + _OWN**-2
        unusual = self._logs - terms.log_typical
        alike = np.bincount(terms.kind, unusual) / (np.bincount(terms.kind) + (_OWN / _SHARED) ** 2)
        step = (slope - (unusual - alike[terms.kind]) / _OWN**2) / (curvature + np.abs(slope))
        self._logs = np.minimum(
            self._logs + step.clip(-_LONGEST_STEP, _LONGEST_STEP), np.log(_LARGEST) - _CAUTION
        )
        self._doubts = 1 / curvature
        self._weights = (FREEDOM + 1) / (FREEDOM + (standard**2 + (probed**2).mean(axis=1)) / self._weights)
