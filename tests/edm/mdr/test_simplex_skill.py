"""Simplex with rEDM's treatment of ties."""

import numpy as np
import pandas as pd
from edm.mdr.cases import scorer_of
from numpy.testing import assert_allclose


def test_tied_neighbours_share_the_places_left():
    scorer = scorer_of(pd.DataFrame({"time": range(7), "x": range(7)}))
    x, y = np.array([[0.0], [1], [2], [2], [2], [9]]), np.arange(6.0)[:, None] ** 2
    estimates = []
    for row in range(6):
        distances = np.where(np.arange(6) == row, np.inf, np.abs(x - x[row])[:, 0])
        first, last = np.sort(distances)[:2]
        weights = np.maximum(np.exp(-distances / first) if first else distances == 0, 1e-6)
        share = (2 - np.sum(distances < last)) / np.sum(distances == last)
        weights = weights * np.where(distances == last, share, distances < last)
        estimates.append(weights @ y / weights.sum())
    assert_allclose(scorer.skill(x, y)[0], np.sqrt(np.mean((estimates - y) ** 2)))
