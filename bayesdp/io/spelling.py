"""Numbers and labels from text, as people write them. What could be read two ways is refused."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesdp.arrays import Floats
from bayesdp.errors import InputError, show
from bayesdp.io.text_columns import bytes_of, cast, whole_numbers

# Says where the text with this index stands: "row 7, column 'count'".
Place = Callable[[int], str]

_MINUSES = "\u2212\u2012\u2013\u2014\u2010\u2011\uff0d"
_GROUPERS = " \u00a0\u202f\u2009'\u2019"
_EITHER_WAY = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_TIME = r"([T ]\d\d?:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d:?\d\d)?)?"
_YEAR_FIRST = rf"^\d{{4}}[-/]\d\d?[-/]\d\d?{_TIME}$"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_MONTH_NAMED = rf"(?i)^(\d\d?[- ]{_MONTH}[- ]|{_MONTH} \d\d?,? )\d{{4}}$"
_YEAR_LAST = r"^\d\d?[-/.]\d\d?[-/.]\d{4}$"


@dataclass(frozen=True)
class Spelling:
    """What the caller says about a file's text, and the delimiter that it turned out to have."""

    encoding: str = "utf-8"
    decimal: str | None = None
    date_format: str | None = None
    na_values: Collection[str] = ()
    delimiter: str = ","
    whole: bool = False  # the numbers are known to have no fractions

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal is {show(self.decimal)}; give '.' or ','.")
        marks = self.na_values if isinstance(self.na_values, list | tuple | set) else [self.na_values]
        object.__setattr__(self, "na_values", tuple(map(str, marks)))

    def numbers(self, texts: Any, place: Place) -> Floats:
        """NaN where a cell is empty, or one of `na_values`."""
        if not self.na_values and (values := self._plain_numbers(texts, place)) is not None:
            return values
        given, texts = texts, pc.utf8_trim_whitespace(texts)
        absent = pc.is_in(texts, pa.array(["", *self.na_values]))
        texts = pc.if_else(absent, None, texts)
        for minus in _MINUSES if not bytes(bytes_of(texts)).isascii() else "":
            texts = pc.replace_substring(texts, minus, "-")
        mark = self._mark(texts, place)
        if (plain := _with_mark(texts, mark)) is None:
            groupers = _GROUPERS + ",."[mark == ","]
            digits = rf"(\d+|[1-9]\d{{0,2}}([{groupers}]\d{{2,3}})*[{groupers}]\d{{3}})"
            valid = _matches(texts, rf"^[-+]?({digits}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$")
            texts = pc.replace_substring_regex(pc.if_else(valid, texts, None), f"[{groupers}]", "")
            plain = pc.replace_substring(texts, mark, ".").cast(pa.float64())
        values = plain.to_numpy(zero_copy_only=False)
        if (bad := ~np.isfinite(values) & ~np.asarray(absent)).any():
            text = given[row := int(bad.argmax())].as_py()
            advice = (
                f"The column's decimal mark is {mark!r}."
                if re.fullmatch(r"[-+\d\s.,]*\d[.,]\d[\d.,]*", text)
                else "Write a negative number as -3."
                if re.fullmatch(r"\s*(\([\d.,]+\)|[\d.,]+-)\s*", text)
                else "If it marks a result that was withheld, empty the cell or list it in na_values=."
            )
            raise InputError(f"{place(row)} is {show(text)}, which is not a finite number. {advice}")
        return np.asarray(values)

    def _plain_numbers(self, texts: Any, place: Place) -> Floats | None:
        """The quick way, for a column that needs no tidying."""
        if not re.fullmatch(rb"[-+\d.,eE]*", bytes_of(texts)[:1000]):
            return None
        plain = _with_mark(texts, self._mark(texts, place))
        return None if plain is None or not np.isfinite(values := plain.to_numpy()).all() else values

    def _mark(self, texts: Any, place: Place) -> str:
        """The decimal mark: as the first number that can be read only one way has it, or else by custom."""
        if self.decimal:
            return self.decimal
        for some in (texts[:100], texts):
            if some is texts and not re.search(b"," if self.delimiter == "," else b"[.,]", bytes_of(texts)):
                return "."
            rows = np.flatnonzero(pc.fill_null(_matches(some, r"\d[.,]|[.,]\d"), False))
            if (row := pc.index(_matches(some.take(rows), _EITHER_WAY), False).as_py()) >= 0:
                marks = re.findall("[.,]", texts[rows[row]].as_py())
                return ",."[marks[-1] == ","] if marks.count(marks[-1]) > 1 else str(marks[-1])
        if not len(rows):
            return "."
        first = texts[rows[0]].as_py()
        customary, all_marked = ".,"[self.delimiter == ";"], len(rows) == len(texts) - texts.null_count
        if customary in first and (all_marked or self.delimiter == ","):
            return customary
        # Where every number has the mark, they may be fractions under the wrong mechanism, or 1,000 be 1.
        if self.whole and (not all_marked or (self.delimiter == "," and not first.endswith("000"))):
            return ".,"["." in first]
        raise InputError(
            f"{place(int(rows[0]))} is {show(first)}, which could be {re.sub('[.,]', '', first)} or a "
            f"fraction, and no other row settles it. Say which is the decimal mark with decimal=, '.' or ','."
        )

    def labels(self, given: pd.Index, place: Place) -> pd.Index:
        """Distinct texts as numbers, booleans or dates if every one plainly is; otherwise as they stand."""
        texts = pa.array(given, pa.string())
        for read in (partial(self._dates, place=place), whole_numbers, _boolean, self._fractions):
            if len(texts) and read(texts[:1]) is not None and (labels := read(texts)) is not None:
                return pd.Index(labels)
        return given

    def _fractions(self, texts: Any) -> Any:
        mark = self.decimal or ".,"[self.delimiter == ";"]
        # 1.10 may be a code, and 1.100 a thousand.
        if _all(texts, rf"^-?(0|[1-9]\d{{0,8}})([{mark}](\d?[1-9]|0))?$"):
            return pc.replace_substring(texts, mark, ".").cast(pa.float64()).to_numpy()
        return None

    def _dates(self, texts: Any, place: Place) -> Any:
        if self.date_format:
            formats = [self.date_format]
        elif _all(texts, _YEAR_FIRST):
            formats = ["ISO8601"]
        elif _all(texts, _MONTH_NAMED):
            formats = ["mixed"]
        elif _all(texts, _YEAR_LAST):
            mark = re.findall(r"\D", texts[0].as_py())[0]
            formats = [mark.join(order) for order in (("%d", "%m", "%Y"), ("%m", "%d", "%Y"))]
        else:
            return None
        try:
            zoned = _all(texts, r":\d.*(Z|[-+]\d\d:?\d\d)$")  # the offset may change with the season
            readings = [
                pd.to_datetime(texts.to_pylist(), format=form, errors="coerce", utc=zoned) for form in formats
            ]
        except ValueError as error:
            raise InputError(
                f"{place(0)} starts dates that cannot be read ({error}). Write them as 2024-01-31."
            ) from None
        best, *others = sorted(readings, key=lambda dates: dates.isna().sum())
        if best.isna().all():
            return None
        if best.hasnans:
            text = texts[row := int(best.isna().argmax())].as_py()
            raise InputError(
                f"{place(row)} is {show(text)}, which is not a date like the others. Correct it."
            )
        # Only the whole column can show that a date is unclear.
        if others and len(texts) > 1 and not others[0].hasnans and (differ := best != others[0]).any():
            raise InputError(
                f"{place(int(differ.argmax()))} is {show(texts[int(differ.argmax())].as_py())}, whose day "
                f"and month could be either way round. Say which with date_format=, as {formats[0]!r}."
            )
        return best


def _with_mark(texts: Any, mark: str) -> Any:
    """Numbers that have no mark but the decimal one; None if some text is not such a number."""
    if mark == ",":
        swapped = pa.py_buffer(bytes(bytes_of(texts)).translate(bytes.maketrans(b",.", b".,")))
        buffers = [*texts.buffers()[:2], swapped]
        texts = pa.Array.from_buffers(texts.type, len(texts), buffers, offset=texts.offset)
    return cast(texts, pa.float64())


def _boolean(texts: Any) -> Any:
    return np.asarray(_matches(texts, "(?i)true")) if _all(texts, "(?i)^(true|false)$") else None


def _matches(texts: Any, pattern: str) -> Any:
    return pc.match_substring_regex(texts, pattern)


def _all(texts: Any, pattern: str) -> bool:
    return bool(pc.all(_matches(texts, pattern)).as_py())
