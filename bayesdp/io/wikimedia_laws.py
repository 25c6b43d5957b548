"""Which noise and threshold Wikimedia used for a country on a day. See docs/public-releases.md."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesdp.arrays import Bools, Floats, Ints
from bayesdp.errors import InputError, show
from bayesdp.mechanisms import Additive, DiscreteGaussian, DiscreteLaplace


class Law(NamedTuple):
    noise: Additive
    threshold: int
    # What one reader can add in a day.
    sensitivity: float


def _gaussian(rho: float, threshold: int) -> Law:
    return Law(DiscreteGaussian(math.sqrt(10 / (2 * rho))), threshold, math.sqrt(10))


LAWS = (
    Law(DiscreteLaplace(300), 3500, 300),
    Law(DiscreteLaplace(30), 450, 30),
    _gaussian(1.505e-2, 90),
    _gaussian(6.166e-4, 550),
    _gaussian(1.546e-4, 1000),
)
EARLIEST, HISTORICAL, LOWER, MEDIUM, HIGHER, UNPUBLISHED = range(len(LAWS) + 1)
RISKS = {"lower": LOWER, "medium": MEDIUM, "higher": HIGHER, "unpublished": UNPUBLISHED}

FIRST_DAY, _HISTORICAL_FROM, _CURRENT_FROM, _RISKS_FROM = pd.to_datetime(
    ["2015-07-01", "2017-02-09", "2023-02-06", "2024-02-15"]
)
NO_FILE = pd.to_datetime(["2017-06-26", "2017-07-24", "2020-07-19", "2020-07-20", "2022-10-19"])
# These were lost, and made again with the historical mechanism: seven days, and months of the United States.
_REMADE = pd.to_datetime(["2023-06-19", "2023-10-25", *(f"2023-11-{day}" for day in (13, 17, 19, 23, 27))])
_US_REMADE_TO = pd.Timestamp("2023-09-19")

# A page is measured only on days when it has more views than this worldwide.
_MEASURED_ABOVE = 150
# Where that cuts a series off is judged from its rows under `_LOW`, if it has enough, by this quantile.
_LOW, _ENOUGH, _CUT_OFF = 200, 3, 0.3

_FIRST_PROTECTED = (
    "AE AF AZ BD BH BY CN CU DJ EG ER ET HN IQ IR KP KW KZ LA MM NI OM PK RU RW SA SD SY TH TM TR UZ VE VN YE"
)
# From each date, the countries whose risk changed.
_CHANGES = {
    _RISKS_FROM: {
        MEDIUM: "AE AF AZ BD DJ ET HN IQ KW KZ LA NI OM PK PS SD TJ UZ VE YE",
        HIGHER: "BH BY EG ER RU SA TM TR",
        UNPUBLISHED: "CN CU IR KP MM MO SY VN",
    },
    pd.Timestamp("2024-05-19"): {UNPUBLISHED: "HK"},
    pd.Timestamp("2026-01-26"): {
        LOWER: "KW OM",
        MEDIUM: "BT KH RW",
        HIGHER: "AE AZ DJ NI PK PS SD TJ UZ YE",
        UNPUBLISHED: "AF BY ER RU SA TM VE",
    },
}


def checked_risks(risk: object) -> Mapping[str, str]:
    if not isinstance(risk, Mapping) or not all(level in list(RISKS) for level in risk.values()):
        raise InputError(f"risk is {show(risk)}; give a dict from country codes to one of {list(RISKS)}.")
    return {str(country).upper(): level for country, level in risk.items()}


def laws_of(country: str, days: pd.DatetimeIndex, least: Floats, risk: Mapping[str, str]) -> Ints:
    """Each day's place in `LAWS`, or UNPUBLISHED. `least` is the country's least result, or infinity."""
    laws = np.where(days < _HISTORICAL_FROM, EARLIEST, np.where(days < _CURRENT_FROM, HISTORICAL, LOWER))
    for start, changes in _CHANGES.items():
        for law, countries in changes.items():
            laws[(days >= start) & (country in countries.split())] = law
    if country in risk:
        laws[days >= _RISKS_FROM] = RISKS[risk[country]]
    laws[days.isin(_REMADE)] = HISTORICAL
    if country == "US":
        # Some of those days were not lost. A small result shows it; without one, the wider law is the safer.
        unshown: Bools = least >= LAWS[HISTORICAL].threshold
        laws[(days >= _CURRENT_FROM) & (days <= _US_REMADE_TO) & unshown] = HISTORICAL
    if country in _FIRST_PROTECTED.split() and np.isinf(least[days < _RISKS_FROM]).all():
        laws[days < _RISKS_FROM] = UNPUBLISHED
    return laws


def hidden_below(results: Floats) -> Floats:
    """For each series, about the count under which its page has too few views worldwide to be measured.

    `results` are (series, days) under the lowest threshold, and NaN elsewhere. A page that is read mostly in
    one country has few rows just above that threshold; they begin where the worldwide rule lets them.
    """
    low = pd.DataFrame(results.T).where(lambda counts: counts < _LOW)
    threshold = LAWS[LOWER].threshold
    begin = low.quantile(_CUT_OFF).where(low.count() >= _ENOUGH, threshold).to_numpy()
    # In tens, so that the engine has few distinct results to tabulate.
    return np.asarray(np.clip(np.round(begin, -1), threshold, _MEASURED_ABOVE))
