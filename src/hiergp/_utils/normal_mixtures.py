"""Compiled sums over the components of normal mixtures."""

import math

import numpy as np
from scipy.special import ndtr

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.jit import compiled, inner_loop

# A cubic about the nearest node gives Φ within 1e-12, several times as fast as `erfc`.
_REACH, _NODES_PER_SD = 9.0, 256
_NODES = np.linspace(-_REACH, _REACH, int(2 * _REACH * _NODES_PER_SD) + 1)
_PROBABILITY, _DENSITY = ndtr(_NODES), np.exp(-(_NODES**2) / 2) / math.sqrt(2 * math.pi)
_FAR_TAIL, _FRACTION_DEPTH = 5.0, 20  # from there on, Mills's ratio converges within that depth


@compiled
def probability_and_density(
    loc: FloatArray, scale: FloatArray, weights: FloatArray, rows: IntArray, at: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """The distribution function and the density of each of `rows`, at its value in `at`.

    The arrays are (rows, components), but `weights` may have one row for all.
    """
    probability, density = np.zeros(len(rows)), np.zeros(len(rows))
    for i, row in enumerate(rows):
        own_loc, own_scale, own_weights = loc[row], scale[row], weights[min(row, len(weights) - 1)]
        value, total_below, total_height = at[i], 0.0, 0.0
        for c in range(len(own_loc)):
            precision = 1 / max(own_scale[c], 1e-150)
            below, height = _standard_normal((value - own_loc[c]) * precision)
            total_below += own_weights[c] * below
            total_height += own_weights[c] * height * precision
        probability[i], density[i] = total_below, total_height
    return probability, density


@compiled
def clipped_exponential_moments(
    loc: FloatArray, scale: FloatArray, lowest: float, ceiling: FloatArray
) -> FloatArray:
    """E[Y] and E[Y²] for Y = exp(clip(X, lowest, ceiling) - ceiling): (2, components, rows)."""
    moments = np.empty((2, loc.shape[0], loc.shape[1]))
    for c in range(len(loc)):
        for row in range(loc.shape[1]):
            mean, sd = loc[c, row] - ceiling[row], max(scale[c, row], 1e-12)
            floor = lowest - ceiling[row]
            above = _standard_normal(mean / sd)[0] if mean > -_REACH * sd else 0.0
            for k in (1, 2):
                total = above + _exponential_below(k * mean, k * sd, 0.0)
                if floor > -np.inf:
                    total += math.exp(k * floor) * math.erfc((mean - floor) / (sd * 2**0.5)) / 2
                    total -= _exponential_below(k * mean, k * sd, k * floor)
                moments[k - 1, c, row] = total
    return moments


@inner_loop
def _exponential_below(mean: float, sd: float, bound: float) -> float:
    """E[exp(X); X < bound] for a normal X."""
    z = (bound - mean) / sd
    if z - sd > -_FAR_TAIL:
        return math.exp(mean + sd * sd / 2) * _standard_normal(z - sd)[0]
    fraction = sd - z  # the product above would be of an overflow and an underflow
    for depth in range(_FRACTION_DEPTH, 0, -1):
        fraction = sd - z + depth / fraction
    return math.exp(bound - z * z / 2) / (math.sqrt(2 * math.pi) * fraction)


@inner_loop
def _standard_normal(z: float) -> tuple[float, float]:
    """Φ(z) and φ(z). With no early return, a loop that calls it can be vectorised."""
    inside = abs(z) < _REACH
    i = np.uint32(((z if inside else 0.0) + _REACH) * _NODES_PER_SD + 0.5)
    node = i * (1 / _NODES_PER_SD) - _REACH
    gap, height = z - node, _DENSITY[i]
    first, second = node * gap, (node * node - 1) * gap * gap
    probability = _PROBABILITY[i] + height * gap * (1 - first * 0.5 + second * (1 / 6))
    density = height * (1 - first + second * 0.5)
    beyond = 1.0 if z > 0 else 0.0 if z < 0 else np.nan
    return (probability if inside else beyond), (density if inside else 0.0)
