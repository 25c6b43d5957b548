"""The feature distribution given few public rows, or none.

Its location, spread and correlation are unknown, and no one Dirichlet is wide enough. So several scenarios
are imputed: each starts as a random Gaussian copula, and is moved until it agrees with a perturbed copy of
the release (randomised maximum likelihood). The posterior is an equal mixture over them.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from bayesdp.arrays import Floats
from bayesdp.inference.logistic.copula import Copula, Neighbourhood, Normal
from bayesdp.inference.logistic.pilot import Modes, Pilot, Problem, first_estimate, improved, settle
from bayesdp.inference.logistic.reduction import Estimate
from bayesdp.inference.logistic.regression import Regression
from bayesdp.inference.logistic.support import Points, Space, Support
from bayesdp.inference.logistic.weighing import plausible

# There is one more scenario than these pairs. Their number is odd, so that thinning by two keeps them all.
_PAIRS, _FEW_PAIRS, _LARGE = 23, 7, 300_000
# A step changes the points' log density by at most this, in root mean square, for each normal or by any one
# mode; and the last step by less than the next share of that.
_MOVES, _LONGEST_MOVE, _SETTLED = 15, 0.7, 0.2
# What a copula is worth, in multiples of `copula_worth`: while it is fitted, and then. A loose Dirichlet lets
# the features come near collinear, and gradients alone cannot rule that out. A perturbed objective's optimum
# does, and would get far too heavy tails from it.
_FITTING, _LOOSE, _TRUSTED = 3, 0.5, 10
_POINTS = {_LOOSE: 256, _TRUSTED: 512}


def copula_worth(problem: Problem) -> int:
    """About what a copula is worth, in records. So many public rows take its place."""
    return max(30, 4 * len(problem.whitening))


@dataclass(eq=False)
class _Scenario:
    """A copula on its way to agreeing with a perturbed release."""

    problem: Problem
    # The perturbations of the prior's mean, in units of its scales, and of the points' shares.
    centre: Floats
    wobbles: Floats
    around: Neighbourhood
    offset: Floats
    # The coefficients, in units of the prior's scales, and the number of records.
    standard: Floats
    n: float
    moves: int = 0
    # How many directions it has been fitted in.
    freedom: float = 0.0

    def latent(self) -> Floats:
        return self.around.latent(self.offset)

    def move(self, regression: Regression, support: Support) -> bool:
        """One Gauss-Newton step of the copula and the coefficients. Says if another is needed."""
        root, scores = (
            regression.root_given(support.features, support.shares),
            self.around.scores(self.offset),
        )
        problem = self.problem.with_prior(root, self.centre)
        estimate = Estimate(root @ self.standard, self.n, support.shares)
        drifts = regression.drifts(support.features, support.shares, estimate.coefficients) @ scores.T
        pilot = improved(problem, support, estimate, Modes(scores, self.offset, drifts, self.wobbles))
        step = pilot.offset - self.offset
        together = (step @ scores).std() / math.sqrt(len(root))
        length = max(together, np.abs(step * scores.std(axis=1)).max()) / _LONGEST_MOVE
        # Late steps are shortened, which ends any oscillation.
        damping = max(length, 1, self.moves / 5)
        self.offset = self.offset + step / damping
        self.standard = (
            self.standard + (problem.whitening @ pilot.estimate.coefficients - self.standard) / damping
        )
        self.n, self.freedom, self.moves = pilot.estimate.n, pilot.freedom, self.moves + 1
        return length > _SETTLED or pilot.stride > len(root)


def _surprise(pilot: Pilot) -> float:
    """The tilt's size, over the most that chance and the perturbation would give if the points were right."""
    shares = pilot.support.shares
    return float(pilot.support.masses @ (pilot.tilt - shares @ pilot.tilt) ** 2 / (1.5 * pilot.freedom + 3))


def _even_normals(count: int, size: int, rng: np.random.Generator) -> Floats:
    """Normals whose mean and covariance are exactly right."""
    drawn = rng.standard_normal((count, size))
    return np.asarray(np.linalg.qr(drawn - drawn.mean(axis=0)).Q * np.sqrt(count))


def _half_turn(axis: Floats) -> Floats:
    """The rotation that keeps the axis, and reverses all else."""
    return np.asarray(2 * np.outer(axis, axis) / (axis @ axis or 1.0) - np.eye(len(axis)))


def imputed(
    problem: Problem, space: Space, public: Floats, rng: np.random.Generator
) -> tuple[list[Pilot], str]:
    """A pilot for each scenario, and what they assume."""
    copula, regression = Copula(space), space.regression
    trust = _TRUSTED if any(source.is_objective for source in problem.evidence.sources) else _LOOSE
    points = max(_POINTS[trust], 12 * copula.size)
    masses = np.full(points, copula_worth(problem) / points)
    rows, size = copula.normals(public), len(problem.whitening)
    start = Normal(np.zeros(copula.size), np.eye(copula.size))
    around = copula.around(start, rows, _even_normals(points, copula.size, rng), 0.0, rng)
    offset = np.zeros(len(around.sds))
    (support,) = space.completed([Points(copula.points(around.latent(offset)), masses)], rng)
    first = settle(problem, support, first_estimate(problem, support)).estimate
    standard = problem.whitening @ first.coefficients
    plain = _Scenario(problem, np.zeros(size), np.zeros(points), around, offset, standard, first.n)
    _fit([plain], copula, masses)
    scenarios = [plain, *_pairs(plain, copula, rows, rng)]
    _fit(scenarios[1:], copula, masses)

    masses, pilots = np.append(trust * masses, np.ones(len(public))), []
    fitted = [Points(np.vstack([copula.points(each.latent()), public]), masses) for each in scenarios]
    for each, support in zip(scenarios, space.completed(fitted, rng), strict=True):
        own = problem.with_prior(root := regression.root_given(support.features, support.shares))
        pilot = settle(own, support, Estimate(root @ each.standard, each.n, support.shares))
        if (doubt := min(_surprise(pilot), trust / _LOOSE)) > 1:  # no copula fits this release
            pilot = settle(own, replace(support, masses=support.masses / doubt), pilot.estimate)
        pilots.append(pilot)
    pilots = plausible(pilots, float(np.median([each.freedom for each in scenarios])))
    text = (
        f"a mixture of {len(pilots)} Gaussian copulas within the domain's bounds, of unknown location, "
        "spread and correlation, each fitted to the "
        f"release{f' and the {len(public)} public rows' * bool(len(public))}"
    )
    return pilots, text


def _fit(moving: list[_Scenario], copula: Copula, masses: Floats) -> None:
    space = copula.space
    for _ in range(_MOVES):
        sets = [copula.points(each.latent()) for each in moving]
        # An impossible point keeps its place among the scores.
        supports = space.evaluated([Points(s, _FITTING * masses * (space.possible(s) + 1e-9)) for s in sets])
        moving = [
            each for each, own in zip(moving, supports, strict=True) if each.move(space.regression, own)
        ]
        if not moving:
            break


def _pairs(plain: _Scenario, copula: Copula, rows: Floats, rng: np.random.Generator) -> Iterator[_Scenario]:
    """Random scenarios, whose searches begin where that of independent uniform features ended.

    The two of a pair are half a turn apart about its slopes, so that their chance asymmetries cancel and do
    not turn the decision boundary.
    """
    evidence, regression, latent = plain.problem.evidence, copula.space.regression, plain.latent()
    slopes = plain.standard[: len(regression.features)]
    turn = block_diag(_half_turn(slopes), np.eye(int(regression.intercept)))
    latent_turn = _half_turn(copula.along(dict(zip(regression.features, slopes, strict=True))))
    pairs = _PAIRS if len(latent) * evidence.size < _LARGE else _FEW_PAIRS
    for wildness in rng.permutation((np.arange(pairs) + 0.5) / pairs):
        normal, centre = copula.draw(wildness, rng), rng.standard_normal(len(turn))
        normals = _even_normals(len(latent), copula.size, rng)
        wobbles = rng.standard_normal(len(latent))
        noise = rng.standard_normal(evidence.size) * np.sqrt(evidence.variance)
        for sign, mean, own, points in (
            (1, centre, normal, normals),
            (-1, turn @ centre, normal.turned(latent_turn), normals @ latent_turn),
        ):
            problem = replace(plain.problem, perturbation=sign * noise)
            around = copula.around(own, rows, points, wildness, rng)
            yield _Scenario(
                problem, mean, sign * wobbles, around, around.nearest(latent), plain.standard, plain.n
            )
