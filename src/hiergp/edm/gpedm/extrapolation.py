"""Constant extrapolation: the one policy of GP-EDM for leaving the range of the data.

1. Every term of the function levels off a margin past the ends of that range.
2. Further out only the persistence of the latest lag acts. It lies between 0 and 1, so a trend can
   go on but nothing explodes.
3. A prediction on the log scale has a ceiling, since the mean of a wide lognormal is set by
   impossibly large values.
"""

import math

import numpy as np

from hiergp._utils.arrays import FloatArray

_MARGIN = 0.3  # of the range of the data, on each side
_ABOVE_RECORD, _ABOVE_TYPICAL = math.log(3), math.log(10)


def with_margins(values: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Where the function levels off, below and above standardised values: (rows, ...)."""
    margin = _MARGIN * np.maximum(np.ptp(values, axis=0), 1.0)
    return values.min(axis=0) - margin, values.max(axis=0) + margin


def log_ceiling(record: FloatArray, typical: FloatArray) -> FloatArray:
    """The highest logarithm allowed, from those of the group's record and of a typical outcome."""
    return np.maximum(record + _ABOVE_RECORD, typical + _ABOVE_TYPICAL)
