"""Kernels whose curves start from zero at an origin and never return to a mean.

With V(gap) the variance of a change over that gap, and times counted from the origin,
k(s, t) = (V(s) + V(t) - V(s - t)) / 2. This holds on both sides of the origin.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.gp.kernels.base import Scales, Term, Theta, or_default
from hiergp.gp.kernels.basic import ScalarParameterKernel, origin_or_earliest
from hiergp.gp.pairs import Pairs
from hiergp.gp.parameters import Role
from hiergp.gp.priors import PriorOrValue


@dataclass(frozen=True, repr=False)
class StationaryIncrements(ScalarParameterKernel):
    """Add `Constant()` for the level at the origin, which by default is the earliest time."""

    if TYPE_CHECKING:  # each subclass declares it as its last field

        @property
        def origin(self) -> Any: ...

    def _times(self, pairs: Pairs) -> tuple[FloatArray, FloatArray]:
        s, t = pairs.times
        return s - self.origin, t - self.origin

    def _distances(self, pairs: Pairs) -> list[FloatArray]:
        """From the origin to each of the two times, and between them."""

        def compute() -> list[FloatArray]:
            s, t = self._times(pairs)
            return [np.abs(x) for x in (s, t, s - t)]

        return pairs.cached(("distances", self.origin), compute)


@dataclass(frozen=True, repr=False)
class Brownian(StationaryIncrements, tag="brownian"):
    """A random walk from zero at the origin. Its curves have no slope.

    k(s, t) = sigma² min(s, t). Add `Constant` for the level at the origin.

    Parameters
    ----------
    sigma : Prior or float, optional
        The standard deviation of the change over one unit of time. By default half-normal, scaled
        to the response over the range of times.
    origin : float, optional
        The time from which s and t are counted. By default the earliest.

    Examples
    --------
    >>> import hiergp as hg
    >>> kernel = hg.kernels.Brownian(sigma=1, origin=0)
    >>> hg.covariance(kernel, [1, 2]).to_numpy().round(2)
    array([[1., 1.],
           [1., 2.]])
    """

    sigma: PriorOrValue = None
    origin: float | None = None

    @property
    def smooth(self) -> bool:
        return False

    def roles(self) -> dict[str, Role]:
        return {"sigma": "amplitude"}

    def with_defaults(self, scales: Scales) -> Self:
        sigma = or_default(self.sigma, scales.sigma_prior(per=scales.span() ** 0.5))
        return replace(self, sigma=sigma, origin=origin_or_earliest(self, self.origin, scales))

    def value(self, theta: Theta, pairs: Pairs) -> FloatArray:
        s, t, gap = self._distances(pairs)
        return theta[0] ** 2 / 2 * (s + t - gap)


@dataclass(frozen=True, repr=False)
class IntegratedOU(StationaryIncrements, tag="integrated_ou"):
    """A curve from zero at the origin, whose slope is an Ornstein-Uhlenbeck process.

    With l the length,
    k(s, t) = sigma² l² (2 min(s, t) / l + exp(-s / l) + exp(-t / l) - 1 - exp(-|s - t| / l)).
    Add `Constant` for the level at the origin.

    Parameters
    ----------
    length : Prior or float, optional
        About how long the curve keeps its direction. By default log-normal, scaled to the range
        of times.
    sigma : Prior or float, optional
        The standard deviation of the slope. By default half-normal, scaled to the response over
        the range of times.
    origin : float, optional
        The time from which s and t are counted. By default the earliest.

    Examples
    --------
    >>> import hiergp as hg
    >>> kernel = hg.kernels.IntegratedOU(length=2, sigma=1, origin=0)
    >>> hg.covariance(kernel, [1, 2]).to_numpy().round(2)
    array([[0.85, 1.47],
           [1.47, 2.94]])
    """

    length: PriorOrValue = None
    sigma: PriorOrValue = None
    origin: float | None = None

    def roles(self) -> dict[str, Role]:
        return {"length": "lengthscale", "sigma": "amplitude"}

    def with_defaults(self, scales: Scales) -> Self:
        return replace(
            self,
            length=or_default(self.length, scales.length_prior()),
            sigma=or_default(self.sigma, scales.sigma_prior(per=scales.span() / 2)),
            origin=origin_or_earliest(self, self.origin, scales),
        )

    def value(self, theta: Theta, pairs: Pairs) -> FloatArray:
        length, sigma = theta
        s, t, gap = (np.expm1(x) - x for x in self._exponents(length, pairs))
        return (sigma * length) ** 2 * (s + t - gap)

    def value_and_gradient(self, theta: Theta, pairs: Pairs) -> tuple[FloatArray, list[Term]]:
        value, by_sigma = super().value_and_gradient(theta, pairs)
        length, sigma = theta
        s, t, gap = (x * np.expm1(x) for x in self._exponents(length, pairs))
        return value, [
            Term(1 / length, 2 * value - (sigma * length) ** 2 * (s + t - gap)),
            *by_sigma,
        ]

    def slope(self, theta: Theta, pairs: Pairs, column: int = 0) -> FloatArray:
        (length, sigma), (s, t) = theta, self._times(pairs)
        own, gap = (np.sign(x) * np.expm1(-np.abs(x) / length) for x in (s, s - t))
        return sigma**2 * length * (gap - own)

    def slope_covariance(self, theta: Theta, pairs: Pairs, column: int = 0) -> FloatArray:
        return theta[1] ** 2 * np.exp(self._exponents(theta[0], pairs)[2])

    def _exponents(self, length: Any, pairs: Pairs) -> list[FloatArray]:
        return [x * (-1 / length) for x in self._distances(pairs)]
