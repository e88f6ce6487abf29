"""A spread for each arm, and a volatility and a chance of repeating for each individual."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from trajectories.cohorts import fit_mice, mice

import hiergp as hg
from hiergp.data.transforms import Transform
from hiergp.kernels import Brownian, Constant
from hiergp.predictive import PointMassMixture
from hiergp.trajectories.likelihood import Likelihood
from hiergp.trajectories.query import Query
from hiergp.trajectories.scale_factors import FactorPosterior, factor_likelihoods

MODEL = hg.TrajectoryGP("y", "time", "id", transform=None)


def walks(count=80, visits=9, stalling=0.0, seed=0):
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
    data = walks(400)
    fit, last = MODEL.fit(data.query("time < 8"), method="map"), data.query("time == 8")
    assert fit.summary().loc["spread.volatility", "median"] == pytest.approx(0.4, abs=0.08)
    table = fit.predict(last, level=0.8)
    inside = last["y"].between(table["lower"], table["upper"])
    by_half = inside.groupby(last["volatility"] > last["volatility"].median()).mean()
    assert by_half.between(0.72, 0.88).all()


def test_a_factors_posterior_is_the_conjugate_one():
    rows, squares = np.array([5.0, 40]), np.array([20.0, 10])
    table = factor_likelihoods(lambda logs: squares * np.exp(-2 * logs) - rows, np.zeros(2))
    levels = np.array([[0.05], [0.5], [0.95]])
    found = FactorPosterior.given_spread(table, 100.0).quantiles(np.tile(levels, 2))
    assert found == pytest.approx(np.log(squares / stats.chi2.isf(levels, rows)) / 2, abs=0.02)


def test_one_sweep_gives_each_arm_its_own_likelihood():
    fit = fit_mice(mice(0.1, 0.05))
    resolved, rows, options = fit._resolved, fit._design.observations, fit._design.solver_options
    theta = resolved.thetas(fit._posterior.draws[0])
    solver = options.build(resolved, rows, options.basis(resolved, rows, theta[None]))
    likelihood, values = Likelihood(resolved, rows, solver), []
    found = np.log(likelihood.of_arm_factors(theta)[0][0, [80, 100, 120]])
    for log in (-1, 0, 1):
        theta[resolved.structure.arm_factors(0).start] = log
        values.append(likelihood.value(theta))
    assert np.diff(found) == pytest.approx(np.diff(values), abs=0.15)


def test_a_small_and_varied_arm_widens_the_contrast_as_in_welchs_test():
    steady = mice(0.1, 0.1, spread=0.01, seed=1).query("arm == 'veh'")
    table = pd.concat([steady, steady.assign(mouse=steady["mouse"] + "b", v=steady["v"] * 1.1)])
    varied = mice(0.1, 0.1, spread=0.04).query("arm == 'drug' and mouse < 'drug6'")
    fit = fit_mice(table := pd.concat([table, varied]))
    band = fit.contrast("drug", "veh", 28).iloc[0]
    errors = np.log(table.query("day == 28").set_index("arm")["v"]).groupby("arm").sem()
    assert 1.8 < np.log(band["upper"] / band["lower"]) / 2 / np.hypot(*errors) < 3
    ratios = fit.arm_parameters().query("quantity == 'ratio'").set_index("parameter")
    assert ratios.loc["spread.trend", "lower"] > 1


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
    assert fit._resolved.repeats.rate == pytest.approx(0.3, abs=0.04)
    query = Query.of(fit._design, fit._curves, True)
    chance = fit._curves.predictive(query.at(np.array([8.0, 9, 12])).flat(), True).chance
    past, soon, late = chance.reshape(-1, 3).mean(axis=0)
    assert (past, late) == (0, pytest.approx(soon / 2))
    assert soon == pytest.approx(0.3, abs=0.04)


def test_random_curves_and_slopes_share_the_volatility(fit):
    calm, wild = np.argsort(fit.individual_parameters()["median"].to_numpy())[[0, -1]].tolist()
    bands = fit.predict({"id": [calm, wild], "time": 11}, include_noise=False, level=0.8)
    for who, band in zip((calm, wild), bands.itertuples(), strict=True):
        inputs = Query.of(fit._design, fit._curves, who).at(np.array([10.0, 11]))
        paths = fit._curves.paths(inputs, 40_000, np.random.default_rng(0))[:, 0]
        assert (paths[:, 1] < band.upper).mean() == pytest.approx(0.9, abs=0.01)
        upper = fit.slope(10.5, individuals=who, window=1, level=0.8)["upper"][0]
        assert (np.diff(paths) < upper).mean() == pytest.approx(0.9, abs=0.01)
    assert bands["sd"][1] > 3 * bands["sd"][0]


@pytest.mark.parametrize("newcomers", [3])
def test_given_scans_update_the_volatility_as_training_rows_would(fit, newcomers):
    scans = walks(newcomers, stalling=0.3, seed=1).assign(id=lambda d: d["id"] + 1000)
    scans = pd.concat([scans, pd.DataFrame({"id": [3], "time": [9], "y": [120.0]})])
    both = replace(MODEL, individual=fit._resolved.individual)
    both = both.fit(pd.concat([fit._design.table.frame, scans]), method="map")
    both = replace(both, _resolved=fit._resolved, _posterior=fit._posterior)
    visits = {"id": [1000, 3, 4, 5000], "time": 10}
    expected = both.predict(visits).to_numpy()
    assert fit.predict(visits, given=scans).to_numpy() == pytest.approx(expected, rel=0.04)


def test_replicates_have_the_heavy_tails_and_the_repeats(fit):
    steps = fit.replicates(10, new=True).groupby(["replicate", "id"])["y"].diff().dropna()
    assert (steps == 0).mean() == pytest.approx(0.3, abs=0.05)
    assert stats.kurtosis(steps[steps != 0]) > 2


def test_the_typical_curve_does_not_favour_the_steady():
    data = walks(60)
    data["y"] += data["volatility"] * data["time"]
    rise = data.groupby("time")["y"].mean().diff().sum()
    fit = MODEL.fit(data, method="map")
    assert fit._resolved.vary
    assert fit.population([0, 8])["median"].diff().sum() == pytest.approx(rise, rel=0.03)


def test_a_small_cohort_may_have_it_and_any_may_ask():
    assert MODEL.fit(walks(25, 15), method="map")._resolved.vary == ("volatility",)
    asked = replace(MODEL, vary="volatility", individual=Constant() + Brownian())
    assert len(asked.fit(walks(6), method="map").individual_parameters()) == 6


def test_volatility_is_saved_and_shown(fit, tmp_path):
    fit.save(tmp_path / "fit.hiergp")
    visits = {"id": [1, 2], "time": 9}
    assert hg.load(tmp_path / "fit.hiergp").predict(visits).equals(fit.predict(visits))
    assert "own: volatility and chance of repeating" in str(fit)


@pytest.mark.parametrize(
    "settings", [{"vary": []}, {"individual": Constant() + Brownian()}, {"noise": 0.1}]
)
def test_specified_models_have_no_terms_added(settings):
    table = walks(30, stalling=0.3).assign(arm=lambda d: d["id"] % 2)
    resolved = replace(MODEL, arm="arm", **settings).fit(table, method="map")._resolved
    assert (resolved.vary, resolved.repeats) == ((), None)
    assert bool(resolved.structure.by_arm) == ("vary" in settings)
