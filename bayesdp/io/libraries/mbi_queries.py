"""The matrix behind an mbi measurement's `query`, which may be any function, found by calling it."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from bayesdp.arrays import Floats
from bayesdp.errors import InputError, TooLargeError
from bayesdp.io.libraries.common import unreadable

# A query that adds cells together is called once for each cell.
MOST_PROBED = 2048


def query_matrix(measurement: Any, domain: Any) -> sparse.csr_array:
    """A row for each result, and a column for each cell of the measurement's clique, in C order."""
    import jax.numpy as jnp
    from mbi import Factor

    clique = domain.project(measurement.clique)
    size = math.prod(clique.shape)

    def answer(counts: Floats) -> Floats:
        table = Factor(clique, jnp.asarray(counts.reshape(clique.shape)))
        try:
            return np.asarray(measurement.query(table), dtype=np.float64).reshape(-1)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"its query fails on {clique} ({error}). Give the domain that it was made for."
            ) from None

    probe = np.random.default_rng(0).uniform(1, 2, size)
    expected = answer(probe)
    if len(expected) != (given := np.size(measurement.noisy_measurement)):
        raise InputError(
            f"it has {given:,} results, but its query gives {len(expected):,} on {clique}. "
            "Give the domain that it was made for: the compressed one, if it was compressed."
        )

    def explains(matrix: sparse.csr_array) -> bool:
        # JAX works in single precision by default.
        return bool((np.abs(matrix @ probe - expected) <= 1e-5 * (abs(matrix) @ probe)).all())

    if explains(matrix := _one_cell_each(answer(np.ones(size)), answer(np.arange(float(size))), size)):
        return matrix
    if max(size, given) > MOST_PROBED:
        raise TooLargeError(
            f"its query adds up {size:,} cells into {given:,} results; the limit is {MOST_PROBED:,} of each. "
            "Leave it out, and state it as an Observation."
        )
    if explains(matrix := sparse.csr_array(np.column_stack([answer(cell) for cell in np.eye(size)]))):
        return matrix
    raise unreadable("its query is not linear in the counts")


def _one_cell_each(weights: Floats, weighted_places: Floats, size: int) -> sparse.csr_array:
    """The matrix, if each row reads at most one cell."""
    rows = np.flatnonzero(np.isfinite(weights) & np.isfinite(weighted_places) & (weights != 0))
    cells = np.clip(np.round(weighted_places[rows] / weights[rows]), 0, size - 1).astype(np.int64)
    return sparse.csr_array((weights[rows], (rows, cells)), shape=(len(weights), size))
