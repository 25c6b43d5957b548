"""A fit of a wide release, from start to end."""

import numpy as np
from scipy import sparse

from bayesdp.arrays import Floats
from bayesdp.errors import ConvergenceWarning, FitWarning, InputError
from bayesdp.inference.counts import misfit_warnings
from bayesdp.inference.counts.likelihoods import real_likelihood
from bayesdp.inference.result import Result
from bayesdp.inference.wide.making import Maker
from bayesdp.inference.wide.propagation import propagated
from bayesdp.inference.wide.regions import Regions
from bayesdp.inference.wide.store import RegionCounts
from bayesdp.mechanisms import Selection
from bayesdp.posterior import Diagnostics
from bayesdp.priors import LogLinear
from bayesdp.release import Release

# How far, in records, a drawn table may be from an exact result that closes a cycle.
_ROUNDING = 5
_UNUSED = (
    ": in a domain too large to list, a chosen candidate is left out of the fit, so answers are wider than "
    "they need be. To have a quantile count, measure a Histogram or a Cdf of its attribute."
)
_POOR_MATCH = 4.0
_UNMATCHED = (
    "Attributes in a cycle of tables all but determine each other, and the records could not be made to meet "
    "every one of those tables as closely as its noise. Their intervals may be too narrow. Leave out a table "
    "that closes the cycle, or measure its attributes together."
)
_UNSETTLED = (
    "The estimates of the tables were still moving at the limit, so answers may be off. Check that all "
    "results count the same records, with the noise that is stated."
)


def fit(release: Release, prior: LogLinear, draws: int, seeds: np.random.SeedSequence) -> Result:
    regions = Regions(release)
    found, release = propagated(regions, prior.scales), regions.as_release()
    if found.settled and (missed := _missed(release, found.cells, 1, limits=False)):
        raise InputError(
            f"{missed}, cannot be met together with the other exact results, bounds and n. Check those, or "
            "state the noise that they have."
        )
    maker = Maker(found, prior.scales, draws, np.random.default_rng(seeds))
    made = maker.make()
    cells = RegionCounts(made.data.only(0), regions).project(sparse.eye_array(regions.size, format="csc"))[0]
    warnings: list[FitWarning] = [ConvergenceWarning(_UNSETTLED)] * (not found.settled)
    if missed := _missed(release, cells, _ROUNDING, limits=True):
        warnings.append(ConvergenceWarning(f"{missed}, has no noise, but the draws do not all meet it."))
    if maker.misfit > _POOR_MATCH:
        warnings.append(ConvergenceWarning(_UNMATCHED))
    diagnostics = Diagnostics(maker.draws, maker.effective_draws, converged=not warnings)
    unused = [
        release.describe(i) for i, m in enumerate(release.measurements) if isinstance(m.mechanism, Selection)
    ]
    if unused:
        more = f", and {len(unused) - 1:,} more" * (len(unused) > 1)
        warnings.append(FitWarning(f"{unused[0]}{more}{_UNUSED}"))
    misfits = misfit_warnings(release, maker.drawn.round(), explicit=prior.scales is not None)
    # A choice that the fit did not use need not agree with it.
    warnings += [each for each in misfits if not str(each).startswith(tuple(unused))]
    largest = max(map(regions.cells_of, regions.cliques))
    method = (
        f"log-linear on a junction tree, whose largest clique has {largest:,} cells. Approximate in that the "
        "measured tables come from expectation propagation, and a hidden trait stands for the dependence "
        "that they leave out"
    )
    method += "; every result is taken as normal" * found.rough
    method += f"; records move in lots of up to {maker.resolution:,}" * (maker.resolution > 1)
    method += f"; only {maker.draws:,} draws fit in memory" * (maker.draws < draws)
    ordered = [each.name for each in regions.attributes if each.values.ordered]
    return Result(made, method, prior.describe(ordered), diagnostics, warnings)


def _missed(release: Release, cells: Floats, allowed: float, *, limits: bool) -> str | None:
    """The first observation with no noise that these cells do not meet. `limits` includes bounds."""
    for index, m in enumerate(release.measurements):
        if m.link == "identity" and (likelihood := real_likelihood(m, release.known_total)) is not None:
            true, unit = m.matrix @ cells, np.abs(m.matrix.data).max(initial=1)
            low, high = likelihood.peak.T
            gaps = (
                np.abs(true - true.clip(low, high)) * (likelihood.spread == 0) * (limits | (high - low <= 1))
            )
            if (gaps > allowed * unit + 1e-6 * np.abs(true)).any():
                return release.describe(index)
    return None
