from functools import partial

import numpy as np
import pytest

from hiergp.inference.optimize import Laplace, find_mode, laplace_cov_factor
from hiergp.inference.polynomial_approximation import surrogate
from hiergp.inference.sampling import Sampling
from hiergp.inference.target import Target, by_differences

COSTLY = np.array([False, True, True])


def cheap(u):
    """A skewed parameter that the data hardly inform, and the priors of two amplitudes."""
    return 2 * u[:, 0] - np.exp(u[:, 0]) - ((u[:, 1:] + 1) ** 2).sum(axis=1) / 2


def sample(coupling, approximate):
    """Many readings of two variances, both 1. The second amplitude piles up near zero."""

    def values(u):
        variances = np.exp(2 * u[:, 1:]) @ [[1, 1], [0, 1]]
        likelihood = -5000 * (np.log(variances) + 1 / variances).sum(axis=1)
        return cheap(u) + likelihood + coupling * np.sin(u[:, 0]) * u[:, 1]

    target = Target(tuple("abc"), partial(by_differences, values), np.exp, values)
    centre = find_mode(target, np.array([0, 0, -2.0])).point
    mode = Laplace(centre, laplace_cov_factor(target, centre))
    build = partial(surrogate, target, cheap, mode, COSTLY, COSTLY) if approximate else None
    return Sampling(seed=0).sample(target, *mode, surrogate=build)


def test_a_close_surrogate_gives_the_exact_posterior():
    found, exact = sample(0, True), sample(0, False).summary()
    assert "approximate log density" in found.description()
    for column in ("q5", "mean", "q95"):
        assert ((found.summary() - exact)[column] / exact["sd"]).to_numpy() == pytest.approx(
            0, abs=0.25
        )


def test_a_poor_surrogate_is_set_aside():
    found = sample(100, True)
    assert (found.method, found.surrogate_error) == ("metropolis", None)
