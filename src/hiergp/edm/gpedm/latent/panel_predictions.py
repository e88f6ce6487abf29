"""Predictions, true states and slopes under the state-space model, for all responses together."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray, chunks
from hiergp.data.lags import States
from hiergp.data.panel import Panel
from hiergp.edm.gpedm.latent.forecasting import LatentPaths
from hiergp.edm.gpedm.latent.one_step import LatentOneStep
from hiergp.edm.gpedm.latent.predictors import Predictors
from hiergp.edm.gpedm.latent.timeline import Timeline
from hiergp.edm.gpedm.state_space.filtering import run_filter
from hiergp.edm.gpedm.state_space.leave_one_out import LinearisedFit
from hiergp.edm.gpedm.state_space.observed_series import History
from hiergp.edm.gpedm.state_space.posterior import Draws, StateSpacePosterior
from hiergp.edm.gpedm.state_space.predictive import readings, true_values
from hiergp.edm.gpedm.state_space.transitions import JointObservations, System, Transition
from hiergp.edm.leave_one_out import Holdout
from hiergp.edm.panel_predictions import Dynamics, Predicted, Slopes
from hiergp.predictive import Predictive, summarise_draws

# 400 draws leave ten beyond each end of a 95% interval. Large jobs get fewer, within the budget.
_MAX_DRAWS, _MIN_DRAWS, _MAX_DRAWN_CELLS = 400, 40, 1e7


class PanelOnTimeline(NamedTuple):
    """A panel on its timeline."""

    timeline: Timeline
    history: History
    data: JointObservations


class LatentDynamics(Dynamics):
    step_models: Sequence[LatentOneStep]

    @cached_property
    def posterior(self) -> StateSpacePosterior:
        responses = tuple(step_model.posterior for step_model in self.step_models)
        return StateSpacePosterior(self.step_models[0].inputs, responses)

    @property
    def predictors(self) -> Predictors:
        return self.step_models[0].predictors

    def on_timeline(self, panel: Panel) -> PanelOnTimeline:
        timeline = Timeline.of(panel, self.predictors.targets)
        history = self.predictors.history(panel, timeline)
        return PanelOnTimeline(timeline, history, history.standardised(self.posterior.scales))

    def predictions(
        self,
        panel: Panel,
        positions: IntArray,
        *,
        noise: bool = True,
        holdout: Holdout | None = None,
        training: bool = False,
    ) -> list[Predicted]:
        """By filtering: from all earlier readings of the group, however many are missing."""
        observed, posterior = self.on_timeline(panel), self.posterior
        steps = observed.timeline.steps_of(positions, len(panel))
        predicted = np.stack([each.predicted for each in posterior.filter(observed.data)], axis=1)
        found = []
        for s, step_model in enumerate(self.step_models):
            latest = posterior.inputs.lag[posterior.systems[0].latest[s]]
            usable = (steps >= 0) & self.is_ready(observed, latest)[steps]
            if holdout is not None:
                usable &= ~np.isnan(panel.columns[step_model.target][positions])
                for c, fit in enumerate(self._held_out(observed, s, holdout)):
                    predicted[:, c, :, s] += np.vecdot(fit.design, fit.shift), fit.variance
            rows = steps[usable]
            predictive = self._predictive(s, observed, rows, predicted[:, :, rows, s], noise)
            found.append(Predicted(positions[usable], predictive))
        return found

    def slopes(
        self,
        panel: Panel,
        positions: IntArray,
        level: float,
        *,
        holdout: Holdout | None = None,
        training: bool = False,
    ) -> list[Slopes]:
        """At the true states, over joint draws of those and of the function."""
        observed = self.on_timeline(panel)
        steps = observed.timeline.steps_of(positions, len(panel))
        cells = len(observed.data.age) * sum(len(each.lags) for each in self.step_models)
        every = self.draws(observed.data, cells, np.random.default_rng(0))
        found = []
        for s, step_model in enumerate(self.step_models):
            usable = (steps >= 0) & self.has_slopes(observed, self.reach(step_model))[steps]
            rows, shifts = steps[usable], {}
            if holdout is not None:
                pairs = zip(
                    self.posterior.systems, self._held_out(observed, s, holdout), strict=True
                )
                shifts = {id(system): fit.shift for system, fit in pairs}
            summaries = []
            for part in chunks(len(rows), 20 * len(self.predictors.source)):
                each = [self.slope_draws(s, x, rows[part], shifts.get(id(x.system))) for x in every]
                drawn, standardised = np.concatenate(each, axis=1)
                more = {"p_positive": _positive(drawn), "standardised": standardised.mean(axis=0)}
                summaries.append(summarise_draws(drawn, level) | more)
            columns = {name: np.concatenate([x[name] for x in summaries]) for name in summaries[0]}
            found.append(Slopes(positions[usable], columns))
        return found

    def forecast_paths(
        self, panel: Panel, steps: int | None, paths: int, until: float
    ) -> LatentPaths:
        return LatentPaths(self, panel, steps, paths, until)

    def states(self, data: JointObservations) -> list[Predictive]:
        """The true values at every step, given all readings."""
        (mean, variance), weights = self.posterior.smooth(data), self.posterior.weights
        return [
            true_values(scale, data.group, mean[..., s], variance[..., s], weights)
            for s, scale in enumerate(self.posterior.scales)
        ]

    def draws(self, data: JointObservations, cells: float, rng: np.random.Generator) -> list[Draws]:
        """As many draws as can be afforded, where each gives so many numbers."""
        count = int(np.clip(_MAX_DRAWN_CELLS / max(cells, 1), _MIN_DRAWS, _MAX_DRAWS))
        return self.posterior.draws(data, count, rng)

    def slope_draws(
        self,
        s: int,
        draws: Draws,
        rows: IntArray,
        shift: FloatArray | None = None,
        *,
        noise: bool = True,
    ) -> FloatArray:
        """d(next value) / d(lag) in the user's units, then standardised: (2, draws, rows, lags).

        With `noise` it is the slope of the expected value, and otherwise that of the skeleton.
        """
        step_model, x, group = self.step_models[s], draws.inputs(rows), draws.data.group[rows]
        if shift is not None:
            shift = np.pad(shift[rows], ((0, 0), (0, draws.theta.shape[3] - shift.shape[1])))
        value, slopes = draws.transition(s, rows, x, shift)
        process = draws.system.noise[s, :, 0].take(group, mode="clip")
        gain = step_model.posterior.scale.expected_slope(
            value, group, process if noise else 0 * process
        )
        dynamic = [
            pair
            for pair in zip(step_model.positions, step_model.lags, strict=True)
            if pair[1].dynamic
        ]
        units = [step_model.scale_of(lag.column).slope(x[..., k], group) for k, lag in dynamic]
        standardised = slopes[..., [k for k, _ in dynamic]]
        return np.stack([gain[..., None] * standardised / np.stack(units, axis=2), standardised])

    def reach(self, step_model: LatentOneStep) -> int:
        """The longest lag of a response that it depends on."""
        return int(self.posterior.inputs.lag[step_model.positions].max())

    def is_ready(self, observed: PanelOnTimeline, age: int) -> BoolArray:
        """Which steps have their drivers, and come at least `age` steps into a run."""
        return (observed.data.age >= age) & ~observed.data.input_variance.any(axis=1)

    def has_slopes(self, observed: PanelOnTimeline, age: int) -> BoolArray:
        """The ready steps, but for groups in which no response ever changed."""
        constant = [scale.is_constant(observed.data.group) for scale in self.posterior.scales]
        return self.is_ready(observed, age) & ~np.all(constant, axis=0)

    def _predictive(
        self, s: int, observed: PanelOnTimeline, rows: IntArray, predicted: FloatArray, noise: bool
    ) -> Predictive:
        """Of the reading; or without `noise`, of the expected state."""
        step_model, (mean, variance) = self.step_models[s], predicted
        scale, group = step_model.posterior.scale, observed.data.group[rows]
        own, weights = observed.history.readings[s].take(rows), self.posterior.weights
        process, error = self.posterior.noise(s, group)
        if noise:
            mean, variance, weights = step_model.posterior.noise.mixture(
                mean, variance + error, np.minimum(process, variance) + error, weights
            )
            variance = variance + scale.known_variance(own.cv, group)
        else:
            variance = np.maximum(variance - process, 0)
        seen = scale.earlier_records(observed.history.readings[s], observed.data.group)[rows]
        true = true_values(scale, group, mean, variance, weights, seen)
        return readings(true, scale, own.effort, sampled=noise)

    def _held_out(
        self, observed: PanelOnTimeline, s: int, holdout: Holdout
    ) -> Iterator[LinearisedFit]:
        """Response s under each component, with each step's parameters blind to what is hidden."""
        done: dict[int, LinearisedFit] = {}
        for system, component in zip(
            self.posterior.systems, self.posterior.components, strict=True
        ):
            if id(component[s]) not in done:
                done[id(component[s])] = self._linearised(
                    observed, s, system, component[s], holdout
                )
            yield done[id(component[s])]

    def _linearised(
        self,
        observed: PanelOnTimeline,
        s: int,
        system: System,
        transition: Transition,
        holdout: Holdout,
    ) -> LinearisedFit:
        timeline, _, data = observed
        series = self.posterior.inputs.series(data, s, *run_filter(system, data).inputs)
        fit = LinearisedFit(series, transition)
        steps = States(np.empty((len(data.age), 0)), timeline.group, timeline.step)
        order, start, stop = holdout.ranges(steps, steps)
        sets = np.split(order, np.flatnonzero(np.diff(start[order]) | np.diff(stop[order])) + 1)
        if holdout.scheme == "sequential":
            ends = [0, *(start[own[0]] for own in sets)]
            fit.reveal((own, order[ends[i] : ends[i + 1]]) for i, own in enumerate(sets))
            return fit
        pairs = ((own, order[start[own[0]] : stop[own[0]]]) for own in sets)
        if holdout.scheme == "loo" or not timeline.group.any():
            fit.hide_within_group(pairs)
        else:
            fit.hide(pairs)
        return fit


def _positive(draws: FloatArray) -> FloatArray:
    """The probability of a value above zero. A slope that a candidate leaves out counts half."""
    return (np.sign(draws).mean(axis=0) + 1) / 2
