"""Draws of the regions' cells, as real numbers that are never negative."""

from functools import cache

import numpy as np
from scipy.special import gammaincinv, ndtr

from bayesdp.arrays import Floats
from bayesdp.inference.wide.kernels.dealing import skew
from bayesdp.inference.wide.propagation import Propagation

_PILOTS, _WIDEST, _CHEAP_CELLS, _SHARING = 128, 5.0, 4000, 4
# A count with less variance than this is exact.
_KNOWN = 1e-3
# Gamma laws of these shapes are tabulated. Past the last, a cell is left normal.
_SHAPES = np.geomspace(0.05, 400, 72)
_DEVIATIONS = np.linspace(-_WIDEST, _WIDEST, 81)


@cache
def _curves() -> Floats:
    """Each law's quantiles over its mean, at the normal's; and last a line from 0 to 2."""
    curves = gammaincinv(_SHAPES[:, None], ndtr(_DEVIATIONS))
    weights = np.exp(-(_DEVIATIONS**2) / 2)
    return np.vstack([curves / np.average(curves, 1, weights)[:, None], 1 + _DEVIATIONS / _WIDEST])


class TableDraws:
    """A count near zero is skewed, so each normal draw is moved to the same quantile of a gamma law."""

    def __init__(self, found: Propagation, rng: np.random.Generator) -> None:
        self._normal = found.normal
        # How many draws are made from each solution of the linear system.
        self.sharing = _SHARING if found.regions.size > _CHEAP_CELLS else 1
        self.means: Floats = np.maximum(found.cells, 1e-6) * found.regions.possible
        variances = (self._normal.deviations(_PILOTS, rng)[0].cells ** 2).mean(axis=1) + 1e-30
        self.variances: Floats = variances
        # Rounding to whole records will supply this much.
        rounding = np.minimum(self.means / (1 + 6 * self.means), 0.8 * variances)
        shapes = self.means**2 / (variances - rounding)
        self._which = np.searchsorted(np.sqrt(_SHAPES[1:] * _SHAPES[:-1]), shapes) + (shapes > _SHAPES[-1])
        last = len(_DEVIATIONS) - 1
        self._scales = (
            np.where(shapes > _SHAPES[-1], 0.5 / (self.means + 1e-30), variances**-0.5 / _WIDEST / 2) * last
        )
        known = (
            (variances < _KNOWN)
            & (np.abs(self.means - self.means.round()) < _KNOWN**0.5)
            & (found.cells > 0.5)
        )
        self.means[known], self._scales[known], self._which[known] = (
            self.means[known].round(),
            0,
            len(_SHAPES),
        )

    def draw(self, draws: int, rng: np.random.Generator) -> Floats:
        """An array (draws, cells)."""
        deviations = self._normal.deviations(-(-draws // self.sharing), rng)[0].cells
        if self.sharing > 1:  # a combination of unit length has the same law
            mixes = rng.standard_normal((deviations.shape[1], -(-draws // 2)))
            deviations = deviations @ (np.hstack([mixes, -mixes]) / np.tile(np.linalg.norm(mixes, axis=0), 2))
        out = np.empty((draws, len(self.means)))
        skew(np.ascontiguousarray(deviations), self.means, self._scales, _curves(), self._which, out)
        return out
