"""What the kernels know of how boxes lean."""

from typing import NamedTuple

from bayesdp.arrays import Floats, Ints


class Leaning(NamedTuple):
    """A side is stretch 1, and s has the halves 2s and 2s + 1. On stretch 0, records lie evenly."""

    # (axes, leaves): each leaf's lean by its neighbours, and its stretch.
    slopes: Floats
    stretches: Ints
    # In order, stretch * axes + axis for those that have an opened box; and (2, keys), their effects' means
    # and standard deviations.
    keys: Ints
    effects: Floats
    # (axes, depths): the standard deviation of any other stretch's effect. The last depth serves all below.
    roughness: Floats
