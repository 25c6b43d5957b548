"""The posterior of a logistic regression in a file."""

from os import PathLike

import numpy as np

from bayesdp.errors import naming
from bayesdp.inference.logistic.regression import Regression
from bayesdp.inference.logistic.result import LogisticPosterior, Population
from bayesdp.io import netcdf
from bayesdp.io.files import as_path
from bayesdp.io.netcdf import Variable


def save(model: LogisticPosterior, path: str | PathLike[str]) -> None:
    regression, (features, masses, scenarios) = model._regression, model._population
    header = {
        "method": model.method,
        "chains": model.chains,
        "label": regression.label,
        "features": regression.features,
        "intercept": regression.intercept,
        "prior_text": model._prior_text,
        "has_normal_prior": model._has_normal_prior,
        "points": [len(each) for each in masses],
        "seed": model._seed,
    }
    variables = [
        Variable("coef", ("draw", "term"), model._coefficients),
        Variable("n", ("draw",), model._sizes),
        Variable("scenario", ("draw",), scenarios),
        Variable("prior_root", ("term", "normal"), regression.prior_root),
        Variable("point_features", ("term", "point"), np.hstack(features)),
        Variable("point_masses", ("point",), np.concatenate(masses)),
    ]
    with naming(f"Cannot save {(target := as_path(path))}"):
        netcdf.write(target, "logistic", model.release, model.diagnostics, header, variables)


def restore(contents: netcdf.Contents) -> LogisticPosterior:
    _, release, diagnostics, header, arrays = contents
    model = header["label"], tuple(header["features"]), header["intercept"]
    ends = np.cumsum(header["points"])[:-1]
    features, masses = (np.split(arrays[name], ends, axis=-1) for name in ("point_features", "point_masses"))
    return LogisticPosterior(
        release=release,
        method=header["method"],
        diagnostics=diagnostics,
        chains=header["chains"],
        _regression=Regression(release.domain, *model, arrays["prior_root"], header["prior_text"]),
        _prior_text=header["prior_text"],
        _has_normal_prior=header["has_normal_prior"],
        _coefficients=arrays["coef"],
        _sizes=arrays["n"].astype(np.float64),
        _population=Population(features, masses, arrays["scenario"].astype(np.int64)),
        _seed=header["seed"],
    )
