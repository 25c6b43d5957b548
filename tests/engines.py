"""A job for each engine, which grows with `size`. Each returns numbers that its seed fixes."""

import numpy as np
import pandas as pd

import bayesdp as bd


def _noisy(query, true, mechanism, seed=0):
    return bd.Observation(query, mechanism, result=mechanism.simulate(true, seed))


def _counts(*shape):
    return np.random.default_rng(0).poisson(30, shape)


def _margins(size):
    counts = _counts(size, size)
    tables = [_noisy(bd.Histogram(name), counts.sum(1 - i), bd.Laplace(5), i) for i, name in enumerate("ab")]
    return bd.Release(bd.Domain(a=range(size), b=range(size)), tables)


def _bins(size):
    return bd.Release(bd.Domain(x=range(size)), _noisy(bd.Histogram("x"), _counts(size), bd.Laplace(5)))


def _total(release, prior=None):
    return bd.fit(release, prior=prior, draws=400, seed=1).ask(bd.Count()).draws


def nested(size=8):
    return _total(_bins(size))


def counts(size=3):
    return _total(_margins(size), bd.Dirichlet(1))


def loglinear(size=3):
    return _total(_margins(size), bd.LogLinear())


def series(size=3):
    domain = bd.Domain(page=list(range(size)), day=pd.date_range("2024-01-01", periods=60))
    table = _noisy(bd.Histogram("page", "day"), _counts(size, 60), bd.DiscreteGaussian(5).keep_at_least(30))
    return _total(bd.Release(domain, table))


def logistic(size=2):
    names = [f"x{i}" for i in range(size)]
    domain = bd.Domain(dict.fromkeys(names, bd.Continuous(-1, 1)), y=[0, 1])
    step = _noisy(bd.LogisticGradient("y", dict.fromkeys(names, 0.0)), np.full(size, 20.0), bd.Laplace(10))
    release = bd.Release(domain, [step], n=1000)
    return bd.fit_logistic(release, label="y", intercept=False, draws=400, seed=1).coef.draws


def _tree(size):
    points = pd.DataFrame(np.random.default_rng(0).beta(2, 5, (size, 2)), columns=["x", "y"])
    domain = bd.Domain(x=bd.Continuous(0, 1), y=bd.Continuous(0, 1))
    curator = bd.SimulatedCurator(points, domain, epsilon=1, seed=0)
    curator.prefixes("x", "y", depth=12, epsilon=1)
    return curator.release


def prefixes(size=500):
    return _total(_tree(size))


def most_likely_nested(size=8):
    return np.asarray(bd.most_likely(_bins(size)))


def most_likely_search(size=3):
    return np.asarray(bd.most_likely(_margins(size)))
