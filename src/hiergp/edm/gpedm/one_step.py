"""What GP-EDM learns for one response, and its predictions and slopes in the user's units."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray, IntArray, spaced_positions
from hiergp.data.lags import Lag, States, TrainingSet, latest_own_lag
from hiergp.edm.gpedm.extrapolation import log_ceiling, with_margins
from hiergp.edm.gpedm.features import Features, Response
from hiergp.edm.gpedm.function import FittedFunction
from hiergp.edm.gpedm.linear_prior import LinearPrior
from hiergp.edm.gpedm.parameters import phi_names
from hiergp.edm.gpedm.representatives import representatives
from hiergp.edm.gpedm.state_space.predictive import CensoredLognormal
from hiergp.edm.leave_one_out import Holdout
from hiergp.edm.one_step import OneStepModel
from hiergp.edm.scaling import Scaling, centred_within, group_means, of_group
from hiergp.gp.solvers.base import Moments
from hiergp.predictive import Predictive
from hiergp.regression.posterior import GPPosterior
from hiergp.regression.slopes import through_transform

_ROWS_FOR_PERSISTENCE = 500  # enough for one slope
_NO_NOISE = 1e-300  # a variance that can still divide
_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class GPOneStep(OneStepModel, tag="gp_one_step"):
    """transform(y) = `FittedFunction` + noise, with constant extrapolation beyond the data."""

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
    raw_predictions: bool = False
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
        mean, variance, _ = self._moments(states, holdout=holdout)
        loc = mean[:, 0]
        sd = np.sqrt(variance[:, 0] + (self._noise_variance(states) if noise else 0))
        if self.raw_predictions:
            return Predictive(loc, sd, self.response.transform)
        return self._predictive(loc, sd, states.group, loc.mean(axis=0))

    def first_step(self, states: States) -> Predictive:
        return replace(self, raw_predictions=False).predict(states)

    def along_paths(self, states: States, path: IntArray, path_noise: FloatArray) -> Predictive:
        """The function's variance costs far more than its mean, so similar states share one."""
        model, component = self._for_paths, path % len(self.gp.thetas)
        x = self.features.predictors(self.features.transformed(states), states.step)
        x *= np.sqrt(self.phi.to_numpy()) / self.scaling.scale(states.group)[:, :-1]
        chosen, nearest = representatives(x, states.group)
        mean, variance, _ = (part[:, 0, nearest] for part in model._moments(states.take(chosen)))
        others = (states.values != states.values[chosen[nearest]]).any(axis=1)
        if others.any():
            mean[:, others] = model._moments(states.take(others), means_only=True).mean[:, 0]
        own = component, np.arange(len(states))
        loc = (mean[own] + path_noise * np.sqrt(variance[own]))[None]
        noise = self._noise_variance(states)[own]
        typical = group_means(loc.T, states.group)[states.group, 0]
        return self._predictive(loc, np.sqrt(noise)[None], states.group, typical)

    def point_prediction(self, states: States) -> FloatArray:
        mean = self._moments(states, means_only=True).mean
        return self.response.transform.inverse(mean[:, 0].mean(axis=0))

    def point_slopes(self, states: States) -> FloatArray:
        """The slopes of `point_prediction`: (dynamic lags, n)."""
        mean = self._moments(states, slopes=True, means_only=True).mean.mean(axis=0)
        return self.response.transform.inverse_slope(mean[0]) * mean[1:][self._dynamic_lags]

    def slopes(self, states: States, *, holdout: Holdout | None = None) -> list[Predictive]:
        rows = np.append(0, 1 + self._dynamic_lags)
        moments = (part[:, rows] for part in self._moments(states, slopes=True, holdout=holdout))
        return through_transform(
            Moments(*moments), self._noise_variance(states), self.response.transform
        )

    @cached_property
    def _function(self) -> FittedFunction:
        parts = self.features, self.response, self.scaling, self.linear_prior, self.library
        return FittedFunction(*parts, self.gp, self.blend)

    @cached_property
    def _dynamic_lags(self) -> FloatArray:
        return np.flatnonzero([lag.dynamic for lag in self.lags])

    @cached_property
    def _for_paths(self) -> "GPOneStep":
        """On inducing points: the variance between paths dwarfs the error in that."""
        return replace(self, gp=self.gp.sparse_approximation(), raw_predictions=False)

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
        fitted = self._function.moments(rows, means_only=True)[0, :, 0].mean(axis=0)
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
        noise = self._function.noise_variance(states.group)
        return np.where(np.isnan(self._constant_level(states)), noise, _NO_NOISE)

    def _moments(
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
        if not self.raw_predictions:
            lowest, highest = (of_group(bound, states.group) for bound in self._bounds)
            inside = replace(states, values=np.clip(states.values, lowest, highest))
        moments = self._function.moments(
            inside, slopes=slopes, holdout=holdout, means_only=means_only
        )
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
