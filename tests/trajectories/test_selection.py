import numpy as np
import pytest
from trajectories.cohorts import fit_mice, mice

import hiergp as hg
from hiergp.base import overview


def test_defaults_notice_curves_that_return_to_their_level():
    rng, time = np.random.default_rng(0), np.arange(15.0)
    waves = rng.multivariate_normal(0 * time, np.exp(-((time[:, None] - time) ** 2) / 2), 100)
    data = hg.simulate.tumours(100, 15).assign(volume=waves.ravel())
    fit = hg.TrajectoryGP("volume", "time", "patient").fit(data, method="map")
    assert "Matern52" in overview(fit).choices["individual kernel"]
    assert overview(fit).choices["transform"] == "none (chosen automatically)"


def test_exponential_growth_with_culling_is_fitted_on_the_log_scale():
    table = mice(0.14, 0.07)
    fit = fit_mice(table[table.groupby("mouse")["v"].shift(fill_value=0) < 1500])
    start, end = fit.population([0, 28]).query("arm == 'veh'")["median"]
    assert np.log(end / start) / 28 == pytest.approx(0.14, rel=0.08)


def test_a_quick_rise_and_a_slow_fall_keeps_falling():
    rng, subject = np.random.default_rng(0), np.arange(10).repeat(9)
    hour = np.tile([0.1, 0.3, 0.6, 1, 2, 4, 6, 9, 12], 10) * rng.uniform(0.95, 1.05, 90)
    curve = rng.lognormal(2.3, 0.15, 10)[subject] * (np.exp(-0.09 * hour) - np.exp(-1.6 * hour))
    table = {"subject": subject, "hour": hour, "y": curve * rng.lognormal(0, 0.07, 90)}
    fit = hg.TrajectoryGP("y", "hour", "subject").fit(table, method="map")
    now, later = fit.population([12, 24])["median"]
    assert later < 0.6 * now
