"""Takes out of each draw the blur that tight results were given for the sake of the chains."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesdp.arrays import Array, Floats
from bayesdp.inference.counts.kriging import Kriging
from bayesdp.release import Release

_MOST_PASSES, _LONGEST_PULL = 30, 1.0
# No tilt moves the mean of a table that has all its records in one bin. So a draw that misses by this many
# tolerances is tried again, mixed with this share of the typical table.
_STUCK, _OF_TYPICAL = 20, 0.05
# An aim is met within these shares of its own variance and of the sampling variance.
_OF_AIM, _OF_SAMPLING = 0.01, 0.001
# Each pass closes the gaps to about this share, since a tilt is not linear anyway.
_LEFT_BY_PASS = 0.1


class Aims(NamedTuple):
    """`forms` are sums of the layout's rows. Each has a result, or else is only to be kept where it is."""

    forms: sparse.csr_array
    results: Floats
    # The variance of the result. If there is none, the most by which the form may move.
    noise: Floats
    # The variance that was added to the result's, or 0 if there is none.
    blur: Floats


class Restorer:
    """Moves each blurred sum as a Kalman update would, and tilts the table to match.

    The update is by a second reading of the result, which holds the information that the blur took away.
    """

    def __init__(self, release: Release, aims: Aims, sums: Floats, typical: Floats) -> None:
        """`sums` holds the layout's rows in some of the draws, and `typical` is a table of rates."""
        total = sparse.csr_array(1.0 * release.grid.possible[None])
        matrix = aims.forms @ sparse.vstack([*(m.matrix for m in release.measurements), total], format="csr")
        sampling, spread = matrix.power(2) @ typical, (aims.forms @ sums.T).var(axis=1)
        eased = aims.blur > 0
        variances = np.where(eased, aims.noise, np.minimum(aims.noise, spread))
        units = np.sqrt(_OF_AIM * variances + _OF_SAMPLING * sampling + 1e-100)
        # Cells must give way far more than the rows do, whose variances then only settle conflicts.
        firmness = _OF_AIM * (sampling[eased] / aims.blur[eased]).min()
        scaled = sparse.diags_array(1 / units)
        self._kriging = Kriging(sparse.csr_array(scaled @ matrix), typical, firmness * variances / units**2)
        used, self._typical = self._kriging.rows, typical[:, None]
        second = np.zeros(len(eased))
        second[eased] = aims.noise[eased] * (1 + aims.noise[eased] / aims.blur[eased])
        self._forms, self._results = (scaled @ aims.forms)[used], (aims.results / units)[used, None]
        self._sds = (np.sqrt(second) / units)[used, None]
        self._gains = (eased * spread / (spread + second + 1e-100))[used, None]

    def restored(self, rates: Array, sums: Floats, rng: np.random.Generator) -> Floats:
        """`sums` holds each draw's rows as the chains left them. Any sampling error in `rates` is kept."""
        tables, matrix = np.array(rates.T, np.float64, order="C"), self._kriging.matrix
        readings = self._results + self._sds * rng.standard_normal((len(self._sds), len(rates)))
        aims = matrix @ tables + self._gains * (readings - self._forms @ sums.T)
        tilted = self._tilted(tables, aims)
        stuck = (np.abs(aims - matrix @ tilted) * (self._gains > 0)).max(axis=0) > _STUCK
        mixed = tables[:, stuck] + _OF_TYPICAL * (self._typical - tables[:, stuck])
        tilted[:, stuck] = self._tilted(mixed, aims[:, stuck])
        return np.ascontiguousarray(tilted.T)

    def _tilted(self, tables: Floats, aims: Floats) -> Floats:
        """By Newton's method. A table is a column, and aims that conflict are met as nearly as may be."""
        tables, matrix, moving = tables.copy(), self._kriging.matrix, np.arange(tables.shape[1])
        own = tables
        for _ in range(_MOST_PASSES):
            gaps = aims - matrix @ own
            far = np.abs(gaps).max(axis=0) > 1
            if not far.any():
                break
            moving, own, aims, gaps = moving[far], own[:, far], aims[:, far], gaps[:, far]
            sizes = _LEFT_BY_PASS * np.sqrt((gaps**2).mean(axis=0))
            pulls, left = self._kriging.pulls_for(own, gaps / sizes)
            own *= np.exp(np.clip(pulls * sizes, -_LONGEST_PULL, _LONGEST_PULL))
            tables[:, moving], aims = own, aims - left * sizes
        return tables
