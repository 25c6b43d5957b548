"""A release as rows: linear forms of the counts, each with bounds and a concave log-likelihood."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from bayesdp.arrays import Bools, Floats, Ints
from bayesdp.inference.counts.rows import finite_end
from bayesdp.measurement import Measurement
from bayesdp.mechanisms import Bounds, RandomizedResponse
from bayesdp.mechanisms.base import CellLikelihood
from bayesdp.mechanisms.confined import Confined
from bayesdp.release import Release


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows of one observation."""

    matrix: sparse.csr_array
    # From points (rows, k) to the log-likelihood at each, up to a constant.
    log: Callable[[Floats], Floats]
    # (rows, 2): the range of each row's likeliest values. Where `spread` is 0, no other is possible.
    peak: Floats
    spread: Floats
    # Whether the middle of `peak` is an estimate, as it is not for a bound.
    estimates: Bools | bool = True

    @property
    def whole(self) -> Bools:
        return np.asarray(abs(self.matrix - self.matrix.rint()).sum(axis=1) == 0)


def is_concave(release: Release, measurement: Measurement) -> bool:
    """Whether `rows_of` gives its true likelihood, and not a stand-in."""
    cells = measurement.mechanism.cell_likelihood(measurement.result, release.known_total)
    lattice = getattr(measurement.mechanism, "discrete", False) and measurement.sensitivity.fractional
    if cells is None or not measurement.mechanism.log_concave or measurement.link != "identity":
        return False
    return not (lattice and cells.spread.any())


def total_rows(release: Release, size: int) -> Rows:
    peak = np.array([release.total_range or (0, np.inf)], dtype=np.float64)
    return Rows(sparse.csr_array(np.ones((1, size))), np.zeros_like, peak, np.zeros(1), estimates=False)


def rows_of(release: Release, measurement: Measurement, members: Ints, guess: Floats | None) -> Rows | None:
    """A ratio's stand-in holds its denominators at a table `guess`. A selection has none."""
    matrix = sparse.csr_array(measurement.matrix[:, members], dtype=np.float64)
    mechanism, result = measurement.mechanism, measurement.result
    cells = mechanism.cell_likelihood(result, release.known_total)
    if cells is None:
        return _reports(matrix, result, mechanism) if isinstance(mechanism, RandomizedResponse) else None
    if measurement.link == "ratio":
        return None if guess is None else _ratios(matrix, cells, guess)
    if isinstance(mechanism, Confined):
        return _confined(matrix, cells, mechanism)
    log = _tabulated(cells)
    if getattr(mechanism, "discrete", False) and measurement.sensitivity.fractional:
        ends = cells.parameters[:, 4:6]  # the range of the noisy values, before it is cut to whole numbers
        return Rows(matrix, _interpolated(log, ends), ends, cells.spread, not isinstance(mechanism, Bounds))
    return Rows(matrix, log, cells.peak, cells.spread, not isinstance(mechanism, Bounds))


def _tabulated(cells: CellLikelihood) -> Callable[[Floats], Floats]:
    def log(points: Floats) -> Floats:
        values = np.zeros(points.shape)
        for column, true in zip(values.T, points[noisy].T, strict=True):
            column[noisy] = cells.log(parameters, true)
        return values

    noisy = cells.spread > 0
    parameters = cells.parameters[noisy]
    return log


def _interpolated(log: Callable[[Floats], Floats], ends: Floats) -> Callable[[Floats], Floats]:
    """Whole-number noise reaches a result only from a whole distance. This fills in between."""

    def between(points: Floats) -> Floats:
        anchor = finite_end(ends)[:, None]
        below = anchor + np.floor(points - anchor)
        return (below + 1 - points) * log(below) + (points - below) * log(below + 1)

    return between


def _reports(matrix: sparse.csr_array, reports: Floats, mechanism: RandomizedResponse) -> Rows:
    """As if the records had been drawn from the table with replacement."""
    (truth, lie), total = mechanism.odds(len(reports)), reports.sum()
    centre = (reports - lie * total) / (truth - lie)
    return Rows(
        matrix,
        lambda true: xlogy(reports[:, None], lie * total + (truth - lie) * true) - (truth - lie) * true,
        np.stack([centre, centre], axis=1),
        np.sqrt(reports + 1) / (truth - lie),
    )


def _confined(matrix: sparse.csr_array, cells: CellLikelihood, mechanism: Confined) -> Rows:
    """As if the noise were plain Laplace."""
    peak = np.repeat(cells.peak[:, :1], 2, axis=1)
    return Rows(matrix, lambda true: -np.abs(true - peak[:, :1]) / mechanism.scale, peak, cells.spread)


def _ratios(matrix: sparse.csr_array, cells: CellLikelihood, guess: Floats) -> Rows:
    """Each row is the numerator less the released ratio times the denominator."""
    above, below = matrix[: len(cells.peak)], matrix[len(cells.peak) :]
    ratio, log = finite_end(cells.peak)[:, None], _tabulated(cells)
    size = np.maximum(below @ guess, 1)[:, None]
    return Rows(
        sparse.csr_array(above - below.multiply(ratio)),
        lambda excess: log(ratio + excess / size),
        (cells.peak - ratio) * size,
        cells.spread * size[:, 0],
    )


def stacked(parts: Sequence[Rows]) -> Rows:
    ends = np.cumsum([len(part.spread) for part in parts])[:-1]

    def log(points: Floats) -> Floats:
        return np.vstack([part.log(own) for part, own in zip(parts, np.split(points, ends), strict=True)])

    return Rows(
        sparse.vstack([part.matrix for part in parts], format="csr"),
        log,
        np.vstack([part.peak for part in parts]),
        np.concatenate([part.spread for part in parts]),
        np.concatenate([np.broadcast_to(part.estimates, len(part.spread)) for part in parts]),
    )
