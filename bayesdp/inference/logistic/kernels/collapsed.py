"""The density of the coefficients, with the records and the feature distribution integrated out.

A record at point j adds base[j] + y gap[j] to the statistics, so h[j] = base[j] + chance[j] gap[j] on
average. With Dirichlet weights of total A on the points, the statistics of n records have mean n E h and
covariance

    n (n + A) / (A + 1) Cov h  +  n E[chance (1 - chance) gap gap'],

and are taken to be normal. Only the last few statistics have a gap; the others' part is computed once.
A position is the coefficients, and then, if n is unknown, the logit of its place in its range.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesdp.arrays import Floats, Ints
from bayesdp.inference.compiled import routine
from bayesdp.inference.kernels.vectors import add, dot, fill
from bayesdp.inference.logistic.kernels.algebra import (
    combine,
    combine_many,
    factorise,
    inverse_row,
    log_sigmoid,
    lower_products,
    sigmoid,
    solve,
)
from bayesdp.inference.logistic.kernels.noise import Noise, refresh
from bayesdp.inference.logistic.kernels.optimum import Objective, optimise
from bayesdp.inference.logistic.kernels.prior import Prior, log_prior


class Optima(NamedTuple):
    """Released optima, stacked. Their statistics are linearised, so their means need a correction."""

    bounds: Ints
    penalties: Floats
    features: Floats  # (weights, points)
    row_weights: Floats  # (weights, points): each point's weight in the objective
    influence: Floats  # (weights, points): what a record's residual adds to the linear statistic
    offsets: Floats  # (weights,): the mean over the points of the fitted chance times the influence
    directions: Floats  # (weights, statistics)
    weights: Floats  # scratch: (weights,)
    objective: Objective


class Collapsed(NamedTuple):
    prior: Prior
    noise: Noise
    optima: Optima
    features: Floats  # (coefficients, points)
    base: Floats  # (statistics with a gap, points)
    gap: Floats
    # The points' weights in the mean, in Cov h, and in the labels' variance.
    shares: Floats
    spread_shares: Floats
    label_shares: Floats
    concentration: float
    low: float
    high: float
    # (2, any): objective perturbation's Jacobian is the product of n * first row + second row.
    curvatures: Floats
    # One record's moments. The rows for statistics with no gap are filled in beforehand.
    mean: Floats
    centred: Floats  # (statistics, points)
    spread: Floats
    label_spread: Floats
    # Scratch space.
    chances: Floats
    slopes: Floats
    wide: Floats  # (2, statistics with a gap, points)
    totals: Floats
    residual: Floats
    factor: Floats
    adjoint: Floats
    # The position that the moments are for, and then how many rows of `factor` still hold.
    memory: Floats


@routine
def _size(model: Collapsed, position: Floats) -> float:
    return model.low + (model.high - model.low) * sigmoid(position[-1])


@routine
def _moments(model: Collapsed, position: Floats) -> None:
    fixed, chances = len(model.mean) - len(model.gap), model.chances
    combine(position, model.features, chances)
    for j in range(len(chances)):
        chances[j] = sigmoid(chances[j])
    for i in range(len(model.gap)):
        own, base, gap = model.centred[fixed + i], model.base[i], model.gap[i]
        for j in range(len(own)):
            own[j] = base[j] + chances[j] * gap[j]
        model.mean[fixed + i], centre = dot(own, model.shares), dot(own, model.spread_shares)
        weighted, labelled = model.wide[0, i], model.wide[1, i]
        for j in range(len(own)):
            own[j] -= centre
            weighted[j] = own[j] * model.spread_shares[j]
        for j in range(len(own)):
            labelled[j] = model.label_shares[j] * chances[j] * (1 - chances[j]) * gap[j]
    lower_products(model.wide[0], model.centred, model.spread[fixed:])
    lower_products(model.wide[1], model.gap, model.label_spread)


@routine
def _covariance(model: Collapsed, n: float, first: int, with_noise: float, out: Floats) -> None:
    fixed, growth = (
        len(model.mean) - len(model.gap),
        n * (n + model.concentration) / (model.concentration + 1),
    )
    for i in range(first, len(out)):
        row, spread, noise = out[i], model.spread[i], model.noise.covariance[i]
        for j in range(i + 1):
            row[j] = growth * spread[j] + with_noise * noise[j]
        for j in range(fixed, i + 1):
            row[j] += n * model.label_spread[i - fixed, j - fixed]


@routine
def _solve_optimum(model: Collapsed, n: float, block: int) -> None:
    optima, start, end = model.optima, model.optima.bounds[block], model.optima.bounds[block + 1]
    for j in range(len(model.shares)):
        optima.objective.masses[j] = n * model.shares[j] * optima.row_weights[start, j]
        optima.objective.successes[j] = optima.objective.masses[j] * model.chances[j]
    optimise(
        optima.objective, optima.features[start:end], optima.penalties[start:end], optima.weights[start:end]
    )


@routine
def _linear_optimum(optima: Optima, n: float, i: int) -> float:
    total: float = dot(optima.objective.successes, optima.influence[i]) - n * optima.offsets[i]
    return total


@routine
def _log_likelihood(model: Collapsed, position: Floats) -> float:
    """Leaves the totals' mean, the factor, and the residual times the precision."""
    n, optima, memory, size = _size(model, position), model.optima, model.memory, len(model.mean)
    moved = False
    for i in range(len(position)):
        moved |= memory[i] != position[i]
        memory[i] = position[i]
    if moved:
        _moments(model, position)
    for i in range(size):
        model.totals[i] = n * model.mean[i]
    for block in range(len(optima.bounds) - 1):
        _solve_optimum(model, n, block)
        for i in range(optima.bounds[block], optima.bounds[block + 1]):
            add(optima.directions[i], optima.weights[i] - _linear_optimum(optima, n, i), model.totals)
    first = int(memory[-1])
    _covariance(model, n, first, 1.0, model.factor)
    total = -factorise(model.factor, first, size) / 2
    for i in range(first):
        total -= math.log(model.factor[i, i])
    memory[-1] = size - len(model.gap) if model.low == model.high else 0
    for i in range(size):
        model.residual[i] = model.noise.estimate[i] - model.totals[i]
    solve(model.factor, model.residual)
    for i in range(size):
        total -= model.residual[i] * (model.noise.estimate[i] - model.totals[i]) / 2
    return total


@routine
def _slopes(model: Collapsed, n: float) -> None:
    """The log likelihood's derivative by each point's chance, but for the optima's part."""
    fixed, growth = (
        len(model.mean) - len(model.gap),
        n * (n + model.concentration) / (model.concentration + 1),
    )
    # Twice the derivative by the covariance. Only n moves the rows that have no gap.
    for i in range(fixed if model.low == model.high else 0, len(model.mean)):
        row = model.adjoint[i]
        inverse_row(model.factor, i, row)
        for j in range(len(row)):
            row[j] = model.residual[i] * model.residual[j] - row[j]
    combine_many(model.adjoint[fixed:], 0, model.centred, model.wide[0])
    combine_many(model.adjoint[fixed:], fixed, model.gap, model.wide[1])
    slopes = model.slopes
    fill(slopes, 0.0)
    for i in range(len(model.gap)):
        pull, gap, by_spread, by_label = (
            model.residual[fixed + i],
            model.gap[i],
            model.wide[0, i],
            model.wide[1, i],
        )
        for j in range(len(slopes)):
            slopes[j] += gap[j] * (
                n * model.shares[j] * pull
                + growth * model.spread_shares[j] * by_spread[j]
                + n * model.label_shares[j] * (0.5 - model.chances[j]) * by_label[j]
            )


@routine
def _optima_slopes(model: Collapsed, n: float) -> float:
    """Add the optima's part by implicit differentiation, and return its derivative by n."""
    optima, objective, by_size = model.optima, model.optima.objective, 0.0
    for block in range(len(optima.bounds) - 1):
        if len(optima.bounds) > 2:
            _solve_optimum(model, n, block)
        start, end = optima.bounds[block], optima.bounds[block + 1]
        pull = objective.step[0, : end - start]
        for i in range(start, end):
            pull[i - start] = dot(model.residual, optima.directions[i])
            by_size -= pull[i - start] * _linear_optimum(optima, n, i) / n
            for j in range(len(model.slopes)):
                model.slopes[j] -= objective.masses[j] * pull[i - start] * optima.influence[i, j]
        solve(objective.factor, pull)
        for i in range(start, end):
            by_size += pull[i - start] * optima.penalties[i] * optima.weights[i] / n
            for j in range(len(model.slopes)):
                model.slopes[j] += objective.masses[j] * pull[i - start] * optima.features[i, j]
    return by_size


@routine
def _size_slope(model: Collapsed, n: float) -> float:
    fixed, rate = len(model.mean) - len(model.gap), (2 * n + model.concentration) / (model.concentration + 1)
    total = dot(model.residual, model.mean)
    for i in range(len(model.mean)):
        for j in range(i + 1):
            change = rate * model.spread[i, j] + (
                model.label_spread[i - fixed, j - fixed] if j >= fixed else 0.0
            )
            total += model.adjoint[i, j] * change * (0.5 if i == j else 1.0)
    return total


@routine
def log_posterior(model: Collapsed, position: Floats, gradient: Floats) -> float:
    """An empty `gradient` is not computed."""
    n, total = _size(model, position), _log_likelihood(model, position)
    total += log_prior(model.prior, position, gradient)
    by_size = 0.0
    if len(gradient):
        _slopes(model, n)
        by_size = _optima_slopes(model, n)
        for j in range(len(model.slopes)):
            model.slopes[j] *= model.chances[j] * (1 - model.chances[j])
        for i in range(len(model.features)):
            gradient[i] += dot(model.slopes, model.features[i])
    if model.low < model.high:
        place = sigmoid(position[-1])
        total += log_sigmoid(position[-1]) + log_sigmoid(-position[-1])
        for i in range(model.curvatures.shape[1]):
            factor = n * model.curvatures[0, i] + model.curvatures[1, i]
            total += math.log(factor)
            by_size += model.curvatures[0, i] / factor
        if len(gradient):
            by_size += _size_slope(model, n)
            gradient[-1] = by_size * (model.high - model.low) * place * (1 - place) + 1 - 2 * place
    return total


@routine
def refresh_noise(model: Collapsed, position: Floats, rng: np.random.Generator) -> None:
    size = len(model.mean)
    _log_likelihood(model, position)
    _covariance(model, _size(model, position), 0, 0.0, model.adjoint)
    factorise(model.adjoint, 0, size)
    refresh(model.noise, model.totals, model.adjoint, model.factor, rng)
    model.memory[-1] = 0
