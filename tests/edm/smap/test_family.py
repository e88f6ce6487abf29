"""What all four models must do: awkward data, honest intervals, saving, displays and limits."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import hiergp as hg
from hiergp._utils import memory as limits
from hiergp.edm.results import step_model_of
from hiergp.edm.smap.intervals import NeighbourPredictive
from hiergp.plots.base import offscreen
from hiergp.predictive import Predictive

MODELS = {
    "simplex": hg.Simplex,
    "smap": hg.SMap,
    "regularised": hg.RegularisedSMap,
    "mdr": partial(hg.MDRSMap, views=200, theta=[0, 3, 8], alpha=0.5),
}
RESULTS = ["mean", "median", "sd", "lower", "upper"]


@pytest.fixture(params=MODELS)
def model(request):
    return partial(MODELS[request.param], y="sea bass", time="time")


def series(steps=70, seed=0, **options):
    return hg.simulate.ricker(steps, seed=seed, **options).rename(columns={"abundance": "sea bass"})


def sound(result):
    values = result[RESULTS]
    ordered = (values["lower"] <= values["median"]) & (values["median"] <= values["upper"])
    return bool(len(values) and np.isfinite(values).all(axis=None) and ordered.all())


def test_a_missing_first_value_is_as_if_the_row_were_absent(model):
    table = series()
    table.loc[0, "sea bass"] = np.nan
    fit, without = model(E=2).fit(table, seed=1), model(E=2).fit(table[1:], seed=1)
    assert_frame_equal(fit.fitted()[1:], without.fitted(), check_index_type=False)
    assert "response missing" in repr(fit)


@pytest.mark.parametrize("E", [2, "auto"])
def test_twelve_rows_with_gaps_and_a_radius_of_two(model, E):
    fit = model(E=E).fit(series(14).drop([4, 9]), seed=1)
    held = fit.cross_validate("loo", exclude=2).dropna(subset="mean")
    assert len(held) >= 6
    assert sound(held)
    assert fit.cross_validate("loo", exclude=20)["mean"].isna().all()


@pytest.mark.parametrize("place", ["column", "index", "named index"])
def test_dates_give_the_same_fit_and_forecasts_are_dated(model, place):
    table, months = series(), pd.date_range("2000-01-31", periods=73, freq="ME")
    dated = table.assign(time=months[:70])
    if place != "column":
        dated = dated.set_index("time").rename_axis("day" if place == "named index" else None)
    fit = model(time="time" if place == "column" else None).fit(dated, seed=1)
    assert_allclose(fit.fitted()["mean"], model().fit(table, seed=1).fitted()["mean"])
    assert list(fit.forecast(3, paths=50, seed=1).iloc[:, 0]) == list(months[70:])
    assert fit.predict(dated[-3:]).columns[0] == ("day" if place == "named index" else "time")


@pytest.mark.parametrize("kind", ["zeros", "constant", "counts"])
def test_flat_stretches_and_tied_counts(model, kind):
    table = series(90)
    if kind == "counts":
        table["sea bass"] = (table["sea bass"] / table["sea bass"].mean() * 2).round().astype(int)
    else:
        table.loc[20:55, "sea bass"] = 0 if kind == "zeros" else 1.7
    fit = model(E=3).fit(table, seed=1)
    assert sound(fit.fitted()[3:])
    assert sound(fit.forecast(5, paths=100, seed=1))
    assert fit.fitted()["mean"].abs().max() < 10 * table["sea bass"].max()
    assert not fit.model._has_slopes or np.isfinite(fit.jacobian()["mean"]).all()


@pytest.mark.parametrize("y", [["late"], ["sea bass", "late"]])
def test_a_species_that_arrives_late_can_be_validated(model, y):
    table = series().assign(late=[*[0] * 62, *range(8)])
    held = model(y=y).fit(table, seed=1).cross_validate().dropna(subset="mean")
    assert len(held) == 24 * len(y)
    assert sound(held)


def test_nothing_crosses_from_one_site_to_the_next(model):
    sites = [series(40, seed).assign(site=name) for seed, name in enumerate("ab")]
    sites[1]["time"] += 40
    table = pd.concat(sites, ignore_index=True)
    fit = model(group="site", E=2).fit(table, seed=1)
    reach = step_model_of(fit).library.predictors
    assert list(np.flatnonzero(fit.fitted()["mean"].isna())) == [
        *range(reach),
        *range(40, 40 + reach),
    ]
    shuffled = model(group="site", E=2).fit(table.sample(frac=1, random_state=0), seed=1)
    assert_frame_equal(shuffled.fitted().sort_index(), fit.fitted(), check_index_type=False)
    assert list(fit.forecast(1, paths=9)["time"]) == [site["time"].max() + 1 for site in sites]


def test_local_scaling_frees_sites_from_their_units(model):
    table = pd.concat([series(50, seed).assign(site=seed) for seed in (0, 1)], ignore_index=True)
    unit = 1 + 99 * table["site"]
    local = model(group="site", scaling="local")
    fits = [
        local.fit(table.assign(**{"sea bass": table["sea bass"] * x}), seed=1) for x in (1, unit)
    ]
    assert_allclose(fits[0].fitted()["upper"] * unit, fits[1].fitted()["upper"], rtol=1e-6)
    again = fits[1].predict(table[:50].assign(site=2))
    assert_allclose(again["upper"], fits[1].predict(table[:50])["upper"])


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_units_change_nothing(model, unit):
    table = series()
    scaled = model().fit(table.assign(**{"sea bass": table["sea bass"] * unit}), seed=1).fitted()
    assert_allclose(scaled[RESULTS] / unit, model().fit(table, seed=1).fitted()[RESULTS], rtol=1e-5)


def test_a_forecast_starts_with_the_prediction_past_the_last_row(model):
    table = series(81)
    fit = model().fit(table[:80], seed=1)
    forecast = fit.forecast(8, paths=300, seed=1)
    first = fit.predict(table[80:].drop(columns="sea bass"))
    assert_allclose(forecast[RESULTS][:1], first[RESULTS], rtol=1e-4)
    assert forecast["sd"].iloc[-1] > forecast["sd"].iloc[0]
    assert forecast["lower"].min() >= 0
    assert_allclose(fit.skeleton(1)["value"], first["mean"])


def test_fitted_values_leave_their_own_row_out(model):
    fit = model().fit(series(), seed=1)
    assert_allclose(fit.fitted()["mean"], fit.cross_validate("loo")["mean"])
    bare = fit.fitted(include_noise=False)
    assert_allclose(bare["median"], fit.fitted()["mean"])
    assert bare[["sd", "lower", "upper"]].isna().all(axis=None)


@pytest.mark.parametrize("steps", [30, 150])
def test_intervals_hold_new_values(model, steps):
    inside = []
    for seed in range(12):
        table = series(steps + 150, seed, observation_noise=0.05)
        result = model().fit(table[:steps], seed=1).predict(table[steps:])
        inside.append(hg.score(result).loc["model", "coverage"])
    assert 0.9 < np.mean(inside) < 0.985


def test_forecasts_of_a_short_smooth_series_hold_at_ten_steps(model):
    """Errors drawn afresh at each step would average out, and hold far fewer."""
    held, starts = [], 60 + 11 * np.arange(1, 13)
    for seed in range(12):
        table = hg.simulate.hastings_powell(210 + 37 * seed, seed=seed)[37 * seed :]
        fit = model(y="X", group="site").fit(table[:60].assign(site=0), seed=1)
        given = pd.concat([table[start - 12 : start].assign(site=start) for start in starts])
        ahead = fit.forecast(10, given=given, paths=40, seed=1).query("step > 6").merge(table)
        held.append(ahead["X"].between(ahead["lower"], ahead["upper"]).mean())
    assert np.mean(held) > 0.85


def test_intervals_widen_away_from_the_library(model):
    table = series(30)  # so short that the local spread plays no part
    usual = table["sea bass"].median()
    states = {"time": [200, 201, 300, 301], "sea bass": [usual, np.nan, 50 * usual, np.nan]}
    near, far = model(E=1).fit(table, seed=1).predict(states)["sd"].dropna()
    assert_allclose(far, 3 * near)


def test_the_closed_form_crps_is_that_of_the_floored_normal():
    loc, scale, observed = (
        np.array([[0.3, 2, -1, 9]]),
        np.array([[1, 1, 2, 0]]),
        np.array([0, 4, 1, 7]),
    )
    estimate = NeighbourPredictive(loc, scale, floor=0)
    assert_allclose(estimate.crps(observed), Predictive.crps(estimate, observed), rtol=0.01)


def test_a_saved_community_predicts_exactly_the_same_and_shows_itself(model, tmp_path):
    table = hg.simulate.ricker_network(3, 80).rename(columns={"x1": "$x$", "x2": "<b>"})
    fit = model(y=["$x$", "<b>", "x3"]).fit(table[:70], seed=1)
    loaded = hg.load(fit.save(tmp_path / "fit.hiergp"))
    assert_frame_equal(loaded.predict(table[70:]), fit.predict(table[70:]), check_exact=True)
    assert repr(loaded) == repr(fit)
    page = loaded.report(tmp_path / "report.html").read_text()
    assert "Skill against each setting" in page
    assert "<b>," not in page
    with offscreen():
        assert loaded.plot("E").axes[0].get_xlabel() == "E"


def test_simplex_has_no_jacobian():
    with pytest.raises(hg.SettingError, match="S-map"):
        hg.Simplex(y="sea bass", time="time").fit(series()).jacobian()


def test_they_are_compared_with_gpedm_on_the_same_rows():
    models = {name: kind(y="sea bass", time="time", E=2) for name, kind in MODELS.items()}
    models["gp"] = hg.GPEDM(y="sea bass", time="time", E=2)
    scores = hg.compare({name: model.fit(series(), seed=1) for name, model in models.items()})
    assert scores.loc[list(models), "n"].nunique() == 1


@pytest.mark.parametrize(
    "settings",
    [{"theta": -1}, {"theta": "best"}, {"theta": []}, {"alpha": 2}, {"penalty": np.nan},
     {"kernel": "box"}, {"scaling": "z"}, {"exclude": -1}, {"E": 0}],
)  # fmt: skip
def test_bad_settings_are_named(settings):
    with pytest.raises(hg.SettingError, match=next(iter(settings))):
        hg.RegularisedSMap(y="x", time="t", **settings)


def test_jobs_that_are_too_large_are_refused(monkeypatch):
    with pytest.raises(hg.SettingError, match="at most 500 variables"):
        hg.MDRSMap(y=[f"x{i}" for i in range(501)], time="t")
    monkeypatch.setattr(limits, "free_memory", lambda: 1e8)
    with pytest.raises(hg.DataError, match=r"S-map of .* needs about"):
        hg.SMap(y="sea bass", time="time", E=100, theta=1).fit(series(1500))


@pytest.mark.parametrize("kind", [hg.Simplex, hg.SMap])
def test_memory_is_far_below_a_matrix_of_all_pairs(kind):
    model, table = kind(y="sea bass", time="time", E=4), series(6000)
    model.fit(table[:50]).fitted()
    tracemalloc.start()
    model.fit(table).cross_validate("loo")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * len(table) ** 2 / 10
