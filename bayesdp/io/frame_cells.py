"""Where each row of a frame stands in its table."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from bayesdp.arrays import Axes, Bools, Floats, Ints, describe_entry, positions, shape_of
from bayesdp.domain import Domain
from bayesdp.errors import InputError, show
from bayesdp.grid import Grid
from bayesdp.io.rows import Coded, Rows
from bayesdp.queries import Histogram


@dataclass(frozen=True, eq=False)
class Cells:
    """A table's axes, and each row's flat place in it. An entry is `needed` unless it is impossible."""

    axes: Axes
    keys: list[Coded]
    places: Ints
    present: Bools
    needed: Bools | bool = True

    @staticmethod
    def of(rows: Rows, keys: Mapping[str, Coded]) -> "Cells":
        axes = tuple(column.labels.rename(name) for name, column in keys.items())
        first, *others = keys.values()
        places = first.codes.astype(np.int64)
        for column in others:
            places *= len(column.labels)
            places += column.codes
        present = np.zeros(math.prod(shape_of(axes)), dtype=bool)
        present[places] = True
        if np.count_nonzero(present) < len(places):
            second = int(pd.Index(places).duplicated().argmax())
            raise InputError(
                f"{rows.row(second)} repeats the cell of {rows.row(int((places == places[second]).argmax()))}"
                f": there are two values{describe_entry(axes, places[second])}. Keep one, or add the column "
                "that tells them apart."
            )
        return Cells(axes, list(keys.values()), places, present)

    def laid_out(self, values: Floats, elsewhere: Floats | float = np.nan) -> Floats:
        table = np.full(shape_of(self.axes), elsewhere)
        table.reshape(-1)[self.places] = values
        return table


def cells_in(domain: Domain, rows: Rows, columns: dict[str, Coded]) -> Cells:
    implied = [name for name in columns if domain.source(name) != name and domain.source(name) in columns]
    query = Histogram(*(name for name in columns if name not in implied))
    matrix, axes = query.linear_map(Grid(domain, [query], domain.size))
    labels = {axis.name: axis for axis in axes} | {n: domain.groupings[n].attribute.index for n in implied}
    keys = {}
    for name, axis in labels.items():
        column, first = columns[name], columns[name].first_rows
        places = np.zeros(len(first), np.int64)
        try:
            places[first >= 0] = positions("it", axis.rename(name), column.labels[first >= 0])
        except InputError as error:
            strange = (
                row for row in np.sort(first[first >= 0]) if column.labels[column.codes[row]] not in axis
            )
            raise InputError(f"{rows.row(next(strange, 0))}: {error}") from None
        keys[name] = Coded(places[column.codes], axis)
    for name in implied:
        grouping, stated = domain.groupings[name], keys.pop(name)
        if (wrong := grouping.codes[keys[grouping.source].codes] != stated.codes).any():
            raise InputError(
                f"{rows.place(name, int(wrong.argmax()))} is not the group that the domain gives that "
                f"{grouping.source}. Correct one of them."
            )
    return replace(Cells.of(rows, keys), needed=matrix.sum(axis=1) > 0)


def row_at_fault(rows: Rows, cells: Cells, message: str) -> str:
    """The row of the cell that a message names, if it names one."""
    named = message.partition("the result at ")[2]
    fits = np.full(len(cells.places), bool(named))
    for axis, column in zip(cells.axes, cells.keys, strict=True) if named else ():
        texts = [f"{axis.name}={show(label)}" for label in axis]
        fits &= np.array([f"{text}, " in named or f"{text} is " in named for text in texts])[column.codes]
    return f"{rows.row(int(fits.argmax()))}: " if fits.sum() == 1 else ""
