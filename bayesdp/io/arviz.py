"""Draws in the form that ArviZ reads: an InferenceData for its versions 0.x, and a DataTree from 1.0."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayesdp.answer import Answer
from bayesdp.arrays import Array
from bayesdp.axis import Axis
from bayesdp.errors import InputError, UnsupportedError, show
from bayesdp.inference import prefixes
from bayesdp.inference.wide.parts import attributes_of
from bayesdp.inference.wide.posterior import WidePosterior
from bayesdp.posterior import About, Diagnostics, Posterior
from bayesdp.predictive import Rerun
from bayesdp.queries import Column, Histogram, Query, col

try:
    import arviz
except OSError as error:
    raise UnsupportedError(
        f"ArviZ 0.x writes to its cache folder as it loads, and could not ({error}). "
        "Set XDG_CACHE_HOME to a folder that can be written."
    ) from None


def _default_queries(posterior: Posterior) -> dict[str, Query]:
    """The whole table; or of a wide one, each attribute's counts. Binned attributes come in their bins."""
    release = posterior.release
    if prefixes.suits(release):
        return {"counts": Histogram(*release.domain.names)}
    if not isinstance(posterior, WidePosterior):
        return {"counts": Histogram(*(_key(*each) for each in release.grid.axes.items()))}
    return {f"{each.name}_counts": Histogram(_key(each.name, each.values)) for each in attributes_of(release)}


def _key(name: str, axis: Axis) -> Column:
    return col(name).cut(axis.edges) if axis.edges else col(name)


def to_arviz(posterior: Posterior, queries: Mapping[str, Query] | None, about: About) -> Any:
    if queries is None:
        queries = _default_queries(posterior)
    if not isinstance(queries, Mapping) or not queries:
        raise InputError(f"to_arviz got {show(queries)}; name each query: {{'total': Count()}}.")
    answers = {name: posterior.ask(query, about) for name, query in queries.items()}
    return answers_to_arviz(answers, posterior.diagnostics, posterior.predictive_check().reruns)


def answers_to_arviz(
    answers: Mapping[str, Answer], diagnostics: Diagnostics | None = None, reruns: Sequence[Rerun] = ()
) -> Any:
    """Answers that share their draws, as the group `posterior`; `diagnostics` adds `sample_stats`."""
    first = next(iter(answers.values()))
    steps = {"chain": np.arange(first.chains), "draw": np.arange(len(first.draws) // first.chains)}

    def by_chain(draws: Array) -> Array:
        return draws.reshape(first.chains, -1, *draws.shape[1:])

    coords: dict[str, pd.Index] = {}
    variables = {}
    for name, answer in answers.items():
        dims = []
        for axis in answer.axes:
            labels = axis.astype(str) if isinstance(axis, pd.IntervalIndex | pd.PeriodIndex) else axis
            taken = axis.name in (*answers, *steps) or not coords.get(axis.name, labels).equals(labels)
            dims.append(f"{name}_{axis.name}" if taken else axis.name)
            coords[dims[-1]] = labels
        # ArviZ's statistics take numbers, not truth values.
        variables[name] = ([*steps, *dims], 1 * by_chain(answer.draws))
    groups = {"posterior": xr.Dataset(variables, steps | {k: v.to_numpy() for k, v in coords.items()})}
    if diagnostics is not None:
        diverging = np.isin(np.arange(len(first.draws)), diagnostics.diverging)
        groups["sample_stats"] = xr.Dataset({"diverging": (list(steps), by_chain(diverging))}, steps)
    if reruns:
        named = [(f"observation_{each.number}", f"entry_{each.number}", each) for each in reruns]
        entries = {dim: each.labels.to_flat_index().map(str).to_numpy() for _, dim, each in named}
        groups["observed_data"] = xr.Dataset({name: (dim, each.result) for name, dim, each in named}, entries)
        groups["posterior_predictive"] = xr.Dataset(
            {name: ([*steps, dim], by_chain(each.results)) for name, dim, each in named}, steps | entries
        )
    tree = xr.DataTree.from_dict(groups)
    return arviz.InferenceData.from_datatree(tree) if arviz.__version__.startswith("0.") else tree
