"""An attribute as a query reads it: coarsened, and compared."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_hashable

from bayesdp.arrays import Array, Bools, plain
from bayesdp.axis import Axis, Use
from bayesdp.domain import Attribute, Continuous, Domain
from bayesdp.errors import InputError, TooLargeError, number, positive, show, show_some
from bayesdp.grid import MAX_CELLS, Grid
from bayesdp.queries.coarsening import Cut, FloorDivide, Key, Map
from bayesdp.queries.comparisons import Comparison as Comparison
from bayesdp.queries.comparisons import Membership as Membership
from bayesdp.queries.conditions import Condition, Junction
from bayesdp.queries.strings import StartsWith
from bayesdp.text import Text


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
