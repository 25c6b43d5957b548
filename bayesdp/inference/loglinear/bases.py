"""Bases for one attribute's effects, in which the coefficients are independent under the prior.

Effects are centred under the attribute's estimated shares, so that the interactions of a rare value leave
the main effects alone.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from bayesdp.arrays import Floats
from bayesdp.inference.loglinear.layout import Classes

# A random walk with this variance over the whole range varies about its own mean with variance 1.
WALK_VARIANCE = 6.0
_EVEN_SHARE = 0.02
_LONGEST_DENSE = 200


@dataclass(frozen=True, eq=False)
class Basis:
    """The first column of `matrix` is constant. Along an ordered attribute, later ones vary faster."""

    matrix: sparse.csr_array
    inverse: sparse.csr_array

    @cached_property
    def changes(self) -> tuple[sparse.csr_array, sparse.csr_array]:
        """Each row less the one before, and the transpose. A centred tent has no zeros, but these do."""
        changes = sparse.vstack([self.matrix[:1], self.matrix[1:] - self.matrix[:-1]], format="csr")
        return changes, changes.T.tocsr()

    @staticmethod
    def of(axis: Classes, shares: Floats) -> "Basis":
        weights = (1 - _EVEN_SHARE) * shares + _EVEN_SHARE / len(shares)
        if len(axis) <= _LONGEST_DENSE:
            dense = np.column_stack(
                [np.ones(len(axis)), _tents(axis) if axis.ordered else _principal(weights)]
            )
            dense[:, 1:] -= weights @ dense[:, 1:]
            return Basis(sparse.csr_array(dense), sparse.csr_array(np.linalg.inv(dense)))
        matrix = sparse.hstack(
            [sparse.csr_array(np.ones((len(axis), 1))), _halving(axis, weights)], format="csr"
        )
        norms = weights @ matrix.multiply(matrix)
        return Basis(matrix, (sparse.diags_array(1 / norms) @ matrix.T @ sparse.diags_array(weights)).tocsr())


def _principal(weights: Floats) -> Floats:
    """The principal components of independent labels. Each is mostly one label's own."""
    roots = np.sqrt(weights)[:, None]
    centred = roots * (np.eye(len(weights)) - weights)
    values, vectors = np.linalg.eigh(centred @ centred.T)
    return np.asarray((vectors * np.sqrt(np.maximum(values, 1e-30)) / roots)[:, :0:-1])


def _tents(axis: Classes) -> Floats:
    """A random walk as a slope and then ever narrower tents, so that a spike needs only a few of them."""
    places = (axis.firsts + axis.sizes / 2) / axis.sizes.sum()
    columns, spans = [places / np.sqrt(np.ptp(places) or 1)][: len(axis) - 1], [(0, len(axis) - 1)]
    for start, stop in spans:
        if stop - start > 1:
            left, middle, right = places[[start, (start + stop) // 2, stop]]
            height = np.sqrt((middle - left) * (right - middle) / (right - left))
            columns.append(np.interp(places, [left, middle, right], [0, height, 0]))
            spans += [(start, (start + stop) // 2), ((start + stop) // 2, stop)]
    return np.asarray(np.sqrt(WALK_VARIANCE) * np.reshape(columns, (-1, len(axis))).T)


def _halving(axis: Classes, weights: Floats) -> sparse.csr_array:
    """Contrasts between halves, then quarters and so on: sparse, and independent to a good approximation.

    Labels must not be sorted by their shares first, or each would be pooled with those of like noise.
    """
    edges, parts, made = np.array([0, len(axis)]), [], 0
    weight, square, width = (np.append(0, np.cumsum(of)) for of in (weights, weights**2, axis.sizes))
    while (wide := np.diff(edges) > 1).any():
        start, stop = edges[:-1][wide], edges[1:][wide]
        middle = (start + stop) // 2
        left, right = weight[middle] - weight[start], weight[stop] - weight[middle]
        of_labels = (square[middle] - square[start]) / left**2 + (square[stop] - square[middle]) / right**2
        of_walk = WALK_VARIANCE / 3 * (width[stop] - width[start]) / width[-1]
        unit = np.sqrt(of_walk if axis.ordered else of_labels) / (left + right)
        split = np.repeat(np.arange(len(start)), stop - start)
        places = np.flatnonzero(np.repeat(wide, np.diff(edges)))
        values = unit[split] * np.where(places < middle[split], right[split], -left[split])
        parts.append((values, places, made + split))
        edges, made = np.union1d(edges, middle), made + len(start)
    values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
    return sparse.csr_array((values, (rows, columns)))
