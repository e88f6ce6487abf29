import numpy as np
import pytest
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
    if fit.has_slopes:
        gain = fit.fitted()["median"].dropna().repeat(2)
        assert_allclose(fit.jacobian()["mean"], by_hand.jacobian()["mean"] * gain.to_numpy())


def test_a_logarithm_of_zero_is_refused():
    with pytest.raises(hg.DataError, match="log1p"):
        hg.SMap(y="count", time="time", transform="log").fit(DATA.assign(count=DATA.index % 7))
