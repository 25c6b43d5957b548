"""Queries and conditions from text. The syntax is Python's, but the text is only parsed, never run."""

import ast
import difflib
import inspect
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import pairwise
from typing import Any

from bayesdp.domain import Domain, Labels
from bayesdp.errors import InputError, TooLargeError, naming, show, show_some
from bayesdp.grid import MAX_CELLS
from bayesdp.io.expression_functions import FUNCTIONS, METHODS, check_roles, unique_keys
from bayesdp.io.expression_operators import binary, compare, condition, join, labels_only, operand
from bayesdp.io.expression_syntax import USE_DOUBLE_EQUALS, syntax_tree
from bayesdp.io.labels import KINDS, build_label, check_unicode
from bayesdp.queries import Column, Condition, Query, col
from bayesdp.queries.conditions import MAX_DEPTH, too_deep

# A few characters can stand for any number of values. These are the most in one expression.
MAX_VALUES = {"range": 100_000, "list": 2 * MAX_CELLS}
CONSTANTS = {"inf": math.inf, "true": True, "false": False}

Lists = Mapping[str, Sequence[Any]]


def parse_query(text: str, domain: Domain | None = None, lists: Lists | None = None) -> Query:
    """The query that `text` spells, such as "count(age >= 65 and insured) / count(age >= 65)".

    With a `domain`, names are checked against it. `lists` holds what `list("name")` refers to.
    """
    with naming(f"In {show(text)}"):
        value = _Reader(domain, lists or {}).read(syntax_tree(text))
        if isinstance(value, Query):
            return value
        if isinstance(value, Column):
            raise InputError(f"this is a column, not a query. Write histogram({value}) or count(...).")
        if isinstance(value, Condition):
            raise InputError("this is a condition, not a query. Put it inside count(...).")
        raise InputError("this is a constant, not a query. Write one such as count() or histogram(age).")


def parse_condition(text: str, domain: Domain | None = None, lists: Lists | None = None) -> Condition:
    """The condition that `text` spells, such as "18 <= age < 65 and not insured"."""
    with naming(f"In {show(text)}"):
        return condition(_Reader(domain, lists or {}).read(syntax_tree(text)))


def _closest(word: str, choices: Sequence[str]) -> str:
    close = difflib.get_close_matches(word, choices, 1)
    return f"Did you mean {close[0]!r}?" if close else f"Use one of: {show_some(choices, 20)}."


@dataclass(frozen=True)
class _Reader:
    """Turns a syntax tree into a query, a condition or a constant. A node not named here is refused."""

    domain: Domain | None
    lists: Lists
    _values: Counter[str] = field(default_factory=Counter)

    def read(self, node: ast.expr, depth: int = 0) -> Any:
        if depth > MAX_DEPTH:
            raise too_deep()

        def inner(child: ast.expr) -> Any:
            return self.read(child, depth + 1)

        match node:
            case ast.Constant(value=str() | int() | float() | None as value):
                if isinstance(value, int) and value.bit_length() > 1000:
                    raise InputError("a number is too large. Write inf for no limit.")
                if isinstance(value, str):
                    check_unicode(value)
                return value
            case ast.Name(id=name):
                return CONSTANTS[name] if name in CONSTANTS else self._column(name)
            case ast.List(elts=items) | ast.Set(elts=items):
                return [inner(item) for item in items]
            case ast.Tuple(elts=items):
                return tuple(inner(item) for item in items)
            case ast.Dict(keys=keys, values=values) if all(isinstance(k, ast.expr) for k in keys):
                pairs = [(inner(k), inner(v)) for k, v in zip(keys, values, strict=True) if k]
                labels_only(pairs)
                try:
                    return unique_keys(pairs)
                except TypeError:
                    raise InputError("a key in {...} is not a label. Give each label its own key.") from None
            case ast.BoolOp(op=word, values=parts):
                return join("and" if isinstance(word, ast.And) else "or", [inner(part) for part in parts])
            case ast.UnaryOp(op=ast.Not() | ast.Invert(), operand=child):
                negated = inner(child)
                return ~(negated if isinstance(negated, Query) else condition(negated))
            case ast.UnaryOp(op=sign, operand=child):
                if not isinstance(signed := operand(inner(child)), Query | int | float):
                    raise InputError(f"{show(signed)} cannot take a sign. Put it on each number.")
                return -signed if isinstance(sign, ast.USub) else signed
            case ast.BinOp():
                # A long sum nests leftwards once for each term, which is no reason to refuse it.
                links = []
                while isinstance(node, ast.BinOp):
                    links.append(node)
                    node = node.left
                return reduce(lambda a, link: binary(a, link.op, inner(link.right)), links[::-1], inner(node))
            case ast.Compare(left=left, ops=comparisons, comparators=rest):
                sides = pairwise([inner(side) for side in (left, *rest)])
                return join("and", [compare(a, c, b) for c, (a, b) in zip(comparisons, sides, strict=True)])
            case ast.Call(func=ast.Name() | ast.Attribute() as callee, args=given, keywords=named):
                owner = [inner(callee.value)] if isinstance(callee, ast.Attribute) else []
                return self._call(callee, [*owner, *map(inner, given)], named, inner)
            case ast.Attribute(attr=name):
                raise InputError(
                    f'`.{name}` is not a call such as .cut([...]). Write a dotted name as col("a.{name}").'
                )
        raise InputError(
            f"the part from character {node.col_offset + 1} is not allowed in an expression. "
            f"Use labels, attributes, operators and the functions {', '.join(FUNCTIONS)}."
        )

    def _column(self, name: str) -> Column:
        if self.domain is None or name in self.domain:
            return col(name)
        if any(isinstance(a, Labels) and name in list(a.index) for a in self.domain.attributes.values()):
            raise InputError(f'{name} is a label, not an attribute. Put it in quotes: "{name}".')
        if name.lower() in FUNCTIONS:
            raise InputError(f"{name} needs brackets, as in {FUNCTIONS[name.lower()][1]}.")
        known = [*self.domain.names, *self.domain.groupings]
        raise InputError(f"there is no attribute {show(name)}. {_closest(name, known)} A label needs quotes.")

    def _list(self, name: str) -> Sequence[Any]:
        if name not in self.lists:
            raise InputError(f'there is no list {show(name)}. Define it under "lists" in the release file.')
        return self.lists[name]

    def _call(
        self,
        callee: ast.Name | ast.Attribute,
        arguments: list[Any],
        keywords: list[ast.keyword],
        read: Callable[[ast.expr], Any],
    ) -> Any:
        if isinstance(callee, ast.Attribute):
            name, known = callee.attr.lower(), METHODS
            if not isinstance(arguments[0], Column):
                raise InputError(f".{name} follows {show(arguments[0])}, but only a column has methods.")
            labels_only(arguments[1:])
        else:
            name = callee.id.lower()
            known = {**FUNCTIONS, "list": (self._list, 'list("name")')}
            if name in KINDS and not keywords:
                return build_label(name, *arguments)
        if name not in known:
            raise InputError(f"there is no function {show(name)}. {_closest(name, list(known))}")
        function, usage = known[name]
        named = {}
        for keyword in keywords:
            if keyword.arg not in inspect.signature(function).parameters or keyword.arg in named:
                raise InputError(
                    f"{name} has no option {keyword.arg}=, or has it twice. {USE_DOUBLE_EQUALS} "
                    f"It is written like {usage}."
                )
            named[str(keyword.arg)] = read(keyword.value)
        try:
            check_roles(function, arguments, named)
            made = function(*arguments, **named)
        except InputError:
            raise
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"{name} cannot take these arguments. Write it like {usage}.") from None
        if name in MAX_VALUES:
            self._values[name] += len(made[: MAX_VALUES[name] + 1])
            if self._values[name] > MAX_VALUES[name]:
                raise TooLargeError(
                    f"its {name}(...) calls give more than {MAX_VALUES[name]:,} values, which is the limit. "
                    "Use .between(low, high), or // width."
                )
        return self._column(made.name) if function is col else made
