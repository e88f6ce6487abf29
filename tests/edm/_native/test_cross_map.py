"""Cross mapping from many libraries against plain formulas."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from hiergp.edm._native.cross_map import CrossMapSkill, StoredNeighbours, cross_map
from hiergp.edm._native.exclusion import Exclusion


@pytest.mark.parametrize("series", [1, 9])
def test_many_libraries_at_once_equal_one_at_a_time(series):
    rng = np.random.default_rng(0)
    x, values, rows = rng.normal(size=(40, 3)), rng.normal(size=(40, series)), np.arange(40)
    members = rng.permuted(np.tile(rows, (70, 1)), axis=1) < rng.integers(4, 41, size=(70, 1))
    library_set = CrossMapSkill(values, members, 3)
    cross_map(
        x, rows, Exclusion(rows, np.maximum(rows - 1, 0), np.minimum(rows + 2, 40)), library_set
    )
    for library, skill in zip(members, library_set.skill(), strict=True):
        usable = library & (np.abs(rows[:, None] - rows) > 1)
        distances = np.where(usable, np.linalg.norm(x[:, None] - x, axis=2), np.inf)
        nearest = distances.argsort(axis=1)[:, : min(4, library.sum() - 1)]
        near = np.take_along_axis(distances, nearest, axis=1)
        weights = np.exp(-near / near[:, :1])
        estimates = (weights * values[nearest, -1]).sum(axis=1) / weights.sum(axis=1)
        assert_allclose(skill[-1], np.corrcoef(estimates, values[:, -1])[0, 1], atol=1e-10)


def test_kept_neighbours_estimate_shifted_values_and_pass_over_missing_ones():
    rng, rows = np.random.default_rng(0), np.arange(40)
    x, values = rng.normal(size=(40, 2)), rng.normal(size=(45, 1))
    positions, kept = (
        np.where(rows % 7, rows + 5, -1),
        StoredNeighbours(np.ones((1, 40), dtype=bool), 2),
    )
    cross_map(x, rows, Exclusion(rows, rows, rows + 1), kept)
    distances = np.linalg.norm(x[:, None] - x, axis=2)
    nearest = distances.argsort(axis=1)[:, 1:4]
    near = np.take_along_axis(distances, nearest, axis=1)
    weights = np.exp(-near / near[:, :1]) * (positions[nearest] >= 0)
    used = (positions >= 0) & weights.any(axis=1)
    estimates = np.average(values[positions[nearest], 0][used], axis=1, weights=weights[used])
    assert_allclose(
        kept.skill(values, positions), np.corrcoef(estimates, values[positions[used], 0])[0, 1]
    )
