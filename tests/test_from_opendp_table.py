import datetime

import numpy as np
import pandas as pd
import pytest
from goodness import fits

import bayesdp as bd

dp = pytest.importorskip("opendp.prelude")
pl = pytest.importorskip("polars")
mbi = pytest.importorskip("mbi")
if not hasattr(mbi.estimation, "mirror_descent"):
    pytest.skip("OpenDP needs mbi 1.1", allow_module_level=True)
dp.enable_features("contrib")
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")


def unfitted(domain, measurements, potentials=None):
    """OpenDP's own fit takes seconds, and is not read."""
    blank = mbi.CliqueVector.zeros(domain, [(name,) for name in domain])
    return mbi.MarkovRandomField(potentials=blank, marginals=blank.exp(), total=1.0)


def fixed(*cliques, **options):
    return dp.mbi.Fixed(queries=[dp.mbi.Count(each) for each in cliques], estimator=unfitted, **options)


def released(columns, loss, margins=(), **options):
    frame, unit = pl.LazyFrame(columns), dp.unit_of(contributions=1)
    context = dp.Context.compositor(frame, unit, dp.loss_of(**loss), margins=list(margins))
    query = context.query(**loss).contingency_table(**options)
    return query, query.release()


@pytest.mark.parametrize("loss", [{"epsilon": 0.6}, {"rho": 0.1}])
def test_the_noise_on_tables(loss):
    size = 3000
    columns = {"g": np.repeat(np.arange(size), 4), "x": np.tile([0, 1], 2 * size)}
    keys = {"g": list(range(size)), "x": [0, 1]}
    query, table = released(columns, loss, keys=keys, algorithm=fixed(("g", "x"), oneway="all"))
    of_g, _, of_both = bd.from_opendp_table(query, table, labels=keys).observations
    for read, true in ((of_g, 4), (of_both, 2)):
        draws, law = read.result.ravel(), read.mechanism
        other = (
            bd.DiscreteGaussian(law.noise * 2**0.5)
            if "epsilon" in loss
            else bd.DiscreteLaplace(law.noise / 2**0.5)
        )
        assert fits(draws, law, true)
        assert not fits(draws, type(law)(law.noise * 2**0.5), true)
        assert true == 4 or not fits(draws, other, true)


def test_the_threshold_on_keys_that_were_found():
    size, loss = 4000, {"epsilon": 2.0, "delta": 0.02}
    query, table = released({"g": np.repeat(np.arange(size), 4)}, loss, algorithm=fixed(("g",)))
    found, _ = bd.from_opendp_table(query, table, labels={"g": range(size)}).observations
    assert 0.05 < np.isnan(found.result).mean() < 0.95
    assert fits(found.result, found.mechanism, 4)
    assert not fits(
        found.result, bd.DiscreteLaplace(query.oneway_scale).keep_at_least(table.thresholds["g"]), 4
    )


DAYS = [datetime.date(2024, 1, 2), datetime.date(2024, 1, 1)]
PEOPLE = {
    "insured": [True, False, True, True] * 100 + [True] * 2,
    "age": [20, 21, 40, 70] * 100 + [41] * 2,
    "town": ["b", "b", "a", None] * 100 + ["c", "d"],
    "day": DAYS * 201,
}
SHARP = {"rho": 10.0, "delta": 1e-12}
KEYS = {"keys": {"insured": [True, None, False], "day": DAYS}, "cuts": {"age": [20, 40]}}


@pytest.fixture(scope="module")
def people():
    return released(PEOPLE, SHARP, **KEYS, algorithm=fixed(("town", "age"), ("insured", "day", "age")))


def explains(release, **columns):
    """Whether the true table fits the results, and the table with its labels reversed does not."""
    frame = pd.DataFrame({**PEOPLE, "day": pd.to_datetime(PEOPLE["day"]), **columns})
    places = [[list(axis).index(value) for value in frame[axis.name]] for axis in release.grid.labels]
    counts = np.zeros(release.grid.shape)
    np.add.at(counts, tuple(places), 1)
    return release.log_likelihood(counts) > -150 and release.log_likelihood(np.flip(counts)) < -10_000


def test_keys_and_cuts_label_the_tables(people, tmp_path):
    bd.from_opendp_table(*people).save(tmp_path / "release.json")
    release = bd.load(tmp_path / "release.json")
    assert list(release.domain["town"].index) == ["a", "b", "(other)"]
    towns = [town if town in ("a", "b") else "(other)" for town in PEOPLE["town"]]
    assert explains(release, town=towns, age=pd.cut(PEOPLE["age"], [-np.inf, 20, 40, np.inf]))


def test_labels_give_every_value(people):
    towns = ["d", "b", "(other)", "a", "c"]
    labels = {"insured": [False, True], "age": range(18, 80), "town": towns, "day": DAYS[::-1]}
    release = bd.from_opendp_table(*people, labels=labels)
    assert explains(release, town=[town or "(other)" for town in PEOPLE["town"]])
    assert release.observations[0].measured.tolist() == [True, True, False, True, True]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ({"town": ["a", "b"]}, "about 1?\\d+ records with none of the values"),
        ({"town": ["a", "c"]}, "leaves out 'b'"),
        ({"age": ["young", "old"]}, "each of its 3 bins"),
        ({"town": bd.Continuous(0, 1)}, "was not cut"),
        ({"pay": range(3)}, "labels has 'pay'"),
    ],
)
def test_wrong_labels(people, labels, message):
    with pytest.raises(bd.InputError, match=message):
        bd.from_opendp_table(*people, labels=labels)


def test_wrong_arguments(people):
    query, table = people
    for arguments in ((table, query), (table, table), (query, table.model)):
        with pytest.raises(bd.InputError, match="give"):
            bd.from_opendp_table(*arguments)


def test_public_keys_have_no_threshold():
    columns = {"town": ["a"] * 300 + ["b"], "job": ["x"] * 301}
    margin = dp.polars.Margin(by=["town"], invariant="keys")
    query, table = released(columns, {"rho": 1.0, "delta": 1e-9}, [margin], algorithm=fixed(("town", "job")))
    of_town, of_job, _ = bd.from_opendp_table(query, table).observations
    assert of_job.mechanism.suppresses and not of_town.mechanism.suppresses


@pytest.mark.parametrize(
    "algorithm",
    [
        lambda: dp.mbi.MST(estimator=unfitted, oneway="unkeyed"),
        lambda: dp.mbi.AIM(estimator=unfitted, queries=2, rounds=3),
    ],
)
def test_tables_that_were_chosen(algorithm):
    query, table = released(PEOPLE, SHARP, **KEYS, algorithm=algorithm())
    release = bd.from_opendp_table(query._context, table)
    assert len(release.observations) == len(table.marginals.flatten())
    towns = [town if town in ("a", "b") else "(other)" for town in PEOPLE["town"]]
    assert explains(release, town=towns, age=pd.cut(PEOPLE["age"], [-np.inf, 20, 40, np.inf]))
    # The rest went on choosing them.
    assert 0.8 < release.privacy_cost.rho / SHARP["rho"] < 1


def test_the_release_is_fitted(people):
    release = bd.from_opendp_table(
        *people, labels={"town": ["a", "b", "c", "d", "(other)"], "age": range(100)}
    )
    posterior = bd.fit(release, draws=1000, seed=1)
    older = posterior.ask(bd.Count((bd.col("age") > 40) & (bd.col("town") == "b")))
    assert older.mean < 3 and posterior.ask(bd.Count(bd.col("age") <= 20)).mean == pytest.approx(100, abs=3)
