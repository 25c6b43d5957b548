"""The junction tree of a release's tables: an order of the attributes in which each depends on few others."""

import math
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from bayesdp.arrays import Array, Floats, Ints

# Attributes, by their places in the domain.
Scope: TypeAlias = tuple[int, ...]

_FEWEST_TOURS, _WORK, _CLOSE, _TINY = 6, 3_000_000, 1e-4, 1e-200


def cliques_of(sizes: Sequence[int], scopes: Sequence[Scope]) -> list[Scope]:
    """A clique for each attribute, which it ends. The others in it end earlier cliques, in the same order."""
    neighbours: dict[int, set[int]] = {each: set() for each in range(len(sizes))}
    for scope in scopes:
        for each in scope:
            neighbours[each] |= set(scope) - {each}

    def cost(each: int) -> tuple[bool, int]:
        # An attribute whose neighbours are all joined costs nothing that the tables do not.
        own = neighbours[each]
        filling = any(len(own - neighbours[other]) > 1 for other in own)
        return filling, sizes[each] * math.prod(sizes[other] for other in own)

    costs, eliminated = {each: cost(each) for each in neighbours}, {}
    while costs:
        last = min(costs, key=costs.__getitem__)
        del costs[last]
        own = eliminated[last] = neighbours.pop(last)
        for other in own:
            neighbours[other] = (neighbours[other] | own) - {other, last}
        costs |= {other: cost(other) for other in own.union(*(neighbours[each] for each in own))}
    order = list(eliminated)[::-1]
    return [(*sorted(eliminated[each], key=order.index), each) for each in order]


def laid_over(table: Array, scope: Scope, clique: Scope) -> Array:
    """A table with the axes of `scope`, shaped to broadcast over a clique that holds them."""
    turned = table.transpose([scope.index(each) for each in clique if each in scope])
    return np.expand_dims(turned, [place for place, each in enumerate(clique) if each not in scope])


def _margin(table: Floats, clique: Scope, scope: Scope) -> Floats:
    others = tuple(place for place, each in enumerate(clique) if each not in scope)
    return np.asarray(table.sum(others, keepdims=True))


def _pooled(table: Floats, pools: Ints) -> Floats:
    return np.asarray(np.bincount(pools.ravel(), table.ravel())[pools])


def _tour(cliques: Sequence[Scope]) -> list[tuple[int, int]]:
    """A walk along each edge of the tree and back. A clique with no parent hangs from the first."""
    homes = {clique[-1]: place for place, clique in enumerate(cliques)}
    tour: list[tuple[int, int]] = []
    for place, clique in list(enumerate(cliques))[1:]:
        parent = homes[clique[-2]] if len(clique) > 1 else 0
        at = next((index for index, (start, _) in enumerate(tour) if start == parent), 0)
        tour[at:at] = [(parent, place), (place, parent)]
    return tour


def conditionals(
    cliques: Sequence[Scope],
    sizes: Sequence[int],
    tables: Sequence[Mapping[Scope, Floats]],
    pools: Mapping[Scope, Ints],
) -> list[Floats]:
    """The law of each clique's last attribute given its others, in the model that the tables alone imply.

    That is the one of greatest entropy, which raking finds. `tables` has, for each clique, those that its
    last attribute completes. Each is raked as a tour of the tree brings its clique up to date.
    A table that has `pools` is matched only in the sums of the cells that have one number there.
    """
    targets = [
        {scope: laid_over(table / table.sum(), scope, clique) for scope, table in own.items()}
        for clique, own in zip(cliques, tables, strict=True)
    ]
    joints = [np.ones([sizes[each] for each in clique]) for clique in cliques]
    # What each clique and its parent last agreed on.
    shared = [np.ones(joint.shape[:-1]) for joint in joints]
    tour, worst = _tour(cliques) or [(0, 0)], math.inf
    for _ in range(_FEWEST_TOURS + _WORK // sum(joint.size + 1000 for joint in joints)):
        before, worst = worst, 0.0
        for start, end in tour:
            for scope, table in targets[start].items():
                found = _margin(joints[start], cliques[start], scope)
                if scope in pools:
                    joints[start] *= table > 0
                    which = laid_over(pools[scope], scope, cliques[start])
                    table, found = _pooled(table, which), _pooled(found, which)
                joints[start] *= table / (found + _TINY)
                worst = max(worst, float(np.abs(found - table).sum()))
            edge = max(start, end)
            scope = cliques[edge][:-1]
            found = _margin(joints[start], cliques[start], scope).reshape(shared[edge].shape)
            joints[end] *= laid_over(found / (shared[edge] + _TINY), scope, cliques[end])
            shared[edge] = found
        if worst < _CLOSE or abs(before - worst) < 1e-3 * worst:
            break
    return [joint / (joint.sum(axis=-1, keepdims=True) + _TINY) for joint in joints]
