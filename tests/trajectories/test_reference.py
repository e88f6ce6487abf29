"""The classic model against its exact posterior, and the defaults against real studies."""

import json

import numpy as np
import pandas as pd
import pytest
from support import shared

import hiergp as hg
from hiergp.base import overview
from hiergp.kernels import RBF
from hiergp.means import TwoCompartment

NAMES = ["population.length", "individual.length", "population.sigma", "individual.sigma", "noise"]


@pytest.fixture(scope="module")
def reference():
    return json.loads(shared("reference/trajectories/tumour_10x20.json").read_text())


@pytest.fixture(scope="module")
def tumours():
    return pd.read_csv(shared("data/tumour_10x20.csv")).rename(columns={"observed_total": "volume"})


def pinned(model, values, solver):
    return model(
        transform="log+1e-6",
        population=RBF(values["length_m"], values["sigma_m"]),
        individual=RBF(values["length_g"], values["sigma_g"]),
        noise=values["sigma_n"],
        solver=solver,
    )


@pytest.mark.parametrize(("solver", "tolerance"), [("dense", 1e-7), ("auto", 1e-4)])
def test_likelihood_and_curves(model, tumours, reference, solver, tolerance):
    for point in reference["log_marginal_likelihood"]:
        fit = pinned(model, point["parameters"], solver).fit(tumours)
        assert fit.log_likelihood() == pytest.approx(point["value"], abs=10 * tolerance)
    known = reference["conditional"]
    fit = pinned(model, known["parameters"], solver).fit(tumours)
    first = fit.predict({"patient": 1, "time": known["time"]}, include_noise=False)
    for part, table in (("population", fit.population(known["time"])), ("patient", first)):
        median, upper = (
            fit._resolved.standardised(table[c].to_numpy()) for c in ("median", "upper")
        )
        assert median == pytest.approx(known[part]["mean"], abs=tolerance)
        assert (upper - median) / 1.959963985 == pytest.approx(known[part]["sd"], abs=tolerance)


@pytest.mark.parametrize("method", ["auto", "nuts"])
def test_posterior(model, classic, tumours, reference, method):
    fit = model(**classic).fit(tumours, method=method, seed=1)
    ours = fit.summary().loc[NAMES]
    exact = pd.DataFrame(reference["posterior_with_jacobian"]).T.set_axis(NAMES)
    assert (abs(ours["mean"] - exact["mean"]) < 4 * exact["sd"] / ours["ess_bulk"] ** 0.5).all()
    for column in ("sd", "q5", "q95"):
        assert (abs(ours[column] - exact[column]) < 0.3 * exact["sd"]).all()
    assert hg.score(fit.fitted()).loc["model", "r2"] > 0.98
    assert fit.nadir()["median"][0] == pytest.approx(26, abs=2)
    assert set(fit.prior_conflicts().query("conflict").index) == set(NAMES[2:4])
    assert "contradict the prior of population.sigma" in overview(fit).cautions[0]


def test_two_compartment_mean_finds_the_rates_and_forecasts_regrowth(model, classic, tumours):
    shaped = model(mean=TwoCompartment(), transform="auto", individual=None)
    posterior = shaped.fit(tumours, seed=1)._posterior
    for name, truth in (("mean.decay", 0.1), ("mean.growth", 0.025)):
        low, high = np.quantile(posterior.draws[:, posterior.names.index(name)], [0.025, 0.975])
        assert truth / 2 < low < truth < high < truth * 2
    early, late = tumours.query("time <= 60"), tumours.query("time > 60")
    ours, theirs = (
        (each.fit(early, seed=1).predict(late)["median"] - late["volume"]).abs().mean()
        for each in (shaped, model(**classic))
    )
    assert ours < theirs / 2


@pytest.mark.parametrize(
    ("file", "y", "group", "arm"),
    [
        ("mouse_vismodegib", "volume_mm3", "mouse", "arm"),
        ("chickweight", "weight_g", "chick", "diet"),
    ],
)
def test_defaults_beat_carrying_forward(file, y, group, arm):
    fit = hg.TrajectoryGP(y, "day", group, arm).fit(shared(f"data/{file}.csv"), method="map")
    crps = hg.score(fit.backtest(hold_out="every_visit", folds=2))["crps"]
    assert crps["model"] < crps["carry_forward"]


def test_arm_curves_follow_arms_that_are_far_apart():
    mice = pd.read_csv(shared("data/mouse_paxalisib_temozolomide.csv")).dropna(subset="volume_mm3")
    fit = hg.TrajectoryGP("volume_mm3", "day", "mouse", "arm", detection_limit=-np.inf).fit(
        mice, method="map"
    )
    seen = mice[mice["day"].between(26, 30)].groupby("arm")["volume_mm3"].median()
    curves = fit.population(28).set_index("arm")
    assert seen.between(curves["lower"][seen.index], curves["upper"][seen.index]).mean() > 0.85


def test_defaults_forecast_lesions_better_than_the_published_models():
    lesions = pd.read_csv(shared("data/laleh2022_lesions.csv"))
    published = pd.read_csv(shared("data/laleh2022_holdout_errors.csv")).query(
        "in_published_table == 1"
    )
    largest = lesions["volume_mm3"].max()
    lesions = lesions[lesions.groupby("patient")["day"].transform("size") >= 6]
    held = lesions.groupby("patient").cumcount(ascending=False) < 2
    fit = hg.TrajectoryGP("volume_mm3", "week", "patient").fit(lesions[~held], method="map")
    test = lesions[held & lesions["patient"].isin(published["patient"])]
    scores = hg.score(fit.predict(test, level=0.9), test["volume_mm3"]).loc["model"]
    assert scores["mae"] / largest < 0.0024
    assert 0.85 < scores["coverage"] < 0.96
