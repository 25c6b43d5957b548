"""Point estimates, trees of boxes and synthetic records."""

import numpy as np
from scipy import sparse

import bayesdp as bd
from benchmarks import tree_programme
from benchmarks.speed import inputs
from benchmarks.speed.fits import answering, poisson
from benchmarks.speed.registry import case, one_core, seconds, timed


def sorting(values):
    return "numpy's sort", seconds(lambda: np.sort(values))


@case("`most_likely`, binary hierarchy, on one core", "leaves", (1024, 65_536), compiles=True)
def programme(leaves):
    one_core()
    release = tree_programme.hierarchy(leaves)
    table = yield lambda: bd.most_likely(release)
    for method in ("highs-ds", "highs-ipm"):
        took, optimum = timed(lambda method=method: tree_programme.highs(release, method))
        np.testing.assert_allclose(tree_programme.objective(release, table), optimum)
        yield f"HiGHS, {method.removeprefix('highs-')}", took


@case("`most_likely`, quad-tree", "nodes", (10**4, 10**5, 10**6), full=(10**7,))
def quad_tree(nodes):
    release = tree_programme.quad_tree(nodes, inputs.generator())
    yield lambda: bd.most_likely(release)
    yield sorting(inputs.generator().random(nodes))


@case("`most_likely`, all pairs", "cells", (64, 1080), full=(10_800,))
def search(cells):
    release = inputs.pairs(inputs.related(inputs.SHAPES[cells]), bd.DiscreteGaussian(inputs.SCALE))
    yield lambda: bd.most_likely(release)
    from scipy.optimize import lsq_linear

    matrix = sparse.vstack([m.matrix for m in release.measurements]).astype(float)
    results = np.concatenate([m.result for m in release.measurements])
    yield "scipy's real-valued least squares", seconds(lambda: lsq_linear(matrix, results, (0, np.inf)))


@case("Tree of boxes, a rectangle", "nodes", (1000, 10_000, 100_000))
def rectangle(nodes):
    inside = bd.col("x").between(0.21, 0.57) & (bd.col("y") > 0.4)
    yield answering(tree_programme.quad_tree(nodes, inputs.generator()), bd.Count(inside))
    yield poisson(nodes)


@case("`synthesize`, quad-tree", "nodes", (1000, 10_000, 100_000))
def synthesis(nodes):
    release = tree_programme.quad_tree(nodes, inputs.generator())
    records = yield lambda: bd.synthesize(release)
    yield sorting(records["x"].to_numpy())
