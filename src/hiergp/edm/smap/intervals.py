"""Prediction intervals, sized by the errors that a method makes on held-out training rows.

The variance of the neighbours' responses, which these methods usually report, leaves out
the error of the estimate itself. Here it only says where errors are larger or smaller.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from hiergp._utils.arrays import FloatArray
from hiergp._utils.records import Record
from hiergp.predictive import Predictive

_LEVEL = 0.95  # intervals are calibrated at the level that most users ask for
# Short of 1, since neighbours that happen to agree would give an interval no width.
_LOCAL_FRACTIONS = np.array([0, 0.3, 0.6, 0.8, 0.9, 0.97])
_ROWS_FOR_A_QUANTILE = 40  # with fewer, under two errors lie beyond the 95% bound
_MAX_EXTRAPOLATION_FACTOR = 3  # without a bound, a simulated path that strays would diverge


@dataclass(frozen=True)
class ErrorVariance(Record, tag="error_variance"):
    """The variance of a prediction's error: `constant` + `slope` × the local variance.

    It is larger for a state whose nearest row is beyond `typical_distance`, the 90th percentile of
    that distance among the training states.
    """

    constant: float
    slope: float
    typical_distance: float

    @classmethod
    def of(cls, errors: FloatArray, local: FloatArray, nearest: FloatArray) -> "ErrorVariance":
        """The most likely mix of the two terms, scaled so that 95% intervals cover 95%."""
        count, upper_level = len(errors), (1 + _LEVEL) / 2
        distances = np.sort(nearest[np.isfinite(nearest)])
        typical_distance = (
            float(distances[len(distances) * 9 // 10] or np.inf) if distances.size else math.inf
        )
        errors = errors / _extrapolation_factor(nearest, typical_distance)
        if count < _ROWS_FOR_A_QUANTILE:
            t_bound = np.sqrt(np.mean(errors**2)) * stdtrit(count, upper_level)
            return cls(
                float(max(t_bound, np.abs(errors).max()) / ndtri(upper_level)) ** 2,
                0.0,
                typical_distance,
            )
        mean_local = float(local.mean()) or 1.0
        relative_variances = 1 + _LOCAL_FRACTIONS[:, None] * (local / mean_local - 1)
        ratios = errors**2 / relative_variances
        best = np.argmin(
            np.log(ratios.mean(axis=1) + 1e-300) + np.log(relative_variances).mean(axis=1)
        )
        rank = math.ceil(_LEVEL * (count + 1)) - 1
        variance = np.partition(ratios[best], rank)[rank] / ndtri(upper_level) ** 2
        fraction = _LOCAL_FRACTIONS[best]
        return cls(
            float(variance * (1 - fraction)),
            float(variance * fraction / mean_local),
            typical_distance,
        )

    def sd(self, local: FloatArray, nearest: FloatArray) -> FloatArray:
        return np.sqrt(self.constant + self.slope * local) * _extrapolation_factor(
            nearest, self.typical_distance
        )


@dataclass(frozen=True, eq=False)
class NeighbourPredictive(Predictive):
    """A method's own value as the mean, with normal errors; a NaN scale means no interval.

    Bounds and simulated values stop at `floor`. The value itself is never moved.
    """

    floor: float = -math.inf

    @property
    def centre(self) -> FloatArray:
        """The method's value in the user's units."""
        return self.transform.inverse(self.loc.mean(axis=0))

    def moments(self) -> tuple[FloatArray, FloatArray]:
        mean, variance = super().moments()
        return np.where(np.isnan(mean), self.centre, mean), variance

    def quantiles(self, levels: Sequence[float] | FloatArray) -> FloatArray:
        centre = self.centre
        quantiles = np.maximum(super().quantiles(levels), np.minimum(centre, self.floor))
        if len(self.loc) == 1:
            quantiles[np.equal(levels, 0.5)] = centre
        else:  # a mixture of equal point masses must hold its own value, without rounding error
            certain = ~self.scale.any(axis=0) & (self.loc == self.loc[0]).all(axis=0)
            quantiles[:, certain] = self.transform.inverse(self.loc[0, certain])
        return quantiles

    def crps(self, observed: FloatArray, limit: float | FloatArray = -np.inf) -> FloatArray:
        """In closed form: that of the normal, less the part of it that lies below the floor."""
        if len(self.loc) > 1 or self.transform.power != 1 or np.any(limit > self.floor):
            return super().crps(observed, limit)
        loc, scale = self.loc[0], self.scale[0] + 1e-12 * np.abs(observed - self.loc[0]) + 1e-100
        z, low = (observed - loc) / scale, np.minimum(self.floor - loc, 0) / scale
        score = z * (2 * ndtr(z) - 1) + 2 * _normal_pdf(z) - 1 / math.sqrt(math.pi)
        cut = np.flatnonzero((low > -3) & (z >= low))
        low, below = low[cut], ndtr(low[cut])
        score[cut] += ndtr(math.sqrt(2) * low) / math.sqrt(math.pi)
        score[cut] -= below * (low * below + 2 * _normal_pdf(low))
        return scale * score

    def draw(self, rng: np.random.Generator) -> FloatArray:
        return np.maximum(super().draw(rng), self.floor)


def _extrapolation_factor(nearest: FloatArray, typical_distance: float) -> FloatArray:
    return np.clip(
        np.where(nearest < np.inf, nearest, 0) / typical_distance, 1, _MAX_EXTRAPOLATION_FACTOR
    )


def _normal_pdf(z: FloatArray) -> FloatArray:
    return np.exp(-z * z / 2) / math.sqrt(math.tau)
