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
