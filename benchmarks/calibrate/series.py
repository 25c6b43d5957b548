"""Totals of page views under Wikimedia's rules, which suppress most days. No kind follows the fit's prior."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import bayesdp as bd
from benchmarks.calibrate.harness import Scenario, Trial, with_truth

DRAWS = 200
# The control loses this share of the rows that passed the threshold.
_LOST = 0.7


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


def _eras(dates):
    """Wikimedia's two mechanisms for France, and the days of each."""
    remade = ["2023-06-19", "2023-10-25", *(f"2023-11-{day}" for day in (13, 17, 19, 23, 27))]
    old = (dates < "2023-02-06") | dates.isin(pd.to_datetime(remade))
    return [
        (bd.DiscreteLaplace(30).keep_at_least(450), old & (dates != "2022-10-19")),
        (bd.DiscreteGaussian(18.2271).keep_at_least(90), ~old),
    ]


def _simulated(kind, series, dates, lost, rng):
    """The true and the released views of the series that have a row."""
    while True:
        true = rng.poisson(_rates(kind, series, len(dates), rng))
        released = np.full(true.shape, np.nan)
        for mechanism, days in _eras(dates):
            released[:, days] = mechanism.simulate(true[:, days], rng)
        released[rng.random(true.shape) < lost] = np.nan
        if (seen := ~np.isnan(released).all(axis=1)).any():
            return true[seen], released[seen]


def _stated(released, dates):
    domain = bd.Domain(page=[f"{page:06}" for page in range(len(released))], date=dates)
    observations = [
        bd.Observation(
            bd.Histogram("page", "date"), law, result=released, measured=np.tile(days, (len(released), 1))
        )
        for law, days in _eras(dates)
    ]
    return bd.Release(domain, observations)


def _read(released, dates):
    """The reader must guess that these pages always have enough views worldwide to be measured."""
    page, day = np.nonzero(~np.isnan(released))
    rows = {
        "date": dates[day],
        "country": "FR",
        "page": [f"{n:06}" for n in page],
        "views": released[page, day],
    }
    return bd.read_wikimedia(pd.DataFrame(rows), start=dates[0], end=dates[-1])


@dataclass(frozen=True)
class Views:
    """Each era has half of the days. Only totals that include a suppressed cell are asked."""

    kinds: tuple[str, ...]
    series: int
    days: int
    release: Callable = _stated

    def __call__(self, rng, index, wrong):
        dates = pd.date_range(
            pd.Timestamp("2023-02-06") - pd.Timedelta(days=self.days // 2), periods=self.days
        )
        kind, months = (
            self.kinds[index % len(self.kinds)],
            pd.get_dummies(dates.strftime("%Y-%m")).to_numpy(np.int64),
        )
        true, released = _simulated(kind, self.series, dates, _LOST * wrong, rng)
        posterior = bd.fit(self.release(released, dates), draws=DRAWS, seed=rng)
        drawn = posterior.ask(bd.Histogram("page", bd.col("date").map(lambda day: f"{day:%Y-%m}"))).draws
        totals, hidden = with_truth(true @ months, drawn), np.isnan(released) @ months
        summed = {"series by month": (), "series": -1, "month": -2}
        questions = {name: totals.sum(axes)[:, hidden.sum(axes) > 0] for name, axes in summed.items()}
        errors = [each - true @ months for each in (drawn.mean(axis=0), np.nan_to_num(released) @ months)]
        return Trial(questions, {"monthly error": tuple(np.mean(each.sum(axis=0) ** 2) for each in errors)})

    def scenario(self, name, replications):
        return Scenario(f"series: {name}", self, False, replications, self.kinds)


SCENARIOS = [
    Views(tuple(KINDS[:-2]), 60, 240).scenario("kinds that shaped the prior", 6),
    Views(tuple(KINDS[-2:]), 60, 240).scenario("other kinds", 6),
    Views(("heavy tail",), 1000, 788).scenario("a large release", 2),
    Views(("steady", "weekdays only", "mostly zero"), 60, 240, _read).scenario("read by read_wikimedia", 6),
]
