"""The curator's accounts, in memory and in a file."""

import copy
import math
import multiprocessing
import os
import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesdp as bd
from bayesdp import col
from bayesdp.curator.accounts import Accounts
from bayesdp.curator.costs import Cost, rho_within
from bayesdp.mechanisms import Budget, PrivacyCost
from bayesdp.mechanisms.gaussian import continuous_delta

DOMAIN = bd.Domain(x=range(3), y=[0, 1])
FRAME = pd.DataFrame({"x": [0, 1, 2, 2], "y": [0, 1, 1, 0]})
needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def affords(curator, *budget, **named):
    try:
        curator.measure(bd.Count(), *budget, **named)
    except bd.BudgetError:
        return False
    return True


@pytest.mark.parametrize("unit", ["epsilon", "rho"])
@pytest.mark.parametrize("amounts", [[0.7, 0.1, 0.1, 0.1], [1 / 11] * 11, [np.float32(0.1)] * 10])
def test_budgets_add_as_typed(unit, amounts):
    curator = bd.Curator(FRAME, DOMAIN, **{unit: 1})
    assert all(affords(curator, **{unit: amount}) for amount in amounts)
    assert (curator.spent, curator.remaining) == (Budget(**{unit: 1}), Budget(**{unit: 0}))
    assert not affords(curator, **{unit: 1e-9})
    assert len(curator.ledger) == len(curator.release.observations) == len(amounts)


def test_what_remains_can_be_spent():
    for amount in np.random.default_rng(0).random(30) / 7:
        curator = bd.Curator(FRAME, DOMAIN, 1)
        assert affords(curator, amount) and affords(curator, curator.remaining.epsilon)


def test_each_kind_of_budget_takes_what_it_can_account_for():
    pure, concentrated = bd.Curator(FRAME, DOMAIN, 1), bd.Curator(FRAME, DOMAIN, rho=0.5)
    assert not affords(pure, rho=1e-6) and not affords(pure, 0.1, delta=1e-9)
    assert affords(concentrated, 0.2) and concentrated.spent.rho == 0.02
    both = bd.Curator(FRAME, DOMAIN, 1, delta=1e-6)
    assert affords(both, 0.1, delta=7e-7) and not affords(both, 0.1, delta=4e-7)
    assert affords(both, 0.1, delta=3e-7) and affords(both, 0.8)
    assert both.remaining == Budget(0, 0)


def test_asking_in_rho_converts_the_remainder_for_good():
    curator = bd.Curator(FRAME, DOMAIN, 1, delta=1e-6)
    assert affords(curator, 0.4, delta=5e-7)
    assert not affords(curator, rho=0.1) and curator.remaining == Budget(0.6, 5e-7)
    assert affords(curator, rho=0.001)
    assert PrivacyCost(math.inf, 0.001 + curator.remaining.rho).epsilon_at(5e-7) == pytest.approx(
        0.6, rel=1e-4
    )
    assert not affords(curator, 0.5)
    # Advanced composition: these add to more than the epsilon that was left.
    assert all(affords(curator, 0.02) for _ in range(35))


@pytest.mark.parametrize("epsilon", [0.01, 1, 30])
@pytest.mark.parametrize("delta", [1e-3, 1e-12])
def test_the_rho_for_a_budget_is_safe_and_near_the_gaussians_own(epsilon, delta):
    shift = math.sqrt(2 * rho_within(Fraction(epsilon), Fraction(delta)))
    assert continuous_delta(epsilon, shift) <= delta < continuous_delta(epsilon, 1.3 * shift)


PATHS = st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 2)), max_size=2).map(tuple)


@settings(max_examples=100)
@given(st.lists(st.tuples(PATHS, st.integers(1, 9)), max_size=10), st.sampled_from(["add/remove", "replace"]))
def test_partitions_cost_what_the_worst_placed_row_loses(charges, neighbors):
    def worst(charges):
        total = sum(amount for path, amount in charges if not path)
        for name in "ab":
            parts = [[(p[1:], a) for p, a in charges if p[:1] == ((name, part),)] for part in range(3)]
            total += sum(
                sorted(worst(part) if part else 0 for part in parts)[-1 - (neighbors == "replace") :]
            )
        return total

    accounts, accepted = Accounts(Cost(Fraction(20)), neighbors), []
    for path, amount in charges:
        if worst([*accepted, (path, amount)]) > 20:
            with pytest.raises(bd.BudgetError):
                accounts.charge(Cost(Fraction(amount)), path)
        else:
            accounts.charge(Cost(Fraction(amount)), path)
            accepted.append((path, amount))
        assert accounts.spent().epsilon == worst(accepted)


@pytest.mark.parametrize(("terms", "spent"), [({}, 0.3), ({"n": 4}, 0.6)])
def test_parts_share_a_charge_but_filters_do_not(terms, spent):
    curator = bd.Curator(FRAME, DOMAIN, 1, **terms)
    parts = curator.partition("x")
    assert all(affords(part, 0.3) for part in parts.values()) and curator.spent.epsilon == spent
    assert affords(curator.where(col("x") == 0), 0.1) and affords(curator.where(col("x") == 1), 0.1)
    assert curator.spent.epsilon == pytest.approx(spent + 0.2)


@pytest.mark.parametrize("saved", [False, True])
def test_threads_cannot_overspend(saved, tmp_path):
    curators = [bd.Curator(FRAME, DOMAIN, 1)]
    if saved:
        curators[0].save(tmp_path / "ledger")
        curators.append(bd.Curator.resume(tmp_path / "ledger", FRAME))
    with ThreadPoolExecutor(8) as pool:
        granted = list(pool.map(lambda curator: affords(curator, 0.05), curators * 40))
    assert sum(granted) == 20 == len(curators[-1].release.observations)


def _spend_inherited(curator, path, results):
    results.put((affords(curator, 0.1), sum(affords(bd.Curator.resume(path, FRAME), 0.1) for _ in range(6))))


@needs_fork
@pytest.mark.filterwarnings("ignore:.*fork")
def test_processes_share_a_file_and_not_a_forked_copy(tmp_path):
    curator, context = bd.Curator(FRAME, DOMAIN, 1), multiprocessing.get_context("fork")
    curator.save(path := tmp_path / "ledger")
    results = context.Queue()
    workers = [context.Process(target=_spend_inherited, args=(curator, path, results)) for _ in range(3)]
    for worker in workers:
        worker.start()
    inherited, resumed = np.sum([results.get(timeout=120) for _ in workers], axis=0)
    for worker in workers:
        worker.join()
    assert (inherited, resumed, curator.remaining.epsilon) == (0, 10, 0)


def test_a_copy_cannot_spend_again():
    curator = bd.Curator(FRAME, DOMAIN, 1)
    for duplicate in (pickle.dumps, copy.deepcopy):
        with pytest.raises(bd.InputError, match="cannot be copied"):
            duplicate(curator)
    assert affords(copy.copy(curator), 1) and not affords(curator, 0.1)


def test_a_resumed_curator_has_the_terms_charges_and_observations(tmp_path):
    curator = bd.Curator(FRAME.assign(id=1), DOMAIN, 2, delta=1e-6, person="id", max_rows=2)
    curator.derive("z", [False, True], lambda x, y: x > y).measure(bd.Mean("x", by="z"), 0.3, delta=1e-7)
    curator.save(path := tmp_path / "ledger")
    for part in curator.partition("y").values():
        part.measure(bd.Histogram(col("x").map(lambda x: x % 2)), 0.7)
    curator.quantile("x", 0.5, rho=0.001)
    curator.save(path)

    resumed = bd.Curator.resume(path, FRAME.assign(id=1))
    assert (repr(resumed), resumed.release.fingerprint) == (repr(curator), curator.release.fingerprint)
    assert resumed.ledger.equals(curator.ledger)
    with pytest.raises(bd.InputError, match="derive"):
        resumed.measure(bd.Count(), 0.01)
    resumed.derive("z", [False, True], lambda x, y: x > y)
    assert affords(resumed, rho=resumed.remaining.rho) and not affords(curator, rho=1e-6)


def test_a_ledger_is_never_overwritten_split_or_wound_back(tmp_path):
    curator, path = bd.Curator(FRAME, DOMAIN, 1), tmp_path / "ledger"
    curator.save(path)
    with pytest.raises(bd.InputError, match="it exists"):
        bd.Curator(FRAME, DOMAIN, 1).save(path)
    with pytest.raises(bd.InputError, match="second file"):
        curator.save(tmp_path / "other")
    shutil.copy(path, tmp_path / "old")
    assert affords(curator, 0.5)
    shutil.copy(tmp_path / "old", path)
    with pytest.raises(bd.InputError, match="old copy"):
        curator.measure(bd.Count(), 0.1)
    path.unlink()
    with pytest.raises(bd.InputError, match="cannot be used as a ledger"):
        curator.measure(bd.Count(), 0.1)
    curator = bd.Curator(FRAME, DOMAIN, 1)
    curator.release.save(path)
    with pytest.raises(bd.InputError, match="cannot be used as a ledger"):
        bd.Curator.resume(path, FRAME)
