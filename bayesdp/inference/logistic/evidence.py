"""A release as one list of entries, each a sum over records that is seen through noise."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import expit

from bayesdp.arrays import Bools, Floats, Ints, has_fractions
from bayesdp.errors import InputError, TooLargeError, UnsupportedError, naming
from bayesdp.grid import Records
from bayesdp.mechanisms import Additive, DiscreteGaussian, DiscreteLaplace, Exact, Gaussian, Laplace
from bayesdp.mechanisms.perturbation import ObjectivePerturbation, Perturbation
from bayesdp.observation import MAX_COUNT, Measurement
from bayesdp.queries import Count, Histogram, Query
from bayesdp.queries.features import outcomes
from bayesdp.queries.logistic import LogisticCoefficients, LogisticGradient, SecondMoments
from bayesdp.queries.standardised import StandardisedMoments
from bayesdp.release import Release

MAX_ENTRIES = 20_000
_CURVED = LogisticGradient, LogisticCoefficients, StandardisedMoments

Law: TypeAlias = Literal["gaussian", "laplace", "norm", "exact"]
_LAWS: dict[Law, tuple[type, ...]] = {
    "gaussian": (Gaussian, DiscreteGaussian),
    "laplace": (Laplace, DiscreteLaplace),
    "norm": (Perturbation,),
    "exact": (Exact,),
}


def _is_whole(measurement: Measurement) -> bool:
    linear = measurement.matrix is not None and measurement.link == "identity"
    return linear and not has_fractions(measurement.matrix)


@dataclass(frozen=True, eq=False)
class Source:
    """One observation. Its entries, with their noise, lay from `low` to `high` before any post-processing."""

    name: str
    query: Query
    measurement: Measurement
    law: Law
    low: Floats
    high: Floats
    scale: Floats
    # For a mean over all records, their known number.
    divisor: float = 1.0

    @property
    def is_objective(self) -> bool:
        """Whether it is the gradient at the released weights, which is the penalty's but for the noise."""
        return isinstance(self.measurement.mechanism, ObjectivePerturbation)

    @property
    def is_optimum(self) -> bool:
        return isinstance(self.query, LogisticCoefficients) and not self.is_objective

    @property
    def variance(self) -> Floats:
        return (
            self.scale**2 * {"gaussian": 1, "laplace": 2, "norm": len(self.scale) + 1, "exact": 0}[self.law]
        )

    def contributions(self, records: Records) -> Floats:
        """What each record adds: (entries, records). An optimum is no sum, and is linearised later."""
        query, entries = self.query, self.measurement.entries
        if isinstance(query, LogisticGradient | SecondMoments):
            return query.contributions(records)[entries]
        if isinstance(query, LogisticCoefficients):
            features = query.design(records)
            residuals = outcomes(records, query.label) - expit(self.measurement.result @ features)
            return np.asarray(features * residuals * self.is_objective * query.row_weights(features))
        form = query.form(records)
        assert form is not None
        if form.divisors is not None and (form.divisors[entries].toarray() != 1).any():
            raise UnsupportedError(
                f"{self.name}: fit_logistic takes no ratio but a mean over all records. Give its noisy sum "
                "and count as observations, or leave it out."
            )
        return np.asarray(form.matrix[entries].toarray() / self.divisor)


def _source(release: Release, index: int, label: str) -> Source:
    query, measurement = release.observations[index].query, release.measurements[index]
    mechanism, result = measurement.mechanism, measurement.result
    law = next((law for law, kinds in _LAWS.items() if isinstance(mechanism, kinds)), None)
    if law is None:
        raise UnsupportedError(
            f"fit_logistic takes Laplace, Gaussian or no noise, and not {mechanism}. Leave it out."
        )
    if measurement.link == "ratio" and not release.known_total:
        raise UnsupportedError(
            "fit_logistic takes a mean only if n is known. Give Release n=, or the noisy sum."
        )
    if isinstance(query, LogisticCoefficients):
        if query.label != label or len(result) < len(query.terms):
            raise UnsupportedError(
                f"released coefficients must all be given, and be for the label {label!r}."
            )
        result = result * query.penalties if isinstance(mechanism, ObjectivePerturbation) else result
    elif isinstance(mechanism, ObjectivePerturbation):
        raise InputError(f"{mechanism} releases only LogisticCoefficients. Give that query, or other noise.")
    assert isinstance(mechanism, Additive | Perturbation)
    low = high = result
    if isinstance(mechanism, Additive):
        span = mechanism.span(result)
        low, high = span.low, span.high
        if mechanism.discrete and _is_whole(measurement):
            # A whole number stands for the unit interval around it.
            first, last = span.whole_ends()
            if law == "exact" and isinstance(query, Histogram):
                first = first.clip(0)
            low, high = first - 0.5, last + 0.5
    scale = np.broadcast_to(mechanism.noise, result.shape)
    divisor = float(release.known_total or 1) if measurement.link == "ratio" else 1.0
    return Source(release.describe(index), query, measurement, law, low, high, scale, divisor)


class Evidence:
    """The entries of all the observations, end to end, and the range of n."""

    def __init__(self, release: Release, label: str) -> None:
        self.sources: list[Source] = []
        self.n_range = release.total_range or (0, MAX_COUNT)
        for index, measurement in enumerate(release.measurements):
            if len(measurement.result):
                with naming(release.describe(index)):
                    self._add(_source(release, index, label))
        ends = np.cumsum([0, *(len(source.low) for source in self.sources)])
        if ends[-1] > MAX_ENTRIES:
            raise TooLargeError(
                f"the release has {ends[-1]:,} results; fit_logistic's limit is {MAX_ENTRIES:,}. Leave some "
                "out, such as the early steps of a descent."
            )
        self.size, self.slices = (
            int(ends[-1]),
            [slice(*pair) for pair in pairwise(ends)],
        )
        self.low, self.high, self.scale, self.variance = (
            np.concatenate([np.empty(0), *(getattr(source, name) for source in self.sources)])
            for name in ("low", "high", "scale", "variance")
        )
        # An interval that is narrow beside the noise, or beside a count's sampling error, is as good as its
        # middle with a little more noise. Whole numbers in a wide one are blurred by a half, or they could
        # not move where their total is fixed.
        width, whole = self.high - self.low, self.where(lambda source: _is_whole(source.measurement))
        self.censored = width**2 > self.variance + 1 + whole * np.nan_to_num(self.low, neginf=0).clip(0)
        self.blur = np.where(self.censored, whole / 4, width**2 / 12)
        self.low, self.high = (
            np.where(self.censored, end, np.nan_to_num(self.low / 2) + np.nan_to_num(self.high / 2))
            for end in (self.low, self.high)
        )

    def _add(self, source: Source) -> None:
        """What is known exactly of the total narrows the range of n."""
        if source.law != "exact" or not isinstance(source.query, Count) or source.query.where is not None:
            self.sources.append(source)
            return
        low, high = self.n_range
        self.n_range = int(max(low, source.low[0] + 0.5)), int(min(high, source.high[0] - 0.5))
        if self.n_range[0] > self.n_range[1]:
            raise InputError(f"it contradicts that n is from {low:,} to {high:,}. Check both.")

    def where(self, holds: Callable[[Source], bool]) -> Bools:
        """A mask of the entries whose source this holds for."""
        flags = np.array([holds(source) for source in self.sources], dtype=bool)
        return np.repeat(flags, [len(source.low) for source in self.sources])

    @cached_property
    def is_smooth(self) -> Bools:
        """The entries that are curved functions of the features, which no finite set of points spans."""
        return self.where(lambda source: isinstance(source.query, _CURVED))

    @cached_property
    def trainings(self) -> list[tuple[Source, LogisticCoefficients, slice]]:
        pairs = zip(self.sources, self.slices, strict=True)
        return [
            (each, each.query, rows) for each, rows in pairs if isinstance(each.query, LogisticCoefficients)
        ]

    @cached_property
    def groups(self) -> Ints:
        """The start and end of each run of entries that share a latent variance."""
        runs = []
        for source, rows in zip(self.sources, self.slices, strict=True):
            if source.law == "laplace":
                runs += [(start, start + 1) for start in range(rows.start, rows.stop)]
            elif source.law == "norm":
                runs.append((rows.start, rows.stop))
        return np.array(runs, dtype=np.int64).reshape(-1, 2)

    def contributions(self, records: Records) -> Floats:
        terms = np.empty((self.size, records.size))
        for source, rows in zip(self.sources, self.slices, strict=True):
            terms[rows] = source.contributions(records)
        return terms
