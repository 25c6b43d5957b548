"""The steps by which drawn tables become a data set: first each attribute's class, and then its value."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesdp.arrays import Array, Floats, Ints
from bayesdp.inference.loglinear.bases import WALK_VARIANCE
from bayesdp.inference.loglinear.scales import typical_scales
from bayesdp.inference.wide.dependence import Column, measured_dependence, walks
from bayesdp.inference.wide.junction import Scope, conditionals, laid_over
from bayesdp.inference.wide.kernels.dealing import Dealing
from bayesdp.inference.wide.kernels.rounding import Counting
from bayesdp.inference.wide.parts import Attribute
from bayesdp.inference.wide.regions import Regions
from bayesdp.inference.wide.tables import TableDraws
from bayesdp.inference.wide.terms import distances

# The sd of the log of a learned main effect's size, where nothing measured it.
_DOUBT = 0.6


class _Table(NamedTuple):
    # Its cells' places among those drawn, as (rows, levels), and each group's row.
    places: Ints
    row_of: Ints
    # Which of its cells are matched as one, if any are.
    pools: Ints | None = None


class _Step(NamedTuple):
    column: Column
    # The earlier steps whose columns make its groups, and whether no table pairs each with this one.
    sources: list[tuple[int, bool]]
    law: Floats
    # The largest tables, and then their margins.
    tables: list[_Table]
    largest: int = 1
    is_open: bool = False


class Recipe:
    """`finals` has the step that gives each attribute's value."""

    def __init__(self, regions: Regions, drawn: TableDraws, fixed: Floats | None) -> None:
        self._regions, self._fixed, self._drawn, means = regions, fixed, drawn, drawn.means
        self._measured = measured_dependence(regions, means)
        cliques, scopes = regions.cliques, list(regions.tables)
        self.finals = np.argsort([clique[-1] for clique in cliques])
        completed = [[s for s in scopes if clique[-1] in s and set(s) <= set(clique)] for clique in cliques]
        self._pools = _pools(regions, drawn.patterns)
        laws = conditionals(
            cliques,
            regions.sizes,
            [{s: regions.table(means, s) for s in own} for own in completed],
            self._pools,
        )
        self._steps = [self._step(*each) for each in zip(cliques, completed, laws, strict=True)]
        self._merged = [index for index, each in enumerate(regions.attributes) if each.is_merged]
        start = regions.size
        for index in self._merged:
            attribute = regions.attributes[index]
            law = 1.0 * (np.arange(attribute.size)[:, None] == attribute.sets)
            own = _Table(
                np.arange(start, start := start + len(attribute.sets)), np.zeros(attribute.size, np.int64)
            )
            even = np.ones(len(attribute.sets))
            column = Column(self._measured[index], even, _places(attribute.whole(), even))
            self._steps.append(_Step(column, [(int(self.finals[index]), False)], law, [own]))
            self.finals[index] = len(self._steps) - 1
        self.columns = [step.column for step in self._steps]
        self.is_open = any(step.is_open for step in self._steps)
        self._laws = np.concatenate([step.law.reshape(-1) for step in self._steps])

    def _step(self, clique: Scope, scopes: list[Scope], law: Floats) -> _Step:
        regions, levels, tables = self._regions, law.shape[-1], []
        largest = [a for a in scopes if not any(set(a) < set(b) for b in scopes)]
        for scope in largest + [scope for scope in scopes if scope not in largest]:
            places = laid_over(
                regions.tables[scope].places.reshape(regions.tables[scope].shape), scope, clique
            )
            rows = np.arange(places.size // levels).reshape(places.shape[:-1])
            pools = laid_over(self._pools[scope], scope, clique).reshape(-1) if scope in self._pools else None
            tables.append(
                _Table(places.reshape(-1), np.broadcast_to(rows, law.shape[:-1]).reshape(-1), pools)
            )
        sources = [
            (int(self.finals[each]), all(each not in s or s in self._pools for s in scopes))
            for each in clique[:-1]
        ]
        shares = regions.table(self._drawn.means, clique[-1:])
        column = Column(self._measured[clique[-1]], shares, _places(regions.attributes[clique[-1]], shares))
        return _Step(
            column,
            sources,
            law,
            tables,
            len(largest),
            len(largest[0]) < len(clique) or largest[0] in self._pools,
        )

    def with_values(self, cells: Floats, rng: np.random.Generator) -> Floats:
        """Draws of the regions' cells, with each merged class shared among its values as the prior has it."""
        parts = [cells]
        for index in self._merged:
            attribute = self._regions.attributes[index]
            shares = prior_shares(attribute.whole(), len(cells), self._fixed, rng)
            classes = cells[:, self._regions.tables[index,].cells] / (
                shares @ self._steps[self.finals[index]].law.T
            )
            parts.append(shares * classes[:, attribute.sets])
        return np.hstack(parts)

    def workspace(self, queues: NDArray[np.uint16]) -> tuple[Dealing, Counting]:
        """With scratch arrays of its own."""
        # Each hand splits a row at most once for each cell of a clique.
        rows = queues[0].size + queues.shape[1] * len(self._laws)
        steps, sources, tables, law, ranks = [], list[list[int]](), list[_Table](), 0, 0
        for step in self._steps:
            *shape, levels = step.law.shape
            span = len(sources), len(sources) + len(shape), len(tables), len(tables) + step.largest
            sources += [[at, math.prod(shape[i + 1 :]), apart] for i, (at, apart) in enumerate(step.sources)]
            tables += step.tables
            steps.append([levels, math.prod(shape), *span, len(tables), law, ranks, step.is_open])
            law, ranks = law + step.law.size, ranks + levels
        places = np.concatenate([table.places for table in tables])
        rows_of = [table.places.size // step.law.shape[-1] for step in self._steps for table in step.tables]
        layout = (
            _starts([table.places for table in tables]),
            rows_of,
            _starts([table.row_of for table in tables]),
        )
        most_levels, most_groups = np.max(steps, axis=0)[:2]
        most_cells = max(step.law.size for step in self._steps)
        dealing = Dealing(
            np.array(steps, np.int64),
            np.array(sources, np.int64).reshape(-1, 3),
            places,
            queues,
            np.empty((len(steps), rows), np.uint16),
            np.empty(rows, np.int64),
            np.empty(rows, np.int32),
            np.empty(rows, np.int32),
            np.empty(most_groups, np.int64),
            np.empty((most_groups, 3), np.int64),
            np.empty(most_cells, np.int64),
        )
        counting = Counting(
            np.column_stack(layout),
            np.concatenate([table.row_of for table in tables]),
            np.concatenate([start + _firsts(table) for start, table in zip(layout[0], tables, strict=True)]),
            self._laws,
            1 / self._drawn.leeway.take(places, mode="clip"),
            np.empty(len(places)),
            np.empty(len(places)),
            np.empty(most_groups, np.int64),
            np.empty(most_groups, np.int64),
            np.empty(most_cells),
            np.empty(most_cells, np.int64),
            np.empty(most_levels),
            np.empty(most_groups),
            np.empty(most_levels),
        )
        return dealing, counting


def _pools(regions: Regions, patterns: Array) -> dict[Scope, Ints]:
    """For each table on a cycle that is known only through sums, a number for cells that none tells apart.

    Such a table's own prior knows nothing of the rest of the cycle, so the records need meet only its sums.
    """
    cycles = [set(clique) for clique in regions.cliques if tuple(sorted(clique)) not in regions.tables]
    pools: dict[Scope, Ints] = {}
    for scope, region in regions.tables.items():
        if len(scope) > 1 and any(len(cycle.intersection(scope)) > 1 for cycle in cycles):
            kinds, which = np.unique(patterns[region.cells], return_inverse=True)
            pools |= {scope: which.reshape(region.shape)} if len(kinds) < len(which) else {}
    return pools


def _firsts(table: _Table) -> Ints:
    if table.pools is None:
        return np.arange(len(table.places))
    return np.asarray(np.unique(table.pools, return_index=True)[1][table.pools])


def _starts(arrays: Sequence[Ints]) -> Ints:
    return np.cumsum([0, *map(len, arrays[:-1])])


def _places(attribute: Attribute, shares: Floats) -> Floats | None:
    return distances(attribute, shares + 1e-9) if attribute.classes.ordered else None


def prior_shares(attribute: Attribute, draws: int, fixed: Floats | None, rng: np.random.Generator) -> Floats:
    """Of its classes, from a main effect alone."""
    places, classes = _places(attribute, np.ones(attribute.size)), attribute.classes
    effects = rng.standard_normal((draws, attribute.size))
    if places is not None:
        effects = WALK_VARIANCE**0.5 * walks(places, draws, rng) + 0.4 * (fixed is None) * effects
    effects *= typical_scales(1, fixed)[0] * rng.lognormal(0, _DOUBT * (fixed is None), (draws, 1))
    shares = np.exp((effects - effects.max(axis=1, keepdims=True)).clip(-200))
    shares *= 1 if classes.weights is None or classes.ordered else classes.weights
    return np.asarray(shares / shares.sum(axis=1, keepdims=True))
