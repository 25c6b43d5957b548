"""Totals of suppressed page views: python -m benchmarks.files --help."""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import bayesdp as bd
from bayesdp.io.wikimedia import read_wikimedia


def _fading(ages):
    return (ages >= 0) / (1 + np.abs(ages) / 3)


def _rates(kind, series, days, rng):
    """Expected views of each series on each day."""

    def wander(sd, memory, rows=series):
        return lfilter([sd * np.sqrt(1 - memory**2)], [1, -memory], rng.normal(size=(rows, days + 500)))[
            :, 500:
        ]

    def bursts(chance, log_size, rows=series, memory=0.8):
        starts = (rng.random((rows, days)) < chance) * rng.lognormal(log_size, 1, (rows, days))
        return lfilter([1], [1, -memory], starts)

    def levels(log_median, log_sd):
        return rng.lognormal(log_median, log_sd, (series, 1)) * (
            1 + 0.15 * np.sin(np.arange(days) * np.pi / 3.5)
        )

    def drift():
        return np.exp(wander(0.3, 0.97) + wander(0.15, 0))

    return {
        "log-normal levels": lambda: (
            levels(3.5, 1.5) * drift() * (1 + bursts(0.004, 1.5) + bursts(0.004, 1.5, 1))
        ),
        "heavy tail": lambda: 3 * rng.random((series, 1)) ** -1.4 * drift() * (1 + bursts(0.006, 2.5)),
        "quiet, with bursts": lambda: levels(0.5, 1.5) + bursts(0.006, 6),
        "steady": lambda: levels(4.5, 1),
        "wandering": lambda: levels(4, 1) * np.exp(wander(1, 0.98) + wander(0.2, 0)),
        "on and off": lambda: levels(4.5, 1.2) * drift() * np.where(wander(1, 0.99) > 0, 1, 0.03),
        "one outbreak": lambda: (
            levels(2, 1.8) * drift() * (1 + 40 * lfilter([1], [1, -0.95], np.arange(days) == days // 4))
        ),
        "seasons": lambda: levels(3.5, 1.3) * np.exp(np.sin(np.arange(days) / 29) + wander(0.3, 0.5)),
        "mostly zero": lambda: levels(4, 1.5) * (rng.random((series, days)) < 0.15),
        "launched, then fading": lambda: (
            levels(6, 1.5) * _fading(np.arange(days) - rng.integers(days, size=(series, 1)))
        ),
        "weekdays only": lambda: levels(4, 1.5) * drift() * np.where(np.arange(days) % 7 < 5, 1, 0.1),
        "growing": lambda: levels(3, 1.5) * np.exp(np.arange(days) / 100 + wander(0.25, 0.3)),
        "shifts of level": lambda: (
            levels(4, 1.2)
            * np.exp(
                np.cumsum((rng.random((series, days)) < 0.015) * rng.normal(size=(series, days)), axis=1)
            )
        ),
        "one-day spikes": lambda: (
            levels(2.5, 1.2) * np.exp(0.5 * rng.standard_t(2.5, (series, days)).clip(-9, 14))
        ),
        "just under the threshold": lambda: (
            levels(4, 0.3) * np.exp(wander(0.1, 0.9)) * (1 + bursts(0.003, 1))
        ),
    }[kind]().clip(0, 1e7)


# The prior was shaped on all but the last two.
KINDS = [
    *("log-normal levels", "heavy tail", "quiet, with bursts", "steady", "wandering", "on and off"),
    *("one outbreak", "seasons", "mostly zero", "just under the threshold"),
    *("launched, then fading", "weekdays only", "growing", "shifts of level", "one-day spikes"),
]


def _simulated(kind, series, dates, rng):
    """An extract under Wikimedia's rules for France, and the true views of the series that it shows."""
    remade = ["2023-06-19", "2023-10-25", *(f"2023-11-{day}" for day in (13, 17, 19, 23, 27))]
    old = (dates < "2023-02-06") | dates.isin(pd.to_datetime(remade))
    while True:
        true = rng.poisson(_rates(kind, series, len(dates), rng))
        released = np.where(
            old,
            bd.DiscreteLaplace(30).keep_at_least(450).simulate(true, rng),
            bd.DiscreteGaussian(18.2271).keep_at_least(90).simulate(true, rng),
        )
        released[:, dates == "2022-10-19"] = np.nan
        if (seen := ~np.isnan(released).all(axis=1)).any():
            break
    page, day = np.nonzero(~np.isnan(released))
    rows = {
        "date": dates[day],
        "country": "FR",
        "page": [f"{n:06}" for n in page],
        "views": released[page, day],
    }
    return pd.DataFrame(rows), true[seen], released[seen]


def coverage(kind, series, days, repeats, draws=400):
    """How often 90% intervals hold the totals that include a suppressed cell. Each era has half the days."""
    dates, scores = pd.date_range(pd.Timestamp("2023-02-06") - pd.Timedelta(days=days // 2), periods=days), []
    months = pd.get_dummies(dates.strftime("%Y-%m")).to_numpy(np.int64)
    for seed in range(repeats):
        rows, true, released = _simulated(
            kind, series, dates, np.random.default_rng([KINDS.index(kind), seed])
        )
        with warnings.catch_warnings(action="ignore", category=bd.MisfitWarning):
            release = read_wikimedia(rows, start=dates[0], end=dates[-1])
        drawn = bd.fit(release, draws=draws, seed=seed).ask(bd.Histogram("page", "month")).draws
        true, hidden, score = true @ months, np.isnan(released) @ months, {}
        for name, summed in {"series by month": (), "series": -1, "month": -2, "all": (-1, -2)}.items():
            lower, upper = np.quantile(drawn.sum(summed), [0.05, 0.95], axis=0, method="inverted_cdf")
            held = np.ravel((lower <= true.sum(summed)) & (true.sum(summed) <= upper))
            score[name] = pd.Series(held[np.ravel(hidden.sum(summed) > 0)]).mean()
            if name == "month":
                width = (upper - lower).sum() / true.sum()
        score |= {"month width": width, "bias": drawn.mean(axis=0).sum() / true.sum() - 1}
        scores.append(score | {"zero-fill bias": np.nansum(released) / true.sum() - 1})
    return pd.DataFrame(scores).mean()


def wikimedia(path):
    start = time.process_time()
    release = read_wikimedia(path)
    read = time.process_time()
    posterior = bd.fit(release, seed=1)
    fitted = time.process_time()
    months = posterior.ask(bd.Histogram("month"))
    asked = time.process_time()
    print(f"CPU seconds: read {read - start:.1f}, fit {fitted - read:.1f}, ask {asked - fitted:.1f}")
    print(release, months, sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    jobs = parser.add_subparsers(dest="job", required=True)
    simulation = jobs.add_parser("suppression", help="coverage on simulated page views")
    for name, default in {"--series": 60, "--days": 240, "--repeats": 10}.items():
        simulation.add_argument(name, type=int, default=default)
    jobs.add_parser("wikimedia", help="monthly totals of a real extract").add_argument("path")
    given = parser.parse_args()
    if given.job == "suppression":
        table = pd.DataFrame(
            {kind: coverage(kind, given.series, given.days, given.repeats) for kind in KINDS}
        )
        print(table.assign(mean=table.mean(axis=1)).T.round(2).to_string())
    else:
        wikimedia(given.path)


if __name__ == "__main__":
    main()
