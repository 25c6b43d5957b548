"""The maximum-likelihood table, against every table of a small domain."""

import itertools

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import linprog

import bayesdp as bd
from bayesdp import col, most_likely
from bayesdp.errors import TooLargeError
from bayesdp.inference.likeliest import corners, overlap
from bayesdp.mechanisms import FoldedDiscreteLaplace

H = bd.Histogram
CUBE = bd.Domain(a=[0, 1], b=[0, 1], c=[0, 1])
LINE = bd.Domain(x=range(4))


def observe(domain, query, mechanism, table, rng):
    matrix, axes = query.linear_map(bd.Release(domain).grid)
    true = (matrix @ np.ravel(table)).reshape([len(axis) for axis in axes])
    return bd.Observation(query, mechanism, result=mechanism.simulate(true, rng, n=int(np.sum(table))))


def best_by_enumeration(release, totals):
    size = release.grid.size
    cuts = (itertools.combinations(range(n + size - 1), size - 1) for n in totals)
    tables = np.vstack(
        [np.diff(list(c), prepend=-1, append=n + size - 1) - 1 for n, c in zip(totals, cuts, strict=True)]
    )
    tables = tables[~tables[:, ~release.grid.possible].any(axis=1)]
    return sum(
        m.mechanism.log_likelihood(
            m.result, m.true_answer((m.matrix @ tables.T).T * 1.0), release.known_total
        )
        for m in release.measurements
    ).max()


def pairs(*mechanisms):
    return list(zip([H("a", "b"), H("b", "c"), H("a", "c")], itertools.cycle(mechanisms)))


CASES = {
    "gaussian": (CUBE, pairs(bd.Gaussian(sigma=1.5)), 7),
    "laplace": (CUBE, pairs(bd.Laplace(scale=1)), 7),
    "mixed": (CUBE, pairs(bd.DiscreteLaplace(scale=1), bd.DiscreteGaussian(sigma=2), bd.Exact()), (3, 8)),
    "steps": (CUBE, pairs(bd.Laplace(scale=1).keep_at_least(2), bd.Gaussian(sigma=1).round().clamp(0, 3)), 7),
    "excluded": (CUBE.exclude((col("a") == 1) & (col("b") == 1)), pairs(bd.Gaussian(sigma=1)), (0, 8)),
    "unknown n": (LINE, [(H("x"), bd.Laplace(scale=1)), (H(col("x") // 2), bd.Gaussian(sigma=1))], None),
    "sums": (
        LINE,
        [(bd.Linear([0.3, 1.7, -2.2, 9]), bd.Laplace(scale=1)), (H("x"), bd.Gaussian(sigma=2))],
        7,
    ),
    "heavy sums": (
        LINE,
        [(bd.Linear([3, 50, 170, 99]), bd.Gaussian(sigma=9)), (H("x"), bd.Laplace(scale=2))],
        7,
    ),
    "votes": (LINE, [(H("x"), bd.Subsample(9)), (bd.Count(col("x") < 2), bd.RandomizedResponse(0.8))], 7),
    "folded": (LINE, [(H("x"), FoldedDiscreteLaplace(2, 0, 7)), (H(col("x") // 2), bd.Gaussian(sigma=2))], 7),
    "survey": (LINE, [(H("x"), bd.RandomizedResponse(0.6))], 7),
}


@pytest.mark.parametrize("case", CASES)
def test_no_table_is_likelier(case):
    domain, measured, n = CASES[case]
    rng, possible = np.random.default_rng(0), bd.Release(domain).grid.possible
    totals = [n] if isinstance(n, int) else range(n[0], n[1] + 1) if n else range(25)
    for _ in range(12):
        true = rng.multinomial(7, possible / possible.sum())
        release = bd.Release(domain, [observe(domain, *each, true, rng) for each in measured], n=n)
        table = np.asarray(found := most_likely(release))
        assert table.dtype.kind == "i" and table.min() >= 0 and table.sum() in totals
        assert not table.ravel()[~possible].any()
        assert release.log_likelihood(found) == pytest.approx(best_by_enumeration(release, totals), abs=1e-5)
        assert np.isnan(found.shortfall) if case in ("survey", "folded") else found.shortfall == 0


def test_a_ratio_and_a_quantile_reach_their_maximum():
    counts = bd.Observation(H("x"), bd.Gaussian(sigma=2), result=[3.2, 1.1, 0.4, 2.6])
    mean = bd.Observation(bd.Mean("x"), bd.Laplace(scale=0.1), result=2.2)
    median = bd.Observation(bd.Quantile("x", 0.5), bd.ExponentialMechanism(scale=0.5), result=2)
    for other in (mean, median):
        release = bd.Release(LINE, [counts, other], n=8)
        found = most_likely(release)
        assert np.isnan(found.shortfall)
        assert found.log_likelihood == pytest.approx(best_by_enumeration(release, [8]))


def test_two_margins_give_the_independent_table():
    rows, columns = np.array([100, 300, 600]), np.array([500, 250, 150, 100])
    margins = [
        bd.Observation(H(key), bd.Laplace(scale=3), result=m) for key, m in (("a", rows), ("b", columns))
    ]
    found = most_likely(bd.Release(bd.Domain(a=list("xyz"), b=range(4), c=range(5)), margins))
    np.testing.assert_array_equal(found.sum("c"), np.outer(rows, columns) / 1000)
    assert np.ptp(found.values, axis=2).max() == 0 and found.sel(a="z", b=0).sum() == 300


def test_ties_split_the_difference_and_scatter_what_is_left():
    twice = [bd.Observation(bd.Count(), bd.Laplace(scale=2), result=result) for result in (40, 60)]
    table = np.asarray(most_likely(bd.Release(bd.Domain(a=range(50), b=range(10)), twice)))
    assert table.sum() == 50 and table.max() == 1
    assert table.sum(axis=0).max() <= 7 and 20 <= table[:25].sum() <= 30
    hidden = bd.Observation(H("x"), bd.Exact().keep_at_least(10), result=[np.nan, 30, np.nan, np.nan])
    assert most_likely(bd.Release(LINE, hidden, n=42)).values.tolist() == [4, 30, 4, 4]
    assert most_likely(bd.Release(LINE, hidden)).values.tolist() == [0, 30, 0, 0]


@pytest.mark.parametrize("mechanism", [bd.Exact(), bd.DiscreteGaussian(sigma=10), bd.Laplace(scale=10)])
@pytest.mark.parametrize("n", [20_000, 10**10])
def test_a_thousand_cells_beat_the_truth(mechanism, n):
    domain, rng = bd.Domain(a=range(10), b=range(10), c=range(10)), np.random.default_rng(0)
    true = rng.multinomial(n, rng.dirichlet(np.ones(1000))).reshape(10, 10, 10)
    release = bd.Release(domain, [observe(domain, *each, true, rng) for each in pairs(mechanism)])
    found = most_likely(release)
    assert found.log_likelihood >= release.log_likelihood(true) and found.shortfall < 0.5
    # A corner of the ties would leave 700 cells empty.
    assert np.count_nonzero(found) > 950


@pytest.mark.parametrize(
    ("query", "result"), [(bd.Sum("b"), 30_000), (bd.Sum("b") / 1000, 30), (bd.Mean("b"), 30)]
)
def test_a_sparse_table_is_rounded_without_bias(query, result):
    size = bd.Observation(bd.Histogram("a"), bd.Laplace(scale=5), result=np.full(20, 50))
    total = bd.Observation(query, bd.Laplace(scale=result / 100), result=result)
    found = most_likely(bd.Release(bd.Domain(a=range(20), b=range(100)), [size, total]), effort=30)
    # Entropy is greatest for a geometric series, here with a mean of 30.
    expected = np.exp(-0.0260 * np.arange(100)).reshape(10, 10).sum(axis=1)
    by_tens = found.sum("a").values.reshape(10, 10).sum(axis=1)
    np.testing.assert_allclose(by_tens, 1000 * expected / expected.sum(), atol=15)
    assert found.sum("a").values @ np.arange(100) == pytest.approx(30_000, abs=5)


def test_conflicts_and_unbounded_likelihoods_are_explained():
    low, high = bd.Count(col("x") < 2), bd.Count(col("x") < 3)
    observations = [
        bd.Observation(low, bd.Exact(), result=9),
        bd.Observation(bd.Count(col("x") == 3), bd.Exact(), result=1),
        bd.Observation.constraint(high, high=8),
    ]
    with pytest.raises(bd.InputError, match="Observation 1, [^;]*; Observation 3, "):
        most_likely(bd.Release(LINE, observations))
    with pytest.raises(bd.InputError, match="no data set of whole records"):
        most_likely(bd.Release(LINE, bd.Observation(bd.Linear([2, 4, 6, 8]), bd.Exact(), result=7)))
    with pytest.raises(bd.InputError, match="Give n="):
        most_likely(bd.Release(LINE, bd.Observation(bd.Count(), bd.Laplace(scale=1).clamp(0, 5), result=5)))


@pytest.mark.parametrize("share", [0.005, 0.03, 0.3])
def test_a_program_started_on_few_cells_reaches_the_optimum_of_all(share):
    rng = np.random.default_rng(0)
    matrix = sparse.csc_array(1.0 * (rng.random((30, 2000)) < 0.3))
    costs, target, ones = rng.random(2000), matrix @ rng.random(2000) / 50, np.ones(2000)
    found = corners.cheapest(costs, matrix, target, 0 * ones, ones, rng.random(2000) < share)
    expected = linprog(costs, A_eq=matrix, b_eq=target, bounds=(0, 1), method="highs-ds")
    assert found.x == pytest.approx(expected.x, abs=1e-6)
    assert found.reduced_costs == pytest.approx(expected.lower.marginals + expected.upper.marginals, abs=1e-6)


def all_pairs(table):
    domain, rng = bd.Domain(dict(zip("abc", map(range, table.shape), strict=True))), np.random.default_rng(0)
    return bd.Release(
        domain, [observe(domain, *each, table, rng) for each in pairs(bd.DiscreteLaplace(scale=3))]
    )


def test_wide_overlapping_tables_reach_the_linear_programs_bound():
    release = all_pairs(np.random.default_rng(0).poisson(2, (14, 14, 14)))
    matrix = sparse.vstack([m.matrix for m in release.measurements])
    results, errors = (
        np.concatenate([m.result for m in release.measurements]),
        sparse.eye_array(matrix.shape[0]),
    )
    costs = np.append(np.zeros(14**3), np.ones(2 * len(results)))
    bound = linprog(
        costs, A_eq=sparse.hstack([matrix, errors, -errors]), b_eq=results, method="highs-ipm"
    ).fun
    assert np.abs(matrix @ np.ravel(most_likely(release)) - results).sum() == pytest.approx(bound)


def test_only_entangled_results_count_towards_the_limit():
    with pytest.raises(TooLargeError, match=r"4,801 results overlap.*effort=3"):
        most_likely(all_pairs(np.ones((40, 40, 40), int)))
    hierarchy = [sparse.kron(sparse.eye_array(4096 >> k), np.ones((1, 1 << k))) for k in range(13)]
    assert overlap.entangled(sparse.vstack(hierarchy, format="csr")) == 0
