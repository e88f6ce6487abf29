"""R-hat and effective sample sizes (Vehtari et al. 2021), and Pareto k (Vehtari et al. 2024).

arviz-stats is slow to import, so only a fit that samples loads it.
"""

import numpy as np

from hiergp._utils.arrays import FloatArray

MAX_R_HAT = 1.01
MIN_ESS = 400
MAX_PARETO_K = 0.7
MAX_SURROGATE_ERROR = 0.1  # in log density; it allows twice the Monte Carlo error of MIN_ESS


def convergence(draws: FloatArray) -> dict[str, FloatArray]:
    """Rank-normalised split R-hat, and bulk and tail ESS, from (chains, draws, parameters)."""
    from arviz_stats.base import array_stats

    by_parameter = np.ascontiguousarray(np.moveaxis(draws, -1, 0))
    compared = by_parameter
    if len(draws) == 1:  # ArviZ needs two chains for R-hat, so the halves of one serve
        half = draws.shape[1] // 2
        compared = np.concatenate([by_parameter[..., :half], by_parameter[..., -half:]], axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):  # chains that never moved
        return {
            "r_hat": array_stats.rhat(compared),
            "ess_bulk": array_stats.ess(by_parameter, method="bulk"),
            "ess_tail": array_stats.ess(by_parameter, method="tail", prob=(0.05, 0.95)),
        }


def surrogate_error(approximate: FloatArray, exact: FloatArray) -> float:
    """The sd of the error in log density, over draws from the posterior.

    To first order, no posterior mean is off by more than so many posterior sds.
    """
    with np.errstate(invalid="ignore"):
        return float(np.std(exact - approximate, ddof=1))


def pareto_k(log_weights: FloatArray) -> float:
    """The shape of the upper tail of importance weights; inf where it cannot be estimated."""
    from arviz_stats.base import array_stats

    # Where most of the tail underflows to zero, ArviZ returns its prior, which passes for light.
    tail_size = min(len(log_weights) / 5, 3 * np.sqrt(len(log_weights)))
    if np.count_nonzero(np.exp(log_weights - log_weights.max())) < tail_size:
        return np.inf
    try:
        with np.errstate(all="ignore"):
            _, shape = array_stats.psislw(-log_weights)  # it takes log likelihoods, and negates
    except ValueError:  # the tail is too short, or constant
        return np.inf
    return float(shape) if np.isfinite(shape) else np.inf
