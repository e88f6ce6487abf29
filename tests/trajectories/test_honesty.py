"""Ways in which an answer could be wrong without a sign."""

import re

import numpy as np
import pandas as pd
import pytest
from support import shared

import hiergp as hg
from hiergp import means
from hiergp.cli.trajectories_options import formula
from hiergp.kernels import Brownian, Constant
from hiergp.trajectories.estimation import Estimator
from hiergp.trajectories.report import Sections

DATA = hg.simulate.tumours(12, 7, arms={"control": 1, "treated": 0.6}, seed=0)
COLUMNS = "observed_total", "time", "patient"


@pytest.fixture(scope="module")
def fit(model):
    return model(arm="arm", individual=Constant() + Brownian()).fit(DATA, method="map")


@pytest.fixture(scope="module")
def tumours():
    return pd.read_csv(shared("data/tumour_10x20.csv"))


def test_answers_do_not_depend_on_how_far_the_question_looks(fit):
    near, far = (fit.crossing(by, individuals=1)["probability"][0] for by in ([35], [35, 1825]))
    assert 0.1 < near < 0.9
    assert far == pytest.approx(near, abs=0.04)
    near, far = (fit.regrowth(until=until)["median"][0] for until in (100, 1825))
    assert far == pytest.approx(near, abs=0.5)


def test_answers_do_not_depend_on_who_else_is_asked_about(model):
    data = hg.simulate.tumours(60, 5, seed=0)
    fit = model(individual=Constant() + Brownian()).fit(data, method="map")
    some, all_ = (fit.crossing(35, individuals=who)["probability"] for who in (range(1, 21), True))
    assert some.mean() == pytest.approx(all_[:20].mean(), abs=0.015)


def test_readings_that_the_fit_has_do_not_count_twice(fit):
    visit, scan = {"patient": 1, "time": 120}, DATA.head(1).assign(time=110.0, volume=250.0)
    assert fit.predict(visit, given=DATA).equals(fit.predict(visit))
    assert fit.predict(visit, given=pd.concat([DATA, scan])).equals(fit.predict(visit, given=scan))
    assert len(fit.regrowth(given=DATA)) == 12


def test_one_visit_shows_no_nadir(fit):
    scan = {"patient": 50, "arm": "control", "time": [20], "volume": [40.0]}
    assert fit.nadir(given=scan)["probability_reached"].eq(0).all()
    with pytest.raises(hg.SettingError, match="later than"):
        fit.nadir(until=0)
    with pytest.raises(hg.DataError, match="given has no row"):
        fit.nadir(given=scan | {"volume": [np.nan]})


def test_arms_that_the_data_cannot_compare_are_refused(model):
    treated = DATA["arm"] == "treated"
    with pytest.raises(hg.DataError, match="No row of 'treated'"):
        model(arm="arm").fit(DATA.assign(volume=DATA["volume"].mask(treated)))
    doses = DATA.assign(age=DATA["patient"], dose=5 * treated)
    with pytest.raises(hg.DataError, match="'dose' is fixed by the arm"):
        model(arm="arm", covariates=["age", "dose"]).fit(doses)


def test_a_ratio_to_zero_is_infinite(model):
    zeros = DATA.assign(volume=DATA["volume"].mask(DATA["volume"] < 30, 0))
    fit = model(arm="arm", transform="cbrt").fit(zeros, method="map")
    ratio = fit.contrast("control", "treated", [40]).iloc[0]
    assert (ratio["mean"], ratio["sd"], ratio["upper"]) == (np.inf,) * 3
    assert fit.contrast("treated", "control", [40])["lower"][0] == 0


@pytest.mark.parametrize("mean", [means.Exponential(), means.Gompertz(), means.Logistic()])
def test_a_mean_of_the_wrong_shape_leaves_the_typical_curve_among_the_readings(tumours, mean):
    fit = hg.TrajectoryGP(*COLUMNS, mean=mean).fit(tumours, method="map")
    low, high = tumours.query("time == 100")["observed_total"].quantile([0.1, 0.9])
    assert low < fit.population(100)["median"][0] < high
    assert fit.population(-100).notna().all(axis=None)


def test_a_typical_curve_that_misses_the_readings_is_noticed(model):
    flat = model(mean=means.Exponential(1.0, 0.0), population=Constant(1e-3))
    assert "to one side" in " ".join(flat.fit(DATA, method="map").overview().cautions)


def test_a_mode_keeps_the_doubt_about_the_mean(tumours):
    model = hg.TrajectoryGP(*COLUMNS, mean=means.TwoCompartment(), transform="log")
    band = model.fit(tumours, method="map").population(100).iloc[0]
    logs = np.log(tumours.query("time == 100")["observed_total"])
    assert np.log(band["upper"] / band["lower"]) == pytest.approx(2 * 1.96 * logs.sem(), rel=0.25)


def test_what_overflows_is_infinite(fit):
    assert fit.population(1e6)[["mean", "upper"]].eq(np.inf).all(axis=None)


def test_folds_hold_out_individuals(fit):
    assert len(fit.backtest(folds=2)) == 12 * 6
    for options in ({"last": 2, "folds": 3}, {"hold_out": "visits", "known": 2}):
        with pytest.raises(hg.SettingError, match="Choose one"):
            fit.backtest(**options)


def test_staggered_enrolment_is_noticed(model):
    days = pd.to_timedelta(DATA["time"].round() + 60 * DATA["patient"], "D")
    fit = model().fit(DATA.assign(time=pd.Timestamp("2023-01-01") + days), method="map")
    cautions = " ".join(fit.overview().cautions)
    assert "start at very different times" in cautions
    assert "Dropout" not in cautions


def test_times_are_told_with_the_digits_that_part_them(model):
    fit = model().fit(DATA.assign(time=2020 + DATA["time"] / 365), method="map")
    assert "from time 2020 to time 2020.274" in fit.overview().findings[0]


def test_a_report_draws_whole_curves_whatever_times_it_lists(fit):
    for section in (Sections(fit).population([10, 20]), Sections(fit).contrast(times=[10, 20])):
        assert set(section.table["time"]) == {10, 20}
        assert max(len(line.get_xdata()) for line in section.figure().axes[0].lines) > 50


def test_own_parameters_at_a_mode_have_no_interval(model):
    table = model(vary="sigma").fit(DATA, method="map").individual_parameters()
    assert table[["sd", "lower", "upper"]].isna().all(axis=None)


def test_a_misspelt_argument_is_named():
    with pytest.raises(hg.SettingError, match=r"RBF takes length.*lenght"):
        formula("RBF(lenght=2)")


def test_printed_settings_have_short_numbers():
    fit = hg.TrajectoryGP("volume", "time", "patient", mean=means.Gompertz())
    fit = fit.fit(DATA.assign(time=2020.123456 + DATA["time"] / 365), method="map")
    text = " ".join(fit.overview().choices.values())
    assert "origin=2020.12," in text
    assert not re.search(r"[1-9]\d{4}", text)


def test_rounding_at_absurd_amplitudes_does_not_pass_for_likelihood(model):
    data = hg.simulate.tumours(300, 8, irregular=True, arms={"a": 1, "b": 0.6}, seed=77)
    fit = model(arm="arm", individual=Constant() + Brownian()).fit(data, method="map")
    peak = Estimator(fit.form, fit.study.cohort, fit.study.solving).peaks()[0]
    place = list(fit.form.parameters.priors).index("arm.rbf.sigma")
    points = np.tile(peak.mode.point, (200, 1))
    points[:, place], points[:, place - 1] = np.linspace(3, 18, 200), np.log(100)
    assert peak.density.target().at_each(points).max() < peak.mode.value
