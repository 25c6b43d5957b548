"""Mechanisms that release only which candidate won.

The two chance functions are plain loops that allocate nothing, so that numba can compile them unchanged.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from bayesdp.arrays import Array, Floats, freeze
from bayesdp.errors import InputError, flag, positive, show
from bayesdp.mechanisms.base import ROUNDING_SLACK, Mechanism, Seed, checked_generator
from bayesdp.mechanisms.privacy import Budget, PrivacyCost, Sensitivity

# A weight below exp(-40) is lost in rounding.
_NEGLIGIBLE = 40.0
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(20)


def log_exponential_chance(scores: Floats, winner: int, scale: float) -> float:
    """The log chance that the exponential mechanism picks `winner`."""
    best, total = -math.inf, 0.0
    for score in scores:
        best = max(best, score)
    for score in scores:
        if best - score < _NEGLIGIBLE * scale:
            total += math.exp((score - best) / scale)
    return float((scores[winner] - best) / scale - math.log(total))


def log_permute_and_flip_chance(scores: Floats, winner: int, scale: float) -> float:
    """The log chance that permute-and-flip picks `winner`.

    With p = exp((score - best) / scale), it is the winner's p times the integral over its turn t, from 0
    to 1, of the product of the others' 1 - t p. That is below exp(-t Σp), so Gauss-Legendre quadrature over
    the part that is not negligible gives it to rounding error.
    """
    best, rivals = -math.inf, 0.0
    for score in scores:
        best = max(best, score)
    for other in range(len(scores)):
        if other != winner and best - scores[other] < _NEGLIGIBLE * scale:
            rivals += math.exp((scores[other] - best) / scale)
    half, integral = 0.5 * _NEGLIGIBLE / max(rivals, _NEGLIGIBLE), 0.0
    for node in range(0, len(_NODES), 5):  # five at a time, to share each exp with no array to keep it in
        a, b, c = _NODE_WEIGHTS[node], _NODE_WEIGHTS[node + 1], _NODE_WEIGHTS[node + 2]
        d, e = _NODE_WEIGHTS[node + 3], _NODE_WEIGHTS[node + 4]
        for other in range(len(scores)):
            if other != winner and best - scores[other] < _NEGLIGIBLE * scale:
                stop = half * math.exp((scores[other] - best) / scale)
                a *= 1 - stop * (1 + _NODES[node])
                b *= 1 - stop * (1 + _NODES[node + 1])
                c *= 1 - stop * (1 + _NODES[node + 2])
                d *= 1 - stop * (1 + _NODES[node + 3])
                e *= 1 - stop * (1 + _NODES[node + 4])
        integral += half * (a + b + c + d + e)
    return float((scores[winner] - best) / scale + math.log(integral))


@dataclass(frozen=True, repr=False)
class Selection(Mechanism):
    """Base of the mechanisms that pick a candidate, with weights exp(score / scale).

    Left out, `scale` is 2Δ / ε for scores of sensitivity Δ; or Δ / ε if `monotonic`, which says that a
    person moves no two scores in opposite directions.
    """

    log_chance: ClassVar[Callable[[Floats, int, float], float]]
    rho_per_squared_epsilon: ClassVar[float]

    scale: float | None = None
    monotonic: bool = False

    def __post_init__(self) -> None:
        if self.scale is not None:
            object.__setattr__(self, "scale", positive("scale", self.scale))
        object.__setattr__(self, "monotonic", flag("monotonic", self.monotonic))

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """Noise which, added to the scores over the scale, makes the largest the winner."""
        raise NotImplementedError

    @property
    def noise(self) -> float:
        if self.scale is None:
            raise InputError(f"{self} does not state its noise. Give scale=, or epsilon= or rho=.")
        return self.scale

    def _swing(self, sensitivity: Sensitivity) -> float:
        """The most that one person can move the gap between two scores."""
        one_way = self.monotonic and (sensitivity.monotonic or sensitivity.stated is not None)
        return sensitivity.largest_move() * (1 if one_way else 2)

    def calibrated(self, budget: Budget, sensitivity: Sensitivity) -> Self:
        allowed = min(
            budget.epsilon or math.inf, math.sqrt((budget.rho or math.inf) / self.rho_per_squared_epsilon)
        )
        if self.scale is None and math.isfinite(allowed):
            if self.monotonic and not (sensitivity.monotonic or sensitivity.stated):
                raise InputError(
                    "monotonic=True, but one person can raise one of these scores and lower another. "
                    "Leave it out, or give scale=."
                )
            return replace(self, scale=self._swing(sensitivity) / allowed)
        if not sensitivity.known and self.noise:
            return self
        for stated in (self, replace(self, monotonic=sensitivity.monotonic)):
            if stated.cost(sensitivity).epsilon <= allowed * ROUNDING_SLACK:
                return stated
        raise stated._too_little(budget, sensitivity)

    def cost(self, sensitivity: Sensitivity) -> PrivacyCost:
        epsilon = self._swing(sensitivity) / self.noise
        return PrivacyCost(epsilon, self.rho_per_squared_epsilon * epsilon * epsilon)

    def cell_likelihood(self, result: Floats, n: int | None) -> None:
        return None

    def log_likelihood(self, result: Floats, true: Floats, n: int | None = None) -> Floats:
        """`result` holds the winner's place, and `true` is (..., each candidate's score)."""
        chances = np.empty(true.shape[:-1])
        for place in np.ndindex(chances.shape):
            chances[place] = type(self).log_chance(true[place].tolist(), int(result[0]), self.noise)
        return chances

    def simulate(self, true: Any, seed: Seed = None, *, n: int | None = None) -> Any:
        """The winner, given each candidate's score: its label if they have labels, or else its flat place."""
        scores = freeze("the scores", true)
        flat: Array = np.asarray(scores).reshape(-1)
        if not len(flat) or not np.isfinite(flat).all():
            raise InputError(f"the scores are {show(true)}; give a finite number for each candidate.")
        noise = self.draw(len(flat), checked_generator(seed))
        winner = int(np.argmax((flat - flat.max()) / self.noise + noise))
        return scores.index[winner] if isinstance(scores, pd.Series) else winner

    def __repr__(self) -> str:
        stated = [f"scale={self.scale:.6g}"] if self.scale else []
        return f"{type(self).__name__}({', '.join(stated + ['monotonic=True'] * self.monotonic)})"


class ExponentialMechanism(Selection):
    """Picks a candidate with chance proportional to exp(score / scale): the largest, with Gumbel noise."""

    log_chance = log_exponential_chance
    rho_per_squared_epsilon = 1 / 8  # it has bounded range

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        return rng.gumbel(size=count)


class PermuteAndFlip(Selection):
    """Visits candidates in random order, and stops at each with chance exp((score - best score) / scale).

    That is the same as picking the largest score after adding exponential noise.
    """

    log_chance = log_permute_and_flip_chance
    rho_per_squared_epsilon = 1 / 2

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        return rng.exponential(size=count)
