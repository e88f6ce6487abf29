"""A kernel from a user's function, with derivatives by central differences."""

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from inspect import signature
from typing import Any, Self, get_args

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.errors import SettingError, require_choice
from hiergp.gp.kernels.base import Kernel, Scales, Term, Theta, or_default
from hiergp.gp.pairs import Pairs
from hiergp.gp.parameters import Role
from hiergp.gp.priors import Prior, PriorOrValue

_RELATIVE_STEP = 1e-5  # the cube root of double precision, best for central differences


@dataclass(frozen=True, init=False, repr=False)
class CustomKernel(Kernel, tag="custom_kernel"):
    """A kernel of your own, given by its value alone.

    Derivatives come from central differences. The function must be a valid covariance: symmetric
    and positive semi-definite.

    Parameters
    ----------
    function : callable
        ``function(s, t, **parameters)`` returns the covariance elementwise. The inputs s and t,
        and the parameters, are numbers or arrays that broadcast together. With several predictors
        s and t have one more, leading axis, with an entry for each predictor.
    smooth : bool, default False
        Whether curves from the kernel are differentiable. Only then does a regression have slopes.
    roles : mapping of str to str, optional
        What parameters do, such as ``{"length": "lengthscale", "sigma": "amplitude"}``. The search
        for the mode restarts from other lengthscales and periods, and ``vary=`` finds parameters
        by their role. A lengthscale, period or amplitude that is None gets the default prior.
    **priors : Prior, float or None
        For each parameter of `function`, a prior or a number that fixes it.

    Examples
    --------
    >>> import hiergp as hg
    >>> def cauchy(s, t, length, sigma):
    ...     return sigma**2 / (1 + ((s - t) / length) ** 2)
    >>> kernel = hg.kernels.CustomKernel(cauchy, smooth=True, length=2, sigma=1)
    >>> hg.covariance(kernel, [0, 1]).to_numpy()
    array([[1. , 0.8],
           [0.8, 1. ]])
    """

    function: Callable[..., Any]
    priors: dict[str, PriorOrValue]
    _smooth: bool
    _roles: dict[str, Role]
    _spans: tuple[float, ...]
    """The range of each predictor, which sets the step of the differences for slopes."""

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        smooth: bool = False,
        roles: Mapping[str, Role] | None = None,
        **priors: PriorOrValue,
    ) -> None:
        if not callable(function):
            raise SettingError(f"CustomKernel needs a function of s and t, not {function!r}.")
        roles = dict(roles or {})
        for name, role in roles.items():
            require_choice("A key of roles", name, list(priors))
            require_choice(f"The role of {name}", role, get_args(Role))
        try:
            signature(function).bind(0.0, 0.0, **priors)
        except TypeError as error:
            raise SettingError(
                f"CustomKernel calls function(s, t, **parameters), which fails: {error}. Give a "
                "prior or a number for each parameter of the function."
            ) from None
        self._set(function=function, priors=priors, _smooth=bool(smooth), _roles=roles, _spans=())

    def __repr__(self) -> str:
        arguments = [getattr(self.function, "__name__", "function")]
        if self._smooth:
            arguments.append("smooth=True")
        if self._roles:
            arguments.append(f"roles={self._roles!r}")
        arguments += [f"{name}={prior!r}" for name, prior in self.priors.items()]
        return f"CustomKernel({', '.join(arguments)})"

    @property
    def smooth(self) -> bool:
        return self._smooth

    def parameters(self) -> dict[str, PriorOrValue]:
        return self.priors

    def roles(self) -> dict[str, Role]:
        return {name: self._roles.get(name, "other") for name in self.priors}

    def with_defaults(self, scales: Scales) -> Self:
        defaults = {
            "lengthscale": scales.length_prior(),
            "period": scales.length_prior(),
            "amplitude": scales.sigma_prior(),
        }
        priors = {
            name: or_default(self.priors[name], defaults.get(role))
            for name, role in self.roles().items()
        }
        kernel = copy.copy(self)
        kernel._set(priors=priors, _spans=tuple(float(scales.span(c)) for c in scales.ranges))
        return kernel

    def value(self, theta: Theta, pairs: Pairs) -> FloatArray:
        s, t = (side[0] if len(side) == 1 else np.stack(side) for side in (pairs.left, pairs.right))
        value = self.function(s, t, **dict(zip(self.priors, theta, strict=True)))
        shape = np.broadcast_shapes(pairs.shape, *map(np.shape, theta))
        try:
            return np.broadcast_to(value, shape).astype(float, order="C")
        except ValueError:
            raise SettingError(
                f"The function of a CustomKernel returned shape {np.shape(value)} for {shape} "
                "pairs. It must work elementwise, and reduce the first axis of s and t if there "
                "are several predictors."
            ) from None

    def value_and_gradient(self, theta: Theta, pairs: Pairs) -> tuple[FloatArray, list[Term]]:
        terms = []
        for index, prior in enumerate(self.priors.values()):
            step = _RELATIVE_STEP * _parameter_scale(prior, theta[index])
            up, down = list(theta), list(theta)
            up[index], down[index] = theta[index] + step, theta[index] - step
            terms.append(Term(1.0, (self.value(up, pairs) - self.value(down, pairs)) / (2 * step)))
        return self.value(theta, pairs), terms

    def slope(self, theta: Theta, pairs: Pairs, column: int = 0) -> FloatArray:
        return self._left_difference(partial(self.value, theta), pairs, column)

    def slope_covariance(self, theta: Theta, pairs: Pairs, column: int = 0) -> FloatArray:
        def right_slope(shifted: Pairs) -> FloatArray:
            return self.slope(theta, shifted.swapped(), column)

        return self._left_difference(right_slope, pairs, column)

    def _left_difference(
        self, function: Callable[[Pairs], FloatArray], pairs: Pairs, column: int
    ) -> FloatArray:
        """The derivative of `function` in one predictor of the left inputs."""
        if not self._smooth:
            raise SettingError(
                "This CustomKernel has no slope. If its curves are differentiable, say smooth=True."
            )
        step = _RELATIVE_STEP * self._spans[column]
        up, down = list(pairs.left), list(pairs.left)
        up[column], down[column] = up[column] + step, down[column] - step
        difference = function(Pairs(up, pairs.right)) - function(Pairs(down, pairs.right))
        return difference / (2 * step)

    def _set(self, **fields: Any) -> None:
        for name, value in fields.items():
            object.__setattr__(self, name, value)


def _parameter_scale(prior: PriorOrValue, value: Any) -> Any:
    """A distance by which `value` can move without leaving the prior's support."""
    if not isinstance(prior, Prior):
        return np.where(value == 0, 1.0, np.abs(value))
    lower, upper = prior.support
    if math.isinf(lower):
        return prior.quantile(0.75) - prior.quantile(0.25)
    return np.minimum(value - lower, np.abs(upper - value))
