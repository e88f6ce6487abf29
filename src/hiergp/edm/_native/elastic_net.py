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

_REDUNDANT = 1e-12  # a predictor with less of its variance to itself is left out of a plain fit
_RIDGE = 1e-10  # keeps the lasso solvable with more predictors than rows
_TOLERANCE = 1e-11


@compiled
def covariances(
    sums: FloatArray, standardise: bool, cov: FloatArray, means: FloatArray, units: FloatArray
) -> None:
    """The weighted moments of (x, y), from the lower triangle of sums of products of (1, x, y).

    `cov` is in `units`: the weighted sds if `standardise`, else 1. A constant gets zeros.
    """
    size = len(means)
    for i in range(size):
        first = (i + 1) * (i + 2) // 2
        means[i] = sums[first] / sums[0]
        square = sums[first + i + 1] / sums[0]
        variance = square - means[i] ** 2
        units[i] = math.sqrt(variance) if standardise else 1.0
        if not variance > 1e-13 * square:
            units[i] = np.inf
        for j in range(i + 1):
            product = sums[first + j + 1] / sums[0] - means[i] * means[j]
            cov[i, j] = cov[j, i] = product / (units[i] * units[j])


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
    sign, inverse, half, aim = size, size + 1, size + 2, size + 3  # rows of work, below the factor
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
            rest = cov[size, j] - l1 * factors[j] * work[sign, j]
            for p in range(i):
                entry = cov[j, active[p]]
                for r in range(p):
                    entry -= work[i, r] * work[p, r]
                work[i, p] = entry = entry * work[inverse, p]
                pivot, rest = pivot - entry * entry, rest - entry * work[half, p]
            smallest = min(smallest, pivot)
            work[inverse, i] = 1 / math.sqrt(pivot) if pivot > _REDUNDANT * cov[j, j] else 0.0
            work[half, i] = rest * work[inverse, i]
        for i in range(count):
            work[aim, i] = work[half, i]
        # Go towards the solution for these signs, as far as the first slope that reaches zero.
        step, leaving = 1.0, -1
        for i in range(count - 1, -1, -1):
            work[aim, i] = x = work[aim, i] * work[inverse, i]
            for r in range(i):
                work[aim, r] -= work[i, r] * x
            j = active[i]
            if x * work[sign, j] * l1 * factors[j] < 0 and b[j] / (b[j] - x) <= step:
                step, leaving = b[j] / (b[j] - x), i
        for i in range(count):
            b[active[i]] = (1 - step) * b[active[i]] + step * work[aim, i]
        if leaving >= 0:
            b[active[leaving]] = work[sign, active[leaving]] = 0.0
            count, factored = count - 1, leaving
            for i in range(leaving, count):
                active[i] = active[i + 1]
            continue
        entering, excess, direction = -1, _TOLERANCE, 0.0
        for j in range(size):
            work[aim, j] = cov[size, j]
        for i in range(count):
            r, x = active[i], b[active[i]]
            for j in range(size):
                work[aim, j] -= cov[r, j] * x
        for j in range(size):
            pull = work[aim, j]
            if abs(pull) - l1 * factors[j] > excess and work[sign, j] == 0:
                entering, excess, direction = j, abs(pull) - l1 * factors[j], pull
        if entering < 0:
            break
        active[count], work[sign, entering] = entering, 1.0 if direction > 0 else -1.0
        count, factored = count + 1, count
    return smallest


@compiled
def evaluate(b: FloatArray, means: FloatArray, units: FloatArray, state: FloatArray) -> float:
    """The fitted plane at `state`."""
    change = 0.0
    for j in range(len(b)):
        change += b[j] * (state[j] - means[j]) / units[j]
    return means[len(b)] + (change * units[len(b)] if change else 0.0)


@compiled
def describe(b: FloatArray, cov: FloatArray, units: FloatArray, out: FloatArray) -> None:
    """Write the residual variance, then the slopes, in the units of the sums."""
    size = len(b)
    unit = units[size] if units[size] < np.inf else 0.0
    for i in range(size):
        out[1 + i] = b[i] * unit / units[i]
    out[0] = residual_variance(b, cov) * unit**2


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
    cov, means, units = np.empty((size + 1, size + 1)), np.empty(size + 1), np.empty(size + 1)
    b, work, active = np.empty(size), np.empty((size + 4, size)), np.empty(size, dtype=np.intp)
    for q in range(len(states)):
        covariances(sums[q], standardise, cov, means, units)
        for j in range(size):
            b[j] = 0.0
        fits[q, 1] = solve(cov, l1, l2, factors, b, work, active)
        fits[q, 0] = evaluate(b, means, units, states[q])
        describe(b, cov, units, fits[q, 2:])
