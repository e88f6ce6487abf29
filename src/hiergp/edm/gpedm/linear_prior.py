"""The line from which GP-EDM models departures, under `linear_prior`."""

from dataclasses import dataclass

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.records import Record
from hiergp.edm.scaling import group_means, of_group


@dataclass(frozen=True, eq=False)
class LinearPrior(Record, tag="line"):
    """The least-squares line of the response on the first predictor, by group code or for all."""

    centres: FloatArray
    """The mean predictor and response."""
    slopes: FloatArray

    @classmethod
    def of(cls, x: FloatArray, y: FloatArray, group: IntArray, how: str) -> "LinearPrior":
        both = ~np.isnan(x + y)
        pairs, group = np.column_stack([x, y])[both], (group if how == "local" else 0 * group)[both]
        centres = group_means(pairs, group)
        centred = pairs - centres[group]
        variance, covariance = group_means(centred * centred[:, :1], group).T
        slopes = np.divide(covariance, variance, out=np.zeros_like(variance), where=variance > 0)
        rows = slice(None) if how == "local" else slice(-1, None)
        return cls(centres[rows], slopes[rows])

    def at(self, x: FloatArray, group: IntArray) -> FloatArray:
        centre = of_group(self.centres, group)
        return centre[:, 1] + of_group(self.slopes, group) * (x - centre[:, 0])

    def basis(self, x: FloatArray, group: IntArray) -> FloatArray:
        """The effect of each line's slope on the value and on the slope: (2, n, lines)."""
        own = of_group(np.eye(len(self.slopes)), group)
        return np.array([own * (x - of_group(self.centres, group)[:, 0])[:, None], own])
