"""The import contracts in pyproject.toml hold, and notice an import that points the wrong way."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
LINT = "from importlinter.cli import lint_imports_command as lint; lint(['--no-cache'])"


@pytest.mark.parametrize(
    ("path", "line", "verdict"),
    [
        ("grid.py", "", "2 kept, 0 broken"),
        ("grid.py", "def late(): import bayesdp.release", "bayesdp.grid -> bayesdp.release"),
        ("inference/nested/tree.py", "import bayesdp.inference.series", "tree -> bayesdp.inference.series"),
        ("unplaced.py", "", "bayesdp.unplaced"),
    ],
)
def test_the_contracts(path, line, verdict, tmp_path):
    shutil.copytree(ROOT / "bayesdp", tmp_path / "bayesdp", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    with (tmp_path / "bayesdp" / path).open("a") as file:
        print(line, file=file)
    run = subprocess.run([sys.executable, "-c", LINT], cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert verdict in run.stdout
    assert run.returncode == ("kept" not in verdict)
