"""Centring and scaling, and the linear prior: each pooled or by group."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray
from hiergp._utils.records import Record
from hiergp.edm.baselines import group_means
from hiergp.edm.gpedm.features import of_group


@dataclass(frozen=True, eq=False)
class Scaling(Record, tag="scaling"):
    """A mean and an sd (ddof 1) for each column: one row for each group code, or one for all."""

    centres: FloatArray
    spreads: FloatArray

    @classmethod
    def of(cls, values: FloatArray, group: IntArray, how: str, kinds: Sequence[str]) -> "Scaling":
        """From every value of a column that is not missing, whether its row is complete or not.

        `kinds` marks columns that stay as they are ('season') or are always pooled ('trait').
        """
        centres, spreads, _ = column_moments(values, group if how == "local" else 0 * group)
        pooled = np.isin(kinds, ["trait"])
        centres[:, pooled], spreads[:, pooled] = centres[-1, pooled], spreads[-1, pooled]
        # A group too short to have a spread borrows the pooled one.
        spreads = np.where(spreads > 0, spreads, np.where(spreads[-1] > 0, spreads[-1], 1))
        raw = np.isin(kinds, ["season"]) | (how == "none")
        centres[:, raw], spreads[:, raw] = 0, 1
        rows = slice(None) if how == "local" else slice(-1, None)
        return cls(centres[rows], spreads[rows])

    def centre(self, group: IntArray) -> FloatArray:
        return of_group(self.centres, group)

    def spread(self, group: IntArray) -> FloatArray:
        return of_group(self.spreads, group)


@dataclass(frozen=True, eq=False)
class Line(Record, tag="line"):
    """The least-squares line of the response on the first predictor, by group code or for all."""

    pivots: FloatArray
    """The mean predictor and response."""
    slopes: FloatArray

    @classmethod
    def of(cls, x: FloatArray, y: FloatArray, group: IntArray, how: str) -> "Line":
        both = ~np.isnan(x + y)
        pairs, group = np.column_stack([x, y])[both], (group if how == "local" else 0 * group)[both]
        pivots = group_means(pairs, group)
        centred = pairs - pivots[group]
        variance, covariance = group_means(centred * centred[:, :1], group).T
        slopes = np.divide(covariance, variance, out=np.zeros_like(variance), where=variance > 0)
        rows = slice(None) if how == "local" else slice(-1, None)
        return cls(pivots[rows], slopes[rows])

    def at(self, x: FloatArray, group: IntArray) -> FloatArray:
        pivot = of_group(self.pivots, group)
        return pivot[:, 1] + of_group(self.slopes, group) * (x - pivot[:, 0])

    def basis(self, x: FloatArray, group: IntArray) -> FloatArray:
        """The effect of each line's slope on the value and on the slope: (2, n, lines)."""
        own = of_group(np.eye(len(self.slopes)), group)
        return np.array([own * (x - of_group(self.pivots, group)[:, 0])[:, None], own])


def column_moments(values: FloatArray, group: IntArray) -> tuple[FloatArray, FloatArray, BoolArray]:
    """Means and sds for each group code, then pooled; and where several values are all equal."""
    known = ~np.isnan(values)
    centres = group_means(values, group)
    counts = np.array([np.bincount(group, column, len(centres)) for column in known.T]).T
    squares = group_means((values - centres[group]) ** 2, group)
    counts[-1], squares[-1] = known.sum(axis=0), np.nanmean((values - centres[-1]) ** 2, axis=0)
    spreads = np.sqrt(squares * counts / np.maximum(counts - 1, 1))
    flat = spreads <= 1e-12 * np.abs(centres)
    return centres, np.where(flat | (counts < 2), 0, spreads), flat & (counts > 2)
