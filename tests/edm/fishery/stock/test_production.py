import numpy as np
from numpy.testing import assert_allclose
from scipy.special import lambertw

from hiergp.edm.fishery.stock import production as p


def parameters(bend=0.0, lags=1):
    theta = np.ones((1, p.EFFECTS + lags - 1))
    theta[0, [p.GROWTH_RATE, p.CAPACITY]] = 0.8, 2.0
    theta[0, p.SHAPE] += bend
    theta[0, p.WEIGHTS :] = bend * np.cos(np.arange(p.COSINES + lags - 1))
    return theta


def test_slopes_agree_with_finite_differences():
    theta, x = parameters(0.3, lags=3), np.random.default_rng(0).normal(size=(1, 20, 3))
    for lag, h in enumerate(1e-6 * np.eye(3)):
        difference = (p.transitions(theta, x + h)[0] - p.transitions(theta, x - h)[0]) / 2e-6
        assert_allclose(p.transitions(theta, x)[1][..., lag], difference, rtol=1e-5, atol=1e-7)


def test_growth_rate_and_capacity_keep_their_meaning_however_the_curve_bends():
    x = np.log([[[1e-12, 1e-12], [2.0, 2.0]]])
    assert_allclose(p.transitions(parameters(0.3, lags=2), x)[0] - x[..., 0], [[0.8, 0]], atol=1e-9)


def test_equilibria_are_rickers_and_end_at_the_lethal_rate():
    rates = np.linspace(0, 0.9, 901)
    stock = p.equilibria(parameters(), np.zeros(1), rates)[0]
    exact = np.maximum(2 * (1 + np.log1p(-rates) / 0.8) / (1 - rates), 0)
    assert_allclose(stock, exact, atol=2e-3)
    assert abs(rates[np.argmax(rates * stock)] - (1 - lambertw(np.exp(0.2)).real)) < 0.006
