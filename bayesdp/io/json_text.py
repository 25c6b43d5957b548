"""JSON that is read strictly, and laid out for people."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from bayesdp.errors import InputError
from bayesdp.io.labels import check_unicode

_LINE_WIDTH = 100
_MOST_LINES_IN_A_LIST = 10_000


@dataclass(frozen=True)
class _Flaw:
    """Stands in for a bad value. The decoder's hooks are not told where they are, so it is found later."""

    message: str


def place_text(path: Sequence[str | int]) -> str:
    """A path into a document, such as observations[0].mechanism."""
    text = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return text.removeprefix(".") or "the top level"


def decode(data: bytes) -> Any:
    """Unlike plain `json.loads`, this refuses NaN, infinity and repeated keys."""
    flaws: list[_Flaw] = []

    def flaw(message: str) -> _Flaw:
        flaws.append(_Flaw(message))
        return flaws[-1]

    def as_object(pairs: list[tuple[str, Any]]) -> Any:
        mapping = {}
        for key, value in pairs:
            if key in mapping:
                return flaw(f"the key {key!r} comes twice. Give it once.")
            mapping[key] = value
        return mapping

    def as_constant(token: str) -> _Flaw:
        return flaw(f"{token} is not JSON. Write null for a suppressed result or an absent bound.")

    try:
        document = json.loads(data, object_pairs_hook=as_object, parse_constant=as_constant)
    except json.JSONDecodeError as error:
        raise InputError(
            f"line {error.lineno}, column {error.colno} is not valid JSON ({error.msg}). A release file is "
            "one JSON object: text in double quotes, true, false and null, no comments or trailing commas."
        ) from None
    except ValueError as error:
        raise InputError(f"it cannot be read as JSON ({error}). Save it as UTF-8 text.") from None
    if flaws:
        _raise_first_flaw(document, ())
    check_unicode(json.dumps(document, ensure_ascii=False))
    return document


def _raise_first_flaw(value: Any, path: tuple[str | int, ...]) -> None:
    if isinstance(value, _Flaw):
        raise InputError(f"{place_text(path)}: {value.message}")
    if isinstance(value, dict | list):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            _raise_first_flaw(item, (*path, step))


def encode(value: Any, indent: str = "") -> str:
    """One line for whatever is short, and for each row of a table."""
    text = json.dumps(value, ensure_ascii=False, allow_nan=False)
    if len(text) + len(indent) <= _LINE_WIDTH or not isinstance(value, dict | list):
        return text
    deeper = indent + "  "
    if isinstance(value, dict):
        lines = [f"{encode(key)}: {encode(item, deeper)}" for key, item in value.items()]
    elif len(value) <= _MOST_LINES_IN_A_LIST and any(isinstance(item, dict | list) for item in value):
        lines = [encode(item, deeper) for item in value]
    else:
        return text
    return f"{text[0]}\n{deeper}" + f",\n{deeper}".join(lines) + f"\n{indent}{text[-1]}"
