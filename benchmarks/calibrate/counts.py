"""Simulation-based calibration on tables: a population from the prior, a data set, a release, a fit."""

import itertools
from dataclasses import dataclass

import numpy as np

import bayesdp as bd
from bayesdp import col
from bayesdp.mechanisms import Mechanism, Selection
from bayesdp.queries import Query
from benchmarks.calibrate.harness import Scenario, Trial, noisier, with_truth

DRAWS = 64


def log_linear_shares(grid, scales, size, rng, sweeps=20):
    """Each order's effects are drawn in turn, and the table is raked back to the lower order's margins."""
    axes, shares = range(len(grid.shape)), np.ones((*grid.shape, size))
    for order in range(1, len(axes) + 1):
        lower = [tuple(set(axes) - set(kept)) for kept in itertools.combinations(axes, order - 1)]
        margins = [shares.sum(others, keepdims=True) for others in lower]
        for term in itertools.combinations(axes, order):
            shares *= np.exp(_effects(grid, term, scales[order - 1], size, rng))
        for _ in range(sweeps):
            for others, margin in zip(lower, margins, strict=True):
                shares *= margin / shares.sum(others, keepdims=True)
    shares = shares.reshape(-1, size).T * grid.possible
    return shares / shares.sum(axis=1, keepdims=True)


def _effects(grid, term, scale, size, rng):
    """One for every cell of the term, as labels or as a random walk."""
    effects = rng.normal(0, scale, [*(n if axis in term else 1 for axis, n in enumerate(grid.shape)), size])
    for axis, attribute in enumerate(grid.axes.values()):
        if axis in term:
            effects = effects.cumsum(axis) * np.sqrt(6 / grid.shape[axis]) if attribute.ordered else effects
            effects -= effects.mean(axis, keepdims=True)
    return effects


def _shares(prior, grid, rng):
    if isinstance(prior, bd.LogLinear):
        return log_linear_shares(grid, prior.scales, 1, rng)[0]
    if not isinstance(prior, bd.DirichletTree):
        return rng.dirichlet(prior.per_cell(grid))
    shares = np.ones(1)
    for concentration in prior.concentration:
        shares = (shares[:, None] * rng.dirichlet([concentration] * 2, len(shares))).reshape(-1)
    return shares


@dataclass(frozen=True)
class Table:
    """Of the attributes a, b, ..., and how each query of it is released. A range of `n` is drawn evenly."""

    shape: tuple[int, ...]
    n: int | tuple[int, int]
    prior: object
    released: list[tuple[Query, Mechanism]]
    # The control has more noise than is stated. Where that would not show, it draws from this prior.
    wrong_prior: object = None

    def __call__(self, rng, index, wrong):
        domain = bd.Domain({name: range(size) for name, size in zip("abc", self.shape, strict=False)})
        n = self.n if isinstance(self.n, int) else int(rng.integers(*self.n, endpoint=True))
        shares = _shares(wrong and self.wrong_prior or self.prior, bd.Release(domain).grid, rng)
        counts, more_noise = rng.multinomial(n, shares), wrong and not self.wrong_prior
        observations = [
            _observed(domain, counts, query, stated, noisier(stated) if more_noise else stated, rng)
            for query, stated in self.released
        ]
        release = bd.Release(domain, observations, n=self.n)
        # Ranks need independent draws, and four of the log-linear engine's share a step of its chain.
        thin = 8 if isinstance(self.prior, bd.LogLinear) else 1
        posterior = bd.fit(release, prior=self.prior, draws=thin * DRAWS, seed=rng)
        tables = with_truth(
            counts, posterior.ask(bd.Histogram(*domain.names)).draws[::thin].reshape(DRAWS, -1)
        )
        # Unlike the other questions, this would notice a posterior that ignored the results.
        likelihood = sum(
            m.mechanism.log_likelihood(m.result, m.true_answer(tables @ m.matrix.T), release.known_total)
            for m in release.measurements
        )
        questions = {
            "cell": tables[:, 0],
            "range": tables[:, 1 : len(counts) // 2 + 1].sum(axis=1),
            "total": tables.sum(axis=1),
            "largest": tables.max(axis=1),
            "empty": (tables == 0).sum(axis=1),
            "likelihood": likelihood.round(6),
        }
        if not isinstance(self.prior, bd.LogLinear):  # whose answers about the population are a little wide
            first = posterior.ask(bd.Count(col("a") == 0), about="population").draws
            questions["population"] = with_truth(n * shares.reshape(self.shape)[0].sum(), first)
        return Trial(questions)


def _observed(domain, counts, query, stated, really, rng):
    chooses = isinstance(stated, Selection)
    shape = [-1] if chooses else [len(axis) for axis in query.form(bd.Release(domain).grid).axes]
    blank = bd.Observation(
        query, stated if chooses else bd.Laplace(1), result=0 if chooses else np.zeros(shape)
    )
    (measurement,) = bd.Release(domain, blank).measurements
    true = measurement.true_answer(measurement.matrix @ counts).reshape(shape)
    return bd.Observation(query, stated, result=really.simulate(true, rng, n=int(counts.sum())))


def _line(cells, n, prior, levels, wrong_prior=None):
    """`levels` gives the mechanism that measures runs of so many cells."""
    released = [(bd.Histogram(col("a") // width), mechanism) for width, mechanism in levels.items()]
    return Table((cells,), n, prior, released, wrong_prior)


def _pairs(mechanism):
    return [(bd.Histogram(*pair), mechanism) for pair in itertools.combinations("abc", 2)]


D, FLAT, SMOOTH, EFFECTS = bd.Dirichlet, bd.Dirichlet(1), bd.Dirichlet(30), bd.LogLinear([0.8, 0.5, 0.3])
_MARGIN = (bd.Histogram("a"), bd.Laplace(5))
_SUMS = [_MARGIN, (bd.Sum("b", by="a"), bd.Laplace(30)), (bd.Mean("b"), bd.Gaussian(0.05))]
_VOTES = [(bd.Count(col("a") == 0), bd.Subsample(200)), (bd.Count(col("b") > 0), bd.Subsample(200))]
_CHOICES = [(bd.Quantile("b", 0.5), bd.ExponentialMechanism(4)), (bd.Histogram("a"), bd.PermuteAndFlip(4))]
_SUPPRESSED = _pairs(bd.DiscreteGaussian(5).keep_at_least(20))
_ROUNDED = _pairs(bd.Laplace(6).times(0.2).round().times(5).clamp(0))

_NESTED = {
    "Laplace": _line(8, (20, 400), FLAT, {1: bd.Laplace(5)}),
    "mixed mechanisms": _line(
        8, (20, 400), D(0.3), {1: bd.DiscreteGaussian(8), 2: bd.DiscreteLaplace(3), 8: bd.Gaussian(4)}
    ),
    "exact margins": _line(8, 200, D(2), {1: bd.Gaussian(6), 4: bd.Exact()}),
    "unmeasured cells": _line(12, (50, 150), D(np.geomspace(0.2, 20, 12)), {3: bd.Laplace(3)}),
    "clamp, round, times": _line(
        8, 60, D(0.5), {1: bd.Gaussian(6).round().clamp(0, 20), 4: bd.Laplace(4).round(True).times(3)}
    ),
    "threshold": _line(16, (100, 1500), D(0.4), {1: bd.DiscreteGaussian(18).keep_at_least(90)}),
    "binary randomised response, Beta": _line(2, 500, bd.Beta(0.5, 2), {1: bd.RandomizedResponse(0.7)}),
    "k-ary randomised response": _line(6, 2000, D(0.7), {1: bd.RandomizedResponse(0.4)}),
    "subsample": _line(4, 300, FLAT, {1: bd.Subsample(100)}),
    "strong prior": _line(8, (1000, 3000), D(1e4), {1: bd.Laplace(15)}),
    "DirichletTree": _line(
        16, 600, bd.DirichletTree([20, 0.5, 3, 0.2]), {1: bd.Laplace(8), 4: bd.Laplace(8)}
    ),
    "sparse hierarchy of 256": _line(
        256, (300, 900), D(0.1), dict.fromkeys((1, 4, 16, 64), bd.DiscreteLaplace(2))
    ),
    "scale 0.01": _line(8, 100, FLAT, {2: bd.Laplace(0.01), 1: bd.Gaussian(0.4)}),
    "scale 0.01, total 1e10": _line(4, 10**10, FLAT, {2: bd.Gaussian(0.01), 1: bd.Laplace(30)}),
    "scale 65,536, total 1e6": _line(4, (10**5, 10**6), D(0.3), {1: bd.DiscreteLaplace(65_536)}),
    "scale 65,536, total 1e10": _line(
        4, (10**9, 10**10), D(2), {1: bd.DiscreteGaussian(65_536), 4: bd.Laplace(65_536)}
    ),
}
_COUNTS = {
    "two-way tables": Table((4, 3, 3), (300, 900), FLAT, _pairs(bd.Gaussian(10))),
    "sparse": Table((5, 4, 4), 40, FLAT, _pairs(bd.DiscreteLaplace(1))),
    "alpha 0.1": Table((4, 3, 3), (200, 600), D(0.1), _pairs(bd.Laplace(5))),
    "alpha 0.1, scale 0.1": Table((3, 3, 2), 100, D(0.1), _pairs(bd.Laplace(0.1)), SMOOTH),
    "sigma 0.01": Table((4, 3, 3), (300, 900), FLAT, _pairs(bd.Gaussian(0.01)), SMOOTH),
    "exact margins": Table((3, 3, 3), 30, D(0.5), _pairs(bd.Exact()), SMOOTH),
    "total 1e7": Table((4, 3, 3), 10**7, FLAT, _pairs(bd.Laplace(2))),
    "threshold": Table((4, 3, 3), (100, 400), D(0.5), _SUPPRESSED),
    "clamp, round, times": Table((3, 3, 2), 200, FLAT, _ROUNDED),
    "sums and means": Table((3, 12), 500, D(0.1), _SUMS),
    "randomised response": Table(
        (3, 5), 1000, FLAT, [_MARGIN, (bd.Histogram("b"), bd.RandomizedResponse(0.5))]
    ),
    "subsample": Table((3, 3), 200, FLAT, [_MARGIN, *_VOTES]),
    "selection": Table((3, 8), 200, D(0.5), _CHOICES),
}
_LOG_LINEAR = {
    "two-way tables": Table((4, 3, 3), (300, 900), EFFECTS, _pairs(bd.Gaussian(10))),
    "one-way tables": Table(
        (4, 3, 3), 500, EFFECTS, [(bd.Histogram(x), bd.DiscreteLaplace(4)) for x in "abc"]
    ),
    "threshold": Table((4, 3, 3), (200, 500), EFFECTS, _SUPPRESSED),
    "clamp, round, times": Table((3, 3, 2), 200, EFFECTS, _ROUNDED),
    "sums and means": Table((3, 6), 500, EFFECTS, _SUMS),
    "subsample, selection": Table((3, 4), 200, EFFECTS, [*_VOTES, *_CHOICES]),
}
SCENARIOS = [
    Scenario(f"{engine}: {name}", table, True, replications)
    for engine, tables, replications in (
        ("nested", _NESTED, 400),
        ("counts", _COUNTS, 100),
        ("log-linear", _LOG_LINEAR, 100),
    )
    for name, table in tables.items()
]
