"""What numba would do for kernels that they do not need. Only this file leans on numba's internals."""

import gc
import pickle
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.runtime import rtsys
from numba.core.types.misc import unliteral

# A later numba takes none of the shortcuts until the tests have passed with them. It is only slower to start.
_TRIED = numba.version_info.short <= (0, 68)


@contextmanager
def _heeding_ctrl_c() -> Iterator[None]:
    """Python drops a KeyboardInterrupt that lands in one of LLVM's callbacks, so raise it again."""
    in_main = threading.current_thread() is threading.main_thread()
    if not in_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    pressed = []

    def note(*_: object) -> None:
        pressed.append(True)
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, note)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    if pressed:
        raise KeyboardInterrupt


class KernelCompiler(Compiler):  # type: ignore[misc]
    announced = False

    def compile_extra(self, function: Any) -> Any:
        if not KernelCompiler.announced:
            KernelCompiler.announced = True
            print("bayesdp: compiling the engine. This takes some seconds, and is cached.", file=sys.stderr)
        # Looking for garbage among the compiler's many objects would add a tenth to the time.
        collecting = gc.isenabled()
        gc.disable()
        try:
            with _heeding_ctrl_c():
                return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


class _LinkedOnly(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


class RoutineCompiler(Compiler):  # type: ignore[misc]
    """Leaves optimising and machine code to the kernel, where numba repeats both at each level of calls."""

    def compile_extra(self, function: Any) -> Any:
        if _TRIED:
            context = self.state.targetctx
            self.state.library = _LinkedOnly(context.codegen(), function.__qualname__)
            # There is no code to enter, but numba files a function under its entry, a distinct built-in.
            self.state.targetctx = context.subtarget(get_executable=lambda *_: [].append)
        return super().compile_extra(function)


def ignore_constants(dispatcher: Any) -> None:
    """Compile a routine once, where numba would again for each constant that it is given."""
    find = dispatcher.get_call_template
    if _TRIED:
        dispatcher.get_call_template = lambda given, named: find(tuple(map(unliteral, given)), named)


class _Cache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Without first importing all that numba can compile, which takes longer than a small fit."""
        rtsys.initialize(context)
        with suppress(OSError):
            try:
                return self._load_overload(signature, context)
            except (EOFError, pickle.UnpicklingError):  # a file was cut short
                self.flush()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError, EOFError, pickle.UnpicklingError):  # a full disk
            super().save_overload(signature, compiled)


def keep_on_disk(dispatcher: Any) -> None:
    with suppress(RuntimeError):  # no folder is writable
        if _TRIED:
            dispatcher._cache = _Cache(dispatcher.py_func)
        else:
            dispatcher.enable_caching()
