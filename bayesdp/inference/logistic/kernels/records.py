"""A chain over the records themselves, which makes no normal approximation.

Each record is a point and a label; the points' Dirichlet weights are integrated out, which leaves a Pólya
urn. The coefficients move in two ways: given the labels, which mixes when the noise is small, and given each
label's latent uniform, so that the labels follow them, which mixes when the noise is large.
"""

import math
from typing import NamedTuple

import numpy as np

from bayesdp.arrays import Floats, Ints
from bayesdp.inference.compiled import kernel, routine, summing_routine
from bayesdp.inference.kernels.special import last_at_most
from bayesdp.inference.kernels.vectors import add, copy, dot, fill
from bayesdp.inference.logistic.kernels.algebra import log_sigmoid, sigmoid
from bayesdp.inference.logistic.kernels.optimum import Objective, curvature, optimise
from bayesdp.inference.logistic.kernels.prior import Prior, log_prior

GAUSSIAN, NORM, TABLE = range(3)
# The columns of a table's row before its values.
ORIGIN, SPACING, VALUES = range(3)
# The rows of `records` and of `totals`.
POINT, LABEL, SAVED = 0, 1, 2
NOW, TRIAL, BEFORE = range(3)
# The dials. HEAT multiplies the log likelihood, and rises to 1 in the warm-up.
SIZE, HEAT, LINEAR, TRAINED, LOG_STEPS = 0, 1, 2, 3, 4
DIALS = 6

_MOVES_PER_COEFFICIENT = 2
_ACCEPTANCE = 0.25


class Laws(NamedTuple):
    """The noise of the entries, which are in units of its scale, in runs that have one law."""

    results: Floats
    runs: Ints  # (runs, 3): start, end, law
    tables: Floats  # a row for each run whose law is TABLE


class Trainings(NamedTuple):
    """Released coefficients, stacked. Those of objective perturbation add a Jacobian, and others a result."""

    bounds: Ints
    penalties: Floats
    has_jacobian: Ints
    features: Floats  # (weights, points)
    row_weights: Floats  # (trainings, points): each point's weight in the objective
    weights: Floats  # released, or else scratch for the optimum
    scales: Floats
    laws: Laws
    optima: Floats  # scratch: one value for each of `laws`' entries
    objective: Objective


class Sample(NamedTuple):
    prior: Prior
    laws: Laws
    trainings: Trainings
    features: Floats  # (points, coefficients)
    terms: Floats  # (points, 2, entries): what a record adds, by its label
    cumulative: Floats  # the running sum of the points' concentrations
    low: int
    high: int
    # Factors of the coefficients' covariance given the labels, and given only the release.
    proposals: Floats
    coefficients: Floats  # (2, size): the state and a trial
    records: Ints  # (4, capacity): the state and a saved copy
    thresholds: Floats
    totals: Floats
    dials: Floats


@summing_routine
def _log_noise(laws: Laws, totals: Floats) -> float:
    total, table = 0.0, 0
    for run in range(len(laws.runs)):
        start, end, law = laws.runs[run, 0], laws.runs[run, 1], laws.runs[run, 2]
        if law == TABLE:
            row = laws.tables[table]
            place, last = (totals[start] - row[ORIGIN]) / row[SPACING], len(row) - VALUES - 2
            index = 0 if place < 0 else last if place > last else int(place)
            total += row[VALUES + index] + (place - index) * (row[VALUES + index + 1] - row[VALUES + index])
            table += 1
            continue
        square = 0.0
        for k in range(start, end):
            square += (laws.results[k] - totals[k]) ** 2
        total -= square / 2 if law == GAUSSIAN else math.sqrt(square)
    return total


@routine
def _log_trained(sample: Sample) -> float:
    trainings, objective, total, entry = sample.trainings, sample.trainings.objective, 0.0, 0
    if len(trainings.penalties) == 0:
        return 0.0
    for block in range(len(trainings.has_jacobian)):
        fill(objective.masses, 0.0)
        fill(objective.successes, 0.0)
        for i in range(int(sample.dials[SIZE])):
            point = sample.records[POINT, i]
            objective.masses[point] += trainings.row_weights[block, point]
            objective.successes[point] += trainings.row_weights[block, point] * sample.records[LABEL, i]
        start, end = trainings.bounds[block], trainings.bounds[block + 1]
        features, weights = trainings.features[start:end], trainings.weights[start:end]
        if trainings.has_jacobian[block]:
            total += curvature(objective, features, trainings.penalties[start:end], weights)
            continue
        optimise(objective, features, trainings.penalties[start:end], weights)
        for i in range(len(weights)):
            trainings.optima[entry] = weights[i] / trainings.scales[entry]
            entry += 1
    return total + _log_noise(trainings.laws, trainings.optima)


@routine
def _accepts(log_ratio: float, rng: np.random.Generator) -> bool:
    return log_ratio >= 0 or rng.random() < math.exp(log_ratio)


@routine
def _save(sample: Sample, restore: bool) -> None:
    for row in range(SAVED):
        source, target = sample.records[row + SAVED * restore], sample.records[row + SAVED * (not restore)]
        for i in range(len(target)):
            target[i] = source[i]


@routine
def _move_record(sample: Sample, rng: np.random.Generator) -> None:
    """Replace, add or remove a record. A new one is drawn from its prior, so only the noise decides."""
    records, dials, totals, n = sample.records, sample.dials, sample.totals, int(sample.dials[SIZE])
    kind = rng.random() if sample.low < sample.high else 0.5
    removes, adds = kind < 0.75, kind >= 0.25
    if not sample.low <= n - removes + adds <= sample.high or n < removes:
        return
    index = int(rng.random() * n) if removes else n
    others, point, label = n - removes, 0, 0
    copy(totals[NOW], totals[TRIAL])
    if removes:
        add(sample.terms[records[POINT, index], records[LABEL, index]], -1.0, totals[TRIAL])
    if adds:
        ball = rng.random() * (others + sample.cumulative[-1])
        if ball < others:
            point = records[POINT, int(ball) + (int(ball) >= index)]
        else:
            # Place -1 stands for the start, at 0, and is never read.
            point = 1 + last_at_most(sample.cumulative, -1, len(sample.cumulative) - 1, ball - others)
        label = int(rng.random() < sigmoid(dot(sample.features[point], sample.coefficients[NOW])))
        add(sample.terms[point, label], 1.0, totals[TRIAL])
    trial = _log_noise(sample.laws, totals[TRIAL])
    if _accepts(dials[HEAT] * (trial - dials[LINEAR]), rng):
        copy(totals[TRIAL], totals[NOW])
        dials[LINEAR], dials[SIZE] = trial, others + adds
        if not adds:
            point, label = records[POINT, others], records[LABEL, others]
        records[POINT, index], records[LABEL, index] = point, label


@routine
def _sweep(sample: Sample, rng: np.random.Generator) -> None:
    """Released coefficients are slow to evaluate, so they judge a whole block of moves at once."""
    dials, capacity = sample.dials, sample.records.shape[1]
    if len(sample.trainings.penalties) == 0:
        for _ in range(capacity):
            _move_record(sample, rng)
        return
    for block in range(6):
        size, linear = dials[SIZE], dials[LINEAR]
        _save(sample, False)
        copy(sample.totals[NOW], sample.totals[BEFORE])
        for _ in range(1 + (capacity >> (block + 1))):
            _move_record(sample, rng)
        trained = _log_trained(sample)
        if _accepts(dials[HEAT] * (trained - dials[TRAINED]), rng):
            dials[TRAINED] = trained
        else:
            _save(sample, block >= 0)
            copy(sample.totals[BEFORE], sample.totals[NOW])
            dials[SIZE], dials[LINEAR] = size, linear


@routine
def _propose(sample: Sample, kind: int, rng: np.random.Generator) -> None:
    trial, step = sample.coefficients[TRIAL], math.exp(sample.dials[LOG_STEPS + kind])
    copy(sample.coefficients[NOW], trial)
    for i in range(len(trial)):
        add(sample.proposals[kind, i], step * rng.standard_normal(), trial)


@routine
def _log_labels(sample: Sample, coefficients: Floats) -> float:
    total = 0.0
    for i in range(int(sample.dials[SIZE])):
        logit = dot(sample.features[sample.records[POINT, i]], coefficients)
        total += log_sigmoid(logit if sample.records[LABEL, i] else -logit)
    return total + log_prior(sample.prior, coefficients, coefficients[:0])


@routine
def _move_given_labels(sample: Sample, rng: np.random.Generator, gain: float) -> None:
    now, trial = sample.coefficients[NOW], sample.coefficients[TRIAL]
    density = _log_labels(sample, now)
    for _ in range(_MOVES_PER_COEFFICIENT * len(now)):
        _propose(sample, 0, rng)
        proposed = _log_labels(sample, trial)
        accepted = _accepts(proposed - density, rng)
        sample.dials[LOG_STEPS] += gain * (accepted - _ACCEPTANCE)
        if accepted:
            copy(trial, now)
            density = proposed


@routine
def _move_with_labels(sample: Sample, rng: np.random.Generator, gain: float) -> None:
    now, trial, records, dials = (
        sample.coefficients[NOW],
        sample.coefficients[TRIAL],
        sample.records,
        sample.dials,
    )
    totals, n = sample.totals, int(dials[SIZE])
    # A record has the label if its logit is above its threshold, which is logistic.
    thresholds = sample.thresholds
    for i in range(n):
        chance, uniform = sigmoid(dot(sample.features[records[POINT, i]], now)), rng.random()
        uniform = uniform * chance if records[LABEL, i] else chance + uniform * (1 - chance)
        thresholds[i] = math.log(uniform / (1 - uniform))
    prior = log_prior(sample.prior, now, now[:0])
    for move in range(_MOVES_PER_COEFFICIENT * len(now)):
        _propose(sample, 1, rng)
        copy(totals[NOW], totals[TRIAL])
        _save(sample, move < 0)
        for i in range(n):
            point = records[POINT, i]
            label = int(dot(sample.features[point], trial) > thresholds[i])
            if label != records[LABEL, i]:
                add(sample.terms[point, label], 1.0, totals[TRIAL])
                add(sample.terms[point, 1 - label], -1.0, totals[TRIAL])
                records[LABEL, i] = label
        linear, trained = _log_noise(sample.laws, totals[TRIAL]), _log_trained(sample)
        proposed = log_prior(sample.prior, trial, now[:0])
        accepted = _accepts(
            dials[HEAT] * (linear + trained - dials[LINEAR] - dials[TRAINED]) + proposed - prior, rng
        )
        dials[LOG_STEPS + 1] += gain * (accepted - _ACCEPTANCE)
        if accepted:
            copy(trial, now)
            copy(totals[TRIAL], totals[NOW])
            prior, dials[LINEAR], dials[TRAINED] = proposed, linear, trained
        else:
            _save(sample, move >= 0)


@kernel
def record_steps(sample: Sample, rng: np.random.Generator, steps: int, warming: float, out: Floats) -> None:
    """Rows of `out` are the coefficients and n. While `warming` > 0, it is the heat's growth in each step."""
    dials, thin = sample.dials, steps // len(out) if len(out) else steps + 1
    for step in range(1, steps + 1):
        # Summed afresh, so that rounding errors do not build up.
        fill(sample.totals[NOW], 0.0)
        for i in range(int(dials[SIZE])):
            add(sample.terms[sample.records[POINT, i], sample.records[LABEL, i]], 1.0, sample.totals[NOW])
        dials[LINEAR], dials[TRAINED] = _log_noise(sample.laws, sample.totals[NOW]), _log_trained(sample)
        dials[HEAT] = dials[HEAT] * warming if 0 < dials[HEAT] * warming < 1 else 1.0
        gain = 0.1 if warming > 0 else 0.0
        _sweep(sample, rng)
        _move_given_labels(sample, rng, gain)
        _sweep(sample, rng)
        _move_with_labels(sample, rng, gain)
        if step % thin == 0:
            row = out[step // thin - 1]
            copy(sample.coefficients[NOW], row[:-1])
            row[-1] = dials[SIZE]
