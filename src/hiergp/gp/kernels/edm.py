"""Kernels on past states, in the terms of GP-EDM (Munch, Poynor and Arriaza 2017)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.gp.kernels.base import Kernel, Product, Sum, Term, Theta
from hiergp.gp.kernels.stationary import Gaussian
from hiergp.gp.pairs import Pairs
from hiergp.gp.parameters import Role
from hiergp.gp.priors import PriorOrValue


@dataclass(frozen=True)
class ARD(Gaussian, tag="ard"):
    """sigma2 exp(-Σ_j phi_j gap_j²): the RBF kernel, in which phi_j = 0 drops predictor j."""

    phi: Mapping[str, PriorOrValue]
    sigma2: PriorOrValue

    def parameters(self) -> dict[str, PriorOrValue]:
        return {f"phi.{name}": phi for name, phi in self.phi.items()} | {"sigma2": self.sigma2}

    def roles(self) -> dict[str, Role]:
        return {**dict.fromkeys(self.parameters(), "inverse_lengthscale"), "sigma2": "amplitude"}

    def _weights_and_variance(self, theta: Theta) -> tuple[list[Any], Any]:
        return [2 * phi for phi in theta[:-1]], theta[-1]

    def _chain_rule_factors(self, theta: Theta) -> tuple[list[Any], Any]:
        return [-1.0] * len(self.phi), 1 / theta[-1]


@dataclass(frozen=True, eq=False)
class GroupCorrelation(Kernel, tag="group_correlation"):
    """1 within a group. Between groups, `rho`: one parameter, or a matrix over the group codes."""

    rho: PriorOrValue | FloatArray
    unrepaired: FloatArray | None = None
    """The matrix before it was made positive definite."""

    def parameters(self) -> dict[str, PriorOrValue]:
        return {} if isinstance(self.rho, np.ndarray) else {"rho": self.rho}

    def roles(self) -> dict[str, Role]:
        return dict.fromkeys(self.parameters(), "correlation")

    def value_and_gradient(self, theta: Theta, pairs: Pairs) -> tuple[FloatArray, list[Term]]:
        left, right = pairs.groups
        if isinstance(self.rho, np.ndarray):
            return self.rho[left, right], []
        different = left != right
        return np.where(different, theta[0], 1.0), [Term(1.0, different)]

    def slope(self, theta: Theta, pairs: Pairs, column: int = 0) -> FloatArray:
        return np.zeros(())

    slope_covariance = slope


@dataclass(frozen=True, repr=False)
class GroupedKernel(Product, tag="grouped_kernel"):
    """`ARD` times `GroupCorrelation`, whose parameters keep their plain names."""

    def parameters(self) -> dict[str, PriorOrValue]:
        return {name: s for part in self.parts for name, s in part.parameters().items()}

    def _rounding_scale(self, theta: Theta, variances: FloatArray) -> float:
        ard, own = next(self.split(theta))
        return ard._rounding_scale(own, variances)


@dataclass(frozen=True, repr=False)
class KernelPlusMean(Sum, tag="kernel_plus_mean"):
    """A user's kernel plus a mean with no parameters, which leaves its names as they are."""

    def parameters(self) -> dict[str, PriorOrValue]:
        return self.parts[0].parameters()


@dataclass(frozen=True, eq=False)
class DotProduct(Kernel, tag="dot_product"):
    """A linear model through `centres`, whose coefficients have the prior `variances`."""

    centres: Any = 0.0
    variances: Any = 1.0
    level: float = 0.0
    """The prior variance of the value at `centres`."""

    def parameters(self) -> dict[str, PriorOrValue]:
        return {}

    def value_and_gradient(self, theta: Theta, pairs: Pairs) -> tuple[FloatArray, list[Term]]:
        return pairs.dot(*self._by_column(pairs)) + self.level, []

    def slope(self, theta: Theta, pairs: Pairs, column: int = 0) -> FloatArray:
        offset = pairs.right[column] - self._by_column(pairs)[0][column]
        return offset * self.slope_covariance(theta, pairs, column)

    def slope_covariance(self, theta: Theta, pairs: Pairs, column: int = 0) -> FloatArray:
        return np.full(pairs.shape, self._by_column(pairs)[1][column])

    def _by_column(self, pairs: Pairs) -> tuple[FloatArray, FloatArray]:
        zeros = np.zeros(len(pairs.left))
        return zeros + self.centres, zeros + self.variances
