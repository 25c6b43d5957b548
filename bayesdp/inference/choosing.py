"""Which engine suits a release and a prior. Each is imported only if it is needed, as that takes time."""

from contextlib import suppress

import numpy as np

from bayesdp.errors import TooLargeError, UnsupportedError
from bayesdp.grid import Grid
from bayesdp.inference import prefixes
from bayesdp.inference.prefixes.measured import MeasuredTree
from bayesdp.inference.prefixes.posterior import TreePosterior, question_grid
from bayesdp.inference.result import Result
from bayesdp.mechanisms import Additive
from bayesdp.mechanisms.steps import Clamp
from bayesdp.posterior import Posterior
from bayesdp.priors import DirichletTree, LogLinear, Prior
from bayesdp.queries import Query
from bayesdp.release import Release

# A nested table of this many cells gains by pooling across its attributes.
_POOLED_CELLS = range(100, 1201)
# With this share of its cells clamped, a table's long sums are covered only by the wide engine.
_CLAMPED_SHARE = 0.25
_LONG_ORDER, _HIDDEN_SHARE = 24, 0.15
# Past these, chains over the whole table take minutes.
_QUICK_CELLS, _QUICK_RESULTS = 20_000, 2500
# With this many records the wide engine moves them in lots, so a table of up to so many cells is kept whole.
_MANY_RECORDS, _CELLS_KEPT_WHOLE = 2**18, 2**17

Fitted = tuple[type[Posterior], Release, Result]


def run(
    release: Release, prior: Prior | LogLinear | None, draws: int, seeds: np.random.SeedSequence
) -> Fitted:
    """The kind of posterior, the release as the engine used it, and that engine's result."""
    if prefixes.suits(release):
        from bayesdp.inference.prefixes import engine

        return TreePosterior, release, engine.fit(release, prior, draws, seeds)
    if not is_listed(release):
        if not isinstance(prior, LogLinear | None):
            raise TooLargeError(
                f"The domain has too many cells to list, and the prior {prior} needs each one. Leave the "
                "prior out, or leave out attributes that you will not ask about, with their observations."
            )
        return _wide(release, prior or LogLinear(), draws, seeds)
    # Values that share a cell could not be asked about, which among many attributes is most questions.
    if prior is None and len(release.domain.names) > 2 and release.grid.is_merged and _is_noisy(release):
        with suppress(TooLargeError):
            return _wide(release, LogLinear(), draws, seeds)
    from bayesdp.inference import nested, series

    if prior is None and series.suits(release):
        return Posterior, release, series.fit(release, draws, seeds)
    obstacle = nested.obstacle(release)
    if isinstance(prior, DirichletTree):
        if obstacle:
            raise UnsupportedError(f"{obstacle} A DirichletTree needs a nested release; leave the prior out.")
        stated = None if prior.concentration is None else prior
        return Posterior, release, nested.fit(release, stated, draws, seeds)
    if prior is None and not obstacle and _is_much_clamped(release):
        with suppress(TooLargeError):
            return _wide(release, LogLinear(), draws, seeds)
    if not (obstacle or isinstance(prior, LogLinear) or (prior is None and _gains_by_pooling(release))):
        return Posterior, release, nested.fit(release, prior, draws, seeds)
    from bayesdp.inference import counts

    if not isinstance(prior, LogLinear | None):
        return Posterior, release, counts.fit(release, prior, draws, seeds)
    prior = prior or LogLinear()
    if _is_quicker_in_parts(release):
        with suppress(TooLargeError):
            fitted = _wide(release, prior, draws, seeds)
            if fitted[2].diagnostics.converged or release.grid.size > _CELLS_KEPT_WHOLE:
                return fitted
    whole = release.merged() if release.grid.size > counts.MAX_MERGED_CELLS else release
    if whole.grid.size > counts.MAX_MERGED_CELLS:
        return _wide(release, prior, draws, seeds)
    from bayesdp.inference import loglinear

    return Posterior, whole, loglinear.fit(whole, prior, draws, seeds)


def is_listed(release: Release) -> bool:
    """Whether the release has a grid of all its attributes."""
    try:
        return bool(release.grid.size)
    except TooLargeError:
        return False


def grid_for(release: Release, query: Query) -> Grid:
    """A grid on which to try a question, before the time is spent to fit."""
    if prefixes.suits(release):
        return question_grid(MeasuredTree.of(release), query)
    if is_listed(release):
        return release.grid
    from bayesdp.inference.wide.parts import Part, attributes_of

    return Part.asked(release.domain, attributes_of(release), query)


def _wide(release: Release, prior: LogLinear, draws: int, seeds: np.random.SeedSequence) -> Fitted:
    from bayesdp.inference.wide import engine
    from bayesdp.inference.wide.posterior import WidePosterior

    return WidePosterior, release, engine.fit(release, prior, draws, seeds)


def _is_noisy(release: Release) -> bool:
    return all(
        isinstance(m.mechanism, Additive) and m.mechanism.noise.min(initial=1) >= 1
        for m in release.measurements
    )


def _is_plain_table(release: Release) -> bool:
    """Whether it is noisy counts, none suppressed, over several attributes. A tree does better on a map."""
    axes = [axis for axis in release.grid.axes.values() if len(axis.values) > 1]
    table = len(axes) > 1 and not all(axis.ordered for axis in axes)
    plain = _is_noisy(release) and not any(m.mechanism.suppresses for m in release.measurements)
    return table and plain and bool(release.measurements)


def _gains_by_pooling(release: Release) -> bool:
    """Whether LogLinear suits a nested release better than a tree, whose draws are exact and quicker."""
    if not (_is_plain_table(release) and release.grid.size in _POOLED_CELLS):
        return False
    # Along a long order, its random walk levels off where noise hides the counts, and is too sure there.
    long = any(axis.ordered and len(axis.values) > _LONG_ORDER for axis in release.grid.axes.values())
    largest = max(release.measurements, key=lambda m: len(m.result))
    assert isinstance(largest.mechanism, Additive)
    return not long or (largest.result < largest.mechanism.noise).mean() < _HIDDEN_SHARE


def _is_much_clamped(release: Release) -> bool:
    if len(release.measurements) != 1 or not _is_plain_table(release):
        return False
    result, mechanism = release.measurements[0].result, release.measurements[0].mechanism
    clamps = isinstance(mechanism, Additive) and any(isinstance(step, Clamp) for step in mechanism.steps)
    return clamps and len(result) >= _POOLED_CELLS.start and (result == result.min()).mean() > _CLAMPED_SHARE


def _is_quicker_in_parts(release: Release) -> bool:
    """Whether a large table that could be listed is better left to the wide engine. Only noise suits that."""
    if len(release.domain.names) < 2 or not _is_noisy(release):
        return False
    if sum(len(m.result) for m in release.measurements) > _QUICK_RESULTS:
        return True
    counted = [np.nansum(m.result) for m in release.measurements if (m.matrix.data == 1).all()]
    many = max([*counted, *(release.total_range or [0])]) > _MANY_RECORDS
    return release.grid.size > (_CELLS_KEPT_WHOLE if many else _QUICK_CELLS)
