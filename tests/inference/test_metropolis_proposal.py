import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax

from hiergp.inference.metropolis_proposal import Proposal
from hiergp.inference.optimize import Laplace


def test_draws_follow_the_stated_density():
    rng = np.random.default_rng(0)
    mixing = np.array([[1, 0, 0], [0.5, 1, 0], [1, -0.5, 0.3]])
    points = np.log(rng.gamma(2, size=(2000, 3))) @ mixing.T
    proposal = Proposal.around([Laplace(np.zeros(3), np.eye(3))], [np.array([2]), np.array([0, 1])])
    for _ in range(2):
        proposal = proposal.refitted(points, np.full(2000, 1 / 2000), rng)
    draws = proposal.draw(rng, 100_000)
    normal = stats.multivariate_normal(points.mean(axis=0), np.cov(points.T) / 3)
    weights = softmax(normal.logpdf(draws) - proposal.log_density(draws))
    assert weights @ draws == pytest.approx(normal.mean, abs=0.015)
    assert np.cov(draws.T, aweights=weights) == pytest.approx(normal.cov, abs=0.01)
