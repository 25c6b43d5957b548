import numpy as np
import pytest
from goodness import DRAWS, LEVEL, check, likelihood_of, p_value

import bayesdp as bd
from bayesdp import col
from bayesdp.io.libraries import from_diffprivlib
from bayesdp.mechanisms import BoundedLaplace, ExponentialMechanism, FoldedLaplace, PermuteAndFlip

m = pytest.importorskip("diffprivlib.mechanisms")
tools = pytest.importorskip("diffprivlib.tools")


DOMAIN, COUNTS = bd.Domain(x=range(6)), [1, 2, 0, 1, 0, 1]
RECORDS = np.repeat(range(6), COUNTS)
UNIT = {"epsilon": 0.5, "sensitivity": 1}
BOUNDED = {**UNIT, "lower": 0, "upper": 6}


@pytest.mark.parametrize(
    ("source", "control"),
    [
        (m.Laplace(**UNIT, delta=0.3), bd.Laplace(2)),
        (m.LaplaceTruncated(**BOUNDED), bd.Laplace(2)),
        (m.LaplaceFolded(**BOUNDED), bd.Laplace(2)),
        (m.LaplaceBoundedDomain(**BOUNDED), BoundedLaplace(2, 0, 6)),
        (m.Geometric(epsilon=4, sensitivity=2), bd.Laplace(0.5).round()),
        (m.GeometricTruncated(**BOUNDED), bd.DiscreteLaplace(2)),
        (m.GeometricFolded(**BOUNDED), FoldedLaplace(2, 0, 6)),
        (m.Gaussian(**UNIT, delta=1e-3), bd.Gaussian(4.6)),
        (m.GaussianAnalytic(**UNIT, delta=1e-3), bd.Gaussian(7.55)),
        (m.GaussianDiscrete(epsilon=1, delta=1e-3), bd.DiscreteGaussian(3.78)),
    ],
    ids=lambda each: type(each).__name__,
)
def test_noise(source, control):
    def observe(result):
        return from_diffprivlib(source, bd.Count(col("x") == 0), result)

    check([source.randomise(1) for _ in range(2 * DRAWS)], observe, control, DOMAIN, COUNTS)


@pytest.mark.parametrize(
    ("source", "control"),
    [
        (m.Exponential(epsilon=2, sensitivity=1, utility=COUNTS), PermuteAndFlip(0.8)),
        (m.PermuteAndFlip(epsilon=1, sensitivity=1, utility=COUNTS, monotonic=True), ExponentialMechanism(2)),
    ],
)
def test_choices(source, control):
    def observe(result):
        return from_diffprivlib(source, bd.Histogram("x"), result, DOMAIN)

    check([source.randomise() for _ in range(2 * DRAWS)], observe, control, DOMAIN, COUNTS)


def test_randomised_response():
    source = m.Binary(epsilon=1, value0="no", value1="yes")
    draws = [sum(source.randomise("yes" if x < 1 else "no") == "yes" for x in RECORDS) for _ in range(DRAWS)]
    control = bd.RandomizedResponse(0.62)
    check(
        draws,
        lambda yeses: from_diffprivlib(source, bd.Count(col("x") < 1), yeses),
        control,
        DOMAIN,
        COUNTS,
        5,
    )


@pytest.mark.parametrize(
    ("tool", "query", "arguments", "control"),
    [
        (tools.count_nonzero, bd.Count(col("x") != 0), {}, bd.DiscreteLaplace(1).clamp(0)),
        (tools.sum, bd.Sum("x"), {"bounds": (1, 3)}, bd.Laplace(3).clamp(5, 15)),
        (tools.sum, bd.Sum("x"), {"bounds": (1, 3), "dtype": int}, bd.DiscreteLaplace(3).clamp(5, 15)),
        (tools.mean, bd.Mean("x"), {"bounds": (1, 4)}, bd.Laplace(0.6)),
        (tools.median, bd.Quantile("x", 0.5), {"bounds": (0, 5)}, ExponentialMechanism(1)),
        (tools.quantile, bd.Quantile("x", 0.3), {"bounds": (1, 7), "quant": 0.3}, ExponentialMechanism(1)),
    ],
)
def test_tools(tool, query, arguments, control):
    draws = [tool(RECORDS, epsilon=1, **arguments) for _ in range(DRAWS)]
    draws = np.floor(draws) + 0.1 if isinstance(query, bd.Quantile) else draws

    def observe(result):
        return from_diffprivlib(tool, query, result, DOMAIN, epsilon=1, n=5, **arguments)

    check(draws, observe, control, DOMAIN, COUNTS)


def test_quantiles_that_are_asked_for_together_share_the_budget():
    arguments = {"percent": [30, 70], "epsilon": 2, "bounds": (1, 7)}
    draws = np.floor([tools.percentile(RECORDS, **arguments)[0] for _ in range(DRAWS)]) + 0.1

    def observe(result):
        return from_diffprivlib(tools.percentile, bd.Quantile("x", 0.3), result, DOMAIN, **arguments)

    check(draws, observe, ExponentialMechanism(1), DOMAIN, COUNTS)


def test_a_quantile_of_real_numbers_has_about_the_right_density():
    domain, records = bd.Domain(x=bd.Continuous(0, 10)), np.random.default_rng(0).gamma(2, 1, 30).clip(0, 9)

    def density(result, epsilon):
        query = bd.Quantile("x", 0.5)
        release = bd.Release(
            domain, from_diffprivlib(tools.median, query, result, domain, epsilon=epsilon, bounds=(0, 10))
        )
        return np.exp(release.log_likelihood(np.histogram(records, release.grid.axis("x").edges)[0])) / 0.05

    draws = [tools.median(records, epsilon=0.3, bounds=(0, 10)) for _ in range(DRAWS // 4)]
    assert p_value(draws, lambda result: density(result, 0.3)) > LEVEL
    assert p_value(draws, lambda result: density(result, 0.9)) < LEVEL


def test_a_histogram_is_binned_as_numpy_does():
    arguments = {"epsilon": 0.7, "bins": 2, "range": (1, 5)}
    draws = [tuple(tools.histogram(RECORDS, **arguments)[0]) for _ in range(DRAWS)]

    def observe(counts):
        return from_diffprivlib(tools.histogram, bd.Histogram("x"), (counts, [1.0, 3, 5]), **arguments)

    check(draws, observe, bd.DiscreteLaplace(1 / 0.7), DOMAIN, COUNTS)
    assert p_value(draws, likelihood_of(observe, DOMAIN, [1, 2, 0, 1, 0, 0])) < LEVEL  # 5 is in the last bin
    square = tools.histogram2d(RECORDS, RECORDS, epsilon=99, bins=[2, 3], range=[(0, 5), (0, 5)])
    domain = bd.Domain(x=bd.Continuous(0, 9), y=range(6))
    observation = from_diffprivlib(tools.histogram2d, bd.Histogram("x", "y"), square, domain, epsilon=99)
    assert bd.Release(domain, observation).measurements[0].result.tolist() == [3, 0, 0, 0, 1, 1]


def test_a_model():
    from diffprivlib.models import LogisticRegression

    model = LogisticRegression(epsilon=1, data_norm=5).fit(RECORDS[:, None], RECORDS > 1)
    assert from_diffprivlib(model, "y", features=["x"]).result[0] == model.coef_[0, 0]
    with pytest.warns(UserWarning, match="failed to converge"):
        model.set_params(max_iter=1).fit(RECORDS[:, None], RECORDS > 1)
    with pytest.raises(bd.UnsupportedError, match="max_iter"):
        from_diffprivlib(model, "y", features=["x"])


@pytest.mark.parametrize(
    ("source", "query", "keywords", "message"),
    [
        (m.Staircase(**UNIT), bd.Count(), {}, "no law for Staircase"),
        (m.Exponential(**UNIT, utility=[1, 2], measure=[1, 3]), bd.Histogram("x"), {}, "unequal measures"),
        (m.Exponential(**UNIT, utility=[1, 2]), bd.Histogram("x"), {}, "Give domain="),
        (m.Exponential(**UNIT, utility=[1, 2]), bd.Histogram("x"), {"domain": DOMAIN}, "chose among 2"),
        (tools.mean, bd.Mean("x"), {"epsilon": 1, "n": 5, "bounds": (0, 9), "dtype": int}, "drops fractions"),
        (tools.sum, bd.Sum("x"), {"epsilon": 1, "n": 5, "bounds": (0, 1.5)}, "drops fractions"),
        (tools.var, bd.Mean("x"), {"epsilon": 1}, "no query describes var"),
        (tools.mean, bd.Mean("x"), {"epsilon": 1, "bounds": (0, 1)}, "Give n="),
        (tools.mean, bd.Mean("x"), {"epsilon": 1, "n": 5}, "Give bounds="),
        (tools.mean, bd.Sum("x"), {"epsilon": 1, "n": 5, "bounds": (0, 1)}, "gives a Mean"),
        (tools.sum, bd.Sum("x", clip=(0, 2)), {"epsilon": 1, "n": 5, "bounds": (0, 1)}, "not clipped as"),
        (tools.sum, bd.Sum("x"), {"epsilon": 1, "axis": 0}, "axis="),
        (m.Laplace, bd.Count(), {}, "give the diffprivlib mechanism"),
    ],
)
def test_what_cannot_be_read_is_refused(source, query, keywords, message):
    with pytest.raises(bd.InputError, match=message):
        from_diffprivlib(source, query, 1, **keywords)
