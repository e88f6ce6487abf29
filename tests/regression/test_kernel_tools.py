import numpy as np
import pytest
from numpy.testing import assert_allclose

import hiergp as hg
from hiergp.kernels import RBF, Brownian, Matern32, Periodic
from hiergp.priors import HalfNormal


def test_covariance_matrices():
    x = np.array([0.0, 1.0, 3.0])
    assert_allclose(hg.covariance(RBF(2, 3), x), 9 * np.exp(-((x[:, None] - x) ** 2) / 8))
    assert_allclose(hg.covariance(Brownian(sigma=2), x, [2.0]), 4 * np.minimum(x, 2)[:, None])


@pytest.mark.parametrize(
    "kernel", [Matern32(1, 2) + Periodic(2, 1, 1), RBF(1, HalfNormal(1))], ids=["fixed", "prior"]
)
def test_prior_draws_have_the_kernels_covariance(kernel):
    x = np.linspace(0, 3, 4)
    expected = hg.covariance(kernel if kernel.size > 2 else RBF(1, 1), x)
    draws = hg.prior_draws(kernel, x, 4000, seed=1)
    assert_allclose(draws.T.cov(), expected, atol=0.1 * expected.iloc[0, 0] + 0.05)
