"""A release's results, as exact likelihoods of single cells and normal ones of sums."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesdp.arrays import Floats, Ints
from bayesdp.errors import InputError
from bayesdp.inference.counts.likelihoods import real_likelihood
from bayesdp.inference.wide.regions import Regions
from bayesdp.measurement import Measurement
from bayesdp.mechanisms import CellLikelihood, RandomizedResponse, Selection

# The variance of a result that has no noise.
EXACT = 1e-6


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
        empty = sparse.csr_array((0, size))
        # Each sum's row, its divisor's if it is a ratio, and the likeliest values and the sd of its result.
        sums, divisors, spans = [empty], [empty], [np.empty((0, 3))]
        precisions, pulls, self._bounded = np.zeros(size), np.zeros(size), ~regions.possible
        if (total := release.total_range) is not None:
            sums.append(sparse.eye_array(size, format="csr")[[size - 1]])
            divisors.append(sparse.csr_array((1, size)))
            spans.append(np.array([[*total, 0.0]]))
            self._bounded[-1] = True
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
                self._bounded[rows[np.flatnonzero(capping)].indices] = True
            if likelihood is not None and single.any():
                entries = np.flatnonzero(single)
                cells = rows.indices[rows.indptr[entries]].astype(np.int64)
                self._of_cells.append(_OfCells(likelihood, entries, cells))
                centres, variances = _as_normal(span[entries], counts=True)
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
        self._check_bounded(regions)
        self.placed = regions.determined(precisions > 0)

    def _check_bounded(self, regions: Regions) -> None:
        if not regions.determined(self._bounded)[-1]:
            raise InputError(
                "Nothing bounds the number of records, so a flat prior on the total has no posterior. Give "
                "Release n=, exactly or as (low, high), or observe the total."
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

    def sums(self, cells: Floats) -> Sums:
        """Near these counts, about which a ratio is made linear."""
        targets, variances = _as_normal(self._spans, counts=False)
        ratio = np.diff(self._divisors.indptr) > 0
        below = np.where(ratio, np.maximum(self._divisors @ cells, 1), 1)
        current = self._rows @ cells / below
        (low, high, spread), open_ended = self._spans.T, np.isinf(variances)
        # A limit on one side acts only where it is pressed against.
        slack = spread + 0.01 * np.abs(current) + 1
        pressed = open_ended & ((current < low + 2 * slack) | (current > high - 2 * slack))
        targets = np.where(pressed, np.clip(current, low + slack, high - slack), targets)
        variances = np.where(pressed, slack**2 / 4, variances)
        rows = self._rows - sparse.diags_array(current * ratio) @ self._divisors
        return Sums(rows, (targets - current * ratio) * below, np.minimum(variances * below**2, 1e40))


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
