"""The nested engine, on the leaves of a measured tree."""

from dataclasses import replace

import numpy as np
from scipy.special import logsumexp

from bayesdp.arrays import Floats
from bayesdp.errors import UnsupportedError
from bayesdp.inference import nested
from bayesdp.inference.nested.tree import Tree
from bayesdp.inference.pooling import Pooled
from bayesdp.inference.prefixes.leaning import learn_leans
from bayesdp.inference.prefixes.leaves import LeafDraws
from bayesdp.inference.prefixes.measured import MeasuredTree
from bayesdp.inference.prefixes.symbols import symbol_shares
from bayesdp.inference.result import Result
from bayesdp.release import Release

# In a small tree, few boxes show each row's pattern, and an error in it would move all of the row's leaves
# alike. So several fits are pooled, each centred on its own draw of the patterns.
_MOST_FITS, _LEAVES_AFFORDED = 4, 2**12


class _BinaryTree(Tree):
    """Each opened node halved down to its children: by each coordinate in turn, or as a set of labels."""

    def __init__(self, measured: MeasuredTree) -> None:
        tree, space = measured.tree, measured.tree.space
        nodes = np.arange(tree.size)
        symbols = tree.symbol(nodes)
        places = symbols[None] if space.text else symbols >> np.arange(len(space.sides))[:, None] & 1
        self.ordered = np.full(len(places), space.text is None)
        self.node_of = self._halve(tree.parent(nodes), tree.leaves_below(), places, np.arange(len(places)))
        self.cells = np.argsort(self.node_of[tree.leaves])
        self.measured = [self.node_of[each] for each in measured.nodes]
        self.informed = self.size > 1

    def shares(self, of_children: Floats) -> Floats:
        """Each node's share of its parent, from each child's share of its opened node."""
        weights = np.ones(len(self.size))
        weights[self.node_of[1:]] = of_children.reshape(-1)
        sums, between = weights.copy(), np.ones(len(self.size), dtype=bool)
        between[self.node_of] = False
        for level in reversed(self.levels):
            sums[level] = weights[level + 1] + weights[self.right[level]]
            weights[level] = np.where(between[level], sums[level], weights[level])
        return np.append(1, weights[1:] / sums[self.parent[1:]])


def fit(release: Release, prior: object, draws: int, seeds: np.random.SeedSequence) -> Result:
    if prior is not None:
        raise UnsupportedError(f"prior is {prior}, but a tree's cells cannot be listed. Leave the prior out.")
    measured = MeasuredTree.of(release)
    on_leaves, binary = measured.on_leaves(), _BinaryTree(measured)
    rng = np.random.default_rng(seeds.spawn(1)[0])
    centres = _centres(measured, rng)[:draws]
    results = [
        nested.fit(on_leaves, None, len(range(index, draws, len(centres))), own, binary, binary.shares(each))
        for index, (each, own) in enumerate(zip(centres, seeds.spawn(len(centres)), strict=True))
    ]
    of_leaves = Pooled([each.draws for each in results], rng) if results[1:] else results[0].draws
    evidence = logsumexp([each.diagnostics.log_marginal_likelihood for each in results]) - np.log(
        len(results)
    )
    pattern = (
        "the symbols' frequencies" if measured.tree.space.text else "the boxes nearby and in the same row"
    )
    return replace(
        results[0],
        draws=LeafDraws(measured, of_leaves, int(rng.integers(2**63))),
        diagnostics=replace(
            results[0].diagnostics,
            draws=draws,
            effective_draws=draws,
            log_marginal_likelihood=float(evidence),
        ),
        prior_text=f"a DirichletTree learned from the release and centred on {pattern}; within a leaf, "
        "records lie in clusters, after the pattern of the opened nodes",
    )


def _centres(measured: MeasuredTree, rng: np.random.Generator) -> list[Floats]:
    """For each of the fits that are pooled, each child's expected share of its opened node."""
    if measured.tree.space.text:
        return [symbol_shares(measured)]
    leans = learn_leans(measured.tree, *measured.last_counts())
    pairs = min(_LEAVES_AFFORDED // len(measured.tree.leaves), _MOST_FITS) // 2
    # Opposite pairs keep their average where it was.
    normals = rng.normal(size=(pairs, len(leans.within_leaves.keys)))
    return [leans.doubted(each).shares() for each in (*normals, *-normals)] or [leans.shares()]
