"""Training on features that were first centred and scaled, so that equal noise suits each of them."""

import math
import zlib
from collections.abc import Mapping, Sequence

import numpy as np

from bayesdp.arrays import Floats, freeze
from bayesdp.domain import Domain
from bayesdp.errors import InputError, positive, show
from bayesdp.grid import Records
from bayesdp.mechanisms import Neighbors
from bayesdp.queries.logistic import (
    FeatureQuery,
    LogisticCoefficients,
    LogisticGradient,
    SecondMoments,
    clipped,
)


class _Standardised(FeatureQuery):
    """`basis` has a row for each feature, which gives it anew from all the terms. A constant stays 1."""

    basis: Floats

    def _set_basis(self, given: Sequence[Sequence[float]] | Floats) -> None:
        basis, shape = np.asarray(freeze("basis", given)), (len(self.features), len(self.terms))
        if basis.size != math.prod(shape) or not np.isfinite(basis).all():
            raise InputError(f"basis has the shape {basis.shape}; give finite numbers in the shape {shape}.")
        vars(self).update(basis=basis.reshape(shape))

    def design(self, records: Records) -> Floats:
        terms = super().design(records)
        return np.vstack([self.basis @ terms, terms[len(self.features) :]])

    def _text(self, *arguments: object, **keywords: object) -> str:
        return super()._text(*arguments, f"<basis {zlib.crc32(self.basis.tobytes()):08x}>", **keywords)


class StandardisedGradient(LogisticGradient, _Standardised):
    """A `LogisticGradient` of the features in `basis`, to which its weights apply."""

    def __init__(
        self,
        label: str,
        weights: Mapping[str, float],
        basis: Sequence[Sequence[float]] | Floats,
        *,
        clip: float,
        intercept: float | bool | None = None,
        norm: int = 2,
    ) -> None:
        super().__init__(label, weights, intercept=intercept, clip=clip, norm=norm)
        self._set_basis(basis)

    def _largest_norm(self, domain: Domain, order: int) -> float:
        return math.inf  # only the clip bounds a term


class StandardisedCoefficients(LogisticCoefficients, _Standardised):
    """`LogisticCoefficients` of the features in `basis`.

    A record whose features are longer than `data_norm` is not scaled down, which would bias the weights, but
    counts for less: its gradient and curvature are then at most those of a record of that length.
    """

    def __init__(
        self,
        label: str,
        features: Sequence[str],
        basis: Sequence[Sequence[float]] | Floats,
        *,
        penalty: float,
        data_norm: float,
        intercept: bool = False,
    ) -> None:
        super().__init__(label, features, penalty=penalty, intercept=intercept, data_norm=data_norm)
        self._set_basis(basis)

    def _largest_norm(self, domain: Domain, order: int) -> float:
        return math.inf  # only data_norm bounds a record

    def design(self, records: Records) -> Floats:
        return _Standardised.design(self, records)

    def row_weights(self, features: Floats) -> Floats:
        assert self.data_norm is not None
        most = self.data_norm**2 + self.has_intercept
        return np.asarray(most / np.maximum(np.einsum("ij,ij->j", features, features), most))


class StandardisedMoments(SecondMoments, _Standardised):
    """`SecondMoments` of the features in `basis` and a constant, with each record's term clipped."""

    clip: float
    norm: int

    def __init__(
        self,
        features: Sequence[str],
        basis: Sequence[Sequence[float]] | Floats,
        *,
        clip: float,
        norm: int = 2,
    ) -> None:
        super().__init__(features, intercept=True)
        if norm not in (1, 2):
            raise InputError(f"norm is {show(norm)}; give 1 or 2.")
        vars(self).update(clip=positive("clip", clip), norm=int(norm))
        self._set_basis(basis)

    def contributions(self, records: Records) -> Floats:
        return clipped(super().contributions(records), self.clip, self.norm)

    def reach(self, domain: Domain, order: int, neighbors: Neighbors) -> float:
        widened = math.sqrt(math.comb(len(self.terms) + 1, 2)) if order < self.norm else 1
        return self.clip * widened * (2 if neighbors == "replace" else 1)
