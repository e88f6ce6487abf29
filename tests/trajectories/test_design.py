"""Tables as users bring them."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal
from trajectories.cohorts import (
    TWO_ARMS,
    fit_mice,
    mice,
)

import hiergp as hg
from hiergp.base import overview
from hiergp.means import Custom

RESULTS = ["mean", "median", "sd", "lower", "upper"]


@pytest.fixture
def data():
    return hg.simulate.tumours(8, 7, irregular=True, arms={"a": 1, "b": 0.7}, seed=1)


def test_shuffled_rows_and_replicates_change_nothing(model, data):
    data = pd.concat(
        [data, data.head(9).assign(volume=lambda d: 1.1 * d.volume)], ignore_index=True
    )
    fits = [model().fit(rows, seed=2) for rows in (data, data.sample(frac=1, random_state=0))]
    assert_frame_equal(fits[0].summary(), fits[1].summary(), check_exact=True)
    assert_frame_equal(fits[0].fitted(), fits[1].fitted().sort_index(), check_exact=True)


def test_units_and_negative_days_change_no_conclusion(data):
    model = hg.TrajectoryGP("volume", "time", "patient", "arm")
    other = data.assign(time=24 * data["time"] - 500, volume=data["volume"] / 1000)
    ours, theirs = (model.fit(rows, method="map").fitted()[RESULTS] for rows in (data, other))
    assert theirs.to_numpy() * 1000 == pytest.approx(ours.to_numpy(), rel=1e-3)


def test_dates_text_ids_files_and_polars(model, data, tmp_path):
    data["time"] = data["time"].round()
    plain = model().fit(data, method="map")
    start = pd.Timestamp("2024-02-20")
    dated = data.assign(
        time=start + pd.to_timedelta(data["time"], "D"), patient=data["patient"].astype(str) + "_C"
    )
    dated.to_csv(tmp_path / "dated.csv", index=False)
    for source in (dated, tmp_path / "dated.csv", pl.from_pandas(dated)):
        fit = model().fit(source, method="map")
        assert fit.fitted()["median"].to_numpy() == pytest.approx(
            plain.fitted()["median"], rel=1e-3
        )
    assert fit.slope("2024-03-21", individuals="1_C")["median"][0] == pytest.approx(
        plain.slope(30, individuals=1)["median"][0], rel=1e-2
    )
    days = plain.nadir()["median"][0] - data["time"].min()
    assert fit.nadir()["median"][0] == pytest.approx(days, abs=0.1)
    assert "2024-" in overview(fit).findings[0]


def test_missing_values_are_counted_and_keep_their_rows(model, data):
    data = data.astype({"patient": float})
    data.loc[[1, 2], "volume"] = data.loc[10, "time"] = data.loc[20, "patient"] = np.nan
    data.loc[30, "arm"] = None  # known from the patient's other rows
    fit = model(arm="arm").fit(data, method="map")
    reasons = overview(fit).left_out.set_index("reason")["count"].to_dict()
    assert reasons == {"no volume": 2, "no time": 1, "no patient": 1}
    assert list(np.flatnonzero(fit.fitted()["median"].isna())) == [10, 20]


def test_one_visit_makes_an_individual_less_uncertain_than_a_newcomer(model, data):
    data = pd.concat([data, pd.DataFrame({"patient": [99], "time": [50.0], "volume": [60.0]})])
    fit = hg.TrajectoryGP("volume", "time", "patient").fit(data, method="map")
    lone, new = fit.predict({"patient": [99, 100], "time": 50}).itertuples()
    assert abs(lone.median - 60) < abs(new.median - 60)
    assert lone.sd / lone.median < new.sd / new.median


@pytest.mark.parametrize("transform", ["auto", None, "log1p", "log+5", "sqrt", 0.4])
def test_zeros_are_ordinary_and_nothing_comes_back_negative(model, data, transform):
    data["volume"] = (data["volume"] - 35).clip(lower=0)
    fit = model(transform=transform).fit(data, method="map")
    visits = {"patient": np.repeat([1, 77], 30), "time": np.tile(np.linspace(-20, 150, 30), 2)}
    for table in (fit.predict(visits), fit.population(), fit.fitted()):
        assert (table[RESULTS] >= 0).all(axis=None)
    assert fit.replicates(5)["volume"].min() == 0


@pytest.mark.parametrize(
    ("change", "settings", "words"),
    [
        (
            lambda d: d.assign(arm=d["arm"].mask(d.index == 3, "b")),
            {"arm": "arm"},
            "two arms.*rows 0",
        ),
        (lambda d: d.assign(volume=d["volume"].mask(d.index == 4, np.inf)), {}, "volume.*row 4"),
        (lambda d: d.assign(volume=d["volume"].mask(d.index == 5, 0)), {}, "row 5.*log1p"),
        (lambda d: d.assign(volume=3.0), {}, "'volume' is the same"),
        (lambda d: d.assign(time=3.0), {}, "'time' is the same"),
        (lambda d: d.assign(age=40), {"covariates": "age"}, "'age' is the same"),
        (lambda d: d.assign(age=d.index), {"covariates": "age"}, "changes within patient '1'"),
        (lambda d: d.head(3), {}, "Only 3"),
        (lambda d: d.head(0), {}, "Only 0"),
        (lambda d: d, {"y": "volum"}, "volum"),
        (lambda d: d, {"detection_limit": 1e6}, "Every reading"),
        (
            lambda d: d.iloc[np.arange(10_001) % 7].assign(time=np.arange(10_001)),
            {},
            "limit for one individual",
        ),
        (lambda d: d, {"mean": Custom(lambda t: -1 - t)}, "suits the transform"),
    ],
)
def test_unusable_tables_are_refused(model, data, change, settings, words):
    with pytest.raises(hg.DataError, match=words):
        model(**settings).fit(change(data), method="map")


def test_ids_may_start_again_in_each_arm(model, data):
    again = data.assign(patient=(data["patient"] + 1) // 2)
    ours = model(group=["arm", "patient"], arm="arm").fit(again, method="map").fitted()
    plain = model(arm="arm").fit(data, method="map").fitted()
    assert ours["median"].to_numpy() == pytest.approx(plain["median"], rel=1e-4)


def test_newcomers_need_a_known_arm(trial_fit):
    with pytest.raises(hg.DataError, match=r"'500' is new.*'arm'"):
        trial_fit.predict({"patient": 500, "time": 1})
    with pytest.raises(hg.DataError, match=r"never saw.*control or treated"):
        trial_fit.predict({"patient": 500, "time": 1, "arm": "other"})


def test_a_job_that_cannot_fit_in_memory_is_refused(model, monkeypatch):
    monkeypatch.setattr("hiergp._utils.memory.free_memory", lambda: 1e8)
    with pytest.raises(hg.DataError, match=r"needs about .* solver='auto'"):
        model(solver="dense").fit(hg.simulate.tumours(200, 10))


def test_arms_that_the_data_cannot_compare_are_refused(model):
    treated = TWO_ARMS["arm"] == "treated"
    with pytest.raises(hg.DataError, match="No row of 'treated'"):
        model(arm="arm").fit(TWO_ARMS.assign(volume=TWO_ARMS["volume"].mask(treated)))
    doses = TWO_ARMS.assign(age=TWO_ARMS["patient"], dose=5 * treated)
    with pytest.raises(hg.DataError, match="'dose' is fixed by the arm"):
        model(arm="arm", covariates=["age", "dose"]).fit(doses)


def test_a_newcomers_zero_suits_a_scale_that_was_chosen_automatically():
    table = mice(0.1, 0.04, seed=3)
    fit = fit_mice(table)
    assert fit._resolved.transform.power < 0.2
    scans = {"mouse": "new", "arm": "drug", "day": [0, 4, 8], "v": [100, 60, 0]}
    cured = fit.predict({"mouse": "new", "day": [8]}, given=scans)["median"].item()
    assert table["v"].min() / 5 < cured < 1.1 * table["v"].min()
