"""The sparse solver: m inducing points and the collapsed bound of Titsias (2009), in O(N m²).

With K_zz = L Lᵀ and F = K_xz L⁻ᵀ, the kernel matrix is replaced by F Fᵀ, and the log likelihood is
lowered by tr(K - F Fᵀ) / (2 noise). A = I + Fᵀ F / noise is the precision of F's coefficients.
Rows are visited in chunks, so memory does not grow with N m.
"""

import copy
import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.linalg import blas, lapack

from hiergp._utils.arrays import FloatArray, IntArray, chunks
from hiergp.gp.kernels.base import Kernel, Term, contract
from hiergp.gp.pairs import Grid, Points
from hiergp.gp.solvers.base import (
    Curvature,
    Moments,
    Solver,
    condition_on_earlier_rows,
    derivative_products,
)
from hiergp.gp.solvers.linalg import cholesky, invert_lower

_JITTER = 1e-9  # relative; keeps K_zz invertible, and is far below the least noise
_SEQUENTIAL_ROWS = 256  # a window's own Cholesky factor then costs about as much as the update


class SparseSolver(Solver):
    """Whitening is v = Qᵀ L⁻¹ k, where A = Q diag(λ) Qᵀ."""

    def __init__(
        self,
        kernel: Kernel,
        theta: FloatArray,
        noise: float,
        points: Points,
        y: FloatArray,
        inducing_points: Points,
        bound: bool = True,
    ) -> None:
        """Without `bound` the trace is left out: no bound then, but closer to the exact value."""
        super().__init__(kernel, theta, noise, points, y)
        self.inducing_points, self._penalty = inducing_points, float(bound)
        k_zz, self._k_zz_terms = kernel.value_and_gradient(theta, inducing_points.grid)
        self._inverse_factor = invert_lower(cholesky(k_zz, _JITTER * k_zz.diagonal()))
        self._gram, projected = np.zeros(k_zz.shape), np.zeros(len(k_zz))
        # A single chunk is kept for the gradient.
        self._cached_chunks = [self._chunk(slice(None))] if len(list(self._chunks())) == 1 else []
        for rows, _, cross, _ in self._cached_chunks or map(self._chunk, self._chunks()):
            features = blas.dtrmm(1.0, self._inverse_factor, cross.T, lower=1)
            self._gram += features @ features.T
            projected += features @ y[rows]
        self._factor = cholesky(self._gram / noise, 1.0)
        self._coefficients = lapack.dpotrs(self._factor, projected / noise, lower=1)[0]
        self.unexplained = 0.0
        if bound:
            self.unexplained = kernel.value(theta, points.with_itself()).sum() - self._gram.trace()
        quadratic = (y @ y - projected @ self._coefficients + self.unexplained) / noise
        half_log_det = np.log(self._factor.diagonal()).sum()
        self.log_likelihood = -(quadratic + len(y) * math.log(math.tau * noise)) / 2 - half_log_det

    def reordered(self, order: IntArray) -> Solver:
        solver = copy.copy(self)  # the sums over rows do not depend on their order
        solver.points, solver.y = self.points.take(order), self.y[order]
        solver.alpha, solver._cached_chunks = self.alpha[order], []
        return solver

    def curvature(self) -> Curvature:
        kernel, theta, noise, inverse_factor = (
            self.kernel,
            self.theta,
            self.noise,
            self._inverse_factor,
        )
        size, weights = len(inverse_factor), self.weights
        root = invert_lower(self._factor)
        whitener = blas.dtrmm(1.0, root, inverse_factor, lower=1)
        covariance = whitener.T @ whitener  # of the weights: (K_zz + K_zx K_xz / noise)⁻¹
        k_zz_inverse = inverse_factor.T @ inverse_factor
        cross_gain = (self._penalty * k_zz_inverse - covariance) / noise

        grid_zz, terms = self.inducing_points.grid, self._k_zz_terms
        by_k_zz = k_zz_inverse - covariance - np.outer(weights, weights)
        if self._penalty:
            by_k_zz -= inverse_factor.T @ self._gram @ inverse_factor / noise
        by_k_zz.flat[:: size + 1] *= 1 + _JITTER
        gradient = contract(terms, grid_zz, by_k_zz) / 2
        if self._penalty:
            same = self.points.with_itself()
            by_diagonal = np.full(len(self.y), -0.5 / noise)
            gradient += contract(kernel.value_and_gradient(theta, same)[1], same, by_diagonal)

        # dS alpha = direct + K_xz K_zz⁻¹ carried: the first part is known row by row.
        indirect = -derivative_products(terms, grid_zz, weights)
        direct_gram, direct_cross = np.zeros(2 * [len(gradient) + 1]), 0.0
        for rows, grid, cross, terms in self._cached_chunks or map(self._chunk, self._chunks()):
            alpha = (self.y[rows] - cross @ weights) / noise
            by_cross = blas.dger(1.0, weights, alpha, a=(cross @ cross_gain).T, overwrite_a=1).T
            gradient += contract(terms, grid, by_cross)
            flipped = [term._replace(base=term.base.T) for term in terms]
            indirect += derivative_products(flipped, grid.flipped, alpha)
            direct = np.column_stack([derivative_products(terms, grid, weights), alpha])
            direct_gram += direct.T @ direct
            direct_cross += cross.T @ direct

        trace = (len(self.y) - size + np.vdot(root.T, root.T)) / noise
        by_noise = (direct_gram[-1, -1] - trace + self.unexplained / noise**2) / 2
        indirect = np.column_stack([inverse_factor @ indirect, np.zeros(size)])
        projected = inverse_factor @ direct_cross
        left = root @ (indirect - projected / noise)
        information = direct_gram / noise + indirect.T @ indirect - left.T @ left
        return Curvature(np.append(gradient, by_noise), information / 2)

    @cached_property
    def weights(self) -> FloatArray:
        return self._inverse_factor.T @ self._coefficients

    @cached_property
    def alpha(self) -> FloatArray:  # type: ignore[override]
        return (self.y - self.means(self.points).mean[0]) / self.noise

    @cached_property
    def scores(self) -> FloatArray:  # type: ignore[override]
        return self._spectrum[1].T @ self._coefficients

    @cached_property
    def shrink(self) -> FloatArray:
        return 1 - 1 / self._spectrum[0]

    def whiten(self, cross: FloatArray) -> FloatArray:
        return cross @ self._whitener

    def whitened_rows(self, rows: IntArray) -> FloatArray:
        return self.whiten(self._cross(self.points.take(rows), None))

    def influence(self, rows: IntArray) -> tuple[FloatArray, FloatArray]:
        v = self.whitened_rows(rows.ravel()).reshape(*rows.shape, -1)
        influence = v / (self._spectrum[0] * self.noise)
        return influence, (np.eye(rows.shape[1]) - influence @ v.mT) / self.noise

    def regress(self, basis: FloatArray) -> tuple[FloatArray, FloatArray]:
        chunks = (self.whitened_rows(np.r_[rows]).T @ basis[rows] for rows in self._chunks())
        projected = np.sum(list(chunks), axis=0) / self.noise
        scores = projected / self._spectrum[0][:, None]
        return scores, basis.T @ basis / self.noise - projected.T @ scores

    def sequential(self, known: IntArray) -> Moments:
        """A filter over the coefficients, which takes in a window of rows at a time."""
        size, count = len(self._inverse_factor), len(self.y)
        precision, projected, taken = np.eye(size), np.zeros(size), 0
        mean, variance = np.empty(count), self.kernel.value(self.theta, self.points.with_itself())
        for start in range(0, count, _SEQUENTIAL_ROWS):
            rows = np.arange(start, min(start + _SEQUENTIAL_ROWS, count))
            if known[start] > taken:
                past = self.whitened_rows(np.arange(taken, known[start]))
                precision += past.T @ past / self.noise
                projected += past.T @ self.y[taken : known[start]] / self.noise
                taken = known[start]
            # The window runs from the last row taken in to the last that this chunk may see.
            window = np.union1d(np.arange(taken, known[rows[-1]]), rows)
            v = self.whitened_rows(window)
            root = invert_lower(cholesky(precision, 0.0))
            loadings = v @ root.T
            before = loadings @ (root @ projected)
            factor = cholesky(loadings @ loadings.T, self.noise)
            visible = np.maximum(known[window] - taken, 0)
            shift, explained = condition_on_earlier_rows(factor, self.y[window] - before, visible)
            change = np.vecdot(loadings, loadings) - np.vecdot(v, v) - explained
            mean[rows] = (before + shift)[-len(rows) :]
            variance[rows] += change[-len(rows) :]
        variance = np.maximum(variance, 0)[None]
        return Moments(mean[None], variance, variance)

    @cached_property
    def _spectrum(self) -> tuple[FloatArray, FloatArray]:
        values, vectors = np.linalg.eigh(self._gram / self.noise)
        return 1 + np.maximum(values, 0), vectors

    @cached_property
    def _whitener(self) -> FloatArray:
        return self._inverse_factor.T @ self._spectrum[1]

    def _chunks(self) -> Iterator[slice]:
        return chunks(len(self.y), len(self._inverse_factor))

    def _chunk(self, rows: slice) -> tuple[slice, Grid, FloatArray, list[Term]]:
        """Some rows, their grid with the inducing points, and K_xz with its derivatives."""
        points = self.points if rows == slice(None) else self.points.take(rows)
        grid = points.grid_with(self.inducing_points)
        return rows, grid, *self.kernel.value_and_gradient(self.theta, grid)


def choose_inducing_points(
    kernel: Kernel, theta: FloatArray, candidates: Points, tolerance: float, max_count: int
) -> tuple[IntArray, float]:
    """Rows picked one by one where the variance is least explained (a pivoted Cholesky factor).

    Picking stops at `max_count`, or when the mean unexplained variance is below `tolerance`.
    Returns the rows, and that mean over the other candidates.
    """
    matrix = kernel.value(theta, candidates.grid)
    size, total = len(matrix), matrix.trace()
    tolerance = max(tolerance, 10 * _JITTER * total / size)
    factor, pivots, rank, _ = lapack.dpstrf(matrix.T, tolerance, lower=1, overwrite_a=1)
    columns = np.triu(factor.T[: min(max(rank, 1), max_count)])
    explained = np.cumsum(np.vecdot(columns, columns))
    count = min(int(np.searchsorted(explained, total - size * tolerance)) + 1, len(explained))
    return pivots[:count] - 1, float(total - explained[count - 1]) / max(size - count, 1)
