"""Queries as rows of weights from 0 to 1, one weight for each cell."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesdp.arrays import Array, Axes, Bools, Floats, Ints, describe_entry
from bayesdp.errors import InputError, show
from bayesdp.grid import Grid
from bayesdp.queries import Cdf, Condition, Count, Linear, Mean, Query, Sum
from bayesdp.queries.base import Combined

# A batch of rows stays in the processor's cache between its check and its product.
_BATCH_VALUES = 2**16
_ONE_AS_BITS = np.float64(1).view(np.uint64)


def as_linear(query: object) -> Any:
    """The linear query whose population share is meant. Plain weights pass through."""
    if isinstance(query, Condition):
        return Count(query)
    if isinstance(query, Mean) and query.where is None and not query.keys:
        return Sum(query.column, clip=query.clip)
    if isinstance(query, Cdf) and query.where is None:
        return Cdf(query.keys[0], normalize=False)
    if isinstance(query, Combined) and query.symbol == "/" and isinstance(query.right, Count):
        is_count = isinstance(query.left, Query) and as_linear(query.left) is query.left
        return query.left if is_count and query.right.where is None else query
    return query


@dataclass(frozen=True, eq=False)
class Weights:
    """`matrix` is (queries, cells), dense or sparse. It may be the caller's own, and is unchecked."""

    matrix: Any
    axes: Axes
    grid: Grid

    @staticmethod
    def of(query: Any, grid: Grid) -> "Weights":
        given = query.weights if isinstance(query, Linear) else query
        if sparse.issparse(given):
            if given.shape[1:] != (grid.size,):
                raise InputError(f"the weights have shape {given.shape}; give (queries, {grid.size}).")
            return Weights._sparse(given, (pd.RangeIndex(given.shape[0], name="row"),), grid)
        is_plain = type(given) is np.ndarray and given.dtype.kind in "biuf"
        if is_plain and given.shape != grid.shape and given.shape[1:] in (grid.shape, (grid.size,)):
            return Weights(given.reshape(-1, grid.size), (pd.RangeIndex(len(given), name="row"),), grid)
        if isinstance(query, str) or query is None or callable(query):
            raise InputError(f"the query is {show(query)}; give one such as Count(condition), or weights.")
        if isinstance(query, list | tuple) and any(isinstance(part, Query | Condition) for part in query):
            parts = [sparse.csr_array(Weights.of(as_linear(part), grid).matrix) for part in query]
            return Weights.of(sparse.vstack(parts), grid)
        linear = query if isinstance(query, Query) else Linear(query)
        grid.check_resolves(linear)
        if (mapped := linear.linear_map(grid)) is None:
            raise InputError(
                f"{linear} is not the average of a weight for each record. Give a Count, a Histogram, the "
                "Mean of a column that lies in [0, 1], or Linear(weights). Join conditions with | or &."
            )
        return Weights._sparse(*mapped, grid)

    @staticmethod
    def _sparse(matrix: Any, axes: Axes, grid: Grid) -> "Weights":
        rows = sparse.csr_array(matrix, dtype=np.float64, copy=True)
        rows.sum_duplicates()
        return Weights(rows, axes, grid)

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    @property
    def _batch(self) -> int:
        return max(_BATCH_VALUES // self.grid.size, 1)

    def check(self) -> None:
        """Refuse a weight outside [0, 1]."""
        self.masses(np.zeros(self.grid.size))

    def masses(self, of_cells: Floats) -> Floats:
        """Check the weights, and multiply them by `of_cells`, which is (cells,) or (cells, columns)."""
        if sparse.issparse(self.matrix):
            if not _in_range(self.matrix.data):
                self._refuse(self.matrix, 0)
            return np.asarray(self.matrix @ of_cells)
        out, size = np.empty((len(self), *of_cells.shape[1:])), self._batch
        for start in range(0, len(self), size):
            rows = self.matrix[start : start + size].astype(np.float64, copy=False)
            if not _in_range(rows):
                self._refuse(rows, start)
            np.dot(rows, of_cells, out=out[start : start + size])
        return out

    def _refuse(self, rows: Any, start: int) -> None:
        entries = sparse.coo_array(rows)
        if (bad := ~((entries.data >= 0) & (entries.data <= 1))).any():
            first = int(bad.argmax())
            cell = describe_entry(self.grid.labels, entries.col[first])
            raise InputError(
                f"the query{describe_entry(self.axes, start + int(entries.row[first]))} gives the weight "
                f"{show(entries.data[first])} to the cell{cell}; every weight must be from 0 to 1. "
                "Rescale it, as in Mean(col('age').map(lambda age: age / 99))."
            )

    def row(self, index: int) -> Floats:
        return _dense(self.matrix[[index]]).reshape(-1)

    def batches(self, chosen: Ints) -> Iterator[tuple[Ints, Floats]]:
        """The chosen rows, dense, a few at a time with their places."""
        for start in range(0, len(chosen), self._batch):
            places = chosen[start : start + self._batch]
            yield places, _dense(self.matrix[places])

    def ranges(self) -> Floats:
        rows = self.matrix[:, np.flatnonzero(self.grid.possible)]
        return (_dense(rows.max(axis=1)) - _dense(rows.min(axis=1))).reshape(-1)

    def counting(self) -> Bools:
        """Which queries weigh every possible cell by 0 or 1."""
        rows = self.matrix
        fractional = (rows != 0).astype(np.int8) - (rows == 1).astype(np.int8)
        return np.asarray(fractional @ self.grid.possible.astype(np.float64) == 0)

    def beta_masses(self, alpha: Floats) -> tuple[Floats, Floats]:
        """The concentration inside each query, and outside it."""
        inside = self.masses(alpha)
        outside = alpha.sum() - inside
        for places, rows in self.batches(np.flatnonzero(outside < 1e-4 * alpha.sum())):
            outside[places] = (1 - rows) @ alpha  # the subtraction had lost digits
        return inside, outside


def _dense(values: Any) -> Floats:
    return np.asarray(values.toarray() if sparse.issparse(values) else values, dtype=np.float64)


def _in_range(values: Array) -> bool:
    """In one pass: as whole numbers, the bits of NaN and of negative floats, even -0.0, are above 1's."""
    return bool(values.view(np.uint64).max(initial=0) <= _ONE_AS_BITS)
