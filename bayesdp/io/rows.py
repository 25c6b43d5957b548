"""The rows of a frame or a file, as columns of labels or numbers that can say where a value came from."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bayesdp.arrays import Floats, Ints
from bayesdp.errors import InputError, show, show_some
from bayesdp.io.delimited import Delimited, as_utf8, column_name, is_blank, with_header
from bayesdp.io.files import as_path, read_all
from bayesdp.io.spelling import Spelling
from bayesdp.io.text_columns import SAMPLE, all_differ, factorized, seem_to_differ, tidied, whole_numbers

PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xls", ".ods", ".numbers")


@dataclass(frozen=True, eq=False)
class Coded:
    """A column of labels: each row's place among `labels`, which may have some that no row has."""

    codes: Ints
    labels: pd.Index
    ordered: bool = False

    @cached_property
    def first_rows(self) -> Ints:
        """Where each label first comes, or -1."""
        rows = np.full(len(self.labels), -1)
        starts = np.flatnonzero(np.append(len(self.codes) > 0, self.codes[1:] != self.codes[:-1]))[
            ::-1
        ]  # of runs
        rows[self.codes[starts]] = starts
        return rows

    def determines(self, values: Any) -> bool:
        """Whether rows with the same label always have the same value."""
        of_label = np.empty(len(self.labels), values.dtype)
        for rows in (slice(SAMPLE), slice(None)):  # a few rows mostly settle it
            of_label[self.codes[rows]] = values[rows]
            if (of_label.take(self.codes[rows]) != values[rows]).any():
                return False
        return True


@dataclass(frozen=True, eq=False)
class Rows:
    """A column is a pandas Series, or Arrow text that is still to be read."""

    columns: dict[Any, Any]
    row: Callable[[int], str]
    spelling: Spelling

    @staticmethod
    def of_text(table: Delimited, spelling: Spelling) -> "Rows":
        named = []
        for place, (name, texts) in enumerate(zip(table.names, table.columns, strict=True)):
            if name:
                named.append((name, texts))
            elif not (blank := is_blank(texts)).all() and not (place == 0 and _counts_rows(texts)):
                raise InputError(
                    f"column {place + 1} has no heading, and row {table.numbers[blank.argmin()]} has "
                    f"{show(texts[int(blank.argmin())].as_py())} in it. Give it a heading, or remove it."
                )
        spelling = replace(spelling, delimiter=table.delimiter)
        return Rows(_by_name(named), lambda row: f"row {table.numbers[row]}", spelling)

    def name(self, given: Any) -> Any:
        """The column that a name stands for, in any letter case; None if there is none."""
        if not isinstance(given, str | int) or given in self.columns:
            return given if isinstance(given, str | int) else None
        alike = [name for name in self.columns if column_name(str(name)) == column_name(str(given))]
        return alike[0] if len(alike) == 1 else None

    def find(self, keyword: str, given: Any, advice: str = "") -> Any:
        if (name := self.name(given)) is None:
            raise InputError(
                f"there is no column {show(given)}. Give {keyword}= one of: {show_some(self.columns, 20)}."
                + f" {advice}".rstrip()
            )
        return name

    def place(self, name: Any, row: int) -> str:
        return f"{self.row(row)}, column {name!r},"

    def numbers(self, name: Any) -> Floats:
        """Finite numbers, or NaN for an empty cell."""
        column = self.columns[name]
        if isinstance(column, pd.Series) and column.dtype.kind in "biuf":
            values = column.to_numpy(np.float64, na_value=np.nan)
            if (infinite := np.isinf(values)).any():
                row = int(infinite.argmax())
                raise InputError(f"{self.place(name, row)} is {values[row]}; give a finite number.")
            return np.asarray(values)
        if isinstance(column, pd.Series):
            column = pa.array(self.texts(name).tolist(), pa.string())
        return self.spelling.numbers(column, lambda row: self.place(name, row))

    def texts(self, name: Any) -> pd.Series:
        """A column as text, which is empty where it has nothing."""
        if not isinstance(column := self.columns[name], pd.Series):
            return tidied(column).to_pandas()
        plain = column.convert_dtypes().astype(object)  # whole numbers stay so beside a gap
        return plain.where(column.notna(), "").astype(str).reset_index(drop=True)

    def labels(self, name: Any, *, as_text: bool = False) -> Coded:
        """`as_text` keeps a file's labels as text, even if they all look like numbers or dates."""
        column = self.columns[name]
        if isinstance(column, pd.Series):
            coded = _coded(name, column)
        elif (
            seem_to_differ(column)
            and not (as_text or self.spelling.date_format)
            and (numbers := whole_numbers(column)) is not None
        ):  # numbers are quicker to tell apart than texts
            distinct = all_differ(numbers)
            return (
                Coded(np.arange(len(numbers)), pd.Index(numbers))
                if distinct
                else _coded(name, pd.Series(numbers))
            )
        else:
            coded = _coded_text(column)
        if (unlabelled := coded.codes < 0).any():
            raise InputError(
                f"{self.place(name, int(unlabelled.argmax()))} has no label. Give every row its own, with no "
                "None or NaN, and remove notes and totals."
            )
        if isinstance(column, pd.Series) or as_text:
            return coded
        labels = self.spelling.labels(coded.labels, lambda label: self.place(name, coded.first_rows[label]))
        if labels.dtype.kind in "bfM":  # TRUE and true are one label
            codes, labels = labels.factorize()
            return Coded(codes[coded.codes], labels)
        return Coded(coded.codes, labels)


def _coded(name: Any, column: pd.Series) -> Coded:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return Coded(column.cat.codes.to_numpy(np.int64), column.cat.categories, bool(column.cat.ordered))
    try:
        codes, labels = column.factorize()
    except (TypeError, pa.ArrowException):
        raise InputError(
            f"the column {name!r} has {show(column.iloc[0])}, which is no label. Leave it out with labels=."
        ) from None
    # A list gives the labels a plain type, whichever kind of frame they came in.
    plain = isinstance(labels.dtype, np.dtype) and labels.dtype != object or labels.dtype == "str"
    return Coded(codes, labels if plain else pd.Index(list(labels), tupleize_cols=False))


def _coded_text(texts: Any) -> Coded:
    codes, labels = factorized(texts)
    if not (lengths := pc.binary_length(labels).to_numpy()).all():
        codes = np.where(codes == lengths.argmin(), -1, codes)
    return Coded(codes, pd.Index(labels.to_pandas()))


def _counts_rows(texts: Any) -> bool:
    """Whether this is the column of row numbers that pandas and R write."""
    return bool(pc.all(pc.utf8_is_digit(texts)).as_py() and len(texts.unique()) == len(texts))


def _by_name(named: Sequence[tuple[Any, Any]]) -> dict[Any, Any]:
    if len(columns := dict(named)) < len(named):
        raise InputError(
            f"the columns are {show_some((name for name, _ in named), 20)}; give each name once."
        )
    return columns


def is_path(source: object) -> bool:
    return isinstance(source, str | os.PathLike)


def file_text(path: Path, spelling: Spelling) -> bytes:
    if path.suffix.lower() in WORKBOOKS:
        raise InputError("it is a workbook. Save the sheet as CSV UTF-8, or read it into a frame.")
    with path.open("rb") as file:
        packing = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}.get(path.suffix.lower())
        try:
            data = read_all(pa.input_stream(file, compression=packing) if packing else file, path)
        except OSError as error:
            raise InputError(f"it cannot be read ({error}). Check that the file is whole.") from None
    return as_utf8(data, spelling.encoding)


def parquet_frame(path: Path, **options: Any) -> pd.DataFrame:
    import pyarrow.parquet  # slow to import

    path.stat()  # a missing file is no damaged one
    try:
        table = pyarrow.parquet.read_table(path, **options)
        table.validate(full=True)
        return table.to_pandas()
    except (pa.ArrowException, OSError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"it cannot be read as Parquet ({error}). Check that it is whole.") from None


def read_rows(source: Any, values: Sequence[str], spelling: Spelling) -> Rows:
    """A pandas or polars frame, or a file. In a text file, the header is the row with one of `values`."""
    first = None
    if is_path(source):
        path = as_path(source)
        if path.suffix.lower() not in PARQUET:
            headings = [column_name(str(value)) for value in values]
            return Rows.of_text(with_header(file_text(path, spelling), headings), spelling)
        source, first = parquet_frame(path), 1
    source = as_frame(source)
    index = source.index if first is None else pd.RangeIndex(first, first + len(source))
    return Rows(_by_name(list(source.items())), lambda row: f"row {show(index[row])}", spelling)


def as_frame(source: Any) -> pd.DataFrame:
    if type(source).__module__.startswith("polars") and hasattr(source, "collect"):
        source = source.collect()
    if hasattr(source, "to_pandas") and hasattr(source, "schema"):
        source = source.to_pandas()
    if not isinstance(source, pd.DataFrame):
        raise InputError(
            f"got a {type(source).__name__}; give a pandas or polars DataFrame, or the path of a CSV, TSV or "
            "Parquet file."
        )
    return source.reset_index(allow_duplicates=True) if any(source.index.names) else source
