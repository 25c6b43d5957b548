import itertools
import math

import numba
import numpy as np
import pytest
from scipy import stats

import bayesdp as bd
from bayesdp import col
from bayesdp.grid import Grid
from bayesdp.mechanisms import ExponentialMechanism, PermuteAndFlip
from bayesdp.mechanisms.selection import log_exponential_chance, log_permute_and_flip_chance
from bayesdp.queries import ListedCounts

KINDS = [ExponentialMechanism, PermuteAndFlip]
AGES = bd.Domain(age=range(5))


def chances(mechanism, scores):
    scores = np.asarray(scores, dtype=float)
    return np.exp([mechanism.log_likelihood(np.array([i]), scores) for i in range(len(scores))])


def measure(query, mechanism, result, domain=AGES, **keywords):
    return bd.Release(domain, bd.Observation(query, mechanism, result=result, **keywords)).measurements[0]


def test_the_published_chances_of_a_loser():
    assert chances(PermuteAndFlip(2), [2, 0])[1] == pytest.approx(0.184, abs=5e-4)
    assert chances(ExponentialMechanism(2), [2, 0])[1] == pytest.approx(0.269, abs=5e-4)


def test_permute_and_flip_against_every_order():
    scores = np.array([3, 1, 3, -2, 2.5, -200])
    stops, expected = np.exp((scores - 3) / 1.5), np.zeros(6)
    for order in map(list, itertools.permutations(range(6))):
        expected[order] += stops[order] * np.cumprod([1, *(1 - stops[order][:-1])]) / 720
    assert chances(PermuteAndFlip(1.5), scores) == pytest.approx(expected, rel=1e-12, abs=0)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("spread", [0, 0.3, 30])
def test_many_candidates_add_up_to_one(kind, spread):
    assert chances(kind(1), np.random.default_rng(0).normal(0, spread, 150)).sum() == pytest.approx(1, 1e-12)


@pytest.mark.parametrize(("kind", "other"), [KINDS, KINDS[::-1]])
def test_simulation_follows_its_own_law_and_not_the_other(kind, other):
    scores, rng = [4, 2, 3, 0], np.random.default_rng(1)
    seen = np.bincount([kind(2).simulate(scores, rng) for _ in range(8000)])
    assert stats.chisquare(seen, 8000 * chances(kind(2), scores)).pvalue > 1e-4
    assert stats.chisquare(seen, 8000 * chances(other(2), scores)).pvalue < 1e-6
    assert kind(0.01).simulate({"a": 1, "b": 9}, rng) == "b"


@pytest.mark.parametrize("function", [log_exponential_chance, log_permute_and_flip_chance])
def test_the_chances_compile_unchanged(function):
    scores = np.array([1.0, 4, 2])
    assert numba.njit(function)(scores, 2, 1.5) == pytest.approx(function(scores, 2, 1.5))


@pytest.mark.parametrize("candidates", [None, [0, 1, 2, 3, 4]])
def test_a_quantile_scores_as_opendp_does(candidates):
    # make_quantile_score_candidates gives these, times 4, on the records 0, 1, 1, 1, 2, 3, 4.
    m = measure(bd.Quantile("age", 0.25, candidates=candidates), PermuteAndFlip(), 2, epsilon=1.5)
    assert (-4 * m.true_answer(m.matrix @ np.array([1, 3, 1, 1, 1]))).tolist() == [6, 0, 10, 14, 18]
    assert (m.link, m.result.tolist(), m.mechanism.scale) == ("distance", [2], 1)


def test_candidates_and_bins_of_a_continuous_attribute():
    domain = bd.Domain(x=bd.Continuous(0, 1))
    m = measure(bd.Quantile("x", 0.5, candidates=np.arange(1, 4) * 0.1), PermuteAndFlip(1), 0.3, domain)
    assert (m.true_answer(m.matrix @ np.array([1, 2, 3, 4])).tolist(), m.result[0]) == ([-4, -2, -1], 2)
    binned = bd.Quantile(col("x").cut([0, 0.2, 0.7, 1]), 0.5)
    assert measure(binned, PermuteAndFlip(1), 0.45, domain).result[0] == 1
    with pytest.raises(bd.InputError, match="candidates="):
        measure(bd.Quantile("x", 0.5), PermuteAndFlip(1), 0.3, domain)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("neighbors", ["add/remove", "replace"])
@pytest.mark.parametrize(
    "query", [bd.Quantile("age", 0.3), bd.Histogram("age"), bd.Sum("age", by=col("age") // 2)]
)
def test_no_neighbour_moves_a_chance_by_more_than_the_cost(kind, neighbors, query):
    observation = bd.Observation(query, kind(), 0.8, 1, neighbors=neighbors)
    release, cells = bd.Release(AGES, observation), np.eye(5)
    moves = cells if neighbors == "add/remove" else (cells[:, None] - cells).reshape(-1, 5)
    tables = np.random.default_rng(2).integers(1, 12, (8, 5))
    worst = max(abs(release.log_likelihood(t + m) - release.log_likelihood(t)) for t in tables for m in moves)
    assert release.privacy_cost.epsilon == pytest.approx(0.8)
    assert 0.15 < worst <= 0.8 + 1e-9


def test_calibration():
    top = bd.Histogram("age")
    assert measure(top, ExponentialMechanism(), 1, epsilon=0.5, max_rows=3).mechanism.scale == 12
    assert measure(top, ExponentialMechanism(), 1, rho=0.125).mechanism.scale == 2
    assert measure(top, PermuteAndFlip(monotonic=True), 1, epsilon=0.5).mechanism.scale == 2
    assert measure(top, PermuteAndFlip(2), 1, epsilon=0.5).cost("add/remove").epsilon == 0.5
    with pytest.raises(bd.InputError, match="too little noise"):
        measure(top, PermuteAndFlip(2), 1, epsilon=0.5, neighbors="replace")
    with pytest.raises(bd.InputError, match="raise one of these scores"):
        measure(bd.Quantile("age", 0.5), PermuteAndFlip(monotonic=True), 1, epsilon=1)


def test_the_result_is_a_label(tmp_path):
    domain = bd.Domain(pet=["cat", "dog", "eel"], wet=[False, True], x=bd.Continuous(0, 9))
    release = bd.Release(
        domain,
        [
            bd.Observation(bd.Histogram("pet", "wet"), ExponentialMechanism(), 1, ("eel", True)),
            bd.Observation(
                bd.Histogram("pet"), PermuteAndFlip(2, True), result="eel", measured=col("pet") != "cat"
            ),
            bd.Observation(bd.Quantile("x", 0.5, candidates=[3, 6]), PermuteAndFlip(), 1, 6),
        ],
    )
    assert [m.result[0] for m in release.measurements] == [5, 1, 1]
    assert "the choice at pet='eel', wet=True" in repr(release)
    release.save(tmp_path / "r.json")
    assert repr(bd.load(tmp_path / "r.json")) == repr(release)
    with pytest.raises(bd.InputError, match="label 'cow'"):
        measure(bd.Histogram("pet"), PermuteAndFlip(1), "cow", domain)


def test_an_observation_has_a_likelihood_without_a_domain():
    observation = bd.Observation(bd.Histogram("pet"), ExponentialMechanism(), 1, "dog")
    assert observation.log_likelihood({"cat": 2, "dog": 0}) == pytest.approx(-math.log1p(math.e))
    with pytest.raises(bd.InputError, match="with its label"):
        observation.log_likelihood([2, 0])


@pytest.mark.parametrize("candidates", [None, range(5)])
def test_counting_ties_finds_a_common_value(candidates, tmp_path):
    counts, query = (
        np.array([60, 0, 10, 10, 20]),
        bd.Quantile("age", 0.3, candidates=candidates, count_ties=True),
    )
    release = bd.Release(AGES, bd.Observation(query, PermuteAndFlip(), 1, 0))
    (m,) = release.measurements
    expected = np.minimum(counts.cumsum() - 30, 30 - (counts.cumsum() - counts))
    assert m.true_answer(m.matrix @ counts) == pytest.approx(expected)
    release.save(tmp_path / "r.json")
    assert bd.load(tmp_path / "r.json").measurements[0].link == "depth"


def test_many_candidates_on_many_cells_are_merged_or_stand_alone():
    query = bd.Quantile("pay", 0.5, candidates=range(0, 100_000, 200))
    median = bd.Observation(query, PermuteAndFlip(), 1, 400)
    domain = bd.Domain(pay=range(100_000), town=range(100))
    assert bd.Release(domain, median).grid.shape == (1000, 1)
    release = bd.Release(domain, [median, bd.Observation(bd.Histogram("town"), bd.Laplace(), 1, [1] * 100)])
    assert release.privacy_cost.epsilon == 2
    with pytest.warns(bd.FitWarning, match="Observation 1, Quantile.*left out of the fit"):
        bd.fit(release, draws=4, seed=1)


def test_an_asked_quantile_is_rounded_up_to_a_candidate():
    query = bd.Quantile("x", [0.1, 0.5, 0.99], candidates=[6, 2, 4])
    grid = Grid(bd.Domain(x=bd.Continuous(0, 9)), [query])
    assert query.evaluate(ListedCounts(grid, np.array([[2, 3, 1, 4]]))).values.tolist() == [[2, 4, 6]]


def test_a_vanishing_scale_has_no_guarantee():
    choice = bd.Observation(bd.Histogram("x"), bd.ExponentialMechanism(1e-200), result=0)
    assert bd.Release(bd.Domain(x=range(2)), [choice]).privacy_cost.rho == np.inf
