"""Laplace noise, continuous and discrete."""

import math
from dataclasses import dataclass

import numpy as np

from bayesdp.arrays import Array, Floats, PerCell
from bayesdp.mechanisms.additive import Additive
from bayesdp.mechanisms.privacy import Budget, PrivacyCost, Sensitivity


@dataclass(frozen=True, eq=False, repr=False)
class _PureNoise(Additive):
    noise_field = "scale"
    sd_per_size = math.sqrt(2)

    scale: PerCell = None

    def log_mass(self, start: Floats, width: Floats, size: Floats) -> Floats:
        from_zero = -np.log1p(np.exp(-1 / size)) if self.discrete else -math.log(2)
        return np.asarray(from_zero - start / size + np.log(-np.expm1(-width / size)))

    def cost_at(self, size: Floats, sensitivity: Sensitivity) -> PrivacyCost:
        return PrivacyCost.pure(sensitivity.norm(1, size))

    def size_for(self, budget: Budget, sensitivity: Sensitivity) -> float:
        return sensitivity.norm(1) / budget.pure_epsilon


class Laplace(_PureNoise):
    """Noise with density proportional to exp(-|z| / scale). Left out, `scale` is L1 sensitivity / ε."""

    discrete = False

    def log_density(self, noise: Floats, size: Floats) -> Floats:
        return -np.abs(noise) / size - np.log(2 * size)

    def draw(self, size: Floats, rng: np.random.Generator) -> Array:
        return rng.laplace(0, size)


class DiscreteLaplace(_PureNoise):
    """Whole-number noise with probability proportional to exp(-|z| / scale): the geometric mechanism."""

    discrete = True

    def log_density(self, noise: Floats, size: Floats) -> Floats:
        return -np.abs(noise) / size + np.log(np.tanh(0.5 / size))

    def draw(self, size: Floats, rng: np.random.Generator) -> Array:
        stop = -np.expm1(-1 / size)
        return rng.geometric(stop) - rng.geometric(stop)
