"""Tables that are not a row for each cell: those with margins, and crosstabs."""

import re
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesdp.arrays import Bools, Floats
from bayesdp.errors import InputError, show
from bayesdp.io.delimited import CROSSTAB, column_name
from bayesdp.io.rows import Coded, Rows

# Labels of margins, and the least and most that their sum can be as a multiple of the other rows' sum.
# The likelier a word is to be an ordinary label, the closer the sums must be.
_MARGINS = (
    (r"(grand |sub-? ?)?totals?|sum|totale|totaal|(ins)?gesamt|summe", 0.5, np.inf),
    (r"all|overall|margins?|both sexes|all (ages|persons|people)|_t", 0.5, 2.0),
    (r"(all|total)[ _].*|.*[ _](sub)?total|both|any|everyone|persons|combined|national|t|\*", 0.8, 1.25),
)
_NUMBER = "[-+\u2212]?" + r"(0([.,]\d+)?|[1-9][\d., ]*)(e[-+]?\d+)?"
_CODE = re.compile(r"(^|_)(id|code|year)$|fips|geoid|zip")


def _matching(labels: pd.Index, pattern: str) -> Bools:
    return np.asarray(
        pc.match_substring_regex(pa.array(labels.astype(str), pa.large_string()), f"(?i)^(?:{pattern})$")
    )


def _margin(words: str) -> str:
    return rf"[ (]*(?:{words})[ ):]*"


_ANY_MARGIN = _margin("|".join(words for words, _, _ in _MARGINS))
# So many draws all miss with a chance of exp(-100 / 3).
_MANY_LABELS, _SAMPLED = 20_000, 100


def _may_have_margins(column: Coded, values: Floats) -> bool:
    """Margins hold a third of the total or more, so among many labels a sample by result must meet one."""
    if len(column.labels) < _MANY_LABELS:
        return True
    running = np.fmax(values, 0)
    total = running.cumsum(out=running)[-1] + np.fmin(values, 0).sum()
    if not running[-1] * _SAMPLED < total * len(column.labels):
        return True
    places = np.random.default_rng(0).random(int(_SAMPLED * running[-1] / total)) * running[-1]
    return bool(_matching(column.labels[column.codes[running.searchsorted(places)]], _ANY_MARGIN).any())


def refuse_margins(rows: Rows, columns: Mapping[str, Coded], values: Floats, incomplete: bool) -> None:
    """A margin, read as a cell, would count every record twice. An `incomplete` table may lack any cells."""
    for name, column in columns.items():
        if column.labels.dtype.kind != "O" or not _may_have_margins(column, values):
            continue
        suspects = np.flatnonzero(_matching(column.labels, _ANY_MARGIN))
        for words, least, most in _MARGINS if len(suspects) else ():
            marked = np.isin(column.codes, suspects[_matching(column.labels[suspects], _margin(words))])
            margin, most = np.nansum(values[marked]), np.inf if incomplete and most >= 2 else most
            # The other suspects may be cells, or subtotals.
            rests = np.nansum(values[~marked]), np.nansum(values[~np.isin(column.codes, suspects)])
            if any(rest > 0 and least <= margin / rest <= most for rest in rests):
                label = show(column.labels[column.codes[row := int(marked.argmax())]])
                raise InputError(
                    f"{rows.place(name, row)} is {label}, which seems to be a total: read as a cell, it "
                    "would count records twice. Remove such rows; if they were measured apart, add them as "
                    "an observation. If it is a label like the others, rename it or give domain=."
                )


def refuse_crosstab(columns: Mapping[Any, Coded], value: Any, values: Floats, named: Collection[Any]) -> None:
    """A second column of results, read as labels, would leave its records out. The `named` are labels."""
    if column_name(str(value)) == "count":  # a crosstab's results are headed by labels
        return
    cells, distinct = np.zeros(len(values), np.int64), 0
    for name, column in columns.items():
        if (
            distinct == len(values)  # the columns to its left tell the rows apart
            and not (name in named or column.ordered or _CODE.search(column_name(str(name))))
            and 2 * len(column.labels) >= len(pd.unique(values))  # a grouping has few labels
            and _matching(column.labels[:100], _NUMBER).mean() >= 0.5
        ):
            raise InputError(
                f"the column {name!r} seems to hold results, as {value!r} does, and its records would be "
                f"left out. {CROSSTAB} If it is a label, or is unwanted, name the label columns with labels=."
            )
        cells, found = pd.factorize(cells * len(column.labels) + column.codes)
        distinct = len(found)
