"""A part of the tree of all strings, or of all boxes, held as arrays."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from bayesdp.arrays import Array, Bools, Floats, Ints
from bayesdp.domain import Continuous, Domain
from bayesdp.errors import InputError, TooLargeError, UnsupportedError, show, whole
from bayesdp.grid import names_used
from bayesdp.text import Text

MAX_COORDINATES = 6
# A float tells no finer boxes apart with room to spare.
MAX_HALVINGS = 40
MAX_NODES = 2**25


@dataclass(frozen=True)
class Space:
    """Records as paths of up to `depth` symbols: one `text`, or else a point within `sides`.

    Each symbol of a point halves every side. Its bit i says that coordinate i is in the upper half.
    """

    names: tuple[str, ...]
    depth: int
    text: Text | None = None
    sides: tuple[Continuous, ...] = ()

    @staticmethod
    def of(domain: Domain, names: Sequence[str], depth: int | None) -> "Space":
        names, attributes = tuple(names), [domain[name] for name in names]
        for rule in domain.exclusions:
            if set(names_used(domain, rule)) & set(names):
                raise UnsupportedError(f"a tree cannot follow exclude({rule}). Leave that out of the domain.")
        if len(names) == 1 and isinstance(text := attributes[0], Text):
            if depth is not None:
                raise InputError(f"depth is {show(depth)}, but a Text's is its max_length. Leave it out.")
            return Space(names, text.max_length, text)
        sides = tuple(each for each in attributes if isinstance(each, Continuous))
        if not 1 <= len(sides) == len(names) == len(set(names)) <= MAX_COORDINATES:
            raise InputError(
                f"the attributes are {show(list(names))}; give one Text, or 1 to {MAX_COORDINATES} different "
                "Continuous ones. For labels or a range, measure a Histogram."
            )
        if any(math.isinf(float(side.high) - float(side.low)) for side in sides):
            raise InputError(f"{show(list(sides))} is wider than a float can hold. Give narrower bounds.")
        if depth is None or whole("depth", depth, 1) > MAX_HALVINGS:
            raise InputError(
                f"depth is {show(depth)}; give how often each side may be halved, from 1 to {MAX_HALVINGS}. "
                "At depth=10, the finest boxes are 1/1024 of each side."
            )
        return Space(names, int(depth), sides=sides)

    @property
    def fanout(self) -> int:
        return self.text.symbols if self.text else 1 << len(self.sides)

    def can_open(self, symbols: Ints, depths: Array | int) -> Bools:
        """Whether there is anything below nodes with these last symbols."""
        return np.asarray((depths < self.depth) & ((symbols > 0) | (self.text is None)))


@dataclass(frozen=True, eq=False, repr=False)
class PrefixTree:
    """Node 0 is the root. The children of `opened[j]` are the `fanout` nodes from `1 + j * fanout`."""

    space: Space
    opened: Ints

    def __post_init__(self) -> None:
        if self.size > MAX_NODES:
            raise TooLargeError(f"the tree has {self.size:,} nodes; the limit is {MAX_NODES:,}.")
        opened = self.opened
        in_order = opened[:1].tolist() == [0] and (np.diff(opened) > 0).all()
        if not (in_order and (opened <= np.arange(len(opened)) * self.space.fanout).all()):
            raise InputError(
                f"opened is {show(opened)}; give the root, 0, and then children of opened nodes, in order."
            )
        if not (possible := self.space.can_open(self.symbol(opened[1:]), self.depth(opened[1:]))).all():
            raise InputError(
                f"node {opened[1:][possible.argmin()]} is opened, but it is at the greatest depth or ends a "
                "string. Check the depth and the domain."
            )

    @property
    def size(self) -> int:
        return 1 + len(self.opened) * self.space.fanout

    @cached_property
    def _level_starts(self) -> list[int]:
        """The first node at each depth, and then `size`."""
        starts = [0, 1]
        while starts[-1] < self.size:
            starts.append(1 + int(np.searchsorted(self.opened, starts[-1])) * self.space.fanout)
        return starts

    @cached_property
    def _levels(self) -> list[tuple[Ints, slice]]:
        """At each depth, the opened nodes and their children."""
        fanout = self.space.fanout
        return [
            (self.opened[first // fanout : stop // fanout], slice(first, stop))
            for first, stop in pairwise(self._level_starts[1:])
        ]

    def parent(self, nodes: Ints) -> Ints:
        return np.where(nodes > 0, self.opened[(nodes - 1) // self.space.fanout], -1)

    def symbol(self, nodes: Ints) -> Ints:
        return (nodes - 1) % self.space.fanout

    def depth(self, nodes: Ints) -> Ints:
        return np.searchsorted(self._level_starts, nodes, side="right") - 1

    def child(self, node: int, symbol: int) -> int | None:
        """None if the node is a leaf."""
        rank = int(np.searchsorted(self.opened, node))
        return 1 + rank * self.space.fanout + symbol if node in self.opened[rank : rank + 1] else None

    def _downward(self, values: Array, step: Callable[[Array, Array], Array]) -> Array:
        """Set each family, a row, to `step(its parent's value, its own values)`, from the top."""
        for parents, children in self._levels:
            family = values[children].reshape(len(parents), -1)
            family[:] = step(values[parents, None], family)
        return values

    def _upward(self, values: Array) -> Array:
        for parents, children in reversed(self._levels):
            values[parents] = values[children].reshape(len(parents), -1).sum(axis=1)
        return values

    def leaves_below(self) -> Ints:
        return self._upward(np.ones(self.size, np.int64))

    @cached_property
    def first_leaf(self) -> Ints:
        """For each node, the place of its first leaf in `leaves`."""
        counts = self.leaves_below()
        counts[0] = 0
        return self._downward(counts, lambda above, own: above + own.cumsum(axis=1) - own)

    @cached_property
    def leaves(self) -> Ints:
        """The nodes that are not opened, from left to right. Their strings or boxes fill the space."""
        nodes = np.delete(np.arange(self.size), self.opened)
        nodes[self.first_leaf[nodes]] = nodes.copy()
        return nodes

    @cached_property
    def measured(self) -> Ints:
        """The node of each result: first all that could have been opened, and then every leaf."""
        nodes = np.arange(1, self.size)
        return np.append(nodes[self.space.can_open(self.symbol(nodes), self.depth(nodes))], self.leaves)

    def sums(self, of_leaves: Array) -> Array:
        """Each node's total of a value for each leaf."""
        values = np.zeros(self.size, of_leaves.dtype)
        values[self.leaves] = of_leaves
        return self._upward(values)

    def pooled_root(self, weighted: Floats, precisions: Floats) -> float:
        """The least-squares count of the root, from each node's own results.

        `weighted` is a node's sum of its results times their precisions, which must be finite.
        """
        weighted, precisions = weighted.copy(), precisions.copy()
        for parents, children in reversed(self._levels):
            variances = 1 / precisions[children].reshape(len(parents), -1)
            below = 1 / variances.sum(axis=1)
            weighted[parents] += below * (weighted[children].reshape(variances.shape) * variances).sum(axis=1)
            precisions[parents] += below
        return float(weighted[0] / precisions[0])

    def path_sums(self, of_nodes: Array) -> Array:
        """Each node's total of a value for it and each node above it."""
        return self._downward(of_nodes.copy(), np.add)

    def places(self, nodes: Ints) -> Ints:
        """(coordinates, nodes): how many boxes of its own size come before each, along each side."""
        symbols = np.append(0, self.symbol(np.arange(1, self.size)))
        bits = (symbols >> axis & 1 for axis in range(len(self.space.sides)))
        return np.stack([self._downward(each, lambda above, own: 2 * above + own)[nodes] for each in bits])

    def boxes(self, nodes: Ints) -> tuple[Floats, Floats]:
        """The lower and upper corners, each (coordinates, nodes)."""
        pairs, share = list(zip(self.space.sides, self.places(nodes), strict=True)), 0.5 ** self.depth(nodes)
        low, high = (np.stack([position(side, (at + end) * share) for side, at in pairs]) for end in (0, 1))
        return low, high

    def strings(self, nodes: Ints, errors: str = "ignore") -> list[str]:
        """What the records of each node start with."""
        assert self.space.text
        symbols, depths = np.zeros((len(nodes), self.space.depth), np.uint16), self.depth(nodes)
        rows = np.arange(len(nodes))
        while (below := nodes > 0).any():
            rows, nodes, depths = rows[below], nodes[below], depths[below] - 1
            symbols[rows, depths], nodes = self.symbol(nodes), self.parent(nodes)
        return [self.space.text.read(row.tolist(), errors) for row in symbols]

    def __repr__(self) -> str:
        return f"PrefixTree({self.size:,} nodes of {self.space})"


def position(side: Continuous, shares: Array) -> Floats:
    """The points that lie these shares of the way along a side. Every edge of a box is made here."""
    return np.where(shares < 1, side.low + shares * (side.high - side.low), side.high)


def finest_boxes(side: Continuous, depth: int, values: Floats) -> Ints:
    """Which of the side's 2**depth parts each value is in. A part has its lower edge, and the last both."""
    width, last = math.ldexp(1, -depth), 2**depth - 1
    places = ((values - side.low) / (side.high - side.low) / width).astype(np.int64)
    # Rounding may have put a value just across an edge.
    places -= values < position(side, places * width)
    places += values >= position(side, (places + 1) * width)
    return places.clip(0, last)
