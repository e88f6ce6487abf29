"""How views are drawn, ranked and kept."""

import numpy as np
import pytest
from edm.mdr.cases import NAMES, scorer_of
from numpy.testing import assert_allclose

import hiergp as hg
from hiergp.data.lags import Lag
from hiergp.edm.mdr.views import _draw_views, approximate_skill


@pytest.mark.parametrize("lead", [1, 3])
def test_the_quick_ranking_of_views_is_close_to_the_exact_one(network, lead):
    scorer = scorer_of(network.assign(x3=network["x3"].where(network["time"] != 40)), lead)
    values = scorer.values([Lag(name, lag) for name in NAMES for lag in range(3)])
    views, future = _draw_views(15, 4, 40, np.random.default_rng(0)), scorer.future("x1")
    exact = [scorer.skill(values[:, view], future)[1][0] for view in views]
    errors = np.abs(approximate_skill(scorer, values, future, views) - exact)
    assert np.median(errors) < 1e-4
    assert errors.max() < 0.01


def test_views_are_drawn_evenly_without_a_repeated_lag():
    views = _draw_views(6, 3, 20_000, np.random.default_rng(0))
    assert (np.diff(views) > 0).all()
    assert_allclose(np.unique(views, axis=0, return_counts=True)[1], [2000] * 10, rtol=0.08)


def test_views_hold_the_target_and_only_accepted_drivers(network):
    noise = np.random.default_rng(3).normal(size=len(network))
    model = hg.MDRSMap(y="x2", x=[*NAMES, "noise"], time="time", E=3)
    fit = model.fit(network.assign(noise=noise), seed=1)
    screening, views = fit.screening().set_index("source"), fit.views()
    assert not screening.loc["noise", "accepted"]
    used = {name[:-2] for view in views["view"] for name in view.split(", ")}
    assert used <= set(screening.index[screening["accepted"]])
    assert views["view"].str.startswith("x2_1").all()
    assert views["rho"].is_monotonic_decreasing
    assert_allclose(views["weight"], views["rho"] / views["rho"].sum())


def test_with_no_driver_the_view_is_the_targets_own_past(network):
    fit = hg.MDRSMap(y="x1", x=NAMES, time="time", E=3).fit(network[:20], seed=1)
    assert list(fit.views()["view"]) == ["x1_1, x1_4, x1_5"]
