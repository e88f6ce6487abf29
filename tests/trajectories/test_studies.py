"""Mouse studies as they really come: cures, changes from baseline, slips and early ends."""

import re

import numpy as np
import pandas as pd
import pytest

import hiergp as hg
from hiergp.trajectories.report import Sections


def mice(control, treated, *, days=range(0, 29, 4), spread=0.015, seed=0):
    """Eight mice an arm, with exponential growth at these rates and 12% noise."""
    rng, days, parts = np.random.default_rng(seed), np.array(days), []
    for arm, rate in {"veh": control, "drug": treated}.items():
        for mouse in range(8):
            curve = rng.normal(np.log(120), 0.2) + rng.normal(rate, spread) * days
            rows = {"mouse": f"{arm}{mouse}", "arm": arm, "day": days}
            parts.append(pd.DataFrame(rows | {"v": rng.lognormal(curve, 0.12)}))
    return pd.concat(parts, ignore_index=True)


def fitted(table):
    return hg.TrajectoryGP(y="v", time="day", group="mouse", arm="arm").fit(table, method="map")


def chance_of_regrowth(fit):
    table = fit.regrowth(individuals=True)
    return table[table["mouse"].str.startswith("drug")]["probability"]


def relative(table):
    return table.assign(v=table["v"] / table.groupby("mouse")["v"].transform("first"))


def test_a_cured_mouse_does_not_regrow():
    table = mice(0.05, -0.2, days=range(0, 41, 4))
    fit = fitted(table.assign(v=table["v"].where(table["v"] > 10, 0)))
    assert chance_of_regrowth(fit).max() < 0.1
    assert fit.reference_arm() == "veh"
    assert not any("e-" in finding for finding in fit.overview().findings)


def test_a_shared_baseline_is_no_proof_of_no_noise():
    fit = fitted(relative(mice(0.05, -0.05)))
    assert chance_of_regrowth(fit).mean() < 0.15
    assert not fit.overview().cautions


def test_shares_of_signed_readings_are_refused():
    fit = fitted(relative(mice(0.05, -0.05)).eval("v = 100 * (v - 1)"))
    for ask in (fit.regrowth, fit.crossing, lambda: fit.slope([5], relative=True)):
        with pytest.raises(hg.SettingError, match="readings of one sign"):
            ask()
    assert fit.nadir().query("quantity == 'depth'")["median"].isna().all()
    assert fit.crossing([28], above=50).set_index("arm")["probability"]["veh"] > 0.9
    fit.plot("nadir")


def test_a_newcomers_zero_suits_a_scale_that_was_chosen_automatically():
    table = mice(0.1, 0.04, seed=3)
    fit = fitted(table)
    assert fit.form.transform.power < 0.2
    scans = {"mouse": "new", "arm": "drug", "day": [0, 4, 8], "v": [100, 60, 0]}
    cured = fit.predict({"mouse": "new", "day": [8]}, given=scans)["median"].item()
    assert table["v"].min() / 5 < cured < table["v"].min()


def test_noise_is_not_told_as_a_turn():
    findings = fitted(mice(0, 0, spread=0)).overview().findings
    assert all("no clear change" in finding for finding in findings[1:])


@pytest.mark.parametrize("slip", [10, -3])
def test_a_slip_is_named(slip):
    table = mice(0.1, 0.04)
    assert not fitted(table).overview().cautions
    table.loc[20, "v"] *= slip
    assert re.search(r"next to rows? 20\b", fitted(table).overview().cautions[0])


def test_an_early_end_is_told_from_dropout_and_the_headline_stays_within_follow_up():
    table = mice(0.1, 0.02, days=range(0, 41, 4))
    planned = table.query("arm == 'drug' or day <= 20")
    (caution,) = fitted(planned).overview().cautions
    assert caution.startswith("There are no readings after day 20 in veh")
    fit = fitted(pd.concat([planned, table.query("mouse == 'veh0' and day > 20")]))
    assert fit.overview().cautions[0].startswith("Dropout")
    assert re.search(r"At day 20 the ratio", Sections(fit).contrast().finding)
