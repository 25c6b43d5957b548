"""Mechanisms that add independent, symmetric noise to each entry and then post-process it."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesdp.arrays import Array, Axes, Bools, Floats, PerCell, align, freeze
from bayesdp.errors import InputError, show
from bayesdp.mechanisms.base import (
    ROUNDING_SLACK,
    CellLikelihood,
    Mechanism,
    Seed,
    checked_generator,
    finite_answer,
)
from bayesdp.mechanisms.privacy import Budget, PrivacyCost, Sensitivity
from bayesdp.mechanisms.steps import Clamp, Keep, Round, Span, Step, Times, parameter_text


def _parameter(name: str, given: object, *, positive: bool = False, finite: bool = True) -> PerCell:
    values = freeze(name, given)
    flat = np.asarray(values).reshape(-1)
    bad = np.isnan(flat) | (np.isinf(flat) & finite) | ((flat <= 0) & positive)
    if bad.any() or isinstance(given, str | bool | np.bool_):
        raise InputError(
            f"{name} is {show(flat[bad][0] if bad.any() else given)}; give a {'finite ' * finite}number"
            f"{' above 0' * positive}, or one for each cell."
        )
    return values


@dataclass(frozen=True, eq=False, repr=False)
class Additive(Mechanism):
    """Base of the noise laws. A law gives its density, its mass, its draws and its privacy cost."""

    discrete: ClassVar[bool]
    # The field that holds the size of the noise.
    noise_field: ClassVar[str | None]
    sd_per_size: ClassVar[float] = 1.0
    log_concave = True

    steps: tuple[Step, ...] = field(default=(), kw_only=True)

    def log_density(self, noise: Floats, size: Floats) -> Floats:
        raise NotImplementedError

    def log_mass(self, start: Floats, width: Floats, size: Floats) -> Floats:
        """The log chance of noise in [start, start + width). `start` >= 0, and `width` > 0 may be inf."""
        raise NotImplementedError

    def draw(self, size: Floats, rng: np.random.Generator) -> Array:
        raise NotImplementedError

    def cost_at(self, size: Floats, sensitivity: Sensitivity) -> PrivacyCost:
        raise NotImplementedError

    def size_for(self, budget: Budget, sensitivity: Sensitivity) -> float:
        raise NotImplementedError

    def meets(self, size: Floats, budget: Budget, sensitivity: Sensitivity) -> bool:
        cost = self.cost_at(size, sensitivity)
        spent = cost.epsilon_at(budget.delta) if budget.delta else cost.epsilon
        return cost.rho <= (budget.rho or math.inf) and spent <= (budget.epsilon or math.inf)

    def __post_init__(self) -> None:
        if self.noise_field and (given := getattr(self, self.noise_field)) is not None:
            size = _parameter(self.noise_field, given, positive=True)
            if np.any((size < 1e-100) | (size > 1e100)):
                raise InputError(
                    f"{self.noise_field} is {parameter_text(size)}; give 1e-100 to 1e100, or use Exact()."
                )
            object.__setattr__(self, self.noise_field, size)

    def round(self, toward_zero: bool = False) -> Self:
        """Round to the nearest whole number, halves to the even one, or else drop the fraction."""
        if not isinstance(toward_zero, bool | np.bool_):
            raise InputError(
                f"round got {show(toward_zero)}. To round to tens: .times(0.1).round().times(10)."
            )
        return self._then(Round(bool(toward_zero)))

    def clamp(self, low: PerCell = None, high: PerCell = None) -> Self:
        """Move values outside the bounds to the nearer bound. Either may be left out."""
        low = _parameter("clamp's low", -np.inf if low is None else low, finite=False)
        high = _parameter("clamp's high", np.inf if high is None else high, finite=False)
        return self._then(Clamp(low, high))

    def times(self, k: PerCell) -> Self:
        """Multiply by `k`."""
        return self._then(Times(_parameter("the factor", k, positive=True)))

    def keep_at_least(self, t: PerCell) -> Self:
        """Suppress values below `t`. Their result is NaN."""
        return self._then(Keep(_parameter("the threshold", t), strict=False))

    def keep_above(self, t: PerCell) -> Self:
        """Suppress values at or below `t`. Their result is NaN."""
        return self._then(Keep(_parameter("the threshold", t), strict=True))

    def _then(self, step: Step) -> Self:
        return replace(self, steps=(*self.steps, step))

    def _with(self, **fields: PerCell) -> Self:
        return replace(self, **fields)

    @property
    def suppresses(self) -> bool:
        return any(isinstance(step, Keep) for step in self.steps)

    @property
    def per_cell(self) -> list[PerCell]:
        values = (value for record in (self, *self.steps) for value in vars(record).values())
        return [value for value in values if isinstance(value, np.ndarray | pd.Series) and value.ndim]

    @property
    def states_noise(self) -> bool:
        return not self.noise_field or getattr(self, self.noise_field) is not None

    @property
    def noise(self) -> Floats:
        """The size of the noise, for all cells or for each."""
        if not self.states_noise:
            raise InputError(
                f"{self} does not state its noise. Give {self.noise_field}=, or epsilon= or rho=."
            )
        return np.asarray(getattr(self, self.noise_field) if self.noise_field else 0.0)

    def with_per_cell(self, change: Callable[[str, PerCell], PerCell]) -> Self:
        def changed(record: object) -> dict[str, PerCell]:
            fields = vars(record).items()
            return {name: change(name, value) for name, value in fields if name != "steps" and np.ndim(value)}

        if not self.per_cell:
            return self
        steps = tuple(replace(step, **changed(step)) for step in self.steps)
        return self._with(steps=steps, **changed(self))

    def for_entries(self, axes: Axes, measured: Bools) -> Self:
        return self.with_per_cell(
            lambda name, value: align(name, value, axes, spread=True, needed=measured).reshape(-1)[measured]
        )

    def calibrated(self, budget: Budget, sensitivity: Sensitivity) -> Self:
        stated = self
        if self.noise_field and not self.states_noise and budget != Budget():
            if sensitivity.norm(1) == 0:
                raise InputError(
                    "no neighbouring data set changes this query, so a budget does not fix its noise. "
                    f"State {self.noise_field}=; if it is the total and is public, give Release n= instead."
                )
            stated = self._with(**{self.noise_field: self.size_for(budget, sensitivity)})
            if not (budget.rho and budget.epsilon):
                return stated
        size = stated.noise * ROUNDING_SLACK
        if budget != Budget() and sensitivity.known and not self.meets(size, budget, sensitivity):
            raise stated._too_little(budget, sensitivity)
        return stated

    def cost(self, sensitivity: Sensitivity) -> PrivacyCost:
        cost = self.cost_at(self.noise, sensitivity)
        # Whole-number noise leaves an answer's fraction in plain sight.
        return PrivacyCost.pure(math.inf) if cost.rho and self.discrete and sensitivity.fractional else cost

    def span(self, result: Floats) -> Span:
        """The noisy values, before any step, that lead to each result."""
        span = Span.at(result)
        for step in reversed(self.steps):
            span = step.undo(span)
        return span

    def objection(self, result: Floats, whole: bool) -> tuple[int, str] | None:
        span = self.span(result)
        # Rounded continuous noise never lands on a single point.
        needs_width = not self.discrete and any(isinstance(step, Round) for step in self.steps)
        if (impossible := span.empty | ((span.low == span.high) & needs_width)).any():
            return int(impossible.argmax()), "Check the result, and the steps and their order."
        if self.discrete and whole and (fraction := np.greater(*span.whole_ends())).any():
            return int(fraction.argmax()), (
                "It gives whole numbers here. For fractions use Laplace or Gaussian, "
                "or state the scaling with .times(k)."
            )
        return None

    def cell_likelihood(self, result: Floats, n: int | None) -> CellLikelihood:
        span = self.span(result)
        # A density is stretched by each multiplication; a probability is not.
        stretch = sum(np.log(step.factor) for step in self.steps if isinstance(step, Times))
        size = np.broadcast_to(self.noise, result.shape)
        ends = span.whole_ends() if self.discrete else (span.low, span.high)
        columns = np.broadcast_arrays(
            *ends, size, stretch, span.low, span.high, span.low_open, span.high_open
        )
        return CellLikelihood(
            np.stack(columns, axis=1),
            self._log,
            self._log_tail,
            np.stack(ends, axis=1),
            size * self.sd_per_size,
        )

    def _noise_range(self, parameters: Floats, true: Floats) -> tuple[Floats, Floats, Floats]:
        """The least and most noise that give each result, and the width: 0 for a density."""
        low, high = parameters.T[:2]
        if self.discrete and (true != np.floor(true)).any():
            # A sum of fractions that misses a whole distance by rounding error has hit it.
            ends, slack = parameters.T[4:6] - true, 1e-12 * np.abs(true) * (true != np.floor(true))
            ends = np.where(np.isclose(ends, np.round(ends), rtol=0, atol=slack), np.round(ends), ends)
            low_open, high_open = parameters.T[6:] > 0
            low, high = Span(ends[0], ends[1], low_open, high_open, np.isinf(low)).whole_ends()
            return low, high, high - low + 1
        # The width is taken first, because a far-off true value would round it away.
        return low - true, high - true, high - low + self.discrete

    def _log(self, parameters: Floats, true: Floats) -> Floats:
        low, high, width = self._noise_range(parameters, true)
        size, stretch = parameters.T[2:4]
        values = self.log_density(low, size) - (0 if self.discrete else stretch)
        values[width < self.discrete] = -np.inf
        if (wide := width > self.discrete).any():
            values[wide] = self._log_between(low[wide], high[wide], width[wide], size[wide])
        return values

    def _log_tail(self, parameters: Floats, true: Floats) -> Floats:
        low, high, _ = self._noise_range(parameters, true)
        distance = np.maximum(low, -high)
        return np.where(distance > 0, self._log_beyond(np.maximum(distance, 0), parameters[:, 2]), 0.0)

    def _log_beyond(self, start: Floats, size: Floats) -> Floats:
        values, finite = np.full(len(start), -np.inf), np.isfinite(start)
        values[finite] = self.log_mass(start[finite], np.full(finite.sum(), np.inf), size[finite])
        return values

    def _log_between(self, low: Floats, high: Floats, width: Floats, size: Floats) -> Floats:
        """The log chance of noise from `low` to `high`."""
        values, near = np.empty(len(low)), np.maximum(low, -high)
        aside = near >= 0
        values[aside] = self.log_mass(near[aside], width[aside], size[aside])
        values[~aside] = self._log_around_zero(-low[~aside], high[~aside], size[~aside])
        return values

    def _log_around_zero(self, below: Floats, above: Floats, size: Floats) -> Floats:
        step = float(self.discrete)
        outside = np.exp(self._log_beyond(below + step, size)) + np.exp(self._log_beyond(above + step, size))
        values = np.log1p(-np.minimum(outside, 0.5))
        small = outside > 0.5  # 1 - outside would cancel, so add the two halves
        zero, size = np.zeros(small.sum()), size[small]
        values[small] = np.logaddexp(
            self.log_mass(zero + step, below[small], size), self.log_mass(zero, above[small] + step, size)
        )
        return np.asarray(values)

    def simulate(self, true: ArrayLike, seed: Seed = None, *, n: int | None = None) -> Array:
        values = finite_answer(true)
        for given in self.per_cell:
            if isinstance(given, pd.Series) or values.shape[-given.ndim :] != given.shape:
                raise InputError(
                    f"{self} cannot match its parameters to a true answer of shape {values.shape}. "
                    "Give each as a plain array of that shape."
                )
        values = values + self.draw(np.broadcast_to(self.noise, values.shape), checked_generator(seed))
        for step in self.steps:
            values = step.apply(values)
        return np.asarray(values)[()]

    def __repr__(self) -> str:
        fields = {name: value for name, value in vars(self).items() if name != "steps" and value is not None}
        texts = (
            f"{k}={v!r}" if isinstance(v, str) else f"{k}={parameter_text(v)}" for k, v in fields.items()
        )
        return f"{type(self).__name__}({', '.join(texts)})" + "".join(map(str, self.steps))
