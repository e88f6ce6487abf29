"""Distributions of true values and of readings, in the user's units."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import ndtri

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.jit import compiled
from hiergp._utils.normal_mixtures import clipped_exponential_moments, probability_and_density
from hiergp.edm.gpedm.state_space.scale import Scale
from hiergp.predictive import Predictive

# A rank-1 lattice in three dimensions: for the component, its normal, and the Poisson count.
_LATTICE = (np.outer([1, 440, 715], np.arange(1021)) % 1021 + 0.5) / 1021
_LATTICE_NORMALS = ndtri(_LATTICE)


def true_values(
    scale: Scale,
    group: IntArray,
    mean: FloatArray,
    variance: FloatArray,
    weights: FloatArray,
    seen: FloatArray | float = -np.inf,
) -> Predictive:
    """From a mixture of normal states, (components, rows), with a weight for each component."""
    loc, sd = scale.unscaled(mean, group), scale.unscaled_change(np.sqrt(variance), group)
    if scale.transform.power != 0:
        return LargeMixture(loc, sd, scale.transform, weights[:, None])
    ceiling = scale.ceiling(weights @ loc, group, seen)
    return CensoredLognormal(loc, sd, scale.transform, weights[:, None], ceiling=ceiling)


def readings(
    true: Predictive, scale: Scale, effort: FloatArray | None, *, sampled: bool
) -> Predictive:
    """What would be read at that effort: the expected count, or with `sampled` the count."""
    if scale.counting is None or not isinstance(true, CensoredLognormal):
        return true
    increment = np.broadcast_to(scale.counting.increment(effort), len(true))
    shift = np.log(scale.counting.exposure(effort) * increment)
    expected = replace(true, loc=true.loc + shift, ceiling=true.ceiling + shift)
    return PoissonLognormal(**vars(expected), increment=increment) if sampled else expected


def values_at(
    predictive: Predictive, transformed: FloatArray, rng: np.random.Generator
) -> FloatArray:
    """The values for draws on the transformed scale, whose last axis is the rows."""
    if isinstance(predictive, CensoredLognormal):
        transformed = np.minimum(transformed, predictive.ceiling)
    values = predictive.transform.inverse(transformed)
    if isinstance(predictive, PoissonLognormal):
        return rng.poisson(np.minimum(values / predictive.increment, 1e18)) * predictive.increment
    return values


class LargeMixture(Predictive):
    """A mixture with up to thousands of components, over which a compiled loop sums."""

    def _probability_and_density(
        self, rows: IntArray, at: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        weights = (
            np.full((len(self.loc), 1), self._weights) if self.weights is None else self.weights
        )
        loc, scale, weights = map(np.ascontiguousarray, (self.loc.T, self.scale.T, weights.T))
        return probability_and_density(loc, scale, weights, rows, at)


@dataclass(frozen=True, eq=False, kw_only=True)
class CensoredLognormal(LargeMixture):
    """A mixture whose logarithm is at most `ceiling`."""

    ceiling: FloatArray

    def take(self, rows: Any) -> Self:
        return replace(self, **vars(super().take(rows)) | {"ceiling": self.ceiling[rows]})

    def moments(self) -> tuple[FloatArray, FloatArray]:
        transform = self.transform
        lowest = math.log(transform.shift) if transform.floored and transform.shift else -np.inf
        loc, sd, ceiling = map(np.ascontiguousarray, (self.loc, self.scale, self.ceiling))
        first, second = map(self._average, clipped_exponential_moments(loc, sd, lowest, ceiling))
        unit = np.exp(np.minimum(self.ceiling, 300))
        return unit * first - transform.shift, unit**2 * np.maximum(second - first**2, 0)

    def quantiles(self, levels: Sequence[float] | FloatArray) -> FloatArray:
        return np.minimum(super().quantiles(levels), self.transform.inverse(self.ceiling))

    def probability_below(self, y: Any) -> FloatArray:
        return np.where(y >= self.transform.inverse(self.ceiling), 1, super().probability_below(y))

    def draw(self, rng: np.random.Generator) -> FloatArray:
        logs = Predictive(self.loc, self.scale, weights=self.weights).draw(rng)
        return values_at(self, logs, rng)


@dataclass(frozen=True, eq=False, kw_only=True)
class PoissonLognormal(CensoredLognormal):
    """`increment` times a Poisson count, whose expected reading is the censored lognormal."""

    increment: FloatArray

    def take(self, rows: Any) -> Self:
        return replace(super().take(rows), increment=self.increment[rows])

    def moments(self) -> tuple[FloatArray, FloatArray]:
        mean, variance = super().moments()
        return mean, variance + mean * self.increment

    def quantiles(self, levels: Sequence[float] | FloatArray) -> FloatArray:
        return np.quantile(self._sample(), levels, axis=0, method="inverted_cdf")

    def probability_below(self, y: Any) -> FloatArray:
        return np.mean(self._sample() <= y + 1e-9 * self.increment, axis=0)

    def _sample(self) -> FloatArray:
        """A quasi-random sample, the same for every row: (points, rows)."""
        assert self.weights is not None
        component = np.searchsorted(np.cumsum(self.weights)[:-1], _LATTICE[0])
        logs = self.loc[component] + self.scale[component] * _LATTICE_NORMALS[1, :, None]
        rate = np.exp(np.minimum(logs, self.ceiling)) / self.increment
        return _poisson_quantiles(rate, _LATTICE[2], _LATTICE_NORMALS[2]) * self.increment


@compiled
def _poisson_quantiles(rate: FloatArray, levels: FloatArray, normals: FloatArray) -> FloatArray:
    """Row i at `levels[i]`: by summing small counts, and else by Cornish and Fisher's expansion."""
    counts = np.empty(rate.shape)
    for i in range(len(levels)):
        for j in range(rate.shape[1]):
            mean, z = rate[i, j], normals[i]
            if mean > 30:
                counts[i, j] = np.floor(mean + z * math.sqrt(mean) + (z * z - 1) / 6 + 0.5)
                continue
            count, mass = 0.0, math.exp(-mean)
            total = mass
            while total < levels[i]:
                count += 1
                mass *= mean / count
                total += mass
            counts[i, j] = count
    return counts
