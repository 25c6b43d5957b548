"""An observation's query as a matrix on a grid, or as a query of the records."""

from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from bayesdp.axis import MOST_EVEN_BINS
from bayesdp.domain import LARGEST_SUMMED, Continuous, Domain
from bayesdp.errors import InputError, TooLargeError, UnsupportedError
from bayesdp.grid import Grid
from bayesdp.measurement import Measurement
from bayesdp.mechanisms import (
    Additive,
    Confined,
    DiscreteGaussian,
    DiscreteLaplace,
    Exact,
    Gaussian,
    Laplace,
    Selection,
)
from bayesdp.mechanisms.steps import Round
from bayesdp.queries import Condition, Quantile, RecordQuery
from bayesdp.resolving.choices import resolve_choice
from bayesdp.resolving.entries import check_result, labelled_by, mask, measure, measured_entries

if TYPE_CHECKING:
    from bayesdp.observation import Observation


def resolve(observation: "Observation", grid: Grid) -> Measurement:
    query, mechanism = observation.query, observation.mechanism
    if isinstance(mechanism, Selection):
        return resolve_choice(observation, grid)
    if (form := query.form(grid)) is None:
        raise UnsupportedError(
            "a Quantile is released by ExponentialMechanism or PermuteAndFlip. Give one of those."
            if isinstance(query, Quantile)
            else "only counts and weighted sums can be observed, and their sums, multiples and ratios. "
            "Record each released number as an observation of its own; take any constant off the result."
        )
    if not (largest := np.abs(form.stacked.data).max(initial=0)) <= LARGEST_SUMMED:
        raise InputError(f"one record adds {largest:g} to it; the limit is {LARGEST_SUMMED:g}. Rescale it.")
    observation = labelled_by(observation, form.axes, grid.domain)
    is_ratio, summed = form.divisors is not None, grid.binned_sums(query)
    if is_ratio and not isinstance(mechanism, Additive | Confined):
        raise UnsupportedError(f"{mechanism} cannot release a ratio. Give noise such as Laplace(scale=0.1).")
    # A bin's records may lie anywhere in it, so sensitivity is judged at its ends.
    extremes = [query.form(corner) for corner in grid.corners(query)] if summed and not is_ratio else [form]
    reach = [each.matrix if each.divisors is None else each.divisors for each in extremes if each]
    reach = [matrix if grid.possible.all() else matrix[:, grid.possible] for matrix in reach]
    measured = measured_entries(observation, form.axes, grid, form.divisors if is_ratio else form.matrix)
    measurement = measure(
        observation,
        form.axes,
        measured,
        reach[0] if len(reach) == 1 else sparse.hstack(reach, format="csc"),
        ratio=is_ratio,
    )
    rows = measurement.entries
    rows = np.concatenate([rows, rows + form.matrix.shape[0]]) if is_ratio else rows
    matrix = form.stacked
    measurement = replace(
        measurement,
        matrix=matrix if len(rows) == matrix.shape[0] else matrix[rows],
        link="ratio" if is_ratio else "identity",
        grid=grid,
    )
    if summed or is_ratio:
        measurement = _off_the_lattice(measurement, grid, summed)
    check_result(measurement)
    return measurement


def resolve_alone(observation: "Observation", domain: Domain) -> Measurement:
    """On just the attributes that it reads."""
    if isinstance(observation.query, RecordQuery):
        return resolve_on_records(observation, domain)
    with suppress(TooLargeError):
        return resolve(observation, Grid.around(domain, observation))
    return resolve(observation, Grid.around(domain, observation, merge_above=0))


def resolve_on_records(observation: "Observation", domain: Domain) -> Measurement:
    query = observation.query
    assert isinstance(query, RecordQuery)
    if isinstance(observation.mechanism, Selection) or isinstance(observation.measured, Condition):
        raise UnsupportedError(
            "its entries are not cells. Give additive noise, and measured= only as a mask."
        )
    axes = query.axes(domain)
    measurement = measure(
        observation, axes, mask(observation, axes), None, reach=partial(query.reach_in_scales, domain)
    )
    check_result(measurement)
    return measurement


def _off_the_lattice(measurement: Measurement, grid: Grid, summed: list[str]) -> Measurement:
    """Whole-number noise would pin the true answer's fraction, which for a binned sum or a ratio is no
    information about the table. Use the continuous law of the same size."""
    actual, sensitivity = measurement.mechanism, measurement.sensitivity
    smooth: Additive
    if type(actual) is DiscreteLaplace:
        smooth = Laplace(actual.scale, steps=actual.steps)
    elif type(actual) is DiscreteGaussian:
        smooth = Gaussian(actual.sigma, steps=actual.steps)
    elif type(actual) is Exact and summed:
        # Bins cannot hit a sum exactly, so allow for where in its bin one record lies.
        weights = np.append(measurement.matrix.data, 0)
        blur = np.ptp(weights) / MOST_EVEN_BINS / 4 or 1.0
        if measurement.link == "ratio":
            blur /= MOST_EVEN_BINS
        return replace(measurement, mechanism=Gaussian(blur, steps=actual.steps), actual=actual)
    else:
        return measurement
    if actual.objection(measurement.result, whole=True) is None:  # so it was rounded before the noise
        return replace(measurement, mechanism=replace(smooth, steps=(Round(False), *smooth.steps)))
    real = any(isinstance(grid.domain[name], Continuous) for name in summed)
    if not (real or sensitivity.fractional or measurement.link == "ratio"):
        return measurement  # whole numbers cannot give this result, as the check will say
    return replace(measurement, mechanism=smooth, actual=Exact())  # the fraction has no noise
