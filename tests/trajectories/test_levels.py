from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from trajectories.cohorts import mice

import hiergp as hg
from hiergp.kernels import Brownian, Constant
from hiergp.trajectories.design import Design, read

MODEL = hg.TrajectoryGP("v", "day", "mouse", "arm", transform="log", within="donor")


def study(donor_of):
    """Donors differ far more than their mice do."""
    table = mice(0.08, 0.06, spread=0.005)
    donor = donor_of(np.arange(len(table)) // 8)
    rates = np.random.default_rng(2).normal(0, 0.03, 8)[donor]
    return table.assign(donor=donor, v=table["v"] * np.exp(rates * table["day"]))


CROSSED, NESTED = study(lambda mouse: mouse % 8), study(lambda mouse: mouse // 2)


@pytest.fixture(scope="module")
def fit():
    return MODEL.fit(CROSSED, method="map")


def standard_error(fit):
    band = fit.contrast("drug", "veh", 28).iloc[0]
    return np.log(band["upper"] / band["lower"]) / 3.92


def final(table):
    return np.log(table.query("day == 28").set_index(["arm", "donor"])["v"])


def test_crossed_donors_give_the_paired_interval(fit):
    logs = final(CROSSED)
    assert standard_error(fit) == pytest.approx((logs["drug"] - logs["veh"]).sem(), rel=0.4)
    assert "8 groups, crossed with the arms" in str(fit)


def test_a_leading_group_column_is_a_level_and_counts_as_the_unit():
    fit = replace(MODEL, group=["donor", "mouse"], within=None).fit(NESTED, method="map")
    by_donor = final(NESTED).groupby(["arm", "donor"]).mean()
    assert standard_error(fit) == pytest.approx(np.hypot(*by_donor.groupby("arm").sem()), rel=0.3)
    assert len(set(fit._design.individuals.clusters)) == 8


def test_curves_and_newcomers_at_a_level(fit, tmp_path):
    curves = fit.population(28, within="donor").set_index(["arm", "donor"])["median"]
    assert np.log(curves[final(CROSSED).index]).to_numpy() == pytest.approx(final(CROSSED), abs=0.5)
    new = pd.DataFrame({"mouse": list("abc"), "arm": "veh", "day": 28, "donor": [3, 99, np.nan]})
    table = fit.predict(new)
    assert table["median"][0] == pytest.approx(curves["veh", 3], rel=0.01)
    assert table["median"][1] == pytest.approx(table["median"][2])
    widths = np.log(table["upper"] / table["lower"])
    assert widths[1] > 2 * widths[0]
    fit.save(tmp_path / "fit.hiergp")
    assert hg.load(tmp_path / "fit.hiergp").predict(new).equals(table)


@pytest.mark.parametrize(
    "settings",
    [
        {"group": ["arm", "mouse"], "within": None},
        {"group": ["donor", "mouse"], "within": []},
        {"group": ["donor", "mouse"], "within": None, "individual": Constant() + Brownian()},
    ],
)
def test_group_columns_that_make_no_level(settings):
    model = replace(MODEL, **settings)
    assert not Design(model, read(model, NESTED)).individuals.levels


@pytest.mark.parametrize(
    ("donor", "message"),
    [
        (1, "same for everyone"),
        (CROSSED["arm"], "fixed by the arm"),
        (CROSSED["day"], "two labels"),
    ],
)
def test_a_column_that_is_no_level_is_refused(donor, message):
    with pytest.raises(hg.DataError, match=message):
        MODEL.fit(CROSSED.assign(donor=donor))
