"""The netCDF-4 file that holds any posterior: its release, a JSON header, and arrays of numbers."""

import io
import json
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import h5netcdf
import numpy as np

from bayesdp.arrays import Array
from bayesdp.errors import InputError, TooLargeError
from bayesdp.io.files import replace_file
from bayesdp.io.release_file import release_bytes, release_from
from bayesdp.posterior import Diagnostics
from bayesdp.release import Release

FORMAT, VERSION = "bayesdp posterior", 1
# In any one array: a gigabyte of floats.
MAX_VALUES = 2**27


class Variable(NamedTuple):
    name: str
    dimensions: tuple[str, ...]
    values: Array


class Contents(NamedTuple):
    kind: str
    release: Release
    diagnostics: Diagnostics
    header: dict[str, Any]
    arrays: dict[str, Array]


def write(
    path: Path,
    kind: str,
    release: Release,
    diagnostics: Diagnostics,
    header: dict[str, Any],
    variables: Iterable[Variable],
) -> None:
    text = Variable("release", ("release_byte",), np.frombuffer(release_bytes(release), np.uint8))
    with io.BytesIO() as buffer:
        with h5netcdf.File(buffer, "w") as file:
            file.attrs.update(format=FORMAT, version=VERSION, kind=kind)
            for name, fields in (("diagnostics", asdict(diagnostics)), ("header", header)):
                file.attrs[name] = json.dumps(fields, default=lambda value: value.tolist())
            _add(file, text)
            for variable in variables:
                _add(file, variable)
        replace_file(path, buffer.getvalue())


def _add(file: Any, variable: Variable) -> None:
    name, dimensions, values = variable
    for dimension, length in zip(dimensions, values.shape, strict=True):
        if dimension not in file.dimensions:
            file.dimensions[dimension] = length
    options: dict[str, Any] = {"fletcher32": True}
    if values.dtype.kind in "iu":  # random floats do not compress
        values = values.astype(np.result_type(*map(np.min_scalar_type, (values.min(), values.max()))))
        options |= {"compression": "gzip", "compression_opts": 1, "shuffle": True}
    file.create_variable(name, dimensions, data=values, **options)


@contextmanager
def opened(path: Path) -> Iterator[Contents]:
    """Whatever goes wrong inside the block is put down to the file."""
    try:
        with path.open("rb") as stream, h5netcdf.File(stream, "r") as file:
            if file.attrs.get("format") != FORMAT:
                raise InputError(
                    "it is a netCDF or HDF5 file, but not a posterior. Give one that .save wrote."
                )
            if (version := file.attrs["version"]) > VERSION:
                raise InputError(
                    f"its format is version {version}, and this bayesdp reads {VERSION}. Upgrade it."
                )
            if any(math.prod(variable.shape) > MAX_VALUES for variable in file.variables.values()):
                raise TooLargeError(
                    f"it has an array of more than {MAX_VALUES:,} values, which is the limit."
                )
            arrays = {name: np.asarray(variable[...]) for name, variable in file.variables.items()}
            kind, fields, header = (file.attrs[name] for name in ("kind", "diagnostics", "header"))
        stated: dict[str, Any] = {
            key: tuple(v) if isinstance(v, list) else v for key, v in json.loads(fields).items()
        }
        release = release_from(arrays.pop("release").tobytes())
        yield Contents(kind, release, Diagnostics(**stated), json.loads(header), arrays)
    except InputError:
        raise
    except (OSError, RuntimeError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"it is damaged or cut short ({error!r}). Copy it or save it again.") from None
