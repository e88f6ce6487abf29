import pytest

import hiergp as hg
from hiergp.trajectories.backtest import choose_splits


def test_folds_hold_out_individuals(random_walk_fit):
    assert len(random_walk_fit.backtest(folds=2)) == 12 * 6
    for options in ({"last": 2, "folds": 3}, {"hold_out": "visits", "known": 2}):
        with pytest.raises(hg.SettingError, match="Choose one"):
            random_walk_fit.backtest(**options)


@pytest.mark.parametrize("hold_out", ["visits", "individuals"])
def test_backtests_are_calibrated_and_beat_carrying_forward(model, hold_out):
    data = hg.simulate.tumours(80, 8, irregular=True, seed=4)
    options = {"last": 2} if hold_out == "visits" else {"folds": 3, "known": 6}
    table = model().fit(data, method="map").backtest(hold_out=hold_out, **options)
    assert list(table.index) == list(data.groupby("patient").tail(2).index)
    assert list(table["observed"]) == list(data["volume"][table.index])
    assert list(table["baseline_carry_forward"]) == list(
        data["volume"][table.index - table["step"]]
    )
    scores = hg.score(table)
    assert 0.89 < scores.loc["model", "coverage"] < 0.995
    assert scores.loc["model", "crps"] < 0.7 * scores.loc["carry_forward", "crps"]


def test_a_backtest_never_sees_what_it_predicts(trial):
    data, model = trial[0], hg.TrajectoryGP("volume", "time", "patient")
    spoilt = data.assign(volume=data["volume"].mask(data["time"] == 100, 1e5))
    ours, theirs = (model.fit(rows, method="map").backtest()["median"] for rows in (data, spoilt))
    assert ours.equals(theirs)


def test_compare_ranks_models(model, trial):
    fits = {name: model(arm=name).fit(trial[0], method="map") for name in ("arm",)}
    fits["flat"] = model(population=hg.kernels.Constant(), individual=hg.kernels.Constant()).fit(
        trial[0], method="map"
    )
    assert hg.compare(fits).index[0] == "arm"


def test_every_visit_is_forecast_from_the_individuals_earlier_ones(model, trial):
    data = trial[0]
    spoilt = data.assign(volume=data["volume"].mask(data.eval("patient == 3 and time >= 50"), 1e3))
    ours, theirs = (
        model().fit(rows, method="map").backtest(hold_out="every_visit", folds=3)
        for rows in (data, spoilt)
    )
    assert list(ours.index) == list(data.index[data["time"] > 0])
    assert list(ours["baseline_carry_forward"]) == list(data["volume"][ours.index - 1])
    assert 0.9 < hg.score(ours).loc["model", "coverage"] < 0.99
    same = (ours["median"] == theirs["median"])[ours["patient"] == 3]
    assert list(same) == [True] * 5 + [False] * 5


def test_a_landmark_hides_everyones_later_readings(model, trial):
    data = trial[0].query("patient != 1 or time > 60")
    table = model().fit(data, method="map").backtest(landmark=60)
    expected = model().fit(data.query("time <= 60"), method="map").predict(table)
    assert len(table) == 23 * 4
    assert table["median"].to_numpy() == pytest.approx(expected["median"], rel=1e-3)
    assert table.equals(model().fit(data, method="map").backtest(hold_out="landmark"))


def test_a_fold_holds_out_all_of_a_patients_lesions(model):
    data = hg.simulate.tumours(18, 4, seed=0).eval("lesion = patient % 3\npatient = patient // 3")
    design = model(group=["patient", "lesion"], within="patient").fit(data, method="map")._design
    patients = data["patient"].to_numpy()[design.observations.rows]
    for train, _ in choose_splits(design, "every_visit", folds=3):
        assert not set(patients[train]) & set(patients[~train])
