"""Print the table of times, in Markdown, row by row. Each row is measured in a process of its own."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import warnings
from importlib import import_module

from benchmarks.speed.registry import CASES, CPU_TIME, measure

for module in ("fits", "estimates", "curating", "checking", "files", "commands", "spread"):
    import_module(f"benchmarks.speed.{module}")

HEADER = """\
| Task | Through | Size | Cold | Warm | Peak memory | Baseline | Its time | Ours / baseline |
|---|---|---|--:|--:|--:|---|--:|--:|"""


def _figure(value):
    return f"{float(f'{value:.2g}'):,g}"


def _time(seconds):
    if seconds is None:
        return ""
    return f"{_figure(seconds)} s" if seconds >= 0.1 else f"{_figure(seconds * 1e3)} ms"


def _ratio(ratio):
    return _figure(ratio) if ratio > 0.1 else f"1/{1 / ratio:,.0f}"


def _run(index, size, compiling):
    command = [sys.executable, "-m", "benchmarks.speed", "--row", json.dumps([index, size, compiling])]
    with tempfile.TemporaryDirectory() as empty:
        environment = os.environ | ({"NUMBA_CACHE_DIR": empty} if compiling else {})
        return subprocess.run(command, env=environment, capture_output=True, text=True)


def _row(index, size, compiling):
    """The row's cells, and whether it ran."""
    case, done = CASES[index], _run(index, size, compiling)
    if not compiling and "bayesdp: compiling" in done.stderr:
        done = _run(index, size, compiling)
    amount = f"{size if isinstance(size, str) else f'{size:,}'} {case.unit}" + ", compiling" * compiling
    if done.returncode:
        print(done.stderr, file=sys.stderr)
        return [case.title, case.through, amount, "failed", *[""] * 5], False
    cold, warm, peak, baseline, theirs = json.loads(done.stdout.splitlines()[-1])
    ours = [_time(cold), _time(warm), f"{peak / 1e9:.2f} GB"]
    return [
        case.title,
        case.through,
        amount,
        *ours,
        baseline,
        _time(theirs),
        _ratio((warm or cold) / theirs),
    ], True


def _sizes(case, options):
    """Each size to run, and whether to compile for it."""
    sizes = case.full if options.only_full else case.sizes + case.full * options.full
    if options.least:
        return [(size, False) for size in sizes[:1]]
    first = [(sizes[0], True)] if case.compiles and not options.only_full else []
    return first + [(size, False) for size in sizes]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("words", nargs="*", help="run the rows whose task or interface holds any of these")
    parser.add_argument("--full", action="store_true", help="add the largest sizes and the slow peers")
    parser.add_argument("--only-full", action="store_true", help="run nothing but those")
    parser.add_argument("--least", action="store_true", help="run each case at its least size alone")
    parser.add_argument("--cpu", action="store_true", help="count CPU time, for a busy machine; not for Dask")
    parser.add_argument("--row", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.row:
        warnings.simplefilter("ignore")
        index, size, compiling = options.row
        print(json.dumps(measure(CASES[index], size, compiling)))
        return
    if options.cpu:
        os.environ[CPU_TIME] = "1"
    # As in an installed package, which is not translated to bytecode again at each start.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

    print(HEADER, flush=True)
    all_ran = True
    for index, case in enumerate(CASES):
        if not any(word.lower() in f"{case.title} {case.through}".lower() for word in options.words or [""]):
            continue
        for size, compiling in _sizes(case, options):
            cells, ran = _row(index, size, compiling)
            all_ran &= ran
            print("|", " | ".join(cells), "|", flush=True)
    sys.exit(not all_ran)


if __name__ == "__main__":
    main()
