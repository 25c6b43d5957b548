"""Work on a local Dask cluster of two workers, beside the same work in one process."""

from contextlib import contextmanager

import pandas as pd

import bayesdp as bd
from benchmarks import tree_programme
from benchmarks.speed import inputs
from benchmarks.speed.files import scratch
from benchmarks.speed.registry import case, seconds

ALONE = "the same without Dask"


@contextmanager
def _client():
    from distributed import Client

    from benchmarks.cluster import local_cluster

    with local_cluster() as cluster, Client(cluster) as client:
        yield client


def _total(posterior):
    return posterior.ask(bd.Count()).mean


@case("`fit_each`, of 64 bins", "releases", (4, 40), full=(400,), through="Dask")
def many_fits(count):
    domain, whole = bd.Domain(x=range(64)), bd.Histogram("x")
    releases = [inputs.released(domain, counts, [whole]) for counts in inputs.related((count, 64))]
    with _client() as client:
        yield lambda: bd.fit_each(releases, _total, executor=client.get_executor())
    bd.fit(releases[0])  # loads the engine here too
    yield ALONE, seconds(lambda: bd.fit_each(releases, _total))


@case("`most_likely`, quad-tree", "nodes", (10**5, 10**6), through="Dask")
def most_likely(nodes):
    release = tree_programme.quad_tree(nodes, inputs.generator())
    with _client() as client:
        yield lambda: bd.most_likely(release, executor=client.get_executor())
    yield ALONE, seconds(lambda: bd.most_likely(release))


@case("Curator: histogram of Parquet files", "rows", (10**4, 10**6, 10**7), through="Dask")
def histogram(rows):
    import dask.dataframe as dd

    (records, domain), query = inputs.people(rows, "age", "region"), bd.Histogram("age", "region")
    with scratch("records") as path:
        dd.from_pandas(records, npartitions=8).to_parquet(path)
        with _client():
            yield lambda: bd.Curator(path, domain, 1).measure(query, 1)
        yield ALONE, seconds(lambda: bd.Curator(pd.read_parquet(path), domain, 1).measure(query, 1))
