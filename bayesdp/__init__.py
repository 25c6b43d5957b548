"""Bayesian inference over differentially private releases."""

from bayesdp import adaptivity
from bayesdp.adaptivity import (
    Answerer,
    DirichletMixture,
    FinitePrior,
    GaussianNoise,
    LaplaceNoise,
    PosteriorMean,
    SampleSplitting,
    Subsampling,
    check_adaptivity,
    compare_methods,
    linear_code_prior,
    subgaussian,
)
from bayesdp.answer import Answer
from bayesdp.curator import Curator, SimulatedCurator
from bayesdp.curator.thresholds import NoisyCdf, ThresholdClassifier, records_needed
from bayesdp.domain import Combinations, Continuous, Domain, Ordered
from bayesdp.errors import (
    BudgetError,
    ConvergenceWarning,
    FitWarning,
    InputError,
    MisfitWarning,
    PriorConflictWarning,
    TooLargeError,
    UnsupportedError,
)
from bayesdp.inference.batches import fit_each
from bayesdp.inference.fitting import fit
from bayesdp.inference.logistic.fitting import fit_logistic
from bayesdp.inference.logistic.result import LogisticPosterior
from bayesdp.inference.maximum_likelihood import most_likely
from bayesdp.inference.synthesis import synthesize
from bayesdp.io.census import read_census, read_census_hierarchy
from bayesdp.io.libraries import (
    from_diffprivlib,
    from_mbi,
    from_opendp,
    from_opendp_polars,
    from_opendp_table,
)
from bayesdp.io.loading import load
from bayesdp.io.wikimedia import read_wikimedia
from bayesdp.mechanisms import (
    BoundedLaplace,
    DiscreteGaussian,
    DiscreteLaplace,
    Exact,
    ExponentialMechanism,
    FoldedDiscreteLaplace,
    FoldedLaplace,
    Gaussian,
    Laplace,
    NoiseLaw,
    PermuteAndFlip,
    RandomizedResponse,
    Subsample,
)
from bayesdp.mechanisms.perturbation import ObjectivePerturbation, OutputPerturbation
from bayesdp.observation import Observation
from bayesdp.posterior import Posterior
from bayesdp.priors import Beta, Dirichlet, DirichletTree, LogLinear
from bayesdp.queries import Cdf, Count, Histogram, Linear, Mean, Quantile, Sum, col
from bayesdp.queries.logistic import LogisticCoefficients, LogisticGradient, SecondMoments
from bayesdp.queries.prefixes import Prefixes
from bayesdp.records import count_outside
from bayesdp.release import Release
from bayesdp.text import Text

__all__ = [
    "Answer",
    "Answerer",
    "Beta",
    "BoundedLaplace",
    "BudgetError",
    "Cdf",
    "Combinations",
    "Continuous",
    "ConvergenceWarning",
    "Count",
    "Curator",
    "Dirichlet",
    "DirichletMixture",
    "DirichletTree",
    "DiscreteGaussian",
    "DiscreteLaplace",
    "Domain",
    "Exact",
    "ExponentialMechanism",
    "FinitePrior",
    "FitWarning",
    "FoldedDiscreteLaplace",
    "FoldedLaplace",
    "Gaussian",
    "GaussianNoise",
    "Histogram",
    "InputError",
    "Laplace",
    "LaplaceNoise",
    "Linear",
    "LogLinear",
    "LogisticCoefficients",
    "LogisticGradient",
    "LogisticPosterior",
    "Mean",
    "MisfitWarning",
    "NoiseLaw",
    "NoisyCdf",
    "ObjectivePerturbation",
    "Observation",
    "Ordered",
    "OutputPerturbation",
    "PermuteAndFlip",
    "Posterior",
    "PosteriorMean",
    "Prefixes",
    "PriorConflictWarning",
    "Quantile",
    "RandomizedResponse",
    "Release",
    "SampleSplitting",
    "SecondMoments",
    "SimulatedCurator",
    "Subsample",
    "Subsampling",
    "Sum",
    "ThresholdClassifier",
    "Text",
    "TooLargeError",
    "UnsupportedError",
    "adaptivity",
    "check_adaptivity",
    "col",
    "compare_methods",
    "count_outside",
    "fit",
    "fit_each",
    "fit_logistic",
    "from_diffprivlib",
    "from_mbi",
    "from_opendp",
    "from_opendp_polars",
    "from_opendp_table",
    "linear_code_prior",
    "load",
    "most_likely",
    "read_census",
    "read_census_hierarchy",
    "read_wikimedia",
    "records_needed",
    "subgaussian",
    "synthesize",
]
