"""The game between an analyst and a curator, simulated, to try out a prior or a method."""

import math
from collections.abc import Generator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from bayesdp.adaptivity.answering import checked_method, checked_plan
from bayesdp.adaptivity.answering_beliefs import beliefs_of
from bayesdp.adaptivity.answering_methods import Method, Plan, Queries, Respond, Sample
from bayesdp.adaptivity.game_analysts import Analyst, Briefing, Moves, Probes
from bayesdp.adaptivity.proxies import AnyPrior
from bayesdp.adaptivity.weights import Weights
from bayesdp.arrays import Bools, Floats, Ints
from bayesdp.domain import Domain
from bayesdp.errors import BudgetError, InputError, naming, probability, show, whole
from bayesdp.mechanisms.base import Seed, checked_generator


@dataclass(frozen=True, eq=False)
class _CoinQueries(Queries):
    """`weights` is 1/2 in the cells `coin`. `heads` is (queries, records)."""

    coin: Bools
    heads: Bools

    def values(self, sample: Sample, records: Ints) -> Floats:
        tossed = np.take_along_axis(self.heads, records, axis=1)
        return np.where(self.coin[sample.cells[records]], tossed, super().values(sample, records))

    def sample_means(self, sample: Sample) -> Floats:
        tosses = self.heads[:, self.coin[sample.cells]]
        excess = (tosses.sum(axis=1) - tosses.shape[1] / 2) / len(sample.cells)
        return np.asarray(np.clip(super().sample_means(sample) + excess, 0, 1))

    def posterior_means(self, shares: Floats) -> Floats:
        bias = (self.heads.sum(axis=1) + 1) / (self.heads.shape[1] + 2)
        return np.asarray(super().posterior_means(shares) + (bias - 0.5) * (self.coin @ shares))


@dataclass(frozen=True, eq=False, repr=False)
class GameResult:
    """Errors against the population, one for each game: of its worst answer, and of its last.

    `half_width` is what the method promised, and is infinite if it promised nothing.
    """

    method: Method
    half_width: float
    failure: float
    worst_errors: Floats
    last_errors: Floats

    def failure_rate(self, accuracy: float | None = None) -> float:
        """The share of games in which some answer was off by more than `accuracy`, or else the promise."""
        if accuracy is None and not self.half_width < 1:
            raise InputError(f"{self.method} promises no width here. Give accuracy=, the error that fails.")
        allowed = self.half_width if accuracy is None else probability("accuracy", accuracy)
        return float((self.worst_errors > allowed + 1e-12).mean())  # an exact tie may round either way

    def __repr__(self) -> str:
        errors, promise = self.worst_errors, "none"
        if self.half_width < 1:
            promise = (
                f"within {self.half_width:.3g} except with probability {self.failure:g}; broken in "
                f"{self.failure_rate():.1%} of games\n  Holds: {self.method.holds}"
            )
        return (
            f"{len(errors):,} games against {self.method}\n"
            f"  Worst error in a game: median {np.median(errors):.3g}, largest {errors.max():.3g}\n"
            f"  Promise: {promise}"
        )


def play(
    prior: AnyPrior,
    domain: Domain,
    analyst: Analyst,
    method: Method,
    *,
    n: int,
    n_queries: int,
    games: int = 100,
    failure: float = 0.05,
    seed: Seed = None,
) -> GameResult:
    """Each game draws a population from `prior` and `n` records from that; `method` answers `analyst`.

    Under one seed, every analyst and method meets the same populations and records. Queries with coins use
    up the budget but are not scored, as the coins are no part of the domain.
    """
    plan = checked_plan(domain, n, n_queries, failure)
    if not callable(analyst):
        raise InputError(f"the analyst is {show(analyst)}; give one such as ask_what_was_seen.")
    beliefs, method = beliefs_of(prior, plan.grid), checked_method(method).planned(plan)
    root, errors = checked_generator(seed), np.zeros((whole("games", games, 1), 2))
    for game in range(len(errors)):
        nature, curator, own = root.spawn(3)
        population = beliefs.draw(nature)
        sample = Sample(nature.choice(plan.grid.size, plan.n, p=population), plan.grid.size)
        moves = analyst(Briefing(beliefs, plan.grid.shape, plan.n, plan.n_queries, own))
        if not isinstance(moves, Generator):
            raise InputError(f"the analyst returned {show(moves)}; write it with `answers = yield queries`.")
        errors[game] = _one_game(plan, population, moves, method.start(plan, sample, curator), nature)
    return GameResult(method, method.half_width(plan), plan.failure, errors[:, 0], errors[:, 1])


def _one_game(
    plan: Plan, population: Floats, moves: Moves, respond: Respond, nature: np.random.Generator
) -> tuple[float, float]:
    worst, last, asked, move = 0.0, math.nan, 0, next(moves, None)
    while move is not None:
        with naming("The analyst's query"):
            queries = _tossed(move, plan, nature) if isinstance(move, Probes) else _plain(move, plan)
        if (asked := asked + len(queries.weights)) > plan.n_queries:
            raise BudgetError(f"the analyst asked {asked:,} queries, but n_queries is {plan.n_queries:,}.")
        answers = np.clip(respond(queries), 0, 1)
        if not isinstance(move, Probes):
            errors = np.abs(answers - queries.weights @ population)
            worst, last = max(worst, errors.max()), errors[-1]
        try:
            move = moves.send(answers)
        except StopIteration:
            break
    if math.isnan(last):
        raise InputError("the analyst asked nothing that can be scored. Yield a value for each cell.")
    return worst, last


def _plain(move: ArrayLike, plan: Plan) -> Queries:
    weights, forms = np.asarray(move), (plan.grid.shape, (plan.grid.size,))
    if (
        weights.dtype.kind not in "biuf"
        or not weights.size
        or not {weights.shape, weights.shape[1:]} & {*forms}
    ):
        raise InputError(
            f"it is {show(move)}, of shape {weights.shape}; give a number for each cell, flat or in the "
            f"domain's shape {plan.grid.shape}, or a stack of such arrays."
        )
    rows = weights.reshape(-1, plan.grid.size).astype(np.float64, copy=False)
    Weights(rows, (pd.RangeIndex(len(rows), name="row"),), plan.grid).check()
    return Queries(rows)


def _tossed(probes: Probes, plan: Plan, nature: np.random.Generator) -> _CoinQueries:
    weights = _plain(np.where(probes.coin, 0.5, probes.weights), plan).weights
    heads = nature.random((probes.count, plan.n)) < nature.random((probes.count, 1))
    return _CoinQueries(np.broadcast_to(weights, (probes.count, plan.grid.size)), probes.coin, heads)
