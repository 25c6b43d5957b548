"""Delimited text as columns of text, with each row's number as a spreadsheet would show it."""

import csv
import io
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from bayesdp.arrays import Ints
from bayesdp.errors import InputError, show, show_some
from bayesdp.io.text_columns import is_tidy

DELIMITERS = ",\t;|"
CROSSTAB = (
    "A crosstab, with results in several columns, must first be melted to a row for each cell: "
    "frame.melt(label_columns, var_name='group', value_name='count') in pandas, or Unpivot in a spreadsheet."
)
# The header is looked for in this many rows, and bytes.
_TOP_ROWS, _TOP_BYTES = 100, 100_000


@dataclass(frozen=True, eq=False)
class Delimited:
    names: Sequence[str]
    columns: Sequence[Any]
    numbers: Ints
    delimiter: str


def column_name(heading: str) -> str:
    """A heading in lower case with underscores for spaces, so that how it was typed cannot matter."""
    return "_".join(heading.lower().split())


def as_utf8(data: bytes, encoding: str) -> bytes:
    if encoding == "utf-8" and data.isascii():  # spares two copies of a large file
        return data
    try:
        return data.decode(encoding).removeprefix("\ufeff").encode()
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"line {line} is not {encoding} text. Save the file as CSV UTF-8, or name its encoding with "
            "encoding=, such as cp1252 or utf-16."
        ) from None
    except LookupError:
        raise InputError(f"encoding is {show(encoding)}; give one such as cp1252 or utf-16.") from None


def with_header(data: bytes, values: Collection[str]) -> Delimited:
    """The table under the first row that has a heading in `values`. Rows above that are a title."""
    text = data[:_TOP_BYTES].decode(errors="ignore")  # the cut may fall inside a character
    used = [delimiter for delimiter in DELIMITERS if delimiter in text]
    candidates = [found for delimiter in used for found in _headers(text, delimiter, values)]
    if not candidates:
        tops = ([row for row, _ in _top_rows(text, delimiter)] for delimiter in DELIMITERS)
        widest = max((row for rows in tops for row in rows), key=_filled, default=[])
        seen = f"the columns seem to be {show_some(widest, 20)}" if _filled(widest) else "it is empty"
        raise InputError(
            f"{seen}. It needs a header with label columns and one called {show(next(iter(values)))} for the "
            "results, parted by commas, tabs or semicolons. Name that column with value=."
            + f" {CROSSTAB}"
            * (_filled(widest) > 2)
        )
    _, number, delimiter, start, names = min(candidates)
    return split(data, delimiter, names, start=len(text[:start].encode()), first=number + 1)


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _top_rows(text: str, delimiter: str) -> list[tuple[list[str], int]]:
    """The first rows, and where each ends."""
    top = io.StringIO(text, newline="")
    rows = csv.reader(iter(top.readline, ""), delimiter=delimiter, skipinitialspace=True)
    return [(row, top.tell()) for row in islice(rows, _TOP_ROWS)]


def _headers(
    text: str, delimiter: str, values: Collection[str]
) -> Iterator[tuple[bool, int, str, int, list[str]]]:
    """Rows that could be the header. A title could be too, so those with a number beneath sort first."""
    rows = _top_rows(text, delimiter)
    for number, (row, end) in enumerate(rows, 1):
        names = [column_name(cell) for cell in row]
        places = [place for place, name in enumerate(names) if name in values]
        if places and _filled(row) > 1:
            below = next((cells for cells, _ in rows[number:] if _filled(cells)), row)
            if _filled(row[len(below) :]) == _filled(below[len(row) :]) == 0:
                names = (names + [""] * len(below))[: len(below)]  # only one of them ends in a delimiter
            beneath = "".join(below[places[0] : places[0] + 1])
            titled = column_name(beneath) in values or not any(map(str.isdigit, beneath))
            yield titled, number, delimiter, end, names
            if not titled:
                return


def split(
    data: bytes, delimiter: str, names: Sequence[str], start: int = 0, first: int = 1, quotes: bool = True
) -> Delimited:
    """Rows of `names` from the byte `start`, without the empty ones. `first` is the number of the first."""
    skipped: list[int] = []
    faults: list[str] = []

    def ragged(row: Any) -> str:
        if not row.text.replace(delimiter, "").replace('""', "").strip():
            skipped.append(row.number - 1)
            return "skip"
        faults.append(
            f"row {row.number - 1 + first} has {row.actual_columns} cell{'s' * (row.actual_columns > 1)}, "
            f"where the table has {len(names)}: {show(row.text)}. Remove any note, close any quotation "
            f"mark, and put a label or number that holds {delimiter!r} in double quotes."
        )
        return "error"

    places, quoted = [str(place) for place in range(len(names))], quotes and b'"' in data
    try:
        table = pyarrow.csv.read_csv(
            pa.py_buffer(memoryview(data)[start:] or b"\n"),
            # Rows have numbers only on one thread.
            pyarrow.csv.ReadOptions(column_names=places, use_threads=False, block_size=2**26),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                quote_char='"' if quoted else False,
                newlines_in_values=quoted,
                ignore_empty_lines=False,
                invalid_row_handler=ragged,
            ),
            pyarrow.csv.ConvertOptions(check_utf8=False, column_types=dict.fromkeys(places, pa.string())),
        )
    except pa.ArrowInvalid as error:
        raise InputError(faults[0] if faults else f"it is not a table ({error}). Check its quotes.") from None
    numbers = np.arange(first, first + len(table) + len(skipped))
    numbers = np.delete(numbers, skipped) if skipped else numbers
    empty = np.flatnonzero(is_blank(_whole(table.columns[-1])))
    for column in table.columns[:-1]:
        empty = empty[is_blank(_whole(column.take(empty)))]
    if len(empty):
        kept = np.delete(np.arange(len(table)), empty)
        table, numbers = table.take(kept), numbers[kept]
    return Delimited(names, [_whole(column) for column in table.columns], numbers, delimiter)


def _whole(column: Any) -> Any:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def is_blank(texts: Any) -> Any:
    empty = pc.binary_length(texts).to_numpy() == 0
    return empty if is_tidy(texts) else empty | np.asarray(pc.utf8_is_space(texts))
