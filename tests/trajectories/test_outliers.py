import numpy as np
import pytest
from trajectories.cohorts import fit_mice, mice

import hiergp as hg

TABLE = mice(0.12, 0.06, seed=4)


@pytest.fixture(scope="module")
def clean():
    return fit_mice(TABLE)


@pytest.mark.parametrize(("row", "factor"), [(8, 10), (75, 0.1), (127, 10)])
def test_a_mistyped_reading_has_no_say(clean, row, factor):
    table = TABLE.copy()
    table.loc[row, "v"] *= factor
    fit = fit_mice(table)
    assert fit._resolved.outliers[:, 2].tolist() == [table["v"][row]]
    ours, expected = (f.contrast("drug", "veh", 28)["median"].item() for f in (fit, clean))
    assert ours == pytest.approx(expected, rel=0.04)
    assert fit.population(given=table).equals(fit.population())
    assert np.isfinite(fit.log_likelihood())


def test_a_small_dip_in_precise_readings_is_no_gross_error():
    noise = np.random.default_rng(0).normal(0, 0.01, len(TABLE)) - 0.15 * (TABLE.index == 20)
    table = TABLE.assign(v=100 * np.exp(0.1 * TABLE["day"] + noise))
    model = hg.TrajectoryGP("v", "day", "mouse", transform="log")
    assert model.fit(table, method="map")._resolved.outliers is None


def test_a_mistyped_reading_beyond_a_limit_is_found_too():
    table = TABLE.assign(v=TABLE["v"].mask(TABLE.index == 17, 3000))
    model = hg.TrajectoryGP("v", "day", "mouse", "arm", transform="log", upper_limit=2500)
    assert "at row 17 (3000)" in str(model.fit(table, method="map"))


@pytest.mark.parametrize("settings", [{"keep_outliers": True}, {"noise": 0.1}])
def test_every_reading_can_be_kept(clean, settings):
    table = TABLE.assign(v=TABLE["v"].mask(TABLE.index == 20, 1e5))
    model = hg.TrajectoryGP("v", "day", "mouse", transform="log", **settings)
    assert model.fit(table, method="map")._resolved.outliers is None
    assert clean._resolved.outliers is None
