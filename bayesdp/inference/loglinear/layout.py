"""The release on a table that has one level for each class of values that its results tell apart."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from bayesdp.arrays import Array, Bools, Floats, Ints, column_fingerprints
from bayesdp.inference.loglinear.tree import Scope
from bayesdp.release import Release


@dataclass(frozen=True, eq=False)
class Classes:
    """An attribute's values, as runs of `sizes` in the layout's order."""

    name: str
    ordered: bool
    sizes: Ints
    # How much each value weighs before any effect, about 1 on average.
    weights: Floats

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def firsts(self) -> Ints:
        return np.cumsum(self.sizes) - self.sizes


class Layout:
    """`cells` holds the grid's cell at each place of the whole table; `shape` is that of the merged one.

    `cliques` are the largest sets of axes that an observation crosses. `factors` adds the axes on which the
    impossible cells depend. `rows` gives every observation's rows, and last the total, from their margins.
    """

    def __init__(self, release: Release) -> None:
        self.grid = grid = release.grid
        names = sorted(grid.axes, key=lambda name: (-len(grid.axes[name].values), name))
        cells = np.arange(grid.size).reshape(grid.shape).transpose([list(grid.axes).index(n) for n in names])
        names = [name for name in names if len(grid.axes[name].values) > 1]
        self.cells: Ints = cells.reshape(cells.shape[: len(names)])
        matrices = [*(m.matrix for m in release.measurements), sparse.csc_array(1.0 * grid.possible[None])]
        prints = column_fingerprints(sparse.vstack(matrices, format="csc"))
        self.axes = [self._merge(place, name, prints) for place, name in enumerate(names)]
        merged = np.asarray(self.cells[np.ix_(*(axis.firsts for axis in self.axes))])
        self.shape = merged.shape
        self.possible: Bools = np.asarray(grid.possible[merged])
        self.scopes = scopes = [
            _scope(column_fingerprints(matrix)[merged], self.possible) for matrix in matrices
        ]
        self.cliques = _largest(scopes)
        self._limited = _scope(self.possible, np.ones_like(self.possible))
        self.factors = self.cliques + [self._limited] * (_holder(self._limited, self.cliques) is None)
        stand_ins = [
            self.margin(np.where(self.possible, merged, -1), scope, np.max) for scope in self.factors
        ]
        self.starts: Ints = np.cumsum([0, *(cells.size for cells in stand_ins)])
        blocks = []
        for matrix, scope in zip(matrices, scopes, strict=True):
            host = _holder(scope, self.cliques) or 0
            block = matrix[:, stand_ins[host].reshape(-1)].tocsr()
            block.data = block.data * (stand_ins[host].reshape(-1)[block.indices] >= 0)
            parts = block.data.astype(np.float64), block.indices + self.starts[host], block.indptr
            blocks.append(sparse.csr_array(parts, shape=(block.shape[0], self.starts[-1])))
        self.rows = sparse.vstack(blocks, format="csr")

    def _merge(self, place: int, name: str, prints: Array) -> Classes:
        axis = self.grid.axes[name]
        slices = np.moveaxis(prints[self.cells], place, 0).reshape(len(axis.values), -1)
        salts = np.random.default_rng(0).integers(2**63, size=slices.shape[1], dtype=np.uint64) | np.uint64(1)
        marks, order = slices @ salts, np.argsort(axis.rank)
        if not axis.ordered:  # labels merge wherever they stand
            _, first, which = np.unique(marks[order], return_index=True, return_inverse=True)
            order = order[np.argsort(first[which], kind="stable")]
        self.cells, changes = self.cells.take(order, place), np.flatnonzero(np.diff(marks[order])) + 1
        # Bins of numbers count alike: they are narrow where values are expected, or may pile up.
        weights = np.ones(len(order)) if axis.weights is None or axis.ordered else axis.weights[order]
        return Classes(name, axis.ordered, np.diff([0, *changes, len(order)]), weights / weights.mean())

    @staticmethod
    def margin(table: Array, scope: Scope, reduce: Callable[..., Array] = np.sum) -> Array:
        others = tuple(axis for axis in range(table.ndim) if axis not in scope)
        return np.asarray(reduce(table, axis=others, keepdims=True))

    def factor_shape(self, scope: Scope) -> list[int]:
        return [length if axis in scope else 1 for axis, length in enumerate(self.shape)]

    def shares(self, margins: Floats, axis: int) -> Floats:
        """Each class's share along an axis, from the factors' margins."""
        if (host := _holder((axis,), self.factors)) is None:
            return np.ones(1)
        table = margins[self.starts[host] : self.starts[host + 1]].reshape(
            self.factor_shape(self.factors[host])
        )
        return np.asarray(self.margin(table, (axis,)).reshape(-1) / table.sum())

    @cached_property
    def offsets(self) -> Floats:
        """The potentials that hold before any effect: a class weighs as its values do, or else nothing."""
        tables = [np.zeros(self.factor_shape(scope)) for scope in self.factors]
        for place, axis in enumerate(self.axes):
            if (host := _holder((place,), self.factors)) is not None:
                weights = np.add.reduceat(axis.weights, axis.firsts)
                tables[host] += np.log(weights / weights.mean()).reshape(self.factor_shape((place,)))
        host = _holder(self._limited, self.factors) or 0
        tables[host] += np.where(self.margin(self.possible, self._limited, np.max), 0, -np.inf)
        return np.concatenate([table.reshape(-1) for table in tables])


def _scope(prints: Array, possible: Bools) -> Scope:
    """Axes that are enough to tell the possible cells' marks apart."""
    scope, marks = [], np.asarray(prints).astype(np.uint64)
    for axis in range(marks.ndim):
        highest = np.where(possible, marks, 0).max(axis=axis, keepdims=True)
        if ((marks == highest) | ~possible).all():
            marks, possible = highest, np.asarray(possible.any(axis=axis, keepdims=True))
        else:
            scope.append(axis)
    return tuple(scope)


def _holder(scope: Scope, factors: list[Scope]) -> int | None:
    return next((index for index, factor in enumerate(factors) if set(scope) <= set(factor)), None)


def _largest(scopes: list[Scope]) -> list[Scope]:
    kept: list[Scope] = []
    for scope in sorted(set(scopes), key=lambda scope: (-len(scope), scope)):
        kept += [scope] * (_holder(scope, kept) is None)
    return kept
