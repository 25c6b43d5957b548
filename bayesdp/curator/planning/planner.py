"""Plans, and rounds of planning and measuring."""

import math
import warnings
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from bayesdp.answer import Answer
from bayesdp.arrays import Floats, shape_of
from bayesdp.curator.costs import Cost, exact
from bayesdp.curator.measuring import Request, measure, noise_size
from bayesdp.curator.planning.allocation import MOST_ENTRIES, best_shares, least_budget
from bayesdp.curator.planning.candidates import default_candidates
from bayesdp.curator.planning.draws import flat_draws, linearised
from bayesdp.curator.planning.forecast import Forecast
from bayesdp.curator.planning.plans import Outcome, Plan, Step, follow
from bayesdp.curator.protected import Protected
from bayesdp.curator.totals import Total, restricted, total_of
from bayesdp.errors import (
    BudgetError,
    FitWarning,
    InputError,
    TooLargeError,
    naming,
    positive,
    probability,
    show,
)
from bayesdp.grid import Grid
from bayesdp.inference.arguments import checked_draws, checked_seed
from bayesdp.inference.fitting import fit
from bayesdp.mechanisms import Laplace
from bayesdp.observation import MAX_COUNT, Observation
from bayesdp.posterior import Posterior
from bayesdp.queries import Count, Histogram, Query, RecordQuery
from bayesdp.release import Release

_MOST_CANDIDATE_ENTRIES, _MOST_ROUNDS = 4000, 8
# Under ε a top-up is dear: missing a width by a tenth costs half as much again. So a round aims inside it.
_AIM = 0.93
# A forecast that narrows an answer more than this rests on a vague posterior, so a trial comes first.
_FAR, _TRIAL = 12.0, Fraction(1, 10)
_FLAT, _GROWTH = 0.8, 3
_FOR_COUNTS, _CLEAR = [Fraction(1, each) for each in (10_000, 2000, 400, 80)], 10
# In a larger domain, a fit may merge the cells that no observation tells apart.
_SURELY_LISTED = 10_000
_NO_NEWS = Laplace(MAX_COUNT)


def _listed(name: str, given: Query | Iterable[Query]) -> tuple[Query, ...]:
    queries = tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
    if not queries or not all(
        isinstance(each, Query) and not isinstance(each, RecordQuery) for each in queries
    ):
        raise InputError(
            f"{name} is {show(given)}; give a query such as Count(condition), or a list of them."
        )
    return queries


def _size(total: Total) -> int:
    return math.prod(shape_of(total.axes))


class Planner:
    """It reads the release and the terms, and reaches the records only to follow a plan."""

    def __init__(
        self,
        protected: Protected,
        questions: Query | Iterable[Query],
        epsilon: float | None,
        rho: float | None,
        width: float | Sequence[float] | None,
        candidates: Iterable[Query] | None,
        mass: float,
        draws: int = 4000,
        seed: int | None = None,
    ) -> None:
        self._protected, self._mass = protected, probability("mass", mass)
        self._fit = partial(fit, draws=checked_draws(draws), seed=checked_seed(seed))
        asked = _listed("questions", questions)
        self._questions = tuple(restricted(each, protected.where) for each in asked)
        self._targets = None
        if width is not None:
            widths = [positive("width", each) for each in np.ravel(np.array(width, dtype=object))]
            if len(widths) not in (1, len(asked)):
                raise InputError(f"width is {show(width)}; give one number, or one for each question.")
            self._targets = np.broadcast_to(widths, len(asked))
        budget = protected.left() if epsilon is None and rho is None else Cost.stated(epsilon, None, rho)
        self._budget = budget.epsilon or budget.rho or Fraction(0)
        self._unit = Cost(rho=Fraction(1)) if budget.epsilon is None else Cost(Fraction(1))
        if not self._budget:
            raise BudgetError("the budget has been spent. Fit curator.release, which is free.")
        protected.check(self._unit * self._budget)
        with naming("a question"):
            for question in self._questions:
                question.form(Grid.around(protected.domain, question))  # checks it
        if candidates is None:
            self._candidates = self._usable(default_candidates(asked, protected.domain))
            self._resolving = []
        else:
            self._candidates = self._given(_listed("candidates", candidates))
            own = [each for question in asked for each in default_candidates([question], protected.domain)]
            self._resolving = self._usable(own, needed=False)

    def _total(self, query: Query) -> Total:
        protected = self._protected
        with naming(f"the candidate {query}"):
            narrowed = restricted(query, protected.where)
            total = total_of(narrowed, protected.domain, protected.terms, filtered=bool(protected.filters))
            if _size(total) > MOST_ENTRIES:
                raise TooLargeError(
                    f"it has {_size(total):,} entries; the limit is {MOST_ENTRIES:,}. Coarsen it."
                )
            Request(protected, total, self._unit * self._budget)
        return total

    def _given(self, candidates: Sequence[Query]) -> list[tuple[Query, Total]]:
        totals = [(query, self._total(query)) for query in candidates]
        if (entries := sum(_size(total) for _, total in totals)) > _MOST_CANDIDATE_ENTRIES:
            raise TooLargeError(
                f"the candidates have {entries:,} entries; the limit is {_MOST_CANDIDATE_ENTRIES:,}. Give "
                "fewer, or coarser ones."
            )
        return totals

    def _usable(self, candidates: Sequence[Query], needed: bool = True) -> list[tuple[Query, Total]]:
        room, refusal, totals = _MOST_CANDIDATE_ENTRIES, None, []
        for query in {str(query): query for query in candidates}.values():
            try:
                total = self._total(query)
            except InputError as error:
                refusal = refusal or error
                continue
            if _size(total) <= room and total.reach(1):
                totals.append((query, total))
                room -= _size(total)
        if needed and not totals:
            raise refusal or InputError("no record can change the answers, so there is nothing to measure.")
        return totals

    def _release(self) -> Release:
        """What has been released, on cells that tell apart all that the questions and candidates do."""
        release = self._protected.ledger.release()
        kept = [each for each in release.observations if not isinstance(each.query, RecordQuery)]
        if release.domain.size > _SURELY_LISTED:
            totals = [total for _, total in (*self._candidates, *self._resolving)]
            blanks = {str(total.query): (total.query, np.zeros(shape_of(total.axes))) for total in totals}
            kept += [
                Observation(query, _NO_NEWS, result=zeros, measured=False) for query, zeros in blanks.values()
            ]
        return release.with_observations(kept)

    def _lacks_total(self) -> bool:
        counted = (
            isinstance(each.query, Histogram) and each.query.where is None
            for each in self._protected.ledger.release().observations
        )
        return self._protected.terms.n is None and not any(counted)

    def posterior(self) -> Posterior:
        return self._fit(self._release())

    def plan(self, posterior: Posterior | None = None) -> Plan:
        if posterior is None and self._lacks_total():
            raise InputError(
                "nothing yet says how many records there are. First measure Count(), "
                "or use curator.learn, which does."
            )
        if not isinstance(posterior, Posterior | None):
            raise InputError(f"posterior is {show(posterior)}; give what fit returned, or leave it out.")
        return self._plan(posterior or self.posterior(), self._budget)

    def _plan(
        self, posterior: Posterior, budget: Fraction, spent: Fraction | None = None, trial: bool = False
    ) -> Plan:
        """Given what earlier rounds `spent`, perhaps only a part of the plan; `trial` allows a small one."""
        with warnings.catch_warnings(action="ignore", category=FitWarning):  # only answers are reported
            current = self._widths([posterior.ask(question) for question in self._questions])
            if self._targets is not None and (current <= self._targets).all():
                return Plan(self._questions, (), current, current, self._mass)
            answers = [linearised(posterior, question) for question in self._questions]
            tables = [flat_draws(posterior, total.query) for _, total in self._candidates]
        sds = [noise_size(total, self._unit) * total.unit for _, total in self._candidates]
        power, sizes = 1 + self._unit.pure, [each.shape[1] for each in answers]
        worth = max(posterior.diagnostics.effective_draws, posterior.draws / 4)
        forecast = Forecast(np.hstack(answers), tables, np.array(sds) * power**0.5, power, worth)

        if self._targets is None:
            typical = [np.abs(each).mean() or 1.0 for each in answers]
            shares = best_shares(forecast, float(budget), np.repeat(typical, sizes))
        else:
            targets = np.repeat(_AIM * self._targets, sizes)
            shares, needed = least_budget(forecast, float(budget), targets, self._mass)
            budget = budget if needed == float(budget) else min(exact(float(f"{needed:.3g}")), budget)
        parts = {place: max(round(100 * share), 1) for place, share in shares.of.items()}

        def costed(amount: Fraction) -> Plan:
            amounts = {place: amount * part / sum(parts.values()) for place, part in parts.items()}
            widths = forecast.widths({place: float(each) for place, each in amounts.items()}, self._mass)
            predicted = np.minimum(np.maximum.reduceat(widths, np.cumsum(sizes) - sizes), current)
            steps = (Step(self._candidates[place][0], self._unit * each) for place, each in amounts.items())
            return Plan(self._questions, tuple(steps), current, predicted, self._mass)

        plan = costed(budget)
        if spent is None:
            return plan
        if (
            self._targets is not None
            and (plan.predicted > _FLAT * costed(budget / 4).predicted)[plan.predicted > self._targets].any()
        ):
            # The forecast hardly improves with the budget, so it is no guide to how much is needed.
            return costed(min(budget, max(_GROWTH * spent, self._budget / _GROWTH**4)))
        return costed(budget * _TRIAL) if trial and (current > _FAR * plan.predicted).any() else plan

    def _widths(self, answers: Sequence[Answer]) -> Floats:
        spans = (np.subtract(*answer.interval(self._mass)[::-1]) for answer in answers)
        return np.array([np.max(np.nan_to_num(span, nan=np.inf)) for span in spans])

    def _count_roughly(self) -> Plan:
        """Count with less and less noise, until the result stands well clear of it."""
        steps, unknown = [], np.full(len(self._questions), np.inf)
        for part in _FOR_COUNTS:
            steps.append(Step(Count(), self._unit * (self._budget * part ** (2 - self._unit.pure))))
            count: Any = measure(self._protected.whole(), *steps[-1])
            if count.result > _CLEAR * count.mechanism.noise:
                break
        return Plan(self._questions, tuple(steps), unknown, unknown, self._mass)

    def learn(self) -> Outcome:
        plans, left = [], self._budget
        if self._lacks_total():
            plans.append(self._count_roughly())
            left -= plans[0].amount
        for round_ in range(_MOST_ROUNDS + 1):
            with warnings.catch_warnings(record=True, action="always") as doubts:
                posterior = self.posterior()
            if not left or round_ == _MOST_ROUNDS:
                break
            plan = self._plan(
                posterior, left, self._budget - left, trial=round_ < (1 if self._targets is None else 2)
            )
            if not plan.steps:
                break
            follow(self._protected, plan)
            plans.append(plan)
            left -= plan.amount
        for doubt in doubts:
            warnings.warn(doubt.message, stacklevel=3)
        answers = tuple(posterior.ask(question) for question in self._questions)
        widths = self._widths(answers)
        met = self._targets is None or bool((widths <= self._targets).all())
        return Outcome(posterior, answers, widths, met, tuple(plans))
