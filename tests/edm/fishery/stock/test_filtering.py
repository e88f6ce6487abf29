import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax
from scipy.stats import norm

from hiergp.edm.fishery.stock import filtering
from hiergp.edm.fishery.stock import production as p

LOG_INDEX = np.log([1.5, 1.3, np.nan, 1.45, 1.15, 1.55])
CATCH = np.array([1.0, 1.2, 1.1, 1.2, 0.0, 1.3])
DRIVERS = np.cos(np.arange(6.0))[:, None]


def stock(lags):
    theta = np.zeros((1, p.EFFECTS + lags))
    theta[0, : p.WEIGHTS] = 0.3, 0.6, 1.8, 1.2, 0.08, 0.15, 0.01, 0.8, 0.1, 0.1
    theta[0, p.WEIGHTS :] = 0.1, -0.05, 0, 0.02, *[0.3] * (lags - 1), 0.05
    depletion = np.full((6, 2), np.nan)
    depletion[0], depletion[-1] = (-0.1, 0.04), (-0.3, 0.09)
    log_catch = np.log(np.where(CATCH > 0, CATCH, np.nan))
    parts = np.zeros(6), log_catch, CATCH, np.zeros(6), DRIVERS, depletion
    return filtering.StockSeries(LOG_INDEX, *parts, lags), theta


def simulated(theta, lags, count=100_000):
    """Paths of the log stock from the model itself, and the log likelihood of the data on each."""
    rng = np.random.default_rng(0)
    q, _, capacity, _, process, error, share, beta, drift, scatter = theta[0, : p.WEIGHTS]

    def noise(sd, share):
        return sd * np.where(rng.random(count) < share, 4, 1) * rng.standard_normal(count)

    def density(residual, sd, share):
        return np.log(
            (1 - share) * norm.pdf(residual, 0, sd) + share * norm.pdf(residual, 0, 4 * sd)
        )

    correlation = 0.8 ** np.abs(np.subtract.outer(range(lags), range(lags)))
    state = rng.multivariate_normal(
        np.full(lags, np.log(capacity) - 0.1), 0.04 * correlation, count
    )
    scatter, paths, weights = np.hypot(scatter, 0.02), [], 0
    effort = np.log(CATCH[0]) - beta * state[:, 0] - noise(scatter, 0.05)
    weights += norm.logpdf(effort, 0, 5)
    for t in range(6):
        if t:
            left = filtering.after_catch(state, q * CATCH[t - 1])
            grown = p.transitions(theta, left[None])[0][0] + theta[0, -1] * DRIVERS[t]
            state = np.column_stack([grown + noise(process, share), left[:, :-1]])
            effort += noise(drift, 0.05)
        if t and CATCH[t]:
            weights += density(np.log(CATCH[t]) - beta * state[:, 0] - effort, scatter, 0.05)
        if not np.isnan(LOG_INDEX[t]):
            weights += density(LOG_INDEX[t] - state[:, 0], error, share)
        paths.append(state[:, 0])
    return np.array(paths), weights + norm.logpdf(paths[-1], np.log(capacity) - 0.3, 0.3)


@pytest.mark.parametrize("lags", [1, 3])
def test_likelihood_and_smoother_agree_with_importance_sampling(lags):
    series, theta = stock(lags)
    with np.errstate(divide="ignore"):
        paths, log_weights = simulated(theta, lags)
    evidence = logsumexp(log_weights) - np.log(len(log_weights))
    assert filtering.log_likelihoods(series, theta)[0] == pytest.approx(evidence, abs=0.3)
    mean, cov = filtering.smooth(filtering.run_filter(series, theta))
    expected = paths @ softmax(log_weights)
    sd = np.sqrt((paths - expected[:, None]) ** 2 @ softmax(log_weights))
    assert_allclose(mean[0, :, 0], expected, atol=0.02)
    assert_allclose(np.sqrt(cov[0, :, 0, 0]), sd, rtol=0.12)


def test_a_drawn_stock_exceeds_the_catch_that_was_taken_from_it():
    uniforms = np.linspace(0.001, 0.999, 50)[:, None]
    mean, cov = np.zeros((50, 1)), np.full((50, 1, 1), 0.04)
    free = filtering.draw_states(mean, cov, np.zeros(50), uniforms)
    assert_allclose(free, norm.ppf(uniforms, 0, 0.2), atol=1e-7)
    assert (np.exp(filtering.draw_states(mean, cov, np.full(50, 30.0), uniforms)) > 30).all()
