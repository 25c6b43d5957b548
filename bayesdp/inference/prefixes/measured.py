"""A release's tree, and the node that each of its results counts."""

import copy
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from bayesdp.arrays import Floats, Ints, ranges_joined
from bayesdp.domain import MAX_CELLS, Domain
from bayesdp.errors import TooLargeError, UnsupportedError
from bayesdp.grid import Grid
from bayesdp.measurement import Measurement
from bayesdp.mechanisms import Additive
from bayesdp.prefix_tree import PrefixTree
from bayesdp.queries import Count
from bayesdp.queries.prefixes import Prefixes
from bayesdp.release import Release

# It keeps the weight of an exact result finite.
_LEAST_VARIANCE = 1e-12


@dataclass(frozen=True, eq=False)
class MeasuredTree:
    release: Release
    tree: PrefixTree
    # The tree's own measurement. Any others are of the total.
    own: Measurement
    nodes: list[Ints]

    @staticmethod
    def of(release: Release) -> "MeasuredTree":
        queries = [observation.query for observation in release.observations]
        place, query = next(each for each in enumerate(queries) if isinstance(each[1], Prefixes))
        assert isinstance(query, Prefixes)
        for index, (other, measurement) in enumerate(zip(queries, release.measurements, strict=True)):
            usable = index == place or (isinstance(other, Count) and other.where is None)
            if not (usable and isinstance(measurement.mechanism, Additive)):
                raise UnsupportedError(
                    f"{release.describe(index)}: a release with a tree may hold besides only noisy or exact "
                    "totals. Give the tree a release of its own: Release(domain, [tree])."
                )
        tree = query.tree(release.domain)
        nodes = [np.zeros(len(m.result), np.int64) for m in release.measurements]
        nodes[place] = tree.measured
        return MeasuredTree(release, tree, release.measurements[place], nodes)

    def last_counts(self) -> tuple[Floats, Floats]:
        """Each leaf's last result, and the variance of its noise."""
        likelihood, last = self.own.mechanism.cell_likelihood(self.own.result, None), -len(self.tree.leaves)
        assert likelihood is not None
        return np.nan_to_num(self.own.result[last:]).astype(np.float64), likelihood.spread[last:] ** 2

    def unbiased_total(self) -> int:
        """The least-squares number of records, within what is known of it."""
        weighted, precisions = np.zeros((2, self.tree.size))
        low, high = self.release.total_range or (0, np.inf)
        for measurement, nodes in zip(self.release.measurements, self.nodes, strict=True):
            likelihood = measurement.mechanism.cell_likelihood(measurement.result, None)
            assert likelihood is not None
            if len(nodes) == 1 and not likelihood.spread[0]:
                low, high = np.clip(likelihood.peak[0], low, high)
                continue
            own = 1 / np.maximum(likelihood.spread**2, _LEAST_VARIANCE)
            weighted += np.bincount(nodes, own * measurement.result, self.tree.size)
            precisions += np.bincount(nodes, own, self.tree.size)
        return round(float(np.clip(self.tree.pooled_root(weighted, precisions), low, high)))

    def on_leaves(self, *, matrices: bool = False) -> Release:
        """The release with the leaves as its cells. Its measurements are over those only with `matrices`."""
        if (leaves := len(self.tree.leaves)) > MAX_CELLS:
            raise TooLargeError(
                f"The tree has {leaves:,} leaves; fit's limit is {MAX_CELLS:,}. Use most_likely."
            )
        lowered = copy.copy(self.release)
        vars(lowered).update(fingerprint=self.release.fingerprint, grid=Grid(Domain(leaf=range(leaves))))
        if matrices:
            pairs = zip(self.release.measurements, self.nodes, strict=True)
            vars(lowered).update(measurements=tuple(replace(m, matrix=self._matrix(n)) for m, n in pairs))
        return lowered

    def _matrix(self, nodes: Ints) -> sparse.csr_array:
        sizes = self.tree.leaves_below()[nodes]
        starts = np.append(0, np.cumsum(sizes))
        columns = ranges_joined(self.tree.first_leaf[nodes], sizes)
        return sparse.csr_array((np.ones_like(columns), columns, starts), (len(nodes), len(self.tree.leaves)))
