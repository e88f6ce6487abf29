"""The mode and the posterior of a resolved model's parameters."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.errors import DataError
from hiergp.gp.hierarchical.inducing import Basis
from hiergp.inference.optimize import Laplace, Mode, find_mode, laplace_cov_factor
from hiergp.inference.posterior import Posterior
from hiergp.inference.sampling import Sampling
from hiergp.trajectories.likelihood import Likelihood, TrajectoryLogPosterior
from hiergp.trajectories.mean_kernels import least_squares
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.resolved import ResolvedModel
from hiergp.trajectories.solver_options import SolverOptions

_TIGHT = 1e-6
_ROUGH = 1e-3
_ROUNDS_WITH_SITES_HELD = 3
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
        """Without the gross errors, and with the scale factors held."""
        held = replace(
            self,
            resolved=replace(self.resolved, spread=1.0),
            observations=self.observations.without(self.resolved.outliers),
            jacobian=sampling.method != "map",
        )
        local_mode, *others = held.modes()
        names = tuple(held.resolved.parameters.priors)
        if sampling.method == "map" or not names:
            values = local_mode.density.constrain(local_mode.mode.point)
            posterior = Posterior.at_mode(names, values, local_mode.mode.converged)
        else:
            posterior = held._sample([found.laplace() for found in (local_mode, *others)], sampling)
        return self._with_spreads(posterior, sampling.seed)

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
            for arm, parameters in enumerate(resolved.mean_parameters(theta)):
                own = self.observations.take(self.observations.visits.arm == arm)
                rows = own if resolved.mean_arms and len(own) else self.observations
                parameters[:] = least_squares(
                    resolved.mean, resolved.transform, resolved.scale, rows
                )
        return resolved.parameters.unconstrain(theta)

    def maximize(
        self, start: FloatArray, cov_factor: FloatArray | None = None, tolerance: float = _TIGHT
    ) -> LocalMode:
        """The nearest mode. If it needs more inducing times than the start did, search on."""
        basis, tolerance = self._basis_near(start), max(tolerance, 1e-8 * len(self.observations))
        for _ in range(6):
            density = self._density(basis, tolerance)
            mode = _find_mode(density, start, cov_factor, tolerance)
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
            density.hold_sites(centre)
            surrogate = density.surrogate(modes[0])
            posterior = sampling.sample(density.target(), centre, cov_factor, others, surrogate)
            needed = self._basis(self.resolved.thetas(posterior.thinned(20)))
            if len(needed) <= 1.3 * len(basis) or self.solver_options.solver == "dense":
                break
            basis = self._basis(self.resolved.thetas(posterior.thinned(100)))
        return posterior

    def _with_spreads(self, posterior: Posterior, seed: int | None) -> Posterior:
        """With draws of the spreads of the individuals' factors, or at a mode their medians."""
        resolved, is_spread = self.resolved, self.resolved.free_in("spread")
        if not (resolved.factors and is_spread.any()):
            return posterior
        quantiles, shape = resolved.factors.spread_quantiles, posterior.values.shape[:2]
        values = np.empty((*shape, len(is_spread)))
        values[..., ~is_spread] = posterior.values
        if posterior.method == "map":
            values[..., is_spread] = np.median(quantiles, axis=0)
        else:
            rng = np.random.default_rng(seed)
            values[..., is_spread] = np.stack([rng.choice(q, shape) for q in quantiles.T], axis=-1)
        return replace(
            posterior, names=tuple(resolved.parameters.priors), values=values, diagnostics=None
        )

    def _basis(self, thetas: FloatArray) -> Basis:
        return self.solver_options.basis(self.resolved, self.observations, thetas)

    def _basis_near(self, u: FloatArray, radius: float = _NEARBY) -> Basis:
        return self._basis(self.resolved.parameters.constrain(u + np.array([[-radius], [radius]])))

    def _density(self, basis: Basis, tolerance: float = _TIGHT) -> TrajectoryLogPosterior:
        """Exact enough for a mode to be found within `tolerance`."""
        solver = self.solver_options.build(self.resolved, self.observations, basis)
        return TrajectoryLogPosterior(
            Likelihood(self.resolved, self.observations, solver, tolerance**0.5 / 10), self.jacobian
        )


def _find_mode(
    density: TrajectoryLogPosterior,
    start: FloatArray,
    cov_factor: FloatArray | None,
    tolerance: float,
) -> Mode:
    """For a rough mode, censored readings' sites are updated between searches, not at each step."""
    target = density.target()
    if density.likelihood.ep_sites is None or tolerance < _ROUGH:
        return find_mode(target, start, cov_factor, tolerance)
    for _ in range(_ROUNDS_WITH_SITES_HELD):
        density.hold_sites(start)
        mode = find_mode(target, start, cov_factor, 10 * tolerance)
        start = mode.point
    density.likelihood.sites_held = False
    return mode._replace(value=target.at(start)[0])
