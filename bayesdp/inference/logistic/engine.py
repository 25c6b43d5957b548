"""Chooses an engine, runs its chains over the scenarios, and says what was assumed."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

from bayesdp.arrays import Array, Floats, Ints
from bayesdp.errors import FitWarning, MisfitWarning, PriorConflictWarning
from bayesdp.inference.logistic import records
from bayesdp.inference.logistic.bootstrap import bootstrap
from bayesdp.inference.logistic.collapsed import nuts_chain, tuned_chains
from bayesdp.inference.logistic.evidence import Evidence
from bayesdp.inference.logistic.pilot import Pilot, Problem
from bayesdp.inference.logistic.regression import Regression
from bayesdp.inference.logistic.result import LogisticPosterior, Population
from bayesdp.inference.logistic.scenarios import copula_worth, imputed
from bayesdp.inference.logistic.support import Space
from bayesdp.inference.mcmc import CHAINS, Chain, Run, run_chains, run_nuts
from bayesdp.release import Release

# Below this many records, or ten for each coefficient, sums are too far from normal.
SMALL_N = 200
# The record-level chain is too slow past this many records times entries, and cannot move if the noise's
# variance is less than this share of a record's squared term, added up over the entries.
_MOST_RECORD_WORK, _LEAST_NOISE = 50_000, 0.25
# In sds. Laplace noise goes this far once in a million entries.
_MISFIT = 10.0
_PRIOR_CONFLICT = 4.5
_ADVICE = "Fit again with more draws=, which lets the chains run longer, or with a smaller prior_scale=."
_NORMAL = "the records are summed out, and their sums taken as normal; the noise law is exact"
_METHODS = {
    "nuts": f"compiled NUTS; {_NORMAL}",
    "emcee": f"emcee; {_NORMAL}",
    "records": "compiled record-level MCMC, with no normal approximation; the noise law is exact",
}


class _Rotation(Chain):
    """A chain for each scenario, which take turns to give a draw. The scenario's number ends each draw."""

    def __init__(self, parts: Sequence[Chain], warm_up: int) -> None:
        self.template, self._parts = np.empty(len(parts[0].template) + 1), parts
        self._turn, self._warmed, self._warm_up = 0, 0, warm_up

    def warm_up(self, steps: int) -> int:
        """The parts warm up one after another."""
        turns = np.bincount((self._warmed + np.arange(steps)) // self._warm_up)
        self._warmed += steps
        return sum(part.warm_up(int(count)) for part, count in zip(self._parts, turns, strict=False) if count)

    def advance(self, steps: int, out: Array) -> int:
        count, size, work = len(self._parts), len(self.template) - 1, 0
        if not len(out):
            return self._parts[self._turn].advance(steps, np.empty((0, size)))
        for offset in range(min(count, len(out))):
            index, rows = (self._turn + offset) % count, out[offset::count]
            drawn = np.empty((len(rows), size))
            work += self._parts[index].advance(len(rows) * (steps // len(out)), drawn)
            rows[:, :-1], rows[:, -1] = drawn, index
        self._turn = (self._turn + len(out)) % count
        return work

    def divergences(self) -> Ints:
        """Placed to within one round of turns."""
        return len(self._parts) * np.concatenate([part.divergences() for part in self._parts])

    def slow_down(self) -> None:
        for part in self._parts:
            part.slow_down()


def _within_scenarios(draws: Floats) -> Floats:
    """Each chain's draws a scenario at a time, standardised, so that no poor mixing is hidden."""
    frame = pd.DataFrame(draws[:, :-1])
    groups = frame.groupby(draws[:, -1])
    standard = ((frame - groups.transform("mean")) / groups.transform("std")).fillna(0).to_numpy()
    chain = np.arange(len(draws)) * CHAINS // len(draws)
    return np.asarray(standard[np.lexsort((draws[:, -1], chain))])


def _suits_records(problem: Problem, pilot: Pilot) -> bool:
    evidence, support = problem.evidence, pilot.support
    if (
        not evidence.variance.all()
        or records.greatest_size(problem, pilot) * evidence.size > _MOST_RECORD_WORK
    ):
        return False
    squares = (support.base**2 + (support.base + support.gap) ** 2) @ support.shares / 2
    return bool((squares / evidence.variance).sum() < 1 / _LEAST_NOISE)


def _run(
    method: str,
    problem: Problem,
    scenarios: Sequence[Pilot],
    draws: int,
    rng: np.random.Generator,
    log_prior: Callable[[Floats], float] | None,
) -> Run:
    size, alone, rngs = len(scenarios[0].precision), len(scenarios) == 1, rng.spawn(CHAINS)
    make: Callable[[Problem, Pilot, np.random.Generator], Chain]
    if method == "nuts" and alone:
        chains = tuned_chains(scenarios[0].problem, scenarios[0], rngs)
        run = run_nuts(chains, draws, warm_up=40, refine=None, max_thin=8, advice=_ADVICE)
        return replace(run, draws=np.column_stack([run.draws, np.zeros(len(run.draws))]))
    if method == "nuts":
        make, warm_up, max_thin = nuts_chain, 25, 8
    elif method == "emcee":
        from bayesdp.inference.logistic.walkers import Ensemble

        make, warm_up, max_thin = (
            partial(Ensemble, log_prior=log_prior),
            (40 if alone else 12) * (size + 2),
            16,
        )
    else:
        make, warm_up, max_thin = records.RecordChain, 400 if alone else 200, 64
    rotations = [
        _Rotation([make(pilot.problem, pilot, each) for pilot in scenarios], warm_up) for each in rngs
    ]
    return run_chains(
        rotations,
        draws,
        warm_up=warm_up * len(scenarios),
        watch=_within_scenarios,
        max_thin=max_thin,
        advice=_ADVICE,
    )


def _doubts(
    regression: Regression, evidence: Evidence, scenarios: Sequence[Pilot], draws: Floats | None
) -> list[FitWarning]:
    doubts: list[FitWarning] = []
    misses = np.sqrt(np.median([pilot.misses for pilot in scenarios], axis=0))
    if misses.max(initial=0) > _MISFIT:
        source = next(
            s
            for s, rows in zip(evidence.sources, evidence.slices, strict=True)
            if misses.argmax() < rows.stop
        )
        doubts.append(
            MisfitWarning(
                f"{source.name}, is {misses.max():.0f} sds from what the other results and the model "
                "predict, so the intervals may be wrong. Check its noise, its sign and n, that it is a sum "
                "and not a mean, and that any public rows come from the same population."
            )
        )
    if draws is not None:
        distances = np.abs(regression.whitening @ draws.mean(axis=0))
        if distances.max() > _PRIOR_CONFLICT:
            doubts.append(
                PriorConflictWarning(
                    f"The coefficient of {regression.terms[distances.argmax()]!r} is {distances.max():.1f} "
                    "prior sds from 0, so the prior holds it back. Give a larger prior_scale=."
                )
            )
    return doubts


def prepare(
    release: Release, regression: Regression, public: pd.DataFrame | None
) -> tuple[Problem, list[Pilot], str]:
    """The model, with a pilot for each scenario of the features, and what those assume.

    It does not depend on the seed, so that every seed and every engine has the same target.
    """
    evidence, rng = Evidence(release, regression.label), np.random.default_rng(release.fingerprint)
    space = Space(release, regression, evidence)
    points, labelled = space.read_public(public)
    problem = Problem(
        evidence,
        regression.whitening,
        regression.prior_freedom,
        labelled,
        np.zeros(len(labelled)),
        np.zeros(evidence.size),
    )
    if len(points) < copula_worth(problem) and space.attributes:
        return problem, *imputed(problem, space, points, rng)
    pilot, text = bootstrap(problem, space, points, rng)
    return problem, [pilot], text


def fit(
    release: Release,
    regression: Regression,
    public: pd.DataFrame | None,
    method: str | None,
    log_prior: Callable[[Floats], float] | None,
    draws: int,
    seeds: np.random.SeedSequence,
) -> tuple[LogisticPosterior, list[FitWarning]]:
    problem, scenarios, features_text = prepare(release, regression, public)
    evidence, size, labelled = problem.evidence, len(regression.terms), problem.labelled
    small = bool(scenarios[0].estimate.n < max(SMALL_N, 10 * size))
    method = method or ("records" if small and _suits_records(problem, scenarios[0]) else "nuts")
    if method == "records":
        records.check_suits(problem, records.greatest_size(problem, scenarios[0]))
    rng = np.random.default_rng(seeds)
    run = _run(method, problem, scenarios, draws, rng, log_prior)

    coefficients, (low, high) = np.ascontiguousarray(run.draws[:, :size]), evidence.n_range
    sizes = run.draws[:, -2] if method == "records" else low + (high - low) * expit(run.draws[:, -2])
    doubts = [
        *run.warnings,
        *_doubts(
            regression,
            evidence,
            scenarios,
            None if log_prior or regression.prior_freedom < np.inf else coefficients,
        ),
    ]
    population = Population(
        [pilot.support.features for pilot in scenarios],
        [pilot.estimate.shares * pilot.support.masses.sum() for pilot in scenarios],
        run.draws[:, -1].astype(np.int64),
    )
    rough = ", which is rough for so few records" * (small and method != "records")
    posterior = LogisticPosterior(
        release=release,
        method=f"{_METHODS[method].replace('as normal', 'as normal' + rough)}. Features: {features_text}",
        diagnostics=replace(run.diagnostics, warnings=tuple(map(str, doubts))),
        chains=run.chains,
        _regression=replace(regression, prior_root=np.asarray(np.linalg.inv(scenarios[0].problem.whitening))),
        _prior_text=("your own" if log_prior else regression.prior_text)
        + f"; and {labelled.shape[1]:,} public labelled rows" * bool(labelled.size),
        _has_normal_prior=log_prior is None,
        _coefficients=coefficients,
        _sizes=sizes,
        _population=population,
        _seed=int(rng.integers(2**63)),
    )
    return posterior, doubts
