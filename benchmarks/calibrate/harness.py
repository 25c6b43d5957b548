"""Runs a scenario and its negative control, and judges both."""

import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy import stats

import bayesdp as bd
from bayesdp.mechanisms import Additive, Selection

MASS, LEAST_COVERAGE = 0.9, 0.85
# A correct engine has a p-value below this, in any scenario, in fewer than one run in 400.
LEAST_P = 1e-5
# A control is tried this many times at once, until it is caught.
_CONTROL_BATCH = 2
# The most tries, where ranks are tested and where coverage is.
_MOST_CONTROLS = {True: 120, False: 24}


@dataclass(frozen=True)
class Trial:
    """One data set, released and fitted."""

    # For each question, the truth and then the draws, along the first axis.
    questions: dict[str, np.ndarray]
    # Pairs of our mean squared error, or squared width, and the raw release's.
    versus: dict[str, tuple[float, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Scenario:
    """`trial(rng, index, wrong)` makes one replication; if `wrong`, not in the way that the fit is told.

    If the truth is drawn `from_prior`, its rank among the draws must be uniform. Otherwise the intervals
    must cover. Replication `index` belongs to the case `index % len(cases)`.
    """

    name: str
    trial: Callable[[np.random.Generator, int, bool], Trial]
    from_prior: bool
    # The default number of replications of each case.
    replications: int
    cases: tuple[str, ...] = ("",)


def with_truth(truth, draws):
    return np.concatenate([np.asarray(truth, dtype=float)[None], draws])


def noisier(mechanism):
    """The mechanism that a control uses in place of the stated one."""
    if isinstance(mechanism, Selection):
        return replace(mechanism, scale=6 * mechanism.scale)
    if isinstance(mechanism, bd.RandomizedResponse):
        return replace(mechanism, p=0.8 * mechanism.p)
    if isinstance(mechanism, bd.Subsample):
        return replace(mechanism, votes=mechanism.votes // 2)
    assert isinstance(mechanism, Additive)
    name = mechanism.noise_field
    return replace(mechanism, **{name: 3 * mechanism.noise}) if name else mechanism


def uniformity(ranks):
    """A p-value that is sensitive to a shift, to a wrong width, and to any other departure."""
    scores = stats.norm.ppf(ranks)
    shift = 2 * stats.norm.sf(abs(scores.sum()) / np.sqrt(len(scores)))
    squares = stats.chi2(len(scores))
    width = 2 * min(squares.cdf(scores @ scores), squares.sf(scores @ scores))
    return float(min(3 * min(shift, width, stats.kstest(ranks, "uniform").pvalue), 1))


def _rank(values, rng):
    """Spread over (0, 1), with ties broken at random."""
    return ((values < values[0]).sum() + rng.random() * (values == values[0]).sum()) / len(values)


def _share_covered(values):
    low, high = np.quantile(values[1:], [(1 - MASS) / 2, (1 + MASS) / 2], axis=0, method="inverted_cdf")
    return np.mean((low <= values[0]) & (values[0] <= high)) if values[0].size else np.nan


def _replicate(scenario, index, wrong, seed):
    """Each question's rank or coverage, and the comparisons with the raw release."""
    rng = np.random.default_rng([seed, zlib.crc32(scenario.name.encode()), index])
    with warnings.catch_warnings(action="ignore", category=bd.FitWarning):
        trial = scenario.trial(rng, index, wrong)
    scores = {
        name: _rank(values, rng) if scenario.from_prior else _share_covered(values)
        for name, values in trial.questions.items()
    }
    return scores, trial.versus


@dataclass(frozen=True)
class Outcome:
    scenario: Scenario
    # A row for each replication and a column for each question.
    scores: pd.DataFrame
    versus: list[dict[str, tuple[float, float]]]

    @property
    def covered(self):
        return 1.0 * ((self.scores - 0.5).abs() < MASS / 2) if self.scenario.from_prior else self.scores

    @property
    def coverage(self):
        """The mean over the questions, and its standard error."""
        each = self.covered.mean(axis=1)
        return each.mean(), each.sem()

    @property
    def p_value(self):
        """Of the question that fares worst: that its ranks are uniform, or that it covers often enough."""
        if self.scenario.from_prior:
            return self.scores.apply(uniformity, raw=True).min()
        # A few replications may agree by chance, so their spread is taken as at least a tenth.
        errors = self.scores.std().fillna(0.5).clip(lower=0.1) / np.sqrt(self.scores.count())
        return stats.norm.cdf(((self.scores.mean() - LEAST_COVERAGE) / errors).min())

    @property
    def fails(self):
        return bool(self.p_value < LEAST_P)

    def _by_case(self, frame):
        return frame.groupby(np.resize(self.scenario.cases, len(frame)), sort=False).mean()

    @property
    def by_case(self):
        return self._by_case(self.covered)

    @property
    def ratios(self):
        """Ours over the raw release's, averaged geometrically over the cases."""
        ours, raw = (self._by_case(pd.DataFrame(self.versus).map(lambda pair, i=i: pair[i])) for i in (0, 1))
        return np.exp(np.log(ours / raw).mean() / 2)


def _outcome(scenario, found):
    return Outcome(scenario, pd.DataFrame([scores for scores, _ in found]), [versus for _, versus in found])


def run(scenario, replications=None, seed=0):
    count = (replications or scenario.replications) * len(scenario.cases)
    return _outcome(scenario, [_replicate(scenario, index, False, seed) for index in range(count)])


def catch_control(scenario, seed=0):
    """How many replications it took for the negative control to fail, or None if it never did."""
    found = []
    while len(found) < _MOST_CONTROLS[scenario.from_prior]:
        found += [_replicate(scenario, len(found) + step, True, seed) for step in range(_CONTROL_BATCH)]
        if _outcome(scenario, found).fails:
            return len(found)
    return None
