"""The default trajectory fit beside `method="map"`, in CPU time on one core.

Usage: python benchmarks/sampler.py [STUDY ...]
"""

import sys
import time
import warnings
from functools import partial

from timing import seconds, show, use_one_core

use_one_core()

from studies import COHORTS, read

import hiergp as hg

TUMOURS = ("volume", "time", "patient")
MEANS = {
    "gompertz": ("chickweight", hg.means.Gompertz()),
    "logistic": ("soybean", hg.means.Logistic()),
}
OTHERS = ("vary", "large", "large_with_arms")
cpu_seconds = partial(seconds, repeats=1, clock=time.process_time)


def study(name):
    if name in COHORTS:
        return hg.TrajectoryGP(**COHORTS[name]), read(name)
    if name in MEANS:
        cohort, mean = MEANS[name]
        return hg.TrajectoryGP(**COHORTS[cohort], mean=mean), read(cohort)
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
    show([measure(name) for name in sys.argv[1:] or [*COHORTS, *MEANS, *OTHERS]])
