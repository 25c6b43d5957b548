"""What a chain holds, and the moves that it may take."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from bayesdp.arrays import Floats
from bayesdp.inference.compiled import routine
from bayesdp.inference.kernels.hashing import GOLDEN, scrambled

# What a move must evaluate, as bits: cells whose weight is not flat, some with a spike at 0, and rows.
CURVED, SPIKED, MEASURED = 1, 2, 4
# A chain's counters: its random state, its next move, and the excursions that it has begun and kept.
RANDOM, CURSOR, BEGUN, KEPT = range(4)


class Moves(NamedTuple):
    """Move i adds `steps` to `cells` from `starts[i, 0]`, and so `effects` to `rows` from `starts[i, 1]`.

    Its rows that are not NORMAL come last, from `starts[i + 1, 2]`.
    """

    starts: NDArray[np.uint32]
    cells: NDArray[np.uint32]
    steps: Floats
    rows: NDArray[np.uint32]
    effects: Floats
    # How many values of t a slice starts from.
    widths: Floats
    traits: NDArray[np.uint8]


class State(NamedTuple):
    counts: Floats
    sums: Floats
    counters: NDArray[np.uint64]
    # Room for `counts` and `sums` together, and for the work of one selection.
    saved: Floats
    scratch: Floats


@routine
def uniform(counters: NDArray[np.uint64]) -> float:
    """SplitMix64, strictly between 0 and 1."""
    counters[RANDOM] += GOLDEN
    return float((np.int64(scrambled(counters[RANDOM]) >> np.uint64(12)) + 0.5) * 2.0**-52)
