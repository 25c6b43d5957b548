"""Messages, and the law of a node's split that follows from its children's.

A node's message is the likelihood of every result at or below it, given its count and its parent's state.
It has a row for each piece. The columns are the first count, any sag that refinement could not remove,
and then for each state the logarithm, the slope, and the logarithm given the node's own state. A closing
row has one past the last count, the likeliest count, and each state's level, from which depth is measured.
"""

import math

import numpy as np

from bayesdp.arrays import Floats, Ints
from bayesdp.inference.compiled import routine
from bayesdp.inference.kernels.special import log_ways
from bayesdp.inference.nested.kernels.pieces import (
    NEGLIGIBLE,
    SLOPE,
    START,
    VALUE,
    WHOLE_START,
    allowance,
    overlay,
    weigh,
    weigh_by_prior,
)

EXCESS = LIKELIEST = 1
FIRST_STATE = 2
MAX_KNOTS = 2048
MAX_PREPARED = 2 * MAX_KNOTS + 1000

# Where a node's draws were seen to land: their centre and spread, and whether they were far from
# where its message was accurate. An infinite centre means that none have been looked at.
CENTRE, SPREAD, LOST = range(3)


@routine
def allowed_sag(tolerance: float, depth: float, first: float, last: float, focus: Floats) -> float:
    """The allowance for counts from `first` to `last`: small near the peak, and near any focus."""
    distance = max(first - focus[CENTRE], focus[CENTRE] - last, 0.0)
    from_focus = (distance / focus[SPREAD]) ** 2 / 2
    if not focus[LOST]:
        return allowance(tolerance, min(depth, from_focus))
    # Pieces that grow slowly with distance let each pass land several times closer than the last.
    allowed = allowance(tolerance, from_focus)
    return allowed if last - first <= distance / 3 else min(allowed, 1.0)


@routine
def _prepare(message: Floats, state: int, shape: float, tolerance: float, focus: Floats, out: Floats) -> int:
    """Write the pieces of a message times its prior weight. Returns their number, or 0 if too many."""
    rows, states = len(message) - 1, (message.shape[1] - FIRST_STATE) // 3
    level, budget = (
        message[rows, FIRST_STATE + state],
        min(2 * rows + 100 + 8 / math.sqrt(tolerance), MAX_PREPARED - 1),
    )
    count, k = 0, message[0, START]
    ways = 0.0 if shape == 1 else log_ways(shape, k)
    for row in range(rows):
        start, stop = message[row, START], message[row + 1, START]
        value, slope = message[row, FIRST_STATE + state], message[row, FIRST_STATE + states + state]
        while k < stop:
            here, step, tilt, raised = value + slope * (k - start), stop - k, 0.0, 0.0
            out[VALUE, count] = here + ways
            if shape != 1:
                bend = abs(shape - 1) / (8 * (k + 1) * (k + shape))
                depth = level - here
                step = min(
                    step, max(np.floor(math.sqrt(allowed_sag(tolerance, depth, k, k, focus) / bend)), 1.0)
                )
                while step > 1 and bend * step * step > allowed_sag(
                    tolerance, depth - max(slope, 0.0) * step, k, k + step, focus
                ):
                    step = np.floor(step * 0.7)
                before, ways, middle = ways, log_ways(shape, k + step), k + step / 2
                tilt = (ways - before) / step
                raised = (shape - 1) * (step * step - 1) / (12 * (middle + 0.5) * (middle + shape - 0.5))
            out[START, count], out[SLOPE, count] = k, slope + tilt
            out[VALUE, count] += raised if abs(raised) < 0.3 else 0.0
            k, count = k + step, count + 1
            if count > budget:
                return 0
    out[START, count], wholes = k, out[WHOLE_START].view(np.int64)
    for piece in range(count + 1):
        wholes[piece] = out[START, piece]
    return count


@routine
def prepare(
    left: Floats,
    right: Floats,
    shapes: Floats,
    children: Ints,
    state: int,
    tolerance: float,
    focus: Floats,
    sides: Floats,
    sizes: Ints,
) -> None:
    """Get both children's messages ready for `split_law`, in one state.

    The prior's weights are folded in now where that takes few pieces. Otherwise `sizes[2]` is set, and
    they are applied for each total, when it is known which counts matter.
    """
    for deferred in range(2):
        for side in range(2):
            child = children[side]
            shape = 1.0 if deferred else shapes[child, state]
            sizes[side] = _prepare(
                right if side else left, state, shape, tolerance, focus[child], sides[side]
            )
        sizes[2] = deferred
        if sizes[0] and sizes[1]:
            return


@routine
def split_law(
    sides: Floats,
    sizes: Ints,
    total: float,
    left_shape: float,
    right_shape: float,
    tolerance: float,
    pieces: Floats,
) -> tuple[int, float]:
    """Weigh the left child's possible counts. Returns the number of pieces and the log of their sum."""
    margin = math.inf if sizes[2] else NEGLIGIBLE
    count, top = overlay(sides[0], sizes[0], sides[1], sizes[1], total, pieces, margin)
    if sizes[2]:
        count, top = weigh_by_prior(pieces, count, total, left_shape, right_shape, tolerance)
    return count, weigh(pieces, count, top)
