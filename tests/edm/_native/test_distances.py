"""Distances over views against a plain formula."""

import numpy as np
from numpy.testing import assert_allclose

from hiergp.edm._native.distances import Views
from hiergp.edm._native.exclusion import Exclusion


def test_distances_with_missing_lags_and_excluded_rows():
    rng, rows = np.random.default_rng(0), 1100  # more than one chunk
    library, states = rng.normal(size=(4, rows)), rng.normal(size=(3, 4))
    library[3, ::7] = np.nan
    views = Views(np.array([[0, 1], [0, 3]]), np.array([0.25, 0.75]))
    rank, start, stop = rng.permutation(rows), np.array([0, 5, 900]), np.array([0, 50, rows])
    distances, means = views.distances(library, states, Exclusion(rank, start, stop))
    squares = (states[:, :, None] - library) ** 2
    expected = views.shares @ np.sqrt(2 * np.nanmean(squares[:, views.columns], axis=2))
    excluded = (start[:, None] <= rank) & (rank < stop[:, None])
    assert_allclose(distances, np.where(excluded, np.inf, expected))
    assert_allclose(means, expected.mean(axis=1, where=~excluded))
