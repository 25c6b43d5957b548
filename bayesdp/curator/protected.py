"""The one way to the records: pay first."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import and_
from typing import Any, NoReturn

import numpy as np

from bayesdp.arrays import Array, Bools
from bayesdp.curator.accounts import Path
from bayesdp.curator.costs import Cost
from bayesdp.curator.ledger import Charge, Ledger, Terms
from bayesdp.curator.noise import Noise
from bayesdp.curator.store import Store, Summary
from bayesdp.domain import Domain
from bayesdp.errors import InputError
from bayesdp.observation import Observation
from bayesdp.queries import Condition
from bayesdp.queries.conditions import as_condition
from bayesdp.records import Block, Cells, Derivation, Schema


@dataclass(frozen=True, eq=False)
class Filter:
    """A condition, and the cells that meet it. They are fixed once, so a row cannot change sides."""

    condition: Condition
    cells: Cells
    met: Bools


@dataclass(frozen=True, eq=False, repr=False)
class Grant:
    """Access to the rows that were paid for. Whatever is read must go through `noise` before it is shown."""

    noise: Noise
    _store: Store
    _schema: Schema
    _filters: tuple[Filter, ...]

    def fold(
        self, summarise: Callable[[Block], Summary], combine: Callable[[list[Summary]], Summary]
    ) -> Summary:
        """Summarise each block of rows, and combine the summaries. A block may be empty."""
        filters = self._filters

        def filtered(block: Block) -> Summary:
            for each in filters:
                block = block.where(each.met[block.cells(each.cells)])
            return summarise(block)

        return self._store.fold(self._schema, filtered, combine)

    def codes(self, name: str) -> Array:
        """One attribute of every row, as in `Block.codes`."""
        return self.fold(lambda block: block.codes(name), np.concatenate)


@dataclass(frozen=True, eq=False, repr=False)
class Protected:
    """Some of a curator's rows. All that can be had from it without `spend` is public."""

    ledger: Ledger
    _store: Store
    _noise: Noise
    # Shared by all views.
    derived: dict[str, Derivation] = field(default_factory=dict)
    filters: tuple[Filter, ...] = ()
    path: Path = ()

    @property
    def domain(self) -> Domain:
        return self.ledger.domain

    @property
    def terms(self) -> Terms:
        return self.ledger.terms

    @property
    def columns(self) -> list[Any]:
        return self._store.columns

    @property
    def keeps_derived(self) -> bool:
        return self._store.keeps_derived

    @property
    def where(self) -> Condition | None:
        """What the rows meet. A recorded query must have it, for it describes the whole data set."""
        return reduce(and_, (each.condition for each in self.filters)) if self.filters else None

    def filtered(self, condition: Condition | None) -> "Protected":
        if condition is None:
            return self
        cells = Cells(self.domain, as_condition(condition))
        return self.narrowed(Filter(condition, cells, cells.flat(condition.mask(cells))))

    def narrowed(self, rows: Filter, *part: tuple[str, int]) -> "Protected":
        return replace(self, filters=(*self.filters, rows), path=(*self.path, *part))

    def left(self) -> Cost:
        with self.ledger.current():
            return self.ledger.accounts.left(self.path)

    def whole(self) -> "Protected":
        return replace(self, filters=(), path=())

    def check(self, cost: Cost) -> None:
        """Raise BudgetError if this much could not be spent."""
        with self.ledger.current():
            self.ledger.accounts.check(cost, self.path)

    def spend(self, cost: Cost, what: str) -> Grant:
        """Charge the budget, or raise BudgetError. Check every argument first: there are no refunds."""
        with self.ledger.current():
            schema = self._schema()
            self.ledger.write(Charge(what, cost, self.path))
        return Grant(self._noise, self._store, schema, self.filters)

    def _schema(self) -> Schema:
        first, known = self.ledger.first_domain, dict(self.derived)
        if lost := [name for name in self.domain.names if name not in first and name not in known]:
            raise InputError(
                f"{lost[0]!r} was derived before the ledger was resumed, and a file holds no function. "
                f"Call curator.derive({lost[0]!r}, ...) again, as it was."
            )
        return Schema(self.domain, known)

    def stated(self, cost: Cost) -> dict[str, Any]:
        """This curator's terms and a cost, as the keywords of an `Observation`."""
        return {"neighbors": self.terms.neighbors, "max_rows": self.terms.max_rows, **cost.keywords()}

    def observation(self, query: Any, mechanism: Any, cost: Cost, result: Any, **more: Any) -> Observation:
        """An observation under this curator's terms. It is not yet recorded."""
        return Observation(query, mechanism, result=result, **(self.stated(cost) | more))

    def record(self, observation: Observation) -> Observation:
        """Add to the release. It must resolve, so try it with a made-up result before paying."""
        with self.ledger.current():
            self.ledger.write(observation)
        return observation

    def omit(self, text: str) -> None:
        """Note in the release that a result with no likelihood was given out."""
        with self.ledger.current():
            self.ledger.write(text)

    def __reduce__(self) -> NoReturn:
        self.ledger.__reduce__()
