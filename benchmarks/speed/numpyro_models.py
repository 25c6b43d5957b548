"""The timed logistic posterior in JAX, sampled by NumPyro in each of the ways that might suit it."""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax.nn import sigmoid
from jax.scipy.linalg import solve_triangular
from numpyro.infer import NUTS

from bayesdp.inference.logistic.collapsed import collapsed_model
from bayesdp.inference.logistic.engine import prepare
from bayesdp.inference.logistic.regression import regression_of
from benchmarks.speed.inputs import CHAINS, DRAWS, PRIOR_SCALE
from benchmarks.speed.registry import timed

WARM_UP = 300
numpyro.enable_x64()


def _potentials(release, public):
    """Our density for JAX, with our reduction and our start, in two ways of writing the Laplace noise."""
    problem, (pilot,), _ = prepare(release, regression_of(release, "y", None, True, PRIOR_SCALE), public)
    model, size, n = collapsed_model(problem, pilot), len(pilot.precision), release.n
    noise, fixed = model.noise, len(model.mean) - len(model.gap)
    growth = n * (n + model.concentration) / (model.concentration + 1)

    def moments(theta):
        chances = sigmoid(theta @ model.features)
        means = model.base + chances * model.gap
        centred = means - (means @ model.spread_shares)[:, None]
        weighted = centred * model.spread_shares
        cross = growth * weighted @ model.centred[:fixed].T
        own = (
            growth * weighted @ centred.T
            + n * (model.gap * model.label_shares * chances * (1 - chances)) @ model.gap.T
        )
        covariance = jnp.block([[growth * model.spread[:fixed, :fixed], cross.T], [cross, own]])
        return n * jnp.append(model.mean[:fixed], means @ model.shares), covariance

    def latent_variances(position):
        theta, logs = position[:size], position[size:]
        mean, covariance = moments(theta)
        variances = jnp.diag(2 * noise.scale**2 * jnp.exp(logs) + noise.floor)
        factor = jnp.linalg.cholesky(noise.loadings.T @ covariance @ noise.loadings + variances)
        miss = solve_triangular(factor, noise.value - mean @ noise.loadings, lower=True)
        prior = theta @ theta / 2 / PRIOR_SCALE**2 + jnp.sum(jnp.exp(logs) - logs)
        return prior + miss @ miss / 2 + jnp.log(jnp.diag(factor)).sum()

    def latent_sums(position):
        theta, normals = position[:size], position[size:]
        mean, covariance = moments(theta)
        totals = mean + jnp.linalg.cholesky(covariance + 1e-9 * jnp.eye(len(mean))) @ normals
        misses = jnp.abs(noise.value - totals @ noise.loadings) / noise.scale
        return theta @ theta / 2 / PRIOR_SCALE**2 + normals @ normals / 2 + misses.sum()

    start = pilot.estimate.coefficients
    return size, {
        "latent variances": (latent_variances, np.append(start, np.zeros(len(noise.value)))),
        "latent sums": (latent_sums, np.append(start, np.zeros(len(model.mean)))),
    }


def _sample(potential, start, size, dense):
    def split(position):
        return {"coef": position[:size], "latent": position[size:]}

    sampler = NUTS(
        potential_fn=lambda parts: potential(jnp.append(parts["coef"], parts["latent"])),
        dense_mass=dense,
    )
    states = [sampler.init(jax.random.key(chain), WARM_UP, split(start), (), {}) for chain in range(CHAINS)]

    def advance(state, _):
        state = sampler.sample(state, (), {})
        return state, state.z["coef"]

    run = (
        jax.jit(lambda state: jax.lax.scan(advance, state, length=WARM_UP + DRAWS // CHAINS)[1])
        .lower(states[0])
        .compile()
    )
    return timed(lambda: np.vstack([np.asarray(run(state))[WARM_UP:] for state in states]))


def runs(release, public):
    """For each way: its name, the seconds of warm-up and sampling, and the coefficients' draws."""
    size, potentials = _potentials(release, public)
    for name, mass, dense in [
        ("latent variances", "dense for the coefficients", [("coef",)]),
        ("latent variances", "dense", True),
        ("latent sums", "dense", True),
    ]:
        yield f"NumPyro, {name}, {mass}", *_sample(*potentials[name], size, dense)
