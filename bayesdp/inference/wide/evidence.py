"""A release's results, as exact likelihoods of single cells and normal ones of sums."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesdp.arrays import Bools, Floats, Ints
from bayesdp.errors import InputError
from bayesdp.inference.counts.likelihoods import real_likelihood
from bayesdp.inference.wide.regions import Regions
from bayesdp.inference.wide.total import Total
from bayesdp.measurement import Measurement
from bayesdp.mechanisms import CellLikelihood, RandomizedResponse, Selection

# The variance of a result that has no noise.
EXACT, _LEAST_TOTAL = 1e-6, 0.1
# A sum's limit acts on the estimate once that is past it by this share.
_OVERSTEP = 0.25


class _OfCells(NamedTuple):
    likelihood: CellLikelihood
    entries: Ints
    cells: Ints


class Sums(NamedTuple):
    """Each row times the cells is about its target."""

    rows: sparse.csr_array
    targets: Floats
    variances: Floats


class Evidence:
    """`centres` and `noise` are a normal stand-in for each cell's own results, if it has any."""

    def __init__(self, regions: Regions) -> None:
        size, release = regions.size, regions.release
        self._of_cells: list[_OfCells] = []
        # Each sum's row, its divisor's if it is a ratio, and the likeliest values and the sd of its result.
        # The first is the total's.
        self._limits: tuple[float, float] = release.total_range or (0, np.inf)
        sums = [sparse.csr_array(([1.0], ([0], [size - 1])), (1, size))]
        divisors, spans, totals = [sparse.csr_array((1, size))], [np.array([[*self._limits, 0.0]])], []
        precisions, pulls, bounded = np.zeros(size), np.zeros(size), np.zeros(size, bool)
        # Which cells have a result that gives one value.
        self.is_plain = np.zeros(size, bool)
        # What each cell's own results allow, but for a chance of about 1%.
        self.floors, self.ceilings = np.zeros(size), np.full(size, np.inf)
        bounded[-1] = release.total_range is not None
        for index, m in enumerate(regions.measurements):
            if isinstance(m.mechanism, Selection):
                continue
            rows, likelihood = regions.rows_of(index), real_likelihood(m, release.known_total)
            span = _survey(m) if likelihood is None else np.column_stack([likelihood.peak, likelihood.spread])
            rows, below = rows[: len(span)], rows[len(span) :]
            lengths = np.diff(rows.indptr)
            single = (
                (lengths == 1) & (rows.sum(axis=1) == 1) & (likelihood is not None and m.link == "identity")
            )
            if m.link == "identity":
                capping = np.isfinite(span[:, 1]) & ((rows < 0).sum(axis=1) == 0)
                bounded[rows[np.flatnonzero(capping)].indices] = True
                home = regions.tables[regions.homes[index]].cells
                if _is_partition(rows, regions.possible[home].sum()):
                    totals += _total_of(span)
            if likelihood is not None and single.any():
                entries = np.flatnonzero(single)
                cells = rows.indices[rows.indptr[entries]].astype(np.int64)
                self._of_cells.append(_OfCells(likelihood, entries, cells))
                centres, variances = _as_normal(span[entries], counts=True)
                self.is_plain[cells] |= ~_allows_many(span[entries])
                low, high, spread = span[entries].T
                limited = _allows_many(span[entries])
                np.maximum.at(self.floors, cells[limited], (low - 2.5 * spread)[limited])
                np.minimum.at(self.ceilings, cells[limited], (high + 2.5 * spread).clip(0)[limited])
                np.add.at(precisions, cells, 1 / variances)
                np.add.at(pulls, cells, centres / variances)
            others = np.flatnonzero(~single & (lengths > 0))
            sums.append(rows[others])
            divisors.append(below[others] if m.link == "ratio" else sparse.csr_array((len(others), size)))
            spans.append(span[others])
        with np.errstate(divide="ignore"):
            self.noise: Floats = 1 / precisions
        self.centres: Floats = pulls / (precisions + 1e-300)
        self._rows, self._divisors = (sparse.vstack(each, format="csr") for each in (sums, divisors))
        self._spans = np.concatenate(spans)
        self._spans[:, 0] = np.where(
            self._rows.min(axis=1).toarray() < 0,
            self._spans[:, 0],
            self._spans[:, 0].clip(min=np.where(_allows_many(self._spans), 0, -np.inf)),
        )
        # Which of the sums' limits have been overstepped, and so act on the estimate.
        self._pressed = ~_allows_many(self._spans)
        self._pressed[0] = np.isfinite(self._limits[1])
        self.placed = regions.determined(precisions > 0)
        self._limits = max(self._limits[0], self.floors[-1]), min(self._limits[1], self.ceilings[-1])
        self.total: Total | None = None
        if totals or self._limits[0] == self._limits[1]:
            centres, variances = np.array(totals or [(self._limits[0], EXACT)]).T
            self.fix_total(float(np.average(centres, weights=1 / variances)), (1 / variances).sum() ** -0.5)
        if not regions.determined(bounded)[-1]:
            raise InputError(
                "Nothing bounds the number of records, so a flat prior on the total has no posterior. Give "
                "Release n=, exactly or as (low, high), or observe the total."
            )

    def fix_total(self, centre: float, sd: float) -> None:
        self.total = Total(centre, sd, *self._limits)
        self._spans[0, :2], self._pressed[0] = max(self.total.mean, _LEAST_TOTAL), True

    @property
    def limits(self) -> Floats:
        """The least and the most of each sum whose result allows many values. The others have none."""
        (low, high, spread), plain = self._spans.T, np.diff(self._divisors.indptr) == 0
        return np.where(
            plain & _allows_many(self._spans), [low - spread, high + spread], [[-np.inf], [np.inf]]
        )

    def log_likelihoods(self, counts: Floats) -> Floats:
        """Of each cell's own results, at its row of `counts`."""
        logs = np.zeros(counts.shape)
        for likelihood, entries, cells in self._of_cells:
            parameters = likelihood.parameters[entries].repeat(counts.shape[1], axis=0)
            own = likelihood.log(parameters, counts[cells].reshape(-1)).reshape(len(cells), -1)
            logs += (
                sparse.csc_array(
                    (np.ones(len(cells)), cells, np.arange(len(cells) + 1)), (len(logs), len(cells))
                )
                @ own
            )
        return logs

    @property
    def total_guess(self) -> float:
        plain = np.flatnonzero(
            (np.diff(self._divisors.indptr) == 0) & (self._rows.max(axis=1).toarray() == 1)
        )
        return float(_as_normal(self._spans[plain], counts=True)[0].max(initial=1))

    def sums(self, cells: Floats, *, pressing: bool) -> Sums:
        """Near these counts, by which a ratio's noise is scaled. `pressing` holds them to the limits."""
        targets, variances = _as_normal(self._spans, counts=False)
        ratio = np.diff(self._divisors.indptr) > 0
        below = np.where(ratio, np.maximum(self._divisors @ cells, 1), 1)
        current, (low, high, spread) = self._rows @ cells / below, self._spans.T
        nearest = current.clip(low, high)
        slack = _OVERSTEP * np.abs(nearest) + spread + 1e-3
        self._pressed |= pressing & (np.abs(current - nearest) > np.where(ratio, 0, slack))
        one_sided, end = np.isinf(variances), np.where(np.isfinite(low), low, np.minimum(high, 1e150))
        width = _OVERSTEP * np.abs(end) + spread + 1e-3
        targets = np.where(one_sided, end + np.where(np.isfinite(low), width, -width), targets)
        variances = np.where(self._pressed, np.where(one_sided, width**2, variances), np.inf)
        targets = np.where(self._pressed, targets, current)
        rows = self._rows - sparse.diags_array(targets * ratio) @ self._divisors
        return Sums(rows, targets * ~ratio, np.minimum(variances * below**2, 1e40))


def _is_partition(rows: sparse.csr_array, cells: int) -> bool:
    return bool((rows.data == 1).all() and rows.nnz == len(np.unique(rows.indices)) == cells)


def _total_of(spans: Floats) -> list[tuple[float, float]]:
    """A table's total and its variance, unless too many of its results give only limits."""
    centres, variances = _as_normal(spans, counts=True)
    limited = _allows_many(spans)
    # The errors of guesses between limits may all be one way.
    guessed, noise = np.sqrt(variances[limited]).sum() ** 2, (variances[~limited] - EXACT).sum()
    return [(centres.sum(), noise + guessed + EXACT)] if guessed <= noise else []


def _allows_many(spans: Floats) -> Bools:
    """Whether each result gives limits, as a bound, a clamp or a threshold does, and not one value."""
    return np.asarray(spans[:, 1] - spans[:, 0] > 2 * spans[:, 2] + 1)


def _as_normal(spans: Floats, *, counts: bool) -> tuple[Floats, Floats]:
    """The middle and the variance of the values that each result allows. It may allow any large one."""
    low, high, spread = spans.T
    if counts:
        low = np.where(low < high, np.minimum(low.clip(0), high), low)
    low, high = np.where(np.isfinite(low), low, -1e150), np.where(np.isfinite(high), high, 1e150)
    closed = high - low < 1e149
    middle = np.where(closed, (low + high) / 2, np.where(low > -1e150, low, np.minimum(high, 0)))
    return middle, np.where(closed, spread**2 + (high - low) ** 2 / 12 + EXACT, np.inf)


def _survey(m: Measurement) -> Floats:
    """Each category's count as its randomised reports estimate it."""
    assert isinstance(m.mechanism, RandomizedResponse)
    truth, lie = m.mechanism.odds(len(m.result))
    reports = m.result.sum()
    counts = (m.result - lie * reports) / (truth - lie)
    own = counts.clip(0, reports)
    variances = own * truth * (1 - truth) + (reports - own) * lie * (1 - lie)
    # The reports' total is fixed, so each one's error is also in the others'.
    return np.column_stack([counts, counts, np.sqrt(variances / (1 - 1 / len(counts))) / (truth - lie)])
