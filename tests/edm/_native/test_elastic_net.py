"""The active-set solver against the conditions of a minimum."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from hiergp.edm._native.elastic_net import solve


@given(st.integers(0, 9999), st.integers(3, 40), st.sampled_from([0, 1e-3, 0.3]))
def test_the_solver_meets_the_conditions_of_a_minimum(seed, rows, l2):
    """Also with more predictors than rows, alike predictors, and any start."""
    rng = np.random.default_rng(seed)
    cov = np.corrcoef(rng.normal(size=(13, rows)) * 0.2 + rng.normal(size=rows))
    factors, b, l1 = np.append(0, rng.uniform(0.5, 2, 11)), rng.normal(size=12), 10 ** -rng.random()
    solve(cov, l1 / 100, l2, factors, b, np.empty((16, 12)), np.empty(12, dtype=np.intp))
    gradient, bound = cov[12, :12] - cov[:12, :12] @ b - l2 * factors * b, l1 / 100 * factors
    assert np.all(np.abs(gradient) <= bound + 1e-8)
    assert_allclose(gradient[b != 0], (bound * np.sign(b))[b != 0], atol=1e-8)
