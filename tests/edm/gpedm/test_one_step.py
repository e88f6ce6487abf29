import numpy as np
import pandas as pd
import pytest
from edm.cases import NETWORK, SPECIES, central_difference
from numpy.testing import assert_allclose
from support import shared

import hiergp as hg
from hiergp.edm.results import step_model_of


@pytest.mark.parametrize(
    "settings",
    [
        {"transform": None},
        {"transform": "log"},
        {"transform": 1, "scaling": None},
        {"transform": "difference"},
        {"transform": "growth", "x_transform": {"x2": "log"}},
        {"transform": "sqrt", "x_transform": "log1p", "scaling": None},
        {"transform": "growth", "linear_prior": "global", "x_transform": "log"},
        {"transform": None, "blend": 0.4, "season": 7},
        {"transform": "growth", "blend": 0.4, "x_transform": {"x2": "log"}},
        {"transform": "sqrt", "blend": 0.4},
    ],
    ids=str,
)
def test_the_jacobian_is_the_slope_of_the_predicted_mean(settings):
    fit = hg.GPEDM(y="x1", x=["x1", "x2"], time="time", E=2, observation_noise=0, **settings).fit(
        NETWORK
    )
    for link in fit.jacobian().query("time == @NETWORK.time[50]").itertuples():
        assert_allclose(
            link.mean,
            central_difference(fit, NETWORK, 50, link.source, link.lag),
            rtol=2e-3,
            atol=1e-5,
        )


def test_a_community_matrix_and_its_intervals():
    covered = []
    for seed in range(4):
        data, truth = hg.simulate.ricker_network.with_truth(3, 150, seed=seed)
        both = (
            hg.GPEDM(y=SPECIES, time="time", observation_noise=0)
            .fit(data)
            .jacobian()
            .merge(truth["jacobian"])
        )
        apart, real = both.query("target != source"), both.query("value != 0")
        assert both["mean"].corr(both["value"]) > 0.98
        assert apart["mean"].corr(apart["value"]) > 0.93
        assert ((real["p_positive"] > 0.5) == (real["value"] > 0)).mean() > 0.9
        covered.append(real["value"].between(real["lower"], real["upper"]).mean())
    assert 0.88 < np.mean(covered) < 0.995


def test_forecasts_cover_chaos_at_every_step():
    covered = []
    for seed in range(60):
        data = hg.simulate.ricker(88, seed=seed)
        fit = hg.GPEDM(
            y="abundance", time="time", E=1, transform="growth", observation_noise=0
        ).fit(data[:80])
        ahead, later = fit.forecast(8, paths=300, seed=seed), data["abundance"][80:].to_numpy()
        covered.append((ahead["lower"] <= later) & (later <= ahead["upper"]))
    assert np.mean(covered, axis=0).min() > 0.85
    assert 0.91 < np.mean(covered) < 0.985


def test_a_sparse_approximation_gives_the_exact_intervals_of_slopes_and_forecasts(monkeypatch):
    data = hg.simulate.ricker(900)
    fits = [hg.GPEDM(y="abundance", time="time", E=2, transform="growth").fit(data) for _ in "ab"]
    approximate, ahead = fits[0].jacobian(data[:80]), fits[0].forecast(5, paths=200, seed=1)
    assert step_model_of(fits[0]).gp.sparse_approximation().inducing_x is not None
    monkeypatch.setattr("hiergp.regression.posterior._MIN_ROWS_FOR_SPARSE", 1000)
    exact = fits[1].jacobian(data[:80])
    assert_allclose(approximate["mean"], exact["mean"], rtol=1e-3, atol=1e-5)
    assert_allclose(approximate["sd"], exact["sd"], rtol=0.05)
    pd.testing.assert_frame_equal(ahead, fits[1].forecast(5, paths=200, seed=1), rtol=0.005)


def test_the_jacobian_knows_of_the_floor_at_zero():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"time": range(200), "rain": rng.uniform(1, 4, 200)})
    data["y"] = np.abs(data["rain"].shift() - 1 + rng.normal(0, 0.4, 200))
    fit = hg.GPEDM(y="y", x={"rain": [1]}, time="time").fit(data)
    row = data["rain"][:-1].idxmin() + 1
    assert str(step_model_of(fit).response) == "none"
    assert_allclose(
        fit.jacobian()["mean"][row - 1], central_difference(fit, data, row, "rain", 1), rtol=1e-3
    )


def test_means_stay_plausible_where_nothing_is_known():
    data = hg.simulate.theta_logistic(50)
    late = data[(data["population"] == data["population"][0]) | (data["time"] > 40)]
    fit = hg.GPEDM(y="abundance", time="time", group="population", transform="growth").fit(late)
    record = data["abundance"].max()
    assert fit.cross_validate()["mean"].max() < 3 * record
    early = fit.cross_validate("sequential").dropna()
    assert (early["upper"] <= np.maximum(3 * record, 10 * early["median"]) * (1 + 1e-9)).all()


@pytest.mark.parametrize("noise", [0, "auto"])
def test_forecasts_of_counts_do_not_run_away_past_the_highest_value(noise):
    worst = []
    for seed in range(20):
        density = hg.simulate.ricker(40, seed=seed)["abundance"]
        counts = np.random.default_rng(seed).poisson(10 * density / density.mean())
        model = hg.GPEDM(y="count", time="time", E=1, transform="growth", observation_noise=noise)
        ahead = model.fit({"time": range(40), "count": counts}).forecast(10, paths=300, seed=1)
        worst.append(ahead["mean"].max() / counts.max())
    assert max(worst) < 1.2


@pytest.mark.parametrize("y", ["Di1", "Di2", "He"])
@pytest.mark.parametrize("noise", [0, "auto"])
def test_a_seasonal_forecast_of_blooms_does_not_feed_on_itself(y, noise):
    lake = pd.read_csv(shared("data/lake_zurich.csv"))
    fit = hg.GPEDM(y=y, time=["year", "month"], season=12, observation_noise=noise).fit(lake)
    assert fit.forecast(36, paths=200, seed=1)["mean"].max() < lake[y].max()


def test_a_line_under_a_transform_does_not_carry_a_community_away():
    lake = pd.read_csv(shared("data/lake_zurich.csv"))
    for transform in ("log1p", "sqrt"):
        settings = {"E": 1, "linear_prior": "global", "transform": transform}
        fit = hg.GPEDM(y=["Di1", "He"], time=["year", "month"], **settings).fit(lake)
        highest = fit.forecast(30, paths=200, seed=1).groupby("target")["mean"].max()
        assert (highest < lake[highest.index].max()).all()


@pytest.mark.parametrize(
    "settings",
    [{"transform": "growth"}, {"transform": "log", "x_transform": "log", "linear_prior": "global"}],
)
def test_steady_growth_goes_on_past_the_highest_value(settings):
    growing = np.exp(np.random.default_rng(0).normal(0.5, 0.01, 40).cumsum())
    model = hg.GPEDM(y="y", time="time", E=1, observation_noise=0, **settings)
    fit = model.fit({"time": range(30), "y": growing[:30]})
    assert_allclose(fit.forecast(10, paths=200, seed=1)["median"], growing[30:], rtol=0.15)
    assert fit.skeleton(1000)["value"].notna().all()


@pytest.mark.parametrize("transform", ["log", "growth", "difference"])
def test_beyond_the_data_only_the_persistence_acts(transform):
    rng, logs = np.random.default_rng(0), [0.0]
    for _ in range(80):
        logs.append(0.6 * logs[-1] + rng.normal(0, 0.2))
    data = pd.DataFrame({"time": range(81), "y": np.exp(logs), "rain": rng.random(81)})
    settings = {"x": {"y": [1], "rain": [1]}, "transform": transform, "observation_noise": 0}
    fit = hg.GPEDM(y="y", time="time", **settings).fit(data)
    far = pd.DataFrame({"time": range(100, 104), "y": [10, 20, 40, 40], "rain": [5, 50, -9, 0]})
    scale = np.asarray if transform == "difference" else np.log
    median = fit.predict(far)["median"]
    assert 0.4 < np.diff(scale(median[1:3])) / np.diff(scale([10, 20])) < 0.8
    assert_allclose(fit.predict(far.assign(rain=[9, 9, -5, 0]))["median"], median)
    for link in fit.jacobian(far).query("time == 102").itertuples():
        nudged = far.assign(**{link.source: far[link.source] + 1e-4})
        slope = (fit.predict(nudged)["mean"][2] - fit.predict(far)["mean"][2]) / 1e-4
        assert_allclose(link.mean, slope, rtol=0.01, atol=1e-9)


def test_shared_variances_give_the_forecast_of_every_state_s_own(monkeypatch):
    data = hg.simulate.theta_logistic(15, theta=np.linspace(2.5, 3.5, 12))
    keys = {"y": "abundance", "time": "time", "group": "population"}
    fit = hg.GPEDM(**keys, E=2, transform="growth", observation_noise=0).fit(data)
    own = fit.forecast(5, paths=300, seed=1)
    monkeypatch.setattr("hiergp.edm.gpedm.representatives._MOST_IN_ALL", 100)
    shared = fit.forecast(5, paths=300, seed=1)
    widths = [table["upper"] - table["lower"] for table in (shared, own)]
    assert not shared.equals(own)
    assert_allclose(*widths, rtol=0.15)
    assert 0.99 < np.mean(widths[0] / widths[1]) < 1.03
