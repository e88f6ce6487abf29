from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from trajectories.cohorts import fit_mice, mice

import hiergp as hg
from hiergp.base import overview
from hiergp.data.transforms import Transform
from hiergp.predictive import Predictive
from hiergp.trajectories.selection import log_scores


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


def test_each_choice_goes_to_the_most_weight_by_the_one_rule():
    table = mice(0.1, 0.05)
    for _, rows in fit_mice(table).candidates.groupby("choice"):
        weights = rows["prior"] * np.exp((rows["log_score"] - rows["log_score"].max()) / 3)
        assert rows["weight"].to_numpy() == pytest.approx(weights / weights.sum())
        assert rows["prior"].sum() == pytest.approx(1)
        assert rows["chosen"].tolist() == (rows["weight"] == rows["weight"].max()).tolist()


def test_log_scores_are_densities_in_the_users_units_or_probabilities_at_limits():
    readings = fit_mice(mice(0.1, 0.05))._design.observations.take(slice(4))
    limits = {"limit": np.array([-np.inf, -np.inf, 1, -np.inf]), "upper_limit": np.full(4, 9.0)}
    readings = replace(readings, y=np.array([4.0, 0.0, 1.0, 9.0]), **limits)
    root = replace(Transform.named("sqrt"), floored=True)
    forecast = Predictive.normal(root.forward(np.full(4, 2.0)), np.full(4, 1.5), root)
    below = stats.norm(forecast.loc[0, 0], 1.5).cdf(root.forward(np.array([3.999, 4.001, 0, 1, 9])))
    expected = [(below[1] - below[0]) / 0.002, below[2], below[3], 1 - below[4]]
    assert np.exp(log_scores(forecast, readings)) == pytest.approx(expected, rel=1e-5)
