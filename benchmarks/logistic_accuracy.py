"""Test error of logistic regression: python -m benchmarks.logistic_accuracy SECTION... [--adult CSV]"""

import argparse
import warnings
from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np

import bayesdp as bd
from benchmarks.logistic_data import adult, box, descend, frame, labels, ordinary_fit, with_constant

DRAWS, STEPS, PUBLIC_ROWS, TEST_ROWS = 1000, 5, 500, 4000
# Descent's step sizes, and diffprivlib's C.
RATES, STRENGTHS, TUNING_RUNS = 2.0 ** np.arange(-2, 8), 10.0 ** np.arange(-3, 1.5, 0.5), 20


@dataclass(frozen=True)
class Task:
    """`bound` is the L1 norm of a record's features, to which the noise is calibrated."""

    name: str
    size: int
    bound: float
    adult: str | None = None

    def split(self, rng, public_rows):
        """Training features and labels, public features, and test features and labels."""
        x, y = self._rows(self.size + TEST_ROWS + public_rows, rng)
        test, public = slice(self.size, self.size + TEST_ROWS), slice(self.size + TEST_ROWS, None)
        return x[: self.size], y[: self.size], x[public], x[test], y[test]

    def _rows(self, count, rng):
        if self.name == "Adult":
            x, y = adult(self.adult)
            halves = [rng.choice(np.flatnonzero(y == side), -(-count // 2), replace=False) for side in (0, 1)]
            chosen = rng.permutation(np.concatenate(halves))[:count]
            return x[chosen], y[chosen]
        direction = rng.standard_normal(4 if self.name == "SYNTH" else 10)
        direction /= np.linalg.norm(direction)
        if self.name == "SYNTH":
            x = rng.uniform(-1, 1, (count, 4))
            return x, labels(x, 5 * direction, rng)
        x = rng.standard_normal((count, 10))
        x /= np.linalg.norm(x, axis=1, keepdims=True)
        return x, (x @ direction > 0) ^ ((np.abs(x @ direction) < 0.1) & (rng.random(count) < 0.2))

    @property
    def intercept(self):
        return self.name == "Adult"

    def descend(self, x, y, epsilon, rate, rng, steps=STEPS):
        return descend(
            x, y, bd.Laplace(self.bound * steps / epsilon), steps, rate, rng, intercept=self.intercept
        )

    def error(self, x, y, fitted):
        """Of some weights, or of a posterior, in percent."""
        if isinstance(fitted, np.ndarray):
            return 100 * np.mean((with_constant(x, self.intercept) @ fitted > 0) != y)
        return 100 * np.mean(fitted.predict(frame(x)) != y)

    def ordinary(self, x, y):
        return ordinary_fit(with_constant(x, self.intercept), y, 100)[0]


def _last_iterate(task, x, y, epsilon, rate, seed, steps=STEPS):
    return task.descend(x, y, epsilon, rate, np.random.default_rng([1, seed]), steps)[1]


def _diffprivlib(task, x, y, epsilon, strength, seed):
    from diffprivlib.models import LogisticRegression

    # It is told the features' true bound for free.
    bound = 1.0 if task.name == "CM2" else x.shape[1] ** 0.5
    options = {"C": strength, "fit_intercept": task.intercept, "random_state": seed}
    model = LogisticRegression(epsilon=epsilon, data_norm=bound, **options).fit(x, y)
    return np.append(model.coef_, model.intercept_ if task.intercept else [])


@cache
def _tuned(peer, task, epsilon, *others):
    """The peer's setting with the least test error, on runs that are not used again."""
    settings, errors = RATES if peer is _last_iterate else STRENGTHS, []
    for run in range(TUNING_RUNS):
        x, y, _, *test = task.split(np.random.default_rng([0, run]), 0)
        errors.append([task.error(*test, peer(task, x, y, epsilon, each, run, *others)) for each in settings])
    return settings[np.mean(errors, axis=0).argmin()]


def _row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def _report(task, fits, runs, public_rows, *titles):
    """Mean test errors, with the standard error of each one's difference from the first."""
    errors = []
    for run in range(runs):
        x, y, public, *test = task.split(rng := np.random.default_rng([2, run]), public_rows)
        errors.append(
            [task.error(*test, each) for each in (*fits(x, y, public, run, rng), task.ordinary(x, y))]
        )
    errors = np.array(errors)
    means, doubts = errors.mean(axis=0), (errors - errors[:, :1]).std(axis=0) / np.sqrt(runs)
    others = (f"{mean:.2f} ± {doubt:.2f}" for mean, doubt in zip(means[1:-1], doubts[1:-1], strict=True))
    _row(task.name, *titles, f"{means[0]:.2f}", *others, f"{means[-1]:.2f}")


def _after_descent(tasks, epsilons, step_counts, public_rows, runs):
    inference = (f"Inference, {rows} public rows" for rows in public_rows)
    _row("Data", "ε", "Steps", "Step size", "Last iterate", *inference, "Non-private")
    for task, epsilon, steps in product(tasks, epsilons, step_counts):
        rate = _tuned(_last_iterate, task, epsilon, steps)

        def fits(x, y, public, run, rng, task=task, epsilon=epsilon, steps=steps, rate=rate):
            observations, last = task.descend(x, y, epsilon, rate, rng, steps)
            release = bd.Release(box(x.shape[1]), observations, n=len(x))
            options = {"intercept": task.intercept, "draws": DRAWS, "seed": run}
            return last, *(bd.fit_logistic(release, public=frame(public[:m]), **options) for m in public_rows)

        _report(task, fits, runs, max(public_rows), epsilon, steps, f"{rate:g}")


def table(tasks, given):
    _after_descent(tasks, (0.1, 1), [STEPS], (0, PUBLIC_ROWS), given.runs)


def steps(tasks, given):
    _after_descent(tasks, [1], (1, 2, 5, 10, 20), [PUBLIC_ROWS], given.runs)


def public(tasks, given):
    _after_descent(tasks, [1], [STEPS], (0, 10, 30, 100, 500, 2000), given.runs)


def curator(tasks, given):
    """With n public, and replace neighbours, under which a descent's noise doubles."""
    _row("Data", "ε", "Ours", "Descent", *["diffprivlib"] * given.diffprivlib, "Non-private")
    for task, epsilon in product(tasks, (0.1, 1)):

        def fits(x, y, public, run, rng, task=task, epsilon=epsilon):
            rows, domain = frame(x, y), box(x.shape[1])
            holder = bd.SimulatedCurator(rows, domain, epsilon, n=len(x), neighbors="replace", seed=run)
            yield holder.logistic_regression("y", epsilon, intercept=task.intercept, draws=DRAWS, seed=run)
            for peer, own in [(_last_iterate, epsilon / 2), (_diffprivlib, epsilon)][: 1 + given.diffprivlib]:
                yield peer(task, x, y, own, _tuned(peer, task, own), TUNING_RUNS + run)

        _report(task, fits, given.runs, 0, epsilon)


def main():
    sections = {section.__name__: section for section in (table, steps, public, curator)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="+", choices=sections)
    parser.add_argument("--data", nargs="+", default=["SYNTH", "CM2", "Adult"])
    parser.add_argument("--adult", help="adult.csv, from the data folder of github.com/ryan112358/mbi")
    parser.add_argument("--diffprivlib", action="store_true", help="it must be importable")
    parser.add_argument("--runs", type=int, default=50)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    tasks = [Task("SYNTH", 1000, 4), Task("CM2", 17_500, 10**0.5), Task("Adult", 16_000, 6, given.adult)]
    for name in given.sections:
        sections[name]([t for t in tasks if t.name in given.data and (t.name != "Adult" or t.adult)], given)


if __name__ == "__main__":
    main()
