"""The views of a target: random sets of lags of its drivers, kept if they forecast it well."""

import math
from collections.abc import Sequence

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.jit import compiled
from hiergp.data.lags import Lag
from hiergp.edm._native.cross_map import correlation
from hiergp.edm._native.simd import aligned_empty, as_bits, load, store, where
from hiergp.edm.mdr.simplex_skill import MOST_STATES, SimplexScorer

_POOL_LAGS = 3  # of each driver, as in Chang et al. (2021)
_WIDTH = 64  # states in a SIMD vector
_ROW_BITS = (1 << MOST_STATES.bit_length()) - 1
_DISTANCE_BITS = 0x7FFFFFFF ^ _ROW_BITS
_INFINITY = 0x7F800000  # as the bits of a float32; NaN is above it
# exp(-x) is worked out as exp(-x / 32)³², whose series is short enough to vectorise.
_TAYLOR_COEFFICIENTS = tuple(np.float32(1 / math.factorial(power)) for power in range(1, 5))


def best_views(
    scorer: SimplexScorer,
    target: str,
    drivers: Sequence[str],
    E: int,
    counts: tuple[int, int],
    rng: np.random.Generator,
) -> tuple[list[Lag], IntArray, FloatArray]:
    """The candidate lags, the best views as rows of positions among them, and each view's skill.

    `counts` is how many views to draw and to keep. Every view starts with the target's present.
    """
    present = Lag(target, 0)
    pool = [lag for name in drivers for lag in scorer.delays(name, range(_POOL_LAGS))]
    lags = [present, *(lag for lag in pool if lag != present)]
    lags += scorer.delays(target, range(_POOL_LAGS, _POOL_LAGS + E - len(lags)))
    values, future = scorer.values(lags), scorer.future(target)
    views = _draw_views(len(lags), E, counts[0] if len(lags) > E > 1 else 1, rng)
    distinct, inverse = distinct_rows(views)
    ranking = np.argsort(
        -approximate_skill(scorer, values, future, distinct)[inverse], kind="stable"
    )
    views = views[ranking[: counts[1]]]
    distinct, inverse = distinct_rows(views)
    skill = np.array([scorer.skill(values[:, view], future)[1][0] for view in distinct])[inverse]
    ranking = np.argsort(-skill, kind="stable")
    return lags, views[ranking], skill[ranking]


def distinct_rows(views: IntArray) -> tuple[IntArray, IntArray]:
    """The distinct views, and which of them each view is."""
    whole = np.ascontiguousarray(views).view(f"V{views.shape[1] * views.itemsize}").ravel()
    _, first, inverse = np.unique(whole, return_index=True, return_inverse=True)
    return views[first], inverse


def approximate_skill(
    scorer: SimplexScorer, values: FloatArray, future: FloatArray, views: IntArray
) -> FloatArray:
    """Each view's Simplex r, from distances of about four digits: enough to rank thousands."""
    rows = ~np.isnan(future[:, 0])
    count, exclusion = int(rows.sum()), scorer.exclusion(rows)
    centre, scale = np.nanmean(values[:, 0]), float(np.nanstd(values[:, 0])) or 1.0
    y = ((future[rows, 0] - centre) / scale).astype(np.float32)
    padded = np.full((values.shape[1], -(-count // _WIDTH) * _WIDTH), np.nan, dtype=np.float32)
    padded[:, :count] = ((values[rows] - centre) / scale).T
    sums = np.zeros((len(views), 6))
    _score_views(padded, y, views, exclusion.start, exclusion.stop, sums)
    return correlation(*sums.T)


def _draw_views(lags: int, E: int, count: int, rng: np.random.Generator) -> IntArray:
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
    """Find the neighbours of a SIMD vector of states at a time, without a branch.

    A key is the bits of a squared distance with the row's number in place of the last ones. Keys
    sort as distances do, so a chain of minima and maxima keeps each state's nearest in order.
    """
    E = views.shape[1]
    state_block = aligned_empty(E * _WIDTH, np.float32)
    keys = aligned_empty((E + 1) * _WIDTH, np.float32).view(np.int32)
    offsets = np.arange(_WIDTH, dtype=np.int32)
    for view in range(len(views)):
        for first in range(0, len(y), _WIDTH):
            states = load(offsets, 0, _WIDTH) + first
            for j in range(E):
                store(
                    state_block,
                    j * _WIDTH,
                    load(lags, views[view, j] * lags.shape[1] + first, _WIDTH),
                )
            for i in range(len(keys)):
                keys[i] = _INFINITY
            for s in range(0, len(y), 2):  # two rows share each load and store
                x = load(state_block, 0, _WIDTH)
                u, v = x - lags[0, s], x - lags[0, s + 1]
                u, v = u * u, v * v
                for j in range(1, E):
                    x, lag = load(state_block, j * _WIDTH, _WIDTH), np.uintp(views[view, j])
                    to_u, to_v = x - lags[lag, np.uintp(s)], x - lags[lag, np.uintp(s + 1)]
                    u, v = u + to_u * to_u, v + to_v * to_v
                one, two = as_bits(u) & _DISTANCE_BITS | s, as_bits(v) & _DISTANCE_BITS | s + 1
                t = min(s + 1, len(y) - 1)
                if start[s] < first + _WIDTH and stop[t] > first:
                    one = where((start[s] <= states) & (states < stop[s]), _INFINITY, one)
                    two = where((start[t] <= states) & (states < stop[t]), _INFINITY, two)
                for k in range(E + 1):
                    kept = load(keys, k * _WIDTH, _WIDTH)
                    kept, one = min(one, kept), max(one, kept)
                    kept, two = min(two, kept), max(two, kept)
                    store(keys, k * _WIDTH, kept)
            _add_estimates(keys, y, first, sums[view])


@compiled
def _add_estimates(keys: IntArray, y: FloatArray, first: int, sums: FloatArray) -> None:
    """From the keys of the nearest rows, add to the sums that `correlation` takes."""
    squares, work = keys.view(np.float32), np.zeros((4, _WIDTH), dtype=np.float32)
    one, half, sixth, last = _TAYLOR_COEFFICIENTS
    for i in range(_WIDTH):
        work[0, i] = 1 / (32 * math.sqrt(max(squares[i], 1e-20)))
    for k in range(len(keys) // _WIDTH):
        for i in range(_WIDTH):
            place = np.uintp(k * _WIDTH + i)
            x = min(math.sqrt(squares[place]) * work[0, i], one)
            weight = one - x * (one - x * (half - x * (sixth - x * last)))
            for _ in range(5):
                weight *= weight
            work[3, i] = weight if keys[place] < _INFINITY else np.float32(0)
        for i in range(_WIDTH):  # apart, as looking up rows would keep the loop above scalar
            work[1, i] += work[3, i]
            work[2, i] += work[3, i] * y[np.uint32(keys[np.uintp(k * _WIDTH + i)] & _ROW_BITS)]
    for i in range(min(_WIDTH, len(y) - first)):
        if work[1, i] > 0:
            a, b = np.float64(work[2, i] / work[1, i]), np.float64(y[first + i])
            for k, term in enumerate((1.0, a, b, a * a, b * b, a * b)):
                sums[k] += term
