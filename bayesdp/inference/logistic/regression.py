"""The regression that is asked for: its label, its terms and their prior."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from bayesdp.arrays import Bools, Floats, PerCell, align, freeze
from bayesdp.domain import Domain, Labels, Ordered, size_of
from bayesdp.errors import InputError, TooLargeError, flag, show
from bayesdp.grid import Records
from bayesdp.queries.features import INTERCEPT, classes, design, feature, feature_names, indicator_name
from bayesdp.queries.logistic import FeatureQuery
from bayesdp.release import Release

MAX_COEFFICIENTS = 200
DEFAULT_SCALE, DEFAULT_FREEDOM = 2.5, 3.0
_DEFAULT_TEXT = (
    f"multivariate t({DEFAULT_FREEDOM:g}) with scale {DEFAULT_SCALE}, for centred features rescaled to "
    "[-1, 1] or, if that stretches them more, to an sd of 1/2"
)
# A spread below this share of the range is rounding error.
_CONSTANT = 1e-12


@dataclass(frozen=True, eq=False)
class Regression:
    domain: Domain
    label: str
    features: tuple[str, ...]
    intercept: bool
    # The coefficients' prior is that of `prior_root` times a standard multivariate t, or normal.
    prior_root: Floats
    prior_text: str
    prior_freedom: float = math.inf

    @property
    def terms(self) -> pd.Index:
        return pd.Index([*self.features, *[INTERCEPT] * self.intercept], name="feature")

    @property
    def whitening(self) -> Floats:
        return np.asarray(np.linalg.inv(self.prior_root))

    def design(self, records: Records) -> Floats:
        return design(records, self.features, self.intercept)

    @cached_property
    def _widest(self) -> tuple[Floats, Bools]:
        """Half of each feature's range, and whether it has more than two values."""
        features = [feature(self.domain, name) for name in self.features]
        halves = np.array([(each.high - each.low) / 2 or 1.0 for each in features])
        varied = [each.level is None and size_of(self.domain[each.attribute]) > 2 for each in features]
        return halves, np.array(varied, dtype=bool)

    def _standardising(self, features: Floats, shares: Floats) -> tuple[Floats, Floats, Bools]:
        """Each feature's centre, the length that is rescaled to 1, and whether its spread gave that."""
        (halves, varied), values = self._widest, features[: len(self.features)]
        centres = values @ shares
        spreads = 2 * np.sqrt((values - centres[:, None]) ** 2 @ shares)
        stretched = varied & (_CONSTANT * halves < spreads) & (spreads < halves)
        return centres, np.where(stretched, spreads, halves), stretched

    def root_given(self, features: Floats, shares: Floats) -> Floats:
        """`prior_root`, if the features are distributed as these points are, which only the default heeds."""
        if self.prior_freedom == math.inf:
            return self.prior_root
        centres, lengths, _ = self._standardising(features, shares)
        root = np.diag(np.append(1 / lengths, [1.0] * self.intercept))
        if self.intercept:
            root[-1, :-1] = -centres / lengths
        return DEFAULT_SCALE * root

    def drifts(self, features: Floats, shares: Floats, coefficients: Floats) -> Floats:
        """(coefficients, points): their derivatives by each log share, as they follow `root_given`."""
        if self.prior_freedom == math.inf:
            return np.zeros(features.shape)
        centres, lengths, stretched = self._standardising(features, shares)
        own, deviations = coefficients[: len(centres)], features[: len(centres)] - centres[:, None]
        slopes = (own * stretched / 2)[:, None] * (1 - (2 * deviations / lengths[:, None]) ** 2)
        intercepts = [-centres @ slopes - own @ deviations] * self.intercept
        return np.asarray(np.vstack([slopes, *intercepts]) * shares)


def regression_of(
    release: Release,
    label: str | None,
    features: Sequence[str] | None,
    intercept: bool,
    prior_scale: PerCell,
) -> Regression:
    domain, queries = (
        release.domain,
        [o.query for o in release.observations if isinstance(o.query, FeatureQuery)],
    )
    trained = {query.label for query in queries if query.label is not None}
    label = next(iter(trained)) if label is None and len(trained) == 1 else label
    if not isinstance(label, str):
        raise InputError(f"label is {show(label)}; give the name of the binary attribute to predict.")
    classes(domain, label)
    intercept = flag("intercept", intercept)
    if features is None:
        features = _default_features(domain, label, queries, intercept)
    names = feature_names(features, label, intercept)
    if any(domain.source(feature(domain, name).attribute) == domain.source(label) for name in names):
        raise InputError(f"the label {label!r} is among the features. Leave it out of them.")
    if len(names) + intercept > MAX_COEFFICIENTS:
        raise TooLargeError(
            f"the model has {len(names) + intercept:,} coefficients; the limit is {MAX_COEFFICIENTS}. "
            "Choose some with features=."
        )
    if prior_scale is not None:
        return Regression(domain, label, names, intercept, *_normal_prior(names, intercept, prior_scale))
    model = Regression(domain, label, names, intercept, np.empty(0), _DEFAULT_TEXT, DEFAULT_FREEDOM)
    bounds = np.array([feature(domain, name)[2:] for name in names], dtype=np.float64).reshape(-1, 2)
    return replace(model, prior_root=model.root_given(bounds, np.full(2, 0.5)))


def _default_features(
    domain: Domain, label: str, queries: Sequence[FeatureQuery], intercept: bool
) -> list[str]:
    """Every attribute but the label, encoded as the training encoded it."""
    trained = dict.fromkeys(name for query in queries if query.label == label for name in query.features)
    measured = {name for query in queries for name in query.features}
    owners = {name: domain.source(feature(domain, name).attribute) for name in trained}
    names, has_constant = [], intercept
    for name, attribute in domain.attributes.items():
        if name == domain.source(label):
            continue
        if own := [each for each in trained if owners[each] == name]:
            names += own
        elif not isinstance(attribute, Labels) or name in measured or _is_numeric(attribute):
            names.append(name)
        else:
            # The first label is the reference, unless nothing else can stand for it.
            names += [indicator_name(name, each) for each in attribute.index[int(has_constant) :]]
            has_constant = True
    return names


def _is_numeric(attribute: Labels) -> bool:
    index = attribute.index
    return index.dtype.kind in "biuf" and (isinstance(attribute, Ordered) or set(index) == {0, 1})


def _normal_prior(names: Sequence[str], intercept: bool, scale: PerCell) -> tuple[Floats, str, float]:
    terms = pd.Index([*names, *[INTERCEPT] * intercept], name="feature")
    scales = align("prior_scale", freeze("prior_scale", scale), (terms,), spread=True)
    if isinstance(scale, bool | str) or not ((scales >= 1e-50) & (scales <= 1e50)).all():
        raise InputError(
            f"prior_scale is {show(scale)}; give a finite number above 0, or one for each coefficient."
        )
    shown = show(scales) if np.ptp(scales) else f"{scales[0]:g}"
    return np.diag(scales), f"independent normals with sd {shown}", math.inf
