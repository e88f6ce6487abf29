"""Forecast skill of the default trajectory model on real lesions, beside carrying forward.

Usage: python benchmarks/trajectory_forecasts.py [lesions] [last] [ideas]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from timing import show

import hiergp as hg
from hiergp.kernels import Brownian, Constant, IntegratedOU
from hiergp.predictive import CRPS_LEVELS, crps_of_quantiles

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
LESIONS = DATA / "laleh2022_lesions.csv"
WALK, DRIFT = Constant() + Brownian(), Constant() + Brownian() + IntegratedOU()
OWN = {"transform": "cbrt", "vary": ("sigma", "noise")}
IDEAS = {
    "defaults": {},
    "one volatility, no repeats": {"transform": "cbrt", "individual": DRIFT},
    "random walk": {"transform": "cbrt", "individual": WALK},
    "random walk, own volatility": {**OWN, "individual": WALK},
    "and a drifting slope": {**OWN, "individual": DRIFT},
    "random walk, own volatility, heavy tails": {**OWN, "individual": WALK, "spread": 1.5},
    "the same with a flat population": {
        **OWN,
        "individual": WALK,
        "spread": 1.5,
        "population": Constant(2.0),
    },
}


def protocol(earlier=0, method="auto", **settings):
    """Of Ghaffari Laleh et al. (2022): hold out the last two rows of patients who have six.

    With `earlier`, that many rows are dropped first, which gives a split inside the training rows.
    """
    lesions = pd.read_csv(LESIONS)
    lesions["volume_mm3"] /= lesions["volume_mm3"].max()
    lesions = lesions[lesions.groupby("patient")["day"].transform("size") >= 6]
    errors = pd.read_csv(DATA / "laleh2022_holdout_errors.csv").query("in_published_table == 1")
    back = lesions.groupby("patient").cumcount(ascending=False) - earlier
    train = lesions[back >= 2]
    test = lesions[back.between(0, 1) & lesions["patient"].isin(errors["patient"])]
    fit = hg.TrajectoryGP("volume_mm3", "week", "patient", **settings).fit(
        train, method=method, seed=1
    )
    return fit, train, test, 2 - back[test.index].to_numpy()


def carried(train, test):
    return test["patient"].map(train.groupby("patient")["volume_mm3"].last()).to_numpy()


def lesions():
    rows = []
    for split, earlier in (("published", 0), ("one visit earlier", 1), ("two visits earlier", 2)):
        fit, train, test, steps = protocol(earlier)
        observed, last = test["volume_mm3"].to_numpy(), carried(train, test)
        scores = hg.score(fit.predict(test, level=0.9), observed).loc["model"]
        changes = [
            train.groupby("patient")["volume_mm3"].diff(k).quantile(CRPS_LEVELS) for k in (1, 2)
        ]
        spread = np.maximum(last + np.transpose(changes)[:, steps - 1], 0)
        rows.append(
            {"split": split, "MAE": scores["mae"], "carried MAE": np.abs(observed - last).mean()}
            | {"CRPS": crps_of_quantiles(quantiles(fit, test), observed).mean()}
            | {"carried CRPS": crps_of_quantiles(spread, observed).mean()}
            | {"90% coverage": scores["coverage"]}
        )
    show(rows)


def last():
    """Everyone's last visit, however short the series. It is often a turn for the worse."""
    fit = hg.TrajectoryGP("volume_mm3", "day", "patient").fit(LESIONS, method="map")
    show(hg.score(fit.backtest(level=0.9)).reset_index().to_dict("records"))


def quantiles(fit, test):
    central = [fit.predict(test, level=1 - 2 * p) for p in CRPS_LEVELS[: len(CRPS_LEVELS) // 2]]
    return np.array([c["lower"] for c in central] + [c["upper"] for c in central[::-1]])


def ideas():
    """Attempts on carry-forward's MAE, by the mode. Judge them by the inner split."""
    rows = {name: {"idea": name} for name in [*IDEAS, "carry forward"]}
    for split, earlier in (("inner MAE", 2), ("published MAE", 0)):
        for name, settings in IDEAS.items():
            fit, train, test, _ = protocol(earlier, "map", **settings)
            rows[name][split] = (fit.predict(test)["median"] - test["volume_mm3"]).abs().mean()
        rows["carry forward"][split] = (carried(train, test) - test["volume_mm3"]).abs().mean()
    show(list(rows.values()))


if __name__ == "__main__":
    for part in sys.argv[1:] or ["lesions", "last", "ideas"]:
        {"lesions": lesions, "last": last, "ideas": ideas}[part]()
