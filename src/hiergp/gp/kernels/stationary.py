"""Kernels that fall with distance: k = sigma² f(r), where r² = Σ_j (gap_j / length_j)²."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.errors import SettingError, in_words
from hiergp.gp.kernels.base import Kernel, Scales, Term, Theta, or_default, require_positive
from hiergp.gp.pairs import Pairs
from hiergp.gp.parameters import Role
from hiergp.gp.priors import PriorOrValue


@dataclass(frozen=True, repr=False)
class Radial(Kernel):
    """A function of a weighted distance r, whatever its parameters are called."""

    @property
    def stationary(self) -> bool:
        return True

    def value(self, theta: Theta, pairs: Pairs) -> FloatArray:
        weights, variance = self._weights_and_variance(theta)
        return self._profile(pairs.squared_distance(weights), variance)

    def value_and_gradient(self, theta: Theta, pairs: Pairs) -> tuple[FloatArray, list[Term]]:
        value, decay = self._value_and_decay(theta, pairs)
        by_weight, by_variance = self._chain_rule_factors(theta)
        return value, [Term(by_weight, decay, per_column=True), Term(by_variance, value)]

    def slope(self, theta: Theta, pairs: Pairs, column: int = 0) -> FloatArray:
        if not self.smooth:
            raise self._no_slope_error()
        weights, _ = self._weights_and_variance(theta)
        return -weights[column] * pairs.gap(column) * self._value_and_decay(theta, pairs)[1]

    def slope_covariance(self, theta: Theta, pairs: Pairs, column: int = 0) -> FloatArray:
        weights, _ = self._weights_and_variance(theta)
        squared = pairs.squared_distance(weights)
        fraction = weights[column] * pairs.gap(column) ** 2 / np.maximum(squared, 1e-300)
        decay = self._value_and_decay(theta, pairs)[1]
        return weights[column] * decay * (1 - fraction * self._decay_elasticity(squared))

    @abstractmethod
    def _weights_and_variance(self, theta: Theta) -> tuple[list[Any], Any]:
        """The weight of each squared gap in r², and the variance."""

    @abstractmethod
    def _chain_rule_factors(self, theta: Theta) -> tuple[list[Any], Any]:
        """-½ d weight / dθ for each weight, and d log variance / dθ."""

    def _value_and_decay(self, theta: Theta, pairs: Pairs) -> tuple[FloatArray, FloatArray]:
        """k, and its decay -(dk/dr) / r."""
        weights, variance = self._weights_and_variance(theta)
        squared = pairs.squared_distance(weights)
        relative_decay = self._relative_decay(squared)
        value = self._profile(squared, variance)
        return value, value if relative_decay is None else value * relative_decay

    @abstractmethod
    def _profile(self, squared: FloatArray, variance: Any) -> FloatArray:
        """k from r², which it may overwrite."""

    @abstractmethod
    def _relative_decay(self, squared: FloatArray) -> FloatArray | None:
        """decay / k, or None where that is 1."""

    def _decay_elasticity(self, squared: FloatArray) -> FloatArray:
        """-d log decay / d log r."""
        raise self._no_slope_error()


@dataclass(frozen=True, repr=False)
class Stationary(Radial):
    """A radial kernel with a lengthscale for each predictor (ARD), and an amplitude."""

    length: PriorOrValue | Mapping[str, PriorOrValue] = None
    sigma: PriorOrValue = None

    def __post_init__(self) -> None:
        require_positive(self)

    def parameters(self) -> dict[str, PriorOrValue]:
        if isinstance(self.length, Mapping):
            return {f"length.{name}": s for name, s in self.length.items()} | {"sigma": self.sigma}
        return {"length": self.length, "sigma": self.sigma}

    def roles(self) -> dict[str, Role]:
        return {**dict.fromkeys(self.parameters(), "lengthscale"), "sigma": "amplitude"}

    def with_defaults(self, scales: Scales) -> Self:
        length = self.length
        given = length if isinstance(length, Mapping) else dict.fromkeys(scales.ranges, length)
        if unknown := [repr(name) for name in given if name not in scales.ranges]:
            raise SettingError(f"A length is given for {in_words(unknown)}, which is no predictor.")
        lengths = {c: or_default(given.get(c), scales.length_prior(c)) for c in scales.ranges}
        return replace(
            self,
            length=lengths if len(lengths) > 1 else lengths.popitem()[1],
            sigma=or_default(self.sigma, scales.sigma_prior()),
        )

    def _weights_and_variance(self, theta: Theta) -> tuple[list[Any], Any]:
        return [length**-2.0 for length in theta[:-1]], theta[-1] ** 2

    def _chain_rule_factors(self, theta: Theta) -> tuple[list[Any], Any]:
        return [length**-3.0 for length in theta[:-1]], 2 / theta[-1]


@dataclass(frozen=True, repr=False)
class Gaussian(Radial):
    """The profile exp(-r² / 2)."""

    def _profile(self, squared: FloatArray, variance: Any) -> FloatArray:
        # Far pairs stop short of the subnormal numbers, on which arithmetic is very slow.
        cap = 40.0 if squared.dtype == np.float32 else 200.0
        if squared.max(initial=0) > cap:  # the test is much quicker than the cap
            np.minimum(squared, cap, out=squared)
        squared *= -0.5
        np.exp(squared, out=squared)
        return np.multiply(squared, variance, out=squared if np.ndim(variance) == 0 else None)

    def _rounding_scale(self, theta: Theta, variances: FloatArray) -> float:
        weights, variance = self._weights_and_variance(theta)
        return float(variance * (1 + variances @ weights))  # r² is a difference of such squares

    def _relative_decay(self, squared: FloatArray) -> None:
        return None

    def _decay_elasticity(self, squared: FloatArray) -> FloatArray:
        return squared


@dataclass(frozen=True, repr=False)
class RBF(Stationary, Gaussian, tag="rbf"):
    """The squared exponential kernel, for very smooth curves.

    k(s, t) = sigma² exp(-r² / 2),
    where r² = Σ_j ((s_j - t_j) / length_j)².

    Parameters
    ----------
    length : Prior, float or mapping, optional
        The lengthscale, in the predictor's units. With several predictors each has its own (ARD),
        and a mapping sets them by name. By default log-normal, scaled to the predictor's range.
    sigma : Prior or float, optional
        The standard deviation of the curve. By default half-normal, scaled to the response.

    Examples
    --------
    >>> import hiergp as hg
    >>> kernel = hg.kernels.RBF(length=2, sigma=1)
    >>> hg.covariance(kernel, [0, 1]).to_numpy().round(2)
    array([[1.  , 0.88],
           [0.88, 1.  ]])
    """


@dataclass(frozen=True, repr=False)
class Matern12(Stationary, tag="matern12"):
    """The Matérn 1/2 (Ornstein-Uhlenbeck) kernel, for jagged curves with no slope.

    k(s, t) = sigma² exp(-r),
    where r² = Σ_j ((s_j - t_j) / length_j)².

    Parameters
    ----------
    length : Prior, float or mapping, optional
        The lengthscale, in the predictor's units. With several predictors each has its own (ARD),
        and a mapping sets them by name. By default log-normal, scaled to the predictor's range.
    sigma : Prior or float, optional
        The standard deviation of the curve. By default half-normal, scaled to the response.

    Examples
    --------
    >>> import hiergp as hg
    >>> kernel = hg.kernels.Matern12(length=2, sigma=1)
    >>> hg.covariance(kernel, [0, 1]).to_numpy().round(2)
    array([[1.  , 0.61],
           [0.61, 1.  ]])
    """

    @property
    def smooth(self) -> bool:
        return False

    def _profile(self, squared: FloatArray, variance: Any) -> FloatArray:
        return variance * np.exp(-_distance(squared, 1))

    def _relative_decay(self, squared: FloatArray) -> FloatArray:
        return (squared > 1e-14) / np.sqrt(np.maximum(squared, 1e-14))


@dataclass(frozen=True, repr=False)
class Matern32(Stationary, tag="matern32"):
    """The Matérn 3/2 kernel, for curves with a jagged slope.

    k(s, t) = sigma² (1 + √3 r) exp(-√3 r),
    where r² = Σ_j ((s_j - t_j) / length_j)².

    Parameters
    ----------
    length : Prior, float or mapping, optional
        The lengthscale, in the predictor's units. With several predictors each has its own (ARD),
        and a mapping sets them by name. By default log-normal, scaled to the predictor's range.
    sigma : Prior or float, optional
        The standard deviation of the curve. By default half-normal, scaled to the response.

    Examples
    --------
    >>> import hiergp as hg
    >>> kernel = hg.kernels.Matern32(length=2, sigma=1)
    >>> hg.covariance(kernel, [0, 1]).to_numpy().round(2)
    array([[1.  , 0.78],
           [0.78, 1.  ]])
    """

    def _profile(self, squared: FloatArray, variance: Any) -> FloatArray:
        a = _distance(squared, 3)
        return variance * (1 + a) * np.exp(-a)

    def _relative_decay(self, squared: FloatArray) -> FloatArray:
        return 3 / (1 + _distance(squared, 3))

    def _decay_elasticity(self, squared: FloatArray) -> FloatArray:
        return _distance(squared, 3)


@dataclass(frozen=True, repr=False)
class Matern52(Stationary, tag="matern52"):
    """The Matérn 5/2 kernel, for curves with a smooth slope.

    k(s, t) = sigma² (1 + √5 r + 5 r² / 3) exp(-√5 r),
    where r² = Σ_j ((s_j - t_j) / length_j)².

    Parameters
    ----------
    length : Prior, float or mapping, optional
        The lengthscale, in the predictor's units. With several predictors each has its own (ARD),
        and a mapping sets them by name. By default log-normal, scaled to the predictor's range.
    sigma : Prior or float, optional
        The standard deviation of the curve. By default half-normal, scaled to the response.

    Examples
    --------
    >>> import hiergp as hg
    >>> kernel = hg.kernels.Matern52(length=2, sigma=1)
    >>> hg.covariance(kernel, [0, 1]).to_numpy().round(2)
    array([[1.  , 0.83],
           [0.83, 1.  ]])
    """

    def _profile(self, squared: FloatArray, variance: Any) -> FloatArray:
        a = _distance(squared, 5)
        return variance * (1 + a + a * a / 3) * np.exp(-a)

    def _relative_decay(self, squared: FloatArray) -> FloatArray:
        a = _distance(squared, 5)
        return 5 * (1 + a) / (3 + 3 * a + a * a)

    def _decay_elasticity(self, squared: FloatArray) -> FloatArray:
        a = _distance(squared, 5)
        return a * a / (1 + a)


def _distance(squared: FloatArray, order: int) -> FloatArray:
    return np.minimum(math.sqrt(order) * np.sqrt(squared), 100.0)
