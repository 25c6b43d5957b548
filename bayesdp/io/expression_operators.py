"""What each operator of an expression means, and what it may join."""

import ast
import math
import operator
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from bayesdp.errors import InputError, show, show_some
from bayesdp.queries import Column, Condition, Query
from bayesdp.queries.comparisons import COMPARISONS, Comparison, Membership
from bayesdp.queries.conditions import Junction

_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
}
_SYMBOLS: dict[type, str] = {
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}
_MIRRORED = str.maketrans("<>", "><")
_USE_WORDS = "Write `and`, `or` and `not`: &, | and ~ bind more tightly than a comparison."


def condition(value: object) -> Condition:
    if not isinstance(value, Condition):
        advice = "Leave out the quotes around it." if isinstance(value, str) else "Write one like age >= 65."
        raise InputError(f"{show(value)} is not a condition. {advice}")
    return value


def join(word: str, parts: Sequence[Any]) -> Any:
    if all(isinstance(part, Query) for part in parts):
        return reduce(operator.and_ if word == "and" else operator.or_, parts)
    if all(isinstance(part, Condition) for part in parts):
        return parts[0] if len(parts) == 1 else Junction.of(word, *parts)
    raise InputError(
        f"`{word}` joins {show_some(parts)}, but needs a condition on each side, or a comparison of queries "
        'on each. For several labels write state in ["CA", "NY"].'
    )


def _membership(left: Any, rows: Any) -> Condition:
    columns = left if isinstance(left, tuple) else (left,)
    if not columns or not all(isinstance(column, Column) for column in columns):
        raise InputError(f"`in` needs a column on its left, not {show(left)}. {_USE_WORDS}")
    if not isinstance(rows, list | tuple | range):
        raise InputError(f'`in` needs a list on its right, not {show(rows)}. Write state in ["CA", "NY"].')
    labels_only(rows)
    if not isinstance(left, tuple):
        return Membership(columns, tuple((label,) for label in rows))
    listed = [tuple(row) for row in rows if isinstance(row, tuple | list) and len(row) == len(columns)]
    if len(listed) < len(rows):
        raise InputError(f"each item after `in` needs {len(columns)} labels, one for each of {columns}.")
    return Membership(columns, tuple(listed))


def labels_only(value: Any) -> None:
    if isinstance(value, Condition | Query):
        raise InputError(f"{value} stands where a label or a number belongs. Put a text label in quotes.")
    if isinstance(value, dict):
        labels_only(list(value.items()))
    elif isinstance(value, list | tuple) and not set(map(type, value)) <= {str, int, float, bool}:
        for item in value:
            labels_only(item)


def compare(left: Any, comparison: ast.cmpop, right: Any) -> Any:
    if isinstance(comparison, ast.In | ast.NotIn):
        member = _membership(left, right)
        return member if isinstance(comparison, ast.In) else ~member
    if (symbol := _SYMBOLS.get(type(comparison))) is None:
        raise InputError("`is` does not compare labels. Write == or !=.")
    sides = (left, right)
    if any(isinstance(side, Query) for side in sides):
        return COMPARISONS[symbol](*map(operand, sides))
    if any(isinstance(side, Condition) and not isinstance(side, Column) for side in sides):
        raise InputError(f"`{symbol}` has a whole condition on one side. {_USE_WORDS}")
    if isinstance(left, Column):
        return Comparison(left, symbol, right)
    if isinstance(right, Column):
        return Comparison(right, symbol.translate(_MIRRORED), left)
    raise InputError(
        f"`{show(left)} {symbol} {show(right)}` compares two constants. "
        'Write an attribute\'s name without quotes, or as col("name").'
    )


def operand(value: Any) -> Any:
    if not isinstance(value, Query | int | float | list | tuple | dict):
        raise InputError(
            f"{show(value)} is not a query or a number. Arithmetic works on queries such as count(...) and "
            "sum(...); a column can only be compared, or coarsened with //, .cut or .map."
        )
    if not isinstance(value, Query):
        labels_only(value)
    return value


def binary(left: Any, symbol: ast.operator, right: Any) -> Any:
    if isinstance(symbol, ast.BitAnd | ast.BitOr):
        if not any(isinstance(left, kind) and isinstance(right, kind) for kind in (Condition, Query)):
            raise InputError(f"& or | joins {show(left)} and {show(right)}. {_USE_WORDS}")
        return join("and" if isinstance(symbol, ast.BitAnd) else "or", [left, right])
    if isinstance(symbol, ast.FloorDiv) and isinstance(left, Column):
        return left // right
    if (operation := _ARITHMETIC.get(type(symbol))) is None:
        raise InputError("queries combine with +, -, *, / and **, and only a column takes //.")
    if any(isinstance(operand(side), Query) for side in (left, right)):
        return operation(operand(left), operand(right))
    try:
        # In floats first, so that 9**9**9 overflows at once.
        if math.isfinite(operation(float(left), float(right))):
            return operation(left, right)
    except (ArithmeticError, TypeError):
        pass
    raise InputError(f"arithmetic on {show(left)} and {show(right)} does not give a finite number.")
