"""What is done with a posterior: indexing, predictive checks, the ArviZ export, plots and HTML."""

import dataclasses
import warnings

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.text import Text
from scipy import stats

import bayesdp as bd
from bayesdp import col, predictive
from bayesdp.queries.base import ListedCounts

matplotlib.use("Agg")

H = bd.Histogram
AWKWARD = ["$0-$9", r"$\broken{$", "<script>alert(1)</script>"]
DOMAIN = bd.Domain({"age": range(20, 40), "<i>$pay$": AWKWARD})
PAY = "<i>$pay$"
NOISE = bd.DiscreteLaplace(scale=3)


@pytest.fixture(scope="module")
def posterior():
    true = np.arange(60).reshape(20, 3)
    hidden = NOISE.keep_at_least(20)
    observations = [
        bd.Observation(H("age", PAY), NOISE, result=NOISE.simulate(true, 1)),
        bd.Observation.constraint(bd.Count(), low=10),
        bd.Observation(H("age"), hidden, result=hidden.simulate(true.sum(axis=1), 2)),
        bd.Observation(bd.Count(), NOISE, result=true.sum() + 1),
    ]
    return bd.fit(bd.Release(DOMAIN, observations, name="<b>"), prior=bd.Dirichlet(1), draws=400, seed=1)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def test_an_answer_is_indexed_by_label(posterior):
    table = posterior.ask(H("age", PAY))
    one = posterior.ask(bd.Count((col("age") == 21) & (col(PAY) == AWKWARD[2])))
    np.testing.assert_array_equal(table[21, AWKWARD[2]].draws, one.draws)
    assert table[21][AWKWARD[2]].prior_share == pytest.approx(one.prior_share)
    assert (table > 5)[21, AWKWARD[2]].prior_share == pytest.approx((one > 5).prior_share)
    assert table[:, AWKWARD[0]].shape == (20,)
    for key in (0, slice(1, 3), [21, 22], (21, AWKWARD[0], 0)):
        with pytest.raises(bd.InputError):
            table[key]


def check_of(release, tables):
    return predictive.PredictiveCheck(predictive.reruns(release, ListedCounts(release.grid, tables)))


def test_the_p_value_is_chi_squared_for_known_counts():
    true, sigma = np.array([50, 20, 30, 7]), np.array([1.0, 2, 3, 4])
    errors = np.array([1.5, -1, 0.5, 1.2])
    observation = bd.Observation(H("x"), bd.Gaussian(sigma=sigma), result=true + sigma * errors)
    check = check_of(bd.Release(bd.Domain(x=range(4)), observation), np.tile(true, (4000, 1)))
    assert check.to_frame()["p_value"].item() == pytest.approx(stats.chi2.sf(errors @ errors, 4), abs=0.09)
    np.testing.assert_allclose(check.to_frame(1)["rank"], stats.norm.cdf(errors), atol=0.03)
    assert not check.notes


@pytest.mark.parametrize(("real", "note"), [(3, None), (6, "further"), (1, "closer")])
def test_misstated_noise_is_noticed_in_a_sample_of_entries(monkeypatch, real, note):
    monkeypatch.setattr(predictive, "MAX_VALUES", 100 * 200)
    true, scale = np.arange(1000), np.linspace(1, 9, 1000)
    result = bd.Laplace(scale=real * scale).simulate(true, 1)
    observation = bd.Observation(H("x"), bd.Laplace(scale=3 * scale), result=result)
    check = check_of(bd.Release(bd.Domain(x=range(1000)), observation), np.tile(true, (100, 1)))
    assert check.to_frame()["entries"].item() == 200 and check.to_frame(1).index[-1] == 999
    assert note in repr(check) if note else not check.notes


def test_every_kind_of_mechanism_is_run_again():
    true = np.array([40, 10, 30, 20])
    observations = [
        bd.Observation(H("x"), bd.RandomizedResponse(0.7), result=[33, 17, 28, 22]),
        bd.Observation(H("x"), bd.Subsample(10), result=[4, 1, 3, 2]),
        bd.Observation(bd.Mean("x"), bd.Laplace(scale=0.1), result=1.33),
        bd.Observation(H("x"), bd.ExponentialMechanism(scale=10), result=0),
    ]
    check = check_of(bd.Release(bd.Domain(x=range(4)), observations), np.tile(true, (2000, 1)))
    chances = np.exp(true / 10) / np.exp(true / 10).sum()
    expected = [10 + 0.6 * true, true / 10, [1.3], [chances @ np.arange(4)]]
    for rerun, mean in zip(check.reruns, expected, strict=True):
        assert (np.abs(rerun.results.mean(axis=0) - mean) < 4 * rerun.results.std(axis=0) / 2000**0.5).all()
    assert len(check.to_frame()) == 4 and check.plot().figure


def test_a_fit_passes_its_own_check(posterior):
    check = posterior.predictive_check()
    assert not check.notes and (check.to_frame()["inside"] >= 0.9).all()
    with pytest.raises(bd.InputError, match=r"one of \[1, 3, 4\]"):
        check.to_frame(2)


def test_arviz_summarises_and_plots_the_export(posterior):
    import arviz

    diagnostics = dataclasses.replace(posterior.diagnostics, diverging=(3, 205))
    chained = dataclasses.replace(posterior, chains=4, diagnostics=diagnostics)
    data = chained.to_arviz({"pay": H(PAY) * 1.0, "total": bd.Count()})
    assert np.argwhere(data.sample_stats["diverging"].values).tolist() == [[0, 3], [2, 5]]
    np.testing.assert_array_equal(
        data.observed_data["observation_3"], posterior.release.measurements[2].result
    )
    assert data.posterior_predictive["observation_1"].shape == (4, 100, 60)
    summary = arviz.summary(data, round_to="none")
    assert summary.loc["total", "ess_bulk"] >= 0.99 * chained.ask(bd.Count()).ess
    with warnings.catch_warnings(action="ignore"):
        arviz.plot_trace(data, var_names=["total"])
        arviz.plot_forest(data, var_names=["total"])
        ppc = getattr(arviz, "plot_ppc", None) or arviz.plot_ppc_dist
        ppc(data, var_names=["observation_1", "observation_3"])


def drawn_texts(ax):
    ax.figure.canvas.draw()  # broken mathtext raises here
    texts = [text for text in ax.figure.findobj(Text) if "$" in text.get_text()]
    assert not any(text.get_parse_math() for text in texts)
    return " ".join(text.get_text() for text in texts)


@pytest.mark.parametrize(
    ("query", "kind"),
    [(H(PAY), None), (H(PAY) > 590, None), (H(PAY), "band"), (H("age", PAY), None), (H("age", PAY), "band")],
)
def test_labels_in_plots_stay_text(posterior, query, kind):
    assert AWKWARD[1] in drawn_texts(posterior.ask(query).plot(kind))


def test_plots_show_the_answer(posterior):
    answer = posterior.ask(H(PAY))
    ends = np.array(answer.plot(mass=0.5).collections[0].get_segments())[..., 0]
    np.testing.assert_array_equal(ends.T, answer.interval(0.5))
    table = posterior.ask(H("age", PAY))
    np.testing.assert_array_equal(table.plot().images[0].get_array(), table.mean)
    one = table[25, AWKWARD[1]]
    shares, edges, _ = one.plot().patches[0].get_data()
    assert shares @ (edges[1:] - 0.5) == pytest.approx(one.mean)
    with pytest.raises(bd.InputError, match="give one of"):
        one.plot("heatmap")


def test_the_release_is_plotted_where_it_belongs(posterior):
    (released,) = (line for line in posterior.plot().lines if line.get_label() == "released")
    np.testing.assert_array_equal(released.get_xdata(), np.repeat(np.arange(20, 40), 3))
    np.testing.assert_array_equal(released.get_ydata(), posterior.release.measurements[0].result)
    (hidden,) = (line for line in posterior.plot(3).lines if line.get_label() == "suppressed")
    suppressed = np.isnan(posterior.release.measurements[2].result)
    np.testing.assert_array_equal(hidden.get_xdata(), np.arange(20, 40)[suppressed])
    assert posterior.plot(4).figure and posterior.predictive_check().plot().figure


@pytest.mark.parametrize(
    "labels",
    [
        pd.date_range("2024-01-01", periods=30, tz="UTC"),
        pd.period_range("2024-01", periods=30, freq="M"),
        [f"label {i}" for i in range(100)],
        [True, False],
    ],
)
def test_any_axis_can_be_plotted(labels):
    observation = bd.Observation(H("x"), NOISE, result=np.full(len(labels), 9))
    fitted = bd.fit(bd.Release(bd.Domain(x=labels), observation), prior=bd.Dirichlet(5), draws=50, seed=1)
    counts = fitted.ask(H("x"))
    for ax in (fitted.plot(), (counts / (counts - 9)).plot()):
        ax.figure.canvas.draw()
        assert "x" in (ax.get_xlabel(), ax.get_ylabel())
        assert sum(len(line.get_xdata()) for line in ax.lines) >= len(labels)


def test_labels_in_html_stay_text(posterior):
    shown = [
        posterior,
        posterior.predictive_check(),
        posterior.ask(H("age", PAY)),
        posterior.ask(H(PAY))[AWKWARD[2]],
    ]
    for page in (each._repr_html_() for each in shown):
        assert "&lt;i&gt;$pay$" in page and "<i>" not in page and "<script" not in page
