"""What every adapter does to the query and the result that it is given."""

import copy
import math
from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from bayesdp.arrays import Axes, align_labelled, flat_index, freeze
from bayesdp.domain import Domain
from bayesdp.errors import InputError, UnsupportedError, as_bounds, show, show_some, whole
from bayesdp.grid import Grid
from bayesdp.mechanisms import Additive, Exact
from bayesdp.queries import Mean, Quantile, Query, Sum

Kind = TypeVar("Kind", bound=Query)


def unreadable(what: str, advice: str = "") -> UnsupportedError:
    advice = advice or "If you know the law, state it in an Observation."
    return UnsupportedError(f"{what}, so the law of its result cannot be read. {advice}")


def comes_from(library: str, given: object) -> bool:
    return str(getattr(given, "__module__", "")).partition(".")[0] == library


def noise(kind: Any, size: float) -> Additive:
    made: Additive = kind(float(size)) if size else Exact()
    return made


def check_query(query: object) -> None:
    if not isinstance(query, Query):
        raise InputError(f"the query is {show(query)}; give the one that was measured, such as Count().")


def expect(query: object, kind: type[Kind], maker: str) -> Kind:
    if not isinstance(query, kind):
        raise InputError(f"the query is {show(query)}, but {maker} gives a {kind.__name__}. Give one.")
    return query


def clipped(query: Sum | Mean, bounds: Any) -> Query:
    """The query with the clip that the library applied."""
    ends = as_bounds("bounds", bounds)
    if query.clip not in (None, ends):
        raise InputError(f"{query} is not clipped as the library did, to {ends}. Leave its clip= out.")
    changed = copy.copy(query)
    vars(changed).update(clip=ends)
    return changed


def with_candidates(query: Quantile, q: float, candidates: Any) -> Quantile:
    """The query as the library scored it; OpenDP rounds `q`."""
    differs = query.count_ties or query.candidates not in (None, tuple(candidates))
    if differs or query.q.ndim or abs(float(query.q) - q) > 1e-3:
        raise InputError(f"{query} is not what the library computed. Give q={q:g}, and no options.")
    return Quantile(query.keys[0], q, query.where, candidates=candidates)


def completed(labels: Domain | Mapping[str, Any] | None, defaults: Mapping[str, Any]) -> Domain:
    """The user's attributes, and the library's own for those that they leave out."""
    if not isinstance(labels, Domain | Mapping | None):
        raise InputError(f"labels is {show(labels)}; give a dict such as {{'sex': ['F', 'M']}}, or a Domain.")
    given = labels if isinstance(labels, Domain) else Domain(labels)
    if unknown := [name for name in given.names if name not in defaults]:
        raise InputError(f"labels has {unknown[0]!r}; give only some of {show_some(defaults, 20)}.")
    if not isinstance(labels, Domain):
        return Domain({**defaults, **given.attributes})
    for name, values in defaults.items():
        given = given if name in given else given.extended(name, values)
    return given


def axes_of(query: Query, domain: Domain | None, why: str) -> Axes:
    if not isinstance(domain, Domain):
        raise InputError(f"{why}, so its labels must come from the domain. Give domain=.")
    linear = query.linear_map(Grid.around(domain, query))
    if linear is None or not linear[1]:
        raise InputError(f"the query is {query}; give a table, such as a Histogram.")
    return linear[1]


def label_at(place: object, query: Query, domain: Domain | None) -> Any:
    labels = flat_index(axes_of(query, domain, "the result is only the winner's place"))
    if (index := whole("the result", place)) >= len(labels):
        raise InputError(f"the result is {index}, but {query} has {len(labels)} entries. Check both.")
    return labels[index]


def check_rivals(count: int | None, query: Query, domain: Domain | None) -> None:
    """A winner's chance depends on every rival, so the query must have the entries that the library had."""
    if count is not None and domain is not None:
        entries = math.prod(map(len, axes_of(query, domain, "")))
        if entries != count:
            raise InputError(
                f"it chose among {count:,}, but {query} has {entries:,} entries. Give those scores."
            )


def filled(result: Any, axes: Axes) -> pd.Series:
    """Labelled numbers, with NaN for every label that they leave out."""
    given = freeze("result", result)
    if not isinstance(given, pd.Series):
        raise InputError(
            f"the result is {show(result)}; give it with its labels, as the library returned it."
        )
    index = flat_index(axes)
    return pd.Series(align_labelled("result", given, axes)[0].reshape(-1) if len(given) else np.nan, index)
