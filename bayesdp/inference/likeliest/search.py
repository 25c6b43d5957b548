"""The search from start to end: the best real table, the choice among its ties, and then whole counts."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from bayesdp.arrays import Floats, Ints
from bayesdp.errors import InputError, TooLargeError, UnsupportedError
from bayesdp.inference.counts.cells import Cells
from bayesdp.inference.counts.feasibility import feasible_table
from bayesdp.inference.counts.model import Model
from bayesdp.inference.likeliest.climbing import climb
from bayesdp.inference.likeliest.overlap import check_overlap
from bayesdp.inference.likeliest.programs import Objective, Region, maximise, offsets
from bayesdp.inference.likeliest.rounding import round_within, rounded_mostly, search_all, search_near
from bayesdp.inference.likeliest.rows import Rows, is_concave, rows_of, stacked, total_rows
from bayesdp.inference.likeliest.spreading import share_out
from bayesdp.inference.likeliest.ties import most_even, narrow
from bayesdp.release import Release

MAX_COUNTS = 100_000
# A row that takes fractions is resolved to about this share of its noise.
_FINENESS = 2**-8
# Up to this many counts, all tables are searched, by whether the rows are whole. Fractions make that harder.
_FEW_COUNTS = {True: 64, False: 16}


def searched_table(release: Release, effort: float) -> tuple[Ints, float]:
    """The table, flat, and the most nats by which another could be likelier."""
    grid, cells = release.grid, Cells(release)
    if (size := cells.size) > MAX_COUNTS:
        raise TooLargeError(
            f"The observations tell apart {size:,} cells; most_likely's limit is {MAX_COUNTS:,}, unless "
            "they are nested counts with plain Laplace noise. Use fit, which estimates better too."
        )
    guess = None
    for _ in range(1 + any(m.link == "ratio" for m in release.measurements)):
        parts = {"n": total_rows(release, size)}
        for index, measurement in enumerate(release.measurements):
            if rows := rows_of(release, measurement, cells.first, guess):
                parts[release.describe(index)] = rows
        if (found := _likeliest(parts, cells.total(grid.multiplicity()), effort)) is None:
            model = Model(release, cells)
            feasible_table(model, np.zeros(model.size))  # names the exact results that conflict
            raise UnsupportedError("most_likely's solver found no table, though one exists. Use fit.")
        guess, shortfall = found
    assert guess is not None
    if not all(is_concave(release, m) for m in release.measurements):
        shortfall = math.nan
    if shortfall:
        guess, gained = climb(release, cells.first, guess)
        shortfall = float(np.maximum(shortfall - gained, 0))
    table, possible = np.zeros(grid.size, np.int64), grid.possible
    table[possible] = share_out(guess.astype(np.int64), cells.merged[possible], grid.multiplicity()[possible])
    return table, shortfall


def _likeliest(parts: Mapping[str, Rows], weights: Floats, effort: float) -> tuple[Floats, float] | None:
    """A whole table, if any, and the most by which another could be likelier. The total is the first part."""
    rows = stacked(list(parts.values()))
    region, (likelihood, scale) = _region(rows), _likelihood(rows)
    _check_bounded(parts, rows)
    check_overlap(rows.matrix, effort)
    near = np.nan_to_num(np.clip(0, *rows.peak.T))
    if (best := maximise(region, likelihood, near, np.zeros(len(weights)))) is None:
        return None
    chosen = narrow(best, likelihood, rows)
    even = most_even(chosen, weights)
    if rows.whole.all():
        # A whole table among the real ties cannot be bettered.
        for ties in (chosen.ties, best.ties)[: 1 + (chosen is not best)]:
            low, high = np.floor(ties.low + 1e-6), np.ceil(ties.high - 1e-6)
            if (table := round_within(replace(ties, low=low, high=high), even, effort / 5)) is not None:
                return table, 0.0
    if len(even) <= _FEW_COUNTS[bool(rows.whole.all())]:
        table, complete = search_all(region, likelihood, even, effort)
    else:
        corner = rounded_mostly(chosen.ties, even)
        table, complete = search_near(region, likelihood, even if corner is None else corner, effort)
    if table is None and complete:
        return None
    if table is None:
        raise TooLargeError(
            f"No table of whole counts that meets the exact results was found with effort={effort:g}. "
            "Give more, or use fit."
        )
    lost = (likelihood.total(rows.matrix @ best.table) - likelihood.total(rows.matrix @ table)) / scale
    return table, 0.0 if complete or lost < 1e-6 else lost


def _region(rows: Rows) -> Region:
    """Exact results bound their rows, and the total bounds every row."""
    most, hard = rows.peak[0, 1], rows.spread == 0
    least_weight, most_weight = (
        pick(axis=1).toarray().ravel() for pick in (rows.matrix.min, rows.matrix.max)
    )
    low = np.multiply(least_weight, most, out=np.zeros(len(hard)), where=least_weight < 0)
    high = np.multiply(most_weight, most, out=np.zeros(len(hard)), where=most_weight > 0)
    low[hard], high[hard] = np.maximum(low, rows.peak[:, 0])[hard], np.minimum(high, rows.peak[:, 1])[hard]
    whole = rows.whole
    low[whole], high[whole] = np.ceil(low[whole]), np.floor(high[whole])
    return Region(rows.matrix, low, high, np.full(rows.matrix.shape[1], np.inf))


def _likelihood(rows: Rows) -> tuple[Objective, float]:
    """The log-likelihood, times a scale that keeps the slopes of wide noise above the solver's tolerance."""
    fine = 2 ** np.floor(np.log2(np.where(rows.spread > 0, rows.spread, 1) * _FINENESS))
    unit, scale = np.where(rows.whole, 1, fine), max(rows.spread.max(), 1)
    peak = np.nan_to_num(rows.peak, posinf=0, neginf=0)
    corners = np.where(rows.whole[:, None], np.hstack([np.floor(peak), np.ceil(peak)]), np.tile(peak, 2))
    reach = max(np.abs(peak).max() / unit.min(), (40 * rows.spread / unit).max())
    return Objective(lambda points: scale * rows.log(points), unit, corners, offsets(2, 4, reach)), scale


def _check_bounded(parts: Mapping[str, Rows], rows: Rows) -> None:
    """A clamped result can be the likelier, the more records there are."""
    above, below = np.isfinite(rows.peak[:, 1]), np.isfinite(rows.peak[:, 0])
    unbounded = (rows.matrix > 0).T @ above + (rows.matrix < 0).T @ below == 0
    for name, part in parts.items():
        if (abs(part.matrix) @ unbounded)[part.spread > 0].any():
            raise InputError(
                f"{name}, only grows likelier with more records, and nothing bounds them. Give n=."
            )
