"""Past a limit in docs/limits.md the refusal is quick, and below it the cost is what the size says."""

import re
from importlib import import_module
from pathlib import Path

import pytest
from capped import needs_linux, outcome

HELPERS = """
import gzip, json
from bayesdp.grid import Grid
from bayesdp.io.expressions import parse_query
from bayesdp.queries import ListedCounts

DOMAIN, NOISE = bd.Domain(a=range(5), b=[False, True]), bd.Laplace(1)

def ask(query, domain=DOMAIN, draws=1):
    query = parse_query(query, domain) if isinstance(query, str) else query
    grid = Grid(domain, [query])
    str(query), query.evaluate(ListedCounts(grid, np.broadcast_to(1, (draws, grid.size))))

def load(domain, *queries, **more):
    noise = {"name": "laplace", "scale": 1}
    observations = [{"query": query, "mechanism": noise, "result": 1} for query in queries]
    with open("release.json", "w") as file:
        json.dump({"version": 1, "domain": domain, "observations": observations, **more}, file)
    return bd.load("release.json")

def repeated(step, start, times):
    for _ in range(times):
        start = step(start)
    return start

def huge(name):
    with open(name, "wb") as file:
        file.truncate(2**36)
    return name

def table(**columns):
    bd.Release.from_frame(pd.DataFrame({**columns, "count": 1}), NOISE, absent="unmeasured", groupings={})
"""
TOO_LARGE = {
    "cells that labels cross to": "table(a=range(3000), b=range(3000))",
    "entries": "ask(bd.Histogram('x', col('x').alias('y')), bd.Domain(x=range(10**5)))",
    "broadcasting": "load({'x': {'range': [0, 10**4]}}, 'histogram(x) - histogram(x.alias(\"y\"))')",
    "bins": "load({'x': {'continuous': [0, 1]}}, 'histogram(x // 1e-12)')",
    "labels": "bd.Ordered(range(10**10))",
    "axes": "table(**{f'c{i}': ['x'] for i in range(100)})",
    "label columns": "table(**{f'c{i}': np.arange(50) % (2 + i % 7) for i in range(5000)})",
    "observations times cells": "bd.Release(bd.Domain(x=range(10**6)), "
    "[bd.Observation.constraint(bd.Histogram('x'), low=0) for _ in range(1000)])",
    "thresholds": "load({'x': {'range': [0, 10**6]}}, 'cdf(x)')",
    "text": "bd.Text(10**9)",
    "brackets": "ask('(' * 5000 + 'count()' + ')' * 5000)",
    "nots": "ask('count(' + 'not ' * 150 + 'b)')",
    "signs": "ask('-' * 100_000 + 'count()')",
    "nested queries": "repeated(lambda query: bd.Count() + query, bd.Count(), 2000)",
    "nested conditions": "repeated(lambda met: (met | col('b')) & col('b'), col('b'), 2000)",
    "terms": "repeated(lambda query: query * query, bd.Count(), 60)",
    "terms by chained comparisons": "ask('(1 < ' * 40 + 'count()' + ' < 2)' * 40)",
    "terms in text": "ask('count()' + '+1' * 100_000)",
    "characters": "ask('count()' + ' ' * 10**7 + '+ 1')",
    "a range": "ask('count(a in range(10**30))')",
    "many ranges": "ask('linear([' + 'range(90000),' * 5000 + '])')",
    "many lists": "load({}, 'linear([' + 'list(\"a\"),' * 5000 + '])', lists={'a': [0] * 10**5})",
    "a release file": "bd.load(huge('release.json'))",
    "a table's file": "bd.Release.from_frame(huge('table.csv'), NOISE)",
    "a packed file": "open('table.csv.gz', 'wb').write(gzip.compress(bytes(2**24), 1) * 200)\n"
    "bd.io.files.MAX_BYTES //= 16\nbd.Release.from_frame('table.csv.gz', NOISE)",
    "draws": "bd.fit(load({}, 'count()'), draws=10**9)",
    "an answer": "ask(bd.Histogram('x'), bd.Domain(x=range(10**6)), draws=4000)",
}
WITHIN = {
    "abs": "ask('abs(' * 90 + 'count()' + ')' * 90)",
    "not": "ask('count(' + 'not ' * 90 + 'b)')",
    "nesting": "ask(bd.Count(repeated(lambda met: (met | col('b')) & col('b'), col('b'), 50)))",
    "a long sum": "ask(sum([bd.Count()] * 5000))",
    "ids": "load({'x': {'range': [0, 2**62]}}, 'count(x in range(0, 10**6, 20))')",
    "rows of labels": "rows = [[i] * 3 for i in range(3000)]\n"
    "load({'x': {'combinations': {'by': list('pqr'), 'rows': rows}}}, f'count((p, q, r) in {rows})')",
    "candidates": "ask('quantile(x, 0.5, candidates=range(30000))', bd.Domain(x=range(2**62)))",
    "many exclusions": "load({'x': {'range': [0, 3000]}}, exclude=['x == 1'] * 1000).save('a')",
    "many attributes": "load({f'x{i}': [0, 1] for i in range(100)}, 'count(x0)').fingerprint",
    "many counts": "load({'x': {'range': [0, 4 * 10**6]}}, *(f'count(x == {i})' for i in range(500))).grid",
}


@needs_linux
@pytest.mark.parametrize("case", TOO_LARGE)
def test_past_a_limit_the_refusal_is_quick_and_names_it(case, tmp_path):
    assert re.match(r"TooLargeError: .*(limit|more than)", outcome(HELPERS + TOO_LARGE[case], tmp_path))


@needs_linux
@pytest.mark.parametrize("case", WITHIN)
def test_short_input_takes_little_time_and_memory(case, tmp_path):
    assert outcome(HELPERS + WITHIN[case], tmp_path) == "finished"


@needs_linux
@pytest.mark.parametrize(
    "code",
    [
        "ask('count() * 9**9**9')",
        "ask('f' + repr('{1}' * 10**5))",
        "open('a', 'w').write('[' * 10**6); bd.load('a')",
    ],
)
def test_what_no_limit_names_is_refused_too(code, tmp_path):
    assert outcome(HELPERS + code, tmp_path).startswith("InputError")


@needs_linux
def test_the_cap_on_memory_bites(tmp_path):
    assert outcome("bytearray(2**32)", tmp_path).startswith("MemoryError")


@pytest.mark.parametrize(
    ("row", "constant"),
    [
        ("Cells", "domain.MAX_CELLS"),
        ("Axes", "arrays.MAX_AXES"),
        ("Observations", "release.MAX_COLUMNS"),
        ("Nesting", "queries.conditions.MAX_DEPTH"),
        ("Terms", "queries.base.MAX_TERMS"),
        ("Characters", "io.expression_syntax.MAX_CHARACTERS"),
        ("Label columns", "io.frames.MAX_LABEL_COLUMNS"),
        ("Bytes", "io.files.MAX_BYTES"),
        ("Draws", "inference.arguments.MAX_DRAWS"),
        ("Draws × entries", "arrays.MAX_ANSWER_VALUES"),
        ("Draws × cells", "io.netcdf.MAX_VALUES"),
    ],
)
def test_the_page_states_the_limits_in_force(row, constant):
    module, _, name = constant.rpartition(".")
    limit = getattr(import_module(f"bayesdp.{module}"), name)
    page = (Path(__file__).parent.parent / "docs/limits.md").read_text("utf-8")
    assert re.search(rf"^\| {row}[^|]*\| {limit:,}\b", page, re.MULTILINE)
