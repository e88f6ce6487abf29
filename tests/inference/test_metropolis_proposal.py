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
    points[:, 0] *= np.exp(0.1 * points[:, 2])
    proposal = Proposal.around([Laplace(np.zeros(3), np.eye(3))], [np.array([2]), np.array([0, 1])])
    for _ in range(2):
        proposal = proposal.refitted(points, np.full(2000, 1 / 2000), rng)
    draws = proposal.draw(rng, 100_000)
    normal = stats.multivariate_normal(points.mean(axis=0), np.cov(points.T) / 3)
    weights = softmax(normal.logpdf(draws) - proposal.log_density(draws))
    assert weights @ draws == pytest.approx(normal.mean, abs=0.015)
    assert np.cov(draws.T, aweights=weights) == pytest.approx(normal.cov, abs=0.01)


def test_a_funnel_is_learnt():
    rng = np.random.default_rng(0)
    points = rng.standard_normal((4000, 3))
    points[:, 1:] *= np.exp(0.6 * points[:, :1])
    proposal = Proposal.around([Laplace(np.zeros(3), np.eye(3))], [np.array([0]), np.array([1, 2])])
    draws = proposal.refitted(points, np.full(4000, 1 / 4000), rng).draw(rng, 20_000)
    slope = np.polyfit(draws[:, 0], np.log(np.abs(draws[:, 2])), 1)[0]
    assert slope == pytest.approx(0.6, abs=0.1)
