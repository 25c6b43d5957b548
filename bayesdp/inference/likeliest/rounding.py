"""From the likeliest table of real numbers to the likeliest of whole ones."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, milp

from bayesdp.arrays import Floats
from bayesdp.inference.likeliest.corners import TIE, cheapest, interruptible
from bayesdp.inference.likeliest.programs import Objective, Program, Region, maximise, offsets, work_limit
from bayesdp.inference.likeliest.spreading import thresholds

_CLOSE = 1e-3
# A count this near its threshold may well be rounded the other way.
_DOUBTFUL = 0.3
_FEW_FRACTIONS, _OPEN_COUNTS = 100, 300
# The shares of the counts that a search may round otherwise than the linear program did.
_FREED = (0.05, 0.25, 1.0)


def rounded_mostly(region: Region, even: Floats) -> Floats | None:
    """A table of the region in which all but a few counts are `even`'s, rounded up or down without bias.

    It is the corner that a linear program finds, so for nested sets, or two families of them, all are whole.
    """
    below, above = np.floor(even + _CLOSE), np.ceil(even - _CLOSE)
    found = _corner_between(region, below, above, thresholds(len(even)) - even + below)
    if found is not None:
        return found
    # Large counts make `even` inexact.
    wide = region.with_cells(np.zeros(len(even)), region.most)
    nearest = maximise(wide, _distance(wide, even), wide.matrix @ even, even, rounds=1)
    return None if nearest is None else nearest.table


def round_within(region: Region, even: Floats, effort: float) -> Floats | None:
    """A whole table of the region that is `even` rounded up or down, if one is found."""
    if (corner := rounded_mostly(region, even)) is None:
        return None
    below, above = np.floor(corner + 1e-6), np.ceil(corner - 1e-6)
    if (below == above).all():
        return np.asarray(below)
    # With many fractions, a narrow search is slow and seldom ends well.
    for share in _FREED if (below < above).sum() <= effort * _FEW_FRACTIONS else _FREED[-1:]:
        freed = np.random.default_rng(0).random(len(even)) < share
        least = np.where(freed, np.minimum(below, np.floor(even + _CLOSE)), below)
        most = np.where(freed, np.maximum(above, np.ceil(even - _CLOSE)), above)
        if (found := _whole_between(region, least, most, share * effort)) is not None:
            return np.round(found)
    return None


def _corner_between(region: Region, least: Floats, most: Floats, costs: Floats) -> Floats | None:
    """The cheapest table of the region within these bounds."""
    most, rows = np.minimum(region.most, most), len(region.low)
    if (least > most).any():
        return None
    # The variables are the changes to each count's cheaper bound, and then each row's change.
    start = np.where(costs < 0, most, least)
    reached, doubt = region.matrix @ start, np.where(least < most, np.abs(costs), np.inf)
    found = cheapest(
        np.pad(costs, (0, rows)),
        sparse.hstack([region.matrix.tocsc(), -sparse.eye_array(rows)], format="csc"),
        np.zeros(rows),
        np.append(least - start, region.low - reached),
        np.append(most - start, region.high - reached),
        doubt < _DOUBTFUL,
    )
    return None if found is None else np.asarray(start + found.x[: len(start)])


def _whole_between(region: Region, least: Floats, most: Floats, effort: float) -> Floats | None:
    """A whole table of the region within these bounds. With no objective, heuristics find one far sooner."""
    reached = region.matrix @ least
    found = interruptible(
        milp,
        np.zeros(len(least)),
        integrality=True,
        bounds=Bounds(0, np.minimum(region.most, most) - least),
        constraints=LinearConstraint(region.matrix, region.low - reached, region.high - reached),
        options=work_limit(region.matrix, effort),
    )
    return None if found.x is None else np.asarray(least + found.x)


def _distance(wide: Region, even: Floats) -> Objective:
    """Minus the chi-squared distance from `even`, on a region that has a row for each cell."""
    centre, weight = (np.pad(v, (len(wide.low) - len(even), 0))[:, None] for v in (even, 1 / (even + 1)))
    steps = offsets(2, 4, even.max())
    return Objective(
        lambda points: -weight * (points - centre) ** 2, np.ones(len(centre)), centre[:, :0], steps
    )


def search_near(
    region: Region, likelihood: Objective, even: Floats, effort: float
) -> tuple[Floats | None, bool]:
    """The likeliest rounding of `even` that is found, and whether that search covered every table."""
    chords = likelihood.chords(region, region.matrix @ even)
    program = Program.of(region, chords, even)
    # The work before the first branch has no limit of its own, so the first try leaves few counts open.
    plain, fewer = (
        np.argsort(-np.abs(even - np.round(even)), kind="stable")[int(effort * _OPEN_COUNTS) :],
        even.copy(),
    )
    fewer[plain] = np.round(even[plain])
    for centre, room in ((fewer, 0), (even, 0), (even, 2), (even, np.inf)):
        least, most = program.least.copy(), program.most.copy()
        least[: len(even)] = np.maximum(np.floor(centre) - room, 0) - program.origin
        most[: len(even)] = np.ceil(centre) + room - program.origin
        found = program._replace(least=least, most=most).whole(effort, mip_rel_gap=0)
        if found.x is not None:
            return np.round(program.table(found.x)), False
    return None, found.status == 2


def search_all(
    region: Region, likelihood: Objective, even: Floats, effort: float
) -> tuple[Floats | None, bool]:
    """For a few counts: the likeliest whole table, and whether that was proved."""
    likelihood = replace(likelihood, offsets=offsets(32, 1.2, likelihood.offsets[-1]))
    table, value = even, -np.inf
    for _ in range(4):  # the chords are exact only near their centre
        program = Program.of(region, likelihood.chords(region, region.matrix @ table), table)
        if (found := program.whole(effort, mip_rel_gap=0)).x is None:
            return None if table is even else table, found.status == 2
        before, table = table, np.round(program.table(found.x))
        last, value = value, likelihood.total(region.matrix @ table)
        if (
            found.status
            or value < last + TIE
            or (np.abs(region.matrix @ (table - before)) < 16 * likelihood.unit).all()
        ):
            break
    if found.status:
        return table, False
    # Of the tables that are as likely, the nearest to `even`.
    wide = region.with_cells(np.zeros(len(even)), region.most)
    own, near = (
        likelihood.chords(region, region.matrix @ table),
        _distance(wide, even).chords(wide, wide.matrix @ table),
    )
    cells = near.rows >= len(region.low)
    centres = np.append(own.centres, near.centres[len(region.low) :])
    both = type(own)(centres, *(np.append(a, b[cells]) for a, b in zip(own[1:], near[1:], strict=True)))
    program = Program.of(wide, both, table)
    is_own = np.arange(len(program.gains)) < len(table) + len(own.rows)
    as_likely = LinearConstraint(sparse.csr_array([program.gains * is_own]), -TIE)
    found = program._replace(gains=program.gains * ~is_own).whole(effort / 5, as_likely)
    nearest = table if found.x is None else np.round(program.table(found.x))
    return nearest if likelihood.total(region.matrix @ nearest) > value - 10 * TIE else table, True
