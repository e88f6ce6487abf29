import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import shared

import hiergp as hg

KEYS = {"y": "abundance", "time": "time"}


def held(table, true):
    return np.mean((table["lower"] <= true) & (true <= table["upper"]))


@pytest.fixture(scope="module")
def noisy():
    data, truth = hg.simulate.ricker.with_truth(100, observation_noise=0.25, seed=6)
    return hg.GPEDM(**KEYS).fit(data), data, truth


def test_the_two_noises_are_told_apart_and_one_lag_is_enough(noisy):
    summary = noisy[0].summary()
    noises = summary.loc[["process_noise", "observation_noise"], "mode"]
    assert_allclose(noises, [0.1, 0.25], atol=0.06)
    assert summary.loc["observation_noise", "lower"] > 0.15
    assert set(noisy[0].jacobian()["lag"]) == {1}


def test_states_are_closer_to_the_truth_than_the_readings(noisy):
    states, true = noisy[0].states(), noisy[2]["states"]["abundance"]
    ours, read = (np.log(states[name] / true).std() for name in ("median", "observed"))
    assert ours < 0.7 * read
    assert held(states, true) > 0.88


def test_slopes_and_chaos_survive_the_error(noisy):
    fit, data, truth = noisy
    exact = hg.GPEDM(**KEYS, observation_noise=0).fit(data)
    ours, theirs = (each.jacobian().merge(truth["jacobian"]) for each in (fit, exact))
    assert (ours["mean"] - ours["value"]).std() < 0.6 * (theirs["mean"] - theirs["value"]).std()
    assert held(ours, ours["value"]) > 0.88
    exponent = fit.lyapunov().iloc[0]
    assert exponent["verdict"] == "chaotic"
    assert exponent["median"] == pytest.approx(0.35, abs=0.15)


def test_the_conditional_is_the_true_map(noisy):
    x = np.array([0.1, 0.5, 1.0, 2.0])
    curve = noisy[0].conditional("abundance_1", values=x)
    assert_allclose(curve["median"], x * np.exp(3 * (1 - x)), rtol=0.2)


def test_a_forecast_begins_with_the_prediction_and_is_its_draws(noisy):
    fit = noisy[0]
    ahead, columns = fit.forecast(2, paths=4000, seed=0), ["median", "lower", "upper"]
    assert_allclose(ahead[columns][:1], fit.predict({"time": [101]})[columns], rtol=0.1)
    draws = fit.draws(2, count=4000, seed=1).groupby("step")["value"]
    assert_allclose(
        draws.quantile([0.5, 0.025, 0.975]).unstack()[[0.5, 0.025, 0.975]],
        ahead[columns],
        rtol=0.15,
    )


def test_a_prediction_sees_neither_its_own_row_nor_later_ones(noisy):
    fit, later = noisy[0], hg.simulate.ricker(110, observation_noise=0.25, seed=7)[100:]
    changed = later.assign(abundance=later["abundance"].mask(later["time"] >= 105, 0.4))
    before, after = (fit.predict(rows)["mean"] for rows in (later, changed))
    assert_allclose(before[:5], after[:5])
    assert before.iloc[5] != after.iloc[5]


@pytest.mark.parametrize("scheme", ["loo", "lto", "sequential"])
def test_held_out_predictions_are_worse_and_wider_than_fitted_ones(noisy, scheme):
    fitted, hidden = noisy[0].fitted(), noisy[0].cross_validate(scheme)
    errors = [np.log(each["median"] / each["observed"]).std() for each in (fitted, hidden)]
    assert errors[0] < errors[1] < 2 * errors[0]
    assert (hidden["upper"] / hidden["lower"] > fitted["upper"] / fitted["lower"]).mean() > 0.9


def test_a_saved_fit_answers_as_before(noisy, tmp_path):
    noisy[0].save(tmp_path / "fit.hgp")
    loaded = hg.load(tmp_path / "fit.hgp")
    for ask in (lambda fit: fit.states(), lambda fit: fit.forecast(3, paths=50, seed=1)):
        pd.testing.assert_frame_equal(ask(loaded), ask(noisy[0]))


def test_a_gap_costs_only_its_own_row_however_it_is_written():
    blank = pd.read_csv(shared("data/gray_whales.csv"))
    fit, other = (hg.GPEDM(y="count", time="year").fit(x) for x in (blank, blank.dropna()))
    states = fit.states()
    pd.testing.assert_frame_equal(states, other.states())
    assert list(states["year"]) == list(range(1952, 1998))
    assert "a lag is missing" not in repr(fit)
    assert other.fitted()["mean"].count() == 23
    width = (states["upper"] / states["lower"]).set_axis(states["year"])
    assert width[1963] > width[1975]


def test_a_noisy_community_with_species_missing_in_turn():
    data, truth = hg.simulate.ricker_network.with_truth(3, 100, observation_noise=0.2, seed=3)
    names = ["x1", "x2", "x3"]
    data[names] = data[names].mask(np.random.default_rng(0).random((100, 3)) < 0.1)
    fit = hg.GPEDM(y=names, time="time").fit(data)
    both = fit.jacobian().merge(truth["jacobian"])
    assert both["median"].corr(both["value"]) > 0.93
    assert held(both, both["value"]) > 0.88
    assert held(fit.states(), truth["states"][names].to_numpy().T.ravel()) > 0.88


def test_a_driver_is_found_and_its_future_is_asked_for():
    rng = np.random.default_rng(0)
    rain, state = rng.normal(size=80), [0.0]
    for wet in rain[1:]:
        state.append(0.6 * state[-1] + 0.3 * wet + rng.normal(0, 0.1))
    data = pd.DataFrame({"time": range(80), "y": np.exp(rng.normal(state, 0.2)), "rain": rain})
    fit = hg.GPEDM(y="y", time="time", x={"y": "E", "rain": [0]}).fit(data)
    slopes = fit.summary().loc[["slope.y_1", "slope.rain_0"], "mode"]
    assert_allclose(slopes, [0.6, 0.3], rtol=0.25)
    dry, wet = (fit.forecast(1, drivers={"rain": x}, seed=0)["median"][0] for x in (-1, 1))
    assert np.log(wet / dry) == pytest.approx(0.6, abs=0.12)
    with pytest.raises(hg.DataError, match="needs 'rain' at step 1"):
        fit.forecast(1)


def test_no_absurd_forecast_of_an_erratic_series():
    data = pd.read_csv(shared("data/gpdd.csv")).query("series == 9950")[:28]
    ahead = hg.GPEDM(y="abundance", time="step").fit(data).forecast(5, seed=0)
    assert ahead["mean"].max() < 2 * data["abundance"].max()
    assert ahead["lower"].min() > 0


def test_short_panels_of_random_walks_cover_ten_steps_ahead():
    covered = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        paths = rng.normal(0, 0.2, (20, 16)).cumsum(axis=1) + rng.normal(0, 2, (20, 1))
        site, time = np.indices((20, 6)).reshape(2, -1)
        table = {"site": site, "time": time, "y": paths[:, :6].ravel()}
        ahead = (
            hg.GPEDM(y="y", time="time", group="site").fit(table).forecast(10, paths=200, seed=0)
        )
        covered.append(held(ahead.query("step == 10"), paths[:, -1]))
    assert np.mean(covered) > 0.88


def test_the_states_of_other_rows_are_not_taken_from_an_earlier_question():
    series = hg.simulate.ricker(50, observation_noise=0.2, seed=2)
    model, changed = hg.GPEDM(y="abundance", time="time"), series.eval("abundance = 2 * abundance")
    fit = model.fit(series)
    before = fit.states()
    assert fit.jacobian(changed).equals(model.fit(series).jacobian(changed))
    assert fit.states().equals(before)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("value", [0, -1])
def test_a_new_value_that_the_logarithm_cannot_take_spoils_no_later_prediction(value):
    table = hg.simulate.ricker(60, observation_noise=0.2, seed=1)
    fit = hg.GPEDM(y="abundance", time="time").fit(table[:50])
    table.loc[55, "abundance"] = value
    predicted = fit.predict(table[50:])
    assert predicted[["mean", "lower", "upper"]].notna().all(axis=None)
    assert fit.forecast(2, given=table[50:56], seed=1)["mean"].notna().all()
