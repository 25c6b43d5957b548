"""The domain that a table's label columns imply."""

import math
import re
import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesdp.arrays import check_axes
from bayesdp.domain import MAX_CELLS, Combinations, Domain, Labels, Ordered
from bayesdp.errors import InputError, TooLargeError, naming, show, show_some
from bayesdp.grid import is_quantity
from bayesdp.io.rows import Coded

# In a sparse table of fewer rows than this, each label may well come once by chance.
_FEW_ROWS = 8


def implied_domain(
    columns: Mapping[str, Coded],
    occurring: Sequence[str],
    groupings: Mapping[str, str] | None,
    absent: str | None,
) -> tuple[Domain, dict[str, Coded]]:
    """The domain, and a column for each of its attributes. `groupings` gives each one's finer column."""
    columns, attributes = dict(columns), {}
    if len(occurring) > 1:
        name = "_".join(occurring)
        attributes[name], combined = combinations({part: columns.pop(part) for part in occurring})
        columns = {name: combined, **columns}
    stated = groupings is not None
    if groupings is None:
        groupings = _groupings(columns, attributes, absent)
    keys = {name: column for name, column in columns.items() if name not in groupings}
    check_axes(len(keys))
    if (size := math.prod(len(column.labels) for column in keys.values())) > MAX_CELLS:
        raise TooLargeError(
            f"the labels of {show_some(keys, 20)} cross to {size:,} cells; the limit is {MAX_CELLS:,}. Name "
            "the columns whose combinations are only those that occur with occurring=, or leave columns "
            "out with labels=."
        )
    for name, column in keys.items():
        with naming(f"Column {name!r}"):
            if column.labels.dtype == "str":
                attributes[name] = (Ordered if column.ordered else Labels).of_distinct(column.labels)
            elif name not in attributes:
                attributes[name] = Ordered(column.labels) if column.ordered else column.labels
    domain = Domain(attributes)
    for name, finer in groupings.items():
        if stated and (finer not in keys or not keys[finer].determines(columns[name].codes)):
            raise InputError(
                f"groupings= has {name!r} follow from {finer!r}. That must be one of {show_some(keys, 20)}, "
                f"with the same {name!r} wherever a label comes."
            )
        rows = keys[finer].first_rows
        groups = pd.Series(_values(columns[name], rows[rows >= 0]), keys[finer].labels[rows >= 0])
        domain = domain.group(finer, **{name: groups})
    return domain, keys


def _values(column: Coded, rows: Any) -> Any:
    if column.ordered:
        return pd.Categorical.from_codes(column.codes[rows], column.labels, ordered=True)
    return column.labels[column.codes[rows]]


def combinations(parts: Mapping[str, Coded]) -> tuple[Labels, Coded]:
    """The combinations that occur, as an attribute and as a column."""
    codes = np.zeros(1, np.int64)
    for part in parts.values():
        codes, distinct = pd.factorize(codes * len(part.labels) + part.codes)
    rows = Coded(codes, pd.Index(distinct)).first_rows
    attribute = Combinations({name: _values(part, rows) for name, part in parts.items()})
    return attribute, Coded(codes, attribute.index)


def _groupings(columns: Mapping[str, Coded], fixed: Collection[str], absent: str | None) -> dict[str, str]:
    """Each column that another determines, with the finest one that does."""
    rows, sizes = len(next(iter(columns.values())).codes), {n: len(c.labels) for n, c in columns.items()}
    found: dict[str, str] = {}
    if math.prod(sizes.values()) == rows:
        return found
    sparse = absent in ("suppressed", "unmeasured")
    settled = set(fixed)
    for finer in sorted(columns, key=lambda name: -sizes[name]):
        settled.add(finer)
        if finer in found:
            continue
        for name, column in columns.items():
            # Under a threshold, a page may be seen on one day only, and still be there on the others.
            timed = sparse and _is_dated(column) and not _is_dated(columns[finer])
            free = name not in settled and name not in found and not timed
            if free and 1 < sizes[name] <= sizes[finer] and _groups(columns[finer], column):
                if sparse and rows == sizes[finer] and (rows < _FEW_ROWS or rows == sizes[name]):
                    _warn_of_crossing(name, finer)
                else:
                    found[name] = finer
        parts = {name: columns[name] for name in found if found[name] == finer and sizes[name] < rows}
        if sparse and sizes[finer] == rows and len(parts) > 1 and len(combinations(parts)[0]) == rows:
            raise InputError(
                f"the column {finer!r} differs in every row, so it is unclear which rows are absent. If the "
                f"cells are those of {show_some(parts, 20)}, name them with labels=; if not, give groupings=."
            )
    return found


def _groups(finer: Coded, column: Coded) -> bool:
    """A label that no row has would have no group."""
    return finer.determines(column.codes) and bool((finer.first_rows >= 0).all())


def _warn_of_crossing(name: str, finer: str) -> None:
    warnings.warn(
        f"Each {finer!r} comes once, so the rows cannot show whether it determines {name!r}. Every pair of "
        f"them is taken as a cell. If it does, leave {name!r} out with labels=, or give groupings="
        f"{{{name!r}: {finer!r}}}; groupings={{}} says that it does not.",
        stacklevel=8,
    )


def _is_dated(column: Coded) -> bool:
    return isinstance(column.labels, pd.PeriodIndex) or dates_of(column) is not None


def dates_of(column: Coded) -> pd.DatetimeIndex | None:
    """The labels as dates, if they are dates, or a frame's texts such as 2024-01-31."""
    labels = column.labels
    if labels.inferred_type == "string" and len(labels) and re.fullmatch(r"\d{4}-\d\d-\d\d", labels[0]):
        labels = pd.to_datetime(labels, format="%Y-%m-%d", errors="coerce")
    labels = pd.DatetimeIndex(labels) if labels.inferred_type == "date" else labels
    return labels if isinstance(labels, pd.DatetimeIndex) and not labels.hasnans else None


def in_order(column: Coded) -> Coded:
    """Numbers and dates go by value, and other labels as they first come."""
    if not (is_quantity(column.labels) or _is_dated(column)):
        return Coded(column.codes, column.labels, True)
    return _relabelled(column, column.labels.sort_values())


def filled(name: str, column: Coded) -> Coded:
    """With every whole number or day from the first to the last; or month, if all are a month's first."""
    labels, dates = column.labels, dates_of(column)
    if dates is not None and len(dates) and dates.is_normalized:
        step = "MS" if dates.is_month_start.all() else "D"
        return _relabelled(Coded(column.codes, dates), pd.date_range(dates.min(), dates.max(), freq=step))
    if labels.dtype.kind in "iu" and len(labels) and int(labels.max()) - int(labels.min()) < MAX_CELLS:
        return _relabelled(column, pd.RangeIndex(labels.min(), labels.max() + 1))
    raise InputError(
        f"fill= has {name!r}, whose labels are {show_some(labels)}. It takes days, or whole numbers less "
        f"than {MAX_CELLS:,} apart; for others give domain=."
    )


def _relabelled(column: Coded, labels: pd.Index) -> Coded:
    return Coded(labels.get_indexer(column.labels)[column.codes], labels, True)


def refuse_gaps_in_dates(keys: Mapping[str, Coded]) -> None:
    """A day with no row at all was suppressed too, but would be left out of the domain and of every total."""
    for name, column in keys.items():
        dates = dates_of(column)
        if (
            dates is not None
            and len(dates) > 2
            and pd.DatetimeIndex(dates.sort_values(), freq="infer").freq is None
        ):
            raise InputError(
                f"The dates in {name!r} have gaps, and rows can be suppressed only on dates that are in the "
                f"domain. If every day was measured, give absent='suppressed' and name {show(name)} in "
                "fill=. If not, give absent='unmeasured', or domain=."
            )
