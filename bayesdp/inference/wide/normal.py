"""A normal posterior of all regions' cells, which agree on their margins: one sparse linear system."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from bayesdp.arrays import Floats
from bayesdp.inference.wide.evidence import Sums

# Shared margins repeat one another, as do free effects, so each equation is loosened by this share.
_SLACK, _REFINEMENTS = 1e-8, 3


class Sites(NamedTuple):
    """Given its own results and a log mean e, a cell is about `levels + slopes * e`, with these variances.

    Those results give e the log-likelihood `pulls * e - precisions * e**2 / 2`.
    """

    levels: Floats
    slopes: Floats
    variances: Floats
    pulls: Floats
    precisions: Floats


class Solution(NamedTuple):
    cells: Floats
    coefficients: Floats
    log_means: Floats
    # The slope that the sums and the other tables add to each cell's log-likelihood.
    tilts: Floats


class Normal:
    """The cells are eliminated, which leaves the coefficients and a multiplier for each of the `sums`.

    `normals` times the coefficients is standard normal. The factor is dense only within a table's margins.
    """

    def __init__(self, design: sparse.csr_array, normals: sparse.csr_array, sites: Sites, sums: Sums) -> None:
        self._design, self._normals, self._sites, self.sums = design, normals, sites, sums
        self._spread = sums.rows.T.tocsr()
        self._gather = design.T.tocsr()
        precision = self._gather @ _scaled(design, sites.precisions) + normals.T @ normals
        coupling = sums.rows @ _scaled(design, sites.slopes)
        covariance = sums.rows @ _scaled(self._spread, sites.variances) + sparse.diags_array(sums.variances)
        system = sparse.block_array([[precision, -coupling.T], [-coupling, -covariance]], format="csr")
        # A free effect that no result informs is held by its margin alone.
        floor = np.append(_SLACK * (self._gather @ sites.slopes).clip(1e-12, 1) ** 2, 0 * sums.targets)
        diagonal = system.diagonal()
        self._slack, self._units = _SLACK * diagonal + floor, (np.abs(diagonal) + floor) ** -0.5
        system = _scaled(
            _scaled(system + sparse.diags_array(self._slack), self._units).T.tocsr(), self._units
        )
        self._factor = splu(
            system.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
        )

    def _solve(self, levels: Floats, forces: Floats, targets: Floats, refinements: int = 0) -> Solution:
        """Each argument has a column for each solution."""
        units, sites = self._units[:, None], self._sites
        given = np.vstack([forces, self.sums.rows @ levels - targets])
        found = units * self._factor.solve(units * given)
        for _ in range(refinements):  # each takes most of the sums' slack out again
            found[: len(forces)] = 0
            found = units * self._factor.solve(units * (given + self._slack[:, None] * found))
        coefficients, multipliers = found[: len(forces)], found[len(forces) :]
        log_means, tilts = self._design @ coefficients, self._spread @ multipliers
        cells = levels + sites.slopes[:, None] * log_means + sites.variances[:, None] * tilts
        return Solution(cells, coefficients, log_means, tilts)

    def mean(self, near: Floats) -> Solution:
        """`near` are coefficients, towards which those that nothing fixes are held."""
        forces = self._gather @ self._sites.pulls + self._slack[: len(near)] * near
        found = self._solve(
            self._sites.levels[:, None], forces[:, None], self.sums.targets[:, None], _REFINEMENTS
        )
        return Solution(*(each[:, 0] for each in found))

    def response(self, row: int) -> Floats:
        """How the cells move with the target of one of the sums."""
        targets = 1.0 * (np.arange(len(self.sums.targets)) == row)[:, None]
        levels, forces = np.zeros((self._design.shape[0], 1)), np.zeros((self._design.shape[1], 1))
        return self._solve(levels, forces, targets, _REFINEMENTS).cells[:, 0]

    def deviations(self, draws: int, rng: np.random.Generator) -> tuple[Solution, Floats]:
        """Draws about the mean, a column each, and the noise that was put into the coefficients' priors."""

        def noise(variances: Floats) -> Floats:
            return np.asarray(
                np.sqrt(variances)[:, None] * rng.standard_normal((len(variances), draws), np.float32)
            )

        priors = noise(np.ones(self._normals.shape[0]))
        forces = self._gather @ noise(self._sites.precisions) + self._normals.T @ priors
        return self._solve(noise(self._sites.variances), forces, noise(self.sums.variances)), priors


def _scaled(matrix: sparse.csr_array, rows: Floats) -> sparse.csr_array:
    data = matrix.data * rows.repeat(np.diff(matrix.indptr))
    return sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)
