"""The log posterior of a table: a weight for each cell's count, and a factor for each weighted sum (row).

`heat` flattens it. No row then falls faster than a Gaussian whose sd is that many records, so hard
constraints become penalties. At a heat of 0 it is exact.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesdp.arrays import Floats, Ints
from bayesdp.inference.compiled import routine
from bayesdp.inference.kernels.special import last_at_most, log_ways, on_panel
from bayesdp.mechanisms.selection import log_exponential_chance, log_permute_and_flip_chance

# The forms of a row. A MEMBER has no factor, but is read by a later form, whose own sum means nothing.
NORMAL, LAPLACE, TABLE, LIMITS, WHOLE, FACTORIAL, TOTAL, MEMBER, RATIO, EXPONENTIAL, FLIP = range(11)
# A row's whole numbers: its form, its range of panels, its range of members, and the member that won.
FORM, FIRST_PANEL, STOP_PANEL, FIRST_MEMBER, STOP_MEMBER, WINNER = range(6)
# Its other numbers: the ends of its peak, its noise's sd, the most that one record adds to it (or 0 if heat
# must leave it alone), a parameter of its form, and the sum from which a FACTORIAL counts.
LOW, HIGH, SPREAD, UNIT, PARAMETER, ORIGIN = range(6)
# How a selection's members make its scores: its parameter.
SUMS, DISTANCES, DEPTHS = range(3)
# The shape of a cell whose count is Poisson.
POISSON = 0.0
# A sum of fractions that misses by this share of itself has hit.
ROUNDING = 1e-10

_exponential, _permute_and_flip = routine(log_exponential_chance), routine(log_permute_and_flip_chance)


class Factors(NamedTuple):
    codes: Ints
    numbers: Floats
    panels: Floats


class Weights(NamedTuple):
    """A cell's log weight is `tilts` times its count, plus the `log_ways` of its shape, `shapes[kinds]`."""

    kinds: Ints
    tilts: Floats
    shapes: Floats
    # For each shape, the log ways of the first few counts.
    small: Floats


@routine
def log_factorial(count: float) -> float:
    if count < 16:
        return math.lgamma(count + 1)
    inverse = 1 / count
    series = inverse * (1 / 12 - inverse * inverse * (1 / 360 - inverse * inverse / 1260))
    return (count + 0.5) * math.log(count) - count + 0.9189385332046728 + series


@routine
def cell_log(weights: Weights, kind: np.uint64, count: float) -> float:
    """Without the tilt."""
    if count < weights.small.shape[1]:
        return float(weights.small[kind, np.uint64(count)])
    shape = weights.shapes[kind]
    return -log_factorial(count) if shape == POISSON else log_ways(shape, count)


@routine
def _tabulated(factors: Factors, row: np.uint64, value: float) -> float:
    panels, first, stop = factors.panels, factors.codes[row, FIRST_PANEL], factors.codes[row, STOP_PANEL]
    # A likelihood may jump at a panel's start, which rounding must not leave the value just short of.
    panel = last_at_most(panels[0], first, stop, value + min(1e-9 * factors.numbers[row, SPREAD], 0.5))
    return on_panel(panels, panel, value)


@routine
def _selection(factors: Factors, row: np.uint64, sums: Floats, scratch: Floats, blur: float) -> float:
    first, link = factors.codes[row, FIRST_MEMBER], factors.numbers[row, PARAMETER]
    count = (factors.codes[row, STOP_MEMBER] - first) // (1 + (link == DEPTHS))
    scores, scale = scratch[:count], max(factors.numbers[row, SPREAD], blur)
    for i in range(count):
        scores[i] = sums[first + i] if link == SUMS else -abs(sums[first + i])
        scores[i] += sums[first + count + i] if link == DEPTHS else 0.0
    if factors.codes[row, FORM] == FLIP:
        return _permute_and_flip(scores, factors.codes[row, WINNER], scale)
    return _exponential(scores, factors.codes[row, WINNER], scale)


@routine
def row_log(factors: Factors, row: np.uint64, sums: Floats, scratch: Floats, heat: float) -> float:
    """A row's log factor. Those of results are 0 at their peak."""
    numbers, form, value = factors.numbers, factors.codes[row, FORM], sums[row]
    blur, parameter, spread = heat * numbers[row, UNIT], numbers[row, PARAMETER], numbers[row, SPREAD]
    if form == MEMBER:
        return 0.0
    if form > RATIO:
        return _selection(factors, row, sums, scratch, blur)
    if form == RATIO:  # the first member is the numerator less `parameter` times the denominator
        below = sums[factors.codes[row, FIRST_MEMBER] + 1]
        value = parameter + sums[factors.codes[row, FIRST_MEMBER]] / below if abs(below) > 1e-7 else 0.0
        blur /= max(abs(below), 1.0)
    distance = max(numbers[row, LOW] - value, value - numbers[row, HIGH], 0.0)
    if form == WHOLE:
        distance = max(abs(value - parameter - np.rint(value - parameter)) - ROUNDING * (1 + abs(value)), 0.0)
    if form == LAPLACE:
        exact = -parameter * distance
    elif spread:
        exact = -0.5 * (distance / spread) ** 2 if form == NORMAL else _tabulated(factors, row, value)
    elif distance:
        exact = -math.inf
    elif form == FACTORIAL:
        exact = parameter * log_factorial(abs(value - numbers[row, ORIGIN]))
    else:
        exact = -log_ways(parameter, value) if form == TOTAL else 0.0
    return float(max(exact, -0.5 * (distance / blur) ** 2) if blur else exact)


@routine
def rows_log(factors: Factors, sums: Floats, scratch: Floats, heat: float) -> float:
    total = 0.0
    for row in range(len(sums)):
        total += row_log(factors, np.uint64(row), sums, scratch, heat)
    return total
