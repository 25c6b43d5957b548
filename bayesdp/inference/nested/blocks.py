"""Running the kernels on one block of a plan: a connected part of the tree, small enough to hold."""

import threading
from dataclasses import dataclass

import numpy as np

from bayesdp.arrays import Floats, Ints
from bayesdp.inference.nested.kernels.downward import States, draw_root, pass_down
from bayesdp.inference.nested.kernels.messages import FIRST_STATE, MAX_KNOTS, MAX_PREPARED
from bayesdp.inference.nested.kernels.pieces import MAX_PIECES, PIECE_ROWS, SIDE_ROWS, START
from bayesdp.inference.nested.kernels.upward import pass_up
from bayesdp.inference.nested.plan import Plan


@dataclass(frozen=True, eq=False)
class Block:
    """`members` are rows of the plan, in order. `local` places their children among them, or is -1.

    The members at `exits` are the first members of the blocks below.
    """

    members: Ints
    local: Ints
    exits: Ints


@dataclass(frozen=True, eq=False)
class Messages:
    """Each member's message is the rows of `pool` in its span."""

    pool: Floats
    spans: Ints

    def of(self, member: int) -> Floats:
        return self.pool[self.spans[member, 0] : self.spans[member, 1]]


class _Workspace(threading.local):
    """Scratch arrays, kept for each thread because fresh ones cost a page fault at every touch."""

    states = 0

    def sized(self, states: int) -> "_Workspace":
        if states != self.states:
            self.states = states
            self.sides, self.sizes = (
                np.empty((states, 2, SIDE_ROWS, MAX_PREPARED + 1)),
                np.zeros((states, 3), np.int64),
            )
            self.pieces, self.per_state = np.empty((PIECE_ROWS, MAX_PIECES)), np.empty((3, states))
            self.knots, self.queue = np.empty((MAX_KNOTS, 4 + 3 * states)), np.empty(3 * MAX_KNOTS, np.int64)
            self.pool = np.empty((8 * MAX_KNOTS, FIRST_STATE + 3 * states))
        return self


_workspace = _Workspace()


def unfocused(rows: int) -> Floats:
    return np.tile([np.inf, 1.0, 0.0], (rows, 1))


def send_up(plan: Plan, focus: Floats, block: Block, from_below: list[Floats]) -> Messages:
    """Every member's message, given those of the exits."""
    space = _workspace.sized(plan.shapes.shape[1])
    spans, lengths = (
        np.zeros((len(block.members), 2), np.int64),
        np.array([len(m) for m in from_below], np.int64),
    )
    spans[block.exits, 1] = np.cumsum(lengths)
    spans[block.exits, 0] = spans[block.exits, 1] - lengths
    if from_below:
        if lengths.sum() > len(space.pool):
            space.pool = np.empty((2 * lengths.sum(), space.pool.shape[1]))
        np.concatenate(from_below, out=space.pool[: lengths.sum()])
    resume = len(block.members) - 1
    while True:
        resume = pass_up(
            resume, block.members, block.local, plan.links, plan.limits, plan.shapes, plan.transitions,
            plan.tables.panels, plan.tables.starts, plan.uses, plan.normalised, plan.tolerance, focus,
            space.pool, spans, space.sides, space.sizes, space.pieces, space.knots, space.queue,
            space.per_state,
        )  # fmt: skip
        if resume < 0:
            return Messages(space.pool[: spans.max()].copy(), spans)
        space.pool = np.vstack([space.pool, np.empty_like(space.pool)])


def send_down(
    plan: Plan,
    focus: Floats,
    block: Block,
    messages: Messages,
    key: int,
    counts: Ints,
    given: States,
    errors: Floats,
) -> tuple[Ints, States]:
    """Draws of every member's count and of its parent's state, from the first member's."""
    space, draws = _workspace.sized(plan.shapes.shape[1]), len(given)
    all_counts, all_given = (
        np.empty((len(block.members), draws), np.int64),
        np.empty((len(block.members), draws), np.int8),
    )
    all_counts[0], all_given[0] = counts, given
    slots, work, chosen = (
        np.full((1 << draws.bit_length() + 1, 2), -1),
        np.empty((4, draws), np.int64),
        np.empty((PIECE_ROWS, draws)),
    )
    pass_down(
        block.members, block.local, plan.links, plan.shapes, plan.transitions, plan.tolerance, focus,
        messages.pool, messages.spans, np.uint64(key), all_counts, all_given, errors,
        space.sides, space.sizes, space.pieces, slots, work, chosen,
    )  # fmt: skip
    return all_counts, all_given


def draw_total(message: Floats, key: int, given: States) -> Ints:
    counts, drawn = np.empty((2, len(given)), np.int64)
    pieces, chosen = np.empty((PIECE_ROWS, MAX_KNOTS + 1)), np.ones((PIECE_ROWS, len(given)))
    for state in np.unique(given).tolist():
        draws = np.flatnonzero(given == state)
        draw_root(message, np.uint64(key), state, draws, pieces, chosen, drawn)
        counts[draws] = drawn[draws]
    return counts


def moments(message: Floats) -> tuple[Floats, Floats, Floats]:
    """For each state, the log of the message's sum, and the mean and variance that it gives the count."""
    values, slopes, _ = np.split(message[:-1, FIRST_STATE:], 3, axis=1)
    starts, lengths = message[:-1, START, None], np.diff(message[:, START])[:, None]
    decay = np.maximum(np.abs(slopes), 1e-4 / lengths)
    one, whole = -np.expm1(-decay), -np.expm1(-decay * lengths)
    rate = np.maximum(np.abs(slopes), 1e-200)
    masses = (
        values + np.maximum(slopes, 0) * (lengths - 1) + np.log(np.expm1(-rate * lengths) / np.expm1(-rate))
    )
    weights = np.exp(masses - masses.max(axis=0))
    total = weights.sum(axis=0)
    offsets = (1 - one) / one - lengths * (1 - whole) / whole
    means = starts + np.where(slopes > 0, lengths - 1 - offsets, offsets)
    mean = (weights * means).sum(axis=0) / total
    spreads = (1 - one) / one**2 - lengths**2 * (1 - whole) / whole**2 + (means - mean) ** 2
    return masses.max(axis=0) + np.log(total), mean, (weights * spreads).sum(axis=0) / total
