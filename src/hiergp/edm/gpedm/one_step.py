"""What GP-EDM learns for one response, and its predictions and slopes in the user's units."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import methodcaller

import numpy as np
import pandas as pd
from scipy.special import ndtri

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.data.lags import Lag, States, TrainingSet
from hiergp.data.transforms import Transform
from hiergp.edm.baselines import Autoregression
from hiergp.edm.gpedm.features import GROWTH, Features, Response
from hiergp.edm.gpedm.linear_prior import LinearPrior
from hiergp.edm.gpedm.parameters import phi_names
from hiergp.edm.leave_one_out import Holdout
from hiergp.edm.one_step import OneStepModel
from hiergp.edm.scaling import Scaling, of_group
from hiergp.gp.pairs import Points
from hiergp.gp.solvers.base import Moments, Solver
from hiergp.predictive import Predictive
from hiergp.regression.posterior import GPPosterior
from hiergp.regression.slopes import through_transform

_VAGUE_LOG_SD = 0.5
_POWERS = np.array([1, 2, 1])[:, None, None]  # of a factor, in a mean, variance and covariance
_NORMAL_QUANTILES = ndtri((np.arange(15) + 0.5) / 15)


@dataclass(frozen=True, eq=False)
class GPOneStep(OneStepModel, tag="gp_one_step"):
    """transform(y) = offset + (1 - blend) (linear prior + GP) + blend (autoregression) + noise."""

    features: Features
    response: Response
    scaling: Scaling
    linear_prior: LinearPrior | None
    library: TrainingSet
    """The training rows: the complete ones, then any that augment them."""
    gp: GPPosterior
    blend: float = 0.0
    new_group_refusal: str | None = None
    """Why a group that was not in the fit cannot be predicted, if so."""

    @property
    def phi(self) -> pd.Series:
        return self.gp.params[phi_names(self.gp.prior.parameters)].set_axis(self.features.names)

    @property
    def is_local(self) -> bool:
        return len(self.scaling.centres) > 1

    @property
    def named_lags(self) -> dict[str, Lag]:
        """The lags among the GP's predictors."""
        lags = (self.lags[at] for at in self.features.gp_lags)
        return dict(zip(self.features.names, lags, strict=False))

    @property
    def log_likelihood(self) -> float:
        """The log likelihood of the transformed response, before it was scaled."""
        scales = self.scaling.scale(self.library.group)[:, -1]
        return self.gp.log_likelihood - float(np.log(scales).sum())

    def refuses_new_groups(self) -> str | None:
        return self.new_group_refusal

    def predict(
        self, states: States, *, noise: bool = True, holdout: Holdout | None = None
    ) -> Predictive:
        mean, variance, _ = self._latent(states, holdout=holdout)
        loc, sd = mean[:, 0], np.sqrt(variance[:, 0])
        noise_variance = self._noise_variance(states) if noise else 0.0
        upper_bound = self._upper_bound(loc, sd)
        if np.isinf(upper_bound).all():
            return Predictive(loc, np.sqrt(sd**2 + noise_variance), self.response.transform)
        # A mixture of narrow normals can be cut off above; other rows just repeat their normal.
        offsets = np.where(np.isinf(upper_bound), 0, sd) * _NORMAL_QUANTILES[:, None, None]
        scale = np.sqrt(sd**2 - offsets.var(axis=0) + noise_variance) + 0 * offsets
        shape = -1, len(states)
        locs = np.minimum(loc + offsets, upper_bound).reshape(shape)
        return Predictive(locs, scale.reshape(shape), self.response.transform)

    def along_paths(self, states: States, path: IntArray, path_noise: FloatArray) -> Predictive:
        component = path % len(self.gp.thetas)
        loc = self._path_value(states, component, path_noise)
        beyond = np.flatnonzero(
            (states.values > of_group(self._training_maxima, states.group)).any(axis=1)
        )
        if self.response.transform.power != 1 and not self.features.escapement and beyond.size:
            ceiling = self._extrapolation_ceiling(
                states.take(beyond), component[beyond], path_noise[beyond]
            )
            loc[beyond] = np.minimum(loc[beyond], ceiling)
        noise = self._noise_variance(states)[component, np.arange(len(states))]
        return Predictive.normal(loc, np.sqrt(noise), self.response.transform)

    def point_prediction(self, states: States) -> FloatArray:
        mean = self._latent(states, means_only=True).mean
        return self.response.transform.inverse(mean[:, 0].mean(axis=0))

    def point_slopes(self, states: States) -> FloatArray:
        """The slopes of `point_prediction`: (dynamic lags, n)."""
        mean = self._latent(states, slopes=True, means_only=True).mean.mean(axis=0)
        return self.response.transform.inverse_slope(mean[0]) * mean[1:][self._dynamic_lags]

    def slopes(self, states: States, *, holdout: Holdout | None = None) -> list[Predictive]:
        rows = np.append(0, 1 + self._dynamic_lags)
        moments = (part[:, rows] for part in self._latent(states, slopes=True, holdout=holdout))
        return through_transform(
            Moments(*moments), self._noise_variance(states), self.response.transform
        )

    @cached_property
    def linear_model(self) -> Autoregression:
        """The linear model on all lags that a blended fit is averaged with."""
        rows = self.library.take(self.library.complete)
        y = self.response.transform.forward(rows.y) - self.response.offset(self.features, rows)
        library = TrainingSet(self._linear_features.transformed(rows), rows.group, rows.step, y)
        return Autoregression(library, self.features.season)

    @cached_property
    def _dynamic_lags(self) -> FloatArray:
        return np.flatnonzero([lag.dynamic for lag in self.lags])

    @cached_property
    def _sparse_approximation(self) -> "GPOneStep":
        """For the many states of a simulation, whose own variance dwarfs the error in it."""
        return replace(self, gp=self.gp.sparse_approximation())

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

    @cached_property
    def _training_maxima(self) -> FloatArray:
        """The highest training value of each lag of a response; by group if the fit is local."""
        local = max(
            len(self.scaling.centres), len(self.linear_prior.slopes) if self.linear_prior else 1
        )
        maxima = np.full((local, len(self.lags)), np.nan)
        np.fmax.at(maxima, np.minimum(self.library.group, local - 1), self.library.values)
        response_lags = np.isin(np.arange(len(self.lags)), self.features.response_lags)
        return np.where(response_lags & ~np.isnan(maxima), maxima, np.inf)

    def _path_value(
        self, states: States, component: IntArray, path_noise: FloatArray
    ) -> FloatArray:
        mean, variance, _ = self._sparse_approximation._latent(states)
        own = component, 0, np.arange(len(states))
        loc, sd = mean[own], np.sqrt(variance[own])
        return np.minimum(loc + path_noise * sd, self._upper_bound(loc, sd))

    def _extrapolation_ceiling(
        self, states: States, component: IntArray, path_noise: FloatArray
    ) -> FloatArray:
        """The function at the highest training value, plus the share of the excess that persists.

        Past its data the GP forgets what checks growth, and a transformed error compounds.
        """
        maxima = of_group(self._training_maxima, states.group)
        clipped = replace(states, values=np.minimum(states.values, maxima))
        ceiling = self._path_value(clipped, component, path_noise)
        if not self._persistence:
            return ceiling
        return ceiling + self._persistence * (self._latest_lag(states) - self._latest_lag(clipped))

    @cached_property
    def _persistence(self) -> float:
        """The slope of the response on its latest lag, if the model can follow a trend in it."""
        base = self.response.base
        can_trend = self.response.growth or self.features.transforms[base].power != 1
        if not (can_trend and self.lags[base].column == self.target):
            return 0.0
        before = self._latest_lag(self.library)
        after = self.response.transform.forward(self.library.y)
        (variance, covariance), _ = np.cov(before, after)
        slope = covariance / (variance or 1)
        return np.clip(slope + (1 + 3 * slope) / len(before), 0, 1)  # Kendall's correction

    def _latest_lag(self, states: States) -> FloatArray:
        """The response's latest lag, on the response's scale."""
        transform, base = self.response.transform, self.response.base
        return transform.forward(self.features.in_domain(transform, states.values, base))

    def _upper_bound(self, loc: FloatArray, sd: FloatArray) -> FloatArray:
        """How high the function may be where a logarithm is all but unknown; infinite elsewhere.

        Far from the data the prior spans many orders of magnitude, and its upper tail would make
        the mean thousands of times anything seen. So uncertainty alone cannot lift it past the
        highest observation.
        """
        transform = self.response.transform
        upper_bound = np.maximum(transform.forward(self.library.y.max()), loc)
        vague = (transform.power == 0) & (sd > _VAGUE_LOG_SD) & (loc + sd * (2 + sd) > upper_bound)
        return np.where(vague, upper_bound, np.inf)

    def _noise_variance(self, states: States) -> FloatArray:
        own = self.gp.noise[:, None] * self.scaling.scale(states.group)[:, -1] ** 2
        return (1 - self.blend) * own + self.blend * self.linear_model.noise if self.blend else own

    def _latent(
        self,
        states: States,
        *,
        slopes: bool = False,
        holdout: Holdout | None = None,
        means_only: bool = False,
    ) -> Moments:
        """The transformed function, then its slope in each lag: (components, 1 + lags, n)."""
        transformed = States(self.features.transformed(states), states.group, states.step)
        moments = self._gp_moments(transformed, slopes, holdout, means_only)
        if self.blend:
            linear = self._linear_moments(states, slopes, holdout)
            moments = (1 - self.blend) * moments + self.blend * linear
        moments[0, :, 0] += self.response.offset(self.features, states)
        if slopes:
            self._apply_chain_rule(moments[:, :, 1:], states)
        return Moments(*moments)

    def _linear_moments(self, states: States, slopes: bool, holdout: Holdout | None) -> FloatArray:
        """The linear model's counterpart of `_gp_moments`, with slopes in the GP's features."""
        transformed = States(self._linear_features.transformed(states), states.group, states.step)
        own = self.linear_model.moments(
            transformed, range(len(self.lags) if slopes else 0), holdout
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
        columns = tuple(c for c, at in enumerate(gp_lags) if slopes and self.lags[at].dynamic)
        means = methodcaller("means", points, columns)
        full = partial(self._solver_moments, points, x[:, 0], columns, holdout)
        exact_means = means if columns and not (holdout or means_only) else None
        mean, variance, covariance = self.gp.moments(means if means_only else full, exact_means)
        units = scale[:, -1] / np.vstack([np.ones(len(group)), scale[:, columns].T])
        moments = np.zeros((3, len(mean), 1 + len(self.lags) if slopes else 1, len(group)))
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
            for index, catch in escapement.pairs(self.lags):
                slopes[:, :, catch] = slopes[:, :, index] * factor
        if response.growth == GROWTH:  # measured from the index itself, so the catch has no part
            slopes[0, :, response.base] += growth
