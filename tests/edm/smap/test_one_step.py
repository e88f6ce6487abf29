"""Predictions and forecasts, also from noise-free, trending and long series."""

import numpy as np
import pandas as pd
import pytest
from edm.smap.cases import food_chain, henon, series
from numpy.testing import assert_allclose

import hiergp as hg
from hiergp.edm.smap import local_regression
from hiergp.edm.smap.local_regression import LocalRegressions


def test_fitted_values_and_the_jacobian_share_one_pass(monkeypatch):
    fit = hg.SMap(y="X", time="time", E=2, exclude=3).fit(food_chain())
    fitted, seen = fit.fitted(), fit.predict(food_chain())
    assert np.abs(fitted["mean"] - seen["mean"]).max() > 1e-3
    monkeypatch.delattr(LocalRegressions, "fits")
    assert len(fit.jacobian()) == 2 * fitted["mean"].count()


def test_long_series_are_split_into_jobs_without_a_trace():
    data = hg.simulate.ricker(12_000)
    for model in (hg.Simplex(y="abundance", time="time", E=2), hg.SMap(y="abundance", time="time")):
        fit = model.fit(data if isinstance(model, hg.Simplex) else data[:2500])
        with hg.parallel.using(cores=1):
            serial = fit.fitted()
        assert_allclose(fit.fitted()["mean"], serial["mean"], rtol=1e-12)
        assert hg.score(serial).loc["model", "r2"] > 0.9


@pytest.mark.parametrize("start", [0.01, 0.04, 0.07, 0.1])
def test_paths_that_leave_a_noise_free_attractor_do_not_explode(start):
    values = henon(start)
    fit = hg.SMap(y="x", time="t", E=3, theta=12).fit(series(values))
    assert fit.forecast(30, paths=200, seed=1)["sd"].max() < 2.5 * values.std()
    assert fit.skeleton(60).iloc[:, -1].abs().max() < 1.2 * np.abs(values).max()


@pytest.mark.parametrize("curve", [lambda t: 2.0 * t, lambda t: -(1.05**t)])
def test_a_trend_goes_on_past_the_range_of_the_data(curve):
    fit = hg.SMap(y="x", time="t").fit(series(curve(np.arange(40))))
    assert_allclose(fit.forecast(60, paths=10, seed=1)["mean"], curve(np.arange(40, 100)))


def test_one_tiny_group_does_not_stop_an_mdr_forecast():
    series = hg.simulate.hastings_powell(100)
    data = pd.concat([series.assign(site="a"), series[:1].assign(site="b")])
    fit = hg.MDRSMap(y="X", time="time", group="site", views=50, keep=5).fit(data)
    assert np.isfinite(fit.forecast(2, paths=20, seed=1)["mean"]).all()


def test_too_many_weights_are_refused_and_fewer_rows_are_not(monkeypatch):
    fit = hg.SMap(y="X", time="time", E=2, exclude=3).fit(food_chain())
    monkeypatch.setattr(local_regression, "MOST_WEIGHTS", 10_000)
    with pytest.raises(hg.DataError, match="a table of fewer rows"):
        fit.fitted()
    assert fit.predict(food_chain()[-20:])["mean"].notna().all()


@pytest.mark.parametrize("kind", [hg.SMap, hg.RegularisedSMap])
def test_a_slope_that_rests_on_one_outbreak_does_not_compound(kind):
    counts = np.append(np.random.default_rng(0).gamma(1, 0.1, 26), [2, 16])
    ahead = kind(y="x", time="t", E=1).fit(series(counts)).forecast(5, paths=200, seed=1)
    assert ahead["mean"].between(0, 3 * 16).all()


def test_no_prediction_of_counts_is_negative_where_the_plane_is():
    fit = hg.SMap(y="x", time="t", E=1, theta=0).fit(series([*np.tile([1, 3, 0, 4], 5), 0, 8]))
    assert fit.predict({"t": [22]})["mean"].item() == 0  # the plane is below zero there
    assert fit.forecast(3, seed=1)["mean"].min() >= 0


def test_simplex_intervals_follow_a_random_walk_beyond_its_range():
    walks = np.random.default_rng(0).normal(size=(60, 50)).cumsum(axis=1)
    model = hg.Simplex(y="x", time="t")
    ends = pd.concat(model.fit(series(x[:40])).forecast(10, paths=100, seed=1)[-1:] for x in walks)
    assert np.mean((ends["lower"] < walks[:, -1]) & (walks[:, -1] < ends["upper"])) >= 0.9
