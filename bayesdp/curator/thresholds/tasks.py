"""Each task from request to result. All that could fail is checked before the budget is charged."""

from fractions import Fraction
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from bayesdp.arrays import Array
from bayesdp.curator.costs import at_least, exact
from bayesdp.curator.measuring import composed
from bayesdp.curator.protected import Grant, Protected
from bayesdp.curator.thresholds import cdf
from bayesdp.curator.thresholds.allowance import Allowance
from bayesdp.curator.thresholds.ballots import Ballot, ballot_of
from bayesdp.curator.thresholds.classifier import (
    ThresholdClassifier,
    boundary_solver,
    choose_rule,
    find_boundary,
)
from bayesdp.curator.thresholds.lines import Sample
from bayesdp.curator.thresholds.orders import Bins, Integers, Order
from bayesdp.curator.thresholds.quantiles import choose_quantile, swing
from bayesdp.curator.thresholds.recprefix import RecPrefix
from bayesdp.curator.thresholds.trees import Tree
from bayesdp.errors import InputError, TooLargeError, UnsupportedError
from bayesdp.mechanisms import ExponentialMechanism, Selection
from bayesdp.observation import MAX_COUNT, Observation
from bayesdp.queries import Cdf, Condition, Quantile
from bayesdp.records import Block, Cells

MAX_RECPREFIX_RECORDS = 2**21
# A listed score is a whole number of these parts of a record, and must fit in 64 bits.
_FINEST_SHARE = 10**9


class ByRecPrefix(Selection):
    def calibrated(self, *arguments: Any) -> NoReturn:
        raise UnsupportedError("RecPrefix has no likelihood that fit can use. Leave this observation out.")

    def __repr__(self) -> str:
        return "RecPrefix"


def as_share(q: float) -> Fraction:
    return exact(q).limit_denominator(_FINEST_SHARE)


def _check_size(solver: RecPrefix) -> None:
    if solver.records > MAX_RECPREFIX_RECORDS:
        raise TooLargeError(
            f"at this budget RecPrefix needs {solver.records:,} records; the limit is "
            f"{MAX_RECPREFIX_RECORDS:,}. Spend more, or leave out method=."
        )


def _check_noise(tree: Tree) -> Tree:
    if tree.size > MAX_COUNT / 100:
        raise InputError(f"{tree.allowance.cost} needs noise of size {tree.size:.3g}, too much. Spend more.")
    return tree


def _spend_omitted(protected: Protected, allowance: Allowance, what: str) -> Grant:
    """Pay for a result that has no likelihood, and have the release say so."""
    grant = protected.spend(allowance.cost, what)
    protected.omit(what)
    return grant


def _public_total(protected: Protected) -> int | None:
    return None if protected.filters else protected.terms.n


def _votes(
    protected: Protected, order: Order, ballot: Ballot, qs: list[Fraction], allowance: Allowance, what: str
) -> list[Observation]:
    recorded = ballot.has_likelihood(protected.domain)
    grant = protected.spend(allowance.cost, what) if recorded else _spend_omitted(protected, allowance, what)
    sample, each = order.sample(grant), allowance * Fraction(1, len(qs))
    made = [ballot.vote(protected, grant.noise, sample, q, each) for q in qs]
    return [protected.record(observation) for observation in made] if recorded else made


def quantile(protected: Protected, order: Order, asked: Quantile, allowance: Allowance) -> Observation:
    q, ballot = as_share(float(asked.q)), ballot_of(order, asked.candidates, allowance)
    if ballot is not None:
        return _votes(protected, order, ballot, [q], allowance, str(asked))[0]
    solver = allowance.recprefix(order.line.size) if allowance.method == "recprefix" else None
    if solver:
        _check_size(solver)
    grant = _spend_omitted(protected, allowance, str(asked))
    sample, scale = order.sample(grant), at_least(allowance.unit * swing(q, allowance.neighbors))
    if solver:
        key = solver.quantile(grant.noise, sample, q)
    else:
        key = choose_quantile(grant.noise.uniform, sample, q, Fraction(scale))
    query = Quantile(order.column, float(q), protected.where, count_ties=True)
    mechanism = ByRecPrefix() if solver else ExponentialMechanism(scale)
    return protected.observation(query, mechanism, allowance.cost, order.value(key))


def counts_are_better(tree: Tree, qs: list[Fraction]) -> bool:
    """Whether one CDF gives these quantiles with less error than a choice for each."""
    each = tree.allowance * Fraction(1, len(qs))
    mean_scale = each.unit * sum(swing(q, each.neighbors) for q in qs) / len(qs)
    return len(qs) > 1 and tree.typical_error < mean_scale


def quantiles(protected: Protected, order: Order, asked: Quantile, allowance: Allowance) -> list[Any]:
    """A value for each share, in the order asked."""
    shares = [as_share(q) for q in asked.q.reshape(-1).tolist()]
    qs = sorted(set(shares))
    found = dict(zip(qs, _increasing(protected, order, asked, qs, allowance), strict=True))
    return [found[q] for q in shares]


def _increasing(
    protected: Protected, order: Order, asked: Quantile, qs: list[Fraction], allowance: Allowance
) -> list[Any]:
    if (ballot := ballot_of(order, asked.candidates, allowance)) is None:
        if allowance.method == "recprefix":
            _check_size((allowance * Fraction(1, len(qs))).recprefix(order.line.size))
        grant = _spend_omitted(protected, allowance, str(asked))
        return list(map(order.value, cdf.choose_keys(grant.noise, order.sample(grant), qs, allowance)))
    if counts_are_better(Tree(len(ballot.labels), allowance), qs) and (
        bins := _bins_of(protected, order, ballot)
    ):
        found = _over_bins(protected, order, bins, allowance, str(asked))
        return [bins.labels[found.place(float(q))] for q in qs]
    votes = _votes(protected, order, ballot, qs, allowance, str(asked))
    return sorted((observation.result for observation in votes), key=order.around)


def _bins_of(protected: Protected, order: Order, ballot: Ballot) -> Bins | None:
    if ballot.bins or not (isinstance(order, Integers) and ballot.has_likelihood(protected.domain)):
        return ballot.bins
    # Past this, floats cannot hold the edges between the candidates.
    return order.nearest(ballot.labels) if max(map(abs, ballot.labels)) < 2**52 else None


def _over_bins(
    protected: Protected, order: Order, bins: Bins, allowance: Allowance, what: str
) -> cdf.NoisyCdf:
    tree = _check_noise(Tree(len(bins.lasts), allowance, _public_total(protected)))
    grant = protected.spend(allowance.cost, what)
    results = tree.measure(grant.noise, order.sample(grant).through(bins.lasts))
    recorded = tuple(map(protected.record, cdf.observations(protected, bins, tree, results)))
    return cdf.estimate(order, bins, tree, results, recorded)


def whole_cdf(protected: Protected, order: Order, allowance: Allowance, what: str) -> cdf.NoisyCdf:
    if allowance.method == "recprefix":
        _check_size((allowance * cdf.FOR_CUTS).recprefix(order.line.size))
    elif bins := order.each_value(cdf.MAX_BINS):
        return _over_bins(protected, order, bins, allowance, what)
    _check_noise(Tree(1, allowance * cdf.FOR_SIZE))
    grant, total = _spend_omitted(protected, allowance, what), _public_total(protected)
    sample = order.sample(grant)
    bins = cdf.choose_bins(grant.noise, order, sample, allowance, total)
    tree = Tree(len(bins.lasts), allowance * cdf.FOR_COUNTS, total)
    return cdf.estimate(order, bins, tree, tree.measure(grant.noise, sample.through(bins.lasts)))


def cdf_observation(
    protected: Protected, order: Order, allowance: Allowance, *, normalize: bool
) -> Observation:
    if (bins := order.each_value(cdf.MAX_BINS)) is None:
        raise UnsupportedError(
            "it has too many values to list. Give bins, as in Cdf(col(name).cut(edges)), or use curator.cdf."
        )
    query = Cdf(order.column, protected.where, normalize=normalize)
    found = _over_bins(protected, order, bins, allowance, str(query))
    result = pd.Series(found.shares * (1 if normalize else max(found.total, 0)), order.index(bins.labels))
    return composed(protected, query, allowance.cost, result, found.observations)


def threshold_classifier(
    protected: Protected, order: Order, label: Condition, allowance: Allowance, what: str
) -> ThresholdClassifier:
    cells = Cells(protected.domain, label)
    met = cells.flat(label.mask(cells))
    if allowance.method == "recprefix":
        _check_size(boundary_solver(order.line, allowance))
    grant = _spend_omitted(protected, allowance, what)
    negatives, positives = _classes(grant, order, cells, met)
    if allowance.method == "recprefix":
        key, above = find_boundary(grant.noise, negatives, positives, allowance)
    else:
        # An added row raises each rule's mistakes by 0 or 1, so no two move apart by more.
        key, above = choose_rule(grant.noise.uniform, negatives, positives, allowance.unit * allowance.moves)
    return ThresholdClassifier(order.value(key), above, order)


def _classes(grant: Grant, order: Order, cells: Cells, met: Array) -> list[Sample]:
    def split(block: Block) -> list[Array]:
        codes, positive = order.read(block), met[block.cells(cells)]
        return [codes[~positive], codes[positive]]

    classes = grant.fold(split, lambda parts: [np.concatenate(each) for each in zip(*parts, strict=True)])
    return [Sample(order.line, np.sort(codes)) for codes in classes]
