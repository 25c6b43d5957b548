"""Draws of any linear map of the table, made by going down the tree only as far as the map needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import sparse

from bayesdp.arrays import Array, Floats, Ints, column_fingerprints, ranges_joined
from bayesdp.grid import Grid
from bayesdp.inference.compiled import in_parallel
from bayesdp.inference.nested.blocks import Block
from bayesdp.inference.nested.evidence import Evidence
from bayesdp.inference.nested.kernels.downward import States
from bayesdp.inference.nested.rates import Rates
from bayesdp.inference.nested.raw import RawEstimates
from bayesdp.inference.nested.splits import Splits
from bayesdp.inference.nested.streams import Streams, Use
from bayesdp.inference.nested.tree import Tree
from bayesdp.inference.nested.uninformed import UninformedShares
from bayesdp.posterior import About

_VALUES_PER_TASK, _TASKS_AT_ONCE = 2**19, 16


class Source(Protocol):
    """Draws of the counts that results inform."""

    @property
    def blocks(self) -> dict[int, Block]: ...

    def draw(self, first: int, counts: Ints | None, given: States, *, keep: bool) -> tuple[Ints, States]: ...


@dataclass(frozen=True, eq=False)
class NestedDraws:
    grid: Grid
    tree: Tree
    splits: Splits
    source: Source
    size: int
    replica_size: int
    key: int
    evidence: Evidence
    rates: Rates | None

    def counts(self, about: About) -> "Walk":
        return Walk(self, about == "population", self.size)

    def replicas(self, about: About) -> tuple["Walk", "Walk", "Walk"]:
        first = Walk(self, about == "population", self.replica_size, variant=1)
        all_measured = self.tree.informed[self.tree.size > 1].all() and not self.slack.any()
        second = first if all_measured else replace(first, variant=2, refilled=True)
        return first, second, replace(first, variant=3, from_prior=True)

    @cached_property
    def slack(self) -> Floats:
        """How far suppressed cells could move each node's count, either way."""
        return RawEstimates.of(self.tree, self.evidence).slack

    def table(self, draw: int) -> Ints:
        walk = Walk(self, False, draw + 1, last_only=True)
        return walk.project(sparse.eye_array(self.grid.size, dtype=np.int64, format="csc")).reshape(-1)


class _Visit(NamedTuple):
    node: int
    records: Ints
    given: States
    # n times the node's share of the population, if it is asked about.
    expected: Floats | None
    unrevealed: Ints | None
    # The node's place in the block that is being walked, and its row in the source.
    member: int = 0
    row: int = 0
    # What a `refilled` walk adds to the node's count.
    refill: Floats | float = 0.0


@dataclass(frozen=True, eq=False)
class Walk:
    """The `Counts` of a fit. `variant` picks the randomness of splits that no result informs."""

    fit: NestedDraws
    population: bool
    size: int
    variant: int = 0
    from_prior: bool = False
    # Whether suppressed cells are made fuller or emptier, as another prior might have them.
    refilled: bool = False
    last_only: bool = False

    @property
    def grid(self) -> Grid:
        return self.fit.grid

    @property
    def draws(self) -> int:
        return 1 if self.last_only else self.size

    @property
    def _by_rates(self) -> bool:
        return self.population and self.fit.rates is not None and not self.from_prior

    @cached_property
    def _streams(self) -> Streams:
        return Streams(self.fit.key, self.variant)

    @cached_property
    def _uninformed(self) -> UninformedShares:
        return UninformedShares(self.fit.tree, self.fit.splits.shapes, self._streams, self.size)

    def project(self, matrix: sparse.csc_array) -> Array:
        tree = self.fit.tree
        if self._by_rates:  # rates become shares only once their sum is known
            matrix = sparse.vstack([matrix, np.ones((1, matrix.shape[1]))], format="csc")
        columns = column_fingerprints(matrix)[tree.cells]
        changes = np.cumsum(np.append(False, columns[1:] != columns[:-1]))

        def is_mixed(node: int) -> bool:
            first = tree.first_cell[node]
            return bool(
                changes[first + tree.size[node] - 1] > changes[first]
                or (self._by_rates and tree.informed[node])
            )

        def advance(visit: _Visit) -> tuple[list[tuple[Any, Array]], list[_Visit]]:
            finished, pending = self._descend(visit, is_mixed)
            finished = [end for end in finished if columns[tree.first_cell[end.node]]]
            cells = tree.cells[tree.first_cell[[end.node for end in finished]]]
            return _additions(matrix, cells, [self._value(end) for end in finished]), pending

        whole = not self.population and matrix.dtype.kind in "iub"
        out, stack = (
            np.zeros((matrix.shape[0], self.draws), np.int64 if whole else np.float64),
            [root := self._root()],
        )
        while stack:
            batch, stack = stack[-_TASKS_AT_ONCE:], stack[:-_TASKS_AT_ONCE]
            for additions, pending in in_parallel(advance, batch):
                for rows, values in additions:
                    out[rows] += values
                stack += pending
        if self._by_rates:
            out = np.multiply(out[:-1], root.records / out[-1], out=out[:-1])
        return out.T

    def _value(self, visit: _Visit) -> Array:
        value = visit.records if visit.unrevealed is None else visit.records + visit.unrevealed
        amount = value if visit.expected is None else visit.expected
        if self.refilled:
            amount = np.maximum(amount + visit.refill, 0).astype(np.promote_types(amount.dtype, np.int64))
        return amount[-1:] if self.last_only else amount

    def _root(self) -> _Visit:
        fit = self.fit
        states = fit.splits.shapes.shape[1] if fit.rates is None else fit.rates.states
        given = (self._streams(Use.ROOT_STATE).random(self.size) * states).astype(np.int8)
        count = fit.source.draw(0, None, given, keep=self.size == fit.size)[0][0].astype(np.int64)
        total = (
            count if fit.evidence.unrevealed_of is None else np.full(self.size, fit.evidence.unrevealed_of)
        )
        if self.from_prior:
            low, high = fit.evidence.total_range or (0, 10 * (total.max() + 1))
            count = total = self._streams(Use.PRIOR_TOTAL).integers(low, high + 1, self.size)
        unrevealed = None if fit.evidence.unrevealed_of is None or self.from_prior else total - count
        expected = total.astype(np.float64) if self.population else None
        free = self.refilled and fit.evidence.low[0] < fit.evidence.high[0]
        refill = fit.slack[0] * self._streams(Use.REFILL, 0).uniform(-1, 1, self.size) if free else 0.0
        return _Visit(0, count, given, expected, unrevealed, refill=refill)

    def _refills(self, visit: _Visit, children: tuple[int, int]) -> Sequence[Any]:
        """Pass a node's refill on to its suppressed cells, and move more from one child's to the other's."""
        left, right = self.fit.slack[list(children)] if self.refilled else (0, 0)
        if not left + right:
            return 0.0, 0.0
        moved = min(left, right) * self._streams(Use.REFILL, visit.node + 1).uniform(-1, 1, self.size)
        return visit.refill * left / (left + right) + moved, visit.refill * right / (left + right) - moved

    def _descend(self, start: _Visit, is_mixed: Callable[[int], bool]) -> tuple[list[_Visit], list[_Visit]]:
        """Go down through one block. Returns the nodes that need no splitting, and those left for later."""
        fit, tree = self.fit, self.fit.tree
        finished, pending, stack = [], [], [start]
        if tree.informed[start.node] and not self.from_prior and is_mixed(start.node):
            block = fit.source.blocks[start.row]
            counts, given = fit.source.draw(
                start.row, start.records if start.row else None, start.given, keep=self.size == fit.size
            )
        while stack:
            visit = stack.pop()
            informed = tree.informed[visit.node] and not self.from_prior
            if not is_mixed(visit.node):
                finished.append(visit)
            elif informed and block.local[visit.member, 0] >= 0:
                stack += self._informed_children(visit, block, counts, given)
            elif informed or len(finished) + len(stack) > min(_VALUES_PER_TASK // self.size, 64) + 1:
                # A copy, or a waiting node would keep its whole block's draws alive.
                pending.append(
                    visit._replace(records=visit.records.astype(np.int64), given=visit.given.copy(), member=0)
                )
            else:
                stack += self._uninformed_children(visit)
        return finished, pending

    def _informed_children(self, visit: _Visit, block: Block, counts: Ints, given: States) -> list[_Visit]:
        fit, members = self.fit, block.local[visit.member].tolist()
        nodes, state = (visit.node + 1, int(fit.tree.right[visit.node])), given[members[0]]
        expected: Sequence[Any] = (None, None)
        unrevealed: Sequence[Any] = (None, None)
        if self._by_rates and fit.rates:
            expected = [
                None
                if fit.tree.informed[node]
                else fit.rates.draw(
                    node, counts[member].astype(np.int64), state, self._streams(Use.RATE, node)
                )
                for node, member in zip(nodes, members, strict=True)
            ]
        elif visit.expected is not None or visit.unrevealed is not None:
            shapes = (fit.splits.shapes[n, state] + counts[m] for n, m in zip(nodes, members, strict=True))
            share = self._streams(Use.INFORMED_SHARE, visit.node).beta(*shapes)
            expected = _scaled(visit.expected, share)
            if visit.unrevealed is not None:
                unrevealed = _sampled(visit.unrevealed, share, self._streams(Use.UNREVEALED, visit.node))
        rows, refills = block.members[members].tolist(), self._refills(visit, nodes)
        return [
            _Visit(nodes[i], counts[member], state, expected[i], unrevealed[i], member, rows[i], refills[i])
            for i, member in enumerate(members)
        ]

    def _uninformed_children(self, visit: _Visit) -> list[_Visit]:
        share = self._uninformed.of(visit.node)
        count = visit.records if visit.unrevealed is None else visit.records + visit.unrevealed
        counts = (
            (count, count)
            if self.population
            else _sampled(count, share, self._streams(Use.COUNT, visit.node))
        )
        nodes, expected = (
            (visit.node + 1, int(self.fit.tree.right[visit.node])),
            _scaled(visit.expected, share),
        )
        return [_Visit(nodes[side], counts[side], visit.given, expected[side], None) for side in range(2)]


def _scaled(amount: Floats | None, share: Floats) -> Sequence[Any]:
    return (None, None) if amount is None else (amount * share, amount * (1 - share))


def _sampled(count: Ints, share: Floats, rng: np.random.Generator) -> Sequence[Any]:
    return (left := rng.binomial(count, share)), count - left


def _additions(matrix: sparse.csc_array, cells: Ints, values: list[Array]) -> list[tuple[Any, Array]]:
    """What these cells' columns, times their values, add to which rows."""
    starts, lengths = matrix.indptr[cells], matrix.indptr[cells + 1] - matrix.indptr[cells]
    places = ranges_joined(starts, lengths)
    rows, weights, owners = (
        matrix.indices[places],
        matrix.data[places],
        np.repeat(np.arange(len(cells)), lengths),
    )
    distinct, local = np.unique(rows, return_inverse=True)
    # A table of counts needs no copy of its draws.
    if len(places) <= 3 * len(distinct) and (weights == 1).all():
        return [(row, values[owner]) for row, owner in zip(rows.tolist(), owners.tolist(), strict=True)]
    wide = weights.astype(np.promote_types(weights.dtype, np.int64))
    return [(distinct, sparse.csr_array((wide, (local, owners))) @ np.array(values))]
