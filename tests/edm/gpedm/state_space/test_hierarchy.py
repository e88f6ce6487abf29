import numpy as np
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

from hiergp.edm.gpedm.state_space.hierarchy import NormalPosterior, by_group


def test_integrating_group_by_group_gives_the_dense_posterior():
    rng = np.random.default_rng(0)
    design, linear = rng.normal(size=(3, 6, 4)), rng.normal(size=(3, 4))
    information, variance = design.mT @ design, rng.uniform(0.2, 2, (2, 4))
    variance[1, 0] = 0
    posterior = NormalPosterior(information, linear, variance)

    prior = np.kron(np.ones((3, 3)), np.diag(variance[0])) + np.diag(np.tile(variance[1], 3))
    factor = np.eye(12) + prior @ block_diag(*information)
    covariance = np.linalg.solve(factor, prior)
    assert_allclose(by_group(posterior.parts).ravel(), covariance @ linear.ravel())
    assert_allclose(posterior.covariance[1], covariance[4:8, 4:8])
    assert_allclose(posterior.log_determinant, np.linalg.slogdet(factor)[1])
