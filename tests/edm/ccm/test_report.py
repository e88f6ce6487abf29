"""The findings and the HTML page."""

import re

import numpy as np
import pytest
from edm.ccm.cases import PAIR, driven, forced_stock

import hiergp as hg
from hiergp.data.table import Table
from hiergp.edm.ccm.report import overview


def test_a_report_can_be_written_from_python(tmp_path):
    result = hg.ccm(driven(60), PAIR, time="t", surrogates=0, samples=3)
    assert "no link was tested" in hg.ccm_report(result, tmp_path / "r.html").read_text()


def test_the_findings_name_a_strong_link_whose_direction_is_open():
    links = hg.ccm(
        hg.simulate.hastings_powell(300), ["X", "Y", "Z"], time="time", samples=5, seed=1
    )
    assert "from the reverse: X drives Y" in overview(links).findings[-1]


def test_rows_left_out_are_those_that_each_library_lacks(tmp_path):
    table = forced_stock(0)
    table.loc[[20, 50], "fish"] = np.nan
    links = hg.ccm(table, ["temp", "fish"], time="t", E=4, seed=1)
    unused = overview(links, Table(table)).left_out
    assert list(unused["count"]) == [3 + 2 * 4, 3 + 2]
    assert list(100 - unused["count"]) == list(hg.ccm_summary(links)["library_size"])
    assert unused["rows"].str.contains("fish is blank in").all()
    assert "89 of 100 used" in hg.ccm_report(links, tmp_path / "r.html").read_text()


@pytest.mark.parametrize(
    ("result", "tests"),
    [
        ({"p_value": 0.3}, ["surrogate"]),
        ({"p_convergence": 0.3}, ["convergence"]),
        ({"timely": False}, ["timing"]),
        ({"timely": False, "p_convergence": 0.3}, ["timing", "convergence"]),
    ],
)
def test_a_failed_link_says_which_test_it_failed(result, tests):
    links = hg.ccm(driven(100), PAIR[:1], targets=PAIR[1], time="t", samples=2, seed=1)
    (finding,) = overview(links.assign(**result)).findings
    assert re.findall(r"fails the (\w+) test", finding) == tests
