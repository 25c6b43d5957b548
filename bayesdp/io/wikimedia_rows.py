"""The rows of Wikimedia's daily files, or of an extract from them, in one layout."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesdp.errors import InputError, naming, show, show_some
from bayesdp.io.delimited import split
from bayesdp.io.rows import Rows, file_text, is_path, read_rows
from bayesdp.io.spelling import Spelling

_DAILY_NAME = re.compile(r"(\d{4})-(\d\d?)-(\d\d?)\.[ct]sv(\.\w+)?$", re.IGNORECASE)
_DAILY_COLUMNS = ("country_name", "country_code", "project", "page_id", "page_title", "item_id", "count")
VALUES = ("count", "views", "pageviews", "gbc", "private_count", "noisy_views")
# The headings under which extracts give each column.
_HEADINGS = {
    "date": ("date", "day"),
    "country": ("country_code", "iso2", "country"),
    "project": ("project",),
    "page_id": ("page_id",),
    "title": ("page_title", "title", "page_name", "page"),
    "item": ("item_id", "wikidata_id", "qid"),
}


@dataclass(frozen=True, eq=False)
class Part:
    """One file or frame. `rows` has the columns of _HEADINGS and `count`; `place` takes their index."""

    rows: pd.DataFrame
    place: Callable[[int], str]
    # The day, if this is the whole of one.
    day: pd.Timestamp | None


def parts(source: Any, values: Sequence[str], spelling: Spelling) -> Iterator[Part]:
    for each in source if isinstance(source, list | tuple) else [source]:
        if is_path(each) and (folder := Path(each).expanduser()).is_dir():
            if not (files := sorted(path for path in folder.rglob("*") if _DAILY_NAME.search(path.name))):
                raise InputError(f"{folder} has no daily files. They are named like 2024-01-31.tsv.")
            yield from parts(files, values, spelling)
        else:
            with naming(each) if is_path(each) else nullcontext():
                part = _part(each, values, spelling)
            yield part


def _part(source: Any, values: Sequence[str], spelling: Spelling) -> Part:
    named = _DAILY_NAME.search(Path(source).name) if is_path(source) else None
    day = pd.to_datetime("-".join(named.groups()[:3]), format="%Y-%m-%d", errors="coerce") if named else None
    if day is pd.NaT:
        raise InputError("its name is not a date. Name a daily file like 2024-01-31.tsv.")
    rows = _daily_rows(Path(source).expanduser(), spelling) if named else read_rows(source, values, spelling)
    found = {key: next(filter(None, map(rows.name, names)), None) for key, names in _HEADINGS.items()}
    value = next(filter(None, map(rows.name, ["count"] if named else values)), None)
    if not (value and found["country"] and (day or found["date"]) and (found["page_id"] or found["title"])):
        raise InputError(
            f"the columns are {show_some(rows.columns, 20)}. An extract needs date, country_code, page_id or "
            "page_title, and count (or give value=). A daily file needs its name, such as 2024-01-31.tsv."
        )
    frame = pd.DataFrame({"count": rows.numbers(value), "date": day})
    for key, name in found.items():
        if key != "date":
            frame[key] = rows.texts(name) if name else ""
        elif name:
            frame[key] = _days(rows, name)
    frame["country"], frame["title"] = frame["country"].str.upper(), frame["title"].str.replace("_", " ")
    faults = {
        found["country"]: (
            ~frame["country"].str.fullmatch("[A-Z]{2}|--"),
            "a country code (Namibia's is NA)",
        ),
        found["title"] or found["page_id"]: ((frame["page_id"] == "") & (frame["title"] == ""), "a page"),
        value: (frame["count"] % 1 != 0, "a whole number"),
    }
    for name, (wrong, wanted) in faults.items():
        if wrong.any():
            text = rows.texts(name)[row := int(wrong.argmax())]
            raise InputError(f"{rows.place(name, row)} is {show(text)}; give {wanted}.")
    prefix, row_text = f"{source}: " if is_path(source) else "", rows.row
    return Part(frame, lambda row: prefix + row_text(row), day)


def _daily_rows(path: Path, spelling: Spelling) -> Rows:
    """No header, and quotation marks are part of a title. Older files have no item."""
    text = file_text(path, spelling)
    first = re.search(r"\S[^\r\n]*", text[:10_000].decode(errors="ignore"))
    if not first or (width := first[0].rstrip().count("\t") + 1) not in (6, 7):
        raise InputError(
            f"it starts {show(first[0] if first else '')}, but a daily file has six or seven columns with "
            "tabs between, and no header. Download it again; if it is an extract, give it another name."
        )
    names = [name for name in _DAILY_COLUMNS if width == 7 or name != "item_id"]
    return Rows.of_text(split(text, "\t", names, quotes=False), spelling)


def _days(rows: Rows, name: str) -> Any:
    column = rows.labels(name)
    days = column.labels
    if days.inferred_type == "string":
        days = rows.spelling.labels(days, lambda label: rows.place(name, column.first_rows[label]))
    if days.inferred_type in ("date", "datetime64", "datetime"):
        days = pd.DatetimeIndex(days).tz_localize(None).as_unit("us")
    if len(days) and not (isinstance(days, pd.DatetimeIndex) and days.is_normalized):
        plain = pd.to_datetime(days.astype(str), format="%Y-%m-%d", errors="coerce")
        label = int(np.argmax(plain.isna()))
        raise InputError(
            f"{rows.place(name, column.first_rows[label])} is {show(days[label])}; give a day, as 2024-01-31."
        )
    return days[column.codes]
