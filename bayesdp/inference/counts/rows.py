"""Weighted sums of the merged cells, each with a factor of the likelihood, laid out for the kernel."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from bayesdp.arrays import Floats, Ints, has_fractions
from bayesdp.inference.counts.kernels import density as d


@dataclass(eq=False)
class Rows:
    """Rows of one form or several. The kernel's `density` describes `codes` and `numbers`.

    Columns of `matrix` past the merged cells are latent counts of these rows' own, with Poisson weights.
    """

    matrix: sparse.csr_array
    codes: Ints
    numbers: Floats
    # The least change in each row's sum that matters.
    grain: Floats
    panels: Floats = field(default_factory=lambda: np.zeros((4, 0)))
    latent_tilts: Floats = field(default_factory=lambda: np.zeros(0))
    latent_means: Floats = field(default_factory=lambda: np.zeros(0))

    @staticmethod
    def of(
        matrix: sparse.csr_array,
        form: int,
        low: Floats | float = -math.inf,
        high: Floats | float = math.inf,
        *,
        parameter: Floats | float = 0.0,
        heated: bool = True,
    ) -> "Rows":
        codes, numbers = np.zeros((matrix.shape[0], 6), np.int64), np.zeros((matrix.shape[0], 6))
        codes[:, d.FORM], numbers[:, d.PARAMETER] = form, parameter
        numbers[:, d.LOW], numbers[:, d.HIGH] = low, high
        gap = np.diff(np.unique(np.append(np.abs(matrix.data), 0))).min() if has_fractions(matrix) else 1.0
        if heated:
            numbers[:, d.UNIT] = np.maximum(abs(matrix).max(axis=1).toarray().ravel(), gap)
        return Rows(matrix, codes, numbers, np.full(len(codes), gap))

    @staticmethod
    def join(parts: "list[Rows]", cells: int) -> "Rows":
        matrices, codes, rows, panels, latents = [], [], 0, 0, 0
        columns = cells + sum(len(part.latent_tilts) for part in parts)
        for part in parts:
            own = part.matrix
            indices = own.indices + latents * (own.indices >= cells)
            matrices.append(sparse.csr_array((own.data, indices, own.indptr), (own.shape[0], columns)))
            codes.append(part.codes + np.array([0, panels, panels, rows, rows, 0]))
            rows, panels = rows + own.shape[0], panels + part.panels.shape[1]
            latents += len(part.latent_tilts)
        return Rows(
            sparse.vstack(matrices, format="csr"),
            np.vstack(codes),
            np.vstack([part.numbers for part in parts]),
            *(
                np.ascontiguousarray(np.hstack([getattr(part, name) for part in parts]))
                for name in ("grain", "panels", "latent_tilts", "latent_means")
            ),
        )


def finite_end(peak: Floats) -> Floats:
    """A finite end of each interval, or 0 if it has none."""
    return np.nan_to_num(np.where(np.isfinite(peak[:, 0]), peak[:, 0], peak[:, 1]), posinf=0, neginf=0)
