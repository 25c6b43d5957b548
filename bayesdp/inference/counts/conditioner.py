"""Whole tables from Poisson rates, conditioned on a release."""

import math

import numpy as np

from bayesdp.arrays import Floats, Ints
from bayesdp.inference.counts.law import CellLaw
from bayesdp.inference.counts.model import Model
from bayesdp.inference.counts.moves import Chooser, rounds_for
from bayesdp.inference.counts.repair import Repairer
from bayesdp.inference.counts.starts import Starts
from bayesdp.inference.counts.walker import Walker

# A cell is visited if it has this share of some row's variance, or is among that row's few largest.
_LEVERAGE, _LARGEST = 0.05, 3
_PILOTS, _FEWEST_SWEEPS, _MOST_SWEEPS, _ATTEMPTS = 16, 4, 256, 6
# The work of one draw's sweeps: so little that starting them costs more, and the most that is allowed.
_FREE_WORK, _MOST_WORK = 10_000, 400_000
# A draw that fits this many of the pilots' sds worse than they do gets a longer run.
_STRAY, _LONGER = 8, 8
_UNSETTLED_SHARE = 0.01
_MOVES, _VALUES_AT_ONCE = 4000, 2**16


class Conditioner:
    """Draws tables of independent Poisson counts given the results, for rates that already all but fit them.

    A Poisson table is shifted as it would be if all were Gaussian, and repaired until it meets every hard
    constraint. Then `sweeps` exact steps on the cells that matter correct the rest.
    """

    def __init__(self, model: Model, pilot_rates: Floats, rng: np.random.Generator) -> None:
        """`model` has passed `check`. `pilot_rates` holds one or more rows like those to come."""
        self.model = model
        pilots = self._merged(np.atleast_2d(pilot_rates))
        pilots = pilots[np.arange(_PILOTS) % len(pilots)]
        self._law, rates = CellLaw(model, None), pilots.mean(axis=0, keepdims=True)
        typical = np.append(rates, model.rows.latent_means)
        self._starts, self._anchors = Starts(model, rates[0]), _influential(model, typical)
        chooser = Chooser(model, self._law, typical, 0, rng)
        self._pool = chooser.pool(rounds_for(len(self._anchors), _MOVES), self._anchors)
        self._most_sweeps = int(np.clip(_MOST_WORK // self._pool.work, _FEWEST_SWEEPS, _MOST_SWEEPS))
        self._repairer: Repairer | None = None
        if model.is_stiff:
            self._prepare_repairs(typical, self._start(rates, rng), rng)
        self._strays: list[bool] = []
        self._calibrate(self._repaired(self._start(pilots, rng), rng), pilots)

    @property
    def settled(self) -> bool:
        """Whether the runs so far were long enough. If not, tables may miss results by more than noise."""
        return self._long_enough and sum(self._strays) <= _UNSETTLED_SHARE * len(self._strays)

    def draw(self, rates: Floats, rng: np.random.Generator) -> Ints:
        """A table for each row of `rates`, which is (draws, cells of the grid). Threads may share this."""
        step, tables = max(_VALUES_AT_ONCE // rates.shape[1], 8), np.empty(rates.shape, np.int64)
        for start in range(0, len(rates), step):
            own = rates[start : start + step]
            walker = self._repaired(self._start(self._merged(own), rng), rng)
            walker.run(self._pool, self.sweeps)
            for index in np.flatnonzero(walker.batch.logs < self._least_log).tolist():
                walker.only(index).run(self._pool, min(_LONGER * self.sweeps, self._most_sweeps))
            self._strays += (walker.batch.logs < self._least_log).tolist()
            tables[start : start + step] = self._split(walker.batch.tables, own, rng)
        return tables

    def _merged(self, rates: Floats) -> Floats:
        cells = self.model.cells
        if cells.size < rates.shape[1]:
            merged = np.empty((len(rates), cells.size))
            for band, members in cells.by_size:
                merged[:, band] = rates[:, members].sum(axis=-1)
            rates = merged
        return np.asarray(rates * self.model.movable[: cells.size], np.float64)

    def _split(self, merged: Floats, rates: Floats, rng: np.random.Generator) -> Floats:
        if self.model.cells.size == rates.shape[1]:
            return merged[:, : rates.shape[1]]
        tables = np.zeros(rates.shape)
        for band, members in self.model.cells.by_size:
            own = rates[:, members].astype(np.float64) + 1e-300
            shares = own / own.sum(axis=-1, keepdims=True)
            tables[:, members] = rng.multinomial(merged[:, band].astype(np.int64), shares)
        return tables

    def _start(self, rates: Floats, rng: np.random.Generator) -> Walker:
        return Walker.at(self.model, self._law, self._starts.draw(rates, rng), rng, rates)

    def _prepare_repairs(self, typical: Floats, walker: Walker, rng: np.random.Generator) -> None:
        """Find a table to fall back on, and sums to aim at where results have all but no noise."""
        self._repairer = Repairer(self.model, self._law, typical, rng, self._anchors)
        if not self._repairer.mend(walker):
            Repairer(self.model, self._law, typical, rng).insist(walker)
        aims = []
        for _ in range(2 * _PILOTS):
            walker.run(self._pool, self._most_sweeps)
            aims.append(walker.sums.copy())
        self._feasible, self._aims = walker.counts.copy(), aims[_PILOTS:]

    def _repaired(self, walker: Walker, rng: np.random.Generator) -> Walker:
        for index in range(len(walker.batch.tables) if self._repairer else 0):
            assert self._repairer
            one, aims = walker.only(index), self._aims[rng.integers(len(self._aims))]
            if not self._repairer.mend(one, _ATTEMPTS, aims):
                one.place(self._feasible)
                one.run(
                    self._repairer.keeping,
                    min(_MOST_WORK * 16 // self._repairer.keeping.work + 1, _MOST_SWEEPS),
                )
                self._strays.append(True)
        return walker

    def _calibrate(self, pilots: Walker, rates: Floats) -> None:
        """Take the fewest sweeps after which four times as many would not change how well the pilots fit."""
        sweeps, done, fits, typical = (
            int(np.clip(_FREE_WORK // self._pool.work, 1, 32)),
            0,
            [],
            rates[:, self._anchors],
        )
        self._long_enough = False
        while sweeps <= 4 * self._most_sweeps and not self._long_enough:
            pilots.run(self._pool, sweeps - done)
            strays = (pilots.batch.tables[:, self._anchors] - typical) ** 2 / (typical + 1)
            fits.append(pilots.batch.logs - strays.sum(axis=1) / 2)
            allowed = 3 * fits[-1].std() / math.sqrt(_PILOTS) + 1
            self._long_enough = len(fits) > 2 and abs(fits[-3].mean() - fits[-1].mean()) <= allowed
            sweeps, done = 2 * sweeps, sweeps
        self.sweeps = done // 4 if self._long_enough else self._most_sweeps
        self._least_log = pilots.batch.logs.mean() - _STRAY * (pilots.batch.logs.std() + 2)


def _influential(model: Model, typical: Floats) -> Ints:
    """The cells that a short run visits."""
    entries = model.rows.matrix[:, : model.cells.size].tocoo()
    variances = entries.data**2 * typical[entries.col]
    whole = np.bincount(entries.row, variances, len(model.forms)) + model.spread**2
    order = np.lexsort((-variances, entries.row))
    rank = np.empty(len(order), np.int64)
    rank[order] = np.arange(len(order)) - np.searchsorted(entries.row[order], entries.row[order])
    cells = np.unique(entries.col[(variances > _LEVERAGE * whole[entries.row]) | (rank < _LARGEST)])
    return np.asarray(cells[model.movable[cells]], np.int64)
