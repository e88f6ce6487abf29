"""The questions that every fitted lag model answers."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from hiergp.base import Fit
from hiergp.data.lags import TrainingSet, states_at
from hiergp.data.panel import Panel, PanelIndex
from hiergp.data.table import RESULT_COLUMNS, Source, Table, scattered
from hiergp.edm import cross_validation as validation
from hiergp.edm.forecasting import ForecastPaths, set_drivers
from hiergp.edm.holdout import SCHEMES, Holdout
from hiergp.edm.model import LagModel
from hiergp.edm.one_step import OneStepModel
from hiergp.edm.tables import Columns, by_target, slope_rows
from hiergp.errors import (
    DataError,
    FitWarning,
    SettingError,
    in_words,
    require_between,
    require_choice,
    require_count,
)
from hiergp.parallel import parallel_map


@dataclass(frozen=True, eq=False, repr=False)
class LagResults(Fit):
    """Tables from a fitted lag model. With several responses they are long, with `target`."""

    model: LagModel
    table: Table
    panel_index: PanelIndex
    one_steps: tuple[Any, ...]
    """One `OneStepModel` for each response."""
    options: dict[str, Any]
    """The arguments of `fit`, which every refit is given too."""

    @classmethod
    def of(cls, model: LagModel, source: Source, **options: Any) -> Any:
        """Fit `model` to a table."""
        model = model.timed_by_index(source)
        table, panel = model.place(source)
        fit = cls(model, table, panel.panel_index, model.fit_targets(panel, options), options)
        vars(fit)["panel"] = panel
        return fit

    @cached_property
    def panel(self) -> Panel:
        return Panel.of(self.table, self.panel_index, self.model.columns)

    def _fit_arguments(self) -> dict[str, Any]:
        return self.options

    def one_step(self, target: str | None = None) -> Any:
        """The rule of one response, which need not be named if there is no other."""
        if target is None and len(self.one_steps) == 1:
            return self.one_steps[0]
        require_choice("target", target, self.model.targets)
        return self.one_steps[self.model.targets.index(str(target))]

    def fitted(self, *, level: float = 0.95, include_noise: bool = True) -> pd.DataFrame:
        """In-sample predictions and `observed`, for each input row; NaN where a lag is missing."""
        results = {
            one_step.target: _predictions(
                self.panel, len(self.table), level, include_noise, one_step.in_sample, one_step
            )
            | {"observed": self.table.numbers(one_step.target)}
            for one_step in self.one_steps
        }
        return by_target(self._keys(self.table), results)

    def predict(
        self, table: Source, *, level: float = 0.95, include_noise: bool = True, refit: bool = False
    ) -> pd.DataFrame:
        """Predict each row from its lags, which come from these rows and the training rows.

        With `refit`, the model is learnt again before each new time, from all that precedes it.
        `observed` is added where the table has the response.
        """
        rows, panel = self._joined(table)
        if refit and (panel.row >= 0).any():
            starts = dict.fromkeys(self.model.targets, np.unique(panel.step[panel.row >= 0]))
            pieces = validation.forward(
                self.model, panel, starts, self.options, level, include_noise
            )
            results = {
                target: scattered(len(rows), validation.results_only(own))
                for target, own in pieces.items()
            }
        else:
            predictions = partial(_predictions, panel, len(rows), level, include_noise, None)
            results = {one_step.target: predictions(one_step) for one_step in self.one_steps}
        if len(rows) and all(np.isnan(own["mean"]).all() for own in results.values()):
            warnings.warn(_why_nothing(panel, self.one_steps[0]), FitWarning, stacklevel=2)
        for target in filter(rows.__contains__, results):
            results[target]["observed"] = rows.numbers(target)
        return by_target(self._keys(rows), results)

    def cross_validate(
        self,
        scheme: str = "forward",
        *,
        exclude: int = 0,
        folds: int = 4,
        share: float = 1 / 3,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Held-out predictions for each input row, with `observed`, `crps` and the baselines.

        'forward' scores the last `share` of the times in `folds` folds, each learnt wholly from its
        past. 'loo', 'lto' and 'sequential' hold the parameters, which have seen the hidden rows, so
        they flatter the model; `exclude` hides that many more time steps on each side.
        """
        require_choice("scheme", scheme, ("forward", *SCHEMES))
        if scheme == "forward":
            require_count("folds", folds)
            require_between("share", share, 0, 1)
            if exclude:
                raise SettingError("exclude applies to the schemes 'loo', 'lto' and 'sequential'.")
            starts = {
                target: validation.fold_starts(self.panel, target, folds, share)
                for target in self.model.targets
            }
            pieces = validation.forward(self.model, self.panel, starts, self.options, level)
        else:
            run = partial(
                validation.held_out, self.model, self.panel, Holdout(scheme, exclude), level
            )
            done = parallel_map(run, self.one_steps, "Validating", threads=self.model.threads)
            pieces = {
                one_step.target: [piece]
                for one_step, piece in zip(self.one_steps, done, strict=True)
            }
        results = {}
        for target, own in pieces.items():
            scores = scattered(len(self.table), own)
            summary = {name: scores[name] for name in RESULT_COLUMNS}
            results[target] = summary | {"observed": self.table.numbers(target)} | scores
        return by_target(self._keys(self.table), results)

    def forecast(
        self,
        steps: int,
        *,
        drivers: Source | Mapping[str, Any] | None = None,
        given: Source | None = None,
        paths: int = 1000,
        seed: int | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Forecast each group from its last row, with uncertainty carried along simulated paths.

        `drivers` gives the future of predictors that are not responses: a table, or
        {column: one value, or one for each step}. `given` is later rows, or a new group, from
        whose end the forecast starts without a refit.
        """
        require_count("seed", 0 if seed is None else seed, least=0)
        simulation = self.simulation(steps, paths, drivers, given=given)
        ahead = simulation.run(np.random.default_rng(seed))
        summaries = [{name: p.summary(level) for name, p in each.items()} for each in ahead]
        results = {
            target: {c: np.column_stack([s[target][c] for s in summaries]).ravel() for c in columns}
            for target, columns in summaries[0].items()
        }
        return self.future_table(simulation, results)

    def skeleton(
        self, steps: int, *, drivers: Source | Mapping[str, Any] | None = None
    ) -> pd.DataFrame:
        """The path that the fitted map takes with no noise, as column `value`; not a forecast."""
        simulation = self.simulation(steps, 1, drivers)
        simulation.finish(None)
        results = {name: {"value": simulation.ahead(name).ravel()} for name in self.model.targets}
        return self.future_table(simulation, results)

    def jacobian(
        self,
        table: Source | None = None,
        *,
        held_out: str | None = None,
        exclude: int = 0,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Interaction strengths: d(expected `target`) / d(`source`, `lag` steps before).

        At the training states or those of `table`, stamped with the target's time, in the user's
        units. `held_out` ('loo' or 'lto') keeps each training row out of its own estimate.
        """
        require_choice("held_out", held_out, (None, "loo", "lto"))
        if held_out and table is not None:
            raise SettingError("held_out applies to the training rows, so leave out the table.")
        rows, panel = (self.table, self.panel) if table is None else self._joined(table)
        holdout = Holdout(held_out, exclude) if held_out else None
        run = partial(_jacobian, panel, self._keys(rows), holdout, table is None, level)
        tables = parallel_map(run, self.one_steps, "Jacobians", threads=self.model.threads)
        return pd.concat(tables, ignore_index=True)

    def simulation(
        self,
        steps: int,
        paths: int,
        drivers: Source | Mapping[str, Any] | None = None,
        *,
        given: Source | None = None,
    ) -> ForecastPaths:
        """Futures that are ready to run."""
        require_count("steps", steps)
        require_count("paths", paths)
        panel = self.panel if given is None else self._joined(given)[1]
        listed = isinstance(drivers, Mapping) and self.panel_index.axis.columns[0] not in drivers
        if drivers is not None and not listed:
            panel = panel.joined(self._driver_rows(drivers))
        self._require_known_groups(panel)
        simulation = ForecastPaths(self.one_steps, panel, steps, paths)
        set_drivers(simulation, dict(drivers) if listed and isinstance(drivers, Mapping) else {})
        return simulation

    def future_table(
        self, simulation: ForecastPaths, results: Mapping[str, Columns]
    ) -> pd.DataFrame:
        """Keys and `step` for results that run through the steps of each group in turn."""
        ends = np.repeat(simulation.ends, simulation.steps)
        step = np.tile(np.arange(1, simulation.steps + 1), len(simulation.ends))
        panel = simulation.panel
        keys = panel.panel_index.keys(
            panel.group[ends], self.panel_index.time_step.advance(panel.time[ends], step)
        )
        # A time column called `step` keeps its name.
        name = "steps_ahead" if "step" in keys else "step"
        return by_target(keys, {target: {name: step} | own for target, own in results.items()})

    def _driver_rows(self, source: Source) -> Table:
        """A table of drivers; without the group columns it holds for every group.

        Any responses in it are dropped, or the forecast would start after them.
        """
        groups = self.panel_index.groups
        rows = self.model.read(source, optional=(*self.model.columns, *groups.columns))
        rows = replace(rows, frame=rows.frame.drop(columns=[*self.model.targets], errors="ignore"))
        if groups.columns and not any(column in rows for column in groups.columns):
            return Table(groups.labels.merge(rows.frame, how="cross"))
        return self.model.read(rows, optional=self.model.columns)

    def _joined(self, source: Source) -> tuple[Table, Panel]:
        at_once = {
            x.column
            for one_step in self.one_steps
            for x in one_step.lags
            if x.lag == 0 and x.dynamic
        }
        optional = [column for column in self.model.columns if column not in at_once]
        rows = self.model.read(source, optional=optional)
        panel = self.panel.joined(rows)
        self._require_known_groups(panel)
        return rows, panel

    def _require_known_groups(self, panel: Panel) -> None:
        unseen = panel.panel_index.groups.names[len(self.panel_index.groups) :]
        if unseen and (reason := self.one_steps[0].refuses_new_groups()):
            columns = in_words([repr(column) for column in self.panel_index.groups.columns])
            raise DataError(f"{in_words(unseen)} in {columns} was not in the fit. {reason}")

    def _keys(self, table: Table) -> pd.DataFrame:
        frame, columns = table.frame, self.panel_index.columns
        if list(frame.columns)[: len(columns)] == columns:  # as select() leaves them; far quicker
            return frame.iloc[:, : len(columns)]
        return frame[columns]


def _predictions(
    panel: Panel,
    size: int,
    level: float,
    noise: bool,
    holdout: Holdout | None,
    one_step: OneStepModel,
) -> Columns:
    rows, states = _complete_states(panel, one_step, observed=False)
    predictive = one_step.predict(states, noise=noise, holdout=holdout)
    return scattered(size, [(rows, predictive.summary(level))])


def _why_nothing(panel: Panel, one_step: OneStepModel) -> str:
    asked = panel.row >= 0
    lacking = np.isnan(
        states_at(panel, one_step.lags, panel.group[asked], panel.step[asked]).values
    )
    names = [lag.name for lag, column in zip(one_step.lags, lacking.T, strict=True) if column.any()]
    return (
        f"No row could be predicted, for want of {in_words(names) or 'a time or group'}. Check the "
        "names of the columns and groups, and include the earlier rows; or use forecast()."
    )


def _jacobian(
    panel: Panel,
    keys: pd.DataFrame,
    holdout: Holdout | None,
    training: bool,
    level: float,
    one_step: OneStepModel,
) -> pd.DataFrame:
    rows, states = _complete_states(panel, one_step, observed=holdout is not None)
    slopes = one_step.slopes(states, holdout=holdout or (one_step.in_sample if training else None))
    return slope_rows(keys.iloc[rows], one_step, slopes, level)


def _complete_states(
    panel: Panel, one_step: OneStepModel, *, observed: bool
) -> tuple[Any, TrainingSet]:
    """The asked-for rows that have all their lags, and if `observed` their response too."""
    asked = np.flatnonzero(panel.row >= 0)
    states = states_at(panel, one_step.lags, panel.group[asked], panel.step[asked])
    y = panel.columns[one_step.target][asked]
    usable = states.complete & ~(observed & np.isnan(y))
    return panel.row[asked][usable], states.followed_by(y).take(usable)
