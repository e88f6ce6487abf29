"""The function that the model with exact lags has learnt, on the response's transformed scale."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import methodcaller

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.data.lags import States, TrainingSet
from hiergp.data.transforms import Transform
from hiergp.edm.baselines import Autoregression
from hiergp.edm.gpedm.features import GROWTH, Features, Response
from hiergp.edm.gpedm.linear_prior import LinearPrior
from hiergp.edm.leave_one_out import Holdout
from hiergp.edm.scaling import Scaling, of_group
from hiergp.gp.pairs import Points
from hiergp.gp.solvers.base import Moments, Solver
from hiergp.regression.posterior import GPPosterior

_POWERS = np.array([1, 2, 1])[:, None, None]  # of a factor, in a mean, variance and covariance


@dataclass(frozen=True, eq=False)
class FittedFunction:
    """offset + (1 - blend) (linear prior + GP) + blend (autoregression)."""

    features: Features
    response: Response
    scaling: Scaling
    linear_prior: LinearPrior | None
    library: TrainingSet
    gp: GPPosterior
    blend: float

    def moments(
        self,
        states: States,
        *,
        slopes: bool = False,
        holdout: Holdout | None = None,
        means_only: bool = False,
    ) -> FloatArray:
        """Of the function, then of its slope in each lag: (3, components, 1 + lags, n)."""
        transformed = States(self.features.transformed(states), states.group, states.step)
        moments = self._gp_moments(transformed, slopes, holdout, means_only)
        if self.blend:
            linear = self._linear_moments(states, slopes, holdout)
            moments = (1 - self.blend) * moments + self.blend * linear
        moments[0, :, 0] += self.response.offset(self.features, states)
        if slopes:
            self._apply_chain_rule(moments[:, :, 1:], states)
        return moments

    def noise_variance(self, group: IntArray) -> FloatArray:
        """(components, n)."""
        own = self.gp.noise[:, None] * self.scaling.scale(group)[:, -1] ** 2
        return (1 - self.blend) * own + self.blend * self._linear_model.noise if self.blend else own

    @cached_property
    def _linear_model(self) -> Autoregression:
        """The linear model on all lags that a blended fit is averaged with."""
        rows = self.library.take(self.library.complete)
        y = self.response.transform.forward(rows.y) - self.response.offset(self.features, rows)
        library = TrainingSet(self._linear_features.transformed(rows), rows.group, rows.step, y)
        return Autoregression(library, self.features.season)

    @cached_property
    def _linear_features(self) -> Features:
        """Lags of the responses go on the response's scale, or a forecast would feed on itself."""
        features, transform = self.features, self.response.transform
        if transform.power == 1:
            return features
        transforms = list(features.transforms)
        for at in features.response_lags:
            if transforms[at].power == 1 and np.nanmin(self.library.values[:, at]) >= 0:
                # The floor keeps a root's slope finite at zero.
                shift = features.floors[at] if transform.power else transform.shift
                transforms[at] = Transform(transform.power, float(shift))
        return replace(features, transforms=tuple(transforms))

    def _linear_moments(self, states: States, slopes: bool, holdout: Holdout | None) -> FloatArray:
        """The linear model's counterpart of `_gp_moments`, with slopes in the GP's features."""
        transformed = States(self._linear_features.transformed(states), states.group, states.step)
        own = self._linear_model.moments(
            transformed, range(len(self.features.lags) if slopes else 0), holdout
        )
        moments = np.array(own)[:, None, :, : len(states)]
        if slopes:
            ratio = self._linear_features.transform_slopes(states)
            ratio /= self.features.transform_slopes(states)
            moments[:, :, 1:] *= ratio.T ** _POWERS[..., None]
        return moments

    def _gp_moments(
        self, transformed: States, slopes: bool, holdout: Holdout | None, means_only: bool
    ) -> FloatArray:
        """The GP and its linear prior, unscaled, with slopes in the features."""
        group, gp_lags = transformed.group, self.features.gp_lags
        centre, scale = self.scaling.centre(group), self.scaling.scale(group)
        x = self.features.predictors(transformed.values, transformed.step)
        points = Points((x - centre[:, :-1]) / scale[:, :-1], group)
        columns = tuple(
            c for c, at in enumerate(gp_lags) if slopes and self.features.lags[at].dynamic
        )
        means = methodcaller("means", points, columns)
        full = partial(self._solver_moments, points, x[:, 0], columns, holdout)
        exact_means = means if columns and not (holdout or means_only) else None
        mean, variance, covariance = self.gp.moments(means if means_only else full, exact_means)
        units = scale[:, -1] / np.vstack([np.ones(len(group)), scale[:, columns].T])
        moments = np.zeros((3, len(mean), 1 + len(self.features.lags) if slopes else 1, len(group)))
        rows = [0, *(1 + gp_lags[column] for column in columns)]
        moments[:, :, rows] = mean * units, variance * units**2, covariance * units * units[0]
        moments[0, :, 0] += centre[:, -1]
        if self.linear_prior is not None:
            moments[0, :, 0] += self.linear_prior.at(x[:, 0], group)
            if slopes:
                moments[0, :, 1 + gp_lags[0]] += of_group(self.linear_prior.slopes, group)
        return moments

    def _solver_moments(
        self,
        points: Points,
        first: FloatArray,
        columns: tuple[int, ...],
        holdout: Holdout | None,
        solver: Solver,
    ) -> Moments:
        if holdout is None:
            moments = solver.predict(points, columns)
        else:
            held_out = holdout.posterior(solver, self.library, columns)
            moments = Moments(*(part[:, : len(first)] for part in held_out))
        if self.linear_prior is None:
            return moments
        scale = self.scaling.scale(points.group)
        value, slope = self.linear_prior.basis(first, points.group) / scale[:, -1:]
        basis = np.zeros((1 + len(columns), *value.shape))
        basis[0] = value
        if 0 in columns:  # the line has a slope in the first predictor only
            basis[1 + columns.index(0)] = slope * scale[:, :1]
        line_variance = solver.trend_variance(self._line_basis, points, columns, basis)
        return moments._replace(variance=moments.variance + line_variance)

    @cached_property
    def _line_basis(self) -> FloatArray:
        assert self.linear_prior is not None
        first = self.features.transformed(self.library)[:, self.features.gp_lags[0]]
        group = self.library.group
        return self.linear_prior.basis(first, group)[0] / self.scaling.scale(group)[:, -1:]

    def _apply_chain_rule(self, slopes: FloatArray, states: States) -> None:
        """Turn slopes in the features, (3, components, lags, n), into slopes in the lags."""
        slopes *= self.features.transform_slopes(states).T ** _POWERS[..., None]
        response, escapement = self.response, self.features.escapement
        growth = response.offset_slope(self.features, states) if response.growth else 0
        if response.growth != GROWTH:
            slopes[0, :, response.base] += growth
        if escapement is not None:
            factor = (-of_group(escapement.catchability, states.group)) ** _POWERS
            for index, catch in escapement.pairs(self.features.lags):
                slopes[:, :, catch] = slopes[:, :, index] * factor
        if response.growth == GROWTH:  # measured from the index itself, so the catch has no part
            slopes[0, :, response.base] += growth
