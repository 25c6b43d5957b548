"""Priors for judging adaptive analysis: lists of populations, and mixtures of Dirichlets."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln, log_softmax, xlogy

from bayesdp.arrays import Floats, freeze
from bayesdp.domain import Domain
from bayesdp.errors import InputError, TooLargeError, show, whole
from bayesdp.grid import Grid
from bayesdp.mechanisms.base import checked_generator
from bayesdp.priors import Beta, Dirichlet

MAX_CODE_SHARES = 2**25


@dataclass(frozen=True, eq=False, repr=False, init=False)
class _Weighted:
    weights: Floats
    # A weight that underflows can still set a proxy, and later counts can bring it back.
    log_weights: Floats

    def _weigh(self, weights: ArrayLike | None, count: int, of: str) -> None:
        given = np.ones(count) if weights is None else np.asarray(freeze("weights", weights))
        if given.shape != (count,) or not (np.isfinite(given) & (given >= 0)).all() or not given.any():
            raise InputError(
                f"weights is {show(weights)}; give one number for each of the {count:,} {of}, none negative "
                "and not all 0, or leave it out for equal weights."
            )
        self._with_logs(xlogy(1, given))

    def _with_logs(self, logs: Floats) -> Self:
        logs = log_softmax(logs)
        vars(self).update(weights=freeze("weights", np.exp(logs)), log_weights=freeze("weights", logs))
        return self


def _exact_counts(counts: ArrayLike) -> Floats:
    seen = np.asarray(freeze("counts", counts))
    if not (np.isfinite(seen) & (seen >= 0) & (seen == np.round(seen))).all():
        raise InputError(f"counts is {show(counts)}; give exact whole counts, one for each cell.")
    return seen


@dataclass(frozen=True, eq=False, repr=False, init=False)
class FinitePrior(_Weighted):
    """The population is one of a list. `populations` is an array (k, *domain shape) of shares."""

    populations: Floats

    def __init__(self, populations: ArrayLike, weights: ArrayLike | None = None) -> None:
        if hasattr(populations, "columns"):
            raise InputError(
                "populations is a data frame; give an array (populations, *domain shape) in the order of the "
                "domain's labels, such as frame[labels].to_numpy()."
            )
        shares = np.asarray(freeze("populations", populations))
        if shares.ndim < 2 or not shares.size:
            raise InputError(
                f"populations has shape {shares.shape}; give an array (populations, *domain shape), such as "
                "[[0.2, 0.8], [0.6, 0.4]]."
            )
        flat = shares.reshape(len(shares), -1)
        totals = flat.sum(axis=1, keepdims=True)
        if (bad := ~((flat >= 0).all(axis=1) & (np.abs(totals[:, 0] - 1) < 1e-6))).any():
            raise InputError(
                f"populations[{bad.argmax()}] is {show(flat[bad.argmax()])}; give shares that are at least 0 "
                "and add up to 1. Divide counts by their total."
            )
        vars(self).update(populations=freeze("populations", (flat / totals).reshape(shares.shape)))
        self._weigh(weights, len(shares), "populations")

    def per_cell(self, grid: Grid) -> Floats:
        """Each population's shares, flat: an array (populations, cells)."""
        if self.populations.shape[1:] not in (grid.shape, (grid.size,)):
            raise InputError(
                f"each population has shape {self.populations.shape[1:]}, but the domain has {grid.shape}. "
                "Give one share for each cell."
            )
        shares = self.populations.reshape(-1, grid.size)
        if shares[:, ~grid.possible].any():
            raise InputError("a population has a share in a cell that the domain excludes. Make it 0.")
        return shares

    def update(self, counts: ArrayLike) -> "FinitePrior":
        """The posterior after seeing these exact counts, one for each cell."""
        seen, shares = _exact_counts(counts), self.populations.reshape(len(self.weights), -1)
        if seen.shape not in (self.populations.shape[1:], shares.shape[1:]):
            raise InputError(f"counts has shape {seen.shape}; give {self.populations.shape[1:]}.")
        logs = self.log_weights + xlogy(seen.reshape(-1), shares).sum(axis=1)
        if np.isinf(logs).all():
            raise InputError("no population of the prior can give these counts. Add one that can.")
        return FinitePrior(self.populations)._with_logs(logs)

    def __repr__(self) -> str:
        return f"FinitePrior({len(self.weights):,} populations)"


@dataclass(frozen=True, eq=False, repr=False, init=False)
class DirichletMixture(_Weighted):
    """The population is drawn from one of several `Dirichlet` or `Beta` priors, picked by `weights`."""

    components: tuple[Dirichlet | Beta, ...]

    def __init__(self, components: Iterable[Dirichlet | Beta], weights: ArrayLike | None = None) -> None:
        parts = tuple(components) if isinstance(components, Iterable) else ()
        if not parts or not all(isinstance(part, Dirichlet | Beta) for part in parts):
            raise InputError(
                f"components is {show(components)}; give a list such as [Dirichlet(1), Dirichlet([5, 1])]."
            )
        vars(self).update(components=parts)
        self._weigh(weights, len(parts), "components")

    def per_cell(self, grid: Grid) -> Floats:
        """Each component's concentrations, flat: an array (components, cells)."""
        return np.array([part.per_cell(grid) for part in self.components])

    def update(self, counts: ArrayLike, domain: Domain) -> "DirichletMixture":
        """The posterior after seeing these exact counts, in the order of the domain's cells."""
        seen, grid = _exact_counts(counts), Grid(domain)
        if seen.shape not in (grid.shape, (grid.size,)) or seen.reshape(-1)[~grid.possible].any():
            raise InputError(
                f"counts is {show(seen)}; give an array of shape {grid.shape}, with 0 in excluded cells."
            )
        before = self.per_cell(grid)
        after = before + seen.reshape(-1)
        logs = self.log_weights + _log_beta(after[:, grid.possible]) - _log_beta(before[:, grid.possible])
        return DirichletMixture([Dirichlet(alpha.reshape(grid.shape)) for alpha in after])._with_logs(logs)

    def __repr__(self) -> str:
        return f"DirichletMixture({show(list(self.components))}, weights={show(self.weights.round(4))})"


def _log_beta(alphas: Floats) -> Floats:
    return np.asarray(gammaln(alphas).sum(axis=1) - gammaln(alphas.sum(axis=1)))


def linear_code_prior(
    positions: int, dimension: int, seed: int | np.random.Generator | None = None
) -> tuple[FinitePrior, Domain]:
    """Elder's hard prior, and its domain of a `position` and a `bit`.

    The population is uniform on the pairs (j, C[j]), for a codeword C drawn uniformly from a random binary
    linear code. Its 2**dimension codewords are distinct: `populations[:, :, 1] > 0` lists them.
    """
    positions, dimension = whole("positions", positions, 1), whole("dimension", dimension, 1)
    if dimension > positions:
        raise InputError(f"dimension is {dimension}; give at most the number of positions, {positions}.")
    if dimension > 24 or positions << (dimension + 1) > MAX_CODE_SHARES:
        raise TooLargeError(
            f"2**{dimension} codewords of {positions:,} positions make more than {MAX_CODE_SHARES:,} shares. "
            "Give a smaller dimension."
        )
    rng = checked_generator(seed)
    words = np.zeros((1, positions), dtype=bool)
    while len(words) < 2**dimension:
        generator = rng.random(positions) < 0.5
        if not (words == generator).all(axis=1).any():
            words = np.vstack([words, words ^ generator])
    shares = np.stack([~words, words], axis=2) / positions
    return FinitePrior(shares), Domain(position=range(positions), bit=[0, 1])
