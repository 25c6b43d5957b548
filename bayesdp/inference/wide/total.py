"""The number of records, which is estimated from the results alone.

Under a prior on many cells, each one's slight pull adds up to many sds of their total. So the tables are
fitted given the total, and each draw moves them with a draw of it.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import log_ndtr, ndtri_exp

from bayesdp.arrays import Floats

_QUANTILES = (np.arange(256) + 0.5) / 256


def truncated(chances: Floats, low: Floats | float, high: Floats | float) -> Floats:
    """Quantiles of a standard normal between two limits, which may be far out in one tail."""
    flip = np.where(np.greater(low, -np.asarray(high)), -1.0, 1.0)
    ends = np.sort([flip * low, flip * high], axis=0)
    chances = np.where(flip > 0, chances, 1 - chances).clip(1e-12, 1 - 1e-12)
    logs = np.logaddexp(log_ndtr(ends[0]) + np.log1p(-chances), log_ndtr(ends[1]) + np.log(chances))
    return np.asarray(flip * ndtri_exp(logs).clip(*ends))


@dataclass(frozen=True)
class Total:
    """A normal law, within limits."""

    centre: float
    sd: float
    low: float = 0.0
    high: float = np.inf

    def quantiles(self, chances: Floats) -> Floats:
        low, high = ((end - self.centre) / self.sd for end in (self.low, self.high))
        return (self.centre + self.sd * truncated(chances, low, high)).clip(self.low, self.high)

    @property
    def mean(self) -> float:
        return float(self.quantiles(_QUANTILES).mean())
