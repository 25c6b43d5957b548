"""Variance proxies, against moment generating functions that are summed term by term."""

import itertools
import subprocess
import sys
from decimal import Decimal, localcontext

import numpy as np
import pytest
from enumeration import enumerate_posterior, log_dirichlet_multinomial
from hypothesis import given, settings
from hypothesis import strategies as st
from releases import random_observations
from scipy import sparse, stats
from scipy.optimize import minimize_scalar
from scipy.special import gammaln, logsumexp

import bayesdp as bd
from bayesdp import col
from bayesdp.adaptivity.cumulants import mixture_proxy, optimal_proxies

COIN = bd.Domain(heads=[False, True])
FOUR = bd.Domain(x=range(4))
pytestmark = pytest.mark.filterwarnings("ignore::bayesdp.FitWarning")


def of_beta(a, b):
    return bd.subgaussian(bd.Beta(a, b), col("heads"), domain=COIN)


def log_moments(log_chances, splits, count):
    """log E X^j for j below `count`, where X is a product of Betas in each part of a mixture."""
    logs = np.empty(count)
    for j in range(count):
        top = log_chances.max()
        logs[j] = top + np.log(np.exp(log_chances - top).sum())
        log_chances = log_chances + sum(np.log((a + j) / (a + b + j)) for a, b in splits)
    return logs - logs[0]


def upper_proxy(moments):
    """The largest 2 K(t) / t^2 on a grid of the t > 0 for which these moments are enough."""
    j, t = np.arange(len(moments)), np.geomspace(0.05, len(moments) * 0.7, 300)[:, None]
    cumulants = logsumexp(moments + j * np.log(t) - gammaln(j + 1), axis=1) - t[:, 0] * np.exp(moments[1])
    return (2 * cumulants / t[:, 0] ** 2).max()


def true_proxy(log_chances, a, b, count=400):
    return max(upper_proxy(log_moments(log_chances, [pair], count)) for pair in ((a, b), (b, a)))


def enumerated_proxy(listed, alpha, cells):
    inside, whole = listed.tables[:, cells].sum(axis=1), listed.tables.sum(axis=1)
    pairs, which = np.unique(np.stack([inside, whole]), axis=1, return_inverse=True)
    chances = np.bincount(which.reshape(-1), listed.chances)
    (inside, whole), own = pairs[:, chances > 0], alpha[cells].sum()
    return true_proxy(np.log(chances[chances > 0]), own + inside, alpha.sum() - own + whole - inside)


@pytest.mark.parametrize(("a", "b", "proxy"), [(1, 2, 0.0614342), (10, 90, 0.0022566), (2, 998, 0.000204691)])
def test_known_values(a, b, proxy):
    for found in (of_beta(a, b), of_beta(b, a)):
        assert found.optimal == pytest.approx(proxy, rel=5e-6)
        assert (found.bound, found.sharper) == pytest.approx((1 / (4 * (a + b) + 2), 1 / (4 * (a + b + 1))))
        assert found.is_beta
    assert (of_beta(a, b).alpha, of_beta(a, b).beta) == (a, b)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (1e-3, 2e-3),
        (1e-3, 29),
        (1e-3, 31),
        (1e-12, 31),
        (0.5, 40),
        (200, 330),
        (200, 345),
        (999, 1001),
        (3, 400),
    ],
)
def test_optimal_matches_forty_digit_arithmetic(a, b):
    def negated(log_t):
        with localcontext(prec=40):
            t, top, bottom = Decimal(np.exp(log_t)), Decimal(a), Decimal(a) + Decimal(b)
            term = whole = Decimal(1)
            for k in range(int(2 * t) + 80):
                term *= t * (top + k) / (bottom + k) / (k + 1)
                whole += term
            return -float(2 * (whole.ln() - t * top / bottom) / t**2)

    best = minimize_scalar(negated, bounds=(-1, np.log(5 * (a + b) + 80)), options={"xatol": 1e-7})
    assert of_beta(a, b).optimal == pytest.approx(-best.fun, rel=1e-8, abs=0)


def test_optimal_reaches_its_large_deviation_limit():
    x = np.linspace(0.01, 0.99, 200_000)
    for mean in (1e-12, 0.1, 0.45):
        divergence = mean * np.log(mean / x) + (1 - mean) * np.log((1 - mean) / (1 - x))
        limit = ((x - mean) ** 2 / (2 * divergence))[np.abs(x - mean) > 0.01].max()
        assert of_beta(1e9 * mean, 1e9 * (1 - mean)).optimal * 1e9 == pytest.approx(limit, rel=1e-6)


@settings(max_examples=300)
@given(st.floats(-3, 9), st.floats(-3, 9))
def test_proxies_are_in_order(log_a, log_b):
    a, b = 10**log_a, 10**log_b
    found = of_beta(a, b)
    assert 0 < found.variance <= found.optimal <= found.sharper <= found.bound
    # `optimal` is clipped to that order, so check that the clip only removes rounding.
    assert optimal_proxies(np.array([a]), np.array([b]))[0] == pytest.approx(found.optimal, rel=1e-8, abs=0)
    assert found.variance == pytest.approx(a * b / (a + b) ** 2 / (a + b + 1), rel=1e-6, abs=0)


def test_tails_and_widths_hold_and_are_not_idle():
    found, law = of_beta(30, 70), stats.beta(30, 70)
    for accuracy in (0.02, 0.1, 0.3):
        assert law.cdf(0.3 - accuracy) + law.sf(0.3 + accuracy) <= found.tail(accuracy)
    assert found.tail(found.half_width(0.01, n_queries=50)) == pytest.approx(0.01 / 50)
    assert found.half_width(0.05) < 1.5 * (law.isf(0.025) - 0.3)


def test_every_way_of_writing_queries_agrees():
    domain, alpha = bd.Domain(a=["p", "q"], b=range(3)), np.arange(1.0, 7).reshape(2, 3)
    rows = np.tile(np.eye(3), 2)

    def alphas(query):
        return bd.subgaussian(bd.Dirichlet(alpha), query, domain=domain).alpha

    matrices = [
        rows,
        rows > 0,
        rows.tolist(),
        sparse.csr_array(rows),
        np.asfortranarray(rows),
        -0.0 * rows + rows,
    ]
    for query in [
        *matrices,
        bd.Linear(rows.reshape(3, 2, 3)),
        bd.Histogram("b"),
        bd.Histogram("b") / bd.Count(),
    ]:
        assert alphas(query).tolist() == [5, 7, 9]
    assert alphas(bd.Histogram("a", "b")).tolist() == alpha.tolist()
    assert alphas(bd.Cdf("b")).tolist() == [5, 12, 21]
    assert alphas(bd.Mean("b", clip=(0, 1))) == alphas(col("b") > 0) == 16
    assert bd.subgaussian(bd.Dirichlet(alpha), bd.Count(), domain=domain).optimal == 0


def test_a_weighted_query_is_certified_but_not_called_a_beta():
    found = bd.subgaussian(
        bd.Dirichlet([1, 2, 3, 4]), np.array([[1, 0.5, 0.5, 0], [1, 0, 1, 0]]), domain=FOUR
    )
    assert found.is_beta.tolist() == [False, True]
    shares = np.random.default_rng(0).dirichlet([1, 2, 3, 4], 20_000) @ [1, 0.5, 0.5, 0]
    assert found.alpha[0] == 3.5
    for t in (-8, 8):
        values = np.exp(t * (shares - 0.35))
        assert values.mean() + 5 * stats.sem(values) < np.exp(found.optimal[0] * t**2 / 2)


def test_mixtures_of_betas_and_of_points():
    rng = np.random.default_rng(1)
    for _ in range(12):
        logs, (a, b) = rng.normal(0, 6, 3), 10 ** rng.uniform(-0.5, 1.5, (2, 3))
        assert 1 <= mixture_proxy(logs, a / (a + b), a + b) / true_proxy(logs, a, b) < 1.5
    mixture = bd.DirichletMixture([bd.Beta(30, 2), bd.Beta(2, 30)], [1, 99])
    found = bd.subgaussian(mixture, col("heads"), domain=COIN)
    assert 1 <= found.bound / true_proxy(np.log([1, 99]), np.array([30, 2]), np.array([2, 30])) < 1.1
    assert np.isnan(found.alpha)
    # Kearns and Saul's proxy for a coin.
    found = bd.subgaussian(bd.FinitePrior([[0.8, 0.2], [0.3, 0.7]], [9, 1]), col("heads"), domain=COIN)
    assert 1 <= found.bound / (0.5**2 * 0.8 / (2 * np.log(9))) < 1.02


def test_a_weight_that_underflows_still_counts():
    after = bd.FinitePrior([[0.8, 0.2], [0.2, 0.8]]).update([600, 0])
    kearns_saul = 0.6**2 / (2 * 600 * np.log(4))
    assert 1 <= bd.subgaussian(after, col("heads"), domain=COIN).bound / kearns_saul < 1.02
    assert after.update([0, 601]).weights == pytest.approx([0.2, 0.8])
    mixture = bd.DirichletMixture([bd.Dirichlet([8e4, 2e4]), bd.Dirichlet([2e4, 8e4])])
    assert mixture.update([900, 0], COIN).update([0, 900], COIN).weights == pytest.approx([0.5, 0.5])


@pytest.mark.parametrize("levels", [[3.0], [20.0, 0.1], [0.5, 30.0], [4.0, 2.0]])
def test_tree_priors(levels):
    found = bd.subgaussian(bd.DirichletTree(levels), bd.Cdf("x"), domain=FOUR)
    top, below = levels[0], levels[-1]
    assert (found.alpha[1], found.beta[1], found.is_beta[1]) == (top, top, True)
    assert found.optimal[0] >= upper_proxy(log_moments(np.zeros(1), [(top, top), (below, below)], 600))
    assert found.is_beta[0] == (top == 2 * below)


def test_exact_results_give_conjugate_answers():
    cells = bd.Observation(bd.Histogram("x"), bd.Exact(), result=[5, 0, 7, 8])
    found = bd.subgaussian(
        bd.fit(bd.Release(FOUR, [cells]), prior=bd.Dirichlet(1), draws=10), bd.Histogram("x")
    )
    assert (found.alpha.tolist(), found.beta.tolist()) == ([6, 1, 8, 9], [18, 23, 16, 15])

    half = bd.Observation(bd.Count(col("x") < 2), bd.Exact(), result=400)
    posterior = bd.fit(bd.Release(FOUR, [half], n=1000), prior=bd.Dirichlet(1), draws=10)
    found = bd.subgaussian(posterior, bd.Cdf("x"))
    assert (found.alpha[1], found.beta[1]) == pytest.approx((402, 602))
    # The split of that half was not seen, so n must not narrow it.
    assert 1 <= found.optimal[0] / upper_proxy(log_moments(np.zeros(1), [(402, 602), (1, 1)], 600)) < 3


@pytest.mark.parametrize("seed", range(8))
def test_noisy_nodes_are_within_twice_the_enumerated_proxy(seed):
    rng = np.random.default_rng(seed)
    alpha, counts = 10 ** rng.uniform(-0.5, 0.7, 4), rng.multinomial(24, [0.1, 0.2, 0.3, 0.4])
    observations = random_observations(rng, counts, lambda: rng.uniform(0.5, 4), conflict=4.0 * (seed > 5))
    release = bd.Release(FOUR, observations, n=(10, 30) if seed % 2 else 24)
    posterior = bd.fit(release, prior=bd.Dirichlet(alpha), draws=10, seed=0)
    listed = enumerate_posterior(release, alpha)
    for measurement in release.measurements:
        cells = measurement.matrix.toarray()[0] > 0
        if not cells.all():
            assert (
                1 - 1e-9
                <= bd.subgaussian(posterior, cells).bound / enumerated_proxy(listed, alpha, cells)
                < 2
            )
    others = np.array([[1, 0, 1, 0], [1, 0, 0, 1], [1, 1, 0, 0]]) > 0
    for cells, bound in zip(others, bd.subgaussian(posterior, others).bound, strict=True):
        assert enumerated_proxy(listed, alpha, cells) <= bound * (1 + 1e-9)


@pytest.mark.parametrize(
    ("mechanism", "result"),
    [(bd.Laplace(scale=0.5), 12.3), (bd.Laplace(scale=8), 500.0), (bd.Gaussian(sigma=25), -20.0)],
)
def test_a_noisy_count_needs_its_far_tails(mechanism, result):
    n, counts = 800, np.arange(801.0)
    observation = bd.Observation(bd.Count(col("heads")), mechanism, result=result)
    posterior = bd.fit(bd.Release(COIN, [observation], n=n), prior=bd.Beta(1, 1), seed=0)
    logs = np.array([observation.log_likelihood(count) for count in counts])
    truth, found = true_proxy(logs, counts + 1, n + 1 - counts, 4500), bd.subgaussian(posterior, col("heads"))
    assert 1 <= found.bound / truth < 1.5
    # Negative controls: neither the draws nor the conjugate formula would hold.
    assert found.estimate < truth
    assert 1 / (4 * (n + 2) + 2) < truth
    variance = posterior.ask(bd.Count(col("heads")) / n, about="population").sd ** 2
    assert 0.999 * variance <= found.estimate


@pytest.mark.parametrize("mechanism", [bd.Laplace(scale=3), bd.Gaussian(sigma=9)])
def test_an_unknown_total(mechanism):
    release = bd.Release(COIN, [bd.Observation(bd.Histogram("heads"), mechanism, result=[70.0, 21.0])])
    tables = np.indices((260, 200)).reshape(2, -1).T
    measurement = release.measurements[0]
    logs = measurement.mechanism.log_likelihood(measurement.result, tables.astype(float), None)
    logs = logs + log_dirichlet_multinomial(tables, np.array([0.5, 0.5]))
    tables, logs = tables[logs > logs.max() - 70], logs[logs > logs.max() - 70]
    found = bd.subgaussian(bd.fit(release, prior=bd.Dirichlet(0.5), draws=10, seed=0), bd.Histogram("heads"))
    ratios = found.bound / true_proxy(logs, *(tables.T + 0.5), count=300)
    assert ((ratios >= 1) & (ratios < 2)).all()


def _wide_posterior(cells, *others):
    """Its shares are normal, so a proxy is a variance. Also gives that of half of the cells."""
    n, sigma = cells * 10**5, 3000.0
    counts = bd.Observation(bd.Histogram("x"), bd.Gaussian(sigma), result=np.full(cells, 1e5))
    release = bd.Release(bd.Domain(x=range(cells)), [counts, *others], n=n)
    return bd.fit(release, prior=bd.Dirichlet(1), draws=10, seed=0), (cells * sigma**2 / n + 1) / (4 * n)


def test_scattered_cells_lose_no_more_of_the_margin_than_neighbours():
    posterior, variance = _wide_posterior(512)
    scattered, together = bd.subgaussian(posterior, np.array([[0, 1] * 256, [0] * 256 + [1] * 256])).bound
    assert 1.1 * variance < 0.98 * together < scattered < 2 * variance


def test_a_measured_cdf_is_a_deep_tree():
    vague = bd.Observation(bd.Cdf("x", normalize=False), bd.Gaussian(1e8), result=np.arange(1, 1101) * 1e5)
    posterior, variance = _wide_posterior(1100, vague)
    assert 1.1 < bd.subgaussian(posterior, col("x") < 550).bound / variance < 2.5


@pytest.mark.parametrize(
    ("n", "top", "below", "most"),
    [(40, 1, 1, 2), ((30, 42), 1, 1, 2), (40, 3, 1, 2)]
    # These are valid but loose, as docs/adaptivity.md says.
    + [(40, 5, 5, 3), (40, 50, 50, 7), (40, 50, 1, 30), (40, 1, 50, 50)],
)
def test_a_noisy_tree_posterior(n, top, below, most):
    cells = bd.Observation(bd.Histogram("x"), bd.Laplace(scale=1.5), result=[3.0, 14.0, 9.0, 12.0])
    release = bd.Release(FOUR, [cells], n=n)

    def log_prior(tables):
        pairs = (tables.reshape(-1, 2, 2).sum(axis=2), tables[:, :2], tables[:, 2:])
        return sum(map(log_dirichlet_multinomial, pairs, np.outer([top, below, below], [1, 1])))

    listed = enumerate_posterior(release, log_prior=log_prior)
    parts = np.stack([listed.tables[:, 0], listed.tables[:, 1], listed.tables[:, 2:].sum(axis=1)])
    (own, sibling, rest), which = np.unique(parts, axis=1, return_inverse=True)
    logs = np.log(np.bincount(which.reshape(-1), listed.chances))
    splits = [(top + own + sibling, top + rest), (below + own, below + sibling)]
    truth = upper_proxy(log_moments(logs, splits, 800))
    posterior = bd.fit(release, prior=bd.DirichletTree([top, below]), draws=10, seed=0)
    assert 1 <= bd.subgaussian(posterior, col("x") == 0).bound / truth < most


def test_a_learned_prior_certifies_only_the_range():
    cells = bd.Observation(bd.Histogram("x"), bd.Laplace(scale=2), result=[30, 140, 90, 120])
    found = bd.subgaussian(bd.fit(bd.Release(FOUR, [cells]), seed=0), [[1, 0, 0, 0], [0.5, 0.5, 0.5, 1]])
    assert found.bound.tolist() == [1 / 4, 1 / 16]
    assert "learned" in str(found)
    assert (found.estimate < 0.002).all()


@pytest.mark.parametrize("kind", ["wide", "listed", "prefixes"])
def test_a_posterior_that_holds_no_whole_table_certifies_the_range(kind):
    domain = bd.Domain({f"q{index}": range(8) for index in range(5 if kind == "listed" else 10)})
    names, noise = domain.names, bd.Gaussian(3)
    pairs = [bd.Histogram(*pair) for pair in itertools.pairwise(names)]
    observations = [bd.Observation(pair, noise, result=np.full((8, 8), 20)) for pair in pairs]
    if kind == "prefixes":
        domain = bd.Domain(q0=bd.Continuous(0, 8))
        observations = [bd.Observation(bd.Prefixes("q0", depth=1, opened=[0]), noise, result=[640, 640])]
    posterior, low = bd.fit(bd.Release(domain, observations), draws=400, seed=1), bd.Count(col("q0") < 4)
    assert type(posterior) is not bd.Posterior
    for query in [low, [low]] if kind == "listed" else [low]:
        found = bd.subgaussian(posterior, query)
        assert found.bound == 1 / 4
        assert 0.7 < found.estimate / posterior.ask(low / bd.Count(), "population").sd ** 2 < 2


@pytest.mark.parametrize(
    ("query", "message"),
    [
        (bd.Sum("x"), "weight 2.0 to the cell at x=2"),
        (np.array([[0, 0, 0, 1], [0, -0.1, 0, 0]]), "at row=1 gives the weight -0.1"),
        (np.array([[0, np.nan, 0, 1]]), "weight nan"),
        (np.ones((2, 3)), "shape"),
        (bd.Count(col("x") < 1) / bd.Count(col("x") < 2), "not the average"),
        (bd.Mean("x", col("x") < 2), "not the average"),
        (bd.Quantile("x", 0.5), "not the average"),
        ("x", "give one such as"),
    ],
)
def test_bad_queries(query, message):
    with pytest.raises(bd.InputError, match=message):
        bd.subgaussian(bd.Dirichlet(1), query, domain=FOUR)


def test_other_mistakes():
    for call, message in [
        (lambda: bd.subgaussian(bd.Dirichlet(1), bd.Count()), "Give domain"),
        (lambda: bd.subgaussian(bd.DirichletTree(), bd.Count(), domain=FOUR), "learned"),
        (
            lambda: bd.subgaussian(bd.Dirichlet(1), col("x") < 1, domain=bd.Domain(x=bd.Continuous(0, 2))),
            "bins",
        ),
        (lambda: of_beta(1, 2).estimate, "no draws"),
        (lambda: of_beta(1, 2).tail(0), "between 0 and 1"),
        (lambda: of_beta(1, 2).half_width(1), "between 0 and 1"),
    ]:
        with pytest.raises(bd.InputError, match=message):
            call()


def test_the_conjugate_bound_and_the_checker_load_nothing_slow():
    code = (
        "import sys, bayesdp as bd; domain = bd.Domain(x=range(4));"
        "bd.subgaussian(bd.Dirichlet(1), bd.Histogram('x'), domain=domain).bound;"
        "str(bd.check_adaptivity(bd.Dirichlet(1), domain, n=10**5, n_queries=9, accuracy=0.1));"
        "assert not {'numba', 'arviz', 'matplotlib', 'scipy.stats', 'scipy.optimize'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_list_of_queries_is_many_queries():
    queries = [col("x") < 1, bd.Count(col("x") < 4), bd.Mean(col("x").map(lambda x: x / 9))]
    assert bd.subgaussian(bd.Dirichlet(1), queries, domain=bd.Domain(x=range(10))).alpha == pytest.approx(
        [1, 4, 5]
    )
