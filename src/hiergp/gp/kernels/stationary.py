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
        weights, variance = self._geometry(theta)
        return self._profile(pairs.squared_distance(weights), variance)

    def value_and_gradient(self, theta: Theta, pairs: Pairs) -> tuple[FloatArray, list[Term]]:
        value, decay = self._value_and_decay(theta, pairs)
        by_weight, by_variance = self._factors(theta)
        return value, [Term(by_weight, decay, per_column=True), Term(by_variance, value)]

    def slope(self, theta: Theta, pairs: Pairs, column: int = 0) -> FloatArray:
        if not self.smooth:
            raise self._rough()
        weights, _ = self._geometry(theta)
        return -weights[column] * pairs.gap(column) * self._value_and_decay(theta, pairs)[1]

    def slope_covariance(self, theta: Theta, pairs: Pairs, column: int = 0) -> FloatArray:
        weights, _ = self._geometry(theta)
        squared = pairs.squared_distance(weights)
        share = weights[column] * pairs.gap(column) ** 2 / np.maximum(squared, 1e-300)
        decay = self._value_and_decay(theta, pairs)[1]
        return weights[column] * decay * (1 - share * self._bend(squared))

    @abstractmethod
    def _geometry(self, theta: Theta) -> tuple[list[Any], Any]:
        """The weight of each squared gap in r², and the variance."""

    @abstractmethod
    def _factors(self, theta: Theta) -> tuple[list[Any], Any]:
        """-½ d weight / dθ for each weight, and d log variance / dθ."""

    def _value_and_decay(self, theta: Theta, pairs: Pairs) -> tuple[FloatArray, FloatArray]:
        """k, and its decay -(dk/dr) / r."""
        weights, variance = self._geometry(theta)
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

    def _bend(self, squared: FloatArray) -> FloatArray:
        """-d log decay / d log r."""
        raise self._rough()


@dataclass(frozen=True, repr=False)
class Stationary(Radial):
    """With several predictors each has its own length (ARD); a mapping sets them by name."""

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

    def _geometry(self, theta: Theta) -> tuple[list[Any], Any]:
        return [length**-2.0 for length in theta[:-1]], theta[-1] ** 2

    def _factors(self, theta: Theta) -> tuple[list[Any], Any]:
        return [length**-3.0 for length in theta[:-1]], 2 / theta[-1]


@dataclass(frozen=True, repr=False)
class Gaussian(Radial):
    """The profile exp(-r² / 2)."""

    def _profile(self, squared: FloatArray, variance: Any) -> FloatArray:
        # Far pairs stop short of the subnormal numbers, on which arithmetic is very slow.
        if squared.max(initial=0) > 200:  # the test is much quicker than the cap
            np.minimum(squared, 200.0, out=squared)
        squared *= -0.5
        np.exp(squared, out=squared)
        return np.multiply(squared, variance, out=squared if np.ndim(variance) == 0 else None)

    def _relative_decay(self, squared: FloatArray) -> None:
        return None

    def _bend(self, squared: FloatArray) -> FloatArray:
        return squared


@dataclass(frozen=True, repr=False)
class RBF(Stationary, Gaussian, tag="rbf"):
    """sigma² exp(-r² / 2): very smooth curves."""


@dataclass(frozen=True, repr=False)
class Matern12(Stationary, tag="matern12"):
    """sigma² exp(-r): jagged curves, the Ornstein-Uhlenbeck process."""

    @property
    def smooth(self) -> bool:
        return False

    def _profile(self, squared: FloatArray, variance: Any) -> FloatArray:
        return variance * np.exp(-_distance(squared, 1))

    def _relative_decay(self, squared: FloatArray) -> FloatArray:
        return (squared > 1e-14) / np.sqrt(np.maximum(squared, 1e-14))


@dataclass(frozen=True, repr=False)
class Matern32(Stationary, tag="matern32"):
    """sigma² (1 + a) exp(-a) with a = √3 r: curves with a jagged slope."""

    def _profile(self, squared: FloatArray, variance: Any) -> FloatArray:
        a = _distance(squared, 3)
        return variance * (1 + a) * np.exp(-a)

    def _relative_decay(self, squared: FloatArray) -> FloatArray:
        return 3 / (1 + _distance(squared, 3))

    def _bend(self, squared: FloatArray) -> FloatArray:
        return _distance(squared, 3)


@dataclass(frozen=True, repr=False)
class Matern52(Stationary, tag="matern52"):
    """sigma² (1 + a + a²/3) exp(-a) with a = √5 r: curves with a smooth slope."""

    def _profile(self, squared: FloatArray, variance: Any) -> FloatArray:
        a = _distance(squared, 5)
        return variance * (1 + a + a * a / 3) * np.exp(-a)

    def _relative_decay(self, squared: FloatArray) -> FloatArray:
        a = _distance(squared, 5)
        return 5 * (1 + a) / (3 + 3 * a + a * a)

    def _bend(self, squared: FloatArray) -> FloatArray:
        a = _distance(squared, 5)
        return a * a / (1 + a)


def _distance(squared: FloatArray, order: int) -> FloatArray:
    return np.minimum(math.sqrt(order) * np.sqrt(squared), 100.0)
