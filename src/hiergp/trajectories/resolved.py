"""A trajectory model with nothing left open: scale, kernels, mean and priors."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from hiergp._utils.arrays import BoolArray, FloatArray, robust_sd
from hiergp._utils.records import Record
from hiergp.data.table import as_names
from hiergp.data.transforms import Transform
from hiergp.errors import DataError, SettingError
from hiergp.gp.hierarchical.covariance import HierarchicalCovariance
from hiergp.gp.hierarchical.inputs import CurveInputs
from hiergp.gp.hierarchical.level_kernel import LevelKernel
from hiergp.gp.kernels.base import Kernel, Product, Scales, Sum, or_default
from hiergp.gp.means import Custom, Mean, MeanScales
from hiergp.gp.parameters import Parameters, Role
from hiergp.gp.priors import HalfNormal, LogNormal, Prior, PriorOrValue
from hiergp.kernels import RBF, Constant, IntegratedOU, Linear
from hiergp.trajectories.legacy_fits import IndividualVolatility
from hiergp.trajectories.mean_kernels import LinearisedMeanKernel, RandomEffectsKernel
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.repeated_readings import Repeats
from hiergp.trajectories.scale_factors import ScaleFactors
from hiergp.trajectories.transient_kernel import Transient

if TYPE_CHECKING:
    from hiergp.trajectories.model import TrajectoryGP

_Entry = TypeVar("_Entry")

_NOISE = LogNormal(median=0.15, log_sd=1.25)  # from precise assays (0.01) to mostly noise (1)
_SPREAD = HalfNormal(0.75)  # most individuals are within a factor of 3 of the typical one
_TREND_SIGMA = 2.0  # wide, since the standardised readings have an sd of 1
# Prior medians of amplitudes, on the standardised scale.
_SHARED_SIGMA = 0.7  # shared curves explain about half of the variance,
_INDIVIDUAL_SIGMA = 0.4  # and each of an individual's few terms less
_DEPARTURE_SIGMA = 0.1  # around a parametric mean
# A wider one would let a shared curve stand in for the mean, whose parameters then mean little.
_SMALL_DEPARTURE = LogNormal(median=_DEPARTURE_SIGMA, log_sd=0.4)
_TRANSIENT_SIGMA = 0.5  # its four terms add up to the readings' sd
_NOISE_FLOOR = 1e-3  # keeps noiseless data well-conditioned, and is below any real noise
_FEWEST_PSEUDO_RESIDUALS = 5  # fewer give no usable robust sd


class _TrajectoryScales(Scales):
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
    volatility: IndividualVolatility | None = None
    """Only in a fit saved in format 1."""
    repeats: Repeats | None = None
    factors: ScaleFactors | None = None
    levels: tuple[LevelKernel, ...] = ()
    mean_arms: tuple[str, ...] = ()
    """The names of the arms, if each has its own parameters of the mean."""
    noise_floor: float = 0.0
    outliers: FloatArray | None = None
    """The readings that are gross errors, as in `Observations.readings`."""

    @classmethod
    def resolve(
        cls,
        model: "TrajectoryGP",
        observations: Observations,
        dated: bool,
        transform: Transform,
        individual: Kernel,
    ) -> "ResolvedModel":
        """Everything else that `model` leaves open is scaled to `observations`."""
        z = transform.forward(observations.y)
        population = model.population or (RBF() if model.mean else _free_curve(observations))
        amplitude = _DEPARTURE_SIGMA if model.mean and not model.population else _SHARED_SIGMA
        arm, own_means = None, False
        if observations.arm_count > 1:
            own_means = bool(model.mean and not model.arm_kernel) and _has_priors(model.mean)
            default = RBF(sigma=_SMALL_DEPARTURE) if own_means else _line(observations) + RBF()
            arm = (model.arm_kernel or default).with_defaults(_scales(observations, _SHARED_SIGMA))
        own_scales = _scales(observations, _INDIVIDUAL_SIGMA)
        levels = [
            LevelKernel.for_times(n, observations.visits.time) for n in observations.level_names
        ]
        return cls(
            replace(transform, floored=not observations.negative),
            float(z.mean()),
            float(z.std(ddof=1)) or 1.0,
            population.with_defaults(_scales(observations, amplitude)),
            arm,
            individual.with_defaults(own_scales),
            or_default(model.noise, _noise(observations, z)),
            model.mean and model.mean.with_defaults(_mean_scales(model.mean, observations, dated)),
            tuple(dict.fromkeys(as_names(model.vary))),
            or_default(model.spread, _SPREAD),
            levels=tuple(level.with_defaults(own_scales) for level in levels),
            mean_arms=observations.arm_names if own_means else (),
            noise_floor=_NOISE_FLOOR if model.noise is None else 0.0,
        )

    def with_random_effects(self, observations: Observations) -> "ResolvedModel":
        """Individuals differ in the mean's parameters, and drift only a little beyond that."""
        assert self.mean is not None
        random_effects = RandomEffectsKernel.of(self.mean, self.transform, self.scale, observations)
        drift = Constant() + IntegratedOU() if isinstance(self.mean, Custom) else IntegratedOU()
        drift = drift.with_defaults(_scales(observations, _DEPARTURE_SIGMA))
        return replace(self, individual=random_effects + drift)

    def with_small_departure(self) -> "ResolvedModel":
        """The population's default curve stays close to the mean, as the arms' do."""
        assert isinstance(self.population, RBF)
        return replace(self, population=replace(self.population, sigma=_SMALL_DEPARTURE))

    def with_linearised_mean(self, theta: FloatArray) -> "ResolvedModel":
        """At a mode: adds the uncertainty of the mean's parameters to the shared curves."""
        if self.mean is None or not Parameters(self.mean.parameters()).priors:
            return self
        sets = self.mean_parameters(theta)
        scale = self.scale * len(sets) ** 0.5
        kernels = [LinearisedMeanKernel(self.mean, self.transform, scale, at) for at in sets]
        if self.arm and self.mean_arms:  # one kernel serves all arms, so it takes their average
            return replace(self, arm=sum(kernels, self.arm))
        return replace(self, population=self.population + kernels[0])

    @cached_property
    def parameters(self) -> Parameters:
        levels = {f"within.{level.name}": level for level in self.levels}
        kernels = {"population": self.population, "arm": self.arm, **levels}
        kernels["individual"] = self.individual
        entries: dict[str, PriorOrValue] = {}
        roles: dict[str, Role] = {}
        for part, kernel in kernels.items():
            if kernel is not None:
                entries |= _prefixed(part, kernel.parameters())
                roles |= _prefixed(part, kernel.roles())
        spreads = {f"spread.{name}": self.spread for name in self.vary}
        mean = _prefixed("mean", self.mean.parameters()) if self.mean else {}
        if self.mean_arms:
            mean = {f"{name}[{arm}]": mean[name] for arm in self.mean_arms for name in mean}
        roles["noise"] = "noise"
        roles |= dict.fromkeys(spreads, "random_effect_sd")
        roles |= dict.fromkeys(mean, "mean")
        return Parameters(entries | {"noise": self.noise} | spreads | mean, roles)

    def free_in(self, part: str) -> BoolArray:
        """For each free parameter, whether it lies in that one of `structure.slices`."""
        span, free = self.structure.slices[part], self.parameters.free
        return (span.start <= free) & (free < span.stop)

    @cached_property
    def structure(self) -> HierarchicalCovariance:
        varying = tuple(map(self._scaled_parameters, self.vary))
        mean_size = len(self.mean.parameters()) * max(len(self.mean_arms), 1) if self.mean else 0
        arms = self.factors.arms if self.factors else np.empty((0, 0))
        return HierarchicalCovariance(
            self.population,
            self.arm,
            self.individual,
            varying,
            mean_size,
            self.levels,
            tuple(self.kinds_of_spread.values()) if arms.size else (),
            arms.shape[1],
            self.noise_floor,
        )

    @cached_property
    def kinds_of_spread(self) -> dict[str, tuple[int, ...]]:
        """The individual's amplitudes that each of an arm's factors multiplies.

        A drug may widen the range of growth rates and leave the wandering around them alone. With
        one factor for both, the many visits would outvote the few individuals.
        """
        names, roles = zip(*self.individual.roles().items(), strict=True)
        trend = [
            k
            for k, name in enumerate(names)
            if name == "linear.sigma" or roles[k] == "random_effect_sd"
        ]
        wandering = [k for k in self._scaled_parameters("sigma") if k not in trend]
        kinds = {"trend": tuple(trend), "wandering": tuple(wandering)}
        return {kind: members for kind, members in kinds.items() if members}

    def thetas(self, values: FloatArray) -> FloatArray:
        """theta from the free parameters. In format 1, sampled deviates may follow them."""
        free = len(self.parameters.free)
        named = self.parameters.complete(values[..., :free])
        return self.with_fixed_factors(np.concatenate([named, values[..., free:]], -1))

    def with_fixed_factors(self, thetas: FloatArray) -> FloatArray:
        if self.factors is None:
            return thetas
        return self.with_factors(thetas, self.factors.arms.ravel(), self.factors.individuals)

    def with_factors(
        self, thetas: FloatArray, arms: FloatArray, individuals: FloatArray
    ) -> FloatArray:
        """With these log factors: (..., arms' factors) and (..., individuals, `vary`)."""
        named, stack = thetas[..., : len(self.parameters.names)], thetas.shape[:-1]
        deviates = individuals / named[..., None, self.structure.slices["spread"]]
        arms = np.broadcast_to(arms, (*stack, arms.shape[-1]))
        return np.concatenate([named, arms, deviates.reshape(*stack, -1)], axis=-1)

    def with_pooled_volatility(self, thetas: FloatArray, visits: CurveInputs) -> FloatArray:
        """With each individual's volatility replaced by the root mean square of its arm's.

        The shared curves are inferred so. Growing tumours are also the volatile ones, and weights
        by volatility would draw the typical curves towards those that stand still.
        """
        if "volatility" not in self.vary:
            return thetas
        slices, entry, thetas = self.structure.slices, self.vary.index("volatility"), thetas.copy()
        deviates = thetas[:, slices["deviates"].start + entry :: len(self.vary)]
        spreads = thetas[:, [slices["spread"].start + entry]]
        for arm in np.unique(visits.arm):
            members = np.unique(visits.individual[visits.arm == arm])
            variance = np.exp(2 * spreads * deviates[:, members]).mean()
            deviates[:, members] = np.log(variance) / 2 / spreads
        return thetas

    def standardised(self, y: FloatArray) -> FloatArray:
        return (self.transform.forward(y) - self.centre) / self.scale

    def natural(self, z: FloatArray) -> FloatArray:
        return self.transform.inverse(self.centre + self.scale * z)

    def mean_parameters(self, theta: FloatArray) -> FloatArray:
        """(sets, parameters): one set for each arm, or one for all."""
        values = theta[..., self.structure.slices["mean"]]
        return values.reshape(*theta.shape[:-1], max(len(self.mean_arms), 1), -1)

    def trend_at(self, thetas: FloatArray, inputs: CurveInputs) -> Any:
        """The parametric mean on the standardised scale, for one theta or a stack; else 0."""
        if self.mean is None:
            return 0.0
        if thetas.ndim > 1:
            return np.array([self.trend_at(theta, inputs) for theta in thetas])
        sets, values = self.mean_parameters(thetas), np.empty(inputs.time.shape)
        arm = np.broadcast_to(inputs.arm, values.shape) % len(sets)
        for code, parameters in enumerate(sets):
            if (rows := arm == code).any():
                values[rows] = self.mean.value(parameters, inputs.time[rows])
        return self.standardised(values)

    def _scaled_parameters(self, varying: str) -> tuple[int, ...]:
        """Which of an individual's parameters an entry of `vary` multiplies."""
        if varying == "noise":
            return (self.individual.size,)
        if varying == "volatility":
            return self._scaled_parameters("sigma") + self._scaled_parameters("noise")
        roles = np.array(list(self.individual.roles().values()), dtype=str)
        if varying == "sigma":
            chosen = (roles == "amplitude") & np.array(_sets_amplitude(self.individual), dtype=bool)
        else:
            chosen = roles == "lengthscale"
        if not chosen.any():
            raise SettingError(f"vary={varying!r} needs an individual kernel that has a {varying}.")
        return tuple(np.flatnonzero(chosen).tolist())


def _noise(observations: Observations, z: FloatArray) -> PriorOrValue:
    """A shared baseline would pass for proof of no noise, so the later readings then fix it."""
    if not observations.shares_baseline:
        return _NOISE
    _, residuals = observations.pseudo_residuals(z)
    if len(residuals) < _FEWEST_PSEUDO_RESIDUALS:
        return _NOISE
    return float(f"{robust_sd(residuals) / z.std(ddof=1):.3g}")


def _scales(observations: Observations, amplitude: float) -> Scales:
    return _TrajectoryScales(
        {"time": (float(observations.times[0]), float(observations.times[-1]))}, amplitude
    )


def _free_curve(observations: Observations) -> Kernel:
    first, span = float(observations.times[0]), float(np.ptp(observations.times))
    transient = Transient(_scales(observations, _TRANSIENT_SIGMA).sigma_prior(), first, span)
    return _line(observations) + transient + IntegratedOU()


def _has_priors(mean: Mean | None) -> bool:
    return mean is not None and any(isinstance(s, Prior | None) for s in mean.parameters().values())


def _line(observations: Observations) -> Kernel:
    """A level and a slope with wide, fixed priors.

    A few arms cannot tell how much arms differ. Learnt amplitudes would pull a real effect towards
    none, with a band too narrow to hold it.
    """
    return Constant(_TREND_SIGMA) + Linear(_TREND_SIGMA / float(np.ptp(observations.times)))


def _sets_amplitude(kernel: Kernel) -> list[bool]:
    """False for the parameters of a constant level, and of a product's later factors."""
    if isinstance(kernel, Sum):
        return [flag for part in kernel.parts for flag in _sets_amplitude(part)]
    if isinstance(kernel, Product):
        first = kernel.parts[0]
        leading = [True] if isinstance(first, Constant) else _sets_amplitude(first)
        return leading + [False] * (kernel.size - first.size)
    return [not isinstance(kernel, Constant)] * kernel.size


def _prefixed(part: str, entries: dict[str, _Entry]) -> dict[str, _Entry]:
    return {f"{part}.{name}": entry for name, entry in entries.items()}


def _mean_scales(mean: Mean, observations: Observations, dated: bool) -> MeanScales:
    first, last = observations.times[[0, -1]].tolist()
    # Counting from the first visit keeps the default priors blind to a shift of time.
    near = isinstance(mean, Custom) or abs(first) <= last - first
    origin = 0.0 if mean.describes_start and near and not dated else first
    positive, time = observations.y > 0, observations.visits.time
    if isinstance(mean, Custom):
        return MeanScales(origin, last - first, 1.0, 1.0)
    if not positive.any():
        raise DataError(f"{type(mean).__name__} is a positive curve, but no reading is positive.")
    early, late = np.quantile(time[positive], [0.05, 0.9])
    sizes = [np.median(observations.y[positive & rows]) for rows in (time <= early, time >= late)]
    return MeanScales(origin, last - first, *map(float, sizes))
