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
    require_positive,
)
from hiergp.gp.pairs import Pairs
from hiergp.gp.parameters import Role
from hiergp.gp.priors import LogNormal, PriorOrValue


@dataclass(frozen=True, repr=False)
class ScalarParameterKernel(Kernel):
    """A kernel whose fields, apart from `origin`, are each one positive parameter."""

    def __post_init__(self) -> None:
        require_positive(self)

    def parameters(self) -> dict[str, PriorOrValue]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "origin"}

    @abstractmethod
    def value(self, theta: Theta, pairs: Pairs) -> FloatArray: ...

    def value_and_gradient(self, theta: Theta, pairs: Pairs) -> tuple[FloatArray, list[Term]]:
        # Only sigma, the last parameter. A kernel with more adds their derivatives.
        value = self.value(theta, pairs)
        return value, [Term(2 / theta[-1], value)]


def origin_or_earliest(kernel: Kernel, origin: float | None, scales: Scales) -> float:
    """`origin` as given, or else the earliest time."""
    if origin is None:
        return float(next(iter(scales.ranges.values()))[0])
    require_between(f"{type(kernel).__name__}'s origin", origin, -math.inf)
    return float(origin)


@dataclass(frozen=True, repr=False)
class Constant(ScalarParameterKernel, tag="constant"):
    """A level that does not change.

    k(s, t) = sigma².

    Parameters
    ----------
    sigma : Prior or float, optional
        The standard deviation of the level. By default half-normal, scaled to the response.

    Examples
    --------
    >>> import hiergp as hg
    >>> kernel = hg.kernels.Constant(sigma=2)
    >>> hg.covariance(kernel, [0, 1]).to_numpy().round(2)
    array([[4., 4.],
           [4., 4.]])
    """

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
class Linear(ScalarParameterKernel, tag="linear"):
    """A straight line with a normally distributed slope.

    k(s, t) = sigma² Σ_j (s_j - origin_j)(t_j - origin_j). Add `Constant` for an intercept.

    Parameters
    ----------
    sigma : Prior or float, optional
        The standard deviation of the slope. By default half-normal, scaled to the response over
        the range of the predictors.
    origin : float or tuple of float, optional
        Where the line is zero: one number, or one for each predictor. By default the lowest values.

    Examples
    --------
    >>> import hiergp as hg
    >>> kernel = hg.kernels.Linear(sigma=1, origin=0)
    >>> hg.covariance(kernel, [1, 2]).to_numpy().round(2)
    array([[1., 2.],
           [2., 4.]])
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
        diameter = math.hypot(*map(scales.span, scales.ranges))
        return replace(
            self,
            sigma=or_default(self.sigma, scales.sigma_prior(per=diameter)),
            origin=float(np.ravel(origin)[0]) if np.size(origin) == 1 else origin,
        )

    def value(self, theta: Theta, pairs: Pairs) -> FloatArray:
        def products() -> Any:
            sides = zip(pairs.left, pairs.right, self._origins(pairs), strict=True)
            return sum((s - origin) * (t - origin) for s, t, origin in sides)

        return theta[0] ** 2 * pairs.cached(("products", str(self.origin)), products)

    def slope(self, theta: Theta, pairs: Pairs, column: int = 0) -> FloatArray:
        offset = pairs.right[column] - self._origins(pairs)[column]
        return offset * self.slope_covariance(theta, pairs)

    def slope_covariance(self, theta: Theta, pairs: Pairs, column: int = 0) -> FloatArray:
        return theta[0] ** 2 + np.zeros(pairs.shape)

    def _origins(self, pairs: Pairs) -> Any:
        return self.origin if np.ndim(self.origin) else [self.origin] * len(pairs.left)  # type: ignore[arg-type]


@dataclass(frozen=True, repr=False)
class Periodic(ScalarParameterKernel, tag="periodic"):
    """Curves that repeat exactly, on one predictor.

    k(s, t) = sigma² exp(-2 sin²(π (s - t) / period) / length²). Multiply by `RBF` for a cycle
    whose shape drifts.

    Parameters
    ----------
    period : Prior or float, optional
        In the predictor's units. By default log-normal, scaled to the predictor's range.
    length : Prior or float, optional
        The lengthscale within a cycle. It has no unit, and below 1 gives spikes. By default
        ``LogNormal(1, 0.5)``.
    sigma : Prior or float, optional
        The standard deviation of the curve. By default half-normal, scaled to the response.

    Examples
    --------
    >>> import hiergp as hg
    >>> kernel = hg.kernels.Periodic(period=12, length=1, sigma=1)
    >>> hg.covariance(kernel, [0, 6, 12]).to_numpy().round(2)
    array([[1.  , 0.14, 1.  ],
           [0.14, 1.  , 0.14],
           [1.  , 0.14, 1.  ]])
    """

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
        curvature = np.cos(angle) - (np.sin(angle) / theta[1]) ** 2
        return (math.tau / (theta[0] * theta[1])) ** 2 * curvature * self.value(theta, pairs)

    def _angle(self, theta: Theta, pairs: Pairs) -> FloatArray:
        s, t = pairs.times
        return math.tau * (s - t) / theta[0]


@dataclass(frozen=True, repr=False)
class ExponentialBasis(ScalarParameterKernel, tag="exponential_basis"):
    """Curves that shrink, then regrow: a exp(-decay t) + b exp(growth t), with normal a and b.

    k(s, t) = decay_sigma² exp(-decay (s + t)) + growth_sigma² exp(growth (s + t)). It describes
    size itself, so it suits ``transform=None``.

    Parameters
    ----------
    decay : Prior or float, optional
        The rate of shrinking. By default log-normal around 5 / the range of times.
    decay_sigma : Prior or float, optional
        The standard deviation of a. By default half-normal, scaled to the response.
    growth : Prior or float, optional
        The rate of regrowth. By default log-normal around 2 / the range of times.
    growth_sigma : Prior or float, optional
        The standard deviation of b. By default half-normal, scaled to the response.
    origin : float, optional
        The time from which s and t are counted. By default the earliest.

    Examples
    --------
    >>> import hiergp as hg
    >>> kernel = hg.kernels.ExponentialBasis(decay=1, decay_sigma=1, growth=0.5, growth_sigma=1)
    >>> hg.covariance(kernel, [0, 1]).to_numpy().round(2)
    array([[2.  , 2.02],
           [2.02, 2.85]])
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
            origin=origin_or_earliest(self, self.origin, scales),
        )

    def value(self, theta: Theta, pairs: Pairs) -> FloatArray:
        return np.add(*self._components(theta, pairs)[1:])

    def value_and_gradient(self, theta: Theta, pairs: Pairs) -> tuple[FloatArray, list[Term]]:
        elapsed, decaying, growing = self._components(theta, pairs)
        return decaying + growing, [
            Term(-1.0, elapsed * decaying),
            Term(2 / theta[1], decaying),
            Term(1.0, elapsed * growing),
            Term(2 / theta[3], growing),
        ]

    def slope(self, theta: Theta, pairs: Pairs, column: int = 0) -> FloatArray:
        _, decaying, growing = self._components(theta, pairs)
        return theta[2] * growing - theta[0] * decaying

    def slope_covariance(self, theta: Theta, pairs: Pairs, column: int = 0) -> FloatArray:
        _, decaying, growing = self._components(theta, pairs)
        return theta[2] ** 2 * growing + theta[0] ** 2 * decaying

    def _components(self, theta: Theta, pairs: Pairs) -> tuple[FloatArray, FloatArray, FloatArray]:
        elapsed = np.add(*pairs.times) - 2 * (self.origin or 0.0)
        decaying, growing = (np.exp(np.clip(r * elapsed, -200, 200)) for r in (-theta[0], theta[2]))
        return elapsed, theta[1] ** 2 * decaying, theta[3] ** 2 * growing
