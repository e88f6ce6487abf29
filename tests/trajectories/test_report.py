import re

import pandas as pd
import pytest
from trajectories.cohorts import TWO_ARMS, fit_mice, mice

import hiergp as hg
from hiergp import means
from hiergp.base import overview
from hiergp.kernels import Constant
from hiergp.trajectories.report import contrast_section, population_section


def test_a_typical_curve_that_misses_the_readings_is_noticed(model):
    flat = model(mean=means.Exponential(1.0, 0.0), population=Constant(1e-3))
    assert "to one side" in " ".join(overview(flat.fit(TWO_ARMS, method="map")).cautions)


def test_staggered_enrolment_is_noticed(model):
    days = pd.to_timedelta(TWO_ARMS["time"].round() + 60 * TWO_ARMS["patient"], "D")
    fit = model().fit(TWO_ARMS.assign(time=pd.Timestamp("2023-01-01") + days), method="map")
    cautions = " ".join(overview(fit).cautions)
    assert "start at very different times" in cautions
    assert "Dropout" not in cautions


def test_times_are_told_with_the_digits_that_part_them(model):
    fit = model().fit(TWO_ARMS.assign(time=2020 + TWO_ARMS["time"] / 365), method="map")
    assert "from time 2020 to time 2020.274" in overview(fit).findings[0]


def test_a_report_draws_whole_curves_whatever_times_it_lists(random_walk_fit):
    for section in (
        population_section(random_walk_fit, [10, 20]),
        contrast_section(random_walk_fit, times=[10, 20]),
    ):
        assert set(section.table["time"]) == {10, 20}
        assert max(len(line.get_xdata()) for line in section.figure().axes[0].lines) > 50


def test_printed_settings_have_short_numbers():
    fit = hg.TrajectoryGP("volume", "time", "patient", mean=means.Gompertz())
    fit = fit.fit(TWO_ARMS.assign(time=2020.123456 + TWO_ARMS["time"] / 365), method="map")
    text = " ".join(overview(fit).choices.values())
    assert "origin=2020.12," in text
    assert not re.search(r"[1-9]\d{4}", text)


def test_dropout_is_noticed(model, trial, trial_fit):
    data = trial[0].query("arm == 'treated' or time <= 40 or patient == 1")
    fit = model(arm="arm").fit(data, method="map")
    assert "after time 40 in control" in overview(fit).cautions[-1]
    assert list(fit.population([40, 50])["followed"]) == [12, 1, 12, 12]
    assert not overview(trial_fit).cautions


def test_noise_is_not_told_as_a_turn():
    findings = overview(fit_mice(mice(0, 0, spread=0))).findings
    assert all("no clear change" in finding for finding in findings[1:])


@pytest.mark.parametrize("factor", [10, -3])
def test_an_outlier_is_named(factor):
    table = mice(0.1, 0.04)
    assert not overview(fit_mice(table)).cautions
    table.loc[20, "v"] *= factor
    assert re.search(r"at row 20\b", overview(fit_mice(table)).cautions[0])


def test_an_early_end_is_told_from_dropout_and_the_headline_stays_within_follow_up():
    table = mice(0.1, 0.02, days=range(0, 41, 4))
    planned = table.query("arm == 'drug' or day <= 20")
    (caution,) = overview(fit_mice(planned)).cautions
    assert caution.startswith("There are no readings after day 20 in veh")
    fit = fit_mice(pd.concat([planned, table.query("mouse == 'veh0' and day > 20")]))
    assert overview(fit).cautions[0].startswith("Dropout")
    assert re.search(r"At day 20 the ratio", contrast_section(fit).finding)


def test_the_report_says_what_was_found(trial_fit, tmp_path):
    page = trial_fit.report(tmp_path / "report.html").read_text()
    for words in (
        "In arm treated, the typical volume falls",
        "clearly different",
        "repeating the last",
    ):
        assert words in page
