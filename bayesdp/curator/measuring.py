"""Totals, released with additive noise."""

import math
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from typing import Any, NoReturn

import numpy as np

from bayesdp.arrays import Axes, Bools, shape_of
from bayesdp.curator.costs import Cost, at_least, rho_within
from bayesdp.curator.protected import Grant, Protected
from bayesdp.curator.totals import Total, restricted, span_of, sum_of, total_of
from bayesdp.errors import InputError, UnsupportedError
from bayesdp.mechanisms import Additive, DiscreteGaussian, DiscreteLaplace, Gaussian, Laplace, Mechanism
from bayesdp.observation import MAX_COUNT, Observation
from bayesdp.queries import Histogram, Mean, Query, Sum
from bayesdp.resolving import resolve_alone

# In units. Noise of 2**10 times this still fits in an int64.
_MOST_NOISE = 2**52


def with_rho(cost: Cost) -> Cost:
    """Gaussian noise for (ε, δ) is calibrated through zCDP, and so has a cost in ρ too."""
    if cost.epsilon is None or not cost.delta or cost.rho is not None:
        return cost
    return replace(cost, rho=rho_within(cost.epsilon, cost.delta))


def noise_size(total: Total, cost: Cost) -> float:
    """In units, rounded up: the Laplace scale for a pure ε, and otherwise the Gaussian σ."""
    # A query that no person can move still gets the noise of one unit.
    if cost.pure and cost.epsilon:
        return at_least(Fraction(total.reach(1) or 1) / cost.epsilon)
    rho = with_rho(cost).rho
    return (total.reach(2) or 1) / math.sqrt(2 * rho) * (1 + 1e-14) if rho else math.inf


class Request:
    """A total and its noise, checked in every way that could fail. It has not yet been paid for."""

    def __init__(self, protected: Protected, total: Total, cost: Cost) -> None:
        self._protected, self._total, self._cost = protected, total, cost
        self._size = noise_size(total, cost)
        size = self._size * total.unit
        if self._size > _MOST_NOISE or size > MAX_COUNT / 100:
            raise InputError(
                f"{cost} needs noise of size {size:.3g}, too much. Spend more, or clip or rescale."
            )
        # At 2**30 units to a row, whole-number noise is the continuous law to nine digits.
        laws = (DiscreteLaplace, DiscreteGaussian) if total.whole else (Laplace, Gaussian)
        self._mechanism: Additive = laws[not cost.pure](size)
        draft = protected.observation(total.query, self._mechanism, cost, np.zeros(shape_of(total.axes)))
        resolve_alone(draft, protected.domain)

    def answer(self, grant: Grant) -> Observation:
        total, mechanism = self._total, self._mechanism
        add_noise = grant.noise.laplace if self._cost.pure else grant.noise.gaussian
        result = add_noise(grant.fold(total.of, partial(np.sum, axis=0)), self._size) * total.unit
        if np.abs(result).max() > MAX_COUNT:
            result, mechanism = np.clip(result, -MAX_COUNT, MAX_COUNT), mechanism.clamp(-MAX_COUNT, MAX_COUNT)
        result = result.reshape(shape_of(total.axes))
        return self._protected.record(self._protected.observation(total.query, mechanism, self._cost, result))


def measure(protected: Protected, query: Query, cost: Cost) -> Observation:
    query, cost = restricted(query, protected.where), with_rho(cost)
    if isinstance(query, Mean):
        return _measure_mean(protected, query, cost)
    total = total_of(query, protected.domain, protected.terms, filtered=bool(protected.filters))
    request = Request(protected, total, cost)
    return request.answer(protected.spend(cost, str(query)))


class FromParts(Mechanism):
    def for_entries(self, axes: Axes, measured: Bools) -> NoReturn:
        raise UnsupportedError(
            "it was worked out from others, and has no likelihood of its own. Use its .parts."
        )

    def __repr__(self) -> str:
        return "FromParts()"


@dataclass(frozen=True, eq=False, repr=False)
class ComposedObservation(Observation):
    """A result worked out from `parts`: a mean from a noisy sum and count, or a CDF from histograms.

    A release holds the parts, which have exact likelihoods.
    """

    parts: tuple[Observation, ...] = field(default=(), kw_only=True)

    def __repr__(self) -> str:
        return f"Observation({self.query}, result={self.result}, from {len(self.parts)} parts)"


def composed(
    protected: Protected, query: Query, cost: Cost, result: Any, parts: tuple[Observation, ...]
) -> Observation:
    return ComposedObservation(query, FromParts(), result=result, parts=parts, **protected.stated(cost))


def _measure_mean(protected: Protected, query: Mean, cost: Cost) -> Observation:
    domain, terms, filtered = protected.domain, protected.terms, bool(protected.filters)
    low, high = span_of(query, domain)
    # About the middle, a row moves the sum least. A whole centre keeps whole values whole.
    centre = (low + high) // 2 if high - low >= 2 and low % 1 == high % 1 == 0 else (low + high) / 2
    counted = terms.n is None or query.where is not None or bool(query.keys)
    centre = centre if counted or terms.neighbors == "add/remove" else 0
    summed = Sum(query.column, query.where, clip=query.clip, by=query.keys)
    totals = [sum_of(summed, centre, domain, terms, filtered=filtered)]
    if counted:
        totals.append(total_of(Histogram(query.keys, where=query.where), domain, terms, filtered=filtered))
    requests = [Request(protected, total, share(cost, Fraction(1, len(totals)))) for total in totals]
    grant = protected.spend(cost, str(query))
    parts = tuple(request.answer(grant) for request in requests)
    count: Any = parts[1].result if counted else terms.n
    mean = np.clip(centre + parts[0].result / np.maximum(count, 1), low, high)
    return composed(protected, query, cost, mean, parts)


def share(cost: Cost, part: Fraction) -> Cost:
    """Part of a cost that is paid as one. Gaussian noise composes best in ρ."""
    return cost * part if cost.pure else Cost(rho=with_rho(cost).rho) * part
