"""Forward filtering and backward sampling of one series' levels, and its counts given those."""

import math

import numpy as np
from numpy.typing import NDArray

from bayesdp.arrays import Floats, Ints
from bayesdp.inference.compiled import kernel, routine
from bayesdp.inference.kernels.hashing import GOLDEN, scrambled, share
from bayesdp.inference.kernels.vectors import dot

Seeds = NDArray[np.uint64]
GUIDES = 128


@routine
def _uniform(seeds: Seeds, draw: int) -> float:
    """SplitMix64. Each draw has a stream of its own, so it is the same whichever others are made."""
    seeds[draw] += GOLDEN
    return share(scrambled(seeds[draw]))


@kernel
def filter_forward(
    results: Ints,
    emissions: Floats,
    scatter: int,
    rest: Floats,
    moves: Floats,
    stride: int,
    jump: float,
    ahead: Floats,
    filtered: Floats,
) -> float:
    """Fill in each step's law of the level before and after its result. Returns the log-likelihood."""
    rungs, log = len(rest), 0.0
    for step in range(len(results)):
        prior, posterior, emission = ahead[step], filtered[step], emissions[results[step], scatter]
        if step == 0:
            for rung in range(rungs):
                prior[rung] = rest[rung]
        else:
            last, down, stay, up = filtered[step - 1], moves[0], moves[1], moves[2]
            for rung in range(rungs):
                prior[rung] = jump * rest[rung] + last[rung] * stay[rung]
            higher, last_higher, down_higher = prior[stride:], last[stride:], down[stride:]
            for rung in range(rungs - stride):
                prior[rung] += last_higher[rung] * down_higher[rung]
            for rung in range(rungs - stride):
                higher[rung] += last[rung] * up[rung]
        total = dot(prior, emission)
        log += math.log(total)
        scale = 1 / total
        for rung in range(rungs):
            posterior[rung] = prior[rung] * emission[rung] * scale
    return log


@routine
def _pick(chances: Floats, rest: float) -> int:
    for rung in range(len(chances) - 1):
        rest -= chances[rung]
        if rest < 0:
            return rung
    return len(chances) - 1


@kernel
def sample_backward(
    ahead: Floats, filtered: Floats, moves: Floats, stride: int, seeds: Seeds, rungs: Ints
) -> None:
    """Fill in `rungs`, which is (steps, draws)."""
    top = filtered.shape[1] - stride
    for draw in range(len(seeds)):
        rungs[-1, draw] = _pick(filtered[-1], _uniform(seeds, draw))
    for step in range(len(rungs) - 2, -1, -1):
        here = filtered[step]
        for draw in range(len(seeds)):
            rung = rungs[step + 1, draw]
            chance = _uniform(seeds, draw) * ahead[step + 1, rung]
            stayed = here[rung] * moves[1, rung]
            fell = stayed + (here[rung + stride] * moves[0, rung + stride] if rung < top else 0.0)
            rose = fell + (here[rung - stride] * moves[2, rung - stride] if rung >= stride else 0.0)
            if chance < rose:
                rungs[step, draw] = rung + stride * ((chance >= stayed) - 2 * (chance >= fell))
            else:
                rungs[step, draw] = _pick(here, _uniform(seeds, draw))


@kernel
def place_states(
    rungs: Ints, surfaces: Floats, tides: Floats, draws: Ints, first: int, height: int, states: Ints
) -> None:
    """Put `first` plus the rungs in these draws' `states`. The tide stretches depths under a surface."""
    for step in range(len(rungs)):
        surface = surfaces[step]
        for place in range(len(draws)):
            rung, draw = rungs[step, place], draws[place]
            if 0 < rung < surface:  # never, if that is NaN
                rung = min(max(int(surface - (surface - rung) * tides[step, draw] + 0.5), 0), height - 1)
            states[step, draw] = first + rung


@kernel
def draw_counts(
    results: Ints,
    states: Ints,
    edges: Floats,
    classes: Ints,
    weights: Floats,
    chances: Floats,
    seeds: Seeds,
    held: Ints,
    running: Floats,
    guides: Ints,
    counts: Ints,
) -> None:
    """Fill in `counts` (steps, draws), given each one's state and result.

    `running` and `guides` are room for each state's distribution over bins, and a shortcut into it. They
    are for the result `held[state]`, which mostly stays the same through a run of suppressed cells.
    """
    bins = weights.shape[1]
    for step in range(len(results)):
        result = results[step]
        for draw in range(len(seeds)):
            state = states[step, draw]
            if held[state] != result:
                held[state], total = result, 0.0
                for place in range(bins):
                    total += weights[result, place] * chances[state, classes[result, place]]
                    running[state, place + 1] = total
                guide = 0
                for place in range(bins):
                    running[state, place + 1] /= total
                    while guide < running[state, place + 1] * GUIDES:
                        guides[state, guide] = place
                        guide += 1
            chance = _uniform(seeds, draw)
            place = guides[state, int(chance * GUIDES)]
            while running[state, place + 1] <= chance:
                place += 1
            within = (chance - running[state, place]) / (running[state, place + 1] - running[state, place])
            first = edges[result, place]
            counts[step, draw] = int(first) + int(within * (edges[result, place + 1] - first))
