"""The views of a target: random sets of lags of its drivers, kept if they forecast it well."""

import math
from collections.abc import Sequence

import numpy as np

from hiergp.arrays import FloatArray, IntArray
from hiergp.compiled import compiled
from hiergp.data.lags import Lag
from hiergp.smap.crossmap import correlation
from hiergp.smap.mdr.history import MOST_STATES, History

_POOL_LAGS = 3
_LANES = 64
_ROW_BITS = (1 << MOST_STATES.bit_length()) - 1
_DISTANCE_BITS = 0x7FFFFFFF ^ _ROW_BITS
_INFINITY = 0x7F800000  # as the bits of a float32; NaN is above it


def best_views(
    history: History,
    target: str,
    drivers: Sequence[str],
    E: int,
    counts: tuple[int, int],
    rng: np.random.Generator,
) -> tuple[list[Lag], IntArray, FloatArray]:
    """The lags on offer, the best views as rows of positions among them, and each view's skill.

    `counts` is how many views to draw and to keep. Every view starts with the target's present.
    """
    present = Lag(target, 0)
    pool = [lag for name in drivers for lag in history.delays(name, range(_POOL_LAGS))]
    lags = [present, *(lag for lag in pool if lag != present)]
    lags += history.delays(target, range(_POOL_LAGS, _POOL_LAGS + E - len(lags)))
    values, future = history.values(lags), history.future(target)
    views = _draw(len(lags), E, counts[0] if len(lags) > E > 1 else 1, rng)
    distinct, copy_of = distinct_rows(views)
    ranking = np.argsort(-rough_skill(history, values, future, distinct)[copy_of], kind="stable")
    views = views[ranking[: counts[1]]]
    distinct, copy_of = distinct_rows(views)
    skill = np.array([history.skill(values[:, view], future)[1][0] for view in distinct])[copy_of]
    ranking = np.argsort(-skill, kind="stable")
    return lags, views[ranking], skill[ranking]


def distinct_rows(views: IntArray) -> tuple[IntArray, IntArray]:
    """The distinct views, and which of them each view is."""
    whole = np.ascontiguousarray(views).view(f"V{views.shape[1] * views.itemsize}").ravel()
    _, first, copy_of = np.unique(whole, return_index=True, return_inverse=True)
    return views[first], copy_of


def rough_skill(
    history: History, values: FloatArray, future: FloatArray, views: IntArray
) -> FloatArray:
    """Each view's Simplex r, from distances of about four digits: enough to rank thousands."""
    rows = ~np.isnan(future[:, 0])
    count, hidden = int(rows.sum()), history.hidden(rows)
    spread = float(np.nanstd(values[:, 0])) or 1.0
    tiles = np.full((values.shape[1], -(-count // _LANES) * _LANES), np.nan, dtype=np.float32)
    tiles[:, :count] = ((values[rows] - np.nanmean(values[:, 0])) / spread).T
    sums = np.zeros((6, len(views)))
    _score_views(tiles, future[rows, 0], views, hidden.start, hidden.stop, sums)
    return correlation(*sums)


def _draw(lags: int, E: int, count: int, rng: np.random.Generator) -> IntArray:
    """Rows of position 0 and E - 1 other distinct positions, in rising order."""
    views = np.zeros((count, 1), dtype=np.intp)
    for taken in range(1, E):
        pick = rng.integers(lags - taken, size=count)
        for earlier in views.T:
            pick += pick >= earlier
        views = np.sort(np.column_stack([views, pick]), axis=1)
    return views


@compiled
def _score_views(
    lags: FloatArray,
    y: FloatArray,
    views: IntArray,
    start: IntArray,
    stop: IntArray,
    sums: FloatArray,
) -> None:
    """Find the neighbours of _LANES states at a time, without a branch.

    A key is the bits of a squared distance with the row's number in place of the last ones. Keys
    sort as distances do, so a chain of minima and maxima keeps each state's nearest in order.
    """
    E = views.shape[1]
    work = np.empty((E + 2) * _LANES, dtype=np.int32)  # the new keys, then the nearest so far
    squares = work.view(np.float32)
    for view in range(len(views)):
        for first in range(0, len(y), _LANES):
            for i in range(_LANES, len(work)):
                work[i] = _INFINITY
            for s in range(len(y)):
                for i in range(_LANES):
                    squares[i] = 0
                for j in range(E):
                    lag = views[view, j]
                    x = lags[lag, s]
                    for i in range(_LANES):
                        step = lags[lag, np.uintp(first + i)] - x
                        squares[i] += step * step
                for i in range(_LANES):
                    work[i] = work[i] & _DISTANCE_BITS | s
                for i in range(max(start[s] - first, 0), min(stop[s] - first, _LANES)):
                    work[i] = _INFINITY
                for k in range(1, E + 2):
                    for i in range(_LANES):
                        place = np.uintp(k * _LANES + i)
                        new, old = work[i], work[place]
                        work[i], work[place] = max(new, old), min(new, old)
            for i in range(min(_LANES, len(y) - first)):
                total, estimate, nearest = 0.0, 0.0, 0.0
                for place in range(_LANES + i, len(work), _LANES):
                    if work[place] < _INFINITY:
                        row = work[place] & _ROW_BITS
                        work[place] &= _DISTANCE_BITS
                        distance = math.sqrt(squares[place])
                        nearest = nearest or max(distance, 1e-30)
                        weight = math.exp(-distance / nearest)
                        total, estimate = total + weight, estimate + weight * y[row]
                if total:
                    a, b = estimate / total, y[first + i]
                    for k, term in enumerate((1.0, a, b, a * a, b * b, a * b)):
                        sums[k, view] += term
