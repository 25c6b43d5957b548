"""Tasks on threads that end with the call, which keeps forking safe, and that Ctrl-C stops."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_WAIT_SECONDS = 0.1


@contextmanager
def _ctrl_c_held() -> Iterator[list[bool]]:
    """Note a first Ctrl-C, and raise it after the block. Raised inside a pool, it can leave a lock held."""
    pressed: list[bool] = []

    def note(*_: object) -> None:
        pressed.append(True)
        signal.signal(signal.SIGINT, signal.default_int_handler)

    in_main = threading.current_thread() is threading.main_thread()
    if holding := in_main and signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, note)
    try:
        yield pressed
    finally:
        if holding:
            signal.signal(signal.SIGINT, signal.default_int_handler)
    if pressed:
        raise KeyboardInterrupt


def on_threads(
    task: Callable[[Item], Result],
    items: Iterable[Item],
    threads: int,
    stopped: threading.Event | None = None,
    meanwhile: Callable[[], None] = lambda: None,
) -> list[Result]:
    """Results in order. Ctrl-C or an error drops the tasks that wait, and `stopped` tells the others."""
    with _ctrl_c_held() as pressed:
        pool = ThreadPoolExecutor(threads)
        try:
            futures = [pool.submit(task, item) for item in items]
            while not pressed:
                finished, pending = wait(futures, _WAIT_SECONDS, FIRST_EXCEPTION)
                meanwhile()
                if not pending or any(future.exception() for future in finished):
                    break
        finally:
            if stopped:
                stopped.set()
            pool.shutdown(cancel_futures=True)
        del pool  # its clean-up runs Python code, in which a KeyboardInterrupt would be dropped
    return [future.result() for future in futures]
