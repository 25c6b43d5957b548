"""A short calibration run over every engine, which finds gross faults. `make calibrate` runs a long one."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks.calibrate import counts, real, regressions
from benchmarks.calibrate.harness import LEAST_P, Outcome, Scenario, catch_control, run, uniformity
from benchmarks.calibrate.series import Views

NAMED = {each.name: each for each in counts.SCENARIOS + regressions.scenarios()}
POINTS = np.random.default_rng(0).beta([2, 5], [6, 2], (20_000, 2))
# For each engine, a scenario and its replications.
ENGINES = [
    (NAMED["nested: Laplace"], 30),
    (NAMED["counts: alpha 0.1"], 12),
    (NAMED["log-linear: one-way tables"], 12),
    (NAMED["logistic: NUTS, Laplace"], 12),
    (Views(("heavy tail", "mostly zero"), 24, 120).scenario("small", 3), 3),
    (real.on_each("prefix tree", {"a hill": POINTS}, real.of_points, 2, epsilon=1, queries=8), 2),
]
OTHERS = [(each, 20) for name, each in NAMED.items() if name.startswith("nested") and each != ENGINES[0][0]]
OTHERS += [(NAMED["counts: sigma 0.01"], 10)]


def name_of(value):
    return getattr(value, "name", "")


@pytest.mark.parametrize(("scenario", "replications"), ENGINES + OTHERS, ids=name_of)
def test_the_intervals_hold_the_truth(scenario, replications):
    outcome = run(scenario, replications)
    assert not outcome.fails, outcome.scores


@pytest.mark.parametrize("scenario", [scenario for scenario, _ in ENGINES], ids=name_of)
def test_a_release_that_is_not_as_stated_fails(scenario):
    assert catch_control(scenario)


@pytest.mark.parametrize(("shift", "width"), [(1, 1), (0, 2), (0, 0.3)])
def test_a_posterior_that_is_shifted_or_of_the_wrong_width_would_fail(shift, width):
    scores = stats.norm.ppf((np.arange(30) + 0.5) / 30)
    assert uniformity(stats.norm.cdf(shift + width * scores)) < LEAST_P


@pytest.mark.parametrize(("covered", "fails"), [(0.86, False), (0.75, True)])
def test_one_question_that_covers_too_seldom_would_fail(covered, fails):
    scores = pd.DataFrame({"good": [1.0] * 30, "doubtful": covered})
    assert Outcome(Scenario("", None, False, 30), scores, []).fails == fails
