"""The library's transform, scaling and excluded rows."""

import numpy as np
import pytest
from edm.smap.cases import henon, series
from numpy.testing import assert_allclose

import hiergp as hg

DATA = hg.simulate.ricker(80)
DATA["logged"] = np.log(DATA["abundance"])


@pytest.mark.parametrize("kind", [hg.Simplex, hg.SMap, hg.RegularisedSMap])
def test_a_transform_is_a_fit_to_the_transformed_response_on_raw_lags(kind):
    settings = {"x": "abundance", "time": "time", "E": 2, "exclude": 0}
    fit = kind(y="abundance", transform="log", **settings).fit(DATA)
    by_hand = kind(y="logged", **settings).fit(DATA)
    columns = ["median", "lower", "upper"]
    assert_allclose(fit.fitted()[columns], np.exp(by_hand.fitted()[columns]))
    assert_allclose(fit.fitted(include_noise=False)["mean"], fit.fitted()["median"])
    assert (fit.forecast(5, seed=1)["lower"] > 0).all()
    assert hg.score(fit.cross_validate())["r2"]["model"] > 0.7
    if kind is not hg.Simplex:
        gain = fit.fitted()["median"].dropna().repeat(2)
        assert_allclose(fit.jacobian()["mean"], by_hand.jacobian()["mean"] * gain.to_numpy())


def test_a_logarithm_of_zero_is_refused():
    with pytest.raises(hg.DataError, match="log1p"):
        hg.SMap(y="count", time="time", transform="log").fit(DATA.assign(count=DATA.index % 7))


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
