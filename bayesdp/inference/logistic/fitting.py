"""`fit_logistic`: checks its arguments, runs the engine, and reports what looks wrong."""

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Literal, TypeAlias, get_args

import numpy as np
import pandas as pd

from bayesdp.arrays import Floats, PerCell
from bayesdp.errors import InputError, naming, number, show
from bayesdp.inference.arguments import checked_draws, seeds_for
from bayesdp.inference.logistic.regression import regression_of
from bayesdp.inference.logistic.result import LogisticPosterior
from bayesdp.release import Release

Method: TypeAlias = Literal["nuts", "records", "emcee"]


def fit_logistic(
    release: Release,
    label: str | None = None,
    *,
    features: Sequence[str] | None = None,
    intercept: bool = True,
    prior_scale: PerCell = None,
    prior: Callable[[Floats], float] | None = None,
    public: pd.DataFrame | None = None,
    draws: int = 4000,
    seed: int | np.random.Generator | None = None,
    method: Method | None = None,
) -> LogisticPosterior:
    """The posterior of the coefficients of a logistic regression of `label`, given a release.

    `features` are by default all the other attributes. `prior_scale` is the sd of each coefficient's normal
    prior; by default the prior is a t, scaled to the features' spread. `prior` replaces that
    with any log density of the array of coefficients, and runs emcee. `public` rows, from the same
    population, inform the feature distribution, and the coefficients too if they have the label. `method` is
    by default "records" for a small data set, and "nuts" otherwise.
    """
    if not isinstance(release, Release):
        raise InputError(f"fit_logistic got {show(release)}; give a Release(domain, observations).")
    if method not in (None, *get_args(Method)):
        raise InputError(f"method is {show(method)}; give 'nuts', 'records' or 'emcee', or leave it out.")
    if prior is not None and not callable(prior):
        raise InputError(
            f"prior is {show(prior)}; give a function from the coefficients to their log density."
        )
    if prior is not None and method not in (None, "emcee"):
        raise InputError(
            f"method={method!r} takes no prior of your own. Give prior_scale=, or method='emcee'."
        )
    draws, seeds = checked_draws(draws), seeds_for(release, seed)
    with naming("fit_logistic"):
        regression = regression_of(release, label, features, intercept, prior_scale)

    from bayesdp.inference.logistic import engine  # loads numba, which is slow

    method, log_prior = (method, None) if prior is None else ("emcee", _checked(prior))
    posterior, doubts = engine.fit(release, regression, public, method, log_prior, draws, seeds)
    for doubt in doubts:
        warnings.warn(doubt, stacklevel=2)
    return posterior


def _checked(prior: Callable[[Floats], float]) -> Callable[[Floats], float]:
    def log_prior(coefficients: Floats) -> float:
        value = number("what prior returned", prior(coefficients), finite=False)
        if value == math.inf:
            raise InputError(f"prior returned inf at {show(coefficients)}; return a log density, or -inf.")
        return value

    return log_prior
