"""Numbers and tables as people read them, in text and in a notebook. Labels are always escaped."""

import html
import math
from collections.abc import Iterable
from typing import Any

import pandas as pd

_ROWS_SHOWN = 30


def figure(value: float, uncertainty: float) -> str:
    """A number to the second significant digit of its uncertainty."""
    if not 1e-12 * abs(value) < uncertainty < math.inf or value == round(value):
        return f"{value:,.12g}"
    return f"{value:,.{max(1 - math.floor(math.log10(uncertainty)), 0)}f}"


def _layout() -> dict[str, Any]:
    return {"max_rows": _ROWS_SHOWN, "float_format": lambda value: figure(value, abs(value) / 100)}


def as_text(title: str, body: pd.DataFrame | str, notes: Iterable[str] = ()) -> str:
    content = f" {body}" if isinstance(body, str) else f"\n{body.to_string(**_layout())}"
    return "\n".join([f"{title}:{content}", *notes])


def as_html(title: str, body: pd.DataFrame | str, notes: Iterable[str] = ()) -> str:
    if isinstance(body, str):
        content = f'<pre style="white-space: pre-wrap">{html.escape(body)}</pre>'
    else:
        content = body.to_html(border=0, **_layout())
    remarks = "".join(f"<p><em>{html.escape(note)}</em></p>" for note in notes)
    # Without these classes, a notebook typesets whatever lies between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore"><b>{html.escape(title)}</b>{content}{remarks}</div>'
