"""What GP-EDM learns for one response, and its predictions and slopes in the user's units."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from operator import methodcaller

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray, IntArray, spaced_positions
from hiergp.data.lags import Lag, States, TrainingSet, latest_own_lag
from hiergp.data.transforms import Transform
from hiergp.edm.baselines import Autoregression
from hiergp.edm.gpedm.extrapolation import log_ceiling, with_margins
from hiergp.edm.gpedm.features import GROWTH, Features, Response
from hiergp.edm.gpedm.linear_prior import LinearPrior
from hiergp.edm.gpedm.parameters import phi_names
from hiergp.edm.gpedm.representatives import representatives
from hiergp.edm.gpedm.state_space.predictive import CensoredLognormal
from hiergp.edm.leave_one_out import Holdout
from hiergp.edm.one_step import OneStepModel
from hiergp.edm.scaling import Scaling, centred_within, group_means, of_group
from hiergp.gp.pairs import Points
from hiergp.gp.solvers.base import Moments, Solver
from hiergp.predictive import Predictive
from hiergp.regression.posterior import GPPosterior
from hiergp.regression.slopes import through_transform

_POWERS = np.array([1, 2, 1])[:, None, None]  # of a factor, in a mean, variance and covariance
_ROWS_FOR_PERSISTENCE = 500
_NO_NOISE, _ROUNDING = 1e-300, 1e-9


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
    constant_levels: FloatArray = field(default_factory=lambda: np.empty(0))
    """By group code, the response of each group that never changed, and else NaN."""
    plain: bool = False
    """Whether only forecasts follow the policy in `extrapolation`, and not predictions.

    So it is with `transform=None`, which predicts as R's GPEDM does, and in fits of format 1.
    """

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
        loc = mean[:, 0]
        sd = np.sqrt(variance[:, 0] + (self._noise_variance(states) if noise else 0))
        if self.plain:
            return Predictive(loc, sd, self.response.transform)
        return self._predictive(loc, sd, states.group, loc.mean(axis=0))

    def first_step(self, states: States) -> Predictive:
        return replace(self, plain=False).predict(states)

    def along_paths(self, states: States, path: IntArray, path_noise: FloatArray) -> Predictive:
        """The function's variance costs far more than its mean, so similar states share one."""
        model, component = self._for_paths, path % len(self.gp.thetas)
        x = self.features.predictors(self.features.transformed(states), states.step)
        x *= np.sqrt(self.phi.to_numpy()) / self.scaling.scale(states.group)[:, :-1]
        chosen, nearest = representatives(x, states.group)
        mean, variance, _ = (part[:, 0, nearest] for part in model._latent(states.take(chosen)))
        others = (states.values != states.values[chosen[nearest]]).any(axis=1)
        if others.any():
            mean[:, others] = model._latent(states.take(others), means_only=True).mean[:, 0]
        own = component, np.arange(len(states))
        loc = (mean[own] + path_noise * np.sqrt(variance[own]))[None]
        noise = self._noise_variance(states)[own]
        typical = group_means(loc.T, states.group)[states.group, 0]
        return self._predictive(loc, np.sqrt(noise)[None], states.group, typical)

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
    def _for_paths(self) -> "GPOneStep":
        """On inducing points: the variance between paths dwarfs the error in that."""
        return replace(self, gp=self.gp.sparse_approximation(), plain=False)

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

    def _predictive(
        self, loc: FloatArray, sd: FloatArray, group: IntArray, typical: FloatArray
    ) -> Predictive:
        transform = self.response.transform
        if transform.power != 0:
            return Predictive(loc, sd, transform)
        ceiling = log_ceiling(transform.forward(of_group(self._records, group)), typical)
        return CensoredLognormal(loc, sd, transform, ceiling=ceiling)

    @cached_property
    def _records(self) -> FloatArray:
        """Each group's highest response; then the median of those, for a group that had none."""
        library = self.library
        records = np.full(library.group.max() + 2, np.nan)
        np.fmax.at(records, library.group, library.y)
        return np.where(np.isnan(records), np.nanmedian(records), records)

    @cached_property
    def _bounds(self) -> FloatArray:
        """Where the function levels off in each lag, in the user's units: (2, groups, lags).

        A fishery has no bounds, since its yields rest on stocks larger and smaller than any seen.
        """
        features, scaling = self.features, self.scaling
        bounds = np.tile([[[-np.inf]], [[np.inf]]], (1, len(scaling.centres), len(self.lags)))
        ends = np.array(with_margins(self.gp.x))[:, None]
        ends = scaling.centres[:, :-1] + scaling.scales[:, :-1] * ends
        for column, at in enumerate(features.gp_lags):
            if self.lags[at].dynamic and not features.escapement:
                bounds[..., at] = features.transforms[at].inverse(ends[..., column])
        for at in set(range(len(self.lags))) - set(features.gp_lags):
            bounds[..., at] = bounds[..., self.response.base]
        return bounds

    @cached_property
    def _persistence(self) -> float:
        """The slope of the fitted values on the response's latest lag, held between 0 and 1."""
        rows = self.library.take(self.library.complete)
        rows = rows.take(spaced_positions(len(rows), _ROWS_FOR_PERSISTENCE))
        fitted = self._within_bounds(rows, means_only=True)[0, :, 0].mean(axis=0)
        pairs = np.column_stack([self.response.latest(self.features, rows), fitted])
        before, after = centred_within(pairs, rows.group if self.is_local else 0 * rows.group).T
        return float(np.clip(before @ after / (before @ before or 1), 0, 1))

    def _constant_level(self, states: States) -> FloatArray:
        """That of a group that never changed, until its latest lag leaves it; else NaN."""
        level = of_group(np.append(self.constant_levels, np.nan), states.group)
        if self._has_own_lag:
            moved = np.abs(states.values[:, self.response.base] - level)
            level[moved > _ROUNDING * (np.abs(level) + np.ptp(self.library.y))] = np.nan
        return level

    @property
    def _has_own_lag(self) -> bool:
        return latest_own_lag(self.lags, self.target) is not None

    def _noise_variance(self, states: States) -> FloatArray:
        noise = self.gp.noise[:, None] * self.scaling.scale(states.group)[:, -1] ** 2
        if self.blend:
            noise = (1 - self.blend) * noise + self.blend * self.linear_model.noise
        return np.where(np.isnan(self._constant_level(states)), noise, _NO_NOISE)

    def _latent(
        self,
        states: States,
        *,
        slopes: bool = False,
        holdout: Holdout | None = None,
        means_only: bool = False,
    ) -> Moments:
        """The transformed function, then its slope in each lag: (components, 1 + lags, n)."""
        level = self._constant_level(states)
        varying = np.isnan(level)
        if not varying.all():
            states = states.take(varying)
        inside = states
        if not self.plain:
            lowest, highest = (of_group(bound, states.group) for bound in self._bounds)
            inside = replace(states, values=np.clip(states.values, lowest, highest))
        moments = self._within_bounds(inside, slopes, holdout, means_only)
        self._extrapolate(moments, inside, states)
        if varying.all():
            return Moments(*moments)
        whole = np.zeros((*moments.shape[:-1], len(level)))
        whole[0, :, 0] = self.response.transform.forward(level)
        whole[..., varying] = moments
        return Moments(*whole)

    def _extrapolate(self, moments: FloatArray, inside: States, states: States) -> None:
        """Carry the moments at `inside` on to `states`, by the persistence alone."""
        response, beyond = self.response, inside.values != states.values
        if slopes := moments.shape[2] > 1:
            moments[:, :, 1:] *= ~beyond.T
        rows = np.flatnonzero(beyond[:, response.base])
        if rows.size and self._has_own_lag:
            near, far = (response.latest(self.features, x.take(rows)) for x in (inside, states))
            moments[0, :, 0][:, rows] += self._persistence * (far - near)
            if slopes:
                rate = np.maximum(response.transform.inverse_slope(far), 1e-300)
                moments[0, :, 1 + response.base][:, rows] = self._persistence / rate

    def _within_bounds(
        self,
        states: States,
        slopes: bool = False,
        holdout: Holdout | None = None,
        means_only: bool = False,
    ) -> FloatArray:
        transformed = States(self.features.transformed(states), states.group, states.step)
        moments = self._gp_moments(transformed, slopes, holdout, means_only)
        if self.blend:
            linear = self._linear_moments(states, slopes, holdout)
            moments = (1 - self.blend) * moments + self.blend * linear
        moments[0, :, 0] += self.response.offset(self.features, states)
        if slopes:
            self._apply_chain_rule(moments[:, :, 1:], states)
        return moments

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
