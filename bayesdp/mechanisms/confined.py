"""Laplace noise that is kept between two bounds, by reflecting it or by drawing it again."""

import math
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from bayesdp.arrays import Array, Floats
from bayesdp.errors import InputError, number, positive
from bayesdp.mechanisms.base import (
    ROUNDING_SLACK,
    CellLikelihood,
    Mechanism,
    Seed,
    checked_generator,
    finite_answer,
)
from bayesdp.mechanisms.laplace import DiscreteLaplace, Laplace
from bayesdp.mechanisms.privacy import Budget, PrivacyCost, Sensitivity

# Engines need finite logs, so a true answer that they rule out costs this much, and more with distance.
_ALL_BUT_IMPOSSIBLE = 60.0
# Folding repeats for ever, and an engine's table holds this many reflections at each bound.
_REFLECTIONS = 8


@dataclass(frozen=True, repr=False)
class Confined(Mechanism):
    """A true answer outside the bounds has the law of the one that `confine` takes it to."""

    discrete: ClassVar[bool] = False

    scale: float
    low: float = -math.inf
    high: float = math.inf

    def __post_init__(self) -> None:
        low, high = (number(name, getattr(self, name), finite=False) for name in ("low", "high"))
        if low >= high:
            raise InputError(f"low is {low:g} and high is {high:g}; give a low below the high.")
        if self.discrete and any(math.isfinite(end) and (2 * end) % 1 for end in (low, high)):
            raise InputError(f"low is {low:g} and high is {high:g}; give whole numbers or halves.")
        vars(self).update(scale=positive("scale", self.scale), low=low, high=high)

    def confine(self, true: Floats) -> Floats:
        return np.clip(true, self.low, self.high)

    def limits(self, n: int | None) -> tuple[float, float]:
        """The true answers that engines consider."""
        return -math.inf, math.inf

    def likeliest(self, result: Floats, n: int | None) -> Floats:
        return np.repeat(result[:, None], 2, axis=1)

    def log_density(self, result: Floats, true: Floats) -> Floats:
        """For a result and a true answer that are both within the bounds."""
        raise NotImplementedError

    def draw(self, true: Floats, rng: np.random.Generator) -> Array:
        raise NotImplementedError

    def calibrated(self, budget: Budget, sensitivity: Sensitivity) -> Self:
        if self.discrete and (sensitivity.fractional or not sensitivity.known):
            raise InputError(f"{self} is for whole numbers. Use FoldedLaplace for this query.")
        is_checkable = budget != Budget() and not budget.delta and sensitivity.known
        if is_checkable and self.cost(sensitivity).epsilon > budget.pure_epsilon * ROUNDING_SLACK:
            raise self._too_little(budget, sensitivity)
        return self

    def cost(self, sensitivity: Sensitivity) -> PrivacyCost:
        return PrivacyCost.pure(sensitivity.norm(1, self.scale))

    def objection(self, result: Floats, whole: bool) -> tuple[int, str] | None:
        bad = (result < self.low) | (result > self.high) | ((result % 1 > 0) & self.discrete)
        advice = f"It gives {'whole ' * self.discrete}numbers from {self.low:g} to {self.high:g}."
        return (int(bad.argmax()), advice) if bad.any() else None

    def log_likelihood(self, result: Floats, true: Floats, n: int | None = None) -> Floats:
        return np.asarray(self.log_density(result, self.confine(true)).sum(axis=-1))

    def cell_likelihood(self, result: Floats, n: int | None) -> CellLikelihood:
        def log(rows: Floats, true: Floats) -> Floats:
            inside = np.clip(true, *self.limits(n))
            beyond = np.abs(true - inside) / self.scale + _ALL_BUT_IMPOSSIBLE * (true != inside)
            return np.asarray(self.log_density(rows[:, 0], self.confine(inside)) - beyond)

        def log_tail(rows: Floats, true: Floats) -> Floats:  # a bound, for either way of confining
            return np.asarray(-np.abs(rows[:, 0] - self.confine(true)) / self.scale)

        parameters = np.stack(np.broadcast_arrays(result, self.scale, self.low, self.high), axis=1)
        spread = np.full(len(result), math.sqrt(2) * self.scale)
        return CellLikelihood(parameters, log, log_tail, self.likeliest(result, n), spread)

    def simulate(self, true: ArrayLike, seed: Seed = None, *, n: int | None = None) -> Array:
        values = finite_answer(true)
        return np.asarray(self.draw(self.confine(values.astype(np.float64)), checked_generator(seed)))[()]

    def __repr__(self) -> str:
        return f"{type(self).__name__}(scale={self.scale:.6g}, low={self.low:.10g}, high={self.high:.10g})"


class FoldedLaplace(Confined):
    """Laplace noise, reflected at `low` and `high` until it is between them."""

    def log_density(self, result: Floats, true: Floats) -> Floats:
        # Four images of the result lie within one period, and the rest make a geometric series.
        apart, period = np.abs(result - true), 2 * (self.high - self.low)
        images = [apart, period - apart, result + true - 2 * self.low, 2 * self.high - result - true]
        total = np.logaddexp.reduce(-np.array(images) / self.scale) - math.log(
            -math.expm1(-period / self.scale)
        )
        if not self.discrete:
            return np.asarray(total - math.log(2 * self.scale))
        on_bound = (result == self.low) | (result == self.high)  # which is its own mirror image
        return np.asarray(total + math.log(math.tanh(0.5 / self.scale)) - math.log(2) * on_bound)

    def draw(self, true: Floats, rng: np.random.Generator) -> Array:
        law = DiscreteLaplace if self.discrete else Laplace
        return self.confine(true + law().draw(np.full(true.shape, self.scale), rng))

    def confine(self, true: Floats) -> Floats:
        # The noise is symmetric, so to fold before it as well as after changes nothing.
        if math.isfinite(width := self.high - self.low):
            outside = (true < self.low) | (true > self.high)
            true = np.where(outside, self.low + (true - self.low) % (2 * width), true)
        return np.where(
            true > self.high, 2 * self.high - true, np.where(true < self.low, 2 * self.low - true, true)
        )

    def limits(self, n: int | None) -> tuple[float, float]:
        reach = _REFLECTIONS * (self.high - self.low)
        # With no n, a flat prior on the total would give every reflection the same weight, without end.
        return self.low - reach, self.high + (0 if n is None and math.isfinite(reach) else reach)


class FoldedDiscreteLaplace(FoldedLaplace):
    """Discrete Laplace noise, reflected at `low` and `high` until it is between them."""

    discrete = True


class BoundedLaplace(Confined):
    """Laplace noise on the clipped true answer, drawn again until the result is from `low` to `high`."""

    def likeliest(self, result: Floats, n: int | None) -> Floats:
        # Any larger answer explains a result near `high`, so something else must bound the total.
        is_open = (self.high - result < _ALL_BUT_IMPOSSIBLE * self.scale) & (n is None)
        return np.stack([result, np.where(is_open, np.inf, result)], axis=1)

    def _sides(self, true: Floats) -> tuple[Floats, Floats]:
        """The chances that one draw is accepted below the true answer, and above it."""
        return -np.expm1((self.low - true) / self.scale) / 2, -np.expm1((true - self.high) / self.scale) / 2

    def log_density(self, result: Floats, true: Floats) -> Floats:
        return np.asarray(
            -np.abs(result - true) / self.scale - np.log(2 * self.scale * np.add(*self._sides(true)))
        )

    def draw(self, true: Floats, rng: np.random.Generator) -> Array:
        below, above = self._sides(true)
        place = rng.uniform(-below, above)
        return np.asarray(true - np.sign(place) * self.scale * np.log1p(-2 * np.abs(place)))

    def cost(self, sensitivity: Sensitivity) -> PrivacyCost:
        # The chance of acceptance moves too: by most when the true answer leaves a bound.
        plain = sensitivity.norm(1, self.scale)
        if not sensitivity.moves_one_entry or math.isinf(plain):
            return PrivacyCost.pure(2 * plain)
        width = (self.high - self.low) / self.scale
        move = min(plain, width)
        return PrivacyCost.pure(
            move + math.log((math.expm1(-move) + math.expm1(move - width)) / math.expm1(-width))
        )
