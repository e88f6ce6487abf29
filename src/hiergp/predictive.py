"""Predictive distributions, and their summaries in the user's units."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

import numpy as np
from scipy.special import ndtr, ndtri

from hiergp._utils.arrays import FloatArray, IntArray, chunks
from hiergp.data.table import RESULT_COLUMNS
from hiergp.data.transforms import Transform
from hiergp.errors import require_between

CRPS_LEVELS = (np.arange(40) + 0.5) / 40
OVERFLOW_CAP = 1e60
"""No measurement is this large: only a cap against overflow gives such a value."""


@dataclass(frozen=True, eq=False)
class Predictive:
    """For each of n rows, a mixture of C normals on a transformed scale.

    `loc` and `scale` are (C, n): one component for a mode, one for each draw of a posterior.
    `weights` is (C, 1) or (C, n) and sums to 1 down each column; None means equal weights. A row
    that has no prediction holds NaN.
    """

    loc: FloatArray
    scale: FloatArray
    transform: Transform = field(default_factory=Transform)
    weights: FloatArray | None = None

    @classmethod
    def normal(
        cls, loc: FloatArray, scale: FloatArray, transform: Transform | None = None
    ) -> "Predictive":
        return cls(loc[None], scale[None], transform or Transform())

    def __len__(self) -> int:
        return self.loc.shape[1]

    def take(self, rows: Any) -> "Predictive":
        weights = self.weights
        if weights is not None and weights.shape[1] > 1:
            weights = weights[:, rows]
        return replace(self, loc=self.loc[:, rows], scale=self.scale[:, rows], weights=weights)

    def summary(self, level: float = 0.95) -> dict[str, FloatArray]:
        """The columns of a result table."""
        levels = central_levels(level)
        parts = []
        for rows in chunks(len(self), 20 * len(self.loc)):
            part = self.take(rows)
            lower, median, upper = part.quantiles(levels)
            mean, variance = part.moments()
            parts.append([mean, median, np.sqrt(variance), lower, upper])
        return overflow_to_inf(
            dict(zip(RESULT_COLUMNS, np.concatenate(parts, axis=1), strict=True))
        )

    def moments(self) -> tuple[FloatArray, FloatArray]:
        """The mean and variance in the user's units."""
        means, variances = self.transform.moments(self.loc, self.scale)
        mean = self._average(means)
        return mean, self._average(variances + (means - mean) ** 2)

    def quantiles(self, levels: Sequence[float] | FloatArray) -> FloatArray:
        """(levels, n), in the user's units."""
        return self.transform.inverse(np.array([self._latent_quantile(p) for p in levels]))

    def probability_below(self, y: Any) -> FloatArray:
        """P(Y ≤ y) for each row."""
        outside = self.transform.outside(np.asarray(y)) | (self.transform.floored & (y < 0))
        z = np.where(outside, -np.inf, self.transform.forward(np.where(outside, 1.0, y)))
        return self._average(ndtr((z - self.loc) / np.maximum(self.scale, 1e-150)))

    def crps(self, observed: FloatArray, limit: Any = -np.inf) -> FloatArray:
        """The continuous ranked probability score in the user's units, from 40 quantiles.

        A `limit` is the lowest value that can be read.
        """
        return crps_of_quantiles(np.maximum(self.quantiles(CRPS_LEVELS), limit), observed)

    def draw(self, rng: np.random.Generator) -> FloatArray:
        """One independent value for each row, in the user's units."""
        cumulative = np.cumsum(np.broadcast_to(self._weights, self.loc.shape), axis=0)
        chosen = (cumulative[:-1] < rng.random(len(self))).sum(axis=0), np.arange(len(self))
        return self.transform.inverse(rng.normal(self.loc[chosen], self.scale[chosen]))

    @property
    def _weights(self) -> Any:
        return 1 / len(self.loc) if self.weights is None else self.weights

    def _average(self, values: FloatArray) -> FloatArray:
        return (values * self._weights).sum(axis=0)

    def _probability_and_density(
        self, rows: IntArray, at: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Of those rows, on the transformed scale."""
        part = self.take(rows)
        scale = np.maximum(part.scale, 1e-150)
        standard = np.clip((at - part.loc) / scale, -37, 37)
        density = part._average(np.exp(-(standard**2) / 2) / scale) / np.sqrt(2 * np.pi)
        return part._average(ndtr(standard)), density

    def _latent_quantile(self, level: float | FloatArray) -> FloatArray:
        """Newton's method on the probit of the mixture's distribution, inside a bracket."""
        target = np.broadcast_to(ndtri(level), len(self))
        each = self.loc + target * self.scale
        if len(each) == 1:
            return each[0]
        low, high, z = each.min(axis=0), each.max(axis=0), self._average(each)
        tolerance = 1e-5 * self._average(self.scale) + 1e-12 * (high - low)
        active = np.flatnonzero(high > low)
        for _ in range(60):
            if not active.size:
                break
            current, wanted = z[active], target[active]
            probability, density = self._probability_and_density(active, current)
            probit = ndtri(np.clip(probability, 1e-15, 1 - 1e-15))
            rate = density * np.sqrt(2 * np.pi) * np.exp(probit**2 / 2)
            low[active] = np.where(probit < wanted, current, low[active])
            high[active] = np.where(probit < wanted, high[active], current)
            proposal = current + (wanted - probit) / np.maximum(rate, 1e-150)
            inside = (proposal >= low[active]) & (proposal <= high[active])
            z[active] = np.where(inside, proposal, (low[active] + high[active]) / 2)
            active = active[np.abs(z[active] - current) > tolerance[active]]
        return z


@dataclass(frozen=True, eq=False, kw_only=True)
class PointMassMixture(Predictive):
    """Each row is exactly its `value` with probability `chance`, and otherwise from the mixture."""

    value: FloatArray
    chance: FloatArray

    def take(self, rows: Any) -> "PointMassMixture":
        return replace(
            cast(PointMassMixture, super().take(rows)),
            value=self.value[rows],
            chance=self.chance[rows],
        )

    def moments(self) -> tuple[FloatArray, FloatArray]:
        mean, variance = super().moments()
        shift, rest = self.value - mean, 1 - self.chance
        return mean + self.chance * shift, rest * (variance + self.chance * shift**2)

    def quantiles(self, levels: Sequence[float] | FloatArray) -> FloatArray:
        rest, wanted = 1 - self.chance, np.array(levels)[:, None]
        before = rest * super().probability_below(self.value)
        inner = np.where(wanted < before, wanted, wanted - self.chance) / rest
        at_mass = (wanted >= before) & (wanted < before + self.chance)
        return np.where(at_mass, self.value, super().quantiles(np.where(at_mass, 0.5, inner)))

    def probability_below(self, y: Any) -> FloatArray:
        return (1 - self.chance) * super().probability_below(y) + self.chance * (y >= self.value)

    def draw(self, rng: np.random.Generator) -> FloatArray:
        return np.where(rng.random(len(self)) < self.chance, self.value, super().draw(rng))


def summarise_draws(draws: FloatArray, level: float = 0.95) -> dict[str, FloatArray]:
    """The columns of a result table from equally weighted draws along the first axis."""
    lower, median, upper = np.quantile(draws, central_levels(level), axis=0)
    columns = draws.mean(axis=0), median, draws.std(axis=0), lower, upper
    return dict(zip(RESULT_COLUMNS, columns, strict=True))


def overflow_to_inf(columns: dict[str, FloatArray]) -> dict[str, FloatArray]:
    """With inf for what has overflowed."""
    return {
        name: np.where(values > OVERFLOW_CAP, np.inf, values) for name, values in columns.items()
    }


def crps_of_quantiles(quantiles: FloatArray, observed: FloatArray) -> FloatArray:
    """CRPS as twice the mean pinball loss, from K quantiles at the levels (k + ½) / K."""
    levels = (np.arange(len(quantiles))[:, None] + 0.5) / len(quantiles)
    error = observed - quantiles
    return 2 * np.mean(error * (levels - (error < 0)), axis=0)


def central_levels(level: float) -> list[float]:
    require_between("level", level, 0, 1)
    return [(1 - level) / 2, 0.5, (1 + level) / 2]
