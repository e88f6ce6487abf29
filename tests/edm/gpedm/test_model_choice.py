import numpy as np
import pandas as pd
import pytest

import hiergp as hg

KEYS = {"y": "abundance", "time": "time"}
NOISY = hg.simulate.ricker(50, observation_noise=0.25)


def test_a_clean_nonlinear_series_ends_at_exact_lags():
    data = hg.simulate.ricker(100, seed=1)
    fit, exact = (hg.GPEDM(**KEYS, observation_noise=x).fit(data) for x in ("auto", 0))
    pd.testing.assert_frame_equal(fit.forecast(3, seed=1), exact.forecast(3, seed=1))
    assert "observation error: none found" in repr(fit)
    assert fit.states()["median"].equals(data["abundance"])


def test_with_exact_lags_the_states_still_fill_a_gap():
    data = hg.simulate.ricker(60, seed=1)
    states = hg.GPEDM(**KEYS, observation_noise=0).fit(data.drop(index=30)).states()
    assert states["lower"][30] < data["abundance"][30] < states["upper"][30]
    assert np.flatnonzero(states["sd"]).tolist() == [30]


@pytest.mark.parametrize(
    ("settings", "reason"),
    [({"fixed": {"ve": 0.1}}, "fixed"), ({"E": 2, "horizon": 3}, "that horizon")],
)
def test_settings_of_the_exact_model_get_it_and_say_so(settings, reason):
    assert f"left out, because of {reason}" in repr(hg.GPEDM(**KEYS, **settings).fit(NOISY))
    with pytest.raises(hg.SettingError, match=f"With {reason} the lags are taken as exact"):
        hg.GPEDM(**KEYS, **settings, observation_noise=0.2)


def test_a_root_of_a_zero_has_a_finite_slope():
    counts = NOISY.assign(abundance=np.floor(3 * NOISY["abundance"]))
    slopes = hg.GPEDM(**KEYS, x_transform="sqrt").fit(counts).jacobian()
    assert np.isfinite(slopes[["mean", "lower", "upper"]]).all(axis=None)


def test_too_many_responses_are_refused_at_once():
    with pytest.raises(hg.DataError, match="links from a lag to a response, and the limit is"):
        hg.GPEDM(y=[f"x{k}" for k in range(2000)], time="time").fit(NOISY)
