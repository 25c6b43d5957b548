"""A release from a frame or a file with one row for each cell."""

import os
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import fields, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesdp.arrays import Bools, describe_entry, flat_index
from bayesdp.domain import Domain, as_domain
from bayesdp.errors import InputError, TooLargeError, naming, show, show_some
from bayesdp.io.delimited import CROSSTAB
from bayesdp.io.frame_cells import Cells, cells_in, row_at_fault
from bayesdp.io.frame_domain import dates_of, filled, implied_domain, in_order, refuse_gaps_in_dates
from bayesdp.io.frame_layout import refuse_crosstab, refuse_margins
from bayesdp.io.frame_parameters import PARAMETERS, parameter_columns, refuse_row_order, with_parameters
from bayesdp.io.rows import Coded, Rows, is_path, read_rows
from bayesdp.io.spelling import Spelling
from bayesdp.mechanisms import Additive, Mechanism
from bayesdp.mechanisms.steps import Round
from bayesdp.observation import Observation
from bayesdp.queries import Histogram, Membership, col
from bayesdp.release import Release

# Every pair is compared, to find the groupings.
MAX_LABEL_COLUMNS = 200
MEANINGS = ("suppressed", "unmeasured", "impossible")
_SPELLING = ("encoding", "decimal", "date_format", "na_values")
_SHAPING = ("occurring", "groupings", "ordered", "fill")
_OBSERVED = tuple(
    each.name for each in fields(Observation) if each.name not in ("query", "mechanism", "result")
)


def release_from_frame(
    source: Any,
    mechanism: Mechanism,
    value: str,
    domain: Domain | None,
    absent: str | None,
    n: int | tuple[int, int] | None,
    keywords: dict[str, Any],
) -> Release:
    """docs/files.md describes the keywords."""
    known = ("labels", *_SHAPING, *PARAMETERS, *_SPELLING, *_OBSERVED)
    if unknown := [name for name in keywords if name not in known]:
        raise InputError(f"from_frame got {unknown[0]}=; give one of: {', '.join(known)}.")
    if not isinstance(mechanism, Mechanism):
        raise InputError(
            f"from_frame got the mechanism {show(mechanism)}; give one such as Laplace(scale=2)."
        )
    if not isinstance(value, str | int):
        raise InputError(f"value is {show(value)}; give the name of one column. {CROSSTAB}")
    if absent not in (None, *MEANINGS):
        raise InputError(f"absent is {show(absent)}; give one of {MEANINGS}.")
    if absent == "unmeasured" and "measured" in keywords:
        raise InputError("Both absent='unmeasured' and measured= say what was measured. Give one.")
    given = {name: setting for name, setting in keywords.items() if setting is not None}
    spelling = Spelling(**{name: given[name] for name in _SPELLING if name in given})
    with naming(os.fspath(source)) if is_path(source) else nullcontext():
        rows = read_rows(source, [value], spelling)
        return _release(rows, mechanism, value, domain, absent, n, given)


def _release(
    rows: Rows,
    mechanism: Mechanism,
    value: str,
    domain: Domain | None,
    absent: str | None,
    n: int | tuple[int, int] | None,
    given: dict[str, Any],
) -> Release:
    value = rows.find("value", value, advice=CROSSTAB)
    mechanism, parameters = parameter_columns(rows, mechanism, given)
    whole = isinstance(mechanism, Additive) and (
        mechanism.discrete or any(isinstance(step, Round) for step in mechanism.steps)
    )
    values = replace(rows, spelling=replace(rows.spelling, whole=whole)).numbers(value)
    columns = _label_columns(rows, [value, *parameters.values()], given.get("labels"), domain)
    if domain is None:
        if not len(values):
            raise InputError("there are no rows to take labels from. Give some, or domain=.")
        if "labels" not in given:
            refuse_crosstab(columns, value, values, _shaped(rows, given))
        refuse_margins(rows, columns, values, absent in ("suppressed", "unmeasured") or mechanism.suppresses)
        domain, keys = _domain_of(rows, columns, absent, given)
        if absent == "suppressed" or (absent is None and (mechanism.suppresses or "threshold" in parameters)):
            refuse_gaps_in_dates(keys)
        cells = Cells.of(rows, keys)
    else:
        if shaping := [name for name in _SHAPING if name in given]:
            raise InputError(f"Both domain= and {shaping[0]}= say what the cells are. Give one.")
        cells = cells_in(domain, rows, columns)
    query = Histogram(*(str(axis.name) for axis in cells.axes))
    for parameter in (*mechanism.per_cell, given.get("measured")):
        refuse_row_order(parameter, rows, value, cells)
    mechanism = with_parameters(mechanism, rows, parameters, cells, absent)
    if absent == "suppressed" and not mechanism.suppresses:
        raise InputError(f"absent='suppressed' needs the threshold. State it: {mechanism}.keep_at_least(t).")

    result, observed = cells.laid_out(values), {name: given[name] for name in _OBSERVED if name in given}
    # Under a threshold an empty cell was suppressed. Otherwise it is as good as an absent row.
    present = cells.present if mechanism.suppresses else ~np.isnan(result.reshape(-1))
    if (missing := ~present & cells.needed).any():
        if absent is None and not (cells.present[missing].all() and "measured" in observed):
            raise InputError(_unexplained(rows, value, cells, missing))
        if absent == "unmeasured":
            observed["measured"] = present.reshape(result.shape)
        if absent == "impossible":
            labels = flat_index(cells.axes)[missing].to_frame().itertuples(index=False, name=None)
            domain = domain.exclude(Membership(tuple(col(axis.name) for axis in cells.axes), tuple(labels)))
    try:
        return Release(domain, [Observation(query, mechanism, result=result, **observed)], n)
    except InputError as error:
        raise type(error)(f"{row_at_fault(rows, cells, str(error))}{error}") from None


def _names(rows: Rows, keyword: str, given: Any) -> list[Any]:
    names = [rows.find(keyword, name) for name in (given if isinstance(given, list | tuple) else [given])]
    return list(dict.fromkeys(names))


def _shaped(rows: Rows, given: dict[str, Any]) -> list[Any]:
    """The columns that a keyword treats as labels."""
    groupings = given.get("groupings")
    names = [rows.name(name) for name in groupings] if isinstance(groupings, Mapping) else []
    keywords = ("occurring", "ordered", "fill")
    return names + [name for keyword in keywords for name in _names(rows, keyword, given.get(keyword, ()))]


def _label_columns(rows: Rows, others: list[Any], labels: Any, domain: Domain | None) -> dict[str, Coded]:
    names = list(rows.columns) if labels is None else _names(rows, "labels", labels)
    if not (names := [name for name in names if name not in others]):
        raise InputError(f"the columns are {show_some(rows.columns, 20)}; add one of labels.")
    if len(names) > MAX_LABEL_COLUMNS:
        raise TooLargeError(
            f"it has {len(names):,} columns of labels; the limit is {MAX_LABEL_COLUMNS}. Name those that you "
            f"need with labels=. {CROSSTAB}"
        )
    if domain is None:
        return {name: rows.labels(name) for name in names}
    domain = as_domain(domain)
    spelt, columns = {rows.name(known): known for known in (*domain.names, *domain.groupings)}, {}
    for name in names:
        own = name if name in domain else spelt.get(name, name)
        index = getattr(domain[own], "index", None)
        textual = isinstance(index, pd.Index) and index.inferred_type == "string"
        columns[own] = rows.labels(name, as_text=textual)
    return columns


def _domain_of(
    rows: Rows, columns: dict[str, Coded], absent: str | None, given: dict[str, Any]
) -> tuple[Domain, dict[str, Coded]]:
    among = replace(rows, columns=columns)
    # Suppressed days are judged by their neighbours, so dates need their order even as text.
    timed = [
        name
        for name, each in columns.items()
        if absent == "suppressed" and each.labels.inferred_type == "string" and dates_of(each) is not None
    ]
    for name in [*timed, *_names(among, "ordered", given.get("ordered", ()))]:
        columns[name] = in_order(columns[name])
    for name in _names(among, "fill", given.get("fill", ())):
        columns[name] = filled(name, columns[name])
    if (groupings := given.get("groupings")) is not None:
        if not isinstance(groupings, Mapping):
            raise InputError(f"groupings is {show(groupings)}; give a dict such as {{'county': 'block'}}.")
        groupings = {among.find("groupings", name): rows.name(of) or of for name, of in groupings.items()}
    occurring = _names(among, "occurring", given.get("occurring", ()))
    return implied_domain(columns, occurring, groupings, absent)


def _unexplained(rows: Rows, value: str, cells: Cells, missing: Bools) -> str:
    if (empty := missing[cells.places]).any():
        return (
            f"{rows.place(value, int(empty.argmax()))} has no result. If it was suppressed, state the "
            "threshold with .keep_at_least(t); if not, give absent='unmeasured' or absent='impossible'."
        )
    return (
        f"there is no row{describe_entry(cells.axes, int(missing.argmax()))} ({missing.sum():,} in all). "
        f"Say why, with absent= one of {MEANINGS}. If a column is not a label, leave it out with labels=."
    )
