import numpy as np
import pandas as pd
import pytest

from hiergp import DataError
from hiergp.data.table import select
from hiergp.data.time_axis import TimeAxis

DAYS = pd.date_range("2024-03-30", periods=3)


def axis_of(**columns):
    table = select(pd.DataFrame(columns), time=list(columns))
    return TimeAxis.of(table, tuple(columns)), table


@pytest.mark.parametrize(
    "column",
    [
        np.array([200, 201, 202], "int16"),
        [0.5, 1.5, 2.5],
        DAYS,
        DAYS.tz_localize("Europe/Zurich"),
        DAYS.to_period("D"),
        pd.to_timedelta([1, 2, 3], unit="D"),
        pd.array(DAYS, "timestamp[us][pyarrow]"),
    ],
)
def test_times_go_to_numbers_and_back(column):
    axis, table = axis_of(t=column)
    values = axis.values(table)
    np.testing.assert_allclose(np.diff(values), 1)
    pd.testing.assert_frame_equal(axis.keys(values), table.frame)


@pytest.mark.parametrize("column", [DAYS.date, DAYS.strftime("%d/%m/%Y"), DAYS.strftime("%Y%m%d")])
def test_dates_held_as_text_or_objects_stay_so_in_the_table(column):
    axis, table = axis_of(t=column)
    assert table.frame["t"].tolist() == list(column)
    assert axis.keys(axis.values(table))["t"].tolist() == DAYS.tolist()


def test_ambiguous_text_is_refused_unless_the_fit_has_shown_the_order():
    with pytest.raises(DataError, match=r"row 0.*could be"):
        axis_of(t=["01/02/2024", "02/02/2024"])
    axis, _ = axis_of(t=["01/31/2024"])
    assert axis.keys(axis.values(axis.table("02/01/2024")))["t"][0] == pd.Timestamp("2024-02-01")


def test_hourly_times_stay_even_when_the_clocks_change():
    hours = pd.date_range("2024-10-27", periods=6, freq="h", tz="Europe/Zurich")
    axis, table = axis_of(t=hours)
    values = axis.values(table)
    np.testing.assert_allclose(np.diff(values), 1 / 24)
    assert axis.keys(values)["t"].tolist() == hours.tolist()
    assert axis.values(axis.table("2024-10-27 00:00"))[0] == values[0]


@pytest.mark.parametrize(
    ("columns", "date"),
    [
        ({"year": [2021], "month": [4]}, "2021-04-01"),
        ({"year": [2021], "quarter": [2]}, "2021-04-01"),
        ({"year": [2020], "week": [53]}, "2020-12-28"),
        ({"year": [2020], "week": [1]}, "2019-12-30"),
        ({"year": [2020], "doy": [366]}, "2020-12-31"),
        ({"year": [2021], "month": [4], "day": [9]}, "2021-04-09"),
    ],
)
def test_several_columns_make_a_date(columns, date):
    axis, table = axis_of(**columns)
    values = axis.values(table)
    assert axis.plotted(values)[0] == np.datetime64(date)
    assert axis.keys(values).to_dict("list") == columns
    assert axis.values(axis.table(date)) == values


def test_months_and_quarters_by_name():
    for columns in ({"month": ["April", "sept.", None]}, {"quarter": ["Q2", "3", "NA"]}):
        axis, table = axis_of(year=[2021] * 3, **columns)
        values = axis.values(table)
        assert axis.plotted(values[:1])[0] == np.datetime64("2021-04-01")
        assert np.isnan(values).tolist() == [False, False, True]


@pytest.mark.parametrize(
    "columns",
    [
        {"month": [4], "year": [2021]},
        {"year": [2021], "month": [2], "day": [30]},
        {"year": [2021], "doy": [366]},
        {"year": [2021], "week": [53]},
    ],
)
def test_impossible_dates_are_refused(columns):
    axis, table = axis_of(**columns)
    with pytest.raises(DataError, match="row 0"):
        axis.values(table)


def test_numbers_and_dates_are_not_mixed():
    for fitted, asked in (([1, 2], "2024-01-01"), (DAYS, 5)):
        axis, _ = axis_of(t=fitted)
        with pytest.raises(DataError, match="in the fit"):
            axis.values(axis.table(asked))
