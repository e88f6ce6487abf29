"""Inducing times Z, and weights W that interpolate a shared curve from them: m(t) ≈ W(t) m(Z).

W is kriging under a reference kernel, the sum of the shared kernels at some values of theta. The
interpolation error under each of those is at most the reference's, which a pivoted Cholesky
factorisation drives below a tolerance. W then stays fixed, so that no later step evaluates a shared
kernel at the rows, or inverts one.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from hiergp._utils.arrays import FloatArray, chunks
from hiergp.gp.hierarchical.covariance import HierarchicalCovariance

_ALWAYS_EXACT = 16  # choosing among so few times costs more than it saves
_MOST_CANDIDATES = 3000  # far more than are ever chosen
_ROUNDING = 3e-14  # of the largest variance; a smaller pivot is rounding error


@dataclass(frozen=True, eq=False)
class Basis:
    structure: HierarchicalCovariance
    thetas: FloatArray
    points: FloatArray
    factor: FloatArray | None = None
    """Of the reference kernel at the points. None if they are all the distinct times."""
    error: float = 0.0
    """The largest standard deviation of what interpolation misses."""

    def __len__(self) -> int:
        return len(self.points)

    def fill(self, weights: FloatArray, times: FloatArray) -> None:
        """Write W at `times` into an array of zeros."""
        if self.factor is None:
            weights[np.arange(len(times)), np.searchsorted(self.points, times)] = 1
            return
        for rows in chunks(len(times), len(self) * len(self.thetas)):
            distinct, place = np.unique(times[rows], return_inverse=True)
            cross = _reference(self.structure, self.thetas, self.points[:, None], distinct[None])
            half = solve_triangular(self.factor, cross, lower=True, check_finite=False)
            whole = solve_triangular(self.factor.T, half, check_finite=False)
            weights[rows] = whole.T[place]


def choose_basis(
    structure: HierarchicalCovariance,
    thetas: FloatArray,
    times: FloatArray,
    tolerance: float,
    most: int,
    allowed: FloatArray | None = None,
) -> Basis:
    """The fewest of the sorted, distinct `times` that leave an error below `tolerance`.

    It takes no more than `most`. With `allowed`, it picks among those instead.
    """
    if allowed is None and len(times) <= min(_ALWAYS_EXACT, most):
        return Basis(structure, thetas, times)
    probes = _subsample(times)
    candidates = probes if allowed is None else np.concatenate([allowed, probes])
    eligible = len(candidates if allowed is None else allowed)
    residual_variance = _reference(structure, thetas, candidates, candidates)
    floor = max(tolerance**2, _ROUNDING * residual_variance.max())
    rows = np.zeros((min(most, eligible), len(candidates)))
    pivots: list[int] = []
    for row in rows:
        pivot, done = int(residual_variance[:eligible].argmax()), rows[: len(pivots)]
        if pivots and residual_variance[pivot] <= floor:
            break
        column = _reference(structure, thetas, candidates[[pivot]], candidates)
        row[:] = (column - done[:, pivot] @ done) / np.sqrt(residual_variance[pivot])
        residual_variance = residual_variance - row**2
        residual_variance[pivot] = 0
        pivots.append(pivot)
    if allowed is None and len(times) <= min(1.15 * len(pivots), most):
        return Basis(structure, thetas, times)
    factor = np.tril(rows[: len(pivots), pivots].T)
    return Basis(
        structure, thetas, candidates[pivots], factor, float(residual_variance.max()) ** 0.5
    )


def extremes(structure: HierarchicalCovariance, thetas: FloatArray) -> FloatArray:
    """The draws in which some parameter of a shared kernel is at its lowest or highest."""
    shared = thetas[:, : structure.slices["arm"].stop]
    return thetas[np.unique([shared.argmin(axis=0), shared.argmax(axis=0)])]


def _reference(
    structure: HierarchicalCovariance, thetas: FloatArray, s: FloatArray, t: FloatArray
) -> FloatArray:
    levels = [structure.level(thetas, name, s, t).sum(axis=0) for name in structure.shared]
    return np.sum(levels, axis=0)


def _subsample(times: FloatArray) -> FloatArray:
    """All the times, or if they are many, some evenly spaced in rank and some in time."""
    if len(times) <= _MOST_CANDIDATES:
        return times
    by_rank = np.linspace(0, len(times) - 1, _MOST_CANDIDATES // 2).astype(int)
    by_time = np.searchsorted(times, np.linspace(times[0], times[-1], _MOST_CANDIDATES // 2))
    return times[np.union1d(by_rank, by_time)]
