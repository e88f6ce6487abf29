"""The normal posterior of parameters that are a shared part plus each group's deviation."""

from functools import cached_property

import numpy as np

from hiergp._utils.arrays import FloatArray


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
        sd = np.sqrt(variance)
        scale = sd[:, None] * sd
        precision = information * scale + np.eye(len(sd))
        self.log_determinant += float(np.linalg.slogdet(precision)[1].sum())
        inverse = np.linalg.inv(precision)
        return inverse * scale, np.diagonal(inverse, axis1=-2, axis2=-1)


def by_group(parts: FloatArray) -> FloatArray:
    """The shared part plus each deviation."""
    return parts if len(parts) == 1 else parts[0] + parts[1:]


def times(matrices: FloatArray, vectors: FloatArray) -> FloatArray:
    """Each matrix times its vector."""
    return (matrices @ vectors[..., None])[..., 0]
