import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hiergp as hg

EXACT = {"y": "y", "time": "time", "group": "site", "observation_noise": 0}


@pytest.mark.parametrize("times", [2, 3, 4])
@pytest.mark.parametrize("transform", ["growth", "auto"])
def test_short_groups_scaled_one_by_one_keep_their_noise(times, transform):
    """Standardised by its own sd, every such group would be the same two points."""
    rng = np.random.default_rng(0)
    steps = rng.normal(1 / np.arange(1, times + 1) ** 0.5 * 4, 0.1, (30, times))
    site, time = np.indices(steps.shape).reshape(2, -1)
    table = {"site": site, "time": time, "y": np.exp(steps.cumsum(axis=1)).ravel()}
    fit = hg.GPEDM(**EXACT, scaling="local", transform=transform).fit(table)
    fitted = fit.fitted().dropna()
    assert np.median(fitted["sd"] / fitted["mean"]) > 0.03


@pytest.mark.parametrize("scaling", ["auto", "local", "global"])
@pytest.mark.parametrize("level", [0, 7])
def test_a_constant_site_stays_as_it_is_and_leaves_the_others_alone(scaling, level):
    sites = [hg.simulate.ricker(30, seed=k).assign(site=k) for k in (0, 2)]
    varying = pd.concat(sites).rename(columns={"abundance": "y"})
    constant = pd.DataFrame({"site": 1, "time": sites[0]["time"], "y": level})
    model = hg.GPEDM(**EXACT, scaling=scaling, transform="sqrt")
    fit = model.fit(pd.concat([varying, constant]))
    assert_allclose(fit.params, model.fit(varying).params, rtol=0.02)
    for table in (fit.forecast(3, seed=0), fit.cross_validate("loo"), fit.cross_validate()):
        own = table.query("site == 1")[["mean", "lower", "upper"]].dropna()
        assert len(own) >= 3
        assert_allclose(own, level, atol=1e-9)
    assert_allclose(fit.jacobian().query("site == 1")["mean"], 0)


def test_growth_that_is_steady_but_for_rounding_goes_on():
    table = {"site": np.zeros(30), "time": range(30), "y": 1.1 ** np.arange(30)}
    ahead = hg.GPEDM(**EXACT).fit(table).forecast(5, seed=0)
    assert_allclose(ahead["median"], 1.1 ** np.arange(30, 35), rtol=1e-3)
