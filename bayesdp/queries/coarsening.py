"""The steps that group a column's values."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_hashable

from bayesdp.arrays import Array, Ints
from bayesdp.errors import InputError, show, show_some


@dataclass(frozen=True, eq=False)
class Key:
    """A column on a grid: its labels, and each attribute value's place among them (-1 if it has none)."""

    codes: Ints
    labels: pd.Index
    ordered: bool

    def regrouped(self, codes: Array, labels: pd.Index, ordered: bool) -> "Key":
        return Key(np.where(self.codes < 0, -1, codes[self.codes]), labels, ordered)

    def numbers(self) -> Array:
        if self.labels.dtype.kind not in "biuf":
            raise InputError(
                f"{self.labels.name!r} has the labels {show_some(self.labels)}, but numbers are needed. "
                "Give each label a number with .map({label: number})."
            )
        return np.asarray(self.labels, dtype=np.int64 if self.labels.dtype == bool else None)


@dataclass(frozen=True)
class FloorDivide:
    width: float

    def apply(self, key: Key) -> Key:
        numbers = key.numbers()
        with np.errstate(over="ignore"):
            if not (np.abs(numbers / float(self.width)) < 2**63).all():
                raise InputError(
                    f"{key.labels.name}{self} is past 2**63. Use a larger divisor, or .cut(edges)."
                )
        try:
            floors = numbers // self.width
        except OverflowError:  # a whole number that the labels' own type cannot hold
            floors = numbers // float(self.width)
        quotients, codes = np.unique(floors.astype(np.int64), return_inverse=True)
        return key.regrouped(codes, pd.Index(quotients), key.ordered)

    def __str__(self) -> str:
        return f" // {self.width}"


@dataclass(frozen=True)
class Cut:
    edges: tuple[Any, ...]
    labels: tuple[Any, ...] | None = None

    def apply(self, key: Key) -> Key:
        dated = isinstance(key.labels, pd.DatetimeIndex)
        try:
            edges = pd.DatetimeIndex(self.edges) if dated else pd.Index(self.edges)
            bins = pd.IntervalIndex.from_breaks(edges, closed="left")
            codes = edges.searchsorted(key.labels if dated else key.numbers(), side="right") - 1
        except (TypeError, ValueError) as error:
            raise InputError(f"cannot cut at {show(self.edges)}: {error}") from None
        labels = bins if self.labels is None else pd.Index(self.labels, tupleize_cols=False)
        return key.regrouped(np.where(codes < len(bins), codes, -1), labels, True)

    def __str__(self) -> str:
        return f".cut({show(list(self.edges))})"


@dataclass(frozen=True, eq=False)
class Map:
    mapping: Mapping[Any, Any] | Callable[[Any], Any]

    def apply(self, key: Key) -> Key:
        lookup = self.mapping.get if isinstance(self.mapping, Mapping) else self.mapping
        if isinstance(self.mapping, Mapping) and isinstance(key.labels, pd.DatetimeIndex):
            try:
                days = pd.to_datetime(list(self.mapping), format="mixed", errors="coerce")
            except (TypeError, ValueError):
                raise InputError(f"map got {show_some(self.mapping)}; give dates of one time zone.") from None
            lookup = dict(zip(days, self.mapping.values(), strict=True)).get
        groups = [lookup(label) for label in key.labels]
        if unfit := [group for group in groups if not is_hashable(group)]:
            raise InputError(f"map gave the group {show(unfit[0])}. Map each label to one text or number.")
        codes, labels = pd.Series(groups, dtype=object).factorize()
        if not len(labels):
            raise InputError(
                f"{key.labels.name}{self} leaves out {show_some(key.labels)}. Give each a group."
            )
        return key.regrouped(codes, pd.Index(list(labels), tupleize_cols=False), False)

    def __str__(self) -> str:
        given = self.mapping
        return f".map({show(given) if isinstance(given, Mapping) else getattr(given, '__name__', '...')})"
