"""Which tables can join a wide release and leave it quick to fit."""

import math
from collections.abc import Iterable, Sequence

from bayesdp.axis import User
from bayesdp.grid import names_used
from bayesdp.inference.wide.junction import Scope, cliques_of
from bayesdp.inference.wide.parts import attributes_of
from bayesdp.inference.wide.regions import MAX_CLIQUE_CELLS
from bayesdp.release import Release

MOST_ADDED_CELLS = 2**16


class Cliques:
    """`release` must tell apart every value that the tables do."""

    def __init__(self, release: Release) -> None:
        self._domain, self._sizes = release.domain, [each.size for each in attributes_of(release)]
        self._scopes = [*map(self._scope, release.observations), *map(self._scope, release.domain.exclusions)]
        self._most = min(self._cells([]) + MOST_ADDED_CELLS, MAX_CLIQUE_CELLS)

    def _scope(self, user: User) -> Scope:
        places = map(self._domain.names.index, names_used(self._domain, user))
        return tuple(place for place in places if self._sizes[place] > 1)

    def _cells(self, tables: Iterable[User]) -> int:
        cliques = cliques_of(self._sizes, [*self._scopes, *map(self._scope, tables)])
        return sum(math.prod(self._sizes[each] for each in clique) for clique in cliques)

    def excess(self, tables: Sequence[User]) -> list[int]:
        """The places of the tables for which there is no room, if each is added in turn."""
        kept, left = list[User](), []
        for place, table in enumerate(tables):
            if self._cells([*kept, table]) <= self._most:
                kept.append(table)
            else:
                left.append(place)
        return left
