"""Simulation-based calibration of the default sampler (Talts et al. 2018).

Parameters are drawn from the priors and data from the dense model. If the sampler is right, the
rank of each true value among its posterior draws is uniform.
Usage: python benchmarks/trajectory_calibration.py [classic|default] [replicates] [first seed]
"""

import sys
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import stats
from timing import show

import hiergp as hg
from hiergp.data.transforms import Transform
from hiergp.inference.sampling import Sampling
from hiergp.kernels import RBF, Brownian, Constant, IntegratedOU
from hiergp.parallel import parallel_map
from hiergp.priors import HalfNormal, LogNormal
from hiergp.trajectories.estimation import Estimator

DRAWS, BINS = 99, 10
MODELS = {
    "classic": {
        "population": RBF(LogNormal(25, 0.25), HalfNormal(0.1)),
        "individual": RBF(LogNormal(20, 0.25), HalfNormal(0.1)),
        "noise": HalfNormal(1.0),
    },
    "default": {"arm": "arm", "individual": Constant() + Brownian() + IntegratedOU()},
}


def template(name):
    """A design and its priors, on a scale that does not depend on the data."""
    table = hg.simulate.tumours(16, 10, arms={"a": 1, "b": 1}, dropout=0.03)
    fit = hg.TrajectoryGP("volume", "time", "patient", **MODELS[name]).fit(table, method="map")
    resolved = replace(fit._resolved, transform=Transform(), centre=0.0, scale=1.0)
    return Estimator(resolved, fit._design.observations, fit._design.solver_options)


def replicate(estimator, seed):
    resolved, visits = estimator.resolved, estimator.observations.visits
    rng = np.random.default_rng([seed, 1])
    theta = resolved.parameters.draw(rng, 1)[0]
    covariance = resolved.structure.covariance(
        theta, visits.take(np.s_[:, None]), visits.take(np.s_[None])
    )
    noise = theta[resolved.parameters.names.index("noise")]
    y = rng.multivariate_normal(0 * visits.time, covariance + noise**2 * np.eye(len(covariance)))
    posterior = replace(estimator, observations=replace(estimator.observations, y=y)).posterior(
        Sampling(seed=seed)
    )
    ranks = (posterior.thinned(DRAWS) < theta[resolved.parameters.free]).sum(axis=0)
    return ranks, posterior.method == "nuts", bool(posterior.cautions())


def calibrate(name, count=200, first=0):
    estimator, seeds = template(name), range(int(first), int(first) + int(count))
    ranks, handed_over, cautioned = zip(
        *parallel_map(partial(replicate, estimator), seeds, name), strict=True
    )
    rows = []
    for parameter, own in zip(
        estimator.resolved.parameters.priors, np.transpose(ranks), strict=True
    ):
        uniformity = stats.chisquare(np.bincount(own * BINS // (DRAWS + 1), minlength=BINS)).pvalue
        inside = np.mean((own >= 5) & (own < 95))
        rows.append({name: parameter, "p of uniform ranks": uniformity, "in 90% interval": inside})
    show(rows)
    passed = min(row["p of uniform ranks"] for row in rows) > 0.01 / len(rows)
    print(
        f"{count} replicates, {sum(handed_over)} by NUTS, {sum(cautioned)} with a caution:", end=" "
    )
    print("passed" if passed else "FAILED", end="\n\n")
    return passed


if __name__ == "__main__":
    jobs = [sys.argv[1:]] if sys.argv[1:] else [["classic", 200], ["default", 100]]
    sys.exit(not all([calibrate(*job) for job in jobs]))  # noqa: C419 (every job should run)
