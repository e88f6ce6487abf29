"""The likelihood of the observations, and the log posterior of the parameters."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.gp.hierarchical.block import BlockSolver
from hiergp.gp.hierarchical.censoring import EPSites, expectation_propagation
from hiergp.gp.hierarchical.covariance import MarginalLikelihood
from hiergp.gp.hierarchical.dense import DenseSolver
from hiergp.gp.hierarchical.kalman import KalmanSolver
from hiergp.gp.hierarchical.posterior import CurvePosterior
from hiergp.inference.target import Target
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.resolved import ResolvedModel

_ROWS_FOR_THREADS = 20_000
_SAMPLING_EP_TOLERANCE = 0.4  # an error of 0.1 in a log density, which no interval shows
_DIFFERENCE_STEP = 1e-4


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
        self.time_index = (
            np.searchsorted(observations.times, observations.visits.time) if resolved.mean else None
        )
        censored = np.flatnonzero(observations.censored)
        self.ep_sites = EPSites.at_limits(censored) if censored.size else None
        self.warm_start = True
        """Whether each evaluation leaves its EP inputs as the next one's start."""

    def value(self, theta: FloatArray) -> float:
        try:
            if self.ep_sites is None:
                return self.solver.value(theta, self._residual(theta))
            return self._run_ep(theta, _SAMPLING_EP_TOLERANCE)[0].value
        except (np.linalg.LinAlgError, ArithmeticError):
            return -np.inf

    def evaluate(self, theta: FloatArray) -> tuple[float, FloatArray]:
        if self.ep_sites is None:
            found = self.solver.evaluate(theta, self._residual(theta))
        else:
            found = self._run_ep(theta, self.tolerance)[0]
        if self.time_index is not None:
            alpha_by_time = np.bincount(self.time_index, found.alpha, len(self.times))
            found.gradient[self.resolved.structure.slices["mean"]] = (
                self._mean_jacobian(theta) @ alpha_by_time
            )
        return found.value, found.gradient

    def gaussian(self, theta: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The residuals and extra noise variances of the equivalent model without censoring."""
        residual = self._residual(theta)
        if self.ep_sites is None:
            return residual, np.zeros(len(residual))
        return self._run_ep(theta, 1e-2)[1].applied(residual)

    def condition(self, thetas: FloatArray) -> CurvePosterior:
        if self.ep_sites is None and self.time_index is None:
            rows = (np.broadcast_to(a, (len(thetas), len(a))) for a in self.gaussian(thetas[0]))
        else:
            rows = (np.array(a) for a in zip(*map(self.gaussian, thetas), strict=True))
        return self.solver.condition(thetas, *rows)

    def _residual(self, theta: FloatArray) -> FloatArray:
        if self.time_index is None:
            return self.z
        return self.z - self.resolved.trend(theta, self.times)[self.time_index]

    def _run_ep(self, theta: FloatArray, tolerance: float) -> tuple[MarginalLikelihood, EPSites]:
        assert self.ep_sites is not None
        evaluate = partial(self.solver.evaluate, theta)
        found, ep_sites = expectation_propagation(
            evaluate, self._residual(theta), self.ep_sites, tolerance
        )
        if self.warm_start:
            self.ep_sites = ep_sites
        return found, ep_sites

    def _mean_jacobian(self, theta: FloatArray) -> FloatArray:
        """By central differences, which serve a user's own function as well as ours."""
        place = self.resolved.structure.slices["mean"]
        slopes = np.zeros((place.stop - place.start, len(self.times)))
        for row, index in zip(slopes, range(place.start, place.stop), strict=True):
            if prior := self.resolved.parameters.priors.get(self.resolved.parameters.names[index]):
                low, high = prior.support
                room = min(theta[index] - low, high - theta[index])
                step = np.zeros(len(theta))
                step[index] = 1e-6 * (
                    room if room < np.inf else prior.quantile(0.7) - prior.quantile(0.3)
                )
                up, down = self.resolved.trend(np.array([theta + step, theta - step]), self.times)
                row[:] = (up - down) / (2 * step[index])
        return slopes


@dataclass(frozen=True)
class TrajectoryLogPosterior:
    """The log posterior of u: the free parameters on the real line, then any deviates."""

    likelihood: Likelihood
    jacobian: bool

    def target(self) -> Target:
        likelihood = self.likelihood
        filtered = isinstance(likelihood.solver, KalmanSolver)
        gradient = self._by_differences if filtered else self._with_gradient
        names = tuple(likelihood.resolved.parameters.priors)
        threads = len(likelihood.z) > _ROWS_FOR_THREADS
        return Target(names, gradient, self.constrain, self._values, threads=threads)

    def constrain(self, u: FloatArray) -> FloatArray:
        parameters = self.likelihood.resolved.parameters
        free = len(parameters.free)
        named = parameters.constrain(u[..., :free])[..., parameters.free]
        return np.concatenate([named, u[..., free:]], axis=-1)

    def _values(self, points: FloatArray) -> FloatArray:
        parameters = self.likelihood.resolved.parameters
        thetas = parameters.constrain(points)
        priors = parameters.log_prior(thetas, jacobian=self.jacobian)
        return priors + [self.likelihood.value(theta) for theta in thetas]

    def _by_differences(self, u: FloatArray) -> tuple[float, FloatArray]:
        """Many filtered values cost less than one analytic gradient."""
        steps = _DIFFERENCE_STEP * np.eye(len(u))
        values = self._values(np.vstack([u, u + steps, u - steps]))
        return values[0], np.subtract(*np.split(values[1:], 2)) / (2 * _DIFFERENCE_STEP)

    def _with_gradient(self, u: FloatArray) -> tuple[float, FloatArray]:
        parameters = self.likelihood.resolved.parameters
        named, deviates = parameters.constrain(u[: len(parameters.free)]), u[len(parameters.free) :]
        value, slopes = self.likelihood.evaluate(np.concatenate([named, deviates]))
        prior, gradient = parameters.prior_and_gradient(named, slopes, jacobian=self.jacobian)
        if not deviates.size:
            return value + prior, gradient
        value -= deviates @ deviates / 2
        return value + prior, np.concatenate([gradient, slopes[len(named) :] - deviates])
