"""Private logistic regression.

regression    chooses the measurements, and fits them
payment       one charge, shared among the measurements
scales        each feature's centre and spread, from a small part of the budget
whitening     their correlations, from another
objective     objective perturbation
descent       plain noisy gradient descent, as the baseline
"""

from bayesdp.curator.training.descent import gradient_descent
from bayesdp.curator.training.regression import logistic_regression

__all__ = ["gradient_descent", "logistic_regression"]
