"""The normal stand-ins for each cell's own prior and results, in one round of expectation propagation."""

import numpy as np

from bayesdp.arrays import Floats
from bayesdp.inference.wide.cells import Cavity, posteriors
from bayesdp.inference.wide.evidence import EXACT, Evidence, Sums
from bayesdp.inference.wide.normal import Sites
from bayesdp.inference.wide.regions import Regions
from bayesdp.inference.wide.scales import FREEDOM, Scales

# The steepest tilt that a cell's exact posterior is given, in nats for each sd. The rest acts linearly.
_STEEPEST = 4
# A site's variance is capped at this many times its cavity's, which keeps the linear system accurate.
_NO_SAY = 1e4


class SiteMaker:
    """About these `log_means`. Making sites also sets each cell's slopes `by_mean` and `by_scale`."""

    def __init__(
        self, regions: Regions, evidence: Evidence, scales: Scales, log_means: Floats, sums: Sums
    ) -> None:
        self._regions, self._evidence, self._learned = regions, evidence, scales.learned
        self._log_means, self._means, self._spreads = log_means, np.exp(log_means), scales.spreads
        # Each count's variance under its prior.
        self._priors = (self._means + self._spreads * self._means**2) * regions.possible + 1e-12
        self._cavities = self._cavity_precisions(sums)
        self.by_mean, self.by_scale = np.zeros((2, regions.size))

    @property
    def informed(self) -> Floats:
        """The precision of each cell's log mean, from all that bears on the cell."""
        noise = 1 / (1 / self._evidence.noise + self._cavities + 1e-300)
        return np.asarray(self._means**2 / (self._priors + noise) * self._regions.possible)

    def _cavity_precisions(self, sums: Sums) -> Floats:
        """About how precisely the larger tables and the sums fix each cell, each taken by itself."""
        regions, squares, noise = self._regions, sums.rows.power(2), self._evidence.noise
        variances, entries = 1 / (1 / self._priors + 1 / noise), squares.tocoo()
        others = (squares @ variances)[entries.row] - entries.data * variances[entries.col]
        each = entries.data / (others.clip(0) + sums.variances[entries.row])
        precisions = np.bincount(entries.col, each, regions.size).astype(np.float64)
        for region in regions.tables.values():
            own = region.cells
            means, priors, said = self._means[own], self._priors[own], 1 / noise[own] + precisions[own]
            slopes = means * regions.possible[own] / (1 + priors * said)
            parts = priors / (1 + priors * said), slopes, slopes * means * said
            for child in region.children:
                # The table's effect on this margin is free, and is known only from the table's own results.
                variance, slope, known = (np.bincount(region.places_in(child), part) for part in parts)
                precisions[regions.tables[child].cells] += known / (variance * known + slope**2 + 1e-300)
        # A whole count cannot be held more tightly than this to a mean that is not whole.
        return np.minimum(precisions, 1)

    def rough(self, cells: Floats) -> Sites:
        """With all taken to be normal, for use until there is a fit to improve on."""
        evidence, means = self._evidence, self._means
        said = np.maximum(1 / evidence.noise, self._cavities / _NO_SAY)
        priors = self._priors + ((evidence.centres.clip(0) - means) ** 2 - 16 * evidence.noise).clip(0)
        gaps = np.where(np.isfinite(evidence.noise), evidence.centres, cells) - means
        variances, slopes = priors / (1 + priors * said), means / (1 + priors * said)
        scores = slopes * gaps * said
        return self._sites(
            means + variances * said * gaps, slopes, variances, scores, self._curvatures(said, scores)
        )

    def matched(self, cells: Floats, tilts: Floats, damping: float) -> Sites:
        """Those that move the last fit's `cells` so far towards the moments of their exact posteriors."""
        evidence, means, priors, cavities = self._evidence, self._means, self._priors, self._cavities
        said, pinned = 1 / evidence.noise, cavities * priors > 1
        normal = 1 / priors + said
        tilts = tilts.clip(*np.outer([-_STEEPEST, _STEEPEST], np.sqrt(normal + cavities)))
        # The prior's density falls as 1 / x, which must not draw down what is known only in proportion.
        lift = (pinned & ~evidence.placed) / np.maximum(cells, (cavities + 1e-300) ** -0.5)
        # A rising tilt with no curvature would draw a heavy tail out without end.
        cavity = Cavity(cells, tilts + lift, cavities + tilts.clip(0) ** 2 / 4)
        found, variances, scores, by_scale = posteriors(
            evidence, cavity, means, self._spreads, learned=self._learned
        ).T
        self.by_mean, self.by_scale = scores * self._regions.possible, by_scale * self._regions.possible
        own = 1 / np.maximum(variances, EXACT * np.minimum(means, 1)) - cavity.precisions
        own = own.clip(0.05 / (variances + 1 / normal), 10 * (normal + cavities)).clip(cavities / _NO_SAY)
        # Where the larger tables pin a margin's cell down, its prior's shape acts as a result would.
        said = np.where(pinned, np.maximum(said, own - 1 / priors), said)
        # An outlier does not follow its mean.
        slopes = means / (1 + (priors + (found - means) ** 2 / (FREEDOM + 1)) * said)
        moves = damping * (found - cells)
        excess = cavities * moves - tilts
        levels, pulls = cells + moves + excess / own, scores + slopes * excess
        return self._sites(levels, slopes, 1 / own, pulls, self._curvatures(said, scores))

    def _curvatures(self, said: Floats, scores: Floats) -> Floats:
        """Fisher's information on each log mean, which a steep score shows to be too little."""
        return np.asarray(np.maximum(self._means**2 * said / (1 + self._priors * said), scores**2 / 8))

    def _sites(
        self, levels: Floats, slopes: Floats, variances: Floats, pulls: Floats, curvatures: Floats
    ) -> Sites:
        """From levels and pulls at the present log means."""
        at, possible = self._log_means, self._regions.possible
        parts = levels - slopes * at, slopes, variances, pulls + curvatures * at, curvatures
        sites = Sites(*(part * possible for part in parts))
        return sites._replace(variances=sites.variances + 1e-12)
