import numpy as np
import pandas as pd
import pytest

from hiergp.data.table import left_out, select
from hiergp.io.tables.summaries import find_summaries

STATISTICS = {
    "mean": np.nanmean,
    "median": np.nanmedian,
    "total": np.nansum,
    "sd": lambda values, axis: np.nanstd(values, axis, ddof=1),
}


def tumours(rng, count, times=6):
    return 100 * np.exp(rng.normal(np.arange(times) / 3, 0.3, (count, times)))


@pytest.mark.parametrize("name", STATISTICS)
@pytest.mark.parametrize("decimals", [0, 1, 12])
@pytest.mark.parametrize("count", [8, 300])
def test_a_statistic_is_found_before_or_after_its_rows(name, decimals, count):
    values = tumours(np.random.default_rng(0), count, 8)
    values[2, 4:] = np.nan
    row = STATISTICS[name](values, axis=0)
    for place in (0, count):
        found = find_summaries(np.insert(values, place, row, axis=0).round(decimals))
        assert np.flatnonzero(found).tolist() == [place]


def test_no_individual_is_taken_for_a_summary():
    rng = np.random.default_rng(0)
    for _ in range(15):
        count, times = rng.integers(3, 25), rng.integers(2, 12)
        rare = rng.poisson(rng.lognormal(-1, 2, (count, 1)), (count, 4 * times)).astype(float)
        copied = tumours(rng, 3, times).round(1)[rng.integers(0, 3, count)]
        calipers = rng.normal(5 + np.arange(times), 0.3, (count, times)).round(1)
        for values in (tumours(rng, count, times).round(), rare, copied, calipers):
            assert not find_summaries(values).any()


def test_summaries_in_a_long_table_are_left_out(tmp_path):
    wide = pd.DataFrame(tumours(np.random.default_rng(0), 4).T, columns=list("abcd"))
    long = wide.assign(Media=wide.mean(axis=1)).round(1).reset_index().melt("index")
    for rows, count in ((long, 6), (long[:24], 0)):
        rows.to_csv(tmp_path / "t.csv", index=False)
        table = select(tmp_path / "t.csv", labels=["variable"], time=["index"], numbers=["value"])
        assert (len(table), left_out(table, {})["count"].sum()) == (24, count)
    long.iloc[24] = [long["index"][:24].sum(), "Suma", long["value"][:24].sum()]
    long[:25].to_csv(tmp_path / "t.csv", index=False)
    assert len(select(tmp_path / "t.csv", time=["index"], numbers=["value"])) == 24
