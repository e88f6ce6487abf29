"""Woodbury's identity for one shared curve, in a form that inverts no kernel.

The curve's coefficients have the prior covariance K, which is zero in y's place. Integrating them
out turns G = [H y]ᵀ B⁻¹ [H y] into G' = (I + G K)⁻¹ G, and adds log det (I + G K).
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from hiergp._utils.arrays import FloatArray, IntArray

LARGEST_PIVOT = 3e12  # beyond it, only three or four digits of a solution are left


class CoefficientMoments(NamedTuple):
    """Of the vector v for which [H y] v is what the levels so far leave of y."""

    mean: FloatArray
    covariance: FloatArray | None
    second: FloatArray
    """E[v vᵀ]."""

    @staticmethod
    @cache
    def before_any_level(width: int) -> "CoefficientMoments":
        mean = _identity(width)[-1]
        return CoefficientMoments(mean, None, np.outer(mean, mean))


class WoodburyLevel(NamedTuple):
    prior: FloatArray
    gram: FloatArray
    """G'."""
    log_det: float
    factors: FloatArray
    pivots: IntArray

    @classmethod
    def absorb(cls, gram: FloatArray, prior: FloatArray) -> "WoodburyLevel":
        system = (prior @ gram + _identity(len(gram))).T
        factors, pivots, reduced, singular = lapack.dgesv(system, gram.T, overwrite_a=True)
        if singular:
            raise np.linalg.LinAlgError("The covariance is too ill-conditioned for a likelihood.")
        return cls(prior, reduced, np.log(np.abs(factors.diagonal())).sum(), factors, pivots)

    @property
    def ill_conditioned(self) -> bool:
        """Whether rounding may move the log likelihood by several units."""
        return bool(np.abs(self.factors.diagonal()).max() > LARGEST_PIVOT)

    def sensitivity(self, above: CoefficientMoments) -> FloatArray:
        """dL/dK."""
        return 0.5 * (self.gram @ above.second @ self.gram - self.gram)

    def descend(self, above: CoefficientMoments) -> CoefficientMoments:
        """The posterior moments once this level's curve is subtracted too."""
        conditional = self.prior
        if above.covariance is not None:
            conditional = conditional + self._shrink(above.covariance).T
        mean, covariance = self._shrink(above.mean), self._shrink(conditional)
        return CoefficientMoments(mean, covariance, covariance + mean[:, None] * mean)

    def _shrink(self, matrix: FloatArray) -> FloatArray:
        """(I + K G)⁻¹ matrix."""
        return lapack.dgetrs(self.factors, self.pivots, matrix, trans=1)[0]


@cache
def _identity(size: int) -> FloatArray:
    return np.eye(size)
