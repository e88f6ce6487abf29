"""Forecasts under the state-space model: paths of true states, read with error."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import ndtri

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray
from hiergp.data.panel import Panel
from hiergp.edm.forecasting import ForecastPaths
from hiergp.edm.gpedm.latent.one_step import LatentOneStep
from hiergp.edm.gpedm.latent.predictors import SurveyColumn
from hiergp.edm.gpedm.latent.timeline import Timeline
from hiergp.edm.gpedm.state_space.drawn_transitions import evaluate
from hiergp.edm.gpedm.state_space.predictive import readings, true_values, values_at
from hiergp.edm.gpedm.state_space.transitions import DRIVER
from hiergp.edm.one_step import OneStepModel
from hiergp.predictive import OVERFLOW_CAP, Predictive

if TYPE_CHECKING:
    from hiergp.edm.gpedm.latent.panel_predictions import LatentDynamics

_STEPS_SMOOTHED = 100  # before the lags that a forecast starts from; earlier ones are forgotten


class LatentPaths(ForecastPaths):
    """A path has its own function, size of noise and true states. `values` holds its readings."""

    def __init__(
        self, dynamics: "LatentDynamics", panel: Panel, steps: int | None, paths: int, until: float
    ) -> None:
        super().__init__(dynamics.step_models, panel, steps, paths, until)
        self._posterior, self._predictors = dynamics.posterior, dynamics.predictors

    def _with_history(self, ends: IntArray, values: Mapping[str, FloatArray]) -> BoolArray:
        return np.ones(len(ends), dtype=bool)

    def _start(self, rng: np.random.Generator | None) -> None:
        """Draw the parameters, and the true states up to each group's last reading."""
        posterior, timeline = self._posterior, Timeline.of(self.panel, self._predictors.targets)
        ends = timeline.steps_of(self.ends, len(self.panel))
        tail = np.minimum(timeline.age[ends], self.max_lag + _STEPS_SMOOTHED) + 1
        rows = np.concatenate(
            [np.arange(end + 1 - n, end + 1) for end, n in zip(ends, tail, strict=True)]
        )
        history = self._predictors.history(self.panel, timeline).take(rows)
        data, last = history.standardised(posterior.scales), np.cumsum(tail) - 1
        self._age, self._centre = data.age[last], data.centre[last]
        recent = np.maximum(last[:, None] + np.arange(1 - self.max_lag, 1), 0)
        if rng is None:
            self._draws = [posterior.typical(data, self.paths)]
        else:
            steps = np.unique(recent)
            self._draws = posterior.draws(data, self.paths, rng, steps)
            recent = np.searchsorted(steps, recent)
        shape = self.window + self.steps, data.values.shape[1], len(last), self.paths
        self._true = np.zeros(shape).transpose(3, 2, 0, 1)  # a step's states lie together
        inputs = len(self._predictors.source)
        self._input_buffer = np.zeros((inputs, len(last), self.paths)).T
        self._true[:, :, self.window - self.max_lag : self.window] = np.concatenate(
            [draws.states[:, recent] for draws in self._draws]
        )
        if rng is not None:
            self._process_noise: dict[str, FloatArray] = {}
            self._volatility = rng.permutation(ndtri((np.arange(self.paths) + 0.5) / self.paths))

    def _advance(
        self, step_model: OneStepModel, index: int, rng: np.random.Generator | None
    ) -> Predictive | None:
        assert isinstance(step_model, LatentOneStep)
        active = self.within_horizon[:, index - self.window]
        mean, process, error = self._transition(step_model, index, active)
        scale, group, predictive = step_model.posterior.scale, self.group, None
        if rng is None:
            true, values = mean, scale.transform.inverse(scale.unscaled(mean, group))
        else:
            noise, target = step_model.posterior.noise, step_model.target
            crashes = noise.crashes(self.paths, len(group), rng) * np.sqrt(process + error)
            size = noise.size(self._volatility)[:, None]
            known = scale.known_variance(self._surveyed(self._predictors.cv, index), group)
            process, error, carried = size**2 * process, size**2 * error + known, np.zeros(1)
            if index > self.window:
                carried = noise.autocorrelation * self._process_noise[target]
                process = (1 - noise.autocorrelation**2) * process
            noises = self._noises(target, index, process, error, rng)
            mean, self._process_noise[target] = mean + crashes + carried, carried + noises[0]
            weights = np.full(self.paths, 1 / self.paths)
            predictive = true_values(scale, group, mean, process + error, weights)
            effort = self._surveyed(self._predictors.effort, index)
            predictive = readings(predictive, scale, effort, sampled=True)
            true = mean + noises[0]
            values = values_at(
                predictive, predictive.loc + scale.unscaled_change(noises[1], group), rng
            )
        self._true[:, :, index, step_model.index] = true
        values = values.clip(-OVERFLOW_CAP, OVERFLOW_CAP)
        self.values[step_model.target][:, active, index] = values[:, active]
        return None if predictive is None else predictive.take(np.flatnonzero(active))

    def _noises(
        self,
        target: str,
        index: int,
        process: FloatArray,
        error: FloatArray,
        rng: np.random.Generator,
    ) -> FloatArray:
        """The process noise, and that plus the error: (2, paths, groups).

        What the groups share is put down to the process noise, as far as that is large enough.
        """
        variances = np.array([process, error])
        common = np.zeros(variances.shape)
        if shared := self._shared_noise.get(target):
            total = shared.correlation * (process + error)
            common[0] = np.minimum(total, process)
            common[1] = total - common[0]
        noises = np.sqrt(np.maximum(variances - common, 0)) * rng.standard_normal(variances.shape)
        if shared:
            shock = shared.at(np.arange(self.paths)[:, None], self.step[:, index])
            shock /= np.sqrt(shared.correlation)
            in_process = np.sqrt(common[0])
            noises[0] += in_process * shock
            noises[1] += (np.sqrt(total) - in_process) * shock
        noises[1] += noises[0]
        return noises

    def _transition(self, step_model: LatentOneStep, index: int, active: BoolArray) -> FloatArray:
        """The expected state, and the variances of the two noises: (3, paths, groups)."""
        s, x = step_model.index, self._inputs(step_model, index, active)
        age, group = self._age + index - self.window + 1, self.group.astype(np.intp)
        found, start = np.empty((3, self.paths, len(group))), 0
        for draws in self._draws:
            own, system = slice(start, start + len(draws.states)), draws.system
            early = age < system.reach[s]  # a run's first steps follow its autocorrelation
            found[0, own], slopes = evaluate(
                system,
                s,
                draws.theta[s],
                age,
                group,
                self._centre,
                x[own],
                with_slopes=bool(early.any()),
            )
            found[1:, own] = system.noise[s].take(group, axis=0, mode="clip").T[:, None]
            if early.any():
                found[1, own][:, early] = 1 - slopes[:, early, system.latest[s]] ** 2
            start = own.stop
        return found

    def _inputs(self, step_model: LatentOneStep, index: int, active: BoolArray) -> FloatArray:
        """(paths, groups, inputs). Those that the response does not use may hold any value."""
        predictors, x = self._predictors, self._input_buffer
        if predictors.driver_positions or predictors.season:
            x[:] = self._drivers(step_model, index, active)
        for k in step_model.positions:
            if (source := predictors.source[k]) != DRIVER:
                x[..., k] = self._true[:, :, index - predictors.lag[k], source]
        return x

    def _drivers(self, step_model: LatentOneStep, index: int, active: BoolArray) -> FloatArray:
        """Like `_inputs`, with 0 for the responses."""
        predictors, states = self._predictors, self._states(step_model, index)
        drivers = [step_model.positions.index(k) for k in predictors.driver_positions]
        needed = np.tile(active, self.paths)[:, None] & np.isin(
            np.arange(len(step_model.lags)), drivers
        )
        given = replace(states, values=np.where(needed, states.values, 0))
        if not given.complete.all():
            raise self._missing_lag_error(step_model, given, index)
        x = predictors.drivers(replace(given, values=given.values[:, drivers]))
        return x.reshape(self.paths, len(self.group), -1)

    def _surveyed(self, survey: SurveyColumn | None, index: int) -> FloatArray | None:
        """Each group's CV or effort at a step: as given among the drivers, or else typical."""
        if survey is None:
            return None
        if survey.column is None:
            return np.full(len(self.group), survey.typical)
        return survey.filled(self.values[survey.column][0, :, index])
