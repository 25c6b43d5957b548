"""The engine for the LogLinear prior: NUTS on the measured effects, then the others, then whole counts."""

from bayesdp.inference.loglinear.engine import fit

__all__ = ["fit"]
