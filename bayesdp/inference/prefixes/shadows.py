"""A tree as seen along some of its axes, such as the origins of trips. A node's shadow is its box on those.

Where a large leaf and an opened node cast one shadow, the opened node shows where the leaf's records may lie.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from bayesdp.arrays import Bools, Floats, Ints
from bayesdp.prefix_tree import PrefixTree

# It lets an opened node that has no records pass on a leaf's.
_TRACE = 1e-3
# Noise spreads records from full boxes to empty ones, so half of the draws favour the full ones further.
_POWERS = (1, 2)


@dataclass(frozen=True, eq=False)
class Shadows:
    # (shadows, leaves): 1 where the leaf casts the shadow.
    cast: sparse.csr_array
    # (leaves, shadows), for the draws in turn: how a shadow's records are shared among the finest ones in it,
    # each given as a leaf.
    finest: list[sparse.csc_array]

    @staticmethod
    def of(tree: PrefixTree, axes: Bools, of_leaves: Ints) -> "Shadows":
        nodes, leaves = np.arange(tree.size), np.arange(len(tree.leaves))
        stretches = pd.DataFrame(((1 << tree.depth(nodes)) + tree.places(nodes)[axes]).T)
        shadow = stretches.groupby(list(stretches), sort=False).ngroup().to_numpy()
        count = shadow.max() + 1
        above = np.zeros(count, np.int64)
        above[shadow[1:]] = shadow[tree.parent(nodes[1:])]
        weights = np.bincount(shadow, tree.sums(of_leaves) + _TRACE).astype(np.float64)
        casts, first = np.unique(shadow[tree.leaves], return_index=True)
        last = ~np.isin(casts, above)
        ends = sparse.csc_array((np.ones(last.sum()), (first[last], casts[last])), (len(leaves), count))
        cast = sparse.csr_array((np.ones_like(leaves), (shadow[tree.leaves], leaves)), (count, len(leaves)))
        return Shadows(cast, [_handed_down(ends, above, weights**power) for power in _POWERS])


def _handed_down(ends: sparse.csc_array, above: Ints, weights: Floats) -> sparse.csc_array:
    """Each shadow but the root's, which is 0, takes its weight's share of the one `above` it."""
    shares = weights[1:] / np.bincount(above[1:], weights[1:])[above[1:]]
    down = sparse.csc_array((shares, (np.arange(1, len(above)), above[1:])), (len(above), len(above)))
    total = reached = ends
    while (reached := reached @ down).nnz:
        total = total + reached
    return total
