"""Which half of a box its records favour, learned from the opened boxes for use within the leaves.

A box's lean along an axis is its upper half's share less its lower half's. It has three parts: a regression
on the neighbouring boxes; an effect of its stretch of the axis, which a rounded value or a straight border
gives to all boxes in a row; and the box's own chance.
"""

from typing import NamedTuple

import numpy as np

from bayesdp.arrays import Floats, Ints
from bayesdp.inference.prefixes.kernels.leaning import Leaning
from bayesdp.prefix_tree import PrefixTree

_STEEPEST, _ROUNDS = 0.9, 3
# Before any box is seen: the weights of the features, and the precision of that guess.
_WEIGHTS, _RIDGE = np.array([0.5, 0.0, 0.0]), 20.0
# The variance of a lean at a depth that no box shows. It is large, since rounding may set in at any depth.
_UNSEEN = 0.5
# A box tells of another depth's variances with this weight for each level between them.
_NEXT_DEPTH = 0.1
# Of a lean's variance, the most that its stretch explains.
_MOST_SHARED = 0.95
# Of the rest, the share that the leaves along an edge have in common, as a coast runs through many.
_COMMON = 0.1


class Leans(NamedTuple):
    within_leaves: Leaning
    # (axes, opened boxes): each one's lean, as the others foretell it.
    foretold: Floats
    # The same shape: the place of each one's stretch in `within_leaves`.
    stretches: Ints

    def doubted(self, normals: Floats) -> "Leans":
        """With each stretch's effect off by this many of its standard deviations."""
        foretold = self.foretold + (normals * self.within_leaves.effects[1])[self.stretches]
        return self._replace(foretold=foretold.clip(-_STEEPEST, _STEEPEST))

    def shares(self) -> Floats:
        """(opened boxes, children)"""
        return np.asarray(
            ((1 + self.foretold[..., None] * _signs(len(self.foretold))[:, None]) / 2).prod(axis=0)
        )

    def errors(self, of_children: Floats) -> Floats:
        """Each opened box's squared error, given its children's shares, beside that of one record."""
        leans = _signs(len(self.foretold)) @ of_children.T
        return np.asarray(((leans - self.foretold) ** 2 / (1 - self.foretold**2)).mean(axis=0))


def learn_leans(tree: PrefixTree, of_leaves: Floats, noise: Floats) -> Leans:
    """From estimates of the leaves' counts, and their variances."""
    nodes, opened, totals = np.arange(tree.size), tree.opened, tree.sums(of_leaves)
    places, depths, counts = tree.places(nodes), tree.depth(nodes), totals.clip(0)
    axes, gaps = len(places), np.zeros(places.shape)
    gaps[:, opened] = _signs(axes) @ totals[1:].reshape(len(opened), -1).T
    gaps = gaps.clip(-counts, counts)
    features, stretches = _features(tree, counts, gaps, places, depths), (1 << depths) + places
    every_key = stretches * axes + np.arange(axes)[:, None]

    # From here on, a case is an opened box along one axis.
    keys, first, which = np.unique(every_key[:, opened].ravel(), return_index=True, return_inverse=True)
    place, sizes = (keys % axes, depths[opened][first % len(opened)]), counts[opened].clip(1)
    leans, seen = (gaps[:, opened] / sizes).ravel(), features[:, :, opened].reshape(len(features), -1)
    blur = np.tile(1 / sizes + tree.sums(noise)[opened] / sizes**2, axes)
    weights, (shared, own) = _WEIGHTS, np.full((2, axes, tree.space.depth + 1), _UNSEEN / 2)
    for _ in range(_ROUNDS):
        precisions = 1 / (own[place][which] + blur)
        shared, own = _variances(leans - weights @ seen, blur, precisions, which, place, own.shape)
        evidence = np.bincount(which, precisions)
        doubt = 1 / (evidence + 1 / shared[place])
        # Generalised least squares: part of each stretch's mean is taken from its cases.
        sums = np.array([np.bincount(which, precisions * each) for each in (leans, *seen)])
        taken = sums * (1 - np.sqrt(doubt / shared[place])) / evidence
        cases = (np.vstack([leans, seen]) - taken[:, which]) * np.sqrt(precisions)
        weights = np.linalg.solve(
            cases[1:] @ cases[1:].T + _RIDGE * np.eye(len(seen)), cases[1:] @ cases[0] + _RIDGE * _WEIGHTS
        )

    by_others = (sums[0] - weights @ sums[1:])[which] - precisions * (leans - weights @ seen)
    foretold = weights @ seen + by_others / (1 / doubt[which] - precisions)
    # Within leaves, a stretch's effect takes over what its boxes' features have in common, such as stripes.
    leaves, effects = tree.leaves, doubt * sums
    found = np.searchsorted(keys, every_key[:, leaves]).clip(max=len(keys) - 1)
    common = np.where(keys[found] == every_key[:, leaves], (weights @ effects[1:])[found], 0)
    within = Leaning(
        np.ascontiguousarray(np.tensordot(weights, features[:, :, leaves], 1) - common),
        stretches.take(leaves, axis=1),
        keys,
        np.stack([effects[0], np.sqrt(doubt + _COMMON * own[place])]),
        np.sqrt(shared + _COMMON * own),
    )
    return Leans(within, foretold.reshape(axes, -1).clip(-_STEEPEST, _STEEPEST), which.reshape(axes, -1))


def _signs(axes: int) -> Ints:
    """(axes, children): 1 for a child in the upper half, and -1 in the lower."""
    return 2 * (np.arange(1 << axes) >> np.arange(axes)[:, None] & 1) - 1


def _variances(
    errors: Floats,
    blur: Floats,
    precisions: Floats,
    which: Ints,
    place: tuple[Ints, Ints],
    shape: tuple[int, ...],
) -> Floats:
    """(2, axes, depths): the variance that two boxes of one stretch share, and the rest, without `blur`."""
    weights = precisions / precisions.max()
    weight, weight_squared, total, total_squared, squares = (
        np.bincount(which, weights * each)
        for each in (1, weights, errors, weights * errors**2, errors**2 - blur)
    )
    totals, levels = np.zeros((4, *shape)), np.arange(shape[1])
    pairs = (total**2 - total_squared) / weight, weight - weight_squared / weight
    for total, each in zip(totals, (*pairs, squares, weight), strict=True):
        np.add.at(total, place, each)
    products, pair_weight, squares, weight = totals @ _NEXT_DEPTH ** np.abs(levels[:, None] - levels)
    whole = (squares.clip(0) + _UNSEEN) / (weight + 1)
    shared = (products.clip(0) + whole / 2) / (pair_weight + 1)
    shared = np.minimum(shared, _MOST_SHARED * whole)
    return np.stack([shared, whole - shared])


def _features(tree: PrefixTree, counts: Floats, gaps: Floats, places: Ints, depths: Ints) -> Floats:
    """(3, axes, nodes): the lean of the boxes before and after, of their near halves, and of those beside."""
    features, beside, weight = np.empty((3, *places.shape)), np.zeros(places.shape), np.zeros(places.shape)
    for axis in range(len(places)):
        wholes, halves = [], []
        for step in (-1, 1):
            moved = places.copy()
            moved[axis] = (places[axis] + step).clip(0, (1 << depths) - 1)
            nodes, share = _holders(tree, moved, depths)
            # At the domain's edge a box is its own neighbour, and must not give its lean away.
            known = gaps[:, nodes] * (moved[axis] != places[axis])
            wholes.append(counts[nodes] * share)
            halves.append(wholes[-1] - step * known[axis])
            others = np.arange(len(places)) != axis
            beside[others] += known[others]
            weight[others] += wholes[-1]
        features[0, axis] = (wholes[1] - wholes[0]) / (wholes[0] + wholes[1] + 2 * counts + 1)
        low, high = np.sqrt(halves)
        features[1, axis] = (high - low) / (low + high + np.sqrt(counts) + 1)
    features[2] = beside / (weight + counts + 1)
    return features


def _holders(tree: PrefixTree, places: Ints, depths: Ints) -> tuple[Ints, Floats]:
    """The smallest node that holds each box, and the box's share of its volume."""
    first_child, fanout = np.full(tree.size, -1), tree.space.fanout
    first_child[tree.opened] = 1 + fanout * np.arange(len(tree.opened))
    nodes, left = np.zeros_like(depths), depths.copy()
    while len(going := np.flatnonzero((left > 0) & (first_child[nodes] >= 0))):
        left[going] -= 1
        bits = (places[:, going] >> left[going] & 1) << np.arange(len(places))[:, None]
        nodes[going] = first_child[nodes[going]] + bits.sum(axis=0)
    return nodes, np.asarray(float(fanout) ** -left)
