"""Chains on threads, in slices short enough for a progress bar and for Ctrl-C."""

import sys
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

from bayesdp.inference.compiled import Item, Result, thread_count
from bayesdp.inference.workers import on_threads

_SLICE_SECONDS = 0.05
_QUIET_SECONDS = 1.0

# From the steps done and the most to take now, to the steps taken and their work.
Slice = Callable[[int, int], tuple[int, int]]


class Crew:
    """A progress bar ends with the `with` block. The clock decides where slices end, and nothing else."""

    def __init__(self, chains: int) -> None:
        self._slice_steps, self._done = [1] * chains, [0] * chains
        self._started = time.monotonic()
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def run(self, slices: Sequence[Slice], steps: int, label: str, still_to_come: int = 0) -> int:
        """Take every chain `steps` further, and return the work done."""
        total = sum(self._done) + len(slices) * (steps + still_to_come)
        stopped = threading.Event()
        task, show = partial(self._run_one, slices, steps, stopped), partial(self._show, label, total)
        return sum(on_threads(task, range(len(slices)), thread_count(), stopped, show))

    def _run_one(self, slices: Sequence[Slice], steps: int, stopped: threading.Event, chain: int) -> int:
        done = work = 0
        while done < steps and not stopped.is_set():
            started, wanted = time.perf_counter(), self._slice_steps[chain]
            taken, cost = slices[chain](done, min(wanted, steps - done))
            affordable = taken * _SLICE_SECONDS / max(time.perf_counter() - started, 1e-6)
            self._slice_steps[chain] = max(int(min(affordable, max(4 * taken, wanted))), 1)
            self._done[chain] += taken
            done, work = done + taken, work + cost
        return work

    def _show(self, label: str, total: int) -> None:
        if self._bar is None:
            if time.monotonic() - self._started < _QUIET_SECONDS or not _is_watched():
                return
            from tqdm import tqdm

            self._bar = tqdm(desc=label, total=total, initial=sum(self._done), unit=" steps", leave=False)
        self._bar.total = total
        self._bar.set_description_str(label, refresh=False)
        self._bar.update(sum(self._done) - self._bar.n)


def with_progress(task: Callable[[Item], Result], items: Sequence[Item], label: str) -> list[Result]:
    """Results in order, from every core, under a progress bar."""
    workers, results = min(thread_count(), len(items)), {}

    def take(worker: int, done: int, _: int) -> tuple[int, int]:
        if (index := done * workers + worker) < len(items):
            results[index] = task(items[index])
        return 1, 0

    with Crew(workers) as crew:
        crew.run([partial(take, worker) for worker in range(workers)], -(-len(items) // workers), label)
    return [results[index] for index in range(len(items))]


def _is_watched() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
