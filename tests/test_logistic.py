"""Logistic regression as users meet it: the queries, the result, and mistakes."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats
from scipy.special import expit

import bayesdp as bd
from bayesdp.grid import Records
from benchmarks.logistic_data import box, descend, frame, gradient, labels, with_constant

RNG = np.random.default_rng(0)
X = RNG.uniform(-1, 1, (3000, 2))
Y = labels(X, np.array([2, -1, 0.5]), RNG)
PUBLIC = frame(RNG.uniform(-1, 1, (300, 2)))
STEPS = descend(X, Y, bd.Laplace(10), 3, 4, RNG)[0]
RELEASE = bd.Release(box(2), STEPS, 3000)
MIXED = bd.Domain(age=range(18, 91), job=["a", "b", "c"], x=bd.Continuous(-2, 1), y=["no", "yes"])


def fit(release=RELEASE, **options):
    return bd.fit_logistic(release, **{"label": "y", "public": PUBLIC, "draws": 400, "seed": 1, **options})


def step(query=None, mechanism=None, result=(1, 2), **options):
    query = bd.LogisticGradient("y", {"x0": 0, "x1": 0.3}) if query is None else query
    return bd.Observation(query, mechanism or bd.Laplace(40), result=result, **options)


@pytest.fixture(scope="module")
def model():
    return fit(draws=2000)


def test_a_gradient_is_in_the_order_of_its_weights_with_the_intercept_last():
    query = bd.LogisticGradient("y", {"x1": 0.3, "x0": -1}, intercept=0.2, clip=0.5)
    expected = gradient(with_constant(X[:, ::-1]), Y, np.array([0.3, -1, 0.2]), 0.5)
    assert query.contributions(Records(box(2), frame(X, Y))).sum(axis=1) == pytest.approx(expected)
    assert list(query.axes(box(2))[0]) == ["x1", "x0", "intercept"]


@pytest.mark.parametrize(
    "query",
    [
        bd.LogisticGradient("y", {"age": 0, "job=b": 0, "job=c": 0, "x": 0}, intercept=True),
        bd.LogisticGradient("y", {"age": 1, "job=b": 0, "job=c": 2, "x": -1}),
        bd.LogisticGradient("y", {"age": 1, "x": -1}, clip=3, norm=1),
        bd.SecondMoments("job=a", "job=b", "x", intercept=True),
    ],
)
@pytest.mark.parametrize("order", [1, 2])
def test_no_record_moves_a_query_past_its_reach(query, order):
    corners = pd.MultiIndex.from_product(
        [[18, 90], list("abc"), [-2, 0, 1], ["no", "yes"]], names=MIXED.names
    )
    terms = query.contributions(Records(MIXED, corners.to_frame(index=False)))
    added, replaced = (
        np.linalg.norm(each, order, axis=0).max() for each in (terms, terms[:, :, None] - terms[:, None])
    )
    assert 0.95 < added / query.reach(MIXED, order, "add/remove") <= 1 + 1e-12
    assert replaced <= query.reach(MIXED, order, "replace") * (1 + 1e-12)


def test_output_perturbation_is_normalised_and_simulated():
    noise = bd.OutputPerturbation(0.5)
    total = integrate.quad(
        lambda r: 4 * np.pi * r**2 * np.exp(noise.log_likelihood(np.zeros(3), np.array([r, 0, 0]))), 0, 50
    )[0]
    assert total == pytest.approx(1)
    norms = [np.linalg.norm(noise.simulate(np.zeros(3), seed)) for seed in range(500)]
    assert stats.kstest(norms, stats.gamma(3, scale=0.5).cdf).pvalue > 1e-4
    query = bd.LogisticCoefficients("y", ["x0", "x1"], penalty=20, data_norm=1)
    release = bd.Release(box(2), step(query, bd.OutputPerturbation(), epsilon=0.5, neighbors="replace"))
    assert release.measurements[0].mechanism.scale == pytest.approx(2 / (20 * 0.5))


@pytest.mark.parametrize(("epsilon", "scale", "extra"), [(2, 2.028225, 0), (0.3, 18.856181, 3.539478)])
def test_diffprivlib_s_noise_is_read_from_its_settings(epsilon, scale, extra):
    fitted = SimpleNamespace(
        coef_=[[1, 2]], intercept_=[3], epsilon=epsilon, data_norm=1, C=1, fit_intercept=True
    )
    observation = bd.from_diffprivlib(fitted, "y", ["x0", "x1"])
    assert observation.mechanism.scale == pytest.approx(scale)
    assert observation.query.penalties == pytest.approx([1 + extra, 1 + extra, extra])
    assert bd.Release(box(2), observation).privacy_cost.epsilon == epsilon


@pytest.mark.parametrize(("epsilon", "c", "intercept"), [(2, 1, True), (0.3, 1, True), (1, 0.05, False)])
def test_diffprivlib_s_coefficients_give_back_its_noise(epsilon, c, intercept):
    """The gradient at the released weights, less the penalty's, is the vector that it drew."""
    models, norms = pytest.importorskip("diffprivlib.models"), []
    records = Records(box(2), frame(X[:300], Y[:300]))
    for seed in range(200):
        options = {"epsilon": epsilon, "C": c, "fit_intercept": intercept, "random_state": seed}
        fitted = models.LogisticRegression(data_norm=1, **options).fit(X[:300], Y[:300])
        observation = bd.from_diffprivlib(fitted, "y", ["x0", "x1"])
        query, weights = observation.query, observation.result
        noise = gradient(query.design(records).T, Y[:300], weights) - query.penalties * weights
        norms.append(np.linalg.norm(noise) / observation.mechanism.scale)
    assert stats.kstest(norms, stats.gamma(2 + intercept).cdf).pvalue > 1e-4
    assert stats.kstest(norms, stats.gamma(2 + intercept, scale=1.6).cdf).pvalue < 1e-4


def test_the_result_is_labelled_and_its_answers_share_draws(model):
    draws = model.coef.draws
    assert draws.shape == (2000, 3) and model.chains == 4
    assert list(model.coef.to_frame().index) == ["x0", "x1", "intercept"]
    assert np.array_equal(model.odds_ratios.draws, np.exp(draws))
    assert np.array_equal(model.ask(lambda b: b["x0"] / b["x1"]).draws, draws[:, 0] / draws[:, 1])
    assert model.ask(lambda b: b["x0"] > b["x1"]).mean == 1
    assert model.to_arviz().posterior["coef"].shape == (4, 500, 3)
    assert all(
        word in repr(model) and word in model._repr_html_() for word in ("NUTS", "300 public rows", "R-hat")
    )


def test_predictions_average_over_the_posterior(model):
    rows = frame(X[:50], Y[:50])[["y", "x1", "x0"]]
    chances = expit(model.coef.draws @ with_constant(X[:50]).T)
    assert model.probability(rows).draws == pytest.approx(chances)
    assert model.predict_proba(rows) == pytest.approx(np.column_stack([1 - chances.mean(0), chances.mean(0)]))
    assert np.array_equal(model.predict(rows), chances.mean(0) > 0.5)
    assert model.predict_proba(rows[:0]).shape == (0, 2)


def test_the_error_rate_is_that_of_the_predictions(model):
    rng = np.random.default_rng(1)
    x = rng.uniform(-1, 1, (20_000, 2))
    actual = np.mean(model.predict(frame(x)) != labels(x, np.array([2, -1, 0.5]), rng))
    for error in (model.error_rate(), model.error_rate(frame(x[:2000]))):
        assert abs(error.mean - actual) < 4 * error.sd < 0.07


def test_a_seed_fixes_the_draws_on_any_number_of_threads(monkeypatch):
    first = fit().coef.draws
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    assert np.array_equal(first, fit().coef.draws)
    assert not np.array_equal(first, fit(seed=2).coef.draws)


@pytest.mark.parametrize(
    ("n", "scale", "engine"), [(100, 5, "record-level"), (100, 0.001, "rough"), (3000, 5, "NUTS")]
)
def test_few_records_are_sampled_one_by_one(n, scale, engine):
    steps = descend(X[:n], Y[:n], bd.Laplace(scale), 1, 1, np.random.default_rng(0))[0]
    assert engine in fit(bd.Release(box(2), steps, n)).method


def test_features_are_encoded_as_the_training_encoded_them():
    public = pd.DataFrame({"age": np.arange(20, 80), "job": list("abc") * 20, "x": np.linspace(-2, 1, 60)})

    def terms(*observations, **options):
        return list(fit(bd.Release(MIXED, observations, 1000), public=public, **options).coef.axes[0])

    assert terms() == ["age", "job=b", "job=c", "x", "intercept"]
    assert terms(intercept=False) == ["age", "job=a", "job=b", "job=c", "x"]
    assert terms(step(bd.LogisticGradient("y", {"job=a": 0, "job=b": 0}))) == [
        "age",
        "job=a",
        "job=b",
        "x",
        "intercept",
    ]
    assert terms(features=["x", "job=c"], intercept=False) == ["x", "job=c"]


def test_the_default_prior_does_not_depend_on_the_units():
    domain = bd.Domain(x0=bd.Continuous(1000, 3000), x1=bd.Continuous(-1, 1), y=[0, 1])
    rows = frame(X[:400], Y[:400])
    moved = rows.assign(x0=2000 + 1000 * rows.x0)
    first, second = (
        fit(bd.Release(d, [], 1000), public=r, draws=2000).predict_proba(r)
        for d, r in ((box(2), rows), (domain, moved))
    )
    assert first == pytest.approx(second, abs=0.01)


def test_the_default_prior_does_not_hold_back_a_feature_with_loose_bounds():
    domain = bd.Domain(x0=bd.Continuous(-500, 500), x1=bd.Continuous(-1, 1), y=[0, 1])
    loose, tight = (
        fit(bd.Release(each, [], 1000), public=frame(X[:100], Y[:100]), draws=2000).coef
        for each in (domain, box(2))
    )
    assert loose.mean == pytest.approx(tight.mean, abs=0.15)


def test_constraints_narrow_n_and_do_not_slow_the_chains():
    known = [
        bd.Observation.constraint(bd.Count(), 2500, 3500),
        bd.Observation.constraint(bd.Count(bd.col("y") == 1), low=100),
    ]
    model = fit(bd.Release(box(2), [*STEPS, *known]), draws=2000)
    assert 2500 <= model.n.draws.min() < 2700 < model.n.draws.max() <= 3500
    assert model.diagnostics.effective_draws > 400


def test_excluded_cells_hold_no_records():
    domain = bd.Domain(a=[0, 1], b=[0, 1], y=[0, 1]).exclude((bd.col("a") == 1) & (bd.col("b") == 1))
    model = fit(bd.Release(domain, step(bd.Count(bd.col("y") == 1), result=400), 1000), public=None)
    assert not any((points[0] * points[1]).any() for points in model._population.features)


def test_results_that_contradict_one_another_warn():
    flipped = bd.Observation(STEPS[0].query, bd.Laplace(10), result=-STEPS[0].result)
    with pytest.warns(bd.MisfitWarning, match="its sign"):
        fit(bd.Release(box(2), [*STEPS, flipped], 3000), draws=4000)


def test_a_prior_that_holds_a_coefficient_back_warns():
    with pytest.warns(bd.PriorConflictWarning, match="'x0'.*larger prior_scale"):
        fit(prior_scale=0.2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: bd.Release(box(2), step(result=[1, 2, 3])), r"shape \(3,\), but needs shape \(2,\)"),
        (lambda: bd.LogisticGradient("y", {"x0": np.nan}), "the weight of 'x0' is nan"),
        (lambda: bd.LogisticGradient("y", {"x0": 1}, intercept=np.inf), "intercept is inf"),
        (lambda: bd.LogisticGradient("y", [0, 1]), "name each"),
        (lambda: bd.LogisticGradient("y", {"y": 0}), "comes twice"),
        (lambda: bd.LogisticGradient("y", {"x0": 0}, clip=0), "clip is 0"),
        (lambda: bd.Release(box(1), step()), "no attribute 'x1'"),
        (lambda: bd.Release(MIXED, step(bd.LogisticGradient("job", {"x": 0, "age": 0}))), "must be binary"),
        (lambda: bd.Release(MIXED, step(bd.LogisticGradient("y", {"x": 0, "job": 0}))), "'job=c'"),
        (lambda: bd.Release(MIXED, step(bd.LogisticGradient("y", {"x": 0, "job=d": 0}))), "names no label"),
        (lambda: bd.Release(box(2), step(mechanism=bd.ObjectivePerturbation(), epsilon=1)), "Give scale="),
        (
            lambda: fit(bd.Release(box(2), step(mechanism=bd.ObjectivePerturbation(1)), 500)),
            "only LogisticCoef",
        ),
        (lambda: fit(label="x0"), "must be binary"),
        (lambda: fit(public=PUBLIC.assign(x0=1.5)), "public: the column 'x0' has 1.5"),
        (lambda: fit(public=PUBLIC.assign(x0=np.nan)), "public: the column 'x0' has nan"),
        (lambda: fit(public=PUBLIC.assign(y=2)), "public: the column 'y' has the label 2"),
        (lambda: fit(public=PUBLIC[["x0"]]), "needs one called 'x1'"),
        (lambda: fit(public=X), "give a pandas DataFrame"),
        (lambda: fit(bd.Release(box(2), STEPS)), "do not bound the number of records"),
        (lambda: fit(prior_scale=0), "prior_scale is 0"),
        (lambda: fit(prior_scale=[1, 2]), r"needs shape \(3,\)"),
        (lambda: fit(method="gibbs"), "method is 'gibbs'"),
        (lambda: fit(method="nuts", prior=sum), "no prior of your own"),
        (lambda: fit(prior=lambda b: np.nan), "prior returned is nan"),
        (lambda: fit(bd.Release(box(2), STEPS, 10**6), method="records"), "up to 100,000 records"),
        (lambda: fit(bd.Release(box(2), step(mechanism=bd.Exact()), 50), method="records"), "needs noise"),
        (
            lambda: fit(bd.Release(box(2), step(bd.Histogram("y"), bd.RandomizedResponse(0.8)), 3)),
            "takes Laplace, Gaussian or no noise",
        ),
        (lambda: fit(bd.Release(box(2), step(bd.Mean("x0", by="y"), result=[0, 0]), 500)), "no ratio"),
        (lambda: fit(bd.Release(box(300), [], 500)), "the limit is 200"),
        (lambda: fit().predict_proba(PUBLIC[["x1"]]), "needs one called 'x0'"),
        (lambda: bd.fit(RELEASE), "fit_logistic"),
    ],
)
def test_mistakes_get_a_clear_error(call, message):
    with pytest.raises(bd.InputError, match=message):
        call()
