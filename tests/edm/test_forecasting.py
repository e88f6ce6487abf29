import numpy as np
import pandas as pd
import pytest
from edm.cases import NETWORK, SPECIES
from numpy.testing import assert_allclose

import hiergp as hg
from hiergp.base import overview


@pytest.mark.parametrize("lags", [{"E": 2, "tau": 3}, {"E": 2, "horizon": 3}])
def test_steps_within_the_horizon_are_direct_predictions(lags):
    fit = hg.GPEDM(y=SPECIES, time="time", **lags).fit(NETWORK[:100])
    ahead, direct = fit.forecast(5, seed=1).query("step <= 3"), fit.predict(NETWORK[100:103])
    assert_allclose(
        ahead[["time", "mean", "sd", "lower"]], direct[["time", "mean", "sd", "lower"]], 1e-5
    )


def test_drivers_steer_a_forecast_and_dates_go_on():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"date": pd.date_range("2001-01-31", periods=80, freq="ME"), "heat": rng.normal(size=80)}
    )
    data["y"] = 2 * data["heat"] + rng.normal(0, 0.1, 80)
    fit = hg.GPEDM(y="y", x={"y": [1], "heat": [0]}, time="date").fit(data[:75])
    ahead = fit.forecast(5, drivers=data[75:], seed=1)
    assert list(ahead["date"]) == list(data["date"][75:])
    assert_allclose(ahead["mean"], data["y"][75:], atol=0.4)
    assert_allclose(fit.forecast(2, drivers={"heat": 1}, seed=1)["mean"], 2, atol=0.2)
    with pytest.raises(hg.DataError, match="needs 'heat' at step 3"):
        fit.forecast(3, drivers={"heat": [0, 0]})


def test_a_gap_near_the_end_does_not_stop_a_forecast():
    data = hg.simulate.hastings_powell(100).drop(98)
    ahead = hg.GPEDM(y="X", time="time", E=3).fit(data).forecast(3, seed=1)
    assert list(ahead["time"] - data["time"].max()) == [1, 2, 3]
    assert np.isfinite(ahead["mean"]).all()


def test_a_group_without_history_does_not_block_the_others():
    data = pd.concat(
        [hg.simulate.ricker(40).assign(site="a"), hg.simulate.ricker(1).assign(site="b")]
    )
    fit = hg.GPEDM(y="abundance", time="time", group="site", E=2).fit(data)
    with pytest.warns(hg.FitWarning, match="no forecast for b"):
        assert list(fit.forecast(2, seed=1)["site"]) == ["a", "a"]
    assert not any("rho" in finding for finding in overview(fit).findings)


@pytest.mark.parametrize("dated", [False, True])
def test_variable_steps_are_iterated_at_the_usual_interval(dated):
    covered = []
    for seed in range(8):
        data = hg.simulate.ricker(104, noise=0.03, seed=seed)
        if dated:
            data["time"] = pd.date_range("2020-01-06", periods=104, freq="7D")
        visits = pd.concat([data[:99].sample(frac=0.85, random_state=seed), data[99:100]])
        fit = hg.GPEDM(y="abundance", time="time", E=1, variable_step=True).fit(visits)
        ahead, later = fit.forecast(4, paths=200, seed=1), data[100:].reset_index()
        assert list(ahead["time"]) == list(later["time"])
        covered.append(later["abundance"].between(ahead["lower"], ahead["upper"]))
    assert np.mean(covered, axis=0).min() > 0.7


def test_a_variable_step_forecast_starts_as_a_prediction_would():
    data = hg.simulate.theta_logistic(40).sample(frac=0.8, random_state=1)
    data["rain"] = np.cos(data["time"])
    lags = {"abundance": [1, 2], "rain": [0]}
    keys = {"time": "time", "group": "population"}
    fit = hg.GPEDM(y="abundance", x=lags, variable_step=True, **keys).fit(data)
    ahead = fit.forecast(2, drivers={"rain": 0.3}, seed=1).query("step == 1")
    assert_allclose(ahead["mean"], fit.predict(ahead[list(keys.values())].assign(rain=0.3))["mean"])
