"""A fit under the LogLinear prior, from start to end."""

from dataclasses import replace

import numpy as np

from bayesdp.arrays import Floats
from bayesdp.errors import ConvergenceWarning, FitWarning
from bayesdp.inference import counts
from bayesdp.inference.loglinear.curvature import Curvature
from bayesdp.inference.loglinear.draws import LogLinearDraws
from bayesdp.inference.loglinear.effects import Effects
from bayesdp.inference.loglinear.layout import Layout
from bayesdp.inference.loglinear.mode import approximate
from bayesdp.inference.loglinear.results import Results
from bayesdp.inference.loglinear.sampling import sample
from bayesdp.inference.loglinear.scales import Scales
from bayesdp.inference.mcmc import CHAINS
from bayesdp.inference.result import Result
from bayesdp.priors import LogLinear
from bayesdp.release import Release

_DRAWS_JUDGED = 4
# If weights leave less than this share of the draws, the chains run again with choices as they are.
_LEAST_EFFECTIVE = 0.2
_UNSETTLED = (
    "The whole counts were not given long enough to meet results with so little noise, so intervals may be "
    "off. A Dirichlet prior's engine is exact."
)


def fit(release: Release, prior: LogLinear, draws: int, seeds: np.random.SeedSequence) -> Result:
    model = counts.Model(release)
    counts.check(model)
    rng, layout = np.random.default_rng(seeds), Layout(release)
    draws = -(-draws // CHAINS) * CHAINS
    results = Results(release, layout)
    effects = Effects(layout, Scales(len(layout.axes), prior.scales, results.counted))
    direct = results.is_direct
    estimate, run = sample(approximate(effects, results), draws, rng, bent=not direct)
    weights = estimate.weights(run.draws)
    if estimate.uneased is not None and _effective_share(weights) < _LEAST_EFFECTIVE:
        uneased = replace(estimate, likelihood=estimate.uneased, uneased=None, whitening=None)
        estimate, run = sample(Curvature(uneased), draws, rng, bent=True)
        weights = estimate.weights(run.draws)
    found = LogLinearDraws(model, estimate, run.draws, weights, draws, rng, direct=direct)
    method = (
        f"log-linear: NUTS on {len(effects):,} measured effects; the others come from the prior and are "
        "raked to the measured margins, and whole counts then meet the exact likelihood. Approximate in that "
        "NUTS takes the results' sampling errors as independent, and the counts come from a short chain"
    )
    method += f"; only {found.size:,} draws fit in memory" * (found.size < draws)
    # A short chain may fail in only some draws, so several are judged.
    tables = (found.table(draw) for draw in range(0, found.size, -(-found.size // _DRAWS_JUDGED)))
    misfits = (counts.misfit_warnings(release, table, explicit=prior.scales is not None) for table in tables)
    warnings: list[FitWarning] = [*run.warnings, *next(filter(None, misfits), [])]
    warnings += [ConvergenceWarning(_UNSETTLED)] * (not found.settled)
    diagnostics = replace(
        run.diagnostics, draws=found.size, converged=run.diagnostics.converged and found.settled
    )
    ordered = [axis.name for axis in layout.axes if axis.ordered]
    return Result(found, method, prior.describe(ordered), diagnostics, warnings, run.chains)


def _effective_share(weights: Floats) -> float:
    return float(weights.mean() ** 2 / (weights**2).mean())
