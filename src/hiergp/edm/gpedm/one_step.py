"""What GP-EDM learns for one response, and its predictions and slopes in the user's units."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import methodcaller

import numpy as np
import pandas as pd
from scipy.special import ndtri

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.data.lags import States, TrainingSet
from hiergp.data.transforms import Transform
from hiergp.edm.baselines import Autoregression
from hiergp.edm.gpedm.features import GROWTH, Inputs, Response, of_group
from hiergp.edm.holdout import Holdout
from hiergp.edm.one_step import OneStepModel
from hiergp.edm.scaling import Line, Scaling
from hiergp.gp.pairs import Points
from hiergp.gp.solvers.base import Moments, Solver
from hiergp.predictive import Predictive
from hiergp.regression.posterior import GPPosterior
from hiergp.regression.slopes import through_transform

_WILD = 0.5
_POWERS = np.array([1, 2, 1])[:, None, None]  # of a factor, in a mean, variance and covariance
_SLICES = ndtri((np.arange(15) + 0.5) / 15)


@dataclass(frozen=True, eq=False)
class GPOneStep(OneStepModel, tag="gp_one_step"):
    """transform(y) = offset + (1 - blend) (line + GP) + blend (linear autoregression) + noise."""

    inputs: Inputs
    response: Response
    scaling: Scaling
    line: Line | None
    library: TrainingSet
    """The training rows: the complete ones, then any that augment them."""
    gp: GPPosterior
    blend: float = 0.0
    new_groups: str | None = None

    @property
    def phi(self) -> pd.Series:
        return self.gp.params.iloc[: len(self.inputs.names)].set_axis(self.inputs.names)

    @property
    def likelihood(self) -> float:
        """The log likelihood of the transformed response, before it was scaled."""
        spreads = self.scaling.spread(self.library.group)[:, -1]
        return self.gp.log_likelihood - float(np.log(spreads).sum())

    def refuses_new_groups(self) -> str | None:
        return self.new_groups

    def predict(
        self, states: States, *, noise: bool = True, holdout: Holdout | None = None
    ) -> Predictive:
        mean, variance, _ = self._latent(states, holdout=holdout)
        loc, doubt, extra = mean[:, 0], np.sqrt(variance[:, 0]), noise * self._noise(states)
        top = self._top(loc, doubt)
        if np.isinf(top).all():
            return Predictive(loc, np.sqrt(doubt**2 + extra), self.response.transform)
        # A mixture of narrow normals can be cut off above; other rows just repeat their normal.
        apart = np.where(np.isinf(top), 0, doubt) * _SLICES[:, None, None]
        scale = np.sqrt(doubt**2 - apart.var(axis=0) + extra) + 0 * apart
        shape = -1, len(states)
        sliced = np.minimum(loc + apart, top).reshape(shape)
        return Predictive(sliced, scale.reshape(shape), self.response.transform)

    def along_paths(self, states: States, path: IntArray, path_noise: FloatArray) -> Predictive:
        component = path % len(self.gp.thetas)
        loc = self._on_path(states, component, path_noise)
        high = np.flatnonzero((states.values > of_group(self._records, states.group)).any(axis=1))
        if self.response.transform.power != 1 and not self.inputs.escapement and high.size:
            ceiling = self._past_record(states.take(high), component[high], path_noise[high])
            loc[high] = np.minimum(loc[high], ceiling)
        noise = self._noise(states)[component, np.arange(len(states))]
        return Predictive.normal(loc, np.sqrt(noise), self.response.transform)

    def point_prediction(self, states: States) -> FloatArray:
        mean = self._latent(states, means_only=True).mean
        return self.response.transform.inverse(mean[:, 0].mean(axis=0))

    def point_slopes(self, states: States) -> FloatArray:
        """The slopes of `typical`: (dynamic lags, n)."""
        mean = self._latent(states, slopes=True, means_only=True).mean.mean(axis=0)
        return self.response.transform.inverse_slope(mean[0]) * mean[1:][self._dynamic]

    def slopes(self, states: States, *, holdout: Holdout | None = None) -> list[Predictive]:
        rows = np.append(0, 1 + self._dynamic)
        moments = (part[:, rows] for part in self._latent(states, slopes=True, holdout=holdout))
        return through_transform(Moments(*moments), self._noise(states), self.response.transform)

    @cached_property
    def partner(self) -> Autoregression:
        """The linear model on all lags that a blended fit is averaged with."""
        rows = self.library.take(self.library.complete)
        y = self.response.transform.forward(rows.y) - self.response.offset(self.inputs, rows)
        library = TrainingSet(self._partner_inputs.features(rows), rows.group, rows.step, y)
        return Autoregression(library, self.inputs.season)

    @cached_property
    def _dynamic(self) -> FloatArray:
        return np.flatnonzero([lag.dynamic for lag in self.lags])

    @cached_property
    def _sketch(self) -> "GPOneStep":
        """For the many states of a simulation, whose own scatter dwarfs its error."""
        return replace(self, gp=self.gp.sparse_approximation())

    @cached_property
    def _partner_inputs(self) -> Inputs:
        """Lags of the responses go on the response's scale, or a forecast would feed on itself."""
        inputs, scale = self.inputs, self.response.transform
        transforms = list(inputs.transforms)
        for place in inputs.fed_back if scale.power != 1 else ():
            if transforms[place].power == 1 and np.nanmin(self.library.values[:, place]) >= 0:
                shift = inputs.floors[place] if scale.power else scale.shift  # a root's slope at 0
                transforms[place] = Transform(scale.power, float(shift))
        return replace(inputs, transforms=tuple(transforms))

    @cached_property
    def _records(self) -> FloatArray:
        """The highest training value of each lag of a response; by group if the fit is local."""
        local = max(len(self.scaling.centres), len(self.line.slopes) if self.line else 1)
        records = np.full((local, len(self.lags)), np.nan)
        np.fmax.at(records, np.minimum(self.library.group, local - 1), self.library.values)
        fed_back = np.isin(np.arange(len(self.lags)), self.inputs.fed_back)
        return np.where(fed_back & ~np.isnan(records), records, np.inf)

    def _on_path(self, states: States, component: IntArray, path_noise: FloatArray) -> FloatArray:
        mean, variance, _ = self._sketch._latent(states)
        own = component, 0, np.arange(len(states))
        loc, doubt = mean[own], np.sqrt(variance[own])
        return np.minimum(loc + path_noise * doubt, self._top(loc, doubt))

    def _past_record(
        self, states: States, component: IntArray, path_noise: FloatArray
    ) -> FloatArray:
        """The function at the record, plus the share of the excess that usually lasts a step.

        Past its data the GP forgets what checks growth, and a transformed error compounds.
        """
        record = of_group(self._records, states.group)
        edge = replace(states, values=np.minimum(states.values, record))
        ceiling = self._on_path(edge, component, path_noise)
        if not self._lasting_share:
            return ceiling
        return ceiling + self._lasting_share * (self._latest(states) - self._latest(edge))

    @cached_property
    def _lasting_share(self) -> float:
        """The slope of the response on its latest lag, if the model can follow a trend in it."""
        base = self.response.base
        can_trend = self.response.growth or self.inputs.transforms[base].power != 1
        if not (can_trend and self.lags[base].column == self.target):
            return 0.0
        before, after = self._latest(self.library), self.response.transform.forward(self.library.y)
        (variance, covariance), _ = np.cov(before, after)
        slope = covariance / (variance or 1)
        return np.clip(slope + (1 + 3 * slope) / len(before), 0, 1)  # Kendall's bias, undone

    def _latest(self, states: States) -> FloatArray:
        """The response's latest lag, on the response's scale."""
        scale = self.response.transform
        return scale.forward(self.inputs.allowed(scale, states.values, self.response.base))

    def _top(self, loc: FloatArray, doubt: FloatArray) -> FloatArray:
        """How high the function may be where a logarithm is all but unknown; infinite elsewhere.

        Far from the data the prior spans many orders of magnitude, and its upper tail would make
        the mean thousands of times anything seen. So doubt alone cannot lift it past the record.
        """
        transform = self.response.transform
        top = np.maximum(transform.forward(self.library.y.max()), loc)
        wild = (transform.power == 0) & (doubt > _WILD) & (loc + doubt * (2 + doubt) > top)
        return np.where(wild, top, np.inf)

    def _noise(self, states: States) -> FloatArray:
        own = self.gp.noise[:, None] * self.scaling.spread(states.group)[:, -1] ** 2
        return (1 - self.blend) * own + self.blend * self.partner.noise if self.blend else own

    def _latent(
        self,
        states: States,
        *,
        slopes: bool = False,
        holdout: Holdout | None = None,
        means_only: bool = False,
    ) -> Moments:
        """The transformed function, then its slope in each lag: (components, 1 + lags, n)."""
        features = States(self.inputs.features(states), states.group, states.step)
        moments = self._process(features, slopes, holdout, means_only)
        if self.blend:
            linear = self._linear(states, slopes, holdout)
            moments = (1 - self.blend) * moments + self.blend * linear
        moments[0, :, 0] += self.response.offset(self.inputs, states)
        if slopes:
            self._chain(moments[:, :, 1:], states)
        return Moments(*moments)

    def _linear(self, states: States, slopes: bool, holdout: Holdout | None) -> FloatArray:
        """The partner's counterpart of `_process`, with slopes in the GP's features."""
        seen = States(self._partner_inputs.features(states), states.group, states.step)
        own = self.partner.moments(seen, range(slopes * len(self.lags)), holdout)
        moments = np.array(own)[:, None, :, : len(states)]
        if slopes:
            ratio = self._partner_inputs.feature_slopes(states) / self.inputs.feature_slopes(states)
            moments[:, :, 1:] *= ratio.T ** _POWERS[..., None]
        return moments

    def _process(
        self, features: States, slopes: bool, holdout: Holdout | None, means_only: bool
    ) -> FloatArray:
        """The GP and its line, unscaled, with slopes in the features."""
        group, nonlinear = features.group, self.inputs.nonlinear
        centre, spread = self.scaling.centre(group), self.scaling.spread(group)
        x = self.inputs.predictors(features.values, features.step)
        points = Points((x - centre[:, :-1]) / spread[:, :-1], group)
        columns = tuple(c for c, at in enumerate(nonlinear) if slopes and self.lags[at].dynamic)
        means = methodcaller("means", points, columns)
        ask = means if means_only else partial(self._ask, points, x[:, 0], columns, holdout)
        cheap = means if columns and not (holdout or means_only) else None
        mean, variance, covariance = self.gp.moments(ask, cheap)
        units = spread[:, -1] / np.vstack([np.ones(len(group)), spread[:, columns].T])
        moments = np.zeros((3, len(mean), 1 + slopes * len(self.lags), len(group)))
        rows = [0, *(1 + nonlinear[column] for column in columns)]
        moments[:, :, rows] = mean * units, variance * units**2, covariance * units * units[0]
        moments[0, :, 0] += centre[:, -1]
        if self.line is not None:
            moments[0, :, 0] += self.line.at(x[:, 0], group)
            if slopes:
                moments[0, :, 1 + nonlinear[0]] += of_group(self.line.slopes, group)
        return moments

    def _ask(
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
            every = holdout.posterior(solver, self.library, columns)
            moments = Moments(*(part[:, : len(first)] for part in every))
        if self.line is None:
            return moments
        spread = self.scaling.spread(points.group)
        value, slope = self.line.basis(first, points.group) / spread[:, -1:]
        there = np.array([value, *(slope * spread[:, :1] * (column == 0) for column in columns)])
        extra = solver.trend_variance(self._line_basis, points, columns, there)
        return moments._replace(variance=moments.variance + extra)

    @cached_property
    def _line_basis(self) -> FloatArray:
        assert self.line is not None
        first = self.inputs.features(self.library)[:, self.inputs.nonlinear[0]]
        group = self.library.group
        return self.line.basis(first, group)[0] / self.scaling.spread(group)[:, -1:]

    def _chain(self, slopes: FloatArray, states: States) -> None:
        """Turn slopes in the features, (3, components, lags, n), into slopes in the lags."""
        slopes *= self.inputs.feature_slopes(states).T ** _POWERS[..., None]
        response, escapement = self.response, self.inputs.escapement
        growth = response.offset_slope(self.inputs, states) if response.growth else 0
        slopes[0, :, response.base] += growth * (response.growth != GROWTH)
        if escapement is not None:
            factor = (-of_group(escapement.catchability, states.group)) ** _POWERS
            for index, catch in escapement.pairs(self.lags):
                slopes[:, :, catch] = slopes[:, :, index] * factor
        slopes[0, :, response.base] += growth * (response.growth == GROWTH)
