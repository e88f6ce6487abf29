"""Forecasts and reports of many sites or species, beside their fit: CPU seconds on one core.

Usage: python benchmarks/many_series.py [JOB ...]
"""

from timing import seconds, show, use_one_core

use_one_core()

import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np

import hiergp as hg

cpu_seconds = partial(seconds, repeats=1, clock=time.process_time)


def sites(count, error, **settings):
    theta = np.random.default_rng(5).uniform(2.5, 3.5, count)
    table = hg.simulate.theta_logistic(30, theta=theta, observation_noise=error, seed=5)
    return hg.GPEDM(y="abundance", time="time", group="population", **settings), table


def species(count, error):
    table = hg.simulate.ricker_network(count, 200, observation_noise=error, seed=5)
    return hg.GPEDM(y=list(table.columns[1:]), time="time"), table


JOBS = {
    "noisy_sites": partial(sites, 500, 0.2),
    "clean_sites": partial(sites, 300, 0.0),
    "exact_lags": partial(sites, 400, 0.0, observation_noise=0),
    "noisy_species": partial(species, 50, 0.2),
    "clean_species": partial(species, 50, 0.0),
}


def measure(model, table):
    took, fit = cpu_seconds(lambda: model.fit(table))
    forecast = cpu_seconds(lambda: fit.forecast(5, seed=1))[0]
    with tempfile.TemporaryDirectory() as folder:
        report = cpu_seconds(lambda: fit.report(Path(folder) / "report.html"))[0]
    return {"fit (s)": took, "forecast / fit": forecast / took, "report / fit": report / took}


if __name__ == "__main__":
    warnings.simplefilter("ignore", hg.FitWarning)
    for error in (0.0, 0.2):  # these load the compiled code
        measure(*sites(3, error))
    show([{"job": name} | measure(*JOBS[name]()) for name in sys.argv[1:] or JOBS])
