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
from hiergp.gp.solvers.linalg import cholesky, invert_lower, routine

_JITTER = 1e-9  # relative; keeps K_zz invertible, and is far below the least noise
_SEQUENTIAL_ROWS = 256  # a window's own Cholesky factor then costs about as much as the update
# Of K_zz's Cholesky factor, squared and relative. Below it, single precision spoils the gradient.
_MIN_PIVOT_FOR_SINGLE_PRECISION = 2e-5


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
        single_precision: bool = False,
    ) -> None:
        """Without `bound` the trace is left out: no bound then, but closer to the exact value.

        `single_precision` lets the work on the rows be done in it, to guide a search.
        """
        super().__init__(kernel, theta, noise, points, y)
        self.inducing_points, self._penalty = inducing_points, float(bound)
        k_zz, self._k_zz_terms = kernel.value_and_gradient(theta, inducing_points.grid)
        factor = cholesky(k_zz, _JITTER * k_zz.diagonal())
        self._inverse_factor = invert_lower(factor)
        self._gram, projected = np.zeros(k_zz.shape), np.zeros(len(k_zz))
        one_chunk = len(list(self._chunks())) == 1
        pivot = (factor.diagonal() ** 2 / k_zz.diagonal()).min()
        single_precision &= one_chunk and pivot > _MIN_PIVOT_FOR_SINGLE_PRECISION
        self._dtype = np.float32 if single_precision else np.float64
        # A single chunk is kept for the gradient, with its F.
        self._cached_chunks = [self._chunk(slice(None))] if one_chunk else []
        for rows, _, cross, _ in self._cached_chunks or map(self._chunk, self._chunks()):
            features = routine("trmm", cross.dtype)(1.0, self._inverse_factor, cross.T, lower=1)
            self._gram += features @ features.T
            projected += features @ y[rows].astype(cross.dtype)
        self._cached_features = features.T if one_chunk else None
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
        solver.alpha, solver._cached_chunks, solver._cached_features = self.alpha[order], [], None
        return solver

    def curvature(self) -> Curvature:
        noise, inverse_factor, weights = self.noise, self._inverse_factor, self.weights
        size, root = len(inverse_factor), invert_lower(self._factor)
        solved = blas.dtrmm(1.0, root, inverse_factor, lower=1)
        solved = blas.dtrmm(1.0, root, solved, lower=1, trans_a=1)  # A⁻¹ L⁻¹

        def unwhitened(matrix: FloatArray) -> FloatArray:
            return blas.dtrmm(1.0, inverse_factor, matrix, lower=1, trans_a=1)

        # dL/dK_xz = alpha weightsᵀ + F gain. Where F was not kept, K_xz serves with L⁻ᵀ gain.
        features, coefficients = self._cached_features, self._coefficients
        gain = (self._penalty * inverse_factor - solved) / noise
        if features is None:
            coefficients, gain = weights, unwhitened(gain)
        coefficients, gain = coefficients.astype(self._dtype), gain.astype(self._dtype)

        grid_zz, terms = self.inducing_points.grid, self._k_zz_terms
        inner = inverse_factor - solved
        if self._penalty:
            inner -= self._gram @ inverse_factor / noise
        by_k_zz = unwhitened(inner).T - np.outer(weights, weights)
        by_k_zz.flat[:: size + 1] *= 1 + _JITTER
        gradient = contract(terms, grid_zz, by_k_zz) / 2
        if self._penalty:
            same = self.points.with_itself()
            by_diagonal = np.full(len(self.y), -0.5 / noise)
            diagonal_terms = self.kernel.value_and_gradient(self.theta, same)[1]
            gradient += contract(diagonal_terms, same, by_diagonal)

        # dS alpha = direct + K_xz K_zz⁻¹ carried: the first part is known row by row.
        indirect = -derivative_products(terms, grid_zz, weights)
        direct_gram, direct_cross = np.zeros(2 * [len(gradient) + 1]), 0.0
        for rows, grid, cross, terms in self._cached_chunks or map(self._chunk, self._chunks()):
            basis = cross if features is None else features
            alpha = ((self.y[rows] - basis @ coefficients) / noise).astype(self._dtype)
            add_outer = routine("ger", gain.dtype)
            by_cross = add_outer(1.0, weights, alpha, a=(basis @ gain).T, overwrite_a=1).T
            gradient += contract(terms, grid, by_cross)
            flipped = [term._replace(base=term.base.T) for term in terms]
            indirect += derivative_products(flipped, grid.flipped, alpha)
            products = derivative_products(terms, grid, weights.astype(self._dtype))
            direct = np.column_stack([products, alpha])
            direct_gram += direct.T.astype(float) @ direct
            direct_cross += basis.T @ direct

        trace = (len(self.y) - size + np.vdot(root.T, root.T)) / noise
        by_noise = (direct_gram[-1, -1] - trace + self.unexplained / noise**2) / 2
        indirect = np.column_stack([inverse_factor @ indirect, np.zeros(size)])
        projected = inverse_factor @ direct_cross if features is None else direct_cross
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
        grid = points.grid_with(self.inducing_points, self._dtype)
        return rows, grid, *self.kernel.value_and_gradient(self.theta.astype(self._dtype), grid)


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
