"""The prior on where in its leaf a record lies. A leaf is taken to be like the small opened nodes."""

from dataclasses import dataclass

import numpy as np

from bayesdp.arrays import Floats, Ints
from bayesdp.inference.prefixes.kernels.leaning import Leaning
from bayesdp.inference.prefixes.leaning import learn_leans
from bayesdp.inference.prefixes.measured import MeasuredTree
from bayesdp.inference.prefixes.spelling import Spelling, learn_spelling
from bayesdp.prefix_tree import PrefixTree

# The leaves of one depth are as clumped as this many opened nodes, the nearest in depth and the smallest.
_PEERS = 60
# The chance that two of a leaf's records are in one cluster: its limits, and values that join the peers'.
_CLUMPING, _USUAL = (1 / 128, 0.9), (0.03, 0.1, 0.3, 0.6)


@dataclass(frozen=True, eq=False)
class Interior:
    """Each leaf is a box. For strings, leaf i is from i to i + 1 on a line that has them in order."""

    tree: PrefixTree
    # (2, axes, leaves)
    corners: Floats
    depths: Ints
    # (depths, choices): a leaf's inverse concentration is one of its depth's row, at random.
    exponents: Floats
    leaning: Leaning
    spelling: Spelling | None

    @staticmethod
    def learn(measured: MeasuredTree, of_leaves: Ints) -> "Interior":
        """From one draw of the leaves' counts, which has about the true counts' scatter and no noise's."""
        tree, leaves = measured.tree, len(of_leaves)
        counts, spelling = tree.sums(of_leaves), None
        shares = counts[1:].reshape(len(tree.opened), -1) / counts[tree.opened, None].clip(1)
        if tree.space.text:
            (spelling, errors), even = learn_spelling(tree, shares), np.zeros((1, leaves), np.int64)
            leaning = Leaning(np.zeros(even.shape), even, even[0, :0], np.zeros((2, 0)), np.zeros((1, 0)))
            corners = np.add.outer([[0.0], [1.0]], np.arange(leaves))
        else:
            leans = learn_leans(tree, *measured.last_counts())
            leaning, errors, corners = (
                leans.within_leaves,
                leans.errors(shares),
                np.stack(tree.boxes(tree.leaves)),
            )
        exponents = _exponents(tree, counts[tree.opened], errors)
        return Interior(
            tree, np.ascontiguousarray(corners), tree.depth(tree.leaves), exponents, leaning, spelling
        )

    @property
    def arrays(self) -> tuple[Floats, Ints, Floats, Leaning]:
        return self.corners, self.depths, self.exponents, self.leaning

    def on_line(self, value: str) -> float:
        """Within its leaf, a string is as far along as the chance of an earlier one."""
        tree, node, last = self.tree, 0, 0
        assert tree.space.text and self.spelling
        symbols = tree.space.text.spell(value)
        while symbols and (child := tree.child(node, symbols[0])) is not None:
            node, last, symbols = child, symbols[0], symbols[1:]
        return float(tree.first_leaf[node] + self.spelling.earlier(last, symbols))


def _exponents(tree: PrefixTree, sizes: Ints, errors: Floats) -> Floats:
    """If two of n records share a cluster with the chance c, the squared error averages c + (1 - c) / n."""
    depths, used = tree.depth(tree.opened), sizes > 1
    depths, sizes = depths[used], sizes[used]
    clumping = ((sizes * errors[used] - 1) / (sizes - 1)).clip(*_CLUMPING)
    peers = (np.lexsort((sizes, np.abs(depths - depth)))[:_PEERS] for depth in range(tree.space.depth + 1))
    chances = np.array([np.append(clumping[each], _USUAL) for each in peers])
    return np.asarray(chances / (1 - chances))
