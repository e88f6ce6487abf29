"""Forecasts past the end of the data, by feeding each step's values into the next."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hiergp.arrays import FloatArray, IntArray
from hiergp.data.lags import States, traits
from hiergp.data.panel import Panel
from hiergp.embedding.rule import Rule
from hiergp.errors import DataError, in_words
from hiergp.limits import require_memory
from hiergp.predictive import Predictive
from hiergp.progress import track


class Simulation:
    """`paths` futures for each group, from its last row that has a response.

    `values[column]` is (paths, groups, window + steps), and index `window` is the first step ahead.
    Drivers come from the panel's later rows, or are set by `drive`. A response that is missing
    inside the window is simulated too, so a gap near the end does not stop a forecast.
    """

    def __init__(self, rules: Sequence[Rule], panel: Panel, steps: int, paths: int) -> None:
        self.rules, self.panel, self.steps, self.paths = rules, panel, steps, paths
        observed = np.any([~np.isnan(panel.columns[rule.target]) for rule in rules], axis=0)
        self.ends = panel.last(observed)
        self.group: IntArray = panel.group[self.ends]
        self.reach = max(1, *(lag.lag for rule in rules for lag in rule.lags))
        self.window = 4 * self.reach
        self.step = panel.step[self.ends, None] + np.arange(1 - self.window, steps + 1)
        require_memory(
            8.0 * paths * self.step.size * (len(panel.columns) + 2),
            f"Simulating {paths:,} paths of {steps:,} steps",
            "Ask for fewer paths or steps.",
        )
        self.values = {
            column: np.tile(panel.value(column, self.group[:, None], self.step), (paths, 1, 1))
            for column in panel.columns
        }
        for rule in rules:
            self.values[rule.target][..., self.window :] = np.nan
        for column in {x.column for rule in rules for x in rule.lags if x.kind == "trait"}:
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
        with track("Forecasting", self.steps) as advance:
            for index in range(self.reach, self.window):
                for rule in self.rules:
                    self._fill_gap(rule, index, rng)
            for index in range(self.window, self.window + self.steps):
                results = {rule.target: self._advance(rule, index, rng) for rule in self.rules}
                if react:
                    react(index)
                advance()
                if rng is not None:
                    yield {name: self._pooled(p) for name, p in results.items() if p is not None}

    def finish(
        self, rng: np.random.Generator | None, react: Callable[[int], None] | None = None
    ) -> None:
        """Run to the end, for the paths alone."""
        for _ in self.run(rng, react):
            pass

    def _states(self, rule: Rule, index: int) -> States:
        values = np.column_stack(
            [self.values[x.column][..., index - x.lag].ravel() for x in rule.lags]
        )
        return States(
            values, np.tile(self.group, self.paths), np.tile(self.step[:, index], self.paths)
        )

    def _fill_gap(self, rule: Rule, index: int, rng: np.random.Generator | None) -> None:
        values = self.values[rule.target][..., index]
        if np.isnan(values).any():
            states = self._states(rule, index)
            wanted = np.isnan(values) & states.complete.reshape(values.shape)
            if wanted.any():
                values[wanted] = _next(rule, states.take(wanted.ravel()), rng)[0]

    def _advance(
        self, rule: Rule, index: int, rng: np.random.Generator | None
    ) -> Predictive | None:
        states = self._states(rule, index)
        if not states.complete.all():
            raise self._missing(rule, states, index)
        values, predictive = _next(rule, states, rng)
        self.values[rule.target][..., index] = values.reshape(self.paths, -1)
        return predictive

    def _pooled(self, predictive: Predictive) -> Predictive:
        """The mixture over paths: smoother than their histogram, and exact at the first step."""
        shape = -1, len(self.group)
        weights = predictive.weights
        if weights is not None:
            weights = np.broadcast_to(weights, predictive.loc.shape).reshape(shape) / self.paths
        loc, scale = predictive.loc.reshape(shape), predictive.scale.reshape(shape)
        return replace(predictive, loc=loc, scale=scale, weights=weights)

    def _missing(self, rule: Rule, states: States, index: int) -> DataError:
        rows, columns = np.nonzero(np.isnan(states.values))
        lag, groups = rule.lags[columns[0]], self.panel.layout.groups
        names = [groups.names[code] for code in np.unique(states.group[rows])]
        where = f" for {in_words(names)}" if groups.columns else ""
        offset = index - lag.lag - self.window + 1
        if offset > 0:
            return DataError(
                f"Step {index - self.window + 1} of the forecast needs {lag.column!r} at step "
                f"{offset}{where}. Give its future values as drivers, make it a response too, or "
                "forecast fewer steps."
            )
        return DataError(
            f"The forecast needs {lag.column!r} {-offset} steps before the end of the data{where}, "
            "where it is missing. Fill in that value, or end the data earlier."
        )


def _next(
    rule: Rule, states: States, rng: np.random.Generator | None
) -> tuple[FloatArray, Predictive | None]:
    if rng is None:
        return rule.typical(states), None
    predictive = rule.predict(states)
    return predictive.draw(rng), predictive


def set_drivers(simulation: Simulation, drivers: Mapping[str, Any]) -> None:
    """Drivers given as {column: one value, or a value for each step}."""
    allowed = [c for c in simulation.values if c not in {rule.target for rule in simulation.rules}]
    for column, future in drivers.items():
        if column not in allowed:
            others = in_words([repr(name) for name in allowed]) or "none"
            raise DataError(f"{column!r} is not a driver of this model. Its drivers: {others}.")
        values = np.atleast_1d(np.asarray(future, dtype=float))[: simulation.steps]
        if np.ndim(future):
            values = np.append(values, np.full(simulation.steps - len(values), np.nan))
        simulation.drive(column, values)
