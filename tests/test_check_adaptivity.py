"""Verdicts, against every sample and every counting query of small problems."""

import itertools
import math

import numpy as np
import pytest
from click.testing import CliRunner
from enumeration import all_tables, log_dirichlet_multinomial
from scipy import stats

import bayesdp as bd
from bayesdp.adaptivity.counterexamples import findings
from bayesdp.adaptivity.guarantees import Pairs
from bayesdp.adaptivity.parts import Parts
from bayesdp.adaptivity.proxies import splits_of
from bayesdp.adaptivity.samples import is_linear_code
from bayesdp.adaptivity.weights import Weights
from bayesdp.cli import main
from bayesdp.grid import Grid

HUNDRED, THREE = bd.Domain(x=range(100)), bd.Domain(x=range(3))


def failures(prior, samples, query, accuracy):
    """Each sample's probability, and the chance that the query's posterior mean is then off."""
    n = samples[0].sum()
    if isinstance(prior, bd.FinitePrior):
        shares = prior.populations.reshape(len(prior.weights), -1)
        ways = [math.factorial(n) / math.prod(map(math.factorial, sample)) for sample in samples]
        joint = prior.weights * np.array([ways * (each**samples).prod(axis=1) for each in shares]).T
        values = np.tile(shares @ query, (len(samples), 1))
    else:
        alphas = np.array([part.alpha for part in prior.components])
        joint = prior.weights * np.exp([log_dirichlet_multinomial(samples, alpha) for alpha in alphas]).T
        a, b = (alphas @ side + (samples @ side)[:, None] for side in (query, 1 - query))
        values = a / (a + b)
    posterior = joint / np.maximum(joint.sum(axis=1, keepdims=True), 1e-300)
    answer = (posterior * values).sum(axis=1, keepdims=True)
    if isinstance(prior, bd.FinitePrior):
        off = np.abs(values - answer) > accuracy
    else:
        off = stats.beta.cdf(answer - accuracy, a, b) + stats.beta.sf(answer + accuracy, a, b)
    return joint.sum(axis=1), (posterior * off).sum(axis=1)


def worst_failure(prior, cells, n, accuracy):
    """The chance of failing against an analyst who sees the sample and asks its hardest count."""
    samples = all_tables(cells, n, n)
    queries = [np.array([0, *bits]) for bits in itertools.product([0, 1], repeat=cells - 1) if any(bits)]
    chances, off = zip(*(failures(prior, samples, query, accuracy) for query in queries), strict=True)
    return chances[0] @ np.max(off, axis=0)


def random_prior(rng):
    count = rng.integers(1, 4)
    if rng.random() < 0.5:
        return bd.FinitePrior(rng.dirichlet(np.ones(3), count + 1), rng.random(count + 1))
    return bd.DirichletMixture(map(bd.Dirichlet, 10 ** rng.uniform(-1, 1.3, (count, 3))), rng.random(count))


def test_dirichlet_figures_follow_the_union_bound():
    def check(n=50_000, n_queries=10**6, accuracy=0.02):
        return bd.check_adaptivity(bd.Dirichlet(1), HUNDRED, n=n, n_queries=n_queries, accuracy=accuracy)

    verdict, nats = check(), math.log(2 * 10**6 / 0.05)
    assert verdict.safe
    assert verdict.required_n == math.ceil(nats / (2 * 0.02**2) - 101)
    assert verdict.accuracy_reached == pytest.approx(math.sqrt(nats / (2 * 50_101)))
    assert verdict.max_queries == pytest.approx(0.025 * math.exp(2 * 0.02**2 * 50_101))
    for edge, beyond in [
        ({"n": verdict.required_n}, {"n": verdict.required_n - 1}),
        ({"n_queries": verdict.max_queries}, {"n_queries": verdict.max_queries + 1}),
        ({"accuracy": verdict.accuracy_reached}, {"accuracy": verdict.accuracy_reached * 0.999}),
    ]:
        assert (check(**edge).status, check(**beyond).status) == ("safe", "not certified")
        assert not check(**beyond).safe
    assert verdict.methods.loc["posterior mean", "half_width"] == verdict.accuracy_reached
    assert (verdict.methods["holds"].iloc[1:] == "for every population").all()


def test_two_cells_have_one_query_however_often_it_is_asked():
    coin = bd.Domain(heads=[False, True])
    truth = worst_failure(bd.DirichletMixture([bd.Dirichlet([3, 2])]), 2, 80, 0.1)
    for failure, status in ((truth * 1.001, "safe"), (truth * 0.999, "unsafe")):
        verdict = bd.check_adaptivity(
            bd.Beta(2, 3), coin, n=80, n_queries=10**9, accuracy=0.1, failure=failure
        )
        assert verdict.status == status


def test_a_range_too_long_to_list_is_not_taken_for_two_cells():
    plan = {"n": 1500, "n_queries": 10**6, "accuracy": 0.03}
    assert bd.check_adaptivity(bd.Dirichlet(5), bd.Domain(x=range(2)), **plan).safe
    verdict = bd.check_adaptivity(bd.Dirichlet(1e-8), bd.Domain(x=range(10**9)), **plan)
    assert verdict.status == "not certified"


def test_no_verdict_contradicts_enumeration():
    rng, seen = np.random.default_rng(0), set()
    for _ in range(60):
        prior, n, accuracy = random_prior(rng), int(rng.integers(1, 50)), rng.uniform(0.03, 0.4)
        truth, parts = worst_failure(prior, 3, n, accuracy), Parts.of(prior, Grid(THREE))
        for found in findings(parts, Pairs(parts), n, accuracy):
            assert found.chance - 1e-9 <= truth <= found.at_most + 1e-9
            seen.add(found.how if found.chance > 0.05 else None)
        verdict = bd.check_adaptivity(prior, THREE, n=n, n_queries=1, accuracy=accuracy)
        seen.add(verdict.status)
        assert truth <= 0.05 if verdict.safe else truth > 0.05 or verdict.status == "not certified"
        assert worst_failure(prior, 3, n, verdict.accuracy_reached + 1e-9) <= 0.05
        if verdict.required_n < 60:
            assert worst_failure(prior, 3, verdict.required_n, accuracy) <= 0.05
        if example := verdict.counterexample:
            chance, off = failures(prior, example.sample[None], example.cells.astype(int), accuracy)
            assert chance[0] > 0
            assert 0 < example.chance == pytest.approx(off[0])
    assert len(seen - {None}) == 6  # three proofs, and three verdicts


def test_a_rare_bad_sample_is_not_unsafe():
    # Only a sample of nothing but the middle value leaves both standing, and then the answer is off by 0.25.
    prior = bd.FinitePrior([[0.5, 0.5, 0], [0, 0.5, 0.5]])
    four, five = (bd.check_adaptivity(prior, THREE, n=n, n_queries=100, accuracy=0.2) for n in (4, 5))
    assert (four.status, four.proven_failure) == ("unsafe", pytest.approx(1 / 16))
    assert four.counterexample.sample.tolist() == [0, 4, 0]
    assert (five.safe, five.counterexample) == (True, None)
    assert bd.check_adaptivity(prior, THREE, n=1, n_queries=100, accuracy=0.5).max_queries == math.inf


def test_the_proofs_for_codes_match_listing_every_sample():
    prior, domain = bd.linear_code_prior(6, 3, seed=2)
    parts = Parts.of(prior, Grid(domain))
    listed, *_, by_code, by_pairs = findings(parts, Pairs(parts), 4, 0.07)
    assert 0.5 * listed.chance < by_pairs.chance <= listed.chance
    assert "codewords" in by_code.how
    assert 0.1 < by_code.chance == pytest.approx(listed.chance)
    for lopsided in (bd.FinitePrior(prior.populations[:7]), bd.FinitePrior(prior.populations, range(1, 9))):
        assert not is_linear_code(Parts.of(lopsided, Grid(domain)))
    shuffled = prior.populations.copy()
    shuffled[3, 0] = shuffled[3, 0, ::-1]
    assert not is_linear_code(Parts.of(bd.FinitePrior(shuffled), Grid(domain)))


def test_the_linear_code_prior_is_unsafe_until_the_codeword_is_known():
    prior, domain = bd.linear_code_prior(32, 8, seed=0)
    verdict = bd.check_adaptivity(prior, domain, n=9, n_queries=10**5, accuracy=0.15)
    assert verdict.status == "unsafe"
    example = verdict.counterexample
    chance, off = failures(prior, example.sample.reshape(1, -1), example.cells.reshape(-1), 0.15)
    assert chance[0] > 0
    assert off[0] == pytest.approx(example.chance) == 1

    # Play it: the truth must be that far from the posterior mean at least as often as was proven.
    rng, far = np.random.default_rng(0), []
    for truth in prior.populations[rng.integers(256, size=500)].reshape(500, -1):
        posterior = prior.update(rng.multinomial(9, truth))
        far.append(np.abs(posterior.weights @ prior.populations.reshape(256, -1) - truth).sum() / 2 > 0.15)
    assert 0.3 < verdict.proven_failure < np.mean(far) + 4 * stats.sem(far)
    assert bd.check_adaptivity(prior, domain, n=verdict.required_n, n_queries=10**9, accuracy=0.15).safe


@pytest.mark.parametrize("levels", [[2.0], [50.0, 0.2], [0.3, 9.0, 1.0]])
def test_a_trees_guarantee_covers_every_sample(levels):
    grid = Grid(bd.Domain(x=range(5)))
    splits, n = splits_of(bd.DirichletTree(levels), grid), 6
    start, rate = splits.growth()
    totals = []
    for sample in all_tables(5, n, n):
        seen = type(splits)(grid, splits.tree, splits.shapes + splits.tree.fold(sample, np.add))
        totals.append(np.add(*seen.dominating_betas(Weights.of(np.eye(5), grid))[:2]).min())
    assert rate * (start + n) * (1 - 1e-12) <= min(totals)
    # Negative control: a Dirichlet's total is too much to claim once the concentration falls.
    assert (min(totals) < 0.99 * (start + n)) == (len(levels) > 1)


def test_trees_and_mixtures_on_many_cells_are_decided_both_ways():
    for prior in (bd.DirichletTree(2), bd.DirichletMixture([bd.Dirichlet(0.1), bd.Dirichlet(0.01)])):
        small, large = (
            bd.check_adaptivity(prior, HUNDRED, n=n, n_queries=10**6, accuracy=0.02) for n in (100, 50_000)
        )
        assert (small.status, large.status) == ("unsafe", "safe")
        assert small.counterexample.sample.sum() == 100


def test_a_mixture_of_distant_sharp_dirichlets_is_not_safe_though_each_is():
    parts = [bd.Dirichlet([9e5, 1e5, 1e5]), bd.Dirichlet([1e5, 1e5, 9e5])]
    plan = {"n": 1, "n_queries": 10, "accuracy": 0.05}
    assert all(bd.check_adaptivity(part, THREE, **plan).safe for part in parts)
    assert bd.check_adaptivity(bd.DirichletMixture(parts), THREE, **plan).status == "unsafe"


def test_a_mixtures_update_is_bayes_rule():
    alphas, counts = np.array([[1.0, 2, 3], [9, 1, 1]]), np.array([4, 0, 1])
    after = bd.DirichletMixture(map(bd.Dirichlet, alphas), [1, 3]).update(counts, THREE)
    odds = [1, 3] * stats.dirichlet_multinomial.pmf(counts, alphas, 5)
    assert after.weights == pytest.approx(odds / odds.sum())
    assert after.components[1].alpha.tolist() == [13, 1, 2]


@pytest.mark.parametrize(
    "change",
    [{"accuracy": 0}, {"accuracy": 2}, {"failure": 1}, {"failure": math.nan}, {"n": 0}, {"n_queries": 1.5}],
)
def test_bad_plans(change):
    with pytest.raises(bd.InputError, match=f"{next(iter(change))} is"):
        bd.check_adaptivity(bd.Dirichlet(1), THREE, **{"n": 9, "n_queries": 9, "accuracy": 0.1, **change})


def test_bad_priors():
    for prior, message in [
        (lambda: None, "learned"),
        (lambda: bd.FinitePrior([[0.5, 0.5]]), "one share for each cell"),
        (lambda: bd.FinitePrior([[5, 3, 2]]), "add up to 1"),
        (lambda: bd.FinitePrior([[1, 0, 0]], [-1]), "none negative"),
        (lambda: bd.DirichletMixture([bd.DirichletTree(1)]), "components is"),
        (lambda: bd.linear_code_prior(4, 5, 0), "at most the number of positions"),
    ]:
        with pytest.raises(bd.InputError, match=message):
            bd.check_adaptivity(prior(), THREE, n=9, n_queries=9, accuracy=0.1)


@pytest.mark.parametrize(
    ("arguments", "status", "text"),
    [
        ("--cells 100 --n 50000 --queries 1000000 --accuracy 0.02 --strict", 0, "21,780"),
        ("--cells 100 --n 5000 --queries 1000000 --accuracy 0.02 --strict", 3, "Not certified"),
        ("--cells 48 --n 6 --queries 1000 --accuracy 0.15 --prior code:6", 0, "Unsafe"),
        ("--cells 8 --n 9000 --queries 10 --accuracy 0.1 --prior mixture:1,5", 0, "Safe"),
        ("--cells 1 --n 1 --queries 10 --accuracy 0.1 --prior tree:1,2", 0, "any number"),
        ("--cells 8 --n 9 --queries 10 --accuracy 2", 1, "--accuracy is 2.0"),
        ("--cells 2e24 --n 9 --queries 10 --accuracy 0.1", 1, "--cells is 2e+24"),
        ("--cells 8 --n 9 --queries 10 --accuracy 0.1 --prior flat", 2, "dirichlet:ALPHA"),
    ],
)
def test_command(arguments, status, text):
    result = CliRunner().invoke(main, ["check", *arguments.split()])
    assert (result.exit_code, text in result.output) == (status, True)
