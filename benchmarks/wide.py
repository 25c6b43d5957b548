"""Wide tables beside mbi: python -m benchmarks.wide [--adult adult.csv] [TABLE ...]"""

import argparse
import itertools
from pathlib import Path

import numpy as np
import pandas as pd

import bayesdp as bd
from benchmarks import wide_tables
from benchmarks.speed.registry import timed
from benchmarks.wide_tables import chosen_tables, table_of

TABLES = ("health", "marriage", "election", "cities")


def noisy_tables(frame, strongest, sigma, rng):
    scopes = chosen_tables(frame, np.random.default_rng(strongest), strongest)
    return {names: rng.normal(table_of(frame, names), sigma) for names in scopes}


def release_of(frame, ordered, noisy, sigma):
    sizes = frame.max() + 1
    values = {name: range(k) if name in ordered else [f"v{i}" for i in range(k)] for name, k in sizes.items()}
    noise = bd.Gaussian(sigma=sigma)
    observations = [bd.Observation(bd.Histogram(*names), noise, result=y) for names, y in noisy.items()]
    return bd.Release(bd.Domain(values), observations)


def asked_of(frame, noisy):
    """The released tables, and then every other pair."""
    return list(dict.fromkeys([*noisy, *itertools.combinations(frame, 2)]))


def by_bayesdp(frame, ordered, noisy, sigma, asked, draws=4000):
    posterior = bd.fit(release_of(frame, ordered, noisy, sigma), draws=draws, seed=1)
    answers = ((names, posterior.ask(bd.Histogram(*names))) for names in asked)
    return {names: (answer.mean, *answer.interval(0.9)) for names, answer in answers}


def by_mbi(frame, noisy, sigma, asked):
    import jax

    jax.config.update("jax_enable_x64", True)
    import mbi

    measured = [mbi.LinearMeasurement(y.ravel(), names, stddev=sigma) for names, y in noisy.items()]
    domain = mbi.Domain(list(frame), list(frame.max() + 1))
    model = mbi.estimation.MirrorDescent().estimate(domain, measured, iters=2500)
    return {n: np.asarray(model.project(n).datavector(flatten=False)) for n in asked}


def compare(frame, ordered, strongest, sigma, draws):
    noisy = noisy_tables(frame, strongest, sigma, np.random.default_rng([strongest, sigma]))
    asked = asked_of(frame, noisy)
    seconds, ours = timed(lambda: by_bayesdp(frame, ordered, noisy, sigma, asked, draws))
    mbi_seconds, theirs = timed(lambda: by_mbi(frame, noisy, sigma, asked))
    apart = [pair for pair in ours if not any({*pair} <= {*names} for names in noisy)]
    row = {}
    for kind, scopes in {"released": noisy, "unreleased": apart}.items():
        true = {names: table_of(frame, names) for names in scopes}
        error = np.mean([np.abs(ours[names][0] - t).mean() for names, t in true.items()])
        row[kind, "error"] = error
        row[kind, "/ mbi"] = error / np.mean([np.abs(theirs[names] - t).mean() for names, t in true.items()])
        t, _, low, high = np.hstack([np.stack([t, *ours[names]])[:, t > 20] for names, t in true.items()])
        row[kind, "cover"], row[kind, "width"] = np.mean((low <= t) & (t <= high)), np.mean(high - low)
    return row | {("seconds", "ours"): seconds, ("seconds", "mbi"): mbi_seconds}


def chain(attributes, rows=20_000, values=10):
    """Simulated records in which each attribute follows the one before, and a chain of noisy pairs."""
    rng = np.random.default_rng(attributes)
    frame = pd.DataFrame(rng.binomial(3, 0.3, (rows, attributes)).cumsum(axis=1) % values).add_prefix("x")
    frame.iloc[:values, 0] = np.arange(values)
    return frame, {pair: rng.normal(table_of(frame, pair), 10) for pair in itertools.pairwise(frame)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", help=f"some of adult, {', '.join(TABLES)}")
    parser.add_argument("--adult", type=Path, help="adult.csv from mbi's repository")
    parser.add_argument("--draws", type=int, default=4000)
    arguments = parser.parse_args()
    for name in arguments.tables or ["adult"] * bool(arguments.adult) + list(TABLES):
        data = wide_tables.adult(arguments.adult) if name == "adult" else getattr(wide_tables, name)()
        # At the second noise level, mbi has already compiled for the release's shape.
        rows = {
            (name, "strongest" if strongest else "random", sigma): compare(
                *data, strongest, sigma, arguments.draws
            )
            for strongest, sigma in itertools.product((1, 0), (10, 100))
        }
        print(pd.DataFrame(rows).T.to_string(float_format="%.2f"), flush=True)


if __name__ == "__main__":
    main()
