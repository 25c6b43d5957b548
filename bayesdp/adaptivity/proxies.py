"""`subgaussian`: finds the certificate that suits a prior or a posterior."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import logsumexp

from bayesdp.adaptivity.certificates import Subgaussian
from bayesdp.adaptivity.populations import DirichletMixture, FinitePrior
from bayesdp.adaptivity.weights import Weights, as_linear
from bayesdp.arrays import Floats
from bayesdp.domain import Continuous, Domain
from bayesdp.errors import InputError, UnsupportedError, show
from bayesdp.grid import Grid
from bayesdp.posterior import Posterior
from bayesdp.priors import Beta, Dirichlet, DirichletTree, LogLinear
from bayesdp.queries import Counts, Linear, Query
from bayesdp.queries.base import project
from bayesdp.release import Release

if TYPE_CHECKING:
    from bayesdp.adaptivity.trees import SplitLaws

AnyPrior: TypeAlias = Dirichlet | Beta | DirichletTree | DirichletMixture | FinitePrior


def subgaussian(belief: Posterior | AnyPrior, query: Any, *, domain: Domain | None = None) -> Subgaussian:
    """How tightly a posterior, or a prior on `domain`, concentrates each query's population share.

    `query` weighs each record from 0 to 1: a condition, `Count`, `Histogram`, `Cdf`, `Mean`, `Sum`,
    `Linear`, or a matrix with a row of weights for each query.
    """
    query = as_linear(query)
    if isinstance(belief, Posterior):
        if domain is not None and repr(domain) != repr(belief.release.domain):
            raise InputError(f"domain is {domain}, but the posterior has its own. Leave domain out.")
        # Wide tables and trees answer on the cells that a question reads, and plain weights read them all.
        asked = query if isinstance(query, Query) else Linear(np.ones(belief.release.grid.shape))
        counts = belief._draws_for(asked).counts("population")
        weights = Weights.of(query, counts.grid)
        return replace(_of_posterior(belief, weights), _estimate=partial(_from_draws, counts, weights))
    grid = grid_of(belief, domain, query if isinstance(query, Query) else None)
    weights = Weights.of(query, grid)
    if isinstance(belief, Dirichlet | Beta):
        return _of_dirichlet(belief, weights)
    if isinstance(belief, DirichletTree):
        return _of_tree(splits_of(belief, grid), weights)
    return _of_mixture(belief, weights)


def _is_stated(prior: object) -> bool:
    return isinstance(prior, AnyPrior) and getattr(prior, "concentration", 0) is not None


def grid_of(prior: object, domain: Domain | None, query: Query | None = None) -> Grid:
    """The cells on which a prior that is given without a release lies."""
    if not _is_stated(prior):
        raise InputError(
            f"the prior is {show(prior).splitlines()[0]}; give Dirichlet(alpha), Beta(a, b), "
            "DirichletTree(concentration), DirichletMixture or FinitePrior. One that is learned from the "
            "data has no guarantee."
        )
    if domain is None:
        raise InputError(f"{prior} has no cells of its own. Give domain=Domain(...).")
    grid = Grid(domain, [] if query is None else [query])
    for name, axis in grid.axes.items():
        if isinstance(domain[name], Continuous) or (axis.edges and not isinstance(prior, Dirichlet)):
            raise InputError(f"{name!r} has too many values for {prior}. Give it as a range of bins.")
    return grid


def splits_of(prior: DirichletTree, grid: Grid) -> "SplitLaws":
    from bayesdp.adaptivity.trees import SplitLaws  # loads numba, which is slow

    return SplitLaws.of(prior, Release(grid.domain, [], n=1))


def _of_dirichlet(prior: Dirichlet | Beta, weights: Weights) -> Subgaussian:
    alpha, beta = weights.beta_masses(prior.per_cell(weights.grid))
    method = "Dirichlet: a count's share is Beta(alpha, beta), and a weighted one is less spread out"
    return Subgaussian(weights.axes, method, alpha, beta, _is_beta=weights.counting)


def _of_tree(splits: "SplitLaws", weights: Weights) -> Subgaussian:
    alpha, beta, agree = splits.dominating_betas(weights)
    method = "Independent Beta splits: the share is no more spread out than Beta(alpha, beta)"
    return Subgaussian(weights.axes, method, alpha, beta, _is_beta=lambda: agree & weights.counting())


def _without_beta(weights: Weights, method: str, proxies: ArrayLike) -> Subgaussian:
    nothing = np.full(len(weights), np.nan)
    return Subgaussian(weights.axes, method, nothing, nothing, np.minimum(np.array(proxies), 0.25))


def _of_mixture(prior: DirichletMixture | FinitePrior, weights: Weights) -> Subgaussian:
    from bayesdp.adaptivity.cumulants import mixture_proxy  # loads numba, which is slow

    parts, logs = prior.per_cell(weights.grid), prior.log_weights
    sums = parts.sum(axis=1)
    totals = np.full(len(parts), np.inf) if isinstance(prior, FinitePrior) else sums
    means = (weights.masses(parts.T) / sums).clip(0, 1)
    proxies = [mixture_proxy(logs, row, totals) for row in means]
    return _without_beta(weights, "Mixture: certified from its moment generating function", proxies)


def _of_range(weights: Weights, why: str) -> Subgaussian:
    method = f"Only the query's range is certified, as {why}; .estimate is a guess from draws"
    return _without_beta(weights, method, weights.ranges() ** 2 / 4)


def _of_posterior(posterior: Posterior, weights: Weights) -> Subgaussian:
    prior, release = posterior.prior, posterior.release
    if posterior.conjugate is not None:
        return _of_dirichlet(posterior.conjugate, weights)
    weights.check()
    if weights.grid.possible.sum() == 1:
        return _of_range(weights, "there is one cell")
    if isinstance(prior, LogLinear):
        return _of_range(weights, "LogLinear has no bound in closed form")
    if prior is None or not _is_stated(prior):
        return _of_range(weights, "a learned prior depends on the data (state one, such as Dirichlet(1))")

    from bayesdp.adaptivity.noisy import NoisyProxies  # these load numba, which is slow
    from bayesdp.adaptivity.trees import SplitLaws
    from bayesdp.inference.nested.evidence import Evidence

    try:
        splits = SplitLaws.of(prior, release)
        evidence = Evidence(release, splits.tree)
    except UnsupportedError:
        return _of_range(weights, "the release is not nested")
    told = splits.tree.informed[splits.tree.parent] & (splits.tree.parent >= 0)
    if (evidence.low[told] == evidence.high[told]).all():
        return _of_tree(replace(splits, shapes=splits.shapes + np.where(told, evidence.low, 0)), weights)
    noisy = NoisyProxies(splits, evidence, posterior._draws.table(0))
    proxies = [noisy.proxy(row) for _, rows in weights.batches(np.arange(len(weights))) for row in rows]
    return _without_beta(
        weights, "Noisy posterior: certified from the law of the counts, not from draws", proxies
    )


def _from_draws(counts: Counts, weights: Weights) -> Floats:
    rows = sparse.csc_array(weights.matrix, dtype=np.float64)
    matrix = sparse.vstack([rows, weights.grid.possible[None].astype(np.float64)], format="csc")
    values = project(counts, matrix)
    values = values[values[:, -1] > 0]
    if len(values) < 2:
        return np.full(len(weights), np.nan)
    shares = values[:, :-1] / values[:, -1:]
    sd = shares.std(axis=0)
    scores = (shares - shares.mean(axis=0)) / np.maximum(sd, 1e-300)
    ratios = np.ones(len(sd))
    for tilt in np.outer([-1, 1], np.geomspace(0.05, 3, 16)).reshape(-1):
        ratios = np.maximum(ratios, 2 * logsumexp(tilt * scores, axis=0, b=1 / len(scores)) / tilt**2)
    return np.asarray(ratios * sd**2)
