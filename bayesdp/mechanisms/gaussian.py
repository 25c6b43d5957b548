"""Gaussian noise, continuous and discrete."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import erfcx, log_ndtr

from bayesdp.arrays import Array, Floats, PerCell
from bayesdp.errors import InputError, show
from bayesdp.mechanisms.additive import Additive
from bayesdp.mechanisms.laplace import DiscreteLaplace
from bayesdp.mechanisms.privacy import Budget, PrivacyCost, Sensitivity, least_noise

_LOG_ROOT_TWO_PI = math.log(2 * math.pi) / 2
# Bernoulli numbers over factorials: B2 / 2!, B4 / 4!, ...
_EULER_MACLAURIN = (1 / 12, -1 / 720, 1 / 30240, -1 / 1209600, 1 / 47900160, -691 / 1307674368000)


def continuous_delta(epsilon: float, shift: float) -> float:
    """The exact δ of Gaussian noise whose mean moves by `shift` standard deviations."""
    if shift == 0:
        return 0.0
    centre = epsilon / shift
    return math.exp(log_ndtr(shift / 2 - centre)) - math.exp(epsilon + log_ndtr(-shift / 2 - centre))


@dataclass(frozen=True, eq=False, repr=False)
class _ConcentratedNoise(Additive):
    noise_field = "sigma"
    calibrations: ClassVar[tuple[str, ...]] = ("analytic", "classical", "zcdp")

    sigma: PerCell = None
    calibration: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.calibration is not None and self.calibration not in self.calibrations:
            raise InputError(f"calibration is {show(self.calibration)}; give one of {self.calibrations}.")

    def tail_ratio(self, start: Floats, size: Floats) -> Floats:
        """The chance of noise of at least `start`, over the density there."""
        return np.asarray(size * math.sqrt(math.pi / 2) * erfcx(start / size / math.sqrt(2)))

    def log_mass(self, start: Floats, width: Floats, size: Floats) -> Floats:
        values = np.empty(len(start))
        narrow = width * (start + width + size) < 0.02 * size**2
        values[narrow] = self._log_narrow(start[narrow], width[narrow], size[narrow])
        start, width, size = start[~narrow], width[~narrow], size[~narrow]
        ratio = self.tail_ratio(start, size)
        fall = np.exp(-width * (start + width / 2) / size**2)
        ends = fall > 1e-17
        ratio[ends] -= fall[ends] * self.tail_ratio((start + width)[ends], size[ends])
        values[~narrow] = self.log_density(start, size) + np.log(ratio)
        return values

    def _log_narrow(self, start: Floats, width: Floats, size: Floats) -> Floats:
        """A series about the middle of the interval, where the difference of two tails would cancel."""
        step = float(self.discrete)
        middle = start + (width - step) / 2
        z2, width2, step2 = (middle / size) ** 2, (width / size) ** 2, step / size**2
        series = (z2 - 1) / 24 + (z2 * z2 - 6 * z2 + 3) * (3 * width2 - 7 * step2) / 5760
        return np.asarray(
            self.log_density(middle, size) + np.log(width) + np.log1p((width2 - step2) * series)
        )

    def cost_at(self, size: Floats, sensitivity: Sensitivity) -> PrivacyCost:
        rho = sensitivity.norm(2, size) ** 2 / 2
        return PrivacyCost(math.inf if rho else 0.0, rho)

    def meets(self, size: Floats, budget: Budget, sensitivity: Sensitivity) -> bool:
        shift = sensitivity.norm(2, size)
        if shift**2 / 2 > (budget.rho or math.inf) or (shift and budget.delta == 0):
            return False
        # With no δ stated, any σ meets an ε at some δ.
        return (
            not budget.epsilon
            or budget.delta is None
            or self._delta(budget.epsilon, size, sensitivity) <= budget.delta
        )

    def _delta(self, epsilon: float, size: Floats, sensitivity: Sensitivity) -> float:
        return continuous_delta(epsilon, sensitivity.norm(2, size))

    def size_for(self, budget: Budget, sensitivity: Sensitivity) -> float:
        reach, epsilon, delta = sensitivity.norm(2), budget.epsilon, budget.delta
        if budget.rho and epsilon and self.calibration:
            raise InputError(f"both rho and calibration={self.calibration!r} fix sigma. Give one of them.")
        if budget.rho:
            return reach / math.sqrt(2 * budget.rho)
        if not (epsilon and delta and self.calibration):
            raise InputError(
                f"{budget} does not fix a Gaussian's sigma, because libraries calibrate it differently. Give "
                f"sigma=, or rho=, or epsilon= and delta= with calibration= one of {self.calibrations}."
            )
        if self.calibration == "classical":
            return reach * math.sqrt(2 * math.log(1.25 / delta)) / epsilon
        if self.calibration == "analytic":
            return reach * least_noise(lambda sigma: continuous_delta(epsilon, 1 / sigma) <= delta)
        if self.calibration == "zcdp":
            return reach * least_noise(
                lambda s: PrivacyCost(math.inf, 0.5 / s**2).epsilon_at(delta) <= epsilon
            )
        if not sensitivity.moves_one_entry:
            raise InputError(
                "calibration='discrete' needs a query in which a person moves one entry. Give sigma=."
            )
        return least_noise(lambda sigma: self._delta(epsilon, np.array(sigma), sensitivity) <= delta)


class Gaussian(_ConcentratedNoise):
    """Normal noise. Left out, `sigma` comes from ρ, or from (ε, δ) by a named `calibration`."""

    discrete = False

    def log_density(self, noise: Floats, size: Floats) -> Floats:
        return -0.5 * (noise / size) ** 2 - np.log(size) - _LOG_ROOT_TWO_PI

    def draw(self, size: Floats, rng: np.random.Generator) -> Array:
        return rng.normal(0, size)


class DiscreteGaussian(_ConcentratedNoise):
    """Whole-number noise with probability proportional to exp(-z² / 2 sigma²)."""

    discrete = True
    calibrations = (*_ConcentratedNoise.calibrations, "discrete")

    def log_density(self, noise: Floats, size: Floats) -> Floats:
        # Poisson summation makes the normaliser a short series on either side of sigma = 0.4.
        narrow = size < 0.4
        ratio = np.exp(np.where(narrow, -0.5 / size**2, -2 * (np.pi * size) ** 2))
        fourth = (ratio * ratio) ** 2
        series = np.log1p(2 * (ratio + fourth + ratio * fourth * fourth))
        log_total = series + np.where(narrow, 0, np.log(size) + _LOG_ROOT_TWO_PI)
        return np.asarray(-0.5 * (noise / size) ** 2 - log_total)

    def tail_ratio(self, start: Floats, size: Floats) -> Floats:
        # By Euler-Maclaurin where the terms fall slowly, or else term by term.
        ratio = np.ones(len(start))
        slow = (start <= 0.5 * size**2) & (size >= 6)
        curve = 1 / size[slow] ** 2
        slope = start[slow] * curve
        total, even, odd = super().tail_ratio(start[slow], size[slow]) + 0.5, np.ones(len(slope)), slope
        for k, coefficient in enumerate(_EULER_MACLAURIN):  # the derivatives are Hermite polynomials
            total += coefficient * odd
            even = slope * odd - (2 * k + 1) * curve * even
            odd = slope * even - (2 * k + 2) * curve * odd
        ratio[slow] = total
        left, offset = np.flatnonzero(~slow), 1
        while len(left):
            term = np.exp(-offset * (start[left] + offset / 2) / size[left] ** 2)
            ratio[left] += term
            left, offset = left[term > 1e-17], offset + 1
        return ratio

    def draw(self, size: Floats, rng: np.random.Generator) -> Array:
        sigma = size.reshape(-1)
        noise, left = np.zeros(len(sigma), dtype=np.int64), np.arange(len(sigma))
        while len(left):  # rejection from a discrete Laplace
            scale = np.floor(sigma[left]) + 1
            noise[left] = DiscreteLaplace().draw(scale, rng)
            excess = (np.abs(noise[left]) - sigma[left] ** 2 / scale) / sigma[left]
            left = left[rng.exponential(size=len(left)) < excess**2 / 2]
        return noise.reshape(size.shape)

    def _delta(self, epsilon: float, size: Floats, sensitivity: Sensitivity) -> float:
        reach = sensitivity.norm(2)
        if size.ndim or not reach or reach % 1 or not sensitivity.moves_one_entry:
            return super()._delta(epsilon, size, sensitivity)
        starts = np.floor(epsilon * size**2 / reach + np.array([-reach, reach]) / 2) + 1
        inner, outer = self._log_between(starts, np.full(2, np.inf), np.full(2, np.inf), np.full(2, size))
        return math.exp(inner) - math.exp(epsilon + outer)
