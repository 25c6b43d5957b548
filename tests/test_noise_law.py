"""A law that is added as in docs/architecture.md. A right engine fails about one run in 5,000."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

import bayesdp as bd
from bayesdp.inference.series import engine as series_engine
from tests import test_loglinear, test_series
from tests.enumeration import Enumerated, all_tables, chi_square_p, enumerate_posterior

PAGE = (Path(__file__).parent.parent / "docs/architecture.md").read_text("utf-8")
exec(re.search(r"```python\n(.*?class Logistic.*?)\n\n\n\S", PAGE, re.DOTALL)[1], documented := {})
Logistic = documented["Logistic"]


class Cauchy(bd.NoiseLaw):
    def log_density(self, noise, size):
        return -np.log1p((noise / size) ** 2) - np.log(np.pi * size)

    def log_survival(self, noise, size):
        return np.log(np.arctan2(size, noise) / np.pi)

    def draw(self, size, rng):
        return size * rng.standard_cauchy(size.shape)


class Geometric(bd.NoiseLaw):
    discrete = True

    def log_density(self, noise, size):
        return np.log(np.tanh(0.5 / size)) - np.abs(noise) / size

    def log_survival(self, noise, size):
        return special.log_expit(1 / size) - noise / size

    def draw(self, size, rng):
        return stats.dlaplace.rvs(1 / size, random_state=rng)


LAWS = {Logistic: stats.logistic, Cauchy: stats.cauchy, Geometric: lambda scale: stats.dlaplace(1 / scale)}
DOMAIN, LEAST_P = bd.Domain(a=["x", "y"], b=["p", "q", "r"]), 1e-5


def margins(law, *, nested, n=9):
    rows = bd.Observation(bd.Histogram("a"), law(0.6), result=[2, 8])
    query, result = (("a", "b"), [[0, 2, 0], [1, 5, 3]]) if nested else (("b",), [0, 6, 2])
    return bd.Release(
        DOMAIN, [rows, bd.Observation(bd.Histogram(query), law(0.8).clamp(0), result=result)], n
    )


@pytest.mark.parametrize("law", LAWS)
def test_every_step_has_the_likelihood_that_scipy_gives(law):
    frozen, true = LAWS[law](scale=3), np.array([-40.0, 0, 4, 7, 9, 60])

    def chances(mechanism, result):
        return np.exp(bd.Observation(bd.Count(), mechanism, result=result).log_likelihood(true))

    assert chances(law(3), 7) == pytest.approx((frozen.pmf if law.discrete else frozen.pdf)(7 - true))
    assert chances(law(3).round(), 7) == pytest.approx(frozen.cdf(7.5 - true) - frozen.cdf(6.5 - true))
    assert chances(law(3).clamp(0), 0) == pytest.approx(frozen.cdf(-true))
    assert chances(law(3).keep_above(5), np.nan) == pytest.approx(frozen.cdf(5 - true))


def test_a_narrow_interval_far_down_a_heavy_tail_keeps_its_digits():
    rounded = bd.Observation(bd.Count(), Cauchy(2).round(), result=0)
    assert rounded.log_likelihood(1e13) == pytest.approx(stats.cauchy.logpdf(1e13, scale=2), abs=1e-6)


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("engine", ["nested", "counts"])
def test_the_exact_engines_give_the_enumerated_posterior(law, engine):
    release = margins(law, nested=engine == "nested", n=(7, 11))
    posterior = bd.fit(release, prior=bd.Dirichlet(0.7), draws=20_000, seed=1)
    assert posterior.method.startswith(engine)
    tables = posterior.ask(bd.Histogram("a", "b")).draws.reshape(posterior.draws, -1)
    tables = tables[:: math.ceil(posterior.draws / posterior.diagnostics.effective_draws)]
    assert chi_square_p(tables, enumerate_posterior(release, 0.7)) > LEAST_P
    other = margins(bd.Gaussian, nested=engine == "nested", n=(7, 11))
    assert chi_square_p(tables, enumerate_posterior(other, 0.7)) < LEAST_P


@pytest.mark.parametrize("law", [Logistic, Cauchy])
def test_the_log_linear_engine_agrees_with_weighted_draws_of_its_prior(law):
    def release(law):
        return bd.Release(test_loglinear.SLAB, test_loglinear.margins(law(2), [36, 12], [8, 27, 16]), 50)

    def gaps(answer, release):
        mean, sd, _ = test_loglinear.exact_moments(release, (50, 50), size=600_000)
        return np.abs((answer.mean.ravel() - mean) / sd).max(), np.abs(answer.sd.ravel() / sd - 1).max()

    posterior = bd.fit(release(law), prior=bd.LogLinear(test_loglinear.SCALES), seed=1)
    bounds = test_loglinear.MEAN_BOUND, test_loglinear.SD_BOUND  # the engine is approximate
    assert np.less(gaps(posterior.ask(bd.Histogram("a", "b")), release(law)), bounds).all()
    control = release(lambda scale: bd.Gaussian(scale / 4))
    assert not np.less(gaps(posterior.ask(bd.Histogram("a", "b")), control), bounds).all()


def test_the_series_engine_agrees_with_dense_matrices(monkeypatch):
    class Rounded:
        def __init__(self, law):
            self.cdf = lambda noise: law.cdf(noise + 0.5)
            self.pmf = lambda noise: law.cdf(0.5 - abs(noise)) - law.cdf(-0.5 - abs(noise))

    monkeypatch.setattr(series_engine, "_TIDE_SD", 0)
    release = test_series.release_of(mechanism=Logistic(4).round().keep_at_least(40))
    posterior = bd.fit(release, draws=20_000, seed=1)
    assert posterior.method.startswith("series")
    answer = posterior.ask(bd.Histogram("day"))
    right, wrong = (test_series.exact_moments(release, Rounded(stats.logistic(0, s)))[0] for s in (4, 6))
    assert np.abs((answer.mean - right) / answer.mcse).max() < 4.5
    assert np.abs((answer.mean - wrong) / answer.mcse).max() > 10


def test_the_prefix_engine_gives_the_enumerated_posterior_where_its_prior_is_flat():
    results, halves = np.array([10_009, 3000, 7000]), bd.Prefixes("x", depth=1, opened=[0])
    noise = Logistic(2)
    tree = [
        bd.Observation(bd.Count(), noise, result=results[0]),
        bd.Observation(halves, noise, result=results[1:]),
    ]
    posterior = bd.fit(bd.Release(bd.Domain(x=bd.Continuous(0, 1)), tree), draws=20_000, seed=1)
    drawn = np.column_stack(
        [posterior.ask(bd.Count(q)).draws for q in (bd.col("x") < 0.5, bd.col("x") >= 0.5)]
    )
    tables = results[1:] + np.mgrid[-60:61, -60:61].reshape(2, -1).T

    def exact(scale):
        chances = stats.logistic(results, scale).pdf(np.column_stack([tables.sum(1), tables])).prod(1)
        return Enumerated(tables, chances / chances.sum(), math.nan)

    assert chi_square_p(drawn, exact(2)) > LEAST_P > chi_square_p(drawn, exact(2.3))


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("nested", [True, False])
def test_most_likely_finds_the_likeliest_table_and_claims_it_only_if_concave(law, nested):
    release, tables = margins(law, nested=nested), all_tables(6, 9, 9)
    logs = sum(m.mechanism.log_likelihood(m.result, 1.0 * tables @ m.matrix.T) for m in release.measurements)
    found = bd.most_likely(release)
    assert found.attrs["log_likelihood"] == pytest.approx(logs.max())
    assert math.isnan(found.attrs["shortfall"]) if law is Cauchy else found.attrs["shortfall"] == 0


def test_a_budget_sets_the_scale_only_if_the_law_has_a_cost():
    def release(law, **keywords):
        return bd.Release(DOMAIN, [bd.Observation(bd.Histogram("a"), law, result=[2, 8], **keywords)])

    calibrated = release(Logistic(), epsilon=0.5, neighbors="replace")
    assert calibrated.measurements[0].mechanism.noise == pytest.approx(4)
    assert calibrated.privacy_cost.epsilon == pytest.approx(0.5)
    assert release(Cauchy(2)).privacy_cost.rho == math.inf
    with pytest.raises(bd.InputError, match="too little noise"):
        release(Logistic(1), epsilon=0.5)
    with pytest.raises(bd.InputError, match="Give scale="):
        release(Cauchy(), epsilon=0.5)


def test_its_spread_is_its_standard_deviation():
    assert Logistic(1).sd_per_size == pytest.approx(stats.logistic.std(), rel=0.01)


def test_saving_is_refused_and_writes_nothing(tmp_path):
    posterior = bd.fit(margins(Logistic, nested=True), seed=1, draws=100)
    for holder in (posterior.release, posterior):
        with pytest.raises(bd.InputError, match="cannot hold a Logistic"):
            holder.save(tmp_path / "file")
    assert not list(tmp_path.iterdir())
    assert 0 < posterior.predictive_check().reruns[0].p_value < 1


@pytest.mark.parametrize(
    "methods, message",
    [
        ({"draw": bd.NoiseLaw.draw}, "has no draw"),
        ({"log_density": lambda _, z, s: Logistic.log_density(_, z - s, s)}, "not symmetric"),
        ({"log_density": lambda _, z, s: Logistic.log_density(_, z, s) + 0.1}, "does not add up"),
        ({"log_survival": lambda _, z, s: np.log(special.expit(-z / s))}, "not finite"),
    ],
)
def test_a_law_that_would_mislead_the_engines_is_refused(methods, message):
    with pytest.raises(bd.InputError, match=message):
        type("Faulty", (Logistic,), methods)(1)


@pytest.mark.parametrize("query", [bd.Sum("x"), bd.Mean("x")])
def test_whole_noise_on_fractions_is_refused(query):
    with pytest.raises(bd.UnsupportedError, match="whole numbers"):
        bd.Release(bd.Domain(x=bd.Continuous(0, 1)), [bd.Observation(query, Geometric(1), result=1)], n=5)
