"""The curator's logistic regression, where nothing public says how the features are distributed."""

import numpy as np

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
