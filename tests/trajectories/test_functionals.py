import numpy as np
import pytest
from trajectories.cohorts import TWO_ARMS, chance_of_regrowth, fit_mice, holds, mice, relative

import hiergp as hg
from hiergp.base import overview
from hiergp.kernels import Brownian, Constant
from hiergp.trajectories.query import Query

TIMES = np.array([10.0, 30, 60, 90])


def typical(growth, t=TIMES):
    return 100 * (0.9 * np.exp(-0.1 * t) + 0.1 * np.exp(growth * t))


def test_answers_do_not_depend_on_how_far_the_question_looks(random_walk_fit):
    t = random_walk_fit.regrowth(individuals=1)["median"][0]
    near, far = (
        random_walk_fit.crossing(by, individuals=1)["probability"][0] for by in ([t], [t, 1825])
    )
    assert 0.1 < near < 0.9
    assert far == pytest.approx(near, abs=0.04)
    near, far = (random_walk_fit.regrowth(until=until)["median"][0] for until in (100, 1825))
    assert far == pytest.approx(near, abs=0.5)


def test_answers_do_not_depend_on_who_else_is_asked_about(model):
    data = hg.simulate.tumours(60, 5, seed=0)
    fit = model(individual=Constant() + Brownian()).fit(data, method="map")
    some, all_ = (fit.crossing(35, individuals=who)["probability"] for who in (range(1, 21), True))
    assert some.mean() == pytest.approx(all_[:20].mean(), abs=0.015)


def test_one_visit_shows_no_nadir(random_walk_fit):
    scan = {"patient": 50, "arm": "control", "time": [20], "volume": [40.0]}
    assert random_walk_fit.nadir(given=scan)["probability_reached"].eq(0).all()
    with pytest.raises(hg.SettingError, match="later than"):
        random_walk_fit.nadir(until=0)
    with pytest.raises(hg.DataError, match="given has no row"):
        random_walk_fit.nadir(given=scan | {"volume": [np.nan]})


def test_a_ratio_to_zero_is_infinite(model):
    zeros = TWO_ARMS.assign(volume=TWO_ARMS["volume"].mask(TWO_ARMS["volume"] < 30, 0))
    fit = model(arm="arm", transform="cbrt").fit(zeros, method="map")
    ratio = fit.contrast("control", "treated", [40]).iloc[0]
    assert (ratio["mean"], ratio["sd"], ratio["upper"]) == (np.inf,) * 3
    assert fit.contrast("treated", "control", [40])["lower"][0] == 0


def test_arm_curves_and_their_contrast(trial_fit):
    control, treated = typical(0.025), typical(0.015)
    curves = trial_fit.population(TIMES, level=0.99)
    assert list(curves["arm"]) == ["control"] * 4 + ["treated"] * 4
    assert holds(curves, np.append(control, treated)).all()
    ratio = trial_fit.contrast("treated", "control", TIMES)
    difference = trial_fit.contrast("treated", "control", TIMES, kind="difference")
    assert holds(ratio, treated / control, "_simultaneous").all()
    assert holds(difference, treated - control, "_simultaneous").all()
    assert (ratio["upper_simultaneous"] > ratio["upper"]).all()
    assert ratio["upper_simultaneous"].iloc[-1] < 1
    assert trial_fit.contrasts(times=TIMES).drop(columns="arm").equals(ratio)


@pytest.mark.parametrize("transform", ["log", "auto"])
def test_arms_that_differ_only_by_a_constant(model, transform):
    data = hg.simulate.tumours(60, 8, arms={"a": 1, "b": {"initial": 200}}, seed=5)
    fit = model(arm="arm", transform=transform).fit(data, method="map")
    ratio = fit.contrast("b", "a", TIMES)
    assert holds(ratio, 2, "_simultaneous").all()
    assert (ratio["lower_simultaneous"] > 1.3).all()


def test_covariate_effects_are_in_the_users_units(model):
    data, rng = hg.simulate.tumours(80, 6, seed=2), np.random.default_rng(0)
    age, male = rng.normal(60, 10, 81)[data["patient"]], rng.random(81)[data["patient"]] < 0.5
    data = data.assign(age=age, sex=np.where(male, "m", "f"))
    data["volume"] *= np.exp(0.02 * age - 0.5 * male)
    fit = model(covariates=["age", "sex"]).fit(data, method="map")
    effects = fit.effects(level=0.99)
    assert list(effects["covariate"]) == ["age", "sex[m]"]
    assert holds(effects, [0.02, -0.5]).all()
    young, old = fit.predict({"patient": [98, 99], "time": 5, "age": [50, 51], "sex": "f"})[
        "median"
    ]
    assert np.log(old / young) == pytest.approx(fit.summary().loc["effect.age", "mean"])


@pytest.mark.parametrize("individuals", [None, [3, 8]])
def test_slopes_are_the_derivatives_of_the_curves(trial_fit, individuals):
    def curves(times):
        if individuals is None:
            return trial_fit.population(times)
        visits = {"patient": np.repeat(individuals, 4), "time": np.tile(times, 2)}
        return trial_fit.predict(visits, include_noise=False)

    times = TIMES + 3
    up, down = curves(times + 0.01), curves(times - 0.01)
    slope = trial_fit.slope(times, individuals=individuals)
    relative = trial_fit.slope(times, individuals=individuals, relative=True)
    assert slope["mean"].to_numpy() == pytest.approx((up["mean"] - down["mean"]) / 0.02, abs=2e-3)
    expected = np.log(up["median"] / down["median"]) / 0.02
    assert relative["mean"].to_numpy() == pytest.approx(expected, abs=3e-4)


def test_slope_intervals_equal_those_of_random_curves(model, trial):
    fit = model(individual=Constant() + Brownian()).fit(trial[0], method="map")
    query = Query.of(fit._design, fit._curves, 5)
    paths = query.curves.paths(query.at(np.array([40.0, 50])), 40_000, np.random.default_rng(0))
    expected = np.quantile(np.diff(paths).ravel() / 10, [0.025, 0.975])
    found = fit.slope(45, individuals=5).loc[0, ["lower", "upper"]].to_numpy(float)
    assert found == pytest.approx(expected, abs=0.03)


def test_nadirs_hold_the_truth(model, trial):
    fit = model(arm="arm", individual=None).fit(trial[0], method="map")
    nadirs, truth = fit.nadir(individuals=True), trial[1]["individuals"]
    time, value, depth = (nadirs.iloc[k::3].reset_index(drop=True) for k in range(3))
    assert holds(time, truth["nadir_time"]).mean() >= 0.8
    assert holds(value, truth["nadir_volume"]).mean() >= 0.8
    assert holds(depth, 1 - truth["nadir_volume"] / truth["initial"]).mean() >= 0.75


def test_regrowth_and_crossing_agree_with_each_other_and_the_truth(trial_fit):
    grid = np.linspace(0, 100, 2001)
    curve = typical(0.025, grid)
    control = trial_fit.regrowth(level=0.99).iloc[0]
    assert holds(control, grid[np.argmax(curve > 1.2 * np.minimum.accumulate(curve))])
    chance = trial_fit.crossing([20, control["median"], 100], above_nadir=0.2)["probability"]
    assert chance[:3].to_numpy() == pytest.approx([0, 0.5, 1], abs=0.03)
    assert trial_fit.regrowth(until=20)["median"].eq(np.inf).all()
    assert trial_fit.crossing(100, below=50)["probability"].eq(1).all()
    assert trial_fit.crossing(100, above=1000)["probability"].eq(0).all()


def test_a_cured_mouse_does_not_regrow():
    table = mice(0.05, -0.2, days=range(0, 41, 4))
    fit = fit_mice(table.assign(v=table["v"].where(table["v"] > 10, 0)))
    assert chance_of_regrowth(fit).max() < 0.1
    assert fit.reference_arm() == "veh"
    assert not any("e-" in finding for finding in overview(fit).findings)


def test_shares_of_signed_readings_are_refused():
    fit = fit_mice(relative(mice(0.05, -0.05)).eval("v = 100 * (v - 1)"))
    for ask in (fit.regrowth, fit.crossing, lambda: fit.slope([5], relative=True)):
        with pytest.raises(hg.SettingError, match="readings of one sign"):
            ask()
    assert fit.nadir().query("quantity == 'depth'")["median"].isna().all()
    assert fit.crossing([28], above=50).set_index("arm")["probability"]["veh"] > 0.9
    fit.plot("nadir")


@pytest.mark.parametrize("transform", ["log", "cbrt"])
def test_a_slope_over_a_window_is_the_curves_own_change(model, trial, transform):
    fit = model(transform=transform).fit(trial[0], method="map")
    first, last = fit.draws([0, 30], count=4000)["value"].to_numpy().reshape(-1, 2).T
    for of_log, change in ((True, np.log(last / first)), (False, last - first)):
        found = fit.slope(15, relative=of_log, window=30).loc[0, ["lower", "median", "upper"]]
        expected = np.quantile(change / 30, [0.025, 0.5, 0.975])
        assert found.to_numpy(float) == pytest.approx(expected, rel=0.015)
