"""Each cell's own posterior, given its mean under the coefficients and what the other cells say of it."""

from typing import NamedTuple

import numpy as np

from bayesdp.arrays import Floats
from bayesdp.inference.compiled import in_parallel
from bayesdp.inference.wide.evidence import Evidence
from bayesdp.inference.wide.kernels.moments import WORK_ROWS, moments

# A cell's rate is its mean times a mixture of gamma variables. Each row is a weight, a multiple of the cell's
# variance, and a shift in its sds. The first two are nearly log-normal, and the third makes heavy tails. The
# last lets a result show a spike of any height, or a gap.
_MIXTURE = np.array([[0.47, 0.58, -0.65], [0.47, 0.58, 0.65], [0.058, 9, 0], [0.002, 2000, 0]])
_PARTS_OF_BODY = 2
_OF_PRIOR = np.array([-3.5, -2, -1, 0, 1, 2, 3.3, 5])
_OF_RESULTS = np.array([-6, -3.2, -1.7, -0.6, 0.6, 1.7, 3.2, 6])
_OF_BOTH = np.array([-2.6, -1.2, 0, 1.2, 2.6])
_SMALL = np.array([0.0, 1, 2, 4, 8])
_CELLS_AT_ONCE = 4096


class Cavity(NamedTuple):
    """The other cells' say in a count: a log-likelihood with this slope and curvature at this place."""

    places: Floats
    slopes: Floats
    precisions: Floats


def posteriors(
    evidence: Evidence, cavity: Cavity, means: Floats, spreads: Floats, *, learned: bool
) -> Floats:
    """A row of `moments` for each cell. `spreads` are the variances of the rates' logs."""
    prior = means + spreads * means**2
    precision = 1 / evidence.noise + cavity.precisions + 1e-4 / (prior + 100)
    pull = (evidence.centres - cavity.places) / evidence.noise + cavity.slopes
    likeliest = cavity.places + pull / precision
    both = 1 / (precision + 1 / prior)
    width = np.sqrt(spreads + 1 / (means + 1))[:, None]
    nodes = [
        (means[:, None] + 1) * np.exp(width * _OF_PRIOR - spreads[:, None] / 2) - 1,
        likeliest.clip(0)[:, None] + precision[:, None] ** -0.5 * _OF_RESULTS,
        (both * (likeliest * precision + means / prior)).clip(0)[:, None] + both[:, None] ** 0.5 * _OF_BOTH,
    ]
    counts = np.hstack(
        [*nodes, np.broadcast_to(_SMALL, (len(means), len(_SMALL))), evidence.centres[:, None]]
    )
    counts = np.sort(counts.clip(0, 1e15).round())
    gaps = counts - cavity.places[:, None]
    logs = evidence.log_likelihoods(counts)
    logs += gaps * (cavity.slopes[:, None] - cavity.precisions[:, None] / 2 * gaps)
    cells, found = np.column_stack([means, spreads, precision**-0.5]), np.empty((len(means), 4))
    # A sum cannot show which of its cells has a spike.
    parts = np.where(evidence.placed & learned, len(_MIXTURE), _PARTS_OF_BODY)

    def find(start: int) -> None:
        own, work = slice(start, start + _CELLS_AT_ONCE), np.empty((WORK_ROWS, counts.shape[1]))
        moments(counts[own], logs[own], cells[own], _MIXTURE, parts[own], work, found[own])

    in_parallel(find, range(0, len(means), _CELLS_AT_ONCE))
    return found
