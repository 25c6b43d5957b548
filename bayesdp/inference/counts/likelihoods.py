"""Each observation's likelihood, as factors on weighted sums of the merged cells."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from bayesdp.arrays import Bools, Floats, Ints, has_fractions
from bayesdp.errors import UnsupportedError
from bayesdp.inference.counts.kernels import density as d
from bayesdp.inference.counts.rows import Rows, finite_end
from bayesdp.inference.tables import distinct_rows, tabulate
from bayesdp.measurement import Measurement
from bayesdp.mechanisms import Additive, CellLikelihood, PermuteAndFlip, RandomizedResponse, Selection

# The error allowed in a tabulated log-likelihood, in nats.
_TOLERANCE = 1e-4
_TABLE_REACH, _STEPS_PER_SD = 2.0**46, 4096
_LINKS = {"identity": d.SUMS, "distance": d.DISTANCES, "depth": d.DEPTHS}
_PROBES = (-40, -3, -1, 1, 2, 40)


def measured_rows(measurement: Measurement, first: Ints, n: int | None, most: float) -> Rows:
    """`first` is a grid cell for each merged one. `n` is the total if that is known, and `most` bounds it."""
    matrix = sparse.csr_array(measurement.matrix[:, first], dtype=np.float64)
    mechanism, result = measurement.mechanism, measurement.result
    if isinstance(mechanism, Selection):
        return _selection(matrix, mechanism, int(result[0]), _LINKS[measurement.link])
    if (likelihood := real_likelihood(measurement, n)) is None:
        assert isinstance(mechanism, RandomizedResponse)
        return _survey(matrix, result, *mechanism.odds(len(result)))
    if measurement.link == "ratio":
        return _ratios(matrix, likelihood)
    rows = _independent(matrix, likelihood, most)
    # Whole noise leaves the fraction as it was.
    if _off_lattice(measurement) and (noisy := likelihood.spread > 0).any():
        fractions = Rows.of(matrix[np.flatnonzero(noisy)], d.WHOLE, parameter=likelihood.peak[noisy, 0])
        return Rows.join([rows, fractions], len(first))
    return rows


def _off_lattice(measurement: Measurement) -> bool:
    discrete = isinstance(measurement.mechanism, Additive) and measurement.mechanism.discrete
    return discrete and (measurement.link == "ratio" or has_fractions(measurement.matrix))


def real_likelihood(measurement: Measurement, n: int | None) -> CellLikelihood | None:
    """The results' likelihoods, with peaks that allow for fractional answers."""
    likelihood = measurement.mechanism.cell_likelihood(measurement.result, n)
    if likelihood is None or not _off_lattice(measurement):
        return likelihood
    return replace(likelihood, peak=_real_peak(measurement.mechanism, measurement.result, likelihood.spread))


def _real_peak(mechanism: Any, result: Floats, spread: Floats) -> Floats:
    """The peaks of whole-number noise, or of none, where the true answers need not be whole."""
    span = mechanism.span(result)
    if ((spread > 0) & (span.low != span.high)).any():
        raise UnsupportedError(
            f"{mechanism} is whole-number noise on a sum of fractions, and then hides the result. Scale the "
            "query to whole weights, or give Laplace or Gaussian noise of the same size."
        )
    low, high = (
        end
        + outward * np.where(is_open, -1, 1) * (spread == 0) * d.ROUNDING * (1 + np.abs(np.nan_to_num(end)))
        for end, is_open, outward in ((span.low, span.low_open, -1), (span.high, span.high_open, 1))
    )
    return np.stack([low, high], axis=1)


def _independent(matrix: sparse.csr_array, likelihood: CellLikelihood, most: float) -> Rows:
    rows = Rows.of(matrix, d.TABLE, *likelihood.peak.T)
    forms, numbers, spread = rows.codes[:, d.FORM], rows.numbers, likelihood.spread
    numbers[:, d.SPREAD], numbers[:, d.PARAMETER] = spread, math.sqrt(2) / np.where(spread, spread, 1)
    forms[_falls_as(likelihood, 2, 0.5)] = d.NORMAL
    forms[_falls_as(likelihood, 1, math.sqrt(2))] = d.LAPLACE
    forms[spread == 0] = np.where(numbers[:, d.LOW] == numbers[:, d.HIGH], d.NORMAL, d.LIMITS)[spread == 0]
    weights = np.append(matrix.data, 0)
    span = weights.min() * most, weights.max() * most
    _tabulate(rows, np.flatnonzero(forms == d.TABLE), likelihood, span, whole=not has_fractions(matrix))
    return rows


def _falls_as(likelihood: CellLikelihood, power: int, factor: float) -> Bools:
    """The results whose log-likelihood falls by `factor` times this power of the distance in sds."""
    peak, spread = likelihood.peak[:, 0], likelihood.spread
    matches = (peak == likelihood.peak[:, 1]) & (spread > 0)
    for probe in _PROBES:
        rows = np.flatnonzero(matches)
        given, away = likelihood.parameters[rows], probe * np.ceil(spread[rows])
        with np.errstate(all="ignore"):
            fall = likelihood.log(given, peak[rows]) - likelihood.log(given, peak[rows] + away)
        matches[rows] = np.isclose(fall, factor * np.abs(away / spread[rows]) ** power, rtol=1e-5, atol=0)
    return np.asarray(matches)


def _tabulate(
    rows: Rows, places: Ints, likelihood: CellLikelihood, span: tuple[float, float], *, whole: bool
) -> None:
    """Give the rows at `places` their likelihoods as panels, for true answers within `span`."""
    if not len(places):
        return
    distinct, which = distinct_rows(likelihood.parameters[places])
    parameters, peak, spread = (
        values[places[distinct]] for values in (likelihood.parameters, likelihood.peak, likelihood.spread)
    )
    step = np.ones(len(spread)) if whole else 2 ** np.floor(np.log2(spread / _STEPS_PER_SD))
    centre = np.round(np.clip(finite_end(peak), *span) / step)
    origin = np.maximum(centre - _TABLE_REACH, np.ceil(span[0] / step))
    length = np.minimum(centre + _TABLE_REACH, np.floor(span[1] / step)) - origin

    def log(tables: Ints, steps: Floats) -> Floats:
        return likelihood.log(parameters[tables], (origin[tables] + steps) * step[tables])

    found = tabulate(log, peak / step[:, None] - origin[:, None], spread / step, length, _TOLERANCE)
    owner = np.repeat(np.arange(len(found)), np.diff(found.starts))
    first, value, slope, bend = found.panels
    top, step = np.maximum.reduceat(value, found.starts[:-1])[owner], step[owner]
    rows.panels = np.stack([(first + origin[owner]) * step, value - top, slope / step, bend / step**2])
    rows.codes[places, d.FIRST_PANEL] = found.starts[which]
    rows.codes[places, d.STOP_PANEL] = found.starts[which + 1]


def _ratios(matrix: sparse.csr_array, likelihood: CellLikelihood) -> Rows:
    """The members are the numerator less the result times the denominator, and the denominator.

    A move that keeps the first keeps a ratio that is near the result.
    """
    count, centres = len(likelihood.spread), finite_end(likelihood.peak)
    excess = matrix[:count] - sparse.diags_array(centres) @ matrix[count:]
    members = sparse.vstack([excess, matrix[count:]], format="csr")[
        np.arange(2 * count).reshape(2, -1).T.ravel()
    ]
    heads = Rows.of(excess, d.RATIO, *likelihood.peak.T, parameter=centres)
    heads.numbers[:, d.SPREAD] = likelihood.spread
    _tabulate(heads, np.flatnonzero(likelihood.spread > 0), likelihood, (-math.inf, math.inf), whole=False)
    return _with_members(heads, members)


def _selection(matrix: sparse.csr_array, mechanism: Selection, winner: int, link: int) -> Rows:
    form = d.FLIP if isinstance(mechanism, PermuteAndFlip) else d.EXPONENTIAL
    head = Rows.of(sparse.csr_array([[np.abs(matrix.data).max(initial=1)]]), form, parameter=link)
    head.codes[:, d.WINNER], head.numbers[:, d.SPREAD] = winner, mechanism.noise
    return _with_members(head, matrix)


def _with_members(heads: Rows, members: sparse.csr_array) -> Rows:
    """Each head reads an equal run of the members, which follow the heads."""
    count = len(heads.codes)
    edges = count + np.arange(count + 1) * (members.shape[0] // count)
    heads.codes[:, d.FIRST_MEMBER], heads.codes[:, d.STOP_MEMBER] = edges[:-1], edges[1:]
    heads.matrix = sparse.csr_array((count, members.shape[1]))
    return Rows.join([heads, Rows.of(members, d.MEMBER, heated=False)], members.shape[1])


def _survey(matrix: sparse.csr_array, reports: Floats, truth: float, lie: float) -> Rows:
    """A record keeps its category with chance truth - lie, or else names any at random.

    If z of a category's s records keep it and y name it, the likelihood is in proportion to
    (n - Σz)! Π s! ((truth - lie) / lie)^z / (z! (s - z)! (y - z)!).
    """
    kept, n = sparse.eye_array(len(reports), format="csr"), reports.sum()
    terms: list[tuple[Any, int, Floats | float, Floats | float]] = [
        (sparse.hstack([matrix, 0 * kept]), 1, 0, math.inf),
        (sparse.hstack([matrix, -kept]), -1, 0, math.inf),
        (sparse.hstack([0 * matrix, kept]), -1, reports, reports),
        (np.append(np.zeros(matrix.shape[1]), np.ones(len(reports)))[None], 1, n, n),
    ]
    parts = []
    for sums, sign, origin, high in terms:
        parts.append(Rows.of(sparse.csr_array(sums), d.FACTORIAL, 0, high, parameter=sign, heated=False))
        parts[-1].numbers[:, d.ORIGIN] = origin
    rows = Rows.join(parts, matrix.shape[1] + len(reports))
    rows.matrix.eliminate_zeros()
    rows.latent_tilts = np.full(len(reports), math.log((truth - lie) / lie))
    rows.latent_means = (truth - lie) * reports
    return rows
