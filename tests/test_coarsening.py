"""Bounds on the error of passing likelihoods up the tree in log-linear pieces, against exact references.

With t for `diagnostics.tolerance`, and errors averaged over the exact posterior:

- a node's log-likelihood is right, but for a constant, to within NODE * t, and the average node's within t;
- the log marginal likelihood is right to within t for each node of the tree, or t / 4 in a deep one;
- a count's CDF is right to within SHAPE * t, its mean within that many sds, and its sd within that share.

Where results conflict with each other or with the prior, all but NODE take CONFLICT times as much.
"""

from functools import cache

import numpy as np
import pytest
from dense import Convolved, Hierarchy, Normal
from scipy.stats import norm

import bayesdp as bd
from bayesdp.inference.nested import plan, solver
from bayesdp.inference.nested.kernels.messages import FIRST_STATE

NODE, SHAPE, CONFLICT = 10, 2, 4
TOLERANCES = (1e-4, 3e-3, 3e-2)
ERRORS = 5
QUANTILES = norm.ppf((np.arange(100) + 0.5) / 100)

pytestmark = pytest.mark.filterwarnings("ignore::bayesdp.FitWarning")


def modest(cells, alpha, mean, gaussian, scales, conflict=0, known=False):
    rng = np.random.default_rng(0)
    counts = rng.multinomial(mean * cells, rng.dirichlet(np.full(cells, alpha)))
    hierarchy = Hierarchy.of(counts, gaussian, scales, rng, mean * cells if known else None)
    hierarchy.results[0] += conflict * scales[0] * rng.normal(size=cells)
    if cells > 8:
        return hierarchy, alpha, Convolved(hierarchy, alpha, counts.max() + 80 * scales[0], 80, mean)
    return hierarchy, alpha, Convolved(hierarchy, alpha, hierarchy.n or mean * cells + 40 * scales[0])


def huge(cells, scales, conflict=0):
    rng = np.random.default_rng(0)
    counts = rng.multinomial(10**10, rng.dirichlet(np.full(cells, 50)))
    hierarchy = Hierarchy.of(counts, True, scales, rng, 10**10)
    hierarchy.results[0] += conflict * scales[0] * rng.normal(size=cells)
    return hierarchy, 1, Normal(hierarchy)


SMALL = {
    "two small counts": lambda: modest(2, 1, 2, False, {0: 1}),
    "weak prior": lambda: modest(8, 0.02, 20, False, {0: 10, 2: 10}),
    "strong prior": lambda: modest(8, 1e4, 30, True, {0: 20, 2: 20}, known=True),
    "huge noise": lambda: huge(4, {0: 65_536, 1: 65_536}),
    "conflict among results": lambda: modest(8, 0.3, 40, True, {0: 5, 1: 3, 2: 8}, 12, known=True),
    "conflict with a strong prior": lambda: modest(8, 1e4, 40, True, {0: 4, 2: 4}, 8, known=True),
    "conflict with a weak prior": lambda: modest(4, 1e-9, 60, False, {0: 2, 1: 5}, 15, known=True),
    "conflict of 300 sds": lambda: huge(4, {0: 1000, 1: 1000}, 300),
}
DEEP = {
    "sparse histogram": lambda: modest(2048, 0.1, 5, False, {0: 3}),
    "flat histogram": lambda: modest(512, 1, 10, False, {0: 5}),
    "hierarchy": lambda: modest(1024, 1, 30, False, dict.fromkeys(range(0, 10, 2), 5)),
    "even histogram": lambda: modest(512, 100, 20, True, {0: 10}),
    "huge hierarchy": lambda: huge(1024, {0: 8192, 4: 3000, 8: 65_536}),
}
OTHER = {"conflict between blocks": lambda: huge(64, {0: 1000, 5: 1000}, 300)}


@cache
def problem(name):
    return (SMALL | DEEP | OTHER)[name]()


def fit(name, tolerance, draws, monkeypatch):
    hierarchy, alpha, exact = problem(name)
    monkeypatch.setattr(plan, "_tolerance", lambda *_: tolerance)
    posterior = bd.fit(hierarchy.release(), prior=bd.Dirichlet(alpha), draws=draws, seed=1)
    assert posterior.diagnostics.tolerance == tolerance
    return posterior, exact


def marginal(exact, k, index):
    """A node's counts, their posterior chances, and its log-likelihood at each."""
    if isinstance(exact, Normal):
        counts = np.round(exact.means[k][index] + exact.sds[k] * QUANTILES)
        return counts, np.full(len(counts), 1 / len(counts)), exact.message(k, index, counts)
    likely = exact.chances[k, index] > 1e-14
    return tuple(values[k, index][likely] for values in (exact.counts, exact.chances, exact.messages))


def node_errors(posterior, exact):
    source, tree, errors = posterior._draws.source, posterior._draws.tree, []
    for first, block in source.blocks.items():
        messages = source._messages_of(first)
        for member, node in enumerate(source.plan.nodes[block.members]):
            size, message = int(tree.size[node]), messages.of(member)
            counts, chances, logs = marginal(exact, size.bit_length() - 1, tree.first_cell[node] // size)
            pieces = message[np.searchsorted(message[:-1, 0], counts, side="right") - 1]
            error = pieces[:, FIRST_STATE] + pieces[:, FIRST_STATE + 1] * (counts - pieces[:, 0]) - logs
            errors.append(chances @ np.abs(error - chances @ error))
    return np.array(errors)


def check_likelihoods(posterior, exact, factor=1):
    tolerance, errors = posterior.diagnostics.tolerance, node_errors(posterior, exact)
    assert errors.max() <= NODE * tolerance
    assert errors.mean() <= factor * tolerance
    nodes = 2 * posterior.release.grid.size - 1
    each = factor * tolerance / (4 if nodes > 1000 else 1)
    assert abs(posterior.log_marginal_likelihood - exact.log_evidence) <= nodes * each


def moments(exact, k, index):
    """A node's mean, sd, and the sd of its squared standard score."""
    if isinstance(exact, Normal):
        return exact.means[k][index], exact.sds[k], np.sqrt(2)
    counts, chances = exact.counts[k, index], exact.chances[k, index]
    mean = chances @ counts
    sd = np.sqrt(chances @ (counts - mean) ** 2) + 1e-9
    return mean, sd, np.sqrt(chances @ (((counts - mean) / sd) ** 2 - 1) ** 2)


def check_draws(posterior, exact, bound):
    cells = posterior.ask(bd.Histogram("x")).draws
    chance = ERRORS / np.sqrt(len(cells))
    for k in range(cells.shape[1].bit_length()):
        for index, drawn in enumerate(cells.reshape(len(cells), -1, 2**k).sum(axis=2).T):
            mean, sd, wobble = moments(exact, k, index)
            counts, chances, _ = marginal(exact, k, index)
            if sd < 1e-6:
                assert (drawn == round(mean)).all()
                continue
            cdf = norm.cdf(counts + 0.5, mean, sd) if isinstance(exact, Normal) else chances.cumsum()
            seen = np.searchsorted(np.sort(drawn), counts, side="right") / len(drawn)
            assert np.abs(seen - cdf).max() <= bound + 0.6 * chance
            assert abs(drawn.mean() - mean) / sd <= bound + chance
            assert abs(drawn.std() / sd - 1) <= bound + chance * wobble / 2


@pytest.mark.parametrize("tolerance", TOLERANCES)
@pytest.mark.parametrize("name", SMALL)
def test_small_trees(name, tolerance, monkeypatch):
    draws = 4000 if name == "huge noise" and tolerance < 1e-3 else 40_000
    posterior, exact = fit(name, tolerance, draws, monkeypatch)
    factor = CONFLICT if name.startswith("conflict") else 1
    check_likelihoods(posterior, exact, factor)
    check_draws(posterior, exact, factor * SHAPE * tolerance)


@pytest.mark.parametrize("tolerance", TOLERANCES[1:])
@pytest.mark.parametrize("name", DEEP)
def test_errors_do_not_build_up_in_deep_trees(name, tolerance, monkeypatch):
    posterior, exact = fit(name, tolerance, 200, monkeypatch)
    check_likelihoods(posterior, exact)
    # A bias too small to see in one cell would show in the average over them. Draws are independent.
    cells = posterior.ask(bd.Histogram("x")).draws
    means, sds, _ = np.array([moments(exact, 0, index) for index in range(cells.shape[1])]).T
    scores = (cells - means) / sds
    for averages in (scores.mean(axis=1), ((scores**2).mean(axis=1) - 1) / 2):
        assert abs(averages.mean()) <= SHAPE * tolerance + ERRORS * averages.std() / np.sqrt(len(averages))


def test_a_long_tail_does_not_hide_a_bend(monkeypatch):
    """With no cap on the total, Laplace noise gives a message that bends only near its peak."""
    check_likelihoods(*fit("sparse histogram", TOLERANCES[0], 1, monkeypatch))


@pytest.mark.parametrize("cells", [2, 1024, 16_384])
def test_the_tolerances_tried_here_span_those_that_fits_use(cells):
    observation = bd.Observation(bd.Histogram("x"), bd.Gaussian(0.3), result=np.ones(cells))
    release = bd.Release(bd.Domain(x=range(cells)), [observation])
    tolerance = bd.fit(release, prior=bd.Dirichlet(1), draws=1, seed=1).diagnostics.tolerance
    assert TOLERANCES[0] <= tolerance <= TOLERANCES[-1]


def test_without_the_pilot_check_a_conflict_breaks_the_bounds(monkeypatch):
    monkeypatch.setattr(solver, "ACCEPTED_TOLERANCES", np.inf)
    posterior, exact = fit("conflict of 300 sds", TOLERANCES[-1], 4000, monkeypatch)
    assert node_errors(posterior, exact).max() > NODE * TOLERANCES[-1]
    with pytest.raises(AssertionError):
        check_draws(posterior, exact, CONFLICT * SHAPE * TOLERANCES[-1])


def test_a_coarse_fit_misses_the_bounds_of_a_fine_one(monkeypatch):
    posterior, exact = fit("huge noise", TOLERANCES[-1], 1, monkeypatch)
    assert node_errors(posterior, exact).max() > NODE * TOLERANCES[0]


@pytest.mark.parametrize("name", ["hierarchy", "conflict between blocks"])
def test_the_bounds_hold_when_messages_are_checked_as_they_are_made(name, monkeypatch):
    monkeypatch.setattr(solver, "_MESSAGES_HELD", 0)
    check_likelihoods(*fit(name, TOLERANCES[-1], 1, monkeypatch), CONFLICT)


def test_an_early_check_would_not_do_for_totals_that_differ(monkeypatch):
    monkeypatch.setattr(solver, "_MESSAGES_HELD", 0)
    monkeypatch.setattr(solver, "_alike", lambda new, old: new is not None)
    posterior, exact = fit("conflict between blocks", TOLERANCES[-1], 1, monkeypatch)
    assert node_errors(posterior, exact).max() > NODE * TOLERANCES[-1]
