import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from hiergp import DataError
from hiergp.data.table import keys_of, left_out, select, with_keys

COLUMNS = {"id": ["a", "b", "b"], "t": [1, 2, 3], "y": [0.5, None, 2.0]}
WANTED = {"labels": ["id"], "time": ["t"], "numbers": ["y"]}


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, dict])
def test_any_frame_gives_the_same_table(make):
    table = select(make({"other": [1, 2, 3], **COLUMNS}), **WANTED)
    pd.testing.assert_frame_equal(table.frame, pd.DataFrame(COLUMNS))


def test_keys_and_a_repeating_index_are_kept_and_nothing_is_shared():
    frame = pd.DataFrame(COLUMNS, index=[9, 9, 4]).astype({"id": "category", "t": "Int16"})
    table = select(frame, **WANTED)
    pd.testing.assert_frame_equal(table.frame, frame)
    frame.iloc[0, 2] = 99
    assert table.numbers("y")[0] == 0.5


def test_the_index_stands_in_for_columns():
    table = select(pd.DataFrame(COLUMNS).set_index(["id", "t"]), **WANTED)
    assert table.frame.groupby("id")["t"].sum().tolist() == [1, 5]
    dates = pd.date_range("2024-01-01", periods=3)
    dated = select(pd.DataFrame({"y": [1, 2, 3]}, dates), time=["when"], numbers=["y"])
    assert dated.frame["when"].tolist() == dates.tolist()


@pytest.mark.parametrize(
    "column",
    [
        ["0.5", "NA", " 2 "],
        ["0,5", "", "2"],
        [0.5, None, "2"],
        [Decimal("0.5"), pd.NA, 2],
        pd.Categorical([0.5, None, 2]),
        pd.array([0.5, None, 2], "Float64"),
        pd.array([0.5, None, 2], "double[pyarrow]"),
    ],
)
def test_numbers_in_any_holder(column):
    values = select(pd.DataFrame({"y": column}), numbers=["y"]).numbers("y")
    np.testing.assert_array_equal(values, [0.5, np.nan, 2])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": [1, np.inf, 2]}, "'y' has 'inf' in row q"),
        ({"t": [1, 2, -np.inf]}, "'t' has '-inf' in row r"),
        ({"y": ["1", "<5", "<5"]}, "'<5' in rows q and r"),
        ({"t": ["1", "2", "baseline"]}, "'baseline' in row r"),
        ({"y": pd.date_range("2024", periods=3)}, "plain numbers"),
        ({"y": [datetime.date(2024, 1, 1)] * 3}, "not a number"),
    ],
)
def test_bad_cells_are_named(change, message):
    with pytest.raises(DataError, match=message):
        select(pd.DataFrame(COLUMNS | change, index=list("pqr")), **WANTED)


def test_columns_that_are_absent_twice_there_or_optional():
    frame = pd.DataFrame(COLUMNS)
    with pytest.raises(DataError, match="Did you mean 'id'"):
        select(frame, labels=["ids"])
    with pytest.raises(DataError, match="all called 'y'"):
        select(frame[["y", "y"]], numbers=["y"])
    with pytest.raises(DataError, match="no column 'Y'"):
        select(frame, numbers=["y", "Y"])
    with pytest.raises(DataError, match="not ndarray"):
        select(np.ones((2, 2)), numbers=["y"])
    assert "z" not in select(frame, numbers=["y", "z"], optional=["z"])


def test_a_covariate_is_numbers_or_labels_but_a_typo_is_neither(tmp_path):
    ages = [str(age) for age in range(40, 60)]
    frame = pd.DataFrame({"age": ages, "sex": ["f", "NA"] * 10, "slip": [*ages[1:], "4o"]})
    frame.to_csv(tmp_path / "t.csv", index=False)
    table = select(tmp_path / "t.csv", either=["age", "sex"])
    assert table.frame["age"].sum() == 990
    assert table.frame["sex"].isna().sum() == 10
    with pytest.raises(DataError, match="'4o' in line 21"):
        select(tmp_path / "t.csv", either=["slip"])


def test_each_unused_row_is_counted_once():
    table = select(COLUMNS, **WANTED)
    reasons = {"first": np.array([True, False, False]), "second": np.array([True, True, True])}
    counted = left_out(table, reasons).to_numpy().tolist()
    assert counted == [["first", 1, "row 0"], ["second", 2, "rows 1 and 2"]]


def test_sparse_columns_and_arrow_durations_become_plain_ones():
    hours = pd.to_timedelta([1, 2, None], unit="h")
    frame = pd.DataFrame(COLUMNS | {"t": pd.array(hours, "duration[s][pyarrow]")})
    frame = frame.astype({"y": "Sparse[float]", "id": "Sparse[object]"})
    plain = pd.DataFrame(COLUMNS | {"t": hours.as_unit("s")})
    pd.testing.assert_frame_equal(select(frame, **WANTED).frame, plain)


def test_a_key_column_gives_way_to_a_result_column_and_nothing_is_lost():
    keys = pd.DataFrame({"mean": [1], "site": ["a"]})
    result = with_keys(keys, {"mean": [2], "sd": [3]})
    assert result.to_dict("list") == {"mean_": [1], "site": ["a"], "mean": [2], "sd": [3]}
    pd.testing.assert_frame_equal(keys_of(result, list(keys)).frame, keys)
    assert with_keys(result, {"mean": [4]}).to_numpy().tolist() == [[1, "a", 2, 3, 4]]
