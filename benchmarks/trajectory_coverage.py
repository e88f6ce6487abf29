"""How often the default trajectory model's 95% intervals hold the truth, in simulated studies.

None of the designs is a draw from the model. The truth is each arm's median curve.
Usage: python benchmarks/trajectory_coverage.py [studies of each design] [design ...]
A study takes one or two CPU seconds.
"""

import sys
from functools import cache, partial

import numpy as np
import pandas as pd
from timing import show

import hiergp as hg
from hiergp.parallel import parallel_map

ARMS = ("control", "treated")


@cache
def median_tumours(factor):
    arms = dict(zip(ARMS, (1, factor), strict=True))
    states = hg.simulate.tumours.with_truth(20_000, 101, arms=arms)[1]["states"]
    medians = states.groupby(["arm", "time"])["volume"].median().unstack()
    logs = np.polynomial.Chebyshev.fit
    curves = [logs(medians.columns, np.log(medians.loc[arm]), 14) for arm in ARMS]
    return lambda arm, t: np.exp(curves[arm](t))


def tumours(seed, factor, count, visits, irregular=False):
    arms = dict(zip(ARMS, (1, factor), strict=True))
    table = hg.simulate.tumours(
        count, visits, arms=arms, irregular=irregular, dropout=0.03, seed=seed
    )
    return table, median_tumours(factor)


def mice(seed, course, rate_sds=(0.02, 0.02)):
    """5 to 8 mice an arm with their own sizes and growth rates. Each leaves on passing 1,500."""
    rng = np.random.default_rng(seed)
    arm, time = np.arange(2).repeat(rng.integers(5, 9))[:, None], np.arange(0, 29, 3.5)
    own = rng.normal(0, 0.25, arm.shape) + rng.normal(0, np.take(rate_sds, arm)) * time
    volume = course(arm, time) * np.exp(own + rng.normal(0, 0.12, own.shape))
    seen = np.cumsum(volume > 1500, axis=1) - (volume > 1500) == 0
    return _table(arm, time, volume)[seen.ravel()], course


def weights(seed, shift):
    """Straight lines with their own levels and slopes, and noise that does not grow with size."""
    rng = np.random.default_rng(seed)
    arm, time = np.arange(2).repeat(8)[:, None], np.arange(8.0)

    def course(arm, t):
        return 50 + shift * arm + 3 * t

    own = rng.normal(0, 5, arm.shape) + rng.normal(0, 1, arm.shape) * time
    return _table(arm, time, course(arm, time) + own + rng.normal(0, 2, own.shape)), course


def _table(arm, time, volume):
    who, visit = np.indices(volume.shape).reshape(2, -1)
    columns = {"patient": who, "arm": np.take(ARMS, arm[who, 0]), "time": time[visit]}
    return pd.DataFrame(columns | {"volume": volume.ravel()})


def gompertz(arm, t, effect=0.0):
    return 150 * np.exp(4 * (1 - np.exp(-0.03 * t)) - effect * arm * t)


def response(arm, t):
    treated = 150 * (0.85 * np.exp(-0.25 * t) + 0.15 * np.exp(0.1 * t))
    return np.where(arm, treated, gompertz(0, t))


DESIGNS = {
    "tumours, equal arms": partial(tumours, factor=1, count=12, visits=10),
    "tumours, slower regrowth": partial(tumours, factor=0.6, count=24, visits=11),
    "tumours, irregular visits": partial(tumours, factor=0.8, count=30, visits=8, irregular=True),
    "mice, equal arms": partial(mice, course=gompertz),
    "mice, slower growth": partial(mice, course=partial(gompertz, effect=0.025)),
    "mice, uneven response": partial(mice, course=response, rate_sds=(0.015, 0.03)),
    "weights, equal arms": partial(weights, shift=0),
    "weights, level shift": partial(weights, shift=8),
}


def holds(table, truth, suffix=""):
    slack = 1e-9 * np.abs(truth)
    return np.asarray(
        (table[f"lower{suffix}"] <= truth + slack) & (truth - slack <= table[f"upper{suffix}"])
    )


def turning_points(fit, course, end):
    """Of the arms whose true curve falls and then regrows within the study."""
    nadir, regrowth = fit.nadir(until=end), fit.regrowth(until=end)
    time, found = np.linspace(fit._design.span[0], end, 2001), []
    for code, arm in enumerate(ARMS):
        curve = course(code, time)
        low = curve.argmin()
        past = (curve > 1.2 * curve[low]) & (time > time[low])
        if low and past.any():
            truth = np.array([time[low], curve[low], 1 - curve[low] / curve[0]])
            own = holds(nadir[nadir["arm"] == arm], truth)
            found.append([*own, *holds(regrowth[regrowth["arm"] == arm], time[past.argmax()])])
    names = ["nadir time", "nadir value", "nadir depth", "regrowth"]
    return dict(zip(names, np.mean(found, axis=0) if found else [np.nan] * 4, strict=True))


def study(design, seed):
    table, course = DESIGNS[design](seed)
    fit = hg.TrajectoryGP("volume", "time", "patient", "arm").fit(table, seed=seed)
    end = table.groupby("arm")["time"].max().min()
    time, arms = np.linspace(table["time"].min(), end, 21), np.arange(2)
    curves, after, before = (
        np.array([course(arm, time + step) for arm in arms]) for step in (0, 1e-3, -1e-3)
    )
    contrast, ratio = fit.contrast("treated", "control", time), curves[1] / curves[0]
    return {
        "contrast": holds(contrast, ratio).mean(),
        "whole contrast": holds(contrast, ratio, "_simultaneous").all(),
        "arms differ": not holds(contrast, 1.0, "_simultaneous").all(),
        "population": holds(fit.population(time), curves.ravel()).mean(),
        "slope": holds(fit.slope(time), (after - before).ravel() / 2e-3).mean(),
    } | turning_points(fit, course, table["time"].max())


def seeds(design, count):
    """Designs that shared their seeds would share their luck."""
    return 10_000 * (1 + list(DESIGNS).index(design)) + np.arange(count)


def report(results):
    """`results` has a list of studies for each design."""
    results = results | {"all": [row for rows in results.values() for row in rows]}
    show([{"design": name, **pd.DataFrame(rows).mean()} for name, rows in results.items()])


if __name__ == "__main__":
    count, *names = sys.argv[1:] or [60]
    jobs = {name: seeds(name, int(count)).tolist() for name in names or DESIGNS}
    report({name: parallel_map(partial(study, name), own, name) for name, own in jobs.items()})
