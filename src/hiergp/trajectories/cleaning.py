"""What a table's readings show before any model: rows entered twice, and heaping at a limit."""

import numpy as np
import pandas as pd

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray

_LEAST_HEAP = 4  # rows, and also times the usual count of the nearby values
_NEARBY_VALUES = 5  # enough to tell how often a rounded value usually comes up


def copied_rows(individual: IntArray, time: FloatArray, y: FloatArray) -> BoolArray:
    """The rows that repeat an earlier one in individual, time and reading.

    Where visits have replicates and readings are rounded, some replicates agree by chance. So if
    most replicates differ and equal readings are common, none is a copy.
    """
    rows = pd.DataFrame({"individual": individual, "time": time, "y": y})
    replicates = rows.duplicated(["individual", "time"]).to_numpy()
    if not replicates.any():
        return replicates
    copies = rows.duplicated().to_numpy()
    rounded = len(np.unique(y)) < 0.9 * (~copies).sum()
    return copies & ~(rounded and 2 * copies.sum() < replicates.sum())


def floor_of(individual: IntArray, time: FloatArray, y: FloatArray) -> float:
    """The lowest reading if it is far more common than the next few, and otherwise -inf.

    First visits do not count, since a baseline may be set. Zero is a size, and no limit.
    """
    values, counts = np.unique(y, return_counts=True)
    if len(values) <= _NEARBY_VALUES or values[0] == 0 or counts[0] < _LEAST_HEAP:
        return -np.inf
    first = pd.Series(time).groupby(individual).transform("min").to_numpy()
    heaped = individual[(y == values[0]) & (time > first)]
    usual = max(counts[1 : 1 + _NEARBY_VALUES].mean(), counts[1] / 2)
    unmistakable = len(heaped) >= _LEAST_HEAP * usual and np.ptp(heaped) > 0
    return float(values[0]) if unmistakable else -np.inf
