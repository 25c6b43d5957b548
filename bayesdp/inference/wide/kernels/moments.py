"""The posterior of one cell's count, under a mixture of negative binomials."""

import math

from bayesdp.arrays import Floats, Ints
from bayesdp.inference.compiled import kernel, routine
from bayesdp.inference.kernels.special import log_ways

# The columns of a mixture's part: its weight, its multiple of the cell's spread, and its shift in sds.
WEIGHT, MULTIPLE, SHIFT = range(3)
# The rows of the scratch array. For each node: its count, log prior, log-likelihood and the two slopes.
PLACE, PRIOR, LOG, BY_MEAN, BY_SCALE = range(5)
# For each part: its shape, mean and log probability, and the slopes of its shape and log mean by the log sd.
SHAPE, CENTRE, BASE, STEP, OFFSET, SHAPE_SLOPE, CENTRE_SLOPE, TERM = range(5, 13)
WORK_ROWS = TERM + 1
_NEGLIGIBLE = 20.0

Moments = tuple[float, float, float, float]


@routine
def _digamma(x: float) -> float:
    return math.log(x + 0.5) + 1 / (24 * (x + 0.5) ** 2 + 5) - 1 / x


@routine
def _set_parts(mixture: Floats, parts: int, mean: float, spread: float, work: Floats) -> None:
    for part in range(parts):
        shift, precision = mixture[part, SHIFT] * math.sqrt(spread), 1 / (spread * mixture[part, MULTIPLE])
        # With a half more, it is the log of a gamma variable that has about the variance.
        shape = work[SHAPE, part] = precision + 0.5 * (shift != 0)
        centre = work[CENTRE, part] = mean * math.exp(shift) / math.cosh(shift)
        work[SHAPE_SLOPE, part], work[CENTRE_SLOPE, part] = -2 * precision, shift * (1 - math.tanh(shift))
        empty = math.log1p(centre / shape)
        work[BASE, part] = math.log(mixture[part, WEIGHT]) - shape * empty - math.lgamma(shape)
        work[STEP, part], work[OFFSET, part] = -math.log1p(shape / centre), -_digamma(shape) - empty


@routine
def _set_node(node: int, count: float, parts: int, work: Floats) -> None:
    highest, total, by_mean, by_scale = -math.inf, 0.0, 0.0, 0.0
    for part in range(parts):
        work[TERM, part] = work[BASE, part] + count * work[STEP, part] + log_ways(work[SHAPE, part], count)
        highest = max(highest, work[TERM, part])
    for part in range(parts):
        weight, shape = math.exp(work[TERM, part] - highest), work[SHAPE, part]
        excess = (count - work[CENTRE, part]) / (shape + work[CENTRE, part])
        by_shape = _digamma(count + shape) + work[OFFSET, part] - excess
        total, by_mean = total + weight, by_mean + weight * shape * excess
        by_scale += weight * (by_shape * work[SHAPE_SLOPE, part] + shape * excess * work[CENTRE_SLOPE, part])
    work[PLACE, node], work[PRIOR, node] = count, highest + math.log(total)
    work[BY_MEAN, node], work[BY_SCALE, node] = by_mean / total, by_scale / total


@routine
def _geometric(fall: float, length: float) -> tuple[float, float, float]:
    """The sum of exp(-fall * i) for whole i below `length`, and the mean and variance of i under it."""
    if fall * length < 1e-3 or length == 1:
        return length, (length - 1) / 2, (length * length - 1) / 12
    one, whole = 1 / math.expm1(fall), 1 / math.expm1(fall * length)
    return (1 + one) / (1 + whole), one - length * whole, one * (1 + one) - length**2 * whole * (1 + whole)


@routine
def _integrate(nodes: int, work: Floats) -> Moments:
    """The log posterior is taken to be straight between the nodes."""
    heights, top, centre = work[LOG], -math.inf, 0.0
    for node in range(nodes):
        heights[node] = max(heights[node] + work[PRIOR, node], -1e30)
        if heights[node] > top:
            top, centre = heights[node], work[PLACE, node]
    total = first = second = by_mean = by_scale = 0.0
    for node in range(nodes):
        after = min(node + 1, nodes - 1)
        if max(heights[node], heights[after]) < top - _NEGLIGIBLE:
            continue
        length = max(work[PLACE, after] - work[PLACE, node], 1.0)
        rise = (heights[after] - heights[node]) / length
        mass, offset, variance = _geometric(abs(rise), length)
        # A piece leaves out its last count, and is summed from its higher end.
        rising = rise > 0 and length > 1
        mass *= math.exp((heights[after] - rise if rising else heights[node]) - top)
        offset = length - 1 - offset if rising else offset
        gap, later = work[PLACE, node] + offset - centre, mass * offset / length
        total, first, second = total + mass, first + mass * gap, second + mass * (gap * gap + variance)
        by_mean += (mass - later) * work[BY_MEAN, node] + later * work[BY_MEAN, after]
        by_scale += (mass - later) * work[BY_SCALE, node] + later * work[BY_SCALE, after]
    return centre + first / total, second / total - (first / total) ** 2, by_mean / total, by_scale / total


@routine
def _under_decay(mixture: Floats, parts: int, rate: float, work: Floats) -> Moments:
    """The same but for the variance, in closed form, if the log-likelihood is -rate * count."""
    lost, total, first, by_mean, by_scale = -math.expm1(-rate), 1e-300, 0.0, 0.0, 0.0
    for part in range(parts):
        shape, centre = work[SHAPE, part], work[CENTRE, part]
        odds = lost * centre / shape
        weight = mixture[part, WEIGHT] * math.exp(-shape * math.log1p(odds))
        mean, slope = centre * (1 - lost) / (1 + odds), -shape * odds / (1 + odds)
        total, first, by_mean = total + weight, first + weight * mean, by_mean + weight * slope
        by_shape = odds / (1 + odds) - math.log1p(odds)
        by_scale += weight * (by_shape * work[SHAPE_SLOPE, part] + slope * work[CENTRE_SLOPE, part])
    return first / total, math.nan, by_mean / total, by_scale / total


@kernel
def moments(
    counts: Floats, logs: Floats, cells: Floats, mixture: Floats, sizes: Ints, work: Floats, out: Floats
) -> None:
    """Each cell's posterior mean and variance, and its log evidence's slopes by its log mean and log sd.

    `logs` is the log-likelihood at each of a row of increasing `counts`. A row of `cells` is the prior's
    mean and spread, and the likelihood's width. `sizes` says how many of the mixture's parts each has.
    """
    for cell in range(len(counts)):
        mean, spread, width, parts, nodes = cells[cell, 0], cells[cell, 1], cells[cell, 2], sizes[cell], 0
        _set_parts(mixture, parts, mean, spread, work)
        for place in range(counts.shape[1]):
            if not nodes or counts[cell, place] != work[PLACE, nodes - 1]:
                _set_node(nodes, counts[cell, place], parts, work)
                work[LOG, nodes], nodes = logs[cell, place], nodes + 1
        found = _integrate(nodes, work)
        for index in range(4):
            out[cell, index] = found[index]
        # Where results say little, the quadrature's error would pass for news, and add up over many cells.
        # It is about the same under any likelihood that is as wide, so one with a closed form measures it.
        share = (1 + 2 * (mean + spread * mean * mean) / width**2) ** -2 / (1 + (mean / width) ** 4)
        if share > 0.01:
            for node in range(nodes):
                work[LOG, node] = -1.5 / width * work[PLACE, node]
            rough, exact = _integrate(nodes, work), _under_decay(mixture, parts, 1.5 / width, work)
            for index in (0, 2, 3):
                out[cell, index] += share * (exact[index] - rough[index])
