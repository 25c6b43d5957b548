"""The conditions that test a column's values."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from pandas.api.types import is_hashable

from bayesdp.arrays import Arithmetic, Array, Bools, plain, positions
from bayesdp.axis import Axis, Use
from bayesdp.domain import Attribute, Continuous, Domain
from bayesdp.errors import InputError, number, show, show_some
from bayesdp.grid import Grid, is_quantity
from bayesdp.queries.coarsening import Key
from bayesdp.queries.conditions import Condition
from bayesdp.text import Text

if TYPE_CHECKING:
    from bayesdp.queries.columns import Column

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def _check_time(labels: pd.Index, value: Any, may_be_span: bool = False) -> None:
    """pandas reads "2024-01" as its first moment, which would drop the rest of January."""
    if not (isinstance(value, str) and isinstance(labels, pd.DatetimeIndex | pd.PeriodIndex)):
        return
    try:
        span = pd.Period(value)
    except ValueError:
        return  # the comparison itself reports this
    if span is pd.NaT:
        raise InputError(f"{value!r} is not a date. Write one such as '2024-01-31'.")
    starts = labels.start_time if isinstance(labels, pd.PeriodIndex) else labels.tz_localize(None)
    if not may_be_span and len(later := labels[(starts > span.start_time) & (starts <= span.end_time)]):
        raise InputError(
            f"{value!r} is a span of time that includes {later[0]}. Write one value of {labels.name!r} "
            "in full, or bound the span with >= and <."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Condition, Use):
    column: "Column"
    symbol: str
    value: Any

    def __post_init__(self) -> None:
        if isinstance(self.value, type(self.column)):
            return
        object.__setattr__(self, "value", plain(self.value))
        several = isinstance(self.value, Iterable) and not isinstance(self.value, str | bytes | tuple)
        several = several or not is_hashable(self.value)
        if several or isinstance(self.value, Condition | Arithmetic) or pd.isna(self.value) is True:
            raise InputError(
                f"{self.column} is compared with {show(self.value)}; give one value. Use .isin for several, "
                "and bracket each comparison that you join with & or |."
            )

    def mask(self, grid: Grid) -> Bools:
        key = self.column.key(grid)
        if isinstance(self.value, type(self.column)):
            other = self.value.key(grid)
            equality = self.symbol in ("==", "!=")
            sides = [
                grid.spread(column.name, (np.asarray(k.labels) if equality else k.numbers())[k.codes])
                for column, k in ((self.column, key), (self.value, other))
            ]
            return np.asarray(COMPARISONS[self.symbol](*sides), dtype=bool)
        return grid.spread(self.column.name, self._met(key, grid.axis(self.column.name)))

    def _met(self, key: Key, axis: Axis) -> Bools:
        compare = COMPARISONS[self.symbol]
        _check_time(key.labels, self.value, may_be_span=self.symbol in ("<", ">="))
        binned = axis.edges is not None and not self.column.steps
        by_value = is_quantity(key.labels) and not isinstance(key.labels, pd.IntervalIndex)
        if binned or (by_value and self.symbol not in ("==", "!=")):
            try:
                met = compare(key.labels, self._comparable(key.labels))
            except (TypeError, ValueError, OverflowError):
                raise InputError(
                    f"`{self}` compares values such as {show(key.labels[0])} with {show(self.value)}. "
                    "Give a value of the same kind."
                ) from None
        elif key.ordered or self.symbol in ("==", "!="):
            met = compare(np.arange(len(key.labels)), positions(f"`{self}`", key.labels, [self.value])[0])
        else:
            raise InputError(
                f"`{self}` needs an order, but {self.column} has plain labels. "
                "Use .isin([...]), or declare the attribute as Ordered([...])."
            )
        return np.asarray(met, dtype=bool)[key.codes]

    def uses(self) -> Iterator[Use]:
        yield from (self.column, self.value) if isinstance(self.value, type(self.column)) else (self,)

    def reads(self, domain: Domain) -> Iterable[str]:
        return (self.column.name,)

    def classes(self, name: str, axis: Axis) -> Array:
        key = self.column._key(axis)
        return np.where(key.codes < 0, -1, self._met(key, axis))

    def _comparable(self, labels: pd.Index) -> Any:
        value = self.value
        if isinstance(value, tuple):
            raise TypeError  # pandas would compare it item by item
        if isinstance(labels, pd.DatetimeIndex) and hasattr(value, "year"):
            return pd.Timestamp(value)
        # Against a float, whole numbers past 2**53 would be rounded.
        return (
            int(value)
            if isinstance(value, float) and value.is_integer() and labels.dtype.kind == "i"
            else value
        )

    def breaks(self, name: str, attribute: Attribute) -> set[Any]:
        if self.column.name != name or self.column.steps:
            return self.column.breaks(name, attribute)
        at: Any
        after: Any
        if isinstance(attribute, Text):
            at, after = attribute.checked(self.value), attribute.after(self.value)
        elif math.isinf(number(f"the value in `{self}`", self.value, finite=False)):
            return set()
        elif isinstance(attribute, Continuous):
            if self.symbol in ("==", "!="):
                raise InputError(f"`{self}` picks one point of a continuous attribute. Use < or .between.")
            return {self.value}
        else:
            at, after = math.ceil(self.value), math.floor(self.value) + 1
        return {"<": {at}, ">=": {at}, "<=": {after}, ">": {after}}.get(self.symbol, {at, after})

    def __repr__(self) -> str:
        return f"{self.column} {self.symbol} {show(self.value)}"


@dataclass(frozen=True, eq=False, repr=False)
class Membership(Condition, Use):
    """The columns take one of the listed combinations of labels."""

    columns: tuple["Column", ...]
    rows: tuple[tuple[Any, ...], ...]

    def __post_init__(self) -> None:
        if not is_hashable(self.rows):
            raise InputError(f"`{self}` has a list where a label belongs; give a flat list.")

    def mask(self, grid: Grid) -> Bools:
        # Each row, and each cell, gets a number for the labels that it has so far. 0 is for no row's.
        cells, rows = np.zeros((), dtype=np.int64), np.zeros(len(self.rows), dtype=np.int64)
        for index, column in enumerate(self.columns):
            key = column.key(grid)
            by_label, by_row = self._ranks(index, key, grid.axis(column.name))
            if len(self.columns) == 1:
                return grid.spread(column.name, by_label[key.codes] > 0)
            rows, distinct = pd.factorize(rows * (len(rows) + 1) + by_row)
            cells = cells * (len(rows) + 1) + grid.spread(column.name, by_label[key.codes])
            cells, rows = 1 + pd.Index(distinct).get_indexer(cells.reshape(-1)).reshape(cells.shape), 1 + rows
        return np.asarray(cells > 0)

    def _ranks(self, index: int, key: Key, axis: Axis) -> tuple[Array, Array]:
        """A number from 1 up for each listed label of one column: by the column's labels, and by row."""
        values = [row[index] for row in self.rows]
        if axis.edges is not None and not self.columns[index].steps:  # a listed value has a bin of its own
            ranks = {value: rank for rank, value in enumerate(values, 1)}
            by_label, by_row = ([ranks.get(v, 0) for v in each] for each in (key.labels.tolist(), values))
            return np.array(by_label, dtype=np.int64), np.array(by_row, dtype=np.int64)
        for value in values:
            _check_time(key.labels, value)
        distinct, inverse = np.unique(positions("isin", key.labels, values), return_inverse=True)
        listed = np.zeros(len(key.labels), dtype=np.int64)
        listed[distinct] = 1 + np.arange(len(distinct))
        return listed, 1 + inverse

    def uses(self) -> Iterator[Use]:
        yield self

    def reads(self, domain: Domain) -> Iterable[str]:
        return [column.name for column in self.columns]

    def classes(self, name: str, axis: Axis) -> Array:
        found = np.zeros(len(axis.values), dtype=np.int64)
        for index, column in enumerate(self.columns):
            if column.name == name:
                key = column._key(axis)
                ranks = self._ranks(index, key, axis)[0][key.codes]
                ranks = np.where(key.codes < 0, -1, ranks if len(self.columns) > 1 else ranks > 0)
                found = found * (len(key.labels) + 2) + ranks
        return found

    def breaks(self, name: str, attribute: Attribute) -> set[float]:
        points: set[float] = set()
        for index, column in enumerate(self.columns):
            if column.name == name and column.steps:
                points |= column.breaks(name, attribute)
            elif column.name == name:
                for row in self.rows:
                    points |= Comparison(column, "==", row[index]).breaks(name, attribute)
        return points

    def __repr__(self) -> str:
        if len(self.columns) == 1:
            return f"{self.columns[0]} in [{show_some(row[0] for row in self.rows)}]"
        return f"{self.columns} in [{show_some(self.rows)}]"
