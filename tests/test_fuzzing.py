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


@pytest.mark.parametrize(("attempt", "seeds"), [(try_expression, 1000), (try_document, 200)])
def test_nearly_right_input_never_crashes(attempt, seeds):
    accepted = [attempt(seed) for seed in range(seeds)]
    assert 0.1 < np.mean(accepted) < 0.9


def test_the_documents_are_right_before_they_are_damaged():
    for seed in range(30):
        release_from(json.dumps(document(Random(seed), 0)).encode())
