"""A parametric mean's first estimate, and the kernels by which curves vary around it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.data.transforms import Transform
from hiergp.gp.kernels.base import Kernel, Scales, Term, Theta
from hiergp.gp.means import Mean
from hiergp.gp.pairs import Pairs
from hiergp.gp.parameters import Parameters, Role
from hiergp.gp.priors import LogNormal, PriorOrValue
from hiergp.trajectories.observations import Observations

_RELATIVE_SPREAD = LogNormal(median=0.25, log_sd=0.7)  # individuals differ by 6% to 100%
_STEP = 1e-4  # relative, for central differences
_NORMAL_IQR = 1.349


@dataclass(frozen=True, eq=False, repr=False)
class RandomEffectsKernel(Kernel, tag="random_effects_kernel"):
    """Each individual has its own value of the mean's parameters, to first order around `at`.

    k = Σ_p sigma_p² J_p(s) J_p(t), where J_p is the standardised mean's slope in log p, or for a
    share in its logit. Without it, typical rates would seem surer than a few individuals allow.
    """

    mean: Mean
    transform: Transform
    scale: float
    at: FloatArray
    spreads: dict[str, PriorOrValue]

    _parameter_prefix = "variation"

    @classmethod
    def of(
        cls, mean: Mean, transform: Transform, scale: float, observations: Observations
    ) -> "RandomEffectsKernel":
        spreads = dict.fromkeys(Parameters(mean.parameters()).priors, _RELATIVE_SPREAD)
        return cls(
            mean, transform, scale, least_squares(mean, transform, scale, observations), {**spreads}
        )

    def __repr__(self) -> str:
        return f"Variation({', '.join(f'{name}={s!r}' for name, s in self.spreads.items())})"

    @property
    def smooth(self) -> bool:
        return True

    def parameters(self) -> dict[str, PriorOrValue]:
        return self.spreads

    def roles(self) -> dict[str, Role]:
        return dict.fromkeys(self.spreads, "random_effect_sd")

    def with_defaults(self, scales: Scales) -> Self:
        return replace(self)

    def value_and_gradient(self, theta: Theta, pairs: Pairs) -> tuple[FloatArray, list[Term]]:
        def products() -> list[FloatArray]:
            return list(map(np.multiply, *map(self._slopes, pairs.times)))

        terms = list(map(Term, theta, pairs.cached(id(self), products, max_pairs=np.inf)))
        value = sum((sigma**2 * base for sigma, base, _ in terms), np.zeros(pairs.shape))
        return value, [term._replace(factor=2 * term.factor) for term in terms]

    def _slopes(self, times: FloatArray) -> list[FloatArray]:
        parameters = Parameters(self.mean.parameters())
        free = self.at[parameters.free]
        sizes = _STEP * free * (1 - free / parameters.upper)
        steps = sizes[:, None] * np.eye(len(self.at))[parameters.free]
        slopes = _slopes(self.mean, self.transform, self.at, steps, times)
        return [slope / self.scale for slope in slopes]


@dataclass(frozen=True, eq=False, repr=False)
class LinearisedMeanKernel(Kernel, tag="linearised_mean_kernel"):
    """The priors of the mean's parameters, to first order around `at`, as a shared curve.

    A mode fixes these parameters, though they carry most of the population's uncertainty.
    """

    mean: Mean
    transform: Transform
    scale: float
    at: FloatArray

    @property
    def smooth(self) -> bool:
        return True

    def parameters(self) -> dict[str, PriorOrValue]:
        return {}

    def with_defaults(self, scales: Scales) -> Self:
        return self

    def value_and_gradient(self, theta: Theta, pairs: Pairs) -> tuple[FloatArray, list[Term]]:
        left, right = (
            _slopes(self.mean, self.transform, self.at, self._steps, times) for times in pairs.times
        )
        return sum(map(np.multiply, left, right), np.zeros(pairs.shape)) / self.scale**2, []

    @cached_property
    def _steps(self) -> FloatArray:
        parameters = Parameters(self.mean.parameters())
        low, _, high = _quartiles(parameters)
        moves = np.diag(_STEP * (high - low) / _NORMAL_IQR)
        return parameters.constrain(parameters.unconstrain(self.at) + moves) - self.at


def least_squares(
    mean: Mean, transform: Transform, scale: float, observations: Observations
) -> FloatArray:
    """The mean's parameters that fit the pooled readings best, held lightly by their priors."""
    from scipy import optimize

    parameters, z = Parameters(mean.parameters()), transform.forward(observations.y)
    if not parameters.priors:
        return parameters.medians()
    low, centre, high = _quartiles(parameters)
    places = np.searchsorted(observations.times, observations.visits.time)

    def residuals(steps: FloatArray) -> FloatArray:
        theta = parameters.constrain(centre + (high - low) * steps)
        residual = (z - transform.forward(mean.value(theta, observations.times))[places]) / scale
        return np.append(np.clip(np.nan_to_num(residual, nan=1e3), -1e3, 1e3), 0.3 * steps)

    with np.errstate(all="ignore"):
        steps = optimize.least_squares(residuals, np.zeros(len(centre))).x
    return parameters.constrain(centre + (high - low) * steps)


def _quartiles(parameters: Parameters) -> FloatArray:
    """Of the priors, on the real line."""
    levels = np.array([0.25, 0.5, 0.75])
    quartiles = np.array([prior.quantile(levels) for prior in parameters.priors.values()])
    return parameters.unconstrain(parameters.complete(quartiles.T))


def _slopes(
    mean: Mean, transform: Transform, at: FloatArray, steps: FloatArray, times: FloatArray
) -> list[FloatArray]:
    """Of the transformed mean along each of `steps`, which are `_STEP` long."""
    ends = ([transform.forward(mean.value(at + move, times)) for move in (s, -s)] for s in steps)
    return [(up - down) / (2 * _STEP) for up, down in ends]
