"""Passing messages up a whole plan, checking their accuracy where draws land, and drawing from them."""

import threading
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from scipy.special import logsumexp

from bayesdp.arrays import Floats, Ints
from bayesdp.errors import InputError
from bayesdp.inference.compiled import in_parallel
from bayesdp.inference.nested.blocks import (
    Block,
    Messages,
    draw_total,
    moments,
    send_down,
    send_up,
    unfocused,
)
from bayesdp.inference.nested.doubt import Doubt
from bayesdp.inference.nested.kernels.downward import States
from bayesdp.inference.nested.kernels.messages import CENTRE, LOST, SPREAD
from bayesdp.inference.nested.kernels.upward import HIGH, LEFT, LOW, RIGHT, TRANSITION
from bayesdp.inference.nested.plan import Plan

# At every node, the sag allowed where pilot draws land must average at most this many tolerances.
ACCEPTED_TOLERANCES = 8
_MAX_PASSES = 80
_MESSAGE_BYTES = 1_200_000_000
_DRAW_BYTES = 400_000_000
# About how many messages of one state those bytes hold, where noise is small.
_MESSAGES_HELD = 2_400_000

Kept = TypeVar("Kept")


class _Cache(Generic[Kept]):
    """Keeps what fits. Everything in it can be made again, bit for bit."""

    def __init__(self, room: int) -> None:
        self._room, self._lock = room, threading.Lock()
        self._kept: dict[int, tuple[Kept, int]] = {}

    def get(self, key: int) -> Kept | None:
        return self._kept.get(key, (None,))[0]

    def put(self, key: int, value: Kept, size: int) -> None:
        with self._lock:
            self._room += self._kept.pop(key, (None, 0))[1]
            if size <= self._room:
                self._kept[key], self._room = (value, size), self._room - size

    def __reduce__(self) -> tuple[type, tuple[int]]:
        return type(self), (self._room + sum(size for _, size in self._kept.values()),)


@dataclass(eq=False)
class _Pilot:
    """What a block's pilot draws leave behind: the counts that it got, and the draws that it hands on."""

    counts: Ints | None
    handed_on: tuple[Ints, States]


class Solver:
    """Holds only the messages between blocks for certain, so memory does not grow with draws x cells."""

    def __init__(
        self,
        plan: Plan,
        rng: np.random.Generator,
        pilots: int,
        doubt: Doubt | None = None,
        room: float = 1.0,
        *,
        learning: bool = False,
    ) -> None:
        """`room` is this solver's share of the memory for caches. `learning` keeps `transition_counts`."""
        self.plan, self._doubt = plan, doubt
        self.blocks, self._waves = partition(plan)
        self._key, self._pilot_key = rng.integers(2**63, size=2).tolist()
        self._pilot_states = (np.arange(pilots) % plan.shapes.shape[1]).astype(np.int8)
        self._focus = unfocused(len(plan.nodes))
        self._sent: dict[int, Floats] = {}
        self._pilots: dict[int, _Pilot] = {}
        self._transitions: dict[int, Floats] | None = {} if learning else None
        self._messages: _Cache[Messages] = _Cache(int(room * _MESSAGE_BYTES))
        self._crowded = plan.shapes.size > room * _MESSAGES_HELD
        self._draws: _Cache[tuple[Ints, States]] = _Cache(int(room * _DRAW_BYTES))
        # One draw of every row's count, for checks of fit.
        self.witness: Ints = np.zeros(len(plan.nodes), np.int64)
        self._solve()

    def _solve(self) -> None:
        stale = set(self.blocks)
        for _ in range(_MAX_PASSES):
            self._send_up(stale)
            if not (stale := self._check()):
                return
        raise InputError(
            "The results conflict so deeply, with each other or with the prior, that floating point "
            "cannot weigh them. Check each observation's noise and units."
        )

    @property
    def log_evidence(self) -> float:
        log_sums = moments(self._sent[0])[0]
        return float(logsumexp(log_sums) - np.log(len(log_sums)))

    @property
    def transition_counts(self) -> Floats:
        """How often, in an average pilot draw, each kind of node went from each state to each."""
        assert self._transitions is not None
        return np.asarray(sum(self._transitions[first] for first in self.blocks))

    def _below(self, first: int) -> list[int]:
        block = self.blocks[first]
        below: list[int] = block.members[block.exits].tolist()
        return below

    def _messages_of(self, first: int, fresh: bool = False) -> Messages:
        messages = None if fresh else self._messages.get(first)
        if messages is None:
            messages = send_up(
                self.plan, self._focus, self.blocks[first], [self._sent[b] for b in self._below(first)]
            )
            self._messages.put(first, messages, messages.pool.nbytes)
        return messages

    def _send_up(self, stale: set[int]) -> None:
        """Remake the messages of the stale blocks and of all above them, which join `stale`."""

        def send(first: int) -> None:
            messages = self._messages_of(first, fresh=True)
            self._sent[first] = messages.of(0).copy()
            self._pilots.pop(first, None)
            if self._crowded and not len(self.blocks[first].exits):
                # These messages may not be kept, so check them now at the totals that they favour themselves.
                # That stands if the totals from above turn out alike.
                totals = draw_total(self._sent[first], self._pilot_key, self._pilot_states)
                if self._pilot(first, messages, totals, self._pilot_states):
                    del self._pilots[first]

        for wave in self._waves:
            stale.update(first for first in wave if not stale.isdisjoint(self._below(first)))
            in_parallel(send, [first for first in wave if first in stale])

    def _check(self) -> set[int]:
        """Draw pilots, and focus any message that is coarse where they land. Returns blocks to remake."""
        inputs: dict[int, tuple[Ints | None, States]] = {0: (None, self._pilot_states)}
        moves: dict[int, Floats] = {}
        stale = set()

        def check(first: int) -> None:
            counts, given = inputs[first]
            if first in self._pilots and _alike(counts, self._pilots[first].counts):
                return
            if found := self._pilot(first, self._messages_of(first), counts, given):
                stale.add(first)
                moves.update(found)

        for wave in reversed(self._waves):
            if stale and wave is self._waves[0]:
                break  # most blocks are in this wave, and their turn comes once what they are given is right
            in_parallel(check, wave)
            for first in wave:
                inputs.update(
                    zip(self._below(first), zip(*self._pilots[first].handed_on, strict=True), strict=True)
                )
        for row, move in moves.items():
            self._focus[row, [CENTRE, SPREAD, LOST]] = move
        return stale

    def _pilot(self, first: int, messages: Messages, counts: Ints | None, given: States) -> dict[int, Floats]:
        """Draw a block's pilots. Returns a new focus for each row whose message is coarse where they land."""
        block = self.blocks[first]
        errors = np.empty(len(block.members))
        drawn, states = self._send_down(first, messages, self._pilot_key, counts, given, errors)
        self._pilots[first] = _Pilot(counts, (drawn[block.exits], states[block.exits]))
        if self._transitions is not None:
            self._transitions[first] = self._count_transitions(block, states)
        errors[block.exits] = 0
        self.witness[block.members] = drawn[:, 0]
        coarse = errors > ACCEPTED_TOLERANCES * self.plan.tolerance
        lost = errors[coarse] > 1e4 * self.plan.tolerance
        return {
            row: np.array([landed.mean(), 1.5 * landed.std() + 0.5, is_lost])
            for row, landed, is_lost in zip(block.members[coarse], drawn[coarse], lost, strict=True)
        }

    def _send_down(
        self, first: int, messages: Messages, key: int, counts: Ints | None, given: States, errors: Floats
    ) -> tuple[Ints, States]:
        if counts is None:
            counts = draw_total(self._sent[0], key, given)
            if self._doubt is not None:
                counts = self._doubt.moved(
                    counts, *moments(self._sent[0])[1:], self.plan.limits[0, [LOW, HIGH]], key
                )
        return send_down(self.plan, self._focus, self.blocks[first], messages, key, counts, given, errors)

    def _count_transitions(self, block: Block, states: States) -> Floats:
        kinds, size = self.plan.links[block.members, TRANSITION], self.plan.shapes.shape[1]
        moving = np.flatnonzero((kinds >= 0) & (block.local[:, LEFT] >= 0))
        codes = (kinds[moving, None] * size + states[moving]) * size + states[block.local[moving, LEFT]]
        counts = np.bincount(codes.reshape(-1), minlength=self.plan.transitions.size)
        return np.asarray(counts.reshape(self.plan.transitions.shape) / states.shape[1])

    def draw(self, first: int, counts: Ints | None, given: States, *, keep: bool) -> tuple[Ints, States]:
        """Draws for a block's members, from those of its first. Fewer draws are the first of more.

        The counts have the narrowest type that holds them, so widen them for any arithmetic.
        """
        drawn = self._draws.get(first)
        if drawn is None:
            wide, states = self._send_down(
                first, self._messages_of(first), self._key, counts, given, np.empty(0)
            )
            # Fresh memory costs as much as the drawing. No member's count is above the first one's.
            drawn = wide.astype(np.min_scalar_type(-1 - int(wide[0].max()))), states
            if keep:
                self._draws.put(first, drawn, drawn[0].nbytes + drawn[1].nbytes)
        return drawn[0][:, : len(given)], drawn[1][:, : len(given)]


def _alike(new: Ints | None, old: Ints | None) -> bool:
    return (
        new is not None
        and old is not None
        and bool(np.abs(new - old).mean() <= 1.5 * min(old.std(), new.std()))
    )


def partition(plan: Plan) -> tuple[dict[int, Block], list[list[int]]]:
    """Blocks by first member, and their waves: those of one wave depend only on earlier waves."""
    children = plan.links[:, LEFT : RIGHT + 1]
    limit = int(np.clip(len(children) // 32, 16, 192))
    levels, inner = [], np.flatnonzero(children[:1, LEFT] >= 0)
    while len(inner):
        levels.append(inner)
        inner = children[inner].reshape(-1)
        inner = inner[children[inner, LEFT] >= 0]
    weight, wave = np.ones(len(children), np.int64), np.zeros(len(children), np.int64)
    starts = np.arange(len(children)) == 0
    for level in reversed(levels):
        below = children[level]
        starts[below] = weight[below] >= limit
        weight[level] = 1 + np.where(starts[below], 1, weight[below]).sum(axis=1)
        wave[level] = (wave[below] + starts[below]).max(axis=1)
    owner = np.zeros(len(children), np.int64)  # the block in which a row is a child
    for level in levels:
        owner[children[level]] = np.where(starts[level], level, owner[level])[:, None]
    firsts = np.flatnonzero(starts)
    by_owner = np.argsort(owner[1:], kind="stable") + 1
    blocks: dict[int, Block] = {}
    waves: list[list[int]] = [[] for _ in range(wave[0] + 1)]
    for first, rest in zip(
        firsts.tolist(), np.split(by_owner, np.searchsorted(owner[by_owner], firsts[1:])), strict=True
    ):
        members = np.append(first, rest)
        local, exits = np.searchsorted(members, children[members]), 1 + np.flatnonzero(starts[rest])
        local[children[members] < 0], local[exits] = -1, -1
        blocks[first] = Block(members, local, exits)
        waves[wave[first]].append(first)
    return blocks, waves
