"""Predictions at every theta and pair of penalties, for tuning.

One covariance matrix for each state and theta serves all the penalties, and each fit starts from
that at the theta before. Coordinate descent takes _LANES penalties at a time; it is quick with few
predictors that differ, and the exact solver finishes whatever it leaves unsettled.
"""

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp._utils.jit import compiled
from hiergp.edm._native.elastic_net import covariances, solve
from hiergp.edm._native.simd import aligned, load, some, store

_LANES = 16
_MOST_SWEEPS = 50
_MOST_PREDICTORS_SWEPT = 40
_FEWEST_PENALTIES_SWEPT = 12
_SETTLED = 1e-5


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
    """`sums` is (thetas, states, products), and `values` (thetas, states, penalties)."""
    size, count = len(factors), len(l1)
    width = -(-count // _LANES) * _LANES
    cov, means, units = np.empty((size + 1, size + 1)), np.empty(size + 1), np.empty(size + 1)
    b, work, active = np.empty(size), np.empty((size + 4, size)), np.empty(size, dtype=np.intp)
    slopes, gains = aligned(size * width, np.float64), aligned(size * width, np.float64)
    thresholds, changes = np.zeros(width), np.ones(width)
    for point in range(width):
        thresholds[point] = l1[min(point, count - 1)]
    sweep = size <= _MOST_PREDICTORS_SWEPT and count >= _FEWEST_PENALTIES_SWEPT
    for q in range(len(states)):
        for i in range(len(slopes)):
            slopes[i] = 0.0
        for theta in range(len(sums)):
            covariances(sums[theta, q], standardise, cov, means, units)
            if sweep:
                for j in range(size):
                    for point in range(width):
                        curvature = cov[j, j] + l2[min(point, count - 1)] * factors[j]
                        gains[j * width + point] = 1 / max(curvature, 1e-12)
                _descend(cov, thresholds, factors, gains, slopes, changes)
            out = values[theta, q]
            for point in range(count):
                out[point] = means[size]
                if changes[point] > _SETTLED**2:
                    start = point - 1 if point and not (theta or sweep) else point
                    for j in range(size):
                        b[j] = slopes[j * width + start]
                    solve(cov, l1[point], l2[point], factors, b, work, active)
                    for j in range(size):
                        slopes[j * width + point] = b[j]
            for j in range(size if units[size] < np.inf else 0):
                reach = (states[q, j] - means[j]) / units[j] * units[size]
                for point in range(count):
                    out[point] += slopes[np.uintp(j * width + point)] * reach


@compiled
def _descend(
    cov: FloatArray,
    l1: FloatArray,
    factors: FloatArray,
    gains: FloatArray,
    slopes: FloatArray,
    changes: FloatArray,
) -> None:
    """Sweep until the slopes settle. `changes` gets each fit's last sum of squared changes."""
    size, width = len(factors), len(l1)
    for first in range(0, width, _LANES):
        threshold = load(l1, first, _LANES)
        for _ in range(_MOST_SWEEPS):
            change = threshold * 0.0
            for j in range(size):
                old = load(slopes, j * width + first, _LANES)
                pull = old * cov[j, j] + cov[size, j]
                # The slopes that have just changed come last, so the sum need not wait for them.
                for r in range(j, size):
                    pull = pull - load(slopes, r * width + first, _LANES) * cov[j, np.uintp(r)]
                for r in range(j):
                    pull = pull - load(slopes, r * width + first, _LANES) * cov[j, r]
                shrunk = min(max(pull, threshold * -factors[j]), threshold * factors[j])
                new = (pull - shrunk) * load(gains, j * width + first, _LANES)
                store(slopes, j * width + first, new)
                change = change + (new - old) * (new - old)
            store(changes, first, change)
            if not some(change > _SETTLED**2):
                break
