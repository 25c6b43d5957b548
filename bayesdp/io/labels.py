"""Labels that neither JSON nor an expression has a literal for, as a kind and its arguments."""

import datetime
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from bayesdp.errors import InputError, show


def _date(text: str, timezone: str | None = None) -> Any:
    # pandas alone would guess at 01/02/2024.
    datetime.datetime.fromisoformat(text)
    moment = pd.Timestamp(text)
    if timezone is None:
        return moment
    return moment.tz_convert(timezone) if moment.tzinfo else moment.tz_localize(timezone)


def _period(text: str, frequency: str) -> Any:
    return pd.Period(str(text), frequency)


def _interval(left: Any, right: Any, closed: str = "left") -> Any:
    return pd.Interval(left, right, closed)


def _infinity(sign: int = 1) -> float:
    return math.copysign(math.inf, sign)


# Each kind's constructor, and an example of its arguments.
KINDS: dict[str, tuple[Callable[..., Any], str]] = {
    "date": (_date, '"2024-01-31"'),
    "period": (_period, '"2024-01", "M"'),
    "duration": (lambda text: pd.Timedelta(text), '"2 days"'),
    "interval": (_interval, '18, 65, "left"'),
    "infinity": (_infinity, "-1"),
}


def build_label(kind: str, *arguments: Any) -> Any:
    constructor, example = KINDS[kind]
    try:
        label = constructor(*arguments)
    except (TypeError, ValueError, LookupError, OverflowError):
        label = pd.NaT
    if label is pd.NaT:
        given = show(list(arguments))[1:-1]
        raise InputError(f"cannot read {given or 'nothing'} as a {kind}. Write it like {example}.")
    return label


def check_unicode(text: str) -> None:
    """An escape can spell half of a character, which pandas cannot hold."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise InputError(
            f"{text[error.start]!r} is half of a character. Write the character itself."
        ) from None


def is_literal(label: object) -> bool:
    return isinstance(label, str | int) or (isinstance(label, float) and math.isfinite(label))


def label_parts(label: Any) -> tuple[str, list[Any]]:
    """The kind and arguments from which `build_label` makes this label."""
    if isinstance(label, datetime.date | np.datetime64):
        moment = pd.Timestamp(label)
        if moment.tzinfo is None:
            return "date", [moment.isoformat().removesuffix("T00:00:00")]
        zone = getattr(moment.tzinfo, "key", None) or getattr(moment.tzinfo, "zone", None)
        return "date", [moment.isoformat(), *([zone] if zone else [])]
    if isinstance(label, pd.Period):
        # A period's own text can be ambiguous: 2024Q1 of a fiscal year, or a week's two dates.
        return "period", [label.start_time.isoformat().removesuffix("T00:00:00"), label.freqstr]
    if isinstance(label, datetime.timedelta | np.timedelta64):
        return "duration", [str(pd.Timedelta(label))]
    if isinstance(label, pd.Interval):
        return "interval", [label.left, label.right, label.closed]
    if isinstance(label, float) and math.isinf(label):
        return "infinity", [1 if label > 0 else -1]
    raise InputError(
        f"the label {show(label)} is a {type(label).__name__}, which has no written form. "
        "Use text, numbers, booleans, dates, periods, durations, intervals or tuples of them."
    )
