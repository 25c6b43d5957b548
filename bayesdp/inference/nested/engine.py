"""A nested fit from start to end."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import logsumexp

from bayesdp.arrays import Floats, describe_entry
from bayesdp.errors import FitWarning
from bayesdp.inference.checks import Fitted, misfits, prior_conflicts
from bayesdp.inference.nested.centring import centres
from bayesdp.inference.nested.conjugate import KnownCounts, conjugate_posterior
from bayesdp.inference.nested.doubt import Doubt
from bayesdp.inference.nested.draws import NestedDraws
from bayesdp.inference.nested.evidence import Evidence
from bayesdp.inference.nested.learning import learn_transitions
from bayesdp.inference.nested.plan import Plan
from bayesdp.inference.nested.rate_learning import learn_rates, suits_rates
from bayesdp.inference.nested.rates import Rates
from bayesdp.inference.nested.raw import RawEstimates
from bayesdp.inference.nested.solver import Solver
from bayesdp.inference.nested.splits import Splits, default_splits, explicit_splits
from bayesdp.inference.nested.tree import Tree
from bayesdp.inference.pooling import Pooled
from bayesdp.inference.result import Result
from bayesdp.posterior import REPLICA_DRAWS, Diagnostics
from bayesdp.priors import Prior
from bayesdp.release import Release

# With fewer informed splits than this, there is nothing to learn beyond each split's own state.
_SPLITS_TO_LEARN = 16


@dataclass(frozen=True, eq=False)
class _Model:
    """A prior laid on the tree. It has several `versions` if something that it learned is uncertain."""

    text: str
    versions: list[tuple[Splits, Plan]]
    doubt: Doubt | None = None
    mixture: Rates | None = None


def fit(
    release: Release,
    prior: Prior | None,
    draws: int,
    seeds: np.random.SeedSequence,
    tree: Tree | None = None,
    shares: Floats | None = None,
) -> Result:
    """With no `prior`, one is learned. A caller that has the `tree` may centre its splits on `shares`."""
    tree = tree or Tree(release)
    evidence, rng = Evidence(release, tree), np.random.default_rng(seeds)
    if prior is None:
        model = _learn(release, tree, evidence, draws, rng, shares)
    else:
        splits = explicit_splits(prior, tree, release.grid)
        model = _Model(f"{prior}, as given", [(splits, Plan.of(tree, evidence, splits))])
    (splits, plan), versions = model.versions[0], len(model.versions)

    sources: list[KnownCounts | Solver]
    if prior is not None and (evidence.low[plan.nodes] == evidence.high[plan.nodes]).all():
        sources, tolerance = [KnownCounts(plan, tree, evidence, splits.shapes[:, 0])], 0.0
        method = "conjugate: the counts are exact, so the posterior has a closed form"
    else:
        pilots = int(np.clip(2**16 // (versions * len(plan.nodes)), 32, 512))
        sources = [Solver(each, rng, pilots, model.doubt, 1 / versions) for _, each in model.versions]
        tolerance = plan.tolerance
        method = f"nested: independent draws down a tree, exact to within about {tolerance:.2g} nats"

    counts = np.zeros(len(tree.size))
    counts[plan.nodes] = sources[0].witness
    fitted = [
        Fitted.of(t.source, t.likelihood, np.where(t.nodes >= 0, counts[t.nodes], 0)) for t in evidence.terms
    ]
    warnings = misfits(release, fitted, prior is not None)
    if prior is not None:
        warnings += _conflicts(release, tree, splits.shapes[:, 0], counts, prior)

    parts = []
    for index, source in enumerate(sources):
        size, replicas = (len(range(index, total, versions)) for total in (draws, min(draws, REPLICA_DRAWS)))
        own, key = model.versions[index][0], int(rng.integers(2**63))
        parts.append(
            NestedDraws(
                release.grid,
                tree,
                own,
                source,
                size,
                replicas,
                key,
                evidence,
                model.mixture,
            )
        )
    log_evidence = logsumexp([source.log_evidence for source in sources]) - np.log(versions)
    return Result(
        parts[0] if versions == 1 else Pooled(parts, rng),
        method,
        model.text,
        Diagnostics(draws, draws, float(log_evidence + evidence.log_constant), tolerance),
        warnings,
        conjugate=conjugate_posterior(prior, release.grid, tree, evidence),
    )


def _conflicts(
    release: Release, tree: Tree, shapes: Floats, counts: Floats, prior: Prior
) -> list[FitWarning]:
    nodes = np.flatnonzero(tree.informed & (counts > 1))
    sides = np.stack([nodes + 1, tree.right[nodes]])

    def name(side: int, split: int) -> str:
        node = sides[side, split]
        first = describe_entry(release.grid.labels, int(tree.cells[tree.first_cell[node]]))
        size = tree.size[node]
        return f"the cell{first}" if size == 1 else f"a set of {size:,} cells, one of them{first},"

    return prior_conflicts(counts[sides], shapes[sides], prior, name, independent=True)


def _learn(
    release: Release,
    tree: Tree,
    evidence: Evidence,
    draws: int,
    rng: np.random.Generator,
    shares: Floats | None,
) -> _Model:
    grid, text = release.grid, _describe(release)
    if tree.informed.sum() < _SPLITS_TO_LEARN:
        splits = default_splits(tree, grid, np.full(len(tree.size), np.nan) if shares is None else shares)
        return _Model(text, [(splits, Plan.of(tree, evidence, splits))])
    raw, surveyed = RawEstimates.of(tree, evidence), evidence.unrevealed_of is not None
    doubt = None if surveyed or evidence.low[0] == evidence.high[0] else Doubt.of(raw)
    allowance = "; the total is widened for the prior's own error" * (doubt is not None)
    centred = centres(tree, raw, draws, rng) if shares is None else [shares]
    versions = [default_splits(tree, grid, each) for each in centred]
    plan = Plan.of(tree, evidence, versions[0], len(versions))
    if suits_rates(tree) and not surveyed:
        plan, mixture = learn_rates(plan, tree, rng)
        text = "learned from the release; the labels are exchangeable, with rates from one mixture"
        return _Model(text + allowance, [(versions[0], plan)], doubt, mixture)
    plan = replace(plan, transitions=learn_transitions(plan, tree, rng))
    text += f"; splits are centred on {len(versions)} draws of the margins" * (len(versions) > 1) + allowance
    return _Model(text, [(each, replace(plan, shapes=each.shapes[plan.nodes])) for each in versions], doubt)


def _describe(release: Release) -> str:
    if release.grid.possible.sum() == 1:
        return "none is needed, as there is one cell"
    parts = ["a DirichletTree learned from the release"]
    meanings = {
        True: "neighbouring values of {} tend to be alike",
        False: "the labels of {} are exchangeable",
    }
    for ordered, meaning in meanings.items():
        if names := [name for name, axis in release.grid.axes.items() if axis.ordered == ordered]:
            parts.append(meaning.format(", ".join(names)))
    return "; ".join(parts)
