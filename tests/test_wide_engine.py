"""Fits of domains that are too large to list."""

import itertools
import warnings

import numpy as np
import pandas as pd
import pytest

import bayesdp as bd
from bayesdp import col
from bayesdp.inference.wide import engine, making
from bayesdp.inference.wide.junction import cliques_of, conditionals
from bayesdp.inference.wide.posterior import WidePosterior

NAMES = [f"x{i}" for i in range(12)]
DOMAIN = bd.Domain({name: range(6) if i % 2 else list("abcde") for i, name in enumerate(NAMES)})
TREE = [*itertools.pairwise(NAMES), ("x0", "x4"), ("x6", "x7", "x9")]


def records(n, seed=0):
    """Each attribute follows the one before, and all follow a trait that no table shows."""
    rng, columns = np.random.default_rng(seed), {}
    trait, last = rng.standard_normal((2, n))
    for name in NAMES:
        last = 0.5 * last + 0.4 * rng.choice([-1, 1]) * trait + 0.7 * rng.standard_normal(n)
        values = np.array(DOMAIN[name] if isinstance(DOMAIN[name], range) else list("abcde"))
        columns[name] = values[np.digitize(last, np.linspace(-1.3, 1.3, len(values) - 1))]
    return pd.DataFrame(columns)


def table(frame, names):
    labels = [list(DOMAIN[name]) if name in NAMES[1::2] else list("abcde") for name in names]
    counts = frame.groupby(list(names)).size()
    index = pd.MultiIndex.from_product(labels) if len(names) > 1 else labels[0]
    return counts.reindex(index, fill_value=0).to_numpy().reshape([len(each) for each in labels])


def measured(frame, scopes, mechanism, seed=0):
    rng = np.random.default_rng(seed)
    return [
        bd.Observation(bd.Histogram(*names), mechanism, result=mechanism.simulate(table(frame, names), rng))
        for names in scopes
    ]


def in_parts(release, prior=None, draws=1000):
    result = engine.fit(release, prior or bd.LogLinear(), draws, np.random.SeedSequence(1))
    assert not result.warnings
    return WidePosterior(release, prior, result.method, result.diagnostics, None, "", result.draws, None)


def width(answer):
    return np.diff(answer.interval(0.9), axis=0)[0] + 3


def covers(answer, true):
    low, high = answer.interval(0.9)
    return ((low <= true) & (true <= high))[true > 20]


FRAME = records(6000)


@pytest.fixture(scope="module")
def posterior():
    return bd.fit(bd.Release(DOMAIN, measured(FRAME, TREE, bd.DiscreteGaussian(sigma=8))), draws=400, seed=1)


def test_answers_agree_with_each_other_and_with_the_synthetic_records(posterior):
    assert "expectation propagation" in posterior.method and posterior.draws == 400
    for about in ("dataset", "population"):
        triple = posterior.ask(bd.Histogram("x0", "x5", "x11"), about).draws
        assert np.allclose(triple.sum(axis=2), posterior.ask(bd.Histogram("x11", "x0"), about).draws.mT)
        assert np.allclose(triple.sum(axis=(1, 2, 3)), posterior.ask(bd.Count()).draws)
    triple = posterior.ask(bd.Histogram("x0", "x5", "x11")).draws
    for draw in (0, 33, 399):
        assert (table(posterior.synthetic(draw), ["x0", "x5", "x11"]) == triple[draw]).all()
    everywhere = col("x1") >= 1
    for name in NAMES[2:]:
        everywhere &= col(name) != (0 if name in NAMES[1::2] else "a")
    frame = posterior.synthetic(7)
    assert (
        posterior.ask(bd.Count(everywhere)).draws[7] == (~frame.iloc[:, 1:].isin([0, "a"])).all(axis=1).sum()
    )
    assert posterior.ask(bd.Mean("x3", col("x8") == "b")).draws[7] == frame.x3[frame.x8 == "b"].mean()


def test_draws_depend_on_neither_the_threads_nor_the_order_of_asking(posterior, monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    again, queries = bd.fit(posterior.release, draws=400, seed=1), [bd.Histogram("x1", "x10"), bd.Count()]
    for about in ("population", "dataset"):
        found = [again.ask(query, about).draws for query in queries[::-1]][::-1]
        assert all(
            (posterior.ask(q, about).draws == draws).all() for q, draws in zip(queries, found, strict=True)
        )


def test_intervals_include_the_dependence_that_no_table_measured(posterior):
    apart = [pair for pair in itertools.combinations(NAMES, 2) if not any({*pair} <= {*s} for s in TREE)]
    answers = {pair: posterior.ask(bd.Histogram(*pair)) for pair in apart}
    assert np.concatenate([covers(answers[pair], table(FRAME, pair)) for pair in apart]).mean() > 0.85
    # The control: sampling error about conditional independence is far too narrow.
    near = [np.abs(a.mean - table(FRAME, pair)) < 1.645 * np.sqrt(a.mean + 64) for pair, a in answers.items()]
    assert np.concatenate(near, axis=None).mean() < 0.75
    assert answers["x1", "x10"].rests_on_prior.mean() > 0.8
    assert not posterior.ask(bd.Histogram("x1", "x2")).rests_on_prior.any()


def test_the_results_are_checked_against_their_noise(posterior):
    assert not posterior.predictive_check().notes
    honest, overstated = (
        measured(FRAME, TREE, bd.Gaussian(sigma=8)),
        measured(FRAME, TREE, bd.Gaussian(sigma=80)),
    )
    wrong = bd.Observation(honest[1].query, honest[1].mechanism, result=overstated[1].result)
    with pytest.warns(bd.MisfitWarning, match="does not fit its stated noise"):
        bd.fit(bd.Release(DOMAIN, [honest[0], wrong, *honest[2:]]), draws=40, seed=1)


def test_a_saved_posterior_gives_the_same_answers(posterior, tmp_path):
    posterior.save(tmp_path / "wide.nc")
    loaded, query = bd.load(tmp_path / "wide.nc"), bd.Histogram("x2", "x9")
    for about in ("dataset", "population"):
        assert (loaded.ask(query, about).draws == posterior.ask(query, about).draws).all()
    assert (loaded.ask(query).prior_share == posterior.ask(query).prior_share).all()
    assert repr(loaded) == repr(posterior) and loaded.synthetic(5).equals(posterior.synthetic(5))


@pytest.mark.parametrize("times", [1, 10**5])
def test_exact_tables_on_a_tree_are_met_in_every_draw(times):
    tables = {pair: table(FRAME, pair) * times for pair in itertools.pairwise(NAMES)}
    observations = [bd.Observation(bd.Histogram(*pair), bd.Exact(), result=t) for pair, t in tables.items()]
    found = bd.fit(bd.Release(DOMAIN, observations), draws=8, seed=1)
    assert all((found.ask(bd.Histogram(*pair)).draws == t).all() for pair, t in tables.items())


def test_exact_margins_and_totals_are_met_and_contradictions_are_named():
    noisy = measured(FRAME, TREE, bd.Laplace(scale=10))
    exact = measured(FRAME, [("x3",), ("x6",)], bd.Exact())
    found = bd.fit(bd.Release(DOMAIN, noisy + exact, n=len(FRAME)), draws=40, seed=1)
    assert all((found.ask(each.query).draws == each.result).all() for each in exact)
    with pytest.raises(bd.InputError, match=r"Observation 1[45], Histogram\(x[36]\), cannot be met"):
        bd.fit(bd.Release(DOMAIN, noisy + exact, n=len(FRAME) + 50), draws=40)


def test_many_records_keep_the_noise_of_their_tables_and_small_groups_spread(monkeypatch):
    monkeypatch.setattr(making, "MAX_BYTES", 2**25)
    rng, observations, tables = np.random.default_rng(0), [], {p: table(FRAME, p) * 10**4 for p in TREE}
    for names, true in tables.items():
        observations.append(
            bd.Observation(bd.Histogram(*names), bd.Gaussian(10), result=rng.normal(true, 10))
        )
    rare = np.zeros((5, 2))
    rare[:, 0], rare[2] = tables["x0", "x1"].sum(axis=1), [tables["x0", "x1"][2].sum() - 300, 300]
    observations.append(bd.Observation(bd.Histogram("x0", "rare"), bd.Gaussian(1), result=rare))
    domain = bd.Domain({**DOMAIN.attributes, "rare": [False, True]})
    found = bd.fit(bd.Release(domain, observations), draws=100, seed=1)
    assert "in lots of" in found.method
    for names, true in tables.items():
        answer = found.ask(bd.Histogram(*names))
        assert answer.sd.max() < 14 and np.abs(answer.mean - true).max() < 45
    # Its 300 records are fewer than one lot, and yet do not all go together.
    assert np.median(found.ask(bd.Histogram("x11", where=col("rare"))).draws.max(axis=1)) < 200


def test_impossible_cells_stay_empty_and_unmeasured_attributes_stay_open():
    domain = bd.Domain({**DOMAIN.attributes, "age": range(40), "never": ["p", "q", "r"]})
    domain = domain.exclude((col("x1") == 0) & (col("x10") == "e")).exclude(
        (col("never") == "p") & (col("x2") == "a")
    )
    frame = FRAME[~((FRAME.x1 == 0) & (FRAME.x10 == "e"))]
    decades = bd.Observation(
        bd.Histogram(col("age") // 10), bd.Gaussian(5), result=[len(frame) - 900, 500, 300, 100]
    )
    found = bd.fit(bd.Release(domain, [*measured(frame, TREE, bd.Gaussian(8)), decades]), draws=200, seed=1)
    for draw in range(0, 200, 20):
        made = found.synthetic(draw)
        assert not ((made.x1 == 0) & (made.x10 == "e") | (made.never == "p") & (made.x2 == "a")).any()
    assert found.ask(bd.Count(col("age") >= 30)).mean == pytest.approx(100, abs=10)
    for open_question in (col("age") == 15, col("never") == "q"):
        answer = found.ask(bd.Count(open_question))
        assert answer.sd > 0.4 * answer.mean and answer.rests_on_prior


def test_the_total_is_as_the_tables_give_it_however_loud_their_noise():
    observations = measured(FRAME, list(itertools.pairwise(NAMES)), bd.Gaussian(200))
    least_squares, sd = np.mean([np.sum(each.result) for each in observations]), 200 * (30 / 11) ** 0.5
    answer = bd.fit(bd.Release(DOMAIN, observations), draws=400, seed=1).ask(bd.Count())
    assert answer.mean == pytest.approx(least_squares, abs=4 * sd / 400**0.5)
    assert answer.sd == pytest.approx(sd, rel=4 / 800**0.5)
    above = bd.fit(bd.Release(DOMAIN, observations, n=(int(least_squares), 10**6)), draws=400, seed=1)
    half_normal = least_squares + sd * (2 / np.pi) ** 0.5
    assert above.ask(bd.Count()).mean == pytest.approx(half_normal, abs=4 * sd / 400**0.5)


@pytest.mark.parametrize("times", [1, 1000])
def test_a_sum_of_uncertain_cells_keeps_its_own_precision(times):
    tables = [bd.Observation(bd.Histogram(*p), bd.Gaussian(3), result=table(FRAME, p) * times) for p in TREE]
    count, true = bd.Count((col("x1") > 2) & (col("x5") < 2)), len(FRAME.query("x1 > 2 & x5 < 2")) * times
    release = bd.Release(DOMAIN, [*tables, bd.Observation(count, bd.Gaussian(5), result=true)])
    answer = bd.fit(release, draws=64, seed=1).ask(count)
    assert abs(answer.mean - true) < 3 and answer.sd == pytest.approx(5, rel=4 / 128**0.5)


def test_a_bound_cuts_off_a_posterior_and_is_no_measurement(posterior):
    count = bd.Count((col("x1") > 2) & (col("x5") < 2))
    middle = int(posterior.ask(count).quantile(0.5))
    for side, sign in (("low", 1), ("high", -1)):
        answer = posterior.update(bd.Observation.constraint(count, **{side: middle})).ask(count)
        assert (sign * (answer.draws - middle)).min() >= -2 and answer.sd > 0.05 * middle


def test_a_count_that_closes_a_cycle_leaves_strong_tables_as_they_were():
    steps = np.random.default_rng(0).binomial(3, 0.3, (1500, 12))
    frame = pd.DataFrame(steps.cumsum(axis=1) % 8, columns=NAMES)
    noise, rng = bd.Gaussian(5), np.random.default_rng(1)
    true = [(bd.Count((col("x0") < 4) & (col("x5") < 4)), len(frame.query("x0 < 4 & x5 < 4")))]
    for a, b in itertools.pairwise(NAMES):
        true.append((bd.Histogram(a, b), np.bincount(frame[a] * 8 + frame[b], minlength=64).reshape(8, 8)))
    observations = [bd.Observation(query, noise, result=rng.normal(t, 5)) for query, t in true]
    found = bd.fit(bd.Release(bd.Domain(dict.fromkeys(NAMES, range(8))), observations), draws=100, seed=1)
    assert max(np.max(found.ask(query).sd) for query, _ in true) < 5 * 1.5


def test_values_that_no_table_tells_apart_can_be_asked_about():
    halves = bd.Observation(
        bd.Histogram(col("x1") // 3, col("x3") // 3), bd.Gaussian(5), result=[[90, 10], [20, 80]]
    )
    answer = bd.fit(bd.Release(DOMAIN, halves), draws=100, seed=1).ask(bd.Histogram("x0"))
    assert answer.mean.sum() == pytest.approx(200, abs=4) and answer.rests_on_prior.all()


def test_no_records_at_all():
    empty = bd.fit(bd.Release(DOMAIN, measured(FRAME[:0], TREE, bd.Gaussian(5)), n=0), draws=8, seed=1)
    assert not empty.ask(bd.Histogram("x0", "x5")).draws.any() and len(empty.synthetic()) == 0


def test_conditionals_are_those_of_greatest_entropy():
    sizes, scopes = [2, 3, 2, 4, 3], [(0, 1), (1, 2), (2, 3), (0, 3), (3, 4), (1, 4)]
    whole = np.random.default_rng(0).gamma(0.3, size=sizes)
    tables = {s: whole.sum(tuple(set(range(5)) - set(s)), keepdims=True) / whole.sum() for s in scopes}
    raked = np.ones(sizes)
    for scope in scopes * 200:
        raked *= tables[scope] / raked.sum(tuple(set(range(5)) - set(scope)), keepdims=True)
    cliques = cliques_of(sizes, scopes)
    own = [{s: tables[s].squeeze() for s in scopes if c[-1] in s and set(s) <= set(c)} for c in cliques]
    operands = zip(conditionals(cliques, sizes, own, {}), map(list, cliques), strict=True)
    assert np.einsum(*itertools.chain(*operands), list(range(5))) == pytest.approx(raked, rel=0.01)


def small_release(kind):
    frame, noise = FRAME[:3000], bd.DiscreteGaussian(sigma=12)
    domain = bd.Domain({name: DOMAIN[name] for name in NAMES[:4]})
    chain = list(itertools.pairwise(NAMES[:4]))
    mean = frame.groupby("x0").x3.mean().to_numpy()
    observations = {
        "chain": lambda: measured(frame, chain, noise),
        "cycle": lambda: measured(frame, [*chain, ("x0", "x3")], bd.DiscreteLaplace(scale=8)),
        "triple": lambda: measured(frame, [*chain, ("x0", "x1", "x2"), ("x3",)], noise),
        "loud": lambda: measured(frame, chain, bd.Gaussian(sigma=60)),
        "suppressed": lambda: measured(frame, chain, noise.keep_at_least(40)),
        "clamped": lambda: measured(frame, chain, bd.Laplace(scale=15).clamp(0, None)),
        "means": lambda: [
            *measured(frame, chain, noise),
            bd.Observation(bd.Mean("x3", by="x0"), bd.Gaussian(0.02), result=mean, sensitivity=0.01),
            bd.Observation(
                bd.Count((col("x1") > 3) & (col("x3") < 3)), noise, result=len(frame.query("x1 > 3 & x3 < 3"))
            ),
        ],
    }[kind]()
    return bd.Release(domain, observations)


@pytest.mark.parametrize("kind", ["chain", "cycle", "triple", "loud", "suppressed", "clamped", "means"])
def test_it_is_near_the_engine_for_whole_tables(kind):
    release = small_release(kind)
    with warnings.catch_warnings(action="ignore", category=bd.ConvergenceWarning):
        whole, parts = bd.fit(release, prior=bd.LogLinear(), draws=1000, seed=1), in_parts(release)
        queries = {
            "measured": [each.query for each in release.observations] + [bd.Histogram(n) for n in NAMES[:4]],
            "unmeasured": [bd.Histogram("x0", "x2"), bd.Histogram("x1", "x3")][kind == "triple" :],
        }
        for name, asked in queries.items():
            pairs = [(whole.ask(query), parts.ask(query)) for query in asked]
            gaps = np.concatenate([(b.mean - a.mean) / (a.sd + 0.5) for a, b in pairs], axis=None)
            widths = np.concatenate([width(b) / width(a) for a, b in pairs], axis=None)
            # The priors differ in detail, so these are bounds on the approximation, not on Monte Carlo error.
            assert np.sqrt((gaps**2).mean()) < (0.7 if kind == "loud" else 0.4) and np.abs(gaps).max() < 1.5
            low, high = {"measured": (0.9, 1.2), "unmeasured": (0.8, 2)}[name]
            assert low < np.median(widths) < high and np.quantile(widths, 0.1) > 0.5
    # The control: the fit of other records is outside these bounds.
    other = in_parts(
        bd.Release(release.domain, measured(FRAME[3000:], [NAMES[:2]], bd.Gaussian(12))), draws=100
    )
    a, b = (each.ask(bd.Histogram("x0", "x1", where=col("x2") == "a")) for each in (whole, other))
    assert np.abs((b.mean - a.mean) / (a.sd + 0.5)).max() > 1.5


def test_cliques_that_are_too_large_are_refused_by_name():
    domain = bd.Domain({name: range(100) for name in "abcdefg"})
    scopes = [*itertools.combinations("abcde", 2), "ef", "fg"]
    tables = [bd.Observation(bd.Histogram(*s), bd.Laplace(1), result=np.ones((100, 100))) for s in scopes]
    with pytest.raises(bd.TooLargeError, match=r"10, Histogram\(d, e\), join .* 10,000,000,000 cells.* GB"):
        bd.fit(bd.Release(domain, tables))


def test_questions_that_are_too_large_or_unbounded_are_refused(posterior):
    with pytest.raises(bd.TooLargeError, match=r"crosses .*'x0'.* 729,000,000 cells and would need 46.7 GB"):
        posterior.ask(bd.Histogram(*NAMES))
    few = [bd.Observation(bd.Count(col(name) == 1), bd.Laplace(1), result=5) for name in NAMES[1::2]]
    few += [
        bd.Observation(bd.Histogram(name, where=col("x1") == 1), bd.Laplace(1), result=[1] * 5)
        for name in NAMES[::2]
    ]
    wide = bd.Domain({**DOMAIN.attributes, **{f"y{i}": [0, 1] for i in range(30)}})
    with pytest.raises(bd.InputError, match="Nothing bounds the number of records"):
        bd.fit(bd.Release(wide, few))
