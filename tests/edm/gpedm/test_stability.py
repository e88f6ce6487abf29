import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hiergp as hg
from hiergp.edm.gpedm.report import stability_sections


@pytest.mark.parametrize(
    ("data", "settings", "truth"),
    [
        (hg.simulate.logistic(400, r=3.8), {"y": "x", "E": 1}, 0.432),
        (hg.simulate.henon(400), {"y": "x", "E": 2}, 0.419),
        (hg.simulate.henon(400), {"y": ["x", "y"], "E": 1}, 0.419),
        (hg.simulate.ricker(400, r=1.3, noise=0.02), {"y": "abundance", "E": 1}, np.log(0.3)),
    ],
    ids=["logistic", "henon lags", "henon state", "stable"],
)
def test_lyapunov_exponents(data, settings, truth):
    fit = hg.GPEDM(time="time", **settings).fit(data)
    exponent = fit.lyapunov().iloc[0]
    assert exponent["lower"] < truth < exponent["upper"]
    assert (exponent["lower"] > 0) if truth > 0 else (exponent["upper"] < 0)


def test_local_stability_of_the_logistic_map():
    data = hg.simulate.logistic(150, r=3.8)
    table = hg.GPEDM(y="x", time="time", E=1, transform=None).fit(data).stability()
    assert_allclose(table["median"], np.abs(3.8 * (1 - 2 * data["x"][:-1])), atol=0.05)


def test_local_stability_with_spaced_lags_is_the_root_of_the_slope():
    fit = hg.GPEDM(y="x", time="time", E=1, tau=2, transform=None).fit(hg.simulate.logistic(100))
    assert_allclose(fit.stability()["median"], fit.jacobian()["mean"].abs() ** 0.5, rtol=1e-6)


def test_a_bifurcation_diagram_finds_the_period_doubling():
    rng, rates, x = (
        np.random.default_rng(0),
        np.resize(np.repeat([1.5, 1.8, 2.1, 2.4], 25), 200),
        [0.5],
    )
    for rate in rates[1:]:
        x.append(x[-1] * np.exp(rate * (1 - x[-1]) + rng.normal(0, 0.05)))
    data = pd.DataFrame({"time": range(200), "x": x, "rate": rates})
    fit = hg.GPEDM(y="x", x={"x": [1], "rate": [0]}, time="time").fit(data)
    swings = fit.bifurcation("rate", [1.6, 2.3]).groupby("rate")["value"].agg(np.ptp)
    assert swings[1.6] < 0.01
    assert swings[2.3] == pytest.approx(1.18, abs=0.1)


def test_an_exact_cycle_says_nothing_of_stability():
    fit = hg.GPEDM(y="x", time="time").fit(hg.simulate.logistic(100, r=3.5))
    with pytest.raises(hg.DataError, match="only ever visits 4 states"):
        fit.lyapunov()


def test_a_trend_is_not_called_chaos_and_no_memory_has_no_lower_bound():
    rng = np.random.default_rng(0)
    growing = {"time": range(60), "y": np.exp(rng.normal(0.05, 0.03, 60).cumsum())}
    with pytest.warns(hg.FitWarning, match="steady trend in y"):
        section = next(stability_sections(hg.GPEDM(y="y", time="time").fit(growing)))
    assert section.finding is None
    noise = {"time": range(60), "y": rng.normal(size=60)}
    exponent = hg.GPEDM(y="y", time="time", E=1, observation_noise=0).fit(noise).lyapunov().iloc[0]
    assert exponent["lower"] == -np.inf
    assert -3 < exponent["upper"] < 0
