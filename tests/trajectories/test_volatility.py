"""A volatility and a chance of repeating for each individual."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hiergp as hg
from hiergp.data.transforms import Transform
from hiergp.kernels import Brownian, Constant
from hiergp.predictive import PointMassMixture
from hiergp.trajectories.query import Query
from hiergp.trajectories.volatility import NODES, IndividualVolatility, ResidualStats

MODEL = hg.TrajectoryGP("y", "time", "id", transform=None)


def walks(count=150, visits=9, stalling=0.0, seed=0):
    """Random walks whose variances are inverse chi-squared; some readings copy the one before."""
    rng = np.random.default_rng(seed)
    volatility = np.sqrt(4 / rng.chisquare(4, (count, 1)))
    y = rng.normal(100, 10, (count, 1)) + (volatility * rng.normal(size=(count, visits))).cumsum(1)
    for visit in range(1, visits):
        y[:, visit] = np.where(rng.random(count) < stalling, y[:, visit - 1], y[:, visit])
    who, time = np.indices(y.shape).reshape(2, -1)
    return pd.DataFrame({"id": who, "time": time, "y": y.ravel(), "volatility": volatility[who, 0]})


@pytest.fixture(scope="module")
def fit():
    return MODEL.fit(walks(stalling=0.3), method="map")


def test_intervals_hold_for_calm_and_for_volatile_individuals():
    data = walks(600)
    fit, last = MODEL.fit(data.query("time < 8"), method="map"), data.query("time == 8")
    assert 3 < fit.volatility.dof < 5.5
    table = fit.predict(last, level=0.8)
    inside = last["y"].between(table["lower"], table["upper"])
    by_half = inside.groupby(last["volatility"] > last["volatility"].median()).mean()
    assert by_half.between(0.72, 0.88).all()


def test_the_components_stand_for_students_t():
    residual_stats = ResidualStats(*np.array([[6.0], [5.0], [9.0], [5.0], [0.0], [0.0], [1.0]]))
    factors = IndividualVolatility(3.0, 0.5, 0.0, 1.0).sd_factors(residual_stats, NODES)
    exact = stats.t(8, scale=np.sqrt(10.5 / 8))
    for level in (0.6, 0.9, 0.975):
        assert stats.norm.cdf(exact.ppf(level) / factors).mean() == pytest.approx(level, abs=3e-3)


def test_a_point_mass_mixture_agrees_with_its_draws():
    rows = np.ones(100_000)
    loc, scale = np.outer([0.0, 0.5], rows), np.outer([0.3, 0.6], rows)
    many = PointMassMixture(loc, scale, Transform(0.0), value=1.1 * rows, chance=0.3 * rows)
    draws, one = many.draw(np.random.default_rng(0)), many.take([0])
    levels = [0.05, 0.25, 0.45, 0.7, 0.95]
    assert one.quantiles(levels).ravel() == pytest.approx(np.quantile(draws, levels), rel=0.02)
    assert one.quantiles([0.45]) == 1.1
    assert np.ravel(one.moments()) == pytest.approx([draws.mean(), draws.var()], rel=0.03)
    assert one.probability_below(1.1) == pytest.approx((draws <= 1.1).mean(), abs=0.01)


def test_only_later_readings_may_repeat(fit):
    assert fit.volatility.repeat_rate == pytest.approx(0.3, abs=0.04)
    query = Query.of(fit._design, fit._curves, True)
    chance = fit._curves.predictive(query.at(np.array([8.0, 9, 12])).flat(), True).chance
    past, soon, late = chance.reshape(-1, 3).mean(axis=0)
    assert (past, late) == (0, pytest.approx(soon / 2))
    assert soon == pytest.approx(0.3, abs=0.04)


def test_random_curves_and_slopes_share_the_volatility(fit):
    calm, wild = np.argsort(fit._curves.residual_stats.squares[:-1])[[0, -1]].tolist()
    bands = fit.predict({"id": [calm, wild], "time": 11}, include_noise=False, level=0.8)
    for who, band in zip((calm, wild), bands.itertuples(), strict=True):
        inputs = Query.of(fit._design, fit._curves, who).at(np.array([10.0, 11]))
        paths = fit._curves.paths(inputs, 40_000, np.random.default_rng(0))[:, 0]
        assert (paths[:, 1] < band.upper).mean() == pytest.approx(0.9, abs=0.01)
        upper = fit.slope(10.5, individuals=who, window=1, level=0.8)["upper"][0]
        assert (np.diff(paths) < upper).mean() == pytest.approx(0.9, abs=0.01)
    assert bands["sd"][1] > 3 * bands["sd"][0]


@pytest.mark.parametrize("newcomers", [1, 30], ids=["update", "rebuild"])
def test_given_scans_update_the_volatility_as_training_rows_would(fit, newcomers):
    scans = walks(newcomers, stalling=0.3, seed=1).assign(id=lambda d: d["id"] + 1000)
    scans = pd.concat([scans, pd.DataFrame({"id": [3], "time": [9], "y": [120.0]})])
    both = replace(MODEL, individual=fit._resolved.individual)
    both = both.fit(pd.concat([fit._design.table.frame, scans]), method="map")
    both = replace(both, _resolved=fit._resolved, _posterior=fit._posterior)
    visits = {"id": [1000, 3, 4, 5000], "time": 10}
    expected = both.predict(visits).to_numpy()
    assert fit.predict(visits, given=scans).to_numpy() == pytest.approx(expected, rel=0.02)


def test_newcomers_and_the_population_keep_the_shared_volatility(fit):
    plain, new = (
        replace(fit, _resolved=replace(fit._resolved, volatility=None)),
        {"id": 999, "time": [2, 12]},
    )
    assert fit.predict(new).to_numpy() == pytest.approx(plain.predict(new).to_numpy())
    assert fit.population().to_numpy() == pytest.approx(plain.population().to_numpy())


def test_one_reading_says_nothing_of_volatility(fit):
    plain, scan = (
        replace(fit, _resolved=replace(fit._resolved, volatility=None)),
        {"id": 999, "time": [0], "y": 90},
    )
    ours, theirs = (
        each.predict({"id": 999, "time": 3}, given=scan, include_noise=False)
        for each in (fit, plain)
    )
    assert ours.to_numpy() == pytest.approx(theirs.to_numpy())


def test_volatility_is_saved_and_shown(fit, tmp_path):
    fit.save(tmp_path / "fit.hiergp")
    visits = {"id": [1, 2], "time": 9}
    assert hg.load(tmp_path / "fit.hiergp").predict(visits).equals(fit.predict(visits))
    assert "own volatility" in fit.candidates.query("chosen")["individual"].item()


@pytest.mark.parametrize(
    ("count", "settings"),
    [(30, {}), (60, {"individual": Constant() + Brownian()}), (60, {"noise": 0.1})],
)
def test_small_cohorts_and_specified_models_have_no_individual_volatility(count, settings):
    fit = replace(MODEL, **settings).fit(walks(count, stalling=0.3), method="map")
    assert fit.volatility is None
