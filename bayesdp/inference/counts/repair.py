"""From a table that nearly meets the hard constraints to one that does."""

import math

import numpy as np
from scipy import sparse

from bayesdp.arrays import Floats, Ints, column_fingerprints
from bayesdp.inference.counts.feasibility import feasible_table, no_table_found
from bayesdp.inference.counts.kernels.density import LIMITS
from bayesdp.inference.counts.law import CellLaw
from bayesdp.inference.counts.model import Model
from bayesdp.inference.counts.moves import Chooser, Pool, rounds_for
from bayesdp.inference.counts.walker import Walker

_HOTTEST, _COOLING, _ATTEMPTS = 0.6, 1.3, 9
_MOST_ROWS, _PATIENCE = 4000, 10
_QUICK_SWEEPS = (0, 1, 1, 1, 2, 2, 4, 4)


class Repairer:
    """Heats with the `loose` moves of the `anchors`, by default every cell. Threads may share this."""

    def __init__(
        self,
        model: Model,
        law: CellLaw,
        typical: Floats,
        rng: np.random.Generator,
        anchors: Ints | None = None,
    ) -> None:
        self.model = model
        warm, rounds = Chooser(model, law, typical, model.least_heat, rng), rounds_for(model.size)
        self.loose = warm.pool(
            rounds if anchors is None else rounds_for(len(anchors)), anchors, complete=True
        )
        coldest = min(model.least_heat, 0.25)
        self._heats = np.geomspace(_HOTTEST, coldest, 2 + int(math.log(_HOTTEST / coldest, _COOLING)))
        pinned = (model.low == model.high) & (model.spread < 0.5) & (model.forms <= LIMITS)
        self._rows = np.flatnonzero(pinned)[-_MOST_ROWS:]
        self._moves, self._inverse = _whole_inverse(model.rows.matrix[self._rows], self.loose, typical)
        cold = Chooser(model, law, typical, 0, rng)
        cold.stiffness[self._rows] = np.inf
        # Moves that keep the rows that have all but no noise.
        self.keeping = cold.pool(rounds)

    def mend(self, walker: Walker, attempts: int = _ATTEMPTS, aims: Floats | None = None) -> bool:
        """Heat the table and cool it, ever more slowly, and say whether that met every hard constraint.

        Rows with all but no noise are brought to `aims`, the sums of some table that fits well; or else to
        their results, if that fits better.
        """
        # A few broken limits need only the moves that touch them.
        for sweeps in _QUICK_SWEEPS:
            log = walker.run(self.loose, sweeps, self._heats[-1], mending=True)
            gaps = np.round((self.model.low if aims is None else aims)[self._rows] - walker.sums[self._rows])
            if gaps.any():
                break
            if log > -math.inf:
                return True
        wanted = gaps + walker.sums[self._rows]
        for attempt in range(attempts):
            for heat in (*self._heats[-1 - attempt // 2 :], *[self._heats[-1]] * 2):
                log = walker.run(self.loose, max(2**attempt // 4, 1), heat)
                balanced = self._balance(walker, wanted, log if aims is None else -math.inf)
                if balanced or (log > -math.inf and attempt >= attempts // 2):
                    return True
        return False

    def insist(self, walker: Walker) -> None:
        """Mend the table, by an integer program if need be, or raise the error that says why not."""
        if not self.mend(walker):
            walker.place(feasible_table(self.model, walker.counts))
            if not self.mend(walker):
                raise no_table_found(self.model)

    def _balance(self, walker: Walker, wanted: Floats, least_log: float) -> bool:
        """Put what the exact sums still lack on large cells. Chance would take long to find the last few."""
        gaps, before = np.round(wanted - walker.sums[self._rows]), walker.counts.copy()
        off = np.flatnonzero(gaps)
        walker.place(before + self._moves @ (gaps[off] @ self._inverse[off]))
        # That may leave a few small cells below 0. Moves lift them, if possible without changing the sums.
        lifts = [(self.keeping, 0.0), (self.loose, self._heats[-1])]
        for pool, heat in lifts[: 2 if self.model.spread[self._rows].any() else 1]:
            owed, idle = np.inf, 0
            while (owing := -np.minimum(walker.counts, 0).sum()) and idle < _PATIENCE:
                owed, idle = owing, (idle + 1) * (owing == owed)
                walker.run(pool, 1, heat)
        if owing or (log := walker.run(self.loose, 0)) < least_log:
            walker.place(before)
            return False
        return log > -math.inf


def _whole_inverse(matrix: sparse.csr_array, pool: Pool, typical: Floats) -> tuple[sparse.csc_array, Floats]:
    """Some of the pool's moves, and how often (rows, moves) to take each for any possible change of the rows.

    This is Gauss-Jordan elimination on pivots of 1 and -1 alone. It takes first the moves that touch fewest
    rows, which keeps the multiples small, and of those the ones on the largest cells.
    """
    listed = pool.moves
    moves = sparse.csc_array(
        (listed.steps, listed.cells, listed.starts[:, 0]), (len(typical), len(listed.widths))
    )
    effects = sparse.csc_array(matrix @ moves)
    order = np.lexsort((moves.power(2).T @ (1 / (typical + 0.01)), np.diff(effects.indptr)))
    order = order[np.sort(np.unique(column_fingerprints(abs(effects))[order], return_index=True)[1])]
    inverse, pivots = np.eye(matrix.shape[0]), np.full(matrix.shape[0], -1)
    for move in order:
        entries = slice(effects.indptr[move], effects.indptr[move + 1])
        column = effects.data[entries] @ inverse[effects.indices[entries]]
        if len(free := np.flatnonzero((np.abs(column) == 1) & (pivots < 0))) and not (column % 1).any():
            pivot, touched = inverse[:, free[0]] * column[free[0]], np.flatnonzero(column)
            inverse[:, touched] -= np.outer(pivot, column[touched])
            inverse[:, free[0]], pivots[free[0]] = pivot, move
    return moves[:, pivots[pivots >= 0]], np.ascontiguousarray(inverse[:, pivots >= 0])
