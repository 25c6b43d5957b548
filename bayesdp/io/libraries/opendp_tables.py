"""OpenDP's contingency tables, which keep every noisy table that their model was fitted to."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesdp.arrays import Floats, Ints
from bayesdp.axis import axis_of, is_listed
from bayesdp.domain import Attribute, Continuous, Domain, Labels
from bayesdp.errors import InputError, naming, show, show_some
from bayesdp.io.libraries.common import comes_from, completed, noise, unreadable
from bayesdp.io.libraries.mbi_queries import query_matrix
from bayesdp.io.libraries.opendp_core import is_concentrated, resolved
from bayesdp.mechanisms import Additive, DiscreteGaussian, DiscreteLaplace
from bayesdp.observation import Observation
from bayesdp.queries import Column, Count, Histogram, col
from bayesdp.release import Release

# The label of OpenDP's null key, which holds missing values and every value that is not a key.
OTHER = "(other)"
# Entries that the labels call empty may hold this many standard deviations of noise.
_EMPTY_WITHIN = 10


@dataclass(frozen=True, eq=False)
class _Key:
    column: Column
    # OpenDP's code for each of the column's labels.
    codes: Ints
    # And for each of the attribute's own values, unless it was cut.
    by_value: pd.Series | None = None


def from_opendp_table(
    query: Any,
    table: Any,
    *,
    labels: Domain | Mapping[str, Any] | None = None,
    n: int | tuple[int, int] | None = None,
    **keywords: Any,
) -> Release:
    """An OpenDP `ContingencyTable`, and the query, Context or measurement that made it, as a release.

    A column's labels are its keys and "(other)", or its bins. `labels` gives all the values that some columns
    can have: those that are not keys were counted as other, and if there are none, no record was. Other
    keywords, such as `max_rows`, go to each Observation, and affect only the privacy cost that is reported.
    """
    with naming("from_opendp_table"):
        if not comes_from("opendp", type(table)) or not hasattr(table, "marginals"):
            raise InputError(
                f"the table is {show(table)}; give the ContingencyTable that the query released."
            )
        # The table does not say which law its standard deviations are of.
        measure = resolved(getattr(query, "accountant", query)).output_measure
        kind = DiscreteGaussian if is_concentrated(measure) else DiscreteLaplace
        domain = completed(labels, {name: _own_labels(table, name) for name in table.keys})
        keys = {
            name: _binned(name, domain[name], table)
            if name in table.cuts
            else _keyed(name, domain[name], table)
            for name in table.keys
        }
        found = []
        for each in table.marginals.flatten():
            with naming(f"The table of {show(each.clique)}"):
                law, counts = noise(kind, each.stddev / kind.sd_per_size), _counts(each, table)
                if np.isnan(counts).any():
                    found.append(_found_keys(counts, keys[each.clique[0]], law, table, keywords))
                else:
                    found.append(_whole_table(counts, [keys[name] for name in each.clique], law, keywords))
        return Release(domain, found, n)


def _keys(table: Any, name: str) -> list[Any]:
    keys = table.keys[name].to_list()
    if OTHER in keys:
        raise InputError(f"{name!r} has the key {OTHER!r}, which is the label of its null key. Rename it.")
    named = [key for key in keys if key is not None]
    as_labels = iter(Labels(named).index if named else ())
    return [OTHER if key is None else next(as_labels) for key in keys]


def _own_labels(table: Any, name: str) -> Any:
    if name in table.cuts:
        return pd.IntervalIndex.from_breaks([-math.inf, *table.cuts[name], math.inf], closed="right")
    return _keys(table, name)


def _binned(name: str, attribute: Attribute, table: Any) -> _Key:
    cuts = table.cuts[name].to_list()
    codes = np.arange(len(cuts) + 1)
    if isinstance(attribute, range | Continuous):
        # A whole number on a cut belongs to the bin below.
        starts = [math.floor(cut) + 1 for cut in cuts] if isinstance(attribute, range) else cuts
        return _Key(col(name).cut([-math.inf, *starts, math.inf]), codes)
    if not isinstance(attribute, Labels) or len(attribute) != len(codes):
        raise InputError(
            f"labels gives {name!r} as {attribute}; give a range, Continuous(low, high), or a label for each "
            f"of its {len(codes)} bins."
        )
    return _Key(col(name), codes)


def _keyed(name: str, attribute: Attribute, table: Any) -> _Key:
    if not is_listed(attribute):
        raise InputError(f"labels gives {name!r} as {attribute}, but it was not cut. List its values.")
    values = axis_of(name, attribute, ()).values
    code_of = {key: code for code, key in enumerate(_keys(table, name))}
    if lost := [key for key in code_of if key != OTHER and key not in values]:
        raise InputError(
            f"labels leaves out {show_some(lost)}, which are keys of {name!r}. List every value."
        )
    by_value = pd.Series([code_of.get(value, code_of[OTHER]) for value in values], values)
    groups = {value: value if value in code_of else OTHER for value in values}
    return _Key(col(name) if by_value.is_unique else col(name).map(groups), by_value.unique(), by_value)


def _counts(measurement: Any, table: Any) -> Floats:
    """The noisy table, with NaN where it was not measured."""
    matrix = query_matrix(measurement, table.model.domain)
    if (matrix.data != 1).any() or not matrix.nnz == matrix.shape[0] == len(np.unique(matrix.indices)):
        raise unreadable("it is not a table of counts", "Use from_mbi(table.marginals.flatten(), ...).")
    counts = np.full([len(table.keys[name]) for name in measurement.clique], np.nan)
    counts.reshape(-1)[matrix.indices] = np.ravel(measurement.noisy_measurement)
    return counts


def _whole_table(counts: Floats, keys: list[_Key], law: Additive, keywords: dict[str, Any]) -> Observation:
    """Without the entries of a null key that the labels leave empty."""
    places, empty = np.ix_(*(key.codes for key in keys)), np.ones(counts.shape, dtype=bool)
    empty[places] = False
    spread = law.sd_per_size * law.noise * math.sqrt(empty.sum())
    if (lost := counts[empty].sum()) > _EMPTY_WITHIN * spread:
        raise InputError(
            f"it has about {lost:,.0f} records with none of the values in labels. Add {OTHER!r} to them."
        )
    query = Histogram([key.column for key in keys]) if keys else Count()
    return Observation(query, law, result=counts[places], **keywords)


def _found_keys(
    counts: Floats, key: _Key, law: Additive, table: Any, keywords: dict[str, Any]
) -> Observation:
    """The one-way table by which a column's keys were found in the data."""
    assert key.by_value is not None
    result = counts[key.by_value.to_numpy()]
    measured = ~np.isnan(result)
    # A column whose keys are public is listed with a threshold too, but is not held to it.
    if np.nanmin(counts) > (threshold := table.thresholds.get(key.column.name, math.inf)):
        law, measured = law.keep_above(threshold), np.array([value != OTHER for value in key.by_value.index])
    return Observation(Histogram(key.column.name), law, result=result, measured=measured, **keywords)
