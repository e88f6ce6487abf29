"""What a kernel is, and sums and products of kernels.

`theta` is a kernel's own parameters in the order of `parameters()`. Each is a number, or an array
that broadcasts against the pairs (a stack of draws, a value for each individual).
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self, TypeAlias

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp._utils.records import Record
from hiergp.errors import SettingError, require_between
from hiergp.gp.pairs import Pairs
from hiergp.gp.parameters import Role
from hiergp.gp.priors import HalfNormal, LogNormal, Prior, PriorOrValue, with_short_numbers

Theta: TypeAlias = Sequence[Any] | FloatArray


class Term(NamedTuple):
    """Derivatives of a kernel, in a form that shares arrays.

    For one parameter, dk/dθ = factor * base. With `per_column` it stands for one parameter for
    each input column: dk/dθ_j = factor[j] * base * gap_j².
    """

    factor: Any
    base: FloatArray
    per_column: bool = False


@dataclass(frozen=True)
class Scales:
    """What default priors are scaled to: the range of each input, and the size of the response."""

    ranges: Mapping[str, tuple[float, float]]
    amplitude: float = 1.0

    def span(self, column: str | None = None) -> float:
        low, high = self.ranges[column or next(iter(self.ranges))]
        return high - low or 1.0

    def length_prior(self, column: str | None = None) -> Prior:
        return LogNormal(median=self.span(column) / 3, log_sd=1.0)

    def sigma_prior(self, per: float = 1.0) -> Prior:
        """For an amplitude that is multiplied by `per` on its way to the response."""
        return HalfNormal(self.amplitude / per)


@dataclass(frozen=True)
class Kernel(Record, ABC):
    """A covariance function k(s, t), and the base of every kernel.

    Kernels add and multiply: ``a + b`` is the covariance of a sum of independent curves, and
    ``a * b`` that of their product. Each parameter takes a prior, a number that fixes it, or None
    for a default prior scaled to the data. To write a kernel of your own, use `CustomKernel`.

    Examples
    --------
    >>> from hiergp.kernels import RBF, Periodic
    >>> kernel = Periodic(period=12) * RBF(length=60)
    >>> list(kernel.parameters())
    ['periodic.period', 'periodic.length', 'periodic.sigma', 'rbf.length', 'rbf.sigma']
    """

    # Starts the names of its parameters in a sum or product; by default the name of the class.
    _parameter_prefix: ClassVar[str | None] = None

    __repr__ = with_short_numbers

    def __add__(self, other: "Kernel") -> "Kernel":
        return Sum(_flatten(Sum, self, other))

    def __mul__(self, other: "Kernel") -> "Kernel":
        return Product(_flatten(Product, self, other))

    def __rmul__(self, other: Any) -> "Kernel":
        return self * other  # only a number gets here, to be told what to write

    @property
    def smooth(self) -> bool:
        """Whether curves drawn from the kernel have a slope."""
        return type(self).slope is not Kernel.slope

    @property
    def stationary(self) -> bool:
        """Whether the value depends on the gap alone."""
        return False

    @cached_property
    def size(self) -> int:
        """The number of parameters, fixed ones included."""
        return len(self.parameters())

    @abstractmethod
    def parameters(self) -> dict[str, PriorOrValue]:
        """List the parameters with their priors.

        Returns
        -------
        dict
            For each name a prior, a fixed number, or None where the default applies.
        """

    def roles(self) -> dict[str, Role]:
        """List what each parameter does.

        Returns
        -------
        dict
            For each name in `parameters()`, a role such as "lengthscale" or "amplitude".
        """
        return dict.fromkeys(self.parameters(), "other")

    def with_defaults(self, scales: Scales) -> Self:
        """Fill in the settings that are None with ones that suit the data.

        Parameters
        ----------
        scales : Scales
            The range of each predictor, and the size of the response.

        Returns
        -------
        Kernel
            A kernel of the same class with nothing left open.
        """
        return self

    def value(self, theta: Theta, pairs: Pairs) -> FloatArray:
        """Evaluate k(s, t).

        Parameters
        ----------
        theta : sequence of float or ndarray
            The values of the parameters, in the order of `parameters()`. Arrays broadcast against
            the pairs.
        pairs : Pairs
            The pairs of inputs (s, t).

        Returns
        -------
        ndarray
            A new array with the covariance of each pair.
        """
        return self.value_and_gradient(theta, pairs)[0]

    @abstractmethod
    def value_and_gradient(self, theta: Theta, pairs: Pairs) -> tuple[FloatArray, list[Term]]:
        """Evaluate k(s, t) and its derivatives in the parameters.

        Parameters
        ----------
        theta : sequence of float or ndarray
            The values of the parameters, in the order of `parameters()`. Arrays broadcast against
            the pairs.
        pairs : Pairs
            The pairs of inputs (s, t).

        Returns
        -------
        value : ndarray
            The covariance of each pair.
        terms : list of Term
            The derivatives in the order of `parameters()`. The base of one may be `value` itself.
        """

    def slope(self, theta: Theta, pairs: Pairs, column: int = 0) -> FloatArray:
        """Evaluate ∂k/∂s, if the kernel is smooth.

        Parameters
        ----------
        theta : sequence of float or ndarray
            The values of the parameters, in the order of `parameters()`. Arrays broadcast against
            the pairs.
        pairs : Pairs
            The pairs of inputs (s, t).
        column : int, default 0
            The predictor along which to differentiate.

        Returns
        -------
        ndarray
            The covariance of the slope at s with the curve at t.
        """
        raise self._no_slope_error()

    def slope_covariance(self, theta: Theta, pairs: Pairs, column: int = 0) -> FloatArray:
        """Evaluate ∂²k/∂s∂t, if the kernel is smooth.

        Parameters
        ----------
        theta : sequence of float or ndarray
            The values of the parameters, in the order of `parameters()`. Arrays broadcast against
            the pairs.
        pairs : Pairs
            The pairs of inputs (s, t).
        column : int, default 0
            The predictor along which to differentiate.

        Returns
        -------
        ndarray
            The covariance of the slopes at s and t.
        """
        raise self._no_slope_error()

    def _rounding_scale(self, theta: Theta, variances: FloatArray) -> float:
        """The error of a value on a single-precision grid, in units of that precision.

        `variances` are those of the predictors. Infinity rules single precision out.
        """
        return math.inf

    def _no_slope_error(self) -> SettingError:
        return SettingError(
            f"Curves from {type(self).__name__} are too rough to have a slope. "
            "Use RBF, Matern32 or Matern52."
        )


def contract(terms: Sequence[Term], pairs: Pairs, weights: FloatArray) -> FloatArray:
    """Σ weights ∘ dk/dθ for each parameter: with weights = dL/dK, the gradient of L."""
    gradient: list[Any] = []
    for factor, base, per_column in terms:
        if per_column:
            gradient.extend(np.multiply(factor, pairs.contract(weights * base)))
        else:
            gradient.append(factor * np.vdot(weights, base))
    return np.array(gradient)


def require_positive(kernel: Kernel) -> None:
    """Refuse a setting that would let a parameter be zero or less."""
    for name, setting in kernel.parameters().items():
        label = f"{type(kernel).__name__}'s {name}"
        if isinstance(setting, Prior) and setting.support[0] < 0:
            raise SettingError(f"{label} needs a prior on positive numbers, not {setting!r}.")
        if not isinstance(setting, Prior | None):
            require_between(label, setting)


def or_default(setting: PriorOrValue, default: PriorOrValue) -> PriorOrValue:
    return default if setting is None else setting


@dataclass(frozen=True)
class Combination(Kernel):
    """Kernels that are added or multiplied."""

    parts: tuple[Kernel, ...]

    @property
    def smooth(self) -> bool:
        return all(part.smooth for part in self.parts)

    @property
    def stationary(self) -> bool:
        return all(part.stationary for part in self.parts)

    def leaves(self) -> Iterator[Kernel]:
        for part in self.parts:
            yield from part.leaves() if isinstance(part, Combination) else [part]

    def parameters(self) -> dict[str, PriorOrValue]:
        # Names are prefixed by their kernel's, numbered where a kind occurs twice.
        leaves = list(self.leaves())
        kinds = [leaf._parameter_prefix or type(leaf).__name__.lower() for leaf in leaves]
        settings: dict[str, PriorOrValue] = {}
        for position, (leaf, kind) in enumerate(zip(leaves, kinds, strict=True), start=1):
            prefix = f"{kind}_{kinds[:position].count(kind)}" if kinds.count(kind) > 1 else kind
            settings |= {f"{prefix}.{name}": s for name, s in leaf.parameters().items()}
        return settings

    def roles(self) -> dict[str, Role]:
        roles = [role for leaf in self.leaves() for role in leaf.roles().values()]
        return dict(zip(self.parameters(), roles, strict=True))

    def with_defaults(self, scales: Scales) -> Self:
        return replace(self, parts=tuple(part.with_defaults(scales) for part in self.parts))

    def split(self, theta: Theta) -> Iterator[tuple[Kernel, Theta]]:
        """Each part with its share of theta."""
        start = 0
        for part in self.parts:
            yield part, theta[start : start + part.size]
            start += part.size


@dataclass(frozen=True, repr=False)
class Sum(Combination, tag="sum"):
    """The covariance of a sum of independent curves."""

    def __repr__(self) -> str:
        return " + ".join(map(repr, self.parts))

    def value(self, theta: Theta, pairs: Pairs) -> FloatArray:
        return _sum([part.value(own, pairs) for part, own in self.split(theta)])

    def value_and_gradient(self, theta: Theta, pairs: Pairs) -> tuple[FloatArray, list[Term]]:
        parts = [part.value_and_gradient(own, pairs) for part, own in self.split(theta)]
        return _sum([value for value, _ in parts]), [t for _, terms in parts for t in terms]

    def slope(self, theta: Theta, pairs: Pairs, column: int = 0) -> FloatArray:
        return _sum([part.slope(own, pairs, column) for part, own in self.split(theta)])

    def slope_covariance(self, theta: Theta, pairs: Pairs, column: int = 0) -> FloatArray:
        return _sum([k.slope_covariance(own, pairs, column) for k, own in self.split(theta)])


@dataclass(frozen=True, repr=False)
class Product(Combination, tag="product"):
    """The product of covariances. Unless set, the amplitudes after the first are fixed at 1."""

    def __repr__(self) -> str:
        return " * ".join(f"({p!r})" if isinstance(p, Sum) else repr(p) for p in self.parts)

    def with_defaults(self, scales: Scales) -> Self:
        first, *rest = self.parts
        unit: dict[str, Any] = {"sigma": 1.0}
        rest = [
            replace(part, **unit) if part.stationary and getattr(part, "sigma", 0) is None else part
            for part in rest
        ]
        return Combination.with_defaults(replace(self, parts=(first, *rest)), scales)

    def value(self, theta: Theta, pairs: Pairs) -> FloatArray:
        (a, own_a), (b, own_b) = self._two_factors(theta)
        return a.value(own_a, pairs) * b.value(own_b, pairs)

    def value_and_gradient(self, theta: Theta, pairs: Pairs) -> tuple[FloatArray, list[Term]]:
        (a, terms_a), (b, terms_b) = (
            k.value_and_gradient(own, pairs) for k, own in self._two_factors(theta)
        )
        value = a * b
        return value, [
            term._replace(base=value if term.base is own else term.base * other)
            for terms, own, other in ((terms_a, a, b), (terms_b, b, a))
            for term in terms
        ]

    def slope(self, theta: Theta, pairs: Pairs, column: int = 0) -> FloatArray:
        (a, own_a), (b, own_b) = self._two_factors(theta)
        return a.slope(own_a, pairs, column) * b.value(own_b, pairs) + (
            b.slope(own_b, pairs, column) * a.value(own_a, pairs)
        )

    def slope_covariance(self, theta: Theta, pairs: Pairs, column: int = 0) -> FloatArray:
        factors = self._two_factors(theta)
        return _sum(
            [
                a.slope_covariance(own_a, pairs, column) * b.value(own_b, pairs)
                + a.slope(own_a, pairs, column) * b.slope(own_b, pairs.swapped(), column)
                for (a, own_a), (b, own_b) in (factors, factors[::-1])
            ]
        )

    def _two_factors(self, theta: Theta) -> list[tuple[Kernel, Theta]]:
        first, *rest = self.parts
        second = rest[0] if len(rest) == 1 else Product(tuple(rest))
        return [(first, theta[: first.size]), (second, theta[first.size :])]


def _sum(arrays: Sequence[FloatArray]) -> FloatArray:
    return sum(arrays[1:], arrays[0])


def _flatten(kind: type[Combination], *kernels: Kernel) -> tuple[Kernel, ...]:
    for kernel in kernels:
        if not isinstance(kernel, Kernel):
            raise SettingError(
                f"Kernels combine with kernels, not {kernel!r}. Set sigma to scale one."
            )
    return tuple(p for k in kernels for p in (k.parts if isinstance(k, kind) else (k,)))
