"""Where a leaf's records lie, which no result says: in clusters, each at a random point of the leaf.

The clusters break a stick, as in a Dirichlet process, so n records make about log n of them. Every number is
looked up by leaf and draw, so all questions see the same records. `Interior` describes the arrays.
"""

import math

import numpy as np

from bayesdp.arrays import Bools, Floats, Ints
from bayesdp.inference.compiled import kernel, routine
from bayesdp.inference.kernels.hashing import mixed, uniform
from bayesdp.inference.prefixes.kernels.leaning import Leaning

# Leaves need not be quite like the opened nodes, so the clumping and the roughness each get a log-uniform
# factor. One value serves all leaves of a draw, or the doubt about it would average out.
_CLUMPING, _ROUGHNESS = (0.5, 2.5), (0.8, 3.6)
# How far below a leaf the halves still differ.
_LEVELS = 10
# No half is ever ruled out.
_STEEPEST, _FURTHEST = 0.9, 0.99
# A population's last cluster takes the rest, once that is this small a share.
_LAST_SHARE = 1e-3


@routine
def _settings(key: int, draw: int) -> tuple[int, float, float]:
    """A draw's own key, and its factors for the clumping and the roughness."""
    of_draw = mixed(key, draw)
    own = mixed(of_draw, -1)
    clumping = _CLUMPING[0] * (_CLUMPING[1] / _CLUMPING[0]) ** uniform(own, 0)
    return of_draw, clumping, _ROUGHNESS[0] * (_ROUGHNESS[1] / _ROUGHNESS[0]) ** uniform(own, 1)


@routine
def _exponent(of_leaf: int, exponents: Floats, depth: int) -> float:
    return float(exponents[depth, int(uniform(of_leaf, 0) * exponents.shape[1])])


@routine
def _rest(left: float, total: float, cluster: int, exponent: float, whole: bool) -> float:
    """What is left after one more cluster. A whole one has at least one record."""
    rest = left * uniform(cluster, 0) ** exponent
    if whole:
        return min(math.floor(rest), left - 1)
    return rest if rest > _LAST_SHARE * total else 0.0


@routine
def _lean(
    leaning: Leaning, axis: int, stretch: int, depth: int, slope: float, of_draw: int, factor: float
) -> float:
    """The expected lean, moved part of the way to one half or the other with odds that keep its mean.

    The chance belongs to the stretch, and not to the leaf, so that errors along an edge do not cancel.
    """
    key = stretch * len(leaning.slopes) + axis
    at = np.searchsorted(leaning.keys, key)
    if at < len(leaning.keys) and leaning.keys[at] == key:
        mean, sd = slope + leaning.effects[0, at], leaning.effects[1, at]
    else:
        mean, sd = slope, leaning.roughness[axis, min(depth, leaning.roughness.shape[1] - 1)]
    mean, own = min(max(mean, -_STEEPEST), _STEEPEST), mixed(of_draw, -2 - key)
    way = min(factor * sd * uniform(own, 0) * math.sqrt(3 / (1 - mean**2)), _FURTHEST)
    return float(mean + way * ((1 if 2 * uniform(own, 1) - 1 < mean else -1) - mean))


@routine
def _coordinate(
    cluster: int,
    of_draw: int,
    factor: float,
    corners: Floats,
    leaning: Leaning,
    axis: int,
    leaf: int,
    depth: int,
    least: float,
    most: float,
) -> float:
    """Choose a half of the side, and a half of that, and so on, while it meets `least` to `most`."""
    low, high, share = corners[0, axis, leaf], corners[1, axis, leaf], uniform(cluster, 1 + axis)
    slope, stretch, start, width = leaning.slopes[axis, leaf], leaning.stretches[axis, leaf], low, high - low
    for level in range(_LEVELS if stretch else 0):
        if start >= most or start + width <= least:
            break
        lower = (1 - _lean(leaning, axis, stretch, depth + level, slope, of_draw, factor)) / 2
        width, slope = width / 2, slope / 2
        if share < lower:
            share, stretch = share / lower, 2 * stretch
        else:
            share, stretch, start = (share - lower) / (1 - lower), 2 * stretch + 1, start + width
    point = start + share * width
    return float(point if point < high else low)


@kernel
def spread(
    key: int,
    whole: bool,
    corners: Floats,
    depths: Ints,
    exponents: Floats,
    leaning: Leaning,
    leaves: Ints,
    amounts: Floats,
    named: Bools,
    bins: Ints,
    edges: Floats,
    strides: Ints,
    starts: Ints,
    rows: Ints,
    weights: Floats,
    out: Floats,
) -> None:
    """Add to `out`, (draws, entries), each cluster of `leaves` times its cell's column of a sparse matrix.

    `amounts` is (leaves, draws). `bins` is (2, axes, all leaves): the first and last bin that each one meets.
    Bin b of an axis ends at `edges[axis, b]`. A `named` leaf's first cluster is in any of its cells alike.
    """
    for draw in range(amounts.shape[1]):
        of_draw, clumping, factor = _settings(key, draw)
        for place, leaf in enumerate(leaves):
            left, cluster, depth = amounts[place, draw], mixed(of_draw, leaf), depths[leaf]
            exponent, anywhere = clumping * _exponent(cluster, exponents, depth), named[leaf]
            while left > 0:
                cell, cluster = 0, mixed(cluster, -1)
                for axis in range(len(strides)):
                    first, last = bins[0, axis, leaf], bins[1, axis, leaf]
                    if anywhere:
                        first += int(uniform(cluster, 1 + axis) * (last - first + 1))
                    elif first < last:
                        ends = edges[axis, first], edges[axis, last - 1]
                        point = _coordinate(
                            cluster, of_draw, factor, corners, leaning, axis, leaf, depth, *ends
                        )
                        first += np.searchsorted(edges[axis, first:last], point, side="right")
                    cell += first * strides[axis]
                rest = _rest(left, amounts[place, draw], cluster, exponent, whole)
                for at in range(starts[cell], starts[cell + 1]):
                    out[draw, rows[at]] += weights[at] * (left - rest)
                left, anywhere = rest, False


@kernel
def scatter(
    key: int,
    draw: int,
    corners: Floats,
    depths: Ints,
    exponents: Floats,
    leaning: Leaning,
    counts: Floats,
    points: Floats,
) -> None:
    """Fill `points`, (axes, records), with the records of one draw, just where `spread` has them."""
    (of_draw, clumping, factor), row = _settings(key, draw), 0
    for leaf in range(len(counts)):
        left, cluster, depth = counts[leaf], mixed(of_draw, leaf), depths[leaf]
        exponent = clumping * _exponent(cluster, exponents, depth)
        while left > 0:
            cluster = mixed(cluster, -1)
            rest = _rest(left, counts[leaf], cluster, exponent, True)
            for axis in range(len(points)):
                point = _coordinate(
                    cluster, of_draw, factor, corners, leaning, axis, leaf, depth, -np.inf, np.inf
                )
                for copy in range(int(left - rest)):
                    points[axis, row + copy] = point
            row, left = row + int(left - rest), rest
