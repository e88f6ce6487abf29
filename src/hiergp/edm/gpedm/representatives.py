"""A few states that stand for the many of a simulation, where a quantity is costly to compute."""

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray

_MOST_IN_ALL = 8000  # their variances then cost about a fifth of a second
_LEAST_IN_A_GROUP = 12  # enough to span a group's states at one step


def representatives(x: FloatArray, group: IntArray) -> tuple[IntArray, IntArray]:
    """Some rows of `x`, and for each row the place among them of the nearest one of its group.

    Each is the farthest from those before it (Gonzalez 1985), so outlying rows stand for
    themselves.
    """
    if len(x) <= _MOST_IN_ALL:
        return np.arange(len(x)), np.arange(len(x))
    order = np.argsort(group, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(group[order])) + 1)
    count = max(_MOST_IN_ALL // len(groups), _LEAST_IN_A_GROUP)
    nearest = np.arange(len(x))
    for rows in groups:
        if len(rows) > count:
            nearest[rows] = rows[_nearest_of_farthest(x[rows].T.copy(), count)]
    return np.unique(nearest, return_inverse=True)


def _nearest_of_farthest(x: FloatArray, count: int) -> IntArray:
    """For each column of `x`, the nearest of `count` that are picked farthest first."""
    nearest, distance = np.zeros(x.shape[1], dtype=np.intp), np.full(x.shape[1], np.inf)
    for _ in range(count):
        farthest = distance.argmax()
        own = np.square(x - x[:, farthest, None]).sum(axis=0)
        nearest[own < distance] = farthest
        distance = np.minimum(distance, own)
    return nearest
