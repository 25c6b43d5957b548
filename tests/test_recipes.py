"""The blocks of docs/libraries.md run, and each recipe's law fits its library's real draws."""

import re
import sys
from pathlib import Path

import pytest
from goodness import DRAWS, fits

import bayesdp as bd

PAGE = (Path(__file__).parent.parent / "docs" / "libraries.md").read_text("utf-8")
BLOCKS = re.findall(r"```py\n(.*?)```", PAGE, re.DOTALL)
MANY = [f"t{i}" for i in range(DRAWS)]


def run(library, changes=(), calling=None):
    """Run the first block that names a library, or else calls an adapter, and give its variables."""
    pytest.importorskip(library)
    block = next(block for block in BLOCKS if (f"bd.{calling}(" if calling else library) in block)
    for old, new in changes:
        assert old in block
        block = block.replace(old, new)
    exec(block, variables := {"MANY": MANY})
    return variables


def check_law(draws, law, true, control):
    assert fits(draws, law, true) and not fits(draws, control, true)


@pytest.mark.parametrize(
    ("library", "adapter", "unit", "cost"),
    [
        ("opendp", "from_opendp", "epsilon", 0.5),
        ("polars", "from_opendp_polars", "epsilon", 1),
        ("mbi", "from_opendp_table", "epsilon", 0.95),
        ("mbi", "from_mbi", "rho", 0.01),
        ("diffprivlib", "from_diffprivlib", "epsilon", 2),
    ],
)
def test_an_adapters_example(library, adapter, unit, cost):
    assert getattr(run(library, calling=adapter)["release"].privacy_cost, unit) == pytest.approx(cost, 0.01)


def test_pipeline_dp():
    made = run("pipeline_dp", [('["a", "b"]', "MANY")])
    check_law(made["result"].values(), made["law"], 0, bd.Laplace(1.5))


def test_pydp():
    made = run("pydp")
    draws = [made["Count"](epsilon=1.0).quick_result([1] * 12) for _ in range(2 * DRAWS)]
    check_law(draws, made["law"], 12, bd.DiscreteLaplace(1))


def test_smartnoise():
    made = run("snsql", [('["a"] * 12', "MANY * 12"), ('["a", "b"]', "MANY")])
    control = bd.Laplace(1).keep_above(made["reader"].tau - 1).round()
    check_law(made["result"].values(), made["law"], 12, control)


def test_tumult(monkeypatch):
    monkeypatch.setenv("PYSPARK_PYTHON", sys.executable)
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    made = run("tmlt", [('["a", "b"]', "MANY")])
    check_law(made["result"].values(), made["law"], 0, bd.DiscreteGaussian(made["noise"]["noise_parameter"]))
