"""One attribute's whole counts in each group of records, which add up to the drawn tables."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from bayesdp.arrays import Floats, Ints
from bayesdp.inference.compiled import routine, summing_routine

# The columns of a step, which gives the records one more column. Sources and tables are ranges of rows.
# It is open if no one table holds all of its clique.
LEVELS, GROUPS, FIRST_SOURCE, LAST_SOURCE, FIRST_TABLE, FIRST_MARGIN, LAST_TABLE, LAW, RANKS, OPEN = range(10)
# The columns of a table: where its cells start, how many rows it has, and where each group's row is listed.
CELLS, ROWS, ROW_OF = range(3)

_FEWEST_SWEEPS, _RAKING_WORK = 16, 60_000
_CLOSE, _WHOLE, _TINY = 0.1, 1e-3, 1e-30
_at = np.uint64


class Counting(NamedTuple):
    """A table is laid out as (rows, levels). A step's last is its own attribute's, with a single row."""

    tables: Ints
    row_of: Ints
    # For each of the tables' cells, the first of those with which it is matched as one.
    pools: Ints
    # Each step's law, as (groups, levels).
    laws: Floats
    # The inverse of the variance by which the counts may stray from each drawn cell.
    precisions: Floats
    # Scratch: the drawn tables, and their sums or what they are still owed.
    targets: Floats
    sums: Floats
    # Scratch: the groups that have records, and their sizes, expected counts and whole counts.
    present: Ints
    sizes: Ints
    expected: Floats
    counts: Ints
    chances: Floats
    # Scratch: in an open step, each group's and each level's score, whose product tilts the law.
    leanings: Floats
    scores: Floats


@routine
def _row(work: Counting, table: int, group: int, levels: int) -> int:
    return int(
        work.tables[table, CELLS] + work.row_of[work.tables[table, ROW_OF] + work.present[group]] * levels
    )


@routine
def _pool(work: Counting, first: int, stop: int) -> None:
    for cell in range(first, stop):
        if work.pools[cell] < cell:
            work.sums[work.pools[cell]] += work.sums[cell]
            work.sums[cell] = 0.0


@summing_routine
def _match(work: Counting, table: int, groups: int, levels: int) -> float:
    """Scale the expected counts to a table, and back to the groups' sizes. Returns the largest change."""
    first, sums, expected, worst = work.tables[table, CELLS], work.sums, work.expected, 0.0
    cells = range(first, first + work.tables[table, ROWS] * levels)
    for cell in cells:
        sums[_at(cell)] = 0.0
    for group in range(groups):
        row = _row(work, table, group, levels)
        for level in range(levels):
            sums[_at(row + level)] += expected[_at(group * levels + level)]
    _pool(work, first, cells.stop)
    for cell in cells:
        pool = work.pools[cell]
        sums[cell] = sums[pool] if pool < cell else (work.targets[cell] + 1e-9) / (sums[cell] + _TINY)
    for group in range(groups):
        row, start, total = _row(work, table, group, levels), group * levels, _TINY
        for level in range(levels):
            total += expected[_at(start + level)] * sums[_at(row + level)]
        scale, moved = work.sizes[group] / total, 0.0
        for level in range(levels):
            before = expected[_at(start + level)]
            after = expected[_at(start + level)] = before * sums[_at(row + level)] * scale
            moved += abs(after - before)
        worst += moved
    return worst


@routine
def _rake(work: Counting, first: int, stop: int, groups: int, levels: int) -> None:
    """Until a sweep gains little. Tables that disagree by a few records never stop moving."""
    before = math.inf
    for _ in range(_FEWEST_SWEEPS + _RAKING_WORK // (groups * levels + 20)):
        moved = 0.0
        for table in range(first, stop):
            moved += _match(work, table, groups, levels)
        if moved < _CLOSE * levels**0.5 or moved > 0.995 * before:
            break
        before = moved


@routine
def _round_margin(work: Counting, table: int, levels: int, total: int, rng: Generator) -> None:
    first, whole = work.tables[table, CELLS], _TINY
    for level in range(levels):
        whole += work.targets[first + level]
    running, given = _WHOLE + (1 - 2 * _WHOLE) * rng.random(), 0
    for level in range(levels):
        running += work.targets[first + level] * total / whole
        work.targets[first + level] = int(running) - given
        given = int(running)


@routine
def _round_group(work: Counting, step: Ints, first: int, group: int, rng: Generator) -> None:
    """Round up or down at random, but rather up where the earlier groups left a table short."""
    levels, chances, owed = step[LEVELS], work.chances, work.sums
    start, left, total = group * levels, work.sizes[group], _TINY
    for level in range(levels):
        chances[_at(level)] = 0.0
    for table in range(first, step[LAST_TABLE]):
        row = _row(work, table, group, levels)
        for level in range(levels):
            chances[_at(level)] += owed[_at(row + level)]
    for level in range(levels):
        value, debt = work.expected[_at(start + level)], chances[_at(level)]
        whole = work.counts[_at(start + level)] = int(value + _WHOLE / levels)
        part, push = max(value - whole, 0.0), (1 + abs(debt)) ** 2
        up, down = part * (push if debt > 0 else 1.0), (1 - part) * (1.0 if debt > 0 else push)
        chances[_at(level)] = up / (up + down)
        left, total = left - whole, total + up / (up + down)
    running, given, scale = _WHOLE + (1 - 2 * _WHOLE) * rng.random(), 0, left / total
    for level in range(levels):
        running += chances[_at(level)] * scale
        work.counts[_at(start + level)] += int(running) - given
        given = int(running)
    for table in range(first, step[LAST_TABLE]):
        row = _row(work, table, group, levels)
        for level in range(levels):
            owed[_at(row + level)] += work.expected[_at(start + level)] - work.counts[_at(start + level)]


@routine
def _settle(work: Counting, table: int, groups: int, levels: int, rng: Generator) -> None:
    """Move single records until the attribute's own table is met, in groups where both levels gain by it."""
    owed, counts, expected, short = work.chances, work.counts, work.expected, int(rng.random() * levels)
    for level in range(levels):
        owed[level] = work.targets[work.tables[table, CELLS] + level]
    for group in range(groups):
        for level in range(levels):
            owed[_at(level)] -= counts[_at(group * levels + level)]
    for over in range(levels):
        tries = 0
        while owed[over] < 0 and tries < levels:
            chosen, total, threshold = -1, 0.0, rng.random()
            for group in range(groups if owed[short] > 0 else 0):
                source, sink = group * levels + over, group * levels + short
                if counts[source] > 0 and expected[sink] > _TINY:
                    room = max(expected[sink] - counts[sink], 0.0) + 1e-3 * min(expected[sink], 1.0)
                    weight = (max(counts[source] - expected[source], 0.0) + 1e-3) * room
                    total += weight
                    # One uniform serves the whole reservoir sample, by being stretched after each use.
                    if threshold * total < weight:
                        chosen, threshold = group, threshold * total / weight
                    else:
                        threshold = (threshold * total - weight) / (total - weight)
            if chosen < 0:
                short, tries = (short + 1) % levels, tries + 1
                continue
            moved = 1 + int(min(-owed[over], owed[short], counts[chosen * levels + over]) / 8)
            counts[chosen * levels + over] -= moved
            counts[chosen * levels + short] += moved
            owed[over], owed[short] = owed[over] + moved, owed[short] - moved


@routine
def _tilt(work: Counting, groups: int, levels: int, rng: Generator) -> None:
    """Add the dependence that the clique's tables leave open, and sampling error."""
    for group in range(groups):
        for level in range(levels):
            value = work.expected[_at(group * levels + level)]
            error = (2 * rng.random() - 1) * math.sqrt(3 / (value + 3))
            tilt = math.exp(work.leanings[group] * work.scores[_at(level)])
            work.expected[_at(group * levels + level)] = value * tilt * (1 + error)


@routine
def _misfit(work: Counting, step: Ints, groups: int) -> float:
    """The largest mean square, among the step's tables, of its counts' gaps from the drawn ones."""
    levels, worst = step[LEVELS], 0.0
    for table in range(step[FIRST_TABLE], step[FIRST_MARGIN]):
        first, squares, used = work.tables[table, CELLS], 0.0, 1.0
        cells = range(first, first + work.tables[table, ROWS] * levels)
        for cell in cells:
            work.sums[cell] = work.targets[cell]
        for group in range(groups):
            row = _row(work, table, group, levels)
            for level in range(levels):
                work.sums[_at(row + level)] -= work.counts[_at(group * levels + level)]
        _pool(work, first, cells.stop)
        for cell in cells:
            squares += work.sums[cell] ** 2 * work.precisions[cell]
            used += min(work.targets[cell], 1.0)
        worst = max(worst, squares / used)
    return worst


@routine
def count(work: Counting, step: Ints, groups: int, total: int, tilted: bool, rng: Generator) -> float:
    """Fill `counts` for the first `groups` that are `present`. Returns an open step's misfit."""
    levels, own = step[LEVELS], step[LAST_TABLE] - 1
    _round_margin(work, own, levels, total, rng)
    for group in range(groups):
        law = step[LAW] + work.present[group] * levels
        for level in range(levels):
            work.expected[_at(group * levels + level)] = work.sizes[group] * work.laws[_at(law + level)]
    if step[OPEN]:
        if tilted:
            _tilt(work, groups, levels, rng)
        _rake(work, step[FIRST_TABLE], step[FIRST_MARGIN], groups, levels)
    else:
        _match(work, step[FIRST_TABLE], groups, levels)
    _rake(work, step[FIRST_MARGIN], step[LAST_TABLE], groups, levels)
    first = step[FIRST_TABLE] if step[OPEN] else min(step[FIRST_MARGIN], own)
    for cell in range(work.tables[first, CELLS], work.tables[own, CELLS] + levels):
        work.sums[cell] = 0.0
    offset = int(rng.random() * groups)
    for group in range(groups):
        _round_group(work, step, first, (group + offset) % groups, rng)
    _settle(work, own, groups, levels, rng)
    return _misfit(work, step, groups) if step[OPEN] else 0.0
