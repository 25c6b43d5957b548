"""Simulated data and releases of any size. No constant of the package was chosen on them."""

import itertools

import numpy as np
import pandas as pd

import bayesdp as bd
from bayesdp import col
from benchmarks.logistic_data import Skewed, box, descend, frame, labels

DRAWS, CHAINS, SCALE, PRIOR_SCALE = 4000, 4, 10, 2.0
NOISE = bd.DiscreteLaplace(SCALE)
# Tables of several attributes, by their number of cells.
SHAPES = {64: (4, 4, 4), 1080: (9, 6, 5, 2, 2), 10_800: (18, 10, 6, 5, 2), 100_000: (10,) * 5}


def generator():
    return np.random.default_rng(2027)


def names(count):
    return [f"v{index:07}" for index in range(count)]


def waves(cells):
    """Counts that rise and fall, and are mostly under the noise."""
    rng = generator()
    return rng.poisson(np.exp(2 * np.sin(np.linspace(0, 40, cells)) + rng.normal(size=cells)))


def shares(shape, records, alpha=1.0):
    rng = generator()
    return rng.multinomial(records, rng.dirichlet(np.full(np.prod(shape), alpha))).reshape(shape)


def related(shape):
    """About 30 records to a cell, with margins that are uneven and pairs of attributes that interact."""
    rng, logs = generator(), np.zeros(shape)
    for order, sd in ((1, 0.8), (2, 0.4)):
        for axes in itertools.combinations(range(len(shape)), order):
            logs += rng.normal(0, sd, [size if axis in axes else 1 for axis, size in enumerate(shape)])
    return rng.poisson(30 * np.exp(logs) / np.exp(logs).mean())


def released(domain, counts, queries, noise=NOISE, n=None):
    rng, grid, observations = generator(), bd.Release(domain).grid, []
    for query in queries:
        matrix, axes = query.linear_map(grid)
        result = noise.simulate(matrix @ counts.ravel(), rng).reshape([len(axis) for axis in axes])
        observations.append(bd.Observation(query, noise, result=result))
    return bd.Release(domain, observations, n)


def histogram(values):
    return released(bd.Domain(x=values), waves(len(values)), [bd.Histogram("x")])


def hierarchy(leaves):
    """Five levels, each with four times the cells of the last."""
    queries = [bd.Histogram("x"), *(bd.Histogram(col("x") // 4**level) for level in range(1, 5))]
    return released(bd.Domain(x=range(leaves)), shares([leaves], 100 * leaves), queries, bd.Laplace(SCALE))


def pairs(counts, noise=None):
    """Every two-way table."""
    domain = bd.Domain(dict(zip("abcde", map(range, counts.shape), strict=False)))
    queries = [bd.Histogram(*pair) for pair in itertools.combinations(domain.names, 2)]
    return released(domain, counts, queries, noise or bd.Gaussian(SCALE))


def group_means(groups):
    """Each group's size and its sum of ages, so that a cell is known only through sums."""
    domain, rng = bd.Domain(group=names(groups), age=range(18, 90)), generator()
    ages = np.exp(-(((np.arange(18, 90) - rng.normal(45, 5, (groups, 1))) / 20) ** 2))
    counts = rng.poisson(ages * rng.lognormal(3, 0.7, (groups, 1)))
    sizes = released(domain, counts, [bd.Histogram("group")]).observations
    sums = released(domain, counts, [bd.Sum("age", by="group")], bd.DiscreteLaplace(90 * SCALE)).observations
    return bd.Release(domain, [*sizes, *sums])


def series(count, days=240):
    """Daily counts that wander, of which those under a threshold are suppressed."""
    rng, dates = generator(), pd.date_range("2024-01-01", periods=days)
    rates = rng.lognormal(4.5, 1, (count, 1)) * np.exp(np.cumsum(rng.normal(0, 0.08, (count, days)), axis=1))
    noise, domain = bd.DiscreteGaussian(18).keep_at_least(90), bd.Domain(page=names(count), date=dates)
    return released(domain, rng.poisson(rates), [bd.Histogram("page", "date")], noise)


def training_run(records=16_000, features=5, steps=5, epsilon=1):
    """Noisy gradients, and 500 public rows. Past a million records, each stands for several."""
    rng, rows = np.random.default_rng(1), min(records, 10**6)
    population, truth = Skewed.random(features, rng), rng.normal(0, (6 / (features + 1)) ** 0.5, features + 1)
    x, noise = population.draw(rows, rng), bd.Laplace((features + 1) * steps / epsilon)
    rate, copies = 18 / (features + 1), records // rows
    observations = descend(x, labels(x, truth, rng), noise, steps, rate, rng, copies=copies)[0]
    return bd.Release(box(features), observations, records), frame(population.draw(500, rng))


PEOPLE = {"age": range(100), "region": names(20), "income": bd.Continuous(0, 1), "insured": [False, True]}


def people(rows, *columns):
    """Records, and their domain."""
    rng = generator()
    income = rng.beta(2, 5, rows)
    makers = {
        "age": lambda: (100 * rng.random(rows) ** 1.3).astype(np.int64),
        "region": lambda: pd.array(PEOPLE["region"], "string[pyarrow]").take(rng.geometric(0.2, rows) % 20),
        "income": lambda: income,
        "insured": lambda: rng.random(rows) < 0.3 + income,
    }
    records = pd.DataFrame({name: makers[name]() for name in columns})
    return records, bd.Domain({name: PEOPLE[name] for name in columns})


def write_table(path, cells):
    """A CSV file of a noisy histogram of labels."""
    counts = NOISE.simulate(waves(cells), generator())
    pd.DataFrame({"x": names(cells), "count": counts}).to_csv(path, index=False)
