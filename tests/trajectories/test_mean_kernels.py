import numpy as np
import pandas as pd
import pytest
from support import shared
from trajectories.cohorts import CUSTOM_MEAN, IRREGULAR, holds, mice

import hiergp as hg
from hiergp import means

COLUMNS = "observed_total", "time", "patient"


@pytest.fixture(scope="module")
def tumours():
    return pd.read_csv(shared("data/tumour_10x20.csv"))


@pytest.mark.parametrize("mean", [means.Exponential(), means.Gompertz(), means.Logistic()])
def test_a_mean_of_the_wrong_shape_leaves_the_typical_curve_among_the_readings(tumours, mean):
    fit = hg.TrajectoryGP(*COLUMNS, mean=mean).fit(tumours, method="map")
    low, high = tumours.query("time == 100")["observed_total"].quantile([0.1, 0.9])
    assert low < fit.population(100)["median"][0] < high
    assert fit.population(-100).notna().all(axis=None)


def test_a_mode_keeps_the_uncertainty_of_the_mean(tumours):
    model = hg.TrajectoryGP(*COLUMNS, mean=means.TwoCompartment(), transform="log")
    band = model.fit(tumours, method="map").population(100).iloc[0]
    logs = np.log(tumours.query("time == 100")["observed_total"])
    assert np.log(band["upper"] / band["lower"]) == pytest.approx(2 * 1.96 * logs.sem(), rel=0.25)


@pytest.mark.parametrize(
    ("mean", "curve"),
    [
        (means.Exponential(), lambda t: 20 * np.exp(0.07 * t)),
        (CUSTOM_MEAN, lambda t: 20 * np.exp(0.07 * t)),
        (means.Logistic(), lambda t: 500 / (1 + 24 * np.exp(-0.07 * t))),
        (means.Gompertz(), lambda t: 500 * np.exp(np.log(20 / 500) * np.exp(-0.07 * t))),
    ],
)
def test_means_recover_their_rate(model, mean, curve):
    rng = np.random.default_rng(0)
    scatter = rng.normal(0, 0.1, 16)[IRREGULAR["patient"]] + rng.normal(0, 0.05, len(IRREGULAR))
    fit = model(mean=mean).fit(
        IRREGULAR.assign(volume=curve(IRREGULAR["time"]) * np.exp(scatter)), method="map"
    )
    assert fit.summary().loc["mean.rate", "median"] == pytest.approx(0.07, rel=0.1)
    assert fit.population(120)["median"][0] == pytest.approx(curve(120), rel=0.2)


def test_random_effects_have_the_names_that_the_manual_gives(tumours):
    model = hg.TrajectoryGP(*COLUMNS, mean=means.TwoCompartment(), transform="log")
    assert "individual.variation.decay" in model.fit(tumours, method="map").summary().index


@pytest.mark.filterwarnings("ignore::hiergp.FitWarning")  # short chains
def test_each_arm_has_its_own_rate():
    model = hg.TrajectoryGP("v", "day", "mouse", "arm", mean=means.Exponential(), transform="log")
    fit = model.fit(mice(0.12, 0.04), seed=1, chains=1, draws=200)
    rates = fit.arm_parameters().query("parameter == 'mean.rate'")
    assert rates[["arm", "quantity"]].to_numpy().tolist()[-1] == ["drug", "difference"]
    assert holds(rates, np.array([0.04, 0.12, -0.08])).all()
    assert (rates["upper"] - rates["lower"] < 0.06).all()
    assert "mean.rate[drug]" in fit.summary().index


def test_an_ordinary_dip_is_no_gross_error_under_a_mean():
    chicks = pd.read_csv(shared("data/chickweight.csv"))
    model = hg.TrajectoryGP("weight_g", "day", "chick", "diet", mean=means.Gompertz())
    assert model.fit(chicks, method="map")._resolved.outliers is None


def test_a_mean_of_the_wrong_shape_leaves_the_arms_curves_among_the_readings(tumours):
    table = tumours.assign(arm=pd.factorize(tumours["patient"])[0] % 2)
    fit = hg.TrajectoryGP(*COLUMNS, "arm", mean=means.Gompertz()).fit(table, method="map")
    last = table.query("time == 100")["observed_total"]
    assert fit.population(100)["median"].between(last.min(), last.max()).all()
