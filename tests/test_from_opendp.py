import numpy as np
import pytest
from goodness import DRAWS, check

import bayesdp as bd
from bayesdp import col
from bayesdp.io.libraries import from_opendp
from bayesdp.mechanisms import ExponentialMechanism, PermuteAndFlip

dp = pytest.importorskip("opendp.prelude")
dp.enable_features("contrib", "honest-but-curious")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

DOMAIN, COUNTS = bd.Domain(x=range(4)), [1, 3, 0, 1]
RECORDS = np.repeat(range(4), COUNTS).tolist()
ROWS = dp.vector_domain(dp.atom_domain(T=int)), dp.symmetric_distance()
FIVE = dp.vector_domain(dp.atom_domain(T=int), size=5), dp.symmetric_distance()
SCORES = dp.vector_domain(dp.atom_domain(T=int)), dp.linf_distance(T=int)
PURE, ZCDP = dp.max_divergence(), dp.zero_concentrated_divergence()
COUNT, MEDIAN = ROWS >> dp.t.then_count(), bd.Quantile("x", 0.5)
FLOATS = dp.t.then_cast_default(float), dp.t.then_impute_constant(0.0), dp.t.then_clamp((0.0, 2.0))


def floats(space):
    return space >> FLOATS[0] >> FLOATS[1] >> FLOATS[2]


def from_context():
    unit, loss = dp.unit_of(contributions=2), dp.loss_of(epsilon=4.0)
    return dp.Context.compositor(RECORDS, unit, loss, split_evenly_over=1).query().count().laplace()


CASES = {
    "laplace": lambda: (COUNT >> dp.m.then_laplace(0.5), bd.Count(), bd.Laplace(0.5).round()),
    "context": lambda: (from_context(), bd.Count(), bd.DiscreteLaplace(0.25)),
    "gaussian": lambda: (
        dp.c.make_zCDP_to_approxDP(COUNT >> dp.m.then_gaussian(0.5)),
        bd.Count(),
        bd.Gaussian(0.5).round(),
    ),
    "noise": lambda: (COUNT >> dp.m.then_noise(ZCDP, 2.0), bd.Count(), bd.DiscreteLaplace(2)),
    "unsigned": lambda: (
        ROWS >> dp.t.then_count(TO="u32") >> dp.m.then_laplace(5.0),
        bd.Count(),
        bd.DiscreteLaplace(5),
    ),
    "geometric": lambda: (
        COUNT >> dp.m.then_geometric(2.0, bounds=(0, 6)),
        bd.Count(),
        bd.DiscreteLaplace(2),
    ),
    "sum": lambda: (
        floats(ROWS) >> dp.t.then_sum() >> dp.m.then_laplace(1.0),
        bd.Sum("x"),
        bd.Gaussian(1.41),
    ),
    "mean": lambda: (
        floats(FIVE) >> dp.t.then_mean() >> dp.m.then_gaussian(0.1),
        bd.Mean("x"),
        bd.Laplace(0.07),
    ),
    "median": lambda: (
        dp.m.make_private_quantile(*ROWS, PURE, [0, 1, 3], 0.5, 2.0),
        MEDIAN,
        PermuteAndFlip(1),
    ),
    "quantile": lambda: (
        dp.m.make_private_quantile(*FIVE, ZCDP, [0, 1, 2, 3], 0.3, 1.0),
        bd.Quantile("x", 0.3),
        PermuteAndFlip(1),
    ),
    "scores": lambda: (
        ROWS
        >> dp.t.then_quantile_score_candidates([0, 2, 3], 0.25)
        >> dp.m.then_noisy_max(PURE, 6.0, negate=True),
        bd.Quantile("x", 0.25),
        PermuteAndFlip(6),
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_a_chain(case):
    measurement, query, control = CASES[case]()
    run = measurement.resolve() if case == "context" else measurement
    draws = [run(RECORDS) for _ in range(DRAWS)]
    check(draws, lambda result: from_opendp(measurement, query, result, n=5), control, DOMAIN, COUNTS)


@pytest.mark.parametrize(
    ("make", "control"),
    [
        (lambda: dp.m.make_noisy_max(*SCORES, PURE, 1.5), ExponentialMechanism(1.5)),
        (lambda: dp.m.make_noisy_max(*SCORES, ZCDP, 1.5), PermuteAndFlip(1.5)),
        (lambda: dp.m.make_noisy_max(*SCORES, ZCDP, 1.5, negate=True), PermuteAndFlip(1)),
        (lambda: dp.m.make_report_noisy_max_gumbel(*SCORES, 1.5), ExponentialMechanism(1.5)),
    ],
)
def test_a_noisy_max(make, control):
    measurement = make()
    draws = [measurement(COUNTS) for _ in range(DRAWS)]
    check(
        draws,
        lambda result: from_opendp(measurement, bd.Histogram("x"), result, DOMAIN),
        control,
        DOMAIN,
        COUNTS,
    )


def test_a_noisy_max_of_a_known_size_must_have_that_many_entries():
    measurement = dp.m.make_noisy_max(dp.vector_domain(dp.atom_domain(T=int), size=2), SCORES[1], PURE, 1.5)
    with pytest.raises(bd.InputError, match="chose among 2"):
        from_opendp(measurement, bd.Histogram("x"), 0, DOMAIN)


def test_a_threshold_keeps_its_own_value():
    domain, measurement = (
        bd.Domain(x=[1]),
        ROWS >> dp.t.then_count_by() >> dp.m.then_laplace_threshold(1.0, 4),
    )

    def observe(count):
        return from_opendp(measurement, bd.Histogram("x"), {} if np.isnan(count) else {1: count}, domain)

    draws = [measurement([1, 1, 1]).get(1, np.nan) for _ in range(DRAWS)]
    check(draws, observe, bd.DiscreteLaplace(1).keep_at_least(3), domain, [3])


def test_categories_label_the_result():
    measurement = ROWS >> dp.t.then_count_by_categories([3, 1]) >> dp.m.then_laplace(0.7)

    def observe(counts):
        return from_opendp(measurement, bd.Histogram("x", where=col("x").isin([1, 3])), [*counts, 9], DOMAIN)

    (read,) = bd.Release(DOMAIN, observe([10, 30])).measurements
    assert (read.entries.tolist(), read.result.tolist()) == ([1, 3], [30, 10])
    check(
        [tuple(measurement(RECORDS)[:2]) for _ in range(DRAWS)],
        observe,
        bd.DiscreteLaplace(1),
        DOMAIN,
        COUNTS,
    )


def test_randomised_response():
    measurement = dp.m.make_randomized_response([0, 1, 2, 3], 0.6)
    draws = [tuple(np.bincount([measurement(x) for x in RECORDS], minlength=4)) for _ in range(DRAWS // 2)]
    control = bd.RandomizedResponse(0.45)
    check(draws, lambda result: from_opendp(measurement, bd.Histogram("x"), result), control, DOMAIN, COUNTS)


REFUSED = {
    "post-processes": lambda: COUNT >> dp.m.then_laplace(1.0) >> abs,
    "each of the measurements": lambda: dp.c.make_composition([COUNT >> dp.m.then_laplace(1.0)] * 2),
    "make_count_distinct": lambda: ROWS >> dp.t.then_count_distinct() >> dp.m.then_laplace(1.0),
    "say so with n=": lambda: ROWS >> dp.t.then_resize(9, 0) >> dp.t.then_count() >> dp.m.then_laplace(1.0),
    "k=0 rounds": lambda: ROWS >> dp.t.then_count(TO=float) >> dp.m.then_laplace(1.0, k=0),
    "gives a Sum": lambda: floats(ROWS) >> dp.t.then_sum() >> dp.m.then_laplace(1.0),
    "2 candidates at once": lambda: dp.m.make_noisy_top_k(*SCORES, PURE, 2, 1.0),
    "Give domain=": lambda: ROWS >> dp.t.then_count_by() >> dp.m.then_laplace_threshold(1.0, 4),
    "give an OpenDP measurement": lambda: COUNT,
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_read_is_refused(message):
    with pytest.raises(bd.InputError, match=message):
        from_opendp(REFUSED[message](), bd.Count(), 3)


def summed(bounds, kind, size=None):
    space = dp.vector_domain(dp.atom_domain(bounds, nan=False, T=kind), size=size), dp.symmetric_distance()
    return space >> dp.t.then_sum()


@pytest.mark.parametrize(
    ("make", "most"),
    [
        (lambda: summed((0.0, 1.0), float), 2**20),
        (lambda: dp.t.make_bounded_float_checked_sum(10, (0.0, 1.0)), 10),
        (lambda: dp.t.make_bounded_float_ordered_sum(10, (0.0, 1.0)), 10),
        (lambda: summed((-1, 10**9), "i32"), 2),
        (lambda: dp.t.make_bounded_int_split_sum((-(10**9), 1)), 2),
    ],
)
def test_a_sum_that_holds_only_so_many_records(make, most):
    total = make()
    top = max(total.input_domain.element_domain.bounds, key=abs)
    records = np.full(most + 1, top, np.int32 if isinstance(top, int) else np.float64)
    assert total(records[1:].copy()) == top * most and abs(total(records)) < abs(top) * (most + 1)
    measurement = total >> dp.m.then_laplace(1.0)
    assert from_opendp(measurement, bd.Sum("x"), 3, n=most).result == 3
    with pytest.raises(bd.InputError, match="Give n="):
        from_opendp(measurement, bd.Sum("x"), 3)
    with pytest.raises(bd.UnsupportedError, match=f"there may be {most + 1:,}"):
        from_opendp(measurement, bd.Sum("x"), 3, n=most + 1)


@pytest.mark.parametrize("top", [10**9, -(10**9)])
def test_a_saturated_sum_is_refused(top):
    narrow, wide = (
        summed(tuple(sorted((0, top))), kind) >> dp.m.then_laplace(1e3) for kind in ("i32", "i64")
    )
    with pytest.raises(bd.UnsupportedError, match='T="i64"'):
        from_opendp(narrow, bd.Sum("x"), narrow([top] * 5))
    assert from_opendp(wide, bd.Sum("x"), wide([top] * 5)).result == pytest.approx(5 * top, rel=1e-4)
