"""The S-map against pyEDM."""

import numpy as np
import pandas as pd
import pyEDM
import pytest
from edm.smap.cases import EMBEDDINGS, EVERY, beside, food_chain
from numpy.testing import assert_allclose

import hiergp as hg

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:pyEDM")


@pytest.mark.parametrize(("theta", "noise"), [(0, 0.05), (2, 0.05), (9, 0)])
@pytest.mark.parametrize(("E", "tau", "horizon", "radius"), EMBEDDINGS)
def test_smap_agrees_with_pyedm(E, tau, horizon, radius, theta, noise):
    data = food_chain(noise)
    fit = hg.SMap(y="Z", time="time", E=E, tau=tau, horizon=horizon, theta=theta).fit(data)
    settings = {"E": E, "tau": -tau, "Tp": horizon, "exclusionRadius": radius, "theta": theta}
    theirs = pyEDM.SMap(data, "Z", "Z", **EVERY, **settings)
    both = beside(fit.cross_validate("loo", exclude=radius), theirs["predictions"])
    assert_allclose(both["mean"], both["Predictions"], rtol=0, atol=1e-8)
    slopes = fit.jacobian(held_out="loo", exclude=radius)
    ours = slopes.pivot(index="time", columns="lag", values="mean")
    expected = theirs["coefficients"].set_index("Time").loc[ours.index].iloc[:, 1:]
    assert_allclose(ours, expected, rtol=0 if noise else 1e-7, atol=1e-8)


@pytest.mark.parametrize("simulate", [hg.simulate.henon, hg.simulate.logistic])
def test_very_local_slopes_on_a_thin_attractor_keep_their_digits(simulate):
    data = simulate(400, seed=9)
    theirs = pyEDM.SMap(data, "x", "x", "1 400", "1 400", E=3, theta=12)["coefficients"]
    slopes = hg.SMap(y="x", time="time", E=3, theta=12).fit(data).jacobian()
    ours = slopes.pivot(index="time", columns="lag", values="mean")
    assert_allclose(ours, theirs.set_index("Time").loc[ours.index].iloc[:, 1:], 1e-8, atol=1e-8)


def test_several_variables_are_scaled_and_slopes_come_back_in_their_units():
    data, names = food_chain(), ["X", "Y", "Z"]
    scaled = data.assign(**(data[names] / data[names].std()))
    theirs = pyEDM.SMap(scaled, names, "Y", **EVERY, theta=3, embedded=True)["coefficients"]
    slopes = hg.SMap(y="Y", x=names, time="time", E=1, theta=3).fit(data).jacobian()
    ours = slopes.pivot(index="time", columns="source", values="mean")
    expected = theirs.set_index("Time").loc[ours.index].iloc[:, 1:].to_numpy()
    assert_allclose(ours, expected * (data["Y"].std() / data[names].std()).to_numpy(), atol=1e-9)


def test_lags_that_repeat_each_other_still_predict():
    wave = pd.DataFrame({"t": range(80), "x": 5 + np.sin(0.7 * np.arange(80))})
    fitted = hg.SMap(y="x", time="t", E=5, theta=2).fit(wave).fitted().dropna()
    assert_allclose(fitted["mean"], fitted["observed"], atol=1e-8)
