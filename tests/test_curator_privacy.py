"""Sensitivities, noise laws, and audits on neighbours. A sound test fails with chance below 1e-5."""

import math
import random
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from goodness import LEVEL, p_value
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.special import expit
from test_threshold_audits import proven_epsilon

import bayesdp as bd
from bayesdp import col
from bayesdp.curator.costs import Cost
from bayesdp.curator.ledger import Terms
from bayesdp.curator.noise import SecureNoise
from bayesdp.curator.totals import restricted, total_of
from bayesdp.curator.training.objective import spherical_laplace
from bayesdp.queries.standardised import StandardisedGradient, StandardisedMoments
from bayesdp.records import Block, Schema

DOMAIN = bd.Domain(k=range(-3, 6), x=bd.Continuous(-1, 2.3), y=[0, 1], big=range(2**40))
QUERIES = [
    bd.Count(col("x") > -1),
    bd.Count(col("x") <= 0.5) + bd.Count(col("x") >= 0.5),
    bd.Histogram(col("x") // 0.3, "y"),
    bd.Sum("k", by="y"),
    bd.Sum("x", col("k") > 0, clip=(0.1, 5)),
    bd.Sum("big", by="y"),
    0.1 * bd.Sum("k") - bd.Count(col("y") == 1) / 3,
    bd.Cdf("k", normalize=False),
    bd.LogisticGradient("y", {"k": 0.3, "x": -2.0}, intercept=0.5),
    bd.SecondMoments("k", "x", intercept=True),
    StandardisedGradient("y", {"k": 0, "x": 0}, [[9, 1, 0], [0, 40, -3]], clip=30, intercept=True, norm=1),
    *(StandardisedMoments(["k", "x"], [[9, 1, 0], [0, 40, -3]], clip=30, norm=norm) for norm in (1, 2)),
]
ROWS = st.tuples(
    st.integers(-5, 8),
    st.floats() | st.sampled_from([-1, 0.3, 0.5, 2.3]),
    st.integers(0, 1),
    st.integers(0, 2**41),
)


def terms(neighbors="add/remove", max_rows=1):
    return Terms(Cost(Fraction(1)), neighbors, max_rows, None, None)


def totalled(total, rows):
    return total.of(Block(pd.DataFrame(rows, columns=DOMAIN.names), Schema(DOMAIN)))


@pytest.mark.parametrize("query", QUERIES, ids=str)
@pytest.mark.parametrize("neighbors", ["add/remove", "replace"])
def test_no_person_moves_a_total_by_more_than_its_sensitivity(query, neighbors):
    total = total_of(query, DOMAIN, terms(neighbors, max_rows=2))

    @settings(max_examples=15)
    @given(st.lists(ROWS, max_size=3), st.lists(st.tuples(ROWS, ROWS), min_size=1, max_size=2))
    def check(others, pairs):
        before, after = zip(*pairs, strict=True)
        second = [*others[::-1], *after * (neighbors == "replace")]
        change = (totalled(total, [*before, *others]) - totalled(total, second)).astype(float)
        assert all(np.linalg.norm(change, order) <= total.reach(order) * (1 + 1e-15) for order in (1, 2))

    check()


@pytest.mark.parametrize(
    ("query", "neighbors", "expected"),
    [
        (bd.Histogram("k", "y"), "add/remove", 1),
        (bd.Histogram("k", "y"), "replace", 2),
        (bd.Sum("x", clip=(1, 2)), "add/remove", 2),
        (bd.Sum("x", clip=(1, 2)), "replace", 1),
        (restricted(bd.Sum("x", clip=(1, 2)), col("y") == 1), "replace", 2),
    ],
)
def test_sensitivities_are_tight(query, neighbors, expected):
    total = total_of(query, DOMAIN, terms(neighbors))
    assert total.reach(1) * total.unit == expected


def test_a_sum_does_not_depend_on_the_order_of_rows():
    rows = [(0, value, 0, 0) for value in np.random.default_rng(0).uniform(-1, 2, 1000)]
    total = total_of(bd.Sum("x"), DOMAIN, terms())
    assert sum(row[1] for row in rows) != sum(row[1] for row in sorted(rows))
    assert totalled(total, rows) == totalled(total, sorted(rows))


WIDE = bd.Domain(k=range(4000), x=bd.Continuous(0, 3))
NOBODY = pd.DataFrame(columns=WIDE.names)


@pytest.mark.parametrize("query", [bd.Histogram("k"), bd.Sum("x", by="k")], ids=str)
@pytest.mark.parametrize("budget", [{"epsilon": 0.7}, {"rho": 0.3}, {"epsilon": 2, "delta": 1e-3}], ids=str)
def test_the_recorded_likelihood_is_the_law_of_the_secure_noise(query, budget):
    observation = bd.Curator(NOBODY, WIDE, **budget).measure(query, **budget)
    law = observation.mechanism

    def fit(mechanism):
        def likelihood(result):
            return math.exp(mechanism.log_likelihood(np.array([result]), np.zeros(1)))

        return p_value(observation.result, likelihood)

    assert fit(law) > LEVEL > fit(type(law)(1.3 * law.noise))


@pytest.mark.parametrize(("flips", "chance"), [(False, 0.269), (True, 0.184)])
def test_secure_choices_have_their_laws(flips, chance):
    losses = sum(SecureNoise().choose(np.array([2, 0]), 2.0, permute_and_flip=flips) for _ in range(2500))
    assert stats.binomtest(losses, 2500, chance).pvalue > LEVEL


def test_the_objectives_noise_has_a_gamma_length():
    lengths = [np.linalg.norm(spherical_laplace(SecureNoise(), 3)) for _ in range(1000)]
    assert (
        stats.kstest(lengths, stats.gamma(3).cdf).pvalue
        > LEVEL
        > stats.kstest(lengths, stats.gamma(4).cdf).pvalue
    )


def test_only_a_simulation_repeats_itself():
    def draw(kind, **seed):
        np.random.seed(0), random.seed(0)  # noqa: NPY002
        return kind(NOBODY, WIDE, 1, **seed).measure(bd.Histogram(col("k") // 40), 1).result.tolist()

    assert draw(bd.Curator) != draw(bd.Curator)
    assert draw(bd.SimulatedCurator, seed=1) == draw(bd.SimulatedCurator, seed=1)
    with pytest.raises(TypeError):
        draw(bd.Curator, seed=1)


COPIES = 4000
GROUPS = bd.Domain(group=range(COPIES), x=bd.Continuous(0, 1), y=[0, 1])


@pytest.mark.parametrize(
    ("query", "event"),
    [
        (bd.Histogram("group"), lambda result: result >= 5),
        (bd.Sum("x", by="group"), lambda result: result >= 3.5),
        (bd.Mean("x", by="group"), lambda result: result >= 0.6),
    ],
    ids=["histogram", "sum", "mean"],
)
def test_audit_of_measure(query, event, monkeypatch):
    """Each group is a copy of one data set, so one secure measurement is thousands of trials."""
    others = pd.DataFrame({"group": np.repeat(range(COPIES), 3), "x": 0.5, "y": 0})
    others["id"] = np.arange(len(others))
    person = pd.DataFrame({"group": np.repeat(range(COPIES), 5), "x": 99.0, "y": 1})
    person["id"] = -1 - person.group

    def audit():
        curators = (
            bd.Curator(f, GROUPS, 1, person="id", max_rows=2) for f in (others, pd.concat([others, person]))
        )
        return proven_epsilon(*(event(curator.measure(query, 1).result) for curator in curators))

    assert audit() < 1
    secure = SecureNoise.laplace
    monkeypatch.setattr(SecureNoise, "laplace", lambda self, values, scale: secure(self, values, scale / 8))
    assert audit() > 1


SMALL = bd.Domain(x=bd.Continuous(-1, 1), y=[0, 1])
PAIR = [pd.DataFrame({"x": [0.3] * 8 + [1.0], "y": [0, 1] * 4 + [last]}) for last in (0, 1)]


def _last_result(train):
    def run(curator):
        train(curator)
        return curator._protected.ledger.observations[-1].result[0] > 0

    return run


TRAINING = {
    "descent": lambda c: c.gradient_descent("y", 1, step_size=1, steps=2, intercept=False)["x"] > 0,
    "gradient": _last_result(lambda c: c.logistic_regression("y", 1, intercept=False)),
    "objective": _last_result(lambda c: c.logistic_regression("y", 1, intercept=False)),
}


@pytest.mark.parametrize("method", TRAINING)
def test_audit_of_training(method, monkeypatch):
    """The fit sees only the results, so it is left out."""
    monkeypatch.setattr("bayesdp.curator.training.regression.fit_logistic", lambda *_, **__: None)
    monkeypatch.setattr(
        "bayesdp.curator.training.regression._STRONG", 0 if method == "objective" else math.inf
    )

    def audit(runs):
        trials = ([TRAINING[method](bd.Curator(frame, SMALL, 1, n=9)) for _ in range(runs)] for frame in PAIR)
        return proven_epsilon(*trials)

    assert audit(60) < 1
    for name in ("laplace", "gaussian"):
        law = getattr(SecureNoise, name)
        monkeypatch.setattr(
            SecureNoise, name, lambda self, values, size, law=law: law(self, values, size / 100)
        )
    assert audit(60) > 1


@pytest.mark.parametrize(("neighbors", "max_rows"), [("add/remove", 1), ("replace", 1), ("add/remove", 3)])
def test_the_exact_privacy_loss_of_objective_perturbation(neighbors, max_rows, monkeypatch):
    """In one dimension the density of the result is known, by a change of variable from the noise."""
    monkeypatch.setattr("bayesdp.curator.training.regression.fit_logistic", lambda *_, **__: None)
    monkeypatch.setattr("bayesdp.curator.training.regression._STRONG", 0)
    curator = bd.Curator(PAIR[0], SMALL, 1, n=9, neighbors=neighbors, max_rows=max_rows)
    curator.logistic_regression("y", 1, intercept=False)
    observation = curator.release.observations[-1]
    radius, weights = observation.query.data_norm, np.linspace(-30, 30, 2001)

    def worst_loss(penalty):
        def log_density(x, y):
            chances = expit(weights * x)
            noise = penalty * weights - max_rows * (y - chances) * x
            curvature = penalty + max_rows * chances * (1 - chances) * x**2
            return -np.abs(noise) / observation.mechanism.scale + np.log(curvature)

        rows = np.array([log_density(x, y) for x in np.linspace(-radius, radius, 21) for y in (0, 1)])
        return (
            np.ptp(rows, axis=0).max() if neighbors == "replace" else np.abs(rows - log_density(0, 0)).max()
        )

    # On a line, no two rows pull in opposite directions with their full force.
    tight = 0.5 if neighbors == "replace" else 0.98
    penalty, epsilon = observation.query.penalty, observation.epsilon
    assert tight * epsilon < worst_loss(penalty) < epsilon < worst_loss(penalty / 50)
