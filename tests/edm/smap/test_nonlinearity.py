"""The finding of nonlinearity, with groups of different sizes."""

import numpy as np
import pytest
from edm.smap.cases import KEYS, S_MAPS, living, sites

import hiergp as hg
from hiergp.base import overview


@pytest.mark.parametrize("kind", S_MAPS)
def test_levels_are_neither_skill_nor_nonlinearity(kind):
    noise = [[1], [3], [10]] * (5 + np.random.default_rng(0).normal(size=(10, 3, 40)))
    fits = [kind(**KEYS).fit(sites(*series), seed=1) for series in noise]
    assert sum("look nonlinear" in overview(fit).findings[0] for fit in fits) <= 3
    assert np.median([fit.summary()["loo_r2"] for fit in fits]) < 0.15
    assert np.median([fit.tuning()["r2"].max() for fit in fits]) < 0.25
    assert any("groups differ" in caution for caution in overview(fits[0]).cautions)


def test_nonlinear_sites_of_different_sizes_are_still_called_so():
    fit = hg.SMap(**KEYS).fit(sites(*(size * living(size) for size in (1, 3, 10))))
    assert "look nonlinear" in overview(fit).findings[0]
