"""Do a library's real draws follow a likelihood?

The libraries take no seed, so a right likelihood fails with chance about `LEVEL`, one in a million. Each
negative control is far enough off that it passes by chance more rarely than that.
"""

from collections import Counter

import numpy as np
import pandas as pd
from scipy import stats

import bayesdp as bd

LEVEL = 1e-6
DRAWS = 4000


def _p_value(seen, chances, total):
    seen, expected = np.array(seen), total * np.array(chances)
    common = expected >= 20
    seen, expected = (np.append(each[common], total - each[common].sum()) for each in (seen, expected))
    if expected[-1] < -1e-3 * total:
        return 0.0
    if expected[-1] < 20:  # too rare a class for the chi-square law, so judge it alone and then pool it
        if stats.poisson.sf(seen[-1] - 1, max(expected[-1], 1e-4 * total)) < LEVEL / 10:
            return 0.0
        seen, expected = (np.append(each[:-2], each[-2:].sum()) for each in (seen, expected))
    return stats.chi2.sf(((seen - expected) ** 2 / expected).sum(), len(seen) - 1)


def p_value(draws, likelihood):
    """`likelihood(result)` is a chance for a result that comes more than once, and else a density."""
    tally = Counter(None if pd.isna(draw) else draw for draw in draws)
    continuous = len(tally) > len(draws) / 5
    atoms = [value for value, times in tally.items() if times > 5 or not continuous]
    seen = [tally[atom] for atom in atoms]
    chances = [likelihood(np.nan if atom is None else atom) for atom in atoms]
    if continuous:
        rest = np.array([value for value in tally if value not in atoms])
        edges = np.linspace(*np.quantile(rest, [0.01, 0.99]), 13)
        middles = edges[0] + (np.arange(120) + 0.5) * (step := (edges[-1] - edges[0]) / 120)
        seen += list(np.histogram(rest, edges)[0])
        chances += list(np.reshape([likelihood(middle) for middle in middles], (12, 10)).sum(axis=1) * step)
    return _p_value(seen, chances, len(draws))


def likelihood_of(observe, domain, counts, n=None):
    return lambda result: np.exp(bd.Release(domain, observe(result), n).log_likelihood(counts))


def fits(draws, law, true):
    """Whether the draws are those of a count of `true` under the mechanism `law`."""

    def likelihood(result):
        return np.exp(bd.Observation(bd.Count(), law, result=result).log_likelihood(true))

    return p_value(list(draws), likelihood) > LEVEL


def check(draws, observe, control, domain, counts, n=None):
    """`observe(result)` must fit the draws, and its observation under the mechanism `control` must not."""

    def wrong(result):
        right = observe(result)
        return bd.Observation(right.query, control, result=right.result)

    draws = list(draws)
    assert p_value(draws, likelihood_of(observe, domain, counts, n)) > LEVEL
    assert p_value(draws, likelihood_of(wrong, domain, counts, n)) < LEVEL
