"""Guaranteed widths, and answers on real records."""

import datetime
import math
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import bayesdp as bd
from bayesdp import adaptivity as ad
from bayesdp import col
from bayesdp.adaptivity import widths
from bayesdp.adaptivity.answering_records import cells_of
from bayesdp.grid import Grid

DOMAIN = bd.Domain(x=range(5), sex=["F", "M"])
N = 20_000
# Sorted, as frames often are. A fifth of the records has each x, and a quarter are F.
FRAME = pd.DataFrame({"x": np.arange(N) * 5 // N, "sex": np.tile(["F", "M", "M", "M"], N // 4)})
LOW = col("x") < 2
METHODS = [
    ad.PosteriorMean(bd.Dirichlet(1)),
    ad.SampleSplitting(),
    ad.GaussianNoise(),
    ad.LaplaceNoise(),
    ad.Subsampling(),
]


def answerer(method, n_queries=3, frame=FRAME, domain=DOMAIN, **keywords):
    return ad.Answerer(frame, domain, method, n_queries=n_queries, **{"seed": 1, **keywords})


@pytest.mark.parametrize(
    ("n", "n_queries", "expected"),
    [
        (10**5, 100, [0.0555, 0.073, 0.078, 0.092]),
        (10**5, 1000, [0.205, 0.135, 0.141, 0.167]),
        (10**6, 10_000, [0.230, 0.079, 0.082, 0.097]),
    ],
)
def test_widths_side_by_side(n, n_queries, expected):
    table = ad.compare_methods(n, n_queries, 0.05)
    np.testing.assert_allclose(table.half_width.drop("Laplace noise"), expected, atol=6e-4)
    assert set(table.holds) == {"for every population"}


@pytest.mark.parametrize(
    ("part", "n_queries"), [(1, 1), (7, 2), (100, 1000), (2000, 10), (2001, 10), (50_000, 1)]
)
def test_splitting_width_holds_for_every_share_and_is_tight(part, n_queries):
    def worst_failure(width):
        shares = np.linspace(0, 1, 20_011)
        above = stats.binom.sf(np.floor(part * (shares + width) + 1e-9), part, shares)
        return (above + stats.binom.cdf(np.ceil(part * (shares - width) - 1e-9) - 1, part, shares)).max()

    width = widths.splitting_width(part * n_queries, n_queries, 0.05).half_width
    assert (
        worst_failure(width)
        <= 0.05 / n_queries
        < worst_failure(width - (0.5 if part <= 2000 else 1.5) / part)
    )


def test_information_widths_match_a_direct_search():
    def overfit(information, n):
        def bound(weight):
            return math.sqrt((2 * information - math.log(1 - weight)) / weight / (2 * n * 0.01))

        return optimize.minimize_scalar(bound, bounds=(1e-9, 1 - 1e-9), options={"xatol": 1e-12}).fun

    n, k = 10**6, 30
    laplace = overfit(k / (2 * n * 0.002**2), n) + 0.002 * math.log(2 * k / 0.01)
    assert widths.laplace_width(n, k, 0.01, 0.002).half_width == pytest.approx(laplace)
    functions = overfit(4 * k * 500 * 20 * 3 / n, n // 20) + math.sqrt(math.log(4 * k * 4 / 0.01) / 1000)
    assert widths.votes_width(n, k, 0.01, 500, 20, 4).half_width == pytest.approx(functions)


def test_a_function_is_charged_for_failing_too():
    answers = answerer(ad.Subsampling(votes=200, records=4))
    assert answers.half_width == widths.votes_width(N, 3, 0.05, 200, 4, 3).half_width


@pytest.mark.parametrize("method", METHODS)
def test_answers_count_down_and_refusals_cost_nothing(method):
    answers, twin = answerer(method), answerer(method)
    quarters = col("x").map(lambda x: x / 4)
    for query, true in [(LOW, 0.4), (bd.Count(col("sex") == "F"), 0.25), (bd.Mean(quarters), 0.5)]:
        with pytest.raises(bd.InputError, match="must be from 0 to 1"):
            answers.ask(bd.Mean("x"))
        estimate = answers.ask(query)
        assert estimate == twin.ask(query)
        assert estimate.interval[0] < true < estimate.interval[1] < true + 0.2
    assert answers.remaining == 0
    assert ("Bayesian" if method is METHODS[0] else "every population") in repr(estimate)
    with pytest.raises(bd.BudgetError, match="all 3 queries"):
        answers.ask(LOW)


def test_posterior_mean_is_conjugate_with_the_sharper_bound():
    with pytest.warns(bd.PriorConflictWarning, match="counts as 3,000 records"):
        answers = answerer(ad.PosteriorMean(bd.Dirichlet(300)), 100)
    assert answers.ask(col("sex") == "F").value == pytest.approx((N / 4 + 1500) / (N + 3000))
    assert answers.half_width == pytest.approx(math.sqrt(math.log(200 / 0.05) / (2 * (N + 3001))), rel=1e-3)


def test_splitting_uses_each_record_once():
    answers = answerer(ad.SampleSplitting(), 50)
    assert np.mean([answers.ask(LOW).value for _ in range(50)]) == pytest.approx(0.4, abs=1e-12)


@pytest.mark.parametrize(
    ("method", "law"),
    [
        (ad.GaussianNoise(0.02), stats.norm(0.4 * N, 0.02 * N)),
        (ad.LaplaceNoise(0.02), stats.laplace(0.4 * N, 0.02 * N)),
        (ad.Subsampling(100), stats.binom(100, 0.4)),
    ],
)
def test_observations_have_the_law_that_made_them(method, law):
    answers, votes = answerer(method, 600), isinstance(method, ad.Subsampling)
    values = np.array([answers.ask(LOW).value for _ in range(600)])
    release = answers.release
    results = np.array([float(observation.result) for observation in release.observations])
    np.testing.assert_allclose(results / (100 if votes else N), values)
    counts = FRAME.value_counts(["x", "sex"])
    assert release.log_likelihood(counts) == pytest.approx(
        (law.logpmf if votes else law.logpdf)(results).sum()
    )
    uniform = law.cdf(results) - (np.random.default_rng(1).random(600) * law.pmf(results) if votes else 0)
    assert stats.kstest(uniform, "uniform").pvalue > 1e-4
    assert stats.kstest(uniform**1.5, "uniform").pvalue < 1e-4


def test_noise_past_the_ends_is_clipped_in_the_answer_only():
    answers = answerer(ad.GaussianNoise(), 20)
    assert min(answers.ask(col("x") < 0).value for _ in range(20)) == 0
    assert min(observation.result for observation in answers.release.observations) < 0


def test_votes_save_and_fit(tmp_path):
    answers = answerer(ad.Subsampling())
    answers.ask(LOW)
    answers.ask(LOW & (col("sex") == "F"))
    answers.release.save(tmp_path / "votes.json")
    posterior = bd.fit(bd.load(tmp_path / "votes.json"), prior=bd.Dirichlet(1), seed=1)
    men = posterior.ask(bd.Count(LOW & (col("sex") == "M")))
    assert abs(men.mean - 0.3 * N) < 4.5 * men.sd < 0.1 * N


def test_run_sees_distinct_random_records_and_hides_failures():
    def pipeline(rows):
        warnings.warn(f"{rows}", stacklevel=1)
        assert list(rows.index) == [0, 1, 2]
        women = int((rows.sex == "F").sum())
        return {0: "none", 1: "one", 2: rows}[women]

    answers = answerer(ad.Subsampling(votes=1500, records=3))
    with warnings.catch_warnings(record=True, action="always") as shown:
        chances = answers.run(pipeline, ["none", "one"])
    assert not shown and answers.remaining == 2 and list(chances) == ["none", "one", "failed"]
    law = stats.hypergeom(N, N // 4, 3)
    seen = [1500 * estimate.value for estimate in chances.values()]
    assert stats.chisquare(seen, 1500 * np.array([law.pmf(0), law.pmf(1), law.sf(1)])).pvalue > 1e-4


def test_run_takes_a_polars_frame():
    frame = pytest.importorskip("polars").from_pandas(FRAME)
    answers = answerer(ad.Subsampling(votes=30, records=200), 1, frame, failure=0.5)
    assert answers.run(lambda rows: len(rows) == 200)[True].value == 1


def test_run_draws_without_replacement():
    answers = answerer(ad.Subsampling(votes=30, records=200), 1, FRAME.assign(id=range(N)), failure=0.5)
    assert answers.run(lambda rows: rows.id.is_unique)[True].value == 1


def test_run_shows_a_function_no_other_records_and_outlives_its_exit():
    frame = FRAME.assign(name=pd.Categorical(range(N)), band=pd.cut(FRAME.x, 4))
    answers = answerer(ad.Subsampling(votes=30, records=2), frame=frame)
    listed = answers.run(
        lambda rows: (len(rows.name.cat.categories), len(rows.band.cat.categories)), [(2, 4)]
    )
    assert listed[2, 4].value == 1
    assert answers.run(lambda rows: sys.exit(rows.name[0]))["failed"].value == 1


@pytest.mark.filterwarnings("error")
def test_a_hopeless_plan_is_promised_nothing():
    assert (ad.compare_methods(10**12, 10**200, 1e-200).half_width == 1).all()


def test_threads_cannot_overspend():
    answers = answerer(ad.SampleSplitting(), 50)
    with ThreadPoolExecutor(4) as pool:
        asked = [pool.submit(answers.ask, LOW) for _ in range(80)]
    assert sum(isinstance(future.exception(), bd.BudgetError) for future in asked) == 30


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("method", METHODS)
def test_nothing_but_answers_depends_on_a_record(method):
    def everything_shown(frame):
        answers = answerer(method, 1, frame)
        shown = [repr(answers)]
        for query in [bd.Mean("x"), col("sex") == "secret", frame.x > 1, LOW, LOW]:
            try:
                answers.ask(query)
            except bd.InputError as error:
                shown.append(str(error))
        return shown

    odd = FRAME.astype(object)
    odd.iloc[:4, 0] = pd.Series([None, math.inf, 10**400, 2.5], dtype=object)
    odd.iloc[:4, 1] = pd.Series(["secret", ["a list"], pd.NA, 3], dtype=object)
    assert everything_shown(odd) == everything_shown(FRAME)
    assert (bd.count_outside(odd, DOMAIN), bd.count_outside(FRAME, DOMAIN)) == (4, 0)


@pytest.mark.parametrize(
    ("values", "column", "cells"),
    [
        (range(10, 50, 10), [20, 24.0, 26, -5, 99, np.nan], [1, 1, 2, 0, 3, 0]),
        (range(3, 0, -1), [3, 1, 0, 7], [0, 2, 2, 0]),
        (range(9, 0, -2), pd.Series([np.uint8(2), np.timedelta64(4, "D"), -0.5], dtype=object), [4, 0, 4]),
        (range(10**5, 10**5 + 3), pd.Series([np.float16(1.5), np.inf], dtype=object), [0, 2]),
        ([False, True], [1, 0], [1, 0]),
        ([0, 1], pd.array([True, None, False], dtype="boolean"), [1, 0, 0]),
        (["a", "b"], pd.Categorical(["b", None, "z"]), [1, 0, 0]),
        (pd.date_range("2024-01-01", periods=3), [datetime.date(2024, 1, 3), pd.NaT], [2, 0]),
        (pd.interval_range(0, 3), pd.cut([2.5, 1.0, 1.5], [0, 1, 2, 3]), [2, 0, 1]),
    ],
)
def test_records_find_their_cells(values, column, cells):
    assert cells_of(pd.DataFrame({"x": column}), Grid(bd.Domain(x=values))).tolist() == cells


def test_excluded_records_move_to_the_first_possible_cell():
    domain, frame = bd.Domain(x=range(4)).exclude(col("x").isin([0, 3])), pd.DataFrame({"x": [0, 2, 3]})
    assert (cells_of(frame, Grid(domain)).tolist(), bd.count_outside(frame, domain)) == ([1, 2, 1], 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: answerer(ad.Subsampling(), failure=0), "failure is 0"),
        (lambda: answerer(ad.Subsampling(), 0), "n_queries is 0"),
        (lambda: answerer(ad.Subsampling(), seed="a"), "seed is 'a'"),
        (lambda: answerer(ad.Subsampling(records=N // 2 + 1)), "at most half"),
        (lambda: answerer(ad.Subsampling(), 10**6), "guarantees nothing for 1,000,000"),
        (lambda: answerer(ad.SampleSplitting(), N + 1), "a record for each query"),
        (lambda: answerer(ad.SampleMean()), "only for games"),
        (lambda: answerer("votes"), "the method is 'votes'"),
        (lambda: answerer(ad.PosteriorMean(None)), "the prior is None"),
        (lambda: answerer(ad.PosteriorMean(ad.FinitePrior(np.eye(10)))), "no posterior"),
        (lambda: answerer(ad.Subsampling(), frame=FRAME[["x"]]), "one called 'sex'"),
        (lambda: answerer(ad.Subsampling(), frame=FRAME.to_numpy()), "are a ndarray"),
        (lambda: answerer(ad.Subsampling(), domain=bd.Domain(x=bd.Continuous(0, 4))), "pandas.cut"),
        (lambda: answerer(ad.Subsampling()).ask(bd.Histogram("x")), "5 entries"),
        (lambda: answerer(ad.Subsampling()).ask(bd.Mean("x", LOW)), "not the average"),
        (lambda: answerer(ad.Subsampling()).run(len), "needs the method"),
        (lambda: answerer(ad.Subsampling(records=2)).run(len, [1, 2, 3]), "at most 2"),
        (lambda: answerer(ad.Subsampling(records=2)).run(len, [1, True]), "different values"),
        (lambda: answerer(ad.SampleSplitting()).release, "not observations"),
        (lambda: ad.GaussianNoise(50), "share of the records"),
        (lambda: ad.Subsampling(votes=2.5), "votes is 2.5"),
        (lambda: ad.compare_methods(100, 10, 1.5), "failure is 1.5"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(bd.InputError, match=message):
        call()


def test_a_prior_that_outweighs_the_sample_is_warned_of():
    frame, method = pd.DataFrame({"x": np.arange(2000) % 10}), bd.PosteriorMean(bd.Dirichlet(1))
    with pytest.warns(bd.PriorConflictWarning, match="counts as 5,000 records"):
        bd.Answerer(frame, bd.Domain(x=range(5000)), method, n_queries=5)
    assert bd.Answerer(frame, bd.Domain(x=range(10)), method, n_queries=5).half_width < 0.05
    verdict = bd.check_adaptivity(method.prior, bd.Domain(x=range(5000)), n=2000, n_queries=5, accuracy=0.05)
    assert verdict.safe and "counts as 5,000 records" in repr(verdict)


def test_a_column_of_codes_is_not_read_as_text_labels():
    with pytest.raises(bd.InputError, match="'sex' holds whole numbers"):
        bd.Answerer(
            pd.DataFrame({"sex": [0, 1] * 500}), bd.Domain(sex=["F", "M"]), bd.SampleSplitting(), n_queries=1
        )
