"""The kernel of a level between the arm and the individual, such as the cage or the patient."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.gp.kernels.base import Kernel, Scales, Term, Theta
from hiergp.gp.kernels.nonstationary import IntegratedOU
from hiergp.gp.pairs import Pairs
from hiergp.gp.parameters import Role
from hiergp.gp.priors import PriorOrValue

_KNOT_QUANTILES = (0.2, 0.4, 0.6, 0.8, 1.0)  # few, since each costs a coefficient a group


@dataclass(frozen=True, repr=False)
class LevelKernel(Kernel, tag="level_kernel"):
    """A random intercept, slope and spline: k(s, t) = Σ_j variance_j φ_j(s) φ_j(t).

    The spline is an integrated Ornstein-Uhlenbeck curve, interpolated from `knots`. With so few
    coefficients for each group, a level costs little however it crosses the others.
    """

    name: str
    origin: float
    knots: tuple[float, ...]
    intercept: PriorOrValue = None
    trend: PriorOrValue = None
    curvature: PriorOrValue = None

    @classmethod
    def for_times(cls, name: str, times: FloatArray) -> "LevelKernel":
        """With knots where the rows, at `times`, are."""
        origin = times.min()
        knots = np.quantile(times[times > origin], _KNOT_QUANTILES, method="higher")
        return cls(name, float(origin), tuple(np.unique(knots).tolist()))

    def __repr__(self) -> str:
        return f"intercept + slope + spline with {len(self.knots)} knots"

    def parameters(self) -> dict[str, PriorOrValue]:
        return {"intercept": self.intercept, "trend": self.trend, "curvature": self.curvature}

    def roles(self) -> dict[str, Role]:
        return dict.fromkeys(self.parameters(), "amplitude")

    def with_defaults(self, scales: Scales) -> Self:
        level, trend = scales.sigma_prior(), scales.sigma_prior(per=scales.span())
        return replace(self, intercept=level, trend=trend, curvature=scales.sigma_prior(per=2))

    @cached_property
    def owners(self) -> list[int]:
        """For each feature, the parameter that is its sd."""
        return [0, 1, *[2] * len(self.knots)]

    def features(self, times: FloatArray) -> FloatArray:
        """φ, along a new last axis."""
        spline = self._spline_kernel(times[..., None], np.array(self.knots)) @ self._whitener
        line = np.stack([np.ones_like(times), times - self.origin], axis=-1)
        return np.concatenate([line, spline], axis=-1)

    def variances(self, theta: Theta) -> FloatArray:
        """Of each feature's coefficient, along a new last axis."""
        return np.stack([theta[owner] for owner in self.owners], axis=-1) ** 2

    def value_and_gradient(self, theta: Theta, pairs: Pairs) -> tuple[FloatArray, list[Term]]:
        left, right = map(self.features, pairs.times)
        parts = np.s_[..., :1], np.s_[..., 1:2], np.s_[..., 2:]
        bases = [np.einsum("...k,...k", left[part], right[part]) for part in parts]
        value = theta[0] ** 2 * bases[0] + theta[1] ** 2 * bases[1] + theta[2] ** 2 * bases[2]
        return value, [Term(2 * sigma, base) for sigma, base in zip(theta, bases, strict=True)]

    @cached_property
    def _whitener(self) -> FloatArray:
        knots = np.array(self.knots)
        at_knots = self._spline_kernel(knots[:, None], knots)
        jitter = 1e-10 * np.eye(len(knots))
        return np.linalg.inv(np.linalg.cholesky(at_knots + jitter)).T

    def _spline_kernel(self, s: FloatArray, t: FloatArray) -> FloatArray:
        span = self.knots[-1] - self.origin
        pairs = Pairs.of_times((s - self.origin) / span, (t - self.origin) / span)
        return IntegratedOU(origin=0.0).value([0.25, 2.0], pairs)
