"""Rows entered twice, heaping at a limit, and readings with no noise at all."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from trajectories.cohorts import fit_mice, mice, relative

import hiergp as hg
from hiergp.trajectories.cleaning import copied_rows
from hiergp.trajectories.design import Design, read

MODEL = hg.TrajectoryGP("v", "day", "mouse", "arm")
TABLE = mice(0.14, 0.1)


def apparent_limits(table, **settings):
    model = replace(MODEL, **settings)
    return Design(model, read(model, table)).apparent_limits


def test_rows_entered_twice_give_the_clean_result_and_are_counted():
    fit = fit_mice(pd.concat([TABLE, TABLE[::3]], ignore_index=True))
    assert fit.population().equals(fit_mice(TABLE).population())
    assert fit._design.left_out().iloc[0, :2].tolist() == ["a copy of an earlier row", 43]


def test_rounded_replicates_that_agree_by_chance_are_no_copies():
    visit, y = np.arange(300) // 3, np.random.default_rng(0).normal(20, 3, 300).round()
    assert not copied_rows(visit // 10, 1.0 * visit, y).any()


def test_a_ceiling_counts_as_censored_and_the_printout_says_so():
    cut = TABLE.assign(v=TABLE["v"].clip(upper=2000))
    fit = fit_mice(cut)
    truth = fit_mice(TABLE).population(28)["median"].to_numpy()
    assert fit.population(28)["median"].to_numpy() == pytest.approx(truth, rel=0.15)
    assert "piled at 2,000" in str(fit)
    assert fit.replicates(2)["v"].max() == 2000
    named = replace(MODEL, upper_limit=2000).fit(cut, method="map")
    assert named.population().equals(fit.population())


def test_what_is_a_pile():
    floored = TABLE.assign(v=TABLE["v"].clip(lower=250))
    assert apparent_limits(floored) == (250, np.inf)
    none = -np.inf, np.inf
    assert (
        apparent_limits(floored, detection_limit=-np.inf)
        == apparent_limits(floored, noise=0.1)
        == none
    )
    assert apparent_limits(relative(TABLE)) == apparent_limits(TABLE.round(-1)) == none
    assert apparent_limits(floored.assign(v=floored["v"] - 250)) == none


@pytest.mark.parametrize("factor", [1, 2], ids=["constant", "doubling"])
def test_exact_readings_are_forecast_exactly(factor):
    table = pd.DataFrame({"mouse": np.arange(6).repeat(6), "day": np.tile(np.arange(6), 6)})
    table["v"] = (10.0 + 3 * table["mouse"]) * factor ** table["day"]
    fit = replace(MODEL, arm=None).fit(table, method="map")
    found = fit.predict({"mouse": 0, "day": [6]})["median"].item()
    assert found == pytest.approx(10 * factor**6, rel=0.01)
