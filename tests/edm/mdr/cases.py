"""Reference data and plain formulas that the tests of MDR S-map share."""

import numpy as np
import pandas as pd
from sklearn.linear_model import ElasticNet
from support import shared

import hiergp as hg
from hiergp.edm.mdr.simplex_skill import SimplexScorer

NAMES = ["x1", "x2", "x3", "x4", "x5"]
SETTINGS = {"theta": 3, "alpha": 0.6, "penalty": 0.05}


def reference(name):
    return pd.read_csv(shared(f"reference/smap/{name}"))


def scorer_of(table, lead=1):
    names = list(table.columns[1:])
    return SimplexScorer.of(
        hg.MDRSMap(y=names, time="time")._training_data(table).panel, "global", 1, lead
    )


def fitted(network, **settings):
    model = hg.MDRSMap(y="x2", x=NAMES, time="time", E=4, keep=7, **SETTINGS, **settings)
    return model.fit(network, seed=1)


def local_rows(fit, network, t):
    """The weights, predictors and response of the fit that leaves state t out."""
    z = (network[NAMES] - network[NAMES].mean()) / network[NAMES].std()
    distances = 0
    for view in fit.views().itertuples():
        parts = [name.split("_") for name in view.view.split(", ")]
        x = np.column_stack([z[column].shift(int(lag) - 1) for column, lag in parts])[:-1]
        distances += view.weight * np.sqrt(4 * np.nanmean((x - x[t]) ** 2, axis=1))
    others = np.arange(len(network) - 1) != t
    weights = np.exp(-SETTINGS["theta"] * distances[others] / distances[others].mean())
    return weights, network[NAMES].to_numpy()[:-1][others], network["x2"].to_numpy()[1:][others]


def elastic_net(weights, x, y, l1, l2, factors):
    """Standardised slopes, slopes and intercept, by scikit-learn's lasso on augmented rows."""
    both = np.column_stack([x, y])
    means = np.average(both, axis=0, weights=weights)
    rows = (both - means) * np.sqrt(weights / weights.sum())[:, None]
    sds = np.linalg.norm(rows, axis=0)
    rows = np.vstack([rows / sds, np.diag(np.sqrt(l2 * np.append(factors, 0)))])
    free, held = rows[:, :-1][:, factors == 0], np.flatnonzero(factors)
    rest = rows - free @ np.linalg.lstsq(free, rows)[0]
    lasso = ElasticNet(l1 / len(rows), l1_ratio=1, fit_intercept=False, tol=1e-13, max_iter=10**5)
    b = np.zeros(len(factors))
    b[held] = lasso.fit(rest[:, held] / factors[held], rest[:, -1]).coef_ / factors[held]
    b[factors == 0] = np.linalg.lstsq(free, rows[:, -1] - rows[:, :-1] @ b)[0]
    slopes = b * sds[-1] / sds[:-1]
    return b, slopes, means[-1] - slopes @ means[:-1]


def first_fit(rows):
    return elastic_net(*rows, 0.03, 0.02, np.array([1.25, 0, 1.25, 1.25, 1.25]))
