"""Prediction intervals, sized by the errors that a method makes on held-out training rows.

The spread of the neighbours' responses, which is the usual variance of these methods, leaves out
the error of the estimate itself. Here it only says where errors are larger or smaller.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

from hiergp._utils.arrays import FloatArray
from hiergp._utils.records import Record
from hiergp.predictive import Predictive

_LEVEL = 0.95
_LOCAL_SHARES = np.array([0, 0.3, 0.6, 0.8, 0.9, 0.97])
_ROWS_FOR_A_QUANTILE = 40
_MOST_WIDENING = 3  # unbounded, a simulated path that strays would be thrown ever further


@dataclass(frozen=True)
class ErrorVariance(Record, tag="error_variance"):
    """The variance of a prediction's error: `constant` + `slope` × the local variance.

    It is larger for a state whose nearest row is beyond `reach`, where nearly all training states
    had one.
    """

    constant: float
    slope: float
    reach: float

    @classmethod
    def of(cls, errors: FloatArray, local: FloatArray, nearest: FloatArray) -> "ErrorVariance":
        """The likeliest blend, then scaled so that 95% intervals hold 95% of new errors."""
        count, to_tail = len(errors), (1 + _LEVEL) / 2
        near = np.sort(nearest[np.isfinite(nearest)])
        reach = float(near[len(near) * 9 // 10] or np.inf) if near.size else math.inf
        errors = errors / _widening(nearest, reach)
        if count < _ROWS_FOR_A_QUANTILE:
            by_t = np.sqrt(np.mean(errors**2)) * stdtrit(count, to_tail)
            return cls(float(max(by_t, np.abs(errors).max()) / ndtri(to_tail)) ** 2, 0.0, reach)
        usual = float(local.mean()) or 1.0
        shapes = 1 + _LOCAL_SHARES[:, None] * (local / usual - 1)
        ratios = errors**2 / shapes
        best = np.argmin(np.log(ratios.mean(axis=1) + 1e-300) + np.log(shapes).mean(axis=1))
        place = math.ceil(_LEVEL * (count + 1)) - 1
        size = np.partition(ratios[best], place)[place] / ndtri(to_tail) ** 2
        share = _LOCAL_SHARES[best]
        return cls(float(size * (1 - share)), float(size * share / usual), reach)

    def sd(self, local: FloatArray, nearest: FloatArray) -> FloatArray:
        return np.sqrt(self.constant + self.slope * local) * _widening(nearest, self.reach)


@dataclass(frozen=True, eq=False)
class Estimate(Predictive):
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
        return quantiles

    def crps(self, observed: FloatArray, limit: Any = -np.inf) -> FloatArray:
        """In closed form: that of the normal, less the part of it that lies below the floor."""
        if len(self.loc) > 1 or self.transform.power != 1 or np.any(limit > self.floor):
            return super().crps(observed, limit)
        loc, scale = self.loc[0], self.scale[0] + 1e-12 * np.abs(observed - self.loc[0]) + 1e-100
        z, low = (observed - loc) / scale, np.minimum(self.floor - loc, 0) / scale
        score = z * (2 * ndtr(z) - 1) + 2 * _density(z) - 1 / math.sqrt(math.pi)
        cut = np.flatnonzero((low > -3) & (z >= low))
        low, below = low[cut], ndtr(low[cut])
        score[cut] += ndtr(math.sqrt(2) * low) / math.sqrt(math.pi)
        score[cut] -= below * (low * below + 2 * _density(low))
        return scale * score

    def draw(self, rng: np.random.Generator) -> FloatArray:
        return np.maximum(super().draw(rng), self.floor)


def _widening(nearest: FloatArray, reach: float) -> FloatArray:
    return np.clip(np.where(nearest < np.inf, nearest, 0) / reach, 1, _MOST_WIDENING)


def _density(z: FloatArray) -> FloatArray:
    return np.exp(-z * z / 2) / math.sqrt(math.tau)
