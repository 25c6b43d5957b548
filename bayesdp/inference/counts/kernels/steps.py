"""Steps from a table x to x + t m, for a whole number t and a listed move m."""

import math

import numpy as np

from bayesdp.arrays import Floats
from bayesdp.inference.compiled import routine
from bayesdp.inference.counts.kernels.density import (
    FORM,
    HIGH,
    LIMITS,
    LOW,
    SPREAD,
    UNIT,
    Factors,
    Weights,
    cell_log,
    row_log,
)
from bayesdp.inference.counts.kernels.state import (
    CURSOR,
    CURVED,
    SPIKED,
    Moves,
    State,
    uniform,
)

# A WANDERING walk takes its moves at random, and lets a count fall to -1 for what a row pays to be off by 1.
# A MENDING one skips the moves that touch no broken limit.
IN_TURN, WANDERING, MENDING = range(3)

_DRAWN = 0.25
# Some slices start far wider, in case the table has left the one that their widths were chosen for.
_WIDENED, _WIDER = 0.125, 32


@routine
def _near_end(distance: float, reach: float) -> float:
    """In proportion to the chance that a leap lands this far from the end that it aims at."""
    return math.log1p(1 / (distance + 1)) if distance <= reach else 0.0


@routine
def walk(
    factors: Factors,
    weights: Weights,
    moves: Moves,
    state: State,
    heat: float,
    length: int,
    manner: int,
) -> None:
    """Take `length` moves, each of which alone is reversible, unless the walk is MENDING."""
    wandering = manner == WANDERING
    counts, sums, counters, numbers = state.counts, state.sums, state.counters, factors.numbers
    one, size, debt = np.uint64(1), np.uint64(len(moves.widths)), 0.5 / heat**2
    for _ in range(length if size else 0):
        if wandering:
            move = np.uint64(uniform(counters) * len(moves.widths))
        else:
            move = counters[CURSOR] if counters[CURSOR] < size else np.uint64(0)
            counters[CURSOR] = move + one
        cells = range(np.uint64(moves.starts[move, 0]), np.uint64(moves.starts[move + one, 0]))
        middle = np.uint64(moves.starts[move + one, 2])
        normal = range(np.uint64(moves.starts[move, 1]), middle)
        general = range(middle, np.uint64(moves.starts[move + one, 1]))
        if manner == MENDING:
            broken = False
            for i in general:
                row = moves.rows[i]
                outside = (sums[row] < numbers[row, LOW]) | (sums[row] > numbers[row, HIGH])
                broken |= outside & (numbers[row, SPREAD] == 0)
            if not broken:
                continue
        below = above = math.inf
        for i in cells:
            room = (counts[moves.cells[i]] + wandering) / abs(moves.steps[i])
            below = min(below, room if moves.steps[i] > 0 else math.inf)
            above = min(above, room if moves.steps[i] < 0 else math.inf)
        low, high, traits = -np.floor(below), np.floor(above), moves.traits[move] | CURVED * wandering
        if low > high or low == high == 0:
            continue
        shifted = 0.0
        if low > 0 or high < 0:  # a repair left a count below 0
            t = low if low > 0 else high
        elif not traits:
            # A reflection goes twice as far in mean square as a uniform draw, but cannot do without it.
            share = uniform(counters) / _DRAWN
            t = low + (np.floor(share * (high - low + 1)) if share < 1 else high)
        else:
            slope = bend = 0.0
            for i in normal:
                row, effect = moves.rows[i], moves.effects[i]
                pull = effect / max(numbers[row, SPREAD], heat * numbers[row, UNIT]) ** 2
                slope += pull * (numbers[row, LOW] - sums[row])
                bend += pull * effect / 2
            for i in general:
                row, effect = moves.rows[i], moves.effects[i]
                if factors.codes[row, FORM] == LIMITS and heat * numbers[row, UNIT] == 0:
                    ends = (numbers[row, LOW] - sums[row]) / effect, (numbers[row, HIGH] - sums[row]) / effect
                    low, high = max(low, min(np.ceil(min(ends)), 0)), min(high, max(np.floor(max(ends)), 0))
            if traits & CURVED:
                for i in cells:
                    slope += moves.steps[i] * weights.tilts[moves.cells[i]]

            width, level = moves.widths[move], math.log(uniform(counters))
            leap = traits & SPIKED and uniform(counters) < 0.5
            if leap:  # a slice would take long to leave the spike at one end, or to find that at the other
                reach = min(high - low, 4 * width)
                distance = min(np.floor((reach + 2) ** uniform(counters)) - 1, reach)
                left = right = low + distance if uniform(counters) < 0.5 else high - distance
                back = _near_end(-low, reach) + _near_end(high, reach)
                if not back or math.isinf(left):
                    continue
                level -= math.log(back / (_near_end(left - low, reach) + _near_end(high - left, reach)))
            else:
                width *= _WIDER if uniform(counters) < _WIDENED else 1
                left = -np.floor(uniform(counters) * width)
                left, right = max(left, low), min(left + width - 1, high)

            t = 0.0
            while True:  # the first pass, at 0, sets the slice's level
                value = t * (slope - t * bend)
                if traits & CURVED:
                    for i in cells:
                        cell = moves.cells[i]
                        count = counts[cell] + t * moves.steps[i]
                        value += cell_log(weights, np.uint64(weights.kinds[cell]), max(count, 0.0))
                        value -= debt if count < 0 else 0.0
                for i in general:
                    sums[moves.rows[i]] += (t - shifted) * moves.effects[i]
                for i in general:
                    value += row_log(factors, np.uint64(moves.rows[i]), sums, state.scratch, heat)
                shifted = t
                if t == 0:
                    level += value
                elif value > level:
                    break
                elif leap:
                    t = 0.0
                    break
                else:
                    left, right = t + 1 if t < 0 else left, t - 1 if t > 0 else right
                t = left + np.floor(uniform(counters) * (right - left + 1))
                if t == 0:
                    break
        for i in cells:
            counts[moves.cells[i]] += t * moves.steps[i]
        for i in normal:
            sums[moves.rows[i]] += t * moves.effects[i]
        for i in general:
            sums[moves.rows[i]] += (t - shifted) * moves.effects[i]


@routine
def _occupied(levers: Moves, first: int, stop: int, skipped: int, counts: Floats, record: float) -> int:
    """The place in a lever that holds this record, of those outside the `skipped` place."""
    for i in range(first, stop):
        record -= counts[levers.cells[i]] if i != skipped else 0.0
        if record < 0:
            return i
    return skipped


@routine
def _proposed(count: float, total: float) -> float:
    return _near_end(count, total) / math.log(total + 2) + (count == 0)


@routine
def tip(factors: Factors, weights: Weights, levers: Moves, state: State, heat: float) -> None:
    """For each cell of each lever, propose 0 or a count of any size, at the cost of two occupied cells.

    Those are picked by their records, and keep the lever's count, and its sum to within rounding. A lever's
    `steps` are its cells' values, and its `effects` those of a unit of value.
    """
    counts, sums, counters, values = state.counts, state.sums, state.counters, levers.steps
    for lever in range(len(levers.widths)):
        first, stop, total = int(levers.starts[lever, 0]), int(levers.starts[lever + 1, 0]), 0.0
        rows = range(levers.starts[lever, 1], levers.starts[lever + 1, 1])
        for i in range(first, stop):
            total += counts[levers.cells[i]]
        for i in range(first, stop):
            old = counts[levers.cells[i]]
            new = np.floor((total + 2) ** uniform(counters)) - 1 if uniform(counters) < 0.5 else 0.0
            if new == old or max(new, old) >= total:
                continue
            j = _occupied(levers, first, stop, i, counts, uniform(counters) * (total - old))
            k = _occupied(levers, first, stop, i, counts, uniform(counters) * (total - old))
            share = (values[i] - values[k]) / (values[j] - values[k]) if values[j] != values[k] else 1.0
            taken = np.rint((new - old) * share)
            places, changes = (i, j, k), (new - old, -taken, taken - (new - old))
            left = counts[levers.cells[j]] + changes[1], counts[levers.cells[k]] + changes[1 + (j != k)]
            if min(left) <= 0:
                continue
            picks = left[0] * left[1] / (counts[levers.cells[j]] * counts[levers.cells[k]])
            odds = (
                picks * ((total - old) / (total - new)) ** 2 * _proposed(old, total) / _proposed(new, total)
            )
            gain, shift = math.log(odds / uniform(counters)), 0.0
            for each in range(3):
                cell = levers.cells[places[each]]
                kind = np.uint64(weights.kinds[cell])
                gain += cell_log(weights, kind, counts[cell] + changes[each]) - cell_log(
                    weights, kind, counts[cell]
                )
                shift += changes[each] * values[places[each]]
            for sign in (-1.0, 1.0):
                for entry in rows:
                    gain += sign * row_log(factors, np.uint64(levers.rows[entry]), sums, state.scratch, heat)
                if sign > 0 and gain > 0:
                    for each in range(3):
                        counts[levers.cells[places[each]]] += changes[each]
                    break
                for entry in rows:
                    sums[levers.rows[entry]] -= sign * shift * levers.effects[entry]
