"""The one place where named parameters become an unconstrained vector.

`theta` holds every parameter in natural units, fixed ones included; `u` holds the free ones on the
real line. Both have the parameters along their last axis, so a stack of draws works like one point.
"""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Literal, TypeAlias

import numpy as np
from scipy.special import expit, logit, ndtr

from hiergp._utils.arrays import BoolArray, FloatArray
from hiergp.errors import SettingError
from hiergp.gp.priors import Prior, PriorOrValue

_ONE_SD = float(ndtr(1))

Role: TypeAlias = Literal[
    "lengthscale",
    "inverse_lengthscale",
    "amplitude",
    "period",
    "rate",
    "correlation",
    "noise",
    "mean",
    "random_effect_sd",
    "other",
]
"""What a parameter does. Searches and defaults go by this, never by the parameter's name."""


class Parameters:
    """Named parameters, each with a prior or a fixed value, and a role ("other" unless given)."""

    def __init__(
        self, settings: Mapping[str, PriorOrValue], roles: Mapping[str, Role] | None = None
    ) -> None:
        for name, setting in settings.items():
            fixed = isinstance(setting, Real) and math.isfinite(setting)
            if not (fixed or isinstance(setting, Prior)):
                raise SettingError(f"{name} needs a prior or a number, not {setting!r}.")
        self.names = tuple(settings)
        self.roles: dict[str, Role] = {n: (roles or {}).get(n, "other") for n in self.names}
        self.priors = {name: s for name, s in settings.items() if isinstance(s, Prior)}
        self.free = np.array([self.names.index(name) for name in self.priors], dtype=np.intp)
        self._template = np.array(
            [s.quantile(0.5) if isinstance(s, Prior) else s for s in settings.values()], dtype=float
        )
        supports = np.array([prior.support for prior in self.priors.values()]).reshape(-1, 2)
        self.lower, self.upper = supports.T
        self._signed = np.flatnonzero(np.isinf(self.lower))
        self._bounded = np.flatnonzero(np.isfinite(self.upper))
        # A signed parameter has units, which a log would have removed. Its prior's width does so.
        widths = [
            prior.quantile(_ONE_SD) - prior.quantile(0.5) if math.isinf(prior.support[0]) else 0.0
            for prior in self.priors.values()
        ]
        self._widths = np.array(widths)[self._signed]
        self._free_details = list(
            zip(self.free.tolist(), self.priors.values(), widths, self.upper.tolist(), strict=True)
        )

    def with_role(self, *roles: Role) -> BoolArray:
        """For each free parameter (each entry of u), whether it has one of `roles`."""
        return np.array([self.roles[name] in roles for name in self.priors], dtype=bool)

    def medians(self) -> FloatArray:
        """theta with every free parameter at its prior median."""
        return self._template.copy()

    def complete(self, values: FloatArray) -> FloatArray:
        """theta from the natural values of the free parameters."""
        theta = np.empty((*values.shape[:-1], len(self.names)))
        theta[...] = self._template
        theta[..., self.free] = values
        return theta

    def constrain(self, u: FloatArray) -> FloatArray:
        """theta from u: exp for positive parameters, a scaled logistic for bounded ones."""
        values = np.exp(np.minimum(u, 300.0))
        if self._signed.size:
            values[..., self._signed] = u[..., self._signed] * self._widths
        if self._bounded.size:
            values[..., self._bounded] = self.upper[self._bounded] * expit(u[..., self._bounded])
        return self.complete(values)

    def unconstrain(self, theta: FloatArray) -> FloatArray:
        values = theta[..., self.free]
        u = np.log(np.maximum(values, 1e-300))
        u[..., self._signed] = values[..., self._signed] / self._widths
        u[..., self._bounded] = logit(values[..., self._bounded] / self.upper[self._bounded])
        return u

    def log_prior(self, theta: FloatArray, *, jacobian: bool) -> FloatArray:
        """The prior's log density: of u with `jacobian` (samplers), of theta without (modes)."""
        values = theta[..., self.free]
        total = (
            np.log(self.jacobian_diagonal(values)).sum(-1)
            if jacobian
            else np.zeros(theta.shape[:-1])
        )
        for prior, value in zip(self.priors.values(), values.T, strict=True):
            total = total + prior.log_density(value.T)
        return total

    def prior_and_gradient(
        self, theta: FloatArray, likelihood: FloatArray, *, jacobian: bool
    ) -> tuple[float, FloatArray]:
        """`log_prior`, and d log posterior / du from `likelihood` = d log likelihood / d theta.

        Both are at one point, whose few numbers go faster one at a time.
        """
        total, gradient = 0.0, []
        for index, prior, width, upper in self._free_details:
            value = theta[index]
            derivative, slope = _prior_slope(prior, value, width, upper, jacobian)
            total += prior.log_density(value) + (np.log(derivative) if jacobian else 0.0)
            gradient.append(slope + likelihood[index] * derivative)
        return total, np.array(gradient)

    def prior_curvature(
        self, theta: FloatArray, prior_gradient: FloatArray, *, jacobian: bool
    ) -> FloatArray:
        """The size of the log prior's second derivative in each entry of u, by a difference."""
        free, step = theta[self.free], 1e-4
        nearby = free + step * self.jacobian_diagonal(free)
        slopes = [
            _prior_slope(prior, value, width, upper, jacobian)[1]
            for value, (_, prior, width, upper) in zip(nearby, self._free_details, strict=True)
        ]
        return np.abs(prior_gradient - slopes) / step

    def jacobian_diagonal(self, values: FloatArray) -> FloatArray:
        """d theta / du for the free parameters."""
        diagonal = values * (1 - values / self.upper)
        diagonal[..., self._signed] = self._widths
        return diagonal

    def draw(self, rng: np.random.Generator, count: int) -> FloatArray:
        """`count` values of theta from the priors."""
        values = rng.random((count, len(self.free)))
        for column, prior in enumerate(self.priors.values()):
            values[:, column] = prior.quantile(values[:, column])
        return self.complete(values)


def _prior_slope(
    prior: Prior, value: float, width: float, upper: float, jacobian: bool
) -> tuple[float, float]:
    """d theta / du and d log prior / du for one parameter. Only a signed one has a `width`."""
    if width:
        return width, prior.log_density_derivative(value) * width
    derivative = value * (1 - value / upper)
    slope = prior.log_density_derivative(value) * derivative
    return derivative, slope + (1 - 2 * value / upper if jacobian else 0.0)
