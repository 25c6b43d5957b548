"""Small releases whose posteriors are known. Each comparison fails by chance less than once in 100,000."""

import math

import numpy as np
import pytest
from scipy import stats

import bayesdp as bd
from bayesdp import col

DRAWS = 100_000
ERRORS = 4.5
PAIR = bd.Domain(x=["a", "b"])
YES_OR_NO = bd.Domain(yes=[False, True])
FIRST, SHARE = bd.Count(col("x") == "a"), bd.Count(col("yes")) / bd.Count()


def fit(domain, *observations, n=None, prior=None):
    return bd.fit(bd.Release(domain, observations, n=n), prior=prior, draws=DRAWS, seed=1)


def one_count(mechanism, result):
    return fit(bd.Domain(), bd.Observation(bd.Count(), mechanism, result=result)).ask(bd.Count())


def check(answer, mean, sd=None, interval=None, rounding=5e-5):
    """`rounding` is that of the known figures. `interval` is the 95% one."""
    draws = answer.draws
    assert abs(answer.mean - mean) <= ERRORS * answer.mcse + rounding
    if sd is not None:
        error = ((draws - answer.mean) ** 2).std() / (2 * answer.sd * math.sqrt(DRAWS))
        assert abs(answer.sd - sd) <= ERRORS * error + rounding
    if interval is not None:
        slack = ERRORS * math.sqrt(0.025 * 0.975 / DRAWS)
        for end, level, stated in zip(interval, (0.025, 0.975), answer.interval(0.95), strict=True):
            assert answer.quantile(level - slack) <= min(end, stated)
            assert answer.quantile(level + slack) >= max(end, stated)


def test_a_negative_count_is_not_a_misfit():
    posterior = fit(bd.Domain(), bd.Observation(bd.Count(), bd.DiscreteLaplace(2), result=-4))
    assert posterior.diagnostics.warnings == ()
    check(posterior.ask(bd.Count()), 1.5415, interval=(0, 7))


def test_a_very_negative_count_has_the_same_answer_and_a_warning():
    with pytest.warns(bd.MisfitWarning, match="-400"):
        answer = one_count(bd.DiscreteLaplace(2), -400)
    check(answer, 1.5415, interval=(0, 7))


def test_a_clamped_zero_is_not_a_literal_zero():
    check(one_count(bd.DiscreteGaussian(5).clamp(0, None), 0), 2.8656)
    check(one_count(bd.DiscreteGaussian(5), 0), 3.6823)


def test_discrete_laplace_cannot_tell_a_clamped_zero_from_a_literal_one():
    for mechanism in (bd.DiscreteLaplace(2), bd.DiscreteLaplace(2).clamp(0, None)):
        check(one_count(mechanism, 0), 1.5415, interval=(0, 7))


def test_parts_and_total_that_disagree():
    posterior = fit(
        PAIR,
        bd.Observation(bd.Histogram("x"), bd.DiscreteGaussian(2), result=[40, 55]),
        bd.Observation(bd.Count(), bd.DiscreteGaussian(2), result=101),
        prior=bd.Dirichlet(1),
    )
    first, second = posterior.ask(FIRST), posterior.ask(bd.Count(col("x") == "b"))
    check(first, 41.987, 1.633, rounding=5e-4)
    check(second, 56.987, 1.633, rounding=5e-4)
    assert (first.draws + second.draws == posterior.ask(bd.Count()).draws).all()


def test_an_exact_total():
    parts = bd.Observation(bd.Histogram("x"), bd.DiscreteGaussian(5), result=[30, 80])
    check(fit(PAIR, parts, n=100, prior=bd.Dirichlet(1)).ask(FIRST), 25, 3.5355, (18, 32))


def test_a_suppressed_count():
    check(one_count(bd.DiscreteLaplace(1).keep_above(14), np.nan), 7.0614, interval=(0, 15))


def test_a_suppressed_wikimedia_page():
    mechanism = bd.DiscreteGaussian(math.sqrt(10 / (2 * 0.01505))).keep_at_least(90)
    check(one_count(mechanism, np.nan), 46.346, interval=(2, 104), rounding=5e-4)


def test_randomised_response_below_the_rate_of_lies():
    survey = bd.Observation(bd.Count(col("yes")), bd.RandomizedResponse(0.75), result=22)
    check(fit(YES_OR_NO, survey, n=100, prior=bd.Beta(1, 1)).ask(SHARE, about="population"), 0.0549)


def test_noise_and_sampling_error_together():
    count = bd.Observation(bd.Count(col("yes")), bd.DiscreteLaplace(10), result=37)
    posterior = fit(YES_OR_NO, count, n=100, prior=bd.Beta(1, 1))
    check(posterior.ask(SHARE, about="population"), 0.3775, 0.1356)


@pytest.mark.parametrize("measured", [True, False])
def test_no_information_gives_the_prior(measured):
    noise = [bd.Observation(bd.Count(col("yes")), bd.Gaussian(1e6), result=500)] * measured
    posterior = fit(YES_OR_NO, *noise, n=1000, prior=bd.Beta(2, 5))
    counts, shares = stats.betabinom(1000, 2, 5), stats.beta(2, 5)
    check(posterior.ask(bd.Count(col("yes"))), counts.mean(), counts.std(), counts.interval(0.95))
    check(posterior.ask(SHARE, about="population"), shares.mean(), shares.std(), shares.interval(0.95))
    assert posterior.ask(SHARE).rests_on_prior


@pytest.mark.parametrize("measured", [True, False])
def test_no_information_under_the_default_prior_is_even_and_wide(measured):
    noise = [bd.Observation(bd.Count(col("yes")), bd.Gaussian(1e6), result=500)] * measured
    answer = fit(YES_OR_NO, *noise, n=1000).ask(SHARE)
    check(answer, 0.5)
    assert answer.undefined == 0 and answer.sd > 0.2 and answer.rests_on_prior


def test_the_comparison_notices_a_threshold_that_is_off_by_one():
    with pytest.raises(AssertionError):
        check(one_count(bd.DiscreteLaplace(1).keep_at_least(14), np.nan), 7.0614)


@pytest.mark.parametrize("count", [30, 8000])
def test_weighted_sums_of_small_counts_do_not_overflow(count):
    noise, values = bd.DiscreteLaplace(0.01), range(10**6, 10**6 + 4)
    release = bd.Release(bd.Domain(x=values), [bd.Observation(bd.Histogram("x"), noise, result=[count] * 4)])
    posterior = bd.fit(release, draws=50, seed=1)
    assert (posterior.ask(bd.Sum("x")).draws == count * sum(values)).all()
    assert (posterior.ask(bd.Count() * 1000).draws == 4000 * count).all()
