"""Loops over vectors. Kernels cannot call BLAS, and numpy's expressions allocate and compile slowly."""

from bayesdp.arrays import Floats
from bayesdp.inference.compiled import routine, summing_routine


@summing_routine
def dot(left: Floats, right: Floats) -> float:
    """Over the length of `left`."""
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total


@routine
def fill(target: Floats, value: float) -> None:
    for i in range(len(target)):
        target[i] = value


@routine
def copy(source: Floats, target: Floats) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@routine
def add(source: Floats, weight: float, target: Floats) -> None:
    for i in range(len(target)):
        target[i] += weight * source[i]
