"""NUTS on the measured effects, in coordinates that pilot runs refine."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from bayesdp.arrays import Floats
from bayesdp.inference.loglinear.curvature import Curvature, bends_over
from bayesdp.inference.loglinear.kernels.density import entry
from bayesdp.inference.loglinear.layout import Layout
from bayesdp.inference.loglinear.model import Estimate
from bayesdp.inference.mcmc import CHAINS, Metric, NutsChain, Run, run_nuts
from bayesdp.inference.mcmc.threads import Crew

# Work is counted in the values that a gradient touches. The limit is a minute or two of it.
_MAX_WORK, _MAX_THIN = 2e10, 64
# Below this much work to a gradient, every draw gets a position of its own. Above, up to four share one.
_CHEAP_GRADIENT, _DRAWS_PER_POSITION = 1000, 4
_POSITION_VALUES, _WATCHED, _LEARNED_DENSE = 2**25, 2000, 300
_PILOT_STEPS, _NEGLIGIBLE = 30, 0.1
# Each pilot confirms the coordinates if no position strays from them by more sds than this.
_STRAYS = (2.0, 4.0, 4.0)


def sample(curvature: Curvature, draws: int, rng: np.random.Generator, *, bent: bool) -> tuple[Estimate, Run]:
    """The draws are positions of the returned estimate. `bent` says to expect curved ridges.

    The mode is not always typical: a count that may well be zero has a long tail in its log. So the
    coordinates are remade about a pilot's draws.
    """
    estimate, metric = curvature.whitened()
    starts = [metric.scatter(estimate.position, rng) for _ in range(CHAINS)]
    for stray in _STRAYS:
        pilot = _pilot(_chains(estimate, metric, starts, 0.8, rng))
        starts, flat = list(pilot[:, -1]), pilot.reshape(-1, metric.size)
        scales = np.append(np.linalg.norm(metric.dense, axis=1), metric.diagonal)
        if np.quantile(((flat - estimate.position) ** 2).mean(axis=0) / scales**2, 0.999) < stray**2:
            break
        parameters, shifts = estimate.parameters(flat), flat[:, : len(estimate.hyperparameters)]
        centred = replace(
            estimate,
            centre=parameters.mean(axis=0),
            hyperparameters=estimate.hyperparameters + shifts.mean(axis=0),
            whitening=None,
        )
        estimate, metric = Curvature(centred, bends_over(estimate, flat)).whitened()
        ends = slice(_PILOT_STEPS - 1, None, _PILOT_STEPS)
        starts = list(map(estimate.position_of, (shifts - shifts.mean(axis=0))[ends], parameters[ends]))

    if bent and metric.size <= _LEARNED_DENSE:
        metric = Metric(dense=block_diag(metric.dense, np.diag(metric.diagonal)))
    cost, learning = estimate.cost, bent or not curvature.dense
    # Eased sums still take short steps, and are drawn afresh for each draw that shares a position.
    eased = estimate.aims is not None
    kept = (
        draws if cost < _CHEAP_GRADIENT and not eased else max(draws // _DRAWS_PER_POSITION, min(draws, 1000))
    )
    return estimate, run_nuts(
        _chains(estimate, metric, starts, 0.97 if eased else 0.92 if bent else 0.8, rng),
        min(kept, max(_POSITION_VALUES // metric.size, 400)),
        warm_up=150 if learning else 25,
        refine="dense" if learning else None,
        watch=partial(_watch, estimate, _watched(estimate.effects.layout, rng)),
        max_thin=_MAX_THIN,
        max_work=_MAX_WORK / cost * max(draws / 4000, 1),
    )


def _chains(
    estimate: Estimate, metric: Metric, starts: list[Floats], acceptance: float, rng: np.random.Generator
) -> list[NutsChain]:
    return [
        NutsChain(entry, estimate.model(), start, metric, own, acceptance=acceptance, max_depth=9)
        for start, own in zip(starts, rng.spawn(CHAINS), strict=True)
    ]


def _pilot(chains: list[NutsChain]) -> Floats:
    """Draws (chains, steps, size) that follow a brief warm-up."""
    draws = np.empty((CHAINS, _PILOT_STEPS, chains[0].metric.size))

    def step(chain: int, done: int, _: int) -> tuple[int, int]:
        row = done - _PILOT_STEPS // 2
        return 1, chains[chain].warm_up(1) if row < 0 else chains[chain].advance(
            1, draws[chain, row : row + 1]
        )

    with Crew(CHAINS) as crew:
        crew.run([partial(step, chain) for chain in range(CHAINS)], _PILOT_STEPS * 3 // 2, "Exploring")
    return draws


def _watched(layout: Layout, rng: np.random.Generator) -> sparse.csr_array:
    """Some of the measured rows and the margins' cells, but not the bins that stand in for a summed value."""
    binned = [
        any(layout.grid.axes[layout.axes[axis].name].points is not None for axis in factor)
        for factor in layout.factors
    ]
    cells = np.flatnonzero(~np.repeat(binned, np.diff(layout.starts)))
    sums = layout.rows[np.flatnonzero(np.diff(layout.rows.indptr) > 1)]
    both = sparse.vstack([sums, sparse.eye_array(layout.starts[-1], format="csr")[cells]], format="csr")
    return both[rng.permutation(both.shape[0])[:_WATCHED]]


def _watch(estimate: Estimate, watched: sparse.csr_array, positions: Floats) -> Floats:
    """A count that is all but zero in most draws matters only in the others."""
    parts = np.array_split(positions, len(positions) // 64 + 1)
    values = np.concatenate([(watched @ estimate.margins(part).T).T for part in parts])
    return np.where(np.abs(values) < _NEGLIGIBLE, 0, values)
