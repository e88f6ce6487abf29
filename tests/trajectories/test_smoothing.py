import numpy as np
import pandas as pd
import pytest
from support import shared

import hiergp as hg
from hiergp.trajectories.thresholds import Threshold


def test_a_rise_counts_once_it_lasts():
    paths, times = np.array([[[10, 13, 9, 9, 12.6, 13, 14]]]), np.arange(7.0)[None]
    next_visit = np.minimum(np.arange(7) + 1, 6)
    assert Threshold(0.2).first_passage(paths, times) == pytest.approx(2 / 3)
    assert Threshold(0.2).first_passage(paths, times, next_visit) == pytest.approx(3.5)
    assert Threshold(above=12).first_passage(paths, times, next_visit) == pytest.approx(2 / 3)


def test_a_rise_that_gives_way_to_a_new_low_does_not_count():
    paths, times = np.array([[[10, 13, 13, 9, 5, 5, 7, 8, 9]]]), np.arange(9.0)[None]
    assert Threshold(0.2).first_passage(paths, times, np.minimum(np.arange(9) + 1, 8)) == 5.5


def test_mice_whose_readings_never_rose_seldom_regrow():
    table = pd.read_csv(shared("data/mouse_melanoma.csv"))
    fit = hg.TrajectoryGP("volume_mm3", "day", "mouse", "arm").fit(table, method="map")
    each = table.groupby("mouse")["volume_mm3"]
    rose = each.agg(lambda sizes: (sizes > 1.2 * sizes.cummin()).any())
    chance = fit.regrowth(individuals=[*rose.index[~rose], 32, 33])["probability"]
    assert len(chance) == 7
    assert (chance[:5] > 0.5).sum() <= 1
    assert (chance[5:] > 0.95).all()
