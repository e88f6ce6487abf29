"""CPU time of the k-d tree against SciPy's, and of the SIMD loops against plain Numba loops.

Each pair is checked to give the same answer.

    python benchmarks/hand_made_smap.py
"""

from timing import seconds, show, use_one_core

use_one_core()

import time

import numba
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_allclose
from scipy.spatial import cKDTree

import hiergp as hg
from hiergp.edm._native.elastic_net import _MOST_SWEEPS, _SWEEP_TOLERANCE, _coordinate_descent
from hiergp.edm._native.exclusion import Exclusion
from hiergp.edm._native.kdtree import KDTree
from hiergp.edm.mdr import views as mdr_views
from hiergp.edm.mdr.views import _DISTANCE_BITS, _INFINITY, _WIDTH, _add_estimates

plain = numba.njit(fastmath={"reassoc", "contract", "nsz", "arcp"}, error_model="numpy")


def compare(job, ours, other, atol=1e-9):
    assert_allclose(ours(), other(), atol=atol)  # also compiles both
    ours_ms, other_ms = (1000 * seconds(f, 5, time.process_time)[0] for f in (ours, other))
    return {"Job": job, "Ours, ms": ours_ms, "Other, ms": other_ms, "Ratio": other_ms / ours_ms}


def against_scipy(name, series, E, radius=0):
    """Build a tree, and find each state's E + 1 neighbours that are over `radius` steps away."""
    x = np.ascontiguousarray(sliding_window_view(np.asarray(series, float), E))
    rows = np.arange(len(x))
    exclusion = Exclusion(rows, rows - radius, rows + radius + 1)

    def ours():
        return KDTree(x, rows).nearest(x, rows, E + 1, exclusion)[0].T

    def scipy():
        """It cannot exclude rows, so it finds extra ones. It breaks no tie by time."""
        distances, found = cKDTree(x, balanced_tree=False).query(x, E + 2 + 2 * radius)
        distances[np.abs(found - rows[:, None]) <= radius] = np.inf
        return np.sort(distances, axis=1)[:, : E + 1]

    return compare(f"{name}, {len(series):,} rows, E = {E}, exclude = {radius}", ours, scipy)


@plain
def score_views_plainly(lags, y, views, start, stop, sums):
    """The same branch-free search, with each vector operation as a loop that Numba vectorises."""
    E = views.shape[1]
    squares, keys = np.empty(_WIDTH, np.float32), np.empty((E + 1, _WIDTH), np.int32)
    new = squares.view(np.int32)
    for view in range(len(views)):
        for first in range(0, len(y), _WIDTH):
            keys[:] = _INFINITY
            for s in range(len(y)):
                for i in range(_WIDTH):
                    squares[i] = 0
                for j in range(E):
                    lag = views[view, j]
                    x = lags[lag, s]
                    for i in range(_WIDTH):
                        squares[i] += (lags[lag, np.uintp(first + i)] - x) ** 2
                for i in range(_WIDTH):
                    new[i] = new[i] & _DISTANCE_BITS | s
                for i in range(max(start[s] - first, 0), min(stop[s] - first, _WIDTH)):
                    new[i] = _INFINITY
                for k in range(E + 1):
                    for i in range(_WIDTH):
                        keys[k, i], new[i] = min(keys[k, i], new[i]), max(keys[k, i], new[i])
            _add_estimates(keys.reshape(-1), y, first, sums[view])


def view_ranking(rows, E, count=2000):
    rng, steps = np.random.default_rng(0), np.arange(rows)
    lags = np.full((30, -(-rows // _WIDTH) * _WIDTH), np.nan, np.float32)
    lags[:, :rows], y = rng.normal(size=(30, rows)), rng.normal(size=rows).astype(np.float32)
    views = mdr_views._draw_views(30, E, count, rng)

    def run(loop):
        sums = np.zeros((count, 6))
        loop(lags, y, views, steps, steps + 1, sums)
        return np.median(sums / rows, axis=0)  # rounding may swap a neighbour in a few views

    job = f"Rank {count:,} views, {rows} rows, E = {E}"
    return compare(job, lambda: run(mdr_views._score_views), lambda: run(score_views_plainly), 1e-4)


@plain
def descend_plainly(cov, l1, factors, inverse_curvatures, slopes, changes):
    """The same coordinate descent, with loops over the penalties that Numba vectorises."""
    size, count = len(factors), len(l1)
    b, gradient = slopes.reshape(size, count), np.empty(count)
    for _ in range(_MOST_SWEEPS):
        changes[:] = 0
        for j in range(size):
            for i in range(count):
                gradient[i] = b[j, i] * cov[j, j] + cov[size, j]
            for r in range(size):
                entry = cov[j, r]
                for i in range(count):
                    gradient[i] -= b[r, i] * entry
            for i in range(count):
                clipped = min(max(gradient[i], -l1[i] * factors[j]), l1[i] * factors[j])
                new = (gradient[i] - clipped) * inverse_curvatures[np.uintp(j * count + i)]
                changes[i] += (new - b[j, i]) ** 2
                b[j, i] = new
        if changes.max() <= _SWEEP_TOLERANCE**2:
            break


def penalty_grid(size, count=144, fits=1000):
    cov = np.corrcoef(hg.simulate.ricker_network(size + 1, 100).iloc[:, 1:].T)
    l1, factors = np.logspace(0, -3, count), np.ones(size)
    inverse_curvatures = np.tile(1 / (1 + l1), size)

    def run(loop):
        slopes, changes = np.zeros((fits, size * count)), np.empty(count)
        for row in slopes:
            loop(cov, l1, factors, inverse_curvatures, row, changes)
        return slopes[0]

    job = f"{fits:,} elastic nets at {count} penalties, {size} predictors"
    return compare(job, lambda: run(_coordinate_descent), lambda: run(descend_plainly), 1e-3)


if __name__ == "__main__":
    ricker = hg.simulate.ricker(20_000)["abundance"]
    flow = hg.simulate.hastings_powell(5000)["X"]
    counts = np.random.default_rng(0).poisson(0.3, 20_000)
    print("The k-d tree against scipy.spatial.cKDTree\n")
    show(
        [
            against_scipy("Ricker", ricker, 2),
            against_scipy("Ricker", ricker, 8),
            against_scipy("Hastings-Powell", flow, 3, radius=16),
            against_scipy("Sparse counts", counts, 3),
        ]
    )
    print("SIMD vectors against plain Numba loops\n")
    show([view_ranking(100, 4), view_ranking(300, 8), penalty_grid(5), penalty_grid(20)])
