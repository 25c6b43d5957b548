"""Queries about the order of a column's values."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bayesdp.arrays import Array, Axes, Table, freeze
from bayesdp.axis import Use
from bayesdp.errors import InputError, TooLargeError, flag, show, show_some
from bayesdp.grid import Grid, is_quantity
from bayesdp.queries.base import Counts, project
from bayesdp.queries.columns import Column, listed
from bayesdp.queries.comparisons import Comparison
from bayesdp.queries.conditions import Condition
from bayesdp.queries.forms import Form
from bayesdp.queries.statistics import Statistic, grouping

MAX_CDF_WEIGHTS = 2**25
_QUANTILE_BATCH = 4096


class _InOrder(Statistic):
    def _sorted_histogram(self, grid: Grid) -> tuple[sparse.csr_array, pd.Index]:
        matrix, (labels,) = self._tally(grid, self._selected(grid))
        if is_quantity(labels):
            order = labels.argsort()
            return matrix.tocsr()[order], labels[order]
        if not self.keys[0].key(grid, self._selected(grid)).ordered:
            raise InputError(f"{self.keys[0]} has plain labels. Declare the attribute as Ordered([...]).")
        return matrix.tocsr(), labels


def _check_weights(rows: int, cells: int) -> None:
    if rows * max(cells, rows) > MAX_CDF_WEIGHTS:
        raise TooLargeError(
            f"{rows:,} thresholds over {cells:,} cells make more than {MAX_CDF_WEIGHTS:,} weights. "
            "Use a coarser domain."
        )


class Cdf(_InOrder):
    """The share of records at or below each value, lowest first; with `normalize=False`, their number."""

    normalize: bool

    def __init__(
        self, column: str | Column, where: Condition | None = None, *, normalize: bool = True
    ) -> None:
        self._set([column], where, normalize=flag("normalize", normalize))

    def linear_map(self, grid: Grid) -> tuple[sparse.csc_array, Axes] | None:
        form = None if self.normalize else self.form(grid)
        return None if form is None else (form.matrix, form.axes)

    def form(self, grid: Grid) -> Form:
        matrix, labels = self._sorted_histogram(grid)
        _check_weights(len(labels), matrix.nnz)
        running = sparse.csr_array(np.tri(len(labels), dtype=np.int8)) @ matrix
        totals = running[np.full(len(labels), len(labels) - 1)].tocsc() if self.normalize else None
        return Form(running.tocsc(), (labels,), totals)

    def evaluate(self, counts: Counts) -> Table:
        matrix, labels = self._sorted_histogram(counts.grid)
        running = project(counts, matrix.tocsc()).cumsum(axis=1)
        table = Table(running, (labels,))
        return table.apply(np.divide, Table(running[:, -1])) if self.normalize else table

    def __repr__(self) -> str:
        return self._text(*self.keys, normalize=None if self.normalize else False)


class Quantile(_InOrder):
    """The lowest value that some record has, with at least the share `q` of records at or below it.

    With `candidates`, it is rounded up to one of them. A mechanism that releases a quantile chooses among
    those, or else among the column's values or bins.
    With `count_ties` it scores a candidate by the records at or below it, and so is right where many share
    one value.
    """

    q: Array
    candidates: tuple[Any, ...] | None
    count_ties: bool

    def __init__(
        self,
        column: str | Column,
        q: float | Sequence[float],
        where: Condition | None = None,
        *,
        candidates: Iterable[Any] | None = None,
        count_ties: bool = False,
    ) -> None:
        shares = np.asarray(freeze("q", q))
        if shares.ndim > 1 or not shares.size or not ((shares >= 0) & (shares <= 1)).all():
            raise InputError(f"q is {show(q)}; give a number from 0 to 1, or a list of them.")
        if candidates is not None:
            candidates = listed("candidates", candidates)
            if not candidates or len(set(candidates)) < len(candidates):
                raise InputError(f"candidates is {show(candidates)}; give at least one, and each once.")
        self._set([column], where, q=shares, candidates=candidates, count_ties=flag("count_ties", count_ties))

    def uses(self) -> Iterator[Use]:
        if self.candidates is None:
            yield from super().uses()
            return
        for candidate in self.candidates:
            yield from (Comparison(self.keys[0], symbol, candidate) for symbol in "<>")
        yield from () if self.where is None else self.where.uses()

    def imbalances(self, grid: Grid) -> tuple[sparse.csc_array, Axes]:
        """For each candidate, (1 - q) times the records below it, less q times those above.

        With `count_ties`, those at it count for 1/2 - q, and a second set of rows holds half their number.
        """
        column, q, selected = self.keys[0], float(self.q), self._selected(grid)
        if self.candidates is None:
            matrix, labels = self._sorted_histogram(grid)
            _check_weights(len(labels), matrix.nnz)
            below = sparse.csr_array(np.tri(len(labels), k=-1))
            sides = [below @ matrix, below.T @ matrix]
        else:
            _check_weights(len(self.candidates), int(selected.sum()))
            labels = pd.Index(self.candidates, name=column.title or column.name, tupleize_cols=False)
            tests = ([column < c for c in self.candidates], [column > c for c in self.candidates])
            masks = (np.stack([selected & grid.flat(test.mask(grid)) for test in side]) for side in tests)
            sides = [sparse.csr_array(mask, dtype=np.float64) for mask in masks]
        rows = (1 - q) * sides[0] - q * sides[1]
        if self.count_ties:
            at = sparse.csr_array(np.tile(selected, (len(labels), 1)), dtype=np.float64) - sides[0] - sides[1]
            rows = sparse.vstack([rows + (0.5 - q) * at, at / 2])
        return rows.tocsc(), (labels,)

    def _rounded_up(self, grid: Grid) -> tuple[sparse.csr_array, pd.Index]:
        """The histogram of the lowest candidate at or above each record, or else the highest."""
        assert self.candidates is not None
        column, labels = self.keys[0], pd.Index(self.candidates, tupleize_cols=False)
        labels, key = self._numeric(labels).sort_values(), column.key(grid)
        ends, values = labels.to_numpy()[:-1], key.numbers()
        if ends.dtype.kind != values.dtype.kind:  # numpy would round whole numbers past 2**53
            ends, values = ends.astype(object), values.astype(object)
        rows = grid.spread(column.name, ends.searchsorted(values)[key.codes])
        return grouping(grid.flat(rows), len(labels), self._selected(grid) * 1).tocsr(), labels

    def _numeric(self, labels: pd.Index) -> pd.Index:
        if labels.dtype.kind not in "biuf":
            raise InputError(
                f"{self.keys[0]} is not numeric: it is asked at {show_some(labels)}. Ask for its Cdf, or "
                ".map its labels to numbers."
            )
        return labels

    def evaluate(self, counts: Counts) -> Table:
        matrix, labels = (self._sorted_histogram if self.candidates is None else self._rounded_up)(
            counts.grid
        )
        self._numeric(labels)
        # Find each draw's batch of values first, so that draws x values is never held.
        batch = np.arange(len(labels)) // _QUANTILE_BATCH
        batches = grouping(batch, batch[-1] + 1, np.ones_like(batch))
        running = project(counts, (batches @ matrix).tocsc()).cumsum(axis=1)
        # The slack keeps 0.07 * 100 from landing just above 7.
        targets = np.maximum(running[:, -1:] * self.q.reshape(-1) * (1 - 1e-13), 1e-300)
        holders = np.stack([(running < target[:, None]).sum(axis=1) for target in targets.T], axis=1)
        values = np.full(targets.shape, np.nan)
        for holder in np.unique(holders[running[:, -1] > 0]):
            start = holder * _QUANTILE_BATCH
            within = project(counts, matrix[start : start + _QUANTILE_BATCH].tocsc()).cumsum(axis=1)
            within += running[:, holder - 1, None] if holder else 0
            for column, target in enumerate(targets.T):
                held = holders[:, column] == holder
                places = (within[held, :-1] < target[held, None]).sum(axis=1)
                values[held, column] = np.asarray(labels)[start + places]
        return Table(values, (pd.Index(self.q, name="q"),)) if self.q.ndim else Table(values[:, 0])

    def __repr__(self) -> str:
        candidates = self.candidates and show(list(self.candidates))
        return self._text(*self.keys, show(self.q), candidates=candidates, count_ties=self.count_ties or None)
