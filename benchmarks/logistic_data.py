"""Simulated populations and private training runs, for the logistic benchmarks and tests."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesdp as bd


def names(count):
    return [f"x{i}" for i in range(count)]


def box(count):
    return bd.Domain({**dict.fromkeys(names(count), bd.Continuous(-1, 1)), "y": [0, 1]})


def frame(x, y=None):
    rows = pd.DataFrame(x, columns=names(x.shape[1]))
    return rows if y is None else rows.assign(y=y.astype(int))


def with_constant(x, intercept=True):
    return np.column_stack([x, np.ones(len(x))]) if intercept else x


def labels(x, coefficients, rng):
    return rng.random(len(x)) < expit(with_constant(x, len(coefficients) > x.shape[1]) @ coefficients)


@dataclass
class Skewed:
    """Correlated, off-centre, skewed features in [-1, 1], not of the family that the engine imputes."""

    centre: np.ndarray
    spread: np.ndarray
    correlation: float

    @classmethod
    def random(cls, count, rng):
        return cls(rng.uniform(-0.5, 0.5, count), rng.uniform(0.2, 0.5, count), rng.uniform(0.3, 0.7))

    def draw(self, rows, rng):
        shared, own = (rng.gamma(4, 0.5, (rows, 1)) - 2), rng.standard_normal((rows, len(self.centre)))
        mixed = np.sqrt(self.correlation) * shared + np.sqrt(1 - self.correlation) * own
        return np.clip(self.centre + self.spread * mixed, -1, 1)


@cache
def adult(path):
    """Five features of UCI Adult, as mbi codes it, in [-1, 1]; and whether the income is high."""
    rows = pd.read_csv(path)
    columns = rows[["age", "education-num", "hours-per-week", "capital-gain", "sex"]].to_numpy(float)
    return 2 * columns / [84, 15, 98, 99, 1] - 1, rows["income>50K"].to_numpy()


def gradient(x, y, weights, clip=None):
    terms = (y - expit(x @ weights))[:, None] * x
    return terms.sum(0) if clip is None else (1 / np.maximum(np.linalg.norm(terms, axis=1) / clip, 1)) @ terms


def descend(x, y, noise, steps, rate, rng, *, intercept=True, clip=None, copies=1):
    """Noisy gradient ascent from zero on `copies` of each record: its observations, and its last iterate."""
    count, x = x.shape[1], with_constant(x, intercept)
    weights, observations = np.zeros(x.shape[1]), []
    for _ in range(steps):
        result = noise.simulate(copies * gradient(x, y, weights, clip), rng)
        named = dict(zip(names(count), weights[:count], strict=True))
        query = bd.LogisticGradient("y", named, intercept=weights[-1] if intercept else None, clip=clip)
        observations.append(bd.Observation(query, noise, result=result))
        weights = weights + rate * result / (copies * len(x))
    return observations, weights


def ordinary_fit(x, y, prior_scale):
    """The mode and covariance of the posterior given the records, which is normal if they are many."""
    weights = np.zeros(x.shape[1])
    for _ in range(25):
        chances = expit(x @ weights)
        curvature = (x.T * chances * (1 - chances)) @ x + np.eye(len(weights)) / prior_scale**2
        weights += np.linalg.solve(curvature, (y - chances) @ x - weights / prior_scale**2)
    return weights, np.linalg.inv(curvature)
