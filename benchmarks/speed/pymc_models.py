"""The timed posteriors in PyMC, sampled by nutpie in each of the ways that might suit them."""

import numpy as np
import nutpie
import pymc as pm
from pytensor.sparse import as_sparse, structured_dot

from benchmarks.speed.registry import timed


def _counts(start, scale, form):
    """Dirichlet(1) shares and a flat total, as real-valued counts, which gradient samplers need."""
    cells = len(start)
    if form == "shares":
        total = pm.HalfFlat("total", initval=start.sum())
        return pm.Deterministic("x", total * pm.Dirichlet("p", np.ones(cells), initval=start / start.sum()))
    if form == "log counts":
        counts = pm.HalfFlat("x", shape=cells, initval=start)
    else:  # linear away from zero, so that sums of counts stay linear for the sampler
        raw = pm.Flat("raw", shape=cells, initval=start / scale)
        counts = pm.Deterministic("x", scale * pm.math.log1pexp(raw))
        pm.Potential("jacobian", -pm.math.log1pexp(-raw).sum())
    pm.Potential("prior", -(cells - 1) * pm.math.log(counts.sum()))
    return counts


def hierarchy(results, scale, form):
    with pm.Model() as model:
        counts = _counts(np.maximum(results[1], 1.0), scale, form)
        for width, result in results.items():
            pm.Laplace(f"y{width}", counts.reshape((-1, width)).sum(axis=1), scale, observed=result)
    return model


def margins(matrix, results, sigma, start, form):
    """Gaussian noise on `matrix @ counts`. A sparse product has a quicker gradient than sums over axes."""
    with pm.Model() as model:
        counts = _counts(start, sigma, form)
        pm.Normal("y", structured_dot(as_sparse(matrix), counts[:, None])[:, 0], sigma, observed=results)
    return model


# nutpie's low-rank mass matrix is left out: it was slower on pairs, and took over 500 s on the hierarchy.
FORMS = ("shares", "log counts", "softplus counts")


def sample(model, draws, cores):
    """Seconds of warm-up and sampling, and the draws, one chain after another."""
    compiled = nutpie.compile_pymc_model(model)
    settings = {"draws": draws // cores, "chains": cores, "cores": cores, "seed": 1}
    seconds, trace = timed(lambda: nutpie.sample(compiled, progress_bar=False, save_warmup=False, **settings))
    return seconds, np.concatenate(trace.posterior["x"].to_numpy())
