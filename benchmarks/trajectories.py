"""The classic trajectory model beside NumPyro: least bulk ESS per CPU second, on one core.

Warm-up is counted, and so is all of our `fit`; imports and compilation are left out on both sides.
Usage: python benchmarks/trajectories.py [small] [large] [command]
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from timing import seconds, show, use_one_core

PARTS = sys.argv[1:] or ["small", "large", "command"]
EVERY_CORE, SURROUNDINGS = os.sched_getaffinity(0), dict(os.environ)
use_one_core()

import numpy as np
import pandas as pd

import hiergp as hg
from hiergp.inference.diagnostics import convergence
from hiergp.kernels import RBF
from hiergp.priors import HalfNormal, LogNormal

HERE = Path(__file__).resolve().parent
DATA = HERE.parents[1] / "shared" / "data"
# The file, and the peer's chains: its rate does not depend on how many it runs.
SIZES = {"small": ("tumour_10x20.csv", 4), "large": ("tumour_200x10_irregular.csv", 1)}
CLASSIC = hg.TrajectoryGP(
    y="observed_total",
    time="time",
    group="patient",
    transform="log",
    population=RBF(length=LogNormal(median=25, log_sd=0.25), sigma=HalfNormal(0.1)),
    individual=RBF(length=LogNormal(median=20, log_sd=0.25), sigma=HalfNormal(0.1)),
    noise=HalfNormal(1.0),
)
cpu_seconds = partial(seconds, repeats=1, clock=time.process_time)


def peer(table, chains):
    import jax
    from numpyro_peer import compiled_chain

    chain = compiled_chain(table, warm_up=300, draws=1000)
    keys = jax.random.split(jax.random.key(1), chains)
    took, runs = cpu_seconds(lambda: [jax.block_until_ready(chain(key)) for key in keys])
    draws = np.array([np.column_stack(list(run.values())) for run in runs])
    return took, convergence(draws)["ess_bulk"].min()


def ours(table, method, seeds):
    """Averaged over some seeds."""
    CLASSIC.fit(table.head(40), method=method, chains=1, draws=1000, seed=0)
    took, fits = cpu_seconds(lambda: [CLASSIC.fit(table, method=method, seed=s) for s in seeds])
    return took / len(fits), np.mean([fit.summary()["ess_bulk"].min() for fit in fits])


def sampling(size):
    name, chains = SIZES[size]
    table = pd.read_csv(DATA / name)
    runs = {
        "NumPyro": peer(table, chains),
        "hiergp, auto": ours(table, "auto", [1, 2, 3]),
        "hiergp, nuts": ours(table, "nuts", range(1, 1 + min(chains, 3))),
    }
    rates = {sampler: float(ess / took) for sampler, (took, ess) in runs.items()}
    show(
        [
            {name: sampler, "CPU seconds": took, "ESS": float(ess), "ESS a second": rates[sampler]}
            | {"ratio": rates[sampler] / rates["NumPyro"]}
            for sampler, (took, ess) in runs.items()
        ]
    )


def command():
    """Whole processes on every core, with a warm cache."""
    os.sched_setaffinity(0, EVERY_CORE)
    file, run = DATA / SIZES["small"][0], partial(subprocess.run, check=True, capture_output=True)
    with tempfile.TemporaryDirectory() as folder:
        columns = ["--y", "observed_total", "--time", "time", "--group", "patient"]
        line = [Path(sys.executable).with_name("hiergp"), "trajectories", file, *columns]
        took = seconds(lambda: run([*line, "--out", folder], env=SURROUNDINGS))[0]
    script = [sys.executable, HERE / "numpyro_peer.py", file]
    theirs = seconds(lambda: run(script, env=SURROUNDINGS), repeats=1)[0]
    show([{"hiergp trajectories, s": took, "NumPyro script, s": theirs, "ratio": theirs / took}])


if __name__ == "__main__":
    for part in PARTS:
        command() if part == "command" else sampling(part)
