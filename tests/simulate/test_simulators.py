import numpy as np
import pandas as pd
import pytest
from scipy.integrate import solve_ivp
from support import finite_differences

from hiergp import DataError, SettingError, simulate

NAMES = [name for name in simulate.__all__ if name.islower()]


def matrices(truth, size):
    return truth["jacobian"]["value"].to_numpy().reshape(-1, size, size)


@pytest.mark.parametrize("name", NAMES)
def test_a_seed_fixes_the_data_and_the_truth_has_their_rows(name):
    simulator = getattr(simulate, name)
    data, truth = simulator.with_truth(seed=3)
    pd.testing.assert_frame_equal(data, simulator(seed=3))
    assert not data.equals(simulator(seed=4))
    assert truth["states"][data.columns].shape == data.shape
    assert data.notna().all(axis=None)


def test_tumours_have_the_stated_noise_rates_and_dropout():
    arms = {"control": 1, "treated": 0.5}
    data, truth = simulate.tumours.with_truth(4000, 5, arms=arms, dropout=0.1, irregular=True)
    assert np.log(data["volume"] / truth["states"]["volume"]).std() == pytest.approx(0.08, rel=0.03)
    growth = truth["individuals"].groupby("arm")["growth"].median()
    np.testing.assert_allclose(growth, [0.025, 0.0125], rtol=0.02)
    assert (data.groupby("patient").size() == 5).mean() == pytest.approx(0.9**4, abs=0.03)


def test_the_true_nadir_is_the_lowest_point():
    truth = simulate.tumours.with_truth(5, 2001).truth
    lowest = truth["states"].loc[truth["states"].groupby("patient")["volume"].idxmin()]
    np.testing.assert_allclose(lowest["time"], truth["individuals"]["nadir_time"], atol=0.05)
    np.testing.assert_allclose(lowest["volume"], truth["individuals"]["nadir_volume"], rtol=1e-5)


def test_the_food_chain_agrees_with_a_general_solver():
    def rates(_, state):
        x, y, z = state
        u, v = 5 * x * y / (1 + 3 * x), 0.1 * y * z / (1 + 2 * y)
        return x * (1 - x) - u, u - 0.4 * y - v, v - 0.01 * z

    def flow(state, time=1):
        return solve_ivp(rates, (0, time), state, rtol=1e-11, atol=1e-12).y[:, -1]

    truth = simulate.hastings_powell.with_truth(51).truth
    states = truth["states"][["X", "Y", "Z"]].to_numpy()
    np.testing.assert_allclose(states[50], flow([0.8, 0.1, 9], 50), rtol=1e-4)
    np.testing.assert_allclose(
        matrices(truth, 3)[7], finite_differences(flow, states[7]).T, atol=1e-4
    )


@pytest.mark.parametrize(
    ("simulator", "settings", "step"),
    [
        (simulate.logistic, {}, lambda x: 3.8 * x * (1 - x)),
        (simulate.ricker, {"noise": 0}, lambda x: x * np.exp(3 * (1 - x))),
        (simulate.theta_logistic, {"theta": 3, "noise": 0}, lambda x: x * np.exp(1.2 * (1 - x**3))),
        (simulate.henon, {}, lambda s: np.array([1 - 1.4 * s[0] ** 2 + s[1], 0.3 * s[0]])),
    ],
)
def test_maps_follow_their_equations_and_stamp_slopes_at_the_target(simulator, settings, step):
    data, truth = simulator.with_truth(20, **settings)
    states = data.select_dtypes(float).to_numpy()
    np.testing.assert_allclose(states[1:], [step(state) for state in states[:-1]])
    slopes = truth["jacobian"].query("time == 6")["value"]
    np.testing.assert_allclose(slopes, finite_differences(step, states[4]).T.ravel(), atol=1e-6)


def test_the_network_follows_its_interactions():
    data, truth = simulate.ricker_network.with_truth(12, 400)
    states = data.drop(columns="time").to_numpy()
    effects = truth["interactions"]["value"].to_numpy().reshape(12, 12)
    capacity = truth["interactions"]["capacity"].to_numpy()[:12]

    def expected(x):
        return x * np.exp((x / capacity - 1) @ effects.T)

    assert ((effects != 0).sum(axis=1) == 5).all()
    assert np.log(states[1:] / expected(states[:-1])).std() == pytest.approx(0.1, rel=0.05)
    slopes = finite_differences(expected, states[3]).T
    np.testing.assert_allclose(matrices(truth, 12)[3], slopes, atol=1e-6)


def test_no_steady_harvest_beats_the_true_msy():
    def steady_catch(rate):
        return simulate.ricker_harvest(200, harvest=(rate, rate), noise=0)["catch"].iloc[-1]

    msy = simulate.ricker_harvest.with_truth().truth["msy"].iloc[0]
    lower, best, higher = (steady_catch(msy["harvest_rate"] + move) for move in (-0.005, 0, 0.005))
    assert lower < best > higher
    assert best == pytest.approx(msy["catch"])


def test_the_trend_departs_by_a_matern_half_process():
    states = simulate.trend.with_truth(20001, span=10000, length=2).truth["states"]
    wiggles = states["y"] - 1 - 0.5 * states["x"]
    assert wiggles.std() == pytest.approx(0.5, rel=0.05)
    assert wiggles.autocorr(4) == pytest.approx(np.exp(-1), abs=0.03)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("tumours", {"visits": 0}),
        ("tumours", {"dropout": 1}),
        ("tumours", {"arms": {"a": {"speed": 1}}}),
        ("ricker", {"noise": -1}),
        ("logistic", {"r": 5}),
        ("ricker_network", {"links": 5}),
        ("ricker_harvest", {"harvest": (0, 1)}),
    ],
)
def test_bad_settings_are_refused(name, settings):
    with pytest.raises(SettingError):
        getattr(simulate, name)(**settings)


def test_a_simulation_too_large_for_memory_is_refused():
    with pytest.raises(DataError, match="GB of memory"):
        simulate.tumours(10**12)
