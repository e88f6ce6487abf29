"""Held-out schemes against plain refits, and forward validation against leaks."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hiergp as hg
from hiergp.edm.baselines import Autoregression
from hiergp.edm.leave_one_out import Holdout
from hiergp.edm.report import skill_sections
from hiergp.edm.results import step_model_of
from hiergp.errors import FitWarning

SCHEMES = [(scheme, radius) for scheme in ("loo", "lto", "sequential") for radius in (0, 2)]
COLUMNS = {"y": "abundance", "time": "time", "group": "population"}


@pytest.fixture(scope="module")
def table():
    return hg.simulate.theta_logistic(45, seed=2).drop([9, 60]).sample(frac=1, random_state=1)


@pytest.fixture(scope="module")
def fit(table):
    return hg.SMap(**COLUMNS, E=2, theta=1, scaling="global").fit(table)


def visible(library, row, scheme, radius):
    apart = library.step - library.step[row]
    if scheme == "sequential":
        return apart < -radius
    return (np.abs(apart) > radius) | ((scheme == "loo") & (library.group != library.group[row]))


def in_library_order(result):
    return result.sort_values(["population", "time"]).dropna(subset="baseline_mean")


@pytest.mark.parametrize(("scheme", "radius"), SCHEMES)
def test_a_scheme_hides_the_stated_rows(fit, scheme, radius):
    library = step_model_of(fit).library.training_set
    order, start, stop = Holdout(scheme, radius).ranges(library, library)
    for row in range(len(library)):
        hidden = np.flatnonzero(~visible(library, row, scheme, radius))
        assert_array_equal(np.sort(order[start[row] : stop[row]]), hidden)


@pytest.mark.parametrize(("scheme", "radius"), SCHEMES)
def test_predictions_and_baselines_equal_refits_without_the_hidden_rows(fit, scheme, radius):
    library = step_model_of(fit).library.training_set
    held = in_library_order(fit.cross_validate(scheme, exclude=radius))
    design, y, _, ridge = (linear := Autoregression(library))._regression
    for row in range(20, len(library), 7):
        seen, own = visible(library, row, scheme, radius), library.group == library.group[row]
        if seen.sum() < 5:
            continue
        distances = np.linalg.norm(library.values[seen] - library.values[row], axis=1)
        plane = np.column_stack([library.values, np.ones(len(library))])
        weights = np.exp(-distances / distances.mean())
        slopes = np.linalg.lstsq(plane[seen] * weights[:, None], library.y[seen] * weights)[0]
        assert_allclose(held["mean"].iloc[row], plane[row] @ slopes, atol=1e-9)
        assert_allclose(held["baseline_mean"].iloc[row], library.y[seen & own].mean())
        x = design[:, seen]
        slopes = np.linalg.solve(x @ x.T + ridge * np.eye(len(x)), x @ y[seen])
        expected = design[:, row] @ slopes * library.y.std() + library.y[own].mean()
        assert_allclose(held["baseline_linear"].iloc[row], expected, atol=1e-7)
    assert_array_equal(held["baseline_persistence"], library.values[:, 0])
    assert_allclose(linear.mean(library), linear.moments(library).mean[0], atol=1e-7)


@pytest.mark.parametrize("horizon", [1, 3])
@pytest.mark.parametrize("model", [hg.Simplex, hg.SMap, hg.RegularisedSMap, hg.MDRSMap])
def test_forward_validation_never_sees_the_future(table, model, horizon):
    def held(data):
        result = model(**COLUMNS, horizon=horizon, scaling="local").fit(data, seed=1)
        known = result.cross_validate().drop(columns=["observed", "crps"])
        return known[known["time"] < 38 + horizon]

    changed = table.assign(abundance=table["abundance"].where(table["time"] < 38, 9.0))
    assert held(table)["mean"].notna().sum() > 10
    pd.testing.assert_frame_equal(held(table), held(changed))


def test_a_forward_fold_is_a_fit_to_the_past(table):
    model = hg.SMap(**COLUMNS)
    held = model.fit(table).cross_validate(folds=1).dropna(subset="mean")
    later = table["time"] >= held["time"].min()
    assert table.loc[later, "time"].nunique() == 15
    expected = model.fit(table[~later]).predict(table[later])
    assert_allclose(held["upper"], expected.loc[held.index, "upper"])


def test_a_refit_at_each_time_learns_from_all_before_it(table):
    model = hg.SMap(**COLUMNS, E=2)
    last = table["time"].max()
    refitted = model.fit(table[table["time"] < 40]).predict(table[table["time"] >= 40], refit=True)
    expected = model.fit(table[table["time"] < last]).predict(table[table["time"] == last])
    assert_allclose(refitted.loc[expected.index, "mean"], expected["mean"])


def test_a_series_too_short_to_validate_says_what_to_do():
    fit = hg.SMap(y="x", time="time", E=3).fit(hg.simulate.logistic(9))
    with pytest.raises(hg.DataError, match="'loo'"):
        fit.cross_validate()


def test_forecasts_start_after_given_rows_but_not_after_drivers():
    data = hg.simulate.henon(80, observation_noise=0.01)
    fit = hg.SMap(y="x", x=["x", "y"], time="time", E=1).fit(data[:70])
    driven = fit.forecast(3, drivers=data[70:], seed=1)
    assert list(driven["time"]) == list(data["time"][70:73])
    moved = fit.forecast(1, given=data[70:75], seed=1)
    assert_allclose(moved["mean"], fit.predict(data[70:76])["mean"].iloc[-1])


def test_drivers_may_be_a_dictionary_with_times():
    data = hg.simulate.henon(80, observation_noise=0.01)
    fit = hg.SMap(y="x", x=["x", "y"], time="time", E=1).fit(data[:70])
    expected = fit.forecast(3, drivers=data[70:], seed=1)
    pd.testing.assert_frame_equal(fit.forecast(3, drivers=dict(data[70:]), seed=1), expected)
    with pytest.raises(hg.SettingError, match="seed"):
        fit.forecast(1, seed=-1)


def test_a_table_without_any_usable_row_is_not_met_with_silence(fit):
    with pytest.warns(FitWarning, match="abundance_1 and abundance_2"):
        assert fit.predict({"population": ["typo"], "time": [20]})["mean"].isna().all()


@pytest.mark.parametrize("kind", [hg.GPEDM, hg.Simplex, hg.SMap])
def test_listed_lags_stand_beside_a_chosen_embedding(kind):
    data = hg.simulate.henon(200).assign(heat=np.cos(np.arange(200)))
    data["x"] += 0.1 * data["heat"]
    mixed = kind(y="x", x={"x": "E", "heat": [0]}, time="time").fit(data)
    lags = [lag.name for lag in step_model_of(mixed).lags]
    E = mixed.model._dimension(step_model_of(mixed).lags)
    assert lags == [*(f"x_{k + 1}" for k in range(E)), "heat_0"]
    assert E >= 2
    spaced = kind(y="x", x={"heat": 0, "x": "E"}, time="time", E=2, tau=3)
    assert [lag.name for lag in spaced._lags()] == ["heat_0", "x_3", "x_6"]


def test_the_skill_finding_gives_no_credit_for_the_levels_of_groups_or_for_another_response():
    rng = np.random.default_rng(1)
    sites = [hg.simulate.ricker(60, seed=k).assign(site=k) for k in range(3)]
    data = pd.concat(sites).eval("unrelated = 50 * site")
    data["unrelated"] += rng.normal(size=len(data))
    model = hg.GPEDM(y=["abundance", "unrelated"], time="time", group="site", E=1, scaling="local")
    skill = next(skill_sections(model.fit(data)))
    assert skill.table.query("target == 'unrelated' and method == 'model'")["r2"].item() > 0.99
    assert "within groups" in skill.finding
    assert "for unrelated." in skill.caution
    assert "abundance" not in skill.caution
