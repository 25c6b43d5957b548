"""The informed part of a tree, with its evidence and its prior, laid out as the arrays that kernels take."""

from dataclasses import dataclass, replace

import numpy as np

from bayesdp.arrays import Floats, Ints
from bayesdp.inference.nested.evidence import Evidence, Term
from bayesdp.inference.nested.kernels.upward import (
    FIRST_USE,
    LEFT,
    PEAK_HIGH,
    PEAK_LOW,
    RIGHT,
    STOP_USE,
    TRANSITION,
)
from bayesdp.inference.nested.splits import Splits
from bayesdp.inference.nested.tree import Tree
from bayesdp.inference.tables import Tables, distinct_rows, tabulate


def _tolerance(tree: Tree, states: int) -> float:
    """The sag allowed at a message's peak, in nats. Work grows as its inverse, so large fits get more."""
    return float(np.clip(4e-6 * tree.informed.sum() * states, 1e-4, 3e-2))


@dataclass(frozen=True, eq=False)
class Plan:
    """Rows are in pre-order, and `nodes` gives each one's tree node. The kernels define the columns."""

    nodes: Ints
    links: Ints
    limits: Floats
    shapes: Floats
    transitions: Floats
    tables: Tables
    uses: Ints
    tolerance: float
    # Whether a split's weights sum to one. If not, the leaves' prior tables are the whole prior.
    normalised: bool = True

    @staticmethod
    def of(tree: Tree, evidence: Evidence, splits: Splits, fits: int = 1) -> "Plan":
        """`fits` is how many such plans will be solved."""
        nodes = np.flatnonzero(tree.informed[tree.parent] | (tree.parent < 0))
        row_of = np.full(len(tree.size), -1)
        row_of[nodes] = np.arange(len(nodes))
        inner = tree.informed[nodes]
        links = np.full((len(nodes), 6), -1)
        links[inner, LEFT], links[inner, RIGHT] = row_of[nodes[inner] + 1], row_of[tree.right[nodes[inner]]]
        links[inner, TRANSITION] = splits.kinds[nodes[inner]]
        limits = np.stack([evidence.low[nodes], evidence.high[nodes], *np.zeros((2, len(nodes)))], axis=1)
        tolerance = _tolerance(tree, splits.shapes.shape[1] * fits)

        sharpest = np.full(len(nodes), np.inf)
        tables, users, used, table_count = [], [np.zeros(0, np.int64)], [np.zeros(0, np.int64)], 0
        for term in evidence.terms:
            soft = np.flatnonzero((term.likelihood.spread > 0) & (term.nodes >= 0))
            rows = row_of[term.nodes[soft]]
            table, which = _tabulate(term, soft, evidence.high[term.nodes[soft]], tolerance / 100)
            tables.append(table)
            users.append(rows)
            used.append(which + table_count)
            table_count += len(table)
            sharper = term.likelihood.spread[soft] < sharpest[rows]
            sharpest[rows[sharper]] = term.likelihood.spread[soft[sharper]]
            limits[rows[sharper], PEAK_LOW : PEAK_HIGH + 1] = term.likelihood.peak[soft[sharper]]
        user = np.concatenate(users)
        links[:, STOP_USE] = np.cumsum(np.bincount(user, minlength=len(nodes)))
        links[:, FIRST_USE] = np.append(0, links[:-1, STOP_USE])
        uses = np.concatenate(used)[np.argsort(user, kind="stable")]
        return Plan(
            nodes,
            links,
            limits,
            splits.shapes[nodes],
            splits.transitions,
            Tables.join(tables),
            uses,
            tolerance,
        )

    def part(self, rows: Ints) -> "Plan":
        """The plan of some whole subtrees, given all of their rows in order."""
        links = self.links[rows]
        children = links[:, LEFT : RIGHT + 1]
        children[children >= 0] = np.searchsorted(rows, children[children >= 0])
        return replace(
            self, nodes=self.nodes[rows], links=links, limits=self.limits[rows], shapes=self.shapes[rows]
        )


def _tabulate(term: Term, entries: Ints, high: Floats, tolerance: float) -> tuple[Tables, Ints]:
    """A table for each distinct likelihood among the entries, and which one each entry has."""
    likelihood = term.likelihood
    first, which = distinct_rows(likelihood.parameters[entries])
    chosen, reach = entries[first], np.zeros(len(first))
    np.maximum.at(reach, which, high)

    def log(rows: Ints, counts: Floats) -> Floats:
        return likelihood.log(likelihood.parameters[chosen[rows]], counts)

    return tabulate(log, likelihood.peak[chosen], likelihood.spread[chosen], reach, tolerance), which
