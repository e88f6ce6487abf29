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
    origin: float | None = None
    """Where t counts from: by default the earliest time, or 0 if `initial` or `fraction` is set."""

    __repr__ = with_short_numbers

    @property
    def describes_start(self) -> bool:
        """Whether the user has said something whose meaning depends on the origin."""
        return any(vars(self).get(name) is not None for name in ("initial", "fraction", "function"))

    def parameters(self) -> dict[str, PriorOrValue]:
        return {f.name: vars(self)[f.name] for f in fields(self) if f.name != "origin"}

    def with_defaults(self, course: MeanScales) -> Self:
        defaults: dict[str, Any] = {"origin": course.origin, **self._defaults(course)}
        return replace(self, **{k: v for k, v in defaults.items() if vars(self)[k] is None})

    def value(self, theta: FloatArray, times: FloatArray) -> FloatArray:
        """The curve for one draw of the parameters, in the order of `parameters()`."""
        return self._curve(times - (self.origin or 0.0), *theta)

    @abstractmethod
    def _defaults(self, course: MeanScales) -> dict[str, PriorOrValue]: ...

    @abstractmethod
    def _curve(self, t: FloatArray, *theta: Any) -> FloatArray: ...


@dataclass(frozen=True, repr=False)
class TwoCompartment(Mean, tag="two_compartment"):
    """initial (fraction exp(-decay t) + (1 - fraction) exp(growth t)): shrink, then regrow."""

    initial: PriorOrValue = None
    fraction: PriorOrValue = None
    decay: PriorOrValue = None
    growth: PriorOrValue = None

    def _defaults(self, course: MeanScales) -> dict[str, PriorOrValue]:
        rates = {"decay": course.rate(5), "growth": course.rate(2)}
        return {"initial": LogNormal(course.early, 1.0), "fraction": Beta(1.5, 1.5), **rates}

    def _curve(self, t: FloatArray, *theta: Any) -> FloatArray:
        initial, fraction, decay, growth = theta
        return initial * (fraction * _exp(-decay * t) + (1 - fraction) * _exp(growth * t))


@dataclass(frozen=True, repr=False)
class Exponential(Mean, tag="exponential"):
    """initial exp(rate t). The rate may have either sign."""

    initial: PriorOrValue = None
    rate: PriorOrValue = None

    def _defaults(self, course: MeanScales) -> dict[str, PriorOrValue]:
        width = 5 + abs(math.log(course.late / course.early))
        return {"initial": LogNormal(course.early, 1.0), "rate": Normal(0, width / course.span)}

    def _curve(self, t: FloatArray, *theta: Any) -> FloatArray:
        initial, rate = theta
        return initial * _exp(rate * t)


@dataclass(frozen=True, repr=False)
class Saturating(Mean):
    initial: PriorOrValue = None
    capacity: PriorOrValue = None
    rate: PriorOrValue = None

    def _defaults(self, course: MeanScales) -> dict[str, PriorOrValue]:
        sizes = {"initial": LogNormal(course.early, 1.0), "capacity": LogNormal(course.late, 1.0)}
        return {**sizes, "rate": course.rate(3)}


@dataclass(frozen=True, repr=False)
class Logistic(Saturating, tag="logistic"):
    """capacity / (1 + (capacity / initial - 1) exp(-rate t))."""

    def _curve(self, t: FloatArray, *theta: Any) -> FloatArray:
        initial, capacity, rate = theta
        # A falling curve has a pole in the past, and no meaning before it.
        return capacity / np.maximum(1 + (capacity / initial - 1) * _exp(-rate * t), _exp(-np.inf))


@dataclass(frozen=True, repr=False)
class Gompertz(Saturating, tag="gompertz"):
    """capacity (initial / capacity)^exp(-rate t)."""

    def _curve(self, t: FloatArray, *theta: Any) -> FloatArray:
        initial, capacity, rate = theta
        return capacity * _exp(np.log(initial / capacity) * _exp(-rate * t))


@dataclass(frozen=True, init=False, repr=False)
class Custom(Mean, tag="custom"):
    """Your own `function(t, **parameters)`, with a prior or a number for each parameter.

    t is an array of times as they are in the table; dates count in days from the earliest.
    """

    function: Callable[..., Any]
    priors: dict[str, PriorOrValue]

    def __init__(
        self, function: Callable[..., Any], *, origin: float | None = None, **priors: PriorOrValue
    ) -> None:
        if not callable(function):
            raise SettingError(f"Custom needs a function of time, not {function!r}.")
        vars(self).update(function=function, priors=priors, origin=origin)

    def __repr__(self) -> str:
        name = getattr(self.function, "__name__", "function")
        return f"Custom({', '.join([name, *(f'{k}={v!r}' for k, v in self.priors.items())])})"

    def parameters(self) -> dict[str, PriorOrValue]:
        return self.priors

    def with_defaults(self, course: MeanScales) -> Self:
        origin = course.origin if self.origin is None else self.origin
        return type(self)(self.function, origin=origin, **self.priors)

    def _defaults(self, course: MeanScales) -> dict[str, PriorOrValue]:
        return {}

    def _curve(self, t: FloatArray, *theta: Any) -> FloatArray:
        values = self.function(t.ravel(), **dict(zip(self.priors, theta, strict=True)))
        return np.broadcast_to(values, t.size).reshape(t.shape)


def _exp(x: FloatArray | float) -> FloatArray:
    return np.exp(np.clip(x, -300, 300))
