import numpy as np
import pandas as pd
import pytest
from edm.smap.cases import KEYS, living, sites
from numpy.testing import assert_allclose

from hiergp.edm.model import Embedding
from hiergp.edm.scaling import (
    Scaling,
    constant_levels,
    mean_and_sd,
    resolve_scaling,
)

GROUP = np.repeat([0, 1, 3], 6)
VALUES = np.random.default_rng(0).lognormal(GROUP)
VALUES[2] = np.nan
VALUES[GROUP == 3] = 0.1


def test_an_empty_group_borrows_the_pooled_figures_and_a_constant_one_the_typical_cv():
    pooled = pd.Series(VALUES).agg(["mean", "std"])
    expected = pd.Series(VALUES).groupby(GROUP).agg(["mean", "std"]).reindex(range(5))
    expected.loc[3, "std"] = 0.1 * (expected["std"] / expected["mean"])[:2].median()
    assert_allclose(mean_and_sd(VALUES, GROUP, 5, "local").T, expected.fillna(pooled))


def test_each_column_is_scaled_in_its_own_way():
    scaling = Scaling.of(
        np.tile(VALUES[:, None], 3), GROUP, ["local", "global", "none"], [False] * 3
    )
    first, unseen = scaling.scale(np.array([0, 9]))
    pooled = np.nanstd(VALUES, ddof=1)
    assert_allclose(first, [np.nanstd(VALUES[:6], ddof=1), pooled, 1])
    assert_allclose(unseen, [pooled, pooled, 1])


def panel_of(*series):
    return Embedding(**KEYS)._training_data(sites(*series)).panel


def noise(seed, groups, steps):
    return np.random.default_rng(seed).normal(size=(groups, steps))


@pytest.mark.parametrize(
    ("expected", "simulate"),
    [
        ("global", lambda seed: [living(seed + 100 * i) for i in range(4)]),
        ("global", lambda seed: noise(seed, 30, 6).cumsum(axis=1)),
        ("global", lambda seed: noise(seed, 5, 40).cumsum(axis=1) + 20 * noise(seed, 5, 1)),
        ("global", lambda seed: [*noise(seed, 3, 40), np.full(40, 1e6)]),
        ("local", lambda seed: [living(seed), 3 * living(seed + 100)]),
        ("local", lambda seed: noise(seed, 3, 40) + np.array([[0], [3], [6]])),
        ("local", lambda seed: (5 + noise(seed, 100, 20)) * np.append(1e-3, np.ones(99))[:, None]),
    ],
)
def test_scaling_is_local_only_if_groups_differ_in_level_or_spread(expected, simulate):
    chosen = [resolve_scaling(panel_of(*simulate(seed)), "y") for seed in range(10)]
    assert chosen.count(expected) >= 9


def test_a_group_is_constant_only_if_no_other_changed_after_as_long():
    rare = np.append(np.zeros(8), [1, 0, 2])
    levels = constant_levels(panel_of(rare, np.zeros(7), np.zeros(9), np.full(11, 3)), "y")
    assert_allclose(levels, [np.nan, np.nan, 0, 3])
