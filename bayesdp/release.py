"""Everything that was published about one data set."""

import copy
import hashlib
import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike
from typing import Any, Literal

import numpy as np
import pandas as pd

from bayesdp.arrays import PerCell, align, freeze
from bayesdp.domain import Domain, as_domain, size_of
from bayesdp.errors import InputError, TooLargeError, UnsupportedError, naming, show, whole
from bayesdp.grid import MAX_CELLS, Grid, names_used
from bayesdp.mechanisms import (
    Additive,
    Bounds,
    Mechanism,
    Neighbors,
    PrivacyCost,
    RandomizedResponse,
    Selection,
    Subsample,
)
from bayesdp.observation import MAX_COUNT, Measurement, Observation
from bayesdp.queries import RecordQuery
from bayesdp.relabelling import relabelled
from bayesdp.resolving import resolve, resolve_alone

# Each observation's matrix has a column for every cell, of about 20 bytes.
MAX_COLUMNS = 2**28
_OBSERVATIONS_SHOWN = 12


@dataclass(frozen=True, eq=False, repr=False, init=False)
class Release:
    """Observations of one data set, checked against its domain.

    `n` is the exact number of records, a range `(low, high)`, or None if it is unknown; the prior on it
    is flat. `name` tells apart releases of different data sets that happen to have the same results.
    `omitted` describes results that were published from the same records but are not among the observations.
    """

    domain: Domain
    observations: tuple[Observation, ...]
    n: int | tuple[int, int] | None
    name: str | None
    omitted: tuple[str, ...]
    measurements: tuple[Measurement, ...] = field(init=False)
    # The number of records, if `n` or a table of randomised responses gives it.
    known_total: int | None = field(init=False)

    def __init__(
        self,
        domain: Domain,
        observations: Observation | Iterable[Observation] = (),
        n: int | tuple[int, int] | None = None,
        *,
        name: str | None = None,
        omitted: Sequence[str] = (),
    ) -> None:
        if not isinstance(name, str | None):
            raise InputError(f"name is {show(name)}; give a text.")
        vars(self).update(domain=domain, observations=as_observations(observations), n=_total(n), name=name)
        as_domain(domain)
        if not isinstance(omitted, list | tuple) or not all(isinstance(text, str) for text in omitted):
            raise InputError(f"omitted is {show(omitted)}; give a list of texts.")
        vars(self).update(omitted=tuple(omitted))
        if any(isinstance(observation.query, RecordQuery) for observation in self.observations):
            self._resolve(None)
        else:
            self._resolve_on_a_grid()
        vars(self).update(known_total=self._respondents())

    def _resolve_on_a_grid(self) -> None:
        """On the finest grid that is within every limit; failing that, each observation on its own."""
        for merge_above in (MAX_CELLS, 0):
            try:
                grid = Grid(self.domain, self.observations, merge_above)
                self._resolve(grid)
            except TooLargeError as error:
                refusal = str(error)
            except InputError:
                with suppress(TooLargeError):
                    self._resolve(None)  # names the observation at fault
                raise
            else:
                vars(self).update(grid=grid)
                return
        self._resolve(None)
        vars(self).update(_refusal=refusal)

    def _resolve(self, shared: Grid | None) -> None:
        if shared is None:
            for rule in {names_used(self.domain, rule): rule for rule in self.domain.exclusions}.values():
                Grid.around(self.domain, rule)  # checks all the rules on those attributes
            _check_columns(sum(_cells_listed(self.domain, each) for each in self.observations))
        else:
            _check_columns(shared.size * len(self.observations))
        measurements, columns = [], 0
        for index, each in enumerate(self.observations):
            with naming(self.describe(index)):
                measurements.append(resolve(each, shared) if shared else resolve_alone(each, self.domain))
                if grid := measurements[-1].grid:
                    _check_columns(columns := columns + grid.size)
        vars(self).update(measurements=tuple(measurements))

    @cached_property
    def grid(self) -> Grid:
        """The cells. If they are too many to list, those that no observation tells apart are merged."""
        if refusal := vars(self).get("_refusal"):
            raise TooLargeError(refusal)
        return Grid(self.domain, self.observations, MAX_CELLS)

    def merged(self) -> "Release":
        """The same release, with one cell for all the values of an attribute that nothing tells apart."""
        coarser = copy.copy(self)
        vars(coarser).update(grid=Grid(self.domain, self.observations, merge_above=0))
        vars(coarser).pop("fingerprint", None)
        coarser._resolve(coarser.grid)
        return coarser

    def with_observations(self, observations: Iterable[Observation], *omitted: str) -> "Release":
        """A release of the same records, with these observations instead, and more that is `omitted`."""
        return Release(self.domain, observations, self.n, name=self.name, omitted=(*self.omitted, *omitted))

    @property
    def total_range(self) -> tuple[int, int] | None:
        """The least and the most records, if `n` or a table of randomised responses says."""
        total = self.n if self.known_total is None else self.known_total
        return (total, total) if isinstance(total, int) else total

    def _respondents(self) -> int | None:
        low, high = (
            self.n if isinstance(self.n, tuple) else (self.n or 0, MAX_COUNT if self.n is None else self.n)
        )
        surveys = [
            (i, m) for i, m in enumerate(self.measurements) if isinstance(m.mechanism, RandomizedResponse)
        ]
        for index, survey in surveys:
            if len(survey.result) > 1:
                if not low <= (reports := int(survey.result.sum())) <= high:
                    raise InputError(
                        f"{self.describe(index)}: it has {reports:,} reports, but n is "
                        f"{low if low == high else self.n}. Each record reports once; check both."
                    )
                low = high = reports
        total = low if low == high else None
        for index, m in enumerate(self.measurements):
            if isinstance(m.mechanism, RandomizedResponse | Subsample):
                with naming(self.describe(index)):
                    m.mechanism.cell_likelihood(m.result, total)  # refuses a total that cannot be
        return total

    @staticmethod
    def from_frame(
        frame: Any,
        mechanism: Mechanism,
        epsilon: float | None = None,
        *,
        value: str = "count",
        domain: Domain | None = None,
        absent: Literal["suppressed", "unmeasured", "impossible"] | None = None,
        n: int | tuple[int, int] | None = None,
        **keywords: Any,
    ) -> "Release":
        """One noisy table, from a pandas or polars frame, or a CSV, TSV or Parquet file: a row for each cell.

        `value` names the column of results, and `absent` says what a missing row means. docs/files.md lists
        more keywords; any others go to the `Observation`.
        """
        from bayesdp.io.frames import release_from_frame

        return release_from_frame(
            frame, mechanism, value, domain, absent, n, {"epsilon": epsilon, **keywords}
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write the release as JSON, for `bayesdp.load` and `bayesdp fit`."""
        from bayesdp.io.release_file import save

        save(self, path)

    def describe(self, index: int) -> str:
        return f"Observation {index + 1}, {self.observations[index].query}"

    @property
    def neighbors(self) -> Neighbors:
        """The relation under which `privacy_cost` holds: replace, if any observation assumes it."""
        replaced = (
            m.sensitivity.neighbors == "replace" or isinstance(m.mechanism, RandomizedResponse)
            for m in self.measurements
        )
        return "replace" if any(replaced) else "add/remove"

    @cached_property
    def privacy_cost(self) -> PrivacyCost:
        """The sum of what each observation's noise costs. `n` and constraints count as public."""
        neighbors = self.neighbors
        return sum((measurement.cost(neighbors) for measurement in self.measurements), PrivacyCost(0.0, 0.0))

    def log_likelihood(self, counts: PerCell) -> float:
        """The exact log probability, or density, of all the results if the true table is `counts`."""
        if any(m.matrix is None for m in self.measurements):
            raise UnsupportedError("some results depend on each record's values, which counts do not give.")
        labelled = relabelled("counts", freeze("counts", counts), self.grid.labels, self.domain)
        table = align("counts", labelled, self.grid.labels).reshape(-1)
        if not np.isfinite(table).all():
            raise InputError("counts holds NaN or infinity; give finite numbers.")
        terms = (
            m.mechanism.log_likelihood(m.result, m.true_answer(m.matrix @ table), self.known_total)
            for m in self.measurements
        )
        return float(sum(terms))

    @cached_property
    def fingerprint(self) -> int:
        """A hash of the contents. It goes into the seed, so that different releases draw independently."""
        grids = {id(m.grid): m.grid for m in self.measurements if m.grid}
        if not self.measurements:
            with suppress(TooLargeError):
                grids[0] = self.grid
        shapes = (grid.shape for grid in grids.values())
        digest = hashlib.sha256(repr((self.name, self.n, self.domain.names, *shapes)).encode())
        for grid in grids.values():
            for labels in grid.labels:
                hashable = labels if labels.dtype.kind in "iuf" else labels.astype(str)
                digest.update(pd.util.hash_pandas_object(hashable).to_numpy().tobytes())
            digest.update(grid.possible.tobytes())
        for observation, m in zip(self.observations, self.measurements, strict=True):
            by_cell = m.matrix is not None or isinstance(m.mechanism, Additive)
            cells = m.mechanism.cell_likelihood(m.result, self.known_total) if by_cell else None
            text = type(m.mechanism).__name__ if cells else repr(m.mechanism)
            if m.matrix is None:
                # A query's repr rounds its numbers.
                fields = [np.asarray(value).tolist() for value in vars(observation.query).values()]
                text, arrays = f"{text} {fields} {self.domain}", [m.result]
            else:
                arrays = [m.matrix.indptr, m.matrix.indices, m.result, m.matrix.data]
            digest.update((text + m.link.removeprefix("identity")).encode())
            for array in (*arrays, cells.parameters if cells else 0):
                digest.update(np.nan_to_num(np.asarray(array, dtype=np.float64) + 0.0, nan=0.25).tobytes())
        return int.from_bytes(digest.digest())

    def __repr__(self) -> str:
        lines = [f"Release{f' {self.name!r}' if self.name else ''} over {self.domain}"]
        for index, m in enumerate(self.measurements[:_OBSERVATIONS_SHOWN]):
            suppressed = int(np.isnan(m.result).sum())
            results = (
                f"the choice{m.describe(int(m.result[0]))}"
                if isinstance(m.mechanism, Selection)
                else f"result {m.result[0]:.10g}"
                if len(m.result) == 1 and not suppressed
                else f"{len(m.result):,} results"
            )
            results += f", {suppressed:,} suppressed" * (suppressed > 0)
            made = f"  {index + 1}. {self.observations[index].query} by {m.mechanism}"
            lines.append(made if isinstance(m.mechanism, Bounds) else f"{made}: {results}")
        if len(self.measurements) > _OBSERVATIONS_SHOWN:
            lines.append(f"  ... and {len(self.measurements) - _OBSERVATIONS_SHOWN:,} more observations")
        if self.known_total is not None:
            lines.append(f"  Records: exactly {self.known_total:,}")
        else:
            span = f" from {self.n[0]:,} to {self.n[1]:,}" if isinstance(self.n, tuple) else ""
            lines.append(f"  Records: unknown, with a flat prior{span}")
        try:
            cost = f"{self.privacy_cost}, under {self.neighbors} neighbours"
            cost += ", summed over the observations" * (len(self.measurements) > 1)
        except TooLargeError as error:
            cost = f"unknown, because {error}"
        lines.append(f"  Privacy cost: {cost}")
        if self.omitted:
            lines.append(f"  Omitted, and not in the privacy cost: {'; '.join(self.omitted)}")
        return "\n".join(lines)


def as_observations(given: Observation | Iterable[Observation]) -> tuple[Observation, ...]:
    items = given if isinstance(given, Iterable) else (given,)
    # One published number, such as a mean, may have been made from several noisy ones.
    nested = (getattr(item, "parts", (item,)) if isinstance(item, Observation) else (item,) for item in items)
    listed = tuple(part for parts in nested for part in parts)
    first_place: dict[int, int] = {}
    for place, item in enumerate(listed, 1):
        if not isinstance(item, Observation):
            raise InputError(
                f"Observation {place} is {show(item)}; give Observation(query, mechanism, result=...)."
            )
        if first_place.setdefault(id(item), place) != place:
            raise InputError(
                f"Observation {place}, {item.query}, is observation {first_place[id(item)]} again, and "
                "would count twice. Give each result once; a second measurement needs its own Observation."
            )
    return listed


def _cells_listed(domain: Domain, observation: Observation) -> int:
    """The cells that it would list by itself, if that is known without listing them."""
    with suppress(InputError):  # resolving it will say what is wrong
        size = math.prod(size_of(domain[name]) for name in observation.names(domain))
        if size <= MAX_CELLS and not isinstance(observation.query, RecordQuery):
            return int(size)
    return 0


def _check_columns(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise TooLargeError(
            f"The observations times the cells that they read come to {columns:,}; the limit is "
            f"{MAX_COLUMNS:,}. Give counts of one kind as one Histogram, or use coarser values."
        )


def _total(n: object) -> int | tuple[int, int] | None:
    if n is None:
        return None
    ends = [whole("n", end) for end in (n if isinstance(n, tuple | list) else (n, n))]
    if len(ends) != 2 or not ends[0] <= ends[1] <= MAX_COUNT:
        raise InputError(
            f"n is {show(n)}; give a number, or (low, high) in order, of at most {MAX_COUNT:.0e}."
        )
    return ends[0] if ends[0] == ends[1] else (ends[0], ends[1])
