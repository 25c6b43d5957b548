"""The LogLinear prior on each region, as coefficients and a part that is each cell's own.

A region's effects on its shared margins are left free, because those margins have priors of their own. Its
other effects that span many cells have coefficients. What is left is independent from cell to cell, and is
summed out there.
"""

import math
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse

from bayesdp.arrays import Floats, Ints
from bayesdp.inference.loglinear.bases import WALK_VARIANCE
from bayesdp.inference.loglinear.scales import typical_scales
from bayesdp.inference.wide.junction import Scope
from bayesdp.inference.wide.parts import Attribute
from bayesdp.inference.wide.regions import Region, Regions

# A random walk is held at this many values of an attribute, by the order of its term.
_KNOTS = {1: 32, 2: 9, 3: 4}
# The coefficients of the pairs inside a larger table, besides the largest pair's.
_INNER_COEFFICIENTS = 1200
# Beside a random walk, the cells' own part is typically this much of its size.
_BESIDE_A_WALK = 0.6


class _Basis(NamedTuple):
    """From coefficients to the classes' effects, and to independent standard normals."""

    effects: sparse.csr_array
    normals: sparse.csr_array


def distances(attribute: Attribute, shares: Floats) -> Floats:
    """Where each class of an ordered attribute lies between 0 and 1. A crowded one is far from the rest."""
    widths = np.bincount(attribute.sets) / len(attribute.sets) + shares / shares.sum()
    order = np.argsort(attribute.classes.rank)
    return np.asarray((np.cumsum(widths[order]) - widths[order] / 2)[attribute.classes.rank] / 2)


def _basis(attribute: Attribute, shares: Floats, order: int, straight: bool) -> _Basis:
    size = attribute.size
    if not attribute.classes.ordered or size < 3:
        return _Basis(sparse.eye_array(size, format="csr"), sparse.eye_array(size, format="csr"))
    places = distances(attribute, shares)
    if straight:
        return _Basis(
            sparse.csr_array(WALK_VARIANCE**0.5 * (places[:, None] - 0.5)), sparse.eye_array(1, format="csr")
        )
    knots = np.sort(places)
    if size > _KNOTS[order]:
        wanted = np.linspace(knots[0], knots[-1], _KNOTS[order])
        knots = np.unique(knots[np.abs(knots[:, None] - wanted).argmin(axis=0)])
    # The walk starts from the middle knot, as its level there is a lower term's.
    free = np.delete(np.eye(len(knots)), len(knots) // 2, axis=1)
    tents = np.column_stack([np.interp(places, knots, column) for column in free.T])
    steps = np.diff(free, axis=0) / np.sqrt(WALK_VARIANCE * np.diff(knots))[:, None]
    return _Basis(sparse.csr_array(tents), sparse.csr_array(steps))


class Terms:
    """`design` gives the cells' log means from the coefficients, and `normals` gives those that have priors.

    Each region and each term has a scale, typically its `log_typical`. `of_cell` and `of_normal` say which.
    Scales of one `kind` tend to be alike.
    """

    def __init__(self, regions: Regions, shares: list[Floats], fixed: Floats | None) -> None:
        self._attributes, self._shares = regions.attributes, shares
        typical = typical_scales(max(map(len, regions.tables)), fixed)
        designs, normals, of_cell, of_normal, scales = [], [], [], [], list[tuple[float, int]]()
        for scope, region in regions.tables.items():
            order = max(len(scope), 1)
            own = [self._term(region, child) for child in region.children or [()]]
            roots = [sparse.csr_array((0, design.shape[1])) for design in own]
            smooth = order in _KNOTS and any(self._walks(each) for each in scope)
            terms = [(term, False) for term in (*self._inner_pairs(regions, scope), *[scope] * smooth)]
            # A trend has a scale of its own, so that a strong one need not be rough.
            terms += [(term, True) for term, _ in terms if fixed is None and any(map(self._walks, term))]
            for term, straight in terms:
                bases = {i: _basis(self._attributes[i], shares[i], len(term), straight) for i in term}
                own.append(self._term(region, term, bases))
                roots.append(_kron([basis.normals for basis in bases.values()]))
                of_normal.append(np.full(roots[-1].shape[0], len(scales)))
                scales.append((typical[len(term) - 1], 4 * len(term) + 3 * straight))
            designs.append(sparse.hstack(own))
            normals.append(sparse.block_diag(roots))
            of_cell.append(np.full(math.prod(region.shape), len(scales)))
            scales.append((typical[order - 1] * _BESIDE_A_WALK**smooth, 4 * len(scope) + 1 + smooth))
        self.design, self.normals = (sparse.block_diag(each, format="csr") for each in (designs, normals))
        self.of_cell: Ints = np.concatenate(of_cell)
        self.of_normal: Ints = np.concatenate([np.zeros(0, np.int64), *of_normal])
        self.log_typical: Floats = np.log([scale for scale, _ in scales])
        self.kind: Ints = np.array([kind for _, kind in scales])

    def _walks(self, attribute: int) -> bool:
        return self._attributes[attribute].classes.ordered and self._attributes[attribute].size > 2

    def _inner_pairs(self, regions: Regions, scope: Scope) -> list[Scope]:
        def size(pair: Scope) -> int:
            return math.prod(_KNOTS[2] if self._walks(i) else regions.sizes[i] for i in pair)

        pairs = sorted(regions.pairs_in(scope), key=size) if len(scope) > 2 else []
        before = np.cumsum([0, *map(size, pairs)])
        return [pair for pair, used in zip(pairs, before, strict=False) if used <= _INNER_COEFFICIENTS]

    def _term(self, region: Region, term: Scope, bases: dict[int, _Basis] | None = None) -> sparse.csr_array:
        cells = math.prod(region.shape)
        own = sparse.csr_array((np.ones(cells), region.places_in(term), np.arange(cells + 1)))
        return own if bases is None else own @ _kron([basis.effects for basis in bases.values()])


def _kron(factors: list[sparse.csr_array]) -> sparse.csr_array:
    return sparse.csr_array(reduce(lambda left, right: sparse.kron(left, right, format="csr"), factors))
