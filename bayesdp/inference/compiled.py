"""How kernels are compiled, cached and spread over the cores."""

import hashlib
import os
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import numba

from bayesdp.inference.compiler import KernelCompiler, RoutineCompiler, ignore_constants, keep_on_disk
from bayesdp.inference.workers import on_threads

Arguments = ParamSpec("Arguments")
Item = TypeVar("Item")
Result = TypeVar("Result")

_PACKAGE = Path(__file__).parent.parent
_SHARED = (
    "inference/compile[dr].py",
    "inference/kernels/*.py",
    "inference/mcmc/kernels/*.py",
    "mechanisms/selection.py",
)
# Kernels are handed all of their arrays, so they need not count references (_nrt), which is slow.
_OPTIONS = {
    "_nrt": False,
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "fastmath": {"contract"},
}
ROUTINE_OPTIONS = {**_OPTIONS, "no_cpython_wrapper": True, "pipeline_class": RoutineCompiler}


@cache
def _edition(folder: Path) -> str:
    """A name for the cache of the kernels in a folder, which changes with any code that they may call.

    numba notices edits to a kernel's own file only. Its version is in the name too, or two processes that
    start after an upgrade can read the old one's code.
    """
    own = folder.glob("*.py" if folder.name == "kernels" else "kernels/*.py")
    sources = sorted({*own, *(path for pattern in _SHARED for path in _PACKAGE.glob(pattern))})
    digest = hashlib.sha256(numba.__version__.encode().join(path.read_bytes() for path in sources))
    return "_edition_" + digest.hexdigest()[:10]


def kernel(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Compile a function that Python calls. It may call its own engine's routines, and the shared ones."""
    function.__qualname__ += _edition(Path(function.__code__.co_filename).parent)
    compiled: Callable[Arguments, Result] = numba.njit(pipeline_class=KernelCompiler, **_OPTIONS)(function)
    keep_on_disk(compiled)
    return compiled


def routine(function: Callable[Arguments, Result], **options: Any) -> Callable[Arguments, Result]:
    """Compile a function that only kernels call."""
    compiled: Callable[Arguments, Result] = numba.njit(**ROUTINE_OPTIONS | options)(function)
    ignore_constants(compiled)
    return compiled


def summing_routine(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """A routine whose sums may be taken in any order, which lets them use vector instructions."""
    return routine(function, fastmath={"contract", "reassoc"})


def thread_count() -> int:
    """The cores that this process may use, or NUMBA_NUM_THREADS if that is set."""
    return max(int(os.environ.get("NUMBA_NUM_THREADS", numba.config.NUMBA_DEFAULT_NUM_THREADS)), 1)


def in_parallel(task: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Results in order. The threads end with the call, which keeps forking safe, and Ctrl-C stops them."""
    items = list(items)
    if len(items) < 2 or thread_count() == 1:
        return [task(item) for item in items]
    return on_threads(task, items, thread_count())
