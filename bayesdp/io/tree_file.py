"""A tree's posterior in a file. Its draws are too many to list, so the file says how to make them again."""

import warnings
import zlib
from functools import partial
from os import PathLike

from bayesdp.errors import FitWarning, naming
from bayesdp.inference.fitting import fit
from bayesdp.io import netcdf
from bayesdp.io.files import as_path
from bayesdp.posterior import Posterior


def save(posterior: Posterior, path: str | PathLike[str]) -> None:
    target, refit = as_path(path), posterior._refit
    assert isinstance(refit, partial)
    header = {"seed": refit.keywords["seed"], "first_draw": _checksum(posterior)}
    with naming(f"Cannot save {target}"):
        netcdf.write(target, "tree", posterior.release, posterior.diagnostics, header, ())


def restore(contents: netcdf.Contents) -> Posterior:
    posterior = fit(contents.release, draws=contents.diagnostics.draws, seed=contents.header["seed"])
    if _checksum(posterior) != contents.header["first_draw"]:
        warnings.warn(
            "This posterior was saved by another version of bayesdp or its libraries, and has been fitted "
            "afresh. Its answers will differ from the saved one's.",
            FitWarning,
            stacklevel=3,
        )
    return posterior


def _checksum(posterior: Posterior) -> int:
    return zlib.crc32(posterior._draws.table(0).astype("<i8").tobytes())
