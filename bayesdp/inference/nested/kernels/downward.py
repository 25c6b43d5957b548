"""The downward pass: independent draws of each node's count and state, given its parent's."""

import math

import numpy as np
from numpy.typing import NDArray

from bayesdp.arrays import Floats, Ints
from bayesdp.inference.compiled import kernel, routine
from bayesdp.inference.kernels.hashing import GOLDEN, scrambled, share
from bayesdp.inference.nested.kernels.messages import EXCESS, FIRST_STATE, allowed_sag, prepare, split_law
from bayesdp.inference.nested.kernels.pieces import LENGTH, SLOPE, START, VALUE, choose, settle, weigh
from bayesdp.inference.nested.kernels.upward import LEFT, RIGHT, TRANSITION

States = NDArray[np.int8]

# Each draw uses three uniform numbers at a node.
_STATE, _PIECE, _OFFSET = range(3)
# Working rows with one place for each draw.
_KEYS, _GROUPS, _ENDS, _ORDER = range(4)
_MAX_ERROR = 1e3


@routine
def _uniforms(stream: np.uint64, use: int, out: Floats) -> None:
    """SplitMix64 read at given places, so that a draw does not depend on which thread makes it, or when."""
    for draw in range(len(out)):
        out[draw] = share(scrambled(stream + np.uint64(3 * draw + use) * GOLDEN))


@routine
def _row_at(message: Floats, count: float) -> int:
    first, length = 0, len(message) - 1
    while length > 1:
        half = length >> 1
        first += half if message[first + half, START] <= count else 0
        length -= half
    return first


@routine
def _group(work: Ints, slots: Ints) -> int:
    """Order the draws so that equal keys stand together. Returns the number of groups; each has its end."""
    keys, groups, ends, order = work[_KEYS], work[_GROUPS], work[_ENDS], work[_ORDER]
    count, mask = 0, np.uint64(len(slots) - 1)
    for draw in range(len(keys)):
        slot = np.uint64(keys[draw]) * GOLDEN >> np.uint64(40) & mask
        while slots[slot, 0] != keys[draw]:
            if slots[slot, 0] < 0:
                slots[slot, 0], slots[slot, 1], order[count], ends[count] = keys[draw], count, slot, 0
                count += 1
            else:
                slot = (slot + np.uint64(1)) & mask
        groups[draw] = slots[slot, 1]
        ends[np.uint64(groups[draw])] += 1
    start = 0
    for group in range(count):
        slots[order[group], 0], ends[group], start = -1, start, start + ends[group]
    for draw in range(len(keys)):
        order[np.uint64(ends[np.uint64(groups[draw])])] = draw
        ends[np.uint64(groups[draw])] += 1
    return count


@routine
def _draw_states(
    message: Floats,
    transition: Floats,
    given: States,
    work: Ints,
    groups: int,
    uniforms: Floats,
    scratch: Floats,
    drawn: States,
) -> None:
    """Draw a node's own state, for draws grouped by its count."""
    states, first, chances, running = len(transition), 0, scratch[0], scratch[1]
    own = FIRST_STATE + 2 * states
    for group in range(groups):
        count, best = float(work[_KEYS, work[_ORDER, first]]), -math.inf
        row = _row_at(message, count)
        along = (count - message[row, START]) / (message[row + 1, START] - message[row, START])
        for state in range(states):
            chances[state] = message[row, own + state] * (1 - along) + message[row + 1, own + state] * along
            best = max(best, chances[state])
        for state in range(states):
            chances[state] = math.exp(chances[state] - best)
        for parent in range(states):
            total = 0.0
            for state in range(states):
                total += transition[parent, state] * chances[state]
                running[np.uint64(parent * states + state)] = total
        for place in range(first, work[_ENDS, group]):
            draw = np.uint64(work[_ORDER, np.uint64(place)])
            start, chosen = given[draw] * states, 0
            target = uniforms[draw] * running[np.uint64(start + states - 1)]
            for state in range(states - 1):
                chosen += running[np.uint64(start + state)] <= target
            drawn[draw] = chosen
        first = work[_ENDS, group]


@routine
def _mean_allowance(message: Floats, counts: Ints, states: States, tolerance: float, focus: Floats) -> float:
    """How much error the message was allowed, on average, where these draws landed."""
    total, state_count = 0.0, (message.shape[1] - FIRST_STATE) // 3
    for draw in range(len(counts)):
        count, column = float(counts[draw]), FIRST_STATE + states[draw]
        piece = message[_row_at(message, count)]
        depth = message[-1, column] - piece[column] - piece[column + state_count] * (count - piece[START])
        total += min(max(allowed_sag(tolerance, depth, count, count, focus), piece[EXCESS]), _MAX_ERROR)
    return total / len(counts)


@kernel
def draw_root(
    message: Floats, key: np.uint64, state: int, draws: Ints, pieces: Floats, chosen: Floats, counts: Ints
) -> None:
    """Draw the total under a flat prior, for those `draws` that are in this state."""
    size, states, top = len(message) - 1, (message.shape[1] - FIRST_STATE) // 3, -math.inf
    for row in range(size):
        value, slope = message[row, FIRST_STATE + state], message[row, FIRST_STATE + states + state]
        length = message[row + 1, START] - message[row, START]
        pieces[START, row], pieces[LENGTH, row] = message[row, START], length
        pieces[VALUE, row], pieces[SLOPE, row] = value, slope
        top = max(top, value + max(slope, 0.0) * (length - 1))
    weigh(pieces, size, top)
    _uniforms(key, _PIECE, chosen[VALUE])
    choose(pieces, size, draws, chosen, counts)
    _uniforms(key, _OFFSET, chosen[VALUE])
    settle(chosen, counts)


@kernel
def pass_down(
    members: Ints,
    local: Ints,
    links: Ints,
    shapes: Floats,
    transitions: Floats,
    tolerance: float,
    focus: Floats,
    pool: Floats,
    spans: Ints,
    key: np.uint64,
    counts: Ints,
    given: States,
    errors: Floats,
    sides: Floats,
    sizes: Ints,
    pieces: Floats,
    slots: Ints,
    work: Ints,
    chosen: Floats,
) -> None:
    """Fill in each member's `counts`, and the parent's state that it is `given`, from the first member's.

    If `errors` is not empty it gets each member's mean allowance.
    """
    states, draws = shapes.shape[1], counts.shape[1]
    keys, uniforms = work[_KEYS], chosen[VALUE]
    for member in range(len(members)):
        node, message, totals = members[member], pool[spans[member, 0] : spans[member, 1]], counts[member]
        if len(errors):
            errors[member] = _mean_allowance(message, totals, given[member], tolerance, focus[node])
        left, right, link = local[member, LEFT], local[member, RIGHT], links[node]
        if left < 0:
            continue
        stream, own, moves = (
            scrambled(key ^ scrambled(np.uint64(node + 1))),
            given[left],
            link[TRANSITION] >= 0,
        )
        if moves:
            for draw in range(draws):
                keys[draw] = totals[draw]
            _uniforms(stream, _STATE, uniforms)
            transition = transitions[link[TRANSITION]]
            _draw_states(message, transition, given[member], work, _group(work, slots), uniforms, pieces, own)
        inherited, sibling = own if moves else given[member], given[right]
        for draw in range(draws):
            own[draw] = sibling[draw] = inherited[draw]
        for draw in range(draws):
            keys[draw] = totals[draw] * states + own[draw]
        for state in range(states):
            sizes[state, 0] = 0

        # Draws that share a count and a state share one table.
        _uniforms(stream, _PIECE, uniforms)
        below, first = (pool[spans[left, 0] : spans[left, 1]], pool[spans[right, 0] : spans[right, 1]]), 0
        for group in range(_group(work, slots)):
            sharing, first = work[_ORDER, first : work[_ENDS, group]], work[_ENDS, group]
            total, state = float(totals[sharing[0]]), keys[sharing[0]] % states
            if not sizes[state, 0]:
                prepare(below[0], below[1], shapes, link, state, tolerance, focus, sides[state], sizes[state])
            a, b = shapes[link[LEFT], state], shapes[link[RIGHT], state]
            choose(
                pieces,
                split_law(sides[state], sizes[state], total, a, b, tolerance, pieces)[0],
                sharing,
                chosen,
                work[_GROUPS],
            )
        _uniforms(stream, _OFFSET, uniforms)
        taken, rest = counts[left], counts[right]
        settle(chosen, taken)
        for draw in range(draws):
            rest[draw] = totals[draw] - taken[draw]
