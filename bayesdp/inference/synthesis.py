"""Synthetic records, from the likeliest data set or from a draw of the posterior."""

from concurrent.futures import Executor

import numpy as np
import pandas as pd

from bayesdp.errors import InputError, show
from bayesdp.inference import prefixes
from bayesdp.inference.arguments import checked_executor
from bayesdp.inference.choosing import is_listed
from bayesdp.inference.fitting import fit
from bayesdp.inference.maximum_likelihood import most_likely
from bayesdp.inference.prefixes.posterior import TreePosterior
from bayesdp.posterior import Posterior
from bayesdp.release import Release
from bayesdp.synthetic import synthetic_frame


def synthesize(
    source: Release | Posterior,
    *,
    draw: int | None = None,
    seed: int | None = None,
    partial: bool = False,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """A row for each record: of a release's `most_likely` data set, or of one `draw` of a posterior.

    A tree's data set is the likeliest of those with the least-squares number of records, since empty leaves
    would add their noise. From a tree of strings it gives only those that the release confirms. `partial`
    adds the other records, as prefixes. `seed` fixes where in their boxes a release's points lie. A domain
    too large to list has no likeliest table, so its release gives a posterior draw, which `seed` fixes. It
    costs no privacy.
    """
    if not isinstance(source, Release | Posterior):
        raise InputError(f"synthesize got {show(source)}; give a Release, or a posterior from fit.")
    release = source if isinstance(source, Release) else source.release
    if partial and not prefixes.suits(release):
        raise InputError("partial= is for a tree of strings, and this release has none. Leave it out.")
    if isinstance(source, Posterior):
        if seed is not None or executor is not None:
            raise InputError("a posterior's records are fixed by draw=. Give seed= to fit, and no executor=.")
        if isinstance(source, TreePosterior):
            return source.synthetic(draw or 0, partial=partial)
        return source.synthetic(draw or 0)
    if draw is not None:
        raise InputError(f"draw is {show(draw)}, but a release has no draws. Give synthesize(fit(release)).")
    if prefixes.suits(release):
        from bayesdp.inference.prefixes.likeliest import likeliest_records  # numba is slow to load

        return likeliest_records(release, seed, partial, checked_executor(executor))
    if not is_listed(release):
        return fit(release, draws=1, seed=seed).synthetic()
    best = most_likely(release, executor=executor)
    return synthetic_frame(release.grid, np.ravel(best))
