"""R-hat and effective sample sizes (Vehtari et al. 2021), and Pareto k (Vehtari et al. 2024).

They equal ArviZ's, which takes longer to import than most fits take to run. Draws are
(chains, draws, parameters).
"""

import numpy as np
from scipy.special import ndtri, softmax

from hiergp._utils.arrays import FloatArray

MAX_R_HAT = 1.01
MIN_ESS = 400
MAX_PARETO_K = 0.7


def convergence(draws: FloatArray) -> dict[str, FloatArray]:
    """Rank-normalised split R-hat, and bulk and tail ESS, for each parameter."""
    half = draws.shape[1] // 2
    split = np.concatenate([draws[:, :half], draws[:, -half:]])
    scores = _normal_scores(split)
    folded = _normal_scores(np.abs(split - np.median(split, axis=(0, 1))))
    low, high = np.quantile(draws, [0.05, 0.95], axis=(0, 1))
    with np.errstate(divide="ignore", invalid="ignore"):
        return {
            "r_hat": np.maximum(_r_hat(scores), _r_hat(folded)),
            "ess_bulk": _ess(scores),
            "ess_tail": np.minimum(_ess(1.0 * (split <= low)), _ess(1.0 * (split <= high))),
        }


def pareto_k(log_weights: FloatArray) -> float:
    """The shape of the weights' upper tail, by Zhang and Stephens's (2009) estimator."""
    size = int(np.ceil(min(len(log_weights) / 5, 3 * np.sqrt(len(log_weights)))))
    largest = np.exp(np.sort(log_weights)[-size - 1 :] - log_weights.max())
    tail = largest[1:] - largest[0]
    quartile = tail[int(size / 4 + 0.5) - 1]
    if not quartile > 0:
        return np.inf
    count = 30 + int(np.sqrt(size))
    rates = 1 / tail[-1] + (1 - np.sqrt(count / (np.arange(count) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-rates[:, None] * tail).mean(axis=1)
    rate = rates @ softmax(size * (np.log(-rates / shapes) - shapes - 1))
    return float((np.log1p(-rate * tail).sum() + 5) / (size + 10))


def _normal_scores(draws: FloatArray) -> FloatArray:
    columns = draws.reshape(-1, draws.shape[-1]).T
    ranks = np.empty(columns.shape)
    for rank, column in zip(ranks, columns, strict=True):
        _, place, ties = np.unique(column, return_inverse=True, return_counts=True)
        rank[:] = (np.cumsum(ties) - (ties - 1) / 2)[place]
    return ndtri((ranks.T - 3 / 8) / (columns.shape[1] + 1 / 4)).reshape(draws.shape)


def _variances(draws: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The variance within chains, and the estimate that pools them."""
    within = draws.var(axis=1, ddof=1).mean(axis=0)
    return within, within * (1 - 1 / draws.shape[1]) + draws.mean(axis=1).var(axis=0, ddof=1)


def _r_hat(draws: FloatArray) -> FloatArray:
    within, pooled = _variances(draws)
    return np.sqrt(pooled / within)


def _ess(draws: FloatArray) -> FloatArray:
    """By Geyer's initial monotone sequence."""
    chains, length, _ = draws.shape
    spectrum = np.fft.rfft(draws - draws.mean(axis=1, keepdims=True), 2 * length, axis=1)
    covariance = np.fft.irfft((np.abs(spectrum) ** 2).mean(axis=0), axis=0)[:length] / length
    within, pooled = _variances(draws)
    correlation = 1 - (within - covariance) / pooled
    correlation[0] = 1
    even, odd = correlation[0 : length - 1 : 2], correlation[1:length:2]
    pairs = np.minimum.accumulate(even + odd)
    kept = (pairs > 0).sum(axis=0)
    next_even = np.take_along_axis(even, np.minimum(kept, len(even) - 1)[None], axis=0)[0]
    time = 2 * np.maximum(pairs, 0).sum(axis=0) - 1 + np.maximum(next_even, 0)
    total = chains * length
    return np.where(pooled > 0, total / np.maximum(time, 1 / np.log10(total)), 1.0)
