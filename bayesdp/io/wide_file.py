"""A wide posterior in a file, which holds the records of every draw."""

from collections.abc import Iterator, Mapping
from functools import partial
from os import PathLike
from typing import Any

import numpy as np

from bayesdp.arrays import Array
from bayesdp.errors import InputError, naming
from bayesdp.inference.fitting import fit
from bayesdp.inference.wide.posterior import WidePosterior
from bayesdp.inference.wide.regions import Regions
from bayesdp.inference.wide.store import Block, DataSets, WideDraws
from bayesdp.io import netcdf
from bayesdp.io.files import as_path
from bayesdp.io.posterior_file import bins_of, read_prior, written_prior
from bayesdp.replicas import Replicas

_SETS = ("dataset", *Replicas._fields)


def save(posterior: WidePosterior, path: str | PathLike[str]) -> None:
    target, draws = as_path(path), posterior._draws
    sets = dict(zip(_SETS, (draws.data, *draws.make_replicas()), strict=True))
    header = {
        "method": posterior.method,
        "prior": written_prior(posterior.prior, draws.regions.part(())),
        "prior_text": posterior._prior_text,
        "values": _layout(draws.regions),
        "blocks": {name: len(each.blocks) for name, each in sets.items()},
        "key": draws.data.key,
    }
    with naming(f"Cannot save {target}"):
        netcdf.write(target, "wide", posterior.release, posterior.diagnostics, header, _variables(sets))


def _variables(sets: Mapping[str, DataSets]) -> Iterator[netcdf.Variable]:
    for name, data in sets.items():
        for index, (columns, weights, bounds) in enumerate(data.blocks):
            own = f"{name}_{index}"
            yield netcdf.Variable(f"{own}_columns", ("attribute", f"{own}_row"), columns)
            yield netcdf.Variable(f"{own}_weights", (f"{own}_row",), weights)
            yield netcdf.Variable(f"{own}_bounds", (f"{own}_bound",), bounds)


def _layout(regions: Regions) -> dict[str, Any]:
    """What each column's numbers stood for."""
    axes = {each.name: each.values for each in regions.attributes}
    return {"shape": [len(axis.values) for axis in axes.values()], "bins": bins_of(axes)}


def _block(arrays: Mapping[str, Array], own: str, shape: list[int]) -> Block:
    """Compiled code trusts these numbers, so they are checked first."""
    columns, weights, bounds = (arrays[f"{own}_{field}"] for field in Block._fields)
    unsigned = all(each.dtype.kind == "u" for each in (columns, weights, bounds))
    bounds = bounds.astype(np.int64)
    if not (
        unsigned
        and columns.shape == (len(shape), *weights.shape) == (len(shape), bounds[-1])
        and (np.diff(bounds, prepend=0) >= 0).all()
        and (columns.max(axis=1, initial=0) < shape).all()
    ):
        raise ValueError("the records are not of its domain")
    return Block(columns, weights, bounds)


def restore(contents: netcdf.Contents) -> WidePosterior:
    _, release, diagnostics, header, arrays = contents
    regions = Regions(release)
    if (layout := _layout(regions)) != header["values"]:
        raise InputError("its draws are of other cells than its release has. Fit the release again.")
    data, *replicas = (
        DataSets(
            release.domain.names,
            [_block(arrays, f"{name}_{index}", layout["shape"]) for index in range(header["blocks"][name])],
            header["key"],
        )
        for name in _SETS
    )
    if data.draws != diagnostics.draws:
        raise ValueError("the draws have the wrong shape")
    prior, draws = read_prior(header["prior"], regions.part(())), WideDraws(regions, data, replicas.copy)
    refit = partial(fit, prior=prior, draws=diagnostics.draws, seed=0)
    return WidePosterior(
        release, prior, header["method"], diagnostics, None, header["prior_text"], draws, refit
    )
