import numpy as np
import pytest
from edm.gpedm.state_space.cases import all_lags, known_transition, observations, prior_of
from numpy.testing import assert_allclose
from scipy import integrate, stats

from hiergp.edm.gpedm.state_space.filtering import run_filter
from hiergp.edm.gpedm.state_space.likelihood import filter_score
from hiergp.edm.gpedm.state_space.measurement import log_predictive_density
from hiergp.edm.gpedm.state_space.parameters import LEVEL
from hiergp.edm.gpedm.state_space.transitions import System


def score(series, prior, theta):
    basis = prior.basis
    return filter_score(series, basis.factors, basis.highest, basis.raw, prior.persistence, theta)


@pytest.mark.parametrize("raw", [False, True])
@pytest.mark.parametrize("counted", [False, True])
def test_the_gradient_agrees_with_finite_differences(raw, counted):
    """With gaps, two groups, and a second response as an uncertain input."""
    rng = np.random.default_rng(0)
    values = rng.poisson(4, (40, 2)) * 1.0 if counted else rng.normal(0, 0.7, (40, 2))
    values[[7, 12, 13]] = np.nan
    data = observations(values, 4, counted)._replace(
        age=np.arange(40) % 20,
        group=np.arange(40) // 20,
        input_mean=rng.normal(0, 0.5, (40, 4)),
        input_variance=np.full((40, 4), 0.05),
    )
    series, prior = prior_of(all_lags(2, 2), data, cosines=30, raw=raw, groups=2)
    theta = prior.mean + rng.normal(0, 0.03, (2, prior.size))
    steps = 1e-6 * np.eye(theta.size).reshape(-1, *theta.shape)
    differences = [
        (score(series, prior, theta + h).log_density - score(series, prior, theta - h).log_density)
        for h in steps
    ]
    gradient = score(series, prior, theta).gradient.ravel()
    # The raw cosines' quadrature obeys the heat equation only nearly.
    tolerance = (0.02 if raw else 1e-6) * np.abs(gradient).max()
    assert_allclose(gradient, np.sum(differences, axis=1) / 2e-6, atol=tolerance)


def test_the_joint_filter_predicts_as_the_likelihood_does():
    rng, inputs = np.random.default_rng(1), all_lags(1, 3)
    data = observations(rng.normal(0, 0.7, (30, 1)), 3)
    series, prior = prior_of(inputs, data, cosines=20, raw=True)
    theta = prior.mean + rng.normal(0, 0.1, prior.size)
    theta[LEVEL] = 0.2
    system = System.of(inputs, [known_transition(prior, theta)])
    mean, variance = run_filter(system, data).predicted[..., 0]
    density = stats.norm.logpdf(data.values[:, 0], mean, np.sqrt(variance + system.noise[0, 0, 1]))
    assert_allclose(score(series, prior, theta[None]).log_density, density, rtol=1e-7)


@pytest.mark.parametrize(
    ("count", "mean", "variance"), [(0, 1.0, 0.5), (3, -2.0, 2.0), (900, 6.0, 0.3), (0, 6.0, 1.0)]
)
def test_a_count_has_the_poisson_lognormal_probability(count, mean, variance):
    u = np.linspace(-12, 12, 200_001)
    density = stats.poisson.pmf(count, np.exp(u)) * stats.norm.pdf(u, mean, np.sqrt(variance))
    found = log_predictive_density(float(count), 0.0, 1.0, mean, variance)
    assert found[0] == pytest.approx(np.log(integrate.trapezoid(density, u)), abs=1e-4)
    tilted = np.average(u, weights=density)
    assert found[1] == pytest.approx((tilted - mean) / variance, abs=1e-3)
