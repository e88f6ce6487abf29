"""Where a cohort's curves are observed or wanted."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray

NO_INDIVIDUAL = -1
"""The individual code that stands for an arm's own curve, with no individual departure."""
NO_GROUP = -1
"""Likewise, the code of a curve with no departure at some level."""

_CELLS = 1 << 19  # four megabytes for each work array


class CurveInputs(NamedTuple):
    """Arrays that broadcast together; `covariates` and `groups` have one more axis at the end.

    Observed visits are flat, and sorted by arm, individual and time. Inputs to predict at are
    (sets, times), and each set belongs to one individual.
    """

    time: FloatArray
    individual: IntArray
    arm: IntArray
    covariates: FloatArray
    groups: IntArray | None = None
    """The code of the group at each level, such as the cage. None stands for no group at any."""

    def take(self, index: Any) -> "CurveInputs":
        fields: Any = [None if field is None else field[index] for field in self]
        return CurveInputs(*fields)

    def flat(self) -> "CurveInputs":
        shape, size = self.time.shape, self.time.size

        def flattened(values: Any) -> Any:
            width = values.shape[-1]
            return np.broadcast_to(values, (*shape, width)).reshape(size, width)

        individual, arm = (np.broadcast_to(c, shape).ravel() for c in (self.individual, self.arm))
        groups = None if self.groups is None else flattened(self.groups)
        return CurveInputs(self.time.ravel(), individual, arm, flattened(self.covariates), groups)

    def joined(self, other: "CurveInputs") -> "CurveInputs":
        pairs: Any = zip(self, other, strict=True)
        fields: Any = [None if both[0] is None else np.concatenate(both) for both in pairs]
        return CurveInputs(*fields)

    def group(self, level: int) -> IntArray:
        return np.full_like(self.arm, NO_GROUP) if self.groups is None else self.groups[..., level]

    def typical(self) -> "CurveInputs":
        """For the curves of the arms, with no departure of a group or an individual."""
        return self._replace(individual=np.full_like(self.individual, NO_INDIVIDUAL), groups=None)

    def sets(self, rows: IntArray) -> "CurveInputs":
        """Flat inputs arranged as `rows`, each line of which lies within one individual."""
        return self.take(rows[:, :1])._replace(time=self.time[rows])


def runs(codes: IntArray) -> tuple[IntArray, IntArray]:
    """Where each run of equal codes starts, and its length."""
    starts = np.flatnonzero(np.diff(codes, prepend=codes[:1] - 1))
    return starts, np.diff(starts, append=len(codes))


def padded(starts: IntArray, counts: IntArray) -> tuple[IntArray, BoolArray]:
    """The rows of each run as a rectangle, filled up with its first row, and which are real."""
    steps = np.arange(counts.max(initial=0))
    real = steps < counts[:, None]
    return starts[:, None] + steps * real, real


def in_batches(sizes: IntArray, work_size: Callable[[Any], Any]) -> Iterator[IntArray]:
    """Positions of like `sizes`, few enough that `cells(size)` for each takes a few megabytes."""
    order = np.argsort(sizes, kind="stable")
    classes = np.floor(np.log(np.maximum(sizes[order], 3)) / np.log(1.3)).astype(int)
    for start, count in zip(*runs(classes), strict=True):
        step = max(1, int(_CELLS // work_size(sizes[order[start + count - 1]])))
        for first in range(start, start + count, step):
            yield order[first : min(first + step, start + count)]
