"""The posterior density of the measured effects, and its gradient.

The parameters are the log of the expected total and the coefficients, which make potentials, then margins,
and then the measured rows. A position holds the hyperparameters' distances from their estimates, and the
parameters' innovations. An innovation that the results leave loose is stretched along with its prior, so that
a hyperparameter can move without waiting for all of its coefficients.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from bayesdp.arrays import Floats, Ints
from bayesdp.inference.compiled import kernel, routine, summing_routine
from bayesdp.inference.kernels.elementary import exp, log
from bayesdp.inference.loglinear.kernels.likelihood import Likelihood, log_likelihood
from bayesdp.inference.loglinear.kernels.tables import (
    INNER,
    MARGIN,
    MESSAGE,
    OUTER,
    average_out,
    spread,
    sum_out,
)
from bayesdp.inference.mcmc import NutsState, density_of, nuts_steps

_at = np.uint64
# A shorter loop takes longer to start than vector instructions save.
_SHORT = 12


class Sparse(NamedTuple):
    starts: Ints
    columns: Ints
    values: Floats


class Model(NamedTuple):
    # Each coefficient's place among the potentials.
    slots: Ints
    # Each attribute's basis, as changes from level to level, and then the transpose, one below another.
    bases: Sparse
    # For each axis of each clique: the clique's start, its other axes' size, the levels, the basis's row.
    products: Ints
    offsets: Floats
    edges: Ints
    root: int
    rows: Sparse
    likelihood: Likelihood
    # The coefficients', at the estimated hyperparameters.
    precisions: Floats
    # The degrees of freedom of their Student's t, which has those precisions.
    freedom: float
    # From hyperparameters to the coefficients' log sds.
    loadings: Sparse
    # Parameter order[i] is origin[i] plus factor[bounds[i] : bounds[i + 1]] times the innovations from i on.
    order: Ints
    origin: Floats
    factor: NDArray[np.float32]
    bounds: Ints
    # How far each innovation follows its sd: 1 if the results say nothing of it, 0 if they fix it.
    looseness: Floats
    hyper_estimates: Floats
    # From hyperparameters to independent standard normals.
    innovations: Sparse
    # Scratch.
    shifts: Floats
    stretches: Floats
    stretched: Floats
    parameters: Floats
    parameter_slopes: Floats
    potentials: Floats
    spare: Floats
    tables: Floats
    slopes: Floats
    messages: Floats
    features: Floats
    feature_slopes: Floats


@routine
def _row_times(matrix: Sparse, row: int, vector: Floats) -> float:
    total = 0.0
    for entry in range(matrix.starts[row], matrix.starts[row + 1]):
        total += matrix.values[_at(entry)] * vector[_at(matrix.columns[_at(entry)])]
    return total


@routine
def _add_row(matrix: Sparse, row: int, times: float, vector: Floats) -> None:
    for entry in range(matrix.starts[row], matrix.starts[row + 1]):
        vector[_at(matrix.columns[_at(entry)])] += times * matrix.values[_at(entry)]


@routine
def _change_basis(model: Model, transposed: bool) -> None:
    values, spare, bases = model.potentials, model.spare, model.bases
    for row in range(len(model.products)):
        start, rest, levels = model.products[row, 0], model.products[row, 1], model.products[row, 2]
        basis = model.products[row, 3] + levels * transposed
        for i in range((levels - 1) * rest if transposed else 0, 0, -1):
            values[_at(start + i - 1)] += values[_at(start + i - 1 + rest)]
        for i in range(levels * rest):
            spare[_at(i)] = 0.0
        for level in range(levels):
            entries = range(bases.starts[basis + level], bases.starts[basis + level + 1])
            for other in range(rest if rest < _SHORT else 0):
                total = 0.0
                for entry in entries:
                    source = start + bases.columns[_at(entry)] * rest
                    total += bases.values[_at(entry)] * values[_at(source + other)]
                spare[_at(level * rest + other)] = total
            if rest < _SHORT:
                continue
            for entry in entries:
                weight, source = bases.values[_at(entry)], start + bases.columns[_at(entry)] * rest
                for other in range(rest):
                    spare[_at(level * rest + other)] += weight * values[_at(source + other)]
        for i in range(0 if transposed else (levels - 1) * rest):
            spare[_at(i + rest)] += spare[_at(i)]
        # The first axis is transformed and becomes the last, so after all of them the order is restored.
        for other in range(rest):
            for level in range(levels):
                values[_at(start + other * levels + level)] = spare[_at(level * rest + other)]


@routine
def _find_margins(model: Model) -> float:
    """Sum-product. Returns the factor that turns the tables into expected counts."""
    potentials, tables, messages = model.potentials, model.tables, model.messages
    potentials.fill(0.0)
    for i in range(len(model.slots)):
        potentials[model.slots[i]] = model.parameters[1 + i]
    _change_basis(model, False)
    tables.fill(1.0)
    for i in range(len(potentials)):
        tables[i] = exp(potentials[i] + model.offsets[i])
    for row in range(len(model.edges)):
        edge = model.edges[row]
        if edge[MESSAGE] < 0:
            spread(tables, edge, tables, edge[MARGIN], False)
        else:
            sum_out(tables, edge, messages, edge[MESSAGE])
            for i in range(edge[OUTER] * edge[INNER]):
                tables[_at(edge[MARGIN] + i)] *= messages[_at(edge[MESSAGE] + i)]
    for row in range(len(model.edges) - 1, -1, -1):
        edge = model.edges[row]
        if edge[MESSAGE] < 0:
            sum_out(tables, edge, tables, edge[MARGIN])
        else:
            for i in range(edge[OUTER] * edge[INNER]):
                place = _at(edge[MESSAGE] + i)
                messages[place] = tables[_at(edge[MARGIN] + i)] / (messages[place] + 1e-300)
            spread(tables, edge, messages, edge[MESSAGE], False)
    unit: float = math.exp(model.parameters[0]) / tables[model.root]
    for row in range(len(model.features)):
        model.features[row] = unit * _row_times(model.rows, row, tables)
    return unit


@routine
def _pull_back(model: Model, unit: float, gradient: Floats) -> None:
    """From slopes by the rows to slopes by the total and the coefficients, through conditional means."""
    slopes, tables, messages = model.slopes, model.tables, model.messages
    slopes.fill(0.0)
    gradient[0] = 0.0
    for row in range(len(model.features)):
        _add_row(model.rows, row, model.feature_slopes[row], slopes)
        gradient[0] += model.feature_slopes[row] * model.features[row]
    for row in range(len(model.edges)):
        edge = model.edges[row]
        if edge[MESSAGE] < 0:
            spread(slopes, edge, slopes, edge[MARGIN], True)
        else:
            average_out(slopes, tables, edge, messages, edge[MESSAGE])
            for i in range(edge[OUTER] * edge[INNER]):
                slopes[_at(edge[MARGIN] + i)] += messages[_at(edge[MESSAGE] + i)]
    slopes[model.root] = 0.0  # the total is fixed by the position, whatever the coefficients
    for row in range(len(model.edges) - 1, -1, -1):
        edge = model.edges[row]
        if edge[MESSAGE] < 0:
            average_out(slopes, tables, edge, slopes, edge[MARGIN])
        else:
            for i in range(edge[OUTER] * edge[INNER]):
                place = _at(edge[MESSAGE] + i)
                messages[place] = slopes[_at(edge[MARGIN] + i)] - messages[place]
            spread(slopes, edge, messages, edge[MESSAGE], True)
    for i in range(len(model.potentials)):
        model.potentials[i] = unit * slopes[i] * tables[i]
    _change_basis(model, True)
    for i in range(len(model.slots)):
        gradient[1 + i] = model.potentials[model.slots[i]]


@summing_routine
def _find_parameters(model: Model, position: Floats) -> None:
    size, stretched, factor = len(model.order), model.stretched, model.factor
    for i in range(size - 1):
        model.shifts[1 + i] = _row_times(model.loadings, i, position)
    for i in range(size):
        model.stretches[i] = model.looseness[i] * model.shifts[_at(model.order[i])]
    for i in range(size):
        model.stretches[i] = exp(model.stretches[i])
        stretched[i] = position[_at(len(position) - size + i)] * model.stretches[i]
    for i in range(size):
        start, total = model.bounds[i], model.origin[i]
        for j in range(model.bounds[i + 1] - start):
            total += factor[_at(start + j)] * stretched[_at(i + j)]
        model.parameters[model.order[i]] = total


@summing_routine
def _log_prior(model: Model, coefficients: Floats, shifts: Floats, slopes: Floats) -> float:
    """Adds to the coefficients' `slopes`, and leaves those by their log sds in `spare`."""
    total, freedom = 0.0, model.freedom
    for i in range(len(coefficients)):
        pull = coefficients[i] * model.precisions[i] * exp(-2 * shifts[i]) / (freedom - 2)
        rise = 1 + coefficients[i] * pull
        total -= (freedom + 1) / 2 * (log(rise) if rise < math.inf else rise) + shifts[i]
        pull *= (freedom + 1) / rise
        slopes[i] -= pull
        model.spare[i] = coefficients[i] * pull - 1
    return total


@density_of(Model)
def _density(model: Model, position: Floats, gradient: Floats) -> float:
    _find_parameters(model, position)
    unit, slopes, size = _find_margins(model), model.parameter_slopes, len(model.order)
    # The prior on the total is flat, not that on its log.
    total: float = model.parameters[0] + log_likelihood(
        model.likelihood, model.features, model.feature_slopes
    )
    _pull_back(model, unit, slopes)
    slopes[0] += 1
    gradient.fill(0.0)
    total += _log_prior(model, model.parameters[1:], model.shifts[1:], slopes[1:])
    for i in range(size - 1):
        _add_row(model.loadings, i, model.spare[i], gradient)
    by_innovation = gradient[len(gradient) - size :]
    for i in range(size):
        start, own = model.bounds[i], model.order[i]
        slope = slopes[own]
        for j in range(model.bounds[i + 1] - start):
            by_innovation[_at(i + j)] += model.factor[_at(start + j)] * slope
        if own:
            total += model.looseness[i] * model.shifts[own]
            _add_row(
                model.loadings,
                own - 1,
                model.looseness[i] * (1 + by_innovation[i] * model.stretched[i]),
                gradient,
            )
        by_innovation[i] *= model.stretches[i]
    for i in range(len(model.hyper_estimates)):
        normal = _row_times(model.innovations, i, position)
        normal += _row_times(model.innovations, i, model.hyper_estimates)
        total -= normal * normal / 2
        _add_row(model.innovations, i, -normal, gradient)
    return total


@kernel
def entry(model: Model, state: NutsState, rng: Generator, steps: int, out: Floats) -> None:
    nuts_steps(model, state, rng, steps, out)


@kernel
def expected_margins(model: Model, positions: Floats, out: Floats) -> None:
    """A row of the factors' expected counts for each position."""
    for draw in range(len(positions)):
        _find_parameters(model, positions[draw])
        unit = _find_margins(model)
        for i in range(out.shape[1]):
            out[draw, i] = unit * model.tables[i]


@kernel
def slopes_of(model: Model, position: Floats, sums: Sparse, out: Floats) -> None:
    """The slopes of weighted `sums` of the rows, by the log total and the coefficients."""
    _find_parameters(model, position)
    unit = _find_margins(model)
    for row in range(len(out)):
        model.feature_slopes.fill(0.0)
        _add_row(sums, row, 1.0, model.feature_slopes)
        _pull_back(model, unit, out[row])
