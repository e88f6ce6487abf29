import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm
from support import shared

import hiergp as hg
from hiergp.edm.results import step_model_of


def test_forward_validation_never_sees_the_future():
    data, model = hg.simulate.ricker(60), hg.GPEDM(y="abundance", time="time")
    corrupted = data.assign(abundance=data["abundance"].mask(data.index >= 52, -100.0 * data.index))
    clean, other = (
        model.fit(table).cross_validate()[["mean", "sd"]] for table in (data, corrupted)
    )
    assert clean["mean"].count() == 20
    assert_allclose(clean[:53], other[:53])


def test_white_noise_gets_no_skill():
    r2 = []
    for seed in range(20):
        data = pd.DataFrame({"time": range(30), "y": np.random.default_rng(seed).normal(size=30)})
        r2.append(
            hg.score(hg.GPEDM(y="y", time="time", E=5).fit(data).cross_validate())["r2"]["model"]
        )
    assert np.mean(np.array(r2) > 0.2) <= 0.05


@pytest.mark.parametrize("drift", [None, 0.05], ids=["random walk", "exponential growth"])
def test_forecasts_of_drifting_series_cover(drift):
    covered = []
    for seed in range(40):
        walk = np.random.default_rng(seed).normal(drift or 0, 0.05, 60).cumsum()
        y = 100 * np.exp(walk) if drift else walk
        fit = hg.GPEDM(y="y", time="time", E=1).fit({"time": range(50), "y": y[:50]})
        ahead = fit.forecast(10, paths=200, seed=seed)
        covered.append((ahead["lower"] <= y[50:]) & (y[50:] <= ahead["upper"]))
    assert np.mean(covered, axis=0)[0] >= 0.9
    assert np.mean(covered) > 0.85


def test_defaults_find_the_growth_rate_and_the_dimension():
    ricker = hg.GPEDM(y="abundance", time="time").fit(hg.simulate.ricker(150))
    assert step_model_of(ricker).features.names == ["abundance_1"]
    assert "log growth rate (chosen automatically)" in repr(ricker)
    henon = hg.GPEDM(y="x", time="time").fit(hg.simulate.henon(200))
    assert step_model_of(henon).features.names == ["x_1", "x_2"]


@pytest.mark.parametrize("noise", [0, "auto"])
def test_a_season_helps_and_with_exact_lags_brings_a_linear_blend(noise):
    rng, months = np.random.default_rng(1), np.arange(300)
    data = pd.DataFrame({"year": 1990 + months // 12, "month": 1 + months % 12})
    data["y"] = np.sin(months * np.pi / 6) + rng.normal(0, 0.5, 300)
    fits = [
        hg.GPEDM(y="y", time=["year", "month"], observation_noise=noise, **k).fit(data[:220])
        for k in ({"season": 12}, {"E": 2})
    ]
    seasonal, plain = (hg.score(fit.predict(data[220:])).loc["model"] for fit in fits)
    assert noise == "auto" or step_model_of(fits[0]).blend == 0.5
    assert seasonal["r2"] > plain["r2"] + (0.1 if noise == 0 else 0.02)
    assert 0.88 < seasonal["coverage"] <= 1
    peak = fits[0].conditional("season").set_index("season")["mean"].idxmax()
    assert 2.5 < peak < 5.5  # April


EXACT = {"y": "y", "time": "time", "observation_noise": 0}


@pytest.mark.parametrize(("groups", "times", "series"), [(1, 40, 25), (20, 5, 4)])
def test_with_exact_lags_intervals_hold_random_walks(groups, times, series):
    held = []
    for seed in range(series):
        rng = np.random.default_rng(seed)
        logs = rng.normal(0, 0.2, (groups, times)).cumsum(axis=1) + rng.normal(0, 2, (groups, 1))
        site, time = np.indices(logs.shape).reshape(2, -1)
        table = {"site": site, "time": time, "y": np.exp(logs).ravel()}
        ahead = hg.GPEDM(**EXACT, group="site").fit(table).forecast(10, paths=200, seed=seed)
        bounds = np.log(ahead.query("step == 10")[["lower", "upper"]].to_numpy())
        held.append(np.diff(norm.cdf(bounds, logs[:, -1:], 0.2 * np.sqrt(10))))
    assert np.mean(held) > 0.9


@pytest.mark.parametrize("series", [9950, 9518])
def test_with_exact_lags_real_counts_get_plausible_forecasts(series):
    counts = pd.read_csv(shared("data/gpdd.csv")).query("series == @series")["abundance"]
    for y in (counts[:28], counts):
        ahead = (
            hg.GPEDM(**EXACT).fit({"time": range(len(y)), "y": y.to_numpy()}).forecast(5, seed=0)
        )
        assert ahead["mean"].max() < 10 * y.max()
        assert (ahead["lower"] > 0).all()


@pytest.mark.parametrize(("sizes", "local"), [([1, 1, 1], False), ([1, 30, 1000], True)])
def test_the_scaling_is_local_where_sites_differ_in_size(sizes, local):
    sites = [hg.simulate.ricker(30, seed=k).assign(site=k) for k in range(3)]
    data = pd.concat(
        x.assign(y=size * x["abundance"]) for x, size in zip(sites, sizes, strict=True)
    )
    assert step_model_of(hg.GPEDM(**EXACT, group="site").fit(data)).is_local == local


def test_a_smooth_series_gets_spaced_lags():
    time = np.arange(230)
    y = np.sin(time / 5) + np.cos(time / 5) ** 2
    fit = hg.GPEDM(**EXACT).fit({"time": time[:200], "y": y[:200]})
    assert step_model_of(fit).lags[-1].lag > 10
    assert_allclose(fit.forecast(30, paths=100, seed=0)["median"], y[200:], atol=0.1)


@pytest.mark.filterwarnings("error")
def test_a_search_in_single_precision_copes_with_many_nearly_linear_predictors():
    table = hg.simulate.ricker_network(20, 800, seed=7)
    model = hg.GPEDM(y="x1", x=list(table.columns[1:]), time="time", E=1, observation_noise=0)
    assert model.fit(table).convergence()["converged"].all()
