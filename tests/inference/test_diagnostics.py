import numpy as np
import pytest
from scipy import stats
from scipy.signal import lfilter

from hiergp.inference.diagnostics import MAX_PARETO_K, convergence, pareto_k


@pytest.mark.parametrize("chains", [1, 4])
def test_each_parameter_gets_the_ess_of_its_autocorrelation(chains):
    correlations = np.array([0.0, 0.5, 0.8])
    noise = np.random.default_rng(2).normal(size=(chains, 20_000 // chains))
    draws = np.stack([lfilter([1], [1, -rho], noise) for rho in correlations], axis=-1)
    checks = convergence(draws)
    expected = 20_000 * (1 - correlations) / (1 + correlations)
    assert checks["ess_bulk"] == pytest.approx(expected, rel=0.15)
    assert checks["r_hat"] == pytest.approx(1, abs=0.01)


def test_one_chain_that_drifts_has_a_high_r_hat():
    draws = np.random.default_rng(0).normal(size=501) + np.linspace(0, 3, 501)
    assert convergence(draws[None, :, None])["r_hat"] > 1.1


@pytest.mark.parametrize("others", [0.0, -5e3, -1e300])
def test_weights_without_a_tail_do_not_pass_for_light(others):
    assert pareto_k(np.append(0.0, np.full(999, others))) > MAX_PARETO_K


@pytest.mark.parametrize("shape", [0.2, 0.9])
def test_pareto_k_recovers_a_known_tail(shape):
    weights = stats.genpareto.rvs(shape, size=100_000, random_state=0)
    assert pareto_k(np.log(weights)) == pytest.approx(shape, abs=0.12)
