import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import finite_differences

import hiergp as hg


@pytest.mark.parametrize("jacobian", [False, True])
@pytest.mark.parametrize("kind", ["dynamics", "regression"])
def test_the_gradient_of_the_density(kind, jacobian):
    if kind == "dynamics":
        model = hg.GPEDM(y="abundance", time="time", group="population", E=2, transform=None)
        density = model.fit(hg.simulate.theta_logistic(20))._step_models[0].gp.density
    else:
        density = hg.GPRegression("y", "x", mean="linear").fit(hg.simulate.trend(30))._gp.density
    u = np.random.default_rng(1).normal(-0.5, 0.5, len(density.prior.parameters.free))
    expected = finite_differences(lambda v: density.evaluate(v, jacobian=jacobian).value, u)
    assert_allclose(density.evaluate(u, jacobian=jacobian).derivatives()[0], expected, 1e-5, 1e-5)


@pytest.mark.parametrize("group", [None, "population"])
def test_single_precision_stays_within_its_stated_error(group):
    table = hg.simulate.theta_logistic(120, theta=(3.5, 2.5) if group else (3.5,), noise=0.1)
    model = hg.GPEDM(y="abundance", time="time", group=group, E=2, observation_noise=0)
    gp = model.fit(table)._step_models[0].gp
    u = gp.prior.parameters.unconstrain(gp.inflated_mode)
    u[-1] = -4.0
    exact, single = gp.density.evaluate(u), gp.density.evaluate(u, approximate=True)
    assert single.payload.factor.dtype == np.float32 or group
    assert 0 < abs(single.value - exact.value) < 3 * single.error
    for found, expected in zip(single.derivatives(), exact.derivatives(), strict=True):
        assert_allclose(found, expected, rtol=1e-3, atol=0.01)

    u[-1] = -12.0  # so little noise needs double precision
    assert gp.density.evaluate(u, approximate=True).value == gp.density.evaluate(u).value
