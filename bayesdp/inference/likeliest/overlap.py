"""The refusal of a release whose linear programs would take minutes.

Their time grows as the square of the results that stay entangled after those that overlap few others have
been eliminated, one after another. A hierarchy leaves none, nor does a long table with its margins.
"""

import math

import numpy as np
from scipy import sparse

from bayesdp.errors import TooLargeError

MAX_ENTANGLED = 3000
_FEW_OVERLAPS = 32


def entangled(matrix: sparse.csr_array) -> int:
    """The size of the greatest set of rows in which each shares cells with more than a few others."""
    used = matrix.astype(bool)
    overlaps = (used @ used.T).tocsr()
    degrees, left = np.diff(overlaps.indptr) - 1, np.ones(matrix.shape[0], dtype=bool)
    while len(loose := np.flatnonzero(left & (degrees <= _FEW_OVERLAPS))):
        left[loose] = False
        np.subtract.at(degrees, overlaps[loose].indices, 1)
    return int(left.sum())


def has_margins(matrix: sparse.csc_array) -> bool:
    """Whether rows are entangled though each cell is in few, as in overlapping tables and not in ranges."""
    return bool(np.diff(matrix.indptr).max() <= _FEW_OVERLAPS and entangled(matrix.tocsr()))


def check_overlap(matrix: sparse.csr_array, effort: float) -> None:
    limit = MAX_ENTANGLED * math.sqrt(max(effort, 1))
    if min(matrix.shape) <= limit:
        return
    # The results that share one cell are entangled, and with that many it would be slow to find the rest.
    if (count := int(np.bincount(matrix.indices).max())) <= limit:
        count = entangled(matrix)
    if count > limit:
        raise TooLargeError(
            f"At least {count:,} results overlap many others; with effort={effort:g}, most_likely's limit is "
            f"{int(limit):,}. Use fit, which estimates better too; or give "
            f"effort={math.ceil((count / MAX_ENTANGLED) ** 2)}, and expect minutes."
        )
