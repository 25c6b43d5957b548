import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayesdp as bd
from bayesdp import col
from bayesdp.grid import Grid
from bayesdp.io.expression_writer import ExpressionWriter
from bayesdp.io.expressions import parse_condition, parse_query
from bayesdp.queries import ListedCounts

DOMAIN = bd.Domain(
    {"odd name": ["NA", "it's"], "inf": [0, 1]},
    sex=["F", "M"],
    age=range(0, 100, 5),
    insured=[False, True],
    day=pd.date_range("2024-01-30", periods=3),
)
GRID = Grid(DOMAIN)
COUNTS = ListedCounts(GRID, np.random.default_rng(0).integers(0, 50, (4, GRID.size)))
age, sex, insured = col("age"), col("sex"), col("insured")
old, women = bd.Count(age >= 65), bd.Count(sex == "F")


def assert_same_answer(found, expected):
    found, expected = found.evaluate(COUNTS), expected.evaluate(COUNTS)
    np.testing.assert_array_equal(found.values, expected.values)
    assert [(a.name, list(a)) for a in found.axes] == [(a.name, list(a)) for a in expected.axes]


CONDITIONS = {
    "18 <= age < 65": (age >= 18) & (age < 65),
    "65 > age >= 2 * 10": (age >= 20) & (age < 65),
    'sex == "F" or age > 50 and not insured': (sex == "F") | ((age > 50) & ~insured),
    '(sex == "F" or age > 50) and not insured': ((sex == "F") | (age > 50)) & ~insured,
    "not (insured and age <= 10)": ~(insured & (age <= 10)),
    "(age >= 65) & ~insured": (age >= 65) & ~insured,
    "age in [5, 10]": age.isin([5, 10]),
    "age not in range(0, 50, 5)": age >= 50,
    "age.between(20, 30)": age.isin([20, 25, 30]),
    "sex.isin(['M'])": sex != "F",
    "insured == true": insured,
    "age // 10 == 3": age.isin([30, 35]),
    '''col("odd name") == "it's"''': col("odd name") == "it's",
    "col('inf') == insured": col("inf") == insured,
    "-inf < age < 10": age < 10,
    "day >= '2024-01-31'": col("day") > pd.Timestamp("2024-01-30"),
    "day == date('2024-02-01')": col("day") == pd.Timestamp("2024-02-01"),
    "age.cut([0, 50, 100]) == interval(50, 100)": age >= 50,
    "(sex, age) in [('F', 5), ('M', 0)]": ((sex == "F") & (age == 5)) | ((sex == "M") & (age == 0)),
}
QUERIES = {
    "count()": bd.Count(),
    " COUNT(age >= 65 and insured) / Count(age >= 65)\n": bd.Count((age >= 65) & insured) / old,
    "histogram(sex, age // 10, where=insured)": bd.Histogram("sex", age // 10, where=insured),
    "histogram((age // 10).cut([0, 2, 10], labels=['a', 'b']).alias('x'), 'sex')": bd.Histogram(
        (age // 10).cut([0, 2, 10], ["a", "b"]).alias("x"), sex
    ),
    "sum(sex.map({'F': 1, 'M': -2.5}))": bd.Sum(sex.map({"F": 1, "M": -2.5})),
    "sum(age, clip=(10, inf), by=[sex, insured])": bd.Sum(age, clip=(10, np.inf), by=[sex, insured]),
    "mean(age, by=sex, where=insured)": bd.Mean(age, insured, by=sex),
    "cdf(age, normalize=False)": bd.Cdf(age, normalize=False),
    "cdf(age, where=insured)": bd.Cdf(age, insured),
    "quantile(age, [0.1, 0.5])": bd.Quantile(age, [0.1, 0.5]),
    "linear(0.1)": bd.Linear(0.1),
    "100 - count() - (count(age >= 65) - 3) ** 2": 100 - bd.Count() - (old - 3) ** 2,
    "(-1) ** count(age >= 65)": (-1) ** old,
    "abs(-count(age >= 65))": old,
    "histogram(sex) * {'M': 2, 'F': 3}": bd.Histogram(sex) * [3, 2],
    "4100 < count(age >= 65) < count(sex == 'F')": (old > 4100) & (old < women),
    "not count(age >= 65) > 4100 or count() < 0": old <= 4100,
}


@pytest.mark.parametrize("text", CONDITIONS)
def test_a_condition_means_what_it_does_in_python_and_survives_writing(text):
    parsed = parse_condition(text, DOMAIN)
    for condition in (parsed, parse_condition(ExpressionWriter().condition(parsed))):
        np.testing.assert_array_equal(GRID.flat(condition.mask(GRID)), GRID.flat(CONDITIONS[text].mask(GRID)))


@pytest.mark.parametrize("text", QUERIES)
def test_a_query_means_what_it_does_in_python_and_survives_writing(text):
    parsed = parse_query(text, DOMAIN)
    assert_same_answer(parsed, QUERIES[text])
    assert_same_answer(parse_query(ExpressionWriter().query(parsed)), QUERIES[text])


def test_a_printed_query_can_be_typed_back():
    query = bd.Sum(age, (sex == "F") & ~insured, clip=(0, 50), by=age // 20) / bd.Count()
    assert_same_answer(parse_query(repr(query)), query)


@settings(deadline=None, max_examples=60)
@given(name=st.text(), label=st.text() | st.integers(-(2**62), 2**62) | st.floats(allow_nan=False))
def test_any_name_and_label_is_written_exactly(name, label):
    parsed = parse_condition(ExpressionWriter().condition(col(name) == label))
    assert (parsed.column.name, parsed.value, type(parsed.value)) == (name, label, type(label))


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("count(sex == F)", 'Put it in quotes: "F"'),
        ("count(sex in [F, M])", 'Put it in quotes: "F"'),
        ("count(agee > 3)", "Did you mean 'age'?"),
        ('count(sex = "F")', "write == and not ="),
        ('count(insured and sex = "F")', "write == and not ="),
        ("count(age >= 65 & insured)", "bind more tightly"),
        ("count(insured & age >= 65)", "bind more tightly"),
        ("count(~age > 3)", "bind more tightly"),
        ("count(age > 3 && insured)", "in lower case"),
        ("count(age > 3 AND insured)", "in lower case"),
        ("count(age => 3)", "The comparisons are"),
        ("count(sex == “F”)", "straight quotes"),
        ("count(day > 2024-01-31)", "in quotes"),
        ("count(day > date('01/02/2024'))", '"2024-01-31"'),
        ("count(*)", "The total is count()"),
        ("count", "needs brackets"),
        ("count(age > 3", "Check the brackets"),
        ("count(sex == 'F' or 'M')", "For several labels"),
        ("count('sex' == 'F')", "without quotes"),
        ("count('age > 3')", "Leave out the quotes"),
        ("count(sex in 'FM')", "needs a list"),
        ("count(insured is True)", "Write == or !="),
        ("count(insured, age > 3)", "Write it like count("),
        ("count(age + 1 > 3)", "a column can only be compared"),
        ("age > 3", "inside count(...)"),
        ("age", "histogram(age)"),
        ("3", "constant"),
        ("", "no expression"),
        ("histogram(sex, age > 3)", "where="),
        ("histgram(sex)", "Did you mean 'histogram'?"),
        ("histogram(sex.map({'F': 1, 'F': 2}))", "comes twice"),
        ("cdf(age, normalize='no')", "Write it like cdf("),
        ("quantile(age)", "Write it like quantile("),
        ("count() % 2", "queries combine with"),
        ("count() * (1 / 0)", "finite number"),
    ],
)
def test_a_mistake_is_named_with_its_fix(text, advice):
    with pytest.raises(bd.InputError, match=re.escape(advice)):
        parse_query(text, DOMAIN)


@pytest.mark.parametrize(
    "template",
    ["open({!r}, 'w')", "histogram(age.map(lambda a: open({!r}, 'w')))", "[open({!r}, 'w') for a in [1]]"],
)
def test_python_is_refused_and_not_run(template, tmp_path):
    with pytest.raises(bd.InputError):
        parse_query(template.format(str(tmp_path / "made")))
    assert not (tmp_path / "made").exists()


def test_a_long_sum_is_not_too_deep():
    assert_same_answer(parse_query(" + ".join(["count()"] * 300)), 300 * bd.Count())


@pytest.mark.parametrize("query", [abs(-bd.Count()) + 1, ~(bd.Count() > 1) * 2, 2 - abs(1 - bd.Count()) / 3])
def test_abs_and_not_are_printed_and_written_as_they_are_typed(query):
    for text in (str(query), ExpressionWriter().query(query)):
        assert_same_answer(parse_query(text), query)


def test_a_long_sum_is_written_flat():
    total = sum([bd.Count()] * 2500)
    assert_same_answer(parse_query(ExpressionWriter().query(total)), total)
