import _thread
import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.special import softmax

from hiergp.errors import SettingError
from hiergp.inference.optimize import find_mode
from hiergp.inference.sampling import Sampling
from hiergp.inference.target import Target

SHAPES = np.array([2.0, 5.0, 30.0])


def log_gammas(u):
    return SHAPES @ u - np.exp(u).sum(), SHAPES - np.exp(u)


GAMMAS = Target(("a", "b", "c"), log_gammas, np.exp, lambda u: u @ SHAPES - np.exp(u).sum(axis=1))


@pytest.mark.parametrize(("method", "used"), [("auto", "metropolis"), ("nuts", "nuts")])
def test_samplers_find_a_known_posterior_and_repeat(method, used):
    posterior, again = (Sampling(method, seed=1).sample(GAMMAS, np.log(SHAPES)) for _ in range(2))
    table = posterior.summary()
    assert posterior.method == used
    assert not posterior.cautions()
    assert (abs(table["mean"] - SHAPES) < 4 * table["sd"] / table["ess_bulk"] ** 0.5).all()
    assert table["q95"].to_numpy() == pytest.approx(stats.gamma.ppf(0.95, SHAPES), rel=0.08)
    assert np.array_equal(posterior.values, again.values)
    assert posterior.to_arviz().posterior["b"].shape == (4, 1000)


def test_reported_ess_matches_the_scatter_over_seeds():
    errors = []
    for seed in range(40):
        posterior = Sampling(seed=seed).sample(GAMMAS, np.log(SHAPES))
        table = posterior.summary()
        errors.append((table["mean"] - SHAPES) / table["sd"] * table["ess_bulk"] ** 0.5)
    assert 0.8 < np.sqrt(np.mean(np.square(errors))) < 1.2


def test_nuts_takes_over_where_metropolis_fails():
    nowhere = replace(GAMMAS, values=lambda u: np.full(len(u), -np.inf))
    posterior = Sampling(seed=0).sample(nowhere, np.log(SHAPES))
    assert "after Metropolis failed" in posterior.description()
    assert posterior.draws.mean(axis=0) == pytest.approx(SHAPES, rel=0.1)


def test_a_density_that_is_zero_at_most_proposals_is_sampled():
    def values(u):
        return np.where(np.abs(u).max(axis=-1) < 1, -8 * (u**2).sum(axis=-1), -np.inf)

    target = Target(tuple("abc"), lambda u: (values(u), -16 * u), np.asarray, values)
    posterior = Sampling(seed=0).sample(target, np.zeros(3), 5 * np.eye(3))
    assert posterior.draws.std(axis=0) == pytest.approx(0.25, rel=0.1)


def variance_pairs(count):
    """Pairs of log-normal amplitudes, whose summed variances are known within 10%: each is an L."""

    def terms(u):
        variances = np.exp(2 * u).reshape(*u.shape[:-1], count, 2)
        return variances, np.log(variances.sum(axis=-1, keepdims=True)) / 0.1

    medians = np.tile([-1.0, -1.6], count)

    def values(u):
        return -((terms(u)[1] ** 2).sum(axis=(-1, -2)) + ((u - medians) ** 2).sum(axis=-1)) / 2

    def with_gradient(u):
        variances, z = terms(u)
        return values(u), medians - u - (20 * z * variances / np.exp(0.1 * z)).ravel()

    groups = tuple(np.arange(2 * count).reshape(count, 2))
    return Target(tuple(map(str, range(2 * count))), with_gradient, np.exp, values, groups=groups)


@pytest.mark.parametrize("count", [1, 6])
def test_both_arms_of_each_l_shaped_posterior_get_their_mass(count):
    grid = np.stack(np.meshgrid(*[np.linspace(-7, 0.5, 500)] * 2), axis=-1).reshape(-1, 2)
    expected = softmax(variance_pairs(1).values(grid)) @ (grid[:, 0] < grid[:, 1])
    target = variance_pairs(count)
    posterior = Sampling(seed=0).sample(target, find_mode(target, np.tile([0, -2.0], count)).point)
    assert posterior.method == "metropolis"
    assert not posterior.cautions()
    shares = (posterior.draws[:, ::2] < posterior.draws[:, 1::2]).mean(axis=0)
    assert shares == pytest.approx(expected, abs=0.04)


@pytest.mark.parametrize("settings", [{"draws": 10**9}, {"chains": 10**9}])
def test_too_many_draws_are_refused(settings):
    with pytest.raises(SettingError, match="the limit is"):
        Sampling(**settings)


@pytest.mark.parametrize("method", ["auto", "nuts"])
@pytest.mark.parametrize("fault", [KeyboardInterrupt, KeyError])
def test_ctrl_c_and_errors_leave_no_result(method, fault):
    calls = itertools.count()

    def density(u):
        if next(calls) == 50:
            _thread.interrupt_main() if fault is KeyboardInterrupt else {}["absent"]
        return log_gammas(u)

    with pytest.raises(fault):
        Sampling(method, 1, 50_000).sample(Target(GAMMAS.names, density, np.exp), np.log(SHAPES))
