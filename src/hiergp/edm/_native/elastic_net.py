"""The weighted elastic net, solved exactly from weighted sums by an active-set method.

With C the weighted covariance of the predictors and c their covariance with the response,

    minimise  bᵀ C b / 2 - cᵀ b + Σ_j factors_j (l1 |b_j| + l2 b_j² / 2).

Given which slopes are non-zero, and their signs, that is one Cholesky solve. A neighbouring grid
point usually has the same ones, so a warm start costs little however alike the predictors are.
"""

import math

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.jit import compiled
from hiergp.edm._native.simd import aligned_empty, any_true, load, store

_REDUNDANT = 1e-12  # a predictor with less of its variance to itself is left out of a plain fit
_RIDGE = 1e-10  # keeps the lasso solvable with more predictors than rows
_KKT_TOLERANCE = 1e-11
_WIDTH = 16  # pairs of penalties in a SIMD vector
# Coordinate descent pays only with few predictors and a nearly full vector of penalties. A fit that
# it has not settled in so many sweeps is quicker by `solve`. Tuning needs only about five digits.
_MOST_SWEEPS = 50
_MOST_PREDICTORS_SWEPT = 40
_FEWEST_PENALTIES_SWEPT = 12
_SWEEP_TOLERANCE = 1e-5


@compiled
def covariances(
    sums: FloatArray, standardise: bool, cov: FloatArray, means: FloatArray, scales: FloatArray
) -> None:
    """The weighted moments of (x, y), from the lower triangle of sums of products of (1, x, y).

    `cov` is in `scales`: the weighted sds if `standardise`, else 1. A constant gets zeros.
    """
    size = len(means)
    for i in range(size):
        first = (i + 1) * (i + 2) // 2
        means[i] = sums[first] / sums[0]
        square = sums[first + i + 1] / sums[0]
        variance = square - means[i] ** 2
        scales[i] = math.sqrt(variance) if standardise else 1.0
        if not variance > 1e-13 * square:
            scales[i] = np.inf
        for j in range(i + 1):
            product = sums[first + j + 1] / sums[0] - means[i] * means[j]
            cov[i, j] = cov[j, i] = product / (scales[i] * scales[j])


@compiled
def solve(
    cov: FloatArray,
    l1: float,
    l2: float,
    factors: FloatArray,
    b: FloatArray,
    work: FloatArray,
    active: IntArray,
) -> float:
    """Move `b` to the minimum; return the smallest pivot met. `work` is (len(b) + 4, len(b))."""
    size, count = len(b), 0
    # The rows of `work` below the Cholesky factor L: signs, 1 / diag(L), L⁻¹ c, and the solution.
    sign, inverse, forward, solution = size, size + 1, size + 2, size + 3
    for j in range(size):
        work[sign, j] = 0.0
        if b[j] != 0 or l1 * factors[j] == 0:
            active[count], work[sign, j] = j, 1.0 if b[j] > 0 else -1.0
            count += 1
    factored, smallest = 0, np.inf
    for _ in range(20 * size + 20):
        for i in range(factored, count):
            j = active[i]
            pivot = cov[j, j] * (1 + _RIDGE * (l1 > 0)) + l2 * factors[j]
            right_side = cov[size, j] - l1 * factors[j] * work[sign, j]
            for p in range(i):
                entry = cov[j, active[p]]
                for r in range(p):
                    entry -= work[i, r] * work[p, r]
                work[i, p] = entry = entry * work[inverse, p]
                pivot, right_side = pivot - entry * entry, right_side - entry * work[forward, p]
            smallest = min(smallest, pivot)
            work[inverse, i] = 1 / math.sqrt(pivot) if pivot > _REDUNDANT * cov[j, j] else 0.0
            work[forward, i] = right_side * work[inverse, i]
        for i in range(count):
            work[solution, i] = work[forward, i]
        # Go towards the solution for these signs, as far as the first slope that reaches zero.
        step, leaving = 1.0, -1
        for i in range(count - 1, -1, -1):
            work[solution, i] = x = work[solution, i] * work[inverse, i]
            for r in range(i):
                work[solution, r] -= work[i, r] * x
            j = active[i]
            if x * work[sign, j] * l1 * factors[j] < 0 and b[j] / (b[j] - x) <= step:
                step, leaving = b[j] / (b[j] - x), i
        for i in range(count):
            b[active[i]] = (1 - step) * b[active[i]] + step * work[solution, i]
        if leaving >= 0:
            b[active[leaving]] = work[sign, active[leaving]] = 0.0
            count, factored = count - 1, leaving
            for i in range(leaving, count):
                active[i] = active[i + 1]
            continue
        entering, violation, direction = -1, _KKT_TOLERANCE, 0.0
        for j in range(size):
            work[solution, j] = cov[size, j]
        for i in range(count):
            r, x = active[i], b[active[i]]
            for j in range(size):
                work[solution, j] -= cov[r, j] * x
        for j in range(size):
            gradient = work[solution, j]  # of the squared error, with its sign reversed
            if abs(gradient) - l1 * factors[j] > violation and work[sign, j] == 0:
                entering, violation, direction = j, abs(gradient) - l1 * factors[j], gradient
        if entering < 0:
            break
        active[count], work[sign, entering] = entering, 1.0 if direction > 0 else -1.0
        count, factored = count + 1, count
    return smallest


@compiled
def evaluate(b: FloatArray, means: FloatArray, scales: FloatArray, state: FloatArray) -> float:
    """The fitted plane at `state`."""
    change = 0.0
    for j in range(len(b)):
        change += b[j] * (state[j] - means[j]) / scales[j]
    return means[len(b)] + (change * scales[len(b)] if change else 0.0)


@compiled
def write_variance_and_slopes(
    b: FloatArray, cov: FloatArray, scales: FloatArray, out: FloatArray
) -> None:
    """Write the residual variance, then the slopes, in the units of the sums."""
    size = len(b)
    response_scale = scales[size] if scales[size] < np.inf else 0.0
    for i in range(size):
        out[1 + i] = b[i] * response_scale / scales[i]
    out[0] = residual_variance(b, cov) * response_scale**2


@compiled
def residual_variance(b: FloatArray, cov: FloatArray) -> float:
    size = len(b)
    variance = cov[size, size]
    for i in range(size):
        if b[i]:
            variance -= 2 * b[i] * cov[size, i]
            for j in range(size):
                variance += b[i] * cov[i, j] * b[j]
    return max(variance, 0.0)


@compiled
def fit_each(
    sums: FloatArray,
    states: FloatArray,
    l1: float,
    l2: float,
    factors: FloatArray,
    standardise: bool,
    fits: FloatArray,
) -> None:
    """For each state: the value, the smallest pivot, the residual variance and the slopes."""
    size = len(factors)
    cov, means, scales = np.empty((size + 1, size + 1)), np.empty(size + 1), np.empty(size + 1)
    b, work, active = np.empty(size), np.empty((size + 4, size)), np.empty(size, dtype=np.intp)
    for q in range(len(states)):
        covariances(sums[q], standardise, cov, means, scales)
        for j in range(size):
            b[j] = 0.0
        fits[q, 1] = solve(cov, l1, l2, factors, b, work, active)
        fits[q, 0] = evaluate(b, means, scales, states[q])
        write_variance_and_slopes(b, cov, scales, fits[q, 2:])


@compiled
def fit_grid(
    sums: FloatArray,
    states: FloatArray,
    l1: FloatArray,
    l2: FloatArray,
    factors: FloatArray,
    standardise: bool,
    values: FloatArray,
) -> None:
    """Predictions at every theta and pair of penalties, for tuning.

    `sums` is (thetas, states, products), and `values` (thetas, states, penalties). One covariance
    matrix for each state and theta serves all the penalties, and each fit starts from that at the
    theta before. Coordinate descent takes a SIMD vector of penalties at a time. It is quick with a
    few weakly correlated predictors, and `solve` finishes any fit that has not converged.
    """
    size, count = len(factors), len(l1)
    padded = -(-count // _WIDTH) * _WIDTH
    cov, means, scales = np.empty((size + 1, size + 1)), np.empty(size + 1), np.empty(size + 1)
    b, work, active = np.empty(size), np.empty((size + 4, size)), np.empty(size, dtype=np.intp)
    slopes = aligned_empty(size * padded, np.float64)
    inverse_curvatures = aligned_empty(size * padded, np.float64)
    thresholds, changes = np.zeros(padded), np.ones(padded)
    for point in range(padded):
        thresholds[point] = l1[min(point, count - 1)]
    sweep = size <= _MOST_PREDICTORS_SWEPT and count >= _FEWEST_PENALTIES_SWEPT
    for q in range(len(states)):
        for i in range(len(slopes)):
            slopes[i] = 0.0
        for theta in range(len(sums)):
            covariances(sums[theta, q], standardise, cov, means, scales)
            if sweep:
                for j in range(size):
                    for point in range(padded):
                        curvature = cov[j, j] + l2[min(point, count - 1)] * factors[j]
                        inverse_curvatures[j * padded + point] = 1 / max(curvature, 1e-12)
                _coordinate_descent(cov, thresholds, factors, inverse_curvatures, slopes, changes)
            out = values[theta, q]
            for point in range(count):
                out[point] = means[size]
                if changes[point] > _SWEEP_TOLERANCE**2:
                    start = point - 1 if point and not (theta or sweep) else point
                    for j in range(size):
                        b[j] = slopes[j * padded + start]
                    solve(cov, l1[point], l2[point], factors, b, work, active)
                    for j in range(size):
                        slopes[j * padded + point] = b[j]
            for j in range(size if scales[size] < np.inf else 0):
                offset = (states[q, j] - means[j]) / scales[j] * scales[size]
                for point in range(count):
                    out[point] += slopes[np.uintp(j * padded + point)] * offset


@compiled
def _coordinate_descent(
    cov: FloatArray,
    l1: FloatArray,
    factors: FloatArray,
    inverse_curvatures: FloatArray,
    slopes: FloatArray,
    changes: FloatArray,
) -> None:
    """Sweep until convergence. `changes` gets each fit's last sum of squared changes."""
    size, padded = len(factors), len(l1)
    for first in range(0, padded, _WIDTH):
        threshold = load(l1, first, _WIDTH)
        for _ in range(_MOST_SWEEPS):
            change = threshold * 0.0
            for j in range(size):
                old = load(slopes, j * padded + first, _WIDTH)
                gradient = old * cov[j, j] + cov[size, j]
                # The slopes that have just changed come last, so the sum need not wait for them.
                for r in range(j, size):
                    gradient = (
                        gradient - load(slopes, r * padded + first, _WIDTH) * cov[j, np.uintp(r)]
                    )
                for r in range(j):
                    gradient = gradient - load(slopes, r * padded + first, _WIDTH) * cov[j, r]
                clipped = min(max(gradient, threshold * -factors[j]), threshold * factors[j])
                new = (gradient - clipped) * load(inverse_curvatures, j * padded + first, _WIDTH)
                store(slopes, j * padded + first, new)
                change = change + (new - old) * (new - old)
            store(changes, first, change)
            if not any_true(change > _SWEEP_TOLERANCE**2):
                break
