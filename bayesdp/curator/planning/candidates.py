"""The measurements that could answer some questions."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import combinations, islice

import pandas as pd

from bayesdp.axis import Summed, Use, axis_of, is_listed
from bayesdp.domain import Continuous, Domain, Labels
from bayesdp.errors import TooLargeError
from bayesdp.grid import names_used
from bayesdp.queries import Column, Histogram, Mean, Quantile, Query, Sum, col
from bayesdp.queries.base import Combined
from bayesdp.text import Text

_MOST_PAIRS = 28
# The bins of an attribute whose every value is asked about, if those are too many.
_BINS = 64


def default_candidates(questions: Sequence[Query], domain: Domain) -> list[Query]:
    """The questions' own counts and sums; and the smallest table that holds each, each pair, and all."""
    groups = [*((each,) for each in questions), *islice(combinations(questions, 2), _MOST_PAIRS), questions]
    found: list[Query] = [part for question in questions for part in _parts(question)]
    found += [Histogram(_keys([use for each in group for use in each.uses()], domain)) for group in groups]
    return found


def distinct(queries: Sequence[Query]) -> list[Query]:
    """The first of each. The order of a table's axes makes no other."""
    found: dict[object, Query] = {}
    for query in queries:
        key = (frozenset(map(str, query.keys)), str(query.where)) if type(query) is Histogram else str(query)
        found.setdefault(key, query)
    return list(found.values())


def margins(queries: Sequence[Query], domain: Domain) -> list[Query]:
    """Queries of one attribute each, which together tell apart all the values that these do."""
    uses = [use for query in queries for use in query.uses()]
    sums = {(use.name, use.low, use.high): None for use in uses if isinstance(use, Summed)}
    return [*map(Histogram, _keys(uses, domain)), *(_sum(*each, domain) for each in sums)]


def _sum(name: str, low: float, high: float, domain: Domain) -> Query:
    if isinstance(domain[name], Labels):
        return Histogram(name)
    return Sum(name, clip=(low, high) if math.isfinite(high - low) else None)


def informing(question: Query, tables: Sequence[Query], domain: Domain) -> list[int]:
    """The places of the tables within its attributes; and if none has just those, of those around them."""
    own, reads = set(names_used(domain, question)), [set(names_used(domain, each)) for each in tables]
    found = [place for place, read in enumerate(reads) if read <= own or (own not in reads and read > own)]
    return sorted(found, key=lambda place: len(reads[place] ^ own))


def _parts(query: object) -> Iterator[Query]:
    if isinstance(query, Combined):
        first, links = query._chain()
        for term in (first.right if isinstance(first, Combined) else first, *(link.right for link in links)):
            yield from _parts(term)
    elif isinstance(query, Mean):
        yield Sum(query.column, query.where, clip=query.clip, by=query.keys)
        yield Histogram(query.keys, where=query.where)
    elif isinstance(query, Query) and not isinstance(query, Quantile):
        yield query


def _keys(uses: Sequence[Use], domain: Domain) -> list[Column]:
    uses = [use for use in uses if not isinstance(use, Summed)]
    readers = {
        name: [use for use in uses if name in use.reads(domain)]
        for name in (*domain.names, *domain.groupings)
    }
    return [_key(name, own, domain) for name, own in readers.items() if own]


def _key(name: str, uses: Sequence[Use], domain: Domain) -> Column:
    """The attribute, with one label for all the values that no use tells apart."""
    attribute = domain[name]
    if isinstance(attribute, Text):
        raise TooLargeError(f"{name!r} is {attribute}, which has no table to plan. Use curator.prefixes.")
    if not isinstance(attribute, Labels) and not any(type(use) is Use for use in uses):
        low, high = (
            (attribute.low, attribute.high)
            if isinstance(attribute, Continuous)
            else (min(attribute[0], attribute[-1]), max(attribute[0], attribute[-1]) + 1)
        )
        with suppress(TooLargeError):
            cuts = {point for use in uses for point in use.breaks(name, attribute) if low < point < high}
            return col(name).cut([low, *sorted(cuts), high])
        if not is_listed(attribute):
            return col(name).cut([low + (high - low) * step / _BINS for step in range(_BINS)] + [high])
    axis = axis_of(name, attribute, ())
    sets = pd.MultiIndex.from_arrays([use.classes(name, axis) for use in uses]).factorize()[0]
    if sets.max() + 1 == len(sets):
        return col(name)
    return col(name).map(dict(zip(axis.values, sets.tolist(), strict=True)))
