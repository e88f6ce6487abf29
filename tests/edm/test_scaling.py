import numpy as np
import pandas as pd
from numpy.testing import assert_allclose

from hiergp.edm.scaling import Scaling, constant_groups, mean_and_sd

GROUP = np.repeat([0, 1, 3], 6)
VALUES = np.random.default_rng(0).lognormal(GROUP)
VALUES[2] = np.nan
VALUES[GROUP == 3] = 0.1


def test_empty_and_constant_groups_borrow_the_pooled_figures():
    pooled = pd.Series(VALUES).agg(["mean", "std"])
    expected = pd.Series(VALUES).groupby(GROUP).agg(["mean", "std"]).reindex(range(5))
    expected.loc[3, "std"] = np.nan
    assert_allclose(mean_and_sd(VALUES, GROUP, 5, "local").T, expected.fillna(pooled))
    assert list(constant_groups(VALUES, GROUP)) == [False, False, False, True]


def test_each_column_is_scaled_in_its_own_way():
    scaling = Scaling.of(np.tile(VALUES[:, None], 3), GROUP, ["local", "global", "none"])
    first, unseen = scaling.scale(np.array([0, 9]))
    pooled = np.nanstd(VALUES, ddof=1)
    assert_allclose(first, [np.nanstd(VALUES[:6], ddof=1), pooled, 1])
    assert_allclose(unseen, [pooled, pooled, 1])
