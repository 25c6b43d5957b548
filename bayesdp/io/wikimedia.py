"""Wikimedia's daily page views by country, as a release."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesdp.arrays import Bools, Floats, Ints
from bayesdp.domain import MAX_CELLS, Combinations, Domain
from bayesdp.errors import InputError, MisfitWarning, TooLargeError, show
from bayesdp.io.spelling import Spelling
from bayesdp.io.wikimedia_laws import (
    FIRST_DAY,
    LAWS,
    LOWER,
    NO_FILE,
    UNPUBLISHED,
    checked_risks,
    hidden_below,
    laws_of,
)
from bayesdp.io.wikimedia_rows import VALUES, parts
from bayesdp.observation import Observation
from bayesdp.queries import Histogram, col
from bayesdp.release import Release

# Days with no file are filled in from their neighbours if there is at most one in this many.
_DAYS_PER_GAP = 20
_THRESHOLDS = np.array([*(law.threshold for law in LAWS), np.inf])


def read_wikimedia(
    source: Any,
    *,
    pages: Iterable[str | int] | str | int | None = None,
    countries: Iterable[str] | str | None = None,
    projects: Iterable[str] | str | None = None,
    start: Any = None,
    end: Any = None,
    risk: Mapping[str, str] | None = None,
    value: str | None = None,
    encoding: str = "utf-8",
    date_format: str | None = None,
) -> Release:
    """Page views of each `series` (`country`, `project` and `page`) on each `date`, which has a `month`.

    `source` is a daily file such as 2024-01-31.tsv, a folder or list of them, or an extract with a date
    column, as a file or a frame. Each row gets the noise of its day and country, and an absent row counts as
    suppressed. `pages` are titles, page ids or Wikidata items. `risk` overrides a country's level of risk.
    """
    risks = checked_risks({} if risk is None else risk)
    read = partial(
        parts, source, VALUES if value is None else [value], Spelling(encoding, None, date_format, whole=True)
    )
    first, last = _day("start", start), _day("end", end)
    wanted = {"country": _texts(countries, str.upper), "project": _texts(projects, str.lower)}
    names = _texts(pages, lambda page: page.replace("_", " "))
    # A page that was renamed keeps its id, so its ids are found first.
    ids = names and {key for part in read() for key in _ids(part.rows[_named(part.rows, names)])}
    frames, filed, minima = [], [], []
    places: list[Callable[[int], str]] = []
    for part in read():
        rows = part.rows[part.rows["date"].between(first or pd.Timestamp.min, last or pd.Timestamp.max)]
        # Of every page, since a country's least count shows which law it had.
        minima.append(rows.groupby(["country", "date"])["count"].min())
        for name, labels in wanted.items():
            rows = rows if labels is None else rows[rows[name].isin(labels)]
        if names is not None:
            rows = rows[_named(rows, names) | (_ids(rows).isin(ids) & (rows["page_id"] != ""))]
        frames.append(rows.assign(part=len(places), row=rows.index))
        places.append(part.place)
        filed.append(part.day)
    if not sum(map(len, frames)):
        raise InputError("No rows were found. Check the source, and pages=, countries=, start= and end=.")
    rows = pd.concat(frames, ignore_index=True)

    def place(row: int) -> str:
        return places[int(rows["part"][row])](rows["row"][row])

    for keyword, name, missed in (
        ("pages", "page", (names or set()).difference(rows["title"], rows["page_id"], rows["item"])),
        ("countries", "country", (wanted["country"] or set()).difference(rows["country"])),
    ):
        if missed:
            raise InputError(
                f"No row has the {name} {show(min(missed))}. Correct {keyword}=, or leave it out."
            )
    days, is_filed = _calendar(rows["date"], filed, first, last)
    least = pd.concat(minima).groupby(level=["country", "date"]).min()
    laws = {
        country: laws_of(country, days, least[country].reindex(days, fill_value=np.inf).to_numpy(), risks)
        for country in rows["country"].unique()
    }
    return _release(rows, place, days, is_filed, laws)


def _texts(given: Any, spell: Callable[[str], str]) -> set[str] | None:
    listed = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return None if given is None else {spell(str(each)) for each in listed}


def _day(name: str, given: Any) -> Any:
    if given is not None and pd.isna(
        day := pd.to_datetime(str(given)[:10], format="%Y-%m-%d", errors="coerce")
    ):
        raise InputError(f"{name} is {show(given)}; give a day, as '2024-01-31'.")
    return None if given is None else day


def _named(rows: pd.DataFrame, names: set[str]) -> pd.Series:
    return rows["title"].isin(names) | rows["page_id"].isin(names) | rows["item"].isin(names)


def _ids(rows: pd.DataFrame) -> pd.Series:
    return rows["project"] + " " + rows["page_id"]


def _calendar(dates: pd.Series, filed: list[Any], first: Any, last: Any) -> tuple[pd.DatetimeIndex, Bools]:
    """The days of the domain, and which were measured. An extract is taken to cover every day it spans."""
    daily = None not in filed
    span = pd.DatetimeIndex(filed) if daily else dates
    days = pd.date_range(first or span.min(), last or span.max(), name="date")
    if days[0] < FIRST_DAY:
        raise InputError(f"The days start on {days[0]:%Y-%m-%d}, but the release on {FIRST_DAY:%Y-%m-%d}.")
    measured = days.isin(span) if daily else ~days.isin(NO_FILE) | days.isin(dates)
    if (~measured).sum() * _DAYS_PER_GAP > len(days):
        return days[measured], measured[measured]
    return days, measured


def _series(rows: pd.DataFrame) -> tuple[pd.DataFrame, Ints]:
    """Each series' labels, and each row's series. A page has its latest title; if shared, its id too."""
    rows = rows.sort_values("date", kind="stable")
    # The earliest files have no ids.
    known = rows["page_id"].replace("", None).groupby([rows["project"], rows["title"]]).transform("first")
    ids = rows["page_id"].where(rows["page_id"] != "", known).fillna("title " + rows["title"])
    pages = rows[["title", "item"]].replace("", None).groupby([rows["project"], ids]).transform("last")
    titles = pages["title"].fillna(ids)
    shared = ids.groupby([rows["project"], titles]).transform("nunique") > 1
    labels = rows[["country", "project"]].assign(page=titles.where(~shared, titles + " (" + ids + ")"))
    groups = labels.assign(item=pages["item"].fillna("")).sort_index().groupby(list(labels.columns))
    return groups.first().reset_index(), groups.ngroup().to_numpy()


def _release(
    rows: pd.DataFrame,
    place: Callable[[int], str],
    days: pd.DatetimeIndex,
    filed: Bools,
    by_country: Mapping[str, Ints],
) -> Release:
    series, which = _series(rows)
    if len(series) * len(days) > MAX_CELLS:
        raise TooLargeError(
            f"{len(series):,} series on {len(days):,} days are {len(series) * len(days):,} cells; the "
            f"limit is {MAX_CELLS:,}. Choose fewer with pages=, countries=, projects=, start= and end=."
        )
    cells, counts = (which, days.get_indexer(rows["date"])), rows["count"].to_numpy()
    if (again := pd.Index(flat := cells[0] * len(days) + cells[1]).duplicated()).any():
        other = int((flat == flat[again.argmax()]).argmax())
        raise InputError(
            f"{place(int(again.argmax()))} has the country, page and day of {place(other)}. Keep one."
        )
    result = np.full((len(series), len(days)), np.nan)
    result[cells] = counts
    laws, domain = np.array([by_country[country] for country in series["country"]]), _domain(series, days)
    for country, daily in sorted(by_country.items()):
        ends = np.flatnonzero(np.diff(daily == UNPUBLISHED, prepend=False, append=False))
        for begin, stop in ends.reshape(-1, 2):
            domain = domain.exclude(
                (col("country") == country) & col("date").between(days[begin], days[stop - 1])
            )
    if (small := counts < _THRESHOLDS[laws[cells]]).any():
        row = rows.iloc[index := int(small.argmax())]
        lowest = _THRESHOLDS[laws[cells][index]]
        raise InputError(
            f"{place(index)} has {row['count']:,.0f} views, but on {row['date']:%Y-%m-%d} Wikimedia "
            f"published {f'none under {lowest:,.0f}' if lowest < np.inf else 'nothing'} for "
            f"{row['country']}. Check that it is a published row, with its own date; if the country's risk "
            "has changed, give risk=."
        )
    _warn_of_lost_rows(result, np.where(filed, _THRESHOLDS[laws], np.inf))
    thresholds: list[Any] = [law.threshold for law in LAWS]
    thresholds[LOWER] = _lower_thresholds(series, result, laws)
    observations = [
        Observation(
            Histogram("series", "date"),
            law.noise.keep_at_least(thresholds[index]),
            result=np.where(measured, result, np.nan),
            measured=measured,
            sensitivity=law.sensitivity,
        )
        for index, law in enumerate(LAWS)
        if (measured := (laws == index) & filed).any()
    ]
    return Release(domain, observations)


def _lower_thresholds(series: pd.DataFrame, result: Floats, laws: Ints) -> Any:
    """The lowest threshold, raised for an absent row whose page may not have been measured that day."""
    measured = pd.DataFrame(~np.isnan(result)).groupby([series["project"], series["page"]]).transform("any")
    lowest = LAWS[LOWER].threshold
    raised = hidden_below(np.where(laws == LOWER, result, np.nan))[:, None]
    thresholds = np.where(measured.to_numpy() | (laws != LOWER), lowest, raised)
    return thresholds if (thresholds > lowest).any() else lowest


def _domain(series: pd.DataFrame, days: pd.DatetimeIndex) -> Domain:
    names = ["country", "page"] if (series["project"] == "").all() else ["country", "project", "page"]
    labels = Combinations(series[names])
    domain = Domain(series=labels, date=days)
    if (series["item"] != "").any():
        domain = domain.group(
            "series", item=pd.Series(series["item"].replace("", "none").array, labels.index)
        )
    return domain.group("date", month=pd.Series(pd.Categorical(days.strftime("%Y-%m"), ordered=True), days))


def _warn_of_lost_rows(result: Floats, thresholds: Floats) -> None:
    """Between two busy days, an absent row was more likely lost than suppressed."""
    busy = np.minimum(result[:, :-2], result[:, 2:]) > 3 * thresholds[:, 1:-1]
    if (lost := np.isnan(result[:, 1:-1][busy])).sum() >= 5 and lost.mean() > 0.05:
        warnings.warn(
            MisfitWarning(
                f"Of {len(lost):,} days that lie between two with over three times the threshold, "
                f"{lost.mean():.0%} have no row. Rows seem to have been lost, as happens when the daily "
                "files are read with quoting on. Lost rows count as suppressed, so totals will be too low. "
                "Read the daily files themselves."
            ),
            stacklevel=4,
        )
