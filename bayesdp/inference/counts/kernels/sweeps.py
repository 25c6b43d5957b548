"""The kernel that Python calls: sweeps of steps, and excursions between them."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesdp.arrays import Floats
from bayesdp.inference.compiled import kernel, routine
from bayesdp.inference.counts.kernels.density import Factors, Weights, rows_log
from bayesdp.inference.counts.kernels.state import (
    BEGUN,
    KEPT,
    Moves,
    State,
    uniform,
)
from bayesdp.inference.counts.kernels.steps import IN_TURN, MENDING, WANDERING, tip, walk
from bayesdp.inference.kernels.vectors import copy


class Schedule(NamedTuple):
    """A sweep is `length` moves at `heat`. If `wander` is not 0, an excursion of about that many follows."""

    sweeps: int
    length: int
    heat: float = 0.0
    wander: int = 0
    wander_heat: float = 0.0
    mending: bool = False


class Batch(NamedTuple):
    """For each table, a row of the first three and the exact log of its rows. The rest are as in `State`."""

    tables: Floats
    sums: Floats
    tilts: Floats
    logs: Floats
    counters: NDArray[np.uint64]
    saved: Floats
    scratch: Floats


@kernel
def sweep(
    factors: Factors,
    weights: Weights,
    moves: Moves,
    levers: Moves,
    loose: Moves,
    schedule: Schedule,
    batch: Batch,
    out: Floats,
) -> None:
    """Move each table, and write evenly spaced copies of it to the rows of `out`.

    An excursion takes `loose` moves in random order under heat, so it is reversible for the heated law and
    can reach any table. Its end is a Metropolis proposal for the exact law.
    """
    counters, every = batch.counters, schedule.sweeps // max(len(out), 1)
    for index in range(len(batch.tables)):
        counts, sums = batch.tables[index], batch.sums[index]
        state = State(counts, sums, counters, batch.saved, batch.scratch)
        own = Weights(weights.kinds, batch.tilts[index], weights.shapes, weights.small)
        for done in range(1, schedule.sweeps + 1):
            walk(
                factors,
                own,
                moves,
                state,
                schedule.heat,
                schedule.length,
                MENDING if schedule.mending else IN_TURN,
            )
            tip(factors, own, levers, state, schedule.heat)
            if schedule.wander:
                length = 1 + int(-schedule.wander * math.log(uniform(counters)))
                heat = schedule.wander_heat * (0.8 + 0.4 * uniform(counters))
                level = math.log(uniform(counters)) + _cooling(factors, state, heat)
                copy(counts, state.saved[: len(counts)])
                copy(sums, state.saved[len(counts) :])
                walk(factors, own, loose, state, heat, length, WANDERING)
                counters[BEGUN] += np.uint64(1)
                if _cooling(factors, state, heat) >= level:
                    counters[KEPT] += np.uint64(1)
                else:
                    copy(state.saved, counts)
                    copy(state.saved[len(counts) :], sums)
            if len(out) and done % every == 0:
                copy(counts, out[done // every - 1])
        batch.logs[index] = rows_log(factors, sums, state.scratch, 0.0)


@routine
def _cooling(factors: Factors, state: State, heat: float) -> float:
    """The log of the exact law over the heated one."""
    for count in state.counts:
        if count < 0:
            return -math.inf
    exact = rows_log(factors, state.sums, state.scratch, 0.0)
    return exact - rows_log(factors, state.sums, state.scratch, heat)
