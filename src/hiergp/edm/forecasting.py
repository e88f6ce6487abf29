"""Forecasts past the end of the data, by feeding each step's values into the next."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray
from hiergp._utils.memory import require_memory
from hiergp._utils.progress import track
from hiergp.data.lags import INTERVAL, States, complete_visits, traits
from hiergp.data.panel import Panel
from hiergp.data.table import select
from hiergp.edm.one_step import OneStepModel
from hiergp.edm.synchrony import SharedNoise
from hiergp.errors import DataError, FitWarning, SettingError, in_words, require_within_limit
from hiergp.predictive import OVERFLOW_CAP, Predictive

DriverValues: TypeAlias = Mapping[str, ArrayLike]
"""{column: one value, or one for each step}."""

MAX_STEPS = 100_000  # steps run one after another, so more would take minutes
MAX_SIMULATED_VALUES = 100_000_000  # 800 MB
_STEP_TOLERANCE = 0.15  # a weekly visit may be a day late, and times are written with few decimals


class ForecastPaths:
    """`paths` futures for each group, from its last row that has a response.

    Every group goes on for `steps`, or if that is None, to the time `until`. `horizons` has each
    group's number of steps, and `steps` becomes the largest.

    `values[column]` is (paths, groups, window + steps), and index `window` is the first step ahead.
    Drivers come from the panel's later rows, or are set by `set_driver`. A response that is missing
    inside the window is simulated too, so a gap near the end does not stop a forecast. With
    variable steps the window holds the latest visits, and later ones come at the usual interval.

    `noise_correlations` may be set to the correlation between groups of each response's noise.
    """

    def __init__(
        self,
        step_models: Sequence[OneStepModel],
        panel: Panel,
        steps: int | None,
        paths: int,
        until: float = np.nan,
    ) -> None:
        self.step_models, self.panel, self.paths = step_models, panel, paths
        self.noise_correlations: Mapping[str, float] = {}
        self.max_lag = max(1, *(lag.lag for step_model in step_models for lag in step_model.lags))
        self.window = 4 * self.max_lag
        ends = last_responses(panel, [step_model.target for step_model in step_models])
        if steps is None:
            ends, horizons = _horizons_until(panel, ends, until)
        else:
            horizons = np.full(len(ends), steps)
        self.steps = int(horizons.max())
        self._require_feasible(len(ends))
        step, known = self._timeline(ends)
        ready = self._with_history(ends, known)
        self.ends, self.step, self.horizons = ends[ready], step[ready], horizons[ready]
        self.group: IntArray = panel.group[self.ends]
        self.values = {  # with each step's values together in memory
            name: np.repeat(own[ready].T[:, None], paths, axis=1).transpose(1, 2, 0)
            for name, own in known.items()
        }
        for step_model in step_models:
            self.values[step_model.target][..., self.window :] = np.nan
        for column in {
            x.column for step_model in step_models for x in step_model.lags if x.kind == "trait"
        }:
            self.values[column][:] = traits(panel, column)[self.group, None]

    def set_driver(self, column: str, future: ArrayLike) -> None:
        """Set a driver from the first step ahead; `future` broadcasts to (paths, groups, steps)."""
        self.values[column][..., self.window :] = future

    def ahead(self, column: str) -> FloatArray:
        return self.values[column][..., self.window :]

    @property
    def within_horizon(self) -> BoolArray:
        """(groups, steps): whether a group is forecast that far."""
        return np.arange(self.steps) < self.horizons[:, None]

    def run(
        self, rng: np.random.Generator | None, feedback: Callable[[int], None] | None = None
    ) -> Iterator[dict[str, Predictive]]:
        """Advance, yielding each step's distributions: a row for each group within its horizon.

        Without `rng` the paths follow the deterministic skeleton, and nothing is yielded.
        `feedback` is called with the index of each finished step, to set drivers from the state.
        """
        if rng is not None:
            self._shared_noise = {
                target: SharedNoise(correlation, self.paths, self.step, rng)
                for target, correlation in self.noise_correlations.items()
                if correlation > 0
            }
        with track("Forecasting", self.steps) as advance:
            self._start(rng)
            for index in range(self.window, self.window + self.steps):
                results = {
                    step_model.target: self._advance(step_model, index, rng)
                    for step_model in self.step_models
                }
                if feedback:
                    feedback(index)
                advance()
                if rng is not None:
                    yield {name: p for name, p in results.items() if p is not None}

    def finish(
        self, rng: np.random.Generator | None, feedback: Callable[[int], None] | None = None
    ) -> None:
        """Run to the end, for the paths alone."""
        for _ in self.run(rng, feedback):
            pass

    def _require_feasible(self, groups: int) -> None:
        require_within_limit(self.steps, MAX_STEPS, "The simulation", "steps", "Stop it earlier.")
        job = f"Simulating {self.paths:,} paths of {self.steps:,} steps"
        remedy = "Ask for fewer paths or steps."
        values = self.paths * groups * self.steps * len(self.step_models)
        require_within_limit(values, MAX_SIMULATED_VALUES, job, "values", remedy)
        cells = self.paths * groups * (self.window + self.steps) * (len(self.panel.columns) + 2)
        require_memory(8.0 * cells, job, remedy)

    def _start(self, rng: np.random.Generator | None) -> None:
        """Give each path its error in the function, and simulate what the window lacks."""
        if rng is not None:
            quantiles = ndtri((np.arange(self.paths) + 0.5) / self.paths)
            self._path_noise = {
                step_model.target: rng.permutation(quantiles) for step_model in self.step_models
            }
        for index in range(self.max_lag, self.window):
            for step_model in self.step_models:
                self._fill_gap(step_model, index, rng)

    def _states(self, step_model: OneStepModel, index: int) -> States:
        values = np.column_stack(
            [self.values[x.column][..., index - x.lag].ravel() for x in step_model.lags]
        )
        values[np.isnan(values) & [x.kind == "context" for x in step_model.lags]] = np.inf
        group, step = (np.tile(each, self.paths) for each in (self.group, self.step[:, index]))
        return States(values, group, step)

    def _timeline(self, ends: IntArray) -> tuple[FloatArray, dict[str, FloatArray]]:
        """The steps of the window and the future, and what the panel has there: (groups, steps)."""
        panel, time_step = self.panel, self.panel.panel_index.time_step
        group, offsets = panel.group[ends, None], np.arange(1 - self.window, self.steps + 1)
        step, intervals = panel.step[ends, None] + offsets, {}
        if not time_step.regular:
            visits = complete_visits(
                panel, [lag for step_model in self.step_models for lag in step_model.lags]
            )
            times = time_step.advance(
                np.repeat(panel.time[ends], len(offsets)), np.tile(offsets, len(ends))
            )
            step = time_step.position(times).reshape(step.shape)
            latest = visits.rank(group, step[:, self.window, None]) - 1
            earlier = np.maximum(latest + offsets[: self.window], 0)
            own = (latest + offsets[: self.window] >= 0) & (visits.group[earlier] == group)
            step[:, : self.window] = np.where(own, visits.step[earlier], np.nan)
            intervals = {INTERVAL: np.diff(step, append=np.nan) * time_step.size}
        return step, {name: panel.value(name, group, step) for name in panel.columns} | intervals

    def _with_history(self, ends: IntArray, values: Mapping[str, FloatArray]) -> BoolArray:
        """Which groups' last responses are known or can be simulated. If none, all may fail."""
        panel, targets = self.panel, [step_model.target for step_model in self.step_models]
        known = {name: ~np.isnan(own[:, : self.window]) for name, own in values.items()}
        lags = {
            step_model.target: [x for x in step_model.lags if x.dynamic]
            for step_model in self.step_models
        }
        for index, target in product(range(self.max_lag, self.window), targets):
            inputs = [known[x.column][:, index - x.lag] for x in lags[target]]
            known[target][:, index] |= np.all(inputs, axis=0)
        ready = np.ones(len(ends), dtype=bool)
        for lag in (x for own in lags.values() for x in own if x.column in targets):
            ready &= known[lag.column][:, -lag.lag :][:, : self.steps].all(axis=1)
        if ready.all() or not ready.any():
            return np.ones(len(ends), dtype=bool)
        names = [panel.panel_index.groups.names[code] for code in panel.group[ends[~ready]]]
        message = f"There is no forecast for {in_words(names)}, for lack of the latest lags."
        warnings.warn(message, FitWarning, stacklevel=2)
        return ready

    def _fill_gap(
        self, step_model: OneStepModel, index: int, rng: np.random.Generator | None
    ) -> None:
        values = self.values[step_model.target][..., index]
        if np.isnan(values).any():
            states = self._states(step_model, index)
            wanted = np.isnan(values) & states.complete.reshape(values.shape)
            if wanted.any():
                rows = np.flatnonzero(wanted)
                values[wanted] = self._next(step_model, states.take(rows), rows, rng)[0]

    def _advance(
        self, step_model: OneStepModel, index: int, rng: np.random.Generator | None
    ) -> Predictive | None:
        active = self.within_horizon[:, index - self.window]
        rows, groups = np.flatnonzero(np.tile(active, self.paths)), int(active.sum())
        states = self._states(step_model, index).take(rows)
        if not states.complete.all():
            raise self._missing_lag_error(step_model, states, index)
        values, predictive = self._next(step_model, states, rows, rng)
        # An overflow would pass for a missing value.
        values = values.clip(-OVERFLOW_CAP, OVERFLOW_CAP)
        self.values[step_model.target][:, active, index] = values.reshape(self.paths, groups)
        if predictive is None:
            return None
        identical = (states.values.reshape(self.paths, -1) == states.values[:groups].ravel()).all()
        return (
            step_model.first_step(states.take(slice(groups)))
            if identical
            else self._mixture(predictive, groups)
        )

    def _next(
        self,
        step_model: OneStepModel,
        states: States,
        rows: IntArray,
        rng: np.random.Generator | None,
    ) -> tuple[FloatArray, Predictive | None]:
        """The values that follow `states`, which are those `rows` of the flat (paths, groups)."""
        if rng is None:
            return step_model.point_prediction(states), None
        path = rows // len(self.group)
        predictive = step_model.along_paths(states, path, self._path_noise[step_model.target][path])
        shared = self._shared_noise.get(step_model.target)
        own = shared.given(predictive, path, states.step) if shared else predictive
        return own.draw(rng), predictive

    def _mixture(self, predictive: Predictive, groups: int) -> Predictive:
        """The mixture over paths: it is smoother than their histogram."""
        shape = -1, groups
        weights = predictive.weights
        if weights is not None:
            weights = np.broadcast_to(weights, predictive.loc.shape).reshape(shape) / self.paths
        loc, scale = predictive.loc.reshape(shape), predictive.scale.reshape(shape)
        return replace(predictive.take(slice(groups)), loc=loc, scale=scale, weights=weights)

    def _missing_lag_error(self, step_model: OneStepModel, states: States, index: int) -> DataError:
        rows, columns = np.nonzero(np.isnan(states.values))
        lag, groups = step_model.lags[columns[0]], self.panel.panel_index.groups
        names = [groups.names[code] for code in np.unique(states.group[rows])]
        where = f" for {in_words(names)}" if groups.columns else ""
        offset = index - lag.lag - self.window + 1
        if offset > 0:
            return DataError(
                f"Step {index - self.window + 1} of the forecast needs {lag.column!r} at step "
                f"{offset}{where}. Give its future values as drivers, or forecast fewer steps."
            )
        return DataError(
            f"The forecast needs {lag.column!r} {-offset} steps before the end of the data{where}, "
            "where it is missing. Fill in that value, or end the data earlier."
        )


def last_responses(panel: Panel, targets: Sequence[str]) -> IntArray:
    """The position of each group's last row that has any response."""
    return panel.last(np.any([~np.isnan(panel.columns[name]) for name in targets], axis=0))


def _horizons_until(panel: Panel, ends: IntArray, until: float) -> tuple[IntArray, IntArray]:
    """Those of `ends` that lie a step or more before `until`, and the steps from each to it."""
    panel_index = panel.panel_index
    position = panel_index.time_step.position(np.append(panel.time[ends], until))
    horizons = np.floor(position[-1] - position[:-1] + _STEP_TOLERANCE).clip(0, 2**53).astype(int)
    if not horizons.any():
        end = panel_index.axis.keys(panel.time[ends].min(keepdims=True)).astype(str).iloc[0]
        raise SettingError(
            f"until must be at least one step ({panel_index.time_step}) after the data, which "
            f"reach {'-'.join(end)}."
        )
    if not horizons.all():
        names = [panel_index.groups.names[code] for code in panel.group[ends[horizons == 0]]]
        message = f"There is no forecast for {in_words(names)}, whose data already reach that time."
        warnings.warn(message, FitWarning, stacklevel=2)
    return ends[horizons > 0], horizons[horizons > 0]


def set_drivers(simulation: ForecastPaths, drivers: DriverValues) -> None:
    """Set the future of each driver that is named."""
    targets = {step_model.target for step_model in simulation.step_models}
    allowed = [column for column in simulation.panel.columns if column not in targets]
    for column, future in drivers.items():
        if column not in allowed:
            others = in_words([repr(name) for name in allowed]) or "none"
            raise DataError(f"{column!r} is not a driver of this model. Its drivers: {others}.")
        values = select({column: np.atleast_1d(future)}, numbers=[column]).numbers(column)
        values = values[: simulation.steps]
        if np.ndim(future):
            if np.ptp(simulation.horizons):
                raise DataError(
                    f"The groups end at different times, so a list of {column!r} does not say "
                    "when each value holds. Give the drivers as a table with the time column."
                )
            values = np.append(values, np.full(simulation.steps - len(values), np.nan))
        simulation.set_driver(column, values)
