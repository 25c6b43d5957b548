"""Functions of a count whose logarithm is accurate, relative to its depth, over the count's whole range.

The nested engine's messages stop being refined far below their peak, which draws never reach. A variance
proxy is often decided out there.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import log_softmax

from bayesdp.arrays import Floats
from bayesdp.inference.compiled import kernel, routine

# A chord may sag by this share of one plus its depth, in nats.
TOLERANCE = 0.004
# Sags all thin a tail, so they add up over sums of sums. Past this slack, fits are eight times finer.
_COARSE_SLACK = 0.1
_SEEDS = np.concatenate([[0], 4.0 ** np.arange(25)])


@dataclass(frozen=True, eq=False)
class Curve:
    """Log-linear between whole `knots`, and nothing outside. `anchor` is a count typical of the posterior.

    `slack` adds up the tolerances of the longest run of fits that led to it.
    """

    knots: Floats
    logs: Floats
    anchor: float
    slack: float = 0.0

    @staticmethod
    def fit(
        log: Callable[[Floats], Floats], low: float, high: float, anchor: float, slack: float = 0.0
    ) -> "Curve":
        anchor, tolerance = min(max(anchor, low), high), TOLERANCE / (1 if slack < _COARSE_SLACK else 8)
        seeds = np.concatenate([low + _SEEDS, anchor - _SEEDS, anchor + _SEEDS, [high]])
        knots = np.unique(seeds.clip(low, high))
        logs = log(knots)
        level, is_open = logs[np.searchsorted(knots, anchor)], np.append(np.diff(knots) > 1, False)
        while len(at := np.flatnonzero(is_open)):
            middles = np.floor((knots[at] + knots[at + 1]) / 2)
            values = log(middles)
            sag = np.abs(values - np.interp(middles, knots, logs))
            # Where results conflict, the posterior lies at the anchor and not at this curve's own peak.
            highest = np.maximum(np.maximum(logs[at], logs[at + 1]), values)
            depth = np.minimum(max(logs.max(), values.max()) - highest, np.abs(level - highest))
            coarse = sag > tolerance * (1 + depth) + 1e-13 * np.abs(values)
            is_open[at] = coarse
            at = at[coarse] + 1
            knots, logs = np.insert(knots, at, middles[coarse]), np.insert(logs, at, values[coarse])
            is_open = np.insert(is_open, at, True) & np.append(np.diff(knots) > 1, False)
        if not np.isfinite(logs).all():
            raise FloatingPointError("a likelihood is not finite within its count's limits")
        return Curve(knots, logs, anchor, slack + tolerance)

    @property
    def low(self) -> float:
        return float(self.knots[0])

    @property
    def high(self) -> float:
        return float(self.knots[-1])

    def __call__(self, counts: Floats) -> Floats:
        return np.asarray(np.interp(counts, self.knots, self.logs))

    def negated(self) -> "Curve":
        """The curve of minus the count."""
        return Curve(-self.knots[::-1], self.logs[::-1].copy(), -self.anchor, self.slack)

    def times(self, other: "Curve") -> "Curve":
        low, high = max(self.low, other.low), min(self.high, other.high)
        knots = np.unique(np.concatenate([self.knots, other.knots]).clip(low, high))
        return Curve(knots, self(knots) + other(knots), self.anchor, max(self.slack, other.slack))

    def plus(self, other: "Curve", low: float, high: float) -> "Curve":
        """The curve of the sum of the two counts, where that is from `low` to `high`."""
        slack = max(self.slack, other.slack)
        if self.low == self.high:
            return Curve(other.knots + self.low, other.logs + self.logs[0], other.anchor + self.low, slack)

        def log(totals: Floats) -> Floats:
            out, scratch = np.empty(len(totals)), np.empty((2, len(self.knots) + len(other.knots) + 1))
            _convolve(self.knots, self.logs, other.knots, other.logs, totals, scratch, out)
            return out

        low, high = max(low, self.low + other.low), min(high, self.high + other.high)
        return Curve.fit(log, low, high, self.anchor + other.anchor, slack)

    def atoms(self, step: float = 0.0) -> tuple[Floats, Floats]:
        """Counts and their log chances. The mass between two counts is moved out to them, keeping its mean.

        That can only widen the law. Counts are a tenth of their distance from the mode apart, or if a
        `step` is given at least that many standard deviations.
        """
        mode = float(self.knots[self.logs.argmax()])
        counts = np.union1d(self.knots, self._ladder(mode, 1.0))
        logs = self(counts)
        lengths, rises = np.diff(counts), np.diff(logs)
        decay = np.maximum(np.abs(rises), 1e-4) / lengths
        # Each piece's inner counts, measured from its higher end.
        inner = np.maximum(lengths - 1, 1)
        mass = np.maximum(logs[:-1], logs[1:]) - decay + np.log(np.expm1(-decay * inner) / np.expm1(-decay))
        offset = 1 / -np.expm1(-decay) - inner * np.exp(-decay * inner) / -np.expm1(-decay * inner)
        places = np.where(rises > 0, counts[1:] - offset, counts[:-1] + offset)
        places, logs = np.append(counts, places[lengths > 1]), np.append(logs, mass[lengths > 1])
        logs -= logs.max()
        if step:
            spread = math.sqrt(np.average((places - mode) ** 2, weights=np.exp(logs)))
            near_zero = np.round(1.3 ** np.arange(math.log(mode + 1, 1.3))).clip(self.low, self.high)
            counts = np.union1d(self._ladder(mode, max(step * spread, 1.0)), near_zero)
        return counts, _spread(places, logs, counts)

    def _ladder(self, centre: float, step: float) -> Floats:
        rungs = math.log((self.high - self.low) / (10 * step) + 1, 1.1) + 1
        offsets = np.round(step * np.append(np.arange(10), 10 * 1.1 ** np.arange(rungs)))
        return np.unique(np.append(centre - offsets, centre + offsets).clip(self.low, self.high))


def _spread(places: Floats, logs: Floats, counts: Floats) -> Floats:
    """Share each place's mass between the counts on either side."""
    if len(counts) == 1:
        return np.zeros(1)
    below = (np.searchsorted(counts, places, side="right") - 1).clip(0, len(counts) - 2)
    share = ((places - counts[below]) / np.diff(counts)[below]).clip(0, 1)
    out = np.full(len(counts), -np.inf)
    with np.errstate(divide="ignore"):
        np.logaddexp.at(out, below, logs + np.log1p(-share))
        np.logaddexp.at(out, below + 1, logs + np.log(share))
    return np.asarray(log_softmax(out))


@routine
def _between(knots: Floats, logs: Floats, after: int, count: float) -> float:
    """The value at a count that is at most `knots[after]`, and above the knot before."""
    if knots[after] == count:
        return float(logs[after])
    before = after - 1
    weighted = logs[before] * (knots[after] - count) + logs[after] * (count - knots[before])
    return float(weighted / (knots[after] - knots[before]))


@kernel
def _convolve(
    knots: Floats,
    logs: Floats,
    others: Floats,
    other_logs: Floats,
    totals: Floats,
    scratch: Floats,
    out: Floats,
) -> None:
    counts, values = scratch[0], scratch[1]
    for place in range(len(totals)):
        total = totals[place]
        count, last = max(knots[0], total - others[-1]), min(knots[-1], total - others[0])
        i, j, size, top = 0, len(others) - 1, 0, -math.inf
        while True:
            while knots[i] < count:
                i += 1
            while j > 0 and others[j - 1] >= total - count:
                j -= 1
            value = _between(knots, logs, i, count) + _between(others, other_logs, j, total - count)
            counts[size], values[size], size, top = count, value, size + 1, max(top, value)
            if count >= last:
                break
            count = min(knots[i + 1] if knots[i] == count else knots[i], total - others[j - 1])
        whole = math.exp(values[size - 1] - top)
        for piece in range(size - 1):
            first, rise = values[piece] - top, values[piece + 1] - values[piece]
            if first + max(rise, 0.0) > -60:
                length = counts[piece + 1] - counts[piece]
                decay = min(-abs(rise) / length, -1e-200)
                highest = first if rise <= 0 else values[piece + 1] - top + decay
                whole += math.exp(highest) * math.expm1(decay * length) / math.expm1(decay)
        out[place] = top + math.log(whole)
