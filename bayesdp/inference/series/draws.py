"""Draws of any linear map of the table. Only the series that it uses are drawn, and none is kept."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import sparse

from bayesdp.arrays import Array, Floats, Ints
from bayesdp.grid import Grid
from bayesdp.inference.compiled import in_parallel
from bayesdp.inference.series.batch import Batch, batches
from bayesdp.inference.series.kernels.chains import place_states
from bayesdp.inference.series.levels import DIMMED, OUTLIER_SHAPE, TEMPERS, Levels
from bayesdp.posterior import REPLICA_DRAWS, About

_BATCHES_AT_ONCE = 8


def _picked(chances: Floats, rows: Ints, bits: Array) -> Ints:
    """A column for each of these rows, by its chances and 64 random bits."""
    return np.asarray((chances.cumsum(axis=1)[rows, :-1] <= bits[:, None] / 2.0**64).sum(axis=1))


@dataclass(frozen=True, eq=False)
class SeriesDraws:
    grid: Grid
    levels: Levels
    # The chance of each (series, outlook, home), and of each (series, home, temper).
    homes: Floats
    tempers: Floats
    # Each draw's outlook, and its tide at each step.
    outlooks: Ints
    tides: Floats
    key: int

    def counts(self, about: About) -> "SeriesCounts":
        return SeriesCounts(self, np.arange(len(self.outlooks)), about)

    def replicas(self, about: About) -> tuple["SeriesCounts", "SeriesCounts", "SeriesCounts"]:
        first = np.arange(min(len(self.outlooks), REPLICA_DRAWS))
        return (
            SeriesCounts(self, first, about),
            SeriesCounts(self, first, about, "refilled"),
            SeriesCounts(self, first, about, "prior"),
        )

    def table(self, draw: int) -> Ints:
        cells = sparse.eye_array(self.grid.size, dtype=np.int64, format="csc")
        return SeriesCounts(self, np.array([draw]), "dataset").project(cells).reshape(-1)


@dataclass(frozen=True, eq=False)
class SeriesCounts:
    """Some of a fit's draws. A "refilled" draw takes its suppressed cells from another."""

    fit: SeriesDraws
    chosen: Ints
    about: About
    kind: Literal["posterior", "refilled", "prior"] = "posterior"

    @property
    def grid(self) -> Grid:
        return self.fit.grid

    @property
    def draws(self) -> int:
        return len(self.chosen)

    @cached_property
    def _tides(self) -> Floats:
        return np.ascontiguousarray(self.fit.tides[:, self.chosen])

    def project(self, matrix: sparse.csc_array) -> Array:
        panel, possible = self.fit.levels.panel, self.grid.possible
        population = self.about == "population" and self.kind != "prior"
        matrix = sparse.csc_array(matrix * possible)
        used = (np.diff(matrix.indptr)[panel.cells] > 0).any(axis=1) | population
        whole = not population and matrix.dtype.kind in "iub"
        out = np.zeros((matrix.shape[0], self.draws), np.int64 if whole else np.float64)
        totals = np.zeros((2, self.draws))

        def add_up(part: Ints) -> list[tuple[Ints, Array, Array]]:
            batch, additions = Batch(self.fit.levels, part), []
            for member, series in enumerate(part.tolist()):
                rng = np.random.default_rng([self.fit.key, series])
                counts, states = self._draw(batch, member, series, rng)
                values = self._rates(counts, states, rng) if population else counts
                if self.kind == "refilled":
                    values = np.where(panel.kept[series, :, None], values, np.roll(values, 1, axis=1))
                cells = panel.cells[series]
                sums = [possible[cells] @ each for each in (counts, values)] if population else 0
                own = matrix[:, cells]
                rows, local = np.unique(own.indices, return_inverse=True)
                own = sparse.csc_array((own.data, local, own.indptr), shape=(len(rows), len(cells)))
                additions.append((rows, own @ values, np.asarray(sums)))
            return additions

        parts = batches(panel, np.flatnonzero(used), self.draws)
        for start in range(0, len(parts), _BATCHES_AT_ONCE):
            for additions in in_parallel(add_up, parts[start : start + _BATCHES_AT_ONCE]):
                for rows, values, sums in additions:
                    out[rows] += values
                    totals += sums
        if population:
            out *= totals[0] / totals[1]
        return out.T

    def _draw(self, batch: Batch, member: int, series: int, rng: np.random.Generator) -> tuple[Ints, Ints]:
        """Counts and their states, as (steps, draws)."""
        fit, levels = self.fit, self.fit.levels
        steps, height = len(fit.tides), len(levels.values)
        if self.kind == "prior":
            rungs = np.random.default_rng(fit.key).integers(height, size=self.draws)
            return rng.poisson(levels.values[rungs], (steps, self.draws)), rungs
        bits = rng.bit_generator.random_raw((len(fit.outlooks), 3))[self.chosen]
        homes = _picked(fit.homes[series], fit.outlooks[self.chosen], bits[:, 1])
        cases = homes * TEMPERS + _picked(fit.tempers[series], homes, bits[:, 2])
        seeds, states = bits[:, 0].copy(), np.empty((steps, self.draws), np.int64)
        surfaces = levels.surfaces[levels.panel.result_of[series]]
        for case in np.unique(cases).tolist():
            (home, temper), alike = divmod(case, TEMPERS), np.flatnonzero(cases == case)
            rungs = batch.rungs(member, home, temper, own := seeds[alike])
            place_states(
                rungs, surfaces, self._tides, alike, levels.scatters[temper] * height, height, states
            )
            seeds[alike] = own
        return batch.counts(member, states, seeds), states

    def _rates(self, counts: Ints, states: Ints, rng: np.random.Generator) -> Floats:
        """Each count is Poisson, with a rate that is gamma about its level."""
        levels = self.fit.levels
        scatters, rungs = np.divmod(states, len(levels.values))
        chances, cases = rng.random(counts.shape), (states, levels.class_of(counts))
        idle = chances > 1 - levels.idle[cases]
        shapes = np.where(idle | (chances < levels.outlying[cases]), OUTLIER_SHAPE, levels.shapes[scatters])
        means = levels.values[rungs] * np.where(idle, DIMMED[scatters], 1)
        spiking = ~idle & (chances > 1 - levels.idle[cases] - levels.spiking[cases])
        shapes, means = np.where(spiking, OUTLIER_SHAPE, shapes), np.where(spiking, counts + 1, means)
        return np.asarray(rng.gamma(shapes + counts) / (1 + shapes / means))
