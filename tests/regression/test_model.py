import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import hiergp as hg
from hiergp.base import overview
from hiergp.kernels import RBF, Matern12, Periodic

RABBITS = np.linspace(1, 10, 100)


def foxes(seed):
    noise = np.random.default_rng(seed).normal(0, 0.3, 100)
    return pd.DataFrame(
        {"rabbits": RABBITS, "foxes": 5 * np.sin(0.3 * RABBITS) + RABBITS**0.5 + noise}
    )


def test_the_band_holds_the_true_slope():
    truth, model = (
        1.5 * np.cos(0.3 * RABBITS) + 0.5 / RABBITS**0.5,
        hg.GPRegression(y="foxes", x="rabbits"),
    )
    bands = [model.fit(foxes(seed)).slope() for seed in range(60)]
    assert 0.92 < np.mean([(b["lower"] < truth) & (truth < b["upper"]) for b in bands]) < 0.99


def test_predictions_equal_the_textbook_formula():
    data, at = foxes(0), np.array([0.0, 4.5, 12.0])
    fit = hg.GPRegression(y="foxes", x="rabbits", kernel=RBF(3, 1.5), noise=0.2).fit(data)
    centre, scale = data["foxes"].mean(), data["foxes"].std()

    def k(a, b):
        return 4 + 1.5**2 * np.exp(-((a[:, None] - b) ** 2) / 18)

    gain = k(at, RABBITS) @ np.linalg.inv(k(RABBITS, RABBITS) + 0.04 * np.eye(100))
    table = fit.predict(at)
    assert_allclose(table["mean"], centre + gain @ (data["foxes"] - centre))
    assert_allclose(table["sd"], scale * np.sqrt(np.diag(k(at, at) - gain @ k(RABBITS, at)) + 0.04))


def test_an_idle_predictor_gets_a_long_length_and_units_do_not_matter():
    data = foxes(1).assign(moon=np.random.default_rng(9).uniform(1, 10, 100))
    model = hg.GPRegression(y="foxes", x=["rabbits", "moon"], mean="linear")
    fit, other = model.fit(data), model.fit(data.assign(moon=1e4 * data["moon"] + 1e7))
    assert fit.params["length.moon"] > 5 * fit.params["length.rabbits"]
    assert_allclose(other.fitted()["mean"], fit.fitted()["mean"], atol=1e-4)
    assert fit.slope().groupby("source")["mean"].agg(lambda s: s.abs().max())["moon"] < 0.1


def test_a_linear_mean_extrapolates_and_its_interval_covers():
    model = hg.GPRegression(y="y", x="x", kernel=Matern12(), mean="linear")
    fits = [model.fit(hg.simulate.trend(60, seed=seed)) for seed in range(40)]
    slopes = pd.concat([fit.coefficients() for fit in fits])
    assert ((slopes["lower"] < 0.5) & (slopes["upper"] > 0.5)).mean() >= 0.85
    assert fits[0].predict([100.0])["mean"][0] == pytest.approx(51, abs=15)
    with pytest.raises(hg.SettingError, match="too rough"):
        fits[0].slope()


def test_slopes_pass_through_a_transform_and_dates_count_in_days():
    data = foxes(2).assign(day=pd.date_range("2020-01-01", periods=100))
    fit = hg.GPRegression(y="foxes", x="day", transform="log").fit(data)
    around = fit.predict(pd.to_datetime(["2020-01-19 12:00", "2020-01-20 12:00"]))["mean"]
    assert fit.slope(["2020-01-20"])["mean"][0] == pytest.approx(around[1] - around[0], rel=1e-3)


def test_missing_rows_are_counted_and_held_out_rows_equal_a_refit():
    data = foxes(3)[:30].copy()
    data.loc[4, "foxes"] = data.loc[7, "rabbits"] = np.nan
    fit = hg.GPRegression(y="foxes", x="rabbits").fit(data)
    assert list(overview(fit).left_out["count"]) == [1, 1]
    assert list(np.flatnonzero(fit.fitted()["mean"].isna())) == [7]
    others = data.drop(10).dropna()
    line = np.polyval(np.polyfit(others["rabbits"], others["foxes"], 1), data["rabbits"][10])
    assert fit.cross_validate()["baseline_linear"][10] == pytest.approx(line)


@pytest.mark.parametrize(
    ("data", "message"),
    [(foxes(0)[:3], "Only 3 of 3 rows"), (foxes(0).assign(rabbits=2), "'rabbits' is constant")],
)
def test_bad_data(data, message):
    with pytest.raises(hg.DataError, match=message):
        hg.GPRegression(y="foxes", x="rabbits").fit(data)


def test_a_fit_shows_only_the_names_in_the_manual():
    fit = hg.GPRegression(y="foxes", x="rabbits").fit(foxes(0))
    expected = "coefficients cross_validate fitted model params plot predict report save slope"
    shown = [name for name in dir(fit) if not name.startswith("_")]
    assert shown == [*expected.split(), "summary", "to_arviz"]


@pytest.mark.parametrize("rows", [240, 720])
def test_many_cycles_are_not_taken_for_noise(rows):
    month = np.arange(rows)
    data = {
        "month": month,
        "y": np.sin(month * np.pi / 6) + np.random.default_rng(0).normal(0, 0.3, rows),
    }
    assert (
        hg.score(hg.GPRegression(y="y", x="month").fit(data).cross_validate())["r2"]["model"] > 0.75
    )
    cycle = hg.GPRegression(y="y", x="month", kernel=Periodic()).fit(data)
    assert cycle.params["period"] == pytest.approx(12, rel=0.01)
    with pytest.warns(hg.FitWarning, match="same side"):
        hg.GPRegression(y="y", x="month", kernel=RBF(length=100)).fit(data)


def test_a_dose_over_orders_of_magnitude_is_sent_to_its_logarithm():
    rng = np.random.default_rng(0)
    dose = 10 ** rng.uniform(-1, 2, 80)
    y, model = dose / (2 + dose) + rng.normal(0, 0.04, 80), hg.GPRegression("y", "dose")
    with pytest.warns(hg.FitWarning, match="dose crowd at the low end"):
        model.fit({"dose": dose, "y": y})
    assert not overview(model.fit({"dose": np.log(dose), "y": y})).cautions
