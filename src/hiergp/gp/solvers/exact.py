"""The exact solver: one Cholesky factor S = L Lᵀ, in O(N³) time and O(N²) memory."""

import math
from functools import cached_property

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.gp.kernels.base import Kernel, contract
from hiergp.gp.pairs import Points
from hiergp.gp.solvers.base import (
    Curvature,
    Moments,
    Solver,
    condition_on_earlier_rows,
    derivative_products,
)
from hiergp.gp.solvers.linalg import cholesky, invert_lower, routine


class ExactSolver(Solver):
    """Whitening is v = L⁻¹ k, and every training row is an inducing point."""

    shrink = 1.0

    def __init__(
        self,
        kernel: Kernel,
        theta: FloatArray,
        noise: float,
        points: Points,
        y: FloatArray,
        single_precision: bool = False,
    ) -> None:
        """`single_precision` halves the cost, and is accurate enough only to guide a search."""
        super().__init__(kernel, theta, noise, points, y)
        self.inducing_points = points
        self._grid = points.single_precision_grid if single_precision else points.grid
        value, self._terms = kernel.value_and_gradient(theta.astype(self._grid.dtype), self._grid)
        self.factor = cholesky(value, noise)
        solve = routine("trsv", value.dtype)
        self.scores = solve(self.factor, y, lower=1)
        self.alpha = solve(self.factor, self.scores, lower=1, trans=1)
        half_log_det = np.log(self.factor.diagonal(), dtype=float).sum()
        squares = np.square(self.scores, dtype=float).sum()
        self.log_likelihood = -(squares + len(y) * math.log(math.tau)) / 2 - half_log_det

    def reordered(self, order: IntArray) -> Solver:
        if (np.diff(order) > 0).all():
            return self
        points, y = self.points.take(order), self.y[order]
        return ExactSolver(self.kernel, self.theta, self.noise, points, y)

    def curvature(self) -> Curvature:
        """dL/dθ = ½ (alphaᵀ dS alpha - tr(S⁻¹ dS))."""
        products = np.column_stack(
            [derivative_products(self._terms, self._grid, self.alpha), self.alpha]
        )
        whitened = (self._inverse_factor @ products).astype(float)
        # One triangle of S⁻¹ with its diagonal halved gives half of each trace.
        half = routine("lauum", self.factor.dtype)(self._inverse_factor, lower=1)[0].T
        half.reshape(-1)[:: len(half) + 1] /= 2
        traces = np.append(contract(self._terms, self._grid, half), half.trace(dtype=float))
        return Curvature(self.scores @ whitened / 2 - traces, whitened.T @ whitened / 2)

    @property
    def weights(self) -> FloatArray:
        return self.alpha

    def whiten(self, cross: FloatArray) -> FloatArray:
        multiply = routine("trmm", self.factor.dtype)
        return multiply(1.0, self._inverse_factor, cross.T, lower=1, overwrite_b=1).T

    def whitened_rows(self, rows: IntArray) -> FloatArray:
        # L⁻¹ K = L⁻¹ (S - noise I) = Lᵀ - noise L⁻¹, so no solve is needed.
        return self.factor[rows] - self.noise * self._inverse_factor.T[rows]

    def influence(self, rows: IntArray) -> tuple[FloatArray, FloatArray]:
        columns = self._inverse_factor.T[rows]
        return columns, columns @ columns.mT

    def regress(self, basis: FloatArray) -> tuple[FloatArray, FloatArray]:
        scores = self._inverse_factor @ basis
        return scores, scores.T @ scores

    def sequential(self, known: IntArray) -> Moments:
        mean, explained = condition_on_earlier_rows(self.factor, self.y, known)
        prior = self.kernel.value(self.theta, self.points.with_itself())
        variance = np.maximum(prior - explained, 0)[None]
        return Moments(mean[None], variance, variance)

    @cached_property
    def _inverse_factor(self) -> FloatArray:
        return invert_lower(self.factor)
