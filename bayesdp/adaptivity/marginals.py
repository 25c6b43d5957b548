"""The joint posterior of the total and of the count in some nodes, under a prior that was given.

An inside pass weighs each node's count by the results at or below it. An outside pass, along the path from
the root and for each of a ladder of totals, weighs it by all the others.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesdp.adaptivity.curves import Curve
from bayesdp.arrays import Bools, Floats, Ints
from bayesdp.inference.nested.evidence import Evidence, Term
from bayesdp.inference.nested.tree import Tree
from bayesdp.priors import log_ways

_TOTAL_STEP = 0.3
# Longer sums are halved, as each fit in a row adds its error.
_MAX_IN_A_ROW = 16


class CountLaw(NamedTuple):
    log_chances: Floats
    counts: Floats
    totals: Floats
    # How far the log chances may be off, as a share of one plus their depth.
    slack: float


class Marginals:
    """`shapes` is each node's in its parent's split. `typical`, a posterior table, only places the knots.

    Totals more than `depth` nats below the likeliest are left out.
    """

    def __init__(self, tree: Tree, evidence: Evidence, shapes: Floats, typical: Ints, depth: float) -> None:
        self._tree, self._evidence, self._shapes = tree, evidence, shapes
        self._anchors = tree.fold(typical.astype(np.float64), np.add)
        self._high = np.minimum(evidence.high, evidence.high[0])
        inner = np.flatnonzero(tree.size > 1)
        # The sum of each node's children's shapes. Under a Dirichlet it is the node's own.
        self.concentrations = shapes.copy()
        self.concentrations[inner] = shapes[inner + 1] + shapes[tree.right[inner]]
        self.is_bent: Bools = ~np.isclose(self.concentrations, shapes, rtol=1e-12, atol=0)
        # The nodes whose count has a factor of its own. Between two of them, the tree's shape is arbitrary.
        self.is_joint: Bools = self.is_bent.copy()
        self.is_joint[0] = True
        self._terms: dict[int, list[tuple[Term, int]]] = {}
        for term in evidence.terms:
            self.is_joint[term.nodes[term.nodes >= 0]] = True
            for entry in np.flatnonzero((term.nodes >= 0) & (term.likelihood.spread > 0)):
                self._terms.setdefault(int(term.nodes[entry]), []).append((term, int(entry)))
        # This cancels at the root. It makes each curve peak near its posterior, where accuracy is greatest.
        self._tilt = -np.log1p(self.concentrations[0] / (self._anchors[0] + 0.5))
        self._insides: dict[int, Curve] = {}
        self._sums: dict[tuple[int, int], Curve] = {}
        # Children first, by a loop: a measured CDF makes a tree too deep for recursion.
        for node in np.flatnonzero(tree.informed)[::-1].tolist():
            left, right = self._inside(node + 1), self._inside(int(tree.right[node]))
            curve = left.plus(right, evidence.low[node], self._high[node])
            self._insides[node] = curve.times(self._own(node, split=True)) if self.is_joint[node] else curve
        totals, logs = self._inside(0).atoms(_TOTAL_STEP)
        self._totals, self._log_chances = totals[logs > -depth], logs[logs > -depth]
        self._outsides = {0: [Curve(np.array([total]), np.zeros(1), total) for total in self._totals]}

    def joint_above(self, node: int) -> int:
        """The nearest joint that strictly holds the node."""
        node = int(self._tree.parent[node])
        while not self.is_joint[node]:
            node = int(self._tree.parent[node])
        return node

    def law(self, nodes: Sequence[int]) -> CountLaw:
        """The law, slightly widened, of the summed count of disjoint nodes below one and the same joint."""
        inside, parts, slack = self._sum(nodes), [], self._inside(0).slack
        for total, log_chance, outside in zip(
            self._totals, self._log_chances, self._beyond(nodes), strict=True
        ):
            curve = inside.times(outside)
            (counts, logs), slack = curve.atoms(), max(slack, curve.slack)
            parts.append((logs + log_chance, counts, np.full(len(counts), total)))
        logs, counts, totals = map(np.concatenate, zip(*parts, strict=True))
        return CountLaw(logs[logs > -np.inf], counts[logs > -np.inf], totals[logs > -np.inf], slack)

    def _own(self, node: int, *, split: bool) -> Curve:
        """The node's results and prior weight, less what its children carry if it is `split`."""
        shape, concentration = self._shapes[node], self.concentrations[node]

        def log(counts: Floats) -> Floats:
            logs = np.zeros(len(counts))
            if node:
                logs += log_ways(shape, counts) + self._tilt * counts
            if split:
                logs -= log_ways(concentration, counts) + self._tilt * counts
            for term, entry in self._terms.get(node, ()):
                logs += term.likelihood.log(term.likelihood.parameters[np.full(len(counts), entry)], counts)
            return logs

        return Curve.fit(log, self._evidence.low[node], self._high[node], self._anchors[node])

    def _inside(self, node: int) -> Curve:
        if node not in self._insides:  # no result is below it
            self._insides[node] = self._own(node, split=False)
        return self._insides[node]

    def _sum(self, nodes: Sequence[int]) -> Curve:
        if len(nodes) == 1:
            return self._inside(nodes[0])
        cut = -1 if len(nodes) <= _MAX_IN_A_ROW else 2 ** ((len(nodes) - 1).bit_length() - 1)
        first, second = self._sum(nodes[:cut]), self._sum(nodes[cut:])
        # Neighbouring queries share most of their sums.
        if (key := (id(first), id(second))) not in self._sums:
            self._sums[key] = first.plus(second, 0, self._high[0])
        return self._sums[key]

    def _beyond(self, nodes: Sequence[int]) -> list[Curve]:
        """For each total, the weight that everything outside the nodes gives to their summed count."""
        tree, joint = self._tree, self.joint_above(nodes[0])
        covered, chosen = set(nodes), set(nodes)
        for node in nodes:
            while node != joint and (node := int(tree.parent[node])) not in covered:
                covered.add(node)
        children = (child for node in covered - chosen for child in (node + 1, int(tree.right[node])))
        others = sorted(set(children) - covered, key=lambda node: (tree.depth[node], node))
        rest, inside = self._sum(others).negated(), self._sum(nodes)
        return [outside.plus(rest, inside.low, inside.high) for outside in self._outside(joint)]

    def _outside(self, joint: int) -> list[Curve]:
        """For each total, the weight that everything but a joint's children gives to its count."""
        path = [joint]
        while path[-1] not in self._outsides:
            path.append(self.joint_above(path[-1]))
        for node in reversed(path[:-1]):
            own = self._own(node, split=True)
            self._outsides[node] = [curve.times(own) for curve in self._beyond([node])]
        return self._outsides[joint]
