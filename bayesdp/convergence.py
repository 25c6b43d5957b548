"""Whether Markov chains agree, and how many independent draws they are worth.

The statistics are those of Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021). Each takes an array
(draws, *shape) with equal chains one after another, and returns an array of that shape. A quantity that
never varies has an R-hat of 1, and is worth all of its draws. ArviZ has them too, and the tests compare the
two, but it takes seconds to import, which every fit by chains would pay.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from bayesdp.arrays import Array, Floats, Ints

# Small enough to stay in the processor's cache.
_VALUES_AT_ONCE = 2**17
_SHORTEST_CHAIN = 4
_BATCHES_PER_CHAIN = 8
_SUSPECTS = 48


class Mixing(NamedTuple):
    """Rank-normalised split R-hat, and the effective sample sizes of the bulk and of the 5% tails."""

    rhat: Floats
    bulk: Floats
    tail: Floats

    @property
    def ess(self) -> Floats:
        return np.asarray(np.minimum(self.bulk, self.tail))

    def is_poor(self, draws: int) -> bool:
        """Whether any quantity is unfit to quote, allowing for the noise in statistics of few draws."""
        return bool(np.any(self.rhat > 1 + max(0.05, 40 / draws)) or np.any(self.ess < min(100, draws / 16)))

    def __str__(self) -> str:
        return f"R-hat up to {self.rhat.max():.3f}, and as few as {self.ess.min():,.0f} effective draws"


def mixing(draws: Array, chains: int) -> Mixing:
    """Undefined draws rank above all others."""
    if len(draws) < chains * _SHORTEST_CHAIN:
        return Mixing(*np.full((3, *draws.shape[1:]), np.nan))
    return Mixing(*_by_blocks(_mixing, draws, chains))


def mean_ess(draws: Array, chains: int) -> Floats:
    """The effective sample size of the mean of the finite draws."""
    if len(draws) < chains * _SHORTEST_CHAIN:
        return np.full(draws.shape[1:], np.nan)
    return np.asarray(_by_blocks(_mean_ess, draws, chains)[0])


def suspects(draws: Array, chains: int) -> Ints:
    """The few flat positions that seem to mix worst, found some twenty times faster than by `mixing`."""
    if draws[0].size <= _SUSPECTS or len(draws) < 2 * chains * _BATCHES_PER_CHAIN:
        return np.arange(min(draws[0].size, _SUSPECTS))
    return np.argsort(-_by_blocks(_stickiness, draws, chains).ravel(), kind="stable")[:_SUSPECTS]


def _by_blocks(statistic: Callable[[Floats], list[Floats]], draws: Array, chains: int) -> Floats:
    """Apply a statistic to arrays (quantities, half chains, steps)."""
    flat = draws.reshape(chains, len(draws) // chains, -1)
    half, step, parts = flat.shape[1] // 2, max(_VALUES_AT_ONCE // len(draws), 8), []
    for start in range(0, flat.shape[2], step):
        block = flat[:, :, start : start + step].transpose(2, 0, 1)
        halves = np.empty((len(block), chains, 2, half))
        halves[:, :, 0], halves[:, :, 1] = block[..., :half], block[..., -half:]
        with np.errstate(all="ignore"):
            parts.append(statistic(halves.reshape(len(block), 2 * chains, half)))
    return np.concatenate(parts, axis=1).reshape(-1, *draws.shape[1:])


def _mixing(halves: Floats) -> list[Floats]:
    halves = np.nan_to_num(halves, copy=False, nan=1e300, posinf=1e299, neginf=-1e299)
    scores, ordered = _normal_scores(halves)
    size = ordered.shape[1]
    median = (ordered[:, size // 2 - 1] + ordered[:, size // 2]) / 2
    folded, _ = _normal_scores(np.abs(halves - median[:, None, None]))
    tails = [
        _ess(np.where(halves <= ordered[:, int(q * (size - 1)), None, None], 1.0, 0.0)) for q in (0.05, 0.95)
    ]
    return [np.maximum(_rhat(scores), _rhat(folded)), _ess(scores), np.minimum(*tails)]


def _mean_ess(halves: Floats) -> list[Floats]:
    finite = np.isfinite(halves)
    defined = finite.sum(axis=(1, 2), keepdims=True)
    centre = np.sum(halves, axis=(1, 2), where=finite, keepdims=True) / defined
    return [_ess(np.where(finite, halves - centre, 0)) * defined.ravel() / halves[0].size]


def _stickiness(halves: Floats) -> list[Floats]:
    """How much the time spent past a low, a middle or a high value varies between stretches of the chains."""
    flat, batches = halves.reshape(len(halves), -1), halves.shape[1] * _BATCHES_PER_CHAIN // 2
    sample = np.sort(flat[:, :: max(flat.shape[1] // 64, 1)], axis=1)
    batched = flat[:, : flat.shape[1] // batches * batches].reshape(len(flat), batches, -1)
    worst = np.zeros(len(flat))
    for q in (0.1, 0.5, 0.9):
        shares = (batched <= sample[:, int(q * sample.shape[1]), None, None]).mean(axis=2, dtype=np.float32)
        overall = shares.mean(axis=1)
        worst = np.fmax(worst, shares.var(axis=1) / (overall * (1 - overall)))
    return [worst]


def _normal_scores(halves: Floats) -> tuple[Floats, Floats]:
    """Each value's rank as a normal quantile, with ties sharing their mean rank; and the sorted values."""
    flat = halves.reshape(len(halves), -1)
    size = flat.shape[1]
    order = (np.argsort(flat, axis=1) + size * np.arange(len(flat))[:, None]).ravel()
    ordered = flat.ravel()[order]
    fresh = np.append(True, ordered[1:] != ordered[:-1])
    fresh[::size] = True
    starts = np.flatnonzero(fresh)
    ties = np.diff(starts, append=len(ordered))
    by_half_rank = ndtri((np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4))
    scores = np.empty(len(ordered))
    scores[order] = np.repeat(by_half_rank[2 * (starts % size) + ties - 1], ties)
    return scores.reshape(halves.shape), ordered.reshape(flat.shape)


def _varies(halves: Floats) -> Array:
    return np.asarray(np.ptp(halves, axis=(1, 2)) > 0)


def _rhat(halves: Floats) -> Floats:
    within, between = halves.var(axis=2, ddof=1).mean(axis=1), halves.mean(axis=2).var(axis=1, ddof=1)
    return np.where(_varies(halves), np.sqrt(1 - 1 / halves.shape[2] + between / within), 1.0)


def _ess(halves: Floats) -> Floats:
    """By Geyer's rule: sum pairs of autocorrelations, made monotone, up to the first that is not positive."""
    _, count, steps = halves.shape
    means, padded = halves.mean(axis=2), 1 << (2 * steps - 1).bit_length()
    spectra = np.fft.rfft(halves - means[..., None], padded)
    power = (spectra.real**2 + spectra.imag**2).mean(axis=1)
    covariance = np.fft.irfft(power, padded)[:, : 2 * max((steps - 1) // 2, 1)] / steps
    within = covariance[:, :1] * steps / (steps - 1)
    correlation = 1 - (within - covariance) / (covariance[:, :1] + means.var(axis=1, ddof=1, keepdims=True))
    correlation[:, 0] = 1
    pairs = correlation[:, ::2] + correlation[:, 1::2]
    pairs[:, -1] = 0
    summed = np.logical_and.accumulate(pairs > 0, axis=1)
    last = np.maximum(correlation[np.arange(len(pairs)), 2 * summed.sum(axis=1)], 0)
    time = 2 * np.sum(np.minimum.accumulate(pairs, axis=1), axis=1, where=summed) - 1 + last
    size = count * steps
    return np.asarray(size / np.where(_varies(halves), np.maximum(time, 1 / np.log10(size)), 1))
