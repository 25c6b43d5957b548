"""What is known of the coefficients before the release: their prior, and public labelled rows."""

import math
from typing import NamedTuple

from bayesdp.arrays import Floats
from bayesdp.inference.compiled import routine
from bayesdp.inference.kernels.vectors import add, dot
from bayesdp.inference.logistic.kernels.algebra import combine


class Prior(NamedTuple):
    # Takes the coefficients to a standard multivariate t with these degrees of freedom, or to normals.
    whitening: Floats
    freedom: float
    rows: Floats  # (coefficients, labelled rows), negated where the label is 0
    margins: Floats  # scratch: (labelled rows,)


@routine
def log_prior(prior: Prior, position: Floats, gradient: Floats) -> float:
    """Sets the coefficients' part of `gradient`, unless that is empty."""
    total, product, margins = 0.0, 1.0, prior.margins
    combine(position, prior.rows, margins)
    for j in range(len(margins)):
        odds = math.exp(-abs(margins[j]))
        total += margins[j] if margins[j] < 0 else 0.0
        margins[j] = (1.0 if margins[j] < 0 else odds) / (1 + odds)
        # One logarithm serves many rows, as each factor is at most 2.
        product *= 1 + odds
        if product > 1e200:
            total, product = total - math.log(product), 1.0
    for i in range(len(prior.rows) if len(gradient) else 0):
        gradient[i] = dot(margins, prior.rows[i])
    squares, pull = 0.0, 1.0
    for i in range(len(prior.whitening)):
        squares += dot(prior.whitening[i], position) ** 2
    if prior.freedom < math.inf:
        power = prior.freedom + len(prior.whitening)
        squares, pull = power * math.log(1 + squares / prior.freedom), power / (prior.freedom + squares)
    for i in range(len(prior.whitening)):
        add(prior.whitening[i], -pull * dot(prior.whitening[i], position), gradient[: len(prior.rows)])
    return total - squares / 2 - math.log(product)
