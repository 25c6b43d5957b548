"""Takes the correlation out of standardised features.

Noise is the same in every direction, so it swamps those in which correlated features hardly vary. The fit
also needs the correlations, or it would have to guess how well each coefficient is determined.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from bayesdp.arrays import Floats
from bayesdp.curator.training.payment import Training
from bayesdp.queries.standardised import StandardisedMoments

# The noise on a correlation that is aimed for, and that past which it is not worth measuring.
_WANTED_NOISE, _USELESS_NOISE = 0.02, 0.1
_LEAST_SHARE, _MOST_SHARE = 0.03, 0.2
# More would give the fit more results than it keeps statistics for.
_MOST_FEATURES = 20
# The sd of a correlation before it is measured, and the variance below which no direction is magnified.
_DOUBT, _LEAST_VARIANCE = 0.4, 0.02


@dataclass(frozen=True, eq=False)
class Basis:
    """`rows` take the model's terms to new features, whose sds are about `sizes`."""

    rows: Floats
    sizes: Floats

    @property
    def intercept(self) -> bool:
        return bool(self.rows.shape[1] > len(self.rows))

    @property
    def _with_constant(self) -> Floats:
        return self.rows if self.intercept else np.column_stack([self.rows, np.zeros(len(self.rows))])

    def whitened_on(self, features: Floats) -> "Basis":
        """By public rows."""
        constant = np.ones((1, features.shape[1]))
        values = np.vstack([self._with_constant @ np.vstack([features, constant]), constant])
        return self._whitened(values @ values.T / values.shape[1], 1 / math.sqrt(values.shape[1]))

    def whitened_by(self, training: Training, names: Sequence[str], n: float) -> "Basis":
        """By a measurement, if the budget can buy a useful one."""
        sizes, upper = np.append(self.sizes, 1), np.triu_indices(len(names) + 1)
        # About a typical row's term, so that few are scaled down by much.
        clip = 0.8 * float(np.linalg.norm(np.outer(sizes, sizes)[upper], training.norm))
        noise_at_full_cost = math.sqrt(2) * clip / (n * training.epsilon_per_row())
        part = min(max(noise_at_full_cost / _WANTED_NOISE, _LEAST_SHARE), _MOST_SHARE)
        if not 1 < len(names) <= _MOST_FEATURES or noise_at_full_cost / part > _USELESS_NOISE:
            return self
        query = StandardisedMoments(names, self._with_constant, clip=clip, norm=training.norm)
        sums = np.zeros((len(sizes), len(sizes)))
        sums[upper] = sums.T[upper] = training.measure(query, Fraction(round(100 * part), 100)).result
        # Clipped rows count for less, so the moments are taken over what the rows count for.
        weight = min(max(sums[-1, -1], n / 2), n)
        return self._whitened(sums / weight, noise_at_full_cost / part * n / weight)

    def _whitened(self, moments: Floats, noise: float) -> "Basis":
        """`moments` are the mean products of the features and a constant, each with about this `noise`."""
        guess = np.diag(np.append(self.sizes**2, 1))
        moments = guess + (moments - guess) * _DOUBT**2 / (_DOUBT**2 + noise**2)
        centre, rows = moments[-1, :-1] * self.intercept, self.rows.copy()
        rows[:, len(rows) :] -= centre[:, None]
        variances, directions = np.linalg.eigh(moments[:-1, :-1] - np.outer(centre, centre))
        floor = max(noise * math.sqrt(len(rows)), _LEAST_VARIANCE)
        widths = np.sqrt(variances.clip(0) + floor)
        return Basis((directions / widths) @ directions.T @ rows, np.sqrt(variances.clip(floor / 2)) / widths)
