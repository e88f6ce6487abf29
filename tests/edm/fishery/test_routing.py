import pytest
from edm.cases import slow_stock

import hiergp as hg
from hiergp.base import overview

KEYS = {"y": "index", "catch": "catch", "time": "time", "catchability": 0.01}


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"observation_noise": 0}, "observation_noise=0"),
        ({"fixed": {"ve": 0.1}}, "a value or prior for ve"),
        ({"transform": "growth"}, "transform='growth'"),
        ({"tau": 2}, "lags of the index"),
    ],
)
def test_a_setting_of_the_gp_takes_the_index_as_exact_and_says_so(settings, named):
    fit = hg.Fishery(**KEYS, **settings).fit(slow_stock(0))
    assert "ve" in fit.params
    assert named in overview(fit).choices["observation error"]
    with pytest.raises(hg.SettingError, match=named):
        fit.status()


@pytest.mark.parametrize("asked", [{"observation_noise": 0.2}, {"fixed": {"growth_rate": 0.5}}])
def test_settings_of_the_two_models_do_not_mix(asked):
    with pytest.raises(hg.SettingError, match="index is taken as exact"):
        hg.Fishery(**KEYS, transform=None, **asked)
