"""The table of whole counts under which a release is likeliest, with no prior."""

import math
from concurrent.futures import Executor
from typing import Any

from bayesdp.errors import InputError, UnsupportedError, positive, show
from bayesdp.inference import prefixes
from bayesdp.inference.arguments import checked_executor
from bayesdp.release import Release


def most_likely(release: Release, *, effort: float = 1.0, executor: Executor | None = None) -> Any:
    """The maximum-likelihood table: an `xarray.DataArray` of whole counts, none below 0.

    Many tables are often equally likely. The choice goes to the least squared error, then the fewest records,
    and then the most even spread (greatest entropy), rounded. It is one table with no uncertainty: for
    estimates and intervals, use `fit`.

    `.attrs["shortfall"]` is the most nats by which another table could be likelier. It is usually 0, but not
    if a search for whole counts ran out of `effort`, or if sums have fractional weights. It is NaN if
    the likelihood is not concave (a ratio, a choice or quantile, folded or bounded noise, or randomised
    response on three or more categories), when the table comes from a local search.

    Nested counts with plain Laplace noise are solved exactly by a dynamic programme, in near-linear time. An
    `executor` solves its subtrees, with the same result. For a tree from `Curator.prefixes`, the result is a
    `LeafCounts`, which has `.to_frame()` and `.synthetic()`.
    """
    if not isinstance(release, Release):
        raise InputError(f"most_likely got {show(release)}; give a Release(domain, observations).")
    effort, executor = positive("effort", effort), checked_executor(executor)
    if prefixes.suits(release):
        from bayesdp.inference.prefixes.likeliest import likeliest_leaves

        return likeliest_leaves(release, executor)
    import xarray as xr  # this, numba and scipy.optimize are slow to load

    from bayesdp.inference.likeliest.laplace import nested_table

    if any(m.matrix is None for m in release.measurements):
        raise UnsupportedError("most_likely takes counts and sums, and not gradients. Use fit_logistic.")
    grid, shortfall = release.grid, 0.0
    if found := nested_table(release, executor):
        table, log_likelihood = found
    else:
        from bayesdp.inference.likeliest.search import searched_table

        table, shortfall = searched_table(release, effort)
        log_likelihood = release.log_likelihood(table.reshape(grid.shape))
    if log_likelihood == -math.inf:
        raise UnsupportedError(
            "most_likely found no table that could give these results exactly. Check the exact ones; "
            "if they are rounded, say so with .round()."
        )
    attrs = {"log_likelihood": log_likelihood, "shortfall": shortfall}
    coords = {labels.name: labels for labels in grid.labels}
    return xr.DataArray(table.reshape(grid.shape), coords, list(coords), "count", attrs)
