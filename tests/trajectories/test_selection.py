import numpy as np

import hiergp as hg
from hiergp.base import overview


def test_defaults_notice_curves_that_return_to_their_level():
    rng, time = np.random.default_rng(0), np.arange(15.0)
    waves = rng.multivariate_normal(0 * time, np.exp(-((time[:, None] - time) ** 2) / 2), 100)
    data = hg.simulate.tumours(100, 15).assign(volume=waves.ravel())
    fit = hg.TrajectoryGP("volume", "time", "patient").fit(data, method="map")
    assert "Matern52" in overview(fit).choices["individual kernel"]
    assert overview(fit).choices["transform"] == "none (chosen automatically)"
