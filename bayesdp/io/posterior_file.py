"""A posterior of counts in a file. It holds the draws themselves, as seeds would not outlive an engine."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from functools import partial
from os import PathLike
from typing import Any, get_args

import numpy as np
import pandas as pd
from scipy import sparse

from bayesdp import priors
from bayesdp.arrays import Array, Ints, align, flat_index
from bayesdp.errors import InputError, TooLargeError, naming
from bayesdp.grid import Axis, Grid
from bayesdp.inference.fitting import fit
from bayesdp.io import netcdf
from bayesdp.io.files import as_path
from bayesdp.posterior import About, Draws, Posterior
from bayesdp.queries.base import ListedCounts
from bayesdp.replicas import Replicas

_PRIORS = ("Beta", "Dirichlet", "DirichletTree", "LogLinear")


@dataclass(frozen=True, eq=False)
class _StoredDraws:
    grid: Grid
    # Each is (cells, draws).
    arrays: Mapping[str, Array]

    def counts(self, about: str) -> ListedCounts:
        return ListedCounts(self.grid, self.arrays[about].T)

    def replicas(self, about: About) -> tuple[ListedCounts, ListedCounts, ListedCounts] | None:
        if f"{about}_prior" not in self.arrays:
            return None
        return self.counts(f"{about}_first"), self.counts(f"{about}_second"), self.counts(f"{about}_prior")

    def table(self, draw: int) -> Ints:
        return self.arrays["dataset"][:, draw]


def save(posterior: Posterior, path: str | PathLike[str]) -> None:
    target, release = as_path(path), posterior.release
    grid = release.grid
    with naming(f"Cannot save {target}"):
        if grid.size * posterior.draws > netcdf.MAX_VALUES:
            raise TooLargeError(
                f"it has {posterior.draws:,} draws of {grid.size:,} cells, and the limit is "
                f"{netcdf.MAX_VALUES:,} values. Fit with draws={netcdf.MAX_VALUES // grid.size // 4 * 4} or "
                "fewer, or keep just the answers that you need, from .to_arviz(queries)."
            )
        header = {
            "method": posterior.method,
            "chains": posterior.chains,
            "prior": written_prior(posterior.prior, grid),
            "prior_text": posterior._prior_text,
            "conjugate": written_prior(posterior.conjugate, grid),
            "cells": _layout(grid),
        }
        unmerged = release.with_observations(release.observations)
        netcdf.write(
            target, "counts", unmerged, posterior.diagnostics, header, _variables(posterior._draws, grid)
        )


def _variables(draws: Draws, grid: Grid) -> Iterator[netcdf.Variable]:
    cells = sparse.eye_array(grid.size, dtype=np.int64, format="csc")
    for about in get_args(About):
        yield netcdf.Variable(about, ("cell", "draw"), draws.counts(about).project(cells).T)
        for name, counts in zip(Replicas._fields, draws.replicas(about) or (), strict=False):
            yield netcdf.Variable(f"{about}_{name}", ("cell", "replica"), counts.project(cells).T)


def _layout(grid: Grid) -> dict[str, Any]:
    """What each cell stood for, so that a change in how attributes are binned cannot go unnoticed."""
    return {"shape": list(grid.shape), "bins": bins_of(grid.axes)}


def bins_of(axes: Mapping[str, Axis]) -> dict[str, Any]:
    binned = {name: axis for name, axis in axes.items() if axis.edges is not None}
    return {name: [np.asarray(each).tolist() for each in (a.edges, a.points)] for name, a in binned.items()}


def written_prior(prior: Any, grid: Grid) -> dict[str, Any] | None:
    if prior is None:
        return None
    written = {field.name: getattr(prior, field.name) for field in fields(prior)}
    if isinstance(prior, priors.Beta):  # a label need not be a JSON value
        written["success"] = int(prior.successes(grid).argmax())
    elif isinstance(written.get("alpha"), pd.Series):
        written |= {"alpha": align("alpha", prior.alpha, grid.labels, spread=True).ravel(), "labelled": True}
    return {"kind": type(prior).__name__, **written}


def read_prior(written: dict[str, Any] | None, grid: Grid) -> Any:
    if written is None:
        return None
    if (name := written.pop("kind")) not in _PRIORS:
        raise ValueError(f"unknown prior {name}")
    kind = getattr(priors, name)
    if written.pop("labelled", False):
        written["alpha"] = pd.Series(written["alpha"], flat_index(grid.labels))
    if kind is priors.Beta:
        written["success"] = max(grid.labels, key=len).tolist()[written["success"]]
    return kind(**written)


def restore(contents: netcdf.Contents) -> Posterior:
    _, release, diagnostics, header, arrays = contents
    if (
        _layout(release.grid) != header["cells"]
        and _layout((release := release.merged()).grid) != header["cells"]
    ):
        raise InputError("its draws are of other cells than its release has. Fit the release again.")
    grid = release.grid
    if any(arrays[about].shape != (grid.size, diagnostics.draws) for about in get_args(About)):
        raise ValueError("the draws have the wrong shape")
    # Whole numbers were stored in their smallest type, in which sums would overflow.
    tables = {name: a.astype(np.int64) if a.dtype.kind in "iu" else a for name, a in arrays.items()}
    prior = read_prior(header["prior"], grid)
    return Posterior(
        release,
        prior,
        header["method"],
        diagnostics,
        read_prior(header["conjugate"], grid),
        header["prior_text"],
        _StoredDraws(grid, tables),
        partial(fit, prior=prior, draws=diagnostics.draws, seed=0),
        header["chains"],
    )
