import numpy as np
import pytest
from numpy.testing import assert_allclose

import hiergp as hg
from hiergp.base import overview


def test_a_straight_line_is_found_though_its_phi_is_tiny():
    data = hg.simulate.henon(300).assign(unrelated=np.random.default_rng(0).normal(size=300))
    fit = hg.GPEDM(y="x", x={"x": [1, 2], "unrelated": [1]}, time="time").fit(data)
    assert_allclose(fit.summary()["effect"][["phi.x_2", "phi.unrelated_1"]], [0.3, 0], atol=0.02)
    assert overview(fit).findings[1].endswith("depends on x_1 and x_2.")
    with pytest.warns(hg.FitWarning, match="no clear effect of unrelated"):
        fit.bifurcation("unrelated", 3, steps=5)


def test_the_effect_counts_a_linear_prior():
    data = hg.simulate.ricker(100)
    model = {"y": "abundance", "time": "time", "E": 1, "transform": "growth"}
    plain, lined = (hg.GPEDM(**model, linear_prior=line).fit(data) for line in (None, "global"))
    assert_allclose(*(fit.summary()["effect"].iloc[0] for fit in (plain, lined)), rtol=0.05)


def test_irrelevant_predictors_are_seldom_named_at_the_mode_or_by_draws():
    named = []
    for seed in range(30):
        data = hg.simulate.ricker(60, seed=seed)
        data["unrelated"] = np.random.default_rng(100 + seed).normal(size=60)
        model = hg.GPEDM(
            y="abundance", x=["abundance", "unrelated"], time="time", E=1, observation_noise=0
        )
        named.append(overview(fit := model.fit(data)).findings[1])
    assert all("abundance_1" in finding for finding in named)
    assert sum("unrelated_1" in finding for finding in named) <= 4
    assert overview(model.fit(data, method="auto", seed=1)).findings == overview(fit).findings
