"""Kernels with a few plain parameters: levels, lines, cycles and exponentials."""

import math
from abc import abstractmethod
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.errors import SettingError, require_between
from hiergp.gp.kernels.base import (
    Kernel,
    Scales,
    Term,
    Theta,
    or_default,
    remembered,
    require_positive,
)
from hiergp.gp.pairs import Pairs
from hiergp.gp.parameters import Role
from hiergp.gp.priors import LogNormal, PriorOrValue


@dataclass(frozen=True, repr=False)
class Simple(Kernel):
    """Every field but `origin` is a positive parameter."""

    def __post_init__(self) -> None:
        require_positive(self)

    def parameters(self) -> dict[str, PriorOrValue]:
        return {f.name: vars(self)[f.name] for f in fields(self) if f.name != "origin"}

    @abstractmethod
    def value(self, theta: Theta, pairs: Pairs) -> FloatArray: ...

    def value_and_gradient(self, theta: Theta, pairs: Pairs) -> tuple[FloatArray, list[Term]]:
        """For a kernel whose only parameter is its sigma."""
        value = self.value(theta, pairs)
        return value, [Term(2 / theta[-1], value)]

    def _origin(self, scales: Scales) -> float:
        """As given, or else the earliest time."""
        origin = vars(self)["origin"]
        if origin is None:
            return float(next(iter(scales.ranges.values()))[0])
        require_between(f"{type(self).__name__}'s origin", origin, -math.inf)
        return float(origin)


@dataclass(frozen=True, repr=False)
class Constant(Simple, tag="constant"):
    """sigma²: a level that does not change."""

    sigma: PriorOrValue = None

    @property
    def stationary(self) -> bool:
        return True

    def roles(self) -> dict[str, Role]:
        return {"sigma": "amplitude"}

    def with_defaults(self, scales: Scales) -> Self:
        return replace(self, sigma=or_default(self.sigma, scales.sigma_prior()))

    def value(self, theta: Theta, pairs: Pairs) -> FloatArray:
        return theta[0] ** 2 + np.zeros(pairs.shape)

    def slope(self, theta: Theta, pairs: Pairs, column: int = 0) -> FloatArray:
        return 0 * self.value(theta, pairs)

    slope_covariance = slope


@dataclass(frozen=True, repr=False)
class Linear(Simple, tag="linear"):
    """sigma² Σ_j (s_j - origin_j)(t_j - origin_j): a line whose slope has sd sigma.

    The line is zero at `origin`, by default the lowest value of each predictor.
    """

    sigma: PriorOrValue = None
    origin: float | tuple[float, ...] | None = None

    def roles(self) -> dict[str, Role]:
        return {"sigma": "amplitude"}

    def with_defaults(self, scales: Scales) -> Self:
        lowest = tuple(float(low) for low, _ in scales.ranges.values())
        origin = lowest if self.origin is None else self.origin
        if np.size(origin) not in (1, len(lowest)):
            raise SettingError("Linear's origin must be one number, or one for each predictor.")
        reach = math.hypot(*map(scales.span, scales.ranges))
        return replace(
            self,
            sigma=or_default(self.sigma, scales.sigma_prior(per=reach)),
            origin=float(np.ravel(origin)[0]) if np.size(origin) == 1 else origin,
        )

    def value(self, theta: Theta, pairs: Pairs) -> FloatArray:
        def products() -> Any:
            sides = zip(pairs.left, pairs.right, self._origins(pairs), strict=True)
            return sum((s - origin) * (t - origin) for s, t, origin in sides)

        return theta[0] ** 2 * remembered(pairs, ("products", str(self.origin)), products)

    def slope(self, theta: Theta, pairs: Pairs, column: int = 0) -> FloatArray:
        offset = pairs.right[column] - self._origins(pairs)[column]
        return offset * self.slope_covariance(theta, pairs)

    def slope_covariance(self, theta: Theta, pairs: Pairs, column: int = 0) -> FloatArray:
        return theta[0] ** 2 + np.zeros(pairs.shape)

    def _origins(self, pairs: Pairs) -> Any:
        return self.origin if np.ndim(self.origin) else [self.origin] * len(pairs.left)  # type: ignore[arg-type]


@dataclass(frozen=True, repr=False)
class Periodic(Simple, tag="periodic"):
    """sigma² exp(-2 sin²(π gap / period) / length²). `length` has no unit; below 1 gives spikes."""

    period: PriorOrValue = None
    length: PriorOrValue = None
    sigma: PriorOrValue = None

    @property
    def stationary(self) -> bool:
        return True

    def roles(self) -> dict[str, Role]:
        return {"period": "period", "length": "lengthscale", "sigma": "amplitude"}

    def with_defaults(self, scales: Scales) -> Self:
        return replace(
            self,
            period=or_default(self.period, scales.length_prior()),
            length=or_default(self.length, LogNormal(median=1.0, log_sd=0.5)),
            sigma=or_default(self.sigma, scales.sigma_prior()),
        )

    def value_and_gradient(self, theta: Theta, pairs: Pairs) -> tuple[FloatArray, list[Term]]:
        period, length, sigma = theta
        angle, value = self._angle(theta, pairs), self.value(theta, pairs)
        return value, [
            Term(1 / (period * length**2), value * angle * np.sin(angle)),
            Term(2 / length**3, value * (1 - np.cos(angle))),
            Term(2 / sigma, value),
        ]

    def value(self, theta: Theta, pairs: Pairs) -> FloatArray:
        return theta[2] ** 2 * np.exp((np.cos(self._angle(theta, pairs)) - 1) / theta[1] ** 2)

    def slope(self, theta: Theta, pairs: Pairs, column: int = 0) -> FloatArray:
        rate = math.tau / (theta[0] * theta[1] ** 2)
        return -rate * np.sin(self._angle(theta, pairs)) * self.value(theta, pairs)

    def slope_covariance(self, theta: Theta, pairs: Pairs, column: int = 0) -> FloatArray:
        angle = self._angle(theta, pairs)
        bend = np.cos(angle) - (np.sin(angle) / theta[1]) ** 2
        return (math.tau / (theta[0] * theta[1])) ** 2 * bend * self.value(theta, pairs)

    def _angle(self, theta: Theta, pairs: Pairs) -> FloatArray:
        s, t = pairs.times
        return math.tau * (s - t) / theta[0]


@dataclass(frozen=True, repr=False)
class ExponentialBasis(Simple, tag="exponential_basis"):
    """Shrink, then regrow: a exp(-decay t) + b exp(growth t), with normal a and b.

    k = decay_sigma² exp(-decay (s + t)) + growth_sigma² exp(growth (s + t)), with times counted
    from `origin`, by default the earliest. It describes size itself, so it suits `transform=None`.
    """

    decay: PriorOrValue = None
    decay_sigma: PriorOrValue = None
    growth: PriorOrValue = None
    growth_sigma: PriorOrValue = None
    origin: float | None = None

    def roles(self) -> dict[str, Role]:
        return {
            "decay": "rate",
            "decay_sigma": "amplitude",
            "growth": "rate",
            "growth_sigma": "amplitude",
        }

    def with_defaults(self, scales: Scales) -> Self:
        return replace(
            self,
            decay=or_default(self.decay, LogNormal(median=5 / scales.span(), log_sd=1.0)),
            decay_sigma=or_default(self.decay_sigma, scales.sigma_prior(per=0.5)),
            growth=or_default(self.growth, LogNormal(median=2 / scales.span(), log_sd=0.5)),
            growth_sigma=or_default(self.growth_sigma, scales.sigma_prior()),
            origin=self._origin(scales),
        )

    def value(self, theta: Theta, pairs: Pairs) -> FloatArray:
        return np.add(*self._halves(theta, pairs)[1:])

    def value_and_gradient(self, theta: Theta, pairs: Pairs) -> tuple[FloatArray, list[Term]]:
        elapsed, falling, rising = self._halves(theta, pairs)
        return falling + rising, [
            Term(-1.0, elapsed * falling),
            Term(2 / theta[1], falling),
            Term(1.0, elapsed * rising),
            Term(2 / theta[3], rising),
        ]

    def slope(self, theta: Theta, pairs: Pairs, column: int = 0) -> FloatArray:
        _, falling, rising = self._halves(theta, pairs)
        return theta[2] * rising - theta[0] * falling

    def slope_covariance(self, theta: Theta, pairs: Pairs, column: int = 0) -> FloatArray:
        _, falling, rising = self._halves(theta, pairs)
        return theta[2] ** 2 * rising + theta[0] ** 2 * falling

    def _halves(self, theta: Theta, pairs: Pairs) -> tuple[FloatArray, FloatArray, FloatArray]:
        elapsed = np.add(*pairs.times) - 2 * (self.origin or 0.0)
        falling, rising = (np.exp(np.clip(r * elapsed, -200, 200)) for r in (-theta[0], theta[2]))
        return elapsed, theta[1] ** 2 * falling, theta[3] ** 2 * rising
