"""How wide each answer would be after some measurements.

The forecast is the error of the best linear estimate of each answer from the noisy results, over one
posterior's draws. It is exact for a normal posterior, and otherwise errs on the wide side.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from bayesdp.arrays import Floats, Ints, ranges_joined


class Update(NamedTuple):
    # The entries that are measured, their noise's sds, and each one's weight in each answer.
    entries: Ints
    sds: Floats
    gains: Floats
    # How much less a fit leaves unexplained in the draws that it was fitted to than in others.
    optimism: float


class Forecast:
    """`answers` is (draws, answers), and each of `tables` is (draws, entries).

    An allocation maps tables' places to their budgets. `unit_sds` is each one's noise for a budget of 1, and
    its variance falls as the budget to the `power`: 2 for ε, and 1 for ρ.
    """

    def __init__(
        self, answers: Floats, tables: Sequence[Floats], unit_sds: Floats, power: int, effective_draws: float
    ) -> None:
        self.power, self._unit_sds, self._effective_draws = power, unit_sds, effective_draws
        self.sizes = np.array([table.shape[1] for table in tables], dtype=np.int64)
        self._starts = np.cumsum(self.sizes) - self.sizes
        self._answers, self._tables = (
            each - each.mean(axis=0) for each in (answers, np.hstack([answers[:, :0], *tables]))
        )
        draws = len(answers)
        self._covariance, self._cross = (
            self._tables.T @ each / draws for each in (self._tables, self._answers)
        )
        self._variances = self._answers.var(axis=0)

    def _update(self, allocation: Mapping[int, float]) -> Update:
        places = np.array(list(allocation), dtype=np.int64)
        sizes = self.sizes[places]
        entries = ranges_joined(self._starts[places], sizes)
        sds = np.repeat(
            self._unit_sds[places] / np.array(list(allocation.values())) ** (self.power / 2), sizes
        )
        signal = self._covariance[np.ix_(entries, entries)]
        noise = np.maximum(sds**2, 1e-10 * np.diag(signal))  # keeps the inverse accurate
        inverse = np.linalg.inv(signal + np.diag(noise))
        freedom = len(entries) - np.diag(inverse) @ noise
        optimism = max(1 - freedom / self._effective_draws, 0.25) ** -2
        return Update(entries, sds, inverse @ self._cross[entries], float(optimism))

    def variances(self, allocation: Mapping[int, float]) -> tuple[Floats, Floats]:
        """Each answer's variance, and the part of it that is each table's noise: (tables, answers)."""
        entries, sds, gains, optimism = self._update(allocation)
        sizes = self.sizes[list(allocation)]
        noises = np.add.reduceat((gains * sds[:, None]) ** 2, np.cumsum(sizes) - sizes)
        unexplained = self._variances - (gains * self._cross[entries]).sum(axis=0) - noises.sum(axis=0)
        return optimism * np.maximum(unexplained, 0) + noises.sum(axis=0), noises

    def widths(self, allocation: Mapping[int, float], mass: float) -> Floats:
        """The width of each answer's interval, with the real tails of the noise and of the draws."""
        entries, sds, gains, optimism = self._update(allocation)
        rng, shape = np.random.default_rng(0), (len(self._answers), len(entries))
        noise = rng.laplace(0, 0.5**0.5, shape) if self.power == 2 else rng.standard_normal(shape)
        errors = optimism**0.5 * (self._answers - self._tables[:, entries] @ gains) + (noise * sds) @ gains
        lower, upper = np.quantile(errors, [(1 - mass) / 2, (1 + mass) / 2], axis=0)
        return np.asarray(upper - lower)


class SeparateForecasts:
    """A forecast for each question, from only its own tables, so that the cost is linear in the questions.

    `parts` has each one's forecast, and the places of its tables among all those that `sizes` counts.
    """

    def __init__(self, parts: Sequence[tuple[Forecast, Sequence[int]]], sizes: Ints) -> None:
        self._parts, self.sizes, self.power = parts, sizes, parts[0][0].power

    def _each(
        self, allocation: Mapping[int, float]
    ) -> Iterator[tuple[Forecast, dict[int, float], list[int]]]:
        """Each forecast, its part of the allocation, and where that part stands in the whole."""
        rows = {place: row for row, place in enumerate(allocation)}
        for forecast, places in self._parts:
            own = {index: allocation[place] for index, place in enumerate(places) if place in rows}
            yield forecast, own, [rows[places[index]] for index in own]

    def variances(self, allocation: Mapping[int, float]) -> tuple[Floats, Floats]:
        variances, noises = [], []
        for forecast, own, rows in self._each(allocation):
            variance, noise = forecast.variances(own)
            variances.append(variance)
            noises.append(np.zeros((len(allocation), len(variance))))
            noises[-1][rows] = noise
        return np.concatenate(variances), np.hstack(noises)

    def widths(self, allocation: Mapping[int, float], mass: float) -> Floats:
        return np.concatenate([forecast.widths(own, mass) for forecast, own, _ in self._each(allocation)])


AnyForecast: TypeAlias = Forecast | SeparateForecasts
