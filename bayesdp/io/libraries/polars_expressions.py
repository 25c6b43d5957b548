"""Row-by-row polars expressions, in their JSON form, as columns and conditions."""

import io
import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from bayesdp.axis import axis_of, is_listed
from bayesdp.domain import Continuous, Domain
from bayesdp.io.libraries.common import unreadable
from bayesdp.queries import Column, Comparison, Condition, col

_SYMBOLS = {"Eq": "==", "NotEq": "!=", "Lt": "<", "LtEq": "<=", "Gt": ">", "GtEq": ">="}


def expression(node: Any) -> Any:
    import polars as pl

    return pl.Expr.deserialize(io.StringIO(json.dumps(node)), format="json")


def constants(node: Any) -> list[Any]:
    import polars as pl

    return list(pl.select(expression(node)).to_series())


def parts(node: Any) -> tuple[str, Any]:
    return (node, None) if isinstance(node, str) else next(iter(node.items()))


def call(node: Any) -> tuple[str, Any, list[Any]]:
    """A function's name, options and inputs; the name is empty for any other node."""
    kind, body = parts(node)
    if kind != "Function":
        return "", None, []
    name, options = parts(body["function"])
    name, options = parts(options) if name == "Boolean" else (name, options)
    return options["symbol"] if name == "FfiPlugin" else name, options, body["input"]


def unaliased(node: Any) -> Any:
    return unaliased(node["Alias"][0]) if "Alias" in node else node


def _names(node: Any) -> Iterator[str]:
    if isinstance(node, dict) and "Column" in node:
        yield node["Column"]
    elif isinstance(node, dict | list):
        for inner in node.values() if isinstance(node, dict) else node:
            yield from _names(inner)


@dataclass
class Translator:
    """Reads expressions over a frame whose columns are the domain's, with no missing values."""

    domain: Domain
    # Columns that with_columns has defined, in terms of the frame's own.
    derived: dict[str, Any] = field(default_factory=dict)

    def define(self, nodes: list[Any]) -> None:
        self.derived |= {expression(node).meta.output_name(): self._inlined(node) for node in nodes}

    def column(self, node: Any) -> Column:
        return self._column(self._inlined(node))

    def condition(self, node: Any) -> Condition:
        return self._condition(self._inlined(node))

    def _inlined(self, node: Any) -> Any:
        if not isinstance(node, dict):
            return [self._inlined(inner) for inner in node] if isinstance(node, list) else node
        if "Column" in node:
            return self.derived.get(node["Column"], node)
        return (
            self._inlined(unaliased(node))
            if "Alias" in node
            else {k: self._inlined(v) for k, v in node.items()}
        )

    def _attribute(self, node: Any) -> str:
        if len(names := set(_names(node))) != 1:
            raise unreadable(f"{expression(node)} does not read exactly one column")
        return names.pop()

    def _at(self, node: Any, name: str, values: list[Any]) -> list[Any]:
        import polars as pl

        results = list(pl.DataFrame({name: values}).select(expression(node)).to_series())
        if len(results) != len(values):
            raise unreadable(f"{expression(node)} drops rows", "Filter the frame instead.")
        return results

    def _column(self, node: Any) -> Column:
        attribute = self.domain[name := self._attribute(node)]
        if "Column" in node:
            return col(name)
        if is_listed(attribute):  # polars itself says what each value becomes
            values = axis_of(name, attribute, ()).values.tolist()
            results = self._at(node, name, values)
            return col(name) if results == values else col(name).map(dict(zip(values, results, strict=True)))
        function, options, inputs = call(node)
        if function == "FillNull":
            return self._column(inputs[0])
        if "Ternary" in node and "Nan" in json.dumps(node["Ternary"]["predicate"]):  # fill_nan
            return self._column(
                next(
                    node["Ternary"][side]
                    for side in ("truthy", "falsy")
                    if any(_names(node["Ternary"][side]))
                )
            )
        kept = "Float64" if isinstance(attribute, Continuous) else "Int64"
        if "Cast" in node and node["Cast"]["dtype"] == {"Literal": kept}:
            return self._column(node["Cast"]["expr"])
        if function == "Cut" and not (inner := self._column(inputs[0])).steps:
            edges = options["breaks"]
            # A whole number on a break belongs to the bin below, unless bins are closed on the left.
            shifted = not options["left_closed"] and isinstance(attribute, range)
            starts = [math.floor(edge) + 1 for edge in edges] if shifted else edges
            inside = [
                edges[0] - 1,
                *((a + b) / 2 for a, b in zip(edges, [*edges[1:], edges[-1] + 2], strict=True)),
            ]
            bare = {"Function": {**node["Function"], "input": [{"Column": name}]}}
            return inner.cut([-math.inf, *starts, math.inf], self._at(bare, name, inside))
        raise unreadable(f"{expression(node)} changes {name!r}, whose values cannot be listed")

    def _condition(self, node: Any) -> Condition:
        binary, (function, options, inputs) = node.get("BinaryExpr", {}), call(node)
        if binary.get("op") in ("And", "Or"):
            left, right = self._condition(binary["left"]), self._condition(binary["right"])
            return left & right if binary["op"] == "And" else left | right
        if function == "Not":
            return ~self._condition(inputs[0])
        if is_listed(attribute := self.domain[name := self._attribute(node)]):
            values = axis_of(name, attribute, ()).values.tolist()
            return col(name).isin(
                v for v, met in zip(values, self._at(node, name, values), strict=True) if met
            )
        if binary.get("op") in _SYMBOLS and not any(_names(binary["right"])):
            return Comparison(
                self._column(binary["left"]), _SYMBOLS[binary["op"]], *constants(binary["right"])
            )
        if function == "IsBetween":
            column, (low,), (high,) = self._column(inputs[0]), *map(constants, inputs[1:])
            above: Condition = column >= low if options["closed"] in ("Both", "Left") else column > low
            below: Condition = column <= high if options["closed"] in ("Both", "Right") else column < high
            return above & below
        raise unreadable(f"the filter {expression(node)} is not a comparison of a column with a constant")
