"""The likeliest counts of a measured tree's leaves."""

from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayesdp.arrays import Array, Ints
from bayesdp.errors import UnsupportedError
from bayesdp.inference.arguments import checked_seed
from bayesdp.inference.likeliest.laplace import is_piecewise_linear, leaf_counts
from bayesdp.inference.prefixes.measured import MeasuredTree
from bayesdp.inference.prefixes.records import confirmed, point_records, string_records
from bayesdp.release import Release
from bayesdp.synthetic import check_rows


@dataclass(frozen=True, eq=False, repr=False)
class LeafCounts:
    """What `most_likely` gives for a tree: a whole count for each leaf, from left to right."""

    values: Ints
    attrs: dict[str, float]
    _measured: MeasuredTree

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype, copy=copy)

    def to_frame(self) -> pd.DataFrame:
        """The leaves that have records: each one's box, or its prefix and whether that is a whole string."""
        tree, used = self._measured.tree, self.values > 0
        leaves, space, columns = tree.leaves[used], tree.space, dict[str, Any]()
        if space.text:
            columns["prefix"] = tree.strings(leaves, "backslashreplace")
            columns["is_whole"] = ~space.can_open(tree.symbol(leaves), tree.depth(leaves))
        else:
            for name, low, high in zip(space.names, *tree.boxes(leaves), strict=True):
                columns |= {f"{name}_low": low, f"{name}_high": high}
        return pd.DataFrame({**columns, "count": self.values[used]})

    def synthetic(self, seed: int | None = None, *, partial: bool = False) -> pd.DataFrame:
        """A row for each of these records. Points are spread evenly over their leaf, at random."""
        return _records(self._measured, self.values, seed, partial)

    def __repr__(self) -> str:
        used = np.count_nonzero(self.values)
        return f"LeafCounts({self.values.sum():,} records in {used:,} of {len(self.values):,} leaves)"


def likeliest_leaves(release: Release, executor: Executor | None) -> LeafCounts:
    measured = _with_laplace_noise(release)
    counts, log = _solved(measured, executor)
    return LeafCounts(counts, {"log_likelihood": log, "shortfall": 0.0}, measured)


def likeliest_records(
    release: Release, seed: int | None, partial: bool, executor: Executor | None
) -> pd.DataFrame:
    """The likeliest data set keeps the positive noise of empty leaves, so this one is held to the right size.

    Confirmed strings stand clear of the noise, and keep their likeliest counts.
    """
    measured = _with_laplace_noise(release)
    if not measured.tree.space.text:
        return _records(measured, _solved(measured, executor, measured.unbiased_total())[0], seed, partial)
    counts = _solved(measured, executor)[0]
    if partial:
        counts = np.where(
            confirmed(measured), counts, _solved(measured, executor, measured.unbiased_total())[0]
        )
    return _records(measured, counts, seed, partial)


def _with_laplace_noise(release: Release) -> MeasuredTree:
    measured = MeasuredTree.of(release)
    for index, measurement in enumerate(release.measurements):
        if not is_piecewise_linear(measurement):
            raise UnsupportedError(
                f"{release.describe(index)}: on a tree, most_likely takes plain Laplace noise, and not "
                f"{measurement.mechanism}. Use fit, which takes any."
            )
    return measured


def _solved(
    measured: MeasuredTree, executor: Executor | None, total: int | None = None
) -> tuple[Ints, float]:
    release, tree = measured.release, measured.tree
    overlap = tree.space.depth + len(release.measurements)
    parent = tree.parent(np.arange(tree.size))
    return leaf_counts(release, parent, measured.nodes, tree.leaves, np.ones(1), overlap, executor, total)


def _records(measured: MeasuredTree, counts: Ints, seed: int | None, partial: bool) -> pd.DataFrame:
    tree, rng = measured.tree, np.random.default_rng(checked_seed(seed))
    if tree.space.text:
        return string_records(measured, check_rows(counts), partial)
    low, high = (np.repeat(each, check_rows(counts), axis=1) for each in tree.boxes(tree.leaves))
    return point_records(measured, np.minimum(rng.uniform(low, high), np.nextafter(high, low)), partial)
