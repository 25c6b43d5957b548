"""Laplace's approximation of the posterior, from which the chains start."""

from dataclasses import replace

import numpy as np
from scipy import optimize, sparse
from scipy.sparse.linalg import spsolve

from bayesdp.arrays import Floats
from bayesdp.inference.loglinear.bases import Basis
from bayesdp.inference.loglinear.curvature import Curvature, hyper_precision
from bayesdp.inference.loglinear.effects import Effects
from bayesdp.inference.loglinear.kernels.density import entry
from bayesdp.inference.loglinear.kernels.likelihood import (
    DIVISOR,
    LOGGED,
    ROW,
)
from bayesdp.inference.loglinear.model import Estimate
from bayesdp.inference.loglinear.results import Results
from bayesdp.inference.mcmc import Density

_FIRST_ROUNDS, _MOST_ROUNDS = 3, 12
# Steps of the search in a round, with a dense metric and with a diagonal one.
_STEPS_DENSE, _STEPS_DIAGONAL = 8, 100
_PROBES = 32
# A row may bend by this many times its blur. Chains need steps about that many times shorter.
_BEND_ALLOWED, _SHARPENINGS = 1.5, 2


def approximate(effects: Effects, results: Results) -> Curvature:
    """A first fit finds each attribute's shares, on which the second centres the effects."""
    layout, zeros = effects.layout, np.zeros(len(effects))
    even = [Basis.of(axis, np.full(len(axis), 1 / len(axis))) for axis in layout.axes]
    flat = np.concatenate([np.full(size, results.total_guess / size) for size in np.diff(layout.starts)])
    centre = np.append(np.log(results.total_guess), zeros)
    first = Estimate(effects, even, *results.likelihood(flat), centre, np.zeros(len(effects.free)))
    direct, likelihood = results.is_direct, first.likelihood
    # Tight results on sums leave only a narrow path to the mode, so they are brought in by degrees.
    for power in 0.1 ** np.arange(0 if direct else round(np.log10(results.total_guess + 100)) - 1, -1, -1):
        gentler = likelihood._replace(
            knots=likelihood.knots * [1, *[power] * 4], scales=likelihood.scales / power
        )
        first, _ = _improve(replace(first, likelihood=gentler), _FIRST_ROUNDS, power)
    margins = first.margins(first.position[None])[0]
    bases = [Basis.of(axis, layout.shares(margins, place)) for place, axis in enumerate(layout.axes)]
    coefficients = effects.coefficients(effects.potentials(first.centre[1:], even), bases)
    centre = np.append(first.centre[0], coefficients)
    second = Estimate(effects, bases, *results.likelihood(margins), centre, first.hyperparameters)
    estimate, curvature = _improve(second, _MOST_ROUNDS)
    if direct:
        return curvature
    blur = None
    for _ in range(_SHARPENINGS):  # a sharper fit bends less, so the blur comes down in steps
        sharper, gains = results.sharper_blur(margins, _blur_needed(estimate, layout.rows, curvature.root))
        if not gains:
            break
        blur, (rows, likelihood) = sharper, results.likelihood(margins, sharper)
        estimate = replace(estimate, rows=rows, likelihood=likelihood, sharp=True)
        estimate, curvature = _improve(estimate, _MOST_ROUNDS)
    aims = results.aims(margins, blur)
    needed = _blur_needed(estimate, aims.forms @ layout.rows, curvature.root)
    least, restored = results.eased_blur(aims, margins, needed)
    if restored.any():
        blur = sharper if blur is None else blur
        aims = results.aims(margins, blur, least)
        aims = aims._replace(results=np.nan_to_num(aims.results), blur=least * restored)
        estimate = replace(estimate, aims=aims, sharp=True)
    rows, likelihood = results.likelihood(margins, blur, least)
    if len(likelihood.choices):
        estimate = replace(estimate, uneased=results.likelihood(margins, blur, least, eased=False)[1])
    return _improve(replace(estimate, rows=rows, likelihood=likelihood), _MOST_ROUNDS)[1]


def _blur_needed(estimate: Estimate, rows: sparse.csr_array, root: Floats) -> Floats:
    """A variance for each row, from how far it strays from its tangent over the width of the posterior."""
    moves = np.zeros((_PROBES, len(estimate.position)))
    moves[:, -root.shape[0] :] = (root @ np.random.default_rng(0).standard_normal((root.shape[0], _PROBES))).T
    up, here, down = (rows @ estimate.margins(estimate.position + side * moves).T for side in (1, 0, -1))
    # Counts are judged by their logs, in which a single cell does not bend.
    counted = np.zeros((len(here), 1), bool)
    counted[estimate.likelihood.curves[estimate.likelihood.curves[:, DIVISOR] == LOGGED, ROW]] = True
    middle = np.where(counted, np.sqrt(np.abs(up * down)), (up + down) / 2)
    return np.asarray((np.median(np.abs(middle - here), axis=1) / _BEND_ALLOWED) ** 2)


def _improve(estimate: Estimate, rounds: int, power: float = 1.0) -> tuple[Estimate, Curvature]:
    """Climb in the coefficients, and then in the hyperparameters' approximate marginal density, by turns."""
    effects, curvature = estimate.effects, Curvature(estimate)
    for round_ in range(rounds):
        centre, gain = _climb(estimate, curvature.root, power)
        estimate = replace(estimate, centre=centre)
        curvature = Curvature(estimate)
        seen, informed = centre[1:] ** 2 * estimate.local_precisions, curvature.informed
        pull = effects.innovations.T @ (effects.innovations @ estimate.hyperparameters)
        slope = effects.loadings.T @ (seen - informed) - pull
        weights = informed * (informed + np.maximum(seen, informed)) + np.maximum(seen - 1, 0)
        step = spsolve(hyper_precision(effects, weights), slope) if len(slope) else slope
        if (gain < 1 and step @ slope < 0.5) or round_ == rounds - 1:
            break
        estimate = replace(estimate, hyperparameters=estimate.hyperparameters + np.clip(step, -1, 1))
    return estimate, curvature


def _climb(estimate: Estimate, root: Floats, power: float) -> tuple[Floats, float]:
    """The total's flat prior is raised to the same `power` as the likelihood, or it would run off upwards."""
    position, size = estimate.position, len(estimate.centre)
    whole = Density(entry, estimate.model(), len(position))

    def density(at: Floats) -> tuple[float, Floats]:
        value, gradient = whole(at)
        gradient[-size] -= 1 - power
        return value - (1 - power) * at[-size], gradient

    start, gradient = density(position)
    # The search's first trial has length 1, which this makes Newton's step.
    unit = max(float(np.linalg.norm(gradient[-size:] @ root)), 1e-3)

    def loss(whitened: Floats) -> tuple[float, Floats]:
        position[-size:] = estimate.centre + unit * (root @ whitened)
        value, gradient = density(position)
        if not (np.isfinite(value) and np.abs(gradient).max() < 1e100):
            return abs(start) + 1, whitened
        return start - value, -unit * (gradient[-size:] @ root)

    options = {
        "maxiter": _STEPS_DENSE if isinstance(root, np.ndarray) else _STEPS_DIAGONAL,
        "gtol": 0.01 * unit,
    }
    found = optimize.minimize(loss, np.zeros(size), jac=True, method="L-BFGS-B", options=options)
    return estimate.centre + unit * (root @ found.x), -float(found.fun)
