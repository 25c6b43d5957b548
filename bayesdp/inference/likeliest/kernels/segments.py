"""The least total of convex, piecewise-linear costs over a forest whose children add up to their parent.

Nodes are in pre-order, and `size` counts the nodes of each subtree. A node's own cost has the slope `base` at
0, which grows by `rise[k]` at the count `at[k]`, for each of its kinks k from `starts[node]`, in order.
Slopes are whole numbers, so that ties are exact.
"""

import numpy as np

from bayesdp.arrays import Ints
from bayesdp.inference.compiled import kernel, routine

ENDLESS = 2**62 - 1


@kernel
def lay_out(parent: Ints, place: Ints, free: Ints, new_parent: Ints, new_size: Ints) -> None:
    """Find each node's `place` in pre-order, and the tree in that order. Parents come before their children.

    `place` comes as ones, and holds a node's size until its turn.
    """
    for node in range(len(parent) - 1, 0, -1):
        place[parent[node]] += place[node]
    new_parent[0], new_size[0], place[0], free[0] = -1, place[0], 0, 1
    for node in range(1, len(parent)):
        above, size = parent[node], place[node]
        own = free[above]
        place[node], free[node], free[above] = own, own + 1, own + size
        new_parent[own], new_size[own] = place[above], size


@routine
def _sort(stack: Ints, first: int, stop: int) -> None:
    """Shell's sort, which needs no room, and on the few segments of most nodes is insertion."""
    gap = 1
    while 9 * gap < stop - first:
        gap = 3 * gap + 1
    while gap:
        for start in range(first + gap, stop):
            slope, length, at = stack[start, 0], stack[start, 1], start
            while at >= first + gap and stack[at - gap, 0] > slope:
                stack[at, 0], stack[at, 1] = stack[at - gap, 0], stack[at - gap, 1]
                at -= gap
            stack[at, 0], stack[at, 1] = slope, length
        gap //= 3


@routine
def _merge(stack: Ints, first: int, stop: int, merged: Ints) -> int:
    """The children's segments in order of slope, as far as the first endless one. Returns their number."""
    cheapest = ENDLESS
    for at in range(first, stop):
        if stack[at, 1] == ENDLESS:
            cheapest = min(cheapest, stack[at, 0])
    count = 0
    for at in range(first, stop):
        if stack[at, 0] < cheapest:
            stack[first + count, 0], stack[first + count, 1] = stack[at, 0], stack[at, 1]
            count += 1
    _sort(stack, first, first + count)
    distinct = 0
    for at in range(first, first + count):
        if distinct and merged[distinct - 1, 0] == stack[at, 0]:
            merged[distinct - 1, 1] += stack[at, 1]
        else:
            merged[distinct, 0], merged[distinct, 1] = stack[at, 0], stack[at, 1]
            distinct += 1
    merged[distinct, 0], merged[distinct, 1] = cheapest, ENDLESS
    return distinct + 1


@routine
def _merge_two(stack: Ints, first: int, middle: int, merged: Ints) -> int:
    """The same for two children, whose segments start at `first` and `middle`, and need no sorting."""
    one, other, count = np.uint64(first), np.uint64(middle), np.uint64(0)
    while True:
        slope = min(stack[one, 0], stack[other, 0])
        from_one, from_other = stack[one, 0] == slope, stack[other, 0] == slope
        length = min(stack[one, 1] * from_one + stack[other, 1] * from_other, ENDLESS)
        merged[count, 0], merged[count, 1] = slope, length
        one, other, count = one + np.uint64(from_one), other + np.uint64(from_other), count + np.uint64(1)
        if length == ENDLESS:
            return int(np.int64(count))


@routine
def _put(stack: Ints, place: int, slope: int, length: int) -> None:
    stack[np.uint64(place), 0], stack[np.uint64(place), 1] = slope, length


@kernel
def go_up(
    size: Ints,
    starts: Ints,
    at: Ints,
    rise: Ints,
    base: Ints,
    stack: Ints,
    merged: Ints,
    below: Ints,
    tops: Ints,
) -> None:
    """Leave each root's best cost on the stack, as (slope, length) segments, and the last root's first.

    `tops[node]` is the stack's height after the node. `below[k]` is the slope of the children's best cost
    just past kink k, which is all that the way down needs, so no other node's segments are kept.
    """
    top = 0
    for node in range(len(size) - 1, -1, -1):
        if size[node] == 1:
            merged[0, 0], merged[0, 1], count = 0, ENDLESS, 1
        else:
            first, second = tops[node + size[node]], node + 1 + size[node + 1]
            if second < node + size[node] and second + size[second] == node + size[node]:
                count = _merge_two(stack, first, tops[second], merged)
            else:
                count = _merge(stack, first, top, merged)
            top = first
        # Unsigned places spare each look-up a test for a negative one.
        reached, own, kink, stop = 0, base[node], np.uint64(starts[node]), np.uint64(starts[node + 1])
        for segment in range(count):
            slope, end = merged[segment, 0], min(reached + merged[segment, 1], ENDLESS)
            while kink < stop and at[kink] < end:
                if at[kink] > reached:
                    _put(stack, top, slope + own, at[kink] - reached)
                    top, reached = top + 1, at[kink]
                below[kink] = slope
                own, kink = own + rise[kink], kink + np.uint64(1)
            _put(stack, top, slope + own, ENDLESS if end == ENDLESS else end - reached)
            top, reached = top + 1, end
        tops[node] = top


@kernel
def go_down(
    parent: Ints,
    size: Ints,
    starts: Ints,
    at: Ints,
    rise: Ints,
    base: Ints,
    below: Ints,
    prices: Ints,
    limits: Ints,
) -> None:
    """Find an optimal dual, and from it `limits`: a table is optimal just if every count is within them.

    A node's price is the slope at which its children stand. A root's comes in as that of the node above it.
    """
    for node in range(len(size)):
        given, own = prices[node if parent[node] < 0 else parent[node]], base[node]
        price = given - own
        for kink in range(starts[node], starts[node + 1]):
            if below[kink] + own + rise[kink] >= given:
                price = min(price, below[kink])
                break
            own += rise[kink]
            price = given - own
        prices[node] = price
        low, high, own = 0, ENDLESS, base[node]
        for kink in range(starts[node], starts[node + 1]):
            if own < given - price:
                low = at[kink]
            own += rise[kink]
            if own > given - price:
                high = at[kink]
                break
        limits[0, node], limits[1, node] = low, 0 if size[node] == 1 and price < 0 else high
