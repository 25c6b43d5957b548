"""A curator's work, each time from the records and a fresh budget."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

import bayesdp as bd
from benchmarks.speed import inputs
from benchmarks.speed.estimates import sorting
from benchmarks.speed.fits import answering
from benchmarks.speed.registry import case, seconds

ROWS = (10**4, 10**6, 10**7)


@case("Curator: histogram of numbers by text", "rows", ROWS)
def histogram(rows):
    records, domain = inputs.people(rows, "age", "region")
    yield lambda: bd.Curator(records, domain, 1).measure(bd.Histogram("age", "region"), 1)
    yield "pandas' groupby", seconds(lambda: records.groupby(["age", "region"]).size())


def _ordering(title, request):
    @case(f"Curator: {title}", "rows", ROWS)
    def steps(rows):
        records, domain = inputs.people(rows, "income", "insured")
        yield lambda: request(bd.Curator(records, domain, 1))
        yield sorting(records["income"].to_numpy())


_ordering("nine deciles", lambda curator: curator.quantiles("income", np.arange(1, 10) / 10, 1))
_ordering("CDF", lambda curator: curator.cdf("income", 1))
_ordering("threshold classifier", lambda curator: curator.threshold_classifier("income", "insured", 1))


@case("Curator: tree of prefixes", "rows", (10**4, 10**5, 10**6), full=(10**7,))
def prefixes(rows):
    rng = inputs.generator()
    letters = rng.choice(list("etaoinshrdlucmfw"), (100_000, 8))
    words = pa.array(["".join(word) for word in letters]).take(rng.zipf(1.2, rows) % len(letters))
    records, domain = pd.DataFrame({"word": pd.array(words, "string[pyarrow]")}), bd.Domain(word=bd.Text(8))
    yield lambda: bd.Curator(records, domain, 1).prefixes("word", epsilon=1)
    yield "Arrow's sort", seconds(lambda: pc.sort_indices(words))


@case("Curator: logistic regression", "rows", (10**4, 10**5, 10**6))
def regression(rows):
    records, domain = inputs.people(rows, "age", "income", "insured")
    yield lambda: bd.SimulatedCurator(records, domain, 1, seed=1).logistic_regression("insured", epsilon=1)
    from sklearn.linear_model import LogisticRegression

    x, y = records[["age", "income"]], records["insured"]
    yield "scikit-learn, with no privacy", seconds(lambda: LogisticRegression().fit(x, y))


@case("Curator: plan, measure and fit for means by region", "rows", (10**4, 10**6))
def planner(rows):
    (records, domain), means = inputs.people(rows, "region", "insured"), bd.Mean("insured", by="region")
    outcome = yield lambda: bd.SimulatedCurator(records, domain, 1, seed=1).learn(means)
    yield "its last fit", seconds(answering(outcome.posterior.release, means))
