"""The posterior of a GP given its parameters: what the exact and the sparse solver share.

With S the covariance of the N training responses, alpha = S⁻¹ y. A solver turns the covariances of
a quantity with its m inducing points into a whitened vector v, such that the posterior mean is
v · scores and the data explain Σ shrink v v' of the prior covariance of two quantities.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from hiergp._utils.arrays import FloatArray, IntArray, chunks
from hiergp.gp.kernels.base import Kernel, Term
from hiergp.gp.pairs import Grid, Points


class Moments(NamedTuple):
    """Each is (1 + slopes, n): the function, then its slope along each column asked for."""

    mean: FloatArray
    variance: FloatArray
    covariance: FloatArray
    """With the function's value at the same point."""


class Curvature(NamedTuple):
    """Derivatives of the log likelihood in the kernel's parameters, then the noise variance."""

    gradient: FloatArray
    information: FloatArray
    """The average information ½ (dS_i alpha)ᵀ S⁻¹ (dS_j alpha): approximately -Hessian."""


class Solver(ABC):
    inducing_points: Points
    alpha: FloatArray
    scores: FloatArray
    shrink: Any
    log_likelihood: float

    def __init__(
        self, kernel: Kernel, theta: FloatArray, noise: float, points: Points, y: FloatArray
    ) -> None:
        """`noise` is a variance. Raises LinAlgError where S is not positive definite."""
        self.kernel, self.theta, self.noise, self.points, self.y = kernel, theta, noise, points, y

    @abstractmethod
    def reordered(self, order: IntArray) -> "Solver":
        """The same posterior with the training rows in another order."""

    @abstractmethod
    def curvature(self) -> Curvature: ...

    @property
    @abstractmethod
    def weights(self) -> FloatArray:
        """The posterior mean is k(x, inducing_points) @ weights."""

    @abstractmethod
    def whiten(self, cross: FloatArray) -> FloatArray:
        """v for each row of covariances with the inducing points."""

    @abstractmethod
    def whitened_rows(self, rows: IntArray) -> FloatArray:
        """v for the function at some training rows."""

    @abstractmethod
    def influence(self, rows: IntArray) -> tuple[FloatArray, FloatArray]:
        """For sets of training rows H, (sets, h): U with (S⁻¹ k)_H = U v, and (S⁻¹)_HH."""

    @abstractmethod
    def regress(self, basis: FloatArray) -> tuple[FloatArray, FloatArray]:
        """For columns H over the training rows: their `scores`, and Hᵀ S⁻¹ H."""

    @abstractmethod
    def sequential(self, known: IntArray) -> Moments:
        """The function at each training row, given only the first `known` rows; `known` rises."""

    def means(self, points: Points, slopes: Sequence[int] = ()) -> Moments:
        """The posterior means alone, which cost far less; the variances are left at zero."""
        moments = np.zeros((3, 1 + len(slopes), len(points.x)))
        for rows in chunks(len(points.x), len(self.weights)):
            part = points.take(rows)
            moments[0, :, rows] = [self._cross(part, c) @ self.weights for c in (None, *slopes)]
        return Moments(*moments)

    def trend_variance(
        self, basis: FloatArray, points: Points, slopes: Sequence[int], new_basis: FloatArray
    ) -> FloatArray:
        """What unknown coefficients of `basis` add to the variance (Rasmussen and Williams, 2.42).

        `new_basis` is the basis and its slopes at `points`: (1 + slopes, n, columns).
        """
        scores, precision = self.regress(basis)
        explained = np.concatenate([v @ scores for _, v in self.whitened(points, slopes)], axis=1)
        residual = new_basis - explained
        return np.vecdot(residual @ np.linalg.pinv(precision, hermitian=True), residual)

    def predict(self, points: Points, slopes: Sequence[int] = ()) -> Moments:
        parts = [self._moments(part, slopes, v) for part, v in self.whitened(points, slopes)]
        return Moments(*np.concatenate(parts, axis=-1))

    def whitened(
        self, points: Points, slopes: Sequence[int] = ()
    ) -> Iterator[tuple[Points, FloatArray]]:
        """Chunks of `points`, each with v for the function and its slopes: (1 + slopes, n, m)."""
        for rows in chunks(len(points.x), len(self.scores) * (1 + len(slopes)) // 4):
            part = points.take(rows)
            yield part, np.array([self.whiten(self._cross(part, c)) for c in (None, *slopes)])

    def held_out(
        self, batches: Iterable[tuple[IntArray, IntArray]], slopes: Sequence[int] = ()
    ) -> Moments:
        """The posterior at training rows as if other rows had never been seen, in closed form.

        A batch is (predicted, excluded) rows, of shapes (sets, q) and (sets, h). With
        b = (S⁻¹ k)_H and P = (S⁻¹)_HH, excluding H takes bᵀ P⁻¹ alpha_H from the mean and adds
        bᵀ P⁻¹ b to the variance.
        """
        result = np.full((3, 1 + len(slopes), len(self.y)), np.nan)
        for all_predicted, all_excluded in batches:
            vectors = all_predicted.shape[1] * (1 + len(slopes)) + all_excluded.shape[1]
            size = max(1, (1 << 20) // (vectors * len(self.scores)))
            for start in range(0, len(all_predicted), size):
                predicted, excluded = (
                    all_predicted[start : start + size],
                    all_excluded[start : start + size],
                )
                result[:, :, predicted.ravel()] = self._held_out_batch(predicted, excluded, slopes)
        return Moments(*result)

    def _held_out_batch(
        self, predicted: IntArray, excluded: IntArray, slopes: Sequence[int]
    ) -> FloatArray:
        points = self.points.take(predicted.ravel())
        by_slope = [self.whiten(self._cross(points, column)) for column in slopes]
        v = np.array([self.whitened_rows(predicted.ravel()), *by_slope])
        influence, precision = self.influence(excluded)
        b = v.reshape(len(v), *predicted.shape, -1) @ influence.mT
        solved = b @ np.linalg.inv(precision)
        changes = [-solved * self.alpha[excluded][:, None], solved * b, solved * b[0]]
        return self._moments(points, slopes, v) + np.sum(changes, axis=-1).reshape(3, len(v), -1)

    def _cross(self, points: Points, column: int | None) -> FloatArray:
        grid = Grid(points, self.inducing_points)
        if column is None:
            return self.kernel.value(self.theta, grid)
        return self.kernel.slope(self.theta, grid, column)

    def _moments(self, points: Points, slopes: Sequence[int], v: FloatArray) -> FloatArray:
        kernel, theta, same = self.kernel, self.theta, points.with_itself()
        value = kernel.value(theta, same)
        variance = np.array([value, *(kernel.slope_covariance(theta, same, c) for c in slopes)])
        covariance = np.array([value, *(kernel.slope(theta, same, c) for c in slopes)])
        shrunk = v if np.ndim(self.shrink) == 0 else v * self.shrink
        variance = np.maximum(variance - np.vecdot(shrunk, v), 0)
        return np.array([v @ self.scores, variance, covariance - np.vecdot(shrunk, v[0])])


def derivative_products(terms: Sequence[Term], grid: Grid, vector: FloatArray) -> FloatArray:
    """dK/dθ @ vector, with one column for each parameter."""
    columns = [
        grid.apply(base, vector) * np.asarray(factor, vector.dtype)
        if per_column
        else factor * (base @ vector)
        for factor, base, per_column in terms
    ]
    return np.column_stack(columns) if columns else np.empty((grid.shape[0], 0))


def condition_on_earlier_rows(
    factor: FloatArray, residual: FloatArray, known: IntArray
) -> tuple[FloatArray, FloatArray]:
    """What the first `known` rows say of each row, from the Cholesky factor of their covariance.

    Row i of the factor holds its loadings on the innovations of the rows before it, so the
    answer is the mean and the variance that the first `known[i]` loadings explain.
    """
    innovations = solve_triangular(factor, residual, lower=True, check_finite=False)
    loadings = np.where(np.arange(factor.shape[1]) < known[:, None], factor, 0)
    return loadings @ innovations, np.vecdot(loadings, loadings)
