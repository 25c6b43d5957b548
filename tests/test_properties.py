"""What must hold of any query, noise law, budget and file, on seeded random cases."""

import csv
import io
import operator
import tempfile
import unicodedata
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import binom

import bayesdp as bd
from bayesdp import col
from bayesdp.cli.formats import csv_text
from bayesdp.grid import Grid
from bayesdp.io.expression_writer import ExpressionWriter
from bayesdp.io.expressions import parse_query
from bayesdp.queries import ListedCounts, Membership


def seeded(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, database=None)


VALUES = {"age": list(range(-2, 7)), "pet": ["dog", "cat", "NA"], "key": [0, 1, 2**53, 2**53 + 1, 2**62 - 1]}
SMALL = bd.Domain(age=range(-2, 7), pet=VALUES["pet"]).group("age", odd=lambda age: age % 2)
DOMAIN = SMALL.extended("key", range(2**62))
RECORDS = st.lists(st.tuples(*map(st.sampled_from, VALUES.values())), min_size=1, max_size=25).map(
    lambda rows: pd.DataFrame(rows, columns=list(VALUES)).assign(odd=lambda frame: frame.age % 2)
)
# Each column, condition or query comes with what it means for a frame of records.
NUMERIC = [
    (col("age"), lambda frame: frame.age),
    (col("odd"), lambda frame: frame.odd),
    (col("age") // 4, lambda frame: frame.age // 4),
    (col("age").map(abs) // 2, lambda frame: frame.age.abs() // 2),
    (col("age").cut([-2, 0, 6, 7], labels=[5, 1, 3]), lambda f: 5 - 4 * (f.age >= 0) + 2 * (f.age >= 6)),
    (col("pet").map({"dog": 4, "cat": 4, "NA": 0}), lambda frame: 4 * (frame.pet != "NA")),
]
KEYS = st.sampled_from([*NUMERIC, (col("pet"), lambda frame: frame.pet)])
ORDERS = [operator.lt, operator.le, operator.gt, operator.ge]


@st.composite
def conditions(draw, names=tuple(VALUES), depth=2):
    kind = draw(st.sampled_from(["compare", "columns", "isin", "rows", *["and", "or", "not"] * (depth > 0)]))
    name = draw(st.sampled_from(names))
    labels = st.sampled_from(VALUES[name])
    if kind == "compare":
        test, label = (
            draw(st.sampled_from([operator.eq, operator.ne, *ORDERS * (name != "pet")])),
            draw(labels),
        )
        return test(col(name), label), lambda frame: test(frame[name], label)
    if kind == "columns":
        test, (a, of_a), (b, of_b) = (draw(st.sampled_from(each)) for each in (ORDERS, NUMERIC, NUMERIC))
        return test(a, b), lambda frame: test(of_a(frame), of_b(frame))
    if kind == "isin":
        listed = draw(st.lists(labels, max_size=3))
        return col(name).isin(listed), lambda frame: frame[name].isin(listed)
    if kind == "rows":
        rows = tuple(draw(st.lists(st.tuples(labels, st.integers(0, 1)), max_size=4)))
        return Membership((col(name), col("odd")), rows), lambda frame: pd.Series(
            [row in rows for row in zip(frame[name], frame.odd, strict=True)]
        )
    a, of_a = draw(conditions(names, depth - 1))
    if kind == "not":
        return ~a, lambda frame: ~of_a(frame)
    (b, of_b), join = draw(conditions(names, depth - 1)), getattr(operator, f"{kind}_")
    return join(a, b), lambda frame: join(of_a(frame), of_b(frame))


@st.composite
def queries(draw):
    """The meaning takes the records that meet the condition and one entry's labels, and gives that entry."""
    (where, meets), (column, values) = draw(conditions()), draw(st.sampled_from(NUMERIC))
    (first, of_first), (second, of_second) = draw(KEYS), draw(KEYS)
    clip, q = sorted(draw(st.tuples(st.integers(-3, 7), st.integers(-3, 7)))), draw(st.integers(0, 8)) / 8
    keys = first.alias("first"), second.alias("second")

    def clipped(rows, a):
        return values(rows)[of_first(rows) == a].clip(*clip)

    def cell(rows, a, b):
        return ((of_first(rows) == a) & (of_second(rows) == b)).sum()

    options = [
        (bd.Count(where), len),
        (bd.Histogram(*keys, where=where), cell),
        (
            abs(bd.Histogram(*keys, where=where) - 2 * bd.Histogram(keys[1], where=where)),
            lambda rows, a, b: abs(cell(rows, a, b) - 2 * (of_second(rows) == b).sum()),
        ),
        (bd.Sum(column, where, clip=clip, by=first), lambda rows, a: clipped(rows, a).sum()),
        (bd.Mean(column, where, clip=clip, by=first), lambda rows, a: clipped(rows, a).mean()),
        (bd.Cdf(column, where), lambda rows, a: (values(rows) <= a).mean()),
        (
            bd.Quantile(column, q, where),
            lambda rows: np.quantile(values(rows), q, method="inverted_cdf") if len(rows) else np.nan,
        ),
        (
            bd.Quantile(column, 1, where, candidates=[4, -1, 1.5]),
            lambda rows: (
                min((c for c in (-1, 1.5) if c >= values(rows).max()), default=4) if len(rows) else np.nan
            ),
        ),
    ]
    return *draw(st.sampled_from(options)), meets


def tabulated(frame, grid):
    places = []
    for name, axis in grid.axes.items():
        if axis.edges is not None:
            places.append(np.searchsorted(axis.edges, frame[name], side="right") - 1)
        else:
            place = grid.axis(name).values.get_indexer(frame[name])
            places.append(grid._merged[name][1][place] if name in grid._merged else place)
    return np.bincount(np.ravel_multi_index(places, grid.shape), minlength=grid.size)


@seeded(100)
@given(RECORDS, queries(), st.sampled_from([0, np.inf]), st.booleans())
def test_a_query_answers_as_pandas_does(frame, case, merge_above, through_text):
    query, meaning, meets = case
    if through_text:
        query = parse_query(ExpressionWriter(Grid(DOMAIN)).query(query), DOMAIN)
    grid, rows = Grid(DOMAIN, [query], merge_above), frame[meets(frame)]
    answer = query.evaluate(ListedCounts(grid, tabulated(frame, grid)[None]))
    entries = pd.MultiIndex.from_product(answer.axes) if answer.axes else [()]
    np.testing.assert_allclose(answer.values.ravel(), [meaning(rows, *labels) for labels in entries])


SIZES = st.floats(0.3, 3)
LAWS = st.builds(
    operator.call, st.sampled_from([bd.Laplace, bd.DiscreteLaplace, bd.Gaussian, bd.DiscreteGaussian]), SIZES
)
STEPS = st.one_of(
    st.builds(operator.methodcaller, st.just("clamp"), st.floats(-3, 4), st.floats(4, 15)),
    st.builds(operator.methodcaller, st.sampled_from(["keep_above", "keep_at_least"]), st.integers(-2, 9)),
    st.builds(operator.methodcaller, st.just("times"), st.sampled_from([0.1, 0.5, 0.7, 1.5])),
    st.builds(operator.methodcaller, st.just("round"), st.booleans()),
)


@st.composite
def rounded_laws(draw):
    mechanism = draw(LAWS)
    for step in draw(st.lists(STEPS, max_size=3)):
        mechanism = step(mechanism)
    return mechanism.round(draw(st.booleans()))


def assert_drawn_with(chances, counts):
    """A right simulator fails about once in a million cases."""
    assert chances.sum() == pytest.approx(1, abs=1e-6)
    laws = binom(counts.sum(), chances.clip(0, 1))
    assert min(laws.cdf(counts).min(), laws.sf(counts - 1).min()) > 1e-9


@seeded(60)
@given(rounded_laws(), st.integers(0, 12))
def test_post_processed_noise_sums_to_one_and_is_what_its_simulator_draws(mechanism, true):
    results = np.append(np.arange(-300.0, 300), [np.nan] * mechanism.suppresses)
    possible, chances = ~mechanism.span(results).empty, np.zeros(len(results))
    cells = mechanism.cell_likelihood(results[possible], None)
    chances[possible] = np.exp(cells.log(cells.parameters, np.full(possible.sum(), float(true))))
    drawn = np.nan_to_num(mechanism.simulate(np.full(20_000, true), 0), nan=300).astype(int)
    assert_drawn_with(chances, np.bincount(drawn + 300, minlength=len(results)))


@seeded(15)
@given(
    st.builds(bd.FoldedDiscreteLaplace, SIZES, st.integers(-3, 2), st.integers(4, 12))
    | st.builds(bd.RandomizedResponse, st.floats(0.55, 0.99))
    | st.builds(bd.Subsample, st.integers(1, 12)),
    st.integers(0, 12),
)
def test_so_do_the_other_laws_of_whole_numbers(mechanism, true):
    results = np.arange(
        getattr(mechanism, "low", 0), getattr(mechanism, "high", getattr(mechanism, "votes", 12)) + 1
    )
    observations = (bd.Observation(bd.Count(col("yes")), mechanism, result=each) for each in results)
    chances = np.exp([each.log_likelihood(true, n=12) for each in observations])
    rng = np.random.default_rng(0)
    drawn = np.array([mechanism.simulate(true, rng, n=12) for _ in range(400)])
    assert_drawn_with(chances, (drawn[:, None] == results).sum(axis=0))


def test_a_wrong_simulator_would_be_caught():
    chances = np.exp(-np.abs(np.arange(-300, 300)) / 2)
    drawn = bd.DiscreteLaplace(2.4).simulate(np.zeros(20_000, int), 0).astype(int)
    with pytest.raises(AssertionError):
        assert_drawn_with(chances / chances.sum(), np.bincount(drawn + 300, minlength=600))


@st.composite
def releases(draw, laws, **terms):
    """A release of some records, and their table."""
    grid, rng = Grid(SMALL), np.random.default_rng(draw(st.integers(0, 99)))
    table, observations = tabulated(draw(RECORDS), grid), []
    for _ in range(draw(st.integers(1, 3))):
        where, key, values = (
            draw(conditions(("age", "pet")))[0],
            draw(KEYS)[0],
            draw(st.sampled_from(NUMERIC))[0],
        )
        query = draw(st.sampled_from([bd.Count(where), bd.Histogram(key), bd.Sum(values, where, by=key)]))
        mechanism, true = draw(laws), query.evaluate(ListedCounts(grid, table[None])).values[0]
        observations.append(bd.Observation(query, mechanism, result=mechanism.simulate(true, rng), **terms))
    return bd.Release(SMALL, observations), table


PURE = st.builds(bd.Laplace, SIZES) | st.builds(lambda size: bd.DiscreteLaplace(size).keep_above(1), SIZES)


@pytest.mark.parametrize("neighbors", ["add/remove", "replace"])
@seeded(10)
@given(data=st.data())
def test_no_person_moves_the_likelihood_by_more_than_the_privacy_cost(neighbors, data):
    release, table = data.draw(releases(PURE, neighbors=neighbors, max_rows=2))
    person = 2 * np.eye(len(table))
    tables = table + (person if neighbors == "replace" else np.vstack([person, 0 * table]))
    logs = sum(m.mechanism.log_likelihood(m.result, (m.matrix @ tables.T).T) for m in release.measurements)
    loss = np.ptp(logs) if neighbors == "replace" else np.abs(logs - logs[-1]).max()
    assert loss <= release.privacy_cost.epsilon + 1e-9


@pytest.fixture(scope="module")
def new_path(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    return lambda name: Path(tempfile.mkdtemp(dir=folder)) / name


@seeded(5)
@given(RECORDS, st.lists(st.tuples(KEYS, st.integers(1, 6), st.booleans()), min_size=1, max_size=5))
def test_a_ledger_grants_what_fits_however_often_it_is_resumed(new_path, frame, requests):
    frame, path, spent, results = frame[["age", "pet"]], new_path("ledger"), Fraction(0), []
    curator = bd.Curator(frame, SMALL, 1)
    curator.save(path)
    for (key, _), tenths, resume in requests:
        curator = bd.Curator.resume(path, frame) if resume else curator
        if spent + Fraction(tenths, 10) > 1:
            with pytest.raises(bd.BudgetError):
                curator.measure(bd.Histogram(key), tenths / 10)
        else:
            results.append(curator.measure(bd.Histogram(key), tenths / 10).result.tolist())
            spent += Fraction(tenths, 10)
    release = bd.Curator.resume(path, frame).release
    assert [each.result.tolist() for each in release.observations] == results
    assert release.privacy_cost.epsilon == pytest.approx(float(spent))


@seeded(15)
@given(releases(LAWS | rounded_laws()))
def test_a_release_loads_with_the_same_likelihood(new_path, case):
    (release, table), path = case, new_path("release.json")
    release.save(path)
    for counts in (table, table[::-1]):
        assert bd.load(path).log_likelihood(counts.reshape(9, 3)) == release.log_likelihood(
            counts.reshape(9, 3)
        )


@seeded(6)
@given(
    st.lists(st.sampled_from([0, 100, 255, 40_000, 2**32, 10**11]), min_size=1, max_size=4), st.integers(1, 9)
)
def test_a_posterior_loads_with_the_same_draws_at_any_size_of_count(new_path, counts, draws):
    query, path = bd.Histogram("x"), new_path("posterior.nc")
    release = bd.Release(bd.Domain(x=range(len(counts))), bd.Observation(query, bd.Laplace(2), result=counts))
    posterior = bd.fit(release, draws=draws, seed=0)
    posterior.save(path)
    for about in ("dataset", "population"):
        for asked in (query, bd.Count()):
            np.testing.assert_allclose(
                bd.load(path).ask(asked, about).draws, posterior.ask(asked, about).draws, 1e-14
            )


TEXTS = st.text(
    st.sampled_from(list(",;|\t\"'\r\n =+-@01.é日")) | st.characters(categories=["L"]), max_size=6
)


@seeded(40)
@given(
    st.dictionaries(
        TEXTS.map(lambda text: unicodedata.normalize("NFC", f"x{text}x")),
        st.floats(-1e9, 1e9),
        min_size=1,
        max_size=5,
    ),
    st.sampled_from([(",", "."), (";", ","), ("\t", ".")]),
)
def test_a_table_reads_back_as_pandas_wrote_it(new_path, table, marks):
    path, frame = new_path("table.csv"), pd.DataFrame(table.items(), columns=["label", "count"])
    frame.to_csv(path, index=False, sep=marks[0], decimal=marks[1], lineterminator="\r\n")
    release = bd.Release.from_frame(path, bd.Laplace(1), decimal=marks[1])
    assert dict(zip(release.domain["label"].index, release.observations[0].result, strict=True)) == table


@seeded(60)
@given(TEXTS, st.lists(TEXTS, min_size=1, max_size=4), st.sampled_from([object, "string", "category"]))
def test_text_written_for_a_spreadsheet_stays_text(heading, labels, dtype):
    frame = pd.DataFrame({heading: pd.Series(labels, dtype=dtype), "a number": -1.5})
    rows = list(csv.reader(io.StringIO(csv_text(frame), newline="")))
    assert [row[1:] for row in rows[1:]] == [["-1.5"]] * len(labels)
    for text, (written, _) in zip([heading, *labels], rows, strict=True):
        assert written in (text, f"'{text}") and not written.lstrip().startswith(tuple("=+-@"))
