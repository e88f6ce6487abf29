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

    given = {field.name: getattr(record, field.name) for field in fields(cast(Any, record))}
    settings = [f"{name}={short(value)}" for name, value in given.items() if value is not None]
    return f"{type(record).__name__}({', '.join(settings)})"


@dataclass(frozen=True)
class Prior(Record, ABC):
    """The base of every prior: a distribution of a parameter in its natural units.

    Wherever a prior is accepted, a plain number fixes the parameter instead.
    """

    def __post_init__(self) -> None:
        for field in fields(self):
            lower = -math.inf if field.name == "mean" else 0
            require_between(
                f"{type(self).__name__}'s {field.name}", getattr(self, field.name), lower
            )

    __repr__ = with_short_numbers

    @property
    def support(self) -> tuple[float, float]:
        """The lower and upper end of the possible values."""
        return 0.0, math.inf

    @abstractmethod
    def log_density(self, x: Any) -> Any:
        """Evaluate the normalised log density.

        Parameters
        ----------
        x : float or ndarray
            Values of the parameter, within the support.

        Returns
        -------
        float or ndarray
            The log density at each value.
        """

    @abstractmethod
    def log_density_derivative(self, x: Any) -> Any:
        """Evaluate the derivative of the log density.

        Parameters
        ----------
        x : float or ndarray
            Values of the parameter, within the support.

        Returns
        -------
        float or ndarray
            The derivative at each value.
        """

    @abstractmethod
    def quantile(self, probability: Any) -> Any:
        """Invert the distribution function.

        Parameters
        ----------
        probability : float or ndarray
            Probabilities between 0 and 1.

        Returns
        -------
        float or ndarray
            The value below which each probability lies.
        """


PriorOrValue: TypeAlias = Prior | float | None
"""A prior, a number that fixes the parameter, or None for a default scaled to the data."""


@dataclass(frozen=True, repr=False)
class Normal(Prior, tag="normal"):
    """The normal prior, for a parameter of either sign.

    p(x) ∝ exp(-(x - mean)² / (2 sd²)).

    Parameters
    ----------
    mean : float
        The mean.
    sd : float
        The standard deviation, above 0.

    Examples
    --------
    >>> import numpy as np
    >>> from hiergp.priors import Normal
    >>> Normal(mean=0, sd=2).quantile(np.array([0.05, 0.5, 0.95])).round(2)
    array([-3.29,  0.  ,  3.29])
    """

    mean: float
    sd: float

    @property
    def support(self) -> tuple[float, float]:
        return -math.inf, math.inf

    def log_density(self, x: Any) -> Any:
        return -0.5 * ((x - self.mean) / self.sd) ** 2 - math.log(self.sd) - _LOG_ROOT_TWO_PI

    def log_density_derivative(self, x: Any) -> Any:
        return (self.mean - x) / self.sd**2

    def quantile(self, probability: Any) -> Any:
        return self.mean + self.sd * special.ndtri(probability)


@dataclass(frozen=True, repr=False)
class LogNormal(Prior, tag="log_normal"):
    """The log-normal prior, for a positive parameter known to within a factor.

    log x ~ Normal(log median, log_sd).

    Parameters
    ----------
    median : float
        The median of x, above 0.
    log_sd : float
        The standard deviation of log x. With 0.35, 95% lies within a factor of 2 of the median.

    Examples
    --------
    >>> import numpy as np
    >>> from hiergp.priors import LogNormal
    >>> LogNormal(median=20, log_sd=0.25).quantile(np.array([0.05, 0.5, 0.95])).round(2)
    array([13.26, 20.  , 30.17])
    """

    median: float
    log_sd: float

    def log_density(self, x: Any) -> Any:
        log_x = np.log(x)
        z = (log_x - math.log(self.median)) / self.log_sd
        return -0.5 * z * z - log_x - (math.log(self.log_sd) + _LOG_ROOT_TWO_PI)

    def log_density_derivative(self, x: Any) -> Any:
        return -(np.log(x / self.median) / self.log_sd**2 + 1) / x

    def quantile(self, probability: Any) -> Any:
        return self.median * np.exp(self.log_sd * special.ndtri(probability))


@dataclass(frozen=True, repr=False)
class HalfNormal(Prior, tag="half_normal"):
    """The half-normal prior, for a positive parameter that may be near zero.

    p(x) ∝ exp(-x² / (2 scale²)) for x > 0.

    Parameters
    ----------
    scale : float
        The standard deviation of the normal whose absolute value x is.

    Examples
    --------
    >>> import numpy as np
    >>> from hiergp.priors import HalfNormal
    >>> HalfNormal(scale=1).quantile(np.array([0.05, 0.5, 0.95])).round(2)
    array([0.06, 0.67, 1.96])
    """

    scale: float

    def log_density(self, x: Any) -> Any:
        return -0.5 * (x / self.scale) ** 2 - (math.log(self.scale / 2) + _LOG_ROOT_TWO_PI)

    def log_density_derivative(self, x: Any) -> Any:
        return -x / self.scale**2

    def quantile(self, probability: Any) -> Any:
        return self.scale * special.ndtri((1 + probability) / 2)


@dataclass(frozen=True, repr=False)
class InverseGamma(Prior, tag="inverse_gamma"):
    """The inverse gamma prior, for a positive parameter that must stay away from zero.

    p(x) ∝ x^(-shape - 1) exp(-scale / x).

    Parameters
    ----------
    shape : float
        Above 0. A larger shape gives a shorter upper tail.
    scale : float
        Above 0. The mode is scale / (shape + 1).

    Examples
    --------
    >>> import numpy as np
    >>> from hiergp.priors import InverseGamma
    >>> InverseGamma(shape=5, scale=5).quantile(np.array([0.05, 0.5, 0.95])).round(2)
    array([0.55, 1.07, 2.54])
    """

    shape: float
    scale: float

    def log_density(self, x: Any) -> Any:
        constant = self.shape * math.log(self.scale) - math.lgamma(self.shape)
        return constant - (self.shape + 1) * np.log(x) - self.scale / x

    def log_density_derivative(self, x: Any) -> Any:
        return (self.scale / x - self.shape - 1) / x

    def quantile(self, probability: Any) -> Any:
        return self.scale / special.gammainccinv(self.shape, probability)


@dataclass(frozen=True, repr=False)
class Beta(Prior, tag="beta"):
    """The beta prior, for a parameter between 0 and an upper bound.

    p(x) ∝ (x / upper)^(a - 1) (1 - x / upper)^(b - 1).

    Parameters
    ----------
    a : float
        The first shape, above 0. A larger one moves x up.
    b : float
        The second shape, above 0. A larger one moves x down.
    upper : float, default 1
        The upper bound.

    Examples
    --------
    >>> import numpy as np
    >>> from hiergp.priors import Beta
    >>> Beta(a=2, b=2).quantile(np.array([0.05, 0.5, 0.95])).round(2)
    array([0.14, 0.5 , 0.86])
    """

    a: float
    b: float
    upper: float = 1.0

    @property
    def support(self) -> tuple[float, float]:
        return 0.0, self.upper

    def log_density(self, x: Any) -> Any:
        fraction = x / self.upper
        constant = math.lgamma(self.a) + math.lgamma(self.b) - math.lgamma(self.a + self.b)
        constant += math.log(self.upper)
        return (
            special.xlogy(self.a - 1, fraction) + special.xlog1py(self.b - 1, -fraction) - constant
        )

    def log_density_derivative(self, x: Any) -> Any:
        return (self.a - 1) / x - (self.b - 1) / (self.upper - x)

    def quantile(self, probability: Any) -> Any:
        return self.upper * special.betaincinv(self.a, self.b, probability)
