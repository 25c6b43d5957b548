"""Posteriors, each from a release to an answer."""

import itertools
import os

import numpy as np
from scipy import sparse

import bayesdp as bd
from bayesdp import col
from bayesdp.convergence import mixing
from benchmarks import wide
from benchmarks.speed import inputs
from benchmarks.speed.inputs import CHAINS, DRAWS, PRIOR_SCALE, SCALE, SHAPES
from benchmarks.speed.registry import case, one_core, seconds, timed

CELLS, MILLION = (100, 10_000, 100_000), (10**6,)
FLAT, TABLES = bd.Dirichlet(1), (64, 1080, 10_800)


def poisson(cells):
    """What numpy takes merely to draw every cell's counts, timed on at most 1,000 cells."""
    rng, some = inputs.generator(), min(cells, 1000)
    return "Poisson draws of every cell", seconds(lambda: rng.poisson(20, (DRAWS, some))) * cells / some


def answering(release, query, prior=None):
    return lambda: bd.fit(release, prior=prior, draws=DRAWS, seed=1).ask(query).draws


def beside_poisson(release, query, prior=None):
    yield answering(release, query, prior)
    yield poisson(release.grid.size)


def as_effective(ours, our_chains, theirs, their_chains, their_seconds, percentile=50, among=slice(None)):
    """The seconds that a peer needs for as many effective draws as ours, if it has the same posterior."""
    gaps = ((theirs.mean(axis=0) - ours.mean(axis=0)) / ours.std(axis=0))[among]
    if (gap := np.sqrt(np.mean(gaps**2))) > 0.5:
        raise AssertionError(f"The peer's means differ from ours by {gap:.2f} sd.")
    own, other = (mixing(*each).bulk for each in ((ours, our_chains), (theirs, their_chains)))
    return their_seconds * np.percentile(own, percentile) / np.percentile(other, percentile)


def _range(cells):
    return bd.Count(col("x").between(cells // 7, cells // 2))


@case("Ordered bins, a range", "cells", CELLS, full=MILLION, compiles=True)
def bins(cells):
    return beside_poisson(inputs.histogram(range(cells)), _range(cells))


@case("Ordered bins, their mean", "cells", CELLS, full=MILLION)
def mean(cells):
    return beside_poisson(inputs.histogram(range(cells)), bd.Mean("x"))


@case("Ordered bins, `Dirichlet(1)`, a range", "cells", CELLS, full=MILLION)
def flat_bins(cells):
    return beside_poisson(inputs.histogram(range(cells)), _range(cells), FLAT)


@case("Labels, a subset", "cells", CELLS, full=MILLION)
def labels(cells):
    return beside_poisson(inputs.histogram(list(range(cells))), _range(cells))


@case("100 bins of 10¹⁰ records, every cell", "as the scale", (0.01, 300, 65_536))
def scales(scale):
    counts, whole = inputs.shares([100], 10**10, 0.2), bd.Histogram("x")
    release = inputs.released(bd.Domain(x=range(100)), counts, [whole], bd.DiscreteLaplace(scale), 10**10)
    return beside_poisson(release, whole)


@case("One table of two attributes, a margin", "cells", (40, 2000, 20_000))
def table(cells):
    counts = inputs.related((cells // 20, 20))
    domain = bd.Domain(place=inputs.names(cells // 20), age=range(20))
    return beside_poisson(
        inputs.released(domain, counts, [bd.Histogram("place", "age")]), bd.Histogram("age")
    )


@case("Randomised response, every cell", "cells", (2, 20, 200))
def survey(cells):
    counts, whole = inputs.shares([cells], 10_000), bd.Histogram("x")
    domain, noise = bd.Domain(x=inputs.names(cells)), bd.RandomizedResponse(0.7)
    return beside_poisson(inputs.released(domain, counts, [whole], noise, 10_000), whole)


@case("Hierarchy, `Dirichlet(1)`, every cell", "leaves", (256, 1024, 10_240))
def hierarchy(leaves):
    return beside_poisson(inputs.hierarchy(leaves), bd.Histogram("x"), FLAT)


@case("Hierarchy, `Dirichlet(1)`, beside PyMC", "leaves", (), full=(1024,))
def hierarchy_beside_pymc(leaves):
    release, cores = inputs.hierarchy(leaves), os.cpu_count()
    ours = yield answering(release, bd.Histogram("x"), FLAT)
    from benchmarks.speed import pymc_models

    results = {leaves // len(m.result): m.result for m in release.measurements}
    for form in pymc_models.FORMS:
        took, theirs = pymc_models.sample(pymc_models.hierarchy(results, SCALE, form), DRAWS, cores)
        yield f"nutpie, {form}", as_effective(ours, 1, theirs, cores, took)


@case("Suppressed series, each one's total", "series of 240 days", (6, 60, 600), compiles=True)
def series(count):
    return beside_poisson(inputs.series(count), bd.Histogram("page"))


@case("Sums and sizes by group, the means", "groups of 72 ages", (2, 10), full=(100,))
def group_means(groups):
    return beside_poisson(inputs.group_means(groups), bd.Mean("age", by="group"))


@case("All pairs, a three-way table", "cells", TABLES, compiles=True)
def pairs(cells):
    release = inputs.pairs(inputs.related(SHAPES[cells]))
    yield answering(release, bd.Histogram("a", "b", "c"))
    import jax

    from benchmarks.overlap_accuracy import by_mbi

    jax.config.update("jax_enable_x64", True)
    places = {name: place for place, name in enumerate(release.domain.names)}
    noisy = {tuple(places[axis.name] for axis in m.axes): m.result for m in release.measurements}
    yield "mbi's first point estimate", timed(lambda: by_mbi(release.domain, noisy, SCALE, [(0, 1, 2)]))[0]


@case("All pairs, `Dirichlet(1)`, a three-way table", "cells", TABLES, full=(100_000,), compiles=True)
def flat_pairs(cells):
    return beside_poisson(inputs.pairs(inputs.shares(SHAPES[cells], 10 * cells)), bd.Histogram(*"abc"), FLAT)


@case("All pairs of 1,080 cells, `Dirichlet(1)`", "records", (10**3, 10**5, 10**7))
def totals(records):
    return beside_poisson(inputs.pairs(inputs.shares(SHAPES[1080], records)), bd.Histogram(*"abc"), FLAT)


@case("All pairs of 1,080 cells, `Dirichlet(1)`, beside PyMC", "table", (), full=("sparse", "dense"))
def pairs_beside_pymc(kind):
    counts = inputs.shares(SHAPES[1080], *{"sparse": (50_000, 0.05), "dense": (200_000, 1)}[kind])
    release, cores = inputs.pairs(counts), os.cpu_count()
    ours = yield answering(release, bd.Histogram(*"abc"), FLAT)
    from benchmarks.speed import pymc_models

    ours = ours.reshape(DRAWS, -1)
    matrix = sparse.csr_matrix(sparse.vstack([m.matrix for m in release.measurements]), dtype=float)
    results = np.concatenate([m.result for m in release.measurements])
    for form in pymc_models.FORMS:
        model = pymc_models.margins(matrix, results, SCALE, np.full(counts.size, counts.mean()), form)
        took, theirs = pymc_models.sample(model, DRAWS // 4, cores)
        theirs = theirs.reshape(len(theirs), ours.shape[1], -1).sum(axis=2)
        large = ours.mean(axis=0) > 100  # real-valued counts are another model where they are small
        yield f"nutpie, {form}", as_effective(ours, CHAINS, theirs, cores, took, 5, large)


def _regressing(release, public, **options):
    options = {"public": public, "prior_scale": PRIOR_SCALE, "draws": DRAWS, "seed": 1} | options
    return lambda: bd.fit_logistic(release, **options).coef.draws


def _beside_gradients(release, public):
    yield _regressing(release, public)
    rows = inputs.generator().normal(size=(16_000, len(release.domain.names)))
    gradient = seconds(lambda: np.tanh(rows @ rows[0]) @ rows)
    yield "a gradient of 16,000 records for each draw", gradient * DRAWS


@case("Logistic regression", "records", (10**3, 10**5, 10**8), compiles=True)
def logistic(records):
    return _beside_gradients(*inputs.training_run(records))


@case("Logistic regression, no public rows", "coefficients", (2, 6), full=(12,))
def logistic_alone(coefficients):
    return _beside_gradients(inputs.training_run(features=coefficients - 1)[0], None)


@case("Logistic regression, two steps for each coefficient", "coefficients", (5, 15), full=(50,))
def logistic_wide(coefficients):
    return _beside_gradients(*inputs.training_run(100_000, coefficients - 1, 2 * coefficients, 10))


@case("Logistic regression on one core, beside NumPyro", "records", (16_000,))
def logistic_beside_numpyro(records):
    one_core()
    os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
    os.environ["PJRT_NPROC"] = "1"
    release, public = inputs.training_run(records)
    ours = yield _regressing(release, public)
    from benchmarks.speed import numpyro_models

    for name, took, theirs in numpyro_models.runs(release, public):
        yield name, as_effective(ours, CHAINS, theirs, CHAINS, took)


@case("Logistic regression, beside sampling each record", "records", (), full=(16_000,))
def logistic_beside_records(records):
    release, public = inputs.training_run(records)
    ours = yield _regressing(release, public)
    _regressing(inputs.training_run(100)[0], public, method="records", draws=CHAINS)()  # compiles
    took, theirs = timed(_regressing(release, public, method="records", draws=DRAWS // 10))
    yield '`method="records"`', as_effective(ours, CHAINS, theirs, CHAINS, took)


@case("Wide table, a chain of pairs, ten pairs asked", "attributes", (5, 20, 50), compiles=True)
def wide_table(attributes):
    frame, noisy = wide.chain(attributes)
    asked = list(itertools.combinations(frame.columns[:: attributes // 5], 2))
    yield lambda: wide.by_bayesdp(frame, [], noisy, SCALE, asked)
    yield "mbi's first point estimates", timed(lambda: wide.by_mbi(frame, noisy, SCALE, asked))[0]
