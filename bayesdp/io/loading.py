"""`load`, which tells a release from a posterior by the file's first bytes."""

from codecs import BOM_UTF8
from importlib import import_module
from os import PathLike, fspath
from pathlib import Path
from typing import Any

from bayesdp.errors import InputError, naming
from bayesdp.io.files import as_path, read_all
from bayesdp.io.release_file import release_from

_TABLES = {".csv", ".tsv", ".tab", ".txt", ".parquet", ".pq", ".xlsx", ".xls", ".ods"}
_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_READERS = {
    "counts": "bayesdp.io.posterior_file",
    "logistic": "bayesdp.io.logistic_file",
    "tree": "bayesdp.io.tree_file",
    "wide": "bayesdp.io.wide_file",
}


def is_table(path: Path) -> bool:
    """Whether it is named like a table, perhaps a compressed one."""
    return any(suffix.lower() in _TABLES for suffix in path.suffixes[-2:])


def load(path: str | PathLike[str]) -> Any:
    """The `Release` in a JSON file, or the posterior that its `.save` wrote."""
    source = as_path(path)
    with source.open("rb") as file, naming(fspath(path)):
        if (start := file.read(len(_HDF5_SIGNATURE))) != _HDF5_SIGNATURE:
            data = start + read_all(file, source)
            if is_table(source) and not data.removeprefix(BOM_UTF8).lstrip().startswith(b"{"):
                raise InputError(
                    "it seems to be a table, which does not say what noise it has. Read it with "
                    "Release.from_frame(path, mechanism), or with bayesdp fit and --mechanism."
                )
            return release_from(data)
        from bayesdp.io.netcdf import opened

        with opened(source) as contents:
            return import_module(_READERS[contents.kind]).restore(contents)
