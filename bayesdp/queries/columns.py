"""Columns, and the conditions that test their values."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_hashable

from bayesdp.arrays import Arithmetic, Array, Bools, plain, positions
from bayesdp.axis import Axis, Use
from bayesdp.domain import Attribute, Continuous, Domain
from bayesdp.errors import InputError, TooLargeError, number, positive, show, show_some
from bayesdp.grid import MAX_CELLS, Grid, is_quantity
from bayesdp.queries.coarsening import Cut, FloorDivide, Key, Map
from bayesdp.queries.conditions import Condition, Junction
from bayesdp.queries.strings import StartsWith
from bayesdp.text import Text

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


@dataclass(frozen=True, eq=False, repr=False)
class Column(Condition, Use):
    """An attribute, perhaps coarsened. On its own it is the condition that a yes/no column is true."""

    name: str
    steps: tuple[FloorDivide | Cut | Map, ...] = ()
    title: str | None = None

    def __floordiv__(self, width: float) -> "Column":
        """Bins of equal width, labelled by the quotient."""
        positive(f"the divisor of {self}", width)
        return replace(self, steps=(*self.steps, FloorDivide(plain(width))))

    def cut(self, edges: Iterable[Any], labels: Iterable[Any] | None = None) -> "Column":
        """Bins that include their left edge and not their right."""
        step = Cut(listed("edges", edges), None if labels is None else listed("labels", labels))
        index = pd.Index(step.edges)
        if len(index) < 2 or not (index.is_monotonic_increasing and index.is_unique):
            raise InputError(f"{self}.cut got the edges {show(step.edges)}; give two or more, increasing.")
        if step.labels is not None and not len(step.labels) == len(set(step.labels)) == len(index) - 1:
            raise InputError(f"{self}.cut got the labels {show(step.labels)}; give each bin one of its own.")
        return replace(self, steps=(*self.steps, step))

    def map(self, mapping: Mapping[Any, Any] | Callable[[Any], Any]) -> "Column":
        """Groups of labels, in the order in which the domain's labels first reach them."""
        if isinstance(mapping, pd.Series) and not mapping.index.is_unique:
            raise InputError(f"{self}.map got a Series that repeats a label; give each label once.")
        if isinstance(mapping, Mapping | pd.Series):
            mapping = dict(mapping.items())
        elif not callable(mapping):
            raise InputError(f"{self}.map got {show(mapping)}; give a dict or a function.")
        return replace(self, steps=(*self.steps, Map(mapping)))

    def alias(self, title: str) -> "Column":
        """Name the axis that this column makes in a table. By default it has the attribute's name."""
        return replace(self, title=title)

    def isin(self, values: Iterable[Any]) -> Condition:
        return Membership((self,), tuple((value,) for value in listed("isin", values)))

    def startswith(self, prefix: str) -> Condition:
        return StartsWith(self, prefix)

    def between(self, low: Any, high: Any) -> Condition:
        """From `low` to `high`, both included."""
        return Junction("and", (Comparison(self, ">=", low), Comparison(self, "<=", high)))

    def __eq__(self, other: object) -> Condition:  # type: ignore[override]
        return Comparison(self, "==", other)

    def __ne__(self, other: object) -> Condition:  # type: ignore[override]
        return Comparison(self, "!=", other)

    def __lt__(self, other: object) -> Condition:
        return Comparison(self, "<", other)

    def __le__(self, other: object) -> Condition:
        return Comparison(self, "<=", other)

    def __gt__(self, other: object) -> Condition:
        return Comparison(self, ">", other)

    def __ge__(self, other: object) -> Condition:
        return Comparison(self, ">=", other)

    __hash__ = object.__hash__

    def _key(self, axis: Axis) -> Key:
        key = Key(np.arange(len(axis.values)), axis.values, axis.ordered)
        for step in self.steps:
            key = step.apply(key)
        return replace(key, labels=key.labels.rename(self.title or self.name))

    def key(self, grid: Grid, needed: Bools | None = None) -> Key:
        """The column on a grid. Every `needed` cell, by default every possible one, must get a label."""
        axis = grid.axis(self.name, self if self.steps else None)
        key = self._key(axis)
        if (key.codes < 0).any():
            places = grid.flat(grid.spread(self.name, np.arange(len(key.codes)), strict=False))
            used = np.unique(places[grid.possible if needed is None else needed])
            if len(lost := used[key.codes[used] < 0]):
                shown = axis.labels if len(axis.labels) == len(axis.values) else axis.values
                raise InputError(
                    f"{self} leaves out {show_some(shown[lost])}. Give every value a group "
                    "(a cut does not include its last edge), or leave those values out with where=."
                )
        return key

    def mask(self, grid: Grid) -> Bools:
        key = self.key(grid)
        if not set(key.labels) <= {False, True}:
            raise InputError(
                f"{self} has the labels {show_some(key.labels)}, so it is not a condition by itself. "
                f"Compare it, in brackets: (col({self.name!r}) == {show(key.labels[0])})."
            )
        return grid.spread(self.name, np.asarray(key.labels, dtype=bool)[key.codes])

    def uses(self) -> Iterator[Use]:
        yield self

    def reads(self, domain: Domain) -> Iterable[str]:
        return (self.name,)

    def classes(self, name: str, axis: Axis) -> Array:
        return self._key(axis).codes

    def breaks(self, name: str, attribute: Attribute) -> set[float]:
        if name != self.name:
            return set()
        if isinstance(attribute, Text):
            raise TooLargeError(
                f"{self} needs each value of {attribute}, which cannot be listed. Compare it with a string, "
                "or use .startswith(prefix)."
            )
        step = self.steps[0] if self.steps else None
        whole = isinstance(attribute, range)
        if isinstance(step, Cut):
            edges = [edge for edge in step.edges if math.isfinite(number("an edge", edge, finite=False))]
            return {math.ceil(edge) if whole else edge for edge in edges}
        if isinstance(step, FloorDivide) and isinstance(attribute, range | Continuous):
            low, high = (
                (attribute[0], attribute[-1])
                if isinstance(attribute, range)
                else (attribute.low, attribute.high)
            )
            first, last = low // step.width, high // step.width
            if last - first <= MAX_CELLS:
                points = (quotient * step.width for quotient in range(int(first), int(last) + 1))
                # To 15 digits, or 3 * 0.3 would start a sliver of a bin just below 0.9.
                return {math.ceil(point) if whole else float(f"{point:.15g}") for point in points}
        raise TooLargeError(
            f"{self} needs each value of {attribute}, more than the {MAX_CELLS:,} that can be listed. "
            "Compare it with a number, or bin it with .cut(edges) or // width. "
            "A Quantile takes candidates=."
        )

    def __repr__(self) -> str:
        text = self.name
        for step in self.steps:
            text = (
                f"({text}){step}" if " // " in text and not isinstance(step, FloorDivide) else f"{text}{step}"
            )
        return text


def col(name: str) -> Column:
    """The attribute called `name`, to compare or coarsen."""
    if not isinstance(name, str):
        raise InputError(f"a column is {show(name)}; give an attribute's name, or col(name) coarsened.")
    return Column(name)


def as_column(given: str | Column) -> Column:
    return given if isinstance(given, Column) else col(given)


def listed(name: str, values: Iterable[Any]) -> tuple[Any, ...]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise InputError(f"{name} got {show(values)}; give a list.")
    items = tuple(plain(value) for value in values)
    if not is_hashable(items):
        raise InputError(f"{name} got {show(items)}; give a flat list.")
    return items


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
    column: Column
    symbol: str
    value: Any

    def __post_init__(self) -> None:
        if isinstance(self.value, Column):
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
        if isinstance(self.value, Column):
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
        yield from (self.column, self.value) if isinstance(self.value, Column) else (self,)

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

    columns: tuple[Column, ...]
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
