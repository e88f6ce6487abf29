"""Time and peak memory of default trajectory fits, each size in a process of its own.

Usage: python benchmarks/large_cohorts.py [map|auto] [INDIVIDUALSxVISITS ...]
The posterior ('auto') of 100000x10 takes some minutes.
"""

import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor

from timing import seconds, show

import hiergp as hg


def measure(method, size):
    model = hg.TrajectoryGP("volume", "time", "patient")
    model.fit(hg.simulate.tumours(), method="map").fitted()  # loads the compiled code
    table = hg.simulate.tumours(*map(int, size.split("x")), irregular=True, seed=7)
    fitting, fit = seconds(lambda: model.fit(table, method=method, seed=1), repeats=1)
    predicting, _ = seconds(fit.fitted, repeats=1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return {"individuals x visits": size, f"fit ({method}), s": fitting} | {
        "prediction of every row, s": predicting,
        "peak GB": peak,
        "inference": fit._posterior.description(),
    }


if __name__ == "__main__":
    method, *sizes = sys.argv[1:] or ["map"]
    rows = []
    for size in sizes or ["1000x10", "10000x10", "100000x10", "4x2000"]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            rows.append(pool.submit(measure, method, size).result())
    show(rows)
