"""The weights that S-maps make of distances."""

import math

import numpy as np

from hiergp._utils.arrays import FloatArray

KERNELS = ("exponential", "epanechnikov", "tricube", "matern")


def kernel_weights(
    kernel: str, theta: float, distances: FloatArray, means: FloatArray
) -> FloatArray:
    """exp(-θ d / mean d), or a kernel of radius θ. With no row in reach, all rows weigh alike.

    The distances may be overwritten.
    """
    theta = max(theta, 1e-100)  # so that 0 × ∞ gives a hidden row weight 0
    if kernel == "exponential":
        distances *= (-theta / np.where(means > 0, means, 1))[:, None]
        return np.exp(distances, out=distances)
    u = np.minimum(distances / theta, 1000 if kernel == "matern" else 1)
    if kernel == "matern":
        weights = (1 + math.sqrt(3) * u) * np.exp(-math.sqrt(3) * u)
    elif kernel == "epanechnikov":
        weights = 0.75 * (1 - u * u)
    else:
        near = 1 - u * u * u
        weights = near * near * near
    alone = weights.sum(axis=1) < 1e-200
    weights[alone] = np.isfinite(distances[alone])
    return weights
