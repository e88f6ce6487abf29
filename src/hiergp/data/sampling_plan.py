"""Visits that wander about a plan, such as every week, matched to the plan's steps.

A position is a time in units of the planned step. Rows are sorted by time within sorted groups.
"""

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray

_OFFSETS = np.arange(-5, 7) / 12


def steps_by_gaps(position: FloatArray, group: IntArray) -> tuple[FloatArray, FloatArray]:
    """Steps and deviations from them, where each visit is timed from the one before.

    Gaps are rounded one by one, so that times written with few decimals do not drift, and groups
    need not be visited on the same days.
    """
    first = np.diff(group, prepend=-1) != 0
    gaps = np.where(first, 0, np.diff(position, prepend=0))
    counted = np.cumsum(np.round(gaps))
    start = np.floor(position[first] + 0.49) - counted[first]
    return counted + start[np.cumsum(first) - 1], gaps - np.round(gaps)


def steps_by_calendar(position: FloatArray, group: IntArray) -> tuple[FloatArray, FloatArray]:
    """Steps and deviations from them, where each visit has a planned date of its own.

    The steps are the closest whole numbers that rise at every visit: step minus visit number never
    falls, which is an isotonic regression. Each group's plan has the offset that suits it best.
    """
    from scipy.optimize import isotonic_regression

    if not len(position):
        return position, position
    first = np.diff(group, prepend=-1) != 0
    series = np.cumsum(first) - 1
    visit = np.cumsum(first | (np.diff(position, prepend=0) > 0))
    apart = series * (np.ptp(position - visit) + 1)  # keeps the groups from being pooled
    smooth = isotonic_regression(position - visit + apart).x - apart
    errors = [
        np.bincount(series, (position - offset - visit - np.round(smooth - offset)) ** 2)
        + offset**2
        for offset in _OFFSETS
    ]
    offset = _OFFSETS[np.argmin(errors, axis=0)][series]
    step = visit + np.round(smooth - offset)
    return step, position - offset - step


def description_length(deviations: FloatArray, step_gaps: FloatArray, days: float) -> float:
    """The negative log likelihood of a plan for each visit: its deviation, and any steps missed."""
    sd = np.sqrt(np.mean((deviations * days) ** 2) + 0.01)
    counts = np.unique(step_gaps, return_counts=True)[1]
    shares = counts / counts.sum()
    return float(np.log(sd) - shares @ np.log(shares))
