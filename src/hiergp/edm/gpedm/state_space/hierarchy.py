"""The normal posterior of parameters that are a shared part plus each group's deviation."""

import math
from functools import cached_property

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp._utils.jit import compiled


class NormalPosterior:
    """The posterior under a quadratic log likelihood, linear·θ - θ·information·θ / 2 in each group.

    The shared part and the deviations have mean zero and the prior variances `variance`, which is
    (2, parameters); or (1, parameters) without groups. The deviations are integrated out group by
    group, so the cost is linear in their number.

    `parts` holds the posterior means: the shared part, then each deviation. `unexplained` holds
    their posterior variances, as shares of the prior's. `log_determinant` is that of the posterior
    precision, less the prior's.
    """

    def __init__(self, information: FloatArray, linear: FloatArray, variance: FloatArray) -> None:
        self.variance, self.log_determinant = variance, 0.0
        if len(variance) == 1:
            self._shared, unexplained = self._covariance(information[0], variance[0])
            self.parts, self.unexplained = times(self._shared, linear), unexplained[None]
            return
        self._within, within = self._covariance(information, variance[1])
        self._gain = self._within @ information
        marginal = (information - information @ self._gain).sum(axis=0)
        self._shared, shared = self._covariance((marginal + marginal.T) / 2, variance[0])
        mean = self._shared @ (linear - times(self._gain.mT, linear)).sum(axis=0)
        self.parts = np.vstack([mean, times(self._within, linear) - self._gain @ mean])
        inherited = np.vecdot(self._gain @ self._shared, self._gain) / (variance[1] + 1e-300)
        self.unexplained = np.vstack([shared, within + inherited])

    @cached_property
    def covariance(self) -> FloatArray:
        """Of θ in each group, and last in a new one if there are groups."""
        if len(self.variance) == 1:
            return self._shared[None]
        kept = np.eye(len(self._shared)) - self._gain
        known = self._within + kept @ self._shared @ kept.mT
        return np.concatenate([known, [self._shared + np.diag(self.variance[1])]])

    def _covariance(
        self, information: FloatArray, variance: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Worked out in units of the prior sds, since some of those are zero."""
        sd, size = np.sqrt(variance), len(variance)
        scale = sd[:, None] * sd
        matrices = np.ascontiguousarray(information * scale + np.eye(size))
        self.log_determinant += _invert(matrices.reshape(-1, size, size))
        return matrices * scale, np.diagonal(matrices, axis1=-2, axis2=-1)


@compiled
def _invert(matrices: FloatArray) -> float:
    """Invert positive definite matrices in place, and return the sum of their log determinants.

    Gauss-Jordan elimination gives both at once. NumPy would factorise each small matrix twice.
    """
    size, total, row = matrices.shape[1], 0.0, np.empty(matrices.shape[1])
    for m in range(len(matrices)):
        for k in range(size):
            pivot, matrices[m, k, k] = matrices[m, k, k], 1.0
            total += math.log(abs(pivot))
            for j in range(size):
                row[j] = matrices[m, k, j] / pivot
            for i in range(size):
                factor, matrices[m, i, k] = matrices[m, i, k], 0.0
                for j in range(size):
                    matrices[m, i, j] -= factor * row[j]
            for j in range(size):
                matrices[m, k, j] = row[j]
    return total


def by_group(parts: FloatArray) -> FloatArray:
    """The shared part plus each deviation."""
    return parts if len(parts) == 1 else parts[0] + parts[1:]


def times(matrices: FloatArray, vectors: FloatArray) -> FloatArray:
    """Each matrix times its vector."""
    return (matrices @ vectors[..., None])[..., 0]
