"""Samplers of the collapsed density, which alternate with Gibbs steps for the noise's latent state."""

from typing import NamedTuple

import numpy as np

from bayesdp.arrays import Floats
from bayesdp.inference.compiled import kernel, routine
from bayesdp.inference.kernels.vectors import copy, dot, fill
from bayesdp.inference.logistic.kernels.algebra import factorise, solve, solve_transposed
from bayesdp.inference.logistic.kernels.collapsed import Collapsed, log_posterior, refresh_noise
from bayesdp.inference.logistic.kernels.noise import condition
from bayesdp.inference.mcmc.kernels.nuts import CURRENT, POSITION, NutsState, density_of, nuts_steps


class Curvature(NamedTuple):
    """A position's precision is about prior + jacobian (covariance + the noise's)^-1 jacobian'."""

    prior: Floats
    jacobian: Floats  # (position, statistics)
    covariance: Floats


class Target(NamedTuple):
    model: Collapsed
    curvature: Curvature
    # Scratch space: a square and a row the size of a position.
    precision: Floats
    column: Floats


@density_of(Collapsed)
def _density(model: Collapsed, position: Floats, gradient: Floats) -> float:
    return log_posterior(model, position, gradient)


@routine
def _follow_noise(target: Target, state: NutsState) -> None:
    """Fit the metric to the latent variances, which can make any direction narrow for a step.

    It does not depend on the position, so the transition stays exact.
    """
    model, curvature, precision, column = target
    size, factor, pulled = len(column), model.adjoint, model.residual
    for i in range(len(factor)):
        for j in range(i + 1):
            factor[i, j] = curvature.covariance[i, j] + model.noise.covariance[i, j]
    factorise(factor, 0, len(factor))
    for i in range(size):
        copy(curvature.jacobian[i], pulled)
        solve(factor, pulled)
        for j in range(i + 1):
            precision[i, j] = curvature.prior[i, j] + dot(pulled, curvature.jacobian[j])
    factorise(precision, 0, size)
    for j in range(size):
        fill(column, 0.0)
        column[j] = 1.0
        solve_transposed(precision, column)
        for place in range(state.bounds[j], state.bounds[j + 1]):
            state.entries[place] = column[state.tops[j] + place - state.bounds[j]]


@kernel
def nuts_within_gibbs(
    target: Target, state: NutsState, rng: np.random.Generator, steps: int, out: Floats
) -> None:
    """Each step draws the noise's latent state, and then takes a NUTS transition given it."""
    model = target.model
    latent = len(model.noise.groups) + len(model.noise.censored) > 0
    thin = steps // len(out) if len(out) else steps + 1
    if steps == 0:
        condition(model.noise)
        model.memory[-1] = 0
        nuts_steps(model, state, rng, 0, out[:0])
    for step in range(1, steps + 1):
        if latent:
            refresh_noise(model, state.points[CURRENT, POSITION], rng)
            _follow_noise(target, state)
            nuts_steps(model, state, rng, 0, out[:0])
        row = step // thin
        nuts_steps(model, state, rng, 1, out[row - 1 : row] if step % thin == 0 else out[:0])


@kernel
def visit_walkers(
    model: Collapsed, walkers: Floats, rng: np.random.Generator, redraw: bool, out: Floats
) -> None:
    """Each walker's log density, after a Gibbs step if asked. A walker is position, variances, values."""
    noise, size, entries = model.noise, len(model.memory) - 1, len(model.noise.value)
    for index in range(len(walkers)):
        walker = walkers[index]
        position, variance, value = walker[:size], walker[size : size + entries], walker[size + entries :]
        if index == 0 or len(noise.groups) + len(noise.censored) > 0:
            copy(variance, noise.variance)
            copy(value, noise.value)
            condition(noise)
            model.memory[-1] = 0
        if redraw:
            refresh_noise(model, position, rng)
            copy(noise.variance, variance)
            copy(noise.value, value)
        out[index] = log_posterior(model, position, out[:0])
