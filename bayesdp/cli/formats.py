"""Answers as a table for people, as CSV, or as JSON."""

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesdp.answer import Answer
from bayesdp.arrays import plain
from bayesdp.cli.terminal import figure, interval_text, table_text
from bayesdp.domain import Combinations, Domain
from bayesdp.io.labels import is_literal

# A spreadsheet runs a cell that starts with one of these, even after white space.
_FORMULA = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


@dataclass(frozen=True, eq=False)
class Reply:
    """One answer: a row of `labels` and of `figures` for each entry."""

    title: str
    labels: pd.DataFrame
    figures: pd.DataFrame
    mass: float
    is_chance: bool
    notes: tuple[str, ...]

    @staticmethod
    def of(title: str, answer: Answer, mass: float, domain: Domain, groups: bool) -> "Reply":
        """With `groups`, an attribute's labels come with those of its groupings."""
        figures, labels = answer.to_frame(mass), {}
        places = np.unravel_index(np.arange(len(figures)), answer.shape) if answer.shape else ()
        for axis, place in zip(answer.axes, places, strict=True):
            own = domain.attributes.get(axis.name)
            parts = own.columns if isinstance(own, Combinations) and axis.equals(own.index) else {}
            if not parts:
                labels[str(axis.name)] = axis[place]
            for name, grouping in domain.groupings.items():
                if name in parts or (
                    groups and grouping.source == axis.name and len(axis) == len(grouping.codes)
                ):
                    labels[name] = grouping.attribute.index[grouping.codes[place]]
        figures = figures.reset_index(drop=True)
        columns = pd.DataFrame({name: _printable(each) for name, each in labels.items()}, figures.index)
        return Reply(title, columns, figures, mass, answer.draws.dtype == bool, answer.notes)


def _printable(labels: pd.Index) -> pd.Series:
    """Labels as JSON's own kinds of value: any other as text, and a date without its midnight."""
    codes, distinct = labels.factorize()
    if isinstance(distinct, pd.DatetimeIndex):
        distinct = distinct.astype(str)
    values = [label if is_literal(label) else str(label) for label in map(plain, distinct)]
    return pd.Series(np.array(values, dtype=object)[codes], dtype=object)


def as_table(replies: Sequence[Reply], asked: bool) -> str:
    return "\n\n".join(f"{reply.title}\n{_table(reply)}" for reply in replies) + "\n"


def _table(reply: Reply) -> str:
    frame = reply.figures
    figures = {
        "mean": list(map(figure, frame["mean"], frame["sd"])),
        "sd": list(map(figure, frame["sd"], frame["sd"])),
        f"{100 * reply.mass:g}% interval": list(
            map(interval_text, frame["lower"], frame["upper"], frame["sd"])
        ),
    }
    if reply.is_chance:
        figures = {"probability": [f"{chance:.3f}" for chance in frame["mean"]]}
    if frame["rests_on_prior"].any():
        figures["rests on prior"] = ["yes" if rests else "no" for rests in frame["rests_on_prior"]]
    if "undefined" in frame:
        figures["undefined"] = [f"{share:.2%}" for share in frame["undefined"]]
    return table_text({name: list(map(str, column)) for name, column in reply.labels.items()}, figures)


def as_csv(replies: Sequence[Reply], asked: bool) -> str:
    """One table for all replies. If questions were `asked`, the first column has them."""
    labels = pd.concat([reply.labels for reply in replies], ignore_index=True)
    figures = pd.concat([reply.figures for reply in replies], ignore_index=True)
    titles = pd.DataFrame({"query": [reply.title for reply in replies for _ in range(len(reply.figures))]})
    taken = [*figures.columns, *["query"] * asked]
    labels = labels.rename(columns={name: f"{name} (label)" for name in taken})
    return csv_text(pd.concat([*[titles] * asked, labels, figures.fillna({"undefined": 0.0})], axis=1))


def csv_text(frame: pd.DataFrame) -> str:
    """Text that a spreadsheet would take for a formula gets an apostrophe before it."""

    def inert(value: object) -> object:
        risky = isinstance(value, str) and (value.lstrip().startswith(_FORMULA) or value[:1] in ("\t", "\r"))
        return f"'{value}" if risky else value

    safe = frame.rename(columns=inert)
    for name, column in safe.items():
        if column.dtype.kind not in "biufmM" and any(inert(each) is not each for each in column.unique()):
            safe[name] = column.astype(object).map(inert)
    # With Windows' line ends, both kinds of break inside a label get it quoted.
    lines = safe.to_csv(index=False, float_format="%.15g", lineterminator="\r\n").split('"')
    return '"'.join(part if place % 2 else part.replace("\r\n", "\n") for place, part in enumerate(lines))


def as_json(replies: Sequence[Reply], asked: bool) -> str:
    def entries(reply: Reply) -> list[dict[str, Any]]:
        labels = reply.labels.to_dict("records") or [{}]
        return [
            {"labels": own} | {name: value if math.isfinite(value) else None for name, value in row.items()}
            for own, row in zip(labels, reply.figures.to_dict("records"), strict=True)
        ]

    answers = [
        {"query": reply.title, "interval": reply.mass, "entries": entries(reply), "notes": reply.notes}
        for reply in replies
    ]
    return json.dumps({"answers": answers}, ensure_ascii=False, allow_nan=False, indent=2) + "\n"


FORMATS: dict[str, Callable[[Sequence[Reply], bool], str]] = {
    "table": as_table,
    "csv": as_csv,
    "json": as_json,
}
