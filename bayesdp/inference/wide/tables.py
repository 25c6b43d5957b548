"""Draws of the regions' cells, as real numbers that are never negative."""

from functools import cache

import numpy as np
from scipy.special import gammaincinv, ndtr

from bayesdp.arrays import Array, Floats, column_fingerprints
from bayesdp.inference.wide.kernels.skewing import restore, skew
from bayesdp.inference.wide.propagation import Propagation
from bayesdp.inference.wide.total import truncated

_PILOTS, _WIDEST, _CHEAP_CELLS, _SHARING = 96, 5.0, 4000, 4
_CLOSE, _FEWEST_SWEEPS, _WORK = 0.25, 6, 600_000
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
    """A count near zero is skewed, so each normal draw is moved to the same quantile of a gamma law.

    That upsets the sums that are known better than their cells, so those are then restored.
    """

    def __init__(self, found: Propagation, rng: np.random.Generator) -> None:
        assert found.evidence.total is not None
        self._found, self._total, self._links = found, found.evidence.total, found.regions.links.shape[0]
        self._by_total, sums = found.normal.response(self._links), found.normal.sums
        # How many draws are made from each solution of the linear system.
        self.sharing = _SHARING if found.regions.size > _CHEAP_CELLS else 1
        pilots = self._deviations(_PILOTS * self.sharing, rng)
        self.variances: Floats = (pilots**2).mean(axis=1) + 1e-30
        self._set_curves(found.cells * found.regions.possible)
        self._rows, self._row_sds = sums.rows, ((sums.rows @ pilots) ** 2).mean(axis=1) ** 0.5 + 1e-9
        # A sum is held to a share of its sd. With none, margins need agree only about as well as is known.
        sizes, limited = abs(sums.rows), np.isfinite(found.evidence.limits).any(axis=0)
        surest = sizes[: self._links]
        surest.data = np.minimum(self.means, 1)[surest.indices] / (self.variances + 1)[surest.indices] ** 0.5
        of_links = (sizes.shape[0] == self._links + 1) / (surest.max(axis=1).toarray() + 1e-9)
        self._tolerances = _CLOSE * np.append(of_links, self._row_sds[self._links :] * ~limited)
        self._tolerances += 0.02 * sizes.max(axis=1).toarray() + 1e-13 * (sizes @ self.means)

    @property
    def patterns(self) -> Array:
        """A mark for each cell, which is the same only for cells that no result tells apart."""
        regions, own = self._found.regions, self._rows[self._links + 1 :].tocsc()
        singly = (
            np.arange(1, regions.size + 1, dtype=np.uint64) * self._found.evidence.placed * regions.possible
        )
        marks = column_fingerprints(own) + singly
        for region in regions.tables.values():
            salted = (marks[region.cells] ^ marks[region.cells] >> np.uint64(29)) * np.uint64(
                0xBF58476D1CE4E5B9
            )
            for child in region.children:
                np.add.at(marks[regions.tables[child].cells], region.places_in(child), salted)
        return np.asarray(marks)

    @property
    def leeway(self) -> Floats:
        """The variance by which records may stray from each drawn cell, which a precise sum makes small."""
        own, found = self._rows[self._links + 1 :].tocoo(), self.variances.copy()
        np.minimum.at(found, own.col, (self._tolerances[self._links + 1 :][own.row] / _CLOSE / own.data) ** 2)
        return found + 1

    def _set_curves(self, means: Floats) -> None:
        variances, last = self.variances, len(_DEVIATIONS) - 1
        known = (variances < _KNOWN) & (np.abs(means - means.round()) < _KNOWN**0.5) & (means > 0.5)
        means = np.where(known, means.round(), np.maximum(means, 1e-6) * self._found.regions.possible)
        # Rounding to whole records will supply some of the variance.
        shapes = means**2 / (variances - np.minimum(means / (1 + 6 * means), 0.8 * variances))
        normal = known | (shapes > _SHAPES[-1])
        self._which = np.searchsorted(np.sqrt(_SHAPES[1:] * _SHAPES[:-1]), shapes) + normal
        self._scales = np.where(normal, 0.5 / (means + 1e-30), variances**-0.5 / _WIDEST / 2) * last * ~known
        self.means: Floats = means
        self._freedoms = np.minimum(variances / (means + 1e-30), 1 + means / _SHAPES[0]) * ~known

    def _deviations(self, draws: int, rng: np.random.Generator) -> Floats:
        """An array (cells, draws)."""
        found = self._found
        deviations = found.normal.deviations(-(-draws // self.sharing), rng)[0].cells
        if self.sharing > 1:  # a combination of unit length has the same law
            mixes = rng.standard_normal((deviations.shape[1], -(-draws // 2)))
            mixes /= np.linalg.norm(mixes, axis=0)
            deviations = deviations @ np.hstack([mixes, -mixes])[:, :draws]
        totals = self._total.quantiles(rng.random(draws)) - found.cells[-1]
        amounts = np.vstack([totals, rng.standard_normal(draws)])
        return np.asarray(deviations + np.column_stack([self._by_total, found.sensitivity]) @ amounts)

    def draw(self, draws: int, rng: np.random.Generator) -> Floats:
        """An array (draws, cells)."""
        deviations, out, rows = self._deviations(draws, rng), np.empty((draws, len(self.means))), self._rows
        skew(np.ascontiguousarray(deviations), self.means, self._scales, _curves(), self._which, out)
        bounds = self._found.evidence.floors, self._found.evidence.ceilings
        out.clip(*bounds, out=out)
        moves, centres = (rows @ deviations).T, rows @ self._found.cells
        low, high = np.hstack(
            [np.outer([-np.inf, np.inf], np.ones(self._links)), self._found.evidence.limits]
        )
        if len(held := np.flatnonzero(np.isfinite(low) | np.isfinite(high))):
            sds = self._row_sds[held]
            ends = ((end[held] - centres[held]) / sds for end in (low, high))
            moves[:, held] = sds * truncated(ndtr(moves[:, held] / sds), *ends)
        matrix = rows.indptr.astype(np.int64), rows.indices.astype(np.int64), rows.data
        sweeps = _FEWEST_SWEEPS + _WORK // rows.nnz
        restore(
            *matrix,
            self._tolerances,
            self._freedoms,
            *bounds,
            sweeps,
            np.ascontiguousarray(centres + moves),
            out,
        )
        out[:, -1] = (centres + moves)[:, self._links].clip(0)
        return out
