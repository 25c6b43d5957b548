"""What a case is, and how one is timed.

A case is a generator function of a size. It builds its input, yields the task to time, and is sent the task's
result. Then it yields (name, seconds) for each baseline, of which the table shows the quickest.
"""

import os
import resource
import time
from collections.abc import Callable
from dataclasses import dataclass

# A task is repeated up to this many times, for as long as the repeats have taken under this many seconds.
_REPEATS, _PATIENCE = 5, 1.0
_TOO_LONG_TO_REPEAT = 8.0
CPU_TIME = "BAYESDP_BENCH_CPU"


@dataclass(frozen=True)
class Case:
    title: str
    through: str
    unit: str
    sizes: tuple
    # The sizes that only --full runs.
    full: tuple
    # Whether the least size is also run with no compiled code on disk.
    compiles: bool
    steps: Callable


CASES = []


def case(title, unit, sizes, *, full=(), through="Python", compiles=False):
    def register(steps):
        CASES.append(Case(title, through, unit, sizes, full, compiles, steps))
        return steps

    return register


def clock():
    if os.environ.get(CPU_TIME):
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    return time.perf_counter()


def timed(task):
    start = clock()
    result = task()
    return clock() - start, result


def seconds(task):
    """The least of a few runs."""
    times = []
    while len(times) < _REPEATS and sum(times) < _PATIENCE:
        times.append(timed(task)[0])
    return min(times)


def one_core():
    """For a comparison with a peer that uses no more."""
    os.environ["NUMBA_NUM_THREADS"] = "1"


def measure(case, size, compiling):
    """Cold and warm seconds, peak bytes, and the quickest baseline. Memory is that of the largest process."""
    steps = case.steps(size)
    task = next(steps)
    cold, result = timed(task)
    # Building the input counts, and the baselines do not.
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    warm = seconds(task) if compiling or cold < _TOO_LONG_TO_REPEAT else None
    baselines = [steps.send(result), *steps]
    if case.through != "Python":
        peak = max(peak, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
    return cold, warm, peak * 1024, *min(baselines, key=lambda baseline: baseline[1])
