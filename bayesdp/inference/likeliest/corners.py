"""The cheapest corner of a linear program, by HiGHS, with limits on work that hold on any machine."""

from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import linprog

from bayesdp.arrays import Bools, Floats
from bayesdp.errors import TooLargeError
from bayesdp.inference.likeliest.overlap import has_margins

# Slopes, and values of the objective, that differ by less than this are ties.
TIE = 1e-7
# Up to this many entries, the simplex method on all the variables is quickest.
_FEW_ENTRIES = 10_000
_MOST_PASSES = 4
# Solves take a few steps for each row, so only one that stalls meets this.
_STEPS_PER_ROW = 100


class Corner(NamedTuple):
    x: Floats
    reduced_costs: Floats


def cheapest(
    costs: Floats, matrix: sparse.csc_array, target: Floats, least: Floats, most: Floats, likely: Bools
) -> Corner | None:
    """The x within its bounds that has matrix @ x == target and the least cost, or None if there is none.

    The first variables are the cells. Those that are not `likely` stay at 0, which must be one of their
    bounds, until prices show that moving them pays.
    """
    # The simplex method is many times quicker on a hierarchy, and many times slower on overlapping margins.
    is_hard = matrix.nnz > _FEW_ENTRIES and (
        len(likely) > len(target) or has_margins(matrix[:, : len(likely)])
    )
    used = np.pad(likely | (not is_hard), (0, len(costs) - len(likely)), constant_values=True)
    for passes in range(1, _MOST_PASSES + 1):
        used |= passes == _MOST_PASSES
        found = interruptible(
            linprog,
            costs[used],
            A_eq=matrix[:, used],
            b_eq=target,
            bounds=np.stack([least[used], most[used]], axis=1),
            method="highs-ipm" if is_hard else "highs",
            options={"maxiter": _STEPS_PER_ROW * (len(target) + 1000)},
        )
        if found.status == 1:
            raise TooLargeError(f"most_likely's solver gave up after {found.nit:,} steps. Use fit.")
        if found.status:
            if used.all():
                break
            used[:] = True
            continue
        x, reduced = np.zeros(len(costs)), costs - matrix.T @ found.eqlin.marginals
        x[used], reduced[used] = found.x, found.lower.marginals + found.upper.marginals
        paying = ~used & np.where(reduced < 0, most > 0, least < 0) & (np.abs(reduced) > TIE)
        if not paying.any():
            return Corner(x, reduced)
        used |= paying
    return None


def interruptible(solver: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """HiGHS does not look for Ctrl-C, so it runs on a thread that can be left behind."""
    outcome: Future[Any] = Future()

    def solve() -> None:
        try:
            outcome.set_result(solver(*arguments, **options))
        except Exception as error:
            outcome.set_exception(error)

    Thread(target=solve, daemon=True).start()
    return outcome.result()
