"""The classic tumour model in NumPyro: block Cholesky factors under vmap, and Woodbury's identity.

As a script it samples one file and prints the summary: python benchmarks/numpyro_peer.py FILE
"""

import os
import sys

# Chains that share cores with BLAS threads run several times slower.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from jax.scipy.linalg import solve_triangular
from numpyro.infer import MCMC, NUTS

numpyro.enable_x64()
INDUCING = 20


def rbf(s, t, length, sigma):
    return sigma**2 * jnp.exp(-0.5 * ((s[..., None] - t) / length) ** 2)


def model(times, y, grid):
    """`times` and `y` are (individuals, visits)."""
    population = (
        numpyro.sample("population.length", dist.LogNormal(np.log(25), 0.25)),
        numpyro.sample("population.sigma", dist.HalfNormal(0.1)),
    )
    individual = (
        numpyro.sample("individual.length", dist.LogNormal(np.log(20), 0.25)),
        numpyro.sample("individual.sigma", dist.HalfNormal(0.1)),
    )
    noise = numpyro.sample("noise", dist.HalfNormal(1.0))
    root = jnp.linalg.cholesky(rbf(grid, grid, *population) + 1e-8 * jnp.eye(len(grid)))
    features = solve_triangular(root, rbf(grid, times.ravel(), *population), lower=True)
    features = features.T.reshape(*times.shape, -1)

    def whiten(t, columns):
        factor = jnp.linalg.cholesky(rbf(t, t, *individual) + noise**2 * jnp.eye(len(t)))
        return solve_triangular(factor, columns, lower=True), jnp.log(jnp.diag(factor)).sum()

    white, half_log_dets = jax.vmap(whiten)(times, jnp.concatenate([features, y[..., None]], -1))
    white = white.reshape(times.size, -1)
    gram = white.T @ white
    inner = jnp.linalg.cholesky(jnp.eye(len(grid)) + gram[:-1, :-1])
    explained = solve_triangular(inner, gram[:-1, -1], lower=True)
    half_log_det = half_log_dets.sum() + jnp.log(jnp.diag(inner)).sum()
    numpyro.factor("y", -0.5 * (gram[-1, -1] - explained @ explained) - half_log_det)


def arguments(table):
    table = table.sort_values(["patient", "time"])
    shape = table["patient"].nunique(), -1
    z, times = np.log(table["observed_total"].to_numpy()), table["time"].to_numpy()
    grid = np.linspace(times.min(), times.max(), INDUCING)
    return times.reshape(shape), ((z - z.mean()) / z.std(ddof=1)).reshape(shape), grid


def compiled_chain(table, warm_up, draws):
    """A function from a key to one chain's draws, compiled ahead so that timing leaves that out."""

    def chain(key):
        sampler = MCMC(NUTS(model), num_warmup=warm_up, num_samples=draws, progress_bar=False)
        sampler.run(key, *arguments(table))
        return sampler.get_samples()

    return jax.jit(chain).lower(jax.random.key(0)).compile()


if __name__ == "__main__":
    numpyro.set_host_device_count(4)
    sampler = MCMC(NUTS(model), num_warmup=300, num_samples=1000, num_chains=4, progress_bar=False)
    sampler.run(jax.random.key(1), *arguments(pd.read_csv(sys.argv[1])))
    sampler.print_summary()
