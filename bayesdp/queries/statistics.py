"""Counts, sums and means."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesdp.arrays import Array, Axes, Bools, Ints, PerCell, Table, align, freeze, shape_of
from bayesdp.axis import Summed, Use
from bayesdp.errors import InputError, as_bounds, show
from bayesdp.grid import Grid
from bayesdp.queries.base import Counts, LinearQuery, Query, project
from bayesdp.queries.columns import Column, as_column
from bayesdp.queries.conditions import Condition, as_condition
from bayesdp.queries.forms import Form, check_entries


def grouping(rows: Ints, entries: int, weights: Array) -> sparse.csc_array:
    """The matrix that adds each cell, times its weight, to one row."""
    used = weights != 0
    if used.all():
        return sparse.csc_array((weights, rows.copy(), np.arange(len(rows) + 1)), shape=(entries, len(rows)))
    starts = np.concatenate([[0], np.cumsum(used)])
    return sparse.csc_array((weights[used], rows[used], starts), shape=(entries, len(rows)))


@dataclass(frozen=True, eq=False, repr=False)
class Statistic(Query):
    """A query over the records that meet `where`, with one entry for each combination of `keys`."""

    keys: tuple[Column, ...]
    where: Condition | None

    def _set(self, keys: Any, where: Condition | None, **fields: object) -> None:
        columns = tuple(as_column(key) for key in (keys if isinstance(keys, list | tuple) else [keys]))
        vars(self).update(keys=columns, where=where if where is None else as_condition(where), **fields)

    def _selected(self, grid: Grid) -> Bools:
        return grid.possible if self.where is None else grid.possible & grid.flat(self.where.mask(grid))

    def _rows(self, grid: Grid, selected: Bools) -> tuple[Ints, Axes]:
        keys = [column.key(grid, selected) for column in self.keys]
        names = [key.labels.name for key in keys]
        axes = tuple(
            key.labels.rename(repr(column)) if names.count(key.labels.name) > 1 else key.labels
            for column, key in zip(self.keys, keys, strict=True)
        )
        if len({axis.name for axis in axes}) < len(axes):
            raise InputError(f"the keys {names} repeat one; give each once.")
        check_entries(axes)
        # From the last key, as numpy is slow to broadcast along a short last axis.
        rows, stride = np.zeros((), dtype=np.int64), 1
        for column, key in zip(self.keys[::-1], keys[::-1], strict=True):
            rows, stride = rows + stride * grid.spread(column.name, key.codes), stride * len(key.labels)
        return grid.flat(rows), axes

    def _tally(self, grid: Grid, selected: Bools, values: Array | int = 1) -> tuple[sparse.csc_array, Axes]:
        rows, axes = self._rows(grid, selected)
        return grouping(rows, math.prod(shape_of(axes)), selected * values), axes

    def uses(self) -> Iterator[Use]:
        yield from self.keys
        yield from () if self.where is None else self.where.uses()

    def _text(self, *arguments: object, **keywords: object) -> str:
        named = [f"{k}={v}" for k, v in {**keywords, "where": self.where}.items() if v is not None]
        return f"{type(self).__name__}({', '.join([*map(str, arguments), *named])})"


class Histogram(Statistic, LinearQuery):
    """A table of counts, with one axis for each key in the order given."""

    def __init__(self, *keys: str | Column | Sequence[str | Column], where: Condition | None = None) -> None:
        self._set(keys[0] if len(keys) == 1 else keys, where)

    def linear_map(self, grid: Grid) -> tuple[sparse.csc_array, Axes]:
        return self._tally(grid, self._selected(grid))

    def __repr__(self) -> str:
        return self._text(*self.keys)


class Count(Histogram):
    """The number of records that meet a condition; with none, the total."""

    def __init__(self, where: Condition | None = None) -> None:
        super().__init__(where=where)

    def __repr__(self) -> str:
        return f"Count({'' if self.where is None else self.where})"


class _OfValues(Statistic):
    column: Column
    clip: tuple[float, float] | None

    def __init__(
        self,
        column: str | Column,
        where: Condition | None = None,
        *,
        clip: tuple[float, float] | None = None,
        by: str | Column | Sequence[str | Column] = (),
    ) -> None:
        clip = None if clip is None else as_bounds("clip", clip)
        self._set(by, where, column=as_column(column), clip=clip)

    def _sum(self, grid: Grid) -> tuple[sparse.csc_array, Axes]:
        selected = self._selected(grid)
        name, (low, high) = self.column.name, self.clip or (-np.inf, np.inf)
        if grid.axis(name).edges is None or self.column.steps:
            key = self.column.key(grid, selected)
            values = np.clip(key.numbers().astype(np.float64), low, high)[key.codes]
        else:
            values = np.clip(self._points(grid, selected, low, high), low, high)
        if not np.isfinite(values).all():
            raise InputError(f"{self.column} has an infinite value. Give clip=(low, high).")
        return self._tally(grid, selected, grid.flat(grid.spread(name, values)))

    def _points(self, grid: Grid, selected: Bools, low: float, high: float) -> Array:
        """What a record in each bin adds. A wide bin will do only if the clip gives all of it one value."""
        name = self.column.name
        axis = grid.axis(name)
        if axis.points is not None and axis.fine is None:
            return axis.points
        least, most = np.clip(axis.extremes, low, high)
        wide = (least < most) & (True if axis.fine is None else ~axis.fine)
        if (grid.flat(grid.spread(name, wide)) & selected).any():
            if axis.fine is None or not axis.fine.any():
                raise InputError(
                    f"it needs each value of {name!r}, but the release never summed that, so it is held "
                    "only in wide bins. Ask for counts in those bins, or give the attribute as a range."
                )
            start, stop = axis.extremes[0][axis.fine][0], axis.extremes[1][axis.fine][-1]
            raise InputError(
                f"it needs the values of {name!r} from {least[wide][0]:g} to {most[wide][0]:g}, which the "
                f"release's sums clipped away. Give a clip= inside theirs, from {start:g} to {stop:g}."
            )
        return least if axis.points is None else axis.points

    def uses(self) -> Iterator[Use]:
        yield from super().uses()
        yield (
            self.column if self.column.steps else Summed(self.column.name, *(self.clip or (-np.inf, np.inf)))
        )

    def __repr__(self) -> str:
        return self._text(self.column, clip=self.clip, by=list(self.keys) or None)


class Sum(_OfValues, LinearQuery):
    """The sum of a numeric column, each value first clipped to `clip`; one for each group of `by`."""

    def linear_map(self, grid: Grid) -> tuple[sparse.csc_array, Axes]:
        return self._sum(grid)


class Mean(_OfValues):
    """The mean of a numeric column, each value first clipped to `clip`; one for each group of `by`."""

    def form(self, grid: Grid) -> Form:
        return Form(*self._sum(grid), self._tally(grid, self._selected(grid))[0])

    def evaluate(self, counts: Counts) -> Table:
        form = self.form(counts.grid)
        both = project(counts, form.stacked).reshape(-1, 2, *shape_of(form.axes))
        return Table(both[:, 0], form.axes).apply(np.divide, Table(both[:, 1], form.axes))


@dataclass(frozen=True, eq=False, repr=False)
class Linear(LinearQuery):
    """A weighted sum of the counts. `weights` has the domain's shape or labels, or stacks several."""

    weights: PerCell

    def __post_init__(self) -> None:
        object.__setattr__(self, "weights", freeze("weights", self.weights))
        if not np.isfinite(self.weights).all():
            raise InputError("weights holds NaN or infinity; give finite numbers.")

    def linear_map(self, grid: Grid) -> tuple[sparse.csc_array, Axes]:
        weights = self.weights
        plain = isinstance(weights, np.ndarray)
        stacked = plain and weights.shape != grid.shape and weights.shape[1:] in (grid.shape, (grid.size,))
        if not (stacked or (plain and weights.shape == (grid.size,))):
            weights = align("weights", weights, grid.labels, spread=True)
        rows = np.reshape(weights, (-1, grid.size)) * grid.possible
        return sparse.csc_array(rows), (pd.RangeIndex(len(rows), name="row"),) if stacked else ()

    def __repr__(self) -> str:
        return f"Linear({show(np.asarray(self.weights))})"
