import numpy as np
import pandas as pd
import pytest
from edm.cases import NETWORK, SPECIES
from numpy.testing import assert_allclose

import hiergp as hg
from hiergp.base import overview


@pytest.mark.parametrize("lags", [{"E": 2, "tau": 3}, {"E": 2, "horizon": 3}])
def test_steps_within_the_horizon_are_direct_predictions(lags):
    fit = hg.GPEDM(y=SPECIES, time="time", observation_noise=0, **lags).fit(NETWORK[:100])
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
    fit = hg.GPEDM(y="abundance", time="time", group="site", E=2, observation_noise=0).fit(data)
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


def staggered_sites():
    """Sites a, b and c, which end at times 39, 36 and 30."""
    ends = {"a": 39, "b": 36, "c": 30}
    sites = [
        hg.simulate.ricker(40, seed=end).assign(site=site, time=range(40))[: end + 1]
        for site, end in ends.items()
    ]
    data = pd.concat(sites, ignore_index=True)
    return data.assign(rain=np.cos(data["time"]))


SITE_KEYS = {"y": "abundance", "time": "time", "group": "site"}


def test_until_takes_every_group_to_one_time():
    fit = hg.GPEDM(**SITE_KEYS, E=1).fit(staggered_sites())
    ahead = fit.forecast(until=41, seed=1)
    times = ahead.groupby("site")["time"].agg(list).to_dict()
    assert times == {"a": [40, 41], "b": [*range(37, 42)], "c": [*range(31, 42)]}
    by_steps = ahead.merge(fit.forecast(3, seed=2), on=["site", "time", "step"])
    assert ((by_steps["mean_x"] - by_steps["mean_y"]).abs() < 0.25 * by_steps["sd_x"]).all()
    with pytest.warns(hg.FitWarning, match="no forecast for a, whose data already reach"):
        assert set(fit.forecast(until=38)["site"]) == {"b", "c"}
    with pytest.raises(hg.SettingError, match="which reach 30"):
        fit.forecast(until=30)
    for wrong in [{}, {"steps": 2, "until": 41}, {"until": "soon"}, {"until": [41, 42]}]:
        with pytest.raises(hg.SettingError, match="until"):
            fit.forecast(**wrong)


def test_until_needs_no_drivers_past_that_time():
    fit = hg.SMap(**SITE_KEYS, x={"abundance": [1], "rain": [0]}, theta=2).fit(staggered_sites())
    rain = pd.DataFrame({"time": range(31, 42), "rain": np.cos(range(31, 42))})
    assert np.isfinite(fit.forecast(until=41, drivers=rain, paths=20)["mean"]).all()
    with pytest.raises(hg.DataError, match="as a table"):
        fit.forecast(until=41, drivers={"rain": [0.0] * 11})


@pytest.mark.parametrize("until", [(2004, 7), "2004-07", pd.Timestamp("2004-07-20")])
def test_until_reads_calendar_times(until):
    data = hg.simulate.ricker(40).assign(
        year=2001 + np.arange(40) // 12, month=np.arange(40) % 12 + 1
    )
    fit = hg.Simplex(y="abundance", time=["year", "month"], E=1).fit(data)
    assert list(fit.forecast(until=until, paths=10)["month"]) == [5, 6, 7]


@pytest.mark.parametrize(
    "model",
    [
        hg.GPEDM(**SITE_KEYS, E=1),
        hg.Simplex(**SITE_KEYS, E=1),
        hg.SMap(**SITE_KEYS, E=1, theta=3),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_forecast_summarises_the_draws(model):
    fit = model.fit(staggered_sites())
    draws, ahead = fit.draws(until=40, seed=1), fit.forecast(until=40, seed=1)
    assert list(draws.columns) == ["draw", "site", "time", "step", "value"]
    assert draws.equals(fit.draws(until=40, seed=1))
    both = draws.merge(ahead, on=["site", "time", "step"])
    assert len(both) == len(draws) == 1000 * len(ahead)
    each = both.assign(
        z=(both["value"] - both["mean"]) / both["sd"],
        inside=both["value"].between(both["lower"], both["upper"]),
    ).groupby(["site", "step"])
    assert each["z"].mean().abs().max() < 0.15
    assert each["inside"].mean().between(0.92, 0.985).all()


def test_each_draw_follows_the_dynamics_of_its_own_community():
    fit = hg.GPEDM(y=SPECIES, time="time", E=1).fit(NETWORK)
    draws = fit.draws(12, count=3, seed=1).query("draw == 2")
    future = draws.pivot(index="time", columns="target", values="value").reset_index()
    predicted = fit.predict(future)
    assert predicted["observed"].between(predicted["lower"], predicted["upper"]).mean() > 0.8


@pytest.mark.parametrize("frequency", ["MS", "QE", "YS"])
def test_variable_steps_go_on_by_the_calendar(frequency):
    dates = pd.date_range("1950-01-01", periods=43, freq=frequency)
    data = hg.simulate.ricker(40).assign(time=dates[:40]).drop([5, 11, 12, 30])
    fit = hg.GPEDM(y="abundance", time="time", E=1, variable_step=True).fit(data)
    ahead = fit.forecast(3, paths=20)
    assert list(ahead["time"]) == list(dates[40:])
    assert np.isfinite(ahead["mean"]).all()


def test_future_rows_that_cannot_be_predicted_point_to_forecast():
    data = hg.simulate.ricker(45)
    fit = hg.SMap(y="abundance", time="time", E=1, theta=2).fit(data[:40])
    with pytest.warns(hg.FitWarning, match="4 rows .* --forecast"):
        fit.predict(data[40:].assign(abundance=np.nan))


def test_simulations_past_the_limits_are_refused():
    fit = hg.Simplex(y="abundance", time="time", E=1).fit(hg.simulate.ricker(40))
    for ask in [
        lambda: fit.skeleton(10**7),
        lambda: fit.forecast(10**30),
        lambda: fit.forecast(until=1e300),
        lambda: fit.forecast(5, paths=10**9),
        lambda: fit.draws(5, count=10**9),
    ]:
        with pytest.raises((hg.DataError, hg.SettingError), match="the limit is"):
            ask()
