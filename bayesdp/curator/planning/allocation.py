"""Sharing a budget among tables, so that the widest answer, beside its target, is as narrow as it can be."""

from typing import NamedTuple

import numpy as np

from bayesdp.arrays import Floats
from bayesdp.curator.planning.forecast import AnyForecast, SeparateForecasts

MOST_ENTRIES = 1500
# A smooth stand-in for the largest of the variances is this norm of them.
_ORDER = 8
_LEAST_SHARE, _LEAST_GAIN = 0.01, 0.02


class Shares(NamedTuple):
    loss: float
    of: dict[int, float]

    def times(self, budget: float) -> dict[int, float]:
        return {place: share * budget for place, share in self.of.items()}


def _balanced(
    forecast: AnyForecast, start: dict[int, float], budget: float, targets: Floats, rounds: int
) -> Shares:
    """At the optimum, each table's share is in proportion to the loss that its noise causes."""
    shares, best = Shares(np.inf, start), Shares(np.inf, start)
    for _ in range(rounds):
        variances, noises = forecast.variances(shares.times(budget))
        ratios = variances / targets**2 + 1e-300
        weights = (ratios / ratios.max()) ** (_ORDER - 1)
        loss = float(ratios.max() * (weights @ ratios / ratios.max()) ** (1 / _ORDER))
        best = min(best, Shares(loss, shares.of), key=lambda each: each.loss)
        old, harm = np.array(list(shares.of.values())), noises @ (weights / targets**2) + 1e-300
        # The harm falls as this power of the share if a table alone gives the widest answer.
        steepness = 1 + forecast.power * _ORDER / 2
        new = old * np.clip(harm / harm.sum() / old, 1e-3, None) ** (1 / steepness)
        kept = new >= _LEAST_SHARE * new.max()
        shares = Shares(
            np.inf, dict(zip(np.array(list(shares.of))[kept], new[kept] / new[kept].sum(), strict=True))
        )
    return best


def _with(shares: Shares, place: int) -> dict[int, float]:
    part = 1 / (len(shares.of) + 1)
    return {**shares.times(1 - part), place: part}


def _without(shares: Shares, place: int) -> dict[int, float]:
    return {other: share / (1 - shares.of[place]) for other, share in shares.of.items() if other != place}


def best_shares(forecast: AnyForecast, budget: float, targets: Floats) -> Shares:
    """The better of adding tables one by one and of thinning them all, as under ε there are many optima."""
    places, sizes = range(len(forecast.sizes)), forecast.sizes
    if isinstance(forecast, SeparateForecasts):  # each question needs a table, so there is little to search
        return _balanced(forecast, dict.fromkeys(places, 1 / len(places)), budget, targets, 12)

    def best_of(starts: list[dict[int, float]]) -> Shares:
        tried = (_balanced(forecast, start, budget, targets, 2) for start in starts)
        return _balanced(forecast, min(tried, key=lambda each: each.loss).of, budget, targets, 12)

    def improved(shares: Shares) -> Shares:
        while True:
            room = MOST_ENTRIES - sizes[list(shares.of)].sum()
            starts = [
                _with(shares, place) for place in places if place not in shares.of and sizes[place] <= room
            ]
            starts += [_without(shares, place) for place in shares.of if len(shares.of) > 1]
            if not starts or (found := best_of(starts)).loss > shares.loss * (1 - _LEAST_GAIN):
                return shares
            shares = found

    order = np.argsort(sizes, kind="stable")
    smallest = order[np.cumsum(sizes[order]) <= MOST_ENTRIES]
    thinned = _balanced(forecast, dict.fromkeys(smallest, 1 / len(smallest)), budget, targets, 40)
    return min(improved(Shares(np.inf, {})), improved(thinned), key=lambda each: each.loss)


def least_budget(forecast: AnyForecast, most: float, targets: Floats, mass: float) -> tuple[Shares, float]:
    """The shares and the budget that reach the targets; or all of `most`, if that is not enough."""

    def needed(shares: Shares) -> float:
        low, high = most * 1e-6, most
        for _ in range(11):
            middle = (low * high) ** 0.5
            enough = (forecast.widths(shares.times(middle), mass) <= targets).all()
            low, high = (low, middle) if enough else (middle, high)
        return high

    shares = best_shares(forecast, most, targets)
    budget = needed(shares)
    if budget > most / 2:
        return shares, budget
    # With less to spend, other tables may do better.
    leaner = best_shares(forecast, budget, targets)
    return min((shares, budget), (leaner, needed(leaner)), key=lambda each: each[1])
