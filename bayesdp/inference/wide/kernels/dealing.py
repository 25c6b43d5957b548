"""Data sets from drawn tables, one attribute at a time; and the counts of their records."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from bayesdp.arrays import Array, Floats, Ints
from bayesdp.inference.compiled import kernel, routine
from bayesdp.inference.wide.kernels.rounding import (
    FIRST_SOURCE,
    GROUPS,
    LAST_SOURCE,
    LEVELS,
    OPEN,
    RANKS,
    Counting,
    count,
)

_at = np.uint64


class Traits(NamedTuple):
    """How each step's column depends on the records' hidden trait, in one draw."""

    queues: Ints
    loadings: Floats
    # The size of its interactions with pairs of its sources.
    twists: Floats
    # The share of each group's stock that is moved from the top to the bottom before it is dealt.
    cuts: Floats
    # For one step after another: its levels in the order in which they are dealt, and their normal scores.
    ranks: Ints
    scores: Floats


class Dealing(NamedTuple):
    """A row stands for `weights` records that are alike. Where they come to differ, it is split in two."""

    steps: Ints
    # A step's groups are the combinations of earlier columns: each row is a column, its stride, and
    # whether no table pairs it with the step's own.
    sources: Ints
    # The place among the drawn cells of each of the tables' cells.
    places: Ints
    # Orders in which the first rows are served, as (queues, hands, rows). Each hand has a run of the rows.
    queues: NDArray[np.uint16]
    # Scratch, with a column for each step. `following` chains each row to those split from it.
    columns: NDArray[np.uint16]
    weights: Ints
    following: NDArray[np.int32]
    groups: NDArray[np.int32]
    # Scratch: each group's place among those present; and the rank that it is at, with its level and stock.
    slots: Ints
    cursors: Ints
    # Scratch: one hand's share of the counts.
    stock: Ints


@routine
def _group(deal: Dealing, work: Counting, step: Ints, rows: int) -> int:
    """Number the groups that have records, and return how many there are."""
    groups, slots, present = deal.groups, deal.slots, 0
    for row in range(rows):
        groups[_at(row)] = 0
    for source in range(step[FIRST_SOURCE], step[LAST_SOURCE]):
        column, stride = deal.columns[deal.sources[source, 0]], np.int32(deal.sources[source, 1])
        for row in range(rows):
            groups[_at(row)] += column[_at(row)] * stride
    for group in range(step[GROUPS]):
        slots[_at(group)] = 0
    for row in range(rows):
        slots[_at(groups[_at(row)])] += deal.weights[_at(row)]
    for group in range(step[GROUPS]):
        if slots[group]:
            work.present[present], work.sizes[present], slots[group] = group, slots[group], present
            present += 1
    return present


@routine
def _set_aside(
    deal: Dealing, work: Counting, queue: Array, firsts: int, groups: int, levels: int, rng: Generator
) -> None:
    """Take one hand's share out of the counts. So a small count is spread over rows of every hand."""
    for group in work.present[:groups]:
        deal.cursors[group, 2] = 0
    for first in queue:
        row = np.int64(first) if first < firsts else -1
        while row >= 0:
            deal.cursors[deal.groups[row], 2] += deal.weights[row]
            row = np.int64(deal.following[row])
    for slot in range(groups):
        size = deal.cursors[work.present[slot], 2]
        share, running, given = size / max(work.sizes[slot], 1), 0.001 + 0.998 * rng.random(), 0
        work.sizes[slot] -= size
        for cell in range(slot * levels, (slot + 1) * levels):
            running += work.counts[_at(cell)] * share
            deal.stock[_at(cell)], given = int(running) - given, int(running)
            work.counts[_at(cell)] -= deal.stock[_at(cell)]


@routine
def _cut(deal: Dealing, stock: Ints, present: Ints, step: Ints, ranks: Ints, share: float) -> None:
    """Put each group's cursor that far into its stock. Dealing goes round to what it has passed."""
    levels = step[LEVELS]
    for slot in range(len(present)):
        own, size = stock[slot * levels : (slot + 1) * levels], 0
        for level in range(levels):
            size += own[level]
        passed, rank = int(share * size), 0
        while rank < levels - 1 and passed >= own[ranks[step[RANKS] + rank]]:
            passed, rank = passed - own[ranks[step[RANKS] + rank]], rank + 1
        level, cursor = ranks[step[RANKS] + rank], deal.cursors[present[slot]]
        cursor[0], cursor[1], cursor[2], own[level] = rank, level, own[level] - passed, passed


@routine
def _deal(deal: Dealing, counts: Ints, place: int, queue: Array, ranks: Ints, firsts: int, rows: int) -> int:
    """Serve the rows in their queue, each from its group's stock, with the levels in the order of `ranks`."""
    levels, column, cursors, weights = (
        deal.steps[place, LEVELS],
        deal.columns[place],
        deal.cursors,
        deal.weights,
    )
    first_rank = deal.steps[place, RANKS]
    for turn in range(len(queue)):
        row = np.int64(queue[_at(turn)])
        if row >= firsts:
            continue
        while row >= 0:
            group, weight = _at(deal.groups[_at(row)]), weights[_at(row)]
            while cursors[group, 2] == 0 and cursors[group, 0] < 2 * levels:
                cursors[group, 0] += 1
                cursors[group, 1] = ranks[first_rank + cursors[group, 0] % levels]
                cursors[group, 2] = counts[deal.slots[group] * levels + cursors[group, 1]]
            stock = cursors[group, 2]
            if 0 < stock < weight:
                for earlier in range(place):
                    deal.columns[earlier, rows] = deal.columns[earlier, row]
                weights[rows], deal.groups[rows], deal.following[rows] = (
                    weight - stock,
                    group,
                    deal.following[row],
                )
                weights[row], deal.following[row], weight, rows = stock, rows, stock, rows + 1
            column[_at(row)], cursors[group, 2] = cursors[group, 1], stock - weight
            row = np.int64(deal.following[_at(row)])
    return rows


@routine
def _lean(deal: Dealing, work: Counting, traits: Traits, place: int, groups: int, strength: float) -> None:
    """Each group's score for an open step: from each source that no table pairs with it, and from pairs."""
    step, loadings = deal.steps[place], traits.loadings
    for level in range(step[LEVELS]):
        work.scores[level] = strength * traits.scores[step[RANKS] + level]
    sources = range(step[FIRST_SOURCE], step[LAST_SOURCE])
    twist = traits.twists[place] / max(len(sources) * (len(sources) - 1) / 2, 1) ** 0.5
    for group in range(groups):
        leaning = before = 0.0
        for source in sources:
            other, stride, apart = deal.sources[source, 0], deal.sources[source, 1], deal.sources[source, 2]
            level = work.present[group] // stride % deal.steps[other, LEVELS]
            score = traits.scores[deal.steps[other, RANKS] + level]
            shared = loadings[place, 0] * loadings[other, 0] + loadings[place, 1] * loadings[other, 1]
            leaning += score * (apart * shared + twist * before)
            before += score
        work.leanings[group] = leaning


@kernel
def make_records(
    deal: Dealing, work: Counting, cells: Floats, total: int, traits: Traits, strength: float, rng: Generator
) -> tuple[int, float]:
    """Fill the columns and the weights with `total` records. Returns their rows, and the worst misfit.

    `strength` scales the dependence that is added within open steps.
    """
    misfit = 0.0
    for place in range(len(deal.places)):
        work.targets[place] = 0.0
        work.targets[work.pools[place]] += cells[deal.places[place]]
    rows = firsts = min(total, deal.queues.shape[1] * deal.queues.shape[2])
    weight, spare = divmod(total, max(rows, 1))
    for row in range(rows):
        deal.weights[row], deal.following[row] = weight + (row < spare), -1
    for place in range(len(deal.steps) if total else 0):
        step, hands = deal.steps[place], deal.queues.shape[1]
        groups = _group(deal, work, step, rows)
        if step[OPEN]:
            _lean(deal, work, traits, place, groups, strength)
        misfit = max(misfit, count(work, step, groups, total, strength > 0, rng))
        for hand in range(hands):
            queue, stock = deal.queues[traits.queues[place], hand], work.counts
            if hand < hands - 1:
                _set_aside(deal, work, queue, firsts, groups, step[LEVELS], rng)
                stock = deal.stock
            _cut(deal, stock, work.present[:groups], step, traits.ranks, traits.cuts[place])
            rows = _deal(deal, stock, place, queue, traits.ranks, firsts, rows)
    return rows, misfit


@kernel
def add_places(column: Array, places: NDArray[np.int32], cells: NDArray[np.int32]) -> None:
    for row in range(len(cells)):
        cells[row] += places[_at(column[row])]


@kernel
def tally(
    cells: NDArray[np.int32],
    weights: Array,
    bounds: Ints,
    starts: Ints,
    entries: Ints,
    values: Array,
    out: Array,
) -> None:
    """Add each row's column of a sparse matrix, times its weight, to its data set's row of `out`."""
    for draw in range(len(out)):
        own = out[draw]
        for row in range(bounds[draw], bounds[draw + 1]):
            cell = _at(cells[_at(row)])
            for entry in range(starts[cell], starts[cell + _at(1)]):
                own[_at(entries[_at(entry)])] += values[_at(entry)] * weights[_at(row)]
