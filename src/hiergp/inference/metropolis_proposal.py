"""A distribution that approximates a posterior, and is cheap to draw from.

Amplitudes that can stand in for each other make a posterior L-shaped, which takes a mixture to
cover. One mixture over all parameters would need a component for every combination of such shapes.
So each group of parameters has a mixture of its own, shifted and scaled by the groups before it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.inference.box_cox import BoxCox
from hiergp.inference.location_scale import LocationScale
from hiergp.inference.optimize import Laplace
from hiergp.inference.student_mixture import StudentMixture

_COMPONENT_DF = 12.0  # tails a little heavier than normal
_DF_PER_DIMENSION = 2.0  # in many dimensions, heavy tails waste most proposals
_DEFENSIVE_DF = 3.0  # the heaviest tails that have a variance
_DEFENSIVE_WEIGHT = 0.18  # bounds the importance weights, at the price of so many proposals
_DEFENSIVE_SCALE = 1.1  # its tails do the covering, so it need hardly be wider
_MAX_COMPONENTS = 8  # more cost more to evaluate than they save
_POINTS_PER_MOMENT = 4  # effective points for each mean and covariance of a component
_MAX_ADDED_COMPONENTS = 12  # in a round, for the same reason
_ADDED_WEIGHT = 0.012  # all of them together take about a seventh of the proposals
_OUTLIER_WEIGHT = 6.0  # times the typical weight; a chain stays about so many steps there


@dataclass(frozen=True)
class Proposal:
    """The product of each group's distribution given the earlier groups. Points are rows."""

    conditionals: tuple["_Conditional", ...]

    @classmethod
    def around(cls, modes: Sequence[Laplace], groups: Sequence[IntArray] = ()) -> "Proposal":
        """With a component at each mode, the highest first. `groups` partition the parameters."""
        groups = groups or [np.arange(len(modes[0].centre))]
        order = np.concatenate(groups)
        conditionals: list[_Conditional] = []
        for group in groups:
            parents = order[: sum(len(earlier.own) for earlier in conditionals)]
            conditionals.append(_Conditional.around(modes, group, parents, len(groups)))
        return cls(tuple(conditionals))

    @property
    def component_count(self) -> int:
        return max(len(c.mixture.weights) for c in self.conditionals)

    def refitted(
        self, points: FloatArray, weights: FloatArray, rng: np.random.Generator
    ) -> "Proposal":
        """Fitted to weighted points, with as many components as the weights can support."""
        ess, heavy = 1 / (weights @ weights), weights > 0.02 * (weights @ weights)
        columns, weights = points[heavy].T, weights[heavy] / weights[heavy].sum()
        return Proposal(tuple(c.refitted(columns, weights, ess, rng) for c in self.conditionals))

    def with_components_at_outliers(
        self, points: FloatArray, values: FloatArray, weights: FloatArray
    ) -> "Proposal":
        """With a small further component at each point whose importance weight is extreme.

        A chain would stick there (Raftery and Bao 2010). It goes to the group in which the point is
        least typical. `values` is the posterior's log density at the weighted points.
        """
        conditionals = list(self.conditionals)
        by_group = np.array([c.log_density(points.T) for c in conditionals])
        typical, log_weights = by_group @ weights, values - by_group.sum(axis=0)
        limit = weights @ np.maximum(log_weights, -1e12) + math.log(_OUTLIER_WEIGHT)
        sd = np.sqrt([len(c.own) for c in conditionals])
        extreme = np.argsort(-log_weights)[: min((log_weights > limit).sum(), 100)]
        columns, values, by_group = points[extreme].T, values[extreme], by_group[:, extreme]
        for _ in range(_MAX_ADDED_COMPONENTS):
            log_weights = values - by_group.sum(axis=0)
            if not (log_weights > limit).any():
                break
            worst = log_weights.argmax()
            group = np.argmin((by_group[:, worst] - typical) / sd)
            conditionals[group] = conditionals[group].with_component_at(columns[:, [worst]])
            by_group[group] = conditionals[group].log_density(columns)
        return Proposal(tuple(conditionals))

    def log_density(self, points: FloatArray) -> FloatArray:
        return np.sum([c.log_density(points.T) for c in self.conditionals], axis=0)

    def draw(self, rng: np.random.Generator, count: int) -> FloatArray:
        columns = np.empty((sum(len(c.own) for c in self.conditionals), count))
        for c in self.conditionals:
            columns[c.own] = c.regression.own(c.draw_residuals(rng, count), columns[c.parents])
        return columns.T.copy()


@dataclass(frozen=True)
class _Conditional:
    """The distribution of u[own] given u[parents]. Points are columns.

    The residual of the regression follows a mixture on Box-Cox coordinates, or now and then a wide
    defensive distribution that covers the tails.
    """

    own: IntArray
    parents: IntArray
    regression: LocationScale
    box_cox: BoxCox
    mixture: StudentMixture
    defensive: StudentMixture

    @classmethod
    def around(
        cls, modes: Sequence[Laplace], own: IntArray, parents: IntArray, group_count: int
    ) -> "_Conditional":
        highest = modes[0].cov_factor
        slopes = np.linalg.lstsq(highest[parents].T, highest[own].T)[0].T
        centres = np.array([at[own] - slopes @ at[parents] for at, _ in modes])
        factors = np.array([factor[own] - slopes @ factor[parents] for _, factor in modes])
        factors = np.linalg.cholesky(factors @ factors.transpose(0, 2, 1))
        df = _COMPONENT_DF + _DF_PER_DIMENSION * len(highest)
        mixture = StudentMixture(np.full(len(modes), 1 / len(modes)), centres, factors, df)
        weight = np.array([_DEFENSIVE_WEIGHT / group_count**0.5])
        wide = StudentMixture(weight, centres[:1], _DEFENSIVE_SCALE * factors[:1], _DEFENSIVE_DF)
        regression = LocationScale.of_slopes(slopes)
        return cls(own, parents, regression, BoxCox.identity(len(own)), mixture, wide)

    def refitted(
        self, points: FloatArray, weights: FloatArray, ess: float, rng: np.random.Generator
    ) -> "_Conditional":
        own, parents, size = points[self.own], points[self.parents], len(self.own)
        regression = self.regression.with_fitted_scales(own, parents, weights, ess)
        residuals = regression.residuals(own, parents)
        before = self.defensive.cov_factors / _DEFENSIVE_SCALE
        plain = self.mixture.matched(residuals, weights[None], ess, before)
        box_cox = BoxCox.fitted(residuals, weights, ess)
        transformed = box_cox.forward(residuals)
        overall = self.mixture.matched(transformed, weights[None], ess, plain.cov_factors)
        moments = (size + 1) * (size + 2) / 2
        count = int(
            np.clip(ess / (_POINTS_PER_MOMENT * moments), 1, min(2 * size, _MAX_COMPONENTS))
        )
        mixture = overall.split(transformed, weights, ess, count, rng)
        wide = self.defensive._replace(
            centres=plain.centres, cov_factors=_DEFENSIVE_SCALE * plain.cov_factors
        )
        fitted = replace(self, box_cox=box_cox, mixture=mixture, defensive=wide)
        regression = regression.with_better_slopes(fitted._score(residuals), parents, weights, ess)
        return replace(fitted, regression=regression)

    def with_component_at(self, point: FloatArray) -> "_Conditional":
        """It has the shape of the nearest component."""
        centre = self.box_cox.forward(self._residuals(point))
        nearest = self.mixture.cov_factors[[self.mixture.log_densities(centre).argmax()]]
        added = StudentMixture(np.array([_ADDED_WEIGHT]), centre.T, nearest, self.mixture.df)
        return replace(self, mixture=self.mixture.joined(added))

    def log_density(self, points: FloatArray) -> FloatArray:
        residuals = self._residuals(points)
        terms = self.mixture.log_densities(self.box_cox.forward(residuals))
        terms += self.box_cox.log_derivatives(residuals).sum(axis=0)
        terms = np.vstack([terms, self.defensive.log_densities(residuals)])
        largest = terms.max(axis=0)
        log_scale = self.regression.log_scales(points[self.parents]).sum(axis=0)
        return largest + np.log(np.exp(terms - largest).sum(axis=0)) - log_scale

    def draw_residuals(self, rng: np.random.Generator, count: int) -> FloatArray:
        defensive_share = 1 / (1 + self.mixture.weights.sum() / self.defensive.weights.sum())
        residuals = np.empty((len(self.own), 0))
        while residuals.shape[1] < count:
            batch = count + count // 8  # some fall beyond the range of the transform
            wide = rng.binomial(batch, defensive_share)
            usual = self.box_cox.inverse(self.mixture.draw(rng, batch - wide))
            residuals = np.hstack([residuals, usual, self.defensive.draw(rng, wide)])
        return residuals[:, rng.permutation(residuals.shape[1])[:count]]

    def _residuals(self, points: FloatArray) -> FloatArray:
        return self.regression.residuals(points[self.own], points[self.parents])

    def _score(self, residuals: FloatArray) -> FloatArray:
        """The gradient of the mixture's log density."""
        score = self.mixture.score(self.box_cox.forward(residuals))
        return score * np.exp(self.box_cox.log_derivatives(residuals)) + self.box_cox.powers
