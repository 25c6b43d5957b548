"""The values that a record can take."""

import copy
import datetime
import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.types import is_hashable

from bayesdp.arrays import Ints, positions
from bayesdp.errors import InputError, TooLargeError, naming, number, show, show_some
from bayesdp.text import Text

if TYPE_CHECKING:
    from bayesdp.queries.conditions import Condition

MAX_CELLS = 2**22
# Sensitivities take the fourth power of a value, which must still be a float.
LARGEST_SUMMED = 1e50


class Labels:
    """Values with no order: a plain list in a `Domain`."""

    def __init__(self, values: Iterable[Any]) -> None:
        if isinstance(values, str | bytes | set | frozenset | Mapping) or not isinstance(values, Iterable):
            raise InputError(f"got {show(values)}; give a list of labels, a range or Continuous(low, high).")
        if isinstance(values, range) and values[MAX_CELLS:]:
            raise TooLargeError(f"{show(values)} is past the limit of {MAX_CELLS:,} labels. Give it bare.")
        try:
            index = values if isinstance(values, pd.Index) else pd.Index(list(values), tupleize_cols=False)
        except OverflowError:  # pandas 2 tries whole numbers as floats
            raise InputError("a label is more than a float can hold; give it as text.") from None
        if isinstance(index, pd.MultiIndex):
            index = index.to_flat_index()
        if index.dtype == object and not all(map(is_hashable, index)):
            raise InputError(f"the labels are [{show_some(index)}]; give a flat list of texts or numbers.")
        if len(index) and index.dtype == object and all(isinstance(v, datetime.date) for v in index):
            try:
                index = pd.DatetimeIndex(index)
            except ValueError:
                raise InputError(
                    f"the dates are [{show_some(index)}]; give all one time zone, or none."
                ) from None
        if len(index) == 0 or index.hasnans:
            raise InputError(f"the labels are [{show_some(index)}]; give at least one, and no None or NaN.")
        # Arrow finds repeats in text without making a Python string of each label.
        if len(index.array.unique()) < len(index) if index.dtype == "str" else not index.is_unique:
            raise InputError(f"the label {show(index[index.duplicated()][0])} comes twice; list each once.")
        self.index: pd.Index = index

    @classmethod
    def of_distinct(cls, texts: pd.Index) -> Self:
        """For a reader that has told the texts apart already, which is most of its time if they are many."""
        labels = cls(texts[:1])
        labels.index = texts
        return labels

    def __len__(self) -> int:
        return len(self.index)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Labels) and type(other) is type(self) and self.index.equals(other.index)

    def __repr__(self) -> str:
        return f"[{show_some(self.index)}]"


class Ordered(Labels):
    """Labels whose order means something, lowest first. Numbers and dates are ordered by value."""

    def __repr__(self) -> str:
        return f"Ordered({super().__repr__()})"


class Combinations(Labels):
    """The distinct rows of a frame, as one attribute. Each column becomes a grouping of it."""

    def __init__(self, frame: pd.DataFrame | Mapping[str, Iterable[Any]]) -> None:
        if not isinstance(frame, pd.DataFrame | Mapping):
            raise InputError(f"Combinations got {show(frame)}; give a frame with a column for each label.")
        try:
            rows = pd.DataFrame(frame).drop_duplicates()
        except (TypeError, ValueError) as error:
            raise InputError(f"Combinations needs columns of labels, of equal length ({error}).") from None
        if not rows.columns.is_unique or len(rows.columns) < 2:
            raise InputError(
                f"Combinations got the columns {show_some(rows.columns)}; give two or more, each once."
            )
        self.columns = {name: _grouped(name, rows[name]) for name in rows.columns}
        labels = (attribute.index[codes] for attribute, codes in self.columns.values())
        super().__init__(zip(*labels, strict=True))

    def __repr__(self) -> str:
        return f"Combinations({len(self):,} of {', '.join(self.columns)})"


@dataclass(frozen=True)
class Continuous:
    """A real number from `low` to `high`."""

    low: float
    high: float

    def __post_init__(self) -> None:
        if number("low", self.low) >= number("high", self.high):
            raise InputError(f"Continuous({self.low}, {self.high}) is empty; give a low below the high.")


Attribute: TypeAlias = range | Labels | Continuous | Text


def _attribute(values: Any) -> Attribute:
    if isinstance(values, pd.RangeIndex):
        values = range(values.start, values.stop, values.step)
    if isinstance(values, range) and not values:
        raise InputError(f"{values} is empty; give at least one value.")
    if isinstance(values, Attribute):
        return values
    if isinstance(dtype := getattr(values, "dtype", values), pd.CategoricalDtype):
        return Ordered(dtype.categories) if dtype.ordered else Labels(dtype.categories)
    labels = Labels(values)
    in_order = isinstance(
        labels.index, pd.DatetimeIndex | pd.TimedeltaIndex | pd.PeriodIndex | pd.IntervalIndex
    )
    return Ordered(labels.index) if in_order else labels


def _grouped(name: str, groups: pd.Series) -> tuple[Labels, Ints]:
    """The labels in a column, and each row's place among them."""
    with naming(f"Grouping {name!r}"):
        attribute = _attribute(
            groups if isinstance(groups.dtype, pd.CategoricalDtype) else list(groups.unique())
        )
        assert isinstance(attribute, Labels)
        return attribute, positions("it", attribute.index, groups)


@dataclass(frozen=True, eq=False)
class Grouping:
    """A name whose label follows from the attribute `source`. `codes` has one for each of its values."""

    source: str
    attribute: Labels
    codes: Ints


def size_of(attribute: Attribute) -> float:
    if isinstance(attribute, range):
        return (attribute[-1] - attribute[0]) // attribute.step + 1  # len() stops at 2**63
    return math.inf if isinstance(attribute, Continuous | Text) else len(attribute)


def index_of(values: range, name: str) -> pd.Index:
    # A RangeIndex finds its length in floats when it lists itself, and overflows past 2**63.
    is_small = max(abs(values.start), abs(values.stop), abs(values.step)) < 2**52
    return pd.Index(values if is_small else list(values), name=name)


class Domain:
    """Named attributes; a cell is one value of each. Nothing is listed until it is needed.

    Ranges, dates, ordered categoricals and `Ordered([...])` are ordered, which the default prior uses.
    Other lists are labels, even if they hold numbers. `Domain()` is a single cell.
    """

    def __init__(self, mapping: Mapping[str, Any] | None = None, /, **attributes: Any) -> None:
        if not isinstance(mapping, Mapping | None):
            raise InputError(f"Domain got {show(mapping)}; name each attribute: Domain(age=range(100)).")
        checked: dict[str, Attribute] = {}
        for name, values in [*(mapping or {}).items(), *attributes.items()]:
            if not isinstance(name, str) or name in checked:
                raise InputError(f"Domain got the attribute name {show(name)}; give each a text of its own.")
            with naming(f"Attribute {name!r}"):
                checked[name] = _attribute(values)
        self._attributes = checked
        self.exclusions: tuple[Condition, ...] = ()
        self._groupings: dict[str, Grouping] = {}
        for source, values in checked.items():
            for name, (attribute, codes) in getattr(values, "columns", {}).items():
                self._add(name, Grouping(source, attribute, codes))

    def _add(self, name: str, grouping: Grouping) -> None:
        if not isinstance(name, str) or name in self:
            raise InputError(f"a grouping is called {show(name)}; give it a text that names nothing else.")
        self._groupings = {**self._groupings, name: grouping}

    @property
    def groupings(self) -> Mapping[str, Grouping]:
        return MappingProxyType(self._groupings)

    @property
    def attributes(self) -> Mapping[str, Attribute]:
        return MappingProxyType(self._attributes)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self._attributes)

    @property
    def shape(self) -> tuple[float, ...]:
        return tuple(size_of(attribute) for attribute in self._attributes.values())

    @property
    def size(self) -> float:
        """The number of cells, impossible ones included; infinite with a Continuous or a Text."""
        return math.prod(self.shape)

    def __contains__(self, name: object) -> bool:
        return name in self._attributes or name in self._groupings

    def __getitem__(self, name: str) -> Attribute:
        if name not in self:
            known = show_some([*self.names, *self._groupings], 20)
            raise InputError(f"there is no attribute {name!r}. Use one of: {known}.")
        return self._groupings[name].attribute if name in self._groupings else self._attributes[name]

    def source(self, name: str) -> str:
        """The attribute that a name depends on: itself, unless it is a grouping."""
        self[name]  # names those that do exist
        return self._groupings[name].source if name in self._groupings else name

    def group(
        self, of: str, /, **groupings: Mapping[Any, Any] | pd.Series | Callable[[Any], Any]
    ) -> "Domain":
        """A copy with more names, whose labels follow from those of `of`: `group("block", county={...})`.

        Queries use a grouping as they do an attribute, but it adds no cells. An ordered categorical Series
        gives an ordered one.
        """
        values = self[of]
        if isinstance(values, Continuous | Text) or size_of(values) > MAX_CELLS:
            raise InputError(
                f"{of!r} is {show(values)}, which cannot be listed. Group it with col({of!r}).cut(edges)."
            )
        labels = index_of(values, of) if isinstance(values, range) else values.index.rename(of)
        wider = copy.copy(self)
        for name, given in groupings.items():
            attribute, codes = _grouped(name, _group_of_each(name, labels, given))
            codes = codes[self._groupings[of].codes] if of in self._groupings else codes
            wider._add(name, Grouping(self.source(of), attribute, codes))
        return wider

    def extended(self, name: str, values: Any) -> "Domain":
        """A copy with one more attribute, last."""
        added, wider = Domain({name: values}), copy.copy(self)
        if taken := [each for each in (name, *added.groupings) if each in self]:
            raise InputError(f"the domain already has {taken[0]!r}; give the new attribute another name.")
        wider._attributes = self._attributes | added._attributes
        wider._groupings = self._groupings | added._groupings
        return wider

    def restricted(self, names: Collection[str], exclusions: Iterable["Condition"]) -> "Domain":
        """A copy with only these attributes, their groupings, and these exclusions."""
        part = copy.copy(self)
        part._attributes = {name: values for name, values in self._attributes.items() if name in names}
        part._groupings = {name: each for name, each in self._groupings.items() if each.source in names}
        part.exclusions = tuple(exclusions)
        return part

    def exclude(self, condition: "Condition") -> "Domain":
        """A copy of the domain in which no record can meet the condition."""
        if not hasattr(condition, "uses") or not hasattr(condition, "mask"):
            raise InputError(f"exclude got {show(condition)}; give a condition such as col('age') < 16.")
        narrowed = copy.copy(self)
        narrowed.exclusions = (*self.exclusions, condition)
        return narrowed

    def __repr__(self) -> str:
        attributes = ", ".join(
            f"{name}={show(values) if isinstance(values, range) else values}"
            for name, values in self._attributes.items()
        )
        groupings = "".join(
            f".group({each.source!r}, {name}={each.attribute})"
            for name, each in self._groupings.items()
            if name not in getattr(self[each.source], "columns", ())
        )
        return f"Domain({attributes}){groupings}" + "".join(f".exclude({rule})" for rule in self.exclusions)


def as_domain(given: object) -> Domain:
    if not isinstance(given, Domain):  # only the type is shown, as it may be a frame of private records
        raise InputError(f"the domain is a {type(given).__name__}; give a Domain(...).")
    return given


def _group_of_each(name: str, labels: pd.Index, given: Any) -> pd.Series:
    if isinstance(given, Mapping):
        given = pd.Series(list(given.values()), index=pd.Index(list(given), tupleize_cols=False))
    if not isinstance(given, pd.Series):
        if not callable(given):
            raise InputError(f"the grouping {name!r} is {show(given)}; give a dict, a Series or a function.")
        return pd.Series([given(label) for label in labels])
    places = positions(f"the grouping {name!r}", labels, given.index.to_flat_index())
    # A label may come more than once, as in a long frame, if its group is always the same.
    distinct = pd.DataFrame({"place": places, "group": given.array}).drop_duplicates().sort_values("place")
    if (wrong := (times := np.bincount(distinct["place"], minlength=len(labels))) != 1).any():
        raise InputError(
            f"the grouping {name!r} has {times[wrong.argmax()]} groups for {labels.name}="
            f"{show(labels[int(wrong.argmax())])}. Give each label exactly one."
        )
    return distinct["group"]
