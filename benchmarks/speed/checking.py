"""Checking a prior, and answering adaptive queries."""

import numpy as np
from scipy.special import hyp1f1

import bayesdp as bd
from bayesdp import adaptivity
from benchmarks.speed import inputs
from benchmarks.speed.fits import FLAT, answering
from benchmarks.speed.registry import case, seconds

QUERIES = (1000, 10**5, 10**6)


@case("`subgaussian`: bounds on 100 cells", "queries", QUERIES)
def bounds(queries):
    rng = inputs.generator()
    weights, alpha = rng.random((queries, 100)), rng.uniform(0.5, 50, 100)
    yield lambda: bd.subgaussian(bd.Dirichlet(alpha), weights, domain=bd.Domain(x=range(100))).bound
    yield "the matrix product", seconds(lambda: weights @ alpha)


def _root_search(a, b):
    """Marchal and Arbel's equation, 2 K(t) = t K'(t)."""
    from scipy.optimize import brentq

    a, total = min(a, b), a + b

    def gap(t):
        whole = hyp1f1(a, total, t)
        return 2 * np.log(whole) - t * a / total * (1 + hyp1f1(a + 1, total + 1, t) / whole)

    # The bracket is close, so that the search is as quick as it can fairly be.
    skew = 1 - 2 * a / total
    t = brentq(gap, 2 * total * skew, 4 * total * skew + 20, rtol=1e-6)
    return 2 * (np.log(hyp1f1(a, total, t)) - t * a / total) / t**2


@case("`subgaussian`: optimal proxies", "queries", QUERIES)
def optimal(queries):
    rng = inputs.generator()
    weights = (rng.random((queries, 20)) < rng.uniform(0.1, 0.9, (queries, 1))).astype(np.float64)
    weights[:, :2] = [0, 1]
    # The total is small because scipy's 1F1 overflows past about 200.
    prior, domain = bd.Dirichlet(rng.uniform(1, 9, 20)), bd.Domain(x=range(20))
    ours = yield lambda: bd.subgaussian(prior, weights, domain=domain).optimal
    found = bd.subgaussian(prior, weights[:2000], domain=domain)
    # The search loses its digits to rounding where the Beta is nearly symmetric.
    rows = np.flatnonzero(np.abs(found.alpha / found.beta - 1) > 0.02)
    pairs = list(zip(found.alpha[rows].tolist(), found.beta[rows].tolist(), strict=True))
    np.testing.assert_allclose(ours[rows], [_root_search(*pair) for pair in pairs], rtol=1e-4)
    yield (
        "scipy's root search",
        seconds(lambda: [_root_search(*pair) for pair in pairs]) * queries / len(rows),
    )


@case("`subgaussian`: every cell of a noisy posterior", "cells", (10, 100, 1000))
def noisy(cells):
    whole = bd.Histogram("x")
    release = inputs.released(bd.Domain(x=range(cells)), inputs.shares([cells], 10**5), [whole], n=10**5)
    posterior = bd.fit(release, prior=FLAT, seed=1)
    yield lambda: bd.subgaussian(posterior, whole)
    yield "the fit", seconds(answering(release, whole, FLAT))


@case("The adaptive game, on 200 cells", "queries", (1000, 10_000, 100_000))
def game(queries):
    players = (adaptivity.correlation_overfitter, adaptivity.PosteriorMean(FLAT))
    domain, rng = bd.Domain(x=range(200)), inputs.generator()
    yield lambda: adaptivity.play(FLAT, domain, *players, n=1000, n_queries=queries, games=1, seed=1)
    yield "drawing the queries", seconds(lambda: rng.random((queries, 200)))


@case("`Answerer`: 100 queries by subsampling", "rows", (10**4, 10**5, 10**6))
def answerer(rows):
    records, domain = inputs.people(rows, "age", "insured")

    def ask():
        answerer = bd.Answerer(records, domain, bd.Subsampling(), n_queries=100, seed=1)
        return [answerer.ask(bd.col("age") >= age) for age in range(100)]

    yield ask
    yield "pandas' exact means", seconds(lambda: [(records["age"] >= age).mean() for age in range(100)])
