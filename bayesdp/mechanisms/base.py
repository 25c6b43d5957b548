"""What every mechanism provides: a likelihood, a simulator and a privacy cost."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from bayesdp.arrays import Array, Axes, Bools, Floats, PerCell
from bayesdp.errors import InputError, show, whole
from bayesdp.mechanisms.privacy import Budget, PrivacyCost, Sensitivity

Seed: TypeAlias = int | np.random.Generator | None

# Stated noise may fall this far short of its budget, because people round it: 3.33 for 1 / 0.3.
ROUNDING_SLACK = 1.005


@dataclass(frozen=True, eq=False)
class CellLikelihood:
    """The likelihoods of independent results, in the form that count engines tabulate.

    Every array has one row for each result. `log` and `log_tail` take some rows of `parameters` and a
    true value for each; `log_tail` is the log chance of a result at least as far out on the same side.
    """

    parameters: Floats
    log: Callable[[Floats, Floats], Floats]
    log_tail: Callable[[Floats, Floats], Floats]
    # The likeliest true values run from `peak[:, 0]` to `peak[:, 1]`, either of which may be infinite.
    peak: Floats
    # About the noise's standard deviation. At 0, nothing off the peak is possible.
    spread: Floats


class Mechanism:
    """A way of turning a query's true answer into a result."""

    # Whether each result's log-likelihood is concave in its true answer.
    log_concave: ClassVar[bool] = False

    @property
    def suppresses(self) -> bool:
        """Whether NaN is one of its results."""
        return False

    @property
    def per_cell(self) -> list[PerCell]:
        """The parameters that are not one value for all cells."""
        return []

    def with_per_cell(self, change: Callable[[str, PerCell], PerCell]) -> Self:
        """The mechanism with each per-cell parameter replaced by `change(name, parameter)`."""
        return self

    def for_entries(self, axes: Axes, measured: Bools) -> Self:
        """The mechanism with any per-cell parameter laid out as one value for each measured entry."""
        return self

    def calibrated(self, budget: Budget, sensitivity: Sensitivity) -> Self:
        """A copy with its noise taken from the budget; if it is stated, itself, checked against that."""
        return self

    def _too_little(self, budget: Budget, sensitivity: Sensitivity) -> InputError:
        return InputError(
            f"{self} is too little noise for {budget}; it gives {self.cost(sensitivity)}. "
            "Check the noise, neighbors, max_rows and sensitivity, or leave the budget out."
        )

    def cost(self, sensitivity: Sensitivity) -> PrivacyCost:
        raise NotImplementedError

    def objection(self, result: Floats, whole: bool) -> tuple[int, str] | None:
        """The first result that no true answer could give, and why. `whole` says that those are integers."""
        return None

    def cell_likelihood(self, result: Floats, n: int | None) -> CellLikelihood | None:
        """Each result's likelihood, or None if the results depend on one another."""
        raise NotImplementedError

    def log_likelihood(self, result: Floats, true: Floats, n: int | None = None) -> Floats:
        """The log probability, or density, of all the results. `true` is (..., results)."""
        cells = self.cell_likelihood(result, n)
        assert cells is not None
        rows = np.broadcast_to(np.arange(len(result)), true.shape).reshape(-1)
        return np.asarray(
            cells.log(cells.parameters[rows], true.reshape(-1)).reshape(true.shape).sum(axis=-1)
        )

    def simulate(self, true: ArrayLike, seed: Seed = None, *, n: int | None = None) -> Array:
        """A result for this true answer. For simulation only: numpy's noise is not safe for private data."""
        raise NotImplementedError


def finite_answer(true: ArrayLike) -> Array:
    values = np.asarray(true)
    if values.dtype.kind not in "biuf" or not np.isfinite(values).all():
        raise InputError(f"the true answer is {show(true)}; give finite numbers.")
    return values


def checked_generator(seed: Seed) -> np.random.Generator:
    is_ready = isinstance(seed, np.random.Generator | None)
    return np.random.default_rng(seed if is_ready else whole("seed", seed))
