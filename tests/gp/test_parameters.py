import numpy as np
import pytest
from scipy import stats
from support import finite_differences

from hiergp.gp.parameters import Parameters
from hiergp.priors import Beta, HalfNormal, InverseGamma, LogNormal, Normal

TWINS = {
    Normal(-1, 2): stats.norm(-1, 2),
    LogNormal(3, 0.5): stats.lognorm(0.5, scale=3),
    HalfNormal(2): stats.halfnorm(scale=2),
    InverseGamma(3, 2): stats.invgamma(3, scale=2),
    Beta(2, 3, 5): stats.beta(2, 3, scale=5),
}
PARAMETERS = Parameters({"fixed": 2.0} | {repr(prior): prior for prior in TWINS})


@pytest.mark.parametrize("prior", TWINS, ids=repr)
def test_priors_equal_scipys(prior):
    levels = np.array([0.01, 0.4, 0.9])
    x = TWINS[prior].ppf(levels)
    assert prior.quantile(levels) == pytest.approx(x)
    assert prior.log_density(x) == pytest.approx(TWINS[prior].logpdf(x))


@pytest.mark.parametrize("jacobian", [False, True])
def test_gradient(jacobian):
    def density(u):
        theta = PARAMETERS.constrain(u)
        return theta.sum() + PARAMETERS.log_prior(theta, jacobian=jacobian)

    u = np.linspace(-1, 1, 5)
    gradient = PARAMETERS.gradient(PARAMETERS.constrain(u), np.ones(6), jacobian=jacobian)
    assert gradient == pytest.approx(finite_differences(density, u), rel=1e-6)


def test_unconstraining_is_undone():
    theta = PARAMETERS.draw(np.random.default_rng(0), 7)
    assert PARAMETERS.constrain(PARAMETERS.unconstrain(theta)) == pytest.approx(theta)
