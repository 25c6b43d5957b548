"""`fit`: checks its arguments, runs the engine that suits the release, and reports what looks wrong."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np

from bayesdp.errors import FitWarning, InputError, UnsupportedError, show
from bayesdp.inference import prefixes
from bayesdp.inference.arguments import checked_draws, checked_seed, seeds_for
from bayesdp.inference.choosing import run
from bayesdp.posterior import Posterior
from bayesdp.priors import Beta, LogLinear, Prior
from bayesdp.queries import RecordQuery
from bayesdp.release import Release


def fit(
    release: Release,
    *,
    prior: Prior | LogLinear | None = None,
    draws: int = 4000,
    seed: int | np.random.Generator | None = None,
) -> Posterior:
    """The posterior of the data set, and of its population, given a release.

    With no `prior`, one is learned from the release. The same `seed` gives the same draws on any number of
    threads, and independent ones for another release.
    """
    posterior, cautions = quiet_fit(release, prior, draws, seed)
    for warning in cautions:
        warnings.warn(warning, stacklevel=2)
    return posterior


def quiet_fit(
    release: Release, prior: Prior | LogLinear | None, draws: int, seed: int | np.random.Generator | None
) -> tuple[Posterior, list[FitWarning]]:
    if not isinstance(release, Release):
        raise InputError(f"fit got {show(release)}; give a Release(domain, observations).")
    if not isinstance(prior, Prior | LogLinear | None):
        raise InputError(
            f"prior is {show(prior)}; give Dirichlet(alpha), Beta(a, b), DirichletTree, LogLinear or None."
        )
    release = release if prefixes.suits(release) else _of_counts(release)
    if release.omitted and not release.observations:
        raise UnsupportedError(_omissions(release))
    draws, seed = checked_draws(draws), checked_seed(seed)
    if isinstance(prior, Beta):
        prior = prior.named(release.grid)

    kind, release, result = run(release, prior, draws, seeds_for(release, seed))
    cautions = [FitWarning(_omissions(release))] * bool(release.omitted) + result.warnings
    diagnostics = replace(result.diagnostics, warnings=tuple(map(str, cautions)))
    refit = partial(fit, prior=prior, draws=draws, seed=seed)
    return kind(
        release,
        prior,
        result.method,
        diagnostics,
        result.conjugate,
        result.prior_text,
        result.draws,
        refit,
        result.chains,
    ), cautions


def _of_counts(release: Release) -> Release:
    """The release with its gradients, moments and coefficients listed as omitted."""
    kept = [each for each in release.observations if not isinstance(each.query, RecordQuery)]
    if len(kept) == len(release.observations):
        return release
    others = {
        type(each.query).__name__ for each in release.observations if isinstance(each.query, RecordQuery)
    }
    omitted = f"the {', '.join(sorted(others))} results, which are for fit_logistic"
    return release.with_observations(kept, omitted)


def _omissions(release: Release) -> str:
    return (
        f"fit cannot use {'; '.join(release.omitted)}: it has no likelihood on a table of counts. To have a "
        "quantile or CDF used, measure it over stated candidates=, or bins such as col(name).cut(edges)."
    )
