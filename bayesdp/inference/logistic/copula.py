"""Gaussian copulas on the domain: the prior for features that no public rows describe."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from bayesdp.arrays import Bools, Floats, Ints
from bayesdp.domain import Attribute, Labels, Ordered, size_of
from bayesdp.inference.logistic.support import Space

_LONGEST_LIST = 30
# How many public rows a draw from the prior is worth.
_PRIOR_ROWS = 2
# Of the log of the spread that all numbers share. Bounds are often loose.
_COMMON_SD = 1.1
# A scenario shears at most this many pairs of normals; and gives way as if it were at least this wild.
_MOST_PAIRS, _TAMEST = 500, 0.3


@dataclass(frozen=True, eq=False)
class Normal:
    """The latent normal. If it is standard, the features are independent and uniform."""

    mean: Floats
    covariance: Floats

    def turned(self, rotation: Floats) -> "Normal":
        return Normal(rotation @ self.mean, rotation @ self.covariance @ rotation.T)

    def joined(self, rows: Floats, rng: np.random.Generator) -> "Normal":
        """A Bayesian bootstrap of this and some rows."""
        rows = np.vstack([rows, self.mean])
        weights = rng.dirichlet(np.append(np.ones(len(rows) - 1), _PRIOR_ROWS))
        deviations = rows - weights @ rows
        return Normal(weights @ rows, (deviations.T * weights) @ deviations + weights[-1] * self.covariance)


def _of_symmetric(function: Callable[[Floats], Floats], matrix: Floats) -> Floats:
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray((vectors * function(values)) @ vectors.T)


class Neighbourhood:
    """The normals around a draw from the prior, as points. An offset from it is in the prior's sds.

    Its parts shift each mean, stretch all the numbers, stretch each, and shear pairs.
    """

    def __init__(self, start: Normal, normals: Floats, sds: Floats, numeric: Bools, pairs: Ints) -> None:
        self._mean, self._normals, self.sds, self._numeric, self._pairs = (
            start.mean,
            normals,
            sds,
            numeric,
            pairs,
        )
        # The symmetric root, so that turning both the start and the standard points turns the result.
        self._root = _of_symmetric(lambda values: np.sqrt(values.clip(1e-12)), start.covariance)

    def _affine(self, offset: Floats) -> tuple[Floats, Floats]:
        size = len(self._mean)
        shift, common, own, shears = np.split(offset * self.sds, [size, size + 1, 2 * size + 1])
        shear = np.zeros((size, size))
        shear[*self._pairs] = shears
        root = self._root @ _of_symmetric(np.exp, shear + shear.T)
        return self._mean + shift, np.exp(common * self._numeric + own)[:, None] * root

    def latent(self, offset: Floats) -> Floats:
        mean, root = self._affine(offset)
        return np.asarray(mean + self._normals @ root.T)

    def nearest(self, latent: Floats) -> Floats:
        """The offset that has the means and the spreads of these points."""
        logs = np.log(latent.std(axis=0) / np.linalg.norm(self._root, axis=1)) * self._numeric
        common = logs.sum() / max(self._numeric.sum(), 1)
        parts = [latent.mean(axis=0) - self._mean, [common], logs - common, np.zeros(self._pairs.shape[1])]
        return np.asarray(np.concatenate(parts) / np.where(self.sds > 0, self.sds, np.inf))

    def scores(self, offset: Floats) -> Floats:
        """The derivatives of each point's log density by the offset: an array (parts, points)."""
        root, normals = self._affine(offset)[1], self._normals.T
        shifts = np.linalg.solve(root.T, normals)
        stretches = shifts * (root @ normals) - 1
        scores = np.vstack(
            [shifts, self._numeric @ stretches, stretches, 2 * normals[self._pairs].prod(axis=0)]
        )
        return np.asarray(self.sds[:, None] * scores)


def _width(attribute: Attribute) -> int:
    plain = isinstance(attribute, Labels) and not isinstance(attribute, Ordered)
    return int(size) if plain and 2 < (size := size_of(attribute)) <= _LONGEST_LIST else 1


class Copula:
    """Maps normals to points. A list of labels has a normal for each, and the largest wins."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self._widths = [_width(attribute) for attribute in space.attributes.values()]
        self._starts = np.cumsum([0, *self._widths[:-1]])
        self.size = sum(self._widths)
        self._is_label = np.repeat([isinstance(a, Labels) for a in space.attributes.values()], self._widths)

    def points(self, normals: Floats) -> Floats:
        places = [
            ndtr(part[:, 0]) if part.shape[1] == 1 else (part.argmax(axis=1) + 0.5) / part.shape[1]
            for part in np.split(normals, self._starts[1:], axis=1)
        ]
        return self.space.decoded(np.stack(places, axis=1))

    def normals(self, points: Floats) -> Floats:
        """Typical normals for these points."""
        parts = [
            ndtri(place.clip(0.005, 0.995))[:, None]
            if width == 1
            else 1.5 * np.eye(width)[(place * width).astype(int)]
            for place, width in zip(self.space.places(points).T, self._widths, strict=True)
        ]
        return np.hstack(parts)

    def along(self, slopes: dict[str, float]) -> Floats:
        """The direction, among the normals, of a sum of numeric attributes."""
        return np.repeat([slopes.get(name, 0.0) for name in self.space.attributes], self._widths)

    def draw(self, wildness: float, rng: np.random.Generator) -> Normal:
        """At a wildness of 0 the features are centred, independent and equally spread; at 1, far from it."""
        size = self.size
        common = _COMMON_SD * rng.standard_normal()
        spreads = 0.35 * np.exp(common + 0.5 * wildness * rng.standard_normal(size))
        sds = np.where(self._is_label, 1.0, spreads)
        # Up to three factors explain a share of each feature's variance.
        factors, shared = rng.standard_normal((size, rng.integers(1, 4))), 0.95 * wildness
        factors /= np.linalg.norm(factors, axis=1, keepdims=True)
        covariance = np.outer(sds, sds) * ((1 - shared) * np.eye(size) + shared * factors @ factors.T)
        # Heavy tails, as real features often pile up at a bound.
        mean = rng.standard_t(3, size).clip(-5, 5) * np.where(self._is_label, 0.6, 0.8 * wildness)
        return Normal(mean, covariance)

    def around(
        self, start: Normal, rows: Floats, normals: Floats, wildness: float, rng: np.random.Generator
    ) -> Neighbourhood:
        """Its sds are about those of `draw`, less what the public rows say."""
        numeric, wildness = ~self._is_label, max(wildness, _TAMEST)
        pairs = rng.permutation(np.triu_indices(self.size, 1), axis=1)[:, :_MOST_PAIRS]
        sds = [
            np.where(numeric, 1.2 * wildness, 1.0),
            np.array([_COMMON_SD]),
            0.5 * wildness * numeric,
            np.full(pairs.shape[1], 0.6 * wildness / np.sqrt(self.size)),
        ]
        known = np.sqrt(1 + len(rows) / _PRIOR_ROWS)
        return Neighbourhood(start.joined(rows, rng), normals, np.concatenate(sds) / known, numeric, pairs)
