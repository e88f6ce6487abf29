"""Default intervals hold the truth in studies that are no draws from the model.

benchmarks/trajectory_coverage.py has more designs and more studies.
"""

import numpy as np
import pandas as pd
import pytest
from trajectories.cohorts import holds

import hiergp as hg

TIMES = np.arange(0.0, 29, 4)
GROWTH = {"control": 0.09, "treated": 0.07}
MODEL = hg.TrajectoryGP("volume", "time", "mouse", "arm")


def mice(seed):
    """Six an arm, each with its own size and growth rate. The treated start a fifth lower."""
    rng, table = np.random.default_rng(seed), pd.DataFrame({"mouse": np.arange(12).repeat(8)})
    table = table.assign(time=np.tile(TIMES, 12), arm=np.repeat(list(GROWTH), 48))
    level, rate = rng.normal(0, [[0.25], [0.02]], (2, 12))[:, table["mouse"]]
    own = level + rate * table["time"] + rng.normal(0, 0.1, len(table))
    return table.assign(volume=typical(table["arm"], table["time"]) * np.exp(own))


def typical(arm, time):
    return np.where(arm == "control", 150, 120) * np.exp(arm.map(GROWTH) * time)


def test_bands_hold_the_true_curves_and_their_ratio():
    found, ratio = [], 0.8 * np.exp(-0.02 * TIMES)
    for seed in range(16):
        fit = MODEL.fit(mice(seed), method="map")
        contrast, curves = fit.contrast("treated", "control", TIMES), fit.population(TIMES)
        pointwise = holds(contrast, ratio), holds(curves, typical(curves["arm"], curves["time"]))
        found.append([*map(np.mean, pointwise), holds(contrast, ratio, "_simultaneous").all()])
    assert (np.mean(found, axis=0) > [0.87, 0.87, 0.8]).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_contrast_is_not_pulled_towards_no_effect(seed):
    data = mice(seed)
    logs = np.log(data["volume"]).groupby([data["arm"], data["time"]]).mean()
    line = np.polynomial.Polynomial.fit(TIMES, logs["treated"] - logs["control"], 1)
    fit = hg.TrajectoryGP("volume", "time", "mouse", "arm", transform="log").fit(data, method="map")
    found = np.log(fit.contrast("treated", "control", TIMES)["median"].to_numpy())
    assert found == pytest.approx(line(TIMES), abs=0.06)


def test_forecasts_of_large_tumours_are_not_too_sure():
    """The cube root forecasts about as well here, but is too sure of large readings."""
    inside, model = [], hg.TrajectoryGP("volume", "time", "patient")
    for seed in range(10):
        data = hg.simulate.tumours(seed=seed)
        fit, last = model.fit(data.query("time < 95"), method="map"), data.query("time > 95")
        inside.extend(holds(fit.predict(last), last["volume"]))
    assert np.mean(inside) > 0.89
