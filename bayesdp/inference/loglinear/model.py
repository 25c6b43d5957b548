"""The compiled model, centred on an estimate of its posterior."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import spsolve_triangular

from bayesdp.arrays import Floats, Ints, ranges_joined
from bayesdp.inference.loglinear.bases import Basis
from bayesdp.inference.loglinear.effects import Effects
from bayesdp.inference.loglinear.kernels.density import Model, Sparse, entry, expected_margins
from bayesdp.inference.loglinear.kernels.likelihood import Likelihood
from bayesdp.inference.loglinear.restoring import Aims
from bayesdp.inference.mcmc import Density


def packed(matrix: sparse.csr_array) -> Sparse:
    return Sparse(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), matrix.data.astype(float))


@dataclass(frozen=True, eq=False)
class Coordinates:
    """The parameters, in some `order`, as an upper triangular factor times innovations. See `Model`."""

    order: Ints
    origin: Floats
    factor: NDArray[np.float32]
    bounds: Ints
    looseness: Floats
    # The innovations at the centre.
    start: Floats

    @staticmethod
    def diagonal(centre: Floats, sds: Floats, looseness: Floats) -> "Coordinates":
        each, factor = np.arange(len(centre) + 1), sds.astype(np.float32)
        return Coordinates(each[:-1], 0 * centre, factor, each, looseness, centre / factor)

    @staticmethod
    def dense(centre: Floats, order: Ints, factor: Floats, looseness: Floats) -> "Coordinates":
        rounded, upper = factor.astype(np.float32), np.tri(len(order), dtype=bool).T
        # Each innovation holds its own parameter's mean, which so shrinks and grows with its sd.
        start = centre[order] / rounded.diagonal()
        origin = centre[order] - rounded @ start
        return Coordinates(
            order, origin, rounded[upper], np.append(0, upper.sum(axis=1).cumsum()), looseness, start
        )


@dataclass(frozen=True, eq=False)
class Estimate:
    """`centre` holds the log total and the coefficients. With no `whitening`, positions hold them too."""

    effects: Effects
    bases: list[Basis]
    rows: sparse.csr_array
    likelihood: Likelihood
    centre: Floats
    hyperparameters: Floats
    whitening: Coordinates | None = None
    # Whether the margins are the data set's, and so lack the population's sampling error.
    sharp: bool = False
    # What it takes to undo the blur that eases the chains' way: for sums, and for choices.
    aims: Aims | None = None
    uneased: Likelihood | None = None

    @cached_property
    def _coordinates(self) -> Coordinates:
        return self.whitening or Coordinates.diagonal(self.centre, np.ones_like(self.centre), 0 * self.centre)

    @cached_property
    def precisions(self) -> Floats:
        return np.asarray(
            np.exp(-2 * (self.effects.log_typical + self.effects.loadings @ self.hyperparameters))
        )

    @cached_property
    def local_precisions(self) -> Floats:
        """Of normal priors that pull about as hard, around the centre. An outlier is hardly pulled."""
        freedom = self.effects.scales.freedom
        return np.asarray(
            self.precisions * (freedom + 1) / (freedom + self.centre[1:] ** 2 * self.precisions)
        )

    @property
    def position(self) -> Floats:
        return np.append(0 * self.hyperparameters, self._coordinates.start)

    def margins(self, positions: Floats) -> Floats:
        """The factors' expected counts, a row for each position."""
        out = np.empty((len(positions), self.effects.layout.starts[-1]))
        expected_margins(self.model(), np.ascontiguousarray(positions, dtype=np.float64), out)
        return out

    def parameters(self, positions: Floats) -> Floats:
        model, margins = self.model(), np.empty((1, 0))
        out = np.empty((len(positions), len(self.centre)))
        for row in range(len(out)):
            expected_margins(model, positions[row : row + 1], margins)
            out[row] = model.parameters
        return out

    def weights(self, positions: Floats) -> Floats:
        """The positions' importance weights, the largest of which is 1."""
        if self.uneased is None:
            return np.ones(len(positions))
        right, eased = (
            Density(entry, each.model(), positions.shape[1])
            for each in (replace(self, likelihood=self.uneased), self)
        )
        logs = np.array([right(position)[0] - eased(position)[0] for position in positions])
        return np.asarray(np.exp(logs - logs.max()))

    def position_of(self, shifts: Floats, parameters: Floats) -> Floats:
        """`shifts` are the hyperparameters' distances from their estimates."""
        coordinates, size = self._coordinates, len(parameters)
        columns = ranges_joined(np.arange(size), np.diff(coordinates.bounds))
        factor = sparse.csr_array((coordinates.factor.astype(np.float64), columns, coordinates.bounds))
        stretched = spsolve_triangular(
            factor, parameters[coordinates.order] - coordinates.origin, lower=False
        )
        log_sds = np.append(0, self.effects.loadings @ shifts)[coordinates.order]
        return np.append(shifts, stretched * np.exp(-coordinates.looseness * log_sds))

    @property
    def cost(self) -> int:
        """About how many values a gradient touches."""
        layout, tables = self.effects.layout, self.effects.elimination.starts[-1]
        return int(tables + 10 * layout.starts[-1] + layout.rows.nnz + len(self._coordinates.factor) // 16)

    def model(self) -> Model:
        """With scratch arrays of its own."""
        effects, layout, coordinates = self.effects, self.effects.layout, self._coordinates
        tree = effects.elimination
        potentials, tables, rows = layout.starts[-1], tree.starts[-1], layout.rows.shape[0]
        scratch = (
            *[len(self.centre)] * 5,
            potentials,
            potentials,
            tables,
            tables,
            tree.message_size,
            rows,
            rows,
        )
        return Model(
            effects.slots,
            self._bases,
            effects.products,
            layout.offsets,
            tree.edges,
            tree.root,
            packed(self.rows),
            self.likelihood._replace(latest=self.likelihood.latest.copy()),
            self.precisions,
            effects.scales.freedom,
            packed(effects.loadings),
            coordinates.order,
            coordinates.origin,
            coordinates.factor,
            coordinates.bounds,
            coordinates.looseness,
            self.hyperparameters,
            packed(effects.innovations),
            *map(np.zeros, scratch),
        )

    @cached_property
    def _bases(self) -> Sparse:
        parts = [packed(each) for basis in self.bases for each in basis.changes]
        parts.append(packed(sparse.csr_array((0, 1))))
        lengths = np.concatenate([[0], *(np.diff(part.starts) for part in parts)])
        return Sparse(
            np.cumsum(lengths),
            np.concatenate([part.columns for part in parts]),
            np.concatenate([part.values for part in parts]),
        )
