"""Groups that have died out."""

import numpy as np
import pandas as pd
import pytest
from edm.smap.cases import KEYS, S_MAPS, living, sites
from numpy.testing import assert_allclose

import hiergp as hg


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
