"""Sites that differ in size, or have died out."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hiergp as hg

S_MAPS = [hg.SMap, hg.RegularisedSMap, partial(hg.MDRSMap, views=20, keep=3, alpha=0.5)]
KEYS = {"y": "y", "time": "t", "group": "site"}


def sites(*series):
    parts = [pd.DataFrame({"site": i, "t": range(len(y)), "y": y}) for i, y in enumerate(series)]
    return pd.concat(parts, ignore_index=True)


def living(seed=0):
    return hg.simulate.ricker(60, seed=seed)["abundance"].to_numpy()


@pytest.mark.parametrize("kind", S_MAPS)
def test_levels_are_neither_skill_nor_nonlinearity(kind):
    noise = [[1], [3], [10]] * (5 + np.random.default_rng(0).normal(size=(10, 3, 40)))
    fits = [kind(**KEYS).fit(sites(*series), seed=1) for series in noise]
    assert sum("look nonlinear" in fit.findings()[0] for fit in fits) <= 3
    assert np.median([fit.summary()["loo_r2"] for fit in fits]) < 0.15
    assert np.median([fit.tuning()["r2"].max() for fit in fits]) < 0.25
    assert any("groups differ" in caution for caution in fits[0].cautions())


def test_nonlinear_sites_of_different_sizes_are_still_called_so():
    fit = hg.SMap(**KEYS).fit(sites(*(size * living(size) for size in (1, 3, 10))))
    assert "look nonlinear" in fit.findings()[0]


@pytest.mark.parametrize("kind", [hg.Simplex, *S_MAPS])
@pytest.mark.parametrize(("floor", "transform"), [(0, None), (0, "sqrt"), (0.001, "log")])
def test_a_site_that_died_out_stays_so(kind, floor, transform):
    table = sites(floor + living(), np.full(60, floor), floor + living(1) * (np.arange(60) < 30))
    fit = kind(transform=transform, **KEYS).fit(table, seed=1)
    ahead = fit.forecast(4, paths=50, seed=1)
    assert_allclose(ahead.query("site > 0")[["mean", "lower", "upper"]], floor, atol=1e-12)
    assert_allclose(fit.skeleton(4).query("site > 0").iloc[:, -1], floor, atol=1e-12)
    assert (ahead.query("site == 0")["sd"] > 0).all()


def test_a_site_that_came_back_before_may_do_so_again():
    dormant = living() * (np.arange(60) % 20 < 12)
    assert (hg.Simplex(**KEYS).fit(sites(dormant)).forecast(3, seed=1)["upper"] > 0).all()


def test_a_site_that_is_seen_again_is_alive():
    fit = hg.Simplex(E=1, **KEYS).fit(sites(living(), np.zeros(60)))
    later = pd.DataFrame({"site": 1, "t": [60, 61], "y": [np.median(living()), np.nan]})
    assert list(fit.predict(later)["mean"] > 0) == [False, True]


def test_extinct_sites_do_not_narrow_the_intervals_of_the_living():
    alone, among = (
        hg.Simplex(E=1, exclude=0, **KEYS).fit(sites(living(), *np.zeros((count, 60))))
        for count in (0, 6)
    )
    assert among.fitted()["sd"][:60].median() > 0.6 * alone.fitted()["sd"].median()
