"""Draws of the leaves' counts, as draws of the cells of any grid."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse

from bayesdp.arrays import Array, Bools, Floats, Ints, column_fingerprints
from bayesdp.grid import Grid
from bayesdp.inference.prefixes.interior import Interior
from bayesdp.inference.prefixes.measured import MeasuredTree
from bayesdp.inference.prefixes.shadows import Shadows
from bayesdp.posterior import About, Draws
from bayesdp.queries import Counts

_VALUES_AT_ONCE = 2**23


@dataclass(frozen=True, eq=False)
class LeafDraws:
    measured: MeasuredTree
    of_leaves: Draws
    key: int
    _shadows: dict[bytes, Shadows] = field(default_factory=dict, init=False)

    def counts(self, about: About) -> Counts:
        return self.of_leaves.counts(about)

    def replicas(self, about: About) -> tuple[Counts, Counts, Counts] | None:
        return self.of_leaves.replicas(about)

    def table(self, draw: int) -> Ints:
        return self.of_leaves.table(draw)

    @cached_property
    def interior(self) -> Interior:
        return Interior.learn(self.measured, self.table(0))

    def shadows(self, axes: Bools) -> Shadows:
        if axes.tobytes() not in self._shadows:
            self._shadows[axes.tobytes()] = Shadows.of(self.measured.tree, axes, self.table(0))
        return self._shadows[axes.tobytes()]

    def points(self, draw: int, counts: Ints) -> Floats:
        from bayesdp.inference.prefixes.kernels.clusters import scatter

        points = np.empty((len(self.measured.tree.space.sides), counts.sum()))
        scatter(self.key, draw, *self.interior.arrays, counts.astype(np.float64), points)
        return points


@dataclass(frozen=True, eq=False)
class GridDraws:
    """The `Draws` that one question sees. The grid has the tree's attributes."""

    leaves: LeafDraws
    grid: Grid
    # Whether the `named` leaves give a cluster to one of their cells, however unlikely that cell is, and
    # a leaf's records follow the finer leaves that differ from it only along `ignored` axes.
    trusting: bool = False

    def counts(self, about: About) -> "_Spread":
        return _Spread(self, self.leaves.counts(about), self.leaves.key)

    def replicas(self, about: About) -> tuple[Counts, Counts, Counts] | None:
        sets = self.leaves.replicas(about)
        assert sets is not None
        first, second, prior = (_Spread(self, each, self.leaves.key ^ i) for i, each in enumerate(sets, 1))
        return first, second, prior

    def table(self, draw: int) -> Ints:
        return self.leaves.table(draw)

    @cached_property
    def edges(self) -> Floats:
        """A row for each of the tree's attributes: where its bins end, and then infinity."""
        space = self.leaves.measured.tree.space
        edges = np.full((len(space.names), max(self.grid.shape)), np.inf)
        for row, name in zip(edges, space.names, strict=True):
            inner = list(self.grid.axes[name].edges or ())[1:-1]
            row[: len(inner)] = list(map(self.leaves.interior.on_line, inner)) if space.text else inner
        return edges

    @cached_property
    def bins(self) -> Ints:
        """(2, axes, leaves): the first and the last bin that each leaf meets."""
        corners = self.leaves.interior.corners
        bins = np.empty(corners.shape, np.int64)
        for axis, edges in enumerate(self.edges):
            bins[0, axis] = np.searchsorted(edges, corners[0, axis], side="right")
            bins[1, axis] = np.searchsorted(edges, corners[1, axis], side="left").clip(bins[0, axis])
        return bins

    @property
    def ignored(self) -> Bools:
        """The axes that the question sums over, if the tree has more than a map's two."""
        uncut = np.isinf(self.edges[:, 0])
        return np.asarray(uncut & (len(uncut) > 2 and not uncut.all()))

    @property
    def named(self) -> Bools:
        """The leaves in which the question singles out a string, or a box that lies wholly inside."""
        least_edges = 1 if self.leaves.measured.tree.space.text else 2
        return np.asarray((self.bins[1] - self.bins[0] >= least_edges)[~self.ignored].all(axis=0))


@dataclass(frozen=True, eq=False)
class _Spread:
    source: GridDraws
    of_leaves: Counts
    key: int

    @property
    def grid(self) -> Grid:
        return self.source.grid

    @property
    def draws(self) -> int:
        return self.of_leaves.draws

    def project(self, matrix: sparse.csc_array) -> Array:
        from bayesdp.inference.prefixes.kernels.clusters import spread  # `import bayesdp` must not load numba

        grid, bins, interior = self.grid, self.source.bins, self.source.leaves.interior
        # The tree may have its attributes in another order than the domain.
        order = [list(grid.axes).index(name) for name in interior.tree.space.names]
        cells = np.arange(grid.size).reshape(grid.shape).transpose(order)
        cut = _is_cut(column_fingerprints(matrix)[cells], bins)
        whole = np.flatnonzero(~cut)
        ones, shape = np.ones(len(whole), np.int64), (grid.size, len(cut))
        totals = self.of_leaves.project(
            (matrix @ sparse.csc_array((ones, (cells[tuple(bins[0][:, whole])], whole)), shape)).tocsc()
        )
        columns = (
            matrix.indptr.astype(np.int64),
            matrix.indices.astype(np.int64),
            matrix.data.astype(np.float64),
        )
        strides, added = np.array(cells.strides) // cells.itemsize, np.zeros(totals.shape)
        layout = self.source.named & self.source.trusting, bins, self.source.edges, strides
        follows = self.source.trusting and self.source.ignored.any()
        for some, amounts in (self._followed if follows else self._own)(np.flatnonzero(cut), len(cut)):
            is_whole, amounts = amounts.dtype.kind == "i", np.ascontiguousarray(amounts.T, np.float64)
            spread(self.key, is_whole, *interior.arrays, some, amounts, *layout, *columns, added)
        return np.asarray(totals + added.astype(totals.dtype))

    def _batches(self, places: Ints) -> Iterator[Ints]:
        step = max(_VALUES_AT_ONCE // self.draws, 1)
        return (places[start : start + step] for start in range(0, len(places), step))

    def _own(self, parted: Ints, leaves: int) -> Iterator[tuple[Ints, Array]]:
        """Some of the `parted` leaves at a time, with their records in each draw."""
        for some in self._batches(parted):
            rows = np.arange(len(some))
            yield (
                some,
                self.of_leaves.project(
                    sparse.csc_array((np.ones_like(rows), (rows, some)), (len(some), leaves))
                ),
            )

    def _followed(self, parted: Ints, leaves: int) -> Iterator[tuple[Ints, Array]]:
        """The same records, moved to the finest leaves within their shadows."""
        shadows = self.source.leaves.shadows(~self.source.ignored)
        cast = shadows.cast @ sparse.csr_array((np.ones_like(parted), (parted, parted)), (leaves, leaves))
        offsets = np.random.default_rng(self.key).random(self.draws)
        for sources in self._batches(np.flatnonzero(np.diff(cast.indptr))):
            amounts = self.of_leaves.project(cast[sources].tocsc())
            shares = [each[:, sources].tocsr() for each in shadows.finest]
            for some in self._batches(np.flatnonzero(np.diff(shares[0].indptr))):
                moved: Array = np.empty((len(some), self.draws))
                for turn, each in enumerate(shares):
                    moved[:, turn :: len(shares)] = each[some] @ amounts[turn :: len(shares)].T
                if amounts.dtype.kind == "i":  # rounding the running total loses no record
                    ends = np.floor(moved.cumsum(axis=0) + offsets).astype(np.int64)
                    moved = np.diff(ends, axis=0, prepend=0)
                yield some, moved.T


def _is_cut(columns: Array, bins: Ints) -> Bools:
    """Which leaves meet cells that count differently. `columns` has a fingerprint for each cell."""
    cut = (bins[0] < bins[1]).any(axis=0)
    spans, which = np.unique(bins[:, :, cut], axis=2, return_inverse=True)
    met = (columns[tuple(map(slice, first, last + 1))] for first, last in spans.transpose(2, 0, 1))
    cut[cut] = np.array([(each != each.flat[0]).any() for each in met], dtype=bool)[which.reshape(-1)]
    return np.asarray(cut)
