"""Expectation propagation between each cell's exact posterior and a normal posterior of them all."""

from functools import reduce

import numpy as np
from scipy import sparse

from bayesdp.arrays import Floats
from bayesdp.inference.wide.cells import Cavity, posteriors
from bayesdp.inference.wide.evidence import EXACT, Evidence, Sums
from bayesdp.inference.wide.normal import Normal, Sites, Solution
from bayesdp.inference.wide.regions import Regions
from bayesdp.inference.wide.terms import Terms

_FIRST_ROUNDS, _FEWEST_ROUNDS, _LEARNING_ROUNDS, _LAST_ROUNDS, _PROBES = 2, 9, 14, 12, 16
# Learned scales are raised by this much in their logs: an estimate is too sure, and so is any one prior.
_CAUTION, _GUESSED = 0.5, 0.6
# The root mean square of a round's moves, in posterior sds, at which it has settled.
_SETTLED, _UNSETTLED = 0.07, 0.4
_DAMPING, _LONGEST_STEP, _STEEPEST = 0.7, 1.5, 4
# The sds of log scales: what all of a kind share, and each one's own.
_SHARED, _OWN = 0.5, 0.7
_HEAVY_TAILS, _LARGEST_SCALE, _LARGEST_OF_CELLS = 4.0, 4.0, 2.5
# One common value makes an attribute's scale large, which must not put all its rare ones at zero.
_LARGEST_OF_VALUES = 1.3
# A site's variance is capped at this many times its cavity's, which keeps the linear system accurate.
_NO_SAY = 1e4


def rough_shares(regions: Regions, evidence: Evidence) -> tuple[float, list[Floats]]:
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


class Propagation:
    """`normal` is the posterior, `cells` its mean, and `settled` says whether that stopped moving."""

    def __init__(self, regions: Regions, fixed: Floats | None) -> None:
        self.regions, self.evidence, self._learned = regions, Evidence(regions), fixed is None
        total, self.shares = rough_shares(regions, self.evidence)
        self._terms = terms = Terms(regions, self.shares, fixed)
        independent = (
            reduce(np.multiply.outer, [self.shares[each] for each in scope], np.array(total)).reshape(-1)
            for scope in regions.tables
        )
        self.cells: Floats = np.concatenate(list(independent)) * regions.possible
        self._log_means = np.log(self.cells + 1e-12)
        self.log_scales = terms.log_typical + 0.5 * self._learned
        self._doubts, self._weights = 0 * self.log_scales, np.ones(len(terms.of_normal))
        self._coefficients, self._tilts = np.zeros(terms.design.shape[1]), np.zeros(regions.size)
        self._largest = np.full(regions.size, _LARGEST_OF_CELLS)
        self._largest[regions.tables[0,].cells.start :] = _LARGEST_OF_VALUES
        self.rounds, self._damping, self._learning = 0, _DAMPING, True
        while (self._round() > _SETTLED or self.rounds < _FEWEST_ROUNDS) and self.rounds < _LEARNING_ROUNDS:
            pass
        if self.evidence.total is None:
            self.evidence.fix_total(*self._guessed_total())
            self._round()
        learned = self.cells
        self.log_scales, self._learning = self.log_scales + _CAUTION * self._learned, False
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
        self.rounds += 1
        regions, terms, before = self.regions, self._terms, self.cells
        # A scale that is in doubt is taken at its mean, which is above its likeliest value.
        scales = np.exp(self.log_scales + self._doubts / 2).clip(0.01, _LARGEST_SCALE)
        means, spreads = np.exp(self._log_means), np.minimum(scales[terms.of_cell], self._largest) ** 2
        priors, own = (
            (means + spreads * means**2) * regions.possible + 1e-12,
            self.evidence.sums(self.cells.clip(0), pressing=self.rounds > _FIRST_ROUNDS),
        )
        precisions = self._cavities(means, priors, own)
        sites, slopes = self._sites(means, spreads, priors, precisions)
        count = regions.links.shape[0]
        sums = Sums(
            sparse.vstack([regions.links, own.rows], format="csr"),
            np.append(np.zeros(count), own.targets),
            np.append(np.zeros(count), own.variances),
        )
        normals = sparse.diags_array(self._weights**0.5 / scales[terms.of_normal]) @ terms.normals
        # A count cannot fall below zero, so a cell that is pushed down resists more than its results say.
        drag = (-slopes).clip(0) * (self.rounds > _FIRST_ROUNDS)
        held = sites._replace(pulls=sites.pulls + drag * self._log_means, precisions=sites.precisions + drag)
        self.normal = Normal(terms.design, normals, sites, sums)
        found = Normal(terms.design, normals, held, sums).mean(self._coefficients)
        self._log_means += (found.log_means - self._log_means).clip(-_LONGEST_STEP, _LONGEST_STEP) * (
            1 if self.rounds <= 2 * _FIRST_ROUNDS else self._damping
        )
        self._log_means = self._log_means.clip(-30, 36)
        self.cells, self._coefficients, self._tilts = found.cells, found.coefficients, found.tilts
        if self._learning:
            probes, noise = self.normal.deviations(_PROBES, np.random.default_rng(0))
            self._variances = (probes.cells**2).mean(axis=1)
            if self._learned and self.rounds > _FIRST_ROUNDS:
                informed = means**2 / (priors + 1 / (1 / self.evidence.noise + precisions + 1e-300))
                self._learn(normals, found, probes, noise, informed * regions.possible, spreads)
        moves = (self.cells - before) ** 2 / (self._variances + 0.01)
        # The many cells that are all but empty would hide the others' moves.
        weights = np.minimum(self.cells.clip(0), 10) + 1e-9
        return float(np.sqrt(weights @ moves / weights.sum()) * _DAMPING / self._damping)

    def _cavities(self, means: Floats, priors: Floats, sums: Sums) -> Floats:
        """About how precisely the larger tables and the sums fix each cell, each taken by itself."""
        regions, squares = self.regions, sums.rows.power(2)
        variances = 1 / (1 / priors + 1 / self.evidence.noise)
        entries = squares.tocoo()
        others = (squares @ variances)[entries.row] - entries.data * variances[entries.col]
        each = entries.data / (others.clip(0) + sums.variances[entries.row])
        precisions = np.bincount(entries.col, each, regions.size).astype(np.float64)
        for region in regions.tables.values():
            own, prior = region.cells, priors[region.cells]
            said = 1 / self.evidence.noise[own] + precisions[own]
            slopes = means[own] * regions.possible[own] / (1 + prior * said)
            for child in region.children:
                # The table's effect on this margin is free, and is known only from the table's own results.
                places = region.places_in(child)
                variance, slope, precision = (
                    np.bincount(places, values)
                    for values in (prior / (1 + prior * said), slopes, slopes * means[own] * said)
                )
                precisions[regions.tables[child].cells] += precision / (
                    variance * precision + slope**2 + 1e-300
                )
        # A whole count cannot be held more tightly than this to a mean that is not whole.
        return np.minimum(precisions, 1)

    def _sites(
        self, means: Floats, spreads: Floats, priors: Floats, precisions: Floats
    ) -> tuple[Sites, Floats]:
        """With the slope of each cell's evidence by its log mean."""
        evidence, possible = self.evidence, self.regions.possible
        said, loosest = 1 / evidence.noise, _NO_SAY / (precisions + 1e-300)
        if self.rounds <= _FIRST_ROUNDS:  # all is taken to be normal, until there is a fit to improve on
            said = np.maximum(said, 1 / loosest)
            priors = priors + ((evidence.centres.clip(0) - means) ** 2 - 16 * evidence.noise).clip(0)
            gaps = np.where(np.isfinite(evidence.noise), evidence.centres, self.cells) - means
            scores = means * gaps * said / (1 + priors * said)
            variances = priors / (1 + priors * said)
            levels, pulls = means + variances * said * gaps, scores
        else:
            normal = 1 / priors + said
            tilts = self._tilts.clip(*np.outer([-_STEEPEST, _STEEPEST], np.sqrt(normal + precisions)))
            # A rising tilt with no curvature would draw a heavy tail out without end.
            # The prior's density falls as 1 / x, which must not draw down what is known only in proportion.
            lift = (
                ~evidence.placed
                * (precisions * priors > 1)
                / np.maximum(self.cells, (precisions + 1e-300) ** -0.5)
            )
            cavity = Cavity(self.cells, tilts + lift, precisions + tilts.clip(0) ** 2 / 4)
            found, variances, scores, self._by_scale = posteriors(
                evidence, cavity, means, spreads, learned=self._learned
            ).T
            own = 1 / np.maximum(variances, EXACT * np.minimum(means, 1)) - cavity.precisions
            variances = 1 / own.clip(0.05 / (variances + 1 / normal), 10 * (normal + precisions))
            variances = np.minimum(variances, loosest)
            # Where the larger tables pin a margin's cell down, its prior's shape acts as a result would.
            said = np.where(precisions * priors > 1, np.maximum(said, 1 / variances - 1 / priors), said)
            moves = self._damping * (found - self.cells)
            excess = precisions * moves - tilts
            priors = (_HEAVY_TAILS * priors + (found - means) ** 2) / (_HEAVY_TAILS + 1) + priors / 5
            levels = self.cells + moves + variances * excess
            pulls = scores + means / (1 + priors * said) * excess
        slopes = means / (1 + priors * said)
        curvatures = np.maximum(means**2 * said / (1 + (means + spreads * means**2) * said), scores**2 / 8)
        sites = (
            levels - slopes * self._log_means,
            slopes,
            variances,
            pulls + curvatures * self._log_means,
            curvatures,
        )
        levels, slopes, variances, pulls, curvatures = (each * possible for each in sites)
        return Sites(levels, slopes, variances + 1e-12, pulls, curvatures), scores * possible

    def _learn(
        self,
        normals: sparse.csr_array,
        found: Solution,
        probes: Solution,
        noise: Floats,
        informed: Floats,
        spreads: Floats,
    ) -> None:
        """A step up each scale's marginal density."""
        terms, count = self._terms, len(self.log_scales)
        standard, probed = normals @ found.coefficients, normals @ probes.coefficients
        leverage = np.minimum(informed * (probes.log_means**2).mean(axis=1), 1)
        known = spreads * informed * (1 - leverage)
        seen = np.bincount(
            terms.of_cell, self._by_scale * self.regions.possible + spreads * informed * leverage, count
        )
        seen += np.bincount(terms.of_normal, standard**2, count)
        of_terms = np.bincount(terms.of_normal, (noise * (noise - probed)).mean(axis=1), count).clip(0)
        expected = of_terms
        curvature = np.bincount(terms.of_cell, 2 * known**2, count) + of_terms
        unusual = self.log_scales - terms.log_typical
        alike = (np.bincount(terms.kind, unusual) / (np.bincount(terms.kind) + (_OWN / _SHARED) ** 2))[
            terms.kind
        ]
        slope = seen - expected - (unusual - alike) / _OWN**2
        self._doubts = 1 / (curvature + _OWN**-2)
        self.log_scales += (slope / (curvature + np.abs(seen - expected) + _OWN**-2)).clip(-0.5, 0.5)
        self.log_scales = np.minimum(self.log_scales, np.log(_LARGEST_SCALE) - _CAUTION)
        squares = (standard**2 + (probed**2).mean(axis=1)) / self._weights
        self._weights = (_HEAVY_TAILS + 1) / (_HEAVY_TAILS + squares)
