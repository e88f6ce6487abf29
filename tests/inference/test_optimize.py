import numpy as np
import pytest

from hiergp.inference.optimize import find_mode, laplace_cov_factor
from hiergp.inference.target import Target

SHAPES = np.array([2.0, 5.0, 30.0])


def log_gammas(u):
    return SHAPES @ u - np.exp(u).sum(), SHAPES - np.exp(u)


GAMMAS = Target(("a", "b", "c"), log_gammas, np.exp, lambda u: u @ SHAPES - np.exp(u).sum(axis=1))


def test_mode_and_curvature():
    mode = find_mode(GAMMAS, np.array([5.0, -5.0, 0.0]))
    cov_factor = laplace_cov_factor(GAMMAS, mode.point)
    assert mode.converged
    assert np.exp(mode.point) == pytest.approx(SHAPES, rel=1e-3)
    assert cov_factor @ cov_factor.T == pytest.approx(np.diag(1 / SHAPES), abs=1e-3)
