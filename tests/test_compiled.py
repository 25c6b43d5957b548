"""Kernels are compiled once, kept, and made again when what they call changes."""

import os
import subprocess
import sys

import pytest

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


def test_a_kernel_is_kept_until_a_routine_in_another_file_changes(run):
    assert run(0) == ("32.0", "1", "True", True)
    assert run(0) == ("32.0", "0", "True", False)
    assert run(1) == ("34.0", "1", "True", True)


@pytest.mark.skipif(sys.platform == "win32", reason="needs resource limits")
def test_a_kernel_runs_though_it_cannot_be_kept(run):
    assert run(0, FULL_DISK)[0] == "32.0"
