"""Quantiles beside OpenDP's and diffprivlib's: python -m benchmarks.thresholds [SECTION...]

diffprivlib needs an older scikit-learn, so --diffprivlib names the Python that has it.
"""

import argparse
import json
import subprocess
from functools import partial
from itertools import islice, product

import numpy as np
import pandas as pd

import bayesdp as bd
from bayesdp.curator import Curator
from bayesdp.curator.thresholds import records_needed

RECORDS, DECILES = 1000, [step / 10 for step in range(1, 10)]
GRIDS = (101, 1001, 3001)
RECPREFIX = {"delta": 1e-6, "method": "recprefix"}
_DIFFPRIVLIB = """
import json, sys
import numpy as np
from diffprivlib.tools import quantile
records, bounds, epsilon, requests = json.load(sys.stdin)
records = np.array(records, dtype=float)
print(json.dumps([np.ravel(quantile(records, q, epsilon, tuple(bounds))).tolist() for q in requests]))
"""


def _data_sets(adult):
    rng = np.random.default_rng(0)
    yield "normal", rng.normal(size=RECORDS), bd.Continuous(-5, 5)
    yield "incomes", np.minimum(rng.lognormal(10.5, 0.8, RECORDS), 3e5), bd.Continuous(0, 3e5)
    yield "ages", 18 + rng.binomial(80, rng.beta(2, 4, RECORDS)), range(100)
    yield "60% zeros", rng.poisson(8, RECORDS) * (rng.random(RECORDS) < 0.4), range(100)
    if adult:
        frame = pd.read_csv(adult).sample(RECORDS, random_state=0)
        yield from (
            (f"Adult {name}", frame[name].to_numpy(), range(100)) for name in ("age", "hours-per-week")
        )


def _bounds(values):
    return (values[0], values[-1]) if isinstance(values, range) else (values.low, values.high)


def _error(records, requests, results):
    """The mean distance from each rank asked for to the result's ranks, and its standard error."""
    ordered, ranks, results = np.sort(records), np.array(requests) * len(records), np.array(results)
    below, through = (ordered.searchsorted(results, side=side) for side in ("left", "right"))
    errors = np.maximum(np.maximum(below - ranks, ranks - through), 0).mean(axis=1)
    return errors.mean(), errors.std() / len(errors) ** 0.5


def _opendp(records, candidates, epsilon, neighbors, requests):
    import opendp.prelude as dp

    dp.enable_features("contrib")
    replace, each = neighbors == "replace", epsilon / len(requests[0])
    space = dp.vector_domain(dp.atom_domain(T=float, nan=False), size=len(records) if replace else None)

    def made(q, scale):
        return dp.m.make_private_quantile(
            space, dp.symmetric_distance(), dp.max_divergence(), candidates, q, scale
        )

    calibrated = {q: made(q, made(q, 1.0).map(1 + replace) / each) for q in DECILES}
    assert all(abs(chooser.map(1 + replace) / each - 1) < 1e-6 for chooser in calibrated.values())
    return [sorted(calibrated[q](records.astype(float)) for q in request) for request in requests]


def _diffprivlib(python, records, values, epsilon, requests):
    given = json.dumps([records.tolist(), _bounds(values), epsilon, requests])
    run = subprocess.run(
        [python, "-c", _DIFFPRIVLIB], input=given, capture_output=True, text=True, check=True
    )
    results = np.sort(json.loads(run.stdout))
    return np.round(results) if isinstance(values, range) else results


def _compare(options, requests):
    """OpenDP gets the best of three grids of candidates, or every whole value."""
    print(f"{'':36}{'bayesdp':>16}{'its candidates':>16}{'OpenDP':>16}{'diffprivlib':>16}")
    for (name, records, values), epsilon in product(_data_sets(options.adult), options.epsilon):
        error, whole = partial(_error, records, requests), isinstance(values, range)
        other = options.diffprivlib and error(
            _diffprivlib(options.diffprivlib, records, values, epsilon, requests)
        )
        grids = [np.linspace(*_bounds(values), size).tolist() for size in ([len(values)] if whole else GRIDS)]
        for neighbors in ("add/remove", "replace"):
            public = {"n": len(records)} if neighbors == "replace" else {}
            curator = Curator(pd.DataFrame({"x": records}), bd.Domain(x=values), 1e9, **public)
            peer = partial(_opendp, records, epsilon=epsilon, neighbors=neighbors)
            # Chosen on runs of their own, so that the figure is not the luckiest of three.
            trial = requests[: len(requests) // 4]
            best = (
                grids[0]
                if whole
                else min(grids, key=lambda grid: _error(records, trial, peer(grid, requests=trial)))
            )
            ours = [
                error([curator.quantiles("x", qs, epsilon, candidates=grid) for qs in requests])
                for grid in [None] + [best] * (not whole)
            ]
            found = [ours[0], None if whole else ours[1], error(peer(best, requests=requests)), other]
            cells = "".join(f"{f'{each[0]:.2f} ± {each[1]:.2f}' if each else '-':>16}" for each in found)
            print(f"{name:21}{epsilon:<4g}{neighbors:11}{cells}", flush=True)


def one(options):
    """Mean error in rank of one decile at a time, in records."""
    _compare(options, [[q] for q in DECILES] * options.runs)


def many(options):
    """Mean error in rank of nine deciles for one budget, in records."""
    _compare(options, [DECILES] * options.runs)


def _expected_error(records, values, q, scale, grid):
    """Of the exponential mechanism on the gaps between the records, or of permute-and-flip on a grid."""
    if grid is None:
        errors = np.abs(np.arange(len(records) + 1) - q * len(records))
        weights = np.diff([values.low, *records, values.high]) * np.exp(-errors / scale)
        return np.average(errors, weights=weights)
    errors = np.abs(records.searchsorted(np.linspace(*_bounds(values), grid)) - q * len(records))
    # A candidate that is visited at a uniform time wins if it stops, and no earlier one has.
    stops, (times, weights) = np.exp((errors.min() - errors) / scale), np.polynomial.legendre.leggauss(200)
    passed = np.log1p(-np.outer(stops, (times + 1) / 2))
    return np.average(errors, weights=stops * (np.exp(passed.sum(axis=0) - passed) @ weights))


def expected(options):
    """Exact mean error in rank of one decile of floats: with no candidates, and then on each grid."""
    print(f"{'':24}" + "".join(f"{grid or 'none':>8}" for grid in (None, *GRIDS)))
    floats = islice(_data_sets(None), 2)
    for (name, records, values), epsilon, replace in product(floats, options.epsilon, (False, True)):
        scales = {q: (2 if replace else 2 * max(q, 1 - q)) / epsilon for q in DECILES}
        error = partial(_expected_error, np.sort(records), values)
        means = [np.mean([error(*each, grid) for each in scales.items()]) for grid in (None, *GRIDS)]
        title = f"{name:9}{epsilon:<4g}{'replace' if replace else 'add/remove':11}"
        print(title + "".join(f"{mean:8.2f}" for mean in means))


def needs(options):
    """Records needed at epsilon = 1, accuracy 0.05 and failure 0.05; for RecPrefix, delta = 1e-6."""
    tasks = {
        "interior_point": {},
        "median": {},
        "quantiles": {"q": DECILES},
        "cdf": {},
        "threshold_classifier": {},
    }
    print(f"{'':24}" + "".join(f"{task:>22}" for task in tasks))
    cases = [("100 values", 100, {}), *((f"{bits:,} bits", 2**bits, {}) for bits in (64, 1024, 100_000))]
    cases += [(f"{bits:,} bits, RecPrefix", 2**bits, RECPREFIX) for bits in (64, 1024, 100_000)]
    for name, size, method in cases:
        found = (records_needed(task, range(size), 1, **asked, **method) for task, asked in tasks.items())
        print(f"{name:24}" + "".join(f"{count:22,}" for count in found), flush=True)


def _fewest(succeeds, start):
    """The first count, in steps of a quarter, at which 19 of 20 runs succeed."""
    count = start
    while len(list(islice((run for run in range(20) if not succeeds(count)), 2))) > 1:
        count += count // 4
    return count


def _finds_interior(bits, method, count):
    keys = [3 ** (bits * 5 // 8) + place for place in range(count)]
    frame = pd.DataFrame({"x": pd.Series(keys, dtype=object)})
    found = Curator(frame, bd.Domain(x=range(2**bits)), 1, delta=1e-6).interior_point("x", 1, **method)
    return keys[0] <= found.result <= keys[-1]


def _finds_cdf(bound, count):
    records = np.sort(np.random.default_rng(count).normal(size=count))
    cdf = Curator(pd.DataFrame({"x": records}), bd.Domain(x=bd.Continuous(-bound, bound)), 1).cdf("x", 1)
    return all(
        abs(cdf(records[place]) - (place + 1) / count) <= 0.05 for place in range(0, count, 1 + count // 200)
    )


def enough(options):
    """The fewest records with which 19 of 20 runs succeeded, at the same settings."""
    for bits, method in product((64, 1024, 4096), ({}, RECPREFIX)):
        count = _fewest(partial(_finds_interior, bits, method), 40)
        print(f"interior point of consecutive {bits:,}-bit keys{', RecPrefix' * bool(method)}: {count:,}")
    for bound in (10, 1e300):
        print(
            f"CDF of normal data within ±{bound:g}: {_fewest(partial(_finds_cdf, bound), 200):,}", flush=True
        )


SECTIONS = {section.__name__: section for section in (one, many, expected, needs, enough)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    parser.add_argument("--diffprivlib", metavar="PYTHON")
    parser.add_argument("--adult", metavar="CSV", help="the Adult data set, coded as whole numbers")
    parser.add_argument("--epsilon", type=float, nargs="+", default=[0.1, 1])
    parser.add_argument("--runs", type=int, default=40, help="for each decile")
    options = parser.parse_args()
    for name in options.sections or SECTIONS:
        print(f"\n{SECTIONS[name].__doc__}", flush=True)
        SECTIONS[name](options)
