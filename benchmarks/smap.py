"""The S-map family beside kEDM, pyEDM and scikit-learn, on one core.

    python benchmarks/smap.py [simplex] [smap] [ccm] [mdr] [memory] [--targets N] [--no-pyedm]

Our times run from a data frame to a result table, intervals and baselines included. Each call is
made once before it is timed, so compilation is left out. kEDM works on bare float32 arrays.
"""

import argparse
import resource
import time
from pathlib import Path

from timing import seconds, show, use_one_core

use_one_core()

import kedm
import numpy as np
import pandas as pd
import pyEDM
from sklearn.linear_model import enet_path

import hiergp as hg
from hiergp.edm.mdr.model import ALPHAS, THETAS
from hiergp.edm.smap.regularised import PENALTIES

LAKE = Path(__file__).resolve().parents[2] / "shared" / "data" / "lake_zurich.csv"
E, THETA = 4, 2.0


def series(rows):
    """A smooth noisy flow and a noisy chaotic map, each with the columns time, X and Y."""
    flow = hg.simulate.hastings_powell(rows, seed=3)[["time", "X", "Y"]]
    network = hg.simulate.ricker_network(2, rows, seed=3).set_axis(flow.columns, axis=1)
    return {"Hastings-Powell": flow, "Ricker": network}


def race(job, data, ours, kedm_call, pyedm_call, options):
    row = {"job": job, "data": data}
    for name, call in (("hiergp", ours), ("kEDM", kedm_call)):
        call()
        row[f"{name} (s)"] = seconds(call, repeats=9 if name == "hiergp" else 3)[0]
    row["× kEDM"] = row["kEDM (s)"] / row["hiergp (s)"]
    if not options.no_pyedm:
        row["pyEDM (s)"] = seconds(pyedm_call, repeats=1)[0]
        row["× pyEDM"] = row["pyEDM (s)"] / row["hiergp (s)"]
    return row


def leave_one_out(method, name, table, options, **settings):
    x, every = table["X"].to_numpy(np.float32), f"1 {len(table)}"
    model = getattr(hg, method)(y="X", time="time", E=E, **settings)
    return race(
        f"{method}, {len(table):,} rows",
        name,
        lambda: model.fit(table).cross_validate("loo"),
        lambda: getattr(kedm, method.lower())(x, x, target=x, E=E, tau=1, Tp=1, **settings),
        lambda: getattr(pyEDM, method)(table, "X", "X", every, every, E=E, **settings),
        options,
    )


def simplex(options):
    """Noise has no attractor for a tree to follow, and counts are full of ties."""
    rng, times = np.random.default_rng(3), np.arange(5000)
    hard = {"white noise": rng.normal(size=5000), "counts": rng.poisson(5, 5000)}
    tables = series(5000) | {k: pd.DataFrame({"time": times, "X": x}) for k, x in hard.items()}
    return [leave_one_out("Simplex", *case, options) for case in tables.items()]


def smap(options):
    return [leave_one_out("SMap", *case, options, theta=THETA) for case in series(5000).items()]


def cross_map(name, table, options):
    """Ours also runs its two surrogate tests, which the peers do not have."""
    sizes = [*range(99, 1000, 99)]
    x, y = (table[column].to_numpy(np.float32) for column in "XY")
    peer = {"lib_sizes": sizes, "sample": 100, "E": E, "tau": 1, "Tp": 0, "seed": 1}
    return race(
        "CCM, 1,000 rows",
        name,
        lambda: hg.ccm(table, ["X", "Y"], time="time", E=E, library_sizes=sizes, seed=1),
        lambda: (kedm.ccm(x, y, **peer), kedm.ccm(y, x, **peer)),
        lambda: pyEDM.CCM(table, "X", "Y", sizes, sample=100, E=E, seed=1, parallel=False),
        options,
    )


def ccm(options):
    return [cross_map(*case, options) for case in series(1000).items()]


def sklearn_grid(x, y, rng, checks):
    """One time and theta of the grid. Without `checks` it shares a Gram matrix and skips checks."""
    distances = np.linalg.norm(x - x[rng.integers(len(x))], axis=1)
    weights = np.exp(-rng.choice(THETAS) * distances / distances.mean())
    weights /= weights.mean()
    both = np.column_stack([x, y])
    both = (both - weights @ both / len(x)) * np.sqrt(weights)[:, None]
    both /= np.sqrt(np.mean(both**2, axis=0))
    x, y = np.asfortranarray(both[:, :-1]), both[:, -1].copy()
    quick = {} if checks else {"precompute": x.T @ x, "Xy": x.T @ y, "check_input": False}
    for alpha in ALPHAS:
        enet_path(x, y, l1_ratio=alpha, alphas=PENALTIES[::-1], **quick)


def mdr(options):
    """scikit-learn's time is for the grid alone, scaled up from 60 of its times and thetas."""
    lake = pd.read_csv(LAKE)
    names = list(lake.columns[2:])
    targets = names[:: len(names) // options.targets][: options.targets]
    hg.MDRSMap(y=names[:2], time=["year", "month"], views=10).fit(lake[:80], seed=1)
    model = hg.MDRSMap(y=targets, x=names, time=["year", "month"])
    ours, fit = seconds(lambda: model.fit(lake, seed=1), repeats=1)
    row = {"job": f"MDR S-map, {len(targets)} of {len(names)} targets", "hiergp (s)": ours}
    for label, checks in (("scikit-learn", True), ("unchecked", False)):
        rng, start = np.random.default_rng(0), time.perf_counter()
        for one_step in rng.choice(fit._step_models, 60):
            sklearn_grid(one_step.library.x[:, : len(names)], one_step.library.y, rng, checks)
        fits = len(THETAS) * sum(len(one_step.library) for one_step in fit._step_models)
        row[f"{label} (s)"] = (time.perf_counter() - start) * fits / 60
        row[f"× {label}"] = row[f"{label} (s)"] / ours
    return [row]


def memory(options):
    """The peak is the whole process's so far, peers' libraries included: run this part alone."""
    table, rows = hg.simulate.ricker(100_000, seed=3), []
    for model in (hg.Simplex, hg.SMap):
        start = time.perf_counter()
        model(y="abundance", time="time", E=E).fit(table).cross_validate("loo")
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        job = f"{model.__name__}, 100,000 rows"
        rows.append({"job": job, "hiergp (s)": time.perf_counter() - start, "peak (MB)": peak})
    return rows


if __name__ == "__main__":
    parts = {part.__name__: part for part in (memory, simplex, smap, ccm, mdr)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--targets", type=int, default=15, help="of the lake's 15, for mdr")
    parser.add_argument("--no-pyedm", action="store_true", help="leave out the slowest peer")
    chosen = parser.parse_args()
    for part in chosen.parts:
        show(parts[part](chosen))
