"""Half-widths that hold for every population, for all of a sequence of adaptive queries at once."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import pandas as pd
from scipy.special import bdtr, bdtrc, ndtri

from bayesdp.arrays import Floats
from bayesdp.errors import probability, whole
from bayesdp.mechanisms.gaussian import continuous_delta

EVERY_POPULATION = "for every population"
# Past this many records, a closed form is within 1 / records of the exact binomial width.
_MAX_EXACT_PART = 2000


@dataclass(frozen=True)
class Width:
    """`setting` is the noise, or the votes or records for each query, that gives `half_width`."""

    half_width: float
    setting: float


def _minimum(function: Callable[[Floats], Floats], low: float, high: float) -> Width:
    """By finer and finer grids. Every point is a valid bound, so missing the best one costs only width."""
    for _ in range(4):
        points = np.geomspace(low, high, 31)
        with np.errstate(all="ignore"):  # a hopeless plan can overflow
            values = np.fmin(function(points), np.inf)
        best = int(values.argmin())
        low, high = points[max(best - 1, 0)], points[min(best + 1, 30)]
    return Width(float(values[best]), float(points[best]))


def _at_best_noise(function: Callable[[Floats], Floats], noise: float | None) -> Width:
    if noise is None:
        return _minimum(function, 1e-9, 1.0)
    return Width(float(function(np.array([noise]))[0]), noise)


def _overfit(information: Floats, n: int, failure: float) -> Floats:
    """How far the worst query's sample mean is from the population's, but for half of `failure`.

    A fixed query's mean is 1/4n-subgaussian. If the answers hold `information` nats about the sample,
    the Donsker-Varadhan inequality bounds the mean square for a chosen one, and Chebyshev's its tail.
    """
    slack = np.sqrt(4 * information) + 2 * information
    for _ in range(20):  # Newton's method for the best weight, slack / (1 + slack)
        slack -= (slack - np.log1p(slack) - 2 * information) * (1 + slack) / slack
    mean_square = (2 * information + np.log1p(slack)) * (1 + slack) / slack / (4 * n)
    return np.asarray(np.sqrt(mean_square / (failure / 2)))


@lru_cache
def splitting_width(n: int, n_queries: int, failure: float) -> Width:
    """Each query has records of its own, and each of those one vote, so its count is exactly binomial."""
    part, allowed = n // n_queries, failure / n_queries
    if part == 0:
        return Width(math.inf, 0)
    if part > _MAX_EXACT_PART:  # Zubkov and Serov's bound on the binomial tail, with Pinsker's inequality
        return Width(float(-ndtri(allowed / 2)) / (2 * math.sqrt(part)) + 1 / part, part)

    def holds(span: int) -> bool:
        # The worst share is one at which a count just leaves the interval; it is seldom exactly 1/2.
        above = np.arange((span + 1) // 2, part + 1)
        share, below = (above - span / 2) / part, above - span - 1
        missed = bdtrc(above - 1, part, share) + (below >= 0) * bdtr(np.maximum(below, 0), part, share)
        return bool(missed.max() <= allowed)

    return Width(bisect_left(range(2 * part), True, 1, key=holds) / (2 * part), part)


def gaussian_information_width(n: int, n_queries: int, failure: float, sigma: float | None = None) -> Width:
    tail = math.sqrt(2 * math.log(4 * n_queries / failure))
    return _at_best_noise(lambda s: _overfit(n_queries / (2 * n * s**2), n, failure) + s * tail, sigma)


def gaussian_transfer_width(n: int, n_queries: int, failure: float, sigma: float | None = None) -> Width:
    """Jung et al.: (ε, δ)-private and (α, β)-accurate on the sample is accurate on the population.

    The error passes α + e^ε - 1 + c + 2d with chance at most β/c + δ/d, so at best c + 2d is
    (√β + √2δ)² / failure. Adaptive Gaussian answers have together the (ε, δ) curve of a single one.
    """
    beta = failure * np.geomspace(1e-8, 0.2, 120)[:, None]
    on_sample = -ndtri(beta / (2 * n_queries))

    def width(noise: float) -> float:
        shift = min(math.sqrt(n_queries) / (n * noise), 50.0)  # any more promises nothing either
        epsilons = shift * np.linspace(0, 6, 61)
        deltas = np.maximum([continuous_delta(epsilon, shift) for epsilon in epsilons], 0)
        slack = (np.sqrt(beta) + np.sqrt(2 * deltas)) ** 2 / failure
        return float((noise * on_sample + np.expm1(epsilons) + slack).min())

    return _at_best_noise(np.vectorize(width), sigma)


@lru_cache
def gaussian_width(n: int, n_queries: int, failure: float, sigma: float | None = None) -> Width:
    bounds = (
        bound(n, n_queries, failure, sigma) for bound in (gaussian_transfer_width, gaussian_information_width)
    )
    return min(bounds, key=lambda width: width.half_width)


@lru_cache
def laplace_width(n: int, n_queries: int, failure: float, scale: float | None = None) -> Width:
    # Each answer is ε-private with ε = 1 / (n scale), so ε²/2-concentrated, and leaks n ε²/2 nats.
    tail = math.log(2 * n_queries / failure)
    return _at_best_noise(lambda s: _overfit(n_queries / (2 * n * s**2), n, failure) + s * tail, scale)


@lru_cache
def votes_width(
    n: int, n_queries: int, failure: float, votes: int | None = None, records: int = 1, outputs: int = 2
) -> Width:
    """Blanc: a vote that sees `records` <= n/2 random records leaks 4 records (outputs - 1) / n nats."""
    shares = n_queries * (outputs if outputs > 2 else 1)

    def width(count: Floats) -> Floats:
        count = np.round(count)
        information = 4 * n_queries * count * records * (outputs - 1) / n
        # An average over all subsets concentrates as one over disjoint subsets does (Hoeffding).
        overfit = _overfit(information, n // records, failure)
        return np.asarray(overfit + np.sqrt(math.log(4 * shares / failure) / (2 * count)))

    if 2 * records > n:
        return Width(math.inf, votes or 1)
    best = _minimum(width, votes or 1, votes or 1e13)
    return Width(best.half_width, round(best.setting))


def compare_methods(n: int, n_queries: int, failure: float = 0.05) -> pd.DataFrame:
    """The half-width that each method guarantees for `n_queries` adaptive queries, at its best setting.

    Each row holds for every population, except with probability `failure`. A width of 1 promises nothing.
    """
    plan = whole("n", n, 1), whole("n_queries", n_queries, 1), probability("failure", failure)
    methods = {
        "sample splitting": (splitting_width(*plan), "records per query = {:,}"),
        "Gaussian noise (transfer bound)": (gaussian_transfer_width(*plan), "sigma = {:.3g}"),
        "Gaussian noise (information bound)": (gaussian_information_width(*plan), "sigma = {:.3g}"),
        "Laplace noise": (laplace_width(*plan), "scale = {:.3g}"),
        "subsampling": (votes_width(*plan), "votes per query = {:,}"),
    }
    rows = [
        (min(width.half_width, 1.0), EVERY_POPULATION, text.format(width.setting))
        for width, text in methods.values()
    ]
    return pd.DataFrame(rows, pd.Index(list(methods), name="method"), ["half_width", "holds", "setting"])
