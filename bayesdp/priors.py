"""Priors on the population: the share of it that lies in each cell."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from scipy.special import betaincinv, betaln

from bayesdp.arrays import Bools, Floats, PerCell, align, flat_index, freeze, positions
from bayesdp.errors import InputError, naming, probability, show, whole
from bayesdp.grid import Grid

# Outside these, a split's weights are lost to rounding.
MIN_CONCENTRATION, MAX_CONCENTRATION = 1e-12, 1e10


def _concentrations(name: str, given: object, *, zero: bool = False) -> PerCell:
    values = freeze(name, given)
    flat = np.asarray(values).reshape(-1)
    bad = ~((flat >= MIN_CONCENTRATION) & (flat <= MAX_CONCENTRATION) | (flat == 0) & zero)
    if bad.any() or not len(flat) or isinstance(given, str | bool):
        raise InputError(
            f"{name} is {show(flat[bad][0] if bad.any() else given)}; give numbers from "
            f"{MIN_CONCENTRATION:g} to {MAX_CONCENTRATION:g}. To make a cell impossible, .exclude it."
        )
    return values


def log_ways(alpha: Floats | float, counts: Floats) -> Floats:
    """log Γ(alpha + count) / (Γ(alpha) count!): a cell's weight in a Dirichlet-multinomial."""
    return np.asarray(-betaln(alpha, counts + 1) - np.log(alpha + counts))


def _text(values: PerCell) -> str:
    if isinstance(values, pd.Series):
        return show(values.head(7).to_dict())
    return f"{float(values):g}" if np.ndim(values) == 0 else show(np.asarray(values))


@dataclass(frozen=True, eq=False, repr=False)
class Dirichlet:
    """`alpha` is per cell: one number for all, an array with the domain's shape, or labelled numbers."""

    alpha: PerCell

    def __post_init__(self) -> None:
        object.__setattr__(
            self,
            "alpha",
            _concentrations(
                "alpha", self.alpha, zero=np.size(self.alpha) > 1 or isinstance(self.alpha, dict)
            ),
        )

    @property
    def mean(self) -> PerCell:
        """Each cell's expected share, if `alpha` has a value for each."""
        if np.ndim(self.alpha) == 0:
            raise InputError(f"{self} does not say how many cells there are. Give an alpha for each.")
        return self.alpha / self.alpha.sum()

    def update(self, counts: PerCell) -> "Dirichlet":
        """The posterior after seeing these exact counts: Dirichlet(alpha + counts)."""
        seen = freeze("counts", counts)
        if not ((seen >= 0) & (seen == np.round(seen)) & np.isfinite(seen)).all():
            raise InputError(
                f"counts is {show(counts)}; give exact whole counts. Noisy ones go to bayesdp.fit."
            )
        if np.ndim(self.alpha) == 0:
            return Dirichlet(self.alpha + seen)
        if isinstance(self.alpha, pd.Series) != isinstance(seen, pd.Series):
            raise InputError("Only one of alpha and counts has labels. Label both, or neither.")
        if isinstance(seen, pd.Series):
            index = self.alpha.index
            axes = tuple(
                index.unique(level).rename(name or f"level {level}") for level, name in enumerate(index.names)
            )
            alpha = align("alpha", self.alpha, axes) + align("counts", seen, axes)
            return Dirichlet(pd.Series(alpha.reshape(-1), flat_index(axes).set_names(index.names)))
        if self.alpha.shape != seen.shape:
            raise InputError(f"counts has shape {seen.shape}; give one for each alpha: {self.alpha.shape}.")
        return Dirichlet(self.alpha + seen)

    def per_cell(self, grid: Grid) -> Floats:
        """Each listed cell's concentration, which is 0 if the cell is impossible."""
        with naming(self):
            flat = isinstance(self.alpha, np.ndarray) and self.alpha.shape == (grid.size,)
            alpha = self.alpha if flat else align("alpha", self.alpha, grid.labels, spread=True).reshape(-1)
            alpha = alpha * grid.possible * (1 if np.ndim(self.alpha) else grid.multiplicity())
            if (alpha[grid.possible] == 0).any():
                raise InputError(
                    "alpha is 0 in a possible cell. Make it positive, or .exclude the cell from the domain."
                )
            if alpha.sum() > 100 * MAX_CONCENTRATION:
                raise InputError(
                    f"alpha adds up to {alpha.sum():.3g} over the cells, which outweighs any data; the "
                    f"limit is {100 * MAX_CONCENTRATION:g}. Give a smaller alpha, or leave the prior out."
                )
            return np.asarray(alpha)

    def __repr__(self) -> str:
        return f"Dirichlet({_text(self.alpha)})"


@dataclass(frozen=True, repr=False)
class Beta:
    """For a domain of two cells: the share of the label `success` is Beta(a, b).

    Left out, `success` is True or 1 if the labels are those and False or 0, and otherwise the first label.
    """

    a: float
    b: float
    success: Any = None

    def __post_init__(self) -> None:
        for name in ("a", "b"):
            if np.ndim(value := _concentrations(name, getattr(self, name))):
                raise InputError(f"{name} is {show(value)}; give one number, or use Dirichlet.")

    @property
    def mean(self) -> float:
        return self.a / (self.a + self.b)

    def interval(self, mass: float = 0.9) -> tuple[float, float]:
        tail = (1 - probability("mass", mass)) / 2
        return float(betaincinv(self.a, self.b, tail)), float(betaincinv(self.a, self.b, 1 - tail))

    def update(self, successes: int, failures: int) -> "Beta":
        """The posterior after seeing these exact counts."""
        return Beta(
            self.a + whole("successes", successes), self.b + whole("failures", failures), self.success
        )

    def named(self, grid: Grid) -> "Beta":
        """The same prior with `success` stated."""
        labels = self._labels(grid)
        default = labels.max() if set(labels) == {0, 1} else labels[0]
        chosen = labels[positions("success", labels, [default if self.success is None else self.success])[0]]
        return Beta(self.a, self.b, chosen.item() if isinstance(chosen, np.generic) else chosen)

    def _labels(self, grid: Grid) -> pd.Index:
        if grid.size != 2 or not grid.possible.all():
            raise InputError(
                f"{self} needs two cells, and the domain has {grid.possible.sum():,}. Use Dirichlet."
            )
        return max(grid.labels, key=len)

    def successes(self, grid: Grid) -> Bools:
        """Which of the two cells is the success."""
        return np.asarray(self._labels(grid) == self.named(grid).success)

    def per_cell(self, grid: Grid) -> Floats:
        return np.where(self.successes(grid), float(self.a), float(self.b))

    def __repr__(self) -> str:
        return f"Beta({self.a:g}, {self.b:g}{'' if self.success is None else f', success={self.success!r}'})"


@dataclass(frozen=True, eq=False, repr=False)
class DirichletTree:
    """The population is halved again and again, following the release's own groups where it has them.

    Equal halves get shares Beta(c, c), and unequal ones in proportion. `concentration` is that c: one
    number, or one for each level from the top, the last of which goes on. Left out, it is learned from
    the release, split by split.
    """

    concentration: PerCell = None

    def __post_init__(self) -> None:
        if self.concentration is not None:
            levels = np.asarray(_concentrations("concentration", self.concentration))
            if levels.ndim > 1:
                raise InputError(
                    f"concentration has shape {levels.shape}; give one number, or one for each level."
                )
            object.__setattr__(self, "concentration", levels)

    def __repr__(self) -> str:
        return f"DirichletTree({'' if self.concentration is None else _text(self.concentration)})"


@dataclass(frozen=True, eq=False, repr=False)
class LogLinear:
    """A cell's log share is a sum of normal effects: one for each attribute, each pair, and so on.

    `scales` gives their sds by order, from the main effects up; the last goes on. Left out, each
    interaction's sd is learned from the release, and those of unmeasured interactions from their parts'.
    """

    scales: PerCell = None

    def __post_init__(self) -> None:
        if self.scales is not None:
            scales = np.atleast_1d(np.asarray(freeze("scales", self.scales)))
            if scales.ndim > 1 or not len(scales) or not ((scales >= 1e-6) & (scales <= 10)).all():
                raise InputError(
                    f"scales is {show(self.scales)}; give sds from 1e-6 to 10 by order: [2, 0.7, 0.2], say."
                )
            object.__setattr__(self, "scales", scales)

    def __repr__(self) -> str:
        return f"LogLinear({'' if self.scales is None else _text(self.scales)})"

    def describe(self, ordered: Sequence[str]) -> str:
        """`ordered` names the attributes whose order it uses."""
        text = (
            "LogLinear, with the size of each interaction learned"
            if self.scales is None
            else f"{self}, as given"
        )
        return text + f"; neighbouring values of {', '.join(ordered)} tend to be alike" * bool(ordered)


# The priors that are conjugate to exact counts.
Prior: TypeAlias = Dirichlet | Beta | DirichletTree
