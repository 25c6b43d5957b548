"""A first estimate by Gauss-Newton steps, with all noise taken as normal. It places and scales the chains."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from bayesdp.arrays import Floats
from bayesdp.errors import InputError
from bayesdp.inference.logistic.evidence import Evidence
from bayesdp.inference.logistic.kernels.gibbs import Curvature
from bayesdp.inference.logistic.reduction import Estimate, Reduction, growth, hessian, reduced
from bayesdp.inference.logistic.support import Support
from bayesdp.observation import MAX_COUNT

_MOST_STEPS = 30
_SETTLED, _SETTLED_SHARES = 0.1, 0.05
# In one step: the root mean square change of the logits, and the change of log n.
_LONGEST_STEP, _LONGEST_SIZE_STEP = 1.5, 0.7
_LEAST_SHARE, _DISTRUST = 0.05, 0.15


@dataclass(frozen=True, eq=False)
class Problem:
    evidence: Evidence
    # The prior, as in `Prior`.
    whitening: Floats
    freedom: float
    # The public labelled rows' features, negated where the label is negative.
    labelled: Floats
    # A scenario is fitted to a perturbed prior mean and perturbed results.
    prior_mean: Floats
    perturbation: Floats

    def with_prior(self, root: Floats, centre: Floats | None = None) -> "Problem":
        """`centre` is the prior's mean, in units of its scales."""
        mean = np.zeros(len(root)) if centre is None else root @ centre
        return replace(self, whitening=np.asarray(np.linalg.inv(root)), prior_mean=mean)

    def position(self, estimate: Estimate) -> Floats:
        """The coefficients; and then, if n is unknown, the logit of its place in its range."""
        low, high = self.evidence.n_range
        if low == high:
            return estimate.coefficients
        return np.append(estimate.coefficients, logit((estimate.n - low) / (high - low)))


@dataclass(frozen=True, eq=False)
class Pilot:
    problem: Problem
    support: Support
    estimate: Estimate
    reduction: Reduction
    # Of a position.
    precision: Floats
    curvature: Curvature
    # The relative change in each point's share that the release asks for.
    tilt: Floats
    # Where along any modes it asks the points to be.
    offset: Floats
    # Each entry's squared miss, in sds given the others.
    misses: Floats
    # How many directions of the feature distribution the release measures.
    freedom: float
    # The squared length of the last step, in posterior sds.
    stride: float
    # Of the entries, with all noise taken as normal.
    log_likelihood: float


def first_estimate(problem: Problem, support: Support) -> Estimate:
    return Estimate(np.zeros(len(support.features)), _first_size(problem.evidence, support), support.shares)


def _first_size(evidence: Evidence, support: Support) -> float:
    """From the combination of counts and sums to which every record adds 1, if there is one."""
    low, high = evidence.n_range
    if low == high:
        return low
    usable = ~evidence.is_smooth & np.isfinite(evidence.high)
    sds = np.sqrt(evidence.variance[usable] + 1)
    terms = np.hstack([support.base[usable], support.base[usable] + support.gap[usable]]).T / sds
    weights = np.linalg.lstsq(terms, np.ones(len(terms)))[0]
    margin = min(1.0, (high - low) / 4)
    if np.abs(terms @ weights - 1).max() < 1e-6:
        results = np.where(evidence.censored, np.maximum(evidence.low, evidence.high / 2), evidence.low)
        total = weights / sds @ results[usable]
        return float(np.clip(max(total, np.linalg.norm(weights)), low + margin, high - margin))
    if high == MAX_COUNT:
        raise InputError(
            "the observations do not bound the number of records. Give Release n=, as a number or a range "
            "(low, high), or add a noisy Count()."
        )
    return (low + high) / 2


class _Moments(NamedTuple):
    """Of the statistics, at an estimate."""

    totals: Floats
    covariance: Floats
    # The part of the covariance that comes from the features.
    spread: Floats
    # (statistics, position), by the coefficients and by n.
    jacobian: Floats
    # (statistics, points): what a record at each point adds, less the mean of that.
    centred: Floats


def _moments(support: Support, reduction: Reduction, estimate: Estimate) -> _Moments:
    n, gap, optima, shares = estimate.n, reduction.gap, reduction.optima, reduction.spread_shares
    chances, fixed = expit(estimate.coefficients @ support.features), len(reduction.base) - len(gap)
    means = reduction.base.copy()
    means[fixed:] += chances * gap
    linear_optima = n * (
        (optima.influence * optima.row_weights) @ (support.shares * chances) - optima.offsets
    )
    totals = n * means @ support.shares + (optima.weights - linear_optima) @ optima.directions
    centred, concentration = means - (means @ shares)[:, None], support.masses.sum()
    spread = growth(n, concentration) * (centred * shares) @ centred.T
    weighted_gap = gap * (n * estimate.shares * chances * (1 - chances))
    covariance, jacobian = spread.copy(), np.zeros((len(means), len(support.features) + 1))
    covariance[fixed:, fixed:] += weighted_gap @ gap.T
    jacobian[fixed:, :-1], jacobian[:, -1] = weighted_gap @ support.features.T, means @ estimate.shares
    return _Moments(totals, covariance, spread, jacobian, centred)


def _before_release(problem: Problem, position: Floats) -> tuple[Floats, Floats]:
    """The precision and the gradient of the log density that the prior and the labelled rows give."""
    size, rows = len(problem.whitening), problem.labelled
    theta, precision, pull = position[:size], np.eye(len(position)) / 2, 1 - 2 * expit(position)
    # A t prior acts as a normal one that is the wider, the further out the coefficients are.
    squares = np.sum((problem.whitening @ theta) ** 2)
    own = (
        problem.whitening.T
        @ problem.whitening
        * (1 + size / problem.freedom)
        / (1 + squares / problem.freedom)
    )
    precision[:size, :size] = own + hessian(rows, theta, np.ones(rows.shape[1]))
    pull[:size] = own @ (problem.prior_mean - theta) + rows @ expit(-theta @ rows)
    return precision, pull


def _column_dots(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.einsum("ik,ik->k", left, right))


class Modes(NamedTuple):
    """Smooth changes of the feature distribution, each with a standard normal prior."""

    # (modes, points): the derivatives of the points' log shares.
    scores: Floats
    # How far along each the points already are.
    offset: Floats
    # (coefficients, modes): how the coefficients' prior carries them along with each.
    drifts: Floats
    # Standard normals, which perturb the points' shares as their Dirichlet would.
    wobbles: Floats


def improved(problem: Problem, support: Support, estimate: Estimate, modes: Modes | None = None) -> Pilot:
    """One step. The points' weights are integrated out, and then estimated from what the step leaves over."""
    evidence, size, (low, high) = problem.evidence, len(support.features), problem.evidence.n_range
    reduction = reduced(evidence, support, estimate)
    loadings, shares = reduction.loadings, reduction.spread_shares
    none = Modes(np.empty((0, len(shares))), np.empty(0), np.empty((size, 0)), np.zeros(len(shares)))
    scores, offset, drifts, wobbles = modes or none
    moments = _moments(support, reduction, estimate)
    spread = growth(estimate.n, support.masses.sum())
    levers = estimate.n * (moments.centred * shares) @ scores.T + moments.jacobian[:, :size] @ drifts
    expected = moments.totals @ loadings
    misses = np.clip(expected, evidence.low, evidence.high) + problem.perturbation - expected
    # Far from a result, the modes' derivatives mislead, so it counts as noisier until it is nearly met.
    distrust = _DISTRUST * misses**2 if modes else 0
    misses += (levers @ offset + moments.centred @ (wobbles * np.sqrt(spread * shares))) @ loadings
    # An interval that holds its expected value says little.
    inside = (evidence.low < expected) & (expected < evidence.high)
    variances = (
        evidence.variance + reduction.floor + inside * _column_dots(loadings, moments.covariance @ loadings)
    )
    variances += distrust
    noise = np.linalg.inv((loadings / variances) @ loadings.T)
    gains, inverse = (
        noise @ (loadings / variances),
        np.linalg.inv(moments.covariance + levers @ levers.T + noise),
    )
    residual, position = gains @ misses, problem.position(estimate)

    moments.jacobian[:, -1] *= (high - low) * expit(position[-1]) * expit(-position[-1])
    jacobian, (before, pull) = moments.jacobian[:, : len(position)], _before_release(problem, position)
    precision = before + jacobian.T @ inverse @ jacobian
    precision = (precision + precision.T) / 2
    step = np.linalg.solve(precision, pull + jacobian.T @ inverse @ residual)
    mass, pulled = support.masses.sum(), inverse @ (residual - jacobian @ step)
    damping = max(1.0, math.sqrt((step[:size] @ support.features) ** 2 @ shares) / _LONGEST_STEP)
    position = position + step / max(damping, float(np.abs(step[size:]).sum()) / _LONGEST_SIZE_STEP)
    tilt = pulled @ moments.centred * (estimate.n + mass) / (mass + 1)
    tilted = np.maximum(support.shares + shares * tilt / damping, _LEAST_SHARE * support.shares)
    tilted /= tilted.sum()

    # The precision of all the entries times their residual, and that precision's diagonal.
    forces = (misses - residual @ loadings) / variances + pulled @ gains
    diagonal = np.maximum(1 - _column_dots(gains, loadings), 0) / variances + _column_dots(
        gains, inverse @ gains
    )
    volume = np.log(variances).sum() - np.linalg.slogdet(inverse)[1] - np.linalg.slogdet(noise)[1]
    return Pilot(
        problem=problem,
        support=support,
        estimate=Estimate(position[:size], low + (high - low) * expit(position[-1]), tilted),
        reduction=reduction,
        precision=precision,
        curvature=Curvature(before, np.ascontiguousarray(jacobian.T), moments.covariance),
        tilt=tilt,
        offset=pulled @ levers,
        misses=forces**2 / diagonal,
        freedom=float(np.sum(inverse * (moments.spread + levers @ levers.T))),
        stride=float(step @ precision @ step),
        log_likelihood=-float(forces @ (misses - jacobian @ step @ loadings) + volume) / 2,
    )


def settle(problem: Problem, support: Support, estimate: Estimate) -> Pilot:
    for count in range(_MOST_STEPS):
        pilot = improved(problem, support, estimate)
        if (
            pilot.stride < _SETTLED
            and np.abs(pilot.estimate.shares - estimate.shares).sum() < _SETTLED_SHARES
        ):
            break
        # Late steps are halved, which ends any oscillation.
        new, kept = pilot.estimate, 0.5 * (count > 8)
        estimate = replace(
            new,
            coefficients=new.coefficients + kept * (estimate.coefficients - new.coefficients),
            shares=new.shares + kept * (estimate.shares - new.shares),
        )
    return pilot
