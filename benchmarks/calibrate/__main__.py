"""One table of calibration and coverage: python -m benchmarks.calibrate [PATTERN...]"""

import argparse
import re
import sys
import time
from pathlib import Path

from benchmarks.calibrate import counts, real, regressions, series
from benchmarks.calibrate.harness import catch_control, run

_COLUMNS = ("Scenario", "Runs", "90% intervals cover", "Worst", "Ours / raw", "Control fails by run", "CPU s")


def _worst(outcome):
    if outcome.scenario.from_prior:
        return f"p = {outcome.p_value:.2g}"
    cells = outcome.by_case.stack()
    return f"{cells.min():.0%}: {', '.join(filter(None, cells.idxmin()))}"


def _print(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", help="regular expressions for the scenarios' names")
    parser.add_argument("--replications", type=int, help="of each case, in place of each scenario's own")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--dpbench", type=Path, help="a folder of DPBench's .npy histograms")
    parser.add_argument("--adult", type=Path, help="adult.csv, from mbi's repository")
    parser.add_argument("--list", action="store_true", help="name the scenarios, and run none")
    parser.add_argument("--cases", action="store_true", help="also print each case's coverage")
    parser.add_argument("--no-controls", action="store_true")
    given = parser.parse_args()
    simulated = counts.SCENARIOS + regressions.scenarios(given.adult) + series.SCENARIOS
    makers = {each.name: (lambda each=each: each) for each in simulated}
    makers |= real.scenarios(given.dpbench, given.adult)
    chosen = [name for name in makers if re.search("|".join(given.patterns), name)]
    if not chosen:
        parser.error(f"no scenario matches {given.patterns}; --list names them")
    if given.list:
        print(*chosen, sep="\n")
        return 0

    _print(*_COLUMNS)
    _print(*["---"] * len(_COLUMNS))
    faults = []
    for scenario in (makers[name]() for name in chosen):
        start = time.process_time()
        outcome = run(scenario, given.replications, given.seed)
        caught = "not run" if given.no_controls else catch_control(scenario, given.seed)
        _print(
            scenario.name,
            len(outcome.scores),
            "{:.0%} ± {:.0%}".format(*outcome.coverage).removesuffix(" ± nan%"),
            _worst(outcome) + " **fails**" * outcome.fails,
            ", ".join(f"{name} {ratio:.2f}" for name, ratio in outcome.ratios.items()),
            caught or "**never**",
            f"{time.process_time() - start:.0f}",
        )
        if given.cases:
            print(outcome.by_case.to_string(float_format="{:.0%}".format), file=sys.stderr)
        faults += [scenario.name] * (outcome.fails or not caught)
    return f"Not calibrated, or its control passed: {'; '.join(faults)}" if faults else 0


if __name__ == "__main__":
    sys.exit(main())
