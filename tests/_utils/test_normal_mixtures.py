import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import norm

from hiergp._utils.normal_mixtures import clipped_exponential_moments, probability_and_density


@pytest.mark.parametrize("columns", [1, 200])
def test_probability_and_density_agree_with_scipy(columns):
    rng = np.random.default_rng(0)
    loc, scale = rng.normal(size=(3, 200)), rng.lognormal(size=(3, 200))
    loc[:, 0] = np.nan
    weights = rng.dirichlet(np.ones(3), columns).T
    rows, at = np.arange(0, 200, 2), rng.normal(0, 6, 200)
    found = probability_and_density(loc.T.copy(), scale.T.copy(), weights.T.copy(), rows, at[rows])
    probability, density = ((weights * f(at, loc, scale)).sum(0) for f in (norm.cdf, norm.pdf))
    assert_allclose(found[0], probability[rows], atol=1e-12, rtol=0)
    assert_allclose(found[1][1:], density[rows[1:]], atol=1e-15, rtol=1e-5)


@pytest.mark.parametrize("lowest", [-np.inf, -2.0])
@pytest.mark.parametrize(("loc", "sd"), [(0, 0.3), (-9, 0.1), (1, 0), (30, 2), (0, 2.7), (-5, 40)])
def test_clipped_moments_agree_with_quadrature(lowest, loc, sd):
    z = np.linspace(-12, 12, 400_001)
    y, weights = np.exp(np.clip(loc + sd * z, lowest, 0.5) - 0.5), norm.pdf(z) * (z[1] - z[0])
    given = np.full((1, 1), float(loc)), np.full((1, 1), float(sd)), lowest, np.array([0.5])
    assert_allclose(
        clipped_exponential_moments(*given).ravel(), [y @ weights, y**2 @ weights], 1e-5
    )
