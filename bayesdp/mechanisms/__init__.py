"""Noise laws: each one's exact likelihood, simulator and privacy cost."""

from bayesdp.mechanisms.additive import Additive
from bayesdp.mechanisms.base import CellLikelihood, Mechanism
from bayesdp.mechanisms.confined import BoundedLaplace, Confined, FoldedDiscreteLaplace, FoldedLaplace
from bayesdp.mechanisms.custom import NoiseLaw
from bayesdp.mechanisms.exact import Bounds, Exact
from bayesdp.mechanisms.gaussian import DiscreteGaussian, Gaussian
from bayesdp.mechanisms.laplace import DiscreteLaplace, Laplace
from bayesdp.mechanisms.privacy import Budget, Neighbors, PrivacyCost, Sensitivity
from bayesdp.mechanisms.randomized_response import RandomizedResponse
from bayesdp.mechanisms.selection import ExponentialMechanism, PermuteAndFlip, Selection
from bayesdp.mechanisms.subsample import Subsample

__all__ = [
    "Additive",
    "BoundedLaplace",
    "Bounds",
    "Budget",
    "CellLikelihood",
    "Confined",
    "DiscreteGaussian",
    "DiscreteLaplace",
    "Exact",
    "ExponentialMechanism",
    "FoldedDiscreteLaplace",
    "FoldedLaplace",
    "Gaussian",
    "Laplace",
    "Mechanism",
    "Neighbors",
    "NoiseLaw",
    "PermuteAndFlip",
    "PrivacyCost",
    "RandomizedResponse",
    "Selection",
    "Sensitivity",
    "Subsample",
]
