"""Slopes of the expected response in the user's units, from those on the transformed scale."""

import numpy as np

from hiergp._utils.arrays import FloatArray, normal_nodes
from hiergp.data.transforms import Transform
from hiergp.gp.solvers.base import Moments
from hiergp.predictive import Predictive


def through_transform(
    moments: Moments, noise: FloatArray, transform: Transform
) -> list[Predictive]:
    """One distribution for each slope in `moments`, whose arrays are (components, 1 + slopes, n).

    The function f and a slope s are jointly normal, and the user's slope is g(f) s, where g is the
    slope of the inverse transform averaged over the noise. Given f that is normal, so a few
    Gauss-Hermite nodes in f make it a mixture.
    """
    mean, variance, covariance = moments
    components, size, count = mean.shape
    if transform.power == 1 and not transform.floored:
        return [Predictive(mean[:, row], np.sqrt(variance[:, row])) for row in range(1, size)]
    nodes, weights = normal_nodes(7 if components == 1 else 3)
    nodes, sd = nodes[:, None, None], np.sqrt(variance[:, 0])
    gain = transform.expected_slope(mean[:, 0] + nodes * sd, np.sqrt(noise))
    mixing_weights = np.repeat(weights / components, components)[:, None]
    slopes, shape = [], (len(mixing_weights), count)
    for row in range(1, size):
        loading = covariance[:, row] / np.maximum(sd, 1e-150)
        loc = gain * (mean[:, row] + nodes * loading)
        scale = gain * np.sqrt(np.maximum(variance[:, row] - loading**2, 0))
        slopes.append(Predictive(loc.reshape(shape), scale.reshape(shape), weights=mixing_weights))
    return slopes


def signed_summary(slope: Predictive, level: float) -> dict[str, FloatArray]:
    """The result columns, and the probability of a value above zero."""
    return slope.summary(level) | {"p_positive": 1 - slope.probability_below(np.zeros(len(slope)))}
