"""The choice of E and theta, and the rows that are excluded for it."""

import numpy as np
import pandas as pd
import pytest
from edm.smap.cases import series
from numpy.testing import assert_allclose

import hiergp as hg
from hiergp.edm.smap.tuning import LeaveOneOutScorer


def test_choices_find_the_henon_map():
    data = hg.simulate.henon(300)
    for model in (hg.Simplex, hg.SMap):
        fit = model(y="x", time="time").fit(data)
        assert fit.params["E"] in (2, 3)
    assert fit.params["theta"] >= 8
    assert "nonlinear" in repr(fit)


def test_tuning_reports_the_leave_one_out_error_of_each_theta():
    data = hg.simulate.ricker(120)
    fit = hg.SMap(y="abundance", time="time", E=2, theta=[0, 2, 5]).fit(data)
    tried = fit.tuning("theta")
    for theta, rmse in zip(tried["value"], tried["rmse"], strict=True):
        held = hg.SMap(y="abundance", time="time", E=2, theta=theta).fit(data).cross_validate("loo")
        assert_allclose(rmse, hg.score(held).loc["model", "rmse"])
    assert tried["chosen"].idxmax() == tried["rmse"].idxmin()
    assert list(fit.tuning("E").query("chosen")["value"]) == [2]


def test_a_lag_must_earn_its_place_and_needs_a_smaller_gain_in_a_longer_series():
    def chosen(rows, gain):
        fitted = hg.Simplex(y="x", time="time", E=1).fit(hg.simulate.henon(rows))._step_models[0]
        scorer = LeaveOneOutScorer.of(fitted.library, fitted.in_sample, rows)
        E = np.array([1, 2])
        return scorer.choose(np.array([1, 1 - gain]), {"E": E}, -np.log(E))["E"]

    assert [chosen(30, 0.1), chosen(30, 0.5), chosen(300, 0.1), chosen(300, 0.005)] == [1, 2, 2, 1]


def test_species_that_hold_the_whole_state_get_one_lag_each():
    network = hg.simulate.ricker_network(3, 100, seed=1)
    assert set(hg.SMap(y=["x1", "x2", "x3"], time="time").fit(network).summary()["E"]) == {1}


def test_a_long_horizon_is_not_tuned_on_overlapping_rows():
    walk = pd.DataFrame({"t": range(300), "x": np.random.default_rng(1).normal(size=300).cumsum()})
    assert hg.SMap(y="x", time="t", horizon=40).fit(walk).summary()["exclude"].item() >= 39
    assert hg.SMap(y="x", time="t").fit(walk).summary()["exclude"].item() > 1
    assert (
        hg.SMap(y="x", time="time").fit(hg.simulate.logistic(99)).summary()["exclude"].item() == 0
    )


@pytest.mark.parametrize(("values", "E"), [(np.arange(80.0), 1), (np.sin(np.arange(80) / 2), 2)])
def test_rounding_error_does_not_choose_the_settings(values, E):
    assert hg.SMap(y="x", time="t").fit(series(values)).params.to_dict() == {"E": E, "theta": 0}
