"""Leaves out the scenarios that the release speaks against.

A search can stall, as with no points near a released decision boundary. That scenario's coefficients are
then wild enough to swamp an equal mixture.
"""

import math

import numpy as np

from bayesdp.inference.logistic.pilot import Pilot
from bayesdp.inference.logistic.reduction import hessian

# How far a scenario may lie below the upper quartile, and that below the best, in units of the scatter.
_BELOW_QUARTILE, _BELOW_BEST = 4, 10


def plausible(pilots: list[Pilot], freedom: float) -> list[Pilot]:
    """Those whose evidence is not far below the better ones': an odd number of them."""
    logs = np.array([_log_evidence(pilot) for pilot in pilots])
    # In each direction that a scenario was fitted in, its perturbation scatters the evidence to no purpose.
    scatter = math.sqrt(1 + freedom)
    good = max(np.quantile(logs, 0.75), logs.max() - _BELOW_BEST * scatter)
    count = np.count_nonzero(logs > good - _BELOW_QUARTILE * scatter)
    return [pilots[index] for index in np.argsort(-logs)[: (count - 1) | 1]]


def _log_evidence(pilot: Pilot) -> float:
    """By Laplace's method, up to a constant."""
    problem, support, estimate = pilot.problem, pilot.support, pilot.estimate
    squares, freedom = np.sum((problem.whitening @ estimate.coefficients) ** 2), problem.freedom
    if freedom < math.inf:
        squares = (freedom + len(problem.whitening)) * np.log1p(squares / freedom)
    log = pilot.log_likelihood - np.logaddexp(0, -estimate.coefficients @ problem.labelled).sum()
    log += np.linalg.slogdet(problem.whitening)[1] - (squares + np.linalg.slogdet(pilot.precision)[1]) / 2
    for (source, query, _), features in zip(problem.evidence.trainings, support.trained, strict=True):
        if source.is_objective:
            masses = estimate.n * estimate.shares * query.row_weights(features)
            curvature = hessian(features, source.measurement.result, masses)
            log += np.linalg.slogdet(curvature + np.diag(query.penalties + 1e-9))[1]
    return float(log)
