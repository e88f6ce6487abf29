import numpy as np
import pytest
from scipy.signal import lfilter

import hiergp as hg
from hiergp.edm.gpedm.state_space.noise import PredictiveNoise


def test_a_long_series_overrules_the_prior():
    rng = np.random.default_rng(0)
    white = rng.standard_normal(20_000)
    plain = PredictiveNoise.of(white, logged=True)
    assert max(plain.volatility, abs(plain.autocorrelation), plain.crash_chance) < 0.06
    red = PredictiveNoise.of(lfilter([1], [1, -0.6], white), logged=False)
    assert (red.autocorrelation, red.crash_chance) == (pytest.approx(0.6, abs=0.02), 0)
    uneven = PredictiveNoise.of(white * rng.lognormal(0, 0.3, len(white)), logged=True)
    assert uneven.volatility == pytest.approx(0.3, abs=0.03)


def test_the_first_step_of_a_forecast_is_the_prediction_of_that_row():
    series = hg.simulate.ricker(31, r=0.8, observation_noise=0.2, seed=3)
    fit = hg.GPEDM(y="abundance", time="time").fit(series[:30])
    columns = ["lower", "median", "upper"]
    ahead, row = fit.forecast(1, paths=4000, seed=0)[columns], fit.predict(series[30:])[columns]
    assert ahead.to_numpy() == pytest.approx(row.to_numpy(), rel=0.06)


def test_three_step_intervals_hold_under_red_noise():
    held = []
    for seed in range(40):
        steps = lfilter([1], [1, -0.4], np.random.default_rng(seed).normal(0, 0.2, 60))
        values = np.exp(steps.cumsum())
        fit = hg.GPEDM(y="y", time="time", E=1).fit({"time": range(30), "y": values[:30]})
        lower, upper = fit.forecast(3, paths=300, seed=seed)[["lower", "upper"]].iloc[-1]
        held.append(lower < values[32] < upper)
    assert np.mean(held) >= 0.9
