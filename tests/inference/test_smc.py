import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

from hiergp.inference.smc import run_smc


@pytest.mark.parametrize("bridged", [False, True])
def test_a_linear_model_gets_its_exact_posterior_and_evidence(bridged):
    rng = np.random.default_rng(0)
    design, y, sd = rng.normal(size=(4, 6)), rng.normal(size=4), 0.05

    def log_likelihood(points):
        return multivariate_normal(y, sd**2).logpdf(points @ design.T)

    def first_two(points):
        return multivariate_normal(y[:2], sd**2).logpdf(points @ design[:2].T)

    found = run_smc(log_likelihood, 6, 4000, rng, [first_two] if bridged else [])
    covariance = np.linalg.inv(np.eye(6) + design.T @ design / sd**2)
    sds = np.sqrt(np.diag(covariance))
    assert found.converged
    assert_allclose(found.points.mean(0) / sds, covariance @ design.T @ y / sd**2 / sds, atol=0.12)
    assert_allclose(found.points.std(axis=0), sds, rtol=0.08)
    evidence = multivariate_normal(cov=design @ design.T + sd**2 * np.eye(4)).logpdf(y)
    assert found.log_evidence == pytest.approx(evidence, abs=0.3)


def test_two_modes_keep_their_weights_and_impossible_points_are_left():
    def log_likelihood(points):
        x, y = points.T
        return np.where(y > 0, -((np.abs(x - 0.25) - 1.25) ** 2) / 0.02, np.nan)

    x, y = run_smc(log_likelihood, 2, 4000, np.random.default_rng(1)).points.T
    assert (y > 0).all()
    assert np.mean(x > 0) == pytest.approx(1 / (1 + np.exp(1.5**2 / 2 - 0.5)), abs=0.05)
