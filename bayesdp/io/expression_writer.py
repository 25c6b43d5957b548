"""Queries and conditions as text that parses back to the same thing. Their reprs abbreviate."""

import keyword
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesdp.arrays import plain
from bayesdp.errors import InputError
from bayesdp.grid import Grid
from bayesdp.io.expressions import CONSTANTS
from bayesdp.io.labels import is_literal, label_parts
from bayesdp.queries import Cdf, Column, Condition, Count, Histogram, Linear, Mean, Quantile, Query, Sum
from bayesdp.queries.base import Combined
from bayesdp.queries.coarsening import Cut, FloorDivide, Map
from bayesdp.queries.comparisons import Comparison, Membership
from bayesdp.queries.conditions import Junction, Not
from bayesdp.queries.logistic import LogisticCoefficients, LogisticGradient, SecondMoments
from bayesdp.queries.prefixes import Prefixes
from bayesdp.queries.standardised import StandardisedCoefficients, StandardisedGradient, StandardisedMoments
from bayesdp.queries.strings import StartsWith

_LONGEST_INLINE_LIST = 100


def label_text(label: Any) -> str:
    label = plain(label)
    if is_literal(label):
        return str.__repr__(label) if isinstance(label, str) else repr(label)
    if isinstance(label, float) and math.isinf(label):
        return repr(label)
    if isinstance(label, list):
        return f"[{', '.join(map(label_text, label))}]"
    if isinstance(label, tuple):
        return f"({', '.join(map(label_text, label))}{',' * (len(label) == 1)})"
    kind, arguments = label_parts(label)
    return f"{kind}({', '.join(map(label_text, arguments))})"


@dataclass(frozen=True)
class ExpressionWriter:
    """With a `grid`, `.map(function)` is written as a table. With `lists`, long lists are moved into it."""

    grid: Grid | None = None
    lists: dict[str, Sequence[Any]] | None = None

    def query(self, query: Query) -> str:
        if type(query) is Count:
            return f"count({'' if query.where is None else self.condition(query.where)})"
        if type(query) is Histogram:
            return self._call("histogram", query.where, *map(self._column, query.keys))
        if type(query) is Sum or type(query) is Mean:
            clip = [f"clip={label_text(query.clip)}"] if query.clip else []
            by = [f"by=[{', '.join(map(self._column, query.keys))}]"] if query.keys else []
            name = type(query).__name__.lower()
            return self._call(name, query.where, self._column(query.column), *clip, *by)
        if type(query) is Cdf:
            option = [] if query.normalize else ["normalize=False"]
            return self._call("cdf", query.where, self._column(query.keys[0]), *option)
        if type(query) is Quantile:
            option = [f"candidates={self._list(query.candidates)}"] if query.candidates else []
            option += ["count_ties=True"] * query.count_ties
            column = self._column(query.keys[0])
            return self._call("quantile", query.where, column, self._operand(query.q), *option)
        if type(query) is Prefixes:
            depth = [] if query.depth is None else [f"depth={query.depth}"]
            opened = f"opened={self._list(query.opened.tolist())}"
            return self._call("prefixes", None, *map(label_text, query.names), *depth, opened)
        if type(query) is Linear:
            return f"linear({self._operand(query.weights)})"
        if type(query) is Combined:
            return query.text(self._operand)
        return self._training(query)

    def _training(self, query: Any) -> str:
        if type(query) in (LogisticGradient, StandardisedGradient):
            name, options = "gradient", {"intercept": query.intercept, "clip": query.clip, "norm": query.norm}
            arguments = [label_text(query.label), _dict_text(list(query.weights.items()))]
        elif type(query) in (LogisticCoefficients, StandardisedCoefficients):
            name, options = "coefficients", {"intercept": query.has_intercept}
            options |= {key: getattr(query, key) for key in ("penalty", "intercept_penalty", "data_norm")}
            arguments = [label_text(query.label), label_text(list(query.features))]
        elif type(query) is StandardisedMoments:
            name, options = "moments", {"clip": query.clip, "norm": query.norm}
            arguments = [label_text(list(query.features))]
        elif type(query) is SecondMoments:
            return f"second_moments({label_text(list(query.features))}, intercept={query.has_intercept})"
        else:
            raise InputError(f"{query} has no written form. Use Count, Histogram, Sum, Cdf or Linear.")
        if standardised := hasattr(query, "basis"):
            arguments.append(self._list(list(map(tuple, query.basis.tolist()))))
        arguments += [f"{key}={label_text(value)}" for key, value in options.items() if value is not None]
        return f"{'standardised' if standardised else 'logistic'}_{name}({', '.join(arguments)})"

    def condition(self, condition: Condition) -> str:
        if type(condition) is Column:
            return self._column(condition)
        if type(condition) is Comparison:
            value = condition.value
            other = self._column(value) if isinstance(value, Column) else label_text(value)
            return f"{self._column(condition.column)} {condition.symbol} {other}"
        if type(condition) is StartsWith:
            return f"({self._column(condition.column)}).startswith({label_text(condition.prefix)})"
        if type(condition) is Membership:
            columns = ", ".join(map(self._column, condition.columns))
            if len(condition.columns) == 1:
                return f"{columns} in {self._list([label for (label,) in condition.rows])}"
            return f"({columns}) in {self._list(condition.rows)}"
        if type(condition) is Junction:
            return f" {condition.word} ".join(map(self._bracketed, condition.parts))
        if type(condition) is Not:
            return f"not {self._bracketed(condition.part)}"
        raise InputError(f"a {type(condition).__name__} has no written form. Build the condition with col.")

    def _bracketed(self, part: Condition) -> str:
        return f"({self.condition(part)})" if isinstance(part, Junction) else self.condition(part)

    def _call(self, name: str, where: Condition | None, *arguments: str) -> str:
        option = [] if where is None else [f"where={self.condition(where)}"]
        return f"{name}({', '.join([*arguments, *option])})"

    def _operand(self, operand: Any) -> str:
        if isinstance(operand, Query):
            return f"({self.query(operand)})" if isinstance(operand, Combined) else self.query(operand)
        if isinstance(operand, pd.Series):
            if any(operand.index.names):
                raise InputError("numbers with named axes have no written form. Give an array or a dict.")
            return _dict_text(list(operand.items()))
        text = label_text(operand.tolist())
        return f"({text})" if text.startswith("-") else text

    def _column(self, column: Column) -> str:
        name = column.name
        bare = (
            name.isascii() and name.isidentifier() and not keyword.iskeyword(name) and name not in CONSTANTS
        )
        text, quotient = name if bare else f"col({label_text(name)})", False
        for place, step in enumerate(column.steps):
            if isinstance(step, FloorDivide):
                text = f"{text} // {label_text(step.width)}"
            else:
                call = self._cut(step) if isinstance(step, Cut) else self._map(step, column, place)
                text = f"({text}).{call}" if quotient else f"{text}.{call}"
            quotient = isinstance(step, FloorDivide)
        if column.title is None:
            return text
        return f"{f'({text})' if quotient else text}.alias({label_text(column.title)})"

    def _cut(self, step: Cut) -> str:
        labels = "" if step.labels is None else f", labels={self._list(step.labels)}"
        return f"cut({self._list(step.edges)}{labels})"

    def _map(self, step: Map, column: Column, place: int) -> str:
        if isinstance(step.mapping, Mapping):
            pairs = list(step.mapping.items())
        elif self.grid is None:
            raise InputError(f"{column} maps by a function, which can be written only for a given domain.")
        else:
            earlier = replace(column, steps=column.steps[:place])
            labels = earlier.key(self.grid, np.zeros(self.grid.size, dtype=bool)).labels
            pairs = [(label, step.mapping(label)) for label in labels]
        pairs = [(label, group) for label, group in pairs if pd.isna(group) is not True]
        return f"map({self._list(pairs) if self._is_long(pairs) else _dict_text(pairs)})"

    def _is_long(self, items: Sequence[Any]) -> bool:
        return self.lists is not None and len(items) > _LONGEST_INLINE_LIST

    def _list(self, items: Sequence[Any]) -> str:
        if self.lists is None or not self._is_long(items):
            return label_text(list(items))
        name = f"list {len(self.lists) + 1}"
        self.lists[name] = items
        return f"list({name!r})"


def _dict_text(pairs: Sequence[tuple[Any, Any]]) -> str:
    return "{" + ", ".join(f"{label_text(key)}: {label_text(value)}" for key, value in pairs) + "}"
