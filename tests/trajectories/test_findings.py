import numpy as np
import pandas as pd
import pytest
from trajectories.cohorts import fit_mice, mice

from hiergp.base import overview
from hiergp.trajectories.formatting import format_estimate, format_number


@pytest.mark.parametrize(
    ("floor", "words"),
    [(0, "two groups: in 3 of 8 individuals the v falls"), (20, "falls to zero in 3 of 8")],
)
def test_cures_are_told_from_the_unaffected(floor, words):
    table = mice(0.09, 0.09)
    cured = table["mouse"].isin(["drug0", "drug1", "drug2"])
    sizes = table["v"] * np.exp(-0.2 * table["day"] * cured)
    drug, control = overview(fit_mice(table.assign(v=sizes * (sizes > floor)))).findings[-2:]
    assert words in drug
    assert "the other 5 it rises" in drug
    assert "typical v rises" in control


def test_many_arms_are_all_in_a_table_and_a_guessed_control_is_named():
    table = mice(0.1, 0.02)
    found = overview(fit_mice(table.assign(arm="X" + table["mouse"].str[-1])))
    assert found.details["arm"].tolist() == [f"X{number}" for number in range(8)]
    assert "compared with X0 unless" in " ".join(found.findings)


def test_numbers_are_rounded_as_people_write_them():
    numbers = [1973.2, 99.96, 52.149, 0.000052, -0.0, 1.5, np.inf]
    expected = ["1,970", "100", "52.1", "0.000052", "0", "1.5", "inf"]
    assert pd.Series(numbers).map(format_number).tolist() == expected
    for values, expected in (
        ([0.3, 0.2, 0.434], ["0.30", "0.20", "0.43"]),
        ([83.2, 39.4, np.inf], ["83", "39", "inf"]),
        ([1.041, 1.021, 1.052], ["1.04", "1.02", "1.05"]),
    ):
        assert format_estimate(pd.Series(values, ["median", "lower", "upper"])) == expected
