"""From a release's results to the arrays of a `Forest`, in one pass over each."""

import math

import numpy as np

from bayesdp.arrays import Array, Floats, Ints
from bayesdp.inference.compiled import kernel, routine


@kernel
def refine(starts: Array, entries: Array, first: int, holder: Ints, parent: Ints) -> bool:
    """Hang the rows of a matrix, given by column, on a tree as the nodes from `first`, whose `parent` is -1.

    `holder` is each cell's latest node. It fails if rows share a cell, or one has cells of several nodes.
    """
    for cell in range(len(holder)):
        start, stop = starts[cell], starts[cell + 1]
        if start < stop:
            node, above = np.uint64(first + entries[np.uint64(start)]), holder[cell]
            if stop > start + 1 or (parent[node] != above and parent[node] >= 0):
                return False
            parent[node], holder[cell] = above, node
    return True


@kernel
def count_kinks(nodes: Ints, results: Floats, kinks: Ints) -> None:
    """On whole counts, a kink at a fraction is two, at the whole numbers beside it."""
    for term in range(len(nodes)):
        kinks[nodes[term]] += 1 + (results[term] != math.floor(results[term]))


@routine
def _insert(node: int, count: float, by: int, starts: Ints, ends: Ints, at: Ints, rise: Ints) -> None:
    """Add a kink to a node's, which are in order and so far stop at `ends[node]`."""
    place, whole = ends[node], int(max(count, 0.0))
    while place > starts[node] and at[place - 1] > whole:
        at[place], rise[place], place = at[place - 1], rise[place - 1], place - 1
    at[place], rise[place], ends[node] = whole, by, ends[node] + 1


@kernel
def add_noisy(
    nodes: Ints,
    results: Floats,
    scales: Floats,
    least_scale: float,
    unit: int,
    ends: Ints,
    starts: Ints,
    at: Ints,
    rise: Ints,
    base: Ints,
) -> None:
    """Each result costs its distance over its scale, with the slope `unit` at the least scale."""
    for term in range(len(nodes)):
        node, floor = nodes[term], np.floor(results[term])
        slope = int(np.rint(least_scale / scales[term] * unit))
        later = int(np.rint(2 * slope * (results[term] - floor)))
        base[node] -= slope
        _insert(node, floor, 2 * slope - later, starts, ends, at, rise)
        if results[term] != floor:
            _insert(node, floor + 1, later, starts, ends, at, rise)


@kernel
def add_walls(nodes: Ints, counts: Floats, by: int, ends: Ints, starts: Ints, at: Ints, rise: Ints) -> None:
    for wall in range(len(nodes)):
        _insert(nodes[wall], counts[wall], by, starts, ends, at, rise)


@kernel
def average(nodes: Ints, results: Floats, scales: Floats, widest: float, guesses: Floats) -> None:
    """Turn `guesses`, from 0 and a precision to start with, into each node's mean result and its variance."""
    for term in range(len(nodes)):
        precision = (widest / scales[term]) ** 2
        guesses[0, nodes[term]] += precision * results[term]
        guesses[1, nodes[term]] += precision
    for node in range(guesses.shape[1]):
        precision = guesses[1, node]
        guesses[0, node], guesses[1, node] = guesses[0, node] / precision if precision else 0.0, 1 / precision
