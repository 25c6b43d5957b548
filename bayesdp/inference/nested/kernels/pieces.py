"""Functions of a count whose logarithm is linear on each of a list of pieces.

A piece of one count is exact, and a longer one sums in closed form. So the same code is exact where noise
is small and stays quick where it is huge; and in logarithms no tail underflows or needs to be cut off.
"""

import math

import numpy as np

from bayesdp.arrays import Floats, Ints
from bayesdp.inference.compiled import routine
from bayesdp.inference.kernels.elementary import exp_parts, log
from bayesdp.inference.kernels.special import last_at_most, log_ways

# The rows of a list of pieces: the first count, the logarithm there, its slope, and the number of counts.
# The rest is working space.
START, VALUE, SLOPE, LENGTH, WEIGHT, PRIOR_FIRST, PRIOR_LAST = range(7)
PIECE_ROWS = 7
# The two sides of an overlay have no lengths. That row repeats their starts, as integers.
WHOLE_START, SIDE_ROWS = LENGTH, 4
MAX_PIECES = 16_392  # not a power of two, at which the rows would compete for the same cache lines

# A function is not refined this far below its peak, in nats, unless draws turn out to land there.
ABYSS = 100.0
NEGLIGIBLE = 40.0
# Fainter weights count as this one, so that no product of them is subnormal, which is slow.
_FAINTEST = -300.0


@routine
def allowance(tolerance: float, depth: float) -> float:
    """How far a piece may sag from the truth, `depth` nats below the peak."""
    return math.inf if depth > ABYSS else tolerance * (1 + max(depth, 0.0) / 4) ** 2


@routine
def lift(sag: float, before: float, after: float) -> float:
    """How much to raise a chord to leave no error on average, given the sag at a point between its ends."""
    length = before + after
    return sag * (length * length - 1) / (6 * before * after) if abs(sag) < 0.5 else 0.0


@routine
def expm1(exponent: float) -> float:
    power, rest = exp_parts(max(exponent, _FAINTEST))
    return power * rest + (power - 1)


@routine
def weigh(pieces: Floats, count: int, top: float) -> float:
    """Fill WEIGHT with running sums, in units of exp(top), and return the log of the whole sum."""
    values, slopes, lengths, weights = pieces[VALUE], pieces[SLOPE], pieces[LENGTH], pieces[WEIGHT]
    for i in range(count):
        decay = min(-abs(slopes[i]), -1e-200)
        highest = values[i] + max(slopes[i], 0.0) * (lengths[i] - 1)
        power, rest = exp_parts(max(min(highest - top, 0.0), _FAINTEST))
        weights[i] = power * (1 + rest) * expm1(decay * lengths[i]) / expm1(decay)
    total = 0.0
    for i in range(count):
        total, weights[i] = total + weights[i], total
    weights[count] = total
    return top + math.log(total)


@routine
def choose(pieces: Floats, count: int, draws: Ints, chosen: Floats, found: Ints) -> None:
    """Give each of these draws a piece by weight. `chosen` has a column for each, with a uniform as VALUE."""
    # All of the binary searches take each step together, which leaves no branch to mispredict.
    weights, targets = pieces[WEIGHT], chosen[WEIGHT]
    for place in range(len(draws)):
        targets[place], found[place] = chosen[VALUE, np.uint64(draws[place])] * weights[count], 0
    while count > 1:
        half = count >> 1
        for place in range(len(draws)):
            found[place] += half * (weights[np.uint64(found[place] + half)] <= targets[place])
        count -= half
    for place in range(len(draws)):
        draw, i = np.uint64(draws[place]), np.uint64(found[place])
        chosen[START, draw], chosen[SLOPE, draw] = pieces[START, i], pieces[SLOPE, i]
        chosen[LENGTH, draw] = pieces[LENGTH, i]


@routine
def settle(chosen: Floats, counts: Ints) -> None:
    """Draw a count within each chosen piece, by the fresh uniform that is its VALUE."""
    starts, uniforms, slopes, lengths = chosen[START], chosen[VALUE], chosen[SLOPE], chosen[LENGTH]
    for draw in range(len(counts)):
        length = lengths[draw]
        fall = min(-abs(slopes[draw]) * length, -1e-6)
        offset = min(np.floor(log(1 + uniforms[draw] * expm1(fall)) / fall * length), length - 1)
        counts[draw] = starts[draw] + (length - 1 - offset if slopes[draw] > 0 else offset)


@routine
def overlay(
    left: Floats, left_count: int, right: Floats, right_count: int, total: float, out: Floats, margin: float
) -> tuple[int, float]:
    """Write the pieces of left(k) * right(total - k), and return their number and highest logarithm.

    Each side's starts end with one past its last count. Pieces `margin` below the highest may be dropped.
    """
    left_starts, right_starts = left[START], right[START]
    k = max(left_starts[0], total + 1 - right_starts[right_count])
    stop = min(left_starts[left_count], total + 1 - right_starts[0])
    # Unsigned places spare each look-up a test for a negative index.
    i = np.uint64(last_at_most(left_starts, 0, left_count, k))
    j = np.uint64(last_at_most(right_starts, 0, right_count, total - k))
    count, top, one = np.uint64(0), -math.inf, np.uint64(1)
    # Each turn waits for the last one's comparison, which is twice as quick in integers.
    left_wholes, right_wholes = left[WHOLE_START].view(np.int64), right[WHOLE_START].view(np.int64)
    meeting = int(total) + 1
    while k < stop:
        left_stop, right_stop = left_starts[i + one], total + 1 - right_starts[j]
        length = min(left_stop, right_stop) - k
        value = left[VALUE, i] + left[SLOPE, i] * (k - left_starts[i])
        value += right[VALUE, j] + right[SLOPE, j] * (right_stop - 1 - k)
        slope = left[SLOPE, i] - right[SLOPE, j]
        highest = value + max(slope, 0.0) * (length - 1)
        out[START, count], out[VALUE, count], out[SLOPE, count], out[LENGTH, count] = k, value, slope, length
        count += np.uint64(highest >= top - margin)
        top = max(top, highest)
        k = min(left_stop, right_stop)
        reach = left_wholes[i + one] + right_wholes[j]
        i += np.uint64(reach <= meeting)
        j -= np.uint64(reach >= meeting)
    return np.int64(count), top  # type: ignore[return-value]


@routine
def weigh_by_prior(
    pieces: Floats, count: int, total: float, left_shape: float, right_shape: float, tolerance: float
) -> tuple[int, float]:
    """Multiply pieces by a beta-binomial's weights, halving only those that matter for this total."""
    top = -math.inf
    for i in range(count):
        first, last = pieces[START, i], pieces[START, i] + pieces[LENGTH, i] - 1
        pieces[PRIOR_FIRST, i] = log_ways(left_shape, first) + log_ways(right_shape, total - first)
        pieces[PRIOR_LAST, i] = log_ways(left_shape, last) + log_ways(right_shape, total - last)
        top = max(
            top,
            pieces[VALUE, i]
            + max(pieces[PRIOR_FIRST, i], pieces[SLOPE, i] * (last - first) + pieces[PRIOR_LAST, i]),
        )
    # Halves join the back of the queue, so that the peak is found before its slopes are refined.
    done, i = 0, 0
    while i < count:
        first, value, slope, reach = (
            pieces[START, i],
            pieces[VALUE, i],
            pieces[SLOPE, i],
            pieces[LENGTH, i] - 1,
        )
        at_first, at_last = pieces[PRIOR_FIRST, i], pieces[PRIOR_LAST, i]
        i += 1
        tilt, raised = (at_last - at_first) / max(reach, 1.0), 0.0
        if reach > 1:
            half = np.floor(reach / 2)
            at_half = log_ways(left_shape, first + half) + log_ways(right_shape, total - first - half)
            sag = at_half - at_first - tilt * half
            # The two sides may bend opposite ways, and then the sag in the middle understates the error.
            bend = abs(sag)
            if (left_shape < 1) != (right_shape < 1):
                nearest = first if left_shape < 1 else total - first - reach
                bend += min((reach / (nearest + min(left_shape, right_shape))) ** 2 / 8, NEGLIGIBLE)
            top = max(top, value + slope * half + at_half)
            depth = top - value - max(at_first, slope * reach + at_last) - 2 * bend
            if depth > NEGLIGIBLE:
                continue
            if bend > allowance(tolerance, depth) + 1e-14 * abs(at_half) and count < MAX_PIECES - 3:
                for part in range(2):
                    offset = part * (half + 1)
                    pieces[START, count], pieces[VALUE, count] = first + offset, value + slope * offset
                    pieces[SLOPE, count], pieces[LENGTH, count] = slope, reach - half if part else half + 1
                    pieces[PRIOR_FIRST, count], pieces[PRIOR_LAST, count] = at_first, at_last
                    count += 1
                pieces[PRIOR_LAST, count - 2] = at_half
                beyond = first + half + 1
                pieces[PRIOR_FIRST, count - 1] = log_ways(left_shape, beyond) + log_ways(
                    right_shape, total - beyond
                )
                continue
            raised = lift(sag, half, reach - half) * reach / (reach + 1)
        pieces[START, done], pieces[VALUE, done] = first, value + at_first + raised
        pieces[SLOPE, done], pieces[LENGTH, done] = slope + tilt, reach + 1
        top = max(top, value + at_first + raised + max(slope + tilt, 0.0) * reach)
        done += 1
    return done, top
