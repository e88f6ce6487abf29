import numpy as np
import pytest
from trajectories.cohorts import fit_mice, holds, mice

from hiergp.trajectories.responses import CATEGORIES, ResponseRules, default_after


def assess(criteria, sizes, after=0, min_increase=0):
    sizes, rules = np.array([sizes], float), ResponseRules(criteria, after, min_increase, 2.0)
    best, category = rules.assess(sizes, 7.0 * np.arange(sizes.size)[None], sizes > -1)
    return best[0], CATEGORIES[criteria][category[0]]


@pytest.mark.parametrize(
    ("sizes", "best", "category"),
    [
        ([100, 30, 4, 300], -0.96, "mCR"),
        ([100, 100, 4], -0.96, "mPR"),  # the average is only -32%
        ([100, 120, 45], -0.55, "mSD"),
        ([100, 20, 134, 200], 0.34, "mSD"),  # day 7 is too early to count
        ([100, 110, 140], 0.4, "mPD"),
        ([100, 300], 2, "mPD"),
        ([100, 90], -0.1, "NE"),
        ([100], np.nan, "NE"),
        ([0, 10, 20], np.nan, "NE"),
    ],
)
def test_mrecist(sizes, best, category):
    assert assess("mrecist", sizes, after=10) == (pytest.approx(best, nan_ok=True), category)


@pytest.mark.parametrize(
    ("sizes", "best", "category"),
    [
        ([10, 5, 0, 0, 8], -1, "CR"),
        ([10, 7, 9], -0.3, "PR"),
        ([10, 8, 10, 2], -0.2, "SD"),  # nothing counts after progression
        ([10, 12, 3], 0.2, "PD"),
        ([10], np.nan, "NE"),
    ],
)
def test_recist(sizes, best, category):
    assert assess("recist", sizes) == (pytest.approx(best, nan_ok=True), category)


def test_a_small_increase_is_no_progression():
    assert assess("recist", [10, 13], min_increase=5)[1] == "SD"


def test_ten_days_are_counted_in_the_unit_of_time():
    found = [default_after("mrecist", name) for name in ("Day", "study_week", "t")]
    assert found == [10, 10 / 7, 10]


def test_responses_and_their_rates():
    table = mice(0.08, -0.06)
    fit, sizes = fit_mice(table), table.pivot(index="mouse", columns="day", values="v")
    found = fit.responses().set_index("mouse")
    plain = sizes.loc[:, 10:].min(axis=1) / sizes[0] - 1
    assert found["observed"].to_dict() == pytest.approx(plain.to_dict())
    assert holds(found, found["observed"]).mean() > 0.7
    later = fit.responses(start=9).set_index("mouse")["observed"]
    assert later["veh0"] == pytest.approx(sizes.loc["veh0", 20:].min() / sizes.loc["veh0", 8] - 1)
    rates = fit.response_rates().set_index(["arm", "category"])
    assert rates["count"][rates["count"] > 0].to_dict() == {("drug", "mPR"): 8, ("veh", "mPD"): 8}
    assert holds(rates, rates["observed"]).all()


def test_a_mistyped_reading_is_no_response():
    table = mice(0.08, 0.05)
    table.loc[4, "v"] /= 100
    assert set(fit_mice(table).responses()["category"]) == {"mPD"}
