"""Plans, and rounds of planning and measuring."""

import math
import warnings
from collections.abc import Iterable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from bayesdp.answer import Answer
from bayesdp.arrays import Floats, shape_of
from bayesdp.curator.costs import Cost, exact
from bayesdp.curator.measuring import Request, measure, noise_size
from bayesdp.curator.planning.allocation import MOST_ENTRIES, Shares, best_shares, least_budget
from bayesdp.curator.planning.candidates import default_candidates, distinct, informing, margins
from bayesdp.curator.planning.cliques import MOST_ADDED_CELLS, Cliques
from bayesdp.curator.planning.draws import flat_draws, linearised
from bayesdp.curator.planning.forecast import AnyForecast, Forecast, SeparateForecasts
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
from bayesdp.grid import Grid, names_used
from bayesdp.inference.arguments import checked_draws, checked_seed
from bayesdp.inference.choosing import is_listed
from bayesdp.inference.fitting import fit
from bayesdp.mechanisms import Laplace
from bayesdp.observation import MAX_COUNT, Observation
from bayesdp.posterior import Posterior
from bayesdp.priors import LogLinear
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
# A larger table of three or more attributes is wide: it is fitted in parts, and planned from fewer draws.
_QUICKLY_FITTED, _WIDE_DRAWS = 20_000, 1000
# There, questions whose own tables have more entries than this are forecast separately.
_JOINT_ENTRIES, _MOST_SEPARATE_ENTRIES = 400, 30_000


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


def _is_wide(release: Release) -> bool:
    if not is_listed(release):
        return True
    return release.grid.size > _QUICKLY_FITTED and sum(size > 1 for size in release.grid.shape) > 2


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
        self._draws, self._seed = checked_draws(draws), checked_seed(seed)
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
        own = [each for question in asked for each in default_candidates([question], protected.domain)]
        given = [] if candidates is None else _listed("candidates", candidates)
        self._candidates = [(query, self._total(query)) for query in given]
        usable = self._usable(own, needed=False)
        self._blanks = self._blanks_for([*self._candidates, *usable])
        self._wide = _is_wide(self._release())
        tables = {names_used(protected.domain, total.query): _size(total) for _, total in usable}
        self._separate = self._wide and sum(tables.values()) > _JOINT_ENTRIES
        if not given and self._wide:  # a table for two questions would join their attributes in a clique
            self._candidates = usable or self._usable(own)
        elif not given:
            self._candidates = self._usable(
                default_candidates(asked, protected.domain), _MOST_CANDIDATE_ENTRIES
            )
            self._blanks = self._blanks_for([*self._candidates, *usable])
        most = _MOST_SEPARATE_ENTRIES if self._separate else _MOST_CANDIDATE_ENTRIES
        if (entries := sum(_size(total) for _, total in self._candidates)) > most:
            raise TooLargeError(
                f"the candidates have {entries:,} entries; the limit is {most:,}. Give fewer, or "
                "coarser ones."
            )
        if self._wide:
            self._candidates = self._with_room(self._candidates)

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

    def _with_room(self, candidates: Sequence[tuple[Query, Total]]) -> list[tuple[Query, Total]]:
        cliques = Cliques(self._release())
        if kept := [(query, total) for query, total in candidates if not cliques.excess([total.query])]:
            return kept
        raise TooLargeError(
            f"the candidate {candidates[0][0]}, like every other, would add over {MOST_ADDED_CELLS:,} cells "
            "to the cliques of the release, and make it slow to fit. Give questions or candidates= that "
            "cross fewer attributes."
        )

    def _usable(
        self, candidates: Sequence[Query], room: float = math.inf, needed: bool = True
    ) -> list[tuple[Query, Total]]:
        refusal, totals = None, []
        for query in distinct(candidates):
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
        return release.with_observations([*kept, *self._blanks])

    def _blanks_for(self, candidates: Sequence[tuple[Query, Total]]) -> list[Observation]:
        """Observations with no results. Each is of one attribute, so that it joins none in a clique."""
        domain, blanks = self._protected.domain, []
        if domain.size > _SURELY_LISTED:
            for query in margins([total.query for _, total in candidates], domain):
                zeros = np.zeros(
                    shape_of(total_of(query, domain, self._protected.terms, filtered=False).axes)
                )
                blanks.append(Observation(query, _NO_NEWS, result=zeros, measured=False))
        return blanks

    def _lacks_total(self) -> bool:
        counted = (
            isinstance(each.query, Histogram) and each.query.where is None
            for each in self._protected.ledger.release().observations
        )
        return self._protected.terms.n is None and not any(counted)

    def _fit(self, rough: bool) -> Posterior:
        draws = min(self._draws, _WIDE_DRAWS) if rough and self._wide else self._draws
        return fit(self._release(), prior=LogLinear() if self._wide else None, draws=draws, seed=self._seed)

    def plan(self, posterior: Posterior | None = None) -> Plan:
        if posterior is None and self._lacks_total():
            raise InputError(
                "nothing yet says how many records there are. First measure Count(), "
                "or use curator.learn, which does."
            )
        if not isinstance(posterior, Posterior | None):
            raise InputError(f"posterior is {show(posterior)}; give what fit returned, or leave it out.")
        return self._plan(posterior or self._fit(rough=True), self._budget)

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
        sizes, candidates = [each.shape[1] for each in answers], list(self._candidates)
        worth = max(posterior.diagnostics.effective_draws, posterior.draws / 4)
        cliques = Cliques(self._release()) if self._wide else None
        while True:
            forecast = self._forecast(answers, [total for _, total in candidates], tables, worth)
            shares, amount = self._shares(forecast, answers, budget)
            ranked = sorted(shares.of, key=lambda place: -shares.of[place])
            excess = cliques.excess([candidates[place][1].query for place in ranked]) if cliques else []
            if not excess:
                break
            for place in sorted((ranked[each] for each in excess), reverse=True):
                del candidates[place], tables[place]
            if not candidates:
                return Plan(self._questions, (), current, current, self._mass)
        budget, units = amount, 100 * math.ceil(len(ranked) / 10)
        parts = {place: max(round(units * share), 1) for place, share in shares.of.items()}

        def costed(amount: Fraction) -> Plan:
            amounts = {place: amount * part / sum(parts.values()) for place, part in parts.items()}
            widths = forecast.widths({place: float(each) for place, each in amounts.items()}, self._mass)
            predicted = np.minimum(np.maximum.reduceat(widths, np.cumsum(sizes) - sizes), current)
            steps = (Step(candidates[place][0], self._unit * each) for place, each in amounts.items())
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

    def _forecast(
        self, answers: Sequence[Floats], totals: Sequence[Total], tables: Sequence[Floats], worth: float
    ) -> AnyForecast:
        power = 1 + self._unit.pure
        sds = np.array([noise_size(total, self._unit) * total.unit for total in totals]) * power**0.5
        if not self._separate:
            return Forecast(np.hstack(answers), tables, sds, power, worth)
        sizes, parts = np.array([_size(total) for total in totals]), []
        for question, draws in zip(self._questions, answers, strict=True):
            own = informing(question, [total.query for total in totals], self._protected.domain)
            own = own[: int((np.cumsum(sizes[own]) <= MOST_ENTRIES).sum())]
            parts.append((Forecast(draws, [tables[place] for place in own], sds[own], power, worth), own))
        return SeparateForecasts(parts, sizes)

    def _shares(
        self, forecast: AnyForecast, answers: Sequence[Floats], budget: Fraction
    ) -> tuple[Shares, Fraction]:
        """How to divide a budget, and how much of it to spend."""
        sizes = [each.shape[1] for each in answers]
        if self._targets is None:
            typical = [np.abs(each).mean() or 1.0 for each in answers]
            return best_shares(forecast, float(budget), np.repeat(typical, sizes)), budget
        shares, needed = least_budget(
            forecast, float(budget), np.repeat(_AIM * self._targets, sizes), self._mass
        )
        return shares, budget if needed == float(budget) else min(exact(float(f"{needed:.3g}")), budget)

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
        round_, rough = 0, self._wide and self._draws > _WIDE_DRAWS
        while True:
            last = not left or round_ == _MOST_ROUNDS
            with warnings.catch_warnings(record=True, action="always") as doubts:
                posterior = self._fit(rough and not last)
            if last:
                break
            plan = self._plan(
                posterior, left, self._budget - left, trial=round_ < (1 if self._targets is None else 2)
            )
            if plan.steps:
                follow(self._protected, plan)
                plans.append(plan)
                round_, left = round_ + 1, left - plan.amount
            elif rough:
                rough = False
            else:
                break
        for doubt in doubts:
            warnings.warn(doubt.message, stacklevel=3)
        answers = tuple(posterior.ask(question) for question in self._questions)
        widths = self._widths(answers)
        met = self._targets is None or bool((widths <= self._targets).all())
        return Outcome(posterior, answers, widths, met, tuple(plans))
