"""The upward pass: each node's message from its children's, on knots placed where it bends."""

import math

import numpy as np

from bayesdp.arrays import Floats, Ints
from bayesdp.inference.compiled import kernel, routine
from bayesdp.inference.kernels.special import last_at_most, log_ways, on_panel
from bayesdp.inference.nested.kernels.messages import (
    CENTRE,
    EXCESS,
    FIRST_STATE,
    LIKELIEST,
    MAX_KNOTS,
    allowed_sag,
    prepare,
    split_law,
)
from bayesdp.inference.nested.kernels.pieces import ABYSS, START, lift

# A node's links: its children (-1 at a leaf), its transition matrix (-1 to keep its parent's state),
# the tables of its measurements in `uses`, and its first table of prior weights (-1 if it has none).
LEFT, RIGHT, TRANSITION, FIRST_USE, STOP_USE, PRIOR_TABLE = range(6)
# A node's limits: its least and greatest count, and the ends of its sharpest likelihood's peak.
LOW, HIGH, PEAK_LOW, PEAK_HIGH = range(4)

# A knot's columns are its count, the next knot, the rounding error in its values and the sag that its
# interval inherits; then for each state the message, the logarithm given its own state, and the lift.
_NEXT, _NOISE, _INHERITED, _VALUES = 1, 2, 3, 4
# A state that trails the best by some nats counts as this share of them deeper, as a sibling may favour it.
_STATE_PENALTY = 0.1


@routine
def _look_up(panels: Floats, tables: Ints, table: int, count: float) -> float:
    panel = last_at_most(panels[0], tables[table], tables[table + 1], count)
    return on_panel(panels, panel, count)


@routine
def _evaluate(
    knot: Floats,
    link: Ints,
    shapes: Floats,
    transitions: Floats,
    panels: Floats,
    tables: Ints,
    uses: Ints,
    normalised: bool,
    tolerance: float,
    sides: Floats,
    sizes: Ints,
    pieces: Floats,
    offsets: Floats,
) -> None:
    """Fill in a knot's values from its count."""
    count, states = knot[START], shapes.shape[1]
    own, measured, largest, best = _VALUES + states, 0.0, 0.0, -math.inf
    for use in range(link[FIRST_USE], link[STOP_USE]):
        measured += _look_up(panels, tables, uses[use], count)
    for state in range(states):
        value = 0.0
        if link[LEFT] >= 0:
            left, right = shapes[link[LEFT], state], shapes[link[RIGHT], state]
            value = split_law(sides[state], sizes[state], count, left, right, tolerance, pieces)[1]
            largest = max(largest, abs(value))
            if normalised:
                value += offsets[state] - log_ways(left + right, count)
        elif link[PRIOR_TABLE] >= 0:
            value = _look_up(panels, tables, link[PRIOR_TABLE] + state, count)
        knot[_VALUES + state] = knot[own + state] = value + measured
        best = max(best, value + measured)
    knot[_NOISE] = 1e-14 * (largest + abs(measured))
    if link[TRANSITION] >= 0:
        chances = pieces[0]
        for state in range(states):
            chances[state] = math.exp(knot[own + state] - best)
        for parent in range(states):
            mixed = 0.0
            for state in range(states):
                mixed += transitions[link[TRANSITION], parent, state] * chances[state]
            knot[_VALUES + parent] = best + math.log(mixed)


@routine
def _raise_levels(knot: Floats, peaks: Floats, levels: Floats) -> None:
    best = -math.inf
    for state in range(len(peaks)):
        peaks[state] = max(peaks[state], knot[_VALUES + state])
        best = max(best, peaks[state])
    for state in range(len(peaks)):
        levels[state] = peaks[state] + _STATE_PENALTY * (best - peaks[state])


@routine
def _depth(knot: Floats, levels: Floats) -> float:
    depth = math.inf
    for state in range(len(levels)):
        depth = min(depth, levels[state] - knot[_VALUES + state])
    return depth


@routine
def _misfit(
    first: Floats, middle: Floats, last: Floats, levels: Floats, tolerance: float, focus: Floats
) -> float:
    """Store the lift of the chord from `first` to `last`. Returns its worst sag, or 0 if that is allowed."""
    states = len(levels)
    before, after = middle[START] - first[START], last[START] - middle[START]
    worst, allowed = 0.0, True
    for state in range(states):
        column = _VALUES + state
        sag = middle[column] - (first[column] * after + last[column] * before) / (before + after)
        first[column + 2 * states] = lift(sag, before, after)
        depth = levels[state] - max(first[column], middle[column], last[column])
        limit = allowed_sag(tolerance, depth, first[START], last[START], focus) + first[_NOISE] + last[_NOISE]
        allowed &= max(abs(sag), first[_INHERITED]) <= limit
        worst = max(worst, abs(sag) if limit < math.inf else 0.0)
    return 0.0 if allowed else max(worst, 1e-300)


@routine
def _stray(
    first: Floats, probe: Floats, last: Floats, levels: Floats, tolerance: float, focus: Floats
) -> float:
    """The worst error of the lifted chord from `first` to `last` at `probe`, or 0 if that is allowed."""
    states, length, worst = len(levels), last[START] - first[START], 0.0
    early, late = (last[START] - probe[START]) / length, (probe[START] - first[START]) / length
    noise = first[_NOISE] * early + last[_NOISE] * late + probe[_NOISE]
    for state in range(states):
        column = _VALUES + state
        chord = first[column] * early + last[column] * late + first[column + 2 * states]
        depth, error = levels[state] - max(probe[column], chord), abs(probe[column] - chord)
        if error > allowed_sag(tolerance, depth, probe[START], probe[START], focus) + noise:
            worst = max(worst, error)
    return worst


@routine
def _write(knots: Floats, levels: Floats, message: Floats) -> int:
    """Turn the chain of knots into a message, and return its number of rows."""
    states, row, at, best, likeliest = len(levels), 0, 0, -math.inf, 0.0
    while at >= 0:
        knot, at = knots[at], int(knots[at, _NEXT])
        after = knots[max(at, 0)]
        message[row, START], message[row, EXCESS] = knot[START], knot[_INHERITED]
        for state in range(states):
            value = knot[_VALUES + state]
            message[row, FIRST_STATE + state] = value + knot[_VALUES + 2 * states + state]
            slope = (after[_VALUES + state] - value) / (after[START] - knot[START]) if at >= 0 else 0.0
            message[row, FIRST_STATE + states + state] = slope
            message[row, FIRST_STATE + 2 * states + state] = knot[_VALUES + states + state]
            if value > best:
                best, likeliest = value, knot[START]
        row += 1
    for column in range(message.shape[1]):
        message[row, column] = message[row - 1, column]
    message[row, START], message[row, LIKELIEST] = message[row - 1, START] + 1, likeliest
    for state in range(states):
        message[row, FIRST_STATE + state] = levels[state]
    return row + 1


@routine
def _seed(knots: Floats, limit: Floats, focus: Floats, likeliest: float) -> int:
    """Start the chain at the limits and wherever the message may peak. Returns the number of knots."""
    low, high = limit[PEAK_LOW], limit[PEAK_HIGH]
    seeds = (np.floor(low), np.ceil(low), np.floor(high), np.ceil(high), np.floor(focus[CENTRE]), likeliest)
    count, knots[0, START] = 1, limit[LOW]
    while knots[count - 1, START] < limit[HIGH]:
        knots[count, START] = limit[HIGH]
        for seed in seeds:
            if knots[count - 1, START] < seed < knots[count, START]:
                knots[count, START] = seed
        count += 1
    return count


@kernel
def pass_up(
    first: int,
    members: Ints,
    local: Ints,
    links: Ints,
    limits: Floats,
    shapes: Floats,
    transitions: Floats,
    panels: Floats,
    tables: Ints,
    uses: Ints,
    normalised: bool,
    tolerance: float,
    focus: Floats,
    pool: Floats,
    spans: Ints,
    sides: Floats,
    sizes: Ints,
    pieces: Floats,
    knots: Floats,
    queue: Ints,
    per_state: Floats,
) -> int:
    """Append to `pool` the missing messages of `members[first::-1]`, whose children `local` places.

    Returns -1, or the member to resume from once `pool` has more room.
    """
    states, used = shapes.shape[1], 0
    peaks, levels, offsets = per_state[0], per_state[1], per_state[2]
    model = (shapes, transitions, panels, tables, uses, normalised, tolerance, sides, sizes, pieces, offsets)
    for member in range(len(members)):
        used = max(used, spans[member, 1])
    for member in range(first, -1, -1):
        if spans[member, 1]:
            continue
        if used + MAX_KNOTS + 1 > len(pool):
            return member
        node, likeliest = members[member], 0.0
        link = links[node]
        for state in range(states):
            peaks[state] = -math.inf
            if link[LEFT] >= 0:
                left = pool[spans[local[member, LEFT], 0] : spans[local[member, LEFT], 1]]
                right = pool[spans[local[member, RIGHT], 0] : spans[local[member, RIGHT], 1]]
                likeliest = left[-1, LIKELIEST] + right[-1, LIKELIEST]
                prepare(left, right, shapes, link, state, tolerance, focus, sides[state], sizes[state])
                a, b = shapes[link[LEFT], state], shapes[link[RIGHT], state]
                offsets[state] = math.lgamma(a + b) - math.lgamma(a) - math.lgamma(b)

        count = _seed(knots, limits[node], focus[node], likeliest)
        for at in range(count):
            knots[at, _NEXT], knots[at, _INHERITED], queue[at] = at + 1 if at < count - 1 else -1, 0.0, at
            _evaluate(knots[at], link, *model)
            _raise_levels(knots[at], peaks, levels)

        # An interval is known by its first knot. Halves join the back of the queue, so peaks show early.
        head, tail = 0, count
        while head < tail:
            at, head = queue[head], head + 1
            knot, after = knots[at], knots[int(knots[at, _NEXT])]
            length = after[START] - knot[START] if knot[_NEXT] >= 0 else 1.0
            near, far = _depth(knot, levels), _depth(after, levels)
            for state in range(states):
                knot[_VALUES + 2 * states + state] = 0.0
            if (
                length == 1
                or allowed_sag(tolerance, min(near, far), knot[START], after[START], focus[node]) == math.inf
            ):
                knot[_INHERITED] = 0.0
                continue
            middle = knots[count]
            middle[START] = knot[START] + np.floor(length / 2)
            _evaluate(middle, link, *model)
            _raise_levels(middle, peaks, levels)
            sag = _misfit(knot, middle, after, levels, tolerance, focus[node])
            if sag == 0 and knot[_INHERITED] == 0 and length > 3 and count + 3 <= MAX_KNOTS:
                # Nothing else vouches for this interval, and its middle may miss a bend at the likelier end.
                probe, offset = knots[count + 1], max(np.floor(length / max(abs(far - near) / 2, 4.0)), 1.0)
                probe[START] = knot[START] + offset if near < far else after[START] - offset
                _evaluate(probe, link, *model)
                sag = _stray(knot, probe, after, levels, tolerance, focus[node])
            if sag == 0 or count + 3 > MAX_KNOTS:
                knot[_INHERITED] = sag
                continue
            # An S-shaped half has no sag in its middle, so each half also answers for some of the whole's.
            inherited, added = sag / 8, 1
            target, halfway = 2 * min(near, far) + 1.3 * ABYSS, _depth(middle, levels)
            if max(near, far) > halfway > 4 * target and length > 16:
                # Halving a long, steep tail would take dozens of knots, so cut where it should leave sight.
                close = knots[count + 1]
                power = min(max(math.log2(max(near, far) / halfway), 1.0), 2.0)
                offset = max(np.floor(length / 2 * (target / halfway) ** (1 / power)), 1.0)
                close[START] = knot[START] + offset if near < far else after[START] - offset
                _evaluate(close, link, *model)
                _raise_levels(close, peaks, levels)
                inherited = 0.0
                if _depth(close, levels) > _depth(knot if near < far else after, levels) + ABYSS / 2:
                    for column in range(len(close)):
                        middle[column] = close[column]
                else:
                    added = 2  # it has not: keep the middle too, to be sure of halving
            knot[_INHERITED], queue[tail], tail = inherited, at, tail + 1
            for new in range(count, count + added):
                before = at if knots[int(knot[_NEXT]), START] > knots[new, START] else count
                knots[new, _NEXT], knots[before, _NEXT] = knots[before, _NEXT], new
                knots[new, _INHERITED], queue[tail], tail = inherited, new, tail + 1
            count += added
        spans[member, 0] = used
        spans[member, 1] = used = used + _write(knots, levels, pool[used:])
    return -1
