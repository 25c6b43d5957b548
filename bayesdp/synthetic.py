"""Synthetic records, from the cells that they are in."""

from typing import Any

import numpy as np
import pandas as pd

from bayesdp.arrays import Ints
from bayesdp.domain import Ordered
from bayesdp.errors import TooLargeError
from bayesdp.grid import Grid

MAX_SYNTHETIC_ROWS = 10**8


def check_rows(counts: Ints) -> Ints:
    if counts.sum() > MAX_SYNTHETIC_ROWS:
        raise TooLargeError(
            f"This data set has {counts.sum():,} records; the limit is {MAX_SYNTHETIC_ROWS:,}. "
            "Use its counts, from posterior.ask(Histogram(...)).draws or most_likely."
        )
    return counts


def synthetic_frame(grid: Grid, counts: Ints) -> pd.DataFrame:
    """A row for each record of a flat table."""
    cells = np.arange(grid.size).repeat(check_rows(counts))
    return pd.DataFrame(record_columns(grid, cells), index=pd.RangeIndex(len(cells)))


def record_columns(grid: Grid, cells: Ints) -> dict[str, Any]:
    """Each attribute's and grouping's label in each of these cells."""
    columns = {}
    places = {name: (grid.along(name, np.arange(len(a.values))), a.labels) for name, a in grid.axes.items()}
    for name in grid.domain.groupings:
        labels = grid.axis(name).labels
        places[name] = grid.spread(name, np.arange(len(labels)), strict=False), labels
    for name, (place, labels) in places.items():
        codes = grid.flat(place)[cells]
        ranked = isinstance(grid.domain[name], Ordered) and pd.api.types.is_string_dtype(labels.dtype)
        columns[name] = (
            pd.Categorical.from_codes(codes, labels, ordered=True) if ranked else labels.take(codes)
        )
    return columns
