"""The penalised optimum that a training algorithm finds, and the curvature of its objective."""

from typing import NamedTuple

from bayesdp.arrays import Floats
from bayesdp.inference.compiled import kernel, routine
from bayesdp.inference.kernels.vectors import add, dot, fill
from bayesdp.inference.logistic.kernels.algebra import combine, factorise, lower_products, sigmoid, solve

_NEWTON_STEPS = 60
# Of the squared Newton decrement. Convergence is quadratic, so the step that meets it ends far closer.
_CONVERGED = 1e-9


class Objective(NamedTuple):
    """Scratch space for Newton's method. Each array may be larger than is needed, but for the points."""

    masses: Floats  # (points,): the records at each
    successes: Floats  # (points,): those of them with the label
    residuals: Floats  # (points,)
    weighted: Floats  # (size, points)
    factor: Floats  # (size, size): the Cholesky factor of the curvature
    step: Floats  # (2, size)


@routine
def curvature(objective: Objective, features: Floats, penalties: Floats, weights: Floats) -> float:
    """Set the residuals and the factor at these weights, and return the curvature's log determinant."""
    size, residuals = len(features), objective.residuals
    combine(weights, features, residuals)
    for j in range(len(residuals)):
        chance = sigmoid(residuals[j])
        residuals[j] = objective.successes[j] - objective.masses[j] * chance
        for i in range(size):
            objective.weighted[i, j] = objective.masses[j] * chance * (1 - chance) * features[i, j]
    lower_products(objective.weighted[:size], features, objective.factor)
    for i in range(size):
        objective.factor[i, i] += penalties[i]
    return factorise(objective.factor, 0, size)


@routine
def optimise(objective: Objective, features: Floats, penalties: Floats, weights: Floats) -> None:
    """Newton's method from zero, where the curvature is greatest, so that its steps fall short."""
    slope, step = objective.step[0, : len(weights)], objective.step[1, : len(weights)]
    fill(weights, 0.0)
    for _ in range(_NEWTON_STEPS):
        curvature(objective, features, penalties, weights)
        for i in range(len(weights)):
            slope[i] = step[i] = dot(objective.residuals, features[i]) - penalties[i] * weights[i]
        solve(objective.factor, step)
        add(step, 1.0, weights)
        if dot(slope, step) < _CONVERGED:
            break


@kernel
def find_optimum(objective: Objective, features: Floats, penalties: Floats, weights: Floats) -> None:
    optimise(objective, features, penalties, weights)
