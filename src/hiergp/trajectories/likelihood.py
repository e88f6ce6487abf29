"""The likelihood of the observations, and the log posterior of the parameters."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.gp.hierarchical import batched_likelihood
from hiergp.gp.hierarchical.block import BlockSolver
from hiergp.gp.hierarchical.censoring import EPSites, expectation_propagation
from hiergp.gp.hierarchical.covariance import MarginalLikelihood
from hiergp.gp.hierarchical.dense import DenseSolver
from hiergp.gp.hierarchical.kalman import KalmanSolver
from hiergp.gp.hierarchical.posterior import CurvePosterior
from hiergp.gp.priors import Prior
from hiergp.inference.optimize import Laplace
from hiergp.inference.polynomial_approximation import surrogate
from hiergp.inference.target import Target, by_differences
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.resolved import ResolvedModel
from hiergp.trajectories.scale_factors import factor_likelihoods

_ROWS_FOR_THREADS = 20_000  # from here on, a value spends its time in calls that release the GIL
_ROWS_FOR_SURROGATE = 20_000  # at 10,000 rows its error is still about twice what is allowed
_RELATIVE_STEP = 1e-6  # about the cube root of the machine precision


class Likelihood:
    """Of the standardised readings, with every curve integrated out."""

    def __init__(
        self,
        resolved: ResolvedModel,
        observations: Observations,
        solver: BlockSolver | DenseSolver,
        tolerance: float = 1e-4,
    ) -> None:
        """`tolerance` is about the error that censored readings leave in a gradient."""
        self.tolerance = tolerance
        self.resolved, self.solver, self.times = resolved, solver, observations.times
        self.z = resolved.standardised(observations.y)
        self.mean_index = None
        """With a mean, each row's place in a table of its sets of parameters by the times."""
        if resolved.mean:
            visits = observations.visits
            self.mean_index = np.searchsorted(self.times, visits.time)
            if resolved.mean_arms:
                self.mean_index += len(self.times) * visits.arm
        censored = np.flatnonzero(observations.censored)
        above = observations.above_limit[censored]
        self.ep_sites = EPSites.at_limits(censored, above) if censored.size else None
        self.sites_fixed = False
        """Whether censored readings keep their pseudo-observations, whatever theta is."""

    def values(self, thetas: FloatArray) -> FloatArray:
        """At each row, with the fixed factors appended. Not finite where it fails."""
        with_factors, sites = self.resolved.with_fixed_factors, self.ep_sites
        if not (batched_likelihood.suits(self.solver) and (sites is None or self.sites_fixed)):
            return np.array([_or_minus_infinity(self.value, with_factors(t)) for t in thetas])
        residuals = self._residual(thetas)
        gaussian = (residuals,) if sites is None else sites.applied(residuals)
        return batched_likelihood.log_likelihoods(self.solver, with_factors(thetas), *gaussian)

    def value(self, theta: FloatArray) -> float:
        if self.ep_sites is None:
            return self.solver.value(theta, self._residual(theta))
        if self.sites_fixed:
            return self.solver.value(theta, *self.ep_sites.applied(self._residual(theta)))
        return self._run_ep(theta, self.tolerance)[0].value

    def evaluate(self, theta: FloatArray) -> tuple[float, FloatArray]:
        if self.ep_sites is None:
            found = self.solver.evaluate(theta, self._residual(theta))
        elif self.sites_fixed:
            found = self.solver.evaluate(theta, *self.ep_sites.applied(self._residual(theta)))
        else:
            found = self._run_ep(theta, self.tolerance)[0]
        if self.mean_index is not None and self.resolved.structure.mean_size:
            sets = self.resolved.mean_parameters(theta)
            alphas = np.bincount(self.mean_index, found.alpha, len(sets) * len(self.times))
            slopes = self._mean_jacobian(sets) @ alphas.reshape(len(sets), -1, 1)
            found.gradient[self.resolved.structure.slices["mean"]] = slopes.ravel()
        return found.value, found.gradient

    def gaussian(self, theta: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The residuals and extra noise variances of the equivalent model without censoring."""
        residual = self._residual(theta)
        if self.ep_sites is None:
            return residual, np.zeros(len(residual))
        return self._run_ep(theta, 1e-2)[1].applied(residual)

    def condition(self, thetas: FloatArray) -> CurvePosterior:
        if self.ep_sites is None and self.mean_index is None:
            rows = (np.broadcast_to(a, (len(thetas), len(a))) for a in self.gaussian(thetas[0]))
        else:
            rows = (np.array(a) for a in zip(*map(self.gaussian, thetas), strict=True))
        return self.solver.condition(thetas, *rows)

    def of_arm_factors(self, theta: FloatArray) -> list[FloatArray]:
        """The likelihood of each arm's factors on a grid, with all else as in `theta`."""
        structure = self.resolved.structure
        places = map(structure.arm_factors, range(len(structure.by_arm)))
        return [self._of_factors(theta, place) for place in places]

    def of_own_factors(self, theta: FloatArray) -> list[FloatArray]:
        """Likewise of each individual's, for each entry of `vary`."""
        slices, count, theta = self.resolved.structure.slices, len(self.resolved.vary), theta.copy()
        if not count:
            return []
        # With a spread of 1, the deviates are the log factors.
        theta[slices["deviates"]].reshape(-1, count)[:] *= theta[slices["spread"]]
        theta[slices["spread"]] = 1
        first = slices["deviates"].start
        return [self._of_factors(theta, slice(first + k, None, count)) for k in range(count)]

    def _of_factors(self, theta: FloatArray, place: slice) -> FloatArray:
        (residual, extra), moved = self.gaussian(theta), theta.copy()

        def score(logs: FloatArray) -> FloatArray:
            moved[place] = logs
            found = self.solver.evaluate(moved, residual, extra if extra.any() else None)
            return found.gradient[place]

        return factor_likelihoods(score, theta[place])

    def _residual(self, theta: FloatArray) -> FloatArray:
        """The readings less the mean. With a mean, a stack of thetas gives a row for each."""
        if self.mean_index is None:
            return self.z
        trends = self._trends(self.resolved.mean_parameters(theta))
        return self.z - trends.reshape(*theta.shape[:-1], -1)[..., self.mean_index]

    def _trends(self, parameters: FloatArray) -> FloatArray:
        """The standardised mean at the distinct times, in place of the last axis."""
        assert self.resolved.mean is not None
        *stack, size = parameters.shape
        curves = self.resolved.mean.values(parameters.reshape(math.prod(stack), size), self.times)
        return self.resolved.standardised(curves).reshape(*stack, -1)

    def _run_ep(self, theta: FloatArray, tolerance: float) -> tuple[MarginalLikelihood, EPSites]:
        assert self.ep_sites is not None
        evaluate = partial(self.solver.evaluate, theta)
        found, self.ep_sites = expectation_propagation(
            evaluate, self._residual(theta), self.ep_sites, tolerance
        )
        return found, self.ep_sites

    def _mean_jacobian(self, sets: FloatArray) -> FloatArray:
        """(sets, parameters, times), by central differences, which serve a user's function too."""
        assert self.resolved.mean is not None
        steps = np.zeros(sets.shape)
        for index, prior in enumerate(self.resolved.mean.parameters().values()):
            if isinstance(prior, Prior):
                low, high = prior.support
                room = np.minimum(sets[:, index] - low, high - sets[:, index])
                if np.isinf(room).any():
                    room = prior.quantile(0.7) - prior.quantile(0.3)
                steps[:, index] = _RELATIVE_STEP * room
        moves = steps[..., None] * np.eye(sets.shape[1])
        up, down = self._trends(np.array([sets[:, None] + moves, sets[:, None] - moves]))
        return (up - down) / (2 * np.where(steps > 0, steps, 1.0)[..., None])


@dataclass(frozen=True)
class TrajectoryLogPosterior:
    """The log posterior of u, the free parameters on the real line, at fixed scale factors."""

    likelihood: Likelihood
    jacobian: bool

    def target(self) -> Target:
        likelihood = self.likelihood
        filtered = isinstance(likelihood.solver, KalmanSolver)
        # Many filtered values cost less than one analytic gradient.
        gradient = partial(by_differences, self._values) if filtered else self._with_gradient
        names = tuple(likelihood.resolved.parameters.priors)
        threads = len(likelihood.z) > _ROWS_FOR_THREADS
        resolved = likelihood.resolved
        levels = [f"level {k}" for k in range(len(resolved.levels))]
        parts = ["individual", "spread", *levels, "arm", "population"]
        # Each arm's parameters of the mean trade off among themselves, along a curve.
        means = np.split(np.flatnonzero(resolved.free_in("mean")), len(resolved.mean_arms) or 1)
        kernels = [np.flatnonzero(resolved.free_in(part)) for part in parts]
        groups = tuple(group for group in kernels + means if group.size)
        return Target(names, gradient, self.constrain, self._values, threads=threads, groups=groups)

    def fix_sites(self, u: FloatArray) -> None:
        """Keep the pseudo-observations of censored readings as they are at `u` from now on.

        The gradient there stays exact, and a value then costs no more than without censoring.
        """
        self.likelihood.sites_fixed = False
        if self.likelihood.ep_sites is not None:
            self.target().at(u)
        self.likelihood.sites_fixed = True

    def constrain(self, u: FloatArray) -> FloatArray:
        parameters = self.likelihood.resolved.parameters
        return parameters.constrain(u).take(parameters.free, axis=-1)

    def surrogate(self, mode: Laplace) -> Callable[[], Target] | None:
        """How to approximate the density of a large cohort, if its model allows.

        The individuals' parameters are then known so well that the shared curves hardly feel them.
        """
        likelihood, resolved = self.likelihood, self.likelihood.resolved
        solver, own = likelihood.solver, resolved.free_in("individual")
        large = len(likelihood.z) > _ROWS_FOR_SURROGATE
        if not (large and type(solver) is BlockSolver and own.any()) or resolved.mean:
            return None

        def build() -> Target:
            theta = resolved.with_fixed_factors(resolved.parameters.constrain(mode.centre))
            residual, extra = likelihood.gaussian(theta)
            fixed = solver.with_individuals_fixed(theta, residual, extra if extra.any() else None)
            log_sds = resolved.parameters.with_role("amplitude", "noise")
            return surrogate(self.target(), partial(self._values, value=fixed), mode, own, log_sds)

        return build

    def _values(
        self, points: FloatArray, value: Callable[[FloatArray], float] | None = None
    ) -> FloatArray:
        """`value` takes the place of the likelihood."""
        resolved = self.likelihood.resolved
        thetas = resolved.parameters.constrain(points)
        priors = resolved.parameters.log_prior(thetas, jacobian=self.jacobian)
        if value is None:
            return priors + self.likelihood.values(thetas)
        return priors + [_or_minus_infinity(value, theta) for theta in thetas]

    def _with_gradient(self, u: FloatArray) -> tuple[float, FloatArray]:
        resolved = self.likelihood.resolved
        theta = resolved.parameters.constrain(u)
        value, slopes = self.likelihood.evaluate(resolved.with_fixed_factors(theta))
        prior, gradient = resolved.parameters.prior_and_gradient(
            theta, slopes, jacobian=self.jacobian
        )
        return value + prior, gradient


def _or_minus_infinity(value: Callable[[FloatArray], float], theta: FloatArray) -> float:
    try:
        return value(theta)
    except (np.linalg.LinAlgError, ArithmeticError):
        return -np.inf
