import numpy as np
import pandas as pd
import pytest
from support import shared

import hiergp as hg
from hiergp.trajectories.functionals import Threshold


def test_a_rise_counts_once_it_lasts():
    paths, times = np.array([[[10, 13, 9, 9, 12.6, 13, 14]]]), np.arange(7.0)[None]
    next_visit = np.minimum(np.arange(7) + 1, 6)
    assert Threshold(0.2).first_passage(paths, times) == pytest.approx(2 / 3)
    assert Threshold(0.2).first_passage(paths, times, next_visit) == pytest.approx(3.5)
    assert Threshold(above=12).first_passage(paths, times, next_visit) == pytest.approx(2 / 3)


@pytest.mark.parametrize(
    ("file", "columns", "most"),
    [
        ("mouse_melanoma", ("volume_mm3", "day", "mouse"), 1),
        ("colorectal_trial", ("size_cm", "year", "patient"), 10),
    ],
)
def test_those_whose_readings_never_rose_seldom_regrow(file, columns, most):
    table, (y, time, group) = pd.read_csv(shared(f"data/{file}.csv")), columns
    fit, each = hg.TrajectoryGP(*columns, "arm").fit(table, method="map"), table.groupby(group)
    rose = each[y].agg(lambda sizes: (sizes > 1.2 * sizes.cummin()).any())
    steady = rose.index[~rose & (each.size() >= 3)]
    regrowth = fit.regrowth(individuals=list(steady)).set_index(group)["median"]
    assert (regrowth <= each[time].max()[steady]).sum() <= most
