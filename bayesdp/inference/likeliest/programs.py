"""A sum of concave functions of linear forms of the counts, maximised by linear and integer programs.

Each function is replaced by its chords, which are one unit long near a centre and longer further out. The
centre moves to the solution until that stops improving. The chords are then exact around the solution, which
by concavity is the true maximum.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from bayesdp.arrays import Floats, Ints
from bayesdp.inference.likeliest.corners import TIE, Corner, cheapest, interruptible

_STEEPEST = 1e11
_MOST_ROUNDS = 40
_CELLS_PER_ROW = 4
# At an effort of 1, a search's branches times its matrix's entries.
_WORK = 4e6


@dataclass(frozen=True, eq=False)
class Region:
    """The tables x with 0 <= x <= most and low <= matrix @ x <= high."""

    matrix: sparse.csr_array
    low: Floats
    high: Floats
    most: Floats

    def with_cells(self, low: Floats, high: Floats) -> "Region":
        """The same, with one more row for each cell."""
        matrix = sparse.vstack([self.matrix, sparse.eye_array(len(self.most))], format="csr")
        return Region(matrix, np.append(self.low, low), np.append(self.high, high), self.most)


class Chords(NamedTuple):
    """Each row's value is its centre plus its chords' variables, which run from `least` to `most`."""

    centres: Floats
    rows: Ints
    least: Floats
    most: Floats
    slopes: Floats


@dataclass(frozen=True, eq=False)
class Objective:
    """`values` maps points (rows, k) to each row's function at them. A row is resolved to its `unit`."""

    values: Callable[[Floats], Floats]
    unit: Floats
    # Points (rows, k) at which the functions may have a corner.
    corners: Floats
    # Distances from the centre to the chords' ends, in units.
    offsets: Floats

    def total(self, rows: Floats) -> float:
        """With each function interpolated between its units."""
        below = np.floor(rows / self.unit + 1e-6)
        past = np.maximum(rows / self.unit - below, 0)
        ends = self.values(np.stack([below, below + (past > 1e-6)], axis=1) * self.unit[:, None])
        return float(np.sum(ends[:, 0] + past * (ends[:, 1] - ends[:, 0])))

    def chords(self, region: Region, near: Floats) -> Chords:
        low, high, unit = region.low[:, None], region.high[:, None], self.unit[:, None]
        centres = np.clip(np.round(near[:, None] / unit) * unit, low, high)
        steps = np.concatenate([-self.offsets, [0], self.offsets]) * unit
        points = np.sort(np.clip(np.hstack([centres + steps, self.corners]), low, high), axis=1)
        rises, lengths = np.diff(self.values(points)), np.diff(points)
        rows, places = np.nonzero(lengths > 1e-6 * unit)
        slopes = np.clip(rises[rows, places] / lengths[rows, places], -_STEEPEST, _STEEPEST)
        starts = points[rows, places] - centres[rows, 0]
        above = starts > -1e-6 * self.unit[rows]
        new_row = np.diff(rows, prepend=-1) > 0
        kept = new_row | (np.diff(slopes, prepend=0) < -TIE / 100) | (above != np.roll(above, 1))
        rows, slopes, starts, above, first = (each[kept] for each in (rows, slopes, starts, above, new_row))
        # The outermost chords go on as far as the region does.
        starts = np.where(first & ~above, (low - centres)[rows, 0], starts)
        spans = np.where(np.roll(first, -1), (high - centres)[rows, 0], np.roll(starts, -1)) - starts
        return Chords(centres[:, 0], rows, np.where(above, 0, -spans), np.where(above, spans, 0), slopes)


class Program(NamedTuple):
    """Its variables are the changes to a table `origin`, to keep large counts precise, and then chords."""

    origin: Floats
    gains: Floats
    matrix: sparse.csc_array
    target: Floats
    least: Floats
    most: Floats

    @classmethod
    def of(cls, region: Region, chords: Chords, origin: Floats) -> "Program":
        count, origin = len(chords.rows), np.round(origin)
        links = sparse.csc_array(
            (-np.ones(count), chords.rows, np.arange(count + 1)), (len(region.low), count)
        )
        return cls(
            origin,
            np.append(np.zeros(len(origin)), chords.slopes),
            sparse.hstack([region.matrix.tocsc(), links], format="csc"),
            chords.centres - region.matrix @ origin,
            np.append(-origin, chords.least),
            np.append(region.most - origin, chords.most),
        )

    def table(self, solution: Floats) -> Floats:
        return np.asarray(np.maximum(self.origin + solution[: len(self.origin)], 0))

    def relaxed(self) -> Corner | None:
        """A corner has no more cells above 0 than rows, so a sample of the cells is tried first."""
        cells = len(self.origin)
        free = np.count_nonzero(self.most[:cells] > self.least[:cells])
        chances = np.random.default_rng(0).random(cells)
        likely = (self.origin > 0) | (chances * free < _CELLS_PER_ROW * len(self.target))
        return cheapest(-self.gains, self.matrix, self.target, self.least, self.most, likely)

    def whole(self, effort: float, *constraints: LinearConstraint, **options: float) -> Any:
        return interruptible(
            milp,
            -self.gains,
            integrality=np.arange(len(self.gains)) < len(self.origin),
            bounds=Bounds(self.least, self.most),
            constraints=[LinearConstraint(self.matrix, self.target, self.target), *constraints],
            options=options | work_limit(self.matrix, effort),
        )


class Optimum(NamedTuple):
    table: Floats
    # All the tables that are as good.
    ties: Region


def work_limit(matrix: sparse.sparray, effort: float) -> dict[str, float]:
    """The solver's option. A limit on time would make the result depend on the machine."""
    return {"node_limit": int(min(1 + effort * _WORK / (matrix.nnz + 1000), 2**30))}


def offsets(exact: int, ratio: float, reach: float) -> Floats:
    """1, 2, ... `exact`, and then growing by `ratio` until past `reach`."""
    count = np.ceil(np.log(max(reach / exact, 1)) / np.log(ratio))
    return np.append(np.arange(1.0, exact), np.round(exact * ratio ** np.arange(count + 1)))


def maximise(
    region: Region, objective: Objective, near: Floats, origin: Floats, rounds: int = _MOST_ROUNDS
) -> Optimum | None:
    """Over tables of real numbers, starting with rows `near` these values. None if the region is empty."""
    optimum, value = None, -np.inf
    for _ in range(rounds):
        chords = objective.chords(region, near)
        program = Program.of(region, chords, origin)
        if (found := program.relaxed()) is None:
            break
        origin, cells = program.table(found.x), len(origin)
        near, rows = region.matrix @ origin, len(region.low)
        # By complementary slackness, the ties are where every variable with a reduced cost stays put.
        held = np.abs(found.reduced_costs) > TIE
        least, most = np.where(held, found.x, program.least), np.where(held, found.x, program.most)
        low, high = (chords.centres + np.bincount(chords.rows, ends[cells:], rows) for ends in (least, most))
        ties = replace(region, low=low, high=high, most=program.origin + most[:cells])
        optimum = Optimum(origin, ties)
        before, value = value, objective.total(near)
        if (np.abs(near - chords.centres) <= 1.5 * objective.unit).all() or abs(value - before) < TIE:
            break
    return optimum
