"""OpenDP's polars queries. The plan says what was asked, and the measurement how much noise was added."""

import json
import operator
import warnings
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from bayesdp.domain import Domain, as_domain
from bayesdp.errors import InputError, naming, show_some
from bayesdp.io.libraries.common import axes_of, filled, unreadable
from bayesdp.io.libraries.opendp_core import additive, calls, quantile_units, resolved, selection
from bayesdp.io.libraries.opendp_limits import check_headroom
from bayesdp.io.libraries.polars_expressions import Translator, call, constants, expression, parts, unaliased
from bayesdp.observation import Observation
from bayesdp.queries import Column, Condition, Count, Histogram, Quantile, Query, Sum


@dataclass
class _Plan:
    translator: Translator
    filters: list[Condition] = field(default_factory=list)
    keys: dict[str, Column] = field(default_factory=dict)
    aggregates: list[Any] = field(default_factory=list)
    # Whether the groups were listed by the analyst, rather than found in the data.
    given_keys: bool = False

    def read(self, node: Any) -> None:
        kind, body = parts(node)
        if kind in ("DataFrameScan", "Scan"):
            return
        if kind == "Join":
            self.given_keys = True
            self.read(body["input_right" if body["options"]["args"]["how"] == "Left" else "input_left"])
            return
        if kind not in ("IR", "Sort", "Filter", "HStack", "GroupBy", "Select"):
            raise unreadable(f"its plan has the step {kind}")
        self.read(body["dsl" if kind == "IR" else "input"])
        if kind in ("IR", "Sort"):
            return
        if self.aggregates:
            raise unreadable("it changes the table after adding noise", "Release the table before that step.")
        if kind == "Filter":
            self.filters.append(self.translator.condition(body["predicate"]))
        elif kind == "HStack":
            self.translator.define(body["exprs"])
        else:
            named = {expression(key).meta.output_name(): key for key in body.get("keys", ())}
            self.keys = {name: self.translator.column(key).alias(name) for name, key in named.items()}
            self.aggregates = list(map(unaliased, body.get("aggs") or body["expr"]))

    def where(self, *more: Condition) -> Condition | None:
        conditions = [*self.filters, *more]
        return reduce(operator.and_, conditions) if conditions else None

    @property
    def counts(self) -> Query:
        return Histogram(*self.keys.values(), where=self.where()) if self.keys else Count(self.where())


def _counts_rows(node: Any) -> bool:
    """Whether it counts all of a group's rows, as it does for any plain column, and is left as it is."""
    function, _, inputs = call(node)
    if function == "noise":
        counted = inputs[0].get("Agg", {}).get("Count") if isinstance(inputs[0], dict) else None
        return inputs[0] == "Len" or (counted is not None and "Column" in counted["input"])
    return function == "dp_frame_len" or (function in ("dp_len", "dp_count") and "Column" in inputs[0])


def from_opendp_polars(query: Any, result: Any, domain: Domain, **keywords: Any) -> list[Observation]:
    """An OpenDP polars query, or its measurement, and the frame that it released, as observations.

    The frame's columns must be the domain's attributes, with no missing values. A released column that is
    dropped from `result` is not read. Keywords, such as `max_rows`, go to each Observation, and affect only
    the privacy cost that is reported.
    """
    with naming("from_opendp_polars"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "'json' serialization")
        domain = as_domain(domain)
        measurement = resolved(query)
        *before, (name, given) = calls(measurement)
        if before or name != "private_lazyframe":
            raise InputError("this is not a polars query. Use from_opendp(measurement, query, result).")
        if "Id" in str(given["input_metric"]):
            raise unreadable("it drops rows at random to limit what each identifier contributes")
        plan = _Plan(Translator(domain))
        plan.read(json.loads(given["lazyframe"].serialize(format="json")))
        return _Reading(measurement, given, plan, result, keywords).observations()


class _Reading:
    def __init__(
        self, measurement: Any, given: dict[str, Any], plan: _Plan, result: Any, keywords: dict[str, Any]
    ) -> None:
        import opendp.prelude as dp
        from opendp.domains import _lazyframe_from_domain

        self.plan, self.keywords, self.measure = plan, keywords, given["output_measure"]
        try:
            self.laws = dp.summarize_polars_measurement(measurement).partition_by("column", as_dict=True)
        except dp.OpenDPException as error:
            advice = "Release each column as its noise left it."
            raise unreadable(f"OpenDP cannot summarise it ({error.message})", advice) from None
        # A run on no records gives each column's type, which is all that shows a clamp at 0.
        self.types = measurement(_lazyframe_from_domain(given["input_domain"])).collect().schema
        plain = [
            expression({"Column": key})
            for key in plan.keys
            if key in given["input_domain"].columns and key not in plan.translator.derived
        ]
        self.margin = given["input_domain"].get_margin(plain)
        if not hasattr(result, "columns") or hasattr(result, "collect"):
            raise InputError(f"the result is a {type(result).__name__}; give query.release().collect().")
        self.frame = (
            result if isinstance(result, pd.DataFrame) else pd.DataFrame(result.to_dict(as_series=False))
        )
        columns = set(self.frame.columns)
        if not set(plan.keys) < columns <= set(self.types) or not (plan.keys or len(self.frame) == 1):
            raise InputError(
                f"the result has {len(self.frame):,} rows of {show_some(self.frame.columns, 20)}, but the "
                f"query gives {show_some(self.types, 20)}. Give the frame that this query released."
            )
        self.thresholds = {
            name: laws["threshold"][0]
            for (name,), laws in self.laws.items()
            if "threshold" in laws and laws["threshold"][0] is not None
        }

    def observations(self) -> list[Observation]:
        if lost := set(self.thresholds) - set(self.frame.columns):
            raise InputError(f"the result lacks {lost.pop()!r}, which decided which rows were kept. Keep it.")
        names = [name for name in self.types if name not in self.plan.keys]
        found = []
        for name, node in zip(names, self.plan.aggregates, strict=True):
            if name in self.frame.columns:
                with naming(f"The column {name!r}"):
                    found += self._column(name, node)
        if self.plan.keys and not (self.thresholds or self.plan.given_keys):
            # The groups that occur are public, so the others have no records.
            absent = self._table(pd.Series(0, self.frame.index)).isna()
            if absent.any():
                found.append(
                    Observation.constraint(self.plan.counts, high=absent.map({True: 0, False: np.inf}))
                )
        return found

    def _table(self, values: pd.Series) -> Any:
        if not self.plan.keys:
            return values.iloc[0]
        labelled = values.set_axis(self.frame.set_index(list(self.plan.keys)).index)
        return filled(labelled, axes_of(self.plan.counts, self.plan.translator.domain, ""))

    def _column(self, name: str, node: Any) -> list[Observation]:
        function, _, inputs = call(node)
        (law, *divisor), values = self.laws[(name,)].to_dicts(), self.frame[name]
        if function in ("dp_quantile", "dp_median"):
            alpha = constants(inputs[1])[0] if function == "dp_quantile" else 0.5
            return self._quantiles(inputs[0], alpha, constants(inputs[-2]), law["scale"], values)
        dtype = "f64" if law["distribution"].startswith("Float") else "i64"
        if function in ("dp_sum", "dp_mean"):
            (low,), (high,) = map(constants, inputs[1:3])
            column = self.plan.translator.column(inputs[0])
            query: Query = Sum(column, self.plan.where(), clip=(low, high), by=list(self.plan.keys.values()))
        elif node == "Len" or _counts_rows(node):
            query = self.plan.counts
        else:
            raise unreadable("it is not a plain count, sum, mean or quantile", "Drop it from the result.")
        if function == "dp_mean":
            values = self._sums(values, divisor[0]["scale"])
            values = values if dtype == "f64" else values.round()
        elif self.types[name].is_integer():
            dtype = str(self.types[name]).lower().replace("uint", "u").replace("int", "i")
        # OpenDP refuses a sum that could overflow at the margin's max_length, but its noise still saturates.
        check_headroom(dtype, law["scale"], values)
        mechanism, result = (
            additive("Gaussian" in law["distribution"], dtype, law["scale"]),
            self._table(values),
        )
        if name in self.thresholds:
            return [
                Observation(
                    query, mechanism.keep_above(self.thresholds[name]), result=result, **self.keywords
                )
            ]
        measured = result.notna() if self.plan.keys and result.hasnans else None
        return [Observation(query, mechanism, result=result, measured=measured, **self.keywords)]

    def _sums(self, means: pd.Series, noise_on_length: float) -> pd.Series:
        lengths = [
            name
            for (name,), laws in self.laws.items()
            if name in self.frame and laws["aggregate"][0] in ("Frame Length", "Length")
        ]
        if noise_on_length or not lengths:
            raise unreadable(
                "it is a noisy sum over a length that was not released",
                "Release .dp.sum(bounds) and dp.len() instead, or drop this column from the result.",
            )
        return means * self.frame[lengths[0]]

    def _quantiles(
        self, node: Any, alpha: float, candidates: list[Any], scale: float, values: pd.Series
    ) -> list[Observation]:
        q, units = quantile_units(alpha, self.margin.max_length)
        column, mechanism, found = (
            self.plan.translator.column(node),
            selection(self.measure, scale / units),
            [],
        )
        for row, chosen in zip(self.frame.to_dict("records"), values, strict=True):
            where = self.plan.where(*(key == row[name] for name, key in self.plan.keys.items()))
            query = Quantile(column, q, where, candidates=candidates)
            found.append(Observation(query, mechanism, result=chosen, **self.keywords))
        return found
