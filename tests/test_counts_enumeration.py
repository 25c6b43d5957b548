"""The count engine against the posterior of every table. A right engine fails about one run in 3,000."""

import itertools
import zlib

import numpy as np
import pytest

import bayesdp as bd
from bayesdp import col
from bayesdp.inference import counts
from bayesdp.mechanisms import ExponentialMechanism, FoldedLaplace, PermuteAndFlip
from tests.enumeration import chi_square_p, enumerate_posterior

LEAST_P = 1e-5
GRID, LINE = bd.Domain(a=range(2), b=range(3)), bd.Domain(x=range(5))
ROWS, COLUMNS, CELLS = bd.Histogram("a"), bd.Histogram("b"), bd.Histogram("a", "b")


def seen(query, mechanism, result, **keywords):
    return bd.Observation(query, mechanism, result=result, **keywords)


def margins(first, second, rows=(3, 6), columns=(1, 5, 3), n=9, domain=GRID):
    return bd.Release(domain, [seen(ROWS, first, rows), seen(COLUMNS, second, columns)], n=n)


def on_line(*observations, n=8):
    return bd.Release(LINE, [seen(bd.Count(col("x") < 2), bd.Laplace(2), 3.5), *observations], n=n)


SOFT = margins(bd.Gaussian(1.5), bd.Laplace(1), (2.5, 7.2), (-1, 5.5, 3))
WEIGHTS = np.array([0.31, -1.7, 2.05, 0.0, -0.4])
# Each is a release and the prior's alpha.
CASES = {
    "noisy margins": (SOFT, 1),
    "small alpha": (SOFT, 0.1),
    "uneven alpha": (SOFT, np.array([[0.05, 3, 1], [20, 0.5, 1]])),
    "exact margins": (margins(bd.Exact(), bd.Exact(), n=None), 0.7),
    "tiny noise": (margins(bd.Gaussian(0.01), bd.Laplace(0.01), (3.01, 5.99), (1.02, 5, 2.99)), 1),
    "unknown n": (margins(bd.DiscreteGaussian(0.8), bd.DiscreteLaplace(0.7), (1, 3), (0, 3, 1), None), 0.5),
    "range of n": (margins(bd.Gaussian(3), bd.Gaussian(3), n=(5, 8)), 2),
    "suppressed and clamped": (
        margins(
            bd.DiscreteLaplace(1).keep_at_least(4), bd.Gaussian(1).round().clamp(0, 4), (np.nan, 6), (0, 4, 2)
        ),
        1,
    ),
    "exact and suppressed": (margins(bd.Exact().keep_at_least(4), bd.Laplace(2), (np.nan, 6)), 0.5),
    "structural zero and bounds": (
        bd.Release(
            GRID.exclude((col("a") == 0) & (col("b") == 1)),
            [
                seen(ROWS, bd.Laplace(2), [4, 6]),
                bd.Observation.constraint(COLUMNS, low=[1, 0, 2], high=[4, 3, 9]),
            ],
            n=10,
        ),
        1,
    ),
    "merged cells": (bd.Release(GRID, [seen(ROWS, bd.Laplace(1), [2, 5])], n=7), np.arange(1, 7) / 3),
    "ranges": (on_line(seen(bd.Count(col("x").between(1, 3)), bd.Gaussian(1), 6)), 1),
    "sum of sparse cells": (bd.Release(LINE, [seen(bd.Sum("x"), bd.Gaussian(1), 21.4)], n=12), 0.08),
    "exact sum": (on_line(seen(bd.Sum("x"), bd.Exact(), 17)), 0.5),
    "signed fractions": (on_line(seen(bd.Linear(WEIGHTS), bd.Laplace(0.4).clamp(high=-1), -1)), 1),
    "exact fractions": (on_line(seen(bd.Linear(np.arange(5) / 10), bd.Exact(), 1.7)), 1),
    "whole noise on halves": (on_line(seen(bd.Linear(np.arange(5) / 2), bd.DiscreteLaplace(1), 7.5)), 1),
    "votes": (on_line(seen(bd.Linear([0, 0.3, 1, 0, 0.5]), bd.Subsample(12), 2)), 1),
    "binary randomised response": (
        on_line(seen(bd.Count(col("x").isin([1, 3])), bd.RandomizedResponse(0.8), 6)),
        1,
    ),
    "k-ary randomised response": (margins(bd.Laplace(1), bd.RandomizedResponse(0.7)), 0.6),
    "two surveys": (
        bd.Release(GRID, [seen(COLUMNS, bd.RandomizedResponse(p), [1, 3, 2]) for p in (0.5, 0.8)]),
        1,
    ),
    "noisy mean": (on_line(seen(bd.Mean("x"), bd.Laplace(0.1), 2.6), n=(0, 7)), 1),
    "means by group": (
        bd.Release(GRID, [seen(bd.Mean("b", by="a"), bd.Gaussian(0.3), [0.2, 1.5])], n=7),
        0.5,
    ),
    "rounded exact mean": (on_line(seen(bd.Mean("x"), bd.Exact().round(), 3), n=(1, 8)), 1),
    "quantile": (on_line(seen(bd.Quantile("x", 0.4), ExponentialMechanism(0.7), 3)), 1),
    "quantile with ties": (
        on_line(seen(bd.Quantile("x", 0.3, count_ties=True), PermuteAndFlip(0.6), 2)),
        0.5,
    ),
    "folded noise": (on_line(seen(bd.Count(col("x") > 0), FoldedLaplace(2, 3, 7), 6.5)), 1),
    "choice": (on_line(seen(bd.Histogram("x"), PermuteAndFlip(1.0), 1)), 0.5),
}


def drawn_tables(release, alpha, name, draws=16_000):
    seeds = np.random.SeedSequence(zlib.crc32(name.encode()))
    result = counts.fit(release, bd.Dirichlet(alpha), draws, seeds)
    assert not result.warnings
    tables = bd.Histogram(*release.domain.names).evaluate(result.draws.counts("dataset")).values
    return tables.reshape(draws, -1)[:: 2 * round(draws / result.diagnostics.effective_draws)]


@pytest.mark.parametrize("name", CASES)
def test_draws_follow_the_enumerated_posterior(name):
    release, alpha = CASES[name]
    exact = enumerate_posterior(release, alpha, most=13)
    assert chi_square_p(drawn_tables(release, alpha, name), exact) > LEAST_P


def test_a_slightly_different_prior_is_told_apart():
    assert chi_square_p(drawn_tables(SOFT, 1.3, "control"), enumerate_posterior(SOFT, 1)) < LEAST_P


def test_latin_squares_are_all_reached():
    """No 2 x 2 x 2 move leads from one 3 x 3 Latin square to another, and all 12 are equally likely."""
    tables = [
        seen(bd.Histogram(*pair), bd.Exact(), np.ones((3, 3))) for pair in itertools.combinations("abc", 2)
    ]
    release = bd.Release(bd.Domain(a=range(3), b=range(3), c=range(3)), tables)
    drawn = drawn_tables(release, 1, "latin", 4000)
    assert len(np.unique(drawn, axis=0)) == 12
    shares = np.unique(drawn, axis=0, return_counts=True)[1] / len(drawn)
    assert np.abs(shares - 1 / 12).max() < 4.5 * np.sqrt(11 / 144 / len(drawn))


def poisson_posterior(release, rates):
    from scipy.stats import poisson

    return enumerate_posterior(release, most=13, log_prior=lambda x: poisson.logpmf(x, rates).sum(axis=1))


@pytest.mark.parametrize(
    "name",
    ["noisy margins", "exact margins", "unknown n", "structural zero and bounds", "merged cells", "exact sum",
     "k-ary randomised response", "means by group", "quantile"],
)  # fmt: skip
def test_conditioned_poisson_tables_follow_the_enumerated_law(name):
    release, rng = CASES[name][0], np.random.default_rng(zlib.crc32(name.encode()))
    rates = np.array([0.6, 1.9, 1.1, 0.8, 2.6, 1.5])[: release.grid.size] * release.grid.possible
    conditioner = counts.Conditioner(counts.Model(release), 1.0 * release.grid.possible, rng)
    drawn = conditioner.draw(np.tile(rates, (5000, 1)), rng)
    assert chi_square_p(drawn, poisson_posterior(release, rates)) > LEAST_P
    assert (
        chi_square_p(drawn, poisson_posterior(release, rates * (1 + (np.arange(len(rates)) == 2)))) < LEAST_P
    )
