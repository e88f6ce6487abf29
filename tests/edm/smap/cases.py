"""Series and settings that the tests of the S-map family share."""

from functools import partial

import numpy as np
import pandas as pd

import hiergp as hg

ROWS = 150
EVERY = {"lib": f"1 {ROWS}", "pred": f"1 {ROWS}"}
EMBEDDINGS = [(1, 1, 1, 0), (3, 1, 1, 0), (4, 2, 1, 0), (2, 3, 3, 4), (8, 1, 2, 2)]
S_MAPS = [hg.SMap, hg.RegularisedSMap, partial(hg.MDRSMap, views=20, keep=3, alpha=0.5)]
KEYS = {"y": "y", "time": "t", "group": "site"}


def food_chain(noise=0.05):
    return hg.simulate.hastings_powell(ROWS, observation_noise=noise)


def beside(ours, theirs):
    both = ours.dropna(subset="mean").merge(theirs, left_on="time", right_on="Time")
    assert len(both) > ROWS - 20
    return both


def series(values):
    return {"t": np.arange(len(values)), "x": values}


def henon(start):
    values = [start, 0]
    for _ in range(120):
        values.append(1 - 1.4 * values[-1] ** 2 + 0.3 * values[-2])
    return np.array(values[-70:])


def sites(*series):
    parts = [pd.DataFrame({"site": i, "t": range(len(y)), "y": y}) for i, y in enumerate(series)]
    return pd.concat(parts, ignore_index=True)


def living(seed=0):
    return hg.simulate.ricker(60, seed=seed)["abundance"].to_numpy()
