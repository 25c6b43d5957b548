"""The count engine on releases too large to enumerate, and its errors and warnings."""

import itertools

import numpy as np
import pytest

import bayesdp as bd
from bayesdp import col
from bayesdp.convergence import mean_ess
from bayesdp.inference import counts
from bayesdp.inference.counts import engine, store
from bayesdp.mechanisms import ExponentialMechanism

FLAT, NOISE = bd.Dirichlet(1), bd.Gaussian(10)
SQUARE = bd.Domain(a=range(2), b=range(2))


def seen(query, mechanism, result, **keywords):
    return bd.Observation(query, mechanism, result=result, **keywords)


def two_way(n, shape=(4, 3, 3), mechanism=NOISE, seed=0):
    rng = np.random.default_rng(seed)
    table = rng.multinomial(n, rng.dirichlet(np.ones(np.prod(shape)))).reshape(shape)
    observations = [
        seen(bd.Histogram(a, b), mechanism, mechanism.simulate(np.einsum(f"abc->{a}{b}", table), rng))
        for a, b in itertools.combinations("abc", 2)
    ]
    return bd.Release(bd.Domain(dict(zip("abc", map(range, shape), strict=True))), observations), table


def drawn(result, query, about="dataset"):
    return query.evaluate(result.draws.counts(about)).values


def distance(chained, independent):
    """The largest gap in the first two moments, in Monte Carlo standard errors."""
    centre, gaps = independent.mean(axis=0), []
    for power in (1, 2):
        ours, theirs = (chained - centre) ** power, (independent - centre) ** power
        error = np.sqrt(ours.var(axis=0) / mean_ess(ours, 4) + theirs.var(axis=0) / len(theirs))
        gaps.append(np.abs(ours.mean(axis=0) - theirs.mean(axis=0)) / error)
    return np.max(gaps)


@pytest.mark.parametrize("about", ["dataset", "population"])
def test_a_nested_release_agrees_with_the_exact_engine(about):
    """Groups of 20 values are merged, and split again in two steps."""
    observations = [
        seen(bd.Histogram(col("x") // 20), bd.Laplace(8), [50, 110, 65, 190, 130, 220]),
        seen(bd.Histogram(col("x") // 60), bd.DiscreteGaussian(5).keep_at_least(300), [np.nan, 520]),
    ]
    release, query = bd.Release(bd.Domain(x=range(120)), observations), bd.Histogram(col("x") // 7)
    chained = drawn(counts.fit(release, bd.Dirichlet(0.3), 4000, np.random.SeedSequence(1)), query, about)
    exact, other = (
        bd.fit(release, prior=bd.Dirichlet(a), seed=1).ask(query, about).draws for a in (0.3, 0.5)
    )
    assert distance(chained, exact) < 4.5 < distance(chained, other)


def test_a_large_survey_agrees_with_the_exact_engine():
    survey = seen(bd.Histogram("x"), bd.RandomizedResponse(0.4), [205_000, 190_000, 330_000, 275_000])
    release, query = bd.Release(bd.Domain(x=range(4)), survey), bd.Histogram("x")
    chained = drawn(counts.fit(release, FLAT, 2000, np.random.SeedSequence(1)), query)
    assert distance(chained, bd.fit(release, prior=FLAT, seed=1).ask(query).draws) < 4.5


def test_ten_million_records_need_no_more_sweeps_than_a_thousand():
    small, large = (bd.fit(two_way(n)[0], prior=FLAT, draws=1000, seed=1) for n in (10**3, 10**7))
    assert large.method == small.method
    assert large.diagnostics.effective_draws > small.diagnostics.effective_draws / 3


def test_mean_income_by_group():
    """With counts and sums this precise, the posterior is the noise law of their ratio."""
    sizes, means = np.array([20_000, 6_000, 9_000]), np.array([31_000, 52_000, 88_000])
    clipped = {"clip": (0, 150_000), "by": "group"}
    release = bd.Release(
        bd.Domain(group=list("abc"), income=bd.Continuous(0, 500_000)),
        [
            bd.Observation(bd.Sum("income", **clipped), bd.Laplace(), 0.5, sizes * means, max_rows=5),
            bd.Observation(bd.Histogram("group"), bd.Laplace(), 0.5, sizes, max_rows=5),
        ],
    )
    posterior = bd.fit(release, prior=FLAT, draws=2000, seed=1)
    sd = np.sqrt(2) * 10 * np.hypot(150_000, means) / sizes
    answer = posterior.ask(bd.Mean("income", **clipped))
    assert posterior.diagnostics.converged
    assert np.all(np.abs(answer.mean - means) < 0.2 * sd)
    assert np.allclose(answer.sd, sd, rtol=0.15)


def test_every_query_sees_the_same_tables(monkeypatch):
    observations = [seen(bd.Histogram("a"), NOISE, [90, 200]), seen(bd.Histogram("b"), NOISE, [150, 140])]
    release = bd.Release(bd.Domain(a=range(2), b=range(2), c=range(40)), observations)
    posterior = bd.fit(release, prior=FLAT, draws=400, seed=1)
    for about in ("dataset", "population"):
        whole = posterior.ask(bd.Histogram("a", "b", "c"), about).draws
        assert np.allclose(
            posterior.ask(bd.Count(col("c") < 13), about).draws, whole[..., :13].sum((1, 2, 3))
        )
        assert np.allclose(posterior.ask(bd.Histogram("b"), about).draws, whole.sum((1, 3)))
    whole = posterior.ask(bd.Histogram("a", "b", "c")).draws
    assert posterior.synthetic(7).value_counts().to_dict() == {i: x for i, x in np.ndenumerate(whole[7]) if x}
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    assert (
        bd.fit(release, prior=FLAT, draws=400, seed=1).ask(bd.Histogram("a", "b", "c")).draws == whole
    ).all()


def test_the_prior_is_credited_with_what_was_not_measured():
    posterior = bd.fit(two_way(100_000)[0], prior=FLAT, draws=1000, seed=1)
    assert posterior.ask(bd.Histogram("a", "b")).prior_share.max() < 0.1
    assert posterior.ask(bd.Histogram("a", "b", "c")).prior_share.min() > 0.6


@pytest.mark.parametrize("most", [200, 70_000, 10**7, 10**13])
def test_packing_loses_nothing(most):
    rng, packing = np.random.default_rng(0), counts.Packing(301, most)
    tables = rng.multinomial(most, rng.dirichlet(np.full(301, 0.02), 20))
    packing.pack(tables, packed := np.empty((20, packing.width), np.uint8))
    assert (packing.unpack(packed) == tables).all()


def test_fewer_draws_are_kept_past_the_memory_cap(monkeypatch):
    assert counts.Packing(100_000, 10**8).most_draws >= 4000
    monkeypatch.setattr(store, "MAX_BYTES", 40_000)
    posterior = bd.fit(two_way(1000)[0], prior=FLAT, seed=1)
    assert len(posterior.ask(bd.Count()).draws) == posterior.draws < 1200
    assert "fit in memory" in posterior.method


def test_chains_that_cannot_converge_in_time_say_so(monkeypatch):
    monkeypatch.setattr(engine, "_MAX_WORK", 0)
    survey = seen(bd.Histogram("x"), bd.RandomizedResponse(0.2501), [250_000] * 4)
    result = counts.fit(bd.Release(bd.Domain(x=range(4)), survey), FLAT, 400, np.random.SeedSequence(1))
    assert not result.diagnostics.converged
    assert isinstance(result.warnings[0], bd.ConvergenceWarning)


def test_a_contradiction_names_only_the_observations_in_it():
    observations = [
        seen(bd.Histogram("a"), bd.Exact(), [3, 7]),
        bd.Observation.constraint(bd.Count(col("b") == 1), high=9),
        seen(bd.Histogram("b"), NOISE, [4, 6]),
        bd.Observation.constraint(bd.Count((col("a") == 0) & (col("b") == 0)), low=4),
    ]
    with pytest.raises(bd.InputError, match=r"^Observation 1, [^;]*; Observation 4, [^;]*: no data set fits"):
        bd.fit(bd.Release(SQUARE, observations, n=10), prior=FLAT)
    with pytest.raises(bd.InputError, match=r"^Observation 1, [^;]*; n=11: no data set fits"):
        bd.fit(bd.Release(SQUARE, observations[:3], n=11), prior=FLAT)


def test_margins_that_only_fractions_of_records_meet_are_refused():
    pairs = [seen(bd.Count(col("x") != left_out), bd.Exact(), 1) for left_out in range(3)]
    with pytest.raises(bd.InputError, match="Observation 3, .*no data set of whole records"):
        bd.fit(bd.Release(bd.Domain(x=range(3)), pairs), prior=FLAT)


@pytest.mark.parametrize(
    "observations",
    [
        [seen(bd.Count(col("a") == 0), NOISE, 5), seen(bd.Count(col("b") == 0), NOISE, 5)],
        [seen(bd.Linear([[1, -1], [1, -1]]), NOISE, 5), seen(bd.Count(col("a") == 0), NOISE, 5)],
        [seen(bd.Mean("a"), bd.Laplace(0.1), 0.5)],
    ],
)
def test_a_total_that_nothing_bounds_is_refused(observations):
    with pytest.raises(bd.InputError, match="Nothing bounds the number of records"):
        bd.fit(bd.Release(SQUARE, observations), prior=FLAT)


def test_too_many_cells_are_refused():
    domain = bd.Domain(a=range(1100), b=range(1100))
    with pytest.raises(bd.TooLargeError, match="1,210,000 cells.*Leave out"):
        bd.fit(bd.Release(domain, [seen(bd.Histogram(k), NOISE, np.ones(1100)) for k in "ab"]), prior=FLAT)


@pytest.mark.parametrize(
    "odd",
    [
        seen(bd.Histogram("b"), NOISE, [900, 900]),
        seen(bd.Histogram("a"), ExponentialMechanism(2), 0),
        seen(bd.Mean("a"), bd.Gaussian(0.01), 0.2),
    ],
)
def test_a_result_that_contradicts_the_rest_is_pointed_out(odd):
    release = bd.Release(SQUARE, [seen(bd.Histogram("a"), bd.Exact(), [200, 800]), odd])
    with pytest.warns(bd.MisfitWarning, match="Observation 2"):
        bd.fit(release, prior=FLAT, draws=400, seed=1)


def test_a_prior_that_the_results_rule_out_is_pointed_out():
    release = bd.Release(SQUARE, [seen(bd.Histogram(k), NOISE, [200, 1800]) for k in "ab"])
    with pytest.warns(bd.PriorConflictWarning, match="Histogram"):
        bd.fit(release, prior=bd.Dirichlet(50), draws=400, seed=1)


def test_conditioned_tables_have_the_gaussian_law_when_counts_are_large():
    release, table = two_way(10**6, mechanism=bd.Gaussian(20))
    rng, rates = np.random.default_rng(1), table.reshape(-1) + 30.0
    conditioner = counts.Conditioner(counts.Model(release), rates * rng.lognormal(0, 0.3, len(rates)), rng)
    tables = conditioner.draw(np.tile(rates, (4000, 1)), rng)
    matrix = np.vstack([m.matrix.toarray() for m in release.measurements])
    gaps = np.concatenate([m.result for m in release.measurements]) - matrix @ rates
    covariance = np.linalg.inv(np.diag(1 / rates) + matrix.T @ matrix / 400)
    exact = rng.multivariate_normal(rates + covariance @ matrix.T @ gaps / 400, covariance, 20_000)
    assert conditioner.settled
    assert distance(tables, exact) < 4.5
    assert (
        distance(tables @ matrix.T, exact @ matrix.T)
        < 4.5
        < distance(rng.poisson(rates, tables.shape), exact)
    )


def test_conditioned_tables_meet_exact_margins_in_every_draw():
    release, table = two_way(300, (5, 4, 3), bd.Exact())
    rng = np.random.default_rng(1)
    tables = counts.Conditioner(counts.Model(release), table.ravel() + 0.1, rng).draw(
        rng.gamma(table.ravel() + 0.1, size=(100, 60)), rng
    )
    assert tables.min() >= 0 and len(np.unique(tables, axis=0)) == 100
    assert all((m.result == (m.matrix @ tables.T).T).all() for m in release.measurements)


def test_conditioned_tables_spread_over_what_rounding_allows():
    rng, rates, rounding = np.random.default_rng(0), np.full((1000, 48), 400.0), bd.Exact().times(0.2).round()
    observations = [
        bd.Observation(bd.Histogram(name), rounding, result=np.full(size, 48 // size * 80))
        for name, size in (("a", 8), ("b", 6))
    ]
    release = bd.Release(bd.Domain(a=range(8), b=range(6)), observations)
    tables = counts.Conditioner(counts.Model(release), rates[0], rng).draw(rates, rng).reshape(-1, 8, 6)
    offsets, times = np.unique(tables.sum(axis=2) - 2400, return_counts=True)
    assert offsets.tolist() == [-2, -1, 0, 1, 2]
    # The offsets of the other 13 sums, each with 5 values, must make up for this one's.
    ways = (np.polynomial.Polynomial(np.ones(5)) ** 13).coef[24:29]
    assert np.abs(times - 8000 * ways / ways.sum()).max() < 4 * np.sqrt(8000 * 0.2 * 0.8)


@pytest.mark.parametrize(("n", "rate"), [(10**13, 10.0), (10**12, 1e13)])
def test_rates_far_from_the_total_need_no_room_for_each_record(n, rate):
    rng, release = np.random.default_rng(0), bd.Release(SQUARE, n=n)
    rates = np.full((3, 4), rate)
    assert (counts.Conditioner(counts.Model(release), rates, rng).draw(rates, rng).sum(axis=1) == n).all()


@pytest.mark.parametrize("rate", [0.3, 11.9, 12.1, 1e9])
def test_unmeasured_rates_give_poisson_counts(rate):
    from scipy import stats

    rng, release = np.random.default_rng(1), bd.Release(bd.Domain(), n=(0, 10**12))
    values = counts.Conditioner(counts.Model(release), np.array([rate]), rng)._starts.draw(
        np.full((200_000, 1), rate), rng
    )
    ranks = stats.poisson.cdf(values - 1, rate) + rng.random(values.shape) * stats.poisson.pmf(values, rate)
    assert stats.kstest(ranks.ravel(), "uniform").pvalue > 1e-4
