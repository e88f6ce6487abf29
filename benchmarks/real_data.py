"""Default jobs on every real data set, in Python and by the command: wall seconds on all cores.

Usage: python benchmarks/real_data.py [STUDY ...] [--copies 10] [--parts python command]

"predict" is `fitted()` for a cohort, `forecast(5)` for a survey and `msy()` for a fishery.
With `--copies`, each individual or site is repeated under new names, with 5% noise added.
"""

import argparse
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from studies import COHORTS, SURVEYS, read
from timing import seconds, show

import hiergp as hg

once = partial(seconds, repeats=1)


def listed(value):
    return value if isinstance(value, list) else [value]


def enlarged(table, settings, copies):
    """The table with its groups repeated, and the settings for it."""
    if copies == 1:
        return table, settings
    rng, responses, parts = np.random.default_rng(0), listed(settings["y"]), []
    names = table[listed(settings.get("group", []))].astype(str).agg(" ".join, axis=1)
    for copy in range(copies):
        values = table[responses] * rng.lognormal(0, 0.05, (len(table), len(responses)))
        if "effort" in settings:  # these must stay counts
            values = table[responses]
        parts.append(table.assign(**values, copy=names.astype(str) + f" copy {copy}"))
    return pd.concat(parts, ignore_index=True), settings | {"group": "copy"}


def in_python(name, table, settings, folder):
    kind = hg.TrajectoryGP if name in COHORTS else hg.Fishery if "catch" in settings else hg.GPEDM
    took, fit = once(lambda: kind(**settings).fit(table, seed=1))
    if name in COHORTS:
        predict, validate = fit.fitted, fit.backtest
    elif "catch" in settings:
        predict, validate = fit.msy, fit.cross_validate
    else:
        predict, validate = partial(fit.forecast, 5, seed=1), fit.cross_validate
    return {
        "fit": took,
        "predict": once(predict)[0],
        "validate": once(validate)[0],
        "report": once(lambda: fit.report(folder / "report.html"))[0],
    }


def by_command(name, table, settings, folder):
    table.to_csv(folder / "data.csv", index=False)
    words = ["trajectories" if name in COHORTS else "dynamics", "data.csv", "--out", "out"]
    for option, values in settings.items():
        words += [f"--{option}={value}" for value in listed(values)]
    run = [sys.executable, "-m", "hiergp", *words]
    return {"command": once(lambda: subprocess.run(run, cwd=folder, check=True, **QUIET))[0]}


QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
PARTS = {"python": in_python, "command": by_command}


def measure(name, copies, parts):
    table, settings = enlarged(read(name), (COHORTS | SURVEYS)[name], copies)
    row = {"study": name, "rows": len(table)}
    with tempfile.TemporaryDirectory() as folder:
        for part in parts:
            row |= PARTS[part](name, table, settings, Path(folder))
    print(row, file=sys.stderr, flush=True)
    return row


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("studies", nargs="*", default=[*COHORTS, *SURVEYS])
    parser.add_argument("--copies", type=int, default=1)
    parser.add_argument("--parts", nargs="+", default=list(PARTS), choices=PARTS)
    given = parser.parse_args()
    warnings.simplefilter("ignore", hg.FitWarning)
    for small in ("theophylline", "gray_whales"):  # these load the compiled code
        measure(small, 1, ["python"])
    show([measure(name, given.copies, given.parts) for name in given.studies])
