"""Rows of the 2020 Census redistricting noisy measurement files, and the table that each is about."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from operator import and_
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from bayesdp.arrays import Floats
from bayesdp.errors import InputError, UnsupportedError, naming, show, show_some
from bayesdp.io.rows import as_frame, is_path, parquet_frame
from bayesdp.queries import Condition, col

_RACES = ("white", "black", "aian", "asian", "nhpi", "other")
_QUARTERS = {
    "household": ["household"],
    "institutional": ["correctional", "juvenile", "nursing", "other institutional"],
    "noninstitutional": ["college", "military", "other noninstitutional"],
}
INSTITUTIONAL = {kind: group for group, kinds in _QUARTERS.items() for kind in kinds}
LABELS: dict[str, list[Any]] = {
    "hhgq": list(INSTITUTIONAL),
    "hhinstlevels": list(_QUARTERS),
    "votingage": [False, True],
    "hispanic": [False, True],
    "cenrace": ["+".join(races) for size in range(1, 7) for races in combinations(_RACES, size)],
    "h1": ["vacant", "occupied"],
}
PERSONS, UNITS = ("hhgq", "votingage", "hispanic", "cenrace"), ("h1",)
_ONE_LABEL = {("hhgq", "gqNursingTotal"): "nursing", ("votingage", "nonvoting"): False}
_SIGNS = {"=": "=", "==": "=", "eq": "=", "<=": "<=", "le": "<=", ">=": ">=", "ge": ">="}
_LEVEL = re.compile(r"(US|State|County|Tract|Block_Group|Block)\.parquet", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Row:
    """A noisy table, or with a `sign` a constraint. `values` has an axis for each key."""

    geocode: str
    level: str | None
    name: str
    axes: tuple[str, ...]
    keys: tuple[str, ...]
    only: dict[str, Any]
    values: Floats
    sign: str | None
    variance: float

    @property
    def where(self) -> Condition | None:
        return reduce(and_, (col(name) == label for name, label in self.only.items())) if self.only else None


def query_name(text: str) -> str:
    """One spelling for "hispanic * cenrace_dpq" and "cenrace*hispanic"."""
    return "*".join(sorted(text.lower().removesuffix("_dpq").replace(" ", "").split("*")))


def census_rows(source: Any, prefix: str, *, exact: bool = False, query: str | None = None) -> list[Row]:
    """The rows whose geocode starts with `prefix`, or is it. With a `query`, only that and constraints."""
    rows: dict[tuple[str, str], Row] = {}
    for frame in _frames(source, prefix, exact):
        if lacking := {"geocode", "query_name", "value"}.difference(frame.columns):
            raise InputError(
                f"The columns are {show_some(frame.columns, 20)}, without {min(lacking)!r}. Give the Census "
                "Bureau's noisy measurement files, or a frame of their rows."
            )
        if len(frame) and pd.api.types.infer_dtype(frame["geocode"]) not in ("string", "categorical"):
            raise InputError("The geocodes are not all text. Read them as text, to keep their leading zeros.")
        codes, names = frame["geocode"].astype(str), frame["query_name"].astype(str)
        kept = codes == prefix if exact else codes.str.startswith(prefix)
        if query is not None:
            kept &= names.isin([n for n in names.unique() if n.endswith("_con") or query_name(n) == query])
        for record in frame[kept].to_dict("records"):
            with naming(f"{record['query_name']} of geocode {record['geocode']!r}"):
                row = _row(record)
                if rows.setdefault((row.geocode, row.name), row) is not row:
                    raise InputError("it comes twice. Give each file once, for persons or for housing units.")
    if len({row.axes for row in rows.values()}) > 1:
        raise InputError("The rows are of both persons and housing units. Read one kind at a time.")
    return list(rows.values())


def _frames(source: Any, prefix: str, exact: bool) -> Iterator[pd.DataFrame]:
    if isinstance(source, list | tuple):
        for each in source:
            yield from _frames(each, prefix, exact)
    elif not is_path(source):
        yield as_frame(source)
    else:
        (path := Path(source).expanduser()).stat()
        files = (
            sorted(file for file in path.rglob("*.parquet") if file.is_file()) if path.is_dir() else [path]
        )
        wanted = pc.field("geocode") == prefix if exact else pc.starts_with(pc.field("geocode"), prefix)
        # Files are read one by one, as their columns and integer widths differ.
        for file in files:
            with naming(f"{file}, which should be a noisy measurement file with a text column geocode"):
                frame = parquet_frame(file, filters=wanted, partitioning=None)
            levels = [found[1].lower() for part in file.resolve().parts if (found := _LEVEL.fullmatch(part))]
            yield frame.assign(**{"level": levels[-1]} if levels else {})


def _row(record: dict[str, Any]) -> Row:
    given = {name: value for name, value in record.items() if np.ndim(value) or not pd.isna(value)}
    axes, keys, only = UNITS if "h1" in given else PERSONS, [], {}
    for axis in axes:
        if (spec := given.get(axis, "")) in ("detailed", axis) or (axis, spec) == ("hhgq", "hhinstlevels"):
            keys.append(axis if spec == "detailed" else spec)
        elif (axis, spec) in _ONE_LABEL:
            only[axis] = _ONE_LABEL[axis, spec]
        elif spec != "*":
            raise UnsupportedError(
                f"its {axis} is {show(spec)}. Only the redistricting (P.L. 94-171) files can be read, with "
                f"the columns {', '.join(PERSONS)}, or h1."
            )
    shape = [len(LABELS[key]) for key in keys]
    try:
        values, variance = np.array(given.get("value"), np.float64), float(given.get("variance", 0))
        stated = [size for size in map(int, given.get("query_shape", shape)) if size > 1]
    except (TypeError, ValueError) as error:
        raise InputError(f"its value, query_shape and variance must be numbers ({error}).") from None
    if values.size != math.prod(shape) or stated != shape or not np.isfinite(values).all():
        raise InputError(
            f"it has {np.isfinite(values).sum()} numbers in the shape {stated}, but {keys} need {shape}. "
            "Check the file."
        )
    sign = given.get("sign") or None
    if sign not in _SIGNS if sign else not 0 < variance < math.inf:
        raise InputError(
            f"its sign is {show(sign)} and its variance {variance:g}. A measurement needs a variance above "
            "0, and a constraint one of the signs =, <= and >=."
        )
    place = given["geocode"], given.get("level"), given["query_name"]
    return Row(*place, axes, tuple(keys), only, values.reshape(shape), _SIGNS.get(sign or ""), variance)
