"""From a form and a cohort to the mode and the posterior of the parameters."""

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
from hiergp.trajectories.likelihood import Density, Likelihood, SolverOptions
from hiergp.trajectories.mean_kernels import least_squares
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.resolved import ResolvedModel

_TIGHT = 1e-6
_NEARBY = 0.4
_OTHER_LENGTHS = (-1.8, 1.0)
_NEGLIGIBLE = 8.0
_CURVATURE_STEP = 5e-3


class LocalMode(NamedTuple):
    mode: Mode
    density: Density

    def laplace(self) -> Laplace:
        point = self.mode.point
        return Laplace(point, laplace_cov_factor(self.density.target(), point, _CURVATURE_STEP))


@dataclass(frozen=True)
class Estimator:
    form: ResolvedModel
    cohort: Observations
    solving: SolverOptions
    jacobian: bool = True

    def posterior(self, sampling: Sampling) -> Posterior:
        plain = replace(self, form=replace(self.form, vary=()), jacobian=sampling.method != "map")
        peak, *others = plain.peaks()
        names = tuple(plain.form.parameters.priors)
        if self.form.vary:
            return self._with_deviates(peak, sampling)
        if sampling.method == "map" or not names:
            values = peak.density.constrain(peak.mode.point)
            return Posterior.at_mode(names, values, peak.mode.converged)
        return self._sample([found.laplace() for found in (peak, *others)], sampling)

    def peaks(self) -> list[LocalMode]:
        """The distinct modes that matter, highest first. A large cohort is tried on a sample."""
        small = replace(self, cohort=self.cohort.sample())
        peaks, lengths = [small.maximize(small.start())], self._named("length")
        for change in _OTHER_LENGTHS if lengths.any() else ():
            with suppress(DataError):  # a start from which there is no way up
                found = small.maximize(peaks[0].mode.point + change * lengths, tolerance=1e-4)
                if all(np.abs(found.mode.point - p.mode.point).max() > _NEARBY / 2 for p in peaks):
                    peaks.append(found)
        peaks.sort(key=lambda found: -found.mode.value)
        best = peaks[0]
        if small.cohort is self.cohort or not len(best.mode.point):
            return [found for found in peaks if found.mode.value > best.mode.value - _NEGLIGIBLE]
        # More rows tell more of the individuals' parameters, but little of the one shared curve.
        own = self.form.parameters.free >= self.form.structure.places["own"].start
        sharper = np.where(own & ~self._named("mean."), len(self.cohort) / len(small.cohort), 1)
        return [self.maximize(best.mode.point, best.laplace().spread / np.sqrt(sharper)[:, None])]

    def start(self) -> FloatArray:
        """The prior medians; but a poor mean would teach the kernels to do its work."""
        form, theta = self.form, self.form.parameters.medians()
        if form.mean is not None:
            fitted = least_squares(form.mean, form.transform, form.scale, self.cohort)
            theta[form.structure.places["mean"]] = fitted
        return form.parameters.unconstrain(theta)

    def maximize(
        self, start: FloatArray, spread: FloatArray | None = None, tolerance: float = _TIGHT
    ) -> LocalMode:
        """The nearest mode. If it needs more inducing times than the start did, climb on."""
        basis, tolerance = self._basis_near(start), max(tolerance, 1e-8 * len(self.cohort))
        for _ in range(6):
            density = self._density(basis, tolerance)
            mode = find_mode(density.target(), start, spread, tolerance)
            if not np.isfinite(mode.value):
                raise DataError(
                    "The model gives these readings no likelihood at its starting values. Check "
                    "that a mean of your own is finite and suits the transform, and that a fixed "
                    "noise is not tiny."
                )
            needed = self._basis_near(mode.point, 0.0)
            if len(needed) <= len(basis) or self.solving.solver == "dense":
                break
            start, basis = mode.point, self._basis_near(mode.point)
        return LocalMode(mode, density)

    def _sample(self, peaks: list[Laplace], sampling: Sampling) -> Posterior:
        """Sample, and again if the draws need many more inducing times than were foreseen."""
        (centre, spread), *others = peaks
        normal = np.random.default_rng(0).standard_normal((20, len(spread)))
        likely = np.concatenate([at[: len(own)] + normal @ own.T for at, own in peaks])
        basis = self._basis(self.form.parameters.constrain(likely))
        for _ in range(3):
            density = self._density(basis)
            density.target().at(centre)
            density.likelihood.following = False  # so that no draw depends on where others ran
            posterior = sampling.sample(density.target(), centre, spread, others)
            needed = self._basis(self.form.thetas(posterior.thinned(20)))
            if len(needed) <= 1.3 * len(basis) or self.solving.solver == "dense":
                break
            basis = self._basis(self.form.thetas(posterior.thinned(100)))
        return posterior

    def _with_deviates(self, peak: LocalMode, sampling: Sampling) -> Posterior:
        """Start from the mode of the model in which individuals are alike."""
        form, shared = self.form, ~self._named("spread.")
        deviates = np.zeros(len(form.vary) * (self.cohort.individuals + 1))
        named = form.parameters.unconstrain(form.parameters.medians())
        named[shared] = peak.mode.point
        if sampling.method != "map":
            spread = 0.3 * np.eye(len(named))
            spread[np.ix_(shared, shared)] = peak.laplace().spread
            return self._sample([Laplace(np.append(named, deviates), spread)], sampling)
        # At a joint mode the spread would swell without bound, so it stays at its prior median.
        median = form.spread.quantile(0.5) if isinstance(form.spread, Prior) else form.spread
        held = replace(self, form=replace(form, spread=median), jacobian=False)
        mode = held.maximize(np.append(peak.mode.point, deviates), tolerance=1e-3).mode
        named[shared] = mode.point[: shared.sum()]
        values = form.parameters.constrain(named)[form.parameters.free]
        values = np.append(values, mode.point[shared.sum() :])
        return Posterior.at_mode(tuple(form.parameters.priors), values, mode.converged)

    def _named(self, word: str) -> FloatArray:
        return np.array([word in name for name in self.form.parameters.priors], dtype=bool)

    def _basis(self, thetas: FloatArray) -> Basis:
        return self.solving.basis(self.form, self.cohort, thetas)

    def _basis_near(self, u: FloatArray, reach: float = _NEARBY) -> Basis:
        named = u[: len(self.form.parameters.free)]
        return self._basis(self.form.parameters.constrain(named + np.array([[-reach], [reach]])))

    def _density(self, basis: Basis, tolerance: float = _TIGHT) -> Density:
        """Exact enough for a mode to be found within `tolerance`."""
        solver = self.solving.build(self.form, self.cohort, basis)
        return Density(
            Likelihood(self.form, self.cohort, solver, tolerance**0.5 / 10), self.jacobian
        )
