"""Domains too large to list: merged cells, queries on records, and rows in place of cells."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import bayesdp as bd
from bayesdp import col
from bayesdp.grid import Records
from bayesdp.mechanisms.perturbation import ObjectivePerturbation, OutputPerturbation
from bayesdp.queries import RecordQuery
from bayesdp.queries.logistic import LogisticCoefficients, LogisticGradient, SecondMoments
from bayesdp.queries.standardised import StandardisedCoefficients, StandardisedGradient

WIDE = bd.Domain(
    {f"x{i}": bd.Continuous(-1, 1) for i in range(50)}, **{f"c{i}": list("abc") for i in range(20)}
)


@dataclass(frozen=True, eq=False)
class Squares(RecordQuery):
    names: tuple

    def axes(self, domain):
        return (pd.Index(self.names, name="feature"),)

    def reach(self, domain, order, neighbors):
        return len(self.names) ** (1 / order)


def test_each_observation_is_resolved_on_its_own_attributes(tmp_path):
    tables = [bd.Observation(bd.Histogram(f"c{i}"), bd.Laplace(), 0.1, [1, 2, 3]) for i in range(20)]
    total = bd.Observation(bd.Sum("x7", col("c3") == "a", by="c1"), bd.Laplace(), 1, [1, 2, 3])
    release = bd.Release(WIDE.exclude((col("c1") == "a") & (col("c2") == "b")), [*tables, total])
    assert total.names(WIDE) == ("x7", "c1", "c3")
    assert release.privacy_cost.epsilon == pytest.approx(3)
    release.save(tmp_path / "r.json")
    assert repr(bd.load(tmp_path / "r.json")) == repr(release)
    with pytest.raises(bd.TooLargeError, match="too many cells to list.*Leave the prior out"):
        bd.fit(release, prior=bd.Dirichlet(1))
    with pytest.raises(bd.InputError, match="Observation 21.*label 'z'"):
        bd.Release(WIDE, [*tables, bd.Observation(bd.Count(col("c0") == "z"), bd.Laplace(1), result=1)])


def test_a_record_query():
    squares = Squares(("x0", "x1", "x2", "x3"))
    release = bd.Release(
        WIDE, bd.Observation(squares, bd.Gaussian(), result=[1, 2, 3, 4], rho=0.5, max_rows=3)
    )
    (m,) = release.measurements
    assert (m.matrix, m.mechanism.sigma, release.privacy_cost.rho) == (None, 6, 0.5)
    assert (
        release.fingerprint
        != bd.Release(WIDE, bd.Observation(squares, bd.Gaussian(6), result=[1, 2, 3, 5])).fingerprint
    )


def test_values_that_nothing_tells_apart_share_a_cell():
    domain = bd.Domain(pay=range(10**6), town=[f"t{i}" for i in range(900)], age=range(100), pet=list("abcd"))
    queries = [
        bd.Count((col("pay") >= 5000) & col("town").isin(["t3", "t8"]) & (col("age") == 40)),
        bd.Count((col("pay") < 5000) & (col("town") == "t5")),
    ]
    release = bd.Release(domain, [bd.Observation(q, bd.Exact(), result=0) for q in queries], n=100)
    assert release.grid.shape == (2, 3, 3, 1)
    assert release.grid.multiplicity().sum() == domain.size
    posterior = bd.fit(release, prior=bd.Dirichlet(1), seed=1)
    assert (posterior.ask(queries[0]).draws == 0).all()
    # The records are spread evenly over the cells that neither count covers.
    young = posterior.ask(bd.Count(col("age") < 40))
    assert young.mean == pytest.approx(40, abs=4 * young.sd / 4000**0.5)
    with pytest.raises(bd.InputError, match="'pet' is one of 'a', 'b'.*share a cell"):
        posterior.ask(bd.Histogram("pet"))


def test_merging_on_request_keeps_the_likelihood():
    domain = bd.Domain(a=list("pqrs"), b=range(4))
    release = bd.Release(
        domain, bd.Observation(bd.Sum("b", col("a") != "q", clip=(0, 2)), bd.Laplace(2), result=9)
    )
    table = np.arange(16).reshape(4, 4)
    merged = np.add.reduceat(np.stack([table[[0, 2, 3]].sum(axis=0), table[1]]), [0, 1, 2], axis=1)
    assert release.merged().log_likelihood(merged) == release.log_likelihood(table)


def test_rows_stand_in_for_cells():
    frame = pd.DataFrame({"x0": [-1, 0.3, 1.0], "c0": ["c", "a", "c"], "other": 0})
    records = Records(WIDE, frame)
    matrix, (labels,) = bd.Sum("x0", clip=(-0.5, 2), by="c0").linear_map(records)
    assert (matrix.toarray().tolist(), list(labels)) == ([[0, 0.3, 0], [0, 0, 0], [-0.5, 0, 1]], list("abc"))
    for key in (col("x0") // 0.5, col("x0").cut([-1, -0.5, 0, 0.5, 1])):
        matrix, (labels,) = bd.Histogram(key).linear_map(records)
        assert (len(labels), matrix.indices.tolist()) == (4, [0, 2, 3])
    assert bd.Count((col("x0") > 0) & col("c0").isin(["c"])).linear_map(records)[0].toarray().tolist() == [
        [0, 0, 1]
    ]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"x0": [0, 1.5]}, "1.5 in the row 1"),
        ({"x0": [np.nan]}, "nan in the row 0"),
        ({"c0": ["a", "z"]}, "label 'z'"),
        ({"c0": ["a", "b"]}, "row 1 is in a cell that the domain excludes"),
        ({"c0": ["a"]}, "needs one called 'x0'"),
    ],
)
def test_rows_outside_the_domain(columns, message):
    with pytest.raises(bd.InputError, match=message):
        bd.Sum("x0").linear_map(Records(WIDE.exclude(col("c0") == "b"), pd.DataFrame(columns)))


def test_training_results_are_saved_in_full(tmp_path):
    domain = bd.Domain(WIDE.attributes, y=[0, 1])
    weights = {"x1": 1 / 3, "c0=b": -2e-9, "x0": 0}
    fitted = LogisticCoefficients("y", ["x1"], penalty=0.7, intercept=True, intercept_penalty=0, data_norm=2)
    observations = [
        bd.Observation(
            LogisticGradient("y", weights, intercept=0.0, clip=1, norm=1), bd.Laplace(), 1, [1, 2, 3, 4]
        ),
        bd.Observation(SecondMoments("x0", intercept=True), bd.Gaussian(3), result=[1, 2, 3]),
        bd.Observation(fitted, ObjectivePerturbation(2), 0.5, [1, 2]),
        bd.Observation(LogisticCoefficients("y", ["x1"], penalty=9), OutputPerturbation(), 0.5, [1]),
    ]
    release = bd.Release(domain, observations, n=100)
    release.save(tmp_path / "r.json")
    loaded = bd.load(tmp_path / "r.json")
    assert repr(loaded) == repr(release)
    assert [vars(each.query) for each in loaded.observations] == [vars(each.query) for each in observations]
    assert list(loaded.observations[0].query.weights) == list(weights)


def test_omitted_results_and_very_long_keys(tmp_path):
    assert "range(0, <a number of 20,001 bits>)" in repr(bd.Release(bd.Domain(key=range(2**20_000))))
    bd.Release(WIDE.extended("y", [0, 1]), omitted=["a median"]).save(tmp_path / "r.json")
    loaded = bd.load(tmp_path / "r.json")
    assert (loaded.domain.names[-1], loaded.omitted) == ("y", ("a median",))
    assert "not in the privacy cost: a median" in repr(loaded)


def test_linear_weights_keep_a_long_range_listed():
    observation = bd.Observation(bd.Linear(np.arange(2000)), bd.Laplace(1), result=3)
    assert bd.Release(bd.Domain(x=range(2000)), observation).merged().grid.size == 2000
    with pytest.raises(bd.TooLargeError, match="ends below"):
        bd.fit(bd.Release(bd.Domain(x=range(2**63, 2**63 + 100))))


@pytest.mark.parametrize("size", [1, 200])
def test_a_basis_is_saved_in_full(size, tmp_path):
    names, basis = [f"x{i}" for i in range(size)], np.random.default_rng(0).normal(size=(size, size + 1))
    domain = bd.Domain(dict.fromkeys(names, bd.Continuous(0, 1)), y=[0, 1])
    queries = [
        StandardisedGradient("y", dict.fromkeys(names, 0.5), basis, clip=1, intercept=0.5),
        StandardisedCoefficients("y", names, basis, penalty=1, data_norm=2, intercept=True),
    ]
    observations = [bd.Observation(query, bd.Laplace(1), result=np.ones(size + 1)) for query in queries]
    bd.Release(domain, observations).save(tmp_path / "r.json")
    for query, loaded in zip(queries, bd.load(tmp_path / "r.json").observations, strict=True):
        assert repr(loaded.query) == repr(query) and (loaded.query.basis == basis).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("bound", [1e200, np.finfo(float).max.item()])
def test_values_too_large_to_sum_are_refused_unless_clipped(bound):
    def release(query, result):
        domain = bd.Domain(x=bd.Continuous(-bound, bound), y=[0, 1])
        return bd.Release(domain, bd.Observation(query, bd.Laplace(1), result=result))

    for query in (bd.Sum("x"), bd.Mean("x"), bd.LogisticGradient("y", {"x": 0.0}), bd.SecondMoments(["x"])):
        with pytest.raises(bd.InputError, match="Rescale it"):
            release(query, 1 if isinstance(query, bd.Sum | bd.Mean) else [1])
    assert release(bd.Sum("x", col("x") < bound / 2, clip=(0, 2)), 1).privacy_cost.epsilon == 2


def test_short_ranges_of_vast_numbers():
    past = range(2**63, 2**63 + 5)
    grouped = bd.Domain(x=past).group("x", odd={value: value % 2 for value in past})
    assert grouped.groupings["odd"].codes.tolist() == [0, 1, 0, 1, 0]
    with pytest.raises(bd.TooLargeError, match="ends below"):
        bd.Release(grouped, bd.Observation(bd.Histogram("x"), bd.Laplace(1), result=[1] * 5))
    spaced = bd.Domain(x=range(1 - 2**63, 2**63 - 1, 2**62 - 1))
    release = bd.Release(spaced, bd.Observation(bd.Count(col("x") > 0), bd.Laplace(1), result=1))
    assert release.measurements[0].matrix.toarray().tolist() == [[0, 0, 0, 1, 1]]
