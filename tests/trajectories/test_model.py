from inspect import signature

import numpy as np
import pytest

import hiergp as hg
from hiergp.kernels import RBF


@pytest.mark.parametrize(
    "settings",
    [
        {"population": "RBF"},
        {"noise": -1},
        {"mean": np.exp},
        {"vary": "height"},
        {"group": "time"},
        {"arm_kernel": RBF()},
        {"inducing": 0},
        {"solver": "dense", "inducing": 5},
    ],
)
def test_unusable_settings_are_refused(model, settings):
    with pytest.raises(hg.SettingError):
        model(**settings)


def test_a_specification_shows_its_arguments_and_fit(model):
    shown = {name for name in dir(model()) if not name.startswith("_")}
    assert shown == {"fit", *signature(hg.TrajectoryGP).parameters}
