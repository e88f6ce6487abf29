import numpy as np
import pytest
from scipy import stats

from hiergp.inference.diagnostics import convergence, pareto_k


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
