"""Poisson tables, shifted towards a release's results as they would be if everything were Gaussian."""

import numpy as np

from bayesdp.arrays import Floats
from bayesdp.inference.counts.kernels.density import FIRST_MEMBER, LIMITS, PARAMETER, RATIO
from bayesdp.inference.counts.kernels.poisson import poisson, shift
from bayesdp.inference.counts.kriging import Kriging
from bayesdp.inference.counts.model import Model
from bayesdp.inference.counts.walker import new_counters

_MOST_PASSES = 6
# Another pass is made while the rows miss by more than this, in mean square, beside their noise.
_NEAR = 2.0


class Starts:
    """`typical` has a rate for each merged cell."""

    def __init__(self, model: Model, typical: Floats) -> None:
        self._model, narrow = model, model.measured[model.forms[model.measured] <= LIMITS]
        matrix, widths = model.rows.matrix[:, : len(typical)], model.high - model.low
        ratios = np.flatnonzero((model.forms == RATIO) & (widths <= 4 * model.spread))
        # A ratio is met by its numerator's excess, in which the noise grows with the denominator.
        excess, heads = model.rows.codes[ratios, FIRST_MEMBER], np.append(narrow, ratios)
        rows, scales = (
            np.append(narrow, excess),
            np.append(np.ones(len(narrow)), matrix[excess + 1] @ typical),
        )
        origins = np.append(np.zeros(len(narrow)), model.rows.numbers[ratios, PARAMETER])
        results = scales * ((model.low[heads] + model.high[heads]) / 2 - origins)
        noise = scales**2 * (model.spread[heads] ** 2 + widths[heads] ** 2 / 12)
        self._kriging = Kriging(matrix[rows], typical, noise)
        used = self._kriging.rows[:, None]
        self._results, self._noise = results[used], noise[used]
        self._tolerances = self._noise + model.unit[rows[used]] ** 2 + 1

    def draw(self, rates: Floats, rng: np.random.Generator) -> Floats:
        """Tables whose total is allowed, a row for each row of `rates`."""
        means, counts, counters = rates.T.copy(), np.empty(rates.shape[::-1]), new_counters(rng)
        poisson(means.reshape(-1), counts.reshape(-1), counters)
        aims = self._results + np.sqrt(self._noise) * rng.standard_normal((len(self._noise), len(rates)))
        gaps = aims - self._kriging.matrix @ counts
        for _ in range(_MOST_PASSES):  # rounding misses, and so does a straight line for a long way
            pulls, left = self._kriging.pulls_for(means, gaps)
            shift(means.reshape(-1), pulls.reshape(-1), counts.reshape(-1), counters)
            aims -= left
            gaps = aims - self._kriging.matrix @ counts
            if (gaps**2 / self._tolerances).sum() <= _NEAR * gaps.size:
                break
        tables, totals = counts.T.copy(), counts.sum(axis=0)
        allowed = np.clip(totals, *self._model.total_range)
        for draw in np.flatnonzero(allowed != totals):
            _resize(tables[draw], int(allowed[draw]), rates[draw] + 1e-300, rng)
        return tables


def _resize(table: Floats, total: int, rates: Floats, rng: np.random.Generator) -> None:
    """Add records by their rates, or remove some at random: cell by cell while they outnumber the cells."""
    while abs(change := total - int(table.sum())) > len(table):
        if change > 0:
            table += rng.multinomial(change, rates / rates.sum())
        else:
            table -= rng.binomial(table.astype(np.int64), change / (change - total))
    if change > 0:
        running = np.cumsum(rates)
        records = rng.random(change) * running[-1]
    else:
        running, records = np.cumsum(table), rng.choice(total - change, -change, replace=False)
    np.add.at(table, np.searchsorted(running, records, side="right"), float(np.sign(change)))
