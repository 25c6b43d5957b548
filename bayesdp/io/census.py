"""The 2020 US Census redistricting noisy measurement files, as releases."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesdp.domain import Domain
from bayesdp.errors import InputError, show, show_some
from bayesdp.io.census_rows import INSTITUTIONAL, LABELS, Row, census_rows, query_name
from bayesdp.mechanisms import DiscreteGaussian
from bayesdp.observation import Observation
from bayesdp.queries import Histogram, col
from bayesdp.release import Release

# Parts that miss their whole by this many standard deviations are not all there.
_MISMATCH = 7


def read_census(source: Any, geocode: str | None = None) -> Release:
    """Every query and constraint of one geography. `geocode` may be left out if the source has only one.

    `source` is a Parquet file, a folder of them, a frame of their rows, or a list of these.
    """
    rows = census_rows(source, _text("geocode", geocode), exact=geocode is not None)
    if len(codes := sorted({row.geocode for row in rows if not row.sign})) != 1:
        raise InputError(
            f"The source has the geocodes {show_some(codes)}. Choose one with geocode=."
            if codes
            else f"The source has no measurements for the geocode {show(geocode)}. Give the Bureau's own "
            "code, which is not the GEOID, and its DPQuery files."
        )
    rows = [row for row in rows if row.geocode == codes[0]]
    domain, observations = _without_zeros(_domain({}, rows[0].axes), rows), []
    for row in rows:
        query = Histogram(*row.keys, where=row.where)
        if not row.sign:
            noise = DiscreteGaussian(row.variance**0.5)
            observations.append(Observation(query, noise, result=row.values, neighbors="replace"))
        elif not _is_total(row) and not (row.only and _is_zero(row)):
            observations.append(Observation.constraint(query, **_bounds(row.sign, row.values)))
    total = next((int(row.values) for row in rows if _is_total(row)), None)
    return Release(domain, observations, total, name=f"geocode {codes[0]}")


def read_census_hierarchy(source: Any, query: str = "total", within: str | None = None) -> Release:
    """One query, at every geography in the source whose geocode starts with `within`.

    The finest geographies are the attribute `geocode`, and each level above is a grouping of it.
    """
    rows = census_rows(source, _text("within", within), query=query_name(_text("query", query)))
    if not (noisy := [row for row in rows if not row.sign]):
        raise InputError(
            f"The source has no {show(query)} for geocodes that start {show(within or '')}. Queries are "
            "named like 'total', 'hhgq', 'votingage * hispanic' and 'detailed'."
        )
    keys, (finest, levels) = noisy[0].keys, _levels(noisy)
    coarser = {level: holders for level, holders in levels.items() if level != "geocode"}
    domain, observations = _domain({"geocode": finest}, keys).group("geocode", **coarser), []
    # Other constraints are on attributes that this table adds up, or would overlap its cells.
    usable = [row for row in rows if not row.only and (row.keys == keys or _is_total(row))]
    for level, holders in levels.items():
        codes, tables = pd.Index(holders.unique()), dict[str, list[Row]]()
        # A geography with no parts in the source is measured at its own level only.
        own = codes if level == "geocode" else codes.difference(finest)
        for row in usable:
            if row.geocode in own:
                tables.setdefault(row.name, []).append(row)
        observations += [_observation(level, codes, table) for table in tables.values()]
    zeros = [row for row in rows if row.only and _is_zero(row) and set(row.only) <= set(keys)]
    return Release(_without_zeros(domain, zeros[:1]), observations)


def _observation(level: str, codes: pd.Index, table: Sequence[Row]) -> Observation:
    """One query or constraint, at those of a level's geographies that have it."""
    places, first = codes.get_indexer([row.geocode for row in table]), table[0]
    values, sigmas, measured = np.zeros((3, len(codes), *first.values.shape))
    values[places], measured[places] = [row.values for row in table], 1
    query, mask = Histogram(level, *first.keys), None if measured.all() else measured
    if first.sign:
        return replace(Observation.constraint(query, **_bounds(first.sign, values)), measured=mask)
    sigmas[:] = first.variance**0.5
    sigmas[places] = [np.full(first.values.shape, row.variance**0.5) for row in table]
    noise = DiscreteGaussian(sigmas if np.ptp(sigmas) else sigmas.flat[0])
    return Observation(query, noise, result=values, neighbors="replace", measured=mask)


def _text(name: str, given: object) -> str:
    if not isinstance(given, str | None):
        raise InputError(f"{name} is {show(given)}; give a text. A geocode keeps its leading zeros.")
    return given or ""


def _domain(first: dict[str, Any], keys: Sequence[str]) -> Domain:
    domain = Domain(first | {key: LABELS[key] for key in keys})
    return domain.group("hhgq", hhinstlevels=INSTITUTIONAL) if "hhgq" in keys else domain


def _is_total(row: Row) -> bool:
    return row.sign == "=" and not row.keys and not row.only


def _is_zero(row: Row) -> bool:
    return row.sign in ("=", "<=") and not row.keys and not row.values


def _bounds(sign: str, values: Any) -> dict[str, Any]:
    return {end: values for end, other in (("low", "<="), ("high", ">=")) if sign != other}


def _without_zeros(domain: Domain, rows: Sequence[Row]) -> Domain:
    """Exclude what a constraint holds at zero, such as kinds of group quarters that a place does not have."""
    for row in rows:
        if row.where is not None and _is_zero(row):
            domain = domain.exclude(row.where)
        elif row.sign in ("=", "<=") and len(row.keys) == 1 and not row.only and row.values.any():
            labels = np.array(LABELS[row.keys[0]])[row.values == 0].tolist()
            domain = domain.exclude(col(row.keys[0]).isin(labels)) if labels else domain
    return domain


def _levels(noisy: Sequence[Row]) -> tuple[list[str], dict[str, pd.Series]]:
    """The finest geocodes; and for each level, the geography that holds each of them, or else itself."""
    # The nation has no digits of its own, and holds every state.
    stems = {row.geocode if row.geocode.isdigit() and row.level != "us" else "": row for row in noisy}
    lengths = sorted({len(stem) for stem in stems})
    above = {stem: [stem[:k] for k in lengths if k < len(stem) and stem[:k] in stems] for stem in stems}
    sums = {stem: np.array([row.values.sum(), row.variance * row.values.size]) for stem, row in stems.items()}
    gaps: dict[str, Any] = {}
    for stem, holders in above.items():
        for parent in holders[-1:]:
            gaps[parent] = gaps.get(parent, sums[parent] * [-1, 1]) + sums[stem]
    for parent, (gap, variance) in gaps.items():
        if abs(gap) > _MISMATCH * variance**0.5:
            raise InputError(
                f"The geocode {stems[parent].geocode!r} has about {sums[parent][0]:,.0f} records, but its "
                f"parts in the source add up to {sums[parent][0] + gap:,.0f}. Give all of its parts, or "
                "leave it out."
            )
    finest, levels = sorted(set(stems).difference(gaps)), {}
    codes = [stems[stem].geocode for stem in finest]
    for depth, length in enumerate(sorted({len(stem) for stem in gaps}), 1):
        named = next(stems[stem].level for stem in gaps if len(stem) == length)
        holders = [stems[stem[:length] if stem[:length] in stems else stem].geocode for stem in finest]
        levels[named if named and named not in levels else f"level_{depth}"] = pd.Series(holders, codes)
    return codes, {**levels, "geocode": pd.Series(codes, codes)}
