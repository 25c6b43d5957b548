"""A wide domain's attributes, and grids of a few of them at a time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesdp.arrays import MAX_AXES, Ints
from bayesdp.axis import Axis, Use, User, axis_of
from bayesdp.domain import MAX_CELLS, Domain
from bayesdp.errors import TooLargeError, show_some
from bayesdp.grid import Grid, names_used, shortened, told_apart
from bayesdp.release import Release

MAX_VALUES = 2**16
# A larger grid is worth merging before a question is put to it.
_QUICKLY_LISTED = 2**16
_BYTES_PER_CELL = 64


@dataclass(frozen=True, eq=False)
class Attribute:
    """Records hold a place among the `values`. `sets` gives each value's class."""

    name: str
    values: Axis
    sets: Ints

    @cached_property
    def size(self) -> int:
        """The number of classes."""
        return int(self.sets.max()) + 1

    @property
    def is_merged(self) -> bool:
        return self.size < len(self.sets)

    @cached_property
    def classes(self) -> Axis:
        return self.values.merged(self.sets) if self.is_merged else self.values

    def whole(self) -> "Attribute":
        return Attribute(self.name, self.values, np.arange(len(self.sets)))

    def seen_by(self, domain: Domain, uses: Sequence[Use]) -> "Attribute":
        return Attribute(self.name, self.values, told_apart(domain, self.name, self.values, uses))


def attributes_of(release: Release) -> list[Attribute]:
    """Each has a class for all the values that nothing in the release tells apart."""
    domain = release.domain
    readers: dict[str, list[Use]] = {name: [] for name in domain.names}
    users: list[User] = [*release.observations, *domain.exclusions]
    for user in users:
        for use in user.uses():
            for name in {domain.source(read) for read in use.reads(domain)}:
                readers[name].append(use)
    found = []
    for name, uses in readers.items():
        axis = axis_of(name, domain[name], uses)
        axis = shortened(domain, name, axis, uses)
        if len(axis.values) > MAX_VALUES:
            raise TooLargeError(
                f"{name!r} has {len(axis.values):,} values; in a domain too large to list, the limit is "
                f"{MAX_VALUES:,}. Use coarser values, or fit each region by itself with fit_each."
            )
        found.append(Attribute(name, axis, told_apart(domain, name, axis, uses)))
    return found


class Part(Grid):
    """A cell for each combination of some attributes' classes. Only exclusions among those apply."""

    def __init__(self, domain: Domain, attributes: Sequence[Attribute]) -> None:
        self.attributes = attributes
        self.axes = {each.name: each.classes for each in attributes}
        self._merged = {each.name: (each.values, each.sets) for each in attributes if each.is_merged}
        self.shape = tuple(each.size for each in attributes)
        self.size = math.prod(self.shape)
        if self.size > MAX_CELLS or len(attributes) > MAX_AXES:
            raise TooLargeError(
                f"it crosses {show_some(list(self.axes), 8)}, whose table has {self.size:,} cells and would "
                f"need {memory(self.size * _BYTES_PER_CELL)}; the limit is {MAX_CELLS:,} cells, of "
                f"{MAX_AXES} attributes. Ask about fewer attributes at a time and combine the answers, or "
                "use the records of .synthetic(draw)."
            )
        rules = [rule for rule in domain.exclusions if set(names_used(domain, rule)) <= set(self.axes)]
        self.domain = domain.restricted(self.axes, rules)
        self.possible = ~self._excluded()

    @staticmethod
    def asked(domain: Domain, attributes: Sequence[Attribute], question: User) -> "Part":
        """The grid on which a question is answered."""
        names = names_used(domain, question)
        read = [each.whole() for each in attributes if each.name in names]
        if math.prod(each.size for each in read) > _QUICKLY_LISTED:
            uses = [use for user in (question, *domain.exclusions) for use in user.uses()]
            read = [each.seen_by(domain, uses) for each in read]
        part = Part(domain, read)
        part.check_resolves(question)
        return part


def memory(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size < 1e15 else f"{size / 1e9:.1e} GB"
