"""The base for a noise law that a user adds."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesdp.arrays import Floats, PerCell
from bayesdp.errors import InputError, UnsupportedError
from bayesdp.mechanisms.additive import Additive
from bayesdp.mechanisms.privacy import Budget, PrivacyCost, Sensitivity, least_noise

# A law's shape is read at this scale, which is wide enough for whole numbers to show it.
_PROBED_SCALE = 1000.0
_PROBES = np.append(0, np.unique(np.round(np.geomspace(1, 1e30, 400))))
# Heavy tails may have no variance, so the spread counts only the noise within this many scales.
_SPREAD_WITHIN = 40
# Across an interval with less than this share of its tail, the density is all but straight.
_NARROW = 1e-5


@dataclass(frozen=True, eq=False, repr=False)
class NoiseLaw(Additive):
    """Subclass this to add noise that is symmetric about its one peak, and as wide as `scale` is.

    Give `log_density`, `log_survival` and `draw`; and `cost_at`, if it has a privacy guarantee. Set
    `discrete = True` for whole-number noise. docs/architecture.md has an example.
    """

    discrete = False
    noise_field = "scale"

    scale: PerCell = None

    def log_survival(self, noise: Floats, size: Floats) -> Floats:
        """The log chance of at least this much noise, which is 0 or more."""
        raise NotImplementedError

    def __post_init__(self) -> None:
        super().__post_init__()
        for method in ("log_density", "log_survival", "draw"):
            if getattr(type(self), method) is getattr(NoiseLaw, method):
                raise InputError(f"{type(self).__name__} has no {method}. Give the class one.")
        if fault := self._fault():
            raise InputError(f"{type(self).__name__} is no law that the engines can use: {fault}.")

    def _probed(self, noise: Floats) -> tuple[Floats, Floats]:
        size = np.full(len(noise), _PROBED_SCALE)
        with np.errstate(all="ignore"):
            return self.log_density(noise, size), self.log_survival(np.abs(noise), size)

    def _fault(self) -> str | None:
        logs, tails = self._probed(_PROBES)
        if not (finite := np.isfinite(logs + tails)).all():
            return (
                f"its logs are not finite at {_PROBES[finite.argmin()] / _PROBED_SCALE:.3g} scales. Work in "
                "logs throughout, and give bounded noise a steep tail past its bound"
            )
        if not np.allclose(logs, self._probed(-_PROBES)[0]) or (np.diff(logs) > 1e-9).any():
            return "its log_density is not symmetric with one peak. Centre it on 0"
        logs, tails = np.exp(self._probed(np.arange(3 * _PROBED_SCALE)))
        if not np.allclose(0.5 - np.cumsum(logs), tails, rtol=0, atol=3 * logs[0]):
            return "its log_density does not add up to its log_survival. Check that both are normalised"
        return None

    @property
    def sd_per_size(self) -> float:  # type: ignore[override]
        noise = np.arange(0, _SPREAD_WITHIN * _PROBED_SCALE, 10)
        chances = np.exp(self._probed(noise)[0])
        return math.sqrt(np.average(noise**2, weights=chances)) / _PROBED_SCALE

    @property
    def log_concave(self) -> bool:  # type: ignore[override]
        slopes = np.diff(self._probed(_PROBES)[0]) / np.diff(_PROBES)
        return bool((np.diff(slopes) <= 1e-8 * np.abs(slopes[1:])).all())

    def log_mass(self, start: Floats, width: Floats, size: Floats) -> Floats:
        values, ends = np.array(self.log_survival(start, size)), np.isfinite(width)
        start, width, size, tail = start[ends], width[ends], size[ends], values[ends]
        share = -np.expm1(self.log_survival(start + width, size) - tail)
        middle = start + (width - self.discrete) / 2
        by_density = self.log_density(np.floor(middle) if self.discrete else middle, size) + np.log(width)
        values[ends] = np.where(share > _NARROW, tail + np.log(np.maximum(share, _NARROW)), by_density)
        return values

    def cost_at(self, size: Floats, sensitivity: Sensitivity) -> PrivacyCost:
        return PrivacyCost.pure(math.inf)

    def size_for(self, budget: Budget, sensitivity: Sensitivity) -> float:
        size = least_noise(lambda size: self.meets(np.array(size), budget, sensitivity))
        if not self.meets(np.array(size), budget, sensitivity):
            raise InputError(f"no scale of {self} meets {budget}. Give scale=, and leave the budget out.")
        return size

    def calibrated(self, budget: Budget, sensitivity: Sensitivity) -> Self:
        # Whole noise would pin the fraction of a ratio or a binned sum, which says nothing of the table.
        if self.discrete and (sensitivity.fractional or (sensitivity.matrix is sensitivity.reach is None)):
            raise UnsupportedError(f"{self} is for whole numbers. Give this query a continuous law.")
        return super().calibrated(budget, sensitivity)
