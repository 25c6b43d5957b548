"""What the planner returns."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import pandas as pd

from bayesdp.answer import Answer
from bayesdp.arrays import Floats
from bayesdp.curator.costs import Cost
from bayesdp.curator.measuring import measure
from bayesdp.curator.protected import Protected
from bayesdp.errors import InputError, show
from bayesdp.mechanisms import Budget
from bayesdp.observation import Observation
from bayesdp.posterior import Posterior
from bayesdp.queries import Query


class Step(NamedTuple):
    query: Query
    cost: Cost


@dataclass(frozen=True, eq=False, repr=False)
class Plan:
    """What to measure, and the width of each question's interval now and as `predicted` after that.

    A table's width is that of its widest entry.
    """

    questions: tuple[Query, ...]
    steps: tuple[Step, ...]
    current: Floats
    predicted: Floats
    mass: float

    @property
    def cost(self) -> Budget:
        return _total(step.cost for step in self.steps)

    @property
    def amount(self) -> Fraction:
        """Its cost exactly, in its one unit."""
        return sum(_sums(step.cost for step in self.steps).values(), Fraction(0))

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(
            {"current": self.current, "predicted": self.predicted}, index=list(map(str, self.questions))
        )

    def __repr__(self) -> str:
        lines = [f"Plan to spend {self.cost}" if self.steps else "Plan to spend nothing"]
        lines += [f"  {step.cost} on {step.query}" for step in self.steps]
        lines.append(f"Widths of {self.mass:.0%} intervals, now and after:")
        widths = zip(self.current, self.predicted, self.questions, strict=True)
        return "\n".join(lines + [f"  {now:.3g} -> {then:.3g}  {question}" for now, then, question in widths])


@dataclass(frozen=True, eq=False, repr=False)
class Outcome:
    """The last posterior, its `answers` and their `widths`, and the `plans` that were followed.

    `met` says whether every width is within its target.
    """

    posterior: Posterior
    answers: tuple[Answer, ...]
    widths: Floats
    met: bool
    plans: tuple[Plan, ...]

    @property
    def cost(self) -> Budget:
        return _total(step.cost for plan in self.plans for step in plan.steps)

    def __repr__(self) -> str:
        state = "" if self.met else ". The budget or the rounds ended before every width was met"
        start = f"Spent {str(self.cost) or 'nothing'} in {len(self.plans)} rounds{state}"
        return "\n".join([start, *map(repr, self.answers)])


def _sums(costs: Iterable[Cost]) -> dict[str, Any]:
    listed = list(costs)
    sums = {unit: sum(getattr(cost, unit) or 0 for cost in listed) for unit in ("epsilon", "rho")}
    return {unit: amount for unit, amount in sums.items() if amount}


def _total(costs: Iterable[Cost]) -> Budget:
    return Budget(**{unit: float(amount) for unit, amount in _sums(costs).items()})


def follow(protected: Protected, plan: Plan) -> list[Observation]:
    if not isinstance(plan, Plan):
        raise InputError(f"the plan is {show(plan)}; give what curator.plan returned.")
    if plan.steps:
        protected.check(Cost(**_sums(step.cost for step in plan.steps)))
    return [measure(protected, *step) for step in plan.steps]
