"""A release as the kernel reads it."""

import math
from functools import cached_property

import numpy as np
from scipy import sparse

from bayesdp.arrays import Bools, Floats, Ints, ranges_joined
from bayesdp.errors import naming
from bayesdp.inference.counts.cells import Cells
from bayesdp.inference.counts.kernels import density as d
from bayesdp.inference.counts.likelihoods import measured_rows
from bayesdp.inference.counts.rows import Rows, finite_end
from bayesdp.observation import MAX_COUNT
from bayesdp.release import Release

# Noise of less than this many records can cut the tables into parts, as a hard constraint can.
_STIFF = 0.5
# At this heat, a hard row is rarely off by its grain.
_FREEZING = 0.25


class Model:
    """The rows of every observation, and last that of the total. A table here is merged cells, then latents.

    `weight` is the sum of a Dirichlet prior's alphas, or None if the cells are Poisson.
    """

    def __init__(self, release: Release, cells: Cells | None = None, weight: float | None = None) -> None:
        self.release, self.cells = release, cells or Cells(release)
        low, high = self.total_range = release.total_range or (0, math.inf)
        most = min(high, 16 * MAX_COUNT)
        parts = []
        for index, measurement in enumerate(release.measurements):
            with naming(release.describe(index)):
                parts.append(measured_rows(measurement, self.cells.first, release.known_total, most))
        form = d.NORMAL if low == high else d.LIMITS if weight is None else d.TOTAL
        ones = sparse.csr_array(np.ones((1, self.cells.size)))
        parts.append(Rows.of(ones, form, low, high, parameter=weight or 0.0, heated=False))
        self.rows = rows = Rows.join(parts, self.cells.size)
        # The observation that each row is of. The total's is one past the last.
        self.sources = np.repeat(np.arange(len(parts)), [len(part.codes) for part in parts])
        self.matrix, self.size = rows.matrix.tocsc(), rows.matrix.shape[1]
        self.factors = d.Factors(rows.codes, rows.numbers, rows.panels)
        self.forms = rows.codes[:, d.FORM]
        self.low, self.high, self.spread, self.unit = rows.numbers.T[: d.UNIT + 1]
        # The rows whose sum must be from `low` to `high`.
        self.hard: Bools = np.isin(self.forms, (d.NORMAL, d.LIMITS, d.TOTAL)) & (self.spread == 0)

    @cached_property
    def positive(self) -> Bools:
        """The rows with no negative weight."""
        return np.asarray((self.matrix < 0).sum(axis=1) == 0)

    @cached_property
    def weighted(self) -> Bools:
        """The rows whose cells do not all have one weight."""
        rows = self.rows.matrix
        owners = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))
        return np.asarray(np.bincount(owners, rows.data != rows.data[rows.indptr[owners]], rows.shape[0]) > 0)

    @cached_property
    def movable(self) -> Bools:
        """The cells that no hard row holds at 0."""
        return np.asarray((self.hard & self.positive & (self.high <= 1e-9)) @ self.matrix == 0)

    @cached_property
    def heads(self) -> sparse.csr_array:
        """Which rows each row reads, if it has members."""
        first, stop = self.rows.codes[:, d.FIRST_MEMBER], self.rows.codes[:, d.STOP_MEMBER]
        starts = np.append(0, np.cumsum(stop - first))
        members = ranges_joined(first, stop - first)
        return sparse.csr_array((np.ones(len(members)), members, starts), (len(first), len(first)))

    @cached_property
    def row_work(self) -> Floats:
        """The cost of each row to a move, where a NORMAL one's is 1."""
        members = np.diff(self.heads.indptr) * np.where(self.forms == d.FLIP, 40, 4)
        return np.asarray(
            np.where(self.forms == d.NORMAL, 1, np.where(self.forms == d.MEMBER, 2, 4)) + members
        )

    @cached_property
    def measured(self) -> Ints:
        """The rows whose sum a result points to. The prior decides where a suppressed or bounded one lies."""
        codes, narrow = self.rows.codes, self.high - self.low <= 4 * np.maximum(self.spread, self.unit)
        pointed = (codes[:, d.FIRST_MEMBER] + codes[:, d.WINNER])[self.forms >= d.RATIO]
        return np.union1d(
            np.flatnonzero(narrow & (self.forms < d.RATIO) | (self.forms == d.FACTORIAL)), pointed
        )

    @cached_property
    def is_stiff(self) -> bool:
        return bool((self.spread < _STIFF * self.unit).any())

    @cached_property
    def least_heat(self) -> float:
        """Below this, heat all but leaves the posterior as it is."""
        heated = self.unit > 0
        noise = np.maximum(self.spread, _FREEZING * self.rows.grain)
        # Latent counts feel no heat, but cross long distances only by the wide slices that come with it.
        most = math.sqrt(self.rows.latent_means.mean()) if self.size > self.cells.size else math.inf
        return max(float((noise[heated] / self.unit[heated]).min(initial=most)), 1e-6)

    def with_latents(self, tables: Floats) -> Floats:
        """Each row of merged cells, followed by latent counts that it allows."""
        if self.size == self.cells.size:
            return tables
        latents = np.floor(np.minimum(self.rows.latent_means, (self._latent_limits @ tables.T).T))
        return np.ascontiguousarray(np.hstack([tables, latents]))

    @cached_property
    def _latent_limits(self) -> sparse.csr_array:
        """A latent count is at most the sum that some row takes it from."""
        return (self.matrix[:, self.cells.size :] < 0).T @ self.matrix[:, : self.cells.size]

    def rough_total(self) -> float:
        """The most records that any one observation's results seem to call for."""
        sizes = np.abs(finite_end(self.rows.numbers[:, : d.HIGH + 1])) + self.spread
        used = (self.unit > 0) & ~(self.hard & (self.low <= 0)) & (self.forms <= d.LIMITS)
        return float(np.bincount(self.sources[used], sizes[used] / self.unit[used]).max(initial=1))

    def stiffness(self, typical: Floats, heat: float) -> Floats:
        """About how sharply each row's log factor bends near this table: negative if it bends upward."""
        sums, codes, numbers = self.matrix @ typical, self.rows.codes, self.rows.numbers
        ratios = np.flatnonzero(self.forms == d.RATIO)
        excess, scale = codes[ratios, d.FIRST_MEMBER], np.ones(len(sums))
        scale[ratios] = np.maximum(np.abs(sums[excess + 1]), 1)
        sums[ratios] = numbers[ratios, d.PARAMETER] + sums[excess] / scale[ratios]
        inside = np.minimum(sums - self.low, self.high - sums) * scale
        is_point = self.high - self.low <= np.minimum(4 * d.ROUNDING * (1 + np.abs(sums)), 0.5)
        room = np.where(is_point, 0, np.maximum(inside, self.rows.grain))
        noise = np.maximum(self.spread * scale, heat * self.unit)
        with np.errstate(divide="ignore"):
            bends = 1 / (noise**2 + room**2)
        bends[excess], bends[ratios] = bends[ratios], 0
        for head in np.flatnonzero(self.forms > d.RATIO):
            members, winner = slice(*codes[head, d.FIRST_MEMBER : d.STOP_MEMBER + 1]), codes[head, d.WINNER]
            scores = self.release.measurements[self.sources[head]].true_answer(sums[members])
            rivals = 1 / (noise[head] ** 2 + (scores - scores[winner]) ** 2)
            rivals[winner] = 0
            rivals[winner] = rivals.max()
            binding = rivals**2 / (rivals.sum() + 1e-300)  # the closest rivals take most of it
            bends[members] = np.resize(binding, members.stop - members.start)
        factorials = -numbers[:, d.PARAMETER] / (np.abs(sums - numbers[:, d.ORIGIN]) + 1)
        return np.asarray(np.where(self.forms == d.FACTORIAL, factorials, bends))
