"""Logistic regression from a noisy descent, and from the curator's own measurements."""

import itertools
from dataclasses import dataclass

import numpy as np

import bayesdp as bd
from benchmarks.calibrate.harness import Scenario, Trial, with_truth
from benchmarks.logistic_data import Skewed, adult, box, descend, frame, labels

DRAWS, STEPS, PRIOR_SCALE = 200, 5, 1.5


def _labels(x, truth, wrong, rng):
    """The control's are the wrong way round."""
    return labels(x, truth, rng) ^ wrong


def _descent_fit(x, y, noise, public, rng, **options):
    observations, last = descend(x, y, noise, STEPS, 3, rng)
    release = bd.Release(box(x.shape[1]), observations, n=len(x))
    return bd.fit_logistic(release, prior_scale=PRIOR_SCALE, public=frame(public), seed=rng, **options), last


@dataclass(frozen=True)
class FromPrior:
    """The records' features are drawn from the public rows' Bayesian bootstrap, as the model has it."""

    n: int
    noise: bd.Laplace | bd.Gaussian
    method: str

    def __call__(self, rng, index, wrong):
        public, truth = Skewed.random(2, rng).draw(300, rng), rng.normal(0, PRIOR_SCALE, 3)
        x = rng.choice(public, self.n, p=rng.dirichlet(np.ones(len(public))))
        y = _labels(x, truth, wrong, rng)
        model, _ = _descent_fit(x, y, self.noise, public, rng, method=self.method, draws=2 * DRAWS)
        values = with_truth(truth, model.coef.draws[::4])
        return Trial(
            {"slope": values[:, 0], "intercept": values[:, -1], "length": np.linalg.norm(values, axis=1)}
        )


@dataclass(frozen=True)
class Descent:
    """Five skewed, correlated features, known only through some public rows."""

    public_rows: int
    epsilons: tuple[float, ...] = (0.1, 0.3, 1, 3)

    def __call__(self, rng, index, wrong):
        features, truth = Skewed.random(5, rng), rng.normal(0, PRIOR_SCALE, 6)
        x, noise = (
            features.draw(16_000, rng),
            bd.Laplace(6 * STEPS / self.epsilons[index % len(self.epsilons)]),
        )
        y, public = _labels(x, truth, wrong, rng), features.draw(self.public_rows, rng)
        model, last = _descent_fit(x, y, noise, public, rng, draws=DRAWS)
        errors = tuple(np.mean((each - truth) ** 2) for each in (model.coef.mean, last))
        return Trial({"": with_truth(truth, model.coef.draws)}, {"RMSE": errors})

    def scenario(self, replications):
        cases = tuple(f"ε = {epsilon:g}" for epsilon in self.epsilons)
        return Scenario(
            f"logistic: descent, {self.public_rows} public rows", self, False, replications, cases
        )


def _narrow(rows, rng):
    """They fill a tenth of their bounds, and are correlated by 0.8."""
    shared = 0.9 * rng.standard_normal((rows, 1)) * rng.choice([-1, 1], 5)
    return np.clip(rng.uniform(-0.7, 0.3, 5) + 0.08 * (shared + 0.44 * rng.standard_normal((rows, 5))), -1, 1)


POPULATIONS = {
    "uniform": lambda rows, rng: rng.uniform(-1, 1, (rows, 5)),
    "skewed": lambda rows, rng: Skewed.random(5, rng).draw(rows, rng),
    "narrow": _narrow,
}
# The sd of a coefficient, for one sd of its feature.
_SIZES = {"small": 0.4, "large": 1.5}


def curator(n, epsilon, populations, replications):
    """With the default prior, and no public rows."""
    cases = list(itertools.product(populations, _SIZES))

    def trial(rng, index, wrong):
        population, size = cases[index % len(cases)]
        x = populations[population](n, rng)
        slopes = rng.normal(0, _SIZES[size], x.shape[1]) / x.std(axis=0)
        truth = np.append(slopes, rng.normal() - slopes @ x.mean(axis=0))
        rows = frame(x, _labels(x, truth, wrong, rng))
        holder = bd.SimulatedCurator(rows, box(x.shape[1]), epsilon, seed=int(rng.integers(2**32)))
        model = holder.logistic_regression("y", epsilon, draws=DRAWS, seed=index)
        return Trial({"": with_truth(truth, model.coef.draws)})

    names = tuple(f"{population} features, {size} effects" for population, size in cases)
    return Scenario(f"logistic: curator, n = {n:,}, ε = {epsilon:g}", trial, False, replications, names)


def scenarios(adult_path=None):
    real = {"Adult's": lambda rows, rng: rng.choice(adult(adult_path)[0], rows)} if adult_path else {}
    return [
        Scenario("logistic: NUTS, Laplace", FromPrior(5000, bd.Laplace(15), "nuts"), True, 100),
        Scenario("logistic: NUTS, Gaussian", FromPrior(5000, bd.Gaussian(20), "nuts"), True, 100),
        Scenario("logistic: records", FromPrior(100, bd.Laplace(2), "records"), True, 100),
        Descent(500).scenario(25),
        Descent(0).scenario(12),
        *(curator(*size, POPULATIONS | real, 4) for size in ((2000, 0.3), (16_000, 0.1), (16_000, 1))),
    ]
