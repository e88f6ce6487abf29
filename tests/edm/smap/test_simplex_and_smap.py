"""Simplex and the S-map against pyEDM and against plain formulas."""

import numpy as np
import pandas as pd
import pyEDM
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import hiergp as hg
from hiergp.edm._native.kdtree import Tree
from hiergp.edm.smap.exclusion import Exclusion
from hiergp.edm.smap.local_regression import Regressions

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pyEDM")

ROWS = 150
EVERY = {"lib": f"1 {ROWS}", "pred": f"1 {ROWS}"}
EMBEDDINGS = [(1, 1, 1, 0), (3, 1, 1, 0), (4, 2, 1, 0), (2, 3, 3, 4), (8, 1, 2, 2)]


def food_chain(noise=0.05):
    return hg.simulate.hastings_powell(ROWS, observation_noise=noise)


def beside(ours, theirs):
    both = ours.dropna(subset="mean").merge(theirs, left_on="time", right_on="Time")
    assert len(both) > ROWS - 20
    return both


@given(st.integers(0, 999), st.integers(1, 400), st.integers(1, 6), st.sampled_from([0, 1, 3]))
def test_the_tree_finds_what_sorting_finds(seed, size, axes, levels):
    rng = np.random.default_rng(seed)
    shape = size + 50, axes
    cloud = rng.integers(levels, size=shape) * 1.0 if levels else rng.lognormal(size=shape)
    keys, start = rng.permutation(size + 50) * 1.0, rng.integers(size, size=50)
    hidden = Exclusion(rng.permutation(size), start, start + rng.integers(size // 2 + 1, size=50))
    tree = Tree(cloud[:size], keys[:size])
    distances, rows = tree.nearest(cloud[size:], keys[size:], axes + 1, hidden)
    for q in range(50):
        exact = np.linalg.norm(cloud[:size] - cloud[size + q], axis=1)
        exact[(hidden.start[q] <= hidden.rank) & (hidden.rank < hidden.stop[q])] = np.inf
        best = np.lexsort((np.abs(keys[:size] - keys[size + q]), exact))[: axes + 1]
        best, found = best[np.isfinite(exact[best])], np.isfinite(distances[:, q])
        assert_array_equal(np.sort(rows[found, q]), np.sort(best))
        assert_allclose(distances[found, q], exact[best])


@pytest.mark.parametrize("kind", ["exact", "counts", "decimals"])
@pytest.mark.parametrize(("E", "tau", "horizon", "radius"), EMBEDDINGS)
def test_simplex_agrees_with_pyedm(E, tau, horizon, radius, kind):
    data = food_chain()
    x = data["X"]
    data["X"] = {"exact": x, "counts": (8 * x).round(), "decimals": x.round(2)}[kind]
    fit = hg.Simplex(y="X", time="time", E=E, tau=tau, horizon=horizon).fit(data)
    settings = {"E": E, "tau": -tau, "Tp": horizon, "exclusionRadius": radius}
    theirs = pyEDM.Simplex(data, "X", "X", **EVERY, **settings)
    both = beside(fit.cross_validate("loo", exclude=radius), theirs)
    assert_allclose(both["mean"], both["Predictions"], rtol=0, atol=1e-10)


@pytest.mark.parametrize(("theta", "noise"), [(0, 0.05), (2, 0.05), (9, 0)])
@pytest.mark.parametrize(("E", "tau", "horizon", "radius"), EMBEDDINGS)
def test_smap_agrees_with_pyedm(E, tau, horizon, radius, theta, noise):
    data = food_chain(noise)
    fit = hg.SMap(y="Z", time="time", E=E, tau=tau, horizon=horizon, theta=theta).fit(data)
    settings = {"E": E, "tau": -tau, "Tp": horizon, "exclusionRadius": radius, "theta": theta}
    theirs = pyEDM.SMap(data, "Z", "Z", **EVERY, **settings)
    both = beside(fit.cross_validate("loo", exclude=radius), theirs["predictions"])
    assert_allclose(both["mean"], both["Predictions"], rtol=0, atol=1e-8)
    slopes = fit.jacobian(held_out="loo", exclude=radius)
    ours = slopes.pivot(index="time", columns="lag", values="mean")
    expected = theirs["coefficients"].set_index("Time").loc[ours.index].iloc[:, 1:]
    assert_allclose(ours, expected, rtol=0 if noise else 1e-7, atol=1e-8)


@pytest.mark.parametrize("simulate", [hg.simulate.henon, hg.simulate.logistic])
def test_very_local_slopes_on_a_thin_attractor_keep_their_digits(simulate):
    data = simulate(400, seed=9)
    theirs = pyEDM.SMap(data, "x", "x", "1 400", "1 400", E=3, theta=12)["coefficients"]
    slopes = hg.SMap(y="x", time="time", E=3, theta=12).fit(data).jacobian()
    ours = slopes.pivot(index="time", columns="lag", values="mean")
    assert_allclose(ours, theirs.set_index("Time").loc[ours.index].iloc[:, 1:], 1e-8, atol=1e-8)


def test_fitted_values_and_the_jacobian_share_one_pass(monkeypatch):
    fit = hg.SMap(y="X", time="time", E=2, exclude=3).fit(food_chain())
    fitted, seen = fit.fitted(), fit.predict(food_chain())
    assert np.abs(fitted["mean"] - seen["mean"]).max() > 1e-3
    monkeypatch.delattr(Regressions, "fits")
    assert len(fit.jacobian()) == 2 * fitted["mean"].count()


def test_several_variables_are_scaled_and_slopes_come_back_in_their_units():
    data, names = food_chain(), ["X", "Y", "Z"]
    scaled = data.assign(**(data[names] / data[names].std()))
    theirs = pyEDM.SMap(scaled, names, "Y", **EVERY, theta=3, embedded=True)["coefficients"]
    slopes = hg.SMap(y="Y", x=names, time="time", E=1, theta=3).fit(data).jacobian()
    ours = slopes.pivot(index="time", columns="source", values="mean")
    expected = theirs.set_index("Time").loc[ours.index].iloc[:, 1:].to_numpy()
    assert_allclose(ours, expected * (data["Y"].std() / data[names].std()).to_numpy(), atol=1e-9)


def test_lags_that_repeat_each_other_still_predict():
    wave = pd.DataFrame({"t": range(80), "x": 5 + np.sin(0.7 * np.arange(80))})
    fitted = hg.SMap(y="x", time="t", E=5, theta=2).fit(wave).fitted().dropna()
    assert_allclose(fitted["mean"], fitted["observed"], atol=1e-8)


def test_choices_find_the_henon_map():
    data = hg.simulate.henon(300)
    for model in (hg.Simplex, hg.SMap):
        fit = model(y="x", time="time").fit(data)
        assert fit.params["E"] in (2, 3)
    assert fit.params["theta"] >= 8
    assert "nonlinear" in repr(fit)


def test_tuning_reports_the_leave_one_out_error_of_each_theta():
    data = hg.simulate.ricker(120)
    fit = hg.SMap(y="abundance", time="time", E=2, theta=[0, 2, 5]).fit(data)
    tried = fit.tuning("theta")
    for theta, rmse in zip(tried["value"], tried["rmse"], strict=True):
        held = hg.SMap(y="abundance", time="time", E=2, theta=theta).fit(data).cross_validate("loo")
        assert_allclose(rmse, hg.score(held).loc["model", "rmse"])
    assert tried["chosen"].idxmax() == tried["rmse"].idxmin()
    assert list(fit.tuning("E").query("chosen")["value"]) == [2]


def test_a_long_horizon_is_not_tuned_on_overlapping_rows():
    walk = pd.DataFrame({"t": range(300), "x": np.random.default_rng(1).normal(size=300).cumsum()})
    assert hg.SMap(y="x", time="t", horizon=40).fit(walk).summary()["exclude"].item() >= 39
    assert hg.SMap(y="x", time="t").fit(walk).summary()["exclude"].item() > 1
    assert (
        hg.SMap(y="x", time="time").fit(hg.simulate.logistic(99)).summary()["exclude"].item() == 0
    )


def test_long_series_are_split_into_jobs_without_a_trace():
    data = hg.simulate.ricker(12_000)
    for model in (hg.Simplex(y="abundance", time="time", E=2), hg.SMap(y="abundance", time="time")):
        fit = model.fit(data if isinstance(model, hg.Simplex) else data[:2500])
        with hg.parallel.using(cores=1):
            serial = fit.fitted()
        assert_allclose(fit.fitted()["mean"], serial["mean"], rtol=1e-12)
        assert hg.score(serial).loc["model", "r2"] > 0.9
