"""Budgets, sensitivities and privacy costs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, cast, get_args

import numpy as np
from scipy import sparse

from bayesdp.arrays import Floats, column_fingerprints, has_fractions
from bayesdp.errors import InputError, TooLargeError, probability, show

Neighbors: TypeAlias = Literal["add/remove", "replace"]

_MAX_COMPARED_WEIGHTS = 2**31


def checked_neighbors(given: Any) -> Neighbors:
    if not isinstance(given, str) or given not in get_args(Neighbors):
        raise InputError(f"neighbors is {show(given)}; give 'add/remove' or 'replace'.")
    return cast(Neighbors, given)


def least_noise(is_enough: Callable[[float], bool]) -> float:
    """The least size from 1e-6 to 1e15 that is enough, or else the greatest."""
    low, high = 1e-6, 1e15
    for _ in range(64):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return high


def renyi_conversion(delta: float) -> tuple[Floats, Floats]:
    """Many Rényi orders, and an offset for each: ρ-zCDP gives ε = order * ρ + offset at this δ."""
    excess = np.geomspace(1e-4, 1e8, 20_000)
    orders = 1 + excess
    return orders, np.log(excess / orders) - (math.log(delta) + np.log(orders)) / excess


@dataclass(frozen=True)
class Budget:
    """What an observation says that it spent."""

    epsilon: float | None = None
    delta: float | None = None
    rho: float | None = None

    @property
    def pure_epsilon(self) -> float:
        """The largest pure ε that is within it."""
        return min(self.epsilon or math.inf, math.sqrt(2 * (self.rho or math.inf)))

    def __str__(self) -> str:
        return ", ".join(f"{name}={value:g}" for name, value in vars(self).items() if value is not None)


@dataclass(frozen=True)
class PrivacyCost:
    """A guarantee both as pure `epsilon`-DP and as `rho`-zCDP. One that does not hold is infinite."""

    epsilon: float
    rho: float

    @staticmethod
    def pure(epsilon: float) -> "PrivacyCost":
        return PrivacyCost(epsilon, epsilon * epsilon / 2)

    def __add__(self, other: "PrivacyCost") -> "PrivacyCost":
        return PrivacyCost(self.epsilon + other.epsilon, self.rho + other.rho)

    def epsilon_at(self, delta: float) -> float:
        """An ε for which (ε, `delta`)-DP holds, at the best of many Rényi orders."""
        orders, offsets = renyi_conversion(probability("delta", delta))
        return min(self.epsilon, max(float((orders * self.rho + offsets).min()), 0.0))

    def __repr__(self) -> str:
        if math.isinf(self.rho):
            return "no guarantee (a result, or its fraction, has no noise, or has no known sensitivity)"
        if math.isinf(self.epsilon):
            return f"rho = {self.rho:.4g} (epsilon = {self.epsilon_at(1e-6):.4g} at delta = 1e-6)"
        return f"epsilon = {self.epsilon:.4g} (rho = {self.rho:.4g})"


@dataclass(frozen=True, eq=False)
class Sensitivity:
    """How far one person can move a query.

    `matrix` has a column for each thing that a record could add to the measured entries. A query with none
    may have `reach`, its norm for one record. `stated` is the user's own figure, which overrides both.
    """

    matrix: sparse.csc_array | None
    neighbors: Neighbors
    max_rows: int
    stated: float | None
    reach: Callable[[int, Neighbors, Floats | float], float] | None = None

    def norm(self, order: int, scale: Floats | float = 1.0) -> float:
        """The largest L1 or L2 norm of the change, each entry measured in units of its `scale`."""
        if self.stated is not None:
            return self.stated / float(np.min(scale, initial=np.inf))
        if self.reach is not None:
            return self.max_rows * self.reach(order, self.neighbors, scale)
        if self.matrix is None:
            raise InputError(
                "this query's sensitivity depends on the domain. State the noise or sensitivity=, "
                "or put the observation in a Release and use release.log_likelihood."
            )
        matrix = self.matrix
        if not matrix.nnz:
            return 0.0
        weights = matrix.data / np.broadcast_to(scale, matrix.shape[:1])[matrix.indices]
        if self.neighbors == "add/remove":
            starts = matrix.indptr[:-1][np.diff(matrix.indptr) > 0]
            return self.max_rows * float(
                np.add.reduceat(np.abs(weights) ** order, starts).max() ** (1 / order)
            )
        scaled = sparse.csc_array((weights, matrix.indices, matrix.indptr), shape=matrix.shape)
        return self.max_rows * _widest_pair(scaled, order)

    def largest_move(self) -> float:
        """The most that any one entry can change."""
        if self.stated is not None or self.matrix is None:
            return self.norm(1)
        highest, lowest = self.matrix.max(axis=1).toarray(), self.matrix.min(axis=1).toarray()
        moves = highest - lowest if self.neighbors == "replace" else np.maximum(highest, -lowest)
        return self.max_rows * float(moves.max())

    @property
    def monotonic(self) -> bool:
        """Whether a person moves no two entries in opposite directions."""
        return (
            self.neighbors == "add/remove" and self.matrix is not None and bool((self.matrix.data >= 0).all())
        )

    @property
    def known(self) -> bool:
        return self.matrix is not None or self.stated is not None or self.reach is not None

    @property
    def fractional(self) -> bool:
        """Whether some answers are not whole numbers."""
        return has_fractions(self.matrix)

    @property
    def moves_one_entry(self) -> bool:
        if self.matrix is None or self.matrix.shape[0] == 1:
            return self.matrix is not None
        return (
            self.neighbors == "add/remove" and self.max_rows == 1 and np.diff(self.matrix.indptr).max() <= 1
        )


def _widest_pair(matrix: sparse.csc_array, order: int) -> float:
    """The largest distance between two columns: a record moved from one cell to another."""
    weights_per_cell = np.diff(matrix.indptr)
    if weights_per_cell.max() == 1:
        highest, lowest = np.full(matrix.shape[0], -np.inf), np.full(matrix.shape[0], np.inf)
        np.maximum.at(highest, matrix.indices, matrix.data)
        np.minimum.at(lowest, matrix.indices, matrix.data)
        largest = np.sort(np.maximum(highest, -lowest)[np.isfinite(highest)])[-2:]
        apart = len(largest) == 2 or weights_per_cell.min() == 0
        return max(float((highest - lowest).max()), float(np.linalg.norm(largest, order)) * apart)
    from scipy.spatial.distance import pdist  # slow to import, and rarely needed

    _, distinct = np.unique(column_fingerprints(matrix), return_index=True)
    if len(distinct) ** 2 * max(matrix.shape[0], 64) > _MAX_COMPARED_WEIGHTS:
        raise TooLargeError("the query is too large to compare every pair of cells. Give sensitivity=.")
    return float(pdist(matrix[:, distinct].toarray().T, "minkowski", p=order).max(initial=0))
