import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hiergp as hg
from hiergp.data.transforms import Transform
from hiergp.edm.gpedm.state_space.scale import Readings, Scale
from hiergp.edm.results import step_model_of

KEYS = {"y": "abundance", "time": "time"}
NOISY, TRUTH = hg.simulate.ricker.with_truth(70, observation_noise=0.2, seed=1)
TRUE = TRUTH["states"]["abundance"]


def test_counts_and_their_rates_give_the_same_states():
    rng = np.random.default_rng(0)
    hauls = rng.integers(1, 8, 70)
    counts = NOISY.assign(abundance=rng.poisson(5 * hauls * TRUE), hauls=hauls)
    model = hg.GPEDM(**KEYS, effort="hauls")
    fit, by_rate = model.fit(counts), model.fit(counts.eval("abundance = abundance / hauls"))
    states = fit.states()
    pd.testing.assert_frame_equal(states, by_rate.states())
    assert np.mean((states["lower"] <= 5 * TRUE) & (states["upper"] >= 5 * TRUE)) > 0.88
    assert_allclose(fit.fitted()["mean"], by_rate.fitted()["mean"] * hauls)
    one, ten = (fit.forecast(1, drivers={"hauls": x}, seed=0)["mean"][0] for x in (1, 10))
    assert ten == pytest.approx(10 * one)
    assert (fit.draws(2, count=20, seed=0)["value"] % 1 == 0).all()


@pytest.mark.parametrize("counted", [False, True])
def test_no_result_depends_on_the_unit(counted):
    values = np.random.default_rng(0).poisson(4 * TRUE) if counted else np.maximum(TRUE - 0.1, 0)
    fits = {
        unit: hg.GPEDM(**KEYS).fit(NOISY.assign(abundance=unit * values)) for unit in (1, 0.013)
    }
    assert ("Poisson" in repr(fits[1])) == counted
    assert_allclose(*(fit.fitted()["mean"] / unit for unit, fit in fits.items()), rtol=1e-3)


def test_steady_whole_numbers_are_not_counts():
    ahead = (
        hg.GPEDM(y="y", time="time").fit({"time": range(30), "y": range(30)}).forecast(2, seed=0)
    )
    assert_allclose(ahead[["lower", "upper"]], [[30, 30], [31, 31]], atol=0.1)


def test_exact_exponential_growth_goes_on():
    fit = hg.GPEDM(y="y", time="time").fit({"time": range(40), "y": 1.1 ** np.arange(40)})
    assert_allclose(fit.forecast(20, seed=0)["median"], 1.1 ** np.arange(40, 60), rtol=0.01)


def test_a_known_cv_weighs_each_reading():
    fit = hg.GPEDM(**KEYS, observation_noise=0.2).fit(NOISY)
    assert fit.params["observation_noise"] == pytest.approx(np.sqrt(np.log1p(0.04)))
    by_row = NOISY.assign(cv=np.where(NOISY.index == 30, 0.001, 0.2))
    state = hg.GPEDM(**KEYS, observation_noise="cv").fit(by_row).states().loc[30]
    assert_allclose(state[["lower", "upper"]], state["observed"], rtol=0.003)


def test_sites_of_any_size_come_out_right_with_a_constant_one_and_a_new_one():
    sizes = {"a": 1, "b": 30, "c": 1000, "new": 200}
    sites = {
        name: hg.simulate.ricker(40, r=2.2, observation_noise=0.1, seed=size).assign(site=name)
        for name, size in sizes.items()
    }
    sites = {name: x.assign(abundance=x["abundance"] * sizes[name]) for name, x in sites.items()}
    new, constant = sites.pop("new"), sites["a"].assign(site="d", abundance=7.0)
    fit = hg.GPEDM(**KEYS, group="site").fit(pd.concat([*sites.values(), constant]))
    ahead = fit.forecast(4, given=new, seed=0).groupby("site")
    relative = ahead[["lower", "upper"]].mean().div(pd.Series(sizes | {"d": 7}), axis=0)
    assert_allclose(relative.loc["d"], 1)
    assert relative["lower"].min() > 0.25
    assert relative["upper"].max() < 2.5
    later = fit.predict(new)[10:]
    assert hg.score(later).loc["model", "r2"] > 0.6
    assert later["observed"].between(later["lower"], later["upper"]).mean() > 0.85
    assert set(fit.jacobian()["site"]) == set("abc")


def test_a_smooth_series_gets_spaced_lags():
    rng, time = np.random.default_rng(0), np.arange(260)
    y = np.sin(time / 4) + 0.5 * np.sin(time / 2.3)
    fit = hg.GPEDM(y="y", time="time").fit({"time": time[:240], "y": rng.normal(y[:240], 0.1)})
    assert [lag.lag for lag in step_model_of(fit).lags] == [1, 2, 3, 5, 8, 12]
    assert np.abs(fit.forecast(20, paths=200, seed=0)["median"] - y[240:]).mean() < 0.2


def test_a_long_series_is_estimated_on_all_its_rows():
    fit = hg.GPEDM(**KEYS, E=1).fit(hg.simulate.ricker(8000, observation_noise=0.2))
    assert_allclose(fit.params[["process_noise", "observation_noise"]], [0.1, 0.2], rtol=0.06)


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (NOISY.assign(hauls=2), {"effort": "hauls"}, "must hold counts"),
        (NOISY.assign(hauls=range(70)), {"effort": "hauls"}, "lacks an effort above zero in row 0"),
        (NOISY.assign(cv=-0.1), {"observation_noise": "cv"}, "lacks a CV"),
    ],
)
def test_bad_surveys(data, settings, message):
    with pytest.raises(hg.DataError, match=message):
        hg.GPEDM(**KEYS, **settings).fit(data)


def test_a_site_that_has_stayed_low_may_boom_as_the_others_have():
    group, logs = np.repeat(np.arange(10), 20), np.tile(np.linspace(-4, 4, 20), 10)
    values = np.exp(np.where(group == 0, logs / 8, logs) + group)
    scale = Scale.of(Readings(values), group, Transform(0.0), local=True)
    assert scale.records[:10] == pytest.approx(np.arange(10) + 4)
    assert scale.lacks_centre(np.array([0, 10])).tolist() == [False, True]
