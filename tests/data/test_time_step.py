"""Dates that wander about a plan are read as that plan."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import hiergp as hg
from hiergp.data.panel import PanelIndex
from hiergp.data.table import select

COUNT = 60
PLANS = {
    "weekly": (pd.date_range("2012-04-02", periods=COUNT, freq="7D"), 3, "7 days"),
    "fortnightly": (pd.date_range("2012-04-02", periods=COUNT, freq="14D"), 5, "14 days"),
    "twice monthly": (pd.date_range("2012-04-01", periods=COUNT, freq="SMS"), 5, "half a month"),
    "monthly": (pd.date_range("2012-04-01", periods=COUNT, freq="MS"), 6, "1 month"),
    "quarterly": (pd.date_range("2012-02-01", periods=COUNT, freq="3MS"), 12, "3 months"),
    "regular": (pd.date_range("2012-04-01", periods=COUNT, freq="10D"), 3, "10 days"),
}


def wandering(name, seed=0):
    dates, most, _ = PLANS[name]
    late = np.random.default_rng(seed).integers(-most, most + 1, COUNT)
    return pd.DataFrame({"t": dates + pd.to_timedelta(late, "D"), "x": np.arange(COUNT * 1.0)})


def step_of(table):
    return PanelIndex.of(select(table, time=["t"]), ("t",), ()).time_step


def assert_lags_follow_the_plan(table, **group):
    earlier = table["x"] - 1
    lagged = hg.lags(table, "x", time="t", **group)
    assert_array_equal(lagged["x_1"], earlier.where(earlier.isin(table["x"])))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", PLANS)
def test_the_plan_is_found_and_a_missed_visit_is_a_gap(name, seed):
    table = wandering(name, seed).drop([11, 30, 31])
    assert_lags_follow_the_plan(table)
    assert str(step_of(table)) == PLANS[name][2]
    assert f"a {name} plan" in step_of(table).description


def test_each_visit_may_be_timed_from_the_last():
    days = np.cumsum(np.random.default_rng(0).integers(5, 10, COUNT))
    for time in (days, pd.Timestamp("2020-01-01") + pd.to_timedelta(days, "D")):
        table = pd.DataFrame({"t": time, "x": np.arange(COUNT * 1.0)}).drop(20)
        assert_lags_follow_the_plan(table)
        assert step_of(table).size == 7


def test_sites_may_have_different_weekdays():
    sites = [wandering("weekly", seed) for seed in range(2)]
    sites[1] = sites[1].assign(t=sites[1]["t"] + pd.Timedelta(days=3), x=sites[1]["x"] + 100)
    table = pd.concat(sites, keys=["a", "b"]).reset_index(names=["site", "row"])
    assert_lags_follow_the_plan(table, group="site")


@pytest.mark.parametrize("name", ["weekly", "twice monthly"])
def test_later_rows_and_forecasts_continue_the_plan(name):
    table = wandering(name).assign(x=hg.simulate.logistic(COUNT)["x"])
    numbered = table.assign(t=range(COUNT))
    fit, plain = (hg.Simplex(y="x", time="t", E=2).fit(rows[:50]) for rows in (table, numbered))
    assert_array_equal(fit.predict(table[50:])["mean"], plain.predict(numbered[50:])["mean"])
    late = fit.forecast(10)["t"].to_numpy() - PLANS[name][0][50:]
    assert np.abs(late.days).max() <= PLANS[name][1] + 2


def test_a_refusal_names_the_step_that_most_gaps_have():
    table = wandering("weekly").assign(
        t=lambda rows: rows["t"].where(rows.index % 3 == 0, PLANS["weekly"][0])
    )
    table.loc[COUNT] = [table["t"][31] + pd.Timedelta(days=1), 0.5]
    with pytest.raises(hg.DataError, match=r"mostly advance by 7 days, but .*60"):
        hg.lags(table, "x", time="t")


def test_dates_with_no_plan_are_refused():
    for seed in range(10):
        days = np.cumsum(np.random.default_rng(seed).integers(3, 40, 30))
        table = pd.DataFrame({"t": pd.to_datetime(days, unit="D"), "x": 1.0})
        with pytest.raises(hg.DataError, match="variable_step"):
            hg.lags(table, "x", time="t")


def test_few_irregular_dates_are_seldom_taken_for_a_plan():
    refused = 0
    for gaps in np.random.default_rng(0).gamma(4, 4, (30, 20)).round() + 1:
        try:
            hg.lags({"t": pd.to_datetime(gaps.cumsum(), unit="D"), "x": gaps}, "x", time="t")
        except hg.DataError:
            refused += 1
    assert refused >= 27


def test_monthly_visits_that_drift_across_the_end_of_a_month_leave_no_gap():
    days = np.cumsum([0, 33, 31, 34, 32, 30, 34, 33, 32, 34, 29, 33, 31, 34])
    table = pd.DataFrame({"t": pd.Timestamp("2020-01-15") + pd.to_timedelta(days, "D")})
    assert_lags_follow_the_plan(table.assign(x=np.arange(14.0)))


def test_visits_on_any_day_of_their_month_are_monthly():
    months = pd.date_range("2012-01-01", periods=COUNT, freq="MS")
    for days in np.random.default_rng(0).integers(0, 28, (10, COUNT)):
        table = pd.DataFrame({"t": months + pd.to_timedelta(days, "D"), "x": np.arange(COUNT)})
        assert_lags_follow_the_plan(table.drop([7, 30, 44]))


@pytest.mark.parametrize("frequency", ["MS", "QE", "YS"])
def test_variable_steps_on_a_calendar_can_be_forecast(frequency):
    dates = pd.date_range("1950-01-01", periods=42, freq=frequency)
    table = hg.simulate.ricker(40).assign(time=dates[:40]).drop([5, 17, 18])
    fit = hg.GPEDM(y="abundance", time="time", E=1, variable_step=True).fit(table)
    forecast = fit.forecast(2)
    assert forecast["time"].tolist() == dates[40:].tolist()
    assert forecast["mean"].notna().all()


def test_a_few_clock_times_may_be_late():
    table = pd.DataFrame({"t": np.arange(COUNT) / 2, "x": np.arange(COUNT * 1.0)})
    table.loc[[20, 40], "t"] += 0.13
    assert_lags_follow_the_plan(table)
    assert "wander" in step_of(table).description
    table.loc[30, "t"] -= 0.55
    with pytest.raises(hg.DataError, match="rows 29 and 30 share a step"):
        hg.lags(table, "x", time="t")
