"""A domain's cells, listed in C order; and the rows of a frame, standing in for them."""

import copy
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import product

import numpy as np
import pandas as pd

from bayesdp.arrays import MAX_AXES, Array, Axes, Bools, Floats, Ints, positions
from bayesdp.axis import Axis, Summed, Use, User, axis_of, binned, is_listed, is_quantity
from bayesdp.domain import MAX_CELLS, Continuous, Domain, as_domain, size_of
from bayesdp.errors import InputError, TooLargeError, naming, show, show_some
from bayesdp.text import Text

__all__ = ["MAX_CELLS", "Axis", "Grid", "Records", "is_quantity", "names_used"]

# When cells must be merged, a range longer than this is binned, if it can be.
_LONG_RANGE = 1000


def names_used(domain: Domain, user: User) -> tuple[str, ...]:
    """The attributes that a query, condition or observation depends on, in the domain's order."""
    used = {domain.source(name) for use in user.uses() for name in use.reads(domain)}
    return tuple(name for name in domain.names if name in used)


def _readings(domain: Domain, name: str, uses: Sequence[Use]) -> list[tuple[Use, str]]:
    return [(use, read) for use in uses for read in use.reads(domain) if domain.source(read) == name]


def shortened(domain: Domain, name: str, axis: Axis, uses: Sequence[Use]) -> Axis:
    """A long range's axis in bins, if `uses` allow it."""
    attribute = domain[name]
    # A grouping, or a use that gives no detail, needs the values listed.
    direct = all(read == name and type(use) is not Use for use, read in _readings(domain, name, uses))
    if axis.edges is None and isinstance(attribute, range) and len(attribute) > _LONG_RANGE and direct:
        with suppress(TooLargeError):  # something needs its values one by one
            return binned(name, attribute, uses)
    return axis


def told_apart(domain: Domain, name: str, axis: Axis, uses: Sequence[Use]) -> Ints:
    """A number for each of an axis's values, equal for those that no use tells apart."""
    if axis.edges is not None:
        return np.arange(len(axis.values))
    sets = np.zeros(len(axis.values), dtype=np.int64)
    for use, read in _readings(domain, name, uses):
        seen = axis if read == name else axis_of(read, domain[read], ())
        classes = pd.factorize(use.classes(read, seen))[0]
        classes = classes if read == name else classes[domain.groupings[read].codes]
        sets = pd.factorize(sets * len(sets) + classes)[0]
        if sets[-1] + 1 == len(sets):  # all are apart already
            break
    if axis.ordered:  # a set must be one run, or the order would mean nothing
        order = np.argsort(axis.rank)
        sets = pd.factorize(np.cumsum(np.diff(sets[order], prepend=0) != 0)[axis.rank])[0]
    return np.asarray(sets)


class Grid:
    """The cells of a domain. A continuous or very long attribute is cut only where `users` need it cut.

    A domain of more than `merge_above` cells has one cell for all the values that no user tells apart.
    """

    def __init__(self, domain: Domain, users: Iterable[User] = (), merge_above: float = math.inf) -> None:
        domain = as_domain(domain)
        if len(domain.names) > MAX_AXES:
            raise TooLargeError(
                f"The domain has {len(domain.names):,} attributes; the limit for one table is {MAX_AXES}. "
                "Leave out attributes that you will not ask about, with their observations."
            )
        uses = [use for user in (*users, *domain.exclusions) for use in user.uses()]
        self.domain = domain
        self.axes = {name: axis_of(name, values, uses) for name, values in domain.attributes.items()}
        # For a merged attribute: its values in full, and the set that each is in.
        self._merged: dict[str, tuple[Axis, Ints]] = {}
        if merging := math.prod(len(axis.values) for axis in self.axes.values()) > merge_above:
            for name in domain.names:
                self._merge(name, uses)
        self.shape = tuple(len(axis.values) for axis in self.axes.values())
        self.size = math.prod(self.shape)
        if self.size > MAX_CELLS:
            raise TooLargeError(
                f"The domain has {self.size:,} cells{' that the observations tell apart' * merging}; "
                f"the limit is {MAX_CELLS:,}. Leave out attributes that you will not ask about"
                f"{', with their observations' * merging}, or use coarser values."
            )
        self.possible: Bools = ~self._excluded()
        if not self.possible.any():
            raise InputError(f"{domain} excludes every cell. Exclude only what cannot occur.")

    @staticmethod
    def around(domain: Domain, user: User, merge_above: float = MAX_CELLS) -> "Grid":
        """The cells of just the attributes that `user` reads, and of those that exclusions tie to them."""
        own = set(names_used(domain, user))
        rules = [(rule, set(names_used(domain, rule))) for rule in domain.exclusions]
        tied = [(rule, names) for rule, names in rules if names & own]
        part = domain.restricted(own.union(*(names for _, names in tied)), [rule for rule, _ in tied])
        return Grid(part, [user], merge_above)

    def _merge(self, name: str, uses: Sequence[Use]) -> None:
        axis = self.axes[name] = shortened(self.domain, name, self.axes[name], uses)
        sets = told_apart(self.domain, name, axis, uses)
        if sets.max() + 1 < len(sets):
            self._merged[name], self.axes[name] = (axis, sets), axis.merged(sets)

    def _excluded(self) -> Bools:
        excluded = np.zeros(self.size, dtype=bool)
        self.possible = ~excluded
        for rule in self.domain.exclusions:
            with naming(f"exclude({rule})"):
                excluded |= self.flat(rule.mask(self))
            self.possible = ~excluded  # a later rule need not group what an earlier one ruled out
        return excluded

    @property
    def is_merged(self) -> bool:
        return bool(self._merged)

    @cached_property
    def labels(self) -> Axes:
        return tuple(axis.labels for axis in self.axes.values())

    def axis(self, name: str, coarsening: Use | None = None) -> Axis:
        """The values that a query sees of an attribute or a grouping. `spread` lays them over the cells."""
        if self.domain.source(name) != name:
            return axis_of(name, self.domain[name], ())
        return self._merged[name][0] if name in self._merged else self.axes[name]

    def spread(self, name: str, values: Array, *, strict: bool = True) -> Array:
        """One value for each of `axis(name)`, shaped to broadcast over the cells."""
        if (source := self.domain.source(name)) != name:
            values = values[self.domain.groupings[name].codes]
        if source in self._merged:
            sets = self._merged[source][1]
            firsts = values[np.unique(sets, return_index=True)[1]]
            if strict and (split := firsts[sets] != values).any():
                raise InputError(
                    f"it depends on whether {source!r} is {self.axes[source].labels[sets[split.argmax()]]}, "
                    "or on which. No observation tells those apart, and the domain is so large that they "
                    "share a cell. Ask about them together, or leave other attributes out of the domain."
                )
            values = firsts
        return self.along(source, values)

    def along(self, name: str, values: Array) -> Array:
        """One value for each of `axes[name]`, shaped to broadcast over the cells."""
        return values.reshape([-1 if name == other else 1 for other in self.axes])

    def flat(self, values: Array) -> Array:
        return np.broadcast_to(values, self.shape).reshape(-1)

    def multiplicity(self) -> Floats:
        """How many of the domain's cells each listed cell stands for.

        A continuous bin that the release cut counts once, and its fine bins share that by width.
        """
        counts = np.ones(self.size)
        for name, axis in self.axes.items():
            if axis.weights is not None:
                counts *= self.flat(self.along(name, axis.weights))
        return counts

    def binned_sums(self, user: User) -> list[str]:
        """The attributes that `user` sums over fine bins."""
        summed = {use.name for use in user.uses() if isinstance(use, Summed)}
        return [name for name, axis in self.axes.items() if name in summed and axis.points is not None]

    def corners(self, user: User) -> Iterator["Grid"]:
        """Copies in which the records of each summed bin are at its ends, in every combination."""
        names = self.binned_sums(user)
        for ends in product(*(self.axes[name].extremes for name in names)):
            corner = copy.copy(self)
            moved = {
                name: replace(self.axes[name], points=end) for name, end in zip(names, ends, strict=True)
            }
            corner.axes = {**self.axes, **moved}
            yield corner

    def check_resolves(self, user: User) -> None:
        """Refuse a question that cuts through a bin."""
        for name, axis in self.axes.items():
            if (edges := axis.edges) is not None:
                points = {p for use in user.uses() for p in use.breaks(name, self.domain[name])} - set(edges)
                if inside := [point for point in points if edges[0] < point < edges[-1]]:
                    place = int(np.searchsorted(edges, min(inside)))
                    raise InputError(
                        f"it cuts {name!r} at {show(min(inside))}, inside one of the release's bins, from "
                        f"{show(edges[place - 1])} to {show(edges[place])}. Ask at their edges, or give "
                        "the attribute as a range of the values that you want to tell apart."
                    )


class Records(Grid):
    """A grid whose cells are the rows of a frame: `query.linear_map(records)` is what each row adds.

    The frame needs a column only for the attributes that are read. Errors show its values, so it must be
    public.
    """

    def __init__(self, domain: Domain, frame: pd.DataFrame) -> None:
        if not isinstance(frame, pd.DataFrame):
            raise InputError(f"the rows are a {type(frame).__name__}; give a pandas DataFrame.")
        self.domain, self.axes, self._merged = domain, {}, {}
        self.shape, self.size = (len(frame),), len(frame)
        self._columns = list(frame.columns)
        self._places: dict[str, Ints] = {}
        for name in domain.names:
            if self._columns.count(name) == 1:
                self._read(name, frame[name])
        known = [rule for rule in domain.exclusions if set(names_used(domain, rule)) <= set(self.axes)]
        self.domain = domain.restricted(domain.names, known)
        if (excluded := self._excluded()).any():
            raise InputError(
                f"the row {show(frame.index[excluded.argmax()])} is in a cell that the domain excludes. "
                "Drop the row, or the exclusion."
            )

    def _read(self, name: str, column: pd.Series) -> None:
        attribute = self.domain[name]
        axis = self.axes[name] = axis_of(name, attribute, ())
        if is_listed(attribute):
            self._places[name] = self._places_of(name, column)
            return
        assert axis.edges is not None
        if isinstance(attribute, Text):
            self._places[name], strings = column.astype(object).map(attribute.checked).factorize()
            self.axes[name] = replace(axis, values=pd.Index(strings, name=name, dtype=object))
            return
        (low, high), values = axis.edges, self._numbers_of(name, column)
        # The top of a continuous attribute belongs to its last bin.
        whole = isinstance(attribute, range)
        keys = values.astype(np.int64) if whole else np.minimum(values, np.nextafter(high, low))
        self.axes[name] = replace(axis, values=pd.Index(keys, name=name), points=values.astype(np.float64))
        self._places[name] = np.arange(len(column))

    def _places_of(self, name: str, column: pd.Series) -> Ints:
        codes, distinct = column.factorize(use_na_sentinel=False)
        return np.asarray(positions(f"the column {name!r}", self.axes[name].values, distinct)[codes])

    def _numbers_of(self, name: str, column: pd.Series) -> Array:
        attribute, edges = self.domain[name], self.axes[name].edges
        assert edges is not None
        (low, high), whole = edges, size_of(attribute) < math.inf
        numbers = pd.to_numeric(column, errors="coerce")
        exact = whole and numbers.dtype == np.int64
        values = numbers.to_numpy() if exact else numbers.to_numpy(np.float64, na_value=np.nan)
        inside = (values >= low) & (
            (values < high) & (values == np.floor(values)) if whole else values <= high
        )
        if not inside.all():
            raise InputError(
                f"the column {name!r} has {show(column.iloc[inside.argmin()])} in the row "
                f"{show(column.index[inside.argmin()])}, outside {attribute}. Clip it, or drop the row."
            )
        return np.asarray(values)

    def axis(self, name: str, coarsening: Use | None = None) -> Axis:
        if (source := self.domain.source(name)) not in self.axes:
            raise InputError(
                f"the frame has the columns {show_some(self._columns, 20)}, but needs one called {source!r}."
            )
        axis, attribute = super().axis(name), self.domain[name]
        if axis.edges is None or coarsening is None:
            return axis
        # A table has the domain's labels, whether or not a row has each.
        assert isinstance(attribute, range | Continuous)
        return replace(axis, values=axis.values.append(binned(name, attribute, [coarsening]).values))

    def along(self, name: str, values: Array) -> Array:
        return values[self._places[name]]
