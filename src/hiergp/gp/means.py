"""Parametric curves for a population's mean, in the units of the measurement."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple, Self

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp._utils.records import Record
from hiergp.errors import SettingError
from hiergp.gp.priors import Beta, LogNormal, Normal, PriorOrValue, with_short_numbers


class MeanScales(NamedTuple):
    """What default priors are scaled to."""

    origin: float
    span: float
    early: float
    """A typical size among the earliest readings."""
    late: float

    def rate(self, times_per_span: float) -> LogNormal:
        return LogNormal(median=times_per_span / self.span, log_sd=1.0)


@dataclass(frozen=True, kw_only=True)
class Mean(Record, ABC):
    """The base of every parametric mean curve, in the units of the measurement.

    Each parameter takes a prior, a number that fixes it, or None for a default prior scaled to
    the data. To write a mean of your own, use `Custom`.

    Parameters
    ----------
    origin : float, optional
        The time from which t is counted. By default the earliest, or 0 if a value at t = 0 is
        given and the times start near 0.
    """

    origin: float | None = None

    __repr__ = with_short_numbers

    @property
    def describes_start(self) -> bool:
        """Whether the user has said something whose meaning depends on the origin."""
        names = ("initial", "fraction", "function")
        return any(getattr(self, name, None) is not None for name in names)

    def parameters(self) -> dict[str, PriorOrValue]:
        """List the parameters with their priors.

        Returns
        -------
        dict
            For each name a prior, a fixed number, or None where the default applies.
        """
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "origin"}

    def with_defaults(self, scales: MeanScales) -> Self:
        """Fill in the settings that are None with ones that suit the data.

        Parameters
        ----------
        scales : MeanScales
            The origin and range of the times, and typical early and late readings.

        Returns
        -------
        Mean
            A mean of the same class with nothing left open.
        """
        defaults: dict[str, Any] = {"origin": scales.origin, **self._defaults(scales)}
        return replace(self, **{k: v for k, v in defaults.items() if getattr(self, k) is None})

    def value(self, theta: FloatArray, times: FloatArray) -> FloatArray:
        """Evaluate the curve.

        Parameters
        ----------
        theta : sequence of float
            The values of the parameters, in the order of `parameters()`.
        times : ndarray
            The times.

        Returns
        -------
        ndarray
            The curve at each time.
        """
        return self._curve(times - (self.origin or 0.0), *theta)

    def values(self, thetas: FloatArray, times: FloatArray) -> FloatArray:
        """Evaluate the curve for many sets of parameters.

        Parameters
        ----------
        thetas : ndarray
            A row for each set, in the order of `parameters()`.
        times : ndarray
            A vector of times.

        Returns
        -------
        ndarray
            A row for each set, with the curve at each time.
        """
        return self._curve(times - (self.origin or 0.0), *thetas.T[..., None])

    @abstractmethod
    def _defaults(self, scales: MeanScales) -> dict[str, PriorOrValue]: ...

    @abstractmethod
    def _curve(self, t: FloatArray, *theta: Any) -> FloatArray: ...


@dataclass(frozen=True, repr=False)
class TwoCompartment(Mean, tag="two_compartment"):
    """A tumour that shrinks, then regrows: a sensitive and a resistant compartment.

    m(t) = initial (fraction exp(-decay t) + (1 - fraction) exp(growth t)).

    Parameters
    ----------
    initial : Prior or float, optional
        The size at t = 0. By default log-normal around the earliest readings.
    fraction : Prior or float, optional
        The sensitive part at t = 0, between 0 and 1. By default ``Beta(1.5, 1.5)``.
    decay : Prior or float, optional
        The rate at which that part shrinks. By default log-normal around 5 / the range of times.
    growth : Prior or float, optional
        The rate at which the rest grows. By default log-normal around 2 / the range of times.
    origin : float, optional
        The time from which t is counted. By default the earliest, or 0 if a value at t = 0 is
        given and the times start near 0.

    Examples
    --------
    >>> import numpy as np
    >>> from hiergp.means import TwoCompartment
    >>> mean = TwoCompartment(initial=100, fraction=0.9, decay=0.1, growth=0.05)
    >>> mean.value(list(mean.parameters().values()), np.array([0, 10, 50])).round(1)
    array([100. ,  49.6, 122.4])
    """

    initial: PriorOrValue = None
    fraction: PriorOrValue = None
    decay: PriorOrValue = None
    growth: PriorOrValue = None

    def _defaults(self, scales: MeanScales) -> dict[str, PriorOrValue]:
        rates = {"decay": scales.rate(5), "growth": scales.rate(2)}
        return {"initial": LogNormal(scales.early, 1.0), "fraction": Beta(1.5, 1.5), **rates}

    def _curve(self, t: FloatArray, *theta: Any) -> FloatArray:
        initial, fraction, decay, growth = theta
        return initial * (fraction * _exp(-decay * t) + (1 - fraction) * _exp(growth * t))


@dataclass(frozen=True, repr=False)
class Exponential(Mean, tag="exponential"):
    """Exponential growth or decay.

    m(t) = initial exp(rate t).

    Parameters
    ----------
    initial : Prior or float, optional
        The size at t = 0. By default log-normal around the earliest readings.
    rate : Prior or float, optional
        The growth rate, of either sign. By default a wide normal around 0.
    origin : float, optional
        The time from which t is counted. By default the earliest, or 0 if a value at t = 0 is
        given and the times start near 0.

    Examples
    --------
    >>> import numpy as np
    >>> from hiergp.means import Exponential
    >>> mean = Exponential(initial=100, rate=0.02)
    >>> mean.value(list(mean.parameters().values()), np.array([0, 10, 50])).round(1)
    array([100. , 122.1, 271.8])
    """

    initial: PriorOrValue = None
    rate: PriorOrValue = None

    def _defaults(self, scales: MeanScales) -> dict[str, PriorOrValue]:
        width = 5 + abs(math.log(scales.late / scales.early))
        return {"initial": LogNormal(scales.early, 1.0), "rate": Normal(0, width / scales.span)}

    def _curve(self, t: FloatArray, *theta: Any) -> FloatArray:
        initial, rate = theta
        return initial * _exp(rate * t)


@dataclass(frozen=True, repr=False)
class Saturating(Mean):
    """A curve that runs from an initial size to a capacity."""

    initial: PriorOrValue = None
    capacity: PriorOrValue = None
    rate: PriorOrValue = None

    def _defaults(self, scales: MeanScales) -> dict[str, PriorOrValue]:
        sizes = {"initial": LogNormal(scales.early, 1.0), "capacity": LogNormal(scales.late, 1.0)}
        return {**sizes, "rate": scales.rate(3)}


@dataclass(frozen=True, repr=False)
class Logistic(Saturating, tag="logistic"):
    """Logistic growth towards a capacity.

    m(t) = capacity / (1 + (capacity / initial - 1) exp(-rate t)).

    Parameters
    ----------
    initial : Prior or float, optional
        The size at t = 0. By default log-normal around the earliest readings.
    capacity : Prior or float, optional
        The size that the curve approaches. By default log-normal around the latest readings.
    rate : Prior or float, optional
        The rate of approach. By default log-normal around 3 / the range of times.
    origin : float, optional
        The time from which t is counted. By default the earliest, or 0 if a value at t = 0 is
        given and the times start near 0.

    Examples
    --------
    >>> import numpy as np
    >>> from hiergp.means import Logistic
    >>> mean = Logistic(initial=10, capacity=100, rate=0.1)
    >>> mean.value(list(mean.parameters().values()), np.array([0, 10, 50])).round(1)
    array([10. , 23.2, 94.3])
    """

    def _curve(self, t: FloatArray, *theta: Any) -> FloatArray:
        initial, capacity, rate = theta
        # A falling curve has a pole in the past, and no meaning before it.
        return capacity / np.maximum(1 + (capacity / initial - 1) * _exp(-rate * t), _exp(-np.inf))


@dataclass(frozen=True, repr=False)
class Gompertz(Saturating, tag="gompertz"):
    """Gompertz growth, whose relative rate decays exponentially.

    m(t) = capacity (initial / capacity)^exp(-rate t).

    Parameters
    ----------
    initial : Prior or float, optional
        The size at t = 0. By default log-normal around the earliest readings.
    capacity : Prior or float, optional
        The size that the curve approaches. By default log-normal around the latest readings.
    rate : Prior or float, optional
        The rate of approach. By default log-normal around 3 / the range of times.
    origin : float, optional
        The time from which t is counted. By default the earliest, or 0 if a value at t = 0 is
        given and the times start near 0.

    Examples
    --------
    >>> import numpy as np
    >>> from hiergp.means import Gompertz
    >>> mean = Gompertz(initial=10, capacity=100, rate=0.1)
    >>> mean.value(list(mean.parameters().values()), np.array([0, 10, 50])).round(1)
    array([10. , 42.9, 98.5])
    """

    def _curve(self, t: FloatArray, *theta: Any) -> FloatArray:
        initial, capacity, rate = theta
        return capacity * _exp(np.log(initial / capacity) * _exp(-rate * t))


@dataclass(frozen=True, init=False, repr=False)
class Custom(Mean, tag="custom"):
    """A mean curve of your own.

    Parameters
    ----------
    function : callable
        ``function(t, **parameters)`` returns the curve at an array of times t. They are as in the
        table; dates count in days from the earliest.
    origin : float, optional
        A time to subtract from t first.
    **priors : Prior or float
        For each parameter of `function`, a prior or a number that fixes it.

    Examples
    --------
    >>> from hiergp.means import Custom
    >>> from hiergp.priors import LogNormal
    >>> def power_law(t, size, power):
    ...     return size * (1 + t) ** power
    >>> Custom(power_law, size=LogNormal(50, 1), power=0.5)
    Custom(power_law, size=LogNormal(median=50, log_sd=1), power=0.5)
    """

    function: Callable[..., Any]
    priors: dict[str, PriorOrValue]

    def __init__(
        self, function: Callable[..., Any], *, origin: float | None = None, **priors: PriorOrValue
    ) -> None:
        if not callable(function):
            raise SettingError(f"Custom needs a function of time, not {function!r}.")
        object.__setattr__(self, "function", function)
        object.__setattr__(self, "priors", priors)
        object.__setattr__(self, "origin", origin)

    def __repr__(self) -> str:
        name = getattr(self.function, "__name__", "function")
        return f"Custom({', '.join([name, *(f'{k}={v!r}' for k, v in self.priors.items())])})"

    def parameters(self) -> dict[str, PriorOrValue]:
        return self.priors

    def with_defaults(self, scales: MeanScales) -> Self:
        origin = scales.origin if self.origin is None else self.origin
        return type(self)(self.function, origin=origin, **self.priors)

    def _defaults(self, scales: MeanScales) -> dict[str, PriorOrValue]:
        return {}

    def values(self, thetas: FloatArray, times: FloatArray) -> FloatArray:
        """One set at a time, since a user's function takes numbers as its parameters."""
        return np.array([self.value(theta, times) for theta in thetas])

    def _curve(self, t: FloatArray, *theta: Any) -> FloatArray:
        values = self.function(t.ravel(), **dict(zip(self.priors, theta, strict=True)))
        return np.broadcast_to(values, t.size).reshape(t.shape)


def _exp(x: FloatArray | float) -> FloatArray:
    return np.exp(np.minimum(np.maximum(x, -300), 300))  # np.clip takes several times as long
