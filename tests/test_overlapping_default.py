"""The default prior on releases that are not nested."""

import itertools

import numpy as np
import pytest

import bayesdp as bd
from bayesdp import col
from bayesdp.inference.loglinear.bases import WALK_VARIANCE, Basis
from bayesdp.inference.loglinear.effects import Effects
from bayesdp.inference.loglinear.kernels.density import entry
from bayesdp.inference.loglinear.layout import Classes, Layout
from bayesdp.inference.loglinear.mode import approximate
from bayesdp.inference.loglinear.results import Results
from bayesdp.inference.loglinear.scales import Scales
from bayesdp.inference.mcmc import Density
from benchmarks import tables
from benchmarks.overlap_accuracy import domain_of, margin

DOMAIN = bd.Domain(a=range(4), b=list("xyz"), c=[0, 1], d=list("pq"))
TRUE = np.random.default_rng(0).poisson(np.random.default_rng(1).lognormal(3, 0.7, DOMAIN.shape))


def released(axes, mechanism, true=TRUE, domain=DOMAIN):
    result = mechanism.simulate(margin(true, axes), np.random.default_rng(axes))
    return bd.Observation(bd.Histogram(*(domain.names[axis] for axis in axes)), mechanism, result=result)


def test_the_gradient_is_the_density_s():
    cycle = [released(axes, bd.Laplace(3)) for axes in ((0, 1), (1, 2), (2, 3), (0, 3))]
    others = [
        bd.Observation(bd.Mean("a", by="b"), bd.Gaussian(0.1), result=[1.4, 1.6, 1.5]),
        bd.Observation(bd.Quantile("a", 0.5, count_ties=True), bd.ExponentialMechanism(20), result=1),
    ]
    release = bd.Release(DOMAIN.exclude((col("a") == 0) & (col("c") == 1)), cycle + others)
    layout = Layout(release)
    estimate, metric = approximate(Effects(layout, Scales(4, None)), Results(release, layout)).whitened()
    density, at = (
        Density(entry, estimate.model(), metric.size),
        metric.scatter(estimate.position, np.random.default_rng(0)),
    )
    differences = [(density(at + step)[0] - density(at - step)[0]) / 2e-5 for step in 1e-5 * np.eye(len(at))]
    assert density(at)[1] == pytest.approx(differences, abs=1e-4, rel=1e-4)
    shifts = at[: len(estimate.hyperparameters)]
    assert estimate.position_of(shifts, estimate.parameters(at[None])[0]) == pytest.approx(at)


@pytest.mark.parametrize("length", [2, 7, 300])
@pytest.mark.parametrize("ordered", [False, True])
def test_a_basis_gives_the_prior_s_differences(length, ordered):
    shares = np.random.default_rng(0).dirichlet(np.full(length, 20))
    basis = Basis.of(Classes("x", ordered, np.ones(length, int), np.ones(length)), shares)
    matrix, gaps = basis.matrix.toarray(), np.abs(np.subtract.outer(*[np.arange(length)] * 2))
    covariance = matrix @ matrix.T
    found = (covariance.diagonal() + covariance.diagonal()[:, None] - 2 * covariance)[gaps > 0]
    expected = (WALK_VARIANCE * gaps / length if ordered else 2 + 0 * gaps)[gaps > 0]
    assert basis.inverse @ matrix == pytest.approx(np.eye(length), abs=1e-9)
    assert (
        found.mean() == pytest.approx(expected.mean(), rel=0.05)
        if length > 200
        else found == pytest.approx(expected)
    )


def test_draws_are_whole_tables_that_meet_what_is_exact(monkeypatch):
    bound = bd.Observation.constraint(
        bd.Count((col("a") == 1) & (col("c") == 0)), high=int(TRUE[1, :, 0].sum())
    )
    release = bd.Release(DOMAIN, [released((0, 1), bd.Gaussian(5)), released((1, 2), bd.Exact()), bound])
    whole = bd.Histogram(*DOMAIN.names)
    draws = bd.fit(release, draws=400, seed=1).ask(whole).draws
    assert draws.dtype.kind == "i" and draws.min() >= 0
    assert (draws.sum(axis=(1, 4)) == margin(TRUE, (1, 2))).all()
    assert draws[:, 1, :, 0].sum(axis=(1, 2)).max() <= TRUE[1, :, 0].sum()
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    assert (bd.fit(release, draws=400, seed=1).ask(whole).draws == draws).all()


def test_what_was_not_measured_rests_on_the_prior_and_the_population_is_less_sure():
    posterior = bd.fit(
        bd.Release(DOMAIN, [released(axes, bd.Gaussian(5)) for axes in ((0, 1), (1, 2))]), seed=1
    )
    measured = bd.Histogram("b", "c")
    assert not posterior.ask(measured).rests_on_prior.any()
    assert posterior.ask(bd.Histogram("a", "c")).rests_on_prior.all()
    assert posterior.ask(bd.Histogram("d")).rests_on_prior.all()
    counts = margin(TRUE, (1, 2))
    expected = np.sqrt(posterior.ask(measured).sd ** 2 + counts * (1 - counts / counts.sum()))
    assert posterior.ask(measured, about="population").sd == pytest.approx(expected, rel=0.12)


def test_a_range_rests_on_the_prior_if_only_the_mean_was_measured():
    mean = bd.Observation(bd.Mean("x"), bd.Gaussian(0.1), result=3.2)
    posterior = bd.fit(bd.Release(bd.Domain(x=range(8)), mean, 1000), draws=400, seed=1)
    assert posterior.ask(bd.Count(col("x") >= 6)).rests_on_prior
    assert not posterior.ask(mean.query).rests_on_prior


def test_gradients_are_named_and_left_out():
    gradient = bd.Observation(bd.LogisticGradient("c", {"a": 0.0}), bd.Laplace(5), result=[3.0])
    with pytest.warns(bd.FitWarning, match="LogisticGradient results, which are for fit_logistic"):
        posterior = bd.fit(bd.Release(DOMAIN, [gradient, released((2,), bd.Exact())]), draws=8, seed=1)
    assert posterior.ask(bd.Count()).mean == TRUE.sum()
    with pytest.raises(bd.UnsupportedError, match="fit_logistic"):
        bd.fit(bd.Release(DOMAIN, gradient, 100))


def test_a_small_count_is_found_from_the_difference_of_large_ones():
    x, noise = col("x"), bd.Gaussian(3)
    results = {(0, 1): 50_020, (1, 2): 80_020, (0, 0): 50_000, (2, 2): 80_000}
    ranges = [bd.Observation(bd.Count(x.between(*ends)), noise, result=y) for ends, y in results.items()]
    answer = bd.fit(bd.Release(bd.Domain(x=range(3)), ranges), seed=1).ask(bd.Count(x == 1))
    # Least squares gives 20 with sd 3. The prior is all but flat in the log, which lowers that by 0.5.
    assert answer.mean == pytest.approx(19.5, abs=0.5 + 4 * answer.mcse)
    assert answer.sd == pytest.approx(3, rel=0.15)


@pytest.mark.parametrize(("people", "seed"), [(3_000, 1), (10**6, 1), (10**6, 2), (10**8, 3)])
def test_mean_income_by_group_is_as_sure_as_its_noise_allows(people, seed):
    sizes, means = people * np.array([0.7, 0.3]), np.array([31_000, 58_000])
    income = {"column": "income", "clip": (0, 2e5), "by": "group"}
    sums = bd.Observation(bd.Sum(**income), bd.Laplace(), 1, sizes * means, max_rows=5)
    counts = bd.Observation(bd.Histogram("group"), bd.Laplace(), 1, sizes, max_rows=5)
    release = bd.Release(bd.Domain(group=["a", "b"], income=bd.Continuous(0, 1e6)), [sums, counts])
    answer = bd.fit(release, draws=1000, seed=seed).ask(bd.Mean(**income))
    sd = np.sqrt(2) * 5 * np.hypot(2e5, means) / sizes
    assert (np.abs(answer.mean - means) < 0.2 * sd + 4 * answer.mcse).all()
    assert answer.sd == pytest.approx(sd, rel=0.25)
    # Laplace noise passes 12 sds once in 20 million draws.
    assert (np.abs(answer.draws - means) < 12 * sd).all()


@pytest.mark.parametrize("n", [10**4, 10**7])
def test_noisy_means_are_as_sure_as_their_noise(n):
    means = bd.Observation(bd.Mean("x", by="g"), bd.Gaussian(100 / n), result=[-3.2, 4.1])
    sizes = bd.Observation(bd.Histogram("g"), bd.Exact(), result=[0.4 * n, 0.6 * n])
    release = bd.Release(bd.Domain(g=["a", "b"], x=range(-10, 10)), [means, sizes])
    answer = bd.fit(release, draws=400, seed=1).ask(means.query)
    assert (np.abs(answer.mean - means.result) < 20 / n + 4 * answer.mcse).all()
    assert answer.sd == pytest.approx(100 / n, rel=0.2)


@pytest.mark.parametrize("n", [10**6, 10**9, 10**13])
def test_a_lone_median_of_many_records_rules_out_just_the_tables_with_another(n):
    median = bd.Observation(bd.Quantile("x", 0.5), bd.ExponentialMechanism(), 0.5, 2)
    release = bd.Release(bd.Domain(x=range(3)), median, n)
    answer = bd.fit(release, prior=bd.LogLinear(1.5), draws=1000, seed=1).ask(bd.Histogram("x") / n)
    steps = np.random.default_rng(0).normal(0, 1.5 * np.sqrt(WALK_VARIANCE / 3), (100_000, 3))
    shares = np.exp(steps.cumsum(axis=1))
    shares /= shares.sum(axis=1, keepdims=True)

    def wins(tables):
        return np.abs(2 * tables.cumsum(axis=1) - tables - 1).argmin(axis=1) == 2

    assert wins(answer.draws).mean() > 0.995
    assert (np.abs(answer.mean - shares[wins(shares)].mean(axis=0)) < 4 * answer.mcse).all()


@pytest.mark.parametrize("n", [10**9, 10**13])
def test_a_small_difference_is_found_among_any_number_of_records(n):
    gap = bd.Observation(bd.Count(col("d") == "p") - bd.Count(col("d") == "q"), bd.Gaussian(20), result=-100)
    answer = bd.fit(bd.Release(DOMAIN, gap, n), draws=400, seed=1).ask(gap.query)
    assert answer.mean == pytest.approx(-100, abs=4 * answer.mcse)
    assert answer.sd == pytest.approx(20, rel=0.2)


@pytest.mark.parametrize(("result", "scale"), [(3, 2), (1e9, 2), (3, 1e99)])
@pytest.mark.filterwarnings("ignore::bayesdp.FitWarning")
def test_no_records_give_empty_tables_whatever_the_results(result, scale):
    below = bd.Observation(bd.Cdf("a", normalize=False), bd.Laplace(scale), result=[1, -2, 0.5, result])
    release = bd.Release(DOMAIN, [below, bd.Observation(bd.Histogram("d"), bd.Laplace(2), result=[1, 3])], 0)
    assert not bd.fit(release, draws=40, seed=1).ask(bd.Histogram("a", "d")).draws.any()


def test_a_gap_in_a_smooth_table_is_not_put_down_to_noise():
    true = np.outer(np.linspace(900, 300, 16), [1, 0.8]).round()
    true[9] = 0
    table = bd.Observation(bd.Histogram("age", "sex"), bd.Laplace(10), result=true)
    release = bd.Release(bd.Domain(age=range(16), sex=["F", "M"]), [table])
    assert bd.fit(release, prior=bd.LogLinear(), draws=1000, seed=1).ask(bd.Count(col("age") == 9)).mean < 60


# Among 250 cells, the slowest has an R-hat of about 1.06. The coverage is of them all.
@pytest.mark.filterwarnings("ignore::bayesdp.errors.ConvergenceWarning")
def test_many_labels_are_not_pooled_by_their_noise():
    true = np.random.default_rng(0).lognormal(5, 0.6, 250).round()
    table = bd.Observation(bd.Histogram("x"), noise := bd.Gaussian(100), result=noise.simulate(true, 1))
    release = bd.Release(bd.Domain(x=[f"x{i}" for i in range(250)]), table)
    low, high = bd.fit(release, prior=bd.LogLinear(), draws=400, seed=1).ask(table.query).interval(0.9)
    assert ((low <= true) & (true <= high)).mean() > 0.9 - 4 * np.sqrt(0.09 / 250)


def test_the_total_of_a_sparse_clamped_table_is_covered():
    rng, noise = np.random.default_rng(0), bd.DiscreteLaplace(10).clamp(0)
    true = rng.poisson(np.outer(np.append(300, rng.lognormal(0, 1, 39)), rng.lognormal(0, 1, 16)))
    domain, covered = domain_of(true.shape, {"country": False, "school": True}), 0
    for _ in range(6):
        table = bd.Observation(bd.Histogram(*domain.names), noise, result=noise.simulate(true, rng))
        posterior = bd.fit(bd.Release(domain, table), draws=200, seed=rng)
        low, high = posterior.ask(bd.Count()).interval(0.9)
        covered += low <= true.sum() <= high
    assert "junction tree" in posterior.method
    assert covered >= 3  # fails once in 800 if the intervals are right


def test_a_mean_of_zero_can_show_that_a_group_is_empty():
    means = bd.Observation(bd.Mean("b", by="a"), bd.Gaussian(0.2), result=[11.5, 0.1])
    sizes = bd.Observation(bd.Histogram("a"), bd.Gaussian(10), result=[490, 12])
    release = bd.Release(bd.Domain(a=["x", "y"], b=range(10, 14)), [means, sizes], 500)
    assert bd.fit(release, draws=400, seed=1).ask(bd.Count(col("a") == "y")).interval(0.9) == (0, 0)


@pytest.mark.parametrize(
    ("observation", "low", "high"),
    [
        (bd.Observation(bd.Sum("b"), bd.DiscreteLaplace(5), result=800.25), 775, 825),
        (bd.Observation.constraint(bd.Mean("b"), low=0.8, high=0.9), 400, 450),
        (bd.Observation(bd.Mean("b"), bd.Exact(), result=1.1), 550, 550),
    ],
)
def test_whole_noise_and_bounds_apply_to_fractional_answers(observation, low, high):
    release = bd.Release(bd.Domain(b=bd.Ordered([0.5, 1.25, 2])), observation, 500)
    lower, upper = bd.fit(release, draws=400, seed=1).ask(bd.Sum("b")).interval(0.8)
    assert low <= lower <= upper <= high and upper - lower >= (high - low) / 5


@pytest.mark.filterwarnings("ignore::bayesdp.FitWarning")
def test_unreleased_real_tables_are_covered_where_a_flat_prior_fails():
    counts, ordered = tables.health()["rand health"]
    domain = domain_of(counts.shape, ordered)
    release = bd.Release(domain, [released((axis,), bd.Gaussian(10), counts, domain) for axis in range(5)])

    def coverage(prior):
        posterior, covered = bd.fit(release, prior=prior, draws=400, seed=1), []
        for axes in itertools.combinations(range(5), 2):
            low, high = posterior.ask(bd.Histogram(*(domain.names[axis] for axis in axes))).interval(0.9)
            true = margin(counts, axes)
            covered += list(((low <= true) & (true <= high))[true > 20])
        return np.mean(covered)

    assert coverage(None) > 0.85 > 0.75 > coverage(bd.Dirichlet(1))


@pytest.mark.parametrize("scales", [[], [1, 0], [[1]], "wide", [1, np.nan], 11])
def test_bad_scales_are_named(scales):
    with pytest.raises(bd.InputError, match="scales"):
        bd.LogLinear(scales)
