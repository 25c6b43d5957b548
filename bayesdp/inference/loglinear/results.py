"""A release's results as the compiled `Likelihood` of its rows' expected values."""

from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesdp.arrays import Bools, Floats, Ints
from bayesdp.inference.counts.likelihoods import real_likelihood
from bayesdp.inference.loglinear.kernels.likelihood import LOGGED, PLAIN, Likelihood
from bayesdp.inference.loglinear.layout import Layout
from bayesdp.inference.loglinear.restoring import Aims
from bayesdp.inference.loglinear.smoothing import Curves, place_knots, smooth, within_limits
from bayesdp.inference.tables import distinct_rows
from bayesdp.measurement import Link
from bayesdp.mechanisms import Additive, Bounds, CellLikelihood, Mechanism, RandomizedResponse, Selection
from bayesdp.observation import MAX_COUNT
from bayesdp.release import Release

# Sampling error of sd 1 in a score blurs a choice about as much as this scale does.
_SCALE_PER_SD = 0.8
_SMALL_COUNT = 60
# A count with such noise says nothing, and its curve would be all rounding error.
_USELESS_NOISE = 100 * MAX_COUNT
# As shares of a row's size: the least blur that rounding allows, and the most that whole counts take out.
_FINEST, _LOOSEST = 1e-6, 0.03
# The most that a `Restorer` is given. With more on a count, its group could be empty, and so meet any sum.
_LOOSEST_COUNT, _LOOSEST_SUM = 0.05, 0.15
# The bend at the mode is far less than that where the effects are rougher.
_TO_SPARE = 100
# Choices are blurred by this share of a candidate's records, in all. Draws are then weighted to undo that.
_LOOSEST_CHOICE, _FEWEST_CANDIDATES = 0.4, 8


class _Part(NamedTuple):
    mechanism: Mechanism
    result: Floats
    link: Link
    rows: Ints
    likelihood: CellLikelihood | None
    # For counts, the most that one can be. None for other sums.
    most: float | None


class _Sums(NamedTuple):
    """A row's true answer is its expected value plus its offset, with sampling error and more variance."""

    # The rows, as sums of the layout's.
    mix: sparse.csr_array
    offsets: Floats
    variances: Floats


class Results:
    """Each result's sampling error is blurred into its likelihood, as if the errors were independent.

    That loses what differences of large sums say about small ones. Where it would matter, the likelihood is
    `sharp` instead: it is that of the data set's own sums, blurred only as much as the chains need.
    """

    def __init__(self, release: Release, layout: Layout) -> None:
        self._layout, self._rows, n = layout, layout.rows, release.known_total
        self._parts: list[_Part] = []
        start = 0
        for m in release.measurements:
            rows, start = start + np.arange(m.matrix.shape[0]), start + m.matrix.shape[0]
            counts = m.link == "identity" and bool((m.matrix.data == 1).all())
            # Surveys and votes have no likelihood above the total.
            most = (np.inf if isinstance(m.mechanism, Additive) else n) if counts else None
            self._parts.append(_Part(m.mechanism, m.result, m.link, rows, real_likelihood(m, n), most))
        if total := release.total_range:
            bounds, nothing = Bounds(low=total[0], high=total[1]), np.zeros(1)
            rows, likelihood = np.array([start]), bounds.cell_likelihood(nothing, None)
            self._parts.append(_Part(bounds, nothing, "identity", rows, likelihood, np.inf))
        # The sd of each row's noise, and whether its result places it about that closely.
        self._noise, self._placed = np.full(start + 1, np.inf), np.zeros(start + 1, bool)
        # Which rows are weighted sums, and the likeliest value of each count that is placed.
        self._summed, self._counts = np.zeros(start + 1, bool), np.full(start + 1, np.nan)
        self.total_guess = 1.0
        for part in self._parts:
            if part.likelihood and part.link == "identity":
                (low, high), spread = part.likelihood.peak.T, part.likelihood.spread
                self._noise[part.rows], self._placed[part.rows] = spread, high - low.clip(0) <= 2 * spread
                self._summed[part.rows], placed = part.most is None, self._placed[part.rows]
                if part.most is not None:
                    self._counts[part.rows[placed]] = high[placed]
                self.total_guess = max(self.total_guess, float(low.clip(0).sum()) * (part.most is not None))

    @cached_property
    def is_direct(self) -> bool:
        """Whether every cell of every clique has a result of its own, each about as good as the others."""
        rows, starts = self._rows, self._layout.starts[: len(self._layout.cliques) + 1]
        single = np.flatnonzero((np.diff(rows.indptr) == 1) & self._placed)
        noise, possible = np.full(self._rows.shape[1], np.inf), np.isfinite(self._layout.offsets)
        np.minimum.at(noise, rows.indices[rows.indptr[single]], self._noise[single])
        tables = (noise[start:stop][possible[start:stop]] for start, stop in pairwise(starts))
        return all(np.isfinite(table).all() and table.max() <= 2 * table.min() + 1 for table in tables)

    @property
    def counted(self) -> Bools:
        """The axes along which some count, as against a sum or a choice, tells values apart."""
        scopes = (
            scope
            for part, scope in zip(self._parts, self._layout.scopes, strict=False)
            if part.most is not None
        )
        return np.isin(np.arange(len(self._layout.axes)), [axis for scope in scopes for axis in scope])

    def sharper_blur(self, margins: Floats, needed: Floats) -> tuple[Floats, bool]:
        """Each row's variance, no less than is `needed`, and whether any count would gain by it."""
        blur = np.maximum(needed, np.maximum(self._noise**2 / 10, 2 * _of_one_record(self._rows)))
        gains = self._rows @ margins > 2 * (self._noise**2 + 2 * blur) + _SMALL_COUNT
        return blur, bool((gains & ~self._summed).any())

    def eased_blur(self, aims: Aims, margins: Floats, needed: Floats) -> tuple[Floats, Bools]:
        """As much of each row's `needed` variance as does no harm, and the rows that must then be restored.

        The others are left to the whole counts, which follow results if sampling error is far above noise.
        """
        rows = aims.forms @ self._rows
        sampling, sizes = _sampling_variances(rows, margins), abs(rows) @ margins
        noise = np.minimum(self._noise, 1e100) ** 2 + 1e-9
        harmless = np.minimum(sampling**2 / noise / 100, (_LOOSEST * sizes) ** 2)
        shares = np.where(np.isnan(self._counts), _LOOSEST_SUM, _LOOSEST_COUNT)
        wide = np.minimum(_TO_SPARE * needed, (shares * sizes) ** 2)
        restored = ~np.isnan(aims.results) & (wide > 2 * (aims.noise + sampling))
        restored &= (needed > aims.noise + sampling)[restored].any()
        return np.where(restored, wide, np.minimum(needed, harmless)), restored

    def aims(self, margins: Floats, most: Floats | None, least: Floats | None = None) -> Aims:
        """A form for each row, as `likelihood` reads it. Its result is NaN unless it points to one value."""
        sums, size = self._centred(margins, self._limits(margins, most, least)), len(self._noise)
        results, noise, weights = np.full(size, np.nan), np.full(size, np.inf), np.zeros(size)
        ratios, expected = sparse.csr_array((size, size)), self._rows @ margins
        for part in self._parts:
            rows = part.rows
            if isinstance(part.mechanism, Selection):
                rows = rows[int(part.result[0])]
                noise[rows] = self._choice_scale(part, margins, eased=True)[0] ** 2
            weights[rows] = 1
            if not part.likelihood:
                continue
            (low, high), spread = part.likelihood.peak.T, part.likelihood.spread
            pointed = high - low <= 2 * spread
            middle = (np.where(pointed, low, 0) + np.where(pointed, high, 0)) / 2
            if part.link == "ratio":
                rows, below = np.split(rows, 2)
                weights[rows], weights[below] = 1 / np.maximum(expected[below], 1), 0
                level = np.where(pointed, middle, expected[rows] * weights[rows])
                ratios += sparse.csr_array((level * weights[rows], (rows, below)), ratios.shape)
                middle = 0 * middle
            results[rows[pointed]], noise[rows[pointed]] = middle[pointed], spread[pointed] ** 2
        forms = sparse.csr_array(sparse.diags_array(weights) @ sums.mix - ratios)
        noise += sums.variances + _of_one_record(forms @ self._rows) / 10
        return Aims(forms, results - sums.offsets, noise, np.zeros(size))

    def likelihood(
        self, margins: Floats, most: Floats | None = None, least: Floats | None = None, *, eased: bool = True
    ) -> tuple[sparse.csr_array, Likelihood]:
        """The rows, and their likelihood. `margins` are the factors' expected counts, roughly.

        Each row is blurred by its sampling variance, but by no more than `most` and no less than `least`.
        If `eased`, choices are blurred further.
        """
        limits = self._limits(margins, most, least)
        sums = self._centred(margins, limits)
        parts, choices, scales, roundings = [], [], np.ones(len(limits)), np.zeros(len(limits))
        for part in self._parts:
            if isinstance(part.mechanism, Selection):
                rows, winner = part.rows, part.rows[int(part.result[0])]
                scales[rows], variance = self._choice_scale(part, margins, eased=eased)
                roundings[rows] = variance * (part.link != "identity")
                bonus = len(rows) // 2 * (part.link == "depth")
                choices.append([rows[0], len(rows) - bonus, winner, bonus])
            else:
                parts.append(self._curves(part, sums, margins, limits) if part.likelihood else _survey(part))
        curves = Curves.join([curves for _, curves in parts])
        firsts = np.cumsum([0, *(len(curves.knots) for _, curves in parts)])
        table = np.concatenate(
            [t + [0, 0, first, first] for (t, _), first in zip(parts, firsts, strict=False)]
        )
        chosen = np.array(choices, dtype=np.int64).reshape(-1, 4)
        likelihood = Likelihood(table, curves.knots, chosen, scales, roundings, table[:, 2].copy())
        return sums.mix @ self._rows, likelihood

    def _limits(self, margins: Floats, most: Floats | None, least: Floats | None) -> Floats:
        # A sum's sampling error depends on how its values are spread, which may be unknown.
        of_sums = np.maximum(self._noise**2 / (2 if most is None else 5), 2 * _of_one_record(self._rows))
        caps = np.where(self._summed, of_sums, np.inf if most is None else most)
        finest = (_FINEST * (abs(self._rows) @ margins) * np.isfinite(self._noise)) ** 2
        finest[finest < 1] = 0  # so that small counts still share their curves
        return np.column_stack([finest if least is None else np.maximum(least, finest), caps])

    def _choice_scale(self, part: _Part, margins: Floats, *, eased: bool) -> tuple[float, float]:
        """The scale of a choice's scores, and the variance by which they are blurred."""
        assert isinstance(part.mechanism, Selection)
        rows, winner = self._rows[part.rows], int(part.result[0])
        variance = float(_sampling_variances(rows[[winner]], margins)[0])
        if eased and not self.is_direct:
            records = float((abs(rows) @ margins).max()) * 2 / max(rows.shape[0], _FEWEST_CANDIDATES)
            choices = sum(isinstance(each.mechanism, Selection) for each in self._parts)
            variance = max(variance, (_LOOSEST_CHOICE * records / choices) ** 2)
        return float(np.hypot(part.mechanism.noise, _SCALE_PER_SD * variance**0.5)), variance

    def _centred(self, margins: Floats, limits: Floats) -> _Sums:
        """A sum shares most of its sampling error with the count of its records, whose result shows it."""
        rows, (offsets, variances) = self._rows, np.zeros((2, len(self._noise)))
        sums, counts = np.flatnonzero(self._summed), np.flatnonzero(~np.isnan(self._counts))
        shared = ((rows[sums] != 0).astype(np.int64) @ rows[counts].T).tocoo()
        within = np.flatnonzero(shared.data == np.diff(rows.indptr)[sums[shared.row]])
        expected = rows @ margins
        within = within[np.argsort(expected[counts[shared.col[within]]], kind="stable")]
        chosen = within[np.unique(shared.row[within], return_index=True)[1]]
        own, partner = sums[shared.row[chosen]], counts[shared.col[chosen]]
        sampling, noise = (
            within_limits(expected[partner, None], limits[partner])[:, 0],
            self._noise[partner] ** 2,
        )
        mean, seen = expected[own] / np.maximum(expected[partner], 1), sampling / (sampling + noise)
        offsets[own], variances[own] = mean * seen * self._counts[partner], mean**2 * seen * noise
        # The centred row's own sampling variance counts this part again.
        variances[own] -= (mean * (1 - seen)) ** 2 * expected[partner]
        shifts = sparse.csr_array((mean * seen, (own, partner)), (len(offsets),) * 2)
        return _Sums(sparse.eye_array(len(offsets), format="csr") - shifts, offsets, variances.clip(0))

    def _curves(self, part: _Part, sums: _Sums, margins: Floats, limits: Floats) -> tuple[Ints, Curves]:
        assert part.likelihood is not None
        rows, matrix = part.rows, sums.mix[part.rows] @ self._rows
        divisors, used = (
            np.full(len(rows), PLAIN if part.most is None else LOGGED),
            np.diff(matrix.indptr) > 0,
        )
        if part.most is not None:
            used &= part.likelihood.spread < _USELESS_NOISE
        if part.link == "ratio":
            (rows, divisors), half = np.split(rows, 2), len(rows) // 2
            used, below = used[half:], matrix[half:] @ margins + 1e-9
            ratios = sparse.diags_array(matrix[:half] @ margins / below)
            matrix = sparse.diags_array(1 / np.maximum(below, 1)) @ (matrix[:half] - ratios @ matrix[half:])
        variances = limits[rows]
        if part.most is None:
            own = np.minimum(_sampling_variances(matrix, margins), variances[:, 1]) + sums.variances[rows]
            variances = np.maximum(own, variances[:, 0])[:, None].repeat(2, axis=1)
        # Suppressed cells, and most small counts, share their curves.
        marks = np.column_stack([part.likelihood.parameters, variances, sums.offsets[rows]])[used]
        first, which = distinct_rows(marks)
        picked = np.flatnonzero(used)[first]
        whole = isinstance(part.mechanism, Additive) and part.mechanism.discrete
        curves = smooth(_picked(part.likelihood, picked), variances[picked], part.most, whole)
        curves.knots[:, 0] -= sums.offsets[rows[picked]].repeat(np.diff(curves.starts))
        return _curve_table(rows[used], divisors[used], curves, which), curves


def _of_one_record(matrix: sparse.csr_array) -> Floats:
    """Each row's mean square weight."""
    return np.asarray(matrix.multiply(matrix).sum(axis=1) / np.diff(matrix.indptr).clip(1))


def _sampling_variances(matrix: sparse.csr_array, margins: Floats) -> Floats:
    return np.asarray(np.maximum(matrix.multiply(matrix) @ margins, _of_one_record(matrix)) + 1e-18)


def _picked(likelihood: CellLikelihood, rows: Ints) -> CellLikelihood:
    parameters, peak, spread = likelihood.parameters[rows], likelihood.peak[rows], likelihood.spread[rows]
    return replace(likelihood, parameters=parameters, peak=peak, spread=spread)


def _curve_table(rows: Ints, divisors: Ints | int, curves: Curves, which: Ints | slice = slice(None)) -> Ints:
    columns = rows, divisors, curves.starts[:-1][which], curves.starts[1:][which] - 1
    return np.stack(np.broadcast_arrays(*columns), axis=1).astype(np.int64)


def _survey(part: _Part) -> tuple[Ints, Curves]:
    """Each category's randomised reports are Poisson: those kept, and those named at random."""
    assert isinstance(part.mechanism, RandomizedResponse)
    reports = part.result[:, None]
    truth, lie = part.mechanism.odds(len(reports))
    at_random, kept = lie * max(reports.sum(), 1), truth - lie
    ends = np.maximum((reports - at_random) / kept, 0).repeat(2, axis=1)
    means = place_knots(ends, np.sqrt(np.maximum(reports, 1)).repeat(2, axis=1) / kept, counts=True)
    expected = at_random + kept * means
    curves = Curves.through(np.log(means), reports * np.log(expected) - expected)
    return _curve_table(part.rows, LOGGED, curves), curves
