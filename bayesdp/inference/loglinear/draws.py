"""Whole tables, and the population's, from draws of the measured effects."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cache, cached_property

import numpy as np
from scipy import sparse

from bayesdp.arrays import Array, Floats, Ints
from bayesdp.grid import Grid
from bayesdp.inference.compiled import in_parallel
from bayesdp.inference.counts import Conditioner, Model, PackedCounts, Packing
from bayesdp.inference.counts.kriging import agreeing
from bayesdp.inference.loglinear.completion import Completion
from bayesdp.inference.loglinear.kernels.tables import LANES
from bayesdp.inference.loglinear.model import Estimate
from bayesdp.inference.loglinear.restoring import Restorer
from bayesdp.inference.mcmc import CHAINS
from bayesdp.inference.mcmc.threads import with_progress
from bayesdp.posterior import REPLICA_DRAWS, About
from bayesdp.queries import Counts, ListedCounts

_VALUES_PER_BLOCK, _VALUES_REMEMBERED, _REPLICA_VALUES = 2**17, 2**26, 2**24


class _Use(IntEnum):
    RATES = auto()
    COUNTS = auto()
    POPULATION = auto()
    PRIOR = auto()
    READINGS = auto()


@dataclass(frozen=True, eq=False)
class _Made:
    """The `Counts` of tables that `make` gives a block at a time."""

    grid: Grid
    draws: int
    blocks: list[range]
    make: Callable[[range], Array]

    def project(self, matrix: sparse.csc_array) -> Array:
        return np.concatenate(in_parallel(lambda block: (matrix @ self.make(block).T).T, self.blocks))


class LogLinearDraws:
    """Each of the chains' `positions` serves a run of neighbouring draws, as long as its weight calls for."""

    def __init__(
        self,
        model: Model,
        estimate: Estimate,
        positions: Floats,
        weights: Floats,
        draws: int,
        rng: np.random.Generator,
        *,
        direct: bool,
    ) -> None:
        self._direct, release = direct, model.release
        self._release, self._estimate, self._key = release, estimate, int(rng.integers(2**63))
        self._completion = Completion(estimate)
        margins = estimate.margins(positions[:: len(positions) // 256 + 1])
        layout = estimate.effects.layout
        totals = margins[:, : layout.starts[1]].sum(axis=1)
        self._most = 10 * totals.max()
        packing = Packing(release.grid.size, min(release.known_total or np.inf, self._most + 4096))
        self.size = min(draws, packing.most_draws // CHAINS * CHAINS)
        running = np.cumsum(weights)
        self._positions = positions
        self._sources = np.searchsorted(running, (np.arange(self.size) + 0.5) * running[-1] / self.size)
        self._restorer: Restorer | None = None
        if estimate.aims is not None:
            typical = self._rates(_spread(self.size, 4 * LANES)).mean(axis=0)
            self._restorer = Restorer(release, estimate.aims, margins @ layout.rows.T, typical)
        self._conditioner = Conditioner(model, self._rates(_spread(self.size, LANES)), rng)
        self._stored = PackedCounts(release.grid, packing, np.empty((self.size, packing.width), np.uint8))

        def store(block: range) -> None:
            packing.pack(self._tables(np.array(block)), self._stored.packed[block.start : block.stop])

        with_progress(store, self._blocks(self.size), "Drawing tables")
        self.settled = self._conditioner.settled

    def _blocks(self, draws: int) -> list[range]:
        step = LANES * max(_VALUES_PER_BLOCK // (LANES * self._release.grid.size), 1)
        return [range(start, min(start + step, draws)) for start in range(0, draws, step)]

    def _stream(self, use: _Use, draws: Ints, variant: int = 0) -> np.random.Generator:
        return np.random.default_rng([self._key, use, int(draws[0]), variant])

    def _rates(self, draws: Ints, variant: int = 0) -> Array:
        """Expected counts. Another `variant` redraws the effects that nothing measured."""
        used, which = np.unique(self._sources[draws], return_inverse=True)
        positions, estimate = self._positions[used], self._estimate
        hyperparameters = estimate.hyperparameters + positions[:, : len(estimate.hyperparameters)]
        rng = self._stream(_Use.RATES, draws, variant)
        margins, jitter = estimate.margins(positions)[which], estimate.sharp and not variant
        rates = self._completion.tables(margins, hyperparameters[which], rng, jitter=jitter)
        if self._restorer is None:
            return rates
        # Variants share this stream, as they share the measured sums.
        readings = self._stream(_Use.READINGS, draws)
        return self._restorer.restored(rates, margins @ estimate.effects.layout.rows.T, readings)

    def _tables(self, draws: Ints) -> Array:
        return self._conditioner.draw(self._rates(draws), self._stream(_Use.COUNTS, draws))

    def _population(self, draws: Ints, tables: Array) -> Array:
        """Large cells follow the counts, with sampling error, and small ones the rates.

        The rates alone would be too sure: their likelihood takes each table's sampling error as its own.
        """
        rates = self._rates(draws)
        shapes = rates * (tables + 1) / (rates + 1)
        amounts = self._stream(_Use.POPULATION, draws).standard_gamma(shapes) + 1e-9 * rates
        return np.asarray(amounts * (tables.sum(axis=1) / amounts.sum(axis=1))[:, None])

    def _made(self, draws: int, make: Callable[[range], Array]) -> _Made:
        small = draws * self._release.grid.size <= _VALUES_REMEMBERED
        return _Made(self._release.grid, draws, self._blocks(draws), cache(make) if small else make)

    @cached_property
    def _populations(self) -> _Made:
        def make(block: range) -> Array:
            tables = self._stored.packing.unpack(self._stored.packed[block.start : block.stop])
            return self._population(np.array(block), tables)

        return self._made(self.size, make)

    def counts(self, about: About) -> Counts:
        return self._populations if about == "population" else self._stored

    def table(self, draw: int) -> Ints:
        return self._stored.table(draw)

    def replicas(self, about: About) -> tuple[Counts, Counts, Counts]:
        return self._replicas

    @cached_property
    def _replicas(self) -> tuple[Counts, Counts, Counts]:
        """Rates stand for the tables here, so that sampling error does not count as the prior's doing."""
        size = min(REPLICA_DRAWS, self.size, max(_REPLICA_VALUES // self._release.grid.size, 2 * LANES))
        chosen, (low, high) = _spread(self.size, size), self._release.total_range or (0, self._most)

        def from_prior(block: range) -> Array:
            rng = self._stream(_Use.PRIOR, chosen[block])
            return np.asarray(
                self._completion.prior_shares(len(block), rng) * rng.uniform(low, high, (len(block), 1))
            )

        grid, model = self._release.grid, self._conditioner.model
        first, second = self._rates(chosen, 1), self._rates(chosen, 2)
        if not self._direct:  # then the margins too are in part the prior's doing
            measured = model.rows.matrix[model.measured][:, model.cells.merged] @ sparse.diags_array(
                1.0 * grid.possible
            )
            second = agreeing(measured, first, np.roll(second, size // 2, axis=0))
        return ListedCounts(grid, first), ListedCounts(grid, second), self._made(size, from_prior)


def _spread(among: int, count: int) -> Ints:
    return np.arange(count) * among // count
