"""The tables that the summary and the figures accept."""

import pandas as pd
import pytest
from edm.ccm.cases import PAIR, driven

import hiergp as hg


def test_tables_at_several_lags_can_be_read_together():
    table = driven(80)
    links = pd.concat([hg.ccm(table, PAIR, time="t", E=2, lag=lag, seed=1) for lag in range(5)])
    assert list(hg.ccm_summary(links).index[::6]) == [
        "prey count drives predator",
        "prey count drives predator (rho at lag 3)",
    ]
    assert len(hg.ccm_plot(links).axes[0].get_legend().texts) == 11
    cells = [text.get_text() for text in hg.ccm_plot(links, "matrix").axes[0].texts]
    assert f"{hg.ccm_summary(links)['rho_after'].max():.2g}" in cells


@pytest.mark.parametrize("show", [hg.ccm_summary, hg.ccm_plot])
def test_only_rows_of_a_result_are_shown(show):
    for table in (driven(40), hg.ccm(driven(40), PAIR, time="t", samples=1)[:0]):
        with pytest.raises(hg.DataError, match=r"hg\.ccm returns"):
            show(table)
