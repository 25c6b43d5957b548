"""Labels and tables of numbers, to and from their form in a release file."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from bayesdp.arrays import Floats, PerCell, plain
from bayesdp.errors import InputError, show
from bayesdp.io.labels import KINDS, build_label, is_literal, label_parts

_AS_THEY_ARE = {str, int, bool}


def write_labels(labels: Iterable[Any]) -> list[Any]:
    return [label if type(label) in _AS_THEY_ARE else _write_label(plain(label)) for label in labels]


def _write_label(label: Any) -> Any:
    if is_literal(label):
        return label
    if isinstance(label, tuple):
        return write_labels(label)
    kind, arguments = label_parts(label)
    written = write_labels(arguments)
    return {kind: written[0] if len(written) == 1 else written}


def read_labels(written: Iterable[Any]) -> list[Any]:
    return [label if type(label) in _AS_THEY_ARE else _read_label(label) for label in written]


def _read_label(written: Any) -> Any:
    if is_literal(written):
        return written
    if isinstance(written, list):
        return tuple(read_labels(written))
    if isinstance(written, dict) and len(written) == 1 and written.keys() <= KINDS.keys():
        ((kind, arguments),) = written.items()
        return build_label(kind, *read_labels(arguments if isinstance(arguments, list) else [arguments]))
    raise InputError(
        f"{'null' if written is None else show(written)} is not a label. Give text, a number, true or false, "
        f"or an object with one of the keys {', '.join(KINDS)}."
    )


def write_numbers(given: PerCell, *, mask: bool = False) -> Any:
    """Anything that is not finite becomes null."""
    if isinstance(given, pd.Series):
        index = given.index
        columns = [write_labels(index.get_level_values(level).tolist()) for level in range(index.nlevels)]
        rows = zip(*columns, write_numbers(given.to_numpy(), mask=mask), strict=True)
        return {"by": list(index.names), "rows": list(map(list, rows))}
    values = np.asarray(given, dtype=np.float64)
    if mask:
        return values.astype(bool).tolist()
    whole = (values == np.trunc(values)) & (np.abs(values) < 2**53)
    written = np.where(np.isfinite(values), values.astype(object), np.array(None))
    written[whole] = values[whole].astype(np.int64).astype(object)
    return written.tolist()


def read_numbers(written: Any, *, null: float | None = None, mask: bool = False) -> PerCell:
    """A number, nested lists, numbers keyed by text labels, or labelled rows. `null` is what null means."""
    if not isinstance(written, dict):
        return _read_array(written, null, mask)
    if not any(isinstance(written.get(key), list) for key in ("by", "rows")):
        return _read_keyed(written, null, mask)
    names, rows = written.get("by"), written.get("rows")
    if written.keys() != {"by", "rows"} or not (isinstance(names, list) and isinstance(rows, list)):
        raise InputError(
            f'it has the keys {list(written)}; labelled rows need just the lists "by" and "rows".'
        )
    if not names or not all(isinstance(name, str | None) for name in names):
        raise InputError(f'"by" is {show(names)}; give the name of each column of labels.')
    for place, row in enumerate(rows):
        if not isinstance(row, list) or len(row) != len(names) + 1 or isinstance(row[-1], list):
            raise InputError(
                f"rows[{place}] is {show(row)}; give a label for each of {names}, then a number."
            )
    levels = [
        pd.Index(read_labels(row[level] for row in rows), name=name, tupleize_cols=False)
        for level, name in enumerate(names)
    ]
    index = levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)
    return pd.Series(_read_array([row[-1] for row in rows], null, mask), index=index)


def _read_keyed(written: Any, null: float | None, mask: bool) -> Any:
    if isinstance(written, dict):
        return {label: _read_keyed(inner, null, mask) for label, inner in written.items()}
    if isinstance(written, list):
        raise InputError(f"a label has the list {show(written)}; give one number, or an object of labels.")
    return float(_read_array(written, null, mask))


def _read_array(written: Any, null: float | None, mask: bool) -> Floats:
    try:
        items = np.array(written, dtype=object)
        flat = items.reshape(-1)
    except ValueError:
        items = flat = np.array([[], None], dtype=object)
    # numpy alone would take "12" and true for numbers.
    allowed = ({bool, int} if mask else {int, float}) | (set() if null is None else {type(None)})
    if not set(map(type, flat)) <= allowed:
        place = next(place for place, item in enumerate(flat) if type(item) not in allowed)
        if isinstance(item := flat[place], list):
            raise InputError("its rows differ in length. Give every row one number for each label.")
        where = "".join(f"[{i}]" for i in np.unravel_index(place, items.shape)) if items.ndim else "it"
        wanted = "true or false" if mask else "a number, without quotes" + ", or null" * (null is not None)
        raise InputError(f"{where} is {'null' if item is None else show(item)}; give {wanted}.")
    try:
        values = items.astype(np.float64)
    except OverflowError:
        values = np.array(math.inf)
    if np.isinf(values).any():
        raise InputError("it holds a number too large for a float; give finite numbers.")
    return np.where(np.isnan(values), math.nan if null is None else null, values)
