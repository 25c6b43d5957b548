"""The No-U-Turn sampler (Hoffman and Gelman 2014), with multinomial choice (Betancourt 2017), as a loop.

The metric is a factor F of the covariance. Momenta and forces are whitened, and a point also carries F times
each of them, so that a leapfrog step reads F only once.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numba.extending import overload
from numpy.typing import NDArray

from bayesdp.arrays import Bools, Floats, Ints
from bayesdp.inference.compiled import ROUTINE_OPTIONS, routine, summing_routine
from bayesdp.inference.kernels.vectors import add, copy, dot

Function = TypeVar("Function", bound=Callable[..., float])

# The rows of a point. A draw needs only the first three.
POSITION, FORCE, ACCELERATION, MOMENTUM, VELOCITY = range(5)
# The points: the two ends of the trajectory come first.
CURRENT, CANDIDATE = 2, 3
# The rows of a stretch of trajectory: the momenta at its ends, and their sum over it.
FIRST, LAST, SUM = range(3)
# The dials. TURNS counts how often tuning has changed direction; TARGET is 0 once tuning is over.
LOG_DENSITY, LOG_STEP, TARGET, TURNS, LAST_MISS, GRADIENTS, TRANSITIONS = range(7)
DIALS = 7

_DIVERGENT_ERROR = 1000.0


class NutsState(NamedTuple):
    # F is a dense block, whose column j is entries[bounds[j] : bounds[j + 1]] from row tops[j] down,
    # and then a diagonal.
    entries: NDArray[np.float32]
    bounds: Ints
    tops: Ints
    diagonal: Floats
    points: Floats  # (4, 5, size)
    stretches: Floats  # (greatest depth + 1, 3, size): at each level, the one that awaits its other half
    gradient: Floats
    dials: Floats
    diverged: Bools  # for each transition of a call to the entry, which may take them one at a time


def log_density(model: Any, position: Floats, gradient: Floats) -> float:
    """In compiled code, the function that `density_of` registered for the model's type."""
    raise NotImplementedError("log_density exists only in compiled code; use Density from Python.")


def density_of(kind: type) -> Callable[[Function], Function]:
    """Register the density of a NamedTuple. Passing it as an argument would defeat numba's cache."""

    def register(function: Function) -> Function:
        def choose(model: Any, position: Any, gradient: Any) -> Function | None:
            return function if getattr(model, "instance_class", None) is kind else None

        overload(log_density, jit_options=ROUTINE_OPTIONS, strict=False)(choose)
        return function

    return register


@routine
def _copy_draw(points: Floats, source: int, target: int) -> None:
    for row in range(MOMENTUM):
        copy(points[source, row], points[target, row])


@summing_routine
def _through_factor(state: NutsState, whitened: Floats, plain: Floats, from_gradient: bool) -> None:
    """Set `plain` to F `whitened`, having first set `whitened` to F' gradient if asked to."""
    dense = len(state.tops)
    for i in range(dense):
        plain[i] = 0.0
    for j in range(dense):
        column = state.entries[state.bounds[j] : state.bounds[j + 1]]
        gradient, target, weight = state.gradient[state.tops[j] :], plain[state.tops[j] :], whitened[j]
        if from_gradient:
            weight = 0.0
            for i in range(len(column)):
                weight += column[i] * gradient[i]
            whitened[j] = weight
        for i in range(len(column)):
            target[i] += column[i] * weight
    gradient, source, target = state.gradient[dense:], whitened[dense:], plain[dense:]
    for i in range(len(state.diagonal)):
        weight = state.diagonal[i] * gradient[i] if from_gradient else source[i]
        source[i], target[i] = weight, state.diagonal[i] * weight


@summing_routine
def _turns_back(earlier: Floats, later: Floats) -> bool:
    """Whether two stretches make a U-turn: together, or either one with the nearest point of the other."""
    a = b = c = d = e = f = 0.0
    for i in range(earlier.shape[1]):
        both = earlier[SUM, i] + later[SUM, i]
        front, back = earlier[SUM, i] + later[FIRST, i], earlier[LAST, i] + later[SUM, i]
        a += both * earlier[FIRST, i]
        b += both * later[LAST, i]
        c += front * earlier[FIRST, i]
        d += front * later[FIRST, i]
        e += back * earlier[LAST, i]
        f += back * later[LAST, i]
    return (a <= 0) | (b <= 0) | (c <= 0) | (d <= 0) | (e <= 0) | (f <= 0)


@routine
def _join(stretches: Floats, momentum: Floats, index: int) -> int:
    """Add the trajectory's point number `index`, and return the level of the first U-turn, or -1.

    As in adding 1 to a binary number, it joins a waiting stretch for each trailing 1 of `index`.
    """
    levels = 0
    while index >> levels & 1:
        levels += 1
    joined = stretches[levels]
    for row in range(3):
        copy(momentum, joined[row])
    for level in range(levels):
        if _turns_back(stretches[level], joined):
            return level
        add(stretches[level, SUM], 1.0, joined[SUM])
        copy(stretches[level, FIRST], joined[FIRST])
    return -1


@routine
def _launch(state: NutsState, rng: np.random.Generator) -> float:
    """Start a trajectory at the current point with a fresh momentum, and return its energy."""
    points = state.points
    momentum = points[0, MOMENTUM]
    for i in range(len(momentum)):
        momentum[i] = rng.standard_normal()
    _through_factor(state, momentum, points[0, VELOCITY], False)
    for row in range(5):
        if row < MOMENTUM:
            copy(points[CURRENT, row], points[0, row])
            copy(momentum, state.stretches[0, row])
        copy(points[0, row], points[1, row])
    return float(dot(momentum, momentum) / 2 - state.dials[LOG_DENSITY])


@routine
def _tune(dials: Floats, acceptance: float) -> None:
    """Robbins-Monro, with Kesten's rule: the gain stays high until the step size has been bracketed."""
    miss = acceptance - dials[TARGET]
    dials[TURNS] += miss * dials[LAST_MISS] < 0
    dials[LAST_MISS] = miss
    dials[LOG_STEP] += miss * 2 / (1 + dials[TURNS])


@routine
def nuts_steps(model: Any, state: NutsState, rng: np.random.Generator, steps: int, out: Floats) -> None:
    """Take `steps` transitions, and fill `out` with evenly spaced positions, and forces if it is that wide.

    With no steps, evaluate the current point, as is needed whenever it or the metric has been replaced.
    """
    points, stretches, dials, size = state.points, state.stretches, state.dials, len(state.gradient)
    pull, thin = steps >= 0, steps // len(out) if len(out) else steps + 1
    if steps == 0:
        dials[LOG_DENSITY] = log_density(model, points[CURRENT, POSITION], state.gradient)
        _through_factor(state, points[CURRENT, FORCE], points[CURRENT, ACCELERATION], pull)
    for transition in range(1, steps + 1):
        start_energy, step = _launch(state, rng), math.exp(dials[LOG_STEP])
        # Weights are relative to the start's. One that overflows is chosen, as it all but surely would be.
        weight, acceptance, index, side, candidate_density = 1.0, 0.0, 0, 0, 0.0
        for depth in range(len(stretches) - 1):
            if rng.random() < 0.5:
                side = 1 - side
                copy(stretches[depth, LAST], stretches[depth, FIRST])
                copy(points[side, MOMENTUM], stretches[depth, LAST])
            end, signed, added, turn = points[side], step * (2 * side - 1), 0.0, -1
            while turn < 0 and index < (2 << depth) - 1:
                index += 1
                add(end[FORCE], signed / 2, end[MOMENTUM])
                add(end[ACCELERATION], signed / 2, end[VELOCITY])
                add(end[VELOCITY], signed, end[POSITION])
                density = log_density(model, end[POSITION], state.gradient)
                _through_factor(state, end[FORCE], end[ACCELERATION], pull)
                add(end[FORCE], signed / 2, end[MOMENTUM])
                add(end[ACCELERATION], signed / 2, end[VELOCITY])
                error = dot(end[MOMENTUM], end[MOMENTUM]) / 2 - density - start_energy
                if not -math.inf < error < _DIVERGENT_ERROR:
                    state.diverged[int(dials[TRANSITIONS])] = True
                    turn = len(stretches)
                    break
                own = math.exp(-error)
                added += own
                acceptance += own if own < 1 else 1.0
                if rng.random() * added <= own:
                    _copy_draw(points, side, CANDIDATE)
                    candidate_density = density
                turn = _join(stretches, end[MOMENTUM], index)
            # A new half that diverged, or that turns back within itself, could not have reached the old one.
            if (turn < 0 or turn == depth) and rng.random() * weight < added:
                _copy_draw(points, CANDIDATE, CURRENT)
                dials[LOG_DENSITY] = candidate_density
            if turn >= 0:
                break
            weight += added
        dials[GRADIENTS] += index
        dials[TRANSITIONS] += 1
        if dials[TARGET] > 0:
            _tune(dials, acceptance / index)
        if transition % thin == 0:
            copy(points[CURRENT, POSITION], out[transition // thin - 1, :size])
            copy(points[CURRENT, FORCE], out[transition // thin - 1, size:])
