import numpy as np
import pytest
from numpy.testing import assert_allclose

from hiergp.data.transforms import Transform
from hiergp.edm.gpedm.state_space.predictive import CensoredLognormal, PoissonLognormal

MIXTURE = {
    "loc": np.array([[0.0, 4.0], [1.0, 3.0]]),
    "scale": np.array([[0.5, 0.2], [2.0, 1.5]]),
    "weights": np.array([[0.7], [0.3]]),
    "ceiling": np.array([3.0, 5.0]),
}


@pytest.mark.parametrize(
    "predictive",
    [
        CensoredLognormal(**MIXTURE, transform=Transform(0.0, 0.8, floored=True)),
        PoissonLognormal(**MIXTURE, transform=Transform(0.0), increment=np.array([1.0, 0.5])),
    ],
    ids=lambda each: type(each).__name__,
)
def test_summaries_agree_with_draws(predictive):
    many = predictive.take(np.tile([0, 1], 40_000)).draw(np.random.default_rng(0)).reshape(-1, 2)
    mean, variance = predictive.moments()
    assert_allclose([mean, np.sqrt(variance)], [many.mean(axis=0), many.std(axis=0)], rtol=0.03)
    levels = [0.1, 0.5, 0.8]
    assert_allclose(predictive.quantiles(levels), np.quantile(many, levels, axis=0), rtol=0.06)
    limit = np.array([2.0, 50.0])
    assert_allclose(predictive.probability_below(limit), np.mean(many <= limit, axis=0), atol=0.015)
