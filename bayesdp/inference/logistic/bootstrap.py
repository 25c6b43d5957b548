"""The feature distribution given enough public rows: their Bayesian bootstrap."""

from dataclasses import replace

import numpy as np

from bayesdp.arrays import Floats
from bayesdp.domain import Labels
from bayesdp.inference.logistic.pilot import Pilot, Problem, first_estimate, settle
from bayesdp.inference.logistic.support import Points, Space

# Public rows beyond these limits would cost much time and memory, and add little.
_MOST_ROWS, _MOST_VALUES = 20_000, 10**7
_ROWS_PER_MOMENT, _LEAST_WEIGHT = 4, 0.1


def _shrinking_weights(values: Floats) -> Floats:
    """Row weights that give the first and second moments their James-Stein estimates.

    Means and variances shrink towards their averages, and covariances towards 0. Each set moves only so far
    as the rows cannot tell it from that, so clear differences and correlations stay as they are.
    """
    rows, size = values.shape
    if size < 3 or rows < _ROWS_PER_MOMENT * size * (size + 3) / 2:
        return np.ones(rows)
    centred, (left, right) = values - values.mean(axis=0), np.triu_indices(size, 1)
    sets = [np.diff(values), np.diff(centred**2), centred[:, left] * centred[:, right]]
    shifts = []
    for moments in sets:
        mean = moments.mean(axis=0)
        surprise = mean @ np.linalg.lstsq(moments.T @ moments, mean * rows**2)[0]
        shifts.append(-mean * (len(mean) - 2) / max(surprise, len(mean) - 2, 1))
    deviations = np.hstack(sets) - np.hstack(sets).mean(axis=0)
    slopes = np.linalg.lstsq(deviations.T @ deviations / rows, np.concatenate(shifts))[0]
    weights = np.maximum(1 + deviations @ slopes, _LEAST_WEIGHT)
    return np.asarray(weights / weights.mean())


def bootstrap(problem: Problem, space: Space, public: Floats, rng: np.random.Generator) -> tuple[Pilot, str]:
    """A pilot, and what it assumes."""
    text = f"the {len(public):,} public rows are a random sample of the same population"
    most = min(_MOST_ROWS, max(_MOST_VALUES // max(problem.evidence.size, 1), 5 * len(problem.whitening)))
    if len(public) > most and len(np.unique(public, axis=0)) > most:
        public, text = rng.choice(public, most, replace=False), f"{text}; {most:,} of them are used"
    numeric = [not isinstance(attribute, Labels) for attribute in space.attributes.values()]
    (support,) = space.completed([Points(public, _shrinking_weights(space.places(public)[:, numeric]))], rng)
    if len(public):
        shares = np.full(len(public), 1 / len(public))
        problem = problem.with_prior(space.regression.root_given(space.design(public), shares))
    pilot = settle(problem, support, first_estimate(problem, support))
    if not problem.evidence.is_smooth.any() or not len(public):
        return pilot, text
    # The rows both estimate the sums and say how one predicts another, which overfits as any regression does.
    # Their worth falls by the ratio of the residual variance within a sample to that beyond it.
    worth = max(1 - pilot.freedom / len(public), 0.25) ** 2
    return settle(problem, replace(support, masses=support.masses * worth), pilot.estimate), text
