"""The curator's logistic regression, where nothing public says how the features are distributed."""

import numpy as np
import pandas as pd
import pytest

import bayesdp as bd
from bayesdp.queries.standardised import StandardisedMoments
from benchmarks.calibrate.regressions import POPULATIONS
from benchmarks.logistic_data import box, frame, labels, ordinary_fit, with_constant


def test_a_large_budget_gives_ordinary_regression_on_narrow_correlated_features(tmp_path):
    rng = np.random.default_rng(0)
    x = POPULATIONS["narrow"](20_000, rng)
    slopes = np.array([25, -15, 10, 0, 5])
    y = labels(x, np.append(slopes, -slopes @ x.mean(axis=0)), rng)
    curator = bd.SimulatedCurator(frame(x, y), box(5), seed=1, rho=2)
    coef = curator.logistic_regression("y", draws=400, seed=1, rho=2).coef
    mode, covariance = ordinary_fit(with_constant(x), y, 1000)
    sds = np.sqrt(np.diag(covariance))
    # Both fits see the same records, so they differ by less than a sampling error.
    assert (np.abs(coef.mean - mode) < 2 * sds).all()
    assert (coef.sd > 0.8 * sds).all() and (coef.sd < 2 * sds).all()

    optimum = curator.release.observations[-1].query
    correlations = np.corrcoef(optimum.basis @ with_constant(x).T)
    assert np.abs(correlations - np.eye(5)).max() < 0.3
    curator.release.save(tmp_path / "release.json")
    saved = bd.load(tmp_path / "release.json")
    assert isinstance(saved.observations[-3].query, StandardisedMoments)
    assert saved.fingerprint == curator.release.fingerprint


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("public_rows", [0, 200])
def test_labels_and_whole_numbers_are_whitened_too(intercept, public_rows):
    rng = np.random.default_rng(1)
    job = rng.choice(list("abc"), 20_200, p=[0.7, 0.25, 0.05])
    age = (rng.normal(35, 6, len(job)) + 15 * (job == "b")).round().astype(int).clip(0, 99)
    x = np.column_stack([age, job == "b", job == "c"])
    truth = np.array([-0.02, 1, -0.5, 0.4][: 3 + intercept])
    rows = pd.DataFrame({"age": age, "job": job, "y": labels(x, truth, rng)})
    domain = bd.Domain(age=range(100), job=list("abc"), y=[False, True])
    options = {"features": ["age", "job=b", "job=c"], "public": rows[:public_rows], "draws": 200, "seed": 1}
    curator = bd.SimulatedCurator(rows[200:], domain, 1, seed=1)
    coef = curator.logistic_regression("y", 1, intercept=intercept, **options).coef
    assert (np.abs(coef.mean - truth) < 4 * coef.sd).all() and (coef.sd < np.abs(truth) / 2).all()
