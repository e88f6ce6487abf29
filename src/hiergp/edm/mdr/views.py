"""The views of a target: random sets of lags of its drivers, kept if they forecast it well."""

import math
from collections.abc import Sequence

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.jit import compiled
from hiergp.data.lags import Lag
from hiergp.edm._native.cross_map import correlation
from hiergp.edm._native.simd import aligned, bits, load, store, where
from hiergp.edm.mdr.history import MOST_STATES, History

_POOL_LAGS = 3
_LANES = 64
_ROW_BITS = (1 << MOST_STATES.bit_length()) - 1
_DISTANCE_BITS = 0x7FFFFFFF ^ _ROW_BITS
_INFINITY = 0x7F800000  # as the bits of a float32; NaN is above it
# exp(-x) is worked out as exp(-x / 32)³², whose series is short enough to vectorise.
_SERIES = tuple(np.float32(1 / math.factorial(power)) for power in range(1, 5))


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
    centre, spread = np.nanmean(values[:, 0]), float(np.nanstd(values[:, 0])) or 1.0
    y = ((future[rows, 0] - centre) / spread).astype(np.float32)
    tiles = np.full((values.shape[1], -(-count // _LANES) * _LANES), np.nan, dtype=np.float32)
    tiles[:, :count] = ((values[rows] - centre) / spread).T
    sums = np.zeros((len(views), 6))
    _score_views(tiles, y, views, hidden.start, hidden.stop, sums)
    return correlation(*sums.T)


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
    tile = aligned(E * _LANES, np.float32)
    keys = aligned((E + 1) * _LANES, np.float32).view(np.int32)
    numbers = np.arange(_LANES, dtype=np.int32)
    for view in range(len(views)):
        for first in range(0, len(y), _LANES):
            states = load(numbers, 0, _LANES) + first
            for j in range(E):
                store(tile, j * _LANES, load(lags, views[view, j] * lags.shape[1] + first, _LANES))
            for i in range(len(keys)):
                keys[i] = _INFINITY
            for s in range(0, len(y), 2):  # two rows share each load and store
                x = load(tile, 0, _LANES)
                u, v = x - lags[0, s], x - lags[0, s + 1]
                u, v = u * u, v * v
                for j in range(1, E):
                    x, lag = load(tile, j * _LANES, _LANES), np.uintp(views[view, j])
                    to_u, to_v = x - lags[lag, np.uintp(s)], x - lags[lag, np.uintp(s + 1)]
                    u, v = u + to_u * to_u, v + to_v * to_v
                one, two = bits(u) & _DISTANCE_BITS | s, bits(v) & _DISTANCE_BITS | s + 1
                t = min(s + 1, len(y) - 1)
                if start[s] < first + _LANES and stop[t] > first:
                    one = where((start[s] <= states) & (states < stop[s]), _INFINITY, one)
                    two = where((start[t] <= states) & (states < stop[t]), _INFINITY, two)
                for k in range(E + 1):
                    kept = load(keys, k * _LANES, _LANES)
                    kept, one = min(one, kept), max(one, kept)
                    kept, two = min(two, kept), max(two, kept)
                    store(keys, k * _LANES, kept)
            _add_estimates(keys, y, first, sums[view])


@compiled
def _add_estimates(keys: IntArray, y: FloatArray, first: int, sums: FloatArray) -> None:
    """From the keys of the nearest rows, add to the sums that `correlation` takes."""
    squares, work = keys.view(np.float32), np.zeros((4, _LANES), dtype=np.float32)
    one, half, sixth, last = _SERIES
    for i in range(_LANES):
        work[0, i] = 1 / (32 * math.sqrt(max(squares[i], 1e-20)))
    for k in range(len(keys) // _LANES):
        for i in range(_LANES):
            place = np.uintp(k * _LANES + i)
            x = min(math.sqrt(squares[place]) * work[0, i], one)
            weight = one - x * (one - x * (half - x * (sixth - x * last)))
            for _ in range(5):
                weight *= weight
            work[3, i] = weight if keys[place] < _INFINITY else np.float32(0)
        for i in range(_LANES):  # apart, as looking up rows would keep the loop above scalar
            work[1, i] += work[3, i]
            work[2, i] += work[3, i] * y[np.uint32(keys[np.uintp(k * _LANES + i)] & _ROW_BITS)]
    for i in range(min(_LANES, len(y) - first)):
        if work[1, i] > 0:
            a, b = np.float64(work[2, i] / work[1, i]), np.float64(y[first + i])
            for k, term in enumerate((1.0, a, b, a * a, b * b, a * b)):
                sums[k] += term
