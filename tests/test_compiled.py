"""Kernels are compiled once, kept, and made again when what they call changes."""

import os
import subprocess
import sys

import numpy as np
import pytest

from bayesdp.inference.compiled import kernel
from bayesdp.inference.kernels.elementary import exp, log

CALLEE = """
from bayesdp.inference.compiled import routine

@routine
def scaled(value, factor):
    return value * factor + {offset}
"""
CALLER = """
import gc, sys
import numpy as np
from bayesdp.inference.compiled import kernel
from kernels.callee import scaled

@kernel
def entry(values, rng):
    return scaled(values[0], 2) + scaled(values[1], 3) + np.floor(rng.random())

def report():
    print(entry(np.array([1.0, 10.0]), np.random.default_rng(0)), len(scaled.signatures), gc.isenabled())
"""
FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0));"


@pytest.fixture
def run(tmp_path):
    """The result, how often the routine was compiled, whether gc is on, and whether the user was told."""
    (tmp_path / "kernels").mkdir()
    (tmp_path / "kernels" / "caller.py").write_text(CALLER)

    def run(offset, before=""):
        (tmp_path / "kernels" / "callee.py").write_text(CALLEE.format(offset=offset))
        code = f"from kernels.caller import report; {before} report()"
        path = os.pathsep.join([str(tmp_path), *sys.path])
        environment = {**os.environ, "PYTHONPATH": path, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        done = subprocess.run([sys.executable, "-Bc", code], env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return (*done.stdout.split(), "compiling" in done.stderr)

    return run


def test_a_kernel_is_kept_until_a_routine_in_another_file_changes(run, tmp_path):
    assert run(0) == ("32.0", "1", "True", True)
    assert run(0) == ("32.0", "0", "True", False)
    assert run(1) == ("34.0", "1", "True", True)
    for path in (tmp_path / "cache").rglob("*.nb?"):
        path.write_bytes(path.read_bytes()[:40])
    assert run(1) == ("34.0", "1", "True", True)


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
def test_a_kernel_runs_though_it_cannot_be_kept(run):
    assert run(0, FULL_DISK)[0] == "32.0"


@kernel
def _exp_and_log(values, out):
    for i in range(len(values)):
        out[0, i], out[1, i] = exp(values[i]), log(abs(values[i]))


def test_exp_and_log_have_12_digits():
    values = np.random.default_rng(0).uniform(-1, 1, 10_000) ** 5 * 700
    _exp_and_log(values, out := np.empty((2, len(values))))
    np.testing.assert_allclose(out, [np.exp(values), np.log(np.abs(values))], rtol=5e-13)


def test_exp_keeps_its_limits():
    _exp_and_log(np.array([-np.inf, -1e300, -800, 0, 800, np.inf, np.nan]), out := np.empty((2, 7)))
    np.testing.assert_array_equal(out[0], [0, 0, 0, 1, np.inf, np.inf, np.nan])
