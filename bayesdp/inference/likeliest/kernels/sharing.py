"""One table from among those within each node's limits: near the least-squares one, in whole numbers.

Nodes are in pre-order. `guesses` holds each node's estimate and its variance. Nothing here depends on the
order of siblings or favours a direction, except the rounding, which is at random.
"""

import math

import numpy as np

from bayesdp.arrays import Floats, Ints
from bayesdp.inference.compiled import kernel, routine
from bayesdp.inference.kernels.hashing import uniform
from bayesdp.inference.likeliest.kernels.segments import ENDLESS


@kernel
def pool(size: Ints, limits: Ints, guesses: Floats) -> None:
    """Narrow each node's limits to what its children allow, and weigh its guess with the sum of theirs."""
    for node in range(len(size) - 1, -1, -1):
        if size[node] == 1:
            continue
        low, high, total, variance, child = 0, 0, 0.0, 0.0, node + 1
        while child < node + size[node]:
            least, most = limits[0, child], limits[1, child]
            low, high = low + least, min(high + most, ENDLESS)
            total += min(max(guesses[0, child], least), most)
            variance += guesses[1, child] * (least < most)
            child += size[child]
        limits[0, node], limits[1, node] = max(limits[0, node], low), min(limits[1, node], high)
        own = variance / (variance + guesses[1, node])
        guesses[0, node] = total + own * (guesses[0, node] - total)
        guesses[1, node] = 1 / (1 / variance + 1 / guesses[1, node])


@routine
def _level(free: Ints, count: int, total: float, limits: Ints, guesses: Floats, values: Floats) -> None:
    """Move each guess in proportion to its variance, as far as its limits, until they add up to `total`."""
    while count:
        gap, variance = total, 0.0
        for place in range(count):
            gap, variance = gap - guesses[0, free[place]], variance + guesses[1, free[place]]
        clipped = 0.0
        for place in range(count):
            node = free[place]
            wanted = guesses[0, node] + gap * (guesses[1, node] / variance)
            values[node] = min(max(wanted, limits[0, node]), limits[1, node])
            clipped += values[node] - wanted
        # Those held on the side that was clipped more stay held, once the others have made up for them.
        kept = 0
        for place in range(count):
            node = free[place]
            if values[node] == limits[int(clipped < 0), node]:
                total -= values[node]
            else:
                free[kept], kept = node, kept + 1
        count = kept if clipped != 0 and kept < count else 0


@kernel
def share(
    size: Ints, names: Ints, key: int, limits: Ints, guesses: Floats, free: Ints, values: Floats, counts: Ints
) -> None:
    """Fill in `counts` from those of the roots. A node's name and `key` fix how its children are rounded."""
    for node in range(len(size)):
        if size[node] == 1:
            continue
        left, count, child, stop = counts[node], 0, node + 1, node + size[node]
        while child < stop:
            counts[child], is_free = limits[0, child], limits[0, child] < limits[1, child]
            free[count], count, left = child, count + is_free, left - counts[child] * (not is_free)
            child += size[child]
        if count < 2:
            if count:
                counts[free[0]] = min(max(left, limits[0, free[0]]), limits[1, free[0]])
            continue
        _level(free, count, np.float64(left), limits, guesses, values)
        count, child = 0, node + 1
        while child < stop:
            if limits[0, child] < limits[1, child]:
                counts[child] = math.floor(values[child])
                left -= counts[child]
                if values[child] > counts[child]:
                    free[count], count = child, count + 1
            child += size[child]
        # Systematic sampling: each rounds up with the chance of its fraction, and the total is kept.
        running = uniform(key, names[node])
        for place in range(count):
            child = free[place]
            running += values[child] - counts[child]
            if left > 0 and (running >= 1 or left >= count - place):
                counts[child], left, running = counts[child] + 1, left - 1, running - 1
