import numpy as np
import pytest
from scipy import stats

from hiergp.priors import Beta, HalfNormal, InverseGamma, LogNormal, Normal

SCIPY_PRIORS = {
    Normal(-1, 2): stats.norm(-1, 2),
    LogNormal(3, 0.5): stats.lognorm(0.5, scale=3),
    HalfNormal(2): stats.halfnorm(scale=2),
    InverseGamma(3, 2): stats.invgamma(3, scale=2),
    Beta(2, 3, 5): stats.beta(2, 3, scale=5),
}


@pytest.mark.parametrize("prior", SCIPY_PRIORS, ids=repr)
def test_priors_equal_scipys(prior):
    levels = np.array([0.01, 0.4, 0.9])
    x = SCIPY_PRIORS[prior].ppf(levels)
    assert prior.quantile(levels) == pytest.approx(x)
    assert prior.log_density(x) == pytest.approx(SCIPY_PRIORS[prior].logpdf(x))
