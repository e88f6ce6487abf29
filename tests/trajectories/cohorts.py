"""Simulated cohorts and helpers that several test modules share."""

import numpy as np
import pandas as pd

import hiergp as hg
from hiergp import means
from hiergp.priors import LogNormal, Normal

TWO_ARMS = hg.simulate.tumours(12, 7, arms={"control": 1, "treated": 0.6}, seed=0)


def holds(table, truth, suffix=""):
    return (table[f"lower{suffix}"] <= truth) & (truth <= table[f"upper{suffix}"])


def exponential(t, start, rate):
    return start * np.exp(rate * t)


CUSTOM_MEAN = means.Custom(exponential, start=LogNormal(50, 1), rate=Normal(0, 0.05))


IRREGULAR = hg.simulate.tumours(15, 8, irregular=True, arms={"a": 1, "b": 0.7}, seed=1)


def mice(control, treated, *, days=range(0, 29, 4), spread=0.015, seed=0):
    """Eight mice an arm, with exponential growth at these rates and 12% noise."""
    rng, days, parts = np.random.default_rng(seed), np.array(days), []
    for arm, rate in {"veh": control, "drug": treated}.items():
        for mouse in range(8):
            curve = rng.normal(np.log(120), 0.2) + rng.normal(rate, spread) * days
            rows = {"mouse": f"{arm}{mouse}", "arm": arm, "day": days}
            parts.append(pd.DataFrame(rows | {"v": rng.lognormal(curve, 0.12)}))
    return pd.concat(parts, ignore_index=True)


def fit_mice(table):
    return hg.TrajectoryGP(y="v", time="day", group="mouse", arm="arm").fit(table, method="map")


def chance_of_regrowth(fit):
    table = fit.regrowth(individuals=True)
    return table[table["mouse"].str.startswith("drug")]["probability"]


def relative(table):
    return table.assign(v=table["v"] / table.groupby("mouse")["v"].transform("first"))
