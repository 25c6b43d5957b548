"""The planner, synthetic records and ArviZ, on a domain too large to list."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import bayesdp as bd
from bayesdp import col
from bayesdp.cli.synthesize import synthesize_command
from bayesdp.curator.planning.forecast import Forecast, SeparateForecasts

NAMES = [f"q{i}" for i in range(12)]
DOMAIN = bd.Domain(dict.fromkeys(NAMES, range(8)), x=bd.Continuous(0, 1))
RNG = np.random.default_rng(0)
STEPS = np.column_stack([RNG.integers(0, 8, 1500), RNG.binomial(7, 0.25, (1500, 11))])
FRAME = pd.DataFrame(STEPS.cumsum(axis=1) % 8, columns=NAMES).assign(x=RNG.random(1500))
CHAIN = [bd.Histogram(*NAMES[i : i + 2]) for i in range(11)]


def curator_after(tables):
    curator = bd.SimulatedCurator(FRAME, DOMAIN, rho=5, seed=1)
    for table in tables:
        curator.measure(table, rho=0.02)
    return curator


def test_separate_forecasts_are_the_joint_one_if_questions_share_nothing():
    draws = np.random.default_rng(1).standard_normal((40_000, 3)) * [1, 2, 3]
    columns, sds, allocation = np.split(draws, 3, axis=1), np.array([1.0, 2.0, 3.0]), {2: 0.5, 0: 2.0}
    joint = Forecast(draws, columns, sds, 1, 40_000)
    parts = [(Forecast(columns[i], [columns[i]], sds[[i]], 1, 40_000), [i]) for i in range(3)]
    separate = SeparateForecasts(parts, joint.sizes)
    for ours, theirs in zip(separate.variances(allocation), joint.variances(allocation), strict=True):
        assert ours == pytest.approx(theirs, abs=0.01)


def test_learning_tables_that_close_cycles_and_a_new_cut():
    questions = [bd.Histogram("q0", "q2"), bd.Histogram("q4", "q7"), bd.Count(col("x") > 0.3)]
    truths = [pd.crosstab(FRAME.q0, FRAME.q2), pd.crosstab(FRAME.q4, FRAME.q7), (FRAME.x > 0.3).sum()]
    outcome = curator_after(CHAIN).learn(questions, width=12, draws=1200, seed=1)
    assert outcome.met and outcome.posterior.draws == 1200
    assert outcome.cost.rho < 2 * 3 * 3.29**2 / (2 * 12**2)  # twice the cost of three plain measurements
    for answer, truth in zip(outcome.answers, truths, strict=True):
        assert (np.abs(answer.mean - np.asarray(truth)) < 4.5 * answer.sd).all()


def test_learning_across_the_tree_and_at_a_new_cut():
    low = [col(name) < 4 for name in NAMES]
    conditions = [low[0] & low[2], low[4] & low[7], low[9] & low[11], low[3] & (col("x") > 0.3)]
    truths = [
        len(FRAME.query(text)) for text in ("q0<4 & q2<4", "q4<4 & q7<4", "q9<4 & q11<4", "q3<4 & x>.3")
    ]
    outcome = curator_after(CHAIN).learn(map(bd.Count, conditions), width=20, draws=1200, seed=1)
    assert outcome.met and outcome.posterior.draws == 1200
    assert outcome.cost.rho < 3 * 4 * 3.29**2 / (2 * 20**2)  # thrice the cost of four plain counts
    for answer, truth in zip(outcome.answers, truths, strict=True):
        assert abs(answer.mean - truth) < 4 * answer.sd


def test_learning_counts_of_many_cells():
    low = [col(name) < 4 for name in NAMES]
    conditions = [low[0] & low[2], low[4] & low[7], low[9] & low[11], low[3] & (col("x") > 0.3)]
    truths = [
        len(FRAME.query(text)) for text in ("q0<4 & q2<4", "q4<4 & q7<4", "q9<4 & q11<4", "q3<4 & x>.3")
    ]
    curator = curator_after(map(bd.Histogram, NAMES))
    outcome = curator.learn(map(bd.Count, conditions), width=20, draws=1200, seed=1)
    assert outcome.met and outcome.posterior.draws == 1200
    assert outcome.cost.rho < 3 * 4 * 3.29**2 / (2 * 20**2)  # thrice the cost of four plain counts
    for answer, truth in zip(outcome.answers, truths, strict=True):
        assert abs(answer.mean - truth) < 4 * answer.sd


def test_a_plan_gives_each_of_many_tables_a_share_and_comes_true():
    tables = [*CHAIN, *(bd.Histogram(*NAMES[i : i + 3]) for i in (0, 4, 8))]  # 2,240 entries
    curator = curator_after([bd.Count()])
    plan = curator.plan(tables, rho=0.5)
    assert (plan.predicted < plan.current).all()
    assert len({frozenset(map(str, step.query.keys)) for step in plan.steps}) == len(plan.steps)
    curator.follow(plan)
    posterior = bd.fit(curator.release, draws=400, seed=1)
    widths = [np.subtract(*posterior.ask(table).interval(0.9)[::-1]).max() for table in tables]
    assert (widths < 1.4 * plan.predicted).all()


def test_a_plan_leaves_a_release_that_can_be_fitted():
    pairs = [bd.Histogram(*pair) for pair in combinations(NAMES[:9], 2)]
    with pytest.raises(bd.TooLargeError, match="clique"):
        bd.fit(curator_after(pairs).release)
    curator = curator_after([bd.Count()])
    assert 8 < len(curator.follow(curator.plan(pairs))) < len(pairs)
    assert bd.fit(curator.release, draws=4, seed=1).draws == 4


def test_a_question_that_would_join_too_much_is_refused_for_free():
    curator, low = curator_after(CHAIN), [col(name) < 4 for name in NAMES]
    with pytest.raises(bd.TooLargeError, match="cliques.*fewer attributes"):
        curator.learn(bd.Count(low[0] & low[1] & low[2] & low[3] & low[4] & low[5] & low[6]))
    assert len(curator.ledger) == len(CHAIN)


def test_a_release_is_synthesized_by_a_draw(tmp_path):
    release = curator_after(CHAIN).release
    records = bd.synthesize(release, seed=3)
    assert records.equals(bd.synthesize(release, seed=3)) and not records.equals(
        bd.synthesize(release, seed=4)
    )
    assert ((records.q4 - records.q3) % 8 < 4).mean() > 0.8  # it is 0.93 in the data, and a half by chance
    release.save(tmp_path / "wide.json")
    result = CliRunner().invoke(synthesize_command, [str(tmp_path / "wide.json"), "--seed", "3"])
    assert result.exit_code == 0 and f"{len(records):,} records" in result.stderr


def test_arviz_gets_each_attributes_counts():
    bands = bd.Histogram(col("x").cut([0, 0.3, 1]))
    posterior = bd.fit(curator_after([*CHAIN, bands]).release, draws=40, seed=1)
    found = posterior.to_arviz().posterior
    assert set(found.data_vars) == {f"{name}_counts" for name in DOMAIN.names}
    assert np.array_equal(found["x_counts"][0], posterior.ask(bands).draws)


def test_arviz_gets_a_listed_table_in_its_bins():
    bands = bd.Observation(bd.Histogram(col("x").cut([0, 0.3, 1])), bd.Laplace(1), result=[30, 70])
    posterior = bd.fit(bd.Release(bd.Domain(x=bd.Continuous(0, 1)), bands), draws=40, seed=1)
    assert posterior.to_arviz().posterior["counts"].shape == (1, 40, 2)


@pytest.mark.parametrize(
    "question",
    [
        bd.Mean("x", by="q0"),
        bd.Mean("long", col("q1") < col("q2"), clip=(0, 500)),
        bd.Sum("listed", by=col("long") // 2**38),
        bd.Quantile("x", 0.5, candidates=[0.2, 0.4, 0.6]),
        bd.Histogram(col("x").cut([0.2, 0.5, 0.7]), where=(col("x") >= 0.2) & (col("x") < 0.7)),
        bd.Mean(col("q3") // 2, col("day") > "2024-01-05"),
    ],
    ids=str,
)
def test_each_kind_of_question_is_planned(question):
    more = {"long": range(2**40), "listed": [1.5, 4.0], "day": pd.date_range("2024-01-01", periods=9)}
    frame = FRAME.assign(long=FRAME.q0 * 90, listed=1.5, day=pd.Timestamp("2024-01-07"))
    curator = bd.SimulatedCurator(frame, bd.Domain({**DOMAIN.attributes, **more}), rho=5, seed=1)
    for table in CHAIN:
        curator.measure(table, rho=0.02)
    plan = curator.plan(question, rho=1)
    assert plan.cost.rho == pytest.approx(1) and plan.predicted[0] < plan.current[0]
