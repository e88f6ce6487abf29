"""A trajectory model with nothing left open: scale, kernels, mean and priors."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hiergp._utils.arrays import FloatArray, robust_sd
from hiergp._utils.records import Record
from hiergp.data.table import as_names
from hiergp.data.transforms import Transform
from hiergp.errors import DataError, SettingError
from hiergp.gp.hierarchical.covariance import HierarchicalCovariance
from hiergp.gp.kernels.base import Kernel, Product, Scales, Sum, or_default
from hiergp.gp.means import Custom, Mean, MeanScales
from hiergp.gp.parameters import Parameters
from hiergp.gp.priors import HalfNormal, LogNormal, Prior, PriorOrValue
from hiergp.kernels import RBF, Constant, IntegratedOU, Linear
from hiergp.trajectories.heterogeneity import IndividualVolatility
from hiergp.trajectories.mean_kernels import LinearisedMeanKernel, RandomEffectsKernel
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.specification import TrajectorySettings

_NOISE = LogNormal(median=0.15, log_sd=1.25)
_SPREAD = HalfNormal(0.75)
_TREND_SIGMA = 2.0
_SHARED, _OWN, _DEPARTURE = 0.7, 0.4, 0.1  # usual amplitudes; the last is around a mean
_FEW_TIMES = 64
_FEWEST_JOLTS = 5


class _Defaults(Scales):
    """Log-normal amplitudes span orders of magnitude, and leave no long tail towards zero."""

    def sigma_prior(self, per: float = 1.0) -> Prior:
        return LogNormal(median=self.amplitude / per, log_sd=1.1)

    def length_prior(self, column: str | None = None) -> Prior:
        return LogNormal(median=self.span() / 3, log_sd=0.8)


@dataclass(frozen=True)
class ResolvedModel(Record, tag="resolved_model"):
    """The curves live on the scale z = (transform(y) - centre) / scale."""

    transform: Transform
    centre: float
    scale: float
    population: Kernel
    arm: Kernel | None
    individual: Kernel
    noise: PriorOrValue
    mean: Mean | None
    vary: tuple[str, ...] = ()
    spread: PriorOrValue = None
    habits: IndividualVolatility | None = None

    @classmethod
    def of(
        cls,
        model: TrajectorySettings,
        cohort: Observations,
        dated: bool,
        transform: Transform,
        individual: Kernel,
    ) -> "ResolvedModel":
        """Everything else that `model` leaves open is scaled to `cohort`."""
        z = transform.forward(cohort.y)
        # A drifting slope forecasts best, but needs an inducing time at nearly every distinct time.
        bends = IntegratedOU() if len(cohort.times) <= _FEW_TIMES else RBF()
        population = model.population or (RBF() if model.mean else _line(cohort) + bends)
        amplitude = _DEPARTURE if model.mean and not model.population else _SHARED
        arm = model.arm_kernel or _line(cohort) + RBF()
        return cls(
            replace(transform, floored=not cohort.negative),
            float(z.mean()),
            float(z.std(ddof=1)) or 1.0,
            population.with_defaults(_scales(cohort, amplitude)),
            arm.with_defaults(_scales(cohort, _SHARED)) if cohort.arms > 1 else None,
            individual.with_defaults(_scales(cohort, _OWN)),
            or_default(model.noise, _noise(cohort, z)),
            model.mean and model.mean.with_defaults(_course(model.mean, cohort, dated)),
            tuple(dict.fromkeys(as_names(model.vary))),
            or_default(model.spread, _SPREAD),
        )

    def with_variation(self, cohort: Observations) -> "ResolvedModel":
        """Individuals differ in the mean's parameters, and drift only a little beyond that."""
        assert self.mean is not None
        variation = RandomEffectsKernel.of(self.mean, self.transform, self.scale, cohort)
        drift = Constant() + IntegratedOU() if isinstance(self.mean, Custom) else IntegratedOU()
        return replace(
            self, individual=variation + drift.with_defaults(_scales(cohort, _DEPARTURE))
        )

    def with_tangent(self, theta: FloatArray) -> "ResolvedModel":
        """For curves at a mode: the population also holds the doubt about the mean's parameters."""
        if self.mean is None or not Parameters(self.mean.parameters()).priors:
            return self
        at = theta[self.structure.places["mean"]]
        tangent = LinearisedMeanKernel(self.mean, self.transform, self.scale, at)
        return replace(self, population=self.population + tangent)

    @cached_property
    def parameters(self) -> Parameters:
        kernels = {"population": self.population, "arm": self.arm, "individual": self.individual}
        settings: dict[str, PriorOrValue] = {}
        for part, kernel in kernels.items():
            settings |= _prefixed(part, kernel.parameters() if kernel else {})
        settings["noise"] = self.noise
        settings |= _prefixed("spread", dict.fromkeys(self.vary, self.spread))
        return Parameters(settings | _prefixed("mean", self.mean.parameters() if self.mean else {}))

    @cached_property
    def structure(self) -> HierarchicalCovariance:
        varying = tuple(map(self._members, self.vary))
        mean_size = len(self.mean.parameters()) if self.mean else 0
        return HierarchicalCovariance(
            self.population, self.arm, self.individual, varying, mean_size
        )

    def thetas(self, values: FloatArray) -> FloatArray:
        """theta from the free parameters, followed by any deviates."""
        free = len(self.parameters.free)
        return np.concatenate(
            [self.parameters.complete(values[..., :free]), values[..., free:]], -1
        )

    def standardised(self, y: FloatArray) -> FloatArray:
        return (self.transform.forward(y) - self.centre) / self.scale

    def log_jacobian(self, y: FloatArray) -> float:
        """What turns a log density of z into one of `y`. At zero a root has none."""
        if self.transform.floored and not y.all():
            return np.nan
        return float(np.log(self.transform.forward_slope(y) / self.scale).sum())

    def natural(self, z: FloatArray) -> FloatArray:
        return self.transform.inverse(self.centre + self.scale * z)

    def trend(self, thetas: FloatArray, times: FloatArray) -> Any:
        """The parametric mean on the standardised scale, for one theta or a stack; else 0."""
        if self.mean is None:
            return 0.0
        if thetas.ndim > 1:
            return np.array([self.trend(theta, times) for theta in thetas])
        return self.standardised(self.mean.value(thetas[self.structure.places["mean"]], times))

    def _members(self, trait: str) -> tuple[int, ...]:
        """Which of an individual's parameters `trait` multiplies."""
        if trait == "noise":
            return (self.individual.size,)
        names = list(self.individual.parameters())
        chosen = [name.endswith(trait) for name in names]
        if trait == "sigma":
            chosen = np.logical_and(chosen, _sets_amplitude(self.individual)).tolist()
        if not any(chosen):
            raise SettingError(f"vary={trait!r} needs an individual kernel that has a {trait}.")
        return tuple(np.flatnonzero(chosen).tolist())


def _noise(cohort: Observations, z: FloatArray) -> PriorOrValue:
    """A shared baseline would pass for proof of no noise, so the later readings then fix it."""
    if not cohort.shares_baseline or len(jolts := cohort.jolts(z)[1]) < _FEWEST_JOLTS:
        return _NOISE
    return float(f"{robust_sd(jolts) / z.std(ddof=1):.3g}")


def _scales(cohort: Observations, amplitude: float) -> Scales:
    return _Defaults({"time": (float(cohort.times[0]), float(cohort.times[-1]))}, amplitude)


def _line(cohort: Observations) -> Kernel:
    """A level and a slope with wide, fixed priors.

    A few arms cannot tell how much arms differ. Learnt amplitudes would pull a real effect towards
    none, with a band too narrow to hold it.
    """
    return Constant(_TREND_SIGMA) + Linear(_TREND_SIGMA / float(np.ptp(cohort.times)))


def _sets_amplitude(kernel: Kernel) -> list[bool]:
    """False for the parameters of a constant level, and of a product's later factors."""
    if isinstance(kernel, Sum):
        return [flag for part in kernel.parts for flag in _sets_amplitude(part)]
    if isinstance(kernel, Product):
        first = kernel.parts[0]
        leading = [True] if isinstance(first, Constant) else _sets_amplitude(first)
        return leading + [False] * (kernel.size - first.size)
    return [not isinstance(kernel, Constant)] * kernel.size


def _prefixed(part: str, settings: dict[str, PriorOrValue]) -> dict[str, PriorOrValue]:
    return {f"{part}.{name}": setting for name, setting in settings.items()}


def _course(mean: Mean, cohort: Observations, dated: bool) -> MeanScales:
    first, last = cohort.times[[0, -1]].tolist()
    # Counting from the first visit keeps the default priors blind to a shift of time.
    near = isinstance(mean, Custom) or abs(first) <= last - first
    origin = 0.0 if mean.describes_start and near and not dated else first
    positive, time = cohort.y > 0, cohort.visits.time
    if isinstance(mean, Custom):
        return MeanScales(origin, last - first, 1.0, 1.0)
    if not positive.any():
        raise DataError(f"{type(mean).__name__} is a positive curve, but no reading is positive.")
    early, late = np.quantile(time[positive], [0.05, 0.9])
    sizes = [np.median(cohort.y[positive & rows]) for rows in (time <= early, time >= late)]
    return MeanScales(origin, last - first, *map(float, sizes))
