"""Whether a sample can be reused for queries that are each chosen after the last answer."""

from bayesdp.adaptivity.answering import Answerer, Estimate
from bayesdp.adaptivity.answering_methods import (
    GaussianNoise,
    LaplaceNoise,
    PosteriorMean,
    SampleSplitting,
    Subsampling,
)
from bayesdp.adaptivity.certificates import Subgaussian
from bayesdp.adaptivity.checker import check_adaptivity
from bayesdp.adaptivity.game import GameResult, play
from bayesdp.adaptivity.game_analysts import (
    ask_what_was_seen,
    correlated_queries,
    correlation_overfitter,
    non_adaptive,
)
from bayesdp.adaptivity.game_baselines import Jittered, MultiplicativeWeights, Rounded, SampleMean
from bayesdp.adaptivity.populations import DirichletMixture, FinitePrior, linear_code_prior
from bayesdp.adaptivity.proxies import subgaussian
from bayesdp.adaptivity.verdict import Verdict
from bayesdp.adaptivity.widths import compare_methods

__all__ = [
    "Answerer",
    "DirichletMixture",
    "Estimate",
    "FinitePrior",
    "GameResult",
    "GaussianNoise",
    "Jittered",
    "LaplaceNoise",
    "MultiplicativeWeights",
    "PosteriorMean",
    "Rounded",
    "SampleMean",
    "SampleSplitting",
    "Subgaussian",
    "Subsampling",
    "Verdict",
    "ask_what_was_seen",
    "check_adaptivity",
    "compare_methods",
    "correlated_queries",
    "correlation_overfitter",
    "linear_code_prior",
    "non_adaptive",
    "play",
    "subgaussian",
]
