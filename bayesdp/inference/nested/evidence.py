"""What a release says about each node of its tree: likelihoods, and hard limits on its count."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln

from bayesdp.arrays import Bools, Floats, Ints, describe_entry
from bayesdp.errors import InputError
from bayesdp.inference.nested.tree import Tree
from bayesdp.mechanisms import CellLikelihood, RandomizedResponse
from bayesdp.release import Release

# Far above any count that a result can support, and still a whole number in floating point.
CEILING = 2.0**48


@dataclass(frozen=True, eq=False)
class Term:
    """Likelihoods, and the node that each is about (-1 for none). `source` is their observation's index."""

    likelihood: CellLikelihood
    nodes: Ints
    source: int


class Evidence:
    """`low` and `high` hold every count that a node can have. `log_constant` is what no count affects.

    For a table of randomised responses, the counts are of the records that kept their own category, and
    `unrevealed_of` is the number of records in all.
    """

    def __init__(self, release: Release, tree: Tree) -> None:
        self.terms: list[Term] = []
        self.log_constant, self.total_range = 0.0, release.total_range
        self.unrevealed_of: int | None = None
        self.low, self.high = np.zeros(len(tree.size)), np.full(len(tree.size), CEILING)
        for index, (measurement, nodes) in enumerate(zip(release.measurements, tree.measured, strict=True)):
            likelihood = measurement.mechanism.cell_likelihood(measurement.result, release.known_total)
            if likelihood is None:
                self._add_survey(release, index, nodes)
            else:
                self._add(release, Term(likelihood, nodes, index))
        if self.total_range and self.unrevealed_of is None:
            low, high = self.total_range
            self.low[0], self.high[0] = max(self.low[0], low), min(self.high[0], high)
        if isinstance(release.n, tuple):
            self.log_constant -= math.log(release.n[1] - release.n[0] + 1)
        self._propagate(release, tree)
        if self.total_range is None and not (bounded := self._bounded(tree))[0]:
            raise InputError(
                f"Nothing bounds the number of records: {_unbounded_example(release, tree, bounded)}, so a "
                "flat prior on the total has no posterior. Give Release n=, exactly or as (low, high), "
                "observe the total, or .exclude cells that cannot occur."
            )

    def _add(self, release: Release, term: Term) -> None:
        likelihood, nowhere = term.likelihood, np.flatnonzero(term.nodes < 0)
        at_zero = (
            likelihood.log(likelihood.parameters[nowhere], np.zeros(len(nowhere)))
            if len(nowhere)
            else np.zeros(0)
        )
        if np.isinf(at_zero).any():
            place = release.measurements[term.source].describe(nowhere[np.isinf(at_zero).argmax()])
            raise InputError(
                f"{release.describe(term.source)}: no record can count{place or ' in it'}, so its result is "
                "impossible. Check the result, its condition and the domain's exclusions."
            )
        self.log_constant += float(at_zero.sum())
        hard = (likelihood.spread == 0) & (term.nodes >= 0)
        np.maximum.at(self.low, term.nodes[hard], np.ceil(likelihood.peak[hard, 0]))
        np.minimum.at(self.high, term.nodes[hard], np.floor(likelihood.peak[hard, 1]))
        self.terms.append(term)

    def _add_survey(self, release: Release, index: int, nodes: Ints) -> None:
        """A record keeps its category with chance truth - lie, or else names any at random.

        Given how many kept theirs, those records are a sample like any other, and the rest say nothing.
        That leaves one Poisson factor for each category's random reports, and one for the total kept.
        """
        mechanism, reports = release.measurements[index].mechanism, release.measurements[index].result
        assert isinstance(mechanism, RandomizedResponse)
        truth, lie = mechanism.odds(len(reports))
        self.unrevealed_of = n = int(reports.sum())
        at_random, kept = lie * max(n, 1), (truth - lie) * max(n, 1)

        def poisson(mean: float, origins: Floats, sign: int) -> CellLikelihood:
            def log(rows: Floats, true: Floats) -> Floats:
                count = rows[:, 0] + sign * true
                return np.asarray(count * math.log(mean) - mean - gammaln(count + 1))

            peak = np.repeat(sign * (mean - origins)[:, None], 2, axis=1)
            return CellLikelihood(
                origins[:, None], log, lambda _, true: 0 * true, peak, np.full(len(origins), 1 + mean**0.5)
            )

        self._add(release, Term(poisson(at_random, reports, -1), nodes, index))
        self._add(release, Term(poisson(kept, np.zeros(1), 1), np.zeros(1, np.int64), index))
        self.high[nodes[nodes >= 0]] = reports[nodes >= 0]
        self.log_constant += float(gammaln(n + 1)) - n * math.log(max(n, 1)) + max(n, 1)

    def _propagate(self, release: Release, tree: Tree) -> None:
        low, high = self.low, self.high
        levels = [level[tree.informed[level]] for level in tree.levels]
        for level in reversed(levels):
            low[level] = np.maximum(low[level], low[level + 1] + low[tree.right[level]])
            high[level] = np.minimum(high[level], high[level + 1] + high[tree.right[level]])
        if len(impossible := np.flatnonzero(low > high)):
            raise self._contradiction(release, tree, int(impossible[-1]))
        for level in levels:
            for child, sibling in ((level + 1, tree.right[level]), (tree.right[level], level + 1)):
                low[child] = np.maximum(low[child], low[level] - high[sibling])
                high[child] = np.minimum(high[child], high[level] - low[sibling])

    def _contradiction(self, release: Release, tree: Tree, node: int) -> InputError:
        involved, place = [], ""
        for term in self.terms:
            hard = term.likelihood.spread == 0
            if (hard & (term.nodes >= node) & (term.nodes < node + 2 * tree.size[node] - 1)).any():
                involved.append(release.describe(term.source))
            if (here := hard & (term.nodes == node)).any():
                place = place or release.measurements[term.source].describe(int(here.argmax()))
        involved = involved[:6] + ["others"] * (len(involved) > 6)
        if node == 0 and (total := release.known_total if release.n is None else release.n) is not None:
            involved.append(f"n={total}")
        subject = "the total" if node == 0 else f"the count{place}"
        return InputError(
            f"{'; '.join(involved)}: no data set fits, because {subject} would be at least "
            f"{self.low[node]:,.0f} and at most {self.high[node]:,.0f}. Check these exact values; if one was "
            "noisy or rounded, say so in its mechanism."
        )

    def _bounded(self, tree: Tree) -> Bools:
        """The nodes whose count some result, or results on all of its parts, show to be finite."""
        bounded = np.zeros(len(tree.size), dtype=bool)
        for term in self.terms:
            bounded[term.nodes[np.isfinite(term.likelihood.peak[:, 1]) & (term.nodes >= 0)]] = True
        for level in reversed(tree.levels):
            bounded[level] |= bounded[level + 1] & bounded[tree.right[level]]
        return bounded


def _unbounded_example(release: Release, tree: Tree, bounded: Bools) -> str:
    node = 0
    while tree.size[node] > 1:
        node = tree.right[node] if bounded[node + 1] else node + 1
    cell = describe_entry(release.grid.labels, int(tree.cells[tree.first_cell[node]]))
    for index, nodes in enumerate(tree.measured):
        if ((nodes >= 0) & (nodes <= node) & (node < nodes + 2 * tree.size[nodes] - 1)).any():
            return f"{release.describe(index)}, allows any larger count{cell}"
    return f"no observation counts the records{cell}"
