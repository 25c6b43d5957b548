"""Whole commands, from the start of the interpreter to its end."""

import subprocess
import sys

from benchmarks import tree_programme
from benchmarks.speed import inputs
from benchmarks.speed.files import scratch
from benchmarks.speed.registry import case, seconds

SHELL = "Command line"


def _python(*arguments):
    return lambda: subprocess.run(
        [sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, check=True
    )


def _command(*arguments):
    yield _python("-m", "bayesdp", *arguments)
    yield (
        "importing pandas, scipy.sparse and numba",
        seconds(_python("-c", "import pandas, scipy.sparse, numba")),
    )


@case("`bayesdp demo`", "cells", (40,), through=SHELL, compiles=True)
def demo(_):
    return _command("demo")


@case("`bayesdp fit counts.csv`, every cell", "rows", (10, 1000, 10_000), through=SHELL)
def table(rows):
    with scratch("counts.csv") as path:
        inputs.write_table(path, rows)
        yield from _command("fit", path, "--mechanism", "laplace", "--scale", inputs.SCALE, "--format", "csv")


@case("`bayesdp fit release.json`, all pairs", "cells", (64, 1080), through=SHELL)
def release(cells):
    with scratch("release.json") as path:
        inputs.pairs(inputs.related(inputs.SHAPES[cells])).save(path)
        yield from _command("fit", path, "--seed", 1, "--ask", "histogram(a, b, c)")


@case("`bayesdp synthesize`, quad-tree", "nodes", (1000, 10_000, 100_000), through=SHELL)
def synthesize(nodes):
    with scratch("release.json") as path:
        tree_programme.quad_tree(nodes, inputs.generator()).save(path)
        yield from _command("synthesize", path, "-o", path.with_suffix(".parquet"))


@case("`bayesdp check`, a million queries", "cells", (100, 10_000, 100_000), through=SHELL)
def check(cells):
    return _command("check", "--cells", cells, "--n", 10**7, "--queries", 10**6, "--accuracy", 0.05)
