"""mbi's lists of measurements, as mechanisms such as MST and AIM make them."""

import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from scipy import sparse

from bayesdp.arrays import Floats
from bayesdp.axis import axis_of
from bayesdp.domain import Domain, size_of
from bayesdp.errors import InputError, TooLargeError, naming, show
from bayesdp.io.libraries.common import comes_from, completed, unreadable
from bayesdp.io.libraries.mbi_queries import query_matrix
from bayesdp.mechanisms import Additive, Exact, Gaussian
from bayesdp.observation import Observation
from bayesdp.queries import Count, Histogram, Membership, Query, col
from bayesdp.release import Release

# A result that adds cells together becomes a sum of counts, with a term for each distinct weight.
MOST_WEIGHTS = 64


def from_mbi(
    measurements: Iterable[Any],
    domain: Any,
    noise: Additive | Sequence[Additive] | None = None,
    *,
    labels: Domain | Mapping[str, Any] | None = None,
    n: int | tuple[int, int] | None = None,
    **keywords: Any,
) -> Release:
    """A list of `mbi.LinearMeasurement`, over an `mbi.Domain`, as a release.

    mbi records the noise's standard deviation but not its law. `noise` gives the law, for all or for each
    measurement: `Gaussian()` by default, as MST and AIM add. If it states a size, as `Laplace(scale=2)` does,
    `stddev` is not read. `labels` gives some attributes' values, in the order of their codes; a range or
    `Ordered` says that the order means something. `n` is mbi's `known_total`. Other keywords, such as
    `max_rows`, go to each Observation, and affect only the privacy cost that is reported.
    """
    with naming("from_mbi"):
        if not comes_from("mbi", type(domain)) or not hasattr(domain, "attributes"):
            raise InputError(f"the domain is {show(domain)}; give the mbi.Domain, and your own as labels=.")
        listed = list(measurements) if isinstance(measurements, Iterable) else [measurements]
        laws = (
            noise if isinstance(noise, Sequence) else [Gaussian() if noise is None else noise] * len(listed)
        )
        if len(laws) != len(listed) or not all(isinstance(law, Additive) for law in laws):
            raise InputError(
                f"noise is {show(noise)}; give a law such as Laplace(), or a list of {len(listed)} of them."
            )
        own = _labelled(domain, labels)
        found: list[Observation] = []
        first_place: dict[int, int] = {}
        for place, (each, law) in enumerate(zip(listed, laws, strict=True)):
            with naming(f"Measurement {place + 1}"):
                if not hasattr(each, "noisy_measurement"):
                    raise InputError(f"it is {show(each)}; give an mbi.LinearMeasurement.")
                if first_place.setdefault(id(each), place) != place:
                    raise InputError("it is an earlier one again, and would count twice. Give each once.")
                found += _Reading(each, own, law, keywords).observations(query_matrix(each, domain))
        return Release(own, found, n)


def _labelled(theirs: Any, labels: Domain | Mapping[str, Any] | None) -> Domain:
    sizes = dict(zip(map(str, theirs.attributes), theirs.shape, strict=True))
    # Lists, because a range would tell the prior that neighbouring codes are alike.
    known = theirs.labels or [list(range(size)) for size in theirs.shape]
    # Compression wraps each label in a tuple, even one that it merged with no other.
    plain = ([v[0] if isinstance(v, tuple) and len(v) == 1 else v for v in values] for values in known)
    domain = completed(labels, dict(zip(sizes, plain, strict=True)))
    for name, size in sizes.items():
        if size_of(domain[name]) != size:
            raise InputError(
                f"labels gives {name!r} as {domain[name]}; give a label for each of its {size} codes."
            )
    return domain


class _Reading:
    def __init__(self, measurement: Any, domain: Domain, law: Additive, keywords: dict[str, Any]) -> None:
        self.names, self.domain = [str(name) for name in measurement.clique], domain
        self.shape = tuple(int(size_of(domain[name])) for name in self.names)
        self.law, self.keywords = law, keywords
        self.results = np.asarray(measurement.noisy_measurement, dtype=np.float64).reshape(-1)
        size = law.noise if law.states_noise else _stddev(measurement) / law.sd_per_size
        if size.size not in (1, self.results.size):
            raise InputError(f"its noise has {size.size:,} sizes; give one, or {self.results.size:,}.")
        self.sizes = np.broadcast_to(size.reshape(-1), self.results.shape)

    def observations(self, matrix: sparse.csr_array) -> Iterator[Observation]:
        lengths = np.diff(matrix.indptr)
        rows = np.flatnonzero(lengths)
        if lengths.max(initial=0) > 1 or len(np.unique(matrix.indices)) < len(rows):
            for row in rows:
                law = _resized(self.law, self.sizes[row])
                yield Observation(self._sum(matrix[[row]]), law, result=self.results[row], **self.keywords)
            return
        cells, weights = matrix.indices, matrix.data
        results, sizes = self.results[rows] / weights, self.sizes[rows] / np.abs(weights)
        if self.law.steps and (weights != 1).any():
            raise unreadable(f"its query has weights, and {self.law} has steps")
        # Compression adds several cells' noise together, which leaves any other law nearer to a Gaussian.
        merged = (weights != 1) & (type(self.law) is not Gaussian)
        for law, part, factor in ((self.law, ~merged, 1), (Gaussian(), merged, self.law.sd_per_size)):
            if part.any():
                yield self._table(cells[part], results[part], law, factor * sizes[part])

    def _table(self, cells: Any, results: Floats, law: Additive, sizes: Floats) -> Observation:
        def laid_out(values: Any, elsewhere: Any) -> Any:
            table = np.full(self.shape, elsewhere)
            table.reshape(-1)[cells] = values
            return table

        measured = laid_out(True, False)
        return Observation(
            Histogram(*self.names) if self.names else Count(),
            _resized(law, laid_out(sizes, sizes[0]) if np.ptp(sizes) else sizes[0]),
            result=laid_out(results, np.nan),
            measured=None if measured.all() else measured,
            **self.keywords,
        )

    def _sum(self, row: sparse.csr_array) -> Query:
        if len(weights := np.unique(row.data)) > MOST_WEIGHTS:
            raise TooLargeError(
                f"one of its results has {len(weights):,} distinct weights; the limit is {MOST_WEIGHTS}. "
                "Leave it out, and state it as an Observation of Linear(weights)."
            )
        axes = [axis_of(name, self.domain[name], ()).values for name in self.names]
        terms = []
        for weight in weights.tolist():
            codes = np.unravel_index(row.indices[row.data == weight], self.shape)
            labels = zip(*(axis[each].tolist() for axis, each in zip(axes, codes, strict=True)), strict=True)
            count = Count(Membership(tuple(map(col, self.names)), tuple(labels)))
            terms.append(count if weight == 1 else weight * count)
        return reduce(operator.add, terms)


def _stddev(measurement: Any) -> Floats:
    stddev = np.asarray(measurement.stddev, dtype=np.float64)
    if (stddev == 1).all():
        raise InputError(
            "its stddev is 1, which is what mbi records when none is given, as by its own MWEM+PGM. State "
            "the noise that was added, such as noise=Gaussian(sigma=1) or Laplace(scale=20)."
        )
    return stddev


def _resized(law: Additive, size: Any) -> Additive:
    changes: dict[Any, Any] = {law.noise_field: size}
    return replace(law, **changes) if np.any(size) else Exact(steps=law.steps)
