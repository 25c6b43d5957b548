"""The default prior for series with suppressed entries."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal, stats

import bayesdp as bd
from bayesdp import col
from bayesdp.inference.series import engine, levels, suits
from bayesdp.inference.series.panel import Panel

NOISE = bd.DiscreteLaplace(6).keep_at_least(40)
RESULT = np.array([np.nan] * 5 + [44, 210, 130, np.nan, 52, 41] + [np.nan] * 7)
DAYS = pd.date_range("2024-01-01", periods=len(RESULT))


def release_of(result=RESULT, mechanism=NOISE, days=DAYS, n=None, **keywords):
    observation = bd.Observation(bd.Histogram("day"), mechanism, result=result, **keywords)
    return bd.Release(bd.Domain(day=days), observation, n)


def exact_moments(release, noise):
    """Each count's mean and sd, from dense matrices over every level and count. Also the log evidence."""
    ladder, counts = levels.Levels(Panel.of(release)), np.arange(600)
    chances = np.array([noise.cdf(39 - counts) if np.isnan(y) else noise.pmf(y - counts) for y in RESULT])

    def law(shape, factor=1):
        return stats.nbinom.pmf(counts, shape, shape / (shape + factor * ladder.values[:, None]))

    evidence, moments = np.zeros((levels.OUTLOOKS, levels.TEMPERS)), []
    for outlook, temper in np.ndindex(evidence.shape):
        (down, stay, up), stride = ladder.moves[outlook, temper], ladder.strides[temper]
        step = np.diag(stay) + np.diag(up[:-stride], stride) + np.diag(down[stride:], -stride)
        step += ladder.jumps[temper] * ladder.rests[outlook]
        np.testing.assert_allclose(step.sum(axis=1), 1)
        prior = 0.99 * law(ladder.shapes[ladder.scatters[temper]]) + 0.01 * law(0.5)
        idle = levels.IDLE[ladder.scatters[temper]]
        prior = (1 - idle) * prior + idle * law(0.5, levels.DIMMED[ladder.scatters[temper]])
        seen = np.minimum(ladder.values / ladder.panel.threshold, 1)
        prior = 0.999 * prior + 0.001 * seen / seen.sum() @ law(0.5)
        emissions, before, after = chances @ prior.T, [ladder.rests[outlook]], [np.ones(len(step))]
        for early, late in zip(emissions[:-1], emissions[:0:-1], strict=True):
            before.append((before[-1] * early) @ step)
            after.append(step @ (after[-1] * late))
        joint = (np.array(before) * after[::-1]) @ prior * chances
        evidence[outlook, temper] = joint[0].sum()
        moments.append(np.stack([joint @ counts, joint @ counts**2]) / joint[0].sum())
    weights = evidence / levels.TEMPERS
    weights = ladder.homes[:, :, None] * weights
    totals = weights.sum(axis=(1, 2), keepdims=True)
    mean, square = np.tensordot((weights / totals).mean(axis=0).reshape(-1), moments, 1)
    return mean, np.sqrt(square - mean**2), np.log(totals.mean())


def test_draws_follow_the_model(monkeypatch):
    monkeypatch.setattr(engine, "_TIDE_SD", 0)
    posterior = bd.fit(release_of(), draws=20_000, seed=1)
    answer = posterior.ask(bd.Histogram("day"))
    mean, sd, log_evidence = exact_moments(release_of(), stats.dlaplace(1 / 6))
    assert np.abs((answer.mean - mean) / answer.mcse).max() < 4.5
    assert answer.sd == pytest.approx(sd, rel=0.05)
    assert posterior.log_marginal_likelihood == pytest.approx(log_evidence, abs=0.05)
    assert (
        np.abs((answer.mean - exact_moments(release_of(), stats.dlaplace(1 / 8))[0]) / answer.mcse).max() > 10
    )


@pytest.fixture(scope="module")
def posterior():
    domain = bd.Domain(day=DAYS[::-1], page=["a", "b"]).exclude(
        (col("page") == "b") & (col("day") > DAYS[14])
    )
    result = np.stack([RESULT, np.where(DAYS[14] < DAYS, np.nan, 900)], axis=1)[::-1]
    observation = bd.Observation(
        bd.Histogram("day", "page"), NOISE, result=result, measured=col("day") != DAYS[3]
    )
    return bd.fit(bd.Release(domain, observation), draws=400, seed=1)


def test_answers_share_their_draws(posterior):
    table = posterior.ask(bd.Histogram("day", "page")).draws
    assert posterior.method.startswith("series") and not table[:, :3, 1].any()
    np.testing.assert_array_equal(
        posterior.ask(bd.Count(col("page") == "b")).draws, table[..., 1].sum(axis=1)
    )
    rows = posterior.synthetic(7)
    assert rows.page.value_counts().sort_index().tolist() == table[7].sum(axis=0).tolist()


def test_a_day_that_was_not_measured_is_like_its_neighbours(posterior):
    lower, upper = posterior.ask(bd.Count((col("page") == "b") & (col("day") == DAYS[3]))).interval()
    assert 300 < lower < 850 and 950 < upper < 2500


def test_only_sums_of_hidden_cells_rest_on_the_prior(posterior):
    rests = posterior.ask(bd.Histogram("day", where=col("page") == "a")).rests_on_prior[::-1]
    assert rests[np.isnan(RESULT)].all() and not rests[6:8].any()


def test_the_population_adds_sampling_error(posterior):
    query = bd.Count((col("page") == "b") & (col("day") == DAYS[8]))
    own, wider = posterior.ask(query), posterior.ask(query, about="population")
    assert wider.mean == pytest.approx(own.mean, rel=0.02) and wider.sd == pytest.approx(30, rel=0.2)
    np.testing.assert_allclose(posterior.ask(bd.Count(), "population").draws, posterior.ask(bd.Count()).draws)


@pytest.mark.parametrize("scale", [1, 1e4, 1e10])
def test_kept_results_are_believed_at_any_size(scale):
    result = np.round(RESULT * scale)
    release = release_of(result, bd.DiscreteGaussian(2).keep_at_least(40 * scale))
    answer, kept = bd.fit(release, draws=1000, seed=1).ask(bd.Histogram("day")), ~np.isnan(result)
    assert np.abs(answer.mean - result)[kept].max() < 1 and answer.sd[kept] == pytest.approx(2, rel=0.15)
    assert answer.draws[:, ~kept].max() < 40 * scale + 12


def test_other_releases_are_left_to_other_engines():
    total = bd.Observation(bd.Count(), bd.Laplace(1), result=700)
    assert suits(release_of()) and suits(release_of(days=range(len(DAYS))))
    for release in (
        release_of(n=700),
        release_of(days=list(range(len(DAYS)))),
        release_of(np.nan_to_num(RESULT, nan=50)),
        release_of(measured=np.arange(len(DAYS)) < 9),
        bd.Release(bd.Domain(day=DAYS), [*release_of().observations, total]),
        bd.Release(bd.Domain(day=DAYS, mobile=[False, True]), release_of().observations),
    ):
        assert not suits(release)


def test_a_steady_series_stays_so_when_a_higher_threshold_hides_it(monkeypatch):
    """Bursts show that its level can jump, but it has always come back."""
    rng, days = np.random.default_rng(0), pd.date_range("2022-01-01", periods=600)
    rates = 200 * (1 + signal.lfilter([1], [1, -0.8], 8 * (rng.random((6, 600)) < 0.012)))
    true = rng.poisson(rates * rng.lognormal(0, 0.15, rates.shape))
    noise = bd.DiscreteGaussian(18).keep_at_least(np.tile(np.repeat([90, 450], 300), (6, 1)))
    observation = bd.Observation(bd.Histogram("page", "day"), noise, result=noise.simulate(true, rng))
    release = bd.Release(bd.Domain(page=list("abcdef"), day=days), observation)

    def error():
        hidden = bd.fit(release, draws=200, seed=1).ask(bd.Count(col("day") >= days[300]))
        return abs(hidden.mean / true[:, 300:].sum() - 1)

    own = error()
    monkeypatch.setattr(levels, "_OWN_HOME", 0)
    assert own < 0.15 and own < error() / 2
