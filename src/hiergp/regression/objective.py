"""The posterior density of a GP's parameters, given points and their responses."""

import math
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np

from hiergp._utils.arrays import BoolArray, FloatArray, spaced_positions
from hiergp._utils.blas import one_blas_thread
from hiergp._utils.records import Record
from hiergp.gp.kernels.base import Kernel
from hiergp.gp.pairs import Points
from hiergp.gp.parameters import Parameters
from hiergp.gp.priors import HalfNormal, PriorOrValue
from hiergp.gp.solvers.base import Solver
from hiergp.gp.solvers.exact import ExactSolver
from hiergp.gp.solvers.sparse import SparseSolver
from hiergp.inference.newton import ObjectiveValue

# As a share of the response's variance: it keeps the matrix of a noise-free series invertible.
MIN_NOISE = 1e-6
_MIN_ROWS_FOR_THREADS = 2500  # below this, a second BLAS thread costs more than it saves
_MIN_ROWS_FOR_SINGLE_PRECISION = 100  # below this, the arithmetic is not what takes the time
_SINGLE_PRECISION = 1e-7
_MAX_ROUNDING_ERROR = 0.01  # in log density; beyond it, errors of the gradient move the mode


@dataclass(frozen=True, eq=False)
class GPPrior(Record, tag="gp_prior"):
    """A kernel plus noise. The last parameter is the noise: 've', a variance, or 'noise', an sd."""

    kernel: Kernel
    noise: PriorOrValue
    noise_name: Literal["noise", "ve"] = "noise"

    @cached_property
    def parameters(self) -> Parameters:
        return Parameters(
            self.kernel.parameters() | {self.noise_name: self.noise},
            {**self.kernel.roles(), self.noise_name: "noise"},
        )

    @property
    def noise_power(self) -> int:
        """The power of the last parameter that is the noise variance."""
        return 1 if self.noise_name == "ve" else 2


@dataclass(frozen=True, eq=False)
class LogPosterior:
    """Exact, or the collapsed bound if there are `inducing_points`."""

    prior: GPPrior
    points: Points
    y: FloatArray
    inducing_points: Points | None = None
    bound: bool = True

    def subsample(self, count: int) -> "LogPosterior":
        if count >= len(self.y):
            return self
        rows = spaced_positions(len(self.y), count)
        return replace(self, points=self.points.take(rows), y=self.y[rows])

    def threads(self) -> AbstractContextManager[object]:
        """One BLAS thread for small matrices, where NumPy's and SciPy's pools obstruct."""
        return (
            one_blas_thread()
            if len(self.y) < _MIN_ROWS_FOR_THREADS or self.inducing_points is not None
            else nullcontext()
        )

    def solver(self, theta: FloatArray, *, single_precision: bool = False) -> Solver:
        noise = theta[-1] ** self.prior.noise_power
        arguments = self.prior.kernel, theta[:-1], noise, self.points, self.y
        if self.inducing_points is None:
            return ExactSolver(*arguments, single_precision)
        return SparseSolver(*arguments, self.inducing_points, self.bound, single_precision)

    def evaluate(
        self, u: FloatArray, *, jacobian: bool = False, approximate: bool = False
    ) -> ObjectiveValue:
        """The log density at unconstrained `u`, with the solver as payload.

        `approximate` allows single precision, where that is accurate enough to guide a search.
        """
        theta = self.prior.parameters.constrain(u)
        error = self._single_precision_error(theta) if approximate else math.inf
        single_precision = error < _MAX_ROUNDING_ERROR
        try:
            solver = self.solver(theta, single_precision=single_precision)
        except np.linalg.LinAlgError:
            return ObjectiveValue(-math.inf, lambda: (np.zeros(len(u)), np.eye(len(u))))
        prior, prior_gradient = self.prior.parameters.prior_and_gradient(
            theta, np.zeros(len(theta)), jacobian=jacobian
        )
        derivatives = partial(self._derivatives, solver, theta, prior_gradient, jacobian)
        value = solver.log_likelihood + prior
        return ObjectiveValue(value, derivatives, solver, error if single_precision else 0.0)

    def lower_bounds(self) -> FloatArray:
        """Lower bounds on u for the search of the mode."""
        parameters = self.prior.parameters
        lower_bounds = np.where(self.zero_allowed(), math.log(1e-12), -np.inf)
        if self.prior.noise_name in parameters.priors:
            theta = parameters.medians()
            variance = MIN_NOISE * min(np.mean(self.y**2), 1) or 1e-12
            theta[-1] = variance ** (1 / self.prior.noise_power)
            lower_bounds[-1] = parameters.unconstrain(theta)[-1]
        return lower_bounds

    def zero_allowed(self) -> BoolArray:
        """Inverse lengthscales whose prior allows a mode at zero."""
        parameters = self.prior.parameters
        half_normal = [isinstance(prior, HalfNormal) for prior in parameters.priors.values()]
        return parameters.with_role("inverse_lengthscale") & np.array(half_normal, dtype=bool)

    def roughness_signs(self) -> FloatArray:
        """For each entry of u, the direction in which the function gets rougher, or 0."""
        with_role = self.prior.parameters.with_role
        return with_role("inverse_lengthscale").astype(int) - with_role("lengthscale")

    def _single_precision_error(self, theta: FloatArray) -> float:
        """Errors E in the kernel move the density by alphaᵀ E alpha, and |alpha|² ≈ N / noise."""
        rows, noise = len(self.y), theta[-1] ** self.prior.noise_power
        final = self.inducing_points is not None and self.bound  # no exact step would follow
        worthwhile = not final and rows >= _MIN_ROWS_FOR_SINGLE_PRECISION
        if not (worthwhile and 1e-9 < noise < 1e9):  # unscaled data could overflow
            return math.inf
        scale = self.prior.kernel._rounding_scale(theta[:-1], self._predictor_variances)
        return _SINGLE_PRECISION * scale * rows / noise

    @cached_property
    def _predictor_variances(self) -> FloatArray:
        return self.points.x.var(axis=0)

    def _derivatives(
        self, solver: Solver, theta: FloatArray, prior_gradient: FloatArray, jacobian: bool
    ) -> tuple[FloatArray, FloatArray]:
        """The gradient in u, and the average information plus the prior's curvature."""
        parameters, power = self.prior.parameters, self.prior.noise_power
        free, (gradient, information) = parameters.free, solver.curvature()
        scaling = parameters.jacobian_diagonal(theta[free])
        if self.prior.noise_name in parameters.priors:
            scaling[-1] *= power * theta[-1] ** (power - 1)
        information = information.take(free, 0).take(free, 1) * scaling * scaling[:, None]
        curvature = parameters.prior_curvature(theta, prior_gradient, jacobian=jacobian)
        information.flat[:: len(free) + 1] += curvature
        return gradient[free] * scaling + prior_gradient, information
