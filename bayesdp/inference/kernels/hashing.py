"""Random numbers that are looked up by name, so that they do not depend on the order of the work."""

import numpy as np

from bayesdp.inference.compiled import routine

# SplitMix64 scrambles a counter that goes up in steps of this size.
GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@routine
def scrambled(bits: np.uint64) -> np.uint64:
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@routine
def share(bits: np.uint64) -> float:
    """Random bits as a number from 0 to below 1."""
    return float(np.int64(bits >> np.uint64(11))) * 2.0**-53


@routine
def mixed(key: int, name: int) -> int:
    """A new key."""
    bits = np.uint64(key) + (np.uint64(name) + np.uint64(1)) * GOLDEN
    return np.int64(scrambled(bits))  # type: ignore[return-value]


@routine
def uniform(key: int, name: int) -> float:
    """From 0 to below 1."""
    return (mixed(key, name) & (2**53 - 1)) / 2.0**53
