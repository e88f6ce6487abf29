"""Each answer against the simulator's truth, or against another way to it."""

import numpy as np
import pandas as pd
import pytest

import hiergp as hg
from hiergp.kernels import RBF, Brownian, Constant

TIMES = np.array([10.0, 30, 60, 90])


def typical(growth, t=TIMES):
    return 100 * (0.9 * np.exp(-0.1 * t) + 0.1 * np.exp(growth * t))


def holds(table, truth, suffix=""):
    return (table[f"lower{suffix}"] <= truth) & (truth <= table[f"upper{suffix}"])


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
    subjects = fit.subjects(5)
    paths = subjects.curves.paths(
        subjects.at(np.array([40.0, 50])), 40_000, np.random.default_rng(0)
    )
    expected = np.quantile(np.diff(paths).ravel() / 10, [0.025, 0.975])
    found = fit.slope(45, individuals=5).loc[0, ["lower", "upper"]].to_numpy(float)
    assert found == pytest.approx(expected, abs=0.03)


def test_nadirs_hold_the_truth(trial_fit, trial):
    nadirs, truth = trial_fit.nadir(individuals=True), trial[1]["individuals"]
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


@pytest.mark.parametrize("copies", [1, 40], ids=["update", "rebuild"])
def test_given_scans_count_as_training_rows_would(model, trial, copies):
    data, fixed = trial[0], {"population": RBF(20, 1), "individual": RBF(30, 0.4), "noise": 0.1}
    late = (data["patient"] == 24) & (data["time"] < 40) | (data["patient"] == 1) & (
        data["time"] > 80
    )
    scans = pd.concat([data[late].assign(time=lambda d: 1.3 * d["time"])] * copies)
    fit = model(**fixed).fit(data[~late & (data["patient"] != 24)])
    both = model(**fixed).fit(pd.concat([fit.table.frame, scans]))
    vars(both).update(form=fit.form)  # the same standardisation
    visits = {"patient": [24, 1, 2, 77], "time": [60, 140, 125, 50]}
    ours, expected = fit.predict(visits, given=scans), both.predict(visits)
    assert ours.to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-3)
    assert list(fit.regrowth(given=scans)["patient"]) == [1, 24]


@pytest.mark.parametrize("hold_out", ["visits", "individuals"])
def test_backtests_are_calibrated_and_beat_carrying_forward(model, hold_out):
    data = hg.simulate.tumours(80, 8, irregular=True, seed=4)
    options = {"last": 2} if hold_out == "visits" else {"folds": 3, "known": 6}
    table = model().fit(data, method="map").backtest(hold_out=hold_out, **options)
    assert list(table.index) == list(data.groupby("patient").tail(2).index)
    assert list(table["observed"]) == list(data["volume"][table.index])
    assert list(table["baseline_carry_forward"]) == list(
        data["volume"][table.index - table["step"]]
    )
    scores = hg.score(table)
    assert 0.89 < scores.loc["model", "coverage"] < 0.995
    assert scores.loc["model", "crps"] < 0.7 * scores.loc["carry_forward", "crps"]


def test_a_backtest_never_sees_what_it_predicts(trial):
    data, model = trial[0], hg.TrajectoryGP("volume", "time", "patient")
    spoilt = data.assign(volume=data["volume"].mask(data["time"] == 100, 1e5))
    ours, theirs = (model.fit(rows, method="map").backtest()["median"] for rows in (data, spoilt))
    assert ours.equals(theirs)


def test_replicates_follow_the_data_and_keep_the_spread_between_individuals(trial_fit, trial):
    observed = np.log(trial[0]["volume"].to_numpy()).reshape(24, 11)
    same, new, prior = (
        np.log(table["volume"].to_numpy()).reshape(-1, 24, 11)
        for table in (
            trial_fit.replicates(60),
            trial_fit.replicates(60, new=True),
            trial_fit.prior_replicates(60),
        )
    )
    assert np.abs(np.median(same, axis=0) - observed).mean() < 0.08
    assert np.abs(np.median(new, axis=0) - observed).mean() > 0.15
    assert new.std(axis=1).mean() == pytest.approx(observed.std(axis=0).mean(), rel=0.2)
    assert prior.mean(axis=(1, 2)).std() > 5 * new.mean(axis=(1, 2)).std()
    check = trial_fit.predictive_check()
    assert holds(check, check["observed"]).mean() > 0.85


def test_dropout_is_noticed(model, trial, trial_fit):
    data = trial[0].query("arm == 'treated' or time <= 40 or patient == 1")
    fit = model(arm="arm").fit(data, method="map")
    assert "after time 40 in control" in fit.overview().cautions[-1]
    assert list(fit.population([40, 50])["followed"]) == [12, 1, 12, 12]
    assert not trial_fit.overview().cautions
