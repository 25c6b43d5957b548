"""Subsampling: each of several votes is cast by one record, drawn at random with replacement."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaln, rel_entr, xlogy

from bayesdp.arrays import Array, Floats
from bayesdp.errors import InputError, show, whole
from bayesdp.mechanisms.base import CellLikelihood, Mechanism, Seed, checked_generator
from bayesdp.mechanisms.privacy import Budget, PrivacyCost, Sensitivity

# A yes rules out a count of 0, and a no one of n. Engines need finite logs, so these stand this far inside.
_ALL_BUT_NONE = 1e-40


@dataclass(frozen=True)
class Subsample(Mechanism):
    """Each of `votes` records, drawn with replacement, says yes with the query's value for it as chance.

    The result is the number of yeses, Binomial(votes, true answer / n), so the release needs `n`. Each entry
    of a table has votes of its own. This limits overfitting; it is not private.
    """

    log_concave = True

    votes: int

    def __post_init__(self) -> None:
        object.__setattr__(self, "votes", whole("votes", self.votes, 1))

    def calibrated(self, budget: Budget, sensitivity: Sensitivity) -> Self:
        if budget != Budget():
            raise InputError(
                f"{self} meets no privacy budget, since one yes can reveal a record. Leave out {budget}."
            )
        weights = np.zeros(0) if sensitivity.matrix is None else sensitivity.matrix.data
        if len(outside := weights[(weights < 0) | (weights > 1)]):
            raise InputError(
                f"a record can count for {outside[0]:g}, but a vote needs a chance from 0 to 1. "
                "Use a Count, or rescale the query."
            )
        return self

    def cost(self, sensitivity: Sensitivity) -> PrivacyCost:
        return PrivacyCost.pure(math.inf)

    def objection(self, result: Floats, whole: bool) -> tuple[int, str] | None:
        bad = (result < 0) | (result > self.votes) | (result != np.round(result))
        advice = f"Give the number of yeses, from 0 to {self.votes:,}, not their share."
        return (int(bad.argmax()), advice) if bad.any() else None

    def _log_chances(self, yeses: Floats, true: Floats, total: int, least: float = 0.0) -> Floats:
        yes, no = np.maximum(true, least) / total, np.maximum(total - true, least) / total
        ways = -betaln(yeses + 1, self.votes - yeses + 1) - math.log(self.votes + 1)
        return np.asarray(ways + xlogy(yeses, yes) + xlogy(self.votes - yeses, no))

    def log_likelihood(self, result: Floats, true: Floats, n: int | None = None) -> Floats:
        total = _records(n)
        possible = (true >= 0) & (true <= total * (1 + 1e-12))  # a sum of fractions may round past n
        return np.asarray(np.where(possible, self._log_chances(result, true, total), -np.inf).sum(axis=-1))

    def cell_likelihood(self, result: Floats, n: int | None) -> CellLikelihood:
        total, votes = _records(n), self.votes

        def log(rows: Floats, true: Floats) -> Floats:
            return self._log_chances(rows[:, 0], true, total, _ALL_BUT_NONE)

        def log_tail(rows: Floats, true: Floats) -> Floats:  # Chernoff's bound
            seen, share = rows[:, 0] / votes, np.clip(true / total, 0, 1)
            return np.asarray(-votes * (rel_entr(seen, share) + rel_entr(1 - seen, 1 - share)))

        smoothed = (result + 1) / (votes + 2)
        return CellLikelihood(
            np.stack([result, np.full(len(result), votes)], axis=1),
            log,
            log_tail,
            np.repeat(total * result[:, None] / votes, 2, axis=1),
            total * np.sqrt(smoothed * (1 - smoothed) / votes),
        )

    def simulate(self, true: ArrayLike, seed: Seed = None, *, n: int | None = None) -> Array:
        shares = np.asarray(true) / _records(n)
        if not ((shares >= 0) & (shares <= 1)).all():
            raise InputError(f"the true answer is {show(true)} and n is {n}; give numbers from 0 to n.")
        return np.asarray(checked_generator(seed).binomial(self.votes, shares))[()]


def _records(n: int | None) -> int:
    if n is None:
        raise InputError("Subsample needs the exact number of records. Give n=.")
    return whole("n", n, 1)
