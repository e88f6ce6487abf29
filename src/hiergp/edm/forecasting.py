"""Forecasts past the end of the data, by feeding each step's values into the next."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
from scipy.special import ndtri

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray
from hiergp._utils.memory import require_memory
from hiergp._utils.progress import track
from hiergp.data.lags import INTERVAL, States, complete_visits, traits
from hiergp.data.panel import Panel
from hiergp.data.table import select
from hiergp.edm.one_step import OneStepModel
from hiergp.errors import DataError, FitWarning, in_words
from hiergp.predictive import HUGE, Predictive


class ForecastPaths:
    """`paths` futures for each group, from its last row that has a response.

    `values[column]` is (paths, groups, window + steps), and index `window` is the first step ahead.
    Drivers come from the panel's later rows, or are set by `drive`. A response that is missing
    inside the window is simulated too, so a gap near the end does not stop a forecast. With
    variable steps the window holds the latest visits, and later ones come at the usual interval.
    """

    def __init__(
        self, one_steps: Sequence[OneStepModel], panel: Panel, steps: int, paths: int
    ) -> None:
        self.one_steps, self.panel, self.steps, self.paths = one_steps, panel, steps, paths
        observed = np.any(
            [~np.isnan(panel.columns[one_step.target]) for one_step in one_steps], axis=0
        )
        self.reach = max(1, *(lag.lag for one_step in one_steps for lag in one_step.lags))
        self.window = 4 * self.reach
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
        for one_step in one_steps:
            self.values[one_step.target][..., self.window :] = np.nan
        for column in {
            x.column for one_step in one_steps for x in one_step.lags if x.kind == "trait"
        }:
            self.values[column][:] = traits(panel, column)[self.group, None]

    def drive(self, column: str, future: Any) -> None:
        """Set a driver from the first step ahead; `future` broadcasts to (paths, groups, steps)."""
        self.values[column][..., self.window :] = future

    def ahead(self, column: str) -> FloatArray:
        return self.values[column][..., self.window :]

    def run(
        self, rng: np.random.Generator | None, react: Callable[[int], None] | None = None
    ) -> Iterator[dict[str, Predictive]]:
        """Advance, yielding each step's distributions, which have one row for each group.

        Without `rng` the paths follow the deterministic skeleton, and nothing is yielded. `react`
        is called with the index of each finished step, to set drivers that answer to the state.
        """
        if rng is not None:
            quantiles = ndtri((np.arange(self.paths) + 0.5) / self.paths)
            self._luck = {
                one_step.target: rng.permutation(quantiles) for one_step in self.one_steps
            }
        with track("Forecasting", self.steps) as advance:
            for index in range(self.reach, self.window):
                for one_step in self.one_steps:
                    self._fill_gap(one_step, index, rng)
            for index in range(self.window, self.window + self.steps):
                results = {
                    one_step.target: self._advance(one_step, index, rng)
                    for one_step in self.one_steps
                }
                if react:
                    react(index)
                advance()
                if rng is not None:
                    yield {name: p for name, p in results.items() if p is not None}

    def finish(
        self, rng: np.random.Generator | None, react: Callable[[int], None] | None = None
    ) -> None:
        """Run to the end, for the paths alone."""
        for _ in self.run(rng, react):
            pass

    def _states(self, one_step: OneStepModel, index: int) -> States:
        values = np.column_stack(
            [self.values[x.column][..., index - x.lag].ravel() for x in one_step.lags]
        )
        values[np.isnan(values) & [x.kind == "context" for x in one_step.lags]] = np.inf
        group, step = (np.tile(each, self.paths) for each in (self.group, self.step[:, index]))
        return States(values, group, step)

    def _timeline(self, ends: IntArray) -> tuple[FloatArray, dict[str, FloatArray]]:
        """The steps of the window and the future, and what the panel has there: (groups, steps)."""
        panel, time_step = self.panel, self.panel.panel_index.time_step
        group, offsets = panel.group[ends, None], np.arange(1 - self.window, self.steps + 1)
        step, intervals = panel.step[ends, None] + offsets, {}
        if not time_step.regular:
            visits = complete_visits(
                panel, [lag for one_step in self.one_steps for lag in one_step.lags]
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
        panel, targets = self.panel, [one_step.target for one_step in self.one_steps]
        known = {name: ~np.isnan(own[:, : self.window]) for name, own in values.items()}
        lags = {
            one_step.target: [x for x in one_step.lags if x.dynamic] for one_step in self.one_steps
        }
        for index, target in product(range(self.reach, self.window), targets):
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
        self, one_step: OneStepModel, index: int, rng: np.random.Generator | None
    ) -> None:
        values = self.values[one_step.target][..., index]
        if np.isnan(values).any():
            states = self._states(one_step, index)
            wanted = np.isnan(values) & states.complete.reshape(values.shape)
            if wanted.any():
                values[wanted] = self._next(one_step, states, np.flatnonzero(wanted), rng)[0]

    def _advance(
        self, one_step: OneStepModel, index: int, rng: np.random.Generator | None
    ) -> Predictive | None:
        states, groups = self._states(one_step, index), len(self.group)
        if not states.complete.all():
            raise self._missing(one_step, states, index)
        values, predictive = self._next(one_step, states, np.arange(len(states)), rng)
        values = values.clip(-HUGE, HUGE)  # an overflow would pass for a missing value
        self.values[one_step.target][..., index] = values.reshape(self.paths, groups)
        if predictive is None:
            return None
        alike = (states.values.reshape(self.paths, -1) == states.values[:groups].ravel()).all()
        return one_step.predict(states.take(slice(groups))) if alike else self._pooled(predictive)

    def _next(
        self,
        one_step: OneStepModel,
        states: States,
        rows: IntArray,
        rng: np.random.Generator | None,
    ) -> tuple[FloatArray, Predictive | None]:
        if rng is None:
            return one_step.point_prediction(states.take(rows)), None
        path = rows // len(self.group)
        predictive = one_step.along_paths(
            states.take(rows), path, self._luck[one_step.target][path]
        )
        return predictive.draw(rng), predictive

    def _pooled(self, predictive: Predictive) -> Predictive:
        """The mixture over paths: it is smoother than their histogram."""
        shape = -1, len(self.group)
        weights = predictive.weights
        if weights is not None:
            weights = np.broadcast_to(weights, predictive.loc.shape).reshape(shape) / self.paths
        loc, scale = predictive.loc.reshape(shape), predictive.scale.reshape(shape)
        return replace(predictive, loc=loc, scale=scale, weights=weights)

    def _missing(self, one_step: OneStepModel, states: States, index: int) -> DataError:
        rows, columns = np.nonzero(np.isnan(states.values))
        lag, groups = one_step.lags[columns[0]], self.panel.panel_index.groups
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


def set_drivers(simulation: ForecastPaths, drivers: Mapping[str, Any]) -> None:
    """Drivers given as {column: one value, or a value for each step}."""
    targets = {one_step.target for one_step in simulation.one_steps}
    allowed = [column for column in simulation.panel.columns if column not in targets]
    for column, future in drivers.items():
        if column not in allowed:
            others = in_words([repr(name) for name in allowed]) or "none"
            raise DataError(f"{column!r} is not a driver of this model. Its drivers: {others}.")
        values = select({column: np.atleast_1d(future)}, numbers=[column]).numbers(column)
        values = values[: simulation.steps]
        if np.ndim(future):
            values = np.append(values, np.full(simulation.steps - len(values), np.nan))
        simulation.drive(column, values)
