"""The simulated game. Each statistical check fails by chance about once in 10,000 seeds or less."""

import numpy as np
import pytest
from scipy import stats

import bayesdp as bd
from bayesdp import adaptivity as ad
from bayesdp.adaptivity.answering_beliefs import beliefs_of
from bayesdp.adaptivity.game_analysts import Probes
from bayesdp.grid import Grid

ANALYSTS = [ad.non_adaptive, ad.ask_what_was_seen, ad.correlation_overfitter, ad.correlated_queries]
PAIRS = bd.Domain(position=range(8), bit=[0, 1])


def uniform(cells):
    return ad.FinitePrior(np.full((1, cells), 1 / cells)), bd.Domain(x=range(cells))


def too_often(result, accuracy=None):
    games = len(result.worst_errors)
    return stats.binom.sf(round(result.failure_rate(accuracy) * games) - 1, games, result.failure) < 1e-4


@pytest.mark.parametrize("analyst", ANALYSTS)
def test_a_dirichlet_prior_keeps_its_promise_and_a_wrong_one_does_not(analyst):
    def play(believed):
        method = ad.PosteriorMean(believed)
        return ad.play(bd.Dirichlet(1), PAIRS, analyst, method, n=200, n_queries=17, games=200, seed=1)

    assert not too_often(play(bd.Dirichlet(1)))
    assert too_often(play(bd.Dirichlet(200)))


@pytest.mark.parametrize(
    "method", [ad.SampleSplitting(), ad.GaussianNoise(), ad.LaplaceNoise(), ad.Subsampling()]
)
@pytest.mark.parametrize("analyst", ANALYSTS)
def test_every_method_keeps_its_promise(method, analyst):
    result = ad.play(bd.Dirichlet(1), PAIRS, analyst, method, n=5000, n_queries=17, games=60, seed=1)
    assert result.half_width < 0.3
    assert not too_often(result)
    assert too_often(result, result.half_width / 20)


def test_sample_means_fail_by_half_where_subsampling_holds():
    def play(method, n, n_queries, analyst=ad.ask_what_was_seen):
        return ad.play(*uniform(2 * n), analyst, method, n=n, n_queries=n_queries, games=8, seed=1)

    assert play(ad.SampleMean(), 1000, 2001).last_errors.min() >= 0.5
    # So many queries are past any guarantee at this n, yet the attack gets next to nothing.
    assert play(ad.Subsampling(votes=100), 1000, 2001).last_errors.max() < 0.3
    for analyst in (ad.ask_what_was_seen, ad.correlation_overfitter):
        within_budget = play(ad.Subsampling(), 20_000, 100, analyst)
        assert within_budget.worst_errors.max() < within_budget.half_width < 0.25


def test_the_overfitter_beats_sample_means_but_not_splitting():
    def last_errors(method, n, n_queries):
        analyst = ad.correlation_overfitter
        return ad.play(*uniform(400), analyst, method, n=n, n_queries=n_queries, seed=1).last_errors

    # A query that is fixed in advance has a standard error of at most 0.025.
    assert last_errors(ad.SampleMean(), 400, 400).mean() > 0.15
    split = last_errors(ad.SampleSplitting(), 4000, 40)
    assert np.mean(split**2) == pytest.approx(0.25 / 100, rel=4.5 * np.sqrt(2 / 100))


@pytest.mark.parametrize("blur", [(ad.Jittered, 0.02), (ad.Rounded, 0.05)])
def test_correlated_queries_defeat_noise_and_rounding_on_the_linear_code(blur):
    prior, domain = ad.linear_code_prior(32, 8, seed=1)
    method = blur[0](ad.PosteriorMean(prior), blur[1])
    attack, control = (
        ad.play(prior, domain, analyst, method, n=9, n_queries=32**3 + 1, games=150, seed=1).last_errors
        >= 0.15
        for analyst in (ad.correlated_queries, ad.non_adaptive)
    )
    assert (
        stats.fisher_exact([[attack.sum(), (~attack).sum()], [control.sum(), (~control).sum()]]).pvalue < 1e-4
    )
    assert attack.mean() > 0.2


@pytest.mark.parametrize("method", [ad.SampleMean(), ad.PosteriorMean(bd.Dirichlet(1)), ad.SampleSplitting()])
def test_probes_show_the_bit_through_the_coins(method):
    answers = []

    def analyst(briefing):
        coin = np.arange(16) >= 8
        answers.extend((yield Probes(np.ones(16), coin, 2000)))
        yield ~coin

    half = ad.FinitePrior(np.full((1, 16), 1 / 16))
    ad.play(
        half,
        PAIRS,
        analyst,
        method,
        n=2001,
        n_queries=2001,
        games=1,
        seed=1,
    )
    # Half of the records give 1 and half a uniform coin. The sample's own split adds an error of 0.006.
    assert abs(np.mean(answers) - 0.75) < 4.5 * np.hypot(0.006, np.std(answers) / np.sqrt(2000))
    assert np.std(answers) > 0.13


def test_the_proxy_answers_until_it_is_caught_and_then_learns():
    answers = []

    def analyst(briefing):
        for _ in range(briefing.n_queries):
            answers.extend((yield [1, 0]))

    skewed, domain = ad.FinitePrior([[1.0, 0.0]]), bd.Domain(x=[0, 1])
    method = ad.MultiplicativeWeights(threshold=0.2, sigma=1e-9, rate=0.5)
    ad.play(skewed, domain, analyst, method, n=10, n_queries=5, games=1, seed=1)
    np.testing.assert_allclose(answers, [1, 1, 1, *[1 / (1 + np.exp(-1.5))] * 2], atol=1e-6)


@pytest.mark.parametrize(
    "prior",
    [
        bd.Dirichlet([0.3, 1, 2, 1, 5]),
        bd.DirichletTree([2, 0.5]),
        ad.DirichletMixture([bd.Dirichlet(0.3), bd.Dirichlet([9, 1, 1, 1, 1])], [2, 1]),
        ad.FinitePrior([[0.2] * 5, [0.5, 0.1, 0.1, 0.1, 0.2]], [1, 3]),
    ],
)
def test_posterior_means_match_weighted_draws_from_the_prior(prior):
    beliefs, rng = beliefs_of(prior, Grid(bd.Domain(x=range(5)))), np.random.default_rng(1)
    counts, drawn = np.array([1.0, 0, 0, 2, 0]), np.array([beliefs.draw(rng) for _ in range(4000)])
    weights = (drawn**counts).prod(axis=1)[:, None]

    def largest_z(mean):
        terms = weights * (drawn - mean)
        return np.abs(terms.mean(axis=0) / (terms.std(axis=0) + 1e-12)).max() * np.sqrt(len(drawn))

    assert largest_z(beliefs.mean(counts)) < 4.5 < largest_z(beliefs.mean(0 * counts))


def test_a_tree_prior_means_the_same_as_in_fit():
    domain = bd.Domain(x=range(5), y=["a", "b", "c"]).exclude((bd.col("x") == 0) & (bd.col("y") == "b"))
    counts, table, prior = (
        (np.arange(15.0) % 4) * Grid(domain).possible,
        bd.Histogram("x", "y"),
        bd.DirichletTree(1.5),
    )
    release = bd.Release(domain, bd.Observation(table, bd.Exact(), result=counts.reshape(5, 3)))
    shares = bd.fit(release, prior=prior, seed=1).ask(table / counts.sum(), about="population")
    gaps = np.abs(beliefs_of(prior, Grid(domain)).mean(counts) - np.ravel(shares.mean))
    assert (gaps <= 4.5 * np.ravel(shares.sd) / np.sqrt(4000)).all()


def test_a_seed_fixes_the_games():
    def errors(seed, games):
        method = ad.Subsampling()
        return ad.play(
            *uniform(9), ad.non_adaptive, method, n=999, n_queries=9, games=games, seed=seed
        ).worst_errors

    assert (errors(1, 3) == errors(1, 5)[:3]).all()
    assert (errors(1, 3) != errors(2, 3)).any()


def asking(*moves):
    def analyst(briefing):
        for move in moves:  # noqa: UP028
            yield move

    return analyst


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"analyst": asking([0, 2, 0])}, "weight 2"),
        ({"analyst": asking([0, np.nan, 0])}, "from 0 to 1"),
        ({"analyst": asking([0, 1])}, "for each cell"),
        ({"analyst": asking(np.eye(3))}, "asked 3 queries"),
        ({"analyst": asking()}, "asked nothing"),
        ({"analyst": lambda briefing: [0, 1, 0]}, "yield"),
        ({"analyst": ad.correlated_queries}, "two values"),
        ({"method": ad.SampleMean}, "the method is"),
        ({"prior": bd.DirichletTree()}, "learned from the data"),
        ({"failure": 1}, "failure is 1"),
        ({"games": 0}, "games is 0"),
        ({}, "promises no width"),
    ],
)
def test_mistakes(changes, message):
    arguments = {"prior": bd.Dirichlet(1), "domain": bd.Domain(x=range(3)), "analyst": ad.non_adaptive}
    with pytest.raises(bd.InputError, match=message):
        ad.play(**{**arguments, "method": ad.SampleMean(), "n": 5, "n_queries": 2, **changes}).failure_rate()
