"""Gross errors are set aside and named. Outbreaks are not."""

import numpy as np
import pytest
from edm.ccm.cases import PAIR, driven
from edm.smap.cases import KEYS, living, sites
from pandas.testing import assert_frame_equal

import hiergp as hg
from hiergp.base import overview
from hiergp.edm.ccm import report as ccm_report
from hiergp.edm.model import Embedding
from hiergp.edm.outliers import find_outliers


def wild_rows(*series):
    panel = Embedding(keep_outliers=True, **KEYS)._training_data(sites(*series)).panel
    return [row for each in find_outliers(panel) for row in each.rows]


def changed(values, changes):
    values = np.array(values, dtype=float)
    values[list(changes)] = list(changes.values())
    return values


@pytest.mark.parametrize("changes", [{20: 40}, {0: -70}, {59: 1e6}, {5: 40, 30: 90, 40: -50}])
def test_wild_values_are_found(changes):
    assert wild_rows(changed(living(), changes)) == list(changes)


def test_a_series_may_open_with_a_transient_but_not_with_a_slipped_decimal():
    steady = 6 + 0.3 * np.random.default_rng(0).normal(size=45)
    assert wild_rows(changed(steady, {0: 15})) == []
    assert wild_rows(changed(steady, {0: 60})) == wild_rows(changed(steady, {0: 0.6})) == [0]
    assert wild_rows(changed(steady, {9: 15})) == [9]


def test_a_value_is_judged_within_its_group_or_among_short_ones():
    assert wild_rows(1000 * living(), changed(living(1), {7: 500})) == [67]
    assert wild_rows(*changed(living(), {21: 500}).reshape(10, 6)) == [21]


@pytest.mark.parametrize(
    "series",
    [
        [changed(living(), {20: 60, 21: 30})],
        [changed(living(), {20: 60, 21: 1e-6})],
        [changed(living(), {20: 60}), changed(living(1), {20: 80})],
        [changed(np.zeros(60), {3: 1, 20: 2, 40: 300})],
        [2.0 ** np.arange(40)],
    ],
    ids=["lasting", "followed by a crash", "shared by sites", "a rare species", "growth"],
)
def test_real_events_are_kept(series):
    assert wild_rows(*series) == []


def test_chaotic_peaks_and_skewed_counts_are_kept():
    rng = np.random.default_rng(0)
    chaos = [hg.simulate.ricker(60, r=3.8, noise=0.3, seed=i)["abundance"] for i in range(100)]
    counts = rng.poisson(rng.lognormal(2, 1.5, (100, 60)))
    assert sum(len(wild_rows(series)) for series in [*chaos, *counts]) <= 2


@pytest.mark.parametrize("kind", [hg.GPEDM, hg.SMap])
def test_a_fit_names_the_line_and_is_as_if_it_were_blank(kind, tmp_path):
    sites(changed(living(), {50: 40})).to_csv(file := tmp_path / "counts.csv", index=False)
    with pytest.warns(hg.FitWarning, match="Column 'y' has '40' in line 52"):
        fit = kind(E=1, **KEYS).fit(file)
    blank = kind(E=1, **KEYS).fit(sites(changed(living(), {50: np.nan})))
    columns = ["mean", "upper", "observed"]
    assert_frame_equal(fit.fitted()[columns], blank.fitted()[columns], check_index_type=False)
    assert "line 52" in overview(hg.load(fit.save(tmp_path / "fit.hiergp"))).cautions[0]
    assert kind(E=1, keep_outliers=True, **KEYS).fit(file).fitted()["observed"].max() == 40


def test_a_wild_value_does_not_hide_a_link():
    table = driven()
    table.loc[100, PAIR[0]] = 25
    with pytest.warns(hg.FitWarning, match="row 100"):
        links = hg.ccm(table, PAIR, time="t", samples=5, seed=1)
    assert hg.ccm_summary(links)["supported"].tolist() == [True, False]
    assert "row 100" in ccm_report.overview(links).cautions[0]
    assert "caution" not in hg.ccm(table, PAIR, time="t", surrogates=0, keep_outliers=True)
