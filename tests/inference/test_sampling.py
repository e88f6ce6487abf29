import _thread
import itertools

import numpy as np
import pytest
from scipy import stats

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
