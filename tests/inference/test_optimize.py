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


@pytest.mark.parametrize("cov_factor", [None, np.diag([30.0, 0.1, 1.0])], ids=["plain", "poor"])
def test_the_search_backs_away_from_zero_density(cov_factor):
    failures = []

    def bounded(u):
        if (u > np.log(SHAPES) + 0.1).any():
            failures.append(u)
            raise np.linalg.LinAlgError
        return log_gammas(u)

    mode = find_mode(Target(GAMMAS.names, bounded, np.exp), np.full(3, -3.0), cov_factor)
    assert failures
    assert mode.converged
    assert np.exp(mode.point) == pytest.approx(SHAPES, rel=1e-2)


def test_a_start_with_zero_density_has_not_converged():
    mode = find_mode(GAMMAS, np.full(3, 1e3))
    assert mode.value == -np.inf
    assert not mode.converged
