"""Draws of a wide data set, each held as rows of alike records, and their counts on any grid."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesdp.arrays import Array, Floats, Ints
from bayesdp.axis import User
from bayesdp.inference.compiled import in_parallel
from bayesdp.inference.wide.kernels.dealing import add_places, tally
from bayesdp.inference.wide.parts import Part
from bayesdp.inference.wide.regions import Regions
from bayesdp.posterior import About
from bayesdp.queries import Query

_SAMPLING_ERRORS = 2**20


class Block(NamedTuple):
    """Data sets, one after another. `columns` has each attribute's values; a row is `weights` records."""

    columns: Array
    weights: Array
    bounds: Ints

    @property
    def draws(self) -> int:
        return len(self.bounds) - 1


@cache
def _sampling_errors() -> Array:
    """With mean 0 and variance 1, and never below -1. Each block reads them from its own start."""
    return np.random.default_rng(0).standard_exponential(_SAMPLING_ERRORS, np.float32) - 1


@dataclass(frozen=True, eq=False)
class DataSets:
    """`key` seeds the population's sampling error."""

    names: Sequence[str]
    blocks: Sequence[Block]
    key: int

    @property
    def draws(self) -> int:
        return sum(block.draws for block in self.blocks)

    def weights(self, index: int, about: About) -> Floats:
        """The population's are the Bayesian bootstrap's, but for a row's skewness."""
        _, weights, bounds = self.blocks[index]
        if about == "dataset":
            return weights.astype(np.float64)
        start = np.random.default_rng([self.key, index]).integers(_SAMPLING_ERRORS)
        errors = np.resize(np.roll(_sampling_errors(), start), len(weights))
        shaken: Floats = weights + np.sqrt(weights, dtype=np.float64) * errors
        totals, sums = (
            np.diff(np.append(0, each.cumsum(dtype=np.float64))[bounds]) for each in (weights, shaken)
        )
        return np.asarray(shaken * (totals / (sums + 1e-300)).repeat(np.diff(bounds)))

    def only(self, draw: int) -> "DataSets":
        ends = np.cumsum([block.draws for block in self.blocks])
        index = int(np.searchsorted(ends, draw, side="right"))
        columns, weights, bounds = self.blocks[index]
        start, stop = bounds[draw - ends[index] + len(bounds) - 1 :][:2]
        block = Block(columns[:, start:stop], weights[start:stop], np.array([0, stop - start]))
        return replace(self, blocks=[block])


@dataclass(frozen=True, eq=False)
class PartCounts:
    """The `Counts` of data sets on the grid of a few attributes."""

    data: DataSets
    grid: Part
    about: About = "dataset"

    @property
    def draws(self) -> int:
        return self.data.draws

    def project(self, matrix: sparse.csc_array) -> Array:
        blocks, grid = self.data.blocks, self.grid
        kind = np.result_type(matrix.dtype, np.int64 if self.about == "dataset" else np.float64)
        parts = (
            matrix.indptr.astype(np.int64),
            matrix.indices.astype(np.int64),
            matrix.data.astype(np.float64),
        )
        out, starts = (
            np.empty((self.draws, matrix.shape[0]), kind),
            np.cumsum([0, *(b.draws for b in blocks)]),
        )
        strides = np.cumprod([1, *grid.shape[::-1]])[-2::-1]
        places = {
            self.data.names.index(each.name): (each.sets * stride).astype(np.int32)
            for each, stride in zip(grid.attributes, strides, strict=True)
        }

        def fill(index: int) -> None:
            cells = np.zeros(len(blocks[index].weights), np.int32)
            for column, own in places.items():
                add_places(blocks[index].columns[column].astype(np.uint16), own, cells)
            sums = np.zeros((blocks[index].draws, matrix.shape[0]))
            tally(cells, self.data.weights(index, self.about), blocks[index].bounds, *parts, sums)
            out[starts[index] : starts[index + 1]] = sums

        in_parallel(fill, range(len(blocks)))
        return out


@dataclass(frozen=True, eq=False)
class RegionCounts:
    """The `Counts` of data sets on the cells of all regions, which belong to no one grid."""

    data: DataSets
    regions: Regions

    @property
    def grid(self) -> Part:
        return self.regions.part(())

    @property
    def draws(self) -> int:
        return self.data.draws

    def project(self, matrix: sparse.csc_array) -> Array:
        out = np.zeros((self.draws, matrix.shape[0]))
        for scope, region in self.regions.tables.items():
            own = matrix[:, region.cells]
            if len(rows := np.unique(own.indices)):
                out[:, rows] += PartCounts(self.data, self.regions.part(scope)).project(own[rows])
        return out


@dataclass(frozen=True, eq=False)
class WideDraws:
    """The `Draws` on the grid that `question` reads. `make_replicas` gives the data sets of `Replicas`."""

    regions: Regions
    data: DataSets
    make_replicas: Callable[[], Sequence[DataSets]]
    question: User = Query()

    @cached_property
    def grid(self) -> Part:
        return Part.asked(self.regions.release.domain, self.regions.attributes, self.question)

    def counts(self, about: About) -> PartCounts:
        return PartCounts(self.data, self.grid, about)

    def replicas(self, about: About) -> tuple[PartCounts, PartCounts, PartCounts]:
        first, second, prior = (PartCounts(each, self.grid) for each in self.make_replicas())
        return first, second, prior

    def table(self, draw: int) -> Ints:
        cells = sparse.eye_array(self.grid.size, dtype=np.int64, format="csc")
        return np.asarray(PartCounts(self.data.only(draw), self.grid).project(cells)[0])
