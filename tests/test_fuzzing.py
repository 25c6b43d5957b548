"""Whatever an expression or a file holds, the outcome is a result or an InputError."""

import json
from contextlib import suppress
from random import Random

import numpy as np
import pytest
from fuzzing import DOMAIN, document, expression

import bayesdp as bd
from bayesdp.grid import Grid
from bayesdp.io.expressions import parse_query
from bayesdp.io.release_file import release_bytes, release_from
from bayesdp.queries import ListedCounts


def try_expression(seed):
    """Whether it could be answered."""
    random = Random(seed)
    with suppress(bd.InputError):
        query = parse_query(expression(random), DOMAIN)
        str(query)
        with suppress(bd.InputError):
            mechanism = random.choice([bd.Laplace(2), bd.Exact(), bd.ExponentialMechanism(2)])
            observation = bd.Observation(query, mechanism, result=1)
            release_bytes(bd.Release(Grid.around(DOMAIN, query).domain, observation))
        grid = Grid.around(DOMAIN, query)
        grid.check_resolves(query)
        str(bd.Answer("", query.evaluate(ListedCounts(grid, np.arange(2 * grid.size).reshape(2, -1) % 3))))
        return True
    return False


def try_document(seed):
    """Whether it could be loaded."""
    random = Random(seed)
    with suppress(bd.InputError):
        release = release_from(json.dumps(document(random, random.choice([1, 1, 2, 3]))).encode())
        str(release)
        release_bytes(release)
        return True
    return False


@pytest.mark.parametrize(("attempt", "seeds"), [(try_expression, 600), (try_document, 100)])
def test_nearly_right_input_never_crashes(attempt, seeds):
    accepted = [attempt(seed) for seed in range(seeds)]
    assert 0.1 < np.mean(accepted) < 0.9


def test_the_documents_are_right_before_they_are_damaged():
    for seed in range(12):
        release_from(json.dumps(document(Random(seed), 0)).encode())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (r'count(sex == "\ud800")', "half of a character"),
        ("count(sex in [[], []])", "flat list"),
        ("histogram(grade.map({3: 1}).map({2: 1}))", "leaves out"),
        ("histogram(insured // 1e-320)", "larger divisor"),
        ("histogram(x // 1e-320)", "more than the 4,194,304"),
        ("sum(insured.map({True: 1, False: ({}, 1)}))", "one text or number"),
        ('count(day == "")', "not a date"),
        ('count(day == duration("NaT"))', "as a duration"),
        ("count(insured > 2**63)", "same kind"),
        ('quantile(age, 0.5, candidates=["F", 1])', "not numeric|same kind"),
        ('histogram(day.map({date("2024-01-31", "Europe/Paris"): 1, 3: 3}))', "one time zone"),
        ("1e308 * sum(age)", "Rescale it"),
    ],
)
def test_what_longer_runs_found_in_expressions(text, message):
    with pytest.raises(bd.InputError, match=message):
        query = parse_query(text, DOMAIN)
        grid = Grid.around(DOMAIN, query)
        query.evaluate(ListedCounts(grid, np.zeros((1, grid.size))))
        bd.Release(grid.domain, bd.Observation(query, bd.Laplace(1), result=0))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"domain": {"sex": ["\ud800"]}}, "half of a character"),
        ({"domain": {"day": {"dates": ["2024-01-30", "2024-01-31T00:00+01:00"]}}}, "one time zone"),
        (
            {"observations": [{"query": "count()", "mechanism": "exact", "epsilon": 1e308, "result": 1}]},
            "1e100",
        ),
    ],
)
def test_what_longer_runs_found_in_files(change, message):
    with pytest.raises(bd.InputError, match=message):
        release_from(json.dumps({"version": 1, "domain": {}, "observations": [], **change}).encode())
