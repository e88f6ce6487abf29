import numpy as np
import pytest
from scipy import stats
from trajectories.cohorts import fit_mice, mice

from hiergp.trajectories.proportions import kaplan_meier, share_columns


def test_kaplan_meier_is_scipys():
    rng = np.random.default_rng(0)
    ends, events, times = rng.integers(1, 9, 40) * 1.0, rng.random(40) < 0.6, np.arange(0, 8.5, 0.5)
    expected = stats.ecdf(stats.CensoredData(ends[events], right=ends[~events])).cdf.evaluate(times)
    assert kaplan_meier(ends, events, times)["kaplan_meier"] == pytest.approx(expected)


def test_a_known_count_has_jeffreys_interval():
    found = share_columns(np.tile([0, 2], (50, 1)), 10, 0.95)
    assert found["mean"] == pytest.approx([0, 0.2])
    assert found["lower"] == pytest.approx([0, stats.beta.ppf(0.025, 2.5, 8.5)], abs=1e-4)
    assert found["upper"] == pytest.approx(stats.beta.ppf(0.975, [0.5, 2.5], [10.5, 8.5]), abs=1e-4)


def test_an_arms_share_counts_those_that_cross_when_its_typical_curve_does_not():
    table = mice(0.1, 0, spread=0.005)
    escaped = table["mouse"].isin(["drug0", "drug1"])
    fit = fit_mice(table.assign(v=table["v"] * np.exp(0.1 * table["day"] * escaped)))
    shares = fit.share_crossed([0, 28], above=800)
    assert shares["mean"].to_numpy() == pytest.approx([0, 0.25, 0, 1], abs=0.02)
    assert shares["kaplan_meier"].tolist() == [0, 0.25, 0, 1]
    typical = fit.crossing([28], above=800).iloc[0]
    assert typical["probability"] < 0.05
    assert typical["kaplan_meier"] == 0.25
