"""Kernels on past states, in the terms of GP-EDM (Munch, Poynor and Arriaza 2017)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hiergp.arrays import FloatArray
from hiergp.gp.kernels.base import Kernel, Scales, Term, Theta
from hiergp.gp.kernels.stationary import Gaussian
from hiergp.gp.pairs import Pairs
from hiergp.gp.priors import Setting


@dataclass(frozen=True)
class Relevance(Gaussian):
    """sigma2 exp(-Σ_j phi_j gap_j²): the RBF kernel, in which phi_j = 0 drops predictor j."""

    phi: Mapping[str, Setting]
    sigma2: Setting

    def settings(self) -> dict[str, Setting]:
        return {f"phi.{name}": phi for name, phi in self.phi.items()} | {"sigma2": self.sigma2}

    def with_defaults(self, scales: Scales) -> Self:
        return self

    def _geometry(self, theta: Theta) -> tuple[list[Any], Any]:
        return [2 * phi for phi in theta[:-1]], theta[-1]

    def _factors(self, theta: Theta) -> tuple[list[Any], Any]:
        return [-1.0] * len(self.phi), 1 / theta[-1]


@dataclass(frozen=True, eq=False)
class GroupCorrelation(Kernel):
    """1 within a group. Between groups, `rho`: one parameter, or a matrix over the group codes."""

    rho: Setting | FloatArray

    def settings(self) -> dict[str, Setting]:
        return {} if isinstance(self.rho, np.ndarray) else {"rho": self.rho}

    def with_defaults(self, scales: Scales) -> Self:
        return self

    def terms(self, theta: Theta, pairs: Pairs) -> tuple[FloatArray, list[Term]]:
        left, right = pairs.groups
        if isinstance(self.rho, np.ndarray):
            return self.rho[left, right], []
        apart = left != right
        return np.where(apart, theta[0], 1.0), [Term(1.0, apart)]

    def slope(self, theta: Theta, pairs: Pairs, column: int = 0) -> FloatArray:
        return np.zeros(())

    slope_covariance = slope


@dataclass(frozen=True)
class DotProduct(Kernel):
    """x · x': a linear model whose coefficients have unit variance."""

    def settings(self) -> dict[str, Setting]:
        return {}

    def with_defaults(self, scales: Scales) -> Self:
        return self

    def terms(self, theta: Theta, pairs: Pairs) -> tuple[FloatArray, list[Term]]:
        return pairs.dot(), []

    def slope(self, theta: Theta, pairs: Pairs, column: int = 0) -> FloatArray:
        return np.array(np.broadcast_to(pairs.right[column], pairs.shape))

    def slope_covariance(self, theta: Theta, pairs: Pairs, column: int = 0) -> FloatArray:
        return np.ones(pairs.shape)
