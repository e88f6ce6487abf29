from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from trajectories.cohorts import TWO_ARMS

from hiergp.kernels import RBF


def test_readings_that_the_fit_has_do_not_count_twice(random_walk_fit):
    visit, scan = {"patient": 1, "time": 120}, TWO_ARMS.head(1).assign(time=110.0, volume=250.0)
    assert random_walk_fit.predict(visit, given=TWO_ARMS).equals(random_walk_fit.predict(visit))
    assert random_walk_fit.predict(visit, given=pd.concat([TWO_ARMS, scan])).equals(
        random_walk_fit.predict(visit, given=scan)
    )
    assert len(random_walk_fit.regrowth(given=TWO_ARMS)) == 12


def test_what_overflows_is_infinite(random_walk_fit):
    assert random_walk_fit.population(1e6)[["mean", "upper"]].eq(np.inf).all(axis=None)


@pytest.mark.parametrize("copies", [1, 40], ids=["update", "rebuild"])
def test_given_scans_count_as_training_rows_would(model, trial, copies):
    data, fixed = trial[0], {"population": RBF(20, 1), "individual": RBF(30, 0.4), "noise": 0.1}
    late = (data["patient"] == 24) & (data["time"] < 40) | (data["patient"] == 1) & (
        data["time"] > 80
    )
    scans = pd.concat([data[late].assign(time=lambda d: 1.3 * d["time"])] * copies)
    fit = model(**fixed).fit(data[~late & (data["patient"] != 24)])
    both = model(**fixed).fit(pd.concat([fit._design.table.frame, scans]))
    both = replace(both, _resolved=fit._resolved)  # the same standardisation
    visits = {"patient": [24, 1, 2, 77], "time": [60, 140, 125, 50]}
    ours, expected = fit.predict(visits, given=scans), both.predict(visits)
    assert ours.to_numpy() == pytest.approx(expected.to_numpy(), rel=1e-3)
    assert list(fit.regrowth(given=scans)["patient"]) == [1, 24]
