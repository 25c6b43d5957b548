"""The tables that a wide release measures, the margins that they share, and the results on their cells."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy import sparse

from bayesdp.arrays import Bools, Floats, Ints
from bayesdp.errors import InputError, TooLargeError, naming, show_some
from bayesdp.grid import names_used
from bayesdp.inference.wide.junction import Scope, cliques_of
from bayesdp.inference.wide.parts import Part, attributes_of, memory
from bayesdp.measurement import Measurement
from bayesdp.observation import Observation
from bayesdp.release import Release
from bayesdp.resolving import resolve

MAX_TABLE_CELLS, MAX_CLIQUE_CELLS = 2**20, 2**23
# A table's shared margins are solved for together. The largest is cheap; these are the others' cells.
MAX_SHARED_CELLS = 3000
_BYTES_PER_TABLE_CELL, _BYTES_PER_CLIQUE_CELL = 2000, 100


@dataclass(frozen=True, eq=False)
class Region:
    """A table, whose `cells` stand among those of all regions. Its `children` are its largest margins."""

    scope: Scope
    shape: tuple[int, ...]
    cells: slice
    children: list[Scope]

    @property
    def places(self) -> Ints:
        return np.arange(self.cells.start, self.cells.stop)

    def places_in(self, margin: Scope) -> Ints:
        """The cell of a margin to which each cell belongs."""
        shape = [size if each in margin else 1 for each, size in zip(self.scope, self.shape, strict=True)]
        return np.broadcast_to(np.arange(math.prod(shape)).reshape(shape), self.shape).reshape(-1)


class Regions:
    """`tables` has each measured table, each margin that two share, each attribute, and last the total.

    `links` times the cells is zero if they agree; each of its rows is about the cell in `linked`.
    `measurements` are the release's, each on the region in `homes`.
    """

    def __init__(self, release: Release) -> None:
        self.release, self.attributes = release, attributes_of(release)
        self.sizes = [each.size for each in self.attributes]
        domain = release.domain
        self._places = {name: place for place, name in enumerate(domain.names)}
        rules = [set(names_used(domain, rule)) for rule in domain.exclusions]
        read = [set(each.names(domain)) for each in release.observations]
        self.homes = [self._scope(names) for names in read]
        scopes = [*self.homes, *map(self._scope, rules)]
        self.cliques = cliques_of(self.sizes, scopes)
        self._check_cliques()
        self.tables = self._closure(scopes)
        self.size = self.tables[()].cells.stop
        self._check_tables()
        self.measurements: list[Measurement] = []
        for index, (each, names) in enumerate(zip(release.observations, read, strict=True)):
            with naming(release.describe(index)):
                self.measurements.append(self._resolved(each, names, rules))
        self.links, self.linked = self._links()
        self.possible = self._possible(rules)

    def _scope(self, names: set[str]) -> Scope:
        return tuple(sorted(self._places[name] for name in names if self.sizes[self._places[name]] > 1))

    def part(self, scope: Scope) -> Part:
        return Part(self.release.domain, [self.attributes[each] for each in scope])

    def _part(self, names: set[str]) -> Part:
        return Part(self.release.domain, [each for each in self.attributes if each.name in names])

    def _resolved(self, observation: Observation, names: set[str], rules: Sequence[set[str]]) -> Measurement:
        """As when the release was checked, it sees the cells that rules on its attributes exclude."""
        part = self._part(names.union(*(rule for rule in rules if rule & names)))
        found = resolve(observation, part)
        others = tuple(place for place, name in enumerate(part.axes) if name not in names)
        cells = np.where(part.possible, np.arange(part.size), 0).reshape(part.shape)
        return replace(found, matrix=found.matrix[:, cells.max(others).reshape(-1)]) if others else found

    def cells_of(self, scope: Scope) -> int:
        return math.prod(self.sizes[each] for each in scope)

    def _closure(self, scopes: Sequence[Scope]) -> dict[Scope, Region]:
        found = new = {*scopes, *((each,) for each in range(len(self.sizes))), ()}
        order = [clique[-1] for clique in self.cliques]
        while large := [scope for scope in new if len(scope) > 2]:
            new = {tuple(each for each in a if each in b) for a in large for b in found}
            # Records have a table's other attributes before they are given its last.
            new |= {tuple(each for each in a if each != max(a, key=order.index)) for a in large}
            new, found = new - found, new | found
        tables, start = {}, 0
        for scope in sorted(found, key=lambda scope: (-len(scope), scope)):
            inside = [each for each in found if len(each) < len(scope) and set(each) <= set(scope)]
            children = sorted(a for a in inside if not any(set(a) < set(b) for b in inside))
            shape = tuple(self.sizes[each] for each in scope)
            tables[scope] = Region(scope, shape, slice(start, start := start + math.prod(shape)), children)
        return tables

    def _check_cliques(self) -> None:
        if (cells := sum(map(self.cells_of, self.cliques))) > MAX_CLIQUE_CELLS:
            largest = max(self.cliques, key=self.cells_of)
            # A cycle runs through the cliques that eliminating it made, so those count too.
            joined = set(largest).union(*(c for c in self.cliques if len(set(c) & set(largest)) > 1))
            raise self._refusal(
                [i for i, home in enumerate(self.homes) if len(set(home) & joined) > 1],
                f"join {show_some([self.attributes[each].name for each in sorted(largest)], 8)} in a clique "
                f"of {self.cells_of(largest):,} cells, which would need "
                f"{memory(cells * _BYTES_PER_CLIQUE_CELL)}; the limit is {MAX_CLIQUE_CELLS:,} cells in all. "
                "Leave out tables that close cycles, or use coarser values.",
            )

    def _check_tables(self) -> None:
        by_size = sorted(range(len(self.homes)), key=lambda index: -self.cells_of(self.homes[index]))
        if self.size > MAX_TABLE_CELLS:
            raise self._refusal(
                [i for i in by_size if self.cells_of(self.homes[i]) * len(by_size) >= self.size / 2],
                f"bring the cells that are measured to {self.size:,}, which would need "
                f"{memory(self.size * _BYTES_PER_TABLE_CELL)}; the limit is {MAX_TABLE_CELLS:,}. Leave out "
                "the largest, or use coarser values.",
            )
        for scope, region in self.tables.items():
            if (shared := sum(sorted(map(self.cells_of, region.children))[:-1])) > MAX_SHARED_CELLS:
                raise self._refusal(
                    [i for i in by_size if len(set(self.homes[i]) & set(scope)) > 1],
                    f"share margins of {shared:,} cells besides their largest, which would need "
                    f"{memory(100 * shared**2)}; the limit is {MAX_SHARED_CELLS:,}. Use coarser values.",
                )

    def _refusal(self, responsible: Sequence[int], reason: str) -> TooLargeError:
        named = [f"{index + 1}, {self.release.observations[index].query}" for index in responsible]
        more = f"; and {len(named) - 12:,} more" * (len(named) > 12)
        subject = f"Observations {'; '.join(named[:12])}{more}," if named else "The domain's exclusions"
        return TooLargeError(f"{subject} {reason}")

    def _links(self) -> tuple[sparse.csr_array, Ints]:
        rows, columns, linked, count = [], [], [], 0
        for region in self.tables.values():
            for child in region.children:
                rows.append(count + region.places_in(child))
                columns.append(region.places)
                linked.append(self.tables[child].places)
                count += len(linked[-1])
        members, own = np.concatenate(columns), np.concatenate(linked)
        places = np.concatenate([*rows, np.arange(count)]), np.append(members, own)
        signs = np.append(np.ones(len(members)), -np.ones(count))
        return sparse.csr_array((signs, places), (count, self.size)), own

    def _possible(self, rules: Sequence[set[str]]) -> Bools:
        """A cell is impossible if its margin's is, or if all the cells that add up to it are."""
        possible, members, before = np.ones(self.size, bool), self.links.maximum(0), 0
        for names in rules:
            possible[self.tables[self._scope(names)].cells] &= self._part(names).possible
        while before != (before := int(possible.sum())):
            possible[self.linked[members @ possible == 0]] = False
            possible &= members.T @ ~possible[self.linked] == 0
        if not possible.any():
            raise InputError(f"{self.release.domain} excludes every cell. Exclude only what cannot occur.")
        return possible

    def rows_of(self, index: int) -> sparse.csr_array:
        """A measurement's matrix, on the cells of all regions."""
        own = sparse.csr_array(self.measurements[index].matrix, dtype=np.float64)
        columns = own.indices + self.tables[self.homes[index]].cells.start
        rows = sparse.csr_array(
            (own.data * self.possible[columns], columns, own.indptr), (own.shape[0], self.size)
        )
        rows.eliminate_zeros()
        return rows

    def determined(self, known: Bools) -> Bools:
        """These cells, and those that are sums of them."""
        known, members, before = known | ~self.possible, self.links.maximum(0), -1
        while before != (before := int(known.sum())):
            known[self.linked[members @ ~known == 0]] = True
        return known

    def as_release(self) -> Release:
        """The release, with its measurements on the cells of all regions."""
        moved = copy.copy(self.release)
        measurements = (replace(m, matrix=self.rows_of(i).tocsc()) for i, m in enumerate(self.measurements))
        vars(moved).update(fingerprint=self.release.fingerprint, measurements=tuple(measurements))
        return moved

    def table(self, cells: Floats, scope: Scope) -> Floats:
        region = self.tables[scope]
        return cells[region.cells].reshape(region.shape)

    def pairs_in(self, scope: Scope) -> list[Scope]:
        """The pairs of a table's attributes that none of its margins holds."""
        children = self.tables[scope].children
        return [pair for pair in combinations(scope, 2) if not any({*pair} <= {*each} for each in children)]
