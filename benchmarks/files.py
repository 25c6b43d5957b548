"""Times the monthly totals of a real extract of page views: python -m benchmarks.files FILE"""

import sys
import time

import bayesdp as bd
from bayesdp.io.wikimedia import read_wikimedia


def wikimedia(path):
    start = time.process_time()
    release = read_wikimedia(path)
    read = time.process_time()
    posterior = bd.fit(release, seed=1)
    fitted = time.process_time()
    months = posterior.ask(bd.Histogram("month"))
    asked = time.process_time()
    print(f"CPU seconds: read {read - start:.1f}, fit {fitted - read:.1f}, ask {asked - fitted:.1f}")
    print(release, months, sep="\n")


if __name__ == "__main__":
    wikimedia(sys.argv[1])
