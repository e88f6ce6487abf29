"""The density of a cohort's readings, with the solver that suits it."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.gp.hierarchical.block import BlockSolver
from hiergp.gp.hierarchical.censoring import EPSites, expectation_propagation
from hiergp.gp.hierarchical.covariance import Evaluation
from hiergp.gp.hierarchical.dense import DenseSolver
from hiergp.gp.hierarchical.inducing import Basis, choose_basis, extremes
from hiergp.gp.hierarchical.kalman import KalmanSolver
from hiergp.gp.hierarchical.posterior import CurvePosterior
from hiergp.inference.target import Target
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.resolved import ResolvedModel

_USUAL_POINTS = 300
_MOST_POINTS = 2500
_MOST_DESIGN_CELLS = 6e7
_LONG_SERIES = 500
_ROWS_FOR_THREADS = 20_000
_SWEEPS_PER_VALUE = 8
_FOR_SAMPLING = 0.4  # leaves an error of about 0.1 in a log density, which no interval shows
_DIFFERENCE_STEP = 1e-4


@dataclass(frozen=True, eq=False)
class SolverOptions:
    """The user's say in the solver, and the library's rules for the rest."""

    solver: str = "auto"
    most: int | None = None
    times: FloatArray | None = None

    def basis(
        self,
        form: ResolvedModel,
        cohort: Observations,
        thetas: FloatArray,
        *,
        predicting: bool = False,
    ) -> Basis:
        """Inducing times that serve every draw in `thetas`.

        Parameters need less accuracy than curves do: what the basis misses must only stay far
        below the noise, even when summed over the rows.
        """
        structure = form.structure
        noise = np.median(thetas[:, structure.places["own"].stop - 1])
        share = 1e-4 if predicting else max(1e-3, (0.05 / len(cohort)) ** 0.5)
        tolerance = 0.0 if self.most or self.times is not None else share * noise
        choose = partial(
            choose_basis, structure, extremes(structure, thetas), cohort.times, tolerance
        )
        if self.times is not None:
            return choose(len(self.times), self.times)
        most = self.most or int(np.clip(_MOST_DESIGN_CELLS / len(cohort), 60, _MOST_POINTS))
        if self.most or predicting or most <= _USUAL_POINTS:
            return choose(most)
        basis = choose(_USUAL_POINTS)
        return basis if basis.error < 0.3 * noise else choose(most)

    def build(
        self, form: ResolvedModel, cohort: Observations, basis: Basis
    ) -> BlockSolver | DenseSolver:
        if self.solver == "dense":
            return DenseSolver(form.structure, cohort.visits)
        long = np.bincount(cohort.visits.individual).max() >= _LONG_SERIES
        alike = not (form.vary or cohort.censored.any())
        if long and alike and KalmanSolver.suits(form.individual, cohort.times[0]):
            return KalmanSolver(form.structure, cohort.visits, basis, cohort.arms)
        blocks = block_solver(form, cohort, basis)
        free = self.solver == "auto" and self.most is None and self.times is None
        if free and DenseSolver.cost(len(cohort)) < blocks.seconds:
            return DenseSolver(form.structure, cohort.visits)
        return blocks


def block_solver(form: ResolvedModel, cohort: Observations, basis: Basis) -> BlockSolver:
    return BlockSolver(form.structure, cohort.visits, basis, cohort.arms, not cohort.censored.any())


class Likelihood:
    """Of the standardised readings, with every curve integrated out."""

    def __init__(
        self,
        form: ResolvedModel,
        cohort: Observations,
        solver: BlockSolver | DenseSolver,
        tolerance: float = 1e-4,
    ) -> None:
        """`tolerance` is about the error that censored readings leave in a gradient."""
        self.tolerance = tolerance
        self.form, self.solver, self.times = form, solver, cohort.times
        self.z = form.standardised(cohort.y)
        self.places = np.searchsorted(cohort.times, cohort.visits.time) if form.mean else None
        censored = np.flatnonzero(cohort.censored)
        self.stand_ins = EPSites.at_limits(censored) if censored.size else None
        self.seconds = solver.seconds * (_SWEEPS_PER_VALUE if censored.size else 1)
        self.following = True
        """Whether each evaluation leaves its stand-ins as the next one's start."""

    def value(self, theta: FloatArray) -> float:
        try:
            if self.stand_ins is None:
                return self.solver.value(theta, self._residual(theta))
            return self._propagate(theta, _FOR_SAMPLING)[0].value
        except (np.linalg.LinAlgError, ArithmeticError):
            return -np.inf

    def evaluate(self, theta: FloatArray) -> tuple[float, FloatArray]:
        if self.stand_ins is None:
            found = self.solver.evaluate(theta, self._residual(theta))
        else:
            found = self._propagate(theta, self.tolerance)[0]
        if self.places is not None:
            pull = np.bincount(self.places, found.alpha, len(self.times))
            found.gradient[self.form.structure.places["mean"]] = self._mean_slopes(theta) @ pull
        return found.value, found.gradient

    def gaussian(self, theta: FloatArray) -> tuple[FloatArray, FloatArray]:
        """The residuals and extra noise variances of the equivalent model without censoring."""
        residual = self._residual(theta)
        if self.stand_ins is None:
            return residual, np.zeros(len(residual))
        return self._propagate(theta, 1e-2)[1].applied(residual)

    def condition(self, thetas: FloatArray) -> CurvePosterior:
        if self.stand_ins is None and self.places is None:
            rows = (np.broadcast_to(a, (len(thetas), len(a))) for a in self.gaussian(thetas[0]))
        else:
            rows = (np.array(a) for a in zip(*map(self.gaussian, thetas), strict=True))
        return self.solver.condition(thetas, *rows)

    def _residual(self, theta: FloatArray) -> FloatArray:
        if self.places is None:
            return self.z
        return self.z - self.form.trend(theta, self.times)[self.places]

    def _propagate(self, theta: FloatArray, tolerance: float) -> tuple[Evaluation, EPSites]:
        assert self.stand_ins is not None
        evaluate = partial(self.solver.evaluate, theta)
        found, stand_ins = expectation_propagation(
            evaluate, self._residual(theta), self.stand_ins, tolerance
        )
        if self.following:
            self.stand_ins = stand_ins
        return found, stand_ins

    def _mean_slopes(self, theta: FloatArray) -> FloatArray:
        """By central differences, which serve a user's own function as well as ours."""
        place = self.form.structure.places["mean"]
        slopes = np.zeros((place.stop - place.start, len(self.times)))
        for row, index in zip(slopes, range(place.start, place.stop), strict=True):
            if prior := self.form.parameters.priors.get(self.form.parameters.names[index]):
                low, high = prior.support
                room = min(theta[index] - low, high - theta[index])
                step = np.zeros(len(theta))
                step[index] = 1e-6 * (
                    room if room < np.inf else prior.quantile(0.7) - prior.quantile(0.3)
                )
                up, down = self.form.trend(np.array([theta + step, theta - step]), self.times)
                row[:] = (up - down) / (2 * step[index])
        return slopes


@dataclass(frozen=True)
class Density:
    """The log posterior of u: the free parameters on the real line, then any deviates."""

    likelihood: Likelihood
    jacobian: bool

    def target(self) -> Target:
        likelihood = self.likelihood
        filtered = isinstance(likelihood.solver, KalmanSolver)
        gradient = self._by_differences if filtered else self._with_gradient
        names = tuple(likelihood.form.parameters.priors)
        threads = len(likelihood.z) > _ROWS_FOR_THREADS
        return Target(names, gradient, self.constrain, self._values, likelihood.seconds, threads)

    def constrain(self, u: FloatArray) -> FloatArray:
        parameters = self.likelihood.form.parameters
        free = len(parameters.free)
        named = parameters.constrain(u[..., :free])[..., parameters.free]
        return np.concatenate([named, u[..., free:]], axis=-1)

    def _values(self, points: FloatArray) -> FloatArray:
        parameters = self.likelihood.form.parameters
        thetas = parameters.constrain(points)
        priors = parameters.log_prior(thetas, jacobian=self.jacobian)
        return priors + [self.likelihood.value(theta) for theta in thetas]

    def _by_differences(self, u: FloatArray) -> tuple[float, FloatArray]:
        """Many filtered values cost less than one analytic gradient."""
        steps = _DIFFERENCE_STEP * np.eye(len(u))
        values = self._values(np.vstack([u, u + steps, u - steps]))
        return values[0], np.subtract(*np.split(values[1:], 2)) / (2 * _DIFFERENCE_STEP)

    def _with_gradient(self, u: FloatArray) -> tuple[float, FloatArray]:
        parameters = self.likelihood.form.parameters
        named, deviates = parameters.constrain(u[: len(parameters.free)]), u[len(parameters.free) :]
        value, slopes = self.likelihood.evaluate(np.concatenate([named, deviates]))
        prior, gradient = parameters.prior_and_gradient(named, slopes, jacobian=self.jacobian)
        if not deviates.size:
            return value + prior, gradient
        value -= deviates @ deviates / 2
        return value + prior, np.concatenate([gradient, slopes[len(named) :] - deviates])
