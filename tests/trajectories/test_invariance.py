"""A change of units, or a shift of time, changes no choice and no answer."""

from functools import cache

import numpy as np
import pytest

import hiergp as hg
from hiergp import means

DATA = hg.simulate.tumours(8, 7, irregular=True, arms={"a": 1, "b": 0.7}, seed=1)


@cache
def conclusions(mean, per_day=1.0, start=0.0, per_size=1.0):
    data = DATA.assign(time=start + per_day * DATA["time"], volume=per_size * DATA["volume"])
    fit = hg.TrajectoryGP("volume", "time", "patient", "arm", mean=mean).fit(data, method="map")
    times = start + per_day * np.array([10, 50, 110])
    tables = fit.population(times), fit.predict({"patient": 1, "time": times}), fit.candidates
    numbers = [*(table[["lower", "upper"]] for table in tables[:2]), tables[2]["crps"]]
    return fit.candidates["chosen"].tolist(), np.concatenate([*map(np.ravel, numbers)]) / per_size


@pytest.mark.parametrize("mean", [None, means.TwoCompartment(), means.Exponential()], ids=repr)
@pytest.mark.parametrize("change", [(1, 365, 1), (86400, 1.7e9, 1e-9)], ids=["shift", "units"])
def test_conclusions_stay(mean, change):
    (chosen, numbers), (expected, usual) = conclusions(mean, *change), conclusions(mean)
    assert chosen == expected
    assert numbers == pytest.approx(usual, rel=0.01)


def test_a_start_that_the_user_describes_is_at_time_zero(model):
    late = DATA.query("time > 10")
    models = [
        model(mean=means.Exponential(size)).fit(late, method="map")._resolved for size in (90, None)
    ]
    assert [resolved.mean.origin for resolved in models] == [0, late["time"].min()]
