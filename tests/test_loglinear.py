"""The log-linear engine against importance sampling from the model that it approximates."""

import numpy as np
import pytest

import bayesdp as bd
from bayesdp import col
from benchmarks.calibrate.counts import log_linear_shares

SCALES = [0.8, 0.5, 0.3]
# The bounds that docs/overlapping-tables.md states, beyond Monte Carlo error.
MEAN_BOUND, SD_BOUND = 0.25, 0.2
CUBE = bd.Domain(a=["x", "y"], b=["x", "y"], c=["x", "y"])
SLAB = bd.Domain(a=["x", "y"], b=range(3))
A, B = col("a") == "x", col("b")


def exact_moments(release, totals, scales=SCALES, size=300_000):
    """The mean and sd of each cell, and the effective number of draws behind them."""
    rng = np.random.default_rng(0)
    records = rng.integers(*totals, size, endpoint=True)
    # Unraked: in tables this small, raking moves the gaps by under 0.1 sd.
    tables = rng.multinomial(records, log_linear_shares(release.grid, scales, size, rng, sweeps=0))
    distinct, times = np.unique(
        tables @ (totals[1] + 1) ** np.arange(tables.shape[1]), return_index=True, return_counts=True
    )[1:]
    tables, logs = tables[distinct], np.zeros(len(times))
    for m in release.measurements:
        true = m.true_answer(1.0 * tables @ m.matrix.T)
        _, first, which = np.unique(true @ rng.random(true.shape[1]), return_index=True, return_inverse=True)
        logs += m.mechanism.log_likelihood(m.result, true[first], release.known_total)[which]
    weights = np.exp(logs - logs.max())
    mean = np.average(tables, axis=0, weights=weights * times)
    sd = np.sqrt(np.average((tables - mean) ** 2, axis=0, weights=weights * times))
    return mean, sd, (weights @ times) ** 2 / (weights**2 @ times)


def seen(query, mechanism, result, **keywords):
    return bd.Observation(query, mechanism, result=result, **keywords)


def margins(mechanism, first, second):
    return [seen(bd.Histogram("a"), mechanism, first), seen(bd.Histogram("b"), mechanism, second)]


PAIRS = [
    seen(bd.Histogram("a", "b"), bd.Gaussian(5), [[19, 6], [9, 13]]),
    seen(bd.Histogram("a", "c"), bd.Gaussian(5), [[8, 15], [14, 5]]),
    seen(bd.Histogram("b", "c"), bd.Gaussian(5), [[15, 11], [7, 10]]),
]
RELEASES = {
    "all pairs": (CUBE, PAIRS, None, (20, 70)),
    "a chain": (CUBE, PAIRS[:2], 45, (45, 45)),
    "laplace": (SLAB, margins(bd.DiscreteLaplace(6), [41, 32], [20, 28, 23]), None, (20, 125)),
    "exact margins": (SLAB, margins(bd.Exact(), [5, 4], [2, 4, 3]), None, (9, 9)),
    "few records": (SLAB, margins(bd.Laplace(1), [2.5, -0.7], [0.4, 1.2, -1]), None, (0, 14)),
    "suppressed": (
        SLAB,
        margins(bd.Laplace(2).keep_above(15), [27, np.nan], [np.nan, 19, np.nan]),
        40,
        (40, 40),
    ),
    "impossible cell": (
        SLAB.exclude(A & (B == 0)),
        margins(bd.Gaussian(3), [30, 33], [9, 25, 27]),
        (50, 64),
        (50, 64),
    ),
    "bound": (
        SLAB,
        [
            *margins(bd.Gaussian(4), [30, 20], [15, 20, 15]),
            bd.Observation.constraint(bd.Count(A & (B == 1)), low=13),
        ],
        50,
        (50, 50),
    ),
    "sum": (
        SLAB,
        [
            seen(bd.Sum("b", by="a"), bd.Laplace(4), [41, 14]),
            seen(bd.Histogram("a"), bd.Laplace(2), [30, 19]),
        ],
        50,
        (50, 50),
    ),
    "mean": (SLAB, [seen(bd.Mean("b", by="a"), bd.Gaussian(0.15), [1.3, 0.8])], 50, (50, 50)),
    "ranges": (
        SLAB,
        [seen(bd.Count(B < 2), bd.Gaussian(3), 31), seen(bd.Count(B > 0), bd.Gaussian(3), 38)],
        50,
        (50, 50),
    ),
    "votes": (
        SLAB,
        [seen(bd.Count(A), bd.Subsample(40), 27), seen(bd.Count(B > 0), bd.Subsample(40), 22)],
        30,
        (30, 30),
    ),
    "survey": (
        SLAB,
        [
            seen(bd.Histogram("b"), bd.RandomizedResponse(0.7), [3, 7, 4]),
            seen(bd.Count(A), bd.Gaussian(1), 9),
        ],
        None,
        (14, 14),
    ),
    "median": (
        SLAB,
        [seen(bd.Quantile("b", 0.5), bd.ExponentialMechanism(4), 2), seen(bd.Count(A), bd.Gaussian(2), 12)],
        24,
        (24, 24),
    ),
    "tied median": (
        SLAB,
        [
            seen(bd.Quantile("b", 0.5, count_ties=True), bd.ExponentialMechanism(3), 0),
            seen(bd.Count(A), bd.Gaussian(2), 12),
        ],
        24,
        (24, 24),
    ),
    "choice": (
        SLAB,
        [seen(bd.Histogram("b"), bd.PermuteAndFlip(3), 0), seen(bd.Count(A), bd.Gaussian(2), 12)],
        16,
        (16, 16),
    ),
}


def gaps(name, scales=SCALES):
    """How far each cell's mean and sd are past four Monte Carlo errors, in exact sds."""
    domain, observations, n, totals = RELEASES[name]
    release = bd.Release(domain, observations, n)
    answer = bd.fit(release, prior=bd.LogLinear(scales), seed=1).ask(bd.Histogram(*domain.names))
    mean, sd, effective = exact_moments(release, totals)
    error, varies = np.sqrt(1 / effective + 1 / answer.ess.ravel()), sd > 0
    assert effective > 400 and (answer.draws.reshape(-1, len(sd))[:, ~varies] == mean[~varies]).all()
    moved, scaled = (answer.mean.ravel() - mean)[varies] / sd[varies], answer.sd.ravel()[varies] / sd[varies]
    return np.abs(moved) - 4 * error[varies], np.abs(scaled - 1) - 3 * error[varies]


@pytest.mark.parametrize("name", RELEASES)
def test_the_approximation_is_close_to_the_exact_posterior(name):
    moved, scaled = gaps(name)
    assert moved.max() < MEAN_BOUND and scaled.max() < SD_BOUND


def test_another_prior_is_not_close():
    _, scaled = gaps("laplace", [0.8, 0.05])
    assert scaled.max() > SD_BOUND
