"""The tree of a release's nested counts."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from bayesdp.arrays import Ints
from bayesdp.errors import UnsupportedError
from bayesdp.inference.likeliest.kernels.terms import refine
from bayesdp.inference.nested.tree import nesting
from bayesdp.release import Release

_MOST_LEVELS = 64


class Nodes(NamedTuple):
    # Parents come before their children.
    parent: Ints
    leaves: Ints
    # Each possible cell's place in `leaves`; and for each measurement, each entry's node, or -1.
    members: Ints
    measured: list[Ints]
    # No cell is in more results than this.
    overlap: int

    @staticmethod
    def of(parent: Ints, holder: Ints, measured: list[Ints], overlap: int) -> "Nodes":
        """The cells that only one node holds are a leaf: that node, or else one more child of it."""
        is_held, is_parent = np.zeros((2, len(parent)), dtype=bool)
        is_held[holder], is_parent[parent[1:]] = True, True
        leaves, places = np.flatnonzero(is_held), np.empty_like(parent)
        places[leaves], parted = np.arange(len(leaves)), np.flatnonzero(is_parent[leaves])
        if len(parted):
            parent, leaves[parted] = np.append(parent, leaves[parted]), len(parent) + np.arange(len(parted))
        return Nodes(parent, leaves, places[holder], measured, overlap)


def nodes_of(release: Release) -> Nodes | None:
    """None if the counts are not nested."""
    if found := _by_level(release):
        return found
    try:
        holder, _, parent, groups = nesting(release, np.flatnonzero(release.grid.possible))
    except UnsupportedError:
        return None
    measurements = release.measurements
    measured = np.split(groups, np.cumsum([len(m.result) for m in measurements])[:-1])
    overlap = np.diff(reduce(np.add, (m.matrix.indptr for m in measurements), np.int64(0))).max()
    return Nodes.of(parent, holder, measured, int(overlap))


def _by_level(release: Release) -> Nodes | None:
    """The usual hierarchy, in which each table refines the shorter ones, needs no sorting of its sets."""
    measurements = release.measurements
    # The number of tables stands in for the overlap, and too high a one leaves the slopes few digits.
    if not release.grid.possible.all() or len(measurements) > _MOST_LEVELS:
        return None
    lengths = [len(m.result) for m in measurements]
    holder, parent = np.zeros(release.grid.size, np.int64), np.full(1 + sum(lengths), -1)
    measured, first = {}, 1
    for index in np.argsort(lengths, kind="stable"):
        matrix, stop = measurements[index].matrix, first + lengths[index]
        if measurements[index].link != "identity" or (matrix.data != 1).any():
            return None
        if not refine(matrix.indptr, matrix.indices, first, holder, parent) or parent[first:stop].min() < 0:
            return None
        measured[index], first = np.arange(first, stop), stop
    return Nodes.of(parent, holder, [measured[index] for index in range(len(lengths))], len(lengths))
