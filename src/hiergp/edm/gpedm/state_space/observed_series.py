"""Readings on runs of consecutive steps, and their standardised form."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray
from hiergp.edm.gpedm.state_space.scale import Readings, Scale
from hiergp.edm.gpedm.state_space.transitions import JointObservations


class History(NamedTuple):
    """The readings of all responses, on runs of consecutive steps that are sorted by group."""

    readings: tuple[Readings, ...]
    age: IntArray
    """Steps since the start of the run."""
    group: IntArray
    drivers: FloatArray
    """(steps, inputs), standardised. NaN where one is missing, and 0 for the responses' lags."""

    def take(self, rows: IntArray) -> "History":
        """Some of the steps, in order. A new run starts wherever one was left out."""
        first = (np.diff(rows, prepend=-2) != 1) | (self.age[rows] == 0)
        readings = tuple(each.take(rows) for each in self.readings)
        return History(readings, ages(first), self.group[rows], self.drivers[rows])

    def standardised(self, scales: Sequence[Scale]) -> JointObservations:
        """A missing driver becomes a standard normal variable."""
        shape = len(self.age), len(scales)
        values, variance_or_offset, centre, centre_variance = np.zeros((4, *shape))
        for s, (scale, readings) in enumerate(zip(scales, self.readings, strict=True)):
            values[:, s], variance_or_offset[:, s] = scale.measurements(readings, self.group)
            if (new := scale.lacks_centre(self.group)).any():
                states = scale.rough_states(readings, self.group)
                centre[new, s], count = _running_mean(states[new], self.group[new])
                centre_variance[new, s] = 1 / (count + 1 / scale.level_variance)
        return JointObservations(
            values,
            variance_or_offset,
            np.array([scale.log_spread if scale.counting else 0.0 for scale in scales]),
            self.age,
            self.group,
            np.ascontiguousarray(np.nan_to_num(self.drivers)),
            np.ascontiguousarray(np.isnan(self.drivers), dtype=float),
            centre,
            centre_variance,
        )


def ages(first: BoolArray) -> IntArray:
    """How many rows each comes after the latest that is marked as `first`."""
    rows = np.arange(len(first))
    return rows - np.maximum.accumulate(np.where(first, rows, 0))


def _running_mean(values: FloatArray, group: IntArray) -> tuple[FloatArray, FloatArray]:
    """The mean and number of each group's earlier values."""
    start, seen = np.searchsorted(group, group), np.where(np.isnan(values), 0.0, 1.0)
    sums, counts = (np.cumsum(x) - x for x in (np.nan_to_num(values), seen))
    count = counts - counts[start]
    return (sums - sums[start]) / np.maximum(count, 1), count
