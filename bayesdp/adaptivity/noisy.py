"""Proxies under a noisy posterior, which is a mixture over the counts. Importing this loads numba."""

import math
from collections import Counter

import numpy as np

from bayesdp.adaptivity.cumulants import interval_proxy, mixture_proxy
from bayesdp.adaptivity.marginals import Marginals
from bayesdp.adaptivity.trees import SplitLaws
from bayesdp.arrays import Floats, Ints
from bayesdp.inference.nested.evidence import Evidence

# The least allowance for the tolerance of the count's law. A deep tree needs more.
MARGIN = 1.1
MAX_PARTS = 16


class NoisyProxies:
    def __init__(self, splits: SplitLaws, evidence: Evidence, typical: Ints) -> None:
        self._tree, self._shapes = splits.tree, splits.shapes
        self._start = splits.growth()[0]
        # A proxy of at least this is not moved by totals deeper than 1 / (2 floor) nats.
        self._floor = 0.1 / (self._start + float(typical.sum()) + 1)
        self._marginals = Marginals(splits.tree, evidence, splits.shapes, typical, 50 + 0.5 / self._floor)
        self._known: dict[tuple[int, ...], float] = {}

    def proxy(self, weights: Floats) -> float:
        """Write the query as a constant plus multiples of parts' shares; the roots of their proxies add."""
        groups = self._level_sets(weights[self._tree.cells])
        levels = Counter(level for level, _ in groups)
        base = max(levels, key=lambda level: (levels[level], -level))
        parts = [(abs(level - base), nodes) for (level, _), nodes in groups.items() if level != base]
        ceiling = (max(levels) - min(levels)) ** 2 / 4
        if len(parts) > MAX_PARTS:
            return ceiling
        return min(sum(size * math.sqrt(self._of_part(tuple(nodes))) for size, nodes in parts) ** 2, ceiling)

    def _level_sets(self, ordered: Floats) -> dict[tuple[float, int], list[int]]:
        """The largest nodes on which the weights are constant, by weight and by the joint above them."""
        tree, groups, stack = self._tree, dict[tuple[float, int], list[int]](), [(0, 0)]
        changes = np.cumsum(np.append(False, ordered[1:] != ordered[:-1]))
        while stack:
            node, joint = stack.pop()
            first = tree.first_cell[node]
            if changes[first + tree.size[node] - 1] == changes[first]:
                groups.setdefault((float(ordered[first]), joint), []).append(node)
            else:
                joint = node if self._marginals.is_joint[node] else joint
                stack += [(int(tree.right[node]), joint), (node + 1, joint)]
        return groups

    def _of_part(self, nodes: tuple[int, ...]) -> float:
        if nodes not in self._known:
            self._known[nodes] = max(self._of_law(nodes), self._floor)
        return self._known[nodes]

    def _of_law(self, nodes: tuple[int, ...]) -> float:
        # The shape and the concentration of each node on the way that does not split as a Dirichlet does.
        bends, joint = [], nodes[0]
        while joint := self._marginals.joint_above(joint):
            if self._marginals.is_bent[joint]:
                bends.append((self._shapes[joint], self._marginals.concentrations[joint]))
        logs, counts, records, slack = self._marginals.law(nodes)
        totals, margin = self._start + records, max(MARGIN, math.exp(slack))
        means = (self._shapes[list(nodes)].sum() + counts) / totals
        if not bends:
            return margin * mixture_proxy(logs, means.clip(0, 1), totals)
        lows = highs = means
        for shape, whole in bends:
            # A bend scales the mean by a ratio that is monotone in its count, which is between these two.
            ratios = [(shape + end) / (whole + end) for end in (counts, records)]
            lows, highs = lows * np.minimum(*ratios), highs * np.maximum(*ratios)
            totals = totals / np.maximum(ratios[0], 1)  # a looser split lowers the dominating total
        return margin * interval_proxy(logs, np.minimum(lows, 1), np.minimum(highs, 1), totals)
