"""How many records a task needs, whatever their values are."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, Literal, TypeAlias, get_args

from bayesdp.curator.costs import Cost
from bayesdp.curator.thresholds import cdf
from bayesdp.curator.thresholds.allowance import RECPREFIX_FAILURE, Allowance, Method
from bayesdp.curator.thresholds.ballots import MAX_RECORDED_CANDIDATES
from bayesdp.curator.thresholds.classifier import boundary_solver
from bayesdp.curator.thresholds.lines import Line
from bayesdp.curator.thresholds.orders import Order, order_of
from bayesdp.curator.thresholds.quantiles import levels, splits, swing
from bayesdp.curator.thresholds.tasks import as_share, counts_are_better
from bayesdp.curator.thresholds.trees import Tree
from bayesdp.domain import Domain
from bayesdp.errors import InputError, naming, probability, show, whole
from bayesdp.mechanisms import Neighbors
from bayesdp.mechanisms.privacy import checked_neighbors
from bayesdp.queries import Quantile, col

Task: TypeAlias = Literal["interior_point", "median", "quantile", "quantiles", "cdf", "threshold_classifier"]

_GROWTH = 1.05


def records_needed(
    task: Task,
    values: Any,
    epsilon: float | None = None,
    *,
    accuracy: float = 0.05,
    failure: float = 0.05,
    q: float | Sequence[float] | None = None,
    delta: float | None = None,
    rho: float | None = None,
    method: Method = "exponential",
    max_rows: int = 1,
    neighbors: Neighbors = "add/remove",
) -> int:
    """Enough records for the curator's method `task` to succeed on any data, but for the chance `failure`.

    `values` is the attribute, as in a Domain, or its number of values. `accuracy` is a share of the records:
    a quantile's error in rank, a CDF's largest error, or a classifier's mistakes beyond the fewest possible.
    """
    with naming("records_needed"):
        if task not in get_args(Task):
            raise InputError(f"task is {show(task)}; give one of {', '.join(get_args(Task))}.")
        if (q is None) == (task in ("quantile", "quantiles")):
            raise InputError(
                f"q is {show(q)}; give it for 'quantile' and 'quantiles', and for no other task."
            )
        attribute = range(whole("values", values, 1)) if isinstance(values, int | float) else values
        order = order_of(col("values"), Domain(values=attribute), None)
        cost, rows = Cost.stated(epsilon, delta, rho), whole("max_rows", max_rows, 1)
        allowance = Allowance.stated(cost, rows, checked_neighbors(neighbors), method)
        accuracy, failure = probability("accuracy", accuracy), probability("failure", failure)
        if method == "recprefix" and failure < (least := RECPREFIX_FAILURE * (1 + (task == "cdf"))):
            raise InputError(
                f"failure is {failure:g}; RecPrefix is sized for {least:g}, so give at least that."
            )
        shares = Quantile("values", 0.5 if q is None else q).q.reshape(-1).tolist()
        qs = sorted({as_share(share) for share in shares})
        if task == "quantile" and len(shares) > 1:
            raise InputError(f"q is {show(q)}; give one number, or the task 'quantiles'.")
        return math.ceil(_needed(task, order, qs, allowance, accuracy, failure))


def _needed(
    task: Task, order: Order, qs: list[Fraction], allowance: Allowance, accuracy: float, failure: float
) -> float:
    line, by_prefix = order.line, allowance.method == "recprefix"
    if task == "threshold_classifier":
        if by_prefix:
            solver = boundary_solver(line, allowance)
            return (solver.records / 2 + solver.margin) / accuracy
        return allowance.unit * allowance.moves * (line.rarity + math.log(2) - math.log(failure)) / accuracy
    if task == "interior_point":
        return (
            allowance.recprefix(line.size).records
            if by_prefix
            else 2 * _choice_error(line, qs, allowance, failure)
        )
    bins = None if by_prefix else order.each_value(cdf.MAX_BINS if task == "cdf" else MAX_RECORDED_CANDIDATES)
    if bins and (task == "cdf" or counts_are_better(Tree(line.size, allowance), qs)):
        return Tree(line.size, allowance).error(failure) * (1 + 1 / accuracy)
    if task == "cdf":
        return _for_cdf(line, allowance, accuracy, failure)
    if not by_prefix and (bins or task != "quantiles"):
        return _choice_error(line, qs, allowance, failure) / accuracy
    records = 1.0
    while records * accuracy < _keys_error(records, line, qs, allowance, failure):
        records = _GROWTH * _keys_error(records, line, qs, allowance, failure) / accuracy
    return records


def _choice_error(line: Line, qs: list[Fraction], allowance: Allowance, failure: float) -> float:
    """The largest error in rank of a separate choice for each quantile."""
    scale = (allowance * Fraction(1, len(qs))).unit * max(swing(q, allowance.neighbors) for q in qs)
    return scale * (line.rarity + math.log(len(qs)) - math.log(failure))


def _keys_error(
    records: float, line: Line, qs: list[Fraction], allowance: Allowance, failure: float
) -> float:
    """The largest error in rank of `choose_keys`. A split inherits error from the two that bound it."""
    if allowance.method == "recprefix":
        return (allowance * Fraction(1, len(qs))).recprefix(line.size).records / 2 + 1
    unit, errors = (allowance * Fraction(1, levels(len(qs)))).unit, [0.0] * (len(qs) + 2)
    # If every record is tied, only one part in `records` of their key is within 1 of the rank.
    odds = line.rarity + math.log(records * len(qs)) - math.log(failure)
    for left, right, middle, q, size in splits(qs, allowance.neighbors):
        errors[middle] = (1 - q) * errors[left] + q * errors[right] + 1 + unit * size * odds
    return max(errors)


def _for_cdf(line: Line, allowance: Allowance, accuracy: float, failure: float) -> float:
    if accuracy < (finest := 4 / cdf.MAX_PIECES):
        raise InputError(f"accuracy is {accuracy:g}; with no stated bins, give at least {finest:g}.")
    records = 1.0
    while True:
        records *= _GROWTH
        cuts = cdf.cuts_for(records, line, allowance)
        # A bin holds at most two pieces, and each of its ends may be off.
        if (left := records * (accuracy - 2 / (len(cuts) + 1))) <= 0:
            continue
        left -= 2 * _keys_error(records, line, cuts, allowance * cdf.FOR_CUTS, failure / 2)
        if left > 0 and left >= Tree(len(cuts) + 2, allowance * cdf.FOR_COUNTS).error(failure / 2) * (
            1 + accuracy
        ):
            return records
