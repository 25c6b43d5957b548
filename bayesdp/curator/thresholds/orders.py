"""A column as a line: its keys, the values that they stand for, and how a record gets one. All public."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from bayesdp.arrays import Array, Bools, positions
from bayesdp.curator.protected import Grant
from bayesdp.curator.thresholds.lines import FloatLine, Line, Sample
from bayesdp.domain import Continuous, Domain, size_of
from bayesdp.errors import InputError, TooLargeError, number, show
from bayesdp.grid import is_quantity
from bayesdp.queries import Column, Condition, Histogram
from bayesdp.records import Block, Cells

MAX_KEY_BITS = 2**20
# Up to this many keys, counting the records is quicker than sorting them.
_MOST_COUNTED = 2**16
_NUMBERS = ("integer", "floating", "mixed-integer-float", "empty")


@dataclass(frozen=True, eq=False)
class Bins:
    """Runs of keys that cover a line. If they were stated, they are the labels of `column`."""

    lasts: Sequence[int]
    labels: Sequence[Any]
    column: Column


class Order:
    """A column's line, and the way between its keys and its values."""

    column: Column
    line: Line

    def value(self, key: int) -> Any:
        raise NotImplementedError

    def around(self, value: Any) -> tuple[int, int]:
        """The last key below a value, and the last at or below it; -1 if there is none."""
        raise NotImplementedError

    def index(self, values: Sequence[Any]) -> pd.Index:
        # pandas would try long whole numbers as floats.
        long = any(isinstance(value, int) and value.bit_length() > 63 for value in values)
        return pd.Index(values, object if long else None, name=self.column.name, tupleize_cols=False)

    def reaches(self, values: Any, threshold: Any) -> Bools:
        """Which of some public values are at or above a threshold."""
        # As Python's own numbers, which compare exactly.
        given = np.asarray(values, dtype=object)
        if pd.api.types.infer_dtype(given.reshape(-1), skipna=False) not in _NUMBERS or pd.isna(given).any():
            raise InputError(f"the values are {show(values)}; give numbers, with none missing.")
        return np.asarray(given >= threshold, dtype=bool)

    def read(self, block: Block) -> Array:
        return block.codes(self.column.name)

    def sample(self, grant: Grant) -> Sample:
        if (size := self.line.size) > _MOST_COUNTED or isinstance(self.line, FloatLine):
            return Sample(self.line, np.sort(grant.fold(self.read, np.concatenate)))
        counts = grant.fold(
            lambda block: np.bincount(self.read(block), minlength=size), partial(np.sum, axis=0)
        )
        return Sample(self.line, np.repeat(np.arange(size, dtype=np.int32), counts))

    def each_value(self, most: int) -> Bins | None:
        """A bin for each value, unless there are more than `most`."""
        if self.line.size > most:
            return None
        return Bins(range(self.line.size), [self.value(key) for key in range(self.line.size)], self.column)

    def nearest(self, candidates: Sequence[Any]) -> Bins:
        """A bin for each candidate, of the numbers that are nearest to it."""
        labels = sorted(candidates)
        middles = [low / 2 + high / 2 for low, high in pairwise(labels)]
        lasts = [*(self.around(middle)[0] for middle in middles), self.line.size - 1]
        return Bins(lasts, labels, self.column.cut([-math.inf, *middles, math.inf], labels))


class Reals(Order):
    def __init__(self, column: Column, interval: Continuous) -> None:
        self.column, self.line, self._interval = column, FloatLine(interval), interval

    def value(self, key: int) -> float:
        return self.line.code(key)

    def around(self, value: Any) -> tuple[int, int]:
        key = self.line.key(number("a value", value, finite=False))
        return _within(key - 1, self.line), _within(key, self.line)

    def nearest(self, candidates: Sequence[Any]) -> Bins:
        for candidate in candidates:
            if not self._interval.low <= number("a candidate", candidate) <= self._interval.high:
                raise InputError(f"a candidate is {show(candidate)}; give numbers within {self._interval}.")
        return super().nearest(candidates)


class Integers(Order):
    def __init__(self, column: Column, values: range) -> None:
        self.column, self.line, self._falls = column, line_of(values), values.step < 0
        self._values = values[::-1] if self._falls else values

    def value(self, key: int) -> int:
        return self._values[key]

    def around(self, value: Any) -> tuple[int, int]:
        given = int(value) if isinstance(value, int | np.integer) else number("a value", value, finite=False)
        inside = min(max(given, self._values[0] - 1), self._values[-1] + 1)
        place = (Fraction(inside) - self._values.start) / self._values.step
        return _within(math.ceil(place) - 1, self.line), _within(math.floor(place), self.line)

    def read(self, block: Block) -> Array:
        return self.line.size - 1 - super().read(block) if self._falls else super().read(block)


class Labelled(Order):
    """Labels, or the bins of a coarsened column, in the order in which `Cdf` and `Quantile` take them."""

    def __init__(self, column: Column, domain: Domain, where: Condition | None) -> None:
        self._cells = cells = Cells(domain, Histogram(column, where=where))
        key = column.key(cells, None if where is None else cells.possible & cells.flat(where.mask(cells)))
        if not (is_quantity(key.labels) or key.ordered):
            raise InputError(f"{column} has plain labels. Declare the attribute as Ordered([...]).")
        order = key.labels.argsort() if is_quantity(key.labels) else np.arange(len(key.labels))
        self._labels: pd.Index = key.labels[order]
        self._keys = cells.flat(cells.spread(column.name, np.argsort(order)[key.codes]))
        self.column, self.line = column, Line(len(order))

    def value(self, key: int) -> Any:
        return self._labels[key : key + 1].tolist()[0]

    def around(self, value: Any) -> tuple[int, int]:
        key = int(positions("the request", self._labels, [value])[0])
        return key - 1, key

    def reaches(self, values: Any, threshold: Any) -> Bools:
        keys = positions("the values", self._labels, np.asarray(values, dtype=object).reshape(-1).tolist())
        return np.reshape(keys >= self.around(threshold)[1], np.shape(values))

    def read(self, block: Block) -> Array:
        return self._keys[block.cells(self._cells)]

    def each_value(self, most: int) -> Bins:
        """These are listed already, however many they are."""
        return Bins(range(self.line.size), self._labels.tolist(), self.column)


def order_of(column: Column, domain: Domain, where: Condition | None) -> Order:
    attribute = domain[column.name]
    if column.steps or not isinstance(attribute, range | Continuous):
        return Labelled(column, domain, where)
    return Integers(column, attribute) if isinstance(attribute, range) else Reals(column, attribute)


def line_of(values: range) -> Line:
    size = int(size_of(values))
    if (bits := (size - 1).bit_length()) > MAX_KEY_BITS:
        raise TooLargeError(
            f"its keys have {bits:,} bits; the limit is {MAX_KEY_BITS:,}. Use a prefix of each."
        )
    return Line(size)


def _within(key: int, line: Line) -> int:
    return min(max(key, -1), line.size - 1)
