"""A few series at a time, so that memory does not grow with the release."""

import numpy as np

from bayesdp.arrays import Floats, Ints
from bayesdp.inference.series.kernels.chains import (
    GUIDES,
    Seeds,
    draw_counts,
    filter_forward,
    sample_backward,
)
from bayesdp.inference.series.levels import OUTLOOKS, TEMPERS, Levels
from bayesdp.inference.series.panel import BINS, Panel

_CELLS, _VALUES = 2**13, 2**24


def batches(panel: Panel, series: Ints, draws: int) -> list[Ints]:
    size = max(min(_CELLS, _VALUES // draws) // panel.cells.shape[1], 1)
    return [series[start : start + size] for start in range(0, len(series), size)]


class Batch:
    """A member is a place in `series`."""

    def __init__(self, levels: Levels, series: Ints) -> None:
        results = levels.panel.result_of[series]
        distinct, which = np.unique(results, return_inverse=True)
        self._levels, self._evidence = levels, levels.evidence(distinct)
        self._results = which.reshape(results.shape)
        self._ahead, self._filtered = np.empty((2, results.shape[1], len(levels.values)))
        states = len(levels.chances)
        self._room = np.full(states, -1), np.zeros((states, BINS + 1)), np.zeros((states, GUIDES), np.int64)

    def _filter(self, member: int, home: int, temper: int) -> float:
        levels = self._levels
        return filter_forward(
            self._results[member],
            self._evidence.emissions,
            levels.scatters[temper],
            levels.rests[home],
            levels.moves[home, temper],
            levels.strides[temper],
            levels.jumps[temper],
            self._ahead,
            self._filtered,
        )

    def log_likelihoods(self) -> Floats:
        """An array (members, homes, tempers)."""
        shape = len(self._results), OUTLOOKS, TEMPERS
        logs = np.reshape([self._filter(*case) for case in np.ndindex(shape)], shape)
        return np.asarray(logs + self._evidence.log_scales[self._results].sum(axis=1)[:, None, None])

    def rungs(self, member: int, home: int, temper: int, seeds: Seeds) -> Ints:
        """Draws of the level, as (steps, draws)."""
        levels, rungs = self._levels, np.empty((len(self._ahead), len(seeds)), np.int64)
        self._filter(member, home, temper)
        moves = levels.moves[home, temper]
        sample_backward(self._ahead, self._filtered, moves, levels.strides[temper], seeds, rungs)
        return rungs

    def counts(self, member: int, states: Ints, seeds: Seeds) -> Ints:
        """Draws of the counts, given each one's flat (scatter, rung)."""
        evidence, counts = self._evidence, np.empty_like(states)
        draw_counts(
            self._results[member],
            states,
            evidence.edges,
            evidence.classes,
            evidence.weights,
            self._levels.chances,
            seeds,
            *self._room,
            counts,
        )
        return counts
