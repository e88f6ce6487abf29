"""Visits that wander about a plan, such as every week, matched to the plan's steps.

A position is a time in units of the planned step. Rows are sorted by time within sorted groups.
"""

import math

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray

_OFFSETS = np.arange(-5, 7) / 12  # of a group's plan, in steps: finer than any visit keeps to
_ROUNDING_VARIANCE = 1 / 12  # of a time that is given in whole days
_IRREGULAR_SHAPE = 4  # gamma gaps whose sd is half their mean: too uneven to count as one step


def steps_by_gaps(position: FloatArray, group: IntArray) -> tuple[FloatArray, FloatArray]:
    """Steps and deviations from them, where each visit is timed from the one before.

    Gaps are rounded one by one, so that times written with few decimals do not drift, and groups
    need not be visited on the same days.
    """
    first = np.diff(group, prepend=-1) != 0
    gaps = np.where(first, 0, np.diff(position, prepend=0))
    counted = np.cumsum(np.round(gaps))
    # Just under a half, so that rounding error does not decide for a group that starts midway.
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


def planned_log_likelihood(deviations: FloatArray, step_gaps: FloatArray) -> float:
    """Of visits on a plan: normal deviations from it, in days, and the steps that each gap spans.

    Gaps of several steps get their own frequencies, since a survey may pause every winter.
    """
    variance = np.mean(deviations**2) + _ROUNDING_VARIANCE
    counts = np.unique(step_gaps, return_counts=True)[1]
    normal = -len(deviations) / 2 * np.log(2 * np.pi * np.e * variance)
    return float(normal + counts @ np.log(counts / counts.sum()))


def irregular_log_likelihood(gaps: FloatArray) -> float:
    """Of gaps, in days, that keep to no plan."""
    shape, rate = _IRREGULAR_SHAPE, _IRREGULAR_SHAPE / gaps.mean()
    density = shape * np.log(rate * gaps) - rate * gaps - np.log(gaps) - math.lgamma(shape)
    return float(density.sum())
