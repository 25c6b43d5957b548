"""What private training releases: gradients, second moments and fitted coefficients."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
from scipy.special import expit

from bayesdp.arrays import Axes, Floats
from bayesdp.domain import Domain
from bayesdp.errors import InputError, flag, naming, number, positive, show, show_some
from bayesdp.grid import Records
from bayesdp.mechanisms import Neighbors
from bayesdp.queries.base import RecordQuery
from bayesdp.queries.features import (
    INTERCEPT,
    Feature,
    classes,
    design,
    exclusive_group,
    feature,
    feature_names,
    largest_norm,
    outcomes,
)


def clipped(vectors: Floats, limit: float | None, order: int) -> Floats:
    if limit is None:
        return vectors
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, order, axis=0) / limit, 1))


@dataclass(frozen=True, eq=False, repr=False)
class FeatureQuery(RecordQuery):
    """A query of some features, and of a constant one after them if it has an intercept."""

    label: str | None
    features: tuple[str, ...]
    has_intercept: bool

    def _set(self, label: str | None, features: Iterable[str], has_intercept: bool, **fields: object) -> None:
        names = feature_names(features, label, has_intercept)
        vars(self).update(label=label, features=names, has_intercept=has_intercept, **fields)

    @property
    def terms(self) -> tuple[str, ...]:
        return (*self.features, *[INTERCEPT] * self.has_intercept)

    def reads(self, domain: Domain) -> Iterable[str]:
        own = [feature(domain, name).attribute for name in self.features]
        return own if self.label is None else [*own, self.label]

    def axes(self, domain: Domain) -> Axes:
        read = [each.attribute for each in self._resolved(domain)[: len(self.features)]]
        if self.label is not None and classes(domain, self.label).name in read:
            raise InputError(f"the label {self.label!r} is among the features. Leave it out of them.")
        return (pd.Index(self.terms, name="feature"),)

    def _resolved(self, domain: Domain) -> list[Feature]:
        constant = [Feature("", None, 1.0, 1.0)] * self.has_intercept
        return [feature(domain, name) for name in self.features] + constant

    def _largest_norm(self, domain: Domain, order: int) -> float:
        resolved = self._resolved(domain)
        sizes = [max(-each.low, each.high) for each in resolved]
        return largest_norm([exclusive_group(each) for each in resolved], sizes, order)

    def design(self, records: Records) -> Floats:
        return design(records, self.features, self.has_intercept)

    def _text(self, *arguments: object, **keywords: object) -> str:
        named = [f"{key}={value!r}" for key, value in keywords.items() if value is not None]
        return f"{type(self).__name__}({', '.join([*map(str, arguments), *named])})"


def _label(given: object) -> str:
    if not isinstance(given, str):
        raise InputError(f"the label is {show(given)}; give the name of a binary attribute.")
    return given


class LogisticGradient(FeatureQuery):
    """The sum over records of (y - σ(w·x)) x: the gradient of the log likelihood, in the order of `weights`.

    `weights` maps each feature to its weight. A feature is a numeric attribute, or an indicator such as
    "race=White". `intercept` is the weight of a constant feature, which comes last; True stands for 0.
    With `clip`, each record's term is first scaled down to at most that norm, which is L2 or, if `norm` is 1,
    L1.
    """

    label: str
    weights: Mapping[str, float]
    intercept: float | None
    clip: float | None
    norm: int

    def __init__(
        self,
        label: str,
        weights: Mapping[str, float] | pd.Series,
        *,
        intercept: float | bool | None = None,
        clip: float | None = None,
        norm: int = 2,
    ) -> None:
        with naming("LogisticGradient"):
            if not isinstance(weights, Mapping | pd.Series):
                raise InputError(f"weights is {show(weights)}; name each, as in {{'x0': 0.0, 'x1': 0.3}}.")
            if isinstance(intercept, bool | np.bool_):
                intercept = 0.0 if intercept else None
            if norm not in (1, 2):
                raise InputError(f"norm is {show(norm)}; give 1 or 2.")
            checked = {name: number(f"the weight of {name!r}", value) for name, value in weights.items()}
            self._set(
                _label(label),
                weights.keys(),
                intercept is not None,
                weights=checked,
                intercept=None if intercept is None else number("intercept", intercept),
                clip=None if clip is None else positive("clip", clip),
                norm=int(norm),
            )

    @property
    def vector(self) -> Floats:
        return np.array([*self.weights.values(), *([] if self.intercept is None else [self.intercept])])

    def contributions(self, records: Records) -> Floats:
        """What each record adds: an array (entries, records)."""
        features = self.design(records)
        residuals = outcomes(records, self.label) - expit(self.vector @ features)
        return clipped(residuals * features, self.clip, self.norm)

    def reach(self, domain: Domain, order: int, neighbors: Neighbors) -> float:
        # A residual is at most 1, and is exactly 1/2 where every weight is 0.
        most = self._largest_norm(domain, order) * (1.0 if self.vector.any() else 0.5)
        if self.clip is not None:
            widened = self.clip * math.sqrt(len(self.terms))
            most = self.clip if order == self.norm else min(most, widened if order == 1 else self.clip)
        return most * (2 if neighbors == "replace" else 1)

    def __repr__(self) -> str:
        norm = None if self.norm == 2 else self.norm
        weights = [f"{name!r}: {weight:.4g}" for name, weight in self.weights.items()]
        shown = f"{{{', '.join(weights[:6] + ['...'] * (len(weights) > 6))}}}"
        return self._text(repr(self.label), shown, intercept=self.intercept, clip=self.clip, norm=norm)


class SecondMoments(FeatureQuery):
    """The sum of the products of each pair of features, once: the upper triangle of Σ x x', by rows.

    A numeric label may be among the features. With `intercept`, it holds each feature's sum too, and the
    count.
    """

    def __init__(self, *features: str | Sequence[str], intercept: bool = False) -> None:
        with naming("SecondMoments"):
            listed = features[0] if len(features) == 1 and not isinstance(features[0], str) else features
            self._set(None, listed, flag("intercept", intercept))  # type: ignore[arg-type]

    def axes(self, domain: Domain) -> Axes:
        pairs = combinations_with_replacement(super().axes(domain)[0], 2)
        return (pd.Index([f"{left}*{right}" for left, right in pairs], name="product"),)

    def contributions(self, records: Records) -> Floats:
        """What each record adds: an array (entries, records)."""
        features = self.design(records)
        left, right = np.triu_indices(len(features))
        return np.asarray(features[left] * features[right])

    def reach(self, domain: Domain, order: int, neighbors: Neighbors) -> float:
        groups, sizes, widths = [], [], []
        for a, b in combinations_with_replacement(self._resolved(domain), 2):
            ends = np.outer([a.low, a.high], [b.low, b.high])
            least = max(ends.min(), 0) if a is b else ends.min()
            groups.append(frozenset(map(exclusive_group, (a, b))))
            sizes.append(np.abs(ends).max())
            widths.append(ends.max() - least)
        most = largest_norm(groups, sizes, order)
        return min(2 * most, float(np.linalg.norm(widths, order))) if neighbors == "replace" else most

    def __repr__(self) -> str:
        return self._text(show_some(self.features), intercept=self.has_intercept or None)


class LogisticCoefficients(FeatureQuery):
    """The weights that maximise the log likelihood, summed over records, less `penalty` |w|² / 2.

    `penalty` is scikit-learn's 1 / C. The intercept comes last, and has `intercept_penalty` if that is given.
    With `data_norm`, each record's features, but for the constant, are first scaled down to at most that L2
    norm.
    """

    label: str
    penalty: float
    intercept_penalty: float | None
    data_norm: float | None

    def __init__(
        self,
        label: str,
        features: Sequence[str],
        *,
        penalty: float,
        intercept: bool = False,
        intercept_penalty: float | None = None,
        data_norm: float | None = None,
    ) -> None:
        with naming("LogisticCoefficients"):
            if intercept_penalty is not None and (
                number("intercept_penalty", intercept_penalty) < 0 or not intercept
            ):
                raise InputError(
                    f"intercept_penalty is {show(intercept_penalty)}; give 0 or more, and intercept=True."
                )
            self._set(
                _label(label),
                features,
                flag("intercept", intercept),
                penalty=positive("penalty", penalty),
                intercept_penalty=None if intercept_penalty is None else float(intercept_penalty),
                data_norm=None if data_norm is None else positive("data_norm", data_norm),
            )

    @property
    def penalties(self) -> Floats:
        last = self.penalty if self.intercept_penalty is None else self.intercept_penalty
        return np.array([self.penalty] * len(self.features) + [last] * self.has_intercept)

    def row_weights(self, features: Floats) -> Floats | float:
        """What each record's term in the objective is multiplied by."""
        return 1.0

    def design(self, records: Records) -> Floats:
        features, count = super().design(records), len(self.features)
        return np.vstack([clipped(features[:count], self.data_norm, 2), features[count:]])

    def reach(self, domain: Domain, order: int, neighbors: Neighbors) -> float:
        most = self._largest_norm(domain, 2)
        if self.data_norm is not None:
            most = math.hypot(self.data_norm, self.has_intercept)
        most *= (2 if neighbors == "replace" else 1) * math.sqrt(len(self.terms) if order == 1 else 1)
        return most / least if (least := float(self.penalties.min())) else math.inf

    def __repr__(self) -> str:
        return self._text(
            repr(self.label),
            show(list(self.features)),
            penalty=self.penalty,
            intercept=self.has_intercept or None,
            intercept_penalty=self.intercept_penalty,
            data_norm=self.data_norm,
        )
