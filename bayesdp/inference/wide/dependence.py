"""The dependence that no table measured.

Each record has a hidden trait in the plane. In each draw, each attribute leans on a random direction of it,
by a random amount. Within every group whose counts the tables fix, records are queued by a noisy score of
that trait, and the attribute's values are dealt to them in a random order of their own. So the measured
tables stay as they were drawn, and any other two attributes become related, either way.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from bayesdp.arrays import Floats, Ints
from bayesdp.inference.wide.kernels.dealing import Traits
from bayesdp.inference.wide.regions import Regions

# The queues' loadings on the trait, as log odds of the share of a score's variance that it explains.
_LOG_ODDS = np.linspace(-4, 3.5, 16)
_FEWEST_DIRECTIONS, _ANGLE_SD = 16, 0.55
# An attribute's log odds are typically this. They rise if all measured pairs are weak, since a real table's
# strong pairs are then among the others; and with the log of its own measured dependence, beside the rest's.
_TYPICAL, _TYPICAL_DEPENDENCE, _OF_WEAK, _OF_OWN = 0.9, 0.25, 1.0, 0.3
_SHARED_SD, _OWN_SD = 1.2, 0.7
# Along an ordered attribute, values are dealt by a trend and a random walk, with some jitter.
_TREND, _JITTER, _RARITY = 1.5, 0.35, 0.3
# Uncut, a common or middling value would always go to middling records. Cut, an order is not monotone.
_CUT_LABELS, _CUT_ORDERED = 0.55, 0.6
# Within a clique, three attributes interact by this much of what two do.
_TWIST = 0.45


def measured_dependence(regions: Regions, cells: Floats) -> Floats:
    """Each attribute's typical correlation with those that it was measured with; NaN if there are none."""
    logs: dict[tuple[int, int], float] = {}
    for scope in regions.tables:
        table = regions.table(cells, scope)
        for pair in combinations(range(len(scope)), 2):
            joint = table.sum(tuple(set(range(len(scope))) - set(pair))) + 1e-12
            joint /= joint.sum()
            apart = np.outer(joint.sum(axis=1), joint.sum(axis=0))
            # Linfoot's measure, which is the correlation itself for a normal pair.
            information = (joint * np.log(joint / apart)).sum()
            logs[scope[pair[0]], scope[pair[1]]] = np.log(0.05**2 - np.expm1(-2 * information)) / 2
    members, values = np.array(list(logs), np.int64).reshape(-1), np.repeat(list(logs.values()), 2)
    with np.errstate(invalid="ignore"):
        count = len(regions.sizes)
        return np.asarray(np.exp(np.bincount(members, values, count) / np.bincount(members, minlength=count)))


class Column(NamedTuple):
    """`measured` is as `measured_dependence` gives it. `places` are its levels', if they are ordered."""

    measured: float
    shares: Floats
    places: Floats | None


class Dependence:
    """Each of the `queues` has the `shape` (hands, rows)."""

    def __init__(self, columns: Sequence[Column], shape: tuple[int, int], rng: np.random.Generator) -> None:
        self._columns = columns
        self._cut_shares = np.array(
            [_CUT_LABELS if column.places is None else _CUT_ORDERED for column in columns]
        )
        unusual = np.log([column.measured / _TYPICAL_DEPENDENCE for column in columns])
        known = ~np.isnan(unusual)
        shared = unusual[known].sum() / (known.sum() + 1)
        self._centres = _TYPICAL + _OF_WEAK * max(-shared, 0) + _OF_OWN * np.where(known, unusual - shared, 0)
        # No two attributes of a draw may share a queue, which would tie them together.
        self._directions = max(_FEWEST_DIRECTIONS, len(columns))
        odds = np.exp(_LOG_ODDS).repeat(self._directions)[:, None]
        angles = rng.normal(0, _ANGLE_SD, odds.shape)
        leanings = odds**0.5 * np.hstack([np.cos(angles), np.sin(angles)])
        self._loadings = leanings / (1 + odds) ** 0.5
        traits, firsts = rng.standard_normal((*shape, 2), np.float32), shape[1] * np.arange(shape[0])[:, None]
        self.queues: NDArray[np.uint16] = np.empty((len(odds), *shape), np.uint16)
        for queue, leaning in zip(self.queues, leanings.astype(np.float32), strict=True):
            queue[:] = np.argsort(traits @ leaning + rng.standard_normal(shape, np.float32)) + firsts

    def draw(self, draws: int, rng: np.random.Generator) -> list[Traits]:
        steps = len(self._columns)
        odds = self._centres + rng.normal(0, _SHARED_SD, (draws, 1)) + rng.normal(0, _OWN_SD, (draws, steps))
        strengths = np.abs(odds[..., None] - _LOG_ODDS).argmin(axis=-1)
        queues = strengths * self._directions + rng.random((draws, self._directions)).argsort()[:, :steps]
        loadings = self._loadings[queues]
        twists = rng.normal(0, _TWIST, (draws, steps)) * (loadings**2).sum(axis=-1)
        cuts = rng.random((draws, steps)) * (rng.random((draws, steps)) < self._cut_shares)
        ranks, scores = zip(
            *(_ranked(*each, rng) for each in zip(self._columns, cuts.T, strict=True)), strict=True
        )
        return list(map(Traits, queues, loadings, twists, cuts, np.hstack(ranks), np.hstack(scores)))


def _ranked(column: Column, cuts: Floats, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """Orders of its levels, and each level's normal score in them."""
    shape = draws, _ = len(cuts), len(column.shares)
    # A rare value is the more likely to be had by unusual records.
    values = rng.standard_normal(shape) * (column.shares / column.shares.mean() + 0.05) ** -_RARITY
    if column.places is not None:
        values *= rng.normal(0, _JITTER, (draws, 1))
        values += rng.normal(0, _TREND, (draws, 1)) * column.places + walks(column.places, draws, rng)
    ranks, scores = values.argsort(), np.empty(shape)
    shares = column.shares[ranks] / column.shares.sum()
    np.put_along_axis(
        scores, ranks, ndtri(((shares.cumsum(axis=1) - shares / 2 - cuts[:, None]) % 1).clip(0.01, 0.99)), 1
    )
    return ranks, scores


def walks(places: Floats, draws: int, rng: np.random.Generator) -> Floats:
    """Random walks with unit variance over the distance 1, at these places."""
    order, found = np.argsort(places), np.empty((draws, len(places)))
    found[:, order] = (rng.standard_normal(found.shape) * np.diff(places[order], prepend=0) ** 0.5).cumsum(
        axis=1
    )
    return found
