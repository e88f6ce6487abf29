"""Series that break neighbour methods: noise-free, trending, or constant for a while."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hiergp as hg


def series(values):
    return {"t": np.arange(len(values)), "x": values}


def henon(start):
    values = [start, 0]
    for _ in range(120):
        values.append(1 - 1.4 * values[-1] ** 2 + 0.3 * values[-2])
    return np.array(values[-70:])


@pytest.mark.parametrize("start", [0.01, 0.04, 0.07, 0.1])
def test_paths_that_leave_a_noise_free_attractor_do_not_explode(start):
    values = henon(start)
    fit = hg.SMap(y="x", time="t", E=3, theta=12).fit(series(values))
    assert fit.forecast(30, paths=200, seed=1)["sd"].max() < 2.5 * values.std()
    assert fit.skeleton(60).iloc[:, -1].abs().max() < 1.2 * np.abs(values).max()


@pytest.mark.parametrize("curve", [lambda t: 2.0 * t, lambda t: -(1.05**t)])
def test_a_trend_goes_on_past_the_range_of_the_data(curve):
    fit = hg.SMap(y="x", time="t").fit(series(curve(np.arange(40))))
    assert_allclose(fit.forecast(60, paths=10, seed=1)["mean"], curve(np.arange(40, 100)))


@pytest.mark.parametrize(("values", "E"), [(np.arange(80.0), 1), (np.sin(np.arange(80) / 2), 2)])
def test_rounding_error_does_not_choose_the_settings(values, E):
    assert hg.SMap(y="x", time="t").fit(series(values)).params.to_dict() == {"E": E, "theta": 0}


@pytest.mark.parametrize("kind", [hg.Simplex, hg.SMap, hg.RegularisedSMap, hg.MDRSMap])
def test_a_radius_that_hides_every_row_is_refused(kind):
    with pytest.raises(hg.DataError, match="hides every row"):
        kind(y="x", time="t", exclude=70).fit(series(henon(0)))


@pytest.mark.parametrize("kind", [hg.Simplex, hg.RegularisedSMap])
def test_the_level_of_a_driver_that_starts_constant_changes_nothing(kind):
    driver = np.append(np.zeros(55), henon(0.05)[:15])
    model = kind(y="x", x=["x", "z"], time="t", E=2)
    held = [
        model.fit(series(henon(0)) | {"z": driver + level}).cross_validate()["mean"]
        for level in (0, 0.1, 0.7)
    ]
    assert_allclose(held[1:], [held[0]] * 2, atol=1e-6)


def test_one_tiny_group_does_not_stop_an_mdr_forecast():
    series = hg.simulate.hastings_powell(100)
    data = pd.concat([series.assign(site="a"), series[:1].assign(site="b")])
    fit = hg.MDRSMap(y="X", time="time", group="site", views=50, keep=5).fit(data)
    assert np.isfinite(fit.forecast(2, paths=20, seed=1)["mean"]).all()
