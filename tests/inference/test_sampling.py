import _thread
import itertools

import numpy as np
import pytest
from scipy import stats

from hiergp.inference.diagnostics import convergence, pareto_k
from hiergp.inference.optimize import find_mode, laplace_cov_factor
from hiergp.inference.posterior import Posterior
from hiergp.inference.sampling import Sampling
from hiergp.inference.target import Target

SHAPES = np.array([2.0, 5.0, 30.0])


def log_gammas(u):
    return SHAPES @ u - np.exp(u).sum(), SHAPES - np.exp(u)


GAMMAS = Target(("a", "b", "c"), log_gammas, np.exp, lambda u: u @ SHAPES - np.exp(u).sum(axis=1))


def test_mode_and_curvature():
    mode = find_mode(GAMMAS, np.array([5.0, -5.0, 0.0]))
    spread = laplace_cov_factor(GAMMAS, mode.point)
    assert mode.converged
    assert np.exp(mode.point) == pytest.approx(SHAPES, rel=1e-3)
    assert spread @ spread.T == pytest.approx(np.diag(1 / SHAPES), abs=1e-3)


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
    for seed in range(60):
        posterior = Sampling(seed=seed).sample(GAMMAS, np.log(SHAPES))
        table = posterior.summary()
        errors.append((table["mean"] - SHAPES) / table["sd"] * table["ess_bulk"] ** 0.5)
    assert 0.8 < np.sqrt(np.mean(np.square(errors))) < 1.2


def test_nuts_takes_over_from_a_hopeless_proposal():
    target = Target(tuple("abcdefghijkl"), lambda u: (-u @ u / 2, -u), np.asarray)
    posterior = Sampling(seed=0).sample(target, np.full(12, 2.0), 1e-3 * np.eye(12))
    assert posterior.method == "nuts"
    assert "after Metropolis failed" in posterior.description()
    assert posterior.draws.std(axis=0) == pytest.approx(1, abs=0.1)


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


def test_bad_chains_are_reported_with_a_remedy():
    values = np.random.default_rng(0).normal(size=(4, 100, 1)) + np.arange(4)[:, None, None]
    cautions = Posterior(("a",), values, "nuts", np.eye(4, 100, dtype=bool)).cautions()
    for caution, word in zip(cautions, ["R-hat", "effective", "target_accept"], strict=True):
        assert word in caution


@pytest.mark.parametrize("memory", [-0.3, 0.0, 0.9])
def test_diagnostics_equal_arvizs(memory):
    from arviz_stats.base import array_stats
    from scipy.signal import lfilter

    draws = lfilter([1], [1, -memory], np.random.default_rng(2).normal(size=(4, 501))).round(2)
    ours = {name: value[0] for name, value in convergence(draws[..., None]).items()}
    assert ours["r_hat"] == pytest.approx(array_stats.rhat(draws))
    assert ours["ess_bulk"] == pytest.approx(array_stats.ess(draws, method="bulk"), rel=0.01)
    tail = array_stats.ess(draws, method="tail", prob=(0.05, 0.95))
    assert ours["ess_tail"] == pytest.approx(tail, rel=0.01)


@pytest.mark.parametrize("shape", [0.2, 0.9])
def test_pareto_k_recovers_a_known_tail(shape):
    weights = stats.genpareto.rvs(shape, size=100_000, random_state=0)
    assert pareto_k(np.log(weights)) == pytest.approx(shape, abs=0.12)
