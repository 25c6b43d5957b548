"""Amounts of privacy, as exact fractions, and the noise that they buy."""

import math
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from functools import lru_cache

import numpy as np

from bayesdp.errors import InputError, number, positive, show
from bayesdp.mechanisms import Budget
from bayesdp.mechanisms.privacy import renyi_conversion

_LEAST, _MOST = 1e-30, 1e30


def exact(value: float | Fraction | Decimal) -> Fraction:
    """A number as it was typed: 0.1 is one tenth, and 1 / 11 one eleventh."""
    typed = Fraction(str(value))
    simple = typed.limit_denominator(10**6)
    return simple if isinstance(value, float) and float(simple) == value else typed


def at_least(value: Fraction) -> float:
    nearest = float(value)
    return nearest if nearest >= value else math.nextafter(nearest, math.inf)


def spendable(value: Fraction) -> float:
    """The nearest float that, given back as a budget, is no more than `value`."""
    nearest = float(value)
    while exact(nearest) > value:
        nearest = math.nextafter(nearest, -math.inf)
    return nearest


@lru_cache(maxsize=256)
def rho_within(epsilon: Fraction, delta: Fraction) -> Fraction:
    """A ρ for which ρ-zCDP gives (ε, δ)-DP: `PrivacyCost.epsilon_at`, solved for ρ at the best order."""
    if not (epsilon and delta):
        return Fraction(0)
    orders, offsets = renyi_conversion(float(delta))
    rho = (float(epsilon) - offsets) / orders
    return exact(float(f"{max(rho.max(), 0) * (1 - 1e-6):.7g}"))  # rounded down


def _amount(name: str, value: float | Fraction | Decimal) -> Fraction:
    checked = positive(name, float(value) if isinstance(value, Decimal) else value)
    if not (name == "delta" or _LEAST <= checked <= _MOST):
        raise InputError(f"{name} is {show(value)}; give a number from {_LEAST} to {_MOST}.")
    return exact(value.item() if isinstance(value, np.ndarray) else value)


@dataclass(frozen=True)
class Cost:
    """What a mechanism spends, for a whole person: (`epsilon`, `delta`)-DP, `rho`-zCDP, or both."""

    epsilon: Fraction | None = None
    delta: Fraction = Fraction(0)
    rho: Fraction | None = None

    @staticmethod
    def stated(epsilon: float | None = None, delta: float | None = None, rho: float | None = None) -> "Cost":
        """A user's budget, checked."""
        if (epsilon is None) == (rho is None) or (rho is not None and delta is not None):
            raise InputError(
                f"the budget is epsilon={show(epsilon)}, delta={show(delta)}, rho={show(rho)}; "
                "give epsilon=, or epsilon= and delta=, or rho=."
            )
        if rho is not None:
            return Cost(rho=_amount("rho", rho))
        assert epsilon is not None
        if delta is not None and not 0 <= number("delta", delta) < 1:
            raise InputError(f"delta is {show(delta)}; give a number from 0 to below 1, such as 1e-6.")
        return Cost(_amount("epsilon", epsilon), _amount("delta", delta) if delta else Fraction(0))

    @property
    def pure(self) -> bool:
        return self.epsilon is not None and not self.delta

    @property
    def as_rho(self) -> Fraction | None:
        """Its cost in ρ, if it has one."""
        return self.epsilon**2 / 2 if self.rho is None and self.epsilon and self.pure else self.rho

    def __mul__(self, share: Fraction | int) -> "Cost":
        """A share of each figure."""
        return Cost(self.epsilon and self.epsilon * share, self.delta * share, self.rho and self.rho * share)

    def keywords(self) -> dict[str, float]:
        """The budget, as an `Observation` takes it."""
        amounts = {"epsilon": self.epsilon, "delta": self.delta} if self.epsilon else {"rho": self.rho}
        return {name: float(amount) for name, amount in amounts.items() if amount}

    def __str__(self) -> str:
        return str(Budget(**self.keywords()))
