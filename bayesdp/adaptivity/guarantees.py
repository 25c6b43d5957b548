"""Proofs that posterior means stay accurate, and the n, number of queries and accuracy that they reach.

Given the sample, the answers tell the analyst nothing more about the population. So each query can be
taken as fixed, and a proxy that holds for every sample and query needs only a union bound.
"""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesdp.adaptivity.parts import ROUNDING, Parts
from bayesdp.arrays import Floats

_MAX_REQUIRED_N = 2**62
_MAX_COMPARED, _MAX_COMPARED_SHARES = 2048, 2**31
# A limit on the queries that is larger than this is reported as this.
_MAX_NATS = math.log(1e300)


class Pairs:
    """How far apart the parts' means are, and how alike one record from each looks."""

    def __init__(self, parts: Parts) -> None:
        self._parts, count = parts, len(parts.weights)
        self.are_listed = 1 < count <= _MAX_COMPARED and count * parts.shares.size <= _MAX_COMPARED_SHARES
        self.first, self.second = np.triu_indices(count if self.are_listed else 0, 1)

    @cached_property
    def distances(self) -> Floats:
        """In total variation: the most by which one query's values differ."""
        from scipy.spatial.distance import pdist

        return np.asarray(pdist(self._parts.shares, "cityblock") / 2) if self.are_listed else np.zeros(0)

    @cached_property
    def log_affinities(self) -> Floats:
        """Bhattacharyya's, from differences so that it keeps its digits for populations that are close."""
        from scipy.spatial.distance import pdist

        gaps = pdist(np.sqrt(self._parts.shares), "sqeuclidean") / 2 if self.are_listed else np.zeros(0)
        return np.asarray(np.log1p(-np.minimum(gaps, 1 - 1e-16)))

    @cached_property
    def diameter(self) -> float:
        if self.are_listed:
            return float(self.distances.max())
        return float(1 - self._parts.shares.min(axis=0).sum()) if len(self._parts.weights) > 1 else 0.0

    def confusion(self, n: int, accuracy: float) -> float:
        """At most the chance that any query's answer is off: Markov's bound on the posterior's far mass."""
        if accuracy + ROUNDING >= self.diameter or not self.are_listed:
            return float(accuracy + ROUNDING < self.diameter)
        weights = self._parts.weights
        overlaps = np.sqrt(weights[self.first] * weights[self.second]) * np.exp(n * self.log_affinities)
        nears = accuracy * np.array([0, 0.5, 0.8])
        return min(float(overlaps @ (self.distances - near).clip(0) / (accuracy - near)) for near in nears)


def drift(parts: Parts, diameter: float, n: int) -> float:
    """The most by which two Dirichlets' posterior means of a query can differ, after any n records."""
    if parts.totals is None:
        return diameter
    least, most = parts.totals.min(), parts.totals.max()
    return float(most / (most + n) * (1 - least / most * (1 - diameter)))


@dataclass(frozen=True)
class Guarantee:
    """`proxy(n)` holds for every query after any n records. `confusion` bounds the failure of all at once."""

    cells: float
    proxy: Callable[[int], float]
    why: str
    confusion: Callable[[int, float], float] = lambda n, accuracy: 1.0

    def max_queries(self, n: int, accuracy: float, failure: float) -> float:
        proxy = self.proxy(n)
        if self.cells == 1 or proxy == 0 or self.confusion(n, accuracy) <= failure:
            return math.inf
        # The worst weighted query is a count, and a count's error is its complement's.
        distinct = (self.cells - 1) * math.log(2) + math.log1p(-(0.5 ** (self.cells - 1)))
        # Under any prior, a fixed query's posterior mean errs with a proxy of 1 / n, on average over samples.
        if math.log(failure / 2) + accuracy**2 / (2 * min(proxy, 1 / n)) >= distinct:
            return math.inf
        return math.floor(math.exp(min(math.log(failure / 2) + accuracy**2 / (2 * proxy), _MAX_NATS)))

    def required_n(self, n_queries: int, accuracy: float, failure: float) -> float:
        sizes = range(1, _MAX_REQUIRED_N)
        place = bisect_left(sizes, True, key=lambda n: self.max_queries(n, accuracy, failure) >= n_queries)
        return sizes[place] if place < len(sizes) else math.inf

    def accuracy(self, n: int, n_queries: int, failure: float) -> float:
        low, high = 1e-12, 1.0
        while high > low * (1 + 1e-9):
            middle = math.sqrt(low * high)
            low, high = (middle, high) if self.max_queries(n, middle, failure) < n_queries else (low, middle)
        return high


def of_tree(cells: float, start: float, rate: float) -> Guarantee:
    why = "whatever the sample, no share is more spread out than under a Dirichlet posterior"
    return Guarantee(cells, lambda n: 1 / (4 * (rate * (start + n) + 1)), why)


def of_parts(cells: float, parts: Parts, pairs: Pairs) -> Guarantee:
    if parts.totals is None:
        why = "the sample tells the populations apart, or they differ too little to matter"
        return Guarantee(len(parts.cells), lambda n: pairs.diameter**2 / 4, why, pairs.confusion)
    least = float(parts.totals.min())
    why = (
        "whatever the sample, each component's posterior is narrow and their means are close together"
        if len(parts.weights) > 1
        else "whatever the sample, the posterior is a Dirichlet, under which every share is subgaussian"
    )
    return Guarantee(
        cells, lambda n: 1 / (4 * (least + n + 1)) + drift(parts, pairs.diameter, n) ** 2 / 4, why
    )
