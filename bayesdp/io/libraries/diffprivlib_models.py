"""A fitted diffprivlib model as an observation. diffprivlib itself is not needed."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from bayesdp.errors import InputError, positive, show
from bayesdp.io.libraries.common import unreadable
from bayesdp.mechanisms.perturbation import ObjectivePerturbation
from bayesdp.observation import Observation
from bayesdp.queries.logistic import LogisticCoefficients

_READ = ("coef_", "intercept_", "epsilon", "data_norm", "C", "fit_intercept")
# The most that the logistic loss curves.
_CURVATURE = 0.25


def from_model(model: Any, label: str, features: Sequence[str] | None = None) -> Observation:
    """The coefficients of a fitted `diffprivlib.models.LogisticRegression`, with the noise that it drew.

    `features` names its columns, unless it was fitted to a frame. Its second class is the positive one.
    """
    if missing := [name for name in _READ if getattr(model, name, None) is None]:
        raise InputError(
            f"the model {show(model)} has no {missing[0]}; give a fitted diffprivlib LogisticRegression."
        )
    if len(weights := np.atleast_2d(model.coef_)) != 1:
        raise InputError(f"the model has {len(weights)} classes, but the label must be binary.")
    if np.max(getattr(model, "n_iter_", 0)) >= getattr(model, "max_iter", math.inf):
        raise unreadable(
            "its optimiser stopped at max_iter, short of the optimum", "Fit it with a larger one."
        )
    if features is None and (features := getattr(model, "feature_names_in_", None)) is None:
        raise InputError("the model does not know the names of its columns. Give features=, in their order.")
    epsilon, penalty, intercept = (
        positive("epsilon", model.epsilon),
        1 / positive("C", model.C),
        bool(model.fit_intercept),
    )
    norm = math.hypot(positive("data_norm", model.data_norm), intercept)
    for_noise, extra = epsilon - 2 * math.log1p(_CURVATURE * norm / penalty), 0.0
    if for_noise <= 0:
        for_noise, extra = epsilon / 2, _CURVATURE * norm / math.expm1(epsilon / 4) - penalty
    query = LogisticCoefficients(
        label,
        features,
        penalty=penalty + extra,
        intercept=intercept,
        intercept_penalty=extra if intercept else None,
        data_norm=model.data_norm,
    )
    result = np.append(weights, model.intercept_ if intercept else [])
    return Observation(
        query, ObjectivePerturbation(2 * norm / for_noise), epsilon, result, neighbors="replace"
    )
