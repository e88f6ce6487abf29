import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal

import hiergp as hg
from hiergp.data.transforms import Transform
from hiergp.edm.gpedm.evidence import log_evidence, log_jacobian
from hiergp.edm.results import step_model_of

DATA = hg.simulate.ricker(40)


def evidence(data, **settings):
    fit = hg.GPEDM(y="abundance", time="time", E=1, observation_noise=0, **settings).fit(data)
    step_model = step_model_of(fit)
    return log_evidence(step_model, step_model.library)


@pytest.mark.parametrize("transform", [None, "sqrt", "growth"])
def test_the_evidence_is_a_density_in_the_user_s_units(transform):
    scaled = DATA.assign(abundance=1000 * DATA["abundance"])
    change = evidence(scaled, transform=transform) - evidence(DATA, transform=transform)
    assert_allclose(change, -39 * np.log(1000), atol=0.01)


def test_at_given_parameters_it_is_the_dense_lognormal_density():
    y = DATA["abundance"].to_numpy()
    x, logs = y[:-1] / y[:-1].std(ddof=1), np.log(y)
    covariance = np.exp(-0.5 * (x - x[:, None]) ** 2) + 0.1 * np.eye(39)
    normal = multivariate_normal(np.full(39, logs.mean()), logs.var(ddof=1) * covariance)
    found = evidence(DATA, transform="log", fixed={"phi": 0.5, "sigma2": 1, "ve": 0.1})
    assert_allclose(found, normal.logpdf(logs[1:]) - logs[1:].sum())


def test_a_zero_under_a_root_gets_the_slope_across_its_interval():
    assert_allclose(log_jacobian(Transform(0.5), np.array([0.0, 8.0])), np.log(0.5 / 32**0.5))
