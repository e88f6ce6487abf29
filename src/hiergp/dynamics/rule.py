"""What GP-EDM learns for one response, and its predictions and slopes in the user's units."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import methodcaller

import numpy as np
import pandas as pd
from scipy.special import ndtri

from hiergp.arrays import FloatArray, IntArray, spread_out
from hiergp.data.lags import Examples, States
from hiergp.dynamics.inputs import GROWTH, Inputs, Response, of_group
from hiergp.dynamics.scaling import Line, Scaling
from hiergp.embedding.holdout import Holdout
from hiergp.embedding.linear import Autoregression
from hiergp.embedding.rule import Rule
from hiergp.gp.pairs import Points
from hiergp.gp.solver import Moments, Solver
from hiergp.predictive import Predictive
from hiergp.surface.fitted import Surface
from hiergp.surface.slopes import through_transform

_EFFECT_ROWS = 60
_WILD = 0.5
_POWERS = np.array([1, 2, 1])[:, None, None]  # of a factor, in a mean, variance and covariance
_SLICES = ndtri((np.arange(15) + 0.5) / 15)


@dataclass(frozen=True, eq=False)
class GPRule(Rule):
    """transform(y) = offset + (1 - blend) (line + GP) + blend (linear autoregression) + noise."""

    inputs: Inputs
    response: Response
    scaling: Scaling
    line: Line | None
    library: Examples
    """The training rows: the complete ones, then any that augment them."""
    surface: Surface
    partner_inputs: Inputs
    """What the linear autoregression sees."""
    blend: float = 0.0
    new_groups: str | None = None

    @property
    def phi(self) -> pd.Series:
        return self.surface.params.iloc[: len(self.inputs.names)].set_axis(self.inputs.names)

    @cached_property
    def effects(self) -> pd.Series:
        """The root mean square slope in each predictor, in sds of it and of the response."""
        surface, names = self.surface, self.inputs.names
        points = surface.points.take(spread_out(len(surface.y), _EFFECT_ROWS))
        means = surface.moments(methodcaller("means", points, range(len(names)))).mean
        slopes, spread = means[:, 1:].mean(axis=0), self.scaling.spread(points.group)
        if self.line is not None:
            slopes[0] += of_group(self.line.slopes, points.group) * spread[:, 0] / spread[:, -1]
        typical = np.sqrt(np.mean(slopes**2, axis=1))
        return pd.Series(typical * surface.x.std(axis=0) / self._scaled_sd, names)

    @property
    def acting(self) -> pd.Series:
        """Whether each effect is beyond what noise gives a straight line, whatever its phi."""
        error = np.sqrt(self.surface.noise.mean() / len(self.library)) / self._scaled_sd
        return self.effects > max(4 * error, 0.01)

    @property
    def likelihood(self) -> float:
        """The log likelihood of the transformed response, before it was scaled."""
        spreads = self.scaling.spread(self.library.group)[:, -1]
        return self.surface.log_likelihood - float(np.log(spreads).sum())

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

    def along_paths(self, states: States, path: IntArray, luck: FloatArray) -> Predictive:
        component = path % len(self.surface.thetas)
        loc = self._on_path(states, component, luck)
        high = np.flatnonzero((states.values > self._record).any(axis=1))
        if self.response.transform.power == 0 and not self.inputs.escapement and high.size:
            ceiling = self._past_record(states.take(high), component[high], luck[high])
            loc[high] = np.minimum(loc[high], ceiling)
        noise = self._noise(states)[component, np.arange(len(states))]
        return Predictive.normal(loc, np.sqrt(noise), self.response.transform)

    def typical(self, states: States) -> FloatArray:
        mean = self._latent(states, means_only=True).mean
        return self.response.transform.inverse(mean[:, 0].mean(axis=0))

    def typical_slopes(self, states: States) -> FloatArray:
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
        library = Examples(self.partner_inputs.features(rows), rows.group, rows.step, y)
        return Autoregression(library, self.inputs.season)

    @cached_property
    def _dynamic(self) -> FloatArray:
        return np.flatnonzero([lag.dynamic for lag in self.lags])

    @cached_property
    def _scaled_sd(self) -> float:
        """Of the GP's response, with any line put back."""
        y = self.surface.y
        if self.line is not None:
            y = y + self._line_basis @ self.line.slopes
        return float(y.std()) or 1.0

    @cached_property
    def _sketch(self) -> "GPRule":
        """For the many states of a simulation, whose own scatter dwarfs its error."""
        return replace(self, surface=self.surface.sketch())

    @cached_property
    def _record(self) -> FloatArray:
        """The highest training value of each of the response's own lags; infinite for others."""
        own = [lag.column == self.target and lag.dynamic for lag in self.lags]
        return np.where(own, np.nanmax(self.library.values, axis=0), np.inf)

    def _on_path(self, states: States, component: IntArray, luck: FloatArray) -> FloatArray:
        mean, variance, _ = self._sketch._latent(states)
        own = component, 0, np.arange(len(states))
        loc, doubt = mean[own], np.sqrt(variance[own])
        return np.minimum(loc + luck * doubt, self._top(loc, doubt))

    def _past_record(self, states: States, component: IntArray, luck: FloatArray) -> FloatArray:
        """The function at the record, plus the share of the excess that usually lasts a step.

        Past its data the GP forgets what checks growth, and a growth rate would compound.
        """
        edge = replace(states, values=np.minimum(states.values, self._record))
        offset = partial(self.response.offset, self.inputs)
        before, after = offset(self.library), self.response.transform.forward(self.library.y)
        (variance, covariance), _ = np.cov(before, after)
        slope = covariance / (variance or 1)
        lasting = np.clip(slope + (1 + 3 * slope) / len(after), 0, 1)  # Kendall's bias, undone
        return self._on_path(edge, component, luck) + lasting * (offset(states) - offset(edge))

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
        own = self.surface.noise[:, None] * self.scaling.spread(states.group)[:, -1] ** 2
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
            moments = (1 - self.blend) * moments + self.blend * self._linear(
                states, slopes, holdout
            )
        moments[0, :, 0] += self.response.offset(self.inputs, states)
        if slopes:
            self._chain(moments[:, :, 1:], states)
        return Moments(*moments)

    def _linear(self, states: States, slopes: bool, holdout: Holdout | None) -> FloatArray:
        """The partner's counterpart of `_process`, with slopes in the GP's features."""
        seen = States(self.partner_inputs.features(states), states.group, states.step)
        own = self.partner.moments(seen, range(slopes * len(self.lags)), holdout)
        moments = np.array(own)[:, None, :, : len(states)]
        if slopes:
            ratio = self.partner_inputs.feature_slopes(states) / self.inputs.feature_slopes(states)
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
        mean, variance, covariance = self.surface.moments(ask, cheap)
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
