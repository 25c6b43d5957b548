"""A quantile chosen among listed candidates, which can be recorded with its likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from bayesdp.curator.costs import at_least
from bayesdp.curator.noise import Noise
from bayesdp.curator.protected import Protected
from bayesdp.curator.thresholds.allowance import Allowance
from bayesdp.curator.thresholds.lines import Sample
from bayesdp.curator.thresholds.orders import Bins, Order, Reals
from bayesdp.curator.thresholds.quantiles import swing
from bayesdp.domain import Domain
from bayesdp.errors import InputError, TooLargeError
from bayesdp.grid import Grid
from bayesdp.mechanisms import ExponentialMechanism, PermuteAndFlip
from bayesdp.observation import Observation
from bayesdp.queries import Column, Quantile

# A recorded choice has a weight for each pair of candidates.
MAX_RECORDED_CANDIDATES = 2048


@dataclass(frozen=True, eq=False)
class Ballot:
    """For each candidate: its label, the last key below it, and the last key that it stands for.

    If the candidates cover the line, they are its `bins`, and the labels of `column`.
    """

    column: Column
    labels: Sequence[Any]
    below: Sequence[int]
    through: Sequence[int]
    bins: Bins | None

    def has_likelihood(self, domain: Domain) -> bool:
        if len(self.labels) > MAX_RECORDED_CANDIDATES:
            return False
        try:
            Grid.around(domain, self.column if self.bins else self.column < self.labels[0])
        except TooLargeError:  # such as a range that ends past 2**63
            return False
        return True

    def vote(
        self, protected: Protected, noise: Noise, sample: Sample, q: Fraction, allowance: Allowance
    ) -> Observation:
        # Each candidate's `depth`, times q's denominator so that it is whole.
        rank, unit = len(sample) * q.numerator, q.denominator
        below, through = (np.array(sample.through(keys)) * unit for keys in (self.below, self.through))
        scale = at_least(allowance.unit * swing(q, allowance.neighbors) * unit)
        # Permute-and-flip is never less accurate at equal epsilon, but costs more rho.
        permute = allowance.cost.epsilon is not None
        winner = noise.choose(np.minimum(through - rank, rank - below), scale, permute_and_flip=permute)
        candidates = None if self.bins else self.labels
        query = Quantile(self.column, float(q), protected.where, candidates=candidates, count_ties=True)
        mechanism = (PermuteAndFlip if permute else ExponentialMechanism)(scale / unit)
        return protected.observation(query, mechanism, allowance.cost, self.labels[winner])


def ballot_of(order: Order, candidates: Sequence[Any] | None, allowance: Allowance) -> Ballot | None:
    """None if the choice is among every value of a long line."""
    if allowance.method == "recprefix":
        if candidates is not None:
            raise InputError("RecPrefix chooses among every value. Leave out candidates=, or method=.")
        return None
    if candidates is None:
        bins = order.each_value(MAX_RECORDED_CANDIDATES)
    elif isinstance(order, Reals):
        bins = order.nearest(candidates)  # a table of counts cannot tell a float from the next
    else:
        below, through = zip(*map(order.around, candidates), strict=True)
        return Ballot(order.column, candidates, below, through, None)
    if bins is None:
        return None
    return Ballot(bins.column, bins.labels, [-1, *bins.lasts[:-1]], bins.lasts, bins)
