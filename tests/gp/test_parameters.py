import numpy as np
import pytest
from support import finite_differences

from hiergp.gp.parameters import Parameters
from hiergp.priors import Beta, HalfNormal, InverseGamma, LogNormal, Normal

PRIORS = [Normal(-1, 2), LogNormal(3, 0.5), HalfNormal(2), InverseGamma(3, 2), Beta(2, 3, 5)]
PARAMETERS = Parameters({"fixed": 2.0} | {repr(prior): prior for prior in PRIORS})


@pytest.mark.parametrize("jacobian", [False, True])
def test_gradient(jacobian):
    def density(u):
        theta = PARAMETERS.constrain(u)
        return theta.sum() + PARAMETERS.log_prior(theta, jacobian=jacobian)

    u = np.linspace(-1, 1, 5)
    theta = PARAMETERS.constrain(u)
    gradient = PARAMETERS.prior_and_gradient(theta, np.ones(6), jacobian=jacobian)[1]
    assert gradient == pytest.approx(finite_differences(density, u), rel=1e-6)


def test_unconstraining_is_undone():
    theta = PARAMETERS.draw(np.random.default_rng(0), 7)
    assert PARAMETERS.constrain(PARAMETERS.unconstrain(theta)) == pytest.approx(theta)


@pytest.mark.parametrize("jacobian", [False, True])
def test_prior_curvature(jacobian):
    def slope(u):
        theta = PARAMETERS.constrain(u)
        return PARAMETERS.prior_and_gradient(theta, np.zeros(6), jacobian=jacobian)[1]

    u = np.linspace(-1, 1, 5)
    found = PARAMETERS.prior_curvature(PARAMETERS.constrain(u), slope(u), jacobian=jacobian)
    assert found == pytest.approx(np.abs(finite_differences(slope, u).diagonal()), rel=1e-3)
