"""Default scaling, with sites of very different size and a constant one among them."""

import numpy as np
import pytest
from edm.smap.cases import KEYS, S_MAPS, sites
from numpy.testing import assert_allclose

import hiergp as hg
from hiergp.base import overview

SIZES = np.array([0.01, 1, 1e4])


def ricker_sites():
    series = [size * hg.simulate.ricker(90, seed=i)["abundance"] for i, size in enumerate(SIZES)]
    return sites(*series, np.full(90, 7.0))


@pytest.mark.parametrize("kind", [hg.Simplex, *S_MAPS])
def test_each_site_is_predicted_on_its_own_scale(kind):
    table = ricker_sites()
    fit = kind(**KEYS).fit(table.query("t < 50"), seed=1)
    assert not overview(fit).cautions
    later = fit.predict(table.query("t >= 50"))
    scores = hg.score(later.query("site < 3"), by="site").xs("model", level="method")
    assert scores["r2"].min() > 0.8
    assert scores["coverage"].mean() > 0.85
    ahead = fit.forecast(5, paths=200, seed=1)
    assert (ahead.groupby("site")["upper"].max()[:3] < 4 * SIZES).all()
    assert (ahead.query("site == 3")[["lower", "upper"]] == 7).all(axis=None)
    for result in (later, ahead, fit.fitted().dropna(), fit.cross_validate().dropna(subset="mean")):
        assert_allclose(result.query("site == 3")[["mean", "lower", "upper"]], 7)


def test_a_new_site_is_scaled_by_its_own_rows():
    fit = hg.SMap(**KEYS).fit(ricker_sites())
    new = sites(500 * hg.simulate.ricker(40, seed=9)["abundance"]).assign(site=9)
    assert hg.score(fit.predict(new)).loc["model", "r2"] > 0.8
    assert 100 < fit.forecast(5, given=new, seed=1).query("site == 9")["upper"].max() < 2000
    assert fit.jacobian(new)["mean"].abs().median() < 3


def test_a_constant_site_that_moves_is_predicted_at_its_own_size():
    fit = hg.SMap(E=1, **KEYS).fit(ricker_sites())
    moved = fit.predict({"site": [3, 3], "t": [90, 91], "y": [8, np.nan]}).iloc[-1]
    assert 0 <= moved["lower"] < moved["upper"] < 14


@pytest.mark.parametrize("kind", S_MAPS)
def test_levels_are_not_skill(kind):
    noise = [[1], [3], [10]] * (5 + np.random.default_rng(0).normal(size=(5, 3, 40)))
    fits = [kind(scaling="global", **KEYS).fit(sites(*series), seed=1) for series in noise]
    assert np.median([fit.summary()["loo_r2"] for fit in fits]) < 0.15
    assert np.median([fit.tuning()["r2"].max() for fit in fits]) < 0.25
    assert any("groups differ" in caution for caution in overview(fits[0]).cautions)
