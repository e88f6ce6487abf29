"""Simulation-based calibration of the default sampler (Talts et al. 2018).

Parameters are drawn from the priors and data from the dense model. If the sampler is right, the
rank of each true value among its posterior draws is uniform. Scale factors are known only
in their product with a parameter, so "factors" ranks those products.
Usage: python benchmarks/trajectory_calibration.py [classic|default|levels|factors] [count] [seed]
"""

import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats
from timing import show

import hiergp as hg
from hiergp.data.transforms import Transform
from hiergp.inference.sampling import Sampling
from hiergp.kernels import RBF, Brownian, Constant, IntegratedOU
from hiergp.parallel import parallel_map
from hiergp.priors import HalfNormal, LogNormal
from hiergp.trajectories.estimation import Estimator
from hiergp.trajectories.posterior_curves import PosteriorCurves
from hiergp.trajectories.scale_factor_estimation import ARM_SPREAD, estimate_factors

DRAWS, BINS = 99, 10
MODELS = {
    "classic": {
        "population": RBF(LogNormal(25, 0.25), HalfNormal(0.1)),
        "individual": RBF(LogNormal(20, 0.25), HalfNormal(0.1)),
        "noise": HalfNormal(1.0),
    },
    "default": {"arm": "arm", "individual": Constant() + Brownian() + IntegratedOU()},
    "levels": {"arm": "arm", "within": "donor", "individual": Constant() + Brownian()},
    "factors": {"arm": "arm", "vary": "volatility"},
}


def template(name):
    """A design and its priors, on a scale that does not depend on the data."""
    table = hg.simulate.tumours(16, 10, arms={"a": 1, "b": 1}, dropout=0.03)
    table["donor"] = (table["patient"] - 1) // 2
    fit = hg.TrajectoryGP("volume", "time", "patient", **MODELS[name]).fit(table, method="map")
    resolved = replace(fit._resolved, transform=Transform(), centre=0.0, scale=1.0, repeats=None)
    return Estimator(resolved, fit._design.observations, fit._design.solver_options)


def replicate(estimator, seed):
    resolved, observations = estimator.resolved, estimator.observations
    rng, visits = np.random.default_rng([seed, 1]), observations.visits
    theta = resolved.parameters.draw(rng, 1)[0]
    if resolved.factors:
        kinds, arms = resolved.factors.arms.shape
        logs = rng.normal(0, ARM_SPREAD.quantile(rng.random(kinds)).repeat(arms))
        theta = np.concatenate(
            [theta, logs, rng.standard_normal(observations.individual_count + 1)]
        )
    structure = resolved.structure
    covariance = structure.covariance(theta, visits.take(np.s_[:, None]), visits.take(np.s_[None]))
    noise = structure.noise(theta, visits.individual)
    y = rng.multivariate_normal(0 * visits.time, covariance + noise**2 * np.eye(len(covariance)))
    observations, options = replace(observations, y=y), estimator.solver_options
    if resolved.factors:
        resolved = estimate_factors(
            resolved, observations, options, by_arm=True, try_volatility=False
        )
    posterior = Estimator(resolved, observations, options).posterior(Sampling(seed=seed))
    if resolved.factors:
        draws = PosteriorCurves.fitted(resolved, observations, options, posterior).thetas[:DRAWS]
    else:
        draws = resolved.thetas(posterior.thinned(DRAWS))
    found, truth = (quantities(resolved, visits, each) for each in (draws, theta[None]))
    ranks = {name: (found[name] < truth[name]).sum() for name in truth}
    return ranks, posterior.method == "nuts", bool(posterior.cautions())


def quantities(resolved, visits, thetas):
    """The free parameters; with factors, an individual's own sds in place of the typical ones."""
    parameters, structure = resolved.parameters, resolved.structure
    found = dict(zip(parameters.priors, thetas[:, parameters.free].T, strict=True))
    if not resolved.factors:
        return found
    first = visits.take([0])
    own = structure.individual_parameters(thetas, first.individual, first.arm)
    names = [f"individual.{name}" for name in resolved.individual.parameters()]
    scaled = dict(
        zip([*names, "noise"], [*own, structure.noise(thetas, first.individual)], strict=True)
    )
    return found | {name: values[:, 0] for name, values in scaled.items()}


def calibrate(name, count=200, first=0):
    estimator, seeds = template(name), range(int(first), int(first) + int(count))
    ranks, handed_over, cautioned = zip(
        *parallel_map(partial(replicate, estimator), seeds, name), strict=True
    )
    rows = []
    for parameter, own in pd.DataFrame(ranks).items():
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
    jobs = (
        [sys.argv[1:]]
        if sys.argv[1:]
        else [["classic", 200], ["default", 100], ["levels", 100], ["factors", 100]]
    )
    sys.exit(not all([calibrate(*job) for job in jobs]))  # noqa: C419 (every job should run)
