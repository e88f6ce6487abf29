import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtri

from hiergp.data.transforms import Transform

NAMES = [None, "log", "log1p", "log+5", "sqrt", "cbrt", 2]


@pytest.mark.parametrize("name", NAMES)
def test_the_way_back_and_the_slopes(name):
    transform, y = Transform.named(name), np.array([0.3, 2.0, 40.0])
    z = transform.forward(y)
    assert_allclose(transform.inverse(z), y)
    change = (transform.forward(y + 1e-6) - transform.forward(y - 1e-6)) / 2e-6
    assert_allclose(transform.forward_slope(y), change, rtol=1e-6)
    assert_allclose(transform.inverse_slope(z), 1 / change, rtol=1e-6)


@pytest.mark.parametrize("floored", [False, True])
@pytest.mark.parametrize("name", NAMES[:-1])
def test_moments_equal_those_of_many_quantiles(name, floored):
    transform = Transform.named(name).floored_for(np.array([1 if floored else -1]))
    loc, scale = np.array([0.2, 1.5]), np.array([0.5, 0.3])
    y = transform.inverse(loc + scale * ndtri((np.arange(200_000)[:, None] + 0.5) / 200_000))
    assert_allclose(transform.moments(loc, scale), [y.mean(0), y.var(0)], rtol=5e-3, atol=1e-4)
