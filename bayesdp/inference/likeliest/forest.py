"""The dynamic programme on a tree, cut into subtrees that threads or an executor's workers solve.

To the top of the tree, a subtree is a leaf whose cost is the subtree's best, so both use the same code.
"""

from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bayesdp.arrays import Floats, Ints, ranges_joined
from bayesdp.inference.compiled import in_parallel
from bayesdp.inference.likeliest.kernels.segments import go_down, go_up
from bayesdp.inference.likeliest.kernels.sharing import pool, share

PART_NODES = 2**17


class Costs(NamedTuple):
    """A convex cost for each of some nodes, as the kernels take it."""

    starts: Ints
    at: Ints
    rise: Ints
    base: Ints

    def take(self, nodes: Ints) -> "Costs":
        lengths = self.starts[nodes + 1] - self.starts[nodes]
        starts = np.append(0, np.cumsum(lengths))
        kinks = ranges_joined(self.starts[nodes], lengths)
        return Costs(starts, self.at[kinks], self.rise[kinks], self.base[nodes])

    @staticmethod
    def join(parts: "list[Costs]") -> "Costs":
        starts = np.cumsum(np.concatenate([[0], *(np.diff(part.starts) for part in parts)]))
        return Costs(starts, *map(np.concatenate, list(zip(*parts, strict=True))[1:]))


@dataclass(frozen=True, eq=False)
class Forest:
    """Trees in pre-order. Each step keeps its work for the next, which redoes it if it runs elsewhere."""

    parent: Ints
    size: Ints
    costs: Costs
    # Each node's own estimate and its variance, for the choice among ties.
    guesses: Floats
    # With the key, a node's name fixes its rounding, however the tree was cut.
    names: Ints
    key: int
    _pooled: list[tuple[Ints, Floats]] = field(default_factory=list, init=False)

    def take(self, nodes: Ints) -> "Forest":
        """Some nodes, in order. One whose parent is left out is a root; one whose children are, a leaf."""
        if len(nodes) == len(self.size):
            return replace(self, guesses=self.guesses.copy())
        above = np.searchsorted(nodes, self.parent[nodes])
        return replace(
            self,
            parent=np.where(nodes[above] == self.parent[nodes], above, -1),
            size=np.searchsorted(nodes, nodes + self.size[nodes]) - np.arange(len(nodes)),
            costs=self.costs.take(nodes),
            guesses=self.guesses.take(nodes, axis=1),
            names=self.names[nodes],
        )

    @cached_property
    def roots(self) -> Ints:
        return np.flatnonzero(self.parent < 0)

    @cached_property
    def _upward(self) -> tuple[Ints, Costs]:
        below, tops = np.empty_like(self.costs.at), np.zeros(len(self.size) + 1, np.int64)
        stack, merged = np.empty((2, len(below) + len(tops), 2), np.int64)
        go_up(self.size, *self.costs, stack, merged, below, tops)
        slopes, lengths = stack[: tops[0]].T
        firsts, lasts = tops[self.roots + self.size[self.roots]], tops[self.roots] - 1
        lengths[lasts] = 0
        ends = np.cumsum(lengths)
        ends -= np.repeat((ends - lengths)[firsts[::-1]], (lasts - firsts + 1)[::-1])
        # A kink stands between each two segments of a root.
        at, rise = np.delete(ends, lasts), np.delete(np.diff(slopes, append=0), lasts)
        starts = np.append(firsts[::-1], tops[0]) - np.arange(len(firsts) + 1)
        return below, Costs(starts, at, rise, slopes[firsts[::-1]]).take(np.arange(len(firsts))[::-1])

    def best_costs(self) -> Costs:
        """Each root's least cost for its whole tree, as a function of its count."""
        return self._upward[1]

    def dual(self, root_prices: Ints) -> tuple[Ints, Ints]:
        """Each node's price, and the limits that its own cost sets."""
        prices, limits = np.empty_like(self.size), np.empty((2, len(self.size)), np.int64)
        prices[self.roots] = root_prices
        go_down(self.parent, self.size, *self.costs, self._upward[0], prices, limits)
        return prices, limits

    def leeway(self, root_prices: Ints) -> tuple[Ints, Floats]:
        """The roots' limits and guesses, given all below them."""
        if not self._pooled:
            limits, guesses = self.dual(root_prices)[1], self.guesses.copy()
            pool(self.size, limits, guesses)
            self._pooled.append((limits, guesses))
        limits, guesses = self._pooled[0]
        return limits[:, self.roots], guesses[:, self.roots]

    def counts(self, root_prices: Ints, root_counts: Ints) -> Ints:
        self.leeway(root_prices)
        return self.shared(root_counts, *self._pooled[0])

    def shared(self, root_counts: Ints, limits: Ints, guesses: Floats) -> Ints:
        counts, free = np.empty_like(self.size), np.empty_like(self.size)
        counts[self.roots] = root_counts
        share(self.size, self.names, self.key, limits, guesses, free, np.empty(len(free)), counts)
        return counts


def solve(tree: Forest, executor: Executor | None) -> Ints:
    """Every node's count in the chosen optimum. It is the same wherever the parts are solved.

    The tree's guesses are used up.
    """

    def each(step: Callable[..., Any], *arguments: Any) -> list[Any]:
        if executor is None:
            return in_parallel(lambda call: step(*call), zip(parts, *arguments, strict=True))
        return list(executor.map(step, parts, *arguments))

    if executor is None and len(tree.size) <= PART_NODES:
        limits = tree.dual(np.zeros(1, np.int64))[1]
        del vars(tree)["_upward"]  # fresh memory is a third of the time
        pool(tree.size, limits, tree.guesses)
        return tree.shared(_total(limits, tree.guesses, tree.key), limits, tree.guesses)
    is_small = tree.size <= PART_NODES
    small = np.flatnonzero(is_small)
    upper = np.flatnonzero(~is_small[tree.parent] | (tree.parent < 0))
    top, stubs = tree.take(upper), np.flatnonzero(is_small[upper])
    firsts = np.searchsorted(small, upper[stubs])
    cuts = np.flatnonzero(np.diff(firsts // PART_NODES)) + 1
    parts = in_parallel(tree.take, np.split(small, firsts[cuts]))

    sources = np.arange(len(upper))
    sources[stubs] = len(upper) + np.arange(len(stubs))
    top = replace(top, costs=Costs.join([top.costs, *each(Forest.best_costs)]).take(sources))
    prices, limits = top.dual(np.zeros(1, np.int64))
    given = np.split(np.where(top.parent < 0, 0, prices[top.parent])[stubs], cuts)

    guesses = top.guesses
    limits[:, stubs], guesses[:, stubs] = map(np.hstack, zip(*each(Forest.leeway, given), strict=True))
    pool(top.size, limits, guesses)
    counts = np.empty_like(tree.size)
    counts[upper] = top.shared(_total(limits, guesses, tree.key), limits, guesses)
    counts[small] = np.concatenate(each(Forest.counts, given, np.split(counts[upper[stubs]], cuts)))
    return counts


def _total(limits: Ints, guesses: Floats, key: int) -> Ints:
    # To six places, since a count that nothing measured leaves a trace in the guess.
    wanted = guesses[0, :1].round(6) + np.random.default_rng(key).random()
    return np.asarray(np.floor(np.clip(wanted, *limits[:, 0])), np.int64)
