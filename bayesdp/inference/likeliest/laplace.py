"""Nested counts under plain Laplace noise, whose log-likelihood is piecewise linear, as a `Forest`."""

import zlib
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np

from bayesdp.arrays import Array, Floats, Ints
from bayesdp.errors import InputError, UnsupportedError
from bayesdp.inference.likeliest.forest import Costs, Forest, solve
from bayesdp.inference.likeliest.kernels.segments import lay_out
from bayesdp.inference.likeliest.kernels.terms import add_noisy, add_walls, average, count_kinks
from bayesdp.inference.likeliest.nodes import nodes_of
from bayesdp.inference.likeliest.spreading import share_out
from bayesdp.inference.nested.evidence import Evidence
from bayesdp.inference.nested.tree import Tree
from bayesdp.measurement import Measurement
from bayesdp.mechanisms import Bounds, DiscreteLaplace, Exact, Laplace
from bayesdp.release import Release

# It has every divisor up to 16, so that scales in simple ratios tie exactly.
_ROUND_NUMBER = 720_720
# Every slope is held to at least one part in this many.
_LEAST_SLOPE = 10**6
# The variance of a count that nothing measured, beside that of the widest noise.
_UNMEASURED = 1e24


class _Noisy(NamedTuple):
    nodes: Ints
    results: Floats
    scales: Floats


class _Known(NamedTuple):
    nodes: Ints
    low: Floats
    high: Floats


def is_piecewise_linear(measurement: Measurement) -> bool:
    """Rounding, clamping and suppression all change the likelihood."""
    mechanism = measurement.mechanism
    return type(mechanism) in (Laplace, DiscreteLaplace, Exact, Bounds) and not vars(mechanism)["steps"]


def nested_table(release: Release, executor: Executor | None) -> tuple[Ints, float] | None:
    """The likeliest table, flat, and its log-likelihood; or None if the release does not suit."""
    measurements, grid = release.measurements, release.grid
    if not all(map(is_piecewise_linear, measurements)) or all(
        isinstance(m.mechanism, Exact) for m in measurements
    ):
        return None
    if (tree := nodes_of(release)) is None:
        return None
    members, weights = tree.members, grid.multiplicity()[grid.possible]
    try:
        counts, log_likelihood = leaf_counts(
            release,
            tree.parent,
            tree.measured,
            tree.leaves,
            np.bincount(members, weights),
            tree.overlap,
            executor,
        )
    except InputError:
        Evidence(release, Tree(release))  # names the exact results that conflict
        return None
    table = np.zeros(grid.size, np.int64)
    table[grid.possible] = share_out(counts, members, weights)
    return table, log_likelihood


def leaf_counts(
    release: Release,
    parent: Ints,
    nodes: Sequence[Ints],
    leaves: Ints,
    weights: Array,
    overlap: int,
    executor: Executor | None,
    total: int | None = None,
) -> tuple[Ints, float]:
    """The likeliest counts and their log-likelihood, on a tree whose parents come before their children.

    `nodes` has each measurement's nodes, or -1. No record is in more than `overlap` results. Leaves that
    nothing measured share their records by `weights`. A `total` takes the place of the release's `n`.
    """
    place, in_order = np.ones_like(parent), np.empty((2, len(parent)), np.int64)
    lay_out(parent, place, np.empty_like(parent), *in_order)
    # The node -1 stands for no cell at all, and counts 0.
    nodes = [np.append(place, -1)[each] if each.min(initial=0) < 0 else place[each] for each in nodes]
    noisy, known = _results(release, nodes, total)
    leaves, key = place[leaves], zlib.crc32(noisy.results.data)
    del place
    costs, guesses = _costs(noisy, known, len(parent), overlap), _guesses(noisy, len(parent), leaves, weights)
    del noisy
    counts = solve(Forest(in_order[0], in_order[1], costs, guesses, np.arange(len(parent)), key), executor)
    del in_order, costs, guesses
    counts, log_likelihood = np.append(counts, 0), 0.0
    for m, each in zip(release.measurements, nodes, strict=True):
        if isinstance(m.mechanism, Laplace | DiscreteLaplace):
            log_likelihood += m.mechanism.log_density(m.result - counts[each], m.mechanism.noise).sum()
        else:
            log_likelihood += m.mechanism.log_likelihood(m.result, counts[each].astype(np.float64)).item()
    if log_likelihood == -np.inf or not known.low[0] <= counts[0] <= known.high[0]:
        raise InputError("no data set meets n and every exact result. Check those.")
    return counts[leaves], float(log_likelihood)


def _results(release: Release, nodes: Sequence[Ints], total: int | None) -> tuple[_Noisy, _Known]:
    low, high = (release.total_range or (0, np.inf)) if total is None else (total, total)
    noisy: list[tuple[Array, ...]] = [(np.zeros(0, np.int64), np.zeros(0), np.zeros(0))]
    known: list[tuple[Array, ...]] = [
        (np.zeros(1, np.int64), np.array([low], float), np.array([high], float))
    ]
    for measurement, each in zip(release.measurements, nodes, strict=True):
        mechanism, result = measurement.mechanism, measurement.result
        used = slice(None) if (each >= 0).all() else each >= 0
        if isinstance(mechanism, Exact):
            known.append((each[used], *(end[used] for end in mechanism.span(result).whole_ends())))
        else:
            assert isinstance(mechanism, Laplace | DiscreteLaplace)
            noisy.append((each[used], result[used], np.broadcast_to(mechanism.noise, result.shape)[used]))
    return (
        _Noisy(*map(np.concatenate, zip(*noisy, strict=True))),
        _Known(*map(np.concatenate, zip(*known, strict=True))),
    )


def _guesses(noisy: _Noisy, count: int, leaves: Ints, weights: Array) -> Floats:
    guesses = np.zeros((2, count))
    guesses[1][leaves] = weights.min() / _UNMEASURED / weights
    average(*noisy, float(noisy.scales.max(initial=0)), guesses)
    return guesses


def _costs(noisy: _Noisy, known: _Known, count: int, overlap: int) -> Costs:
    # A record moved between two leaves changes at most 2 * overlap terms, so a steeper wall is never climbed.
    steepness, least_scale = 2 * overlap + 1, float(noisy.scales.min(initial=np.inf))
    unit = _ROUND_NUMBER << max((2**60 // (_ROUND_NUMBER * steepness**2)).bit_length() - 1, 0)
    if (
        least_scale * unit < _LEAST_SLOPE * noisy.scales.max(initial=0)
        or np.abs(noisy.results).sum() + known.low.clip(0).sum() > 2**60
    ):
        raise UnsupportedError("the noise scales are too far apart to weigh exactly. Use fit.")
    floored, capped = known.low > 0, known.high < 2**60
    walled = np.append(known.nodes[floored], known.nodes[capped])
    walls = np.append(known.low[floored], known.high[capped])
    starts = np.zeros(count + 1, np.int64)
    count_kinks(noisy.nodes, noisy.results, starts[1:])
    np.add.at(starts[1:], walled, 1)
    np.cumsum(starts, out=starts)
    at, rise = np.empty((2, starts[-1]), np.int64)
    costs, ends = Costs(starts, at, rise, np.zeros(count, np.int64)), starts.copy()
    add_noisy(*noisy, least_scale, unit, ends, *costs)
    add_walls(walled, walls, steepness * unit, ends, starts, at, rise)
    np.subtract.at(costs.base, known.nodes[floored], steepness * unit)
    return costs
