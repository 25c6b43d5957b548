"""Exact noise laws as normal noise with latent variances, and latent values for results that are intervals.

Noise with density exp(-|b| / scale), for one entry or a vector, is normal given a gamma variance.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesdp.arrays import Floats, Ints
from bayesdp.inference.compiled import routine
from bayesdp.inference.kernels.vectors import add, copy, dot
from bayesdp.inference.logistic.kernels.algebra import (
    combine,
    factorise,
    inverse_row,
    lower_products,
    solve,
    solve_transposed,
)

_SLICE_STEPS = 3


class Noise(NamedTuple):
    """Entries are `loadings.T @ totals` plus noise, where `totals` are the model's few statistics."""

    loadings: Floats  # (statistics, entries)
    low: Floats
    high: Floats
    # Normal variance that each entry has beside its noise.
    floor: Floats
    scale: Floats
    groups: Ints  # (groups, 2): the start and end of each run of entries with one latent variance
    censored: Ints
    # The latent state: a variance and a value for each entry.
    variance: Floats
    value: Floats
    # Given that state, the entries measure the statistics as `estimate`, with this covariance.
    estimate: Floats
    covariance: Floats
    precision_factor: Floats
    weighted: Floats  # like `loadings`, over each entry's variance
    errors: Floats  # (entries,)
    vectors: Floats  # (3, statistics)


@routine
def _estimate(noise: Noise) -> None:
    for i in range(len(noise.estimate)):
        noise.estimate[i] = dot(noise.weighted[i], noise.value)
    solve(noise.precision_factor, noise.estimate)


@routine
def condition(noise: Noise) -> None:
    """Bring the estimate and its covariance into line with the latent state."""
    size, precisions = len(noise.estimate), noise.errors
    for k in range(len(precisions)):
        precisions[k] = 1 / (noise.variance[k] + noise.floor[k])
    for i in range(size):
        for k in range(len(precisions)):
            noise.weighted[i, k] = noise.loadings[i, k] * precisions[k]
    lower_products(noise.weighted, noise.loadings, noise.precision_factor)
    factorise(noise.precision_factor, 0, size)
    for i in range(size):
        inverse_row(noise.precision_factor, i, noise.covariance[i])
    _estimate(noise)


@routine
def _draw_censored(noise: Noise, mean: Floats, factor: Floats, rng: np.random.Generator) -> None:
    """Draw each latent value given the others, with the totals integrated out."""
    gain, pulled, residual = noise.vectors[0], noise.vectors[1], noise.vectors[2]
    for k in noise.censored:
        for i in range(len(gain)):
            residual[i] = noise.weighted[i, k]
        copy(residual, gain)
        solve(noise.precision_factor, gain)
        copy(gain, pulled)
        solve(factor, pulled)
        own = 1 / (noise.variance[k] + noise.floor[k])
        # What the entry has outside the statistics' span: nothing but rounding, if it is a statistic itself.
        precision = own - dot(gain, residual)
        slope = own * noise.value[k] - dot(residual, noise.estimate)
        if precision < 1e-9 * own:
            precision = slope = 0.0
        precision += dot(gain, pulled)
        slope += dot(pulled, noise.estimate) - dot(pulled, mean)
        centre, value = noise.value[k] - slope / precision, noise.value[k]
        for _ in range(_SLICE_STEPS):
            reach = math.sqrt((value - centre) ** 2 - 2 * math.log(1 - rng.random()) / precision)
            low = centre - reach if centre - reach > noise.low[k] else noise.low[k]
            high = centre + reach if centre + reach < noise.high[k] else noise.high[k]
            value = low + (high - low) * rng.random()
        add(gain, value - noise.value[k], noise.estimate)
        noise.value[k] = value


@routine
def _draw_errors(noise: Noise, mean: Floats, root: Floats, factor: Floats, rng: np.random.Generator) -> None:
    """Draw the totals by correcting a draw from their prior (Matheron's rule), and so each entry's error."""
    totals, normals, miss = noise.vectors[0], noise.vectors[1], noise.vectors[2]
    for i in range(len(totals)):
        totals[i], normals[i] = rng.standard_normal(), rng.standard_normal()
    solve_transposed(noise.precision_factor, totals)
    for i in range(len(totals)):
        totals[i] = noise.estimate[i] - totals[i]
        miss[i] = totals[i] - mean[i] - dot(normals[: i + 1], root[i])
    solve(factor, miss)
    for i in range(len(totals)):
        totals[i] -= dot(miss, noise.covariance[i])
    combine(totals, noise.loadings, noise.errors)
    for k in range(len(noise.errors)):
        noise.errors[k] = noise.value[k] - noise.errors[k]


@routine
def refresh(noise: Noise, mean: Floats, root: Floats, factor: Floats, rng: np.random.Generator) -> None:
    """A Gibbs step. `root` factors the totals' covariance, and `factor` that plus the estimate's."""
    _draw_censored(noise, mean, factor, rng)
    _draw_errors(noise, mean, root, factor, rng)
    for group in range(len(noise.groups)):
        start, end = noise.groups[group, 0], noise.groups[group, 1]
        square, scale = 0.0, noise.scale[start]
        for k in range(start, end):
            share = noise.variance[k] / (noise.variance[k] + noise.floor[k])
            own = share * noise.errors[k] + math.sqrt(share * noise.floor[k]) * rng.standard_normal()
            square += own * own
        # The precision is inverse Gaussian: choose between the two roots of Michael, Schucany and Haas.
        norm, half = math.sqrt(square) / scale, rng.standard_normal() ** 2 / 2
        larger = norm + half + math.sqrt(half * (2 * norm + half))
        chosen = larger if rng.random() * (larger + norm) <= larger else norm * norm / larger
        for k in range(start, end):
            noise.variance[k] = chosen * scale * scale
    condition(noise)
