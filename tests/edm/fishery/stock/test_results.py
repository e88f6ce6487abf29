import numpy as np
import pandas as pd
import pytest
from edm.cases import STOCK, noisy_stock, slow_stock
from numpy.testing import assert_allclose

import hiergp as hg
from hiergp.base import overview, sections
from hiergp.priors import LogNormal

KEYS = {"y": "index", "catch": "catch", "time": "time"}
NOISY = noisy_stock(0)
TWO = pd.concat(
    [NOISY.assign(stock="cod"), noisy_stock(1).eval("catch = 10 * catch").assign(stock="ling")],
    ignore_index=True,
)
ANY_WIDTH = pytest.mark.filterwarnings("ignore:MSY has a wide interval")


def fitted(table=NOISY, **settings):
    return hg.Fishery(**KEYS | settings).fit(table, draws=300)


@pytest.fixture(scope="module")
def fit():
    return hg.Fishery(**KEYS).fit(NOISY)


@pytest.fixture(scope="module")
def two():
    return fitted(TWO, group="stock")


def held(table, truth):
    return np.mean((table["lower"].to_numpy() <= truth) & (truth <= table["upper"].to_numpy()))


def test_noisy_stocks_get_their_msy_and_a_rate_that_they_survive():
    found = pd.DataFrame([fitted(noisy_stock(seed)).msy() for seed in range(1, 9)])
    assert found["median"].median() == pytest.approx(175, rel=0.1)
    assert held(found, 175) >= 7 / 8
    assert found["harvest_rate"].between(0.1, 1 - np.exp(-0.6)).all()


def test_a_clean_overcompensating_stock_gets_its_msy():
    fit = fitted(STOCK)
    assert fit.catchability == pytest.approx(0.01, rel=0.05)
    assert fit.msy()[["median", "harvest_rate"]].tolist() == pytest.approx([6451, 0.88], rel=0.08)


def test_a_long_stock_gets_its_msy_by_way_of_a_sample_of_its_rows():
    msy = fitted(hg.simulate.ricker_harvest(120, seed=2)).msy()
    assert msy["lower"] < 6451 < msy["upper"] < 1.15 * msy["lower"]


def test_the_true_stock_and_its_status_are_recovered(fit):
    states, true = fit.states(), NOISY["biomass"].to_numpy()
    error = np.log(states[["median", "observed"]].div(0.01 * true, axis=0)).std()
    assert error["median"] < 0.5 * error["observed"]
    assert held(states, 0.01 * true) >= 0.85
    assert fit.params["observation_noise"] == pytest.approx(0.25, rel=0.3)
    status = dict(list(fit.status().groupby("measure")))
    assert held(status["B/Bmsy"], true / 630) >= 0.9
    assert held(status["F/Fmsy"], NOISY["catch"].to_numpy() / true / 0.28) >= 0.9
    assert status["F/Fmsy"]["p_above_1"].iloc[[0, 22]].tolist() == pytest.approx([0, 1], abs=0.1)


def test_a_known_catchability_narrows_msy(fit):
    known = fitted(catchability=0.01)
    assert known.catchability == pytest.approx(0.01)
    assert known.msy()["sd"] < 0.8 * fit.msy()["sd"]


def test_no_result_depends_on_the_units(fit):
    other = hg.Fishery(**KEYS).fit(
        NOISY.assign(index=NOISY["index"] / 700, catch=NOISY.catch * 1e6)
    )
    assert_allclose(other.msy(), fit.msy() * [1, *[1e6] * 5, 1 / 700], rtol=1e-6)
    assert_allclose(other.status()["median"], fit.status()["median"], rtol=1e-6)
    ours, theirs = fit.harvest(0.2, 3, seed=1), other.harvest(0.2, 3, seed=1)
    assert_allclose(theirs["upper"], ours["upper"] * np.repeat([1 / 700, 1e6], 3), rtol=1e-5)


def test_a_long_harvest_settles_at_its_yield(fit):
    end = fit.harvest(0.15, 40, seed=1).query("step == 40 and target == 'catch'")
    assert end["median"].item() == pytest.approx(fit.yields([0.15])["median"].item(), rel=0.05)
    assert fit.msy([0.05, 0.1, 0.9])["harvest_rate"] == 0.1
    with pytest.raises(hg.DataError, match="risk above 5%"):
        fit.msy([0.9])


def test_forecasts_follow_the_catch_and_an_emptied_stock_stays_empty(fit):
    light, heavy = (fit.forecast(4, drivers={"catch": c}, seed=1)["median"] for c in (0, 250))
    assert light[0] == heavy[0]
    assert (light[1:] > heavy[1:]).all()
    assert fit.forecast(80, drivers={"catch": [1e6] + [0] * 79}, seed=1)["upper"].iloc[-1] < 1e-9
    draws = fit.draws(4, drivers={"catch": 250}, seed=1)
    assert_allclose(draws.groupby("step")["value"].median(), heavy, rtol=0.04)
    assert fit.predict({"time": [40]})["median"].item() == pytest.approx(light[0], rel=0.02)
    with pytest.raises(hg.DataError, match="needs 'catch' at step 1"):
        fit.forecast(2)


def test_a_prediction_sees_neither_its_own_row_nor_later_ones(fit):
    changed = NOISY.copy()
    changed.loc[20:, ["index", "catch"]] *= 2
    assert_allclose(fit.predict(changed)["median"][:21], fit.fitted()["median"][:21])
    more_caught = NOISY[:21].assign(catch=NOISY["catch"].mask(NOISY["time"] == 19, 250))
    assert fit.predict(more_caught)["median"][20] < fit.fitted()["median"][20]


def test_hiding_a_row_moves_its_prediction_away_from_it(fit):
    inside, hidden = fit.fitted(), fit.cross_validate("loo")
    errors = [np.log(x["median"] / x["observed"]).std() for x in (inside, hidden)]
    assert errors[0] < errors[1] < 1.2 * errors[0]


def test_the_jacobian_is_the_stocks(fit):
    left = (NOISY["biomass"] - NOISY["catch"]).to_numpy()[:-1] / 1000
    slope, links = np.exp(0.6 * (1 - left)) * (1 - 0.6 * left), fit.jacobian()
    assert held(links.query("source == 'index'"), slope) >= 0.9
    assert held(links.query("source == 'catch'"), -0.01 * slope) >= 0.9
    curve = fit.conditional("escapement_1", values=[0, 5])
    assert curve["median"].tolist() == pytest.approx([0, 5 * np.exp(0.3)], abs=0.7)
    assert fit.lyapunov()["median"].item() < 0
    assert len(fit.stability()) == len(NOISY) - 1


@ANY_WIDTH
def test_gaps_zeros_and_early_catches_cost_only_their_own_rows():
    ragged = NOISY.drop(index=[14, 30])
    ragged.loc[:4, "index"], ragged.loc[8, "catch"], ragged.loc[24, "index"] = np.nan, np.nan, 0
    fit = fitted(ragged)
    assert fit.states()["time"].tolist() == list(range(40))
    assert fit.msy()["median"] == pytest.approx(175, rel=0.2)
    assert fit.status().query("median.isna()")["time"].tolist() == [8, 14, 30]
    assert fit.fitted()["median"][1:].notna().all()


def test_one_wild_index_hardly_moves_msy(fit):
    wild = NOISY.assign(index=NOISY["index"].mask(NOISY["time"] == 22, 5 * NOISY["index"]))
    found = fitted(wild)
    assert found.msy()["median"] == pytest.approx(fit.msy()["median"], rel=0.1)
    assert found.params["observation_noise"] < 1.2 * fit.params["observation_noise"]


def test_priors_move_the_growth_rate_and_the_depletion(fit):
    priors = {"growth_rate": LogNormal(0.3, 0.02), "depletion": LogNormal(0.6, 0.02)}
    found = fitted(priors=priors, fixed={"shape": 1}).params
    assert found[["growth_rate", "depletion", "shape"]].tolist() == pytest.approx(
        [0.3, 0.6, 1], 0.1
    )
    with pytest.raises(hg.SettingError, match=r"no parameter 'r'.*growth_rate"):
        fitted(priors={"r": LogNormal(0.3, 0.1)})


def test_known_cvs_weigh_the_rows():
    table = NOISY.assign(cv=np.where(NOISY["time"] == 20, 0.001, 0.25))
    fit = fitted(table, observation_noise="cv")
    assert fit.states()["median"][20] == pytest.approx(NOISY["index"][20], rel=0.005)
    assert "observation_noise" not in fit.params


@ANY_WIDTH
def test_a_driver_acts_on_growth_and_on_msy():
    rng, biomass, rows = np.random.default_rng(0), 800.0, []
    for time, warmth in enumerate(rng.normal(10, 2, 40)):
        rows.append((time, biomass / 100, catch := rng.uniform(0.05, 0.45) * biomass, warmth))
        growth = 0.8 * (1 - (biomass - catch) / 1000) + 0.1 * (warmth - 10)
        biomass = (biomass - catch) * rng.lognormal(growth, 0.05)
    table = pd.DataFrame(rows, columns=["time", "index", "catch", "warmth"])
    fit = fitted(table, x={"index": "E", "warmth": [1]}, E=2)
    links = fit.jacobian().query("source == 'warmth'")
    assert (links["mean"] / table["index"][1:].to_numpy()).mean() == pytest.approx(0.1, rel=0.2)
    cold, usual, warm = (fit.msy(drivers={"warmth": x})["median"] for x in (8, 10, 12))
    assert 1.3 * cold < usual < warm / 1.3
    assert usual == pytest.approx(250, rel=0.15)
    assert abs(fit.params["effect.escapement_2"]) < 0.15


def test_stocks_are_told_apart_from_their_total(two):
    each = [two.msy(group=name)["median"] for name in ("cod", "ling")]
    assert_allclose([*each, two.msy()["median"]], [175, 1750, 1925], rtol=0.2)
    assert two.catchability.index.tolist() == ["cod", "ling"]
    with pytest.raises(hg.DataError, match="not in the fit"):
        two.predict(NOISY.assign(stock="hake"))


def test_a_shared_catchability_tells_the_size_of_an_unfished_stock():
    unfished = noisy_stock(3).assign(catch=0, index=np.random.default_rng(0).lognormal(3, 0.2, 40))
    table = pd.concat([slow_stock(0).assign(stock="cod"), unfished.assign(stock="ling")])
    with pytest.warns(hg.FitWarning, match="no MSY for ling: it was never fished"):
        apart = fitted(table, group="stock")
    with pytest.raises(hg.DataError, match="never fished"):
        apart.msy()
    with pytest.warns(hg.FitWarning, match="wide interval for ling"):
        shared = fitted(table, group="stock", catchability="shared")
    catchability = shared.params[["catchability.cod", "catchability.ling"]]
    assert_allclose(catchability, apart.catchability["cod"], rtol=0.1)


@ANY_WIDTH
def test_a_steady_harvest_gets_a_wide_interval():
    fit = fitted(slow_stock(0, (0.2, 0.2)))
    catchability, msy = fit.summary().loc["catchability"], fit.msy()
    assert catchability["upper"] > 4 * catchability["lower"]
    assert 2 * msy["lower"] < msy["upper"]
    assert msy["lower"] < 250 < msy["upper"]


@pytest.mark.parametrize(
    ("table", "settings", "cause"),
    [
        (NOISY[:4], {}, "only 4 values of 'index'"),
        (NOISY.assign(index=1), {}, "'index' is constant"),
        (NOISY.assign(catch=0), {}, "not fished"),
        (NOISY.assign(catch=np.nan), {"catchability": 0.01}, "'catch' is empty"),
        (NOISY, {"catchability": 1}, "exceed the whole stock"),
    ],
)
def test_data_that_cannot_be_fitted_get_the_cause(table, settings, cause):
    with pytest.raises(hg.DataError, match=cause):
        fitted(table, **settings)


def test_a_stock_that_was_never_seen_does_not_stop_the_others():
    table = pd.concat([NOISY.assign(stock="cod"), NOISY.assign(stock="ling", index=0)])
    with pytest.warns(hg.FitWarning, match="no MSY for ling"):
        fit = fitted(table, group="stock", E="auto")
    with pytest.warns(hg.FitWarning, match="no forecast for ling"):
        assert set(fit.harvest(0.1, 2)["stock"]) == {"cod"}
    assert overview(fit).choices["predictors"] == "escapement_1 (chosen automatically)"


def test_a_saved_fit_gives_the_same_answers(two, tmp_path):
    loaded = hg.load(two.save(tmp_path / "fit.hiergp"))
    pd.testing.assert_frame_equal(loaded.status(), two.status())
    assert repr(loaded) == repr(two)


def test_the_report_has_each_stocks_msy_and_status(two):
    findings = " ".join(overview(two).findings)
    assert all(words in findings for words in ("catch of cod", "catch of ling", "times Bmsy"))
    found = {section.name: section for section in sections(two)}
    assert found["msy"].table["stock"].tolist() == ["cod", "ling"]
    assert 0.8 < found["skill"].table["coverage"][0] <= 1
    for panel in found["kobe"].figure().axes:
        shares = [float(text.get_text()[:-1]) for text in panel.texts if "%" in text.get_text()]
        assert sum(shares) == pytest.approx(100, abs=2)
    assert [len(found[name].figure().axes) for name in ("status", "yields")] == [4, 2]
