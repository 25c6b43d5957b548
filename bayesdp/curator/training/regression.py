"""Logistic regression that chooses its own measurements."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
import pandas as pd

from bayesdp.arrays import Floats, PerCell
from bayesdp.curator.costs import Cost
from bayesdp.curator.protected import Protected
from bayesdp.curator.totals import total_of
from bayesdp.curator.training.objective import release_optimum
from bayesdp.curator.training.payment import Training
from bayesdp.curator.training.scales import Scales, count_probes, measure_scales
from bayesdp.grid import Records
from bayesdp.inference.arguments import checked_draws, checked_seed
from bayesdp.inference.logistic.evidence import Evidence
from bayesdp.inference.logistic.fitting import fit_logistic
from bayesdp.inference.logistic.regression import Regression, regression_of
from bayesdp.inference.logistic.result import LogisticPosterior
from bayesdp.inference.logistic.support import Space
from bayesdp.queries import Count
from bayesdp.queries.features import feature
from bayesdp.queries.logistic import LogisticGradient
from bayesdp.queries.standardised import StandardisedGradient
from bayesdp.release import Release

_FOR_COUNT, _FOR_GRADIENT = Fraction(3, 100), Fraction(8, 100)
# With this much noise, as a share of half its range, a feature's mean is not worth measuring.
_USELESS_NOISE = 0.25
_LEAST_FOR_SCALES, _MOST_FOR_SCALES = 0.02, 0.2
_ENOUGH_PUBLIC_ROWS = 30
# The optimum's error grows as terms**1.5 / (rows ε). Below this inverse, noise swamps all but the first-order
# effects, and the gradient at zero gives those with half the noise, as every residual there is 1/2.
_STRONG = 40


def logistic_regression(
    protected: Protected,
    label: str,
    cost: Cost,
    features: Sequence[str] | None,
    intercept: bool,
    prior_scale: PerCell,
    public: pd.DataFrame | None,
    draws: int,
    seed: int | None,
) -> LogisticPosterior:
    regression = checked(protected, label, features, intercept, prior_scale, public)
    draws, _ = checked_draws(draws), checked_seed(seed)
    rows = _public_features(regression, public)
    training = Training(protected, cost, f"logistic regression of {label}")
    _measure(training, regression, rows)
    release = Release(protected.domain, training.observations, protected.terms.n)
    return fit_logistic(
        release,
        label,
        features=regression.features,
        intercept=intercept,
        prior_scale=prior_scale,
        public=public,
        draws=draws,
        seed=seed,
    )


def checked(
    protected: Protected,
    label: str,
    features: Sequence[str] | None,
    intercept: bool,
    prior_scale: PerCell = None,
    public: pd.DataFrame | None = None,
) -> Regression:
    """The model, once all that would stop its fit has been refused."""
    release = Release(protected.domain)
    regression = regression_of(release, label, features, intercept, prior_scale)
    Space(release, regression, Evidence(release, label)).read_public(public)
    at_zero = dict.fromkeys(regression.features, 0.0)
    gradient = LogisticGradient(label, at_zero, intercept=intercept or None, clip=1.0)
    total_of(gradient, protected.domain, protected.terms)  # reads a stand-in row
    return regression


def _public_features(regression: Regression, public: pd.DataFrame | None) -> Floats | None:
    if public is None or len(public) < _ENOUGH_PUBLIC_ROWS:
        return None
    unlabelled = public.drop(columns=regression.label, errors="ignore")
    return regression.design(Records(regression.domain, unlabelled))[: len(regression.features)]


def number_of_rows(training: Training) -> float:
    protected = training.protected
    if protected.terms.n is not None:
        return max(protected.terms.n, 1)
    return max(float(training.measure(Count(), _FOR_COUNT).result), 1)


def _measure(training: Training, regression: Regression, public: Floats | None) -> None:
    domain, names, intercept = regression.domain, regression.features, regression.intercept
    features, n = [feature(domain, name) for name in names], number_of_rows(training)
    power = n * training.epsilon_per_row()
    strong = power >= _STRONG * len(regression.terms) ** 1.5

    noise_at_full_cost = math.sqrt(2) * count_probes(features, domain) / power
    part = min(max(1.5 * math.sqrt(noise_at_full_cost), _LEAST_FOR_SCALES), _MOST_FOR_SCALES)
    if public is not None:
        scales = Scales.of_rows(features, public)
    elif features and noise_at_full_cost / part < _USELESS_NOISE * (1 if strong or intercept else 0.4):
        scales = measure_scales(training, features, n, Fraction(round(100 * part), 100))
    else:
        scales = Scales.of_bounds(features, domain)

    basis = scales.basis(intercept)
    basis = basis.whitened_by(training, names, n) if public is None else basis.whitened_on(public)

    # The clip is below most rows' terms, so that each uses all the sensitivity that is paid for.
    clip = float(np.linalg.norm([*basis.sizes, intercept], training.norm)) / 5
    at_zero = dict.fromkeys(names, 0.0)
    query = StandardisedGradient(
        regression.label, at_zero, basis.rows, clip=clip, intercept=intercept, norm=training.norm
    )
    # An optimum alone does not say whether it is the data's or the noise's, so some goes to the gradient.
    training.measure(query, _FOR_GRADIENT if strong else training.left)
    if strong:
        data_norm = 1.05 * float(np.linalg.norm(basis.sizes)) or 1.0
        release_optimum(training, regression.label, names, intercept, basis.rows, data_norm, n)
