"""The learned prior: better than the raw release, honest in its intervals, and weak where it should be."""

import numpy as np
import pytest

import bayesdp as bd
from bayesdp import col
from benchmarks.calibrate.harness import run
from benchmarks.calibrate.real import of_histogram, on_each


def sparse_histograms():
    rng, place = np.random.default_rng(0), np.arange(256)
    return {
        "long tail": rng.poisson(3000 / (1 + place) ** 1.5),
        "bump": rng.poisson(80 * np.exp(-(((place - 90) / 12) ** 2))),
        "spikes": rng.poisson(np.where(rng.random(256) < 0.05, 400, 0.3)),
    }


@pytest.mark.parametrize("ordered", [True, False], ids=["bins", "labels"])
def test_it_beats_the_raw_release_and_covers_where_dirichlet_one_does_not(ordered):
    def outcome(prior):
        options = {"epsilon": 0.1, "ordered": ordered, "prior": prior}
        return run(on_each("sparse", sparse_histograms(), of_histogram, 8, **options))

    learned = outcome(None)
    assert learned.ratios["cell RMSE"] < 0.5 and (learned.ratios < 1).all()
    # One release's coverage has an sd of about 0.15, so 0.8 is three standard errors below 0.9.
    assert learned.coverage[0] > 0.8 and outcome(bd.Dirichlet(1)).coverage[0] < 0.5


def test_every_margin_of_a_table_is_covered():
    rng, mechanism, covered = np.random.default_rng(0), bd.DiscreteLaplace(10), []
    domain = bd.Domain(job=list("abcdefgh"), country=list(range(24)))
    for seed in range(6):
        true = rng.poisson(np.outer(rng.uniform(0.5, 2, 8), np.append(2000, rng.lognormal(1, 1, 23))))
        observation = bd.Observation(
            bd.Histogram("job", "country"), mechanism, result=mechanism.simulate(true, rng)
        )
        lower, upper = (
            bd.fit(bd.Release(domain, observation), prior=bd.DirichletTree(), draws=480, seed=seed)
            .ask(bd.Histogram("country"))
            .interval()
        )
        covered += list((lower <= true.sum(axis=0)) & (true.sum(axis=0) <= upper))
    assert np.mean(covered) > 0.9 - 4 * np.sqrt(0.09 / len(covered))


@pytest.mark.parametrize("cells", [5, 200])
def test_the_order_of_labels_does_not_matter(cells):
    rng = np.random.default_rng(0)
    result = bd.DiscreteLaplace(10).simulate(np.sort(rng.poisson(rng.lognormal(1, 2, cells))), rng)

    def fitted(order):
        # The labels are renamed too, so that sorting them cannot bring the order back.
        observation = bd.Observation(bd.Histogram("x"), bd.DiscreteLaplace(10), result=result[order])
        answer = bd.fit(bd.Release(bd.Domain(x=list(range(cells))), observation), seed=1).ask(
            bd.Histogram("x")
        )
        return answer.mean[np.argsort(order)], answer.sd[np.argsort(order)]

    (first, sd), (second, _) = fitted(np.arange(cells)), fitted(rng.permutation(cells))
    # Monte Carlo error is 0.02 sd from the draws, and about 0.05 sd from the draws of the mixture.
    assert np.sqrt(np.mean(((first - second) / sd) ** 2)) < 0.15


@pytest.mark.parametrize(
    "values", [range(10), range(200_000), list(range(200_000))], ids=["few", "bins", "labels"]
)
def test_it_is_weak_on_a_count_however_many_cells_there_are(values):
    half, one = bd.Count(col("x") >= len(values) // 2), bd.Count(col("x") == 3)
    for query in (half, one):
        release = bd.Release(bd.Domain(x=values), bd.Observation(query, bd.Gaussian(10), result=200), n=1000)
        answer = bd.fit(release, seed=1).ask(query)
        assert answer.mean == pytest.approx(200, abs=2) and answer.sd == pytest.approx(10, rel=0.08)
    lower, upper = bd.fit(bd.Release(bd.Domain(x=values), n=1000), seed=1).ask(half).interval()
    assert lower < 100 and upper > 900


def test_a_share_that_was_never_measured_stays_uncertain_across_many_groups():
    observation = bd.Observation(bd.Histogram("age"), bd.DiscreteLaplace(2), result=np.full(100, 500))
    posterior = bd.fit(bd.Release(bd.Domain(age=range(100), smokes=[False, True]), observation), seed=1)
    lower, upper = posterior.ask(bd.Count(col("smokes")) / bd.Count()).interval()
    assert lower < 0.1 and upper > 0.9


@pytest.mark.parametrize("values", [range(120), list(range(120))], ids=["bins", "labels"])
@pytest.mark.parametrize(
    "mechanism",
    [
        bd.Exact(),
        bd.Exact().keep_at_least(10),
        bd.Gaussian(0.01),
        bd.Laplace(65_536),
        bd.DiscreteGaussian(18).keep_at_least(90),
        bd.DiscreteLaplace(5).clamp(0),
    ],
    ids=str,
)
@pytest.mark.parametrize("known", [False, True])
def test_it_covers_cells_under_every_kind_of_result(values, mechanism, known):
    rng = np.random.default_rng(0)
    true = rng.poisson(rng.lognormal(3, 2, 120))
    measured = np.arange(120) % 10 > (0 if known and mechanism.suppresses else -1)
    observation = bd.Observation(
        bd.Histogram("x"), mechanism, result=mechanism.simulate(true, rng), measured=measured
    )
    release = bd.Release(bd.Domain(x=values), observation, int(true.sum()) if known else None)
    answer = bd.fit(release, draws=300, seed=1).ask(bd.Histogram("x"))
    lower, upper = answer.interval()
    assert np.mean((lower <= true) & (true <= upper)) > 0.9 - 4 * np.sqrt(0.09 / 120)
    assert not known or set(answer.draws.sum(axis=1)) == {true.sum()}


def test_suppression_in_a_table_does_not_hide_its_small_cells():
    rng, mechanism = np.random.default_rng(0), bd.DiscreteLaplace(3).keep_at_least(20)
    true = rng.poisson(np.outer(rng.uniform(0.5, 2, 10), np.append(2000, rng.lognormal(1.2, 0.7, 29))))
    observation = bd.Observation(
        bd.Histogram("job", "country"), mechanism, result=mechanism.simulate(true, rng)
    )
    posterior = bd.fit(
        bd.Release(bd.Domain(job=list(range(10)), country=list(range(30))), observation), draws=480, seed=1
    )
    lower, upper = posterior.ask(bd.Count()).interval()
    assert lower <= true.sum() <= upper
    lower, upper = posterior.ask(bd.Histogram("job", "country")).interval()
    assert np.mean((lower <= true) & (true <= upper)) > 0.8


def test_totals_do_not_pile_up_at_the_ends_of_a_range():
    rng, mechanism = np.random.default_rng(1), bd.Laplace(10)
    true = rng.poisson(rng.gamma(0.3, 30, 1024))
    observation = bd.Observation(bd.Histogram("x"), mechanism, result=mechanism.simulate(true, rng))
    release = bd.Release(bd.Domain(x=range(1024)), observation, (true.sum() - 300, true.sum() + 300))
    totals = bd.fit(release, draws=1000, seed=1).ask(bd.Count()).draws
    assert np.unique(totals, return_counts=True)[1].max() < 50


def test_a_large_fit_with_the_right_noise_raises_no_warning():
    rng, mechanism = np.random.default_rng(0), bd.Laplace(10)
    true = rng.poisson(rng.gamma(0.3, 60, 32_768))
    observation = bd.Observation(bd.Histogram("x"), mechanism, result=mechanism.simulate(true, rng))
    assert bd.fit(bd.Release(bd.Domain(x=range(len(true))), observation), seed=0).diagnostics.warnings == ()


def test_doubt_about_suppressed_cells_takes_nothing_from_kept_ones():
    result = np.full(64, np.nan)
    result[40:43] = 635, 420, 155
    observation = bd.Observation(bd.Histogram("x"), bd.DiscreteGaussian(18).keep_at_least(90), result=result)
    posterior = bd.fit(bd.Release(bd.Domain(x=range(64)), observation), prior=bd.DirichletTree(), seed=1)
    assert np.abs(posterior.ask(bd.Histogram("x")).draws[:, 40:43] - result[40:43]).max() < 6 * 18


@pytest.mark.parametrize(("rate", "pooled"), [(1, False), (500, True)])
def test_a_table_that_is_sparse_along_a_long_order_goes_to_the_tree(rate, pooled):
    rng, domain = np.random.default_rng(0), bd.Domain(age=range(30), job=list("abcd"))
    noisy = bd.Observation(bd.Histogram("age", "job"), bd.Gaussian(10), result=rng.normal(rate, 10, (30, 4)))
    assert ("log-linear" in bd.fit(bd.Release(domain, noisy), draws=400, seed=1).method) == pooled
