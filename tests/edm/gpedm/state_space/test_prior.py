import numpy as np
import pytest
from edm.gpedm.state_space.cases import all_lags, observations, prior_of
from numpy.testing import assert_allclose


@pytest.mark.parametrize("raw", [False, True])
def test_the_slopes_of_the_log_variances_agree_with_finite_differences(raw):
    data = observations(np.zeros((10, 1)), 2)
    _, prior = prior_of(all_lags(1, 2), data, cosines=12, raw=raw, groups=3)
    hyper = np.random.default_rng(0).normal(prior.start)
    variance, slopes = prior.variances(hyper)
    for k, step in enumerate(1e-6 * np.eye(len(hyper))):
        change = (prior.variances(hyper + step)[0] - prior.variances(hyper - step)[0]) / 2e-6
        assert_allclose(variance * slopes[..., k], change, atol=1e-8)
