"""Jacobians, forecasts, honest skill, stability and harvests."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import shared

import hiergp as hg

NETWORK, TRUTH = hg.simulate.ricker_network.with_truth(3, 120, seed=3)
STOCK, STOCK_TRUTH = hg.simulate.ricker_harvest.with_truth(80, seed=2)
SPECIES = ["x1", "x2", "x3"]


def nudged(fit, data, row, column, lag):
    """The central difference of the predicted mean."""
    step = 1e-5 * data.loc[row - lag, column]
    shift = step * (data.index == row - lag)
    means = [
        fit.predict(data.assign(**{column: data[column] + s * shift}))["mean"][row] for s in (1, -1)
    ]
    return (means[0] - means[1]) / (2 * step)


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
    fit = hg.GPEDM(y="x1", x=["x1", "x2"], time="time", E=2, **settings).fit(NETWORK)
    for link in fit.jacobian().query("time == @NETWORK.time[50]").itertuples():
        assert_allclose(
            link.mean, nudged(fit, NETWORK, 50, link.source, link.lag), rtol=2e-3, atol=1e-5
        )


@pytest.mark.parametrize("transform", [None, "growth", "escapement_growth"])
def test_a_fishery_has_slopes_in_index_and_catch(transform):
    model = hg.Fishery(
        y="index", catch="catch", time="time", catchability=0.01, transform=transform
    )
    fit = model.fit(STOCK)
    for link in fit.jacobian().query("time == @STOCK.time[50]").itertuples():
        assert_allclose(link.mean, nudged(fit, STOCK, 50, link.source, 1), rtol=2e-3)


def test_a_community_matrix_and_its_intervals():
    held = []
    for seed in range(4):
        data, truth = hg.simulate.ricker_network.with_truth(3, 150, seed=seed)
        both = hg.GPEDM(y=SPECIES, time="time").fit(data).jacobian().merge(truth["jacobian"])
        apart, real = both.query("target != source"), both.query("value != 0")
        assert both["mean"].corr(both["value"]) > 0.98
        assert apart["mean"].corr(apart["value"]) > 0.93
        assert ((real["p_positive"] > 0.5) == (real["value"] > 0)).mean() > 0.9
        held.append(real["value"].between(real["lower"], real["upper"]).mean())
    assert 0.88 < np.mean(held) < 0.995


def test_forecasts_cover_chaos_at_every_step():
    held = []
    for seed in range(60):
        data = hg.simulate.ricker(88, seed=seed)
        fit = hg.GPEDM(y="abundance", time="time", E=1, transform="growth").fit(data[:80])
        ahead, later = fit.forecast(8, paths=300, seed=seed), data["abundance"][80:].to_numpy()
        held.append((ahead["lower"] <= later) & (later <= ahead["upper"]))
    assert np.mean(held, axis=0).min() > 0.85
    assert 0.91 < np.mean(held) < 0.985


@pytest.mark.parametrize("lags", [{"E": 2, "tau": 3}, {"E": 2, "horizon": 3}])
def test_steps_within_the_horizon_are_direct_predictions(lags):
    fit = hg.GPEDM(y=SPECIES, time="time", **lags).fit(NETWORK[:100])
    ahead, direct = fit.forecast(5, seed=1).query("step <= 3"), fit.predict(NETWORK[100:103])
    assert_allclose(
        ahead[["time", "mean", "sd", "lower"]], direct[["time", "mean", "sd", "lower"]], 1e-5
    )


def test_drivers_steer_a_forecast_and_dates_go_on():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"date": pd.date_range("2001-01-31", periods=80, freq="ME"), "heat": rng.normal(size=80)}
    )
    data["y"] = 2 * data["heat"] + rng.normal(0, 0.1, 80)
    fit = hg.GPEDM(y="y", x={"y": [1], "heat": [0]}, time="date").fit(data[:75])
    ahead = fit.forecast(5, drivers=data[75:], seed=1)
    assert list(ahead["date"]) == list(data["date"][75:])
    assert_allclose(ahead["mean"], data["y"][75:], atol=0.4)
    assert_allclose(fit.forecast(2, drivers={"heat": 1}, seed=1)["mean"], 2, atol=0.2)
    with pytest.raises(hg.DataError, match="needs 'heat' at step 3"):
        fit.forecast(3, drivers={"heat": [0, 0]})


def test_a_gap_near_the_end_does_not_stop_a_forecast():
    data = hg.simulate.hastings_powell(100).drop(98)
    ahead = hg.GPEDM(y="X", time="time", E=3).fit(data).forecast(3, seed=1)
    assert list(ahead["time"] - data["time"].max()) == [1, 2, 3]
    assert np.isfinite(ahead["mean"]).all()


def test_forward_validation_never_sees_the_future():
    data, model = hg.simulate.ricker(60), hg.GPEDM(y="abundance", time="time")
    spoilt = data.assign(abundance=data["abundance"].mask(data.index >= 52, -100.0 * data.index))
    clean, other = (model.fit(table).cross_validate()[["mean", "sd"]] for table in (data, spoilt))
    assert clean["mean"].count() == 20
    assert_allclose(clean[:53], other[:53])


def test_white_noise_gets_no_skill():
    r2 = []
    for seed in range(40):
        data = pd.DataFrame({"time": range(30), "y": np.random.default_rng(seed).normal(size=30)})
        r2.append(
            hg.score(hg.GPEDM(y="y", time="time", E=5).fit(data).cross_validate())["r2"]["model"]
        )
    assert np.mean(np.array(r2) > 0.2) <= 0.05


def test_a_surface_passes_through_the_conditional_curves():
    fit = hg.GPEDM(y="x1", x=["x1", "x2"], time="time", E=1).fit(NETWORK)
    gp = fit.conditional("x1_1", "x2_1", values=5)
    held = gp["x2_1"][3]
    curve = fit.conditional("x1_1", at={"x2_1": held}, values=5)
    assert_allclose(curve["mean"], gp.query("x2_1 == @held")["mean"])


@pytest.mark.parametrize(
    ("data", "settings", "truth"),
    [
        (hg.simulate.logistic(400, r=3.8), {"y": "x", "E": 1}, 0.432),
        (hg.simulate.henon(400), {"y": "x", "E": 2}, 0.419),
        (hg.simulate.henon(400), {"y": ["x", "y"], "E": 1}, 0.419),
        (hg.simulate.ricker(400, r=1.3, noise=0.02), {"y": "abundance", "E": 1}, np.log(0.3)),
    ],
    ids=["logistic", "henon lags", "henon state", "stable"],
)
def test_lyapunov_exponents(data, settings, truth):
    fit = hg.GPEDM(time="time", **settings).fit(data)
    exponent = fit.lyapunov().iloc[0]
    assert exponent["lower"] < truth < exponent["upper"]
    assert (exponent["lower"] > 0) if truth > 0 else (exponent["upper"] < 0)


def test_local_stability_of_the_logistic_map():
    data = hg.simulate.logistic(150, r=3.8)
    table = hg.GPEDM(y="x", time="time", E=1, transform=None).fit(data).stability()
    assert_allclose(table["median"], np.abs(3.8 * (1 - 2 * data["x"][:-1])), atol=0.05)


def test_local_stability_with_spaced_lags_is_the_root_of_the_slope():
    fit = hg.GPEDM(y="x", time="time", E=1, tau=2, transform=None).fit(hg.simulate.logistic(100))
    assert_allclose(fit.stability()["median"], fit.jacobian()["mean"].abs() ** 0.5, rtol=1e-6)


def test_a_sketch_gives_the_exact_intervals_of_slopes_and_forecasts(monkeypatch):
    data = hg.simulate.ricker(900)
    fits = [hg.GPEDM(y="abundance", time="time", E=2, transform="growth").fit(data) for _ in "ab"]
    sketched, ahead = fits[0].jacobian(data[:80]), fits[0].forecast(5, paths=200, seed=1)
    assert fits[0].one_step().gp.sparse_approximation().inducing_x is not None
    monkeypatch.setattr("hiergp.regression.posterior._SKETCHED_FROM", 1000)
    exact = fits[1].jacobian(data[:80])
    assert_allclose(sketched["mean"], exact["mean"], rtol=1e-3, atol=1e-5)
    assert_allclose(sketched["sd"], exact["sd"], rtol=0.05)
    pd.testing.assert_frame_equal(ahead, fits[1].forecast(5, paths=200, seed=1), rtol=0.005)


def test_a_bifurcation_diagram_finds_the_period_doubling():
    rng, rates, x = (
        np.random.default_rng(0),
        np.resize(np.repeat([1.5, 1.8, 2.1, 2.4], 25), 200),
        [0.5],
    )
    for rate in rates[1:]:
        x.append(x[-1] * np.exp(rate * (1 - x[-1]) + rng.normal(0, 0.05)))
    data = pd.DataFrame({"time": range(200), "x": x, "rate": rates})
    fit = hg.GPEDM(y="x", x={"x": [1], "rate": [0]}, time="time").fit(data)
    swings = fit.bifurcation("rate", [1.6, 2.3]).groupby("rate")["value"].agg(np.ptp)
    assert swings[1.6] < 0.01
    assert swings[2.3] == pytest.approx(1.18, abs=0.1)


def test_msy_is_right_whatever_the_unit_of_catch():
    model = hg.Fishery(y="index", catch="catch", time="time")
    tonnes, kilos = (model.fit(STOCK.assign(catch=STOCK["catch"] * unit)) for unit in (1, 1000))
    assert tonnes.catchability == pytest.approx(0.01, rel=0.05)
    assert tonnes.msy()["median"] == pytest.approx(6451, rel=0.1)
    assert kilos.msy()["median"] == pytest.approx(1000 * tonnes.msy()["median"], rel=1e-3)
    scenario = tonnes.harvest(0.5, 4, seed=1).set_index(["target", "step"])["mean"]
    assert_allclose(scenario["catch"], 0.5 * scenario["index"] / tonnes.catchability)


def test_tau_follows_the_autocorrelation():
    time = np.arange(400)
    wave = pd.DataFrame({"time": time, "y": np.sin(2 * np.pi * time / 60)})
    assert hg.suggest_tau(wave, "y", time="time").tau == 8  # cos(2π 8/60) = 0.67
    assert hg.suggest_tau(hg.simulate.ricker(100), "abundance", time="time").tau == 1


def test_the_jacobian_knows_of_the_floor_at_zero():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"time": range(80), "rain": rng.uniform(1, 3, 80)})
    data["y"] = np.abs(data["rain"].shift() - 1 + rng.normal(0, 0.4, 80))
    fit = hg.GPEDM(y="y", x={"rain": [1]}, time="time").fit(data)
    row = data["rain"][:-1].idxmin() + 1
    assert str(fit.one_step().response) == "none"
    assert_allclose(fit.jacobian()["mean"][row - 1], nudged(fit, data, row, "rain", 1), rtol=1e-3)


@pytest.mark.parametrize("drift", [None, 0.05], ids=["random walk", "exponential growth"])
def test_forecasts_of_drifting_series_cover(drift):
    held = []
    for seed in range(40):
        walk = np.random.default_rng(seed).normal(drift or 0, 0.05, 60).cumsum()
        y = 100 * np.exp(walk) if drift else walk
        fit = hg.GPEDM(y="y", time="time", E=1).fit({"time": range(50), "y": y[:50]})
        ahead = fit.forecast(10, paths=200, seed=seed)
        held.append((ahead["lower"] <= y[50:]) & (y[50:] <= ahead["upper"]))
    assert np.mean(held, axis=0)[0] >= 0.9
    assert np.mean(held) > 0.85


def test_means_stay_plausible_where_nothing_is_known():
    data = hg.simulate.theta_logistic(50)
    late = data[(data["population"] == data["population"][0]) | (data["time"] > 40)]
    fit = hg.GPEDM(y="abundance", time="time", group="population", transform="growth").fit(late)
    for scheme in ("forward", "sequential"):
        assert fit.cross_validate(scheme)["mean"].max() < 3 * data["abundance"].max()


def test_forecasts_of_counts_do_not_run_away_past_the_record():
    worst = []
    for seed in range(20):
        density = hg.simulate.ricker(40, seed=seed)["abundance"]
        counts = np.random.default_rng(seed).poisson(10 * density / density.mean())
        model = hg.GPEDM(y="count", time="time", E=1, transform="growth")
        ahead = model.fit({"time": range(40), "count": counts}).forecast(10, paths=300, seed=1)
        worst.append(ahead["mean"].max() / counts.max())
    assert max(worst) < 1.2


def test_a_group_without_history_does_not_block_the_others():
    data = pd.concat(
        [hg.simulate.ricker(40).assign(site="a"), hg.simulate.ricker(1).assign(site="b")]
    )
    fit = hg.GPEDM(y="abundance", time="time", group="site", E=2).fit(data)
    with pytest.warns(hg.FitWarning, match="no forecast for b"):
        assert list(fit.forecast(2, seed=1)["site"]) == ["a", "a"]
    assert not any("rho" in finding for finding in fit.findings())


def slow_stock(seed, rates=(0.05, 0.45)):
    """Ricker with r = 0.8: the largest yield is about 250, at a harvest rate of 0.36."""
    rng, biomass, rows = np.random.default_rng(seed), 800.0, []
    for time in range(50):
        rows.append((time, 0.01 * biomass, catch := rng.uniform(*rates) * biomass))
        biomass = (biomass - catch) * rng.lognormal(0.8 * (1 - (biomass - catch) / 1000), 0.1)
    return pd.DataFrame(rows, columns=["time", "index", "catch"])


@pytest.mark.parametrize("seed", range(4))
def test_msy_of_a_slow_stock_that_can_collapse(seed):
    fit = hg.Fishery(y="index", catch="catch", time="time").fit(slow_stock(seed))
    assert fit.msy()[["median", "harvest_rate"]].tolist() == pytest.approx([250, 0.36], rel=0.3)
    assert fit.forecast(3, drivers={"catch": 1e6}, seed=1)["median"].iloc[-1] < 1e-3


def test_a_steady_harvest_rate_cannot_tell_the_catchability():
    with pytest.warns(hg.FitWarning, match="fit about equally well"):
        fit = hg.Fishery(y="index", catch="catch", time="time").fit(slow_stock(0, (0.2, 0.2)))
    with pytest.raises(hg.DataError, match="do not determine the size of the stock"):
        fit.msy()
    assert "yields" not in [section.name for section in fit.sections()]


def test_yields_of_several_stocks_are_told_apart_from_their_total():
    small, large = slow_stock(0), slow_stock(1).eval("catch = 10 * catch")
    stocks = pd.concat([small.assign(stock="small"), large.assign(stock="large")])
    fit = hg.Fishery(y="index", catch="catch", time="time", group="stock").fit(stocks)
    each = [fit.msy(group=name)["median"] for name in ("small", "large")]
    assert_allclose([*each, fit.msy()["median"]], [250, 2500, 2750], rtol=0.2)
    (finding,) = (section.finding for section in fit.sections() if section.name == "yields")
    assert all(words in finding for words in ("in small", "in large", "their total"))


def test_a_yield_that_the_data_do_not_determine_is_refused():
    bare = hg.Fishery(y="index", catch="catch", time="time", transform=None, linear_prior=None)
    with pytest.raises(hg.DataError, match="do not determine"):
        bare.fit(slow_stock(0)).msy()


def test_a_harvest_fills_only_the_catches_that_are_still_open():
    stocks = pd.concat([slow_stock(seed).assign(stock=seed) for seed in (0, 1)], ignore_index=True)
    model = hg.Fishery(y="index", catch="catch", time="time", group="stock", catchability=0.01)
    last = stocks.index[-1]
    opened, caught = stocks.copy(), stocks.copy()
    opened.loc[last, "catch"], caught.loc[last, "catch"] = np.nan, 30 * stocks["index"][last]
    futures = [model.fit(table).harvest(0.3, 3, seed=1)["median"] for table in (opened, caught)]
    assert_allclose(*futures, rtol=1e-6)


@pytest.mark.parametrize("y", ["Di1", "Di2", "He"])
def test_a_seasonal_forecast_of_blooms_does_not_feed_on_itself(y):
    lake = pd.read_csv(shared("data/lake_zurich.csv"))
    fit = hg.GPEDM(y=y, time=["year", "month"], season=12).fit(lake)
    assert fit.one_step().blend
    assert fit.forecast(36, paths=200, seed=1)["mean"].max() < lake[y].max()


def test_an_exact_cycle_says_nothing_of_stability():
    fit = hg.GPEDM(y="x", time="time").fit(hg.simulate.logistic(100, r=3.5))
    with pytest.raises(hg.DataError, match="only ever visits 4 states"):
        fit.lyapunov()


def test_a_straight_line_is_found_though_its_phi_is_tiny():
    data = hg.simulate.henon(300).assign(idle=np.random.default_rng(0).normal(size=300))
    fit = hg.GPEDM(y="x", x={"x": [1, 2], "idle": [1]}, time="time").fit(data)
    assert_allclose(fit.summary()["effect"][["phi.x_2", "phi.idle_1"]], [0.3, 0], atol=0.02)
    assert fit.findings()[0].endswith("nonlinearly on x_1, and linearly on x_2.")
    with pytest.warns(hg.FitWarning, match="no clear effect of idle"):
        fit.bifurcation("idle", 3, steps=5)


def test_the_findings_count_the_links_of_a_community():
    data, truth = hg.simulate.ricker_network.with_truth(4, 150)
    links = truth["jacobian"].query("target != source and value != 0")
    count = len(links.drop_duplicates(["target", "source"]))
    fit = hg.GPEDM(y=["x1", "x2", "x3", "x4"], time="time").fit(data)
    assert fit.findings()[0].startswith(f"{count} of the 12 effects")


def test_the_effect_counts_a_linear_prior():
    data = hg.simulate.ricker(100)
    model = {"y": "abundance", "time": "time", "E": 1, "transform": "growth"}
    plain, lined = (hg.GPEDM(**model, linear_prior=line).fit(data) for line in (None, "global"))
    assert_allclose(*(fit.summary()["effect"].iloc[0] for fit in (plain, lined)), rtol=0.05)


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
def test_steady_growth_goes_on_past_the_record(settings):
    growing = np.exp(np.random.default_rng(0).normal(0.5, 0.01, 40).cumsum())
    model = hg.GPEDM(y="y", time="time", E=1, **settings)
    fit = model.fit({"time": range(30), "y": growing[:30]})
    assert_allclose(fit.forecast(10, paths=200, seed=1)["median"], growing[30:], rtol=0.15)
    assert fit.skeleton(1000)["value"].notna().all()


@pytest.mark.parametrize("dated", [False, True])
def test_variable_steps_are_iterated_at_the_usual_interval(dated):
    held = []
    for seed in range(8):
        data = hg.simulate.ricker(104, noise=0.03, seed=seed)
        if dated:
            data["time"] = pd.date_range("2020-01-06", periods=104, freq="7D")
        visits = pd.concat([data[:99].sample(frac=0.85, random_state=seed), data[99:100]])
        fit = hg.GPEDM(y="abundance", time="time", E=1, variable_step=True).fit(visits)
        ahead, later = fit.forecast(4, paths=200, seed=1), data[100:].reset_index()
        assert list(ahead["time"]) == list(later["time"])
        held.append(later["abundance"].between(ahead["lower"], ahead["upper"]))
    assert np.mean(held, axis=0).min() > 0.7


def test_a_variable_step_forecast_starts_as_a_prediction_would():
    data = hg.simulate.theta_logistic(40).sample(frac=0.8, random_state=1)
    data["rain"] = np.cos(data["time"])
    lags = {"abundance": [1, 2], "rain": [0]}
    keys = {"time": "time", "group": "population"}
    fit = hg.GPEDM(y="abundance", x=lags, variable_step=True, **keys).fit(data)
    ahead = fit.forecast(2, drivers={"rain": 0.3}, seed=1).query("step == 1")
    assert_allclose(ahead["mean"], fit.predict(ahead[list(keys.values())].assign(rain=0.3))["mean"])


def test_a_trend_is_not_called_chaos_and_no_memory_has_no_lower_bound():
    rng = np.random.default_rng(0)
    growing = {"time": range(60), "y": np.exp(rng.normal(0.05, 0.03, 60).cumsum())}
    with pytest.warns(hg.FitWarning, match="steady trend in y"):
        section = next(hg.GPEDM(y="y", time="time").fit(growing).stability_sections())
    assert section.finding is None
    noise = {"time": range(60), "y": rng.normal(size=60)}
    exponent = hg.GPEDM(y="y", time="time", E=1).fit(noise).lyapunov().iloc[0]
    assert exponent["lower"] == -np.inf
    assert -3 < exponent["upper"] < 0


def test_idle_predictors_are_seldom_named_at_the_mode_or_by_draws():
    named = []
    for seed in range(30):
        data = hg.simulate.ricker(60, seed=seed)
        data["idle"] = np.random.default_rng(100 + seed).normal(size=60)
        model = hg.GPEDM(y="abundance", x=["abundance", "idle"], time="time", E=1)
        named.append((fit := model.fit(data)).findings()[0])
    assert all("abundance_1" in finding for finding in named)
    assert sum("idle_1" in finding for finding in named) <= 4
    assert model.fit(data, method="auto", seed=1).findings() == fit.findings()


def test_groups_of_unequal_size_are_sent_to_local_scaling():
    sites = [
        hg.simulate.ricker(30, seed=k).eval(f"abundance = abundance * {10**k}") for k in (0, 1)
    ]
    data = pd.concat(site.assign(site=k) for k, site in enumerate(sites))
    keys = {"y": "abundance", "time": "time", "group": "site", "E": 1}
    with pytest.warns(hg.FitWarning, match="-fold in the spread of abundance"):
        hg.GPEDM(**keys).fit(data)
    assert not hg.GPEDM(**keys, scaling="local").fit(data).cautions()


def test_msy_passes_over_rates_that_risk_a_collapse(monkeypatch):
    fit = hg.Fishery(y="index", catch="catch", time="time").fit(slow_stock(0))
    table = fit.yields()
    best = table["median"].idxmax()
    table.loc[best:, "lower"] = 0
    monkeypatch.setattr(type(fit), "yields", lambda *_, **__: table)
    assert fit.msy(seed=1)["harvest_rate"] == table["harvest_rate"][best - 1]
