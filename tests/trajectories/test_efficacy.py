import numpy as np
import pandas as pd
import pytest
from trajectories.cohorts import fit_mice, holds, mice

import hiergp as hg
from hiergp.base import sections

RATES = {"Vehicle": 0.1, "A": 0.07, "B": 0.05, "A + B": -0.02}


@pytest.fixture(scope="module")
def study():
    parts = [
        mice(rate, 0, spread=0.005, seed=seed).query("arm == 'veh'").assign(arm=arm)
        for seed, (arm, rate) in enumerate(RATES.items())
    ]
    table = pd.concat(parts, ignore_index=True).eval("mouse = mouse.str.cat(arm)", engine="python")
    return table.rename(columns={"v": "volume"})


@pytest.fixture(scope="module")
def fit(study):
    model = hg.TrajectoryGP("volume", "day", "mouse", "arm", transform="log")
    return model.fit(study, method="map")


def geometric_means(study):
    return np.exp(np.log(study["volume"]).groupby([study["day"], study["arm"]]).mean()).unstack()


def test_efficacy_agrees_with_plain_formulas_on_complete_data(fit, study):
    sizes = geometric_means(study)
    t, c = sizes["B"].to_numpy(), sizes["Vehicle"].to_numpy()
    rate = np.log(t[-1] / t[0]) / 28
    plain = {
        "t_over_c": t[-1] / c[-1],
        "tgi": 1 - (t[-1] - t[0]) / (c[-1] - c[0]),
        "auc_ratio": np.trapezoid(t) / np.trapezoid(c),
        "growth_rate": rate,
        "doubling_time": np.log(2) / rate,
        "growth_delay": np.log(2) / 0.05 - np.log(2) / 0.1,
    }
    table = fit.efficacy()
    assert set(table["day"]) == {28}
    found = table[table["arm"] == "B"].set_index("measure")
    assert found["median"].to_dict() == pytest.approx(plain, rel=0.1)
    assert holds(found, pd.Series(plain)).all()
    shrinking = table[table["arm"] == "A + B"].set_index("measure")["median"]
    assert shrinking["tgi"] > 1
    assert shrinking["doubling_time"] == shrinking["growth_delay"] == np.inf
    own = table[table["arm"] == "Vehicle"].set_index("measure")
    assert own.loc[["t_over_c", "tgi", "growth_delay"], "upper"].tolist() == [1, 0, 0]


def test_a_size_that_no_arm_reaches_has_no_growth_delay(fit):
    delays = fit.efficacy("A", size=1e6).query("measure == 'growth_delay' and arm == 'B'").iloc[0]
    assert np.isnan(delays["median"])
    assert (delays["lower"], delays["upper"]) == (-np.inf, np.inf)
    with pytest.raises(hg.SettingError, match="after the start"):
        fit.efficacy(at=8, start=8)


def test_a_study_without_arms_has_its_growth_rate():
    table = mice(0.1, 0.1).assign(arm="all")
    assert holds(fit_mice(table).efficacy(), [0.1, np.log(2) / 0.1]).all()


def test_synergy_agrees_with_plain_formulas(fit, study):
    size = geometric_means(study).loc[20]
    bliss = fit.synergy("A + B", "A", "B", times=[20])
    hsa = fit.synergy(times=[20], model="hsa")
    assert bliss.equals(fit.synergy(times=[20]))
    expected = size["A + B"] * size["Vehicle"] / size["A"] / size["B"]
    assert bliss["median"][0] == pytest.approx(expected, rel=0.1)
    assert hsa["median"][0] == pytest.approx(size["A + B"] / size["B"], rel=0.1)
    assert bliss["probability_synergy"][0] > 0.99
    with pytest.raises(hg.SettingError, match="different arms"):
        fit.synergy("A + B", "A", "Vehicle")
    with pytest.raises(hg.SettingError, match="labels do not show"):
        fit.synergy("A")


def test_a_tumour_studys_report_has_its_usual_tables(fit):
    found = {}
    for section in sections(fit):
        found[section.name] = section
        if section.name == "spider":
            break
    assert {"efficacy", "synergy", "responses", "response_rates"} < set(found)
    assert found["efficacy_table"].table["arm"].tolist() == sorted(RATES)
    assert "smaller than Bliss independence expects in A + B" in found["synergy"].finding
    assert found["synergy"].figure().axes[0].get_yscale() == "log"
