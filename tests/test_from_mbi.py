"""Runs under mbi 1.1, which OpenDP pins, and under mbi 2."""

from itertools import pairwise

import numpy as np
import pytest
from goodness import DRAWS, fits
from scipy import stats

import bayesdp as bd
from bayesdp import col

mbi = pytest.importorskip("mbi")
Measurement = mbi.LinearMeasurement
needs_mbi_2 = pytest.mark.skipif(not hasattr(mbi, "WeightedQuery"), reason="came with mbi 2")

DOMAIN = mbi.Domain(["age", "sex"], [3, 2])
TABLES = np.random.default_rng(0).integers(0, 60, (3, 3, 2))


def loss(measurements, table):
    """What mbi itself minimises."""
    counts = mbi.Factor(DOMAIN, table.astype(float))
    return sum(
        0.5 * np.sum(np.square((m.query(counts.project(m.clique)) - m.noisy_measurement) / m.stddev))
        for m in measurements
    )


def measured(clique, stddev=3.0, **query):
    blank = Measurement(np.zeros(1), clique, stddev, **query)
    true = np.asarray(blank.query(mbi.Factor(DOMAIN, TABLES[0].astype(float)).project(clique)), dtype=float)
    return Measurement(np.random.default_rng(1).normal(true, stddev), clique, stddev, **query)


QUERIES = {
    "a table": lambda: measured(["age", "sex"]),
    "its transpose": lambda: measured(["sex", "age"]),
    "the total": lambda: measured([]),
    "a stddev for each": lambda: measured(["age"], np.array([1.0, 2, 5])),
    "weights": lambda: measured(["age"], query=lambda f: f.datavector() * np.array([0, -2, 0.5])),
    "a reversed part": lambda: measured(["sex", "age"], query=lambda f: f.datavector()[:1:-1]),
    "a cell twice": lambda: measured(["age"], query=lambda f: f.datavector()[np.array([0, 0, 2])]),
    "running sums": lambda: measured(["sex", "age"], query=lambda f: f.datavector().cumsum()),
    "a matrix": lambda: measured(["age"], query=lambda f: np.array([[1, -1, 0], [0.5, 2, 2]]) @ f.values),
    "a margin": lambda: measured(["age", "sex"], query=lambda f: f.project(["sex"]).datavector()),
}


@pytest.mark.parametrize("kind", QUERIES)
def test_the_likelihood_is_mbis_loss(kind, tmp_path):
    measurements = [QUERIES[kind](), measured(["sex"], 7.0)]
    bd.from_mbi(measurements, DOMAIN, labels={"sex": ["M", "F"]}).save(tmp_path / "release.json")
    release = bd.load(tmp_path / "release.json")
    ours = [release.log_likelihood(table) for table in TABLES]
    assert np.diff(ours) == pytest.approx(-np.diff([loss(measurements, table) for table in TABLES]), 1e-4)


@needs_mbi_2
def test_mbis_own_queries():
    queries = [mbi.SlicedQuery(2), mbi.WeightedQuery(np.arange(6.0)), mbi.DatavectorQuery(False)]
    measurements = [measured(["age", "sex"], query=query) for query in queries]
    ours = [bd.from_mbi(measurements, DOMAIN).log_likelihood(table) for table in TABLES]
    assert np.diff(ours) == pytest.approx(-np.diff([loss(measurements, table) for table in TABLES]), 1e-4)


@pytest.mark.parametrize(
    ("law", "draw"),
    [
        (None, lambda rng: rng.normal(0, 4, DRAWS)),
        (bd.Laplace(), lambda rng: rng.laplace(0, 4 / np.sqrt(2), DRAWS)),
        (bd.DiscreteLaplace(), lambda rng: stats.dlaplace.rvs(np.sqrt(2) / 4, size=DRAWS, random_state=rng)),
    ],
)
def test_stddev_sizes_the_law(law, draw):
    measurement = Measurement(20 + draw(np.random.default_rng(2)), ["g"], 4.0)
    (read,) = bd.from_mbi([measurement], mbi.Domain(["g"], [DRAWS]), law).observations
    assert fits(read.result, read.mechanism, 20)
    assert not fits(read.result, bd.Laplace(4) if law is None else type(law)(4), 20)


@needs_mbi_2
def test_a_compressed_cell_has_the_noise_of_all_that_it_merged():
    mapping = {"g": np.append(np.repeat(np.arange(DRAWS), 9), DRAWS)}
    full = mbi.Domain(["g"], [9 * DRAWS + 1])
    noisy = np.random.default_rng(3).laplace(2, 3, full.size())
    small = Measurement(noisy, ["g"], 3 * np.sqrt(2)).compress(mapping, full)
    alone, merged = bd.from_mbi([small], mbi.Domain(["g"], [DRAWS + 1]), bd.Laplace()).observations
    assert alone.result[-1] == pytest.approx(noisy[-1]) and alone.mechanism.scale == pytest.approx(3)
    assert fits(merged.result[:-1], merged.mechanism, 18)
    assert not fits(merged.result[:-1], bd.Laplace(9), 18)
    with pytest.raises(bd.InputError, match="the domain that it was made for"):
        bd.from_mbi([small], full)


def test_the_default_law_covers_when_the_noise_was_laplace():
    rng = np.random.default_rng(4)
    true = rng.integers(100, 2000, 1000)
    measurement = Measurement(rng.laplace(true, 10), ["g"], 10 * np.sqrt(2))
    release = bd.from_mbi([measurement], mbi.Domain(["g"], [1000]))
    posterior = bd.fit(release, prior=bd.Dirichlet(1), draws=1000, seed=1)
    low, high = map(np.asarray, posterior.ask(bd.Histogram("g")).interval(0.9))
    assert np.mean((low <= true) & (true <= high)) == pytest.approx(0.9, abs=4 * np.sqrt(0.09 / 1000))


def test_a_stddev_left_at_its_default_is_not_believed():
    measurements = [Measurement(np.array([40.5, 61.0]), ["sex"])]
    for law in (None, bd.Laplace()):
        with pytest.raises(bd.InputError, match="stddev is 1"):
            bd.from_mbi(measurements, DOMAIN, law)
    assert bd.from_mbi(measurements, DOMAIN, bd.Laplace(20), max_rows=2).privacy_cost.epsilon == 0.1


def test_a_law_for_each_and_no_noise():
    measurements = [Measurement(np.array([40, 61]), ["sex"], 0.0), measured(["age"])]
    release = bd.from_mbi(measurements, DOMAIN, [bd.Gaussian(), bd.Laplace(2)], n=101)
    assert [str(each.mechanism) for each in release.observations] == ["Exact()", "Laplace(scale=2)"]
    assert release.n == 101


def test_labels():
    theirs = mbi.Domain(["pet", 7], [2, 3], labels=[[("cat", "dog"), ("bird",)], "xyz"])
    assert list(bd.from_mbi([], theirs).domain["pet"].index) == [("cat", "dog"), "bird"]
    assert bd.from_mbi([], theirs, labels={"7": range(3)}).domain["7"] == range(3)
    assert repr(bd.from_mbi([], DOMAIN).domain) == "Domain(age=[0, 1, 2], sex=[0, 1])"
    ours = bd.Domain(sex=["F", "M"]).exclude(col("sex") == "M")
    assert bd.from_mbi([], DOMAIN, labels=ours).grid.possible.sum() == 3


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ([(None, np.ones(2), 1.0, ("sex",))], DOMAIN), "give an mbi.LinearMeasurement"),
        (lambda: ([measured(["sex"])] * 2, DOMAIN), "count twice"),
        (lambda: ([measured(["sex"])], bd.Domain(sex=[0, 1])), "give the mbi.Domain"),
        (lambda: ([measured(["sex"])], DOMAIN, "laplace"), "give a law"),
        (lambda: ([measured(["sex"])], DOMAIN, bd.DiscreteGaussian()), "whole numbers"),
        (lambda: ([Measurement(np.ones(2), ["town"], 2.0)], DOMAIN), "no attribute 'town'"),
        (lambda: ([Measurement(np.ones(2), ["age"], 2.0)], DOMAIN), "2 results, but its query gives 3"),
        (lambda: ([Measurement(np.ones(2), ["sex"], -2.0)], DOMAIN), "above 0"),
        (lambda: ([measured(["age"], query=lambda f: f.values / f.values.sum())], DOMAIN), "not linear"),
        (lambda: ([measured(["age"], query=lambda f: f.values + 1)], DOMAIN), "not linear"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(bd.InputError, match=message):
        bd.from_mbi(*make())


@pytest.mark.parametrize("labels", [{"age": range(4)}, {"town": ["a"]}, ["F", "M"]])
def test_labels_must_match_the_codes(labels):
    with pytest.raises(bd.InputError, match="labels"):
        bd.from_mbi([], DOMAIN, labels=labels)


def test_a_domain_too_wide_to_list_is_fitted():
    """One-way tables, with the last cell merged from nine as MST would, and a chain of two-way tables."""
    rng, names = np.random.default_rng(5), [f"x{i}" for i in range(16)]
    domain, columns = mbi.Domain(names, [5] * 16), [rng.integers(5, size=20_000)]
    for _ in names[1:]:
        columns.append(
            np.where(rng.random(20_000) < 0.5, columns[-1], rng.choice(5, 20_000, p=np.arange(5, 0, -1) / 15))
        )
    pairs = [np.bincount(5 * first + second, minlength=25) for first, second in pairwise(columns)]
    weights, measurements = np.array([1, 1, 1, 1, 1 / 3]), []
    for name, column in zip(names, columns, strict=True):
        noisy = rng.normal(np.bincount(column) * weights, 20)
        measurements.append(Measurement(noisy, [name], 20.0, lambda f: f.datavector() * weights))
    for clique, true in zip(pairwise(names), pairs, strict=True):
        measurements.append(Measurement(rng.normal(true, 20), clique, 20.0))
    posterior = bd.fit(bd.from_mbi(measurements, domain), draws=1000, seed=1)
    answers = [posterior.ask(bd.Histogram(*clique)) for clique in pairwise(names)]
    errors = np.ravel([each.mean for each in answers]) - np.ravel(pairs)
    assert np.std(errors) < 18
    assert np.std(errors / np.ravel([each.sd for each in answers])) == pytest.approx(
        1, abs=4 / np.sqrt(2 * 250)
    )
