"""Each step of MDR S-map, against its authors' results and against plain formulas."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import kendalltau
from sklearn.linear_model import ElasticNet
from support import shared

import hiergp as hg
from hiergp.data.lags import Lag
from hiergp.edm.mdr import adaptive
from hiergp.edm.mdr.history import History
from hiergp.edm.mdr.screening import embedding_dimension, rising_trend, screen
from hiergp.edm.mdr.views import _draw, rough_skill

NAMES = ["x1", "x2", "x3", "x4", "x5"]
SETTINGS = {"theta": 3, "alpha": 0.6, "penalty": 0.05}


def reference(name):
    return pd.read_csv(shared(f"reference/smap/{name}"))


def history_of(table, lead=1):
    names = list(table.columns[1:])
    return History.of(hg.MDRSMap(y=names, time="time").place(table)[1], "global", 1, lead)


@pytest.fixture(scope="module")
def network():
    return hg.simulate.ricker_network(5, 100, seed=4)


def fitted(network, **settings):
    model = hg.MDRSMap(y="x2", x=NAMES, time="time", E=4, keep=7, **SETTINGS, **settings)
    return model.fit(network, seed=1)


def test_dimensions_screening_and_view_skill_are_the_authors():
    table = reference("chang_rbh_series.csv.gz")[:98]
    history, names = history_of(table), list(table.columns[1:])
    dimensions = [embedding_dimension(history, name)[0] for name in names]
    assert_array_equal(dimensions, reference("chang_rbh_authors_tuning.csv")["E"])
    theirs = reference("chang_rbh_authors_ccm.csv.gz").set_index(["target", "source"])
    for target in names[::8]:
        ours, expected = screen(history, target, names), theirs.loc[target].loc[names]
        assert_allclose(ours["rho"], expected["rho"], atol=2e-5)
        assert np.mean(ours["accepted"] == expected["significant"]) > 0.95
    for view in reference("chang_rbh_authors_views.csv.gz")[::500].itertuples():
        lags = [Lag(part.split(":")[0], int(part.split(":")[1])) for part in view.view.split()]
        skill = history.skill(history.values(lags), history.future(view.target))[1]
        assert_allclose(skill, view.rho, atol=1e-6)


@pytest.mark.parametrize(("name", "least"), [("ricker5", 0.875), ("ricker20", 0.78)])
def test_it_recovers_who_affects_whom(name, least):
    table = reference(f"{name}_series.csv")
    truth = reference(f"{name}_jacobian.csv{'.gz' * (name == 'ricker20')}")
    slopes = hg.MDRSMap(y=list(table.columns[1:]), time="time").fit(table, seed=7).jacobian()
    both = slopes.merge(truth.assign(time=truth["time"] + 1)).query("target != source")
    assert len(slopes) == len(truth)
    assert both["mean"].corr(both["value"]) > least


def test_tied_neighbours_share_the_places_left():
    history = history_of(pd.DataFrame({"time": range(7), "x": range(7)}))
    x, y = np.array([[0.0], [1], [2], [2], [2], [9]]), np.arange(6.0)[:, None] ** 2
    estimates = []
    for row in range(6):
        distances = np.where(np.arange(6) == row, np.inf, np.abs(x - x[row])[:, 0])
        first, last = np.sort(distances)[:2]
        weights = np.maximum(np.exp(-distances / first) if first else distances == 0, 1e-6)
        share = (2 - np.sum(distances < last)) / np.sum(distances == last)
        weights = weights * np.where(distances == last, share, distances < last)
        estimates.append(weights @ y / weights.sum())
    assert_allclose(history.skill(x, y)[0], np.sqrt(np.mean((estimates - y) ** 2)))


@pytest.mark.parametrize("lead", [1, 3])
def test_the_quick_ranking_of_views_is_close_to_the_exact_one(network, lead):
    history = history_of(network.assign(x3=network["x3"].where(network["time"] != 40)), lead)
    values = history.values([Lag(name, lag) for name in NAMES for lag in range(3)])
    views, future = _draw(15, 4, 40, np.random.default_rng(0)), history.future("x1")
    exact = [history.skill(values[:, view], future)[1][0] for view in views]
    errors = np.abs(rough_skill(history, values, future, views) - exact)
    assert np.median(errors) < 1e-4
    assert errors.max() < 0.01


def test_views_are_drawn_evenly_without_a_repeated_lag():
    views = _draw(6, 3, 20_000, np.random.default_rng(0))
    assert (np.diff(views) > 0).all()
    assert_allclose(np.unique(views, axis=0, return_counts=True)[1], [2000] * 10, rtol=0.08)


def test_the_trend_test_is_kendalls():
    curves = np.round(np.random.default_rng(0).normal(size=(9, 60)) + np.linspace(0, 1, 60))
    expected = [kendalltau(range(60), curve, method="asymptotic").pvalue for curve in curves]
    assert_allclose(rising_trend(curves), expected, rtol=0.05, atol=1e-4)
    assert (rising_trend(-curves) == 1).all()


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


@pytest.mark.parametrize("t", [0, 1, 50])
def test_a_local_fit_is_a_weighted_standardised_elastic_net(network, t):
    fit = fitted(network)
    _, slopes, intercept = first_fit(local_rows(fit, network, t))
    assert_allclose(fit.jacobian()["mean"].to_numpy().reshape(-1, 5)[t], slopes, atol=1e-8)
    assert_allclose(fit.fitted()["mean"][t + 1], intercept + network[NAMES].iloc[t] @ slopes)


def test_the_adaptive_refit_is_the_best_by_five_folds(network, monkeypatch):
    monkeypatch.setattr(adaptive, "ALPHAS", np.array([0.2, 0.9]))
    monkeypatch.setattr(adaptive, "PATH_LENGTH", 9)
    fit, t = fitted(network, adaptive=True), 30
    weights, x, y = local_rows(fit, network, t)
    first = first_fit((weights, x, y))[0]
    x, own = x[:, first != 0], np.flatnonzero(first) == 1
    factors = np.where(own, 0, 1 / np.abs(first[first != 0]))
    r = np.cov(x.T, y, aweights=weights)
    r /= np.sqrt(np.outer(r.diagonal(), r.diagonal()))
    pull = r[-1, :-1] - r[:-1, :-1][:, own] @ r[-1, :-1][own]
    path = np.max(np.abs(pull[~own]) / factors[~own]) * np.logspace(0, -4, 9)
    fold = np.empty(99, dtype=int)
    for number, rows in enumerate(np.array_split(np.random.default_rng(1).permutation(99), 5)):
        fold[rows] = number
    fold = np.delete(fold, t)

    def error(penalties):
        total = 0
        for held in fold == np.arange(5)[:, None]:
            _, slopes, level = elastic_net(weights[~held], x[~held], y[~held], *penalties, factors)
            total += weights[held] @ (y[held] - level - x[held] @ slopes) ** 2
        return total

    best = min([(l1, l1 * (1 / alpha - 1)) for alpha in (0.2, 0.9) for l1 in path], key=error)
    ours = fit.jacobian()["mean"].to_numpy().reshape(-1, 5)[t]
    assert_allclose(ours[first != 0], elastic_net(weights, x, y, *best, factors)[1], atol=1e-7)
    assert (ours[first == 0] == 0).all()


def test_views_hold_the_target_and_only_accepted_drivers(network):
    noise = np.random.default_rng(3).normal(size=len(network))
    model = hg.MDRSMap(y="x2", x=[*NAMES, "noise"], time="time", E=3)
    fit = model.fit(network.assign(noise=noise), seed=1)
    screening, views = fit.screening().set_index("source"), fit.views()
    assert not screening.loc["noise", "accepted"]
    used = {name[:-2] for view in views["view"] for name in view.split(", ")}
    assert used <= set(screening.index[screening["accepted"]])
    assert views["view"].str.startswith("x2_1").all()
    assert views["rho"].is_monotonic_decreasing
    assert_allclose(views["weight"], views["rho"] / views["rho"].sum())


def test_with_no_driver_the_view_is_the_targets_own_past(network):
    fit = hg.MDRSMap(y="x1", x=NAMES, time="time", E=3).fit(network[:20], seed=1)
    assert list(fit.views()["view"]) == ["x1_1, x1_4, x1_5"]


def test_a_fit_without_a_seed_states_the_one_that_repeats_it(network):
    model = hg.MDRSMap(y="x1", x=NAMES, time="time", E=4, views=20)
    fit = model.fit(network)
    pd.testing.assert_frame_equal(fit.views(), model.fit(network, **fit._fit_arguments()).views())
