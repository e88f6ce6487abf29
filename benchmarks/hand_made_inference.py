"""Newton's search beside SciPy's L-BFGS-B, and independence Metropolis beside nutpie's NUTS.

CPU time on one core, without imports and compilation.
Usage: python benchmarks/hand_made_inference.py [search] [sampler]
"""

import sys
import time
from functools import partial
from pathlib import Path

from timing import seconds, show, use_one_core

use_one_core()

import numpy as np
import pandas as pd
from scipy.optimize import Bounds, minimize

import hiergp as hg
from hiergp.gp.kernels.edm import ARD
from hiergp.gp.pairs import Points
from hiergp.inference.newton import maximize
from hiergp.kernels import RBF
from hiergp.priors import Beta, HalfNormal, LogNormal
from hiergp.regression.objective import GPPrior, LogPosterior
from hiergp.regression.optimize import TOLERANCE

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
LAGS, TAU, SEEDS = 5, 2, range(5)
cpu_seconds = partial(seconds, repeats=1, clock=time.process_time)


def lag_density(rows, seed):
    """GP-EDM's exact log posterior on a noisy Hastings-Powell series."""
    series = hg.simulate.hastings_powell(rows + LAGS * TAU, seed=seed)["X"].to_numpy()
    series = (series - series.mean()) / series.std()
    windows = np.lib.stride_tricks.sliding_window_view(series, LAGS * TAU + 1)[:, ::TAU]
    phi = {f"lag_{lag}": HalfNormal(np.sqrt(np.pi / 4)) for lag in range(LAGS)}
    prior = GPPrior(ARD(phi, Beta(2, 2, upper=5)), Beta(2, 2, upper=5), "ve")
    return LogPosterior(prior, Points(windows[:, :-1], np.zeros(rows, int)), windows[:, -1])


def newton(density, start):
    bounds = density.lower_bounds(), density.zero_allowed()
    result = maximize(density.evaluate, start, *bounds, TOLERANCE)
    return result.evaluation.value, result.convergence.evaluations


def lbfgs(density, start):
    def cost(u):
        evaluation = density.evaluate(u)
        return -evaluation.value, -evaluation.derivatives()[0]

    bounds = Bounds(density.lower_bounds(), np.inf)
    result = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-7)
    return -result.fun, result.nfev


def search():
    """Both maximise the same density from the same start; means over some series."""
    table = []
    for rows in (50, 200, 500):
        runs = []
        for seed in SEEDS:
            density = lag_density(rows, seed)
            start = density.prior.parameters.unconstrain(np.array([0.1] * LAGS + [1.0, 0.1]))
            timed = (cpu_seconds(partial(f, density, start), repeats=3) for f in (newton, lbfgs))
            runs.append([(took, *result) for took, result in timed])
        (ours, our_value, our_count), (theirs, their_value, their_count) = np.mean(runs, axis=0)
        table.append(
            {
                "rows": rows,
                "Newton, s": ours,
                "evaluations": our_count,
                "L-BFGS-B, s": theirs,
                "its evaluations": their_count,
                "ratio": theirs / ours,
                "Newton's lead in log density": our_value - their_value,
            }
        )
    show(table)


def sampler():
    """The least bulk ESS for each CPU second of the whole fit, on the classic trajectory model."""
    model = hg.TrajectoryGP(
        y="observed_total",
        time="time",
        group="patient",
        transform="log",
        population=RBF(length=LogNormal(25, 0.25), sigma=HalfNormal(0.1)),
        individual=RBF(length=LogNormal(20, 0.25), sigma=HalfNormal(0.1)),
        noise=HalfNormal(1.0),
    )

    def ess_per_second(cohort, method):
        model.fit(cohort.head(40), method=method, chains=1, seed=0)
        took, fit = cpu_seconds(lambda: model.fit(cohort, method=method, seed=1))
        return float(fit.summary()["ess_bulk"].min() / took)

    table = []
    for name in ("tumour_10x20.csv", "tumour_200x10_irregular.csv"):
        ours, theirs = (ess_per_second(pd.read_csv(DATA / name), m) for m in ("auto", "nuts"))
        table.append({"cohort": name, "Metropolis": ours, "nutpie": theirs, "ratio": ours / theirs})
    show(table)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["search", "sampler"]:
        {"search": search, "sampler": sampler}[part]()
