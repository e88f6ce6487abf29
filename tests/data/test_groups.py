import pandas as pd
import pytest

from hiergp import DataError, FitWarning
from hiergp.data.groups import MISSING, Groups
from hiergp.data.table import Table


def table(**columns):
    return Table(pd.DataFrame(columns))


@pytest.mark.parametrize(
    "ids",
    [
        ["007", "7", "10", "NA"],
        ["dose_0.0", "dose_0.25", "dose_0.3", "dose_2 mg", "dose_10"],
        ["m2", "m10", "n1"],
        [2, 10, 11],
        pd.Categorical(["low", "high"], ["low", "high", "unused"]),
        [1, "a"],
        [False, True],
        pd.to_datetime(["2024-01-01", "2024-02-01"]),
    ],
)
def test_groups_are_in_natural_order_whatever_the_order_of_rows(ids):
    rows = table(id=ids[::-1])
    groups = Groups.of(rows, ("id",))
    assert groups.labels["id"].tolist() == list(ids)
    pd.testing.assert_frame_equal(groups.keys(groups.codes(rows)), rows.frame)


def test_several_columns_missing_labels_and_new_groups():
    groups = Groups.of(table(site=["b", "a", None], plot=[1, 1, 1]), ("site", "plot"))
    wider, codes = groups.extended(table(site=["b", "c", None, "a"], plot=[1, 2, 1, None]))
    assert wider.names == ["a, 1", "b, 1", "c, 2"]
    assert codes.tolist() == [1, 2, MISSING, MISSING]
    assert groups.code(("b", 1)) == groups.code("b, 1") == 1


def test_ids_from_a_file_find_those_from_a_frame():
    numbers, text = table(id=[7, 8]), table(id=["8", "7", "x", None])
    assert Groups.of(numbers, ("id",)).codes(text).tolist() == [1, 0, MISSING, MISSING]
    assert Groups.of(text, ("id",)).codes(numbers).tolist() == [0, 1]
    to_mask = Groups.of(table(id=[False, True]), ("id",))
    assert to_mask.codes(table(id=["TRUE", "False"])).tolist() == [1, 0]
    dates = Groups.of(table(id=pd.to_datetime(["2024-01-01"])), ("id",))
    assert dates.codes(table(id=["2024-01-01"])).tolist() == [0]


def test_ids_that_only_text_tells_apart_are_never_merged():
    groups = Groups.of(table(id=["1.1", "1.10", "2"]), ("id",))
    with pytest.raises(DataError, match="different IDs"):
        groups.codes(table(id=[1.1]))
    assert groups.code(2) == 2
    with pytest.raises(DataError, match=r"Use 1\.1, 1\.10 or 2"):
        groups.code("3")


def test_large_whole_ids_keep_every_digit():
    groups = Groups.of(table(id=[2**60, 2**60 + 1]), ("id",))
    assert groups.codes(table(id=[str(2**60 + 1), "x"])).tolist() == [1, MISSING]


@pytest.mark.parametrize("twin", ["north", "North.", "Ｎorth"])
def test_labels_that_look_alike_stay_apart_and_are_named(twin):
    with pytest.warns(FitWarning, match=f"'site' has 'North' and '{twin}'"):
        assert len(Groups.of(table(site=["North", twin, "South", "North"]), ("site",))) == 3
