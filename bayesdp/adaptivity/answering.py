"""Answers to adaptive queries on your own records, within a guarantee that is fixed in advance."""

import threading
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesdp.adaptivity.answering_methods import Method, Plan, Queries, Sample, Subsampling
from bayesdp.adaptivity.answering_records import cells_of, listed_grid
from bayesdp.adaptivity.weights import Weights, as_linear
from bayesdp.arrays import Floats, Ints
from bayesdp.domain import Domain
from bayesdp.errors import BudgetError, InputError, naming, probability, show, whole
from bayesdp.grid import Grid
from bayesdp.mechanisms.base import Seed, checked_generator
from bayesdp.observation import Observation
from bayesdp.queries import Condition, Query
from bayesdp.records.block import as_pandas
from bayesdp.records.values import attempt, quietly
from bayesdp.release import Release

FAILED = "failed"


@dataclass(frozen=True)
class Estimate:
    """A population's share. The intervals of one `Answerer` all hold together, as `holds` says."""

    value: float
    half_width: float
    holds: str

    @property
    def interval(self) -> tuple[float, float]:
        return max(self.value - self.half_width, 0.0), min(self.value + self.half_width, 1.0)

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        return f"{self.value:.4g} ± {self.half_width:.3g} (holds {self.holds})"


def checked_plan(domain: Domain, n: int, n_queries: int, failure: float) -> Plan:
    return Plan(
        listed_grid(domain),
        whole("n", n, 1),
        whole("n_queries", n_queries, 1),
        probability("failure", failure),
    )


def checked_method(method: object) -> Method:
    if not isinstance(method, Method):
        raise InputError(f"the method is {show(method)}; give one such as Subsampling() or GaussianNoise().")
    return method


class Answerer:
    """Answers up to `n_queries` queries about the population that `frame` was drawn from, then refuses.

    Each query may be chosen after the last answer. Except with probability `failure`, all answers are within
    `half_width`, provided that the records are independent and that the queries owe nothing to them but these
    answers. The noise is numpy's: it protects against overfitting and is not a privacy guarantee.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        domain: Domain,
        method: Method,
        *,
        n_queries: int,
        failure: float = 0.05,
        seed: Seed = None,
    ) -> None:
        if (holds := checked_method(method).holds) is None:
            raise InputError(f"{method} guarantees nothing, so it is only for games. Try Subsampling().")
        cells = cells_of(frame, listed_grid(domain))
        self._plan = plan = checked_plan(domain, len(cells), n_queries, failure)
        self._method, self._holds = method.planned(plan), holds
        self._method.check_for_real_records(plan)
        self._half_width = self._method.half_width(plan)
        if not self._half_width < 1:
            raise InputError(
                f"{method} guarantees nothing for {plan.n_queries:,} queries on {plan.n:,} records. "
                "Ask fewer, allow a larger failure, or choose a method from compare_methods(n, n_queries)."
            )
        self._rng = checked_generator(seed)
        self._respond = self._method.start(plan, Sample(cells, plan.grid.size), self._rng)
        self._frame = as_pandas(frame).copy() if getattr(method, "records", None) else None
        self._asked, self._lock = 0, threading.RLock()
        self._observations: list[Observation] = []

    @property
    def method(self) -> Method:
        """The method, with the settings that were chosen for it."""
        return self._method

    @property
    def half_width(self) -> float:
        return self._half_width

    @property
    def holds(self) -> str:
        """Whether the guarantee is Bayesian, or holds for every population."""
        return self._holds

    @property
    def remaining(self) -> int:
        return self._plan.n_queries - self._asked

    @property
    def release(self) -> Release:
        """The votes or noisy answers that `ask` has given, each with its exact likelihood."""
        if self._method.recorded(self._plan, 0.0) is None:
            raise InputError(
                f"the answers of {self._method} are not observations. Use Subsampling() or noise."
            )
        return Release(self._plan.grid.domain, self._observations, self._plan.n)

    def _charge(self) -> None:
        if not self.remaining:
            raise BudgetError(
                f"all {self._plan.n_queries:,} queries that the guarantee covers have been answered. More "
                "need fresh records: another Answerer on these would void the guarantee."
            )
        self._asked += 1

    def _estimate(self, value: float) -> Estimate:
        return Estimate(min(max(float(value), 0.0), 1.0), self._half_width, self._holds)

    def ask(self, query: Query | Condition) -> Estimate:
        """The population's share that meets a condition, or its mean of a value from 0 to 1.

        Give a condition, or a `Mean` over all records. A `Count`, `Sum` or `Linear` is divided by n.
        """
        if not isinstance(query, Query | Condition):
            # Only its type is shown, as it may be a column of the records.
            raise InputError(f"ask got a {type(query).__name__}; give a condition such as col('age') >= 65.")
        total = as_linear(query)
        with naming(query):
            weights = _one_average(total, self._plan.grid)
        with self._lock:
            self._charge()
            answer = float(self._respond(Queries(weights[None]))[0])
            if recorded := self._method.recorded(self._plan, answer):
                mechanism, result = recorded
                self._observations.append(Observation(total, mechanism, result=result, neighbors="replace"))
        return self._estimate(answer)

    def run(
        self, function: Callable[[pd.DataFrame], Any], outputs: Iterable[Hashable] = (False, True)
    ) -> dict[Hashable, Estimate]:
        """The chance of each output of `function` on a fresh sample of `method.records` records.

        It is called once for each vote, on random rows of the frame, and must keep nothing between calls. An
        exception or an unlisted output counts as "failed", and warnings are hidden: each could show a record.
        """
        method, frame = self._method, self._frame
        if frame is None or not isinstance(method, Subsampling):
            raise InputError(f"run needs the method Subsampling(records=...), and this one is {method}.")
        if not callable(function):
            raise InputError(f"run got a {type(function).__name__}; give a function of a frame.")
        places = _places(outputs, method.outputs)
        assert method.votes and method.records
        tally = np.zeros(len(places) + 1)
        with self._lock, quietly():
            self._charge()
            for _ in range(method.votes):
                rows = self._rng.choice(len(frame), method.records, replace=False)
                tally[
                    attempt(lambda sample: places[function(sample)], _alone(frame, rows), otherwise=-1)
                ] += 1
        return {
            key: self._estimate(n / method.votes) for key, n in zip([*places, FAILED], tally, strict=True)
        }

    def __repr__(self) -> str:
        plan = self._plan
        return (
            f"Answerer by {self._method} on {plan.n:,} records\n"
            f"  Queries left: {self.remaining:,} of {plan.n_queries:,}\n"
            f"  Guarantee: all within {self._half_width:.3g}, except with probability {plan.failure:g}\n"
            f"  Holds: {self._holds}\n"
            "  Assumes: independent records, seen only through these answers\n"
            "  Values outside the domain are replaced; count_outside(frame, domain) tells how many\n"
            "  This protects against overfitting. It is not a privacy guarantee."
        )


def _alone(frame: pd.DataFrame, rows: Ints) -> pd.DataFrame:
    """Those rows, without the other records' values that an unordered categorical lists."""
    taken = frame.take(rows).reset_index(drop=True)
    for place, kind in enumerate(taken.dtypes):
        if isinstance(kind, pd.CategoricalDtype) and not kind.ordered:
            taken.isetitem(place, taken.iloc[:, place].cat.remove_unused_categories().array)
    return taken


def _one_average(query: Query, grid: Grid) -> Floats:
    weights = Weights.of(query, grid)
    if len(weights) != 1:
        raise InputError(f"it has {len(weights):,} entries, and each is a query. Ask for them in turn.")
    weights.check()
    return weights.row(0)


def _places(outputs: Iterable[Hashable], most: int) -> dict[Hashable, int]:
    listed = list(outputs) if isinstance(outputs, Iterable) and not isinstance(outputs, str) else []
    places = {output: place for place, output in enumerate(listed) if isinstance(output, Hashable)}
    if not 0 < len(places) == len(listed) <= most or FAILED in places:
        raise InputError(
            f"outputs is {show(outputs)}; list at most {most} different values, none of them {FAILED!r}. "
            "For more, start with a larger Subsampling(outputs=)."
        )
    return places
