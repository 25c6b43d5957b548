"""most_likely on nested Laplace releases, against linear programmes and enumeration."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.optimize import linprog

import bayesdp as bd
from bayesdp.inference.likeliest import forest, search


@pytest.fixture
def only_the_programme(monkeypatch):
    monkeypatch.delattr(search, "searched_table")


def random_sets(cells, rng):
    sets = [cells] * rng.choice(3, p=[0.25, 0.6, 0.15])
    if len(cells) > 1:
        cuts = np.unique(rng.integers(1, len(cells), rng.integers(1, 5)))
        sets += [each for part in np.split(cells, cuts) for each in random_sets(part, rng)]
    return sets


def random_release(seed, size, law=bd.DiscreteLaplace, most=30):
    rng = np.random.default_rng(seed)
    true, observations = rng.integers(0, most, size) * (rng.random(size) < 0.6), []
    for cells in [np.arange(size), *random_sets(rng.permutation(size), rng)]:
        query, count = bd.Count(bd.col("a").isin(cells.tolist())), true[cells].sum()
        if observations and rng.random() < 0.08:
            low, high = count - rng.integers(2), count + rng.integers(3)
            observations.append(bd.Observation.constraint(query, low, high))
        else:
            noise = law(scale=rng.choice([2, 3, 6]) if seed % 2 else rng.uniform(0.5, 9))
            observations.append(bd.Observation(query, noise, result=noise.simulate(count, rng)))
    return bd.Release(bd.Domain(a=range(size)), observations, n=int(true.sum()) if seed % 3 == 0 else None)


def highs_log_likelihood(release):
    size, count = release.grid.size, len(release.measurements)
    rows = np.vstack([m.matrix.toarray() for m in release.measurements])
    costs, bounds, targets = np.zeros((2, count)), [[], []], []
    for index, m in enumerate(release.measurements):
        known = isinstance(m.mechanism, bd.Exact)
        costs[:, index] = 0 if known else 1 / m.mechanism.scale
        targets.append(float(m.mechanism.low) if known else m.result[0])
        bounds[0].append((0, float(m.mechanism.high - m.mechanism.low) if known else None))
        bounds[1].append((0, 0 if known else None))
    equal = np.hstack([rows, -np.eye(count), np.eye(count)])
    if release.n is not None:
        equal, targets = np.vstack([equal, np.arange(equal.shape[1]) < size]), [*targets, release.n]
    found = linprog(
        np.append(np.zeros(size), costs),
        A_eq=equal,
        b_eq=targets,
        bounds=[(0, None)] * size + sum(bounds, []),
    )
    return np.log(np.tanh(costs[0][costs[0] > 0] / 2)).sum() - found.fun


@pytest.mark.parametrize("seed", range(40))
def test_the_objective_is_the_linear_programmes(seed, only_the_programme):
    release = random_release(seed, 1 + seed)
    best = bd.most_likely(release)
    assert best.values.min() >= 0 and release.n in (None, best.values.sum())
    assert best.log_likelihood == pytest.approx(highs_log_likelihood(release), abs=1e-7)


@pytest.mark.parametrize("seed", range(9))
def test_fractional_results_get_the_best_whole_table(seed, only_the_programme):
    release = random_release(seed, 3, bd.Laplace, most=5)
    tables = np.array(list(itertools.product(range(36), repeat=3)), dtype=float)
    tables = tables if release.n is None else tables[tables.sum(axis=1) == release.n]
    logs = sum(m.mechanism.log_likelihood(m.result, tables @ m.matrix.T) for m in release.measurements)
    assert bd.most_likely(release).log_likelihood == pytest.approx(logs.max(), abs=1e-9)


@pytest.mark.parametrize("nodes", [1, 4, 15])
def test_any_cut_into_subtrees_gives_the_same_table(nodes, monkeypatch, only_the_programme):
    releases = [random_release(seed, 40) for seed in range(4)]
    whole = [bd.most_likely(release).values for release in releases]
    monkeypatch.setattr(forest, "PART_NODES", nodes)
    with ThreadPoolExecutor(2) as executor:
        for release, expected in zip(releases, whole, strict=True):
            assert (bd.most_likely(release, executor=executor).values == expected).all()


@pytest.mark.parametrize("seed", range(6))
def test_the_order_of_the_observations_leaves_the_objective(seed, only_the_programme):
    release = random_release(seed, 12)
    backwards = bd.Release(release.domain, release.observations[::-1], release.n)
    assert bd.most_likely(backwards).log_likelihood == pytest.approx(highs_log_likelihood(release), abs=1e-7)


def test_ties_favour_no_place_and_no_direction(only_the_programme):
    groups, rng, noise = 4000, np.random.default_rng(0), bd.DiscreteLaplace(scale=3)
    cells, sums = noise.simulate(np.full(3 * groups, 100), rng), noise.simulate(np.full(groups, 300), rng)
    observations = [
        bd.Observation(bd.Histogram("a"), noise, result=cells),
        bd.Observation(bd.Histogram(bd.col("a") // 3), noise, result=sums),
    ]
    best = bd.most_likely(bd.Release(bd.Domain(a=range(3 * groups)), observations)).values.reshape(-1, 3)
    least_squares = cells.reshape(-1, 3) + (sums - cells.reshape(-1, 3).sum(axis=1))[:, None] / 4
    assert np.abs(best - least_squares).max() < 1.25

    def bias(table):
        return np.abs((table - least_squares).mean(axis=0)).max() / (0.5 / groups**0.5)

    assert bias(best) < 4 < bias(np.floor(least_squares))


def test_censored_results_keep_their_own_likelihood():
    def best(noise):
        cells = bd.Observation(bd.Histogram("a"), noise, result=[20, 5])
        total = bd.Observation(bd.Count(), bd.DiscreteLaplace(scale=4), result=60)
        return bd.most_likely(bd.Release(bd.Domain(a=range(2)), [cells, total])).values.tolist()

    assert best(bd.DiscreteLaplace(scale=1)) == [20, 5]
    assert best(bd.DiscreteLaplace(scale=1).clamp(high=20)) == [55, 5]


def test_conflicting_exact_results_are_named():
    observations = [
        bd.Observation(bd.Histogram("a"), bd.DiscreteLaplace(scale=1), result=[20, 5]),
        bd.Observation(bd.Count(bd.col("a") == 0), bd.Exact(), result=30),
    ]
    with pytest.raises(bd.InputError, match="Observation 2.*no data set fits"):
        bd.most_likely(bd.Release(bd.Domain(a=range(2)), observations, n=10))
