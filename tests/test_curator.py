"""What the curator answers, and what it does with records that do not fit."""

import datetime
import subprocess
import sys
import warnings
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesdp as bd
from bayesdp import col
from bayesdp.records import Block
from bayesdp.records.values import conform

RNG = np.random.default_rng(0)
DOMAIN = bd.Domain(age=range(18, 90), sex=["F", "M"], pay=bd.Continuous(0, 100))
FRAME = pd.DataFrame(
    {
        "age": RNG.integers(18, 90, 500),
        "sex": RNG.choice(["F", "M"], 500),
        "pay": RNG.integers(0, 21, 500) * 5.0,
    }
)
WOMEN = FRAME[FRAME.sex == "F"]
# So large that whole-number noise is 0.
HUGE = 1e7


def nearly_exact(frame=FRAME, domain=DOMAIN, **terms):
    return bd.Curator(frame, domain, 1000 * HUGE, **terms)


@pytest.mark.parametrize("convert", [lambda frame: frame, pl.from_pandas], ids=["pandas", "polars"])
@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (bd.Count(), 500),
        (bd.Histogram("sex", col("age") // 30), pd.crosstab(FRAME.sex, FRAME.age // 30)),
        (bd.Sum("age", clip=(30, 60), by="sex"), FRAME.age.clip(30, 60).groupby(FRAME.sex).sum()),
        (bd.Sum("pay", col("sex") == "F", clip=(7.3, 80)), WOMEN.pay.clip(7.3, 80).sum()),
        (bd.Mean("pay", by="sex"), FRAME.groupby("sex").pay.mean()),
        (bd.Mean("age"), FRAME.age.mean()),
        (0.3 * bd.Count() - bd.Count(col("sex") == "F"), 150 - len(WOMEN)),
        (bd.Count(col("pay") > 0), (FRAME.pay > 0).sum()),
        (bd.Count(col("pay").between(20, 50)), FRAME.pay.between(20, 50).sum()),
        (bd.Count(col("pay") >= 100), (FRAME.pay >= 100).sum()),
        (bd.Histogram(col("pay").cut([0, 50, 100])), np.histogram(FRAME.pay, [0, 50, 100])[0]),
    ],
    ids=str,
)
def test_answers_match_pandas(convert, query, expected):
    curator = nearly_exact(convert(FRAME))
    observation = curator.measure(query, HUGE)
    assert np.asarray(observation.result) == pytest.approx(np.asarray(expected), abs=1e-3)
    assert curator.release.observations == getattr(observation, "parts", (observation,))
    assert curator.release.privacy_cost.epsilon <= HUGE * (1 + 1e-6)


def test_views_record_what_they_asked_of_the_whole_data_set():
    curator = nearly_exact()
    old = curator.partition("sex")["F"].where(col("age") >= 65)
    assert old.measure(bd.Count(), HUGE).result == (WOMEN.age >= 65).sum()
    assert str(curator.release.observations[0].query) == "Count(sex == 'F' and age >= 65)"
    bands = curator.partition(col("pay").cut([0, 50, 100]))
    counts = [band.measure(bd.Count(), HUGE).result for band in bands.values()]
    assert counts == [(FRAME.pay < 50).sum(), (FRAME.pay >= 50).sum()]


def test_a_partition_has_every_label_of_the_domain():
    assert list(nearly_exact(WOMEN).partition("sex")) == ["F", "M"]


def test_a_mean_with_public_n_needs_no_count():
    mean = nearly_exact(n=500).measure(bd.Mean("pay"), HUGE)
    assert len(mean.parts) == 1 and mean.result == pytest.approx(FRAME.pay.mean())


def test_a_domain_too_wide_to_list():
    names = [f"x{i}" for i in range(40)]
    frame = pd.DataFrame(RNG.random((50, 40)), columns=names).assign(key=2**61 + np.arange(50))
    curator = nearly_exact(frame, bd.Domain(dict.fromkeys(names, bd.Continuous(0, 1)), key=range(2**62)))
    for name in names[:8]:
        assert curator.measure(bd.Sum(name), HUGE).result == pytest.approx(frame[name].sum(), abs=1e-4)
    assert curator.measure(bd.Count(col("key") < 2**61 + 7), HUGE).result == 7
    assert len(curator.release.observations) == 9


def test_each_person_keeps_their_first_rows_whatever_is_asked():
    frame = pd.DataFrame({"id": ["a", "a", "a", "b", None, ["list"]], "x": [0, 0, 1, 1, 1, 1]})
    curator = nearly_exact(frame, bd.Domain(x=[0, 1]), person="id", max_rows=2)
    assert curator.measure(bd.Histogram("x"), HUGE).result.tolist() == [2, 1]
    assert curator.where(col("x") == 1).measure(bd.Count(), HUGE).result == 1
    assert curator.measure(bd.Count(), 0.5).mechanism.scale == 4


def test_a_derived_column_sees_one_row_and_may_fail_on_it():
    def rate(pay, hours):
        if hours == 3:
            raise SystemExit
        warnings.warn(str(pay), stacklevel=1)
        return pay / hours

    frame = pd.DataFrame({"pay": [10, 500, 10, 10, 10], "hours": [2, 4, 0, 3, "x"]})
    curator = nearly_exact(frame, bd.Domain(pay=range(101))).derive("rate", bd.Continuous(1, 50), rate)
    curator.derive("high", [False, True], lambda rate: rate > 20)
    with warnings.catch_warnings(record=True, action="always") as raised:
        assert curator.measure(bd.Sum("rate"), HUGE).result == pytest.approx(5 + 25 + 3 * 1, abs=1e-3)
        assert curator.measure(bd.Count(col("high")), HUGE).result == 1
    assert not raised


def test_a_random_derived_column_cannot_put_a_row_in_two_parts():
    curator = nearly_exact().derive("coin", [0, 1], lambda age: RNG.integers(2))
    parts = curator.partition("coin").values()
    assert {sum(float(part.measure(bd.Count(), HUGE).result) for part in parts) for _ in range(5)} == {500}


def test_later_changes_to_the_frame_do_not_show():
    frame = FRAME.copy()
    curator = nearly_exact(frame)
    frame.loc[:, "age"] = 18
    assert curator.measure(bd.Sum("age"), HUGE).result == FRAME.age.sum()


ODD = [None, np.nan, pd.NA, pd.NaT, "", "F\0x", b"F", [1], {}, np.inf, -np.inf, 10**400, 1j, 200 + 0j, True]
ODD += [Decimal("NaN"), Decimal("sNaN"), Decimal("1e999999"), Fraction(7, 2), np.zeros(2), np.timedelta64(5)]
ODD += [datetime.date.min, 1e-320, np.float16(3), np.uint64(2**64 - 1), object()]
FRAMES = [
    FRAME,
    FRAME[:0],
    pd.DataFrame(columns=["age", "sex", "pay"]),
    pd.DataFrame(dict.fromkeys(DOMAIN.names, pd.Series(ODD, dtype=object))),
    pd.DataFrame({"age": ["old"], "sex": [1], "pay": pd.to_datetime(["2020-01-01"])}),
    pl.DataFrame({"age": [None, 2**62], "sex": [[1], None], "pay": [Decimal("1.5"), None]}),
    pl.DataFrame({"age": pl.Series([2**30]).cast(pl.Date), "sex": [None], "pay": [float("nan")]}),
]


def test_nothing_but_the_results_depends_on_the_records(tmp_path, monkeypatch):
    """With the noisy results blanked, every text and every saved byte must be the same."""
    monkeypatch.setattr("bayesdp.curator.noise.SecureNoise.laplace", lambda self, values, scale: 0 * values)
    shown = set()
    for index, frame in enumerate(FRAMES):
        with warnings.catch_warnings(record=True, action="always") as raised, np.errstate(all="raise"):
            curator = bd.Curator(frame, DOMAIN.exclude((col("age") < 20) & (col("pay") > 50)), 6)
            curator.save(path := tmp_path / str(index))
            curator.derive("ratio", range(5), lambda age, pay: age / pay)
            queries = [bd.Histogram("age", "sex"), bd.Mean("pay"), bd.Sum("ratio"), bd.SecondMoments("pay")]
            texts = [repr(curator.where(col("pay") < 9).measure(bd.Count(), 1))]
            texts += [repr(curator.measure(query, 1)) for query in queries]
            with pytest.raises(bd.BudgetError) as refusal:
                curator.measure(bd.Count(), 2)
        assert not raised
        texts += map(str, (curator, curator.release, curator.ledger, refusal.value))
        shown.add((*texts, path.read_bytes()))
    assert len(shown) == 1


ATTRIBUTES = [range(5, 20), range(20, -7, -3), range(2**64), range(-(2**62), 2**62), bd.Continuous(-1, 2.5)]
ATTRIBUTES += [range(2**70), ["F", "M"], [3, 1, 0], pd.date_range("2020-01-01", periods=2)]


@settings(max_examples=150)
@given(
    st.sampled_from(ATTRIBUTES),
    st.one_of(
        st.lists(st.integers(-(2**63), 2**63 - 1) | st.integers(-9, 25), max_size=4),
        st.lists(st.integers(2**63, 2**64 - 1), max_size=4),
        st.lists(st.floats() | st.integers(-20, 50).map(lambda k: k / 2), max_size=4),
        st.lists(st.sampled_from(["F", "M", "M\0", ""]), max_size=4),
        st.lists(st.booleans(), max_size=4),
    ),
    st.sampled_from([*ODD, "M\0x", Decimal(200)]),
)
def test_what_a_value_becomes_depends_on_no_other_row_and_no_dtype(values, column, intruder):
    attribute, typed = bd.Domain(x=values)["x"], pd.Series(column)
    alone = [conform(pd.Series([value], dtype=object), attribute)[0][0] for value in column]
    assert conform(typed, attribute)[0].tolist() == alone
    assert conform(pd.Series([intruder, *column], dtype=object), attribute)[0][1:].tolist() == alone
    if typed.dtype.kind in "iub":
        gapped = typed.convert_dtypes(dtype_backend="pyarrow").reindex(range(len(column) + 1))
        assert conform(gapped, attribute)[0].tolist() == [*alone, getattr(attribute, "low", 0)]


def test_the_rule_for_records_outside_the_domain():
    frame = pd.DataFrame(
        {"age": [5, 200, None, 30.6, 19], "sex": list("MM?MM"), "pay": [-1, 1e9, None, 5, 70]}
    )
    domain = DOMAIN.exclude((col("age") < 20) & (col("pay") > 50))
    curator = nearly_exact(frame, domain)
    assert curator.measure(bd.Sum("age", by="sex"), HUGE).result.tolist() == [18 + 18, 18 + 89 + 31]
    assert curator.measure(bd.Sum("pay"), HUGE).result == pytest.approx(105, abs=1e-3)
    assert bd.count_outside(frame, domain) == 5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda c: c.measure(bd.Count()), "give epsilon="),
        (lambda c: c.measure(bd.Count(), 0.1, rho=0.1), "give epsilon="),
        (lambda c: c.measure(bd.Count(), -1), "above 0"),
        (lambda c: c.measure(bd.Count(), float("nan")), "give a number"),
        (lambda c: c.measure(bd.Count(), 1e-20), "too much"),
        (lambda c: c.measure("age", 0.1), "give a query"),
        (lambda c: c.measure(bd.Histogram("height"), 0.1), "no attribute 'height'"),
        (lambda c: c.measure(bd.Histogram("pay"), 0.1), "bin it"),
        (lambda c: c.measure(bd.Mean("sex"), 0.1), "numbers are needed"),
        (lambda c: c.measure(bd.Count() / bd.Count(), 0.1), "Measure each part"),
        (lambda c: c.measure(bd.Histogram(col("age").cut([20, 30])), 0.1), "leaves out"),
        (lambda c: c.where(FRAME.age > 3), "not a condition"),
        (lambda c: c.derive("z", [0, 1], lambda row: 1), "Name its parameters"),
        (lambda c: c.derive("age", [0, 1], lambda sex: 1), "has that name"),
        (lambda c: c.logistic_regression("age", 0.1), "must be binary"),
        (lambda c: c.logistic_regression("sex", 0.1, draws=-1), "draws"),
        (lambda c: c.logistic_regression("sex", 0.1, public=pd.DataFrame({"age": [20]})), "public"),
        (lambda c: c.where(col("age") > 30).logistic_regression("sex", 0.1), "not on a view"),
        (lambda c: c.gradient_descent("sex", 0.1, step_size=0), "step_size"),
        (lambda c: c.learn(bd.Count(col("height") > 1)), "no attribute 'height'"),
        (lambda c: c.learn(bd.Count(), width=[1, 2]), "one for each question"),
        (lambda c: c.learn(bd.Count(), 2), "is left"),
        (lambda c: c.plan(bd.Count()), "how many records"),
    ],
)
def test_a_mistake_is_explained_and_costs_nothing(call, message):
    curator = bd.Curator(FRAME, DOMAIN, 1)
    with pytest.raises(bd.InputError, match=message):
        call(curator)
    assert curator.spent.epsilon == 0 and not curator.release.observations


@pytest.mark.parametrize(
    ("frame", "terms", "message"),
    [
        (FRAME, {"n": 499}, "not the number of rows"),
        (FRAME, {"n": 500, "person": "age"}, "Leave out n="),
        (FRAME, {"person": "id"}, "one called 'id'"),
        (FRAME, {"max_rows": 0}, "at least 1"),
        (FRAME[["age"]], {}, "one called 'sex'"),
        (FRAME.to_numpy(), {}, "pandas or polars"),
        (pl.from_pandas(FRAME).lazy(), {}, "pandas or polars"),
    ],
)
def test_bad_terms_are_refused_without_showing_the_size(frame, terms, message):
    with pytest.raises(bd.InputError, match=message) as refusal:
        bd.Curator(frame, DOMAIN, 1, **terms)
    assert "500" not in str(refusal.value)


def test_the_budget_is_charged_before_the_records_are_read(monkeypatch):
    curator = bd.Curator(FRAME, DOMAIN, 1)

    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("bayesdp.curator.store.FrameStore.fold", interrupt)
    with pytest.raises(KeyboardInterrupt):
        curator.measure(bd.Count(), 0.25)
    assert curator.remaining.epsilon == 0.75


def test_another_store_needs_only_to_fold_blocks(monkeypatch):
    class Chunked:
        def __init__(self, frame, person, max_rows):
            self.columns, self._chunks = list(frame.columns), [frame[:200], frame[200:200], frame[200:]]

        def fold(self, schema, summarise, combine):
            return combine([summarise(Block(chunk, schema)) for chunk in self._chunks])

    def results():
        curator = bd.SimulatedCurator(FRAME, DOMAIN, 3, n=500, seed=1)
        queries = bd.Histogram("age"), bd.Sum("pay", by="sex"), bd.LogisticGradient("sex", {"pay": 0.01})
        return [curator.measure(query, 1).result.tolist() for query in queries]

    whole = results()
    monkeypatch.setattr("bayesdp.curator.curator.open_store", Chunked)
    assert results() == whole


def test_opendp_is_imported_late_and_left_as_it_was():
    script = """
import sys, pandas as pd, bayesdp as bd
curator = bd.Curator(pd.DataFrame({"x": [0]}), bd.Domain(x=[0, 1]), 1)
assert "opendp" not in sys.modules
curator.measure(bd.Count(), 0.5)
from opendp.mod import GLOBAL_FEATURES, enable_features
assert not GLOBAL_FEATURES
enable_features("contrib")
curator.measure(bd.Count(), 0.5)
assert GLOBAL_FEATURES == {"contrib"}
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_mean_of_whole_values_about_a_fractional_centre():
    curator = nearly_exact(pd.DataFrame({"x": [41] * 50}), bd.Domain(x=range(10**9)))
    assert curator.measure(bd.Mean("x", clip=(17.5, 65.5)), HUGE).result == pytest.approx(41, abs=1e-3)


@pytest.mark.parametrize("values", [range(2**64), range(10**9, 0, -1), range(0, 10**9, 5)], ids=str)
@pytest.mark.parametrize("rows", [0, 1])
def test_a_feature_that_cannot_be_read_is_refused_before_paying(values, rows):
    frame = pd.DataFrame({"x": [5] * rows, "y": [1] * rows})
    curator = bd.Curator(frame, bd.Domain(x=values, y=[0, 1]), 1)
    with pytest.raises(bd.TooLargeError):
        curator.measure(bd.LogisticGradient("y", {"x": 0.0}, clip=1.0), epsilon=1)
    with pytest.raises(bd.TooLargeError):
        curator.logistic_regression("y", 1)
    curator.measure(bd.Count(), epsilon=1)


def test_private_rows_never_meet_the_checks_that_show_a_value(monkeypatch):
    for check in ("_places_of", "_numbers_of"):
        monkeypatch.setattr(f"bayesdp.grid.Records.{check}", lambda *_: pytest.fail("a row was checked"))
    domain = bd.Domain(a=range(-5, 2**62 + 9), b=bd.Continuous(0, 2), c=range(9, 0, -3), y=["no", "yes"])
    frame = pd.DataFrame({"a": [-9, 3], "b": [np.nan, 7], "c": [6, "?"], "y": ["yes", "?"]})
    query = bd.LogisticGradient("y", dict.fromkeys("abc", 0.0), clip=10.0)
    assert nearly_exact(frame, domain).measure(query, HUGE).result == pytest.approx([-4, -1, -1.5], abs=1e-3)


@pytest.mark.parametrize("n", [10**6, 10**7, 10**8])
def test_the_optimums_last_noise_is_far_below_the_sampling_error(n, monkeypatch):
    monkeypatch.setattr("bayesdp.curator.training.regression.fit_logistic", lambda *_, **__: None)
    monkeypatch.setattr("bayesdp.curator.training.regression.number_of_rows", lambda _: n)
    monkeypatch.setattr("bayesdp.curator.training.objective._optimum", lambda _, q, tilt, __: 0 * tilt)
    curator = bd.Curator(FRAME, DOMAIN, 10)
    for _ in range(5):
        curator.logistic_regression("sex", 1)
    noise = [each.result for each in curator.release.observations if hasattr(each.query, "penalty")]
    assert 0 < np.sqrt(np.mean(np.square(noise))) < 0.25 * 2 / np.sqrt(n)
