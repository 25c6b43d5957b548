"""A special function, and look-ups in sorted tables."""

import math

import numpy as np

from bayesdp.arrays import Floats
from bayesdp.inference.compiled import routine


@routine
def log_ways(shape: float, count: float) -> float:
    """log Γ(shape + count) - log count!, the Dirichlet-multinomial's weight but for its Γ(shape)."""
    top, bottom = count + shape, count + 1
    if min(top, bottom) < 16:
        return math.lgamma(top) - math.lgamma(bottom)
    # Stirling's series, arranged so that nothing large cancels.
    up, down = 1 / top, 1 / bottom
    series = (up - down) / 12 - (up**3 - down**3) / 360 + (up**5 - down**5) / 1260
    return (shape - 1) * (math.log(top) - 1) + (count + 0.5) * math.log1p((shape - 1) * down) + series


@routine
def last_at_most(values: Floats, first: int, stop: int, target: float) -> int:
    """The last place from `first` at which sorted values are at most `target`, or else `first`."""
    length = stop - first
    while length > 1:
        half = length >> 1
        first += half if values[np.uint64(first + half)] <= target else 0
        length -= half
    return first


@routine
def on_panel(panels: Floats, panel: int, value: float) -> float:
    """A column of `panels` is where one starts, and the coefficients of its quadratic from there."""
    offset = value - panels[0, panel]
    return float(panels[1, panel] + offset * (panels[2, panel] + offset * panels[3, panel]))
