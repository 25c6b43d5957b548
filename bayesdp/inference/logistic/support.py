"""The feature distribution: Dirichlet weights on a set of points, with what a record at each would add."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesdp.arrays import Bools, Floats
from bayesdp.domain import Continuous, Labels, size_of
from bayesdp.errors import InputError, UnsupportedError, naming, show
from bayesdp.grid import Records, names_used
from bayesdp.inference.logistic.evidence import Evidence
from bayesdp.inference.logistic.regression import Regression
from bayesdp.queries.features import classes, feature, outcomes
from bayesdp.release import Release

# Points from all over the domain, and the public rows that they are worth in all. A larger share than
# this would widen features that fill little of their bounds.
_BROAD_POINTS, _BROAD_MASS, _BROAD_SHARE = 32, 0.25, 5e-4
# An entry that less mass than this bears on gets as much again, on a few points of its own.
_RARE_MASS, _RARE_POINTS, _CANDIDATES = 0.5, 3, 2000
_VALUES_AT_ONCE = 2**20


class Points(NamedTuple):
    codes: Floats  # (points, attributes)
    masses: Floats


@dataclass(frozen=True, eq=False)
class Support:
    features: Floats  # (coefficients, points)
    # What a record adds to the entries with the negative label, and how much more with the positive one.
    base: Floats
    gap: Floats
    # The features as each released model saw them.
    trained: list[Floats]
    masses: Floats

    @property
    def shares(self) -> Floats:
        return np.asarray(self.masses / self.masses.sum())


class Space:
    """The attributes that matter but for the label. A point has a code for each: its number, or its place."""

    def __init__(self, release: Release, regression: Regression, evidence: Evidence) -> None:
        self.regression, self.evidence = regression, evidence
        domain, label = release.domain, regression.label
        if domain.source(label) != label:
            raise UnsupportedError(f"the label {label!r} is a grouping. Make it an attribute of its own.")
        used = {domain.source(feature(domain, name).attribute) for name in regression.features}
        used.update(name for observation in release.observations for name in observation.names(domain))
        rules = [(rule, set(names_used(domain, rule))) for rule in domain.exclusions]
        if any(label in names for _, names in rules):
            raise UnsupportedError(
                f"the domain excludes cells by {label!r}, which a logistic model never does. Drop that "
                "exclusion."
            )
        self._rules = [rule for rule, names in rules if names <= used]
        self.attributes = {name: domain[name] for name in domain.names if name in used - {label}}
        self._domain = domain.restricted([*self.attributes, label], [])
        self._classes = classes(domain, label)

    def decoded(self, places: Floats) -> Floats:
        """The points at these places, from 0 to 1, along each attribute."""
        codes = np.empty(places.shape)
        for column, attribute in enumerate(self.attributes.values()):
            place = places[:, column]
            if isinstance(attribute, Continuous):
                codes[:, column] = np.minimum(
                    attribute.low + place * (attribute.high - attribute.low), attribute.high
                )
            else:
                index = np.minimum(np.floor(place * size_of(attribute)), size_of(attribute) - 1)
                codes[:, column] = (
                    attribute.start + index * attribute.step if isinstance(attribute, range) else index
                )
        return codes

    def places(self, codes: Floats) -> Floats:
        places = np.empty(codes.shape)
        for column, attribute in enumerate(self.attributes.values()):
            code = codes[:, column]
            if isinstance(attribute, Continuous):
                places[:, column] = (code - attribute.low) / (attribute.high - attribute.low)
            else:
                index = (code - attribute.start) / attribute.step if isinstance(attribute, range) else code
                places[:, column] = (index + 0.5) / size_of(attribute)
        return places

    def _records(self, codes: Floats) -> Records:
        """Each point with the negative label, and then each with the positive one."""
        columns = {self.regression.label: self._classes.repeat(len(codes))}
        for code, (name, attribute) in zip(np.tile(codes.T, 2), self.attributes.items(), strict=True):
            code = code if isinstance(attribute, Continuous) else code.astype(np.int64)
            columns[name] = attribute.index[code] if isinstance(attribute, Labels) else code
        return Records(self._domain, pd.DataFrame(columns))

    def design(self, codes: Floats) -> Floats:
        return self.regression.design(self._records(codes))[:, : len(codes)]

    def possible(self, codes: Floats) -> Bools:
        allowed = np.ones(2 * len(codes), dtype=bool)
        for rule in self._rules:
            records = self._records(codes)
            allowed &= ~records.flat(rule.mask(records))
        return allowed[: len(codes)]

    def evaluated(self, sets: Sequence[Points]) -> Iterator[Support]:
        """Small sets are evaluated together, which is much faster."""
        together = max(_VALUES_AT_ONCE // (len(sets[0].masses) * max(self.evidence.size, 1)), 1)
        for first in range(0, len(sets), together):
            batch = sets[first : first + together]
            records, end = self._records(np.vstack([codes for codes, _ in batch])), 0
            base, positive = np.hsplit(self.evidence.contributions(records), 2)
            arrays = [base, positive - base, self.regression.design(records)]
            arrays += [query.design(records) for _, query, _ in self.evidence.trainings]
            for _, masses in batch:
                own = slice(end, end := end + len(masses))
                base, gap, features, *trained = (np.ascontiguousarray(each[:, own]) for each in arrays)
                yield Support(features, base, gap, trained, masses)

    def completed(self, sets: Sequence[Points], rng: np.random.Generator) -> Iterator[Support]:
        """Each set, with a little mass on what it misses, so that no possible result is ruled out."""
        codes = self.decoded(rng.random((_BROAD_POINTS, len(self.attributes))))
        mass = min(_BROAD_MASS, _BROAD_SHARE * sets[0].masses.sum()) or _BROAD_MASS
        broad = Points(codes, np.full(_BROAD_POINTS, mass / _BROAD_POINTS))
        sets = [self._merged(each, broad) for each in sets]
        for points, support in zip(sets, self.evaluated(sets), strict=True):
            yield self._with_rare(points, support, rng)

    def _with_rare(self, points: Points, support: Support, rng: np.random.Generator) -> Support:
        if not (rare := _reaches(support) @ support.masses < _RARE_MASS).any():
            return support
        # Candidates are given points with more and more attributes redrawn, so the first that serve are
        # typical.
        shape = (_CANDIDATES, len(self.attributes))
        redrawn = rng.random(shape) < np.linspace(0.1, 1, _CANDIDATES)[:, None]
        candidates = np.where(redrawn, self.decoded(rng.random(shape)), rng.choice(points.codes, _CANDIDATES))
        candidates = candidates[self.possible(candidates)]
        added = np.zeros(len(candidates))
        for reached in _reaches(next(self.evaluated([Points(candidates, added)])))[rare]:
            if reached.any() and added[reached].sum() < _RARE_MASS / 2:
                chosen = np.flatnonzero(reached)[:_RARE_POINTS]
                added[chosen] += _RARE_MASS / len(chosen)
        return next(self.evaluated([self._merged(points, Points(candidates[added > 0], added[added > 0]))]))

    def _merged(self, *sets: Points) -> Points:
        """The distinct points that are possible."""
        codes, masses = map(np.concatenate, zip(*sets, strict=True))
        possible = self.possible(codes)
        distinct, which = np.unique(codes[possible], axis=0, return_inverse=True)
        if not len(distinct):
            raise UnsupportedError(
                "the domain excludes nearly every record. Give public rows, or fewer exclusions."
            )
        return Points(distinct, np.bincount(which.reshape(-1), masses[possible]).astype(np.float64))

    def read_public(self, public: pd.DataFrame | None) -> tuple[Floats, Floats]:
        """The public rows as points; and the labelled ones' features, negated for the negative label."""
        regression, label = self.regression, self.regression.label
        codes, signed = np.empty((0, len(self.attributes))), np.empty((len(regression.terms), 0))
        if public is None:
            return codes, signed
        if not isinstance(public, pd.DataFrame):
            raise InputError(
                f"public is {show(public)}; give a pandas DataFrame with a column for each feature."
            )
        with naming("public"):
            records = Records(regression.domain, public.drop(columns=label, errors="ignore"))
            codes = np.empty((len(public), len(self.attributes)))
            for column, (name, attribute) in enumerate(self.attributes.items()):
                if isinstance(attribute, Labels):
                    codes[:, column] = records.spread(name, np.arange(len(records.axis(name).values)))
                else:
                    codes[:, column] = feature(regression.domain, name).values(records)
            if label in public:
                labelled = Records(regression.domain, public[public[[label]].notna().all(axis=1)])
                signed = regression.design(labelled) * (2 * outcomes(labelled, label) - 1)
        return codes, signed


def _reaches(support: Support) -> Bools:
    return np.asarray((support.base != 0) | (support.gap != 0))
