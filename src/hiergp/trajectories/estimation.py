"""The mode and the posterior of a resolved model's parameters."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.errors import DataError
from hiergp.gp.hierarchical.inducing import Basis
from hiergp.gp.priors import Prior
from hiergp.inference.optimize import Laplace, Mode, find_mode, laplace_cov_factor
from hiergp.inference.posterior import Posterior
from hiergp.inference.sampling import Sampling
from hiergp.trajectories.likelihood import Likelihood, TrajectoryLogPosterior
from hiergp.trajectories.mean_kernels import least_squares
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.resolved import ResolvedModel
from hiergp.trajectories.solver_options import SolverOptions

_TIGHT = 1e-6
_NEARBY = 0.4  # on the unconstrained scale
_LOG_LENGTHSCALE_SHIFTS = (-1.8, 1.0)  # the further starts of the search
_NEGLIGIBLE = 8.0  # in log density, below the highest mode
_CURVATURE_STEP = 5e-3


class LocalMode(NamedTuple):
    mode: Mode
    density: TrajectoryLogPosterior

    def laplace(self) -> Laplace:
        point = self.mode.point
        return Laplace(point, laplace_cov_factor(self.density.target(), point, _CURVATURE_STEP))


@dataclass(frozen=True)
class Estimator:
    resolved: ResolvedModel
    observations: Observations
    solver_options: SolverOptions
    jacobian: bool = True

    def posterior(self, sampling: Sampling) -> Posterior:
        plain = replace(
            self, resolved=replace(self.resolved, vary=()), jacobian=sampling.method != "map"
        )
        local_mode, *others = plain.modes()
        names = tuple(plain.resolved.parameters.priors)
        if self.resolved.vary:
            return self._with_deviates(local_mode, sampling)
        if sampling.method == "map" or not names:
            values = local_mode.density.constrain(local_mode.mode.point)
            return Posterior.at_mode(names, values, local_mode.mode.converged)
        return self._sample([found.laplace() for found in (local_mode, *others)], sampling)

    def modes(self) -> list[LocalMode]:
        """The distinct modes that matter, highest first. A large cohort starts on a subsample."""
        pilot = replace(self, observations=self.observations.subsample())
        modes = [pilot.maximize(pilot.start())]
        lengthscales = self.resolved.parameters.with_role("lengthscale")
        for shift in _LOG_LENGTHSCALE_SHIFTS if lengthscales.any() else ():
            with suppress(DataError):  # a start from which the search fails
                found = pilot.maximize(modes[0].mode.point + shift * lengthscales, tolerance=1e-4)
                distances = [np.abs(found.mode.point - known.mode.point).max() for known in modes]
                if min(distances) > _NEARBY / 2:
                    modes.append(found)
        modes.sort(key=lambda found: -found.mode.value)
        best = modes[0]
        if pilot.observations is self.observations or not len(best.mode.point):
            return [found for found in modes if found.mode.value > best.mode.value - _NEGLIGIBLE]
        # More rows tell more of the individuals' parameters, but little of the one shared curve.
        row_ratio = len(self.observations) / len(pilot.observations)
        information = np.where(self.resolved.free_in("individual"), row_ratio, 1)
        cov_factor = best.laplace().cov_factor / np.sqrt(information)[:, None]
        return [self.maximize(best.mode.point, cov_factor)]

    def start(self) -> FloatArray:
        """The prior medians; but from a poor mean the kernels would absorb its shape."""
        resolved, theta = self.resolved, self.resolved.parameters.medians()
        if resolved.mean is not None:
            fitted = least_squares(
                resolved.mean, resolved.transform, resolved.scale, self.observations
            )
            theta[resolved.structure.slices["mean"]] = fitted
        return resolved.parameters.unconstrain(theta)

    def maximize(
        self, start: FloatArray, cov_factor: FloatArray | None = None, tolerance: float = _TIGHT
    ) -> LocalMode:
        """The nearest mode. If it needs more inducing times than the start did, search on."""
        basis, tolerance = self._basis_near(start), max(tolerance, 1e-8 * len(self.observations))
        for _ in range(6):
            density = self._density(basis, tolerance)
            mode = find_mode(density.target(), start, cov_factor, tolerance)
            if not np.isfinite(mode.value):
                raise DataError(
                    "The model gives these readings no likelihood at its starting values. Check "
                    "that a mean of your own is finite and suits the transform, and that a fixed "
                    "noise is not tiny."
                )
            needed = self._basis_near(mode.point, 0.0)
            if len(needed) <= len(basis) or self.solver_options.solver == "dense":
                break
            start, basis = mode.point, self._basis_near(mode.point)
        return LocalMode(mode, density)

    def _sample(self, modes: list[Laplace], sampling: Sampling) -> Posterior:
        """Sample, and again if the draws need many more inducing times than were foreseen."""
        (centre, cov_factor), *others = modes
        normal = np.random.default_rng(0).standard_normal((20, len(cov_factor)))
        likely = np.concatenate([at[: len(factor)] + normal @ factor.T for at, factor in modes])
        basis = self._basis(self.resolved.parameters.constrain(likely))
        for _ in range(3):
            density = self._density(basis)
            density.target().at(centre)
            density.likelihood.warm_start = False  # so that no draw depends on where others ran
            posterior = sampling.sample(density.target(), centre, cov_factor, others)
            needed = self._basis(self.resolved.thetas(posterior.thinned(20)))
            if len(needed) <= 1.3 * len(basis) or self.solver_options.solver == "dense":
                break
            basis = self._basis(self.resolved.thetas(posterior.thinned(100)))
        return posterior

    def _with_deviates(self, local_mode: LocalMode, sampling: Sampling) -> Posterior:
        """Start from the mode of the model in which individuals are alike."""
        resolved, shared = self.resolved, ~self.resolved.free_in("spread")
        deviates = np.zeros(len(resolved.vary) * (self.observations.individual_count + 1))
        named = resolved.parameters.unconstrain(resolved.parameters.medians())
        named[shared] = local_mode.mode.point
        if sampling.method != "map":
            cov_factor = 0.3 * np.eye(len(named))
            cov_factor[np.ix_(shared, shared)] = local_mode.laplace().cov_factor
            return self._sample([Laplace(np.append(named, deviates), cov_factor)], sampling)
        # At a joint mode the spread would grow without bound, so it stays at its prior median.
        spread = resolved.spread
        median = spread.quantile(0.5) if isinstance(spread, Prior) else spread
        held = replace(self, resolved=replace(resolved, spread=median), jacobian=False)
        mode = held.maximize(np.append(local_mode.mode.point, deviates), tolerance=1e-3).mode
        named[shared] = mode.point[: shared.sum()]
        values = resolved.parameters.constrain(named)[resolved.parameters.free]
        values = np.append(values, mode.point[shared.sum() :])
        return Posterior.at_mode(tuple(resolved.parameters.priors), values, mode.converged)

    def _basis(self, thetas: FloatArray) -> Basis:
        return self.solver_options.basis(self.resolved, self.observations, thetas)

    def _basis_near(self, u: FloatArray, radius: float = _NEARBY) -> Basis:
        named = u[: len(self.resolved.parameters.free)]
        return self._basis(
            self.resolved.parameters.constrain(named + np.array([[-radius], [radius]]))
        )

    def _density(self, basis: Basis, tolerance: float = _TIGHT) -> TrajectoryLogPosterior:
        """Exact enough for a mode to be found within `tolerance`."""
        solver = self.solver_options.build(self.resolved, self.observations, basis)
        return TrajectoryLogPosterior(
            Likelihood(self.resolved, self.observations, solver, tolerance**0.5 / 10), self.jacobian
        )
