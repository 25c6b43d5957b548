"""The prior on how large each interaction is. A term is a set of axes, written as a bit mask."""

import numpy as np
from scipy import sparse

from bayesdp.arrays import Bools, Floats, Ints

# The typical sd of main effects, of two-way interactions, and of each further order over the one before.
MAIN, PAIR, DECAY = 1.5, 0.4, 0.45
# The sds of log scales: of a main effect, and of one interaction, about what its parts suggest.
_OWN_MAIN, _OWN_PAIR, _OWN_HIGHER = 0.6, 0.5, 0.3
# The sds that all pairs share, that each higher order shares, and that an attribute's pairs share.
_ALL_PAIRS, _ALL_HIGHER, _ATTRIBUTE = 0.5, 0.3, 0.35
# An interaction inherits this much of how unusual its parts are.
_HEREDITY = 0.6
# Along an ordered attribute the i-th wave has sd 1 / i, as in a random walk, times i to a power of this sd.
_ROUGHNESS = 0.4
# Only counts can show roughness. Left as free without them, it would at times put all records in one bin.
_UNSEEN_ROUGHNESS = 0.2
# Real tables have spikes and gaps. Against Laplace noise, a normal prior would put those down to the noise.
_HEAVY_TAILS, _NORMAL_TAILS = 4.0, 1e6


def typical_scales(orders: int, fixed: Floats | None) -> Floats:
    """The sd of effects of each order, from the first."""
    typical = np.append(MAIN, PAIR * DECAY ** np.arange(orders)) if fixed is None else fixed
    return typical[np.minimum(np.arange(orders + 1), len(typical) - 1)]


class Scales:
    """Hyperparameters h = parents @ h + sds * normals. They stand in blocks, parents before children.

    There is one for each order, attribute, attribute's own roughness, its interactions' roughness, and term.
    With `fixed` scales by order, all are zero.
    """

    def __init__(self, axes: int, fixed: Floats | None, counted: Bools | bool = True) -> None:
        self.axes, self.first_term = axes, 4 * axes
        self.freedom = _HEAVY_TAILS if fixed is None else _NORMAL_TAILS
        terms = np.arange(2**axes)
        self.orders: Ints = np.bitwise_count(terms).astype(np.int64)
        self.log_typical: Floats = np.log(typical_scales(axes, fixed)[np.maximum(self.orders - 1, 0)])
        own = np.array([0, _OWN_MAIN, _OWN_PAIR, _OWN_HIGHER])[np.minimum(self.orders, 3)]
        shared = np.where(np.arange(axes) == 1, _ALL_PAIRS, _ALL_HIGHER)
        rough = np.full(axes, np.where(counted, _ROUGHNESS, _UNSEEN_ROUGHNESS))
        sds = np.concatenate([shared, np.full(axes, _ATTRIBUTE), rough, rough, own])
        self.sds: Floats = sds * (fixed is None)
        joint = terms[self.orders > 1]
        links = [(joint, self.orders[joint] - 1, np.ones(len(joint)))]
        for axis in range(axes):
            having = joint[joint >> axis & 1 > 0]
            pair, part = self.orders[having] == 2, self.first_term + (having ^ 1 << axis)
            weights = np.where(pair, 1, _HEREDITY / self.orders[having])
            links.append((having, np.where(pair, axes + axis, part), weights))
        children, parents, weights = map(np.concatenate, zip(*links, strict=True))
        self.parents = sparse.csr_array((weights, (self.first_term + children, parents)), (len(sds),) * 2)

    def roughness(self, axis: int, *, interacting: bool | Bools) -> Ints:
        return np.asarray((2 + interacting) * self.axes + axis)

    def with_ancestors(self, used: Ints) -> Ints:
        """Those of these hyperparameters that vary, and all that they depend on."""
        while len(wider := np.union1d(used, self.parents[used].indices)) > len(used):
            used = wider
        return used[self.sds[used] > 0]

    def innovations(self, free: Ints) -> sparse.csr_array:
        """The matrix that turns these hyperparameters into independent standard normals."""
        differences = sparse.eye_array(len(free)) - self.parents[free][:, free]
        return sparse.csr_array(sparse.diags_array(1 / self.sds[free]) @ differences)

    def completed(self, free: Ints, values: Floats, rng: np.random.Generator) -> Floats:
        """All hyperparameters, a column for each draw, given the `values` of the `free` ones."""
        fresh = self.sds[:, None] * rng.standard_normal((len(self.sds), values.shape[1]))
        drawn = fresh.copy()
        for _ in range(self.axes):
            drawn[free] = values
            drawn = self.parents @ drawn + fresh
        drawn[free] = values
        return np.asarray(drawn)
