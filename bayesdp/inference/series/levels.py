"""The prior on a series: a level that drifts and jumps on a ladder of values, and counts scattered about it.

Results say little about levels far below the threshold, and a sum over many series would average that
doubt away. So there are several outlooks on how low levels lie, and each draw takes one for all series.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.special import softmax

from bayesdp.arrays import Floats, Ints
from bayesdp.inference.series.panel import Panel
from bayesdp.priors import log_ways

_STEP, _MOST_RUNGS = 0.14, 160
# The ladder starts at this share of the threshold.
_LOWEST = 1 / 1000
# Depth is measured from this multiple of the threshold, so that levels just under it move a little too.
_SURFACE = 1.5
# The outlooks' median levels run from a share of the lowest threshold to a multiple of a high one.
OUTLOOKS, _LEAST_MEDIAN, _MOST_MEDIAN = 8, 1 / 300, 3
# The lowest rung is for a series with no counts at all, as before a page is written. Each outlook's share
# of it.
_NOTHING, _DORMANT = 1e-9, np.array([0.95, 0.7, 0.2, 0.05, 0.02, 0.02, 0.02, 0.02])
# The sd of a level's logarithm; and a share that all outlooks give to levels from about the threshold up.
_LOG_SD, _FLAT, _STEEPNESS = 1.0, 0.25, 4
# The odds that a series keeps a home of its own, at each median over the threshold.
_OWN_HOME = 0.003
# Counts are negative binomial about the level, with one of these shapes, or else are outliers.
SHAPES, OUTLIER_SHAPE, _OUTLIERS = np.array([100.0, 16.0, 3.0, 0.6, 30.0, 30.0, 30.0]), 0.5, 0.01
# In the last three scatters, a share of the steps are idle: they are outliers about a fraction of the level.
IDLE, DIMMED = np.array([0, 0, 0, 0, 0.3, 0.8, 0.92]), np.array([1, 1, 1, 1, 0.15, 1e-9, 1e-9])
# The chance of a lone spike, which owes nothing to the level.
_SPIKES = 1e-3
# How a level moves: the chance of a step each way, and of a step down as a burst fades; a step's length in
# rungs; and the chance of a jump. With each, the scatters that it may have, as indices of SHAPES.
_MOTIONS = {
    (0.003, 0, 1, 0.001): (0, 1, 2, 3, 5, 6),
    (0.08, 0, 1, 0.005): (0, 1, 2, 3, 4, 5, 6),
    (0.15, 0, 1, 0.05): (0, 1, 2),
    (0.3, 0, 2, 0.01): (0, 1, 2),
    (0.1, 0.6, 2, 0.03): (0, 1, 2),
    (0.1, 0.6, 2, 0.005): (1,),
}
# A series keeps one temper: a scatter and a motion.
SCATTER, _MOVE, _FADE, _STRIDE, _JUMP = np.array(
    [(scatter, *motion) for motion, scatters in _MOTIONS.items() for scatter in scatters]
).T
TEMPERS = len(SCATTER)
# The prior on counts is tabulated in classes whose ends are in this ratio.
_CLASS_RATIO = 1.015


@dataclass(frozen=True, eq=False)
class Evidence:
    """What some distinct results say. Arrays have a row for each, and then its bins or (scatter, rung)."""

    edges: Floats
    classes: Ints
    # A bin's likelihood times its width, and a rung's likelihood; both over exp(`log_scales`).
    weights: Floats
    emissions: Floats
    log_scales: Floats


class Levels:
    """`rests[home]` is the law of a first level, and of one after a jump. Each outlook has a home."""

    def __init__(self, panel: Panel) -> None:
        low, high = np.log(panel.threshold * _LOWEST), np.log(2 * panel.top)
        logs = np.linspace(low, high, min(int((high - low) / _STEP) + 1, _MOST_RUNGS))
        self.panel, self.values = panel, np.append(_NOTHING, np.exp(logs[1:]))
        high_one = np.quantile(np.fmax(panel.thresholds[panel.result_of], panel.threshold), 0.75)
        medians = np.geomspace(_LEAST_MEDIAN * panel.threshold, _MOST_MEDIAN * high_one, OUTLOOKS)
        scores = (logs - np.log(medians)[:, None]) / _LOG_SD
        flat = softmax(np.minimum(logs - np.log(panel.threshold), 0))
        hidden = (1 - _DORMANT[:, None]) * softmax(-(scores**2) / 2, axis=1)
        hidden[:, 0] += _DORMANT
        # This share stops short under the threshold, or even the lowest outlook would take a series that
        # was seen once to lie just under it.
        self.rests: Floats = (1 - _FLAT) * hidden + _FLAT * flat**_STEEPNESS / np.sum(flat**_STEEPNESS)
        # (outlook, home). A series whose levels can be seen may return to those, whatever the outlook.
        homes = np.eye(OUTLOOKS) + _OWN_HOME * (medians >= panel.threshold)
        self.homes: Floats = homes / homes.sum(axis=1, keepdims=True)
        rung = logs[1] - low
        # For each suppressed result, the place on the ladder from which the tide measures depth.
        self.surfaces: Floats = (np.log(_SURFACE * panel.thresholds) - low) / rung
        self.scatters, self.strides = SCATTER.astype(np.int64), _STRIDE.astype(np.int64)
        self.jumps: Floats = _JUMP.copy()
        # (home, temper, down or stay or up, rung). Steps follow Metropolis's rule, for the home's law.
        self.moves: Floats = np.zeros((OUTLOOKS, TEMPERS, 3, len(logs)))
        for temper, stride in enumerate(self.strides):
            ratio = self.rests[:, stride:] / self.rests[:, :-stride]
            self.moves[:, temper, 0, stride:] = _MOVE[temper] * np.minimum(1 / ratio, 1)
            self.moves[:, temper, 2, :-stride] = _MOVE[temper] * np.minimum(ratio, 1)
            self.moves[:, temper, 0, stride:] += _FADE[temper] * (scores[:, stride:] > 0)
        self.moves[:, :, 1] = 1 - self.moves.sum(axis=2)
        self.moves *= (1 - _JUMP)[:, None, None]

        ends = _CLASS_RATIO ** np.arange(np.log(20 * panel.top) / np.log(_CLASS_RATIO))
        self._starts = np.unique(np.floor(np.append(0, ends)))
        counts = (self._starts + np.append(self._starts[1:] - 1, self._starts[-1])) / 2
        # A coarser ladder needs a wider scatter to bridge its rungs.
        self.shapes: Floats = np.minimum(SHAPES, 2 / rung**2)
        active, dimmed = (1 - IDLE)[:, None, None], DIMMED[:, None, None] * self.values[:, None]
        idle = (1 - active) * _negative_binomial(counts, dimmed, np.array(OUTLIER_SHAPE))
        usual = _negative_binomial(counts, self.values[:, None], self.shapes[:, None, None])
        outlying = _OUTLIERS * _negative_binomial(counts, self.values[:, None], np.array(OUTLIER_SHAPE))
        spikes = _SPIKES / (1 - _SPIKES) * flat @ outlying / _OUTLIERS
        chances = idle + active * ((1 - _OUTLIERS) * usual + outlying) + spikes + 1e-100
        # For each state, (scatter, rung) flat, and class: a count's chance, and the chance of each odd cause.
        tables = ((1 - _SPIKES) * chances, active * outlying / chances, idle / chances, spikes / chances)
        self.chances, self.outlying, self.idle, self.spiking = (
            each.reshape(-1, len(counts)) for each in tables
        )

    def class_of(self, counts: Floats | Ints) -> Ints:
        return np.searchsorted(self._starts, counts, side="right") - 1

    def evidence(self, results: Ints) -> Evidence:
        edges, logs = self.panel.bins(results)
        log_scales, classes = logs.max(axis=1), self.class_of((edges[:, :-1] + edges[:, 1:] - 1).clip(0) / 2)
        weights = np.exp(logs - log_scales[:, None]) * np.diff(edges, axis=1)
        by_class = sparse.csr_array(
            (weights.reshape(-1), classes.reshape(-1), np.arange(len(results) + 1) * weights.shape[1]),
            shape=(len(results), len(self._starts)),
        )
        emissions = by_class @ self.chances.T
        emissions[results == 0] = 1
        return Evidence(edges, classes, weights, emissions.reshape(len(results), len(SHAPES), -1), log_scales)


def _negative_binomial(counts: Floats, means: Floats, shapes: Floats) -> Floats:
    logs = log_ways(shapes, counts) - shapes * np.log1p(means / shapes) - counts * np.log1p(shapes / means)
    return np.asarray(np.exp(logs))
