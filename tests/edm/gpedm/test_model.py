"""Settings, automatic choices and bad input."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import hiergp as hg
from hiergp.base import overview
from hiergp.edm.results import step_model_of
from hiergp.priors import Beta, HalfNormal, Normal

LAKES = hg.simulate.theta_logistic(40, seed=2)
KEYS = {"y": "abundance", "time": "time", "group": "population"}


def test_shuffled_rows_change_nothing():
    model = hg.GPEDM(**KEYS)
    shuffled = model.fit(LAKES.sample(frac=1, random_state=0)).fitted().sort_index()
    assert_frame_equal(shuffled, model.fit(LAKES).fitted(), check_exact=True)


def test_an_absent_row_is_a_blank_one():
    model, gaps = hg.GPEDM(**KEYS, observation_noise=0, E=2), [7, 8, 22, 50]
    blank = model.fit(LAKES.assign(abundance=LAKES["abundance"].drop(gaps)))
    assert_frame_equal(blank.fitted().drop(gaps), model.fit(LAKES.drop(gaps)).fitted())
    assert overview(blank).left_out.set_index("reason")["count"].to_dict() == {
        "response missing": 4,
        "too early to have all lags": 4,
        "a lag is missing": 6,
    }


def test_the_unit_of_abundance_changes_nothing():
    plain, scaled = (
        hg.GPEDM(**KEYS).fit(LAKES.assign(abundance=u * LAKES["abundance"])) for u in (1, 1e6)
    )
    assert_allclose(scaled.fitted()["upper"], 1e6 * plain.fitted()["upper"], rtol=1e-5)


def test_roles_follow_the_stated_thresholds():
    fixed = {"phi.abundance_1": 0.5, "phi.abundance_2": 0.02, "phi.abundance_3": 0}
    summary = hg.GPEDM(**KEYS, E=3, fixed=fixed).fit(LAKES).summary()
    assert list(summary["role"][:3]) == ["nonlinear", "near-linear", "dropped"]
    assert list(summary.index[3:]) == ["ve", "sigma2", "rho"]


@pytest.mark.parametrize("transform", ["auto", "log1p", "growth", "sqrt"])
def test_counts_with_zeros_get_no_negative_bound(transform):
    data = hg.simulate.ricker(80, r=3.4, seed=4)
    data["abundance"] = np.random.default_rng(0).poisson(5 * data["abundance"])
    fit = hg.GPEDM(y="abundance", time="time", transform=transform).fit(data)
    tables = (
        fit.fitted(),
        fit.cross_validate(),
        fit.forecast(5, seed=1),
        fit.conditional("abundance_1"),
    )
    assert (data["abundance"] == 0).any()
    assert all(table[["mean", "median", "lower"]].min(axis=None) >= 0 for table in tables)


def test_priors_can_be_replaced():
    priors = {"phi": HalfNormal(0.01), "ve": Beta(1.1, 1.1, upper=2)}
    tight, usual = (hg.GPEDM(**KEYS, E=1, priors=p).fit(LAKES).params for p in (priors, None))
    assert tight["phi.abundance_1"] < usual["phi.abundance_1"] / 2


def lakes_by_volume(volumes):
    parts = [
        hg.simulate.ricker(40, r=1.6 + volume, noise=0.05, seed=seed).assign(
            lake=f"L{volume}", volume=volume
        )
        for seed, volume in enumerate(volumes)
    ]
    return pd.concat(parts, ignore_index=True)


def test_an_unsampled_lake_is_predicted_from_its_volume():
    data = lakes_by_volume([0.8, 1.0, 1.2, 1.6, 1.8, 1.5])
    train, new = data[:200], data[200:]
    keys = {"y": "abundance", "time": "time", "group": "lake", "E": 1, "scaling": "global"}
    related, blind = (hg.GPEDM(**keys, group_covariates=c).fit(train) for c in ("volume", None))
    errors = [hg.score(fit.predict(new)).loc["model", "rmse"] for fit in (related, blind)]
    assert errors[0] < 0.7 * errors[1]
    assert related.correlations().iloc[0].is_monotonic_decreasing
    assert list(related.forecast(2, given=new, seed=1)["lake"].tail(2)) == ["L1.5"] * 2
    with pytest.raises(hg.DataError, match="'volume' has no value for the new group"):
        related.predict(new.drop(columns="volume"))


@pytest.mark.parametrize(
    "settings", [{"scaling": "local"}, {"rho": "pairwise"}, {"linear_prior": "local"}]
)
def test_an_unseen_group_is_refused_where_it_cannot_work(settings):
    fit = hg.GPEDM(**KEYS, E=1, **settings).fit(LAKES)
    with pytest.raises(hg.DataError, match="new lake in 'population' was not in the fit"):
        fit.predict(LAKES[:9].assign(population="new lake"))


def test_augmentation_adds_real_rows_for_rare_intervals():
    full = hg.simulate.hastings_powell(120)
    settings = {"y": "X", "time": "time", "E": 2, "variable_step": True, "transform": None}
    data = full.drop([20, 21, 70])
    plain, more = (hg.GPEDM(**settings, augment=flag).fit(data) for flag in (False, True))
    extra = step_model_of(more).library.take(slice(len(step_model_of(plain).library), None))
    assert set(map(tuple, extra.values[:, 2:])) == {(2, 1), (1, 2), (3, 1), (1, 3)}
    assert len(extra) == 4 * 9
    back = (extra.step[:, None] - extra.values[:, 2:].cumsum(axis=1)).astype(int)
    assert_allclose(extra.values[:, :2], full["X"].to_numpy()[back])
    assert more.cross_validate("loo")["mean"].count() == len(step_model_of(plain).library)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scaling": "each"}, "scaling must be"),
        ({"transform": "logit"}, "transform must be"),
        ({"E": 1, "fixed": {"phi.abundance_2": 1}}, "no parameter 'phi.abundance_2'"),
        ({"fixed": {"phi.abundance_1": 1}}, "Give E"),
        ({"fixed": {"ve": 0}}, "fixed ve"),
        ({"priors": {"ve": Normal(0, 1)}}, "prior on positive numbers"),
        ({"rho": 1.5}, "fixed rho"),
        ({"variable_step": True, "tau": 2}, "leave out tau"),
        ({"E": 1, "augment": True}, "variable_step"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(hg.SettingError, match=message):
        hg.GPEDM(**KEYS, **settings).fit(LAKES)


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (LAKES.assign(depth=3), {"x": ["abundance", "depth"]}, "'depth' is constant"),
        (LAKES[:6], {"E": 3}, "Only 3 of 6 rows"),
        (LAKES[:3], {}, "Only 2 of 3 rows"),
        (LAKES.assign(abundance=np.nan), {}, "Only 0 of 80 rows"),
        (
            LAKES.assign(abundance=LAKES["abundance"].mask(LAKES.index == 5, 0)),
            {"transform": "log"},
            r"row 5.*log1p",
        ),
        (LAKES, {"rho": pd.DataFrame(np.eye(2))}, "no row or column"),
        (LAKES.assign(depth=range(80)), {"group_covariates": "depth"}, "changes within"),
    ],
)
def test_bad_data(data, settings, message):
    with pytest.raises(hg.DataError, match=message):
        hg.GPEDM(**KEYS, **settings).fit(data)


@pytest.mark.parametrize("method", ["auto", "nuts"])
def test_draws_match_quadrature_and_reach_forecasts_and_jacobians(method):
    data = hg.simulate.ricker(25, seed=1)
    model = hg.GPEDM(y="abundance", time="time", E=1, transform=None, fixed={"sigma2": 2.0})
    mode, fit = model.fit(data), model.fit(data, method=method, draws=500, seed=1)
    grid = np.stack(np.meshgrid(np.linspace(-3, 2, 40), np.linspace(-8, -2, 40)), -1).reshape(-1, 2)
    density = step_model_of(mode).gp.density
    weights = np.exp([density.evaluate(u, jacobian=True).value for u in grid])
    expected = np.average(density.prior.parameters.constrain(grid), axis=0, weights=weights)[[0, 2]]
    summary = fit.summary().loc[["phi.abundance_1", "ve"]]
    assert (abs(summary["mean"] - expected) < 4 * summary["sd"] / summary["ess_bulk"] ** 0.5).all()
    assert fit.forecast(1, seed=1)["sd"][0] > mode.forecast(1, seed=1)["sd"][0]
    assert 0.99 < fit.jacobian()["mean"].corr(mode.jacobian()["mean"]) < 1 - 1e-9
    assert fit.to_arviz().posterior["ve"].shape == (4, 500)


@pytest.mark.parametrize(("digits", "after"), [("%Y%m", 202101), ("%Y%m%d", 20210115)])
def test_dates_written_as_whole_numbers(digits, after):
    dates = pd.Series(pd.date_range("2016-01-01", periods=60, freq="MS") + pd.Timedelta(days=14))
    data = hg.simulate.ricker(60).assign(date=dates, number=dates.dt.strftime(digits).astype(int))
    by_date, by_number = (
        hg.GPEDM(y="abundance", time=t, E=2).fit(data) for t in ("date", "number")
    )
    assert_allclose(by_number.fitted()["mean"], by_date.fitted()["mean"])
    assert by_number.forecast(1)["number"][0] == after


def test_intervals_between_visits_are_in_units_of_time():
    visits = {"day": [0, 7, 14, 24, 31], "y": [1, 2, 3, 4, 5]}
    table = hg.lags(visits, "y", time="day", variable_step=True)
    assert_allclose(table["Tdiff_1"], [np.nan, 7, 7, 10, 7])
