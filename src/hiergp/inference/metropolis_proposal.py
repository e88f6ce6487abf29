"""A mixture of Student-t distributions that approximates a posterior."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import exprel, softmax

from hiergp._utils.arrays import FloatArray
from hiergp.inference.optimize import Laplace

_INITIAL_DF = 30.0
_COMPONENT_DF = 12.0
_DEFENSIVE_DF = 4.0
_DEFENSIVE_WEIGHT = 0.1
_DEFENSIVE_SCALE = 1.3
_MAX_COMPONENTS = 8
_POINTS_PER_COMPONENT = 7
_MAX_ADDED_COMPONENTS = 12
_ADDED_WEIGHT = 0.012
_OUTLIER_WEIGHT = 6.0
_POWER_GRID = np.linspace(-1, 1, 21)
_POWER_PRIOR_SD = 0.4


class StudentT(NamedTuple):
    """One weighted component of a mixture."""

    weight: float
    centre: FloatArray
    cov_factor: FloatArray
    """A factor of the scale matrix."""
    df: float

    def log_density(self, points: FloatArray) -> FloatArray:
        """Including the weight, and up to a constant that depends on the dimension alone."""
        size, df = len(self.centre), self.df
        squared = (((points - self.centre) @ np.linalg.inv(self.cov_factor).T) ** 2).sum(axis=1)
        constant = math.lgamma((df + size) / 2) - math.lgamma(df / 2)
        constant += math.log(self.weight) - size / 2 * math.log(df)
        constant -= np.linalg.slogdet(self.cov_factor)[1]
        return constant - (df + size) / 2 * np.log1p(squared / df)

    def draw(self, rng: np.random.Generator, count: int) -> FloatArray:
        normal = rng.standard_normal((count, len(self.centre))) @ self.cov_factor.T
        return self.centre + normal / np.sqrt(rng.chisquare(self.df, (count, 1)) / self.df)


class BoxCox(NamedTuple):
    """A Box-Cox transform of each exp(u).

    It shortens the long tail of a parameter that the data bound on one side only, and straightens
    the ridge along which variances trade off.
    """

    centre: FloatArray
    powers: FloatArray

    @classmethod
    def fitted(cls, points: FloatArray, weights: FloatArray) -> "BoxCox":
        """The powers that make the points most nearly normal, found one after another."""
        centre, ess = weights @ points, 1 / (weights @ weights)
        heavy = weights > 1e-3 / len(weights)
        deviations, weights = points[heavy] - centre, weights[heavy]
        root = np.sqrt(weights)[:, None]
        sd, transformed, powers = (
            np.sqrt(weights @ deviations**2),
            root * deviations,
            np.zeros(len(centre)),
        )
        for k in [*range(len(centre))] * 2:
            options = root * cls(np.zeros(1), _POWER_GRID / sd[k]).forward(deviations[:, [k]])
            others = np.column_stack([root, np.delete(transformed, k, axis=1)])
            fit = np.linalg.lstsq(others.T @ others, others.T @ options)[0]
            residual = ((options - others @ fit) ** 2).sum(axis=0) + 1e-300
            best = np.argmin(ess * np.log(residual) + (_POWER_GRID / _POWER_PRIOR_SD) ** 2)
            transformed[:, k], powers[k] = options[:, best], _POWER_GRID[best] / sd[k]
        return cls(centre, powers)

    def forward(self, points: FloatArray) -> FloatArray:
        deviations = points - self.centre
        return deviations * exprel(np.minimum(self.powers * deviations, 50))

    def log_jacobian(self, points: FloatArray) -> FloatArray:
        return np.minimum(self.powers * (points - self.centre), 50).sum(axis=1)

    def inverse(self, transformed: FloatArray) -> FloatArray:
        """Without the points that lie beyond the range of the transform."""
        transformed = transformed[(self.powers * transformed > -1).all(axis=1)]
        scaled = self.powers * transformed
        return self.centre + transformed / exprel(np.log1p(scaled))


@dataclass(frozen=True)
class Proposal:
    """A mixture on Box-Cox coordinates, and a wide defensive component for the tails."""

    box_cox: BoxCox
    components: tuple[StudentT, ...]
    defensive: StudentT

    @classmethod
    def around(cls, modes: Sequence[Laplace]) -> "Proposal":
        """With a component at each mode. The highest comes first."""
        centre, weight = modes[0].centre, 1 / len(modes)
        components = (
            StudentT(weight, at - centre, cov_factor, _INITIAL_DF) for at, cov_factor in modes
        )
        return cls(BoxCox(centre, 0 * centre), tuple(components), _defensive_component(*modes[0]))

    def refitted(
        self, points: FloatArray, weights: FloatArray, rng: np.random.Generator
    ) -> "Proposal":
        """Fitted to weighted points by EM, with as many components as the weights can support."""
        ess, size = 1 / (weights @ weights), points.shape[1]
        untransformed = _fit_component(
            points, weights, ess, self.defensive.cov_factor / _DEFENSIVE_SCALE
        )
        box_cox = BoxCox.fitted(points, weights)
        points = box_cox.forward(points)
        overall = _fit_component(points, weights, ess, untransformed.cov_factor)
        count = int(np.clip(ess / (_POINTS_PER_COMPONENT * size), 1, _MAX_COMPONENTS))
        seeds = points[rng.choice(len(points), count, replace=False, p=weights)]
        components = [overall._replace(centre=(seed + overall.centre) / 2) for seed in seeds]
        for _ in range(8 if count > 1 else 1):
            responsibilities = (
                softmax([component.log_density(points) for component in components], axis=0) + 1e-9
            )
            components = [
                _fit_component(points, weights * b, ess, overall.cov_factor)
                for b in responsibilities
            ]
        return Proposal(
            box_cox,
            tuple(components),
            _defensive_component(untransformed.centre, untransformed.cov_factor),
        )

    def with_components_at_outliers(
        self, points: FloatArray, values: FloatArray, weights: FloatArray
    ) -> "Proposal":
        """With a small further component at each point whose importance weight is extreme.

        A chain would stick there (Raftery and Bao 2010). `values` is the posterior's log density at
        the weighted points.
        """
        proposal, main = self, max(self.components, key=lambda component: component.weight)
        transformed, log_jacobian = self.box_cox.forward(points), self.box_cox.log_jacobian(points)
        log_proposal = self.log_density(points)
        mean_log_weight = weights @ np.maximum(values - log_proposal, -1e12)
        for _ in range(_MAX_ADDED_COMPONENTS):
            worst = np.argmax(values - log_proposal)
            if values[worst] - log_proposal[worst] < mean_log_weight + math.log(_OUTLIER_WEIGHT):
                break
            added = StudentT(_ADDED_WEIGHT, transformed[worst], main.cov_factor, _COMPONENT_DF)
            log_proposal = np.logaddexp(log_proposal, added.log_density(transformed) + log_jacobian)
            proposal = replace(proposal, components=(*proposal.components, added))
        return proposal

    def log_density(self, points: FloatArray) -> FloatArray:
        transformed, log_jacobian = self.box_cox.forward(points), self.box_cox.log_jacobian(points)
        by_component = [
            component.log_density(transformed) + log_jacobian for component in self.components
        ]
        return np.logaddexp.reduce([*by_component, self.defensive.log_density(points)])

    def draw(self, rng: np.random.Generator, count: int) -> FloatArray:
        mixing_weights = np.array(
            [component.weight for component in (*self.components, self.defensive)]
        )
        points = np.empty((0, len(self.box_cox.centre)))
        while len(points) < count:
            *counts, defensive_count = rng.multinomial(count, mixing_weights / mixing_weights.sum())
            by_component = [
                component.draw(rng, n) for component, n in zip(self.components, counts, strict=True)
            ]
            fresh = [
                self.box_cox.inverse(np.concatenate(by_component)),
                self.defensive.draw(rng, defensive_count),
            ]
            points = np.concatenate([points, *fresh])
        return rng.permutation(points)[:count]


def _defensive_component(centre: FloatArray, cov_factor: FloatArray) -> StudentT:
    return StudentT(_DEFENSIVE_WEIGHT, centre, _DEFENSIVE_SCALE * cov_factor, _DEFENSIVE_DF)


def _fit_component(
    points: FloatArray, weights: FloatArray, ess: float, fallback: FloatArray
) -> StudentT:
    """Weighted moments. With few effective points the covariance leans on the `fallback` factor."""
    weight = weights.sum()
    centre = weights @ points / weight
    deviations = points - centre
    data_weight = weight * ess / (weight * ess + 2 * points.shape[1])
    covariance = (
        data_weight * (deviations.T * weights) @ deviations / weight
        + (1 - data_weight) * fallback @ fallback.T
    )
    return StudentT(weight, centre, np.linalg.cholesky(covariance), _COMPONENT_DF)
