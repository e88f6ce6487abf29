"""The adaptive elastic net: a second fit at each state that penalises large slopes less.

Slopes that the first fit set to zero stay there. The others get a penalty in proportion to
1 / |slope|, with alpha and the penalty's size chosen by cross-validation on the weighted rows.
"""

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp._utils.jit import compiled
from hiergp.edm._native.elastic_net import (
    covariances,
    evaluate,
    residual_variance,
    solve,
    write_variance_and_slopes,
)
from hiergp.edm.smap.local_regression import LocalRegressions, Penalties

FOLDS = 5  # the search is repeated at every state, so it is kept small
ALPHAS = np.arange(1, 20) / 20
PATH_LENGTH = 25  # penalties, up to four decades down from one that zeroes every slope
_INFINITE_PENALTY = 1e100


def solve_adaptive_net(
    first: Penalties, seed: int, local: LocalRegressions, weights: FloatArray, states: FloatArray
) -> FloatArray:
    """The rows of `fit_each`, from a fit at the penalties `first` and then the adaptive refit."""
    size = len(local.library)
    folds = np.array_split(np.random.default_rng(seed).permutation(size), FOLDS)
    sums = np.stack([weights[:, rows] @ local.products[rows] for rows in folds], axis=1)
    path = np.logspace(0, -4 if size > len(first.factors) else -2, PATH_LENGTH)
    fits = np.zeros((len(sums), len(first.factors) + 3))
    totals, start = sums.sum(axis=1), (first.l1[0], first.l2[0], first.factors)
    others = totals[:, None] - sums
    _refit(totals, others, sums, states, *start, ALPHAS, path, fits)
    return fits


@compiled
def _refit(
    totals: FloatArray,
    training: FloatArray,
    testing: FloatArray,
    states: FloatArray,
    l1: float,
    l2: float,
    first_factors: FloatArray,
    alphas: FloatArray,
    path: FloatArray,
    fits: FloatArray,
) -> None:
    size = len(first_factors)
    cov, means, scales = np.empty((size + 1, size + 1)), np.empty(size + 1), np.empty(size + 1)
    work, active = np.empty((size + 4, size)), np.empty(size, dtype=np.intp)
    factors = np.empty(size)
    for q in range(len(states)):
        covariances(totals[q], True, cov, means, scales)
        b = np.zeros(size)
        solve(cov, l1, l2, first_factors, b, work, active)
        for j in range(size):
            factors[j] = (1 / abs(b[j]) if b[j] else _INFINITE_PENALTY) * (first_factors[j] > 0)
            b[j] = 0.0
        solve(cov, _INFINITE_PENALTY, 0.0, factors, b, work, active)
        max_l1 = 0.0  # the smallest l1 at which every penalised slope is zero
        for j in range(size):
            if 0 < factors[j] < _INFINITE_PENALTY:
                gradient = cov[size, j]
                for r in range(size):
                    gradient -= cov[j, r] * b[r]
                max_l1 = max(max_l1, abs(gradient) / factors[j])
        if max_l1:
            errors = np.zeros((len(alphas), len(path)))
            for fold in range(training.shape[1]):
                if training[q, fold, 0] > 0 and testing[q, fold, 0] > 0:
                    _add_errors(
                        training[q, fold], testing[q, fold], factors, alphas, path, max_l1, errors
                    )
            alpha, step = divmod(errors.argmin(), len(path))
            chosen = max_l1 * path[step]
            solve(cov, chosen, chosen * (1 / alphas[alpha] - 1), factors, b, work, active)
        fits[q, 0] = evaluate(b, means, scales, states[q])
        write_variance_and_slopes(b, cov, scales, fits[q, 2:])


@compiled
def _add_errors(
    training: FloatArray,
    testing: FloatArray,
    factors: FloatArray,
    alphas: FloatArray,
    path: FloatArray,
    max_l1: float,
    errors: FloatArray,
) -> None:
    """One fold's weighted squared errors, worked out from its sums without visiting its rows."""
    size = len(factors)
    cov, means, scales = np.empty((size + 1, size + 1)), np.empty(size + 1), np.empty(size + 1)
    test_cov, test_means = np.empty((size + 1, size + 1)), np.empty(size + 1)
    covariances(testing, False, test_cov, test_means, scales)
    covariances(training, True, cov, means, scales)
    work, active = np.empty((size + 4, size)), np.empty(size, dtype=np.intp)
    response_scale = scales[size] if scales[size] < np.inf else 0.0
    b, slopes = np.zeros(size), np.empty(size)
    for step in range(len(path)):
        l1 = max_l1 * path[step]
        for alpha in range(len(alphas)):
            solve(cov, l1, l1 * (1 / alphas[alpha] - 1), factors, b, work, active)
            for j in range(size):
                slopes[j] = b[j] * response_scale / scales[j]
            bias = test_means[size] - evaluate(b, means, scales, test_means)
            errors[alpha, step] += testing[0] * (bias**2 + residual_variance(slopes, test_cov))
