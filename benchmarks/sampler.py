"""The default trajectory fit beside `method="map"`, in CPU time on one core.

Usage: python benchmarks/sampler.py [STUDY ...]
"""

import sys
import time
import warnings
from functools import partial
from pathlib import Path

from timing import seconds, show, use_one_core

use_one_core()

import pandas as pd

import hiergp as hg

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
MICE, TUMOURS = ("volume_mm3", "day", "mouse", "arm"), ("volume", "time", "patient")
REAL = {
    "milk": ("protein", "week", "cow", "diet"),
    "theophylline": ("concentration", "hour", "subject"),
    "soybean": ("weight", "day", "plot", "variety"),
    "chickweight": ("weight_g", "day", "chick", "diet"),
    "colorectal_trial": ("size_cm", "year", "patient", "arm"),
    "pbcseq": ("bili", "day", "patient", "trt"),
    "mouse_breast": MICE[:3],
    "mouse_melanoma": MICE,
    "mouse_vismodegib": MICE,
    "mouse_paxalisib_temozolomide": MICE,
    "laleh2022_lesions": ("volume_mm3", "day", "patient"),
    "pdx_breast": MICE,
}
OTHERS = ("vary", "large", "large_with_arms")
cpu_seconds = partial(seconds, repeats=1, clock=time.process_time)


def study(name):
    if name in REAL:
        return hg.TrajectoryGP(*REAL[name]), pd.read_csv(DATA / f"{name}.csv")
    if name == "vary":
        return hg.TrajectoryGP(*TUMOURS, vary="sigma"), hg.simulate.tumours(100, 10, seed=2)
    arms = {"control": 1, "treated": 0.7} if name == "large_with_arms" else None
    table = hg.simulate.tumours(20_000, 10, irregular=True, arms=arms, seed=11)
    return hg.TrajectoryGP(*TUMOURS, arm="arm" if arms else None), table


def measure(name):
    model, table = study(name)
    mode = cpu_seconds(lambda: model.fit(table, method="map"))[0]
    with warnings.catch_warnings(action="ignore"):
        took, fit = cpu_seconds(lambda: model.fit(table, seed=1))
    posterior = fit._posterior
    return {"study": name, "mode, s": mode, "default, s": took, "ratio": took / mode} | {
        "least ESS": fit.summary()["ess_bulk"].min(),
        "sampler cautions": len(posterior.cautions()),
        "inference": posterior.description(),
    }


if __name__ == "__main__":
    hg.TrajectoryGP(*TUMOURS).fit(hg.simulate.tumours(8, 6), seed=0)  # loads the compiled code
    show([measure(name) for name in sys.argv[1:] or [*REAL, *OTHERS]])
