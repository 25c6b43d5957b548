"""Listing the samples that a prior can give: all of them, or for a linear code one of each kind."""

import numpy as np

from bayesdp.adaptivity.parts import ROUNDING, Parts
from bayesdp.arrays import Array, Bools, Floats, Ints, ranges_joined

_MAX_WORDS_IN_A_STEP = 2**22
_MAX_WORDS = 2**26
_MAX_PAIRED = 2**13


def sample_count(cells: int, n: int, limit: int) -> int:
    """How many tables of n records there are, or some number above `limit`."""
    count = 1
    for taken in range(1, min(cells - 1, n) + 1):
        if (count := count * (n + cells - taken) // taken) > limit:
            break
    return count


def all_samples(cells: int, n: int) -> Ints:
    tables = np.zeros((1, 0), np.int64)
    for _ in range(cells - 1):
        room = n - tables.sum(axis=1) + 1
        last = ranges_joined(0 * room, room)
        tables = np.column_stack([np.repeat(tables, room, axis=0), last])
    return np.column_stack([tables, n - tables.sum(axis=1)])


def is_linear_code(parts: Parts) -> bool:
    """Whether equally likely populations are uniform on supports that form a coset under exclusive or.

    Relabelling cells then turns any population into any other, and leaves the prior as it was.
    """
    supports = parts.shares > 0
    uniform = np.allclose(parts.shares[supports], parts.shares.max(), rtol=1e-13, atol=0)
    if parts.totals is not None or not uniform or np.ptp(parts.weights) > 0:
        return False
    words, rank = supports ^ supports[0], 0
    if len(np.unique(np.packbits(words, axis=1), axis=0)) < len(words):
        return False
    while words.any() and 2**rank <= len(words):
        pivot = words[words.any(axis=1).argmax()]
        words, rank = words ^ np.outer(words[:, pivot.argmax()], pivot), rank + 1
    return bool(2**rank == len(words))


def code_samples(parts: Parts, n: int) -> tuple[Ints, Floats]:
    """One sample from the first population for each set of codewords that can survive, and that set's chance.

    Where the sets are too many, the least likely are dropped, so the chances may add up to less than 1.
    """
    cells = np.flatnonzero(parts.shares[0])
    allowed = _packed(parts.shares[:, cells].T > 0)
    room = min(_MAX_WORDS_IN_A_STEP, _MAX_WORDS // n) // allowed.size
    survivors = _packed(np.ones((1, len(parts.weights)), dtype=bool))
    seen, chances = np.zeros((1, len(cells)), np.int32), np.ones(1)
    salts = np.random.default_rng(0).integers(2**63, size=allowed.shape[1], dtype=np.uint64) * 2 + 1
    for _ in range(n if room else 0):
        following = (survivors[:, None] & allowed).reshape(-1, allowed.shape[1])
        # A hash only brings equal sets together. Sets are merged if they are equal in full.
        order = np.argsort((following ^ (following >> np.uint64(29))) @ salts)
        following = following[order]
        firsts = np.flatnonzero(np.append(True, (following[1:] != following[:-1]).any(axis=1)))
        chances = np.add.reduceat(chances[order // len(cells)], firsts) / len(cells)
        kept = np.argsort(-chances, kind="stable")[:room]
        source, cell = np.divmod(order[firsts[kept]], len(cells))
        survivors, chances, seen = following[firsts[kept]], chances[kept], seen[source]
        seen[np.arange(len(kept)), cell] += 1
    samples = np.zeros((len(seen), len(parts.cells)), np.int64)
    samples[:, cells] = seen
    return (samples, chances) if room else (samples[:0], chances[:0])


def code_failure(parts: Parts, n: int, accuracy: float) -> float:
    """A lower bound on the chance of failure, from pairs of codewords alone, for a code too large to list.

    Let S codewords survive, one of them over 2 accuracy from the truth. Agreement with a survivor is then
    answered too far off: surely if S is 2, and otherwise if that is the true one, which has chance 1 / S.
    Shared among the S - 1 rivals, that is convex in S, so S's mean given each rival bounds it below.
    """
    if len(parts.weights) > _MAX_PAIRED:
        return 0.0
    agrees = (parts.shares[:, parts.shares[0] > 0] > 0).astype(np.float64)
    positions, sizes = agrees.shape[1], 2.0 ** np.arange(1, 16)
    blame = np.where(sizes == 2, 1, 1 / (sizes * (sizes - 1)))
    survives, total = (np.arange(positions + 1) / positions) ** n, 0.0
    for rival in agrees[1 - agrees.mean(axis=1) > 2 * (accuracy + ROUNDING)]:
        if chance := survives[int(rival.sum())]:
            total += chance * np.interp(survives[(agrees @ rival).astype(int)].sum() / chance, sizes, blame)
    return float(total)


def _packed(bits: Bools) -> Array:
    padded = np.pad(bits, ((0, 0), (0, -bits.shape[1] % 64)))
    return np.ascontiguousarray(np.packbits(padded, axis=1)).view(np.uint64)
