"""CSV, TSV and Parquet files, as people save them."""

import gzip

import numpy as np
import pandas as pd
import polars as pl
import pytest

import bayesdp as bd

CLEAN = """\
region,age_band,count
NA,01,-4.5
NA,02,1212.25
Zürich,01,31
Zürich,02,0.125
"""
NOISE = bd.Laplace(5)


@pytest.fixture
def read(tmp_path):
    def read(content, mechanism=NOISE, name="counts.csv", **keywords):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return bd.Release.from_frame(tmp_path / name, mechanism, **keywords)

    return read


def contents(release):
    return {axis.name: axis.tolist() for axis in release.grid.labels}, release.measurements[0].result.tolist()


EXPECTED = {"region": ["NA", "Zürich"], "age_band": ["01", "02"]}, [-4.5, 1212.25, 31, 0.125]
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
SAVED = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": SEMICOLONS,
    "semicolons and points": CLEAN.replace(",", ";"),
    "quoted decimal commas": '"' + SEMICOLONS.replace(";", '","').replace("\n", '"\n"')[:-1],
    "thousands": CLEAN.replace("1212.25", '"1,212.25"'),
    "points for thousands": SEMICOLONS.replace("1212", "1.212"),
    "spaces for thousands": SEMICOLONS.replace("1212", "1\u202f212"),
    "title": "Table 3: people; by region\nReleased in 2024,,\n\n" + CLEAN,
    "title that names the column": "People by region, count\n" + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "header ends in a comma": CLEAN.replace("count", "count,"),
    "headings": CLEAN.replace("region,age_band,count", " Region ,AGE  Band, Count"),
    "accent apart": CLEAN.replace("ü", "u\u0308", 1),
    "space before a quote": CLEAN.replace(",01", ', "01"'),
    "padding": CLEAN.replace(",", " , "),
    "minus": CLEAN.replace("-", "\u2212").replace("31", "+3.1E1"),
    "row numbers": "".join(f"{n or ''},{line}\n" for n, line in enumerate(CLEAN.splitlines())),
}


@pytest.mark.parametrize("text", SAVED.values(), ids=SAVED)
def test_a_file_as_people_save_it(read, text):
    assert contents(read(text)) == EXPECTED


def test_other_containers(read, tmp_path):
    frame = pd.DataFrame({"region": np.repeat(["NA", "Zürich"], 2), "age_band": ["01", "02"] * 2})
    frame["count"] = EXPECTED[1]
    releases = [
        read(gzip.compress(CLEAN.encode()), name="counts.csv.gz"),
        read(CLEAN.encode("utf-16"), encoding="utf-16"),
        read(CLEAN.encode("cp1252"), encoding="cp1252"),
        read(frame.to_parquet(), name="counts.parquet"),
        *(
            bd.Release.from_frame(each, NOISE)
            for each in (pl.from_pandas(frame), pl.from_pandas(frame).lazy())
        ),
    ]
    assert [contents(release) for release in releases] == [EXPECTED] * 6
    assert {release.fingerprint for release in releases} == {read(CLEAN).fingerprint}


@pytest.mark.parametrize(
    ("texts", "labels"),
    [
        (["7", "-3"], [7, -3]),
        (["1", "01"], ["1", "01"]),
        (["1.1", "1.10"], ["1.1", "1.10"]),
        (["0.5", "2"], [0.5, 2.0]),
        (["1e5", "nan"], ["1e5", "nan"]),
        (["TRUE", "false"], [True, False]),
        (["null", "None"], ["null", "None"]),
        (["1", "9" * 30], ["1", "9" * 30]),
        (["2024-02-01", "2024-1-31"], pd.to_datetime(["2024-02-01", "2024-01-31"]).tolist()),
        (["01.02.2024", "31.01.2024"], pd.to_datetime(["2024-02-01", "2024-01-31"]).tolist()),
        (["1 Feb 2024", '"January 31, 2024"'], pd.to_datetime(["2024-02-01", "2024-01-31"]).tolist()),
        (
            ["2024-03-31T01:00+01:00", "2024-03-31T03:00+02:00"],
            [pd.Timestamp(f"2024-03-31T0{h}:00Z") for h in (0, 1)],
        ),
        (["2/1/2024", "1/31/2024"], pd.to_datetime(["2024-02-01", "2024-01-31"]).tolist()),
        (['"a,\n""b"""', "c"], ['a,\n"b"', "c"]),
    ],
)
def test_labels(read, texts, labels):
    found = contents(read("x,count\n" + "".join(f"{text},1\n" for text in texts)))[0]["x"]
    assert found == labels and list(map(type, found)) == list(map(type, labels))


def test_a_domain_gives_the_spelling_of_names_and_the_kind_of_labels(read):
    release = read("zip code,count\n10001,5\n", domain=bd.Domain({"ZIP code": ["10001"]}), value="Count")
    assert contents(release) == ({"ZIP code": ["10001"]}, [5])


@pytest.mark.parametrize(
    ("text", "keywords", "result"),
    [
        ("x;count\na;1.234\nb;5", {"decimal": ","}, [1234, 5]),
        ("x;count\na;1.234\nb;5", {"decimal": "."}, [1.234, 5]),
        ("x;count\na;1,234\nb;5,678", {}, [1.234, 5.678]),
        ("x;count\na;1.234\nb;5.678.901", {}, [1234, 5678901]),
        ("x,count\na,1.234\nb,5", {}, [1.234, 5]),
        ("x,count\na,<5\nb,\nc,7", {"na_values": "<5", "absent": "unmeasured"}, [7]),
        ("x,count\n01/02/2024,1\n02/01/2024,2", {"date_format": "%d/%m/%Y", "ordered": "x"}, [2, 1]),
    ],
)
def test_what_is_unclear_can_be_said(read, text, keywords, result):
    assert contents(read(text, **keywords))[1] == result


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Title\n\nx,count\na,1\n  \n\nb,many", "row 7, column 'count', is 'many'"),
        ("x,count\na,1\nb,inf", "row 3.*'inf'.*not a finite"),
        ("x,count\na,1\nb,1e999", "row 3.*not a finite"),
        ("x,count\na,1\nb,NaN", "row 3.*'NaN'"),
        ("x,count\na,1\nb,", "row 3.*no result"),
        ("x,count\na,1\nb,1e14", "row 3: .*x='b'.*at most"),
        ("x,count\na,1\n,2", "row 3, column 'x', has no label"),
        ("x,count\na,1\nb,2\n\na ,3", "row 5 repeats the cell of row 2.*x='a'"),
        ("x;count\na;5\nb;1.234", "row 3.*could be 1234.*decimal="),
        ("x;count\na;5\nb;1,234", "row 3.*could be 1234.*decimal="),
        ('x,count\na,5\nb,"1,234"', "row 3.*could be 1234.*decimal="),
        ("x;count\na;5,5\nb;1.5", "row 3.*decimal mark is ','"),
        ("x,count\na,5\nb,1,234", "row 3 has 3 cells"),
        ('x,count\n"a,5\nb,1\n', "row 2 has 1 cell,.*quotation"),
        ("x,count\n01/01/2024,1\n01/02/2024,2", "row 3.*either way round.*date_format="),
        ("x,count\n2024-02-28,1\n2024-02-30,2", "row 3.*not a date"),
        ("x,count\na,5\nb,7\nTotal,13", "row 4.*a total"),
        ("x,count,\na,5,\nb,7,odd", "column 3 has no heading, and row 3"),
        ("x,X,count\na,b,1", "each name once"),
        ("x,views\na,1", "'x', 'views'.*value="),
        ("x,count\n", "no rows"),
        ("", "empty"),
        ("x,count\nZürich,1".encode("cp1252"), "line 2 is not utf-8.*encoding="),
    ],
)
def test_a_fault_is_named_with_its_row(read, content, message):
    with pytest.raises(bd.InputError, match=f"counts.csv: .*{message}"):
        read(content)


@pytest.mark.parametrize("name", ["counts.parquet", "counts.csv.gz", "counts.xlsx"])
def test_a_file_that_is_not_what_its_name_says(read, name):
    with pytest.raises(bd.InputError, match=name):
        read(CLEAN, name=name)


def test_a_long_column_of_numbers_reads_like_a_short_one(read):
    rows = "".join(f"{n},{n % 7}\n" for n in range(10_500, 0, -1))
    labels, result = contents(read("id,count\n" + rows))
    assert labels["id"][:2] == [10_500, 10_499] and result[:2] == [0, 6]
    assert contents(read("id,count\n" + rows + "01,0"))[0]["id"][-2:] == ["1", "01"]
    with pytest.raises(bd.InputError, match="row 10502 repeats the cell of row 10501"):
        read("id,count\n" + rows + "1,0")


@pytest.mark.parametrize("mechanism", [bd.DiscreteLaplace(2), bd.Laplace(2).round()])
@pytest.mark.parametrize(
    "text", ['x,count\na,"1,204"\nb,5', "x;count\na;1.204\nb;5", "x;count\na;1,204\nb;5"]
)
def test_whole_results_settle_a_thousands_separator(read, text, mechanism):
    assert contents(read(text, mechanism))[1] == [1204, 5]


@pytest.mark.parametrize("text", ["x,count\na,1.204\nb,5.125", "x;count\na;1.204\nb;5.125"])
def test_whole_results_do_not_turn_a_column_of_fractions_into_thousands(read, text):
    with pytest.raises(bd.InputError, match="1.204"):
        read(text, bd.DiscreteLaplace(2))


def test_load_sends_a_table_to_from_frame(read, tmp_path):
    release = read(CLEAN)
    with pytest.raises(bd.InputError, match="counts.csv: .*Release.from_frame"):
        bd.load(tmp_path / "counts.csv")
    release.save(tmp_path / "release.txt")
    assert bd.load(tmp_path / "release.txt").fingerprint == release.fingerprint


@pytest.mark.parametrize(
    "start", ["id", "é", "a label that is longer than the part of it that is hashed and by far "]
)
def test_a_long_column_of_texts_is_checked_like_a_short_one(read, start):
    rows = "label,count\n" + "".join(f"{start}{i},{i % 7 - 2}\n" for i in range(30_000))
    assert list(read(rows).domain["label"].index) == [f"{start}{i}" for i in range(30_000)]
    for last, message in [(f" {start}5", "repeats the cell of row 7"), ("", "no label"), ("All", "a total")]:
        with pytest.raises(bd.InputError, match=f"row 30002.*{message}"):
            read(f"{rows}{last},30000\n")


@pytest.mark.parametrize("text", ["(3)", "3.5-"])
def test_an_accountants_negative_is_not_taken_for_a_withheld_result(read, text):
    with pytest.raises(bd.InputError, match="negative number as -3"):
        read(f"label,count\na,{text}\nb,4\n")
