"""Noisy gradient descent, as in Williams and McSherry (2010)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayesdp.curator.costs import Cost
from bayesdp.curator.protected import Protected
from bayesdp.curator.training.payment import Training
from bayesdp.curator.training.regression import checked, number_of_rows
from bayesdp.errors import positive, whole
from bayesdp.queries.logistic import LogisticGradient


def gradient_descent(
    protected: Protected,
    label: str,
    cost: Cost,
    features: Sequence[str] | None,
    intercept: bool,
    steps: int,
    step_size: float,
) -> pd.Series:
    regression = checked(protected, label, features, intercept)
    steps, step_size = whole("steps", steps, 1), positive("step_size", step_size)
    training = Training(protected, cost, f"{steps} steps of gradient descent on {label}")
    n, part, weights = number_of_rows(training), training.left / steps, np.zeros(len(regression.terms))
    for _ in range(steps):
        named = dict(zip(regression.features, weights, strict=False))
        query = LogisticGradient(label, named, intercept=weights[-1] if intercept else None)
        gradient = training.measure(query, part).result
        weights = weights + step_size * gradient / n
    return pd.Series(weights, index=regression.terms)
