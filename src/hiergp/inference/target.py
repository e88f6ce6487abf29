"""All that the optimiser and the samplers know of a model."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.parallel import parallel_map

_MIN_BATCHES = 16  # enough to share among cores
_MAX_BATCH_SIZE = 256  # keeps the progress bar moving, and the arrays small
_DIFFERENCE_STEP = 1e-4  # on the unconstrained scale, well above a likelihood's rounding


@dataclass(frozen=True)
class Target:
    """A log density of an unconstrained vector u. It may raise `LinAlgError` where it is zero."""

    names: tuple[str, ...]
    value_and_gradient: Callable[[FloatArray], tuple[float, FloatArray]]
    constrain: Callable[[FloatArray], FloatArray]
    """From u to natural units, along the last axis of a stack of any shape."""
    values: Callable[[FloatArray], FloatArray] | None = None
    """The log density at each row, -inf where it is zero, if that costs less than gradients."""
    threads: bool = False
    """Whether a value spends its time in long calls that release the GIL."""
    groups: tuple[IntArray, ...] = ()
    """A partition of the parameters, such that only those of one group trade off in curved ways.

    A group may shift and scale those that follow it. By default all are one group.
    """

    def at(self, u: FloatArray) -> tuple[float, FloatArray]:
        """The value and gradient, with -inf for every kind of numerical failure."""
        try:
            with np.errstate(all="ignore"):
                value, gradient = self.value_and_gradient(u)
                if math.isfinite(value + gradient @ gradient):
                    return float(value), gradient
        except (np.linalg.LinAlgError, ArithmeticError):
            pass
        return -np.inf, np.zeros_like(u)

    def at_each(self, points: FloatArray) -> FloatArray:
        """The value at each row, on all cores."""
        count = min(len(points), max(_MIN_BATCHES, len(points) // _MAX_BATCH_SIZE))
        batches = np.array_split(points, count)
        return np.concatenate(
            parallel_map(self._at_batch, batches, "Sampling", threads=self.threads)
        )

    def _at_batch(self, points: FloatArray) -> FloatArray:
        if self.values is None:
            return np.array([self.at(u)[0] for u in points])
        with np.errstate(all="ignore"):
            values = self.values(points)
        return np.where(np.isfinite(values), values, -np.inf)


def by_differences(
    values: Callable[[FloatArray], FloatArray], u: FloatArray
) -> tuple[Any, FloatArray]:
    """A function of rows at u, and its derivatives along the first axis, by central differences."""
    steps = _DIFFERENCE_STEP * np.eye(len(u))
    found = values(np.vstack([u, u + steps, u - steps]))
    return found[0], np.subtract(*np.split(found[1:], 2)) / (2 * _DIFFERENCE_STEP)
