"""Expectation propagation between each cell's exact posterior and a normal posterior of them all."""

from functools import reduce

import numpy as np
from scipy import sparse

from bayesdp.arrays import Floats
from bayesdp.inference.wide.evidence import EXACT, Evidence, Sums
from bayesdp.inference.wide.normal import Normal
from bayesdp.inference.wide.regions import Regions
from bayesdp.inference.wide.scales import Scales
from bayesdp.inference.wide.sites import SiteMaker
from bayesdp.inference.wide.terms import Terms

_FIRST_ROUNDS, _FEWEST_ROUNDS, _LEARNING_ROUNDS, _LAST_ROUNDS, _PROBES = 2, 9, 14, 12, 16
# The root mean square of a round's moves, in posterior sds, at which it has settled, and has not.
_SETTLED, _UNSETTLED = 0.07, 0.4
_DAMPING, _LONGEST_STEP = 0.7, 1.5
# The relative sd of the part of a total that no result gives.
_GUESSED = 0.6


def _rough_shares(regions: Regions, evidence: Evidence) -> tuple[float, list[Floats]]:
    """The total and each attribute's shares, from the tables' sums."""
    noise = np.minimum(evidence.noise, 1e30) * regions.possible + EXACT
    precisions, pulls = 1 / noise, evidence.centres / noise
    for region in regions.tables.values():
        variances = 1 / precisions[region.cells]
        for child in region.children:
            places, own = region.places_in(child), regions.tables[child].cells
            spread = np.bincount(places, variances)
            precisions[own] += 1 / spread
            pulls[own] += np.bincount(places, pulls[region.cells] * variances) / spread
    counts = np.maximum(pulls / precisions, 0) + np.where(precisions > 1e-20, precisions**-0.5 / 8, 0)
    total = max(counts[-1] if precisions[-1] > 1e-20 else evidence.total_guess, 1)
    total = total if evidence.total is None else max(evidence.total.mean, 1)
    shares = []
    for each in range(len(regions.sizes)):
        seen, unseen = regions.table(counts, (each,)), regions.table(precisions, (each,)) <= 1e-20
        shares.append(seen + 0.1 + unseen * max(total - seen.sum(), total / 100) / max(unseen.sum(), 1))
    return total, [each / each.sum() for each in shares]


def propagated(regions: Regions, fixed: Floats | None) -> "Propagation":
    """Where results are very precise, the exact cells can swing without end, and normal ones lose little."""
    found = Propagation(regions, fixed)
    return found if found.settled or not (plain := Propagation(regions, fixed, rough=True)).settled else plain


class Propagation:
    """`normal` is the posterior, `cells` its mean, and `settled` says whether that stopped moving.

    With `rough`, every result and prior is taken as normal, and no scale is learned.
    """

    def __init__(self, regions: Regions, fixed: Floats | None, *, rough: bool = False) -> None:
        self.rough = rough
        self.regions, self.evidence = regions, Evidence(regions)
        total, shares = _rough_shares(regions, self.evidence)
        terms = Terms(regions, shares, fixed)
        self._design, self._scales = terms.design, Scales(regions, terms, learned=fixed is None)
        independent = (
            reduce(np.multiply.outer, [shares[each] for each in scope], np.array(total)).reshape(-1)
            for scope in regions.tables
        )
        self.cells: Floats = np.concatenate(list(independent)) * regions.possible
        self._log_means = np.log(self.cells + 1e-12)
        self._coefficients, self._tilts = np.zeros(terms.design.shape[1]), np.zeros(regions.size)
        self.rounds, self._damping, self._learning = 0, _DAMPING, True
        while (self._round() > _SETTLED or self.rounds < _FEWEST_ROUNDS) and self.rounds < _LEARNING_ROUNDS:
            pass
        if self.evidence.total is None:
            self.evidence.fix_total(*self._guessed_total())
            self._round()
        learned = self.cells
        self._learning = False
        self._scales.loosen()
        for last in range(_LAST_ROUNDS):
            if (moved := self._round()) < _SETTLED and last:
                break
            self._damping *= 0.9  # shorter steps settle the cells that would swing between two values
        self.settled = moved < _UNSETTLED
        # What all cells owe to the scales together, which in a sum of many outweighs their own errors.
        self.sensitivity: Floats = self.cells - learned

    def _guessed_total(self) -> tuple[float, float]:
        """The centre and sd of a total that no table gives. The prior pulls its unknown part down."""
        tables = [self.regions.tables[home].cells for home in self.regions.homes or [()]]
        unknown = ~self.evidence.is_plain & self.regions.possible
        guessed, share = min((self.cells[own].clip(0) @ unknown[own], unknown[own].mean()) for own in tables)
        sd = float(np.hypot((1 + share) * self._variances[-1] ** 0.5, _GUESSED * guessed)) + 1e-3
        return self.cells[-1] + min(1.5 * share, 0.8) * sd, sd

    def _round(self) -> float:
        """Returns how far the cells moved, as if with no damping but the first."""
        self.rounds += 1
        regions, before, rough = self.regions, self.cells, self.rough or self.rounds <= _FIRST_ROUNDS
        own, agreed = (
            self.evidence.sums(before.clip(0), pressing=self.rounds > _FIRST_ROUNDS),
            np.zeros(regions.links.shape[0]),
        )
        rows = sparse.vstack([regions.links, own.rows], format="csr")
        sums = Sums(rows, np.append(agreed, own.targets), np.append(agreed, own.variances))
        maker, normals = (
            SiteMaker(regions, self.evidence, self._scales, self._log_means, own),
            self._scales.normals,
        )
        sites = maker.rough(before) if rough else maker.matched(before, self._tilts, self._damping)
        # A count cannot fall below zero, so a cell that is pushed down resists more than its results say.
        drag = (-maker.by_mean).clip(0)
        held = sites._replace(pulls=sites.pulls + drag * self._log_means, precisions=sites.precisions + drag)
        self.normal = Normal(self._design, normals, sites, sums)
        found = (self.normal if rough else Normal(self._design, normals, held, sums)).mean(self._coefficients)
        step = (found.log_means - self._log_means).clip(-_LONGEST_STEP, _LONGEST_STEP)
        step *= 1 if self.rounds <= 2 * _FIRST_ROUNDS else self._damping
        self._log_means = (self._log_means + step).clip(-30, 36)
        self.cells, self._coefficients, self._tilts = found.cells, found.coefficients, found.tilts
        if self._learning:
            probes, noise = self.normal.deviations(_PROBES, np.random.default_rng(0))
            self._variances = (probes.cells**2).mean(axis=1)
            if self._scales.learned and not rough:
                self._scales.learn(found, probes, noise, maker.informed, maker.by_scale)
        moves = (self.cells - before) ** 2 / (self._variances + 0.01)
        # The many cells that are all but empty would hide the others' moves.
        weights = np.minimum(self.cells.clip(0), 10) + 1e-9
        return float(np.sqrt(weights @ moves / weights.sum()) * _DAMPING / self._damping)
