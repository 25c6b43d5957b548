"""From normal draws of cells to ones that are never negative, and still have the same sums."""

import math

import numpy as np

from bayesdp.arrays import Floats, Ints
from bayesdp.inference.compiled import kernel

_at = np.uint64


@kernel
def skew(deviations: Floats, means: Floats, scales: Floats, curves: Floats, which: Ints, out: Floats) -> None:
    """Read each cell's row of deviations off one of the `curves`. `out` has a row for each draw."""
    last = curves.shape[1] - 1
    for cell in range(len(means)):
        curve = curves[which[cell]]
        for draw in range(len(out)):
            at = min(max(last / 2 + deviations[cell, draw] * scales[cell], 0.0), last - 1e-9)
            knot = int(at)
            out[draw, cell] = means[cell] * (curve[knot] + (at - knot) * (curve[knot + 1] - curve[knot]))


@kernel
def restore(
    starts: Ints,
    columns: Ints,
    weights: Floats,
    tolerances: Floats,
    freedoms: Floats,
    floors: Floats,
    ceilings: Floats,
    sweeps: int,
    targets: Floats,
    cells: Floats,
) -> None:
    """Rake each row of `cells` to its row of `targets`, which are sums by a sparse matrix's rows.

    A cell's relative change is in proportion to its `freedoms`, so one that is well known hardly moves.
    """
    for draw in range(len(cells)):
        own, before = cells[draw], math.inf
        for sweep in range(sweeps):
            gaps = 0.0
            for row in range(len(tolerances)):
                entries, gap, give = range(starts[row], starts[row + 1]), targets[draw, row], 1e-300
                for entry in entries:
                    gap -= weights[_at(entry)] * own[_at(columns[_at(entry)])]
                if abs(gap) <= tolerances[row]:
                    continue
                for entry in entries:
                    cell = _at(columns[_at(entry)])
                    give += weights[_at(entry)] ** 2 * own[cell] * freedoms[cell]
                for entry in entries:
                    cell = _at(columns[_at(entry)])
                    change = gap / give * weights[_at(entry)] * freedoms[cell]
                    own[cell] *= 1 + min(change, 1.0) if change > 0 else 1 / (1 - max(change, -2.0))
                    own[cell] = min(max(own[cell], floors[cell]), ceilings[cell])
                gaps += abs(gap) / tolerances[row]
            if gaps == 0 or (sweep % 16 == 15 and gaps > 0.97 * before):
                break
            before = gaps if sweep % 16 == 15 else before
