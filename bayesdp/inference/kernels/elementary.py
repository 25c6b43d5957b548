"""exp and log, to 12 digits, in forms that let a loop use vector instructions. Those of `math` do not."""

import math

import numpy as np

from bayesdp.inference.compiled import routine

_LOG_2 = math.log(2)
# Adding this rounds to a whole number, and leaves it in the lowest bits.
_ROUNDER = 1.5 * 2**52 + 1023
_WIDEST = 708.0


@routine
def exp_parts(exponent: float) -> tuple[float, float]:
    """exp(exponent) as power * (1 + rest), where that is a normal number."""
    shifted = exponent * (1 / _LOG_2) + _ROUNDER
    r = exponent - (shifted - _ROUNDER) * _LOG_2
    series = 1 / 120 + r * (1 / 720 + r * (1 / 5040 + r * (1 / 40320 + r * (1 / 362880 + r * (1 / 3628800)))))
    rest = r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * series))))
    return np.int64(np.float64(shifted).view(np.int64) << 52).view(np.float64), rest


@routine
def exp(exponent: float) -> float:
    power, rest = exp_parts(exponent)
    return 0.0 if exponent < -_WIDEST else math.inf if exponent > _WIDEST else power + power * rest


@routine
def log(value: float) -> float:
    """Of a normal, positive, finite number."""
    bits = np.float64(value).view(np.int64)
    power = (bits - 0x3FE6A09E667F3BCD) >> 52  # leaves a factor between the square roots of 1/2 and 2
    factor = np.int64(bits - (power << 52)).view(np.float64)
    ratio = (factor - 1) / (factor + 1)
    z = ratio * ratio
    series = 1 + z * (
        1 / 3 + z * (1 / 5 + z * (1 / 7 + z * (1 / 9 + z * (1 / 11 + z * (1 / 13 + z * (1 / 15))))))
    )
    return float(power * _LOG_2 + 2 * ratio * series)
