"""Prior distributions. Each is the true density of the parameter in its natural units."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, TypeAlias, cast

import numpy as np
from scipy import special

from hiergp._utils.records import Record
from hiergp.errors import require_between

_LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


def with_short_numbers(record: Record) -> str:
    """The call that makes a prior, kernel or mean, without the settings that are left open."""

    def short(value: Any) -> str:
        if isinstance(value, dict):
            return f"{{{', '.join(f'{name!r}: {short(each)}' for name, each in value.items())}}}"
        if isinstance(value, tuple):
            return f"({', '.join(map(short, value))})"
        if isinstance(value, float):  # a year or a date needs more than four digits
            return f"{value:.4g}" if abs(value) < 100 else f"{round(value, 2):.12g}"
        return str(value)

    given = {field.name: vars(record)[field.name] for field in fields(cast(Any, record))}
    settings = [f"{name}={short(value)}" for name, value in given.items() if value is not None]
    return f"{type(record).__name__}({', '.join(settings)})"


@dataclass(frozen=True)
class Prior(Record, ABC):
    """A distribution on the positive numbers, unless `support` says otherwise."""

    def __post_init__(self) -> None:
        for field in fields(self):
            least = -math.inf if field.name == "mean" else 0
            require_between(f"{type(self).__name__}'s {field.name}", vars(self)[field.name], least)

    __repr__ = with_short_numbers

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, math.inf

    @abstractmethod
    def log_density(self, x: Any) -> Any:
        """The normalised log density, elementwise."""

    @abstractmethod
    def slope(self, x: Any) -> Any:
        """The derivative of the log density."""

    @abstractmethod
    def quantile(self, probability: Any) -> Any:
        """The inverse of the distribution function."""


PriorOrValue: TypeAlias = Prior | float | None
"""A prior, a number that fixes the parameter, or None for a default scaled to the data."""


@dataclass(frozen=True, repr=False)
class Normal(Prior, tag="normal"):
    """For a parameter of either sign."""

    mean: float
    sd: float

    @property
    def support(self) -> tuple[float, float]:
        return -math.inf, math.inf

    def log_density(self, x: Any) -> Any:
        return -0.5 * ((x - self.mean) / self.sd) ** 2 - math.log(self.sd) - _LOG_ROOT_TWO_PI

    def slope(self, x: Any) -> Any:
        return (self.mean - x) / self.sd**2

    def quantile(self, probability: Any) -> Any:
        return self.mean + self.sd * special.ndtri(probability)


@dataclass(frozen=True, repr=False)
class LogNormal(Prior, tag="log_normal"):
    """log x ~ Normal(log median, log_sd)."""

    median: float
    log_sd: float

    def log_density(self, x: Any) -> Any:
        log_x = np.log(x)
        z = (log_x - math.log(self.median)) / self.log_sd
        return -0.5 * z * z - log_x - (math.log(self.log_sd) + _LOG_ROOT_TWO_PI)

    def slope(self, x: Any) -> Any:
        return -(np.log(x / self.median) / self.log_sd**2 + 1) / x

    def quantile(self, probability: Any) -> Any:
        return self.median * np.exp(self.log_sd * special.ndtri(probability))


@dataclass(frozen=True, repr=False)
class HalfNormal(Prior, tag="half_normal"):
    """The absolute value of a Normal(0, scale)."""

    scale: float

    def log_density(self, x: Any) -> Any:
        return -0.5 * (x / self.scale) ** 2 - (math.log(self.scale / 2) + _LOG_ROOT_TWO_PI)

    def slope(self, x: Any) -> Any:
        return -x / self.scale**2

    def quantile(self, probability: Any) -> Any:
        return self.scale * special.ndtri((1 + probability) / 2)


@dataclass(frozen=True, repr=False)
class InverseGamma(Prior, tag="inverse_gamma"):
    """Density proportional to x^(-shape - 1) exp(-scale / x)."""

    shape: float
    scale: float

    def log_density(self, x: Any) -> Any:
        constant = self.shape * math.log(self.scale) - math.lgamma(self.shape)
        return constant - (self.shape + 1) * np.log(x) - self.scale / x

    def slope(self, x: Any) -> Any:
        return (self.scale / x - self.shape - 1) / x

    def quantile(self, probability: Any) -> Any:
        return self.scale / special.gammainccinv(self.shape, probability)


@dataclass(frozen=True, repr=False)
class Beta(Prior, tag="beta"):
    """x / upper ~ Beta(a, b)."""

    a: float
    b: float
    upper: float = 1.0

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, self.upper

    def log_density(self, x: Any) -> Any:
        share = x / self.upper
        constant = special.betaln(self.a, self.b) + math.log(self.upper)
        return special.xlogy(self.a - 1, share) + special.xlog1py(self.b - 1, -share) - constant

    def slope(self, x: Any) -> Any:
        return (self.a - 1) / x - (self.b - 1) / (self.upper - x)

    def quantile(self, probability: Any) -> Any:
        return self.upper * special.betaincinv(self.a, self.b, probability)
