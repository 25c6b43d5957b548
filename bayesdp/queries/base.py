"""What every query is, and how queries combine."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, Self, cast

import numpy as np
import pandas as pd
from scipy import sparse

from bayesdp.arrays import (
    OPERATORS,
    UNARY,
    Arithmetic,
    Array,
    Axes,
    Floats,
    Table,
    check_answer_size,
    freeze,
    shape_of,
)
from bayesdp.axis import Use
from bayesdp.domain import Domain
from bayesdp.errors import InputError, TooLargeError, UnsupportedError, show
from bayesdp.grid import Grid
from bayesdp.mechanisms import Neighbors
from bayesdp.queries.conditions import checked_depth
from bayesdp.queries.forms import Form

MAX_TERMS = 20_000


class Counts(Protocol):
    """Draws of a table of counts. Queries see them only through linear maps, so none need be held whole."""

    @property
    def grid(self) -> Grid: ...

    @property
    def draws(self) -> int: ...

    def project(self, matrix: sparse.csc_array) -> Array:
        """Each draw times `matrix`, which is (entries, cells): an array (draws, entries)."""


@dataclass(frozen=True, eq=False)
class ListedCounts:
    """Tables held in full, one flat table to a row."""

    grid: Grid
    tables: Array

    @property
    def draws(self) -> int:
        return len(self.tables)

    def project(self, matrix: sparse.csc_array) -> Array:
        return np.asarray(matrix @ self.tables.T).T


class Query(Arithmetic):
    """A question about a table of counts. Queries combine by arithmetic and comparison."""

    def evaluate(self, counts: Counts) -> Table:
        raise NotImplementedError

    def uses(self) -> Iterator[Use]:
        yield Use()  # every value of every attribute

    def linear_map(self, grid: Grid) -> tuple[sparse.csc_array, Axes] | None:
        """The query as a matrix (entries, cells) with the axes of its entries, if it is linear."""
        return None

    def form(self, grid: Grid) -> Form | None:
        """The query as matrices, if it is linear or a ratio of linear queries."""
        linear = self.linear_map(grid)
        return None if linear is None else Form(*linear)

    def _combine(self, symbol: str, other: object, reflected: bool) -> Self:
        operand = other if isinstance(other, Query) else freeze("what a query is combined with", other)
        return cast(Self, Combined(symbol, *((operand, self) if reflected else (self, operand))))


class LinearQuery(Query):
    def linear_map(self, grid: Grid) -> tuple[sparse.csc_array, Axes]:
        raise NotImplementedError

    def evaluate(self, counts: Counts) -> Table:
        matrix, axes = self.linear_map(counts.grid)
        return Table(project(counts, matrix).reshape(-1, *shape_of(axes)), axes)


class RecordQuery(Query, Use):
    """Base of queries that need the records themselves, such as a gradient, and so have no matrix."""

    if TYPE_CHECKING:  # at run time a subclass may use a field

        @property
        def names(self) -> tuple[str, ...]:
            """The attributes that it reads."""

    def axes(self, domain: Domain) -> Axes:
        """The labels of its entries. Raises InputError if it does not suit the domain."""
        raise NotImplementedError

    def reach(self, domain: Domain, order: int, neighbors: Neighbors) -> float:
        """The most that one record can move it, in the L1 or L2 norm."""
        raise NotImplementedError

    def reach_in_scales(
        self, domain: Domain, order: int, neighbors: Neighbors, scale: Floats | float
    ) -> float:
        """The same, with each entry in units of its noise."""
        return self.reach(domain, order, neighbors) / float(np.min(scale, initial=np.inf))

    def uses(self) -> Iterator[Use]:
        yield self

    def reads(self, domain: Domain) -> Iterable[str]:
        return self.names

    def evaluate(self, counts: Counts) -> Table:
        raise UnsupportedError("it depends on each record's values, which a table of counts does not hold.")


def project(counts: Counts, matrix: sparse.csc_array) -> Array:
    check_answer_size(counts.draws, matrix.shape[0])
    return counts.project(matrix)


@dataclass(frozen=True, eq=False, repr=False)
class Combined(Query):
    """Two queries, or a query and constants, joined by an operator."""

    symbol: str
    left: Any
    right: Any
    _depth: int = field(init=False)
    _terms: int = field(init=False)

    def __post_init__(self) -> None:
        left, right = (
            (q._depth, q._terms) if isinstance(q, Combined) else (0, 1) for q in (self.left, self.right)
        )
        # A query that is used twice is evaluated twice, so a few steps can make very many terms.
        if (terms := left[1] + right[1]) > MAX_TERMS:
            raise TooLargeError(
                f"the query has {terms:,} terms; the limit is {MAX_TERMS:,}. Use .isin or a Histogram."
            )
        vars(self).update(_depth=checked_depth(max(left[0], 1 + right[0])), _terms=terms)

    def _chain(self) -> tuple[Any, list["Combined"]]:
        # sum(queries) nests leftwards once for each term, too deep to recurse on.
        first: Any = self
        links = []
        while isinstance(first, Combined) and isinstance(first.left, Query):
            links.append(first)
            first = first.left
        return first, links[::-1]

    def evaluate(self, counts: Counts) -> Table:
        first, links = self._chain()
        table: Table = (first.right if isinstance(first, Combined) else first).evaluate(counts)
        if isinstance(first, Combined):
            table = table.apply(OPERATORS[first.symbol], first.left, reflected=True)
        for link in links:
            other = link.right.evaluate(counts) if isinstance(link.right, Query) else link.right
            table = table.apply(OPERATORS[link.symbol], other)
        return table

    def form(self, grid: Grid) -> Form | None:
        first, links = self._chain()
        form: Form | None = (first.right if isinstance(first, Combined) else first).form(grid)
        if isinstance(first, Combined):
            form = form.combined(first.symbol, first.left) if form and first.symbol in ("*", "+") else None
        for link in links:
            other = link.right.form(grid) if isinstance(link.right, Query) else link.right
            if form is None or other is None:
                return None
            form = form.combined(link.symbol, other)
        return form

    def linear_map(self, grid: Grid) -> tuple[sparse.csc_array, Axes] | None:
        form = self.form(grid)
        return None if form is None or form.divisors is not None else (form.matrix, form.axes)

    def uses(self) -> Iterator[Use]:
        first, links = self._chain()
        terms = [first.right if isinstance(first, Combined) else first, *(link.right for link in links)]
        return (use for term in terms if isinstance(term, Query) for use in term.uses())

    def text(self, operand_text: Callable[[Any], str]) -> str:
        """`operand_text` writes a constant or a query, in brackets if it needs them."""
        first, links = self._chain()
        first, links = (first.left, [first, *links]) if isinstance(first, Combined) else (first, links)
        before, after, last = [], [operand_text(first)], None
        for link in links:
            if link.symbol in UNARY or (last not in (None, "abs") and not {last, link.symbol} <= {"+", "-"}):
                before.append(f"{link.symbol}(" if link.symbol in UNARY else "(")
                after.append(")")
            if link.symbol not in UNARY:
                after.append(f" {link.symbol} {operand_text(link.right)}")
            last = link.symbol
        return "".join(before[::-1] + after)

    def __repr__(self) -> str:
        return self.text(_operand_text)


def _operand_text(operand: object) -> str:
    if isinstance(operand, np.ndarray | pd.Series):
        return f"{float(operand):.12g}" if operand.ndim == 0 else show(np.asarray(operand))
    return f"({operand})" if isinstance(operand, Combined) else str(operand)


def join_text(left: object, symbol: str, right: object) -> str:
    if symbol in UNARY:
        return f"{symbol}({left})"
    return f"{_operand_text(left)} {symbol} {_operand_text(right)}"


@dataclass(frozen=True, eq=False, repr=False)
class Function(Query):
    """Any function of the counts, called on each draw's table: an array with the domain's shape."""

    function: Callable[[Array], Any]

    def evaluate(self, counts: Counts) -> Table:
        grid = counts.grid
        tables = project(counts, sparse.eye_array(grid.size, dtype=np.int64, format="csc"))
        with np.errstate(divide="ignore", invalid="ignore"):
            returned = [self.function(table.reshape(grid.shape)) for table in tables]
        if returned[0] is None:
            raise InputError("the function returned None; return a number or an array.")
        values = freeze("what the function returned", returned)
        # Its axes have no known meaning, so they are named to match no attribute.
        return Table(values, tuple(pd.RangeIndex(n, name=f"dim_{i}") for i, n in enumerate(values.shape[1:])))

    def __repr__(self) -> str:
        return f"{getattr(self.function, '__name__', 'function')}(counts)"


def as_query(given: object) -> Query:
    if isinstance(given, Query):
        return given
    if callable(given) and not isinstance(given, type):
        return Function(given)
    raise InputError(
        f"{show(given)} is not a query. Give one such as Count(condition) or Histogram('age'), "
        "or a function of the counts. Text is for the command line."
    )
