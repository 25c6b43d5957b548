"""The functions and methods that an expression may call."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from bayesdp.errors import InputError, show
from bayesdp.io.expression_operators import condition, labels_only
from bayesdp.queries import Cdf, Column, Count, Histogram, Linear, Mean, Quantile, Sum, col
from bayesdp.queries.logistic import LogisticCoefficients, LogisticGradient, SecondMoments
from bayesdp.queries.prefixes import Prefixes
from bayesdp.queries.standardised import StandardisedCoefficients, StandardisedGradient, StandardisedMoments


def _map(column: Column, groups: Any) -> Column:
    return column.map(groups if isinstance(groups, dict) else unique_keys(groups))


def unique_keys(pairs: Sequence[Any]) -> dict[Any, Any]:
    mapping: dict[Any, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise InputError(f"the label {show(key)} comes twice. Give each once.")
        mapping[key] = value
    return mapping


# What each name calls, and how it is written.
FUNCTIONS: dict[str, tuple[Callable[..., Any], str]] = {
    "count": (Count, "count(age >= 65 and insured)"),
    "histogram": (Histogram, "histogram(sex, age // 10, where=insured)"),
    "sum": (Sum, "sum(visits, clip=(0, 20), by=sex, where=insured)"),
    "mean": (Mean, "mean(visits, clip=(0, 20), by=sex, where=insured)"),
    "cdf": (Cdf, "cdf(age, where=insured, normalize=True)"),
    "quantile": (Quantile, "quantile(age, 0.5, where=insured)"),
    "linear": (Linear, "linear([1, 0, -1])"),
    "logistic_gradient": (LogisticGradient, 'logistic_gradient("y", {"x0": 0.0, "x1": 0.3}, clip=1)'),
    "second_moments": (SecondMoments, 'second_moments(["x0", "x1"], intercept=True)'),
    "logistic_coefficients": (LogisticCoefficients, 'logistic_coefficients("y", ["x0", "x1"], penalty=1)'),
    "standardised_gradient": (StandardisedGradient, 'standardised_gradient("y", {"x0": 0}, [[2]], clip=1)'),
    "standardised_moments": (StandardisedMoments, 'standardised_moments(["x0"], [[2, 0]], clip=1)'),
    "standardised_coefficients": (
        StandardisedCoefficients,
        'standardised_coefficients("y", ["x0"], [[2]], penalty=1, data_norm=2)',
    ),
    "prefixes": (Prefixes, 'prefixes("x", "y", depth=8, opened=[0, 2])'),
    "abs": (abs, "abs(count(insured) - 100)"),
    "col": (col, 'col("age group")'),
    "range": (lambda *ends: range(*ends), "range(0, 101, 10)"),
}
METHODS: dict[str, tuple[Callable[..., Any], str]] = {
    "cut": (Column.cut, 'age.cut([0, 18, 100], labels=["child", "adult"])'),
    "map": (_map, 'state.map({"CA": "west", "NY": "east"})'),
    "between": (Column.between, "age.between(18, 64)"),
    "isin": (Column.isin, 'state.isin(["CA", "NY"])'),
    "startswith": (Column.startswith, 'url.startswith("https")'),
    "alias": (Column.alias, '(age // 10).alias("decade")'),
}


def check_roles(function: Callable[..., Any], arguments: list[Any], named: dict[str, Any]) -> None:
    """Refuse arguments of the wrong kind, in the words of an expression and not of the Python interface."""
    for role, value in inspect.signature(function).bind(*arguments, **named).arguments.items():
        if role == "where" and value is not None:
            condition(value)
        elif role in ("keys", "column", "by"):
            for key in value if isinstance(value, list | tuple) else [value]:
                if not isinstance(key, Column | str):
                    raise InputError(f"{show(key)} is not a column. Give a condition as where=.")
        elif role in ("labels", "weights", "q", "candidates", "clip", "normalize", "title"):
            labels_only(value)
            if not isinstance(value, {"normalize": bool, "title": str}.get(role, object)):
                raise TypeError(role)
