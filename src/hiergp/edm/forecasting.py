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
from hiergp.errors import DataError, FitWarning, in_words
from hiergp.predictive import OVERFLOW_CAP, Predictive

DriverValues: TypeAlias = Mapping[str, ArrayLike]
"""{column: one value, or one for each step}."""


class ForecastPaths:
    """`paths` futures for each group, from its last row that has a response.

    `values[column]` is (paths, groups, window + steps), and index `window` is the first step ahead.
    Drivers come from the panel's later rows, or are set by `set_driver`. A response that is missing
    inside the window is simulated too, so a gap near the end does not stop a forecast. With
    variable steps the window holds the latest visits, and later ones come at the usual interval.
    """

    def __init__(
        self, step_models: Sequence[OneStepModel], panel: Panel, steps: int, paths: int
    ) -> None:
        self.step_models, self.panel, self.steps, self.paths = step_models, panel, steps, paths
        observed = np.any(
            [~np.isnan(panel.columns[step_model.target]) for step_model in step_models], axis=0
        )
        self.max_lag = max(1, *(lag.lag for step_model in step_models for lag in step_model.lags))
        self.window = 4 * self.max_lag
        ends = panel.last(observed)
        require_memory(
            8.0 * paths * len(ends) * (self.window + steps) * (len(panel.columns) + 2),
            f"Simulating {paths:,} paths of {steps:,} steps",
            "Ask for fewer paths or steps.",
        )
        step, known = self._timeline(ends)
        ready = self._with_history(ends, known)
        self.ends, self.step = ends[ready], step[ready]
        self.group: IntArray = panel.group[self.ends]
        self.values = {name: np.tile(own[ready], (paths, 1, 1)) for name, own in known.items()}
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

    def run(
        self, rng: np.random.Generator | None, feedback: Callable[[int], None] | None = None
    ) -> Iterator[dict[str, Predictive]]:
        """Advance, yielding each step's distributions, which have one row for each group.

        Without `rng` the paths follow the deterministic skeleton, and nothing is yielded.
        `feedback` is called with the index of each finished step, to set drivers from the state.
        """
        if rng is not None:
            quantiles = ndtri((np.arange(self.paths) + 0.5) / self.paths)
            self._path_noise = {
                step_model.target: rng.permutation(quantiles) for step_model in self.step_models
            }
        with track("Forecasting", self.steps) as advance:
            for index in range(self.max_lag, self.window):
                for step_model in self.step_models:
                    self._fill_gap(step_model, index, rng)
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
            step = time_step.position(time_step.advance(panel.time[ends, None], offsets))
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
                values[wanted] = self._next(step_model, states, np.flatnonzero(wanted), rng)[0]

    def _advance(
        self, step_model: OneStepModel, index: int, rng: np.random.Generator | None
    ) -> Predictive | None:
        states, groups = self._states(step_model, index), len(self.group)
        if not states.complete.all():
            raise self._missing_lag_error(step_model, states, index)
        values, predictive = self._next(step_model, states, np.arange(len(states)), rng)
        values = values.clip(
            -OVERFLOW_CAP, OVERFLOW_CAP
        )  # an overflow would pass for a missing value
        self.values[step_model.target][..., index] = values.reshape(self.paths, groups)
        if predictive is None:
            return None
        identical = (states.values.reshape(self.paths, -1) == states.values[:groups].ravel()).all()
        return (
            step_model.predict(states.take(slice(groups)))
            if identical
            else self._mixture(predictive)
        )

    def _next(
        self,
        step_model: OneStepModel,
        states: States,
        rows: IntArray,
        rng: np.random.Generator | None,
    ) -> tuple[FloatArray, Predictive | None]:
        if rng is None:
            return step_model.point_prediction(states.take(rows)), None
        path = rows // len(self.group)
        predictive = step_model.along_paths(
            states.take(rows), path, self._path_noise[step_model.target][path]
        )
        return predictive.draw(rng), predictive

    def _mixture(self, predictive: Predictive) -> Predictive:
        """The mixture over paths: it is smoother than their histogram."""
        shape = -1, len(self.group)
        weights = predictive.weights
        if weights is not None:
            weights = np.broadcast_to(weights, predictive.loc.shape).reshape(shape) / self.paths
        loc, scale = predictive.loc.reshape(shape), predictive.scale.reshape(shape)
        return replace(predictive, loc=loc, scale=scale, weights=weights)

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
            values = np.append(values, np.full(simulation.steps - len(values), np.nan))
        simulation.set_driver(column, values)
