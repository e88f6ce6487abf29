import numpy as np
from numpy.testing import assert_allclose

from hiergp.inference.newton import ObjectiveValue, maximize


def test_a_quantity_comes_back_from_zero_or_goes_there():
    best = np.array([0.3, -0.2])

    def evaluate(u):
        x = np.exp(u)
        return ObjectiveValue(
            -50 * np.sum((x - best) ** 2), lambda: (100 * (best - x) * x, np.diag(100 * x**2))
        )

    optimum = maximize(
        evaluate, np.array([-25.0, 0.0]), np.full(2, -27.0), np.ones(2, dtype=bool), 1e-8
    )
    assert_allclose(np.exp(optimum.point), [0.3, 0], atol=1e-6)
