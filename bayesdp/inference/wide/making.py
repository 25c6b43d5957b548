"""The posterior's data sets, as many and as fine as memory allows."""

import math
import threading
from collections.abc import Callable
from enum import IntEnum, auto
from functools import cache, partial
from itertools import product

import numpy as np

from bayesdp.arrays import Floats
from bayesdp.inference.mcmc.threads import with_progress
from bayesdp.inference.wide.dependence import Dependence
from bayesdp.inference.wide.kernels.dealing import make_records
from bayesdp.inference.wide.propagation import Propagation
from bayesdp.inference.wide.recipe import Recipe, prior_shares
from bayesdp.inference.wide.store import Block, DataSets, WideDraws
from bayesdp.inference.wide.tables import TableDraws

MAX_BYTES = 3 * 2**29
_FEWEST_ROWS, _MOST_ROWS = 2**12, 2**16
# A hand is worth its splits only where a row is several records.
_HANDS, _RECORDS_PER_HAND = (32, 16, 8, 4, 2), 4
_DRAWS_AT_ONCE, _CELLS_AT_ONCE, _REPLICAS, _PILOTS = 32, 2**21, 64, 8
# Where a cycle's tables leave no room for the dependence that a draw adds, it is tried again with less.
_STRENGTHS, _SMALL_MISFIT = [1.0, 0.4, 0.1, 0.0], 0.1


class _Use(IntEnum):
    TABLES = auto()
    RECORDS = auto()
    REPLICA_TABLES = auto()
    FIRST = auto()
    SECOND = auto()
    PRIOR = auto()


def _rows_and_hands(means: Floats, records: int, room: int) -> tuple[int, int]:
    """How many rows a data set starts with, if it may come to `room` of them, and in how many hands."""

    def splits(hands: int) -> float:  # about one for each cell that a hand has records in
        return float(np.minimum(means, hands).sum())

    if records <= min(max(room, _FEWEST_ROWS), _MOST_ROWS):
        return records, 1
    weight = records / np.clip(room, _FEWEST_ROWS, _MOST_ROWS)
    hands = next((h for h in _HANDS if h * _RECORDS_PER_HAND <= weight and splits(h) <= 0.6 * room), 1)
    return int(np.clip(room - splits(hands), _FEWEST_ROWS, min(_MOST_ROWS, records))), hands


class Maker:
    def __init__(
        self, found: Propagation, fixed: Floats | None, draws: int, rng: np.random.Generator
    ) -> None:
        self._regions = regions = found.regions
        self._fixed, self._tables, self._key = fixed, TableDraws(found, rng), int(rng.integers(2**63))
        means = self._tables.means
        self._recipe = Recipe(regions, self._tables, fixed)
        self._step = int(np.clip(_CELLS_AT_ONCE // regions.size, 1, _DRAWS_AT_ONCE))
        self._total = max(float(means[-1]), 1)
        some = self._tables.draw(self._step, rng)
        # `drawn` is one draw of the regions' cells, by which to judge the results.
        most, self.drawn = int(self._totals(some, rng).max() * 1.02) + 10, some[0]
        self._kind = np.min_scalar_type(max(len(each.sets) for each in regions.attributes) - 1)
        width = (
            len(regions.sizes) * self._kind.itemsize + np.min_scalar_type(most // _FEWEST_ROWS + 1).itemsize
        )
        rows, hands = _rows_and_hands(means, most, MAX_BYTES // (draws * width))
        self._dependence = Dependence(self._recipe.columns, (hands, -(-rows // hands)), rng)
        self._local = threading.local()
        self._rows = self._dependence.queues[0].size
        # How many records a row stands for, at most.
        self.resolution = math.ceil(self._total / self._rows)
        # The pilot adds no dependence within cliques, and so shows how closely the tables can be met.
        self._strengths, self._allowed, self._misfits = _STRENGTHS[-1:], 0.0, list[float]()
        pilot = self._block(self._tables.draw, _Use.TABLES, _Use.RECORDS, range(min(self._step, _PILOTS)))
        self.misfit = float(np.median(self._misfits))
        self._strengths, self._allowed = _STRENGTHS, max(2 * self.misfit, _SMALL_MISFIT)
        # With leeway, so that a rough estimate of the rows seldom costs draws.
        self.draws = min(draws, max(int(1.3 * MAX_BYTES * pilot.draws / (len(pilot.weights) * width + 1)), 1))
        self.effective_draws = -(-self.draws // self._tables.sharing)

    def _totals(self, cells: Floats, rng: np.random.Generator) -> Floats:
        low, high = self._regions.release.total_range or (0, None)
        return np.floor(cells[:, -1] + rng.uniform(0.01, 0.99, len(cells))).clip(low, high)

    def _prior_tables(self, draws: int, rng: np.random.Generator) -> Floats:
        """Independent attributes with any shares, and any total that the release does not rule out."""
        regions = self._regions
        shares = [prior_shares(each, draws, self._fixed, rng) for each in regions.attributes]
        low, high = regions.release.total_range or (0, 10 * self._total)
        cells = np.ones((draws, regions.size)) * rng.uniform(low, high, (draws, 1))
        for scope, region in regions.tables.items():
            for each in scope:
                cells[:, region.cells] *= shares[each][:, region.places_in((each,))]
        return np.asarray(cells * regions.possible)

    def _block(
        self, tables: Callable[[int, np.random.Generator], Floats], for_tables: _Use, use: _Use, draws: range
    ) -> Block:
        rng = np.random.default_rng([self._key, for_tables, draws.start])
        cells = tables(len(draws), rng)
        totals, rng = self._totals(cells, rng), np.random.default_rng([self._key, use, draws.start])
        cells, queues = self._recipe.with_values(cells, rng), self._dependence.queues
        if not hasattr(self._local, "workspace"):
            self._local.workspace = self._recipe.workspace(queues)
        (deal, work), columns, weights = self._local.workspace, [], []
        met: list[tuple[Floats, int]] = []
        for own, total, traits in zip(
            cells, map(int, totals), self._dependence.draw(len(draws), rng), strict=True
        ):
            # Tables that no records can have are impossible, so the last that were met serve again.
            for tried, strength in product([(own, total), *met[-1:]], self._strengths):
                rows, misfit = make_records(deal, work, tried[0], tried[1], traits, strength, rng)
                if misfit <= self._allowed or use == _Use.PRIOR:
                    met.append(tried)
                    break
            self._misfits.append(misfit)
            columns.append(deal.columns[self._recipe.finals, :rows].astype(self._kind, copy=False))
            weights.append(deal.weights[:rows].astype(np.min_scalar_type(tried[1] // self._rows + 1)))
        return Block(np.hstack(columns), np.concatenate(weights), np.cumsum([0, *map(len, weights)]))

    def _data_sets(self, draws: int, make: Callable[[range], Block]) -> DataSets:
        spans = [range(start, min(start + self._step, draws)) for start in range(0, draws, self._step)]
        return DataSets(
            self._regions.release.domain.names, with_progress(make, spans, "Drawing records"), self._key
        )

    def _replicas(self) -> list[DataSets]:
        makers = [
            (self._tables.draw, _Use.FIRST),
            (self._tables.draw, _Use.SECOND),
            (self._prior_tables, _Use.PRIOR),
        ]
        count = min(_REPLICAS, self.draws)
        return [
            self._data_sets(count, partial(self._block, make, _Use.REPLICA_TABLES, use))
            for make, use in makers
        ]

    def make(self) -> WideDraws:
        data = self._data_sets(self.draws, partial(self._block, self._tables.draw, _Use.TABLES, _Use.RECORDS))
        return WideDraws(self._regions, data, cache(self._replicas))
