"""The two ways of releasing a model's coefficients (Chaudhuri, Monteleoni and Sarwate 2011).

Both draw one vector b with density proportional to exp(-|b| / scale), where |b| is its L2 norm.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from bayesdp.arrays import Array, Floats
from bayesdp.errors import InputError, UnsupportedError, positive
from bayesdp.mechanisms.base import ROUNDING_SLACK, Mechanism, Seed, checked_generator
from bayesdp.mechanisms.privacy import Budget, PrivacyCost, Sensitivity


@dataclass(frozen=True, eq=False, repr=False)
class Perturbation(Mechanism):
    scale: float | None = None

    def __post_init__(self) -> None:
        if self.scale is not None:
            object.__setattr__(self, "scale", positive("scale", self.scale))

    @property
    def noise(self) -> float:
        if self.scale is None:
            raise InputError(f"{self} does not state its noise. Give scale=.")
        return self.scale

    def cell_likelihood(self, result: Floats, n: int | None) -> None:
        return None

    def __repr__(self) -> str:
        return f"{type(self).__name__}({'' if self.scale is None else f'scale={self.scale:.6g}'})"


class OutputPerturbation(Perturbation):
    """The vector b is added to the answer. Left out, `scale` is the L2 sensitivity / ε."""

    def calibrated(self, budget: Budget, sensitivity: Sensitivity) -> Self:
        epsilon = budget.pure_epsilon
        if self.scale is None and epsilon < math.inf:
            return replace(self, scale=sensitivity.norm(2) / epsilon)
        if sensitivity.known and self.cost(sensitivity).epsilon > epsilon * ROUNDING_SLACK:
            raise self._too_little(budget, sensitivity)
        return self

    def cost(self, sensitivity: Sensitivity) -> PrivacyCost:
        return PrivacyCost.pure(sensitivity.norm(2) / self.noise)

    def log_likelihood(self, result: Floats, true: Floats, n: int | None = None) -> Floats:
        size = len(result)
        log_sphere = math.log(2) + size / 2 * math.log(math.pi) - math.lgamma(size / 2)
        log_total = log_sphere + math.lgamma(size) + size * math.log(self.noise)
        return np.asarray(-np.linalg.norm(result - true, axis=-1) / self.noise - log_total)

    def simulate(self, true: ArrayLike, seed: Seed = None, *, n: int | None = None) -> Array:
        rng, values = checked_generator(seed), np.asarray(true, dtype=np.float64)
        direction = rng.standard_normal(values.shape)
        return np.asarray(values + direction / np.linalg.norm(direction) * rng.gamma(values.size, self.noise))


class ObjectivePerturbation(Perturbation):
    """b·w is added to the objective of `LogisticCoefficients`, a sum over records, before it is solved.

    Libraries split ε between the noise and the penalty in different ways, so `scale` must be stated, and the
    privacy cost is the observation's `epsilon`, unchecked.
    """

    _epsilon = math.inf

    def calibrated(self, budget: Budget, sensitivity: Sensitivity) -> Self:
        if self.scale is None:
            raise InputError(
                "a budget does not fix the noise of objective perturbation. Give scale=, or record a "
                "diffprivlib model with bayesdp.from_diffprivlib."
            )
        charged = replace(self)
        object.__setattr__(charged, "_epsilon", budget.epsilon or math.inf)
        return charged

    def cost(self, sensitivity: Sensitivity) -> PrivacyCost:
        return PrivacyCost.pure(self._epsilon)

    def log_likelihood(self, result: Floats, true: Floats, n: int | None = None) -> Floats:
        raise UnsupportedError(
            "its likelihood depends on the records, not on a true answer. Use fit_logistic."
        )

    def simulate(self, true: ArrayLike, seed: Seed = None, *, n: int | None = None) -> Array:
        raise UnsupportedError(f"{self} changes the training itself, so it cannot be added to a true answer.")
