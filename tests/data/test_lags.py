"""Lags follow the time column: never the row order, never across a gap or a group."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import hiergp as hg
from hiergp.data.lags import Lag, states_at, training_set
from hiergp.edm.model import Embedding

COUNT = 30
MONTHS = pd.date_range("2001-01-01", periods=COUNT, freq="MS")
JITTER = pd.to_timedelta(np.random.default_rng(0).integers(2, 25, COUNT), unit="D")
TIMES = {
    "integers": np.arange(COUNT),
    "every fifth": np.arange(COUNT) * 5 - 20,
    "tenths": np.arange(COUNT) * 0.1,
    "decimal years": np.round(2001 + np.arange(COUNT) / 12, 2),
    "days": pd.date_range("2004-02-15", periods=COUNT),
    "days as text": pd.date_range("2004-02-15", periods=COUNT).strftime("%Y-%m-%d"),
    "days over a clock change": pd.date_range("2021-03-15", periods=COUNT, tz="Europe/Zurich"),
    "hours": pd.date_range("2021-03-27 12:00", periods=COUNT, freq="h", tz="Europe/Zurich"),
    "seconds": pd.date_range("2021-03-27", periods=COUNT, freq="s"),
    "weeks": pd.date_range("2004-02-15", periods=COUNT, freq="W"),
    "four weeks": pd.date_range("2004-02-15", periods=COUNT, freq="28D"),
    "half months": pd.date_range("2004-01-01", periods=COUNT, freq="SMS"),
    "months": MONTHS,
    "month ends": MONTHS + pd.offsets.MonthEnd(),
    "any day of the month": MONTHS + JITTER,
    "either end of the month": MONTHS + pd.to_timedelta([30, *[0, 25, 9] * 9, 4, 1], unit="D"),
    "periods": MONTHS.to_period("M"),
    "quarters": pd.date_range("2001-03-31", periods=COUNT, freq="QE"),
    "years": pd.date_range("1980-01-01", periods=COUNT, freq="YS"),
    "any day of July": pd.date_range("1980-07-01", periods=COUNT, freq="12MS") + JITTER,
    "durations": pd.to_timedelta(np.arange(COUNT) * 6, unit="h"),
}


def counting(time):
    return pd.DataFrame({"t": time, "x": np.arange(len(time), dtype=float)})


@pytest.mark.parametrize("kind", TIMES)
def test_an_absent_time_is_a_gap_whatever_the_row_order(kind):
    table = counting(TIMES[kind]).drop([7, 15, 16]).sample(frac=1, random_state=0)
    lagged = hg.lags(table, "x", time="t", E=2)
    assert lagged.index.equals(table.index)
    for lag in (1, 2):
        earlier = table["x"] - lag
        assert_array_equal(lagged[f"x_{lag}"], earlier.where(earlier.isin(table["x"])))


@pytest.mark.parametrize(
    "kind", ["every fifth", "days", "hours", "weeks", "months", "month ends", "quarters", "years"]
)
def test_future_times_continue_the_calendar(kind):
    table = counting(TIMES[kind])
    future = hg.lags(table[:-5], "x", time="t", forecast=5)
    assert list(future["t"]) == list(table["t"])


def test_year_and_month_step_across_new_year():
    table = counting(MONTHS).assign(year=MONTHS.year, month=MONTHS.month)[:24]
    lagged = hg.lags(table, "x", time=["year", "month"], forecast=True)
    assert_array_equal(lagged["x_1"][1:], np.arange(24))
    assert list(lagged.iloc[-1][["year", "month"]]) == [2003, 1]


@given(st.sets(st.tuples(st.sampled_from("abc"), st.integers(0, 11))), st.integers(1, 3))
def test_lags_are_those_of_a_lookup_by_group_and_time(cells, tau):
    cells = list(cells | {("z", t) for t in range(40)})
    table = pd.DataFrame(cells, columns=["site", "t"]).assign(x=np.arange(len(cells)) + 0.5)
    lagged = hg.lags(table, "x", time="t", group="site", E=2, tau=tau)
    values = dict(zip(cells, table["x"], strict=True))
    for lag in (tau, 2 * tau):
        expected = [values.get((site, t - lag), np.nan) for site, t in cells]
        assert_array_equal(lagged[f"x_{lag}"], expected)


def test_sites_may_be_visited_on_different_days():
    weeks = TIMES["weeks"]
    table = pd.concat([counting(weeks), counting(weeks + pd.Timedelta(days=3))], keys=["a", "b"])
    lagged = hg.lags(table.reset_index(names=["site", "row"]), "x", time="t", group="site")
    assert_array_equal(lagged["x_1"], np.tile([np.nan, *range(COUNT - 1)], 2))


def test_variable_steps_count_visits():
    lagged = hg.lags(counting([0, 1, 2, 3, 6, 8]), "x", time="t", E=2, variable_step=True)
    assert list(lagged.iloc[-1][["x_1", "x_2", "Tdiff_1", "Tdiff_2"]]) == [4, 3, 2, 3]


def test_a_context_lag_may_be_absent():
    panel = Embedding(y="x", time="t")._training_data(counting(range(4))).panel
    found = training_set(panel, "x", [Lag("x", 1), Lag("x", 2, "context")])
    assert list(found.complete) == [False, True, True, True]
    assert_array_equal(found.values[:, 1], [np.inf, np.inf, 0, 1])


def test_leads_stop_at_the_end():
    panel = Embedding(y="x", time="t")._training_data(counting(range(4))).panel
    ahead = states_at(panel, [Lag("x", -2)], panel.group, panel.step)
    assert_array_equal(ahead.values[:, 0], [2, 3, np.nan, np.nan])


@pytest.mark.parametrize(
    ("time", "message"),
    [
        ([*range(20), 5], r"'t' is repeated \(rows 5 and 20\).*group"),
        ([*range(20), 5.5], r"'t' mostly advance by 1, but not in rows? .*20"),
        ([*MONTHS[:20], MONTHS[5]], "repeated"),
        ([1, *[np.nan] * 20], "gives a time for 1 of 21 rows"),
    ],
)
def test_bad_times_are_named(time, message):
    with pytest.raises(hg.DataError, match=message):
        hg.lags(counting(time), "x", time="t")


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (counting(range(5)).assign(c=range(5)), "Only 3 of 5 rows.*at least 6"),
        (counting(range(20)).assign(c=2.5), "'c' is constant: it is 2.5"),
        (counting(range(20)).assign(c=np.nan), "'c|c_1"),
        (counting(range(20)).assign(c=[np.inf, *range(19)]), "'c'"),
    ],
)
def test_unusable_columns_are_named(table, message):
    with pytest.raises(hg.DataError, match=message):
        hg.SMap(y="x", x=["x", "c"], time="t", E=2).fit(table)


def test_row_order_is_never_taken_for_time():
    with pytest.raises(hg.SettingError, match="time="):
        hg.lags(counting(range(9)), "x")
