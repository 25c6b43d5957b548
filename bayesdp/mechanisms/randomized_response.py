"""Randomised response: each record reports its own category, or else one of the others at random."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from bayesdp.arrays import Array, Axes, Bools, Floats
from bayesdp.errors import InputError, probability, show, whole
from bayesdp.mechanisms.base import ROUNDING_SLACK, CellLikelihood, Mechanism, Seed, checked_generator
from bayesdp.mechanisms.privacy import Budget, PrivacyCost, Sensitivity
from bayesdp.mechanisms.report_counts import log_reports, log_yeses


@dataclass(frozen=True)
class RandomizedResponse(Mechanism):
    """Each record tells the truth with probability `p`; left out, that is e^ε / (e^ε + k - 1).

    On a `Count` the result is how many said yes, and the release needs `n`. On a `Histogram` of k
    categories it is how many named each.
    """

    log_concave = True

    p: float | None = None

    def __post_init__(self) -> None:
        if self.p is not None:
            object.__setattr__(self, "p", probability("p", self.p))

    def odds(self, entries: int) -> tuple[float, float]:
        """The chances of reporting the true category and any one other."""
        categories = max(entries, 2)
        if self.p is None:
            raise InputError("RandomizedResponse() does not state its noise. Give p=, or epsilon= or rho=.")
        if self.p <= 1 / categories:
            raise InputError(
                f"p is {self.p}; the chance of the truth must be above 1/{categories}, a guess's."
            )
        return self.p, (1 - self.p) / (categories - 1)

    def for_entries(self, axes: Axes, measured: Bools) -> Self:
        if not measured.all():
            raise InputError(
                "RandomizedResponse needs every category's reports. Give all, with no measured=."
            )
        return self

    def calibrated(self, budget: Budget, sensitivity: Sensitivity) -> Self:
        matrix = sensitivity.matrix
        if matrix is None or sensitivity.stated is not None:
            raise InputError("RandomizedResponse takes a Count or a Histogram, and no sensitivity=.")
        reports = np.diff(matrix.indptr)
        if (matrix.data != 1).any() or reports.max() > 1 or (matrix.shape[0] > 1 and reports.min() == 0):
            raise InputError(
                "under RandomizedResponse every record reports one category. "
                "Use a Count, or a Histogram with no where=."
            )
        allowed = budget.pure_epsilon
        if self.p is None and math.isfinite(allowed):
            others = max(matrix.shape[0], 2) - 1
            return replace(
                self, p=min(1 / (1 + others * math.exp(-allowed / sensitivity.max_rows)), 1 - 1e-16)
            )
        if self.cost(sensitivity).epsilon > allowed * ROUNDING_SLACK:
            raise self._too_little(budget, sensitivity)
        return self

    def cost(self, sensitivity: Sensitivity) -> PrivacyCost:
        assert sensitivity.matrix is not None
        truth, lie = self.odds(sensitivity.matrix.shape[0])
        return PrivacyCost.pure(sensitivity.max_rows * math.log(truth / lie))

    def objection(self, result: Floats, whole: bool) -> tuple[int, str] | None:
        bad = (result < 0) | (result != np.round(result))
        return (
            (int(bad.argmax()), "Give the number of reports itself, not a corrected estimate.")
            if bad.any()
            else None
        )

    def cell_likelihood(self, result: Floats, n: int | None) -> CellLikelihood | None:
        if len(result) > 2:
            return None
        total = _respondents(n) if len(result) == 1 else int(result.sum())
        if result[0] > total:
            raise InputError(f"{result[0]:.0f} records said yes, but n is {total}. Check both.")
        truth, lie = self.odds(2)
        spread = math.sqrt(total * truth * lie)
        # With two entries the first says everything, given the total; the second is left flat.
        informs = np.arange(len(result)) == 0

        def log(rows: Floats, true: Floats) -> Floats:
            values, used = np.zeros(len(true)), rows[:, 0] > 0
            values[used] = log_yeses(result[0], true[used], total, truth)
            return values

        def log_tail(rows: Floats, true: Floats) -> Floats:  # Hoeffding's bound
            return np.asarray(
                -2 * rows[:, 0] * (result[0] - lie * total - (truth - lie) * true) ** 2 / max(total, 1)
            )

        centre = np.clip((result[0] - lie * total) / (truth - lie), 0, total)
        peak = np.where(informs[:, None], centre, [0, total])
        parameters = np.stack([informs, np.full(len(result), truth)], axis=1)
        return CellLikelihood(
            parameters, log, log_tail, peak, np.full(len(result), 1 + spread / (truth - lie))
        )

    def log_likelihood(self, result: Floats, true: Floats, n: int | None = None) -> Floats:
        if len(result) <= 2:
            adds_up = len(result) == 1 or true.sum(axis=-1) == result.sum()
            return np.where(adds_up, super().log_likelihood(result, true, n), -np.inf)
        truth, lie = self.odds(len(result))
        return np.apply_along_axis(lambda counts: log_reports(result, counts, truth, lie), -1, true)

    def simulate(self, true: ArrayLike, seed: Seed = None, *, n: int | None = None) -> Array:
        counts = np.asarray(true).astype(np.int64)
        groups = np.append(counts, _respondents(n) - counts) if counts.size == 1 else counts.reshape(-1)
        if (groups < 0).any() or (counts != np.asarray(true)).any() or n not in (None, groups.sum()):
            raise InputError(
                f"the true answer is {show(true)} and n is {n}; give one whole count from 0 to n, "
                "or a table of counts that add up to n."
            )
        truth, lie = self.odds(len(groups))
        rng = checked_generator(seed)
        kept = rng.binomial(groups, truth - lie)
        reports = kept + rng.multinomial(groups.sum() - kept.sum(), np.full(len(groups), 1 / len(groups)))
        return np.asarray(reports[: counts.size].reshape(counts.shape))[()]

    def __repr__(self) -> str:
        return f"RandomizedResponse({'' if self.p is None else f'p={self.p:.6g}'})"


def _respondents(n: int | None) -> int:
    if n is None:
        raise InputError("RandomizedResponse on a Count needs the exact number of records. Give n=.")
    return whole("n", n)
