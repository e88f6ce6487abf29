"""The mode and the posterior of a resolved model's parameters."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.errors import DataError
from hiergp.gp.hierarchical.inducing import Basis
from hiergp.inference.diagnostics import MAX_SURROGATE_ERROR, surrogate_error
from hiergp.inference.optimize import Laplace, Mode, find_mode, laplace_cov_factor
from hiergp.inference.posterior import Posterior
from hiergp.inference.profile_likelihood import CURVATURE_STEP, NEGLIGIBLE_DROP
from hiergp.inference.sampling import Sampling
from hiergp.trajectories.likelihood import Likelihood, TrajectoryLogPosterior
from hiergp.trajectories.mean_kernels import least_squares
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.resolved import ResolvedModel
from hiergp.trajectories.solver_options import SolverOptions

_TIGHT = 1e-6  # in log density: a reported mode is then within 0.002 posterior sds
_ROUGH = 1e-3  # from this tolerance on, a mode only guides a choice
_ROUNDS_WITH_SITES_FIXED = 3  # by then the pseudo-observations hardly move
_NEARBY = 0.4  # on the unconstrained scale; about a posterior sd of a shared kernel's parameter
_LOG_LENGTHSCALE_SHIFTS = (-1.8, 1.0)  # the further starts of the search
_FURTHER_TIMES = 8  # enough to show whether a shorter length fits better
_MOST_SEARCHES, _MOST_RUNS = 6, 3  # backstops; the inducing times seldom grow twice
_TOLERATED_GROWTH = 1.3  # of the inducing times that the draws ask for; their error is a bound
_INDUCING_COUNTS = (12, 16, 24, 32, 48, 64, 96)  # each about doubles the cost of the one before
_WORTHWHILE_SHARE = 0.75  # of the inducing times; it about halves the cost of a value
_TRIAL_ERROR = MAX_SURROGATE_ERROR / 2  # the draws reach further than the points of the trial


class LocalMode(NamedTuple):
    mode: Mode
    density: TrajectoryLogPosterior
    basis: Basis

    @property
    def resolved(self) -> ResolvedModel:
        return self.density.likelihood.resolved

    @property
    def theta(self) -> FloatArray:
        """Without the scale factors."""
        return self.resolved.parameters.constrain(self.mode.point)

    def laplace(self) -> Laplace:
        point = self.mode.point
        return Laplace(point, laplace_cov_factor(self.density.target(), point, CURVATURE_STEP))


@dataclass(frozen=True)
class Estimator:
    resolved: ResolvedModel
    observations: Observations
    solver_options: SolverOptions
    jacobian: bool = True

    def posterior(self, sampling: Sampling) -> Posterior:
        """Without the gross errors, and with the scale factors fixed."""
        fixed = replace(
            self,
            resolved=replace(self.resolved, spread=1.0),
            observations=self.observations.without(self.resolved.outliers),
            jacobian=sampling.method != "map",
        )
        local_mode, *others = fixed.modes()
        names = tuple(fixed.resolved.parameters.priors)
        if sampling.method == "map" or not names:
            values = local_mode.density.constrain(local_mode.mode.point)
            posterior = Posterior.at_mode(names, values, local_mode.mode.converged)
        else:
            posterior = fixed._sample(
                [found.laplace() for found in (local_mode, *others)], sampling
            )
        return self._with_spreads(posterior, sampling.seed)

    def modes(self) -> list[LocalMode]:
        """The distinct modes that matter, highest first. A large cohort starts on a subsample."""
        pilot = replace(self, observations=self.observations.subsample())
        modes = [pilot.maximize(pilot.start())]
        lengthscales = self.resolved.parameters.with_role("lengthscale")
        for shift in _LOG_LENGTHSCALE_SHIFTS if lengthscales.any() else ():
            with suppress(DataError):  # a start from which the search fails
                start = modes[0].mode.point + shift * lengthscales
                if self.resolved.levels and self.solver_options.is_automatic:
                    # Short lengths ask for many inducing times, at a cost that is cubic in arms
                    # times inducing times. Most searches soon leave them, so begin on few.
                    few = replace(self.solver_options, most=len(modes[0].basis) + _FURTHER_TIMES)
                    rough = replace(pilot, solver_options=few).maximize(start, tolerance=_ROUGH)
                    start = rough.mode.point
                found = pilot.maximize(start, tolerance=1e-4)
                distances = [np.abs(found.mode.point - known.mode.point).max() for known in modes]
                if min(distances) > _NEARBY / 2:
                    modes.append(found)
        modes.sort(key=lambda found: -found.mode.value)
        best = modes[0]
        if pilot.observations is self.observations or not len(best.mode.point):
            return [
                found for found in modes if found.mode.value > best.mode.value - NEGLIGIBLE_DROP
            ]
        # More rows tell more of the individuals' parameters, but little of the one shared curve.
        row_ratio = len(self.observations) / len(pilot.observations)
        information = np.where(self.resolved.free_in("individual"), row_ratio, 1)
        cov_factor = best.laplace().cov_factor / np.sqrt(information)[:, None]
        return [self.maximize(best.mode.point, cov_factor)]

    def start(self, near: LocalMode | None = None) -> FloatArray:
        """The prior medians, or the values of the same parameters at the mode of a like model.

        A mean starts from least squares, since from a poor one the kernels would absorb its shape.
        """
        resolved, theta = self.resolved, self.resolved.parameters.medians()
        if resolved.mean is not None:
            for arm, parameters in enumerate(resolved.mean_parameters(theta)):
                own = self.observations.take(self.observations.visits.arm == arm)
                rows = own if resolved.mean_arms and len(own) else self.observations
                parameters[:] = least_squares(
                    resolved.mean, resolved.transform, resolved.scale, rows
                )
        start = resolved.parameters.unconstrain(theta)
        if near is None or resolved.mean is not None:
            return start
        known = dict(zip(near.resolved.parameters.priors, near.mode.point, strict=True))
        return np.array(list(map(known.get, resolved.parameters.priors, start)))

    def maximize(
        self, start: FloatArray, cov_factor: FloatArray | None = None, tolerance: float = _TIGHT
    ) -> LocalMode:
        """The nearest mode. If it needs more inducing times than the start did, search on."""
        basis, tolerance = self._basis_near(start), max(tolerance, 1e-8 * len(self.observations))
        cov_factor = self._rough_cov_factor() if cov_factor is None else cov_factor
        for _ in range(_MOST_SEARCHES):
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
        return LocalMode(mode, density, basis)

    def _rough_cov_factor(self) -> FloatArray:
        """Posterior sds by rule of thumb, since a search on equal scales takes twice the steps.

        Each parameter's information is about the number of things that it is learnt from.
        """
        resolved, observations = self.resolved, self.observations
        with_role, own = resolved.parameters.with_role, resolved.free_in("individual")
        rows, individuals = len(observations), len(observations.follow_up[0])
        information = np.where(own, rows / 12, 1.0)  # several amplitudes share the rows
        information[own & with_role("lengthscale")] = individuals / 8
        information[with_role("noise")] = rows / 3
        names = np.array(list(resolved.parameters.priors), dtype=str)
        information[names == "individual.constant.sigma"] = 1.5 * individuals
        for level in range(len(resolved.levels)):
            groups = np.unique(observations.visits.group(level))
            information[resolved.free_in(f"level {level}")] = len(groups) / 2
        return np.diag((1 + information) ** -0.5)

    def _sample(self, modes: list[Laplace], sampling: Sampling) -> Posterior:
        """Sample, and again if the draws need many more inducing times than were foreseen."""
        (centre, cov_factor), *others = modes
        normal = np.random.default_rng(0).standard_normal((20, len(cov_factor)))
        likely = np.concatenate([at[: len(factor)] + normal @ factor.T for at, factor in modes])
        basis = self._basis(self.resolved.parameters.constrain(likely))
        for _ in range(_MOST_RUNS):
            density = self._density(basis)
            density.fix_sites(centre)
            rough = self._with_fewer_inducing_times(density, len(basis), centre, likely)
            surrogate = (rough or density).surrogate(modes[0]) or (rough.target if rough else None)
            posterior = sampling.sample(density.target(), centre, cov_factor, others, surrogate)
            needed = self._basis(self.resolved.thetas(posterior.thinned(20)))
            if (
                len(needed) <= _TOLERATED_GROWTH * len(basis)
                or self.solver_options.solver == "dense"
            ):
                break
            basis = self._basis(self.resolved.thetas(posterior.thinned(100)))
        return posterior

    def _with_fewer_inducing_times(
        self, density: TrajectoryLogPosterior, count: int, centre: FloatArray, likely: FloatArray
    ) -> TrajectoryLogPosterior | None:
        """A cheaper density than the one on `count` times, that is as good at `likely` points.

        Inducing times are chosen by a bound on the error of any curve. The likelihood needs far
        fewer, since what they miss shifts it by nearly the same amount everywhere.
        """
        counts = [fewer for fewer in _INDUCING_COUNTS if fewer <= _WORTHWHILE_SHARE * count]
        if not (counts and self.solver_options.is_automatic):
            return None
        thetas = self.resolved.parameters.constrain(likely)
        exact = density.target().at_each(likely)
        for fewer in counts:
            options = replace(self.solver_options, most=fewer)
            basis = options.basis(self.resolved, self.observations, thetas)
            rough = replace(self, solver_options=options)._density(basis)
            rough.fix_sites(centre)
            if surrogate_error(rough.target().at_each(likely), exact) < _TRIAL_ERROR:
                return rough
        return None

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
    for _ in range(_ROUNDS_WITH_SITES_FIXED):
        density.fix_sites(start)
        mode = find_mode(target, start, cov_factor, 10 * tolerance)
        start = mode.point
    density.likelihood.sites_fixed = False
    return mode._replace(value=target.at(start)[0])
