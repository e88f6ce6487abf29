"""The k-d tree against sorting every distance."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from hiergp.edm._native.exclusion import Exclusion
from hiergp.edm._native.kdtree import KDTree


@given(st.integers(0, 999), st.integers(1, 400), st.integers(1, 6), st.sampled_from([0, 1, 3]))
def test_the_tree_finds_what_sorting_finds(seed, size, axes, levels):
    rng = np.random.default_rng(seed)
    shape = size + 50, axes
    cloud = rng.integers(levels, size=shape) * 1.0 if levels else rng.lognormal(size=shape)
    keys, start = rng.permutation(size + 50) * 1.0, rng.integers(size, size=50)
    exclusion = Exclusion(
        rng.permutation(size), start, start + rng.integers(size // 2 + 1, size=50)
    )
    tree = KDTree(cloud[:size], keys[:size])
    distances, rows = tree.nearest(cloud[size:], keys[size:], axes + 1, exclusion)
    for q in range(50):
        exact = np.linalg.norm(cloud[:size] - cloud[size + q], axis=1)
        exact[(exclusion.start[q] <= exclusion.rank) & (exclusion.rank < exclusion.stop[q])] = (
            np.inf
        )
        best = np.lexsort((np.abs(keys[:size] - keys[size + q]), exact))[: axes + 1]
        best, found = best[np.isfinite(exact[best])], np.isfinite(distances[:, q])
        assert_array_equal(np.sort(rows[found, q]), np.sort(best))
        assert_allclose(distances[found, q], exact[best])
