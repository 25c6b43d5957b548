"""A fit of series from start to end."""

import numpy as np
from scipy.special import logsumexp, softmax

from bayesdp.arrays import Floats
from bayesdp.inference.compiled import in_parallel
from bayesdp.inference.result import Result
from bayesdp.inference.series.batch import Batch, batches
from bayesdp.inference.series.draws import SeriesDraws
from bayesdp.inference.series.levels import OUTLOOKS, Levels
from bayesdp.inference.series.panel import Panel
from bayesdp.posterior import Diagnostics
from bayesdp.release import Release

# Hidden levels may rise and fall together: a tide stretches their depth under the threshold. Its logarithm
# has a part with this sd and memory in steps, and a lasting part that is smaller by a factor.
_TIDE_SD, _TIDE_STEPS, _LASTING = 0.29, 45, 0.8
# Tempers are learned in this many rounds, with this much of an imagined series of each.
_ROUNDS, _IMAGINED = 30, 0.2


def fit(release: Release, draws: int, seeds: np.random.SeedSequence) -> Result:
    panel, rng = Panel.of(release), np.random.default_rng(seeds)
    levels, series = Levels(panel), len(panel.cells)
    parts = batches(panel, np.arange(series), 1)
    logs = np.concatenate(in_parallel(lambda part: Batch(levels, part).log_likelihoods(), parts))
    logs += np.log(_temper_shares(logs))
    by_home = logsumexp(logs, axis=2)[:, None]
    by_outlook = logsumexp(by_home, axis=2, b=levels.homes, keepdims=True)
    homes = np.exp(np.where(levels.homes > 0, by_home - by_outlook, -np.inf)) * levels.homes
    # The results would choose an outlook by the levels that can be seen, which say nothing of the others.
    outlooks = (rng.permutation(draws) + rng.integers(OUTLOOKS)) % OUTLOOKS
    tides = _tides(panel.cells.shape[1], draws, rng)
    return Result(
        SeriesDraws(
            release.grid, levels, homes, softmax(logs, axis=2), outlooks, tides, int(rng.integers(2**63))
        ),
        f"series: independent draws of {series:,} series along {panel.time}",
        f"learned from the release; each series has a level that drifts and jumps along {panel.time}, and "
        "how low levels lie under the threshold is left in doubt",
        Diagnostics(draws, draws, float(logsumexp(by_outlook.sum(axis=0)) - np.log(OUTLOOKS))),
    )


def _temper_shares(logs: Floats) -> Floats:
    """For each series and home, how common each temper is among the other series."""
    chances = softmax(logs, axis=2)
    own = chances
    for _ in range(_ROUNDS):
        others = own.sum(axis=0) - own + _IMAGINED
        own = chances * others / (chances * others).sum(axis=2, keepdims=True)
    return np.asarray(others / others.sum(axis=2, keepdims=True))


def _tides(steps: int, draws: int, rng: np.random.Generator) -> Floats:
    memory, shocks = np.exp(-1 / _TIDE_STEPS), rng.normal(0, _TIDE_SD, (steps, draws))
    shocks[1:] *= np.sqrt(1 - memory**2)
    lasting = rng.normal(0, _LASTING * _TIDE_SD, draws)
    for step in range(1, steps):
        shocks[step] += memory * shocks[step - 1]
    return np.asarray(np.exp(lasting + shocks))
