"""Each feature's centre and spread. Bounds are often far wider than the data, and noise is sized to them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from bayesdp.arrays import Floats
from bayesdp.curator.totals import span_of, sum_of
from bayesdp.curator.training.payment import Training
from bayesdp.curator.training.whitening import Basis
from bayesdp.domain import Domain, size_of
from bayesdp.mechanisms import Additive
from bayesdp.observation import Observation
from bayesdp.queries import Histogram, Sum
from bayesdp.queries.features import Feature

# A normal's sd over its mean absolute deviation.
_SD_PER_DEVIATION = math.sqrt(math.pi / 2)
# No feature is magnified more than one whose sd is this share of its range, or a label this rare.
_NARROWEST, _RAREST = 0.002, 0.01
_WIDE = 10_000


@dataclass(frozen=True, eq=False)
class Scales:
    means: Floats
    sds: Floats
    # The least sd that can be told from the noise.
    floors: Floats

    @staticmethod
    def of_bounds(features: Sequence[Feature], domain: Domain) -> "Scales":
        """As if each attribute were uniform."""
        low, high = _bounds(features)
        means, sds = (low + high) / 2, (high - low) / math.sqrt(12)
        for index, each in enumerate(features):
            if each.level is not None:
                means[index] = 1 / size_of(domain[each.attribute])
            if each.level is not None or size_of(domain[each.attribute]) == 2:
                sds[index] = math.sqrt((means[index] - each.low) * (each.high - means[index]))
        return Scales(means, sds, _least_floors(features))

    @staticmethod
    def of_rows(features: Sequence[Feature], values: Floats) -> "Scales":
        low, high = _bounds(features)
        unseen = (high - low) / math.sqrt(values.shape[1]) / 2
        return Scales(values.mean(axis=1), values.std(axis=1), np.maximum(_least_floors(features), unseen))

    def basis(self, intercept: bool) -> Basis:
        """Takes the terms to features of about unit size, uncorrelated with any constant."""
        widths = np.hypot(self.sds, self.floors)
        scaling, centre = np.diag(1 / widths), self.means / widths
        sizes = np.maximum(self.sds, self.floors / 2) / widths
        if intercept:
            return Basis(np.column_stack([scaling, -centre]), sizes)
        # With no constant the mean cannot be taken off, so its direction is shrunk.
        length = math.sqrt(1 + centre @ centre)
        return Basis(scaling - np.outer(centre, centre / widths) / (length * (1 + length)), sizes)


def _bounds(features: Sequence[Feature]) -> Floats:
    return np.array([(each.low, each.high) for each in features], dtype=np.float64).reshape(-1, 2).T


def _least_floors(features: Sequence[Feature]) -> Floats:
    floors = [
        math.sqrt(_RAREST) if each.level is not None else _NARROWEST * (each.high - each.low) or 1.0
        for each in features
    ]
    return np.array(floors)


def _has_spread(each: Feature, domain: Domain) -> bool:
    """Whether its mean leaves its spread open."""
    return each.level is None and size_of(domain[each.attribute]) > 2


def count_probes(features: Sequence[Feature], domain: Domain) -> int:
    tables = {each.attribute for each in features if each.level is not None}
    return len(tables) + sum(1 + _has_spread(each, domain) for each in features if each.level is None)


def measure_scales(training: Training, features: Sequence[Feature], n: float, part: Fraction) -> Scales:
    """A histogram for each set of indicators; for a number, its mean and then its mean deviation."""
    domain, terms = training.protected.domain, training.protected.terms
    part /= count_probes(features, domain)
    guess, tables = Scales.of_bounds(features, domain), {}
    means, sds, floors = guess.means.copy(), guess.sds.copy(), guess.floors.copy()

    def mean_of(name: str, clip: tuple[float, float] | None = None) -> tuple[float, float]:
        query = Sum(name, clip=clip)
        low, high = span_of(query, domain)
        centre = (low + high) / 2
        total, factor = sum_of(query, centre, domain, terms), 1.0
        if high - low > _WIDE:  # its sum could pass the largest result that a release takes
            factor = math.ldexp(1, -math.frexp(high - low)[1])
            total = replace(total, query=total.query * factor, unit=total.unit * factor, whole=False)
        observation = training.measure(total, part)
        return centre + float(observation.result) / factor / n, _sd(observation) / factor / n

    for index, each in enumerate(features):
        name, low, high = each.attribute, each.low, each.high
        if each.level is None:
            mean, noise = mean_of(name)
        else:
            if name not in tables:
                tables[name] = training.measure(Histogram(name), part)
            mean, noise = tables[name].result[each.level] / n, _sd(tables[name]) / n
        mean = means[index] = min(max(_shrunk(mean, noise, means[index], (high - low) / 3), low), high)
        most = math.sqrt((mean - low + noise / 2) * (high - mean + noise / 2))
        sds[index], floors[index] = most, max(floors[index], noise)
        # Deviations above and below the mean cancel, so the narrower side gives both.
        side = (low, mean) if mean - low < high - mean else (mean, high)
        if _has_spread(each, domain) and side[1] - side[0] > _NARROWEST * (high - low) / 10:
            clipped, blur = mean_of(name, side)
            outward = (mean - clipped if side[0] == low else clipped - mean) * 2 * _SD_PER_DEVIATION
            sd = _shrunk(outward, math.hypot(2 * blur, noise) * _SD_PER_DEVIATION, most / 2, most / 4)
            sds[index] = min(max(sd, most / 20), most)
    return Scales(means, sds, floors)


def _sd(observation: Observation) -> float:
    assert isinstance(observation.mechanism, Additive)
    return float(observation.mechanism.noise) * observation.mechanism.sd_per_size


def _shrunk(seen: float, noise: float, guess: float, doubt: float) -> float:
    return guess + (seen - guess) * doubt**2 / (doubt**2 + noise**2)
