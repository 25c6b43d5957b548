"""Reading and writing."""

import json
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

import bayesdp as bd
from benchmarks.speed import inputs
from benchmarks.speed.registry import case, seconds

ROWS = (1000, 10**5, 10**6)


@contextmanager
def scratch(name):
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder) / name


def _reading(title, labels_of, sizes=ROWS):
    @case(f"Read a CSV file: {title}", "rows", sizes)
    def steps(rows):
        counts = inputs.NOISE.simulate(inputs.waves(rows), inputs.generator())
        with scratch("counts.csv") as path:
            pd.DataFrame(labels_of(np.arange(rows))).assign(count=counts).to_csv(path, index=False)
            yield lambda: bd.Release.from_frame(path, inputs.NOISE)
            yield "`pandas.read_csv`", seconds(lambda: pd.read_csv(path))


def _text(numbers):
    return np.char.add("P", numbers.astype(str))


def _crossed(row):
    return {"place": _text(row // 200), "age": row // 2 % 100, "sex": np.array(["F", "M"])[row % 2]}


_reading("three attributes", _crossed)
_reading(
    "three attributes and a grouping", lambda row: _crossed(row) | {"county": _text(row // 20_000)}, ROWS[2:]
)
_reading("a text label for each row", lambda row: {"id": _text(row)}, ROWS[2:])


def _round_trip(saved, path):
    saved.save(path)
    return bd.load(path)


@case("Save and load a release", "cells", ROWS)
def release(cells):
    release = inputs.histogram(inputs.names(cells))
    with scratch("release.json") as path:
        yield lambda: _round_trip(release, path)
        content = json.loads(path.read_text())
        yield "the `json` module", seconds(lambda: json.loads(json.dumps(content)))


@case("Save and load a posterior", "cells", (100, 1000, 10_000))
def posterior(cells):
    posterior = bd.fit(inputs.histogram(range(cells)), seed=1)
    with scratch("posterior.nc") as path:
        yield lambda: _round_trip(posterior, path)
        draws, plain = posterior.ask(bd.Histogram("x")).draws, path.with_suffix(".npy")
        yield "numpy's `save` and `load`", seconds(lambda: (np.save(plain, draws), np.load(plain)))
