"""The fit of any lag model: predictions, validation, forecasts and Jacobians."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeAlias, TypeVar, cast

import numpy as np
import pandas as pd

from hiergp._utils.memory import require_memory
from hiergp.base import Fit
from hiergp.data.panel import Panel, PanelIndex
from hiergp.data.table import RESULT_COLUMNS, Source, Table, scattered, with_keys
from hiergp.data.time_axis import Time
from hiergp.edm import cross_validation as validation
from hiergp.edm.blank_predictions import blank_rows_warning
from hiergp.edm.forecasting import (
    MAX_STEPS,
    DriverValues,
    ForecastPaths,
    set_drivers,
)
from hiergp.edm.leave_one_out import SCHEMES, Holdout, HoldoutScheme
from hiergp.edm.model import LagModel, TrainingData
from hiergp.edm.new_rows import driver_rows, require_known_groups, with_new_rows
from hiergp.edm.nonlinearity import nonlinearity_table
from hiergp.edm.panel_predictions import Dynamics
from hiergp.edm.synchrony import noise_correlations
from hiergp.edm.tables import Columns, by_target, slope_rows
from hiergp.errors import (
    DataError,
    FitWarning,
    SettingError,
    require_between,
    require_choice,
    require_count,
    require_within_limit,
)
from hiergp.predictive import overflow_to_inf

Drivers: TypeAlias = "Source | DriverValues | None"
AnyEDMFit = TypeVar("AnyEDMFit", bound="EDMFit")

MAX_DRAWN_ROWS = 50_000_000  # some gigabytes as a table


@dataclass(frozen=True, eq=False, repr=False)
class EDMFit(Fit):
    """A fitted lag model. With several responses its tables are long, with a column `target`."""

    model: LagModel
    _data: TrainingData
    _step_models: tuple[Any, ...]
    """One `OneStepModel` for each response."""
    _options: dict[str, Any]
    """The arguments of `fit`, which every refit is given too."""
    _synchronous: bool = field(default=False, kw_only=True)
    """Whether simulated groups share noise, as they do not in fits of format 1."""

    @property
    def _table(self) -> Table:
        return self._data.table

    @property
    def _panel(self) -> Panel:
        return self._data.panel

    @property
    def _panel_index(self) -> PanelIndex:
        return self._data.panel_index

    @cached_property
    def _dynamics(self) -> Dynamics:
        return self.model._dynamics(self._step_models)

    @cached_property
    def _noise_correlations(self) -> dict[str, float]:
        return noise_correlations(self._dynamics, self._panel) if self._synchronous else {}

    def _fit_arguments(self) -> dict[str, Any]:
        return self._options

    def _step_models_for(self, panel: Panel) -> tuple[Any, ...]:
        """The one-step models for a panel that may hold new groups."""
        require_known_groups(self._panel_index.groups, self._step_models[0], panel)
        return self._step_models

    def _with_new_rows(self, source: Source) -> tuple[Table, Panel]:
        return with_new_rows(self.model, self._panel, self._step_models, source)

    def _dynamics_for(self, panel: Panel) -> Dynamics:
        step_models = self._step_models_for(panel)
        same = step_models is self._step_models
        return self._dynamics if same else self.model._dynamics(step_models)

    def fitted(self, *, level: float = 0.95, include_noise: bool = True) -> pd.DataFrame:
        """Predict each training row from its lags.

        Parameters
        ----------
        level : float, default 0.95
            The probability of the central interval.
        include_noise : bool, default True
            Whether intervals are for a new observation, or for the underlying function.

        Returns
        -------
        pandas.DataFrame
            For each input row, its keys, `mean`, `median`, `sd`, `lower`, `upper` and `observed`.
            Predictions are NaN where a lag is missing.
        """
        results = self._dynamics.summaries(
            self._panel, len(self._table), level, noise=include_noise, training=True
        )
        for target, own in results.items():
            own["observed"] = self._table.numbers(target)
        return by_target(key_columns(self, self._table), results)

    def predict(
        self, table: Source, *, level: float = 0.95, include_noise: bool = True, refit: bool = False
    ) -> pd.DataFrame:
        """Predict each row from its lags, which come from these rows and the training rows.

        Parameters
        ----------
        table : table or path
            The rows to predict, with the time and group columns.
        level : float, default 0.95
            The probability of the central interval.
        include_noise : bool, default True
            Whether intervals are for a new observation, or for the underlying function.
        refit : bool, default False
            Fit the model again before each new time, to all that precedes it.

        Returns
        -------
        pandas.DataFrame
            For each row, its keys, `mean`, `median`, `sd`, `lower` and `upper`; and `observed` if
            the table has the response.

        Examples
        --------
        >>> import hiergp as hg
        >>> fit = hg.GPEDM(y="abundance", time="time", E=1).fit(hg.simulate.ricker(60))
        >>> fit.predict(hg.simulate.ricker(70)[60:]).shape
        (10, 7)
        """
        rows, panel = self._with_new_rows(table)
        dynamics = self._dynamics_for(panel)
        if refit and (panel.row >= 0).any():
            sets = self.model._fitted_together(self._options)
            starts = dict.fromkeys(sets, np.unique(panel.step[panel.row >= 0]))
            by_fold = validation.forward_validation(
                self.model, panel, starts, self._options, level, include_noise
            )
            results = {
                target: scattered(len(rows), validation.without_scores(own))
                for target, own in by_fold.items()
            }
        else:
            results = dynamics.summaries(panel, len(rows), level, noise=include_noise)
        if warning := blank_rows_warning(panel, self._step_models[0], results):
            warnings.warn(warning, FitWarning, stacklevel=2)
        for target, own in results.items():
            if target in rows:
                own["observed"] = rows.numbers(target)
        return by_target(key_columns(self, rows), results)

    def cross_validate(
        self,
        scheme: Literal["forward"] | HoldoutScheme = "forward",
        *,
        exclude: int = 0,
        folds: int = 4,
        share: float = 1 / 3,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Predict held-out rows, beside three simple baselines.

        Parameters
        ----------
        scheme : {"forward", "loo", "lto", "sequential"}, default "forward"
            "forward" fits each fold wholly to its past. The others leave out one row, one time, or
            all later times. They hold the parameters, which have seen those rows, and so flatter.
        exclude : int, default 0
            Further time steps to hide on each side. Not for "forward".
        folds : int, default 4
            The number of folds of "forward".
        share : float, default 1/3
            The last share of the times, which "forward" scores.
        level : float, default 0.95
            The probability of the central interval.

        Returns
        -------
        pandas.DataFrame
            For each input row, the prediction, `observed`, `crps` and the baselines. Pass it to
            `hiergp.score`.

        Examples
        --------
        >>> import hiergp as hg
        >>> fit = hg.GPEDM(y="abundance", time="time", E=1).fit(hg.simulate.ricker(60))
        >>> bool(hg.score(fit.cross_validate()).loc["model", "r2"] > 0.5)
        True
        """
        require_choice("scheme", scheme, ("forward", *SCHEMES))
        if scheme == "forward":
            require_count("folds", folds)
            require_between("share", share, 0, 1)
            if exclude:
                raise SettingError("exclude applies to the schemes 'loo', 'lto' and 'sequential'.")
            starts = {
                targets: validation.fold_starts(self._panel, targets, folds, share)
                for targets in self.model._fitted_together(self._options)
            }
            by_fold = validation.forward_validation(
                self.model, self._panel, starts, self._options, level
            )
        else:
            by_fold = validation.holdout_validation(
                self.model, self._dynamics, self._panel, Holdout(scheme, exclude), level
            )
        results = {}
        for target, own in by_fold.items():
            scores = scattered(len(self._table), own)
            summary = {name: scores[name] for name in RESULT_COLUMNS}
            results[target] = summary | {"observed": self._table.numbers(target)} | scores
        return by_target(key_columns(self, self._table), results)

    def forecast(
        self,
        steps: int | None = None,
        *,
        until: Time | None = None,
        drivers: Drivers = None,
        given: Source | None = None,
        paths: int = 1000,
        seed: int | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Forecast each group from its last row, carrying uncertainty along simulated paths.

        Parameters
        ----------
        steps : int, optional
            The number of time steps ahead of each group's last row.
        until : time, optional
            Instead of `steps`, the time to which every group is forecast: a number, a date, or a
            tuple such as ``(2030, 6)`` for a year and month.
        drivers : table or mapping, optional
            The future of predictors that are not responses: a table, or
            ``{column: one value, or one for each step}``.
        given : table or path, optional
            Later rows, or a new group, from whose end the forecast starts without a refit.
        paths : int, default 1000
            The number of simulated paths.
        seed : int, optional
            Makes the simulation repeatable.
        level : float, default 0.95
            The probability of the central interval.

        Returns
        -------
        pandas.DataFrame
            For each group and step, the keys, `step`, `mean`, `median`, `sd`, `lower` and `upper`.

        Examples
        --------
        >>> import hiergp as hg
        >>> fit = hg.GPEDM(y="abundance", time="time", E=1).fit(hg.simulate.ricker(60))
        >>> fit.forecast(3, seed=1)["step"].tolist()
        [1, 2, 3]
        """
        simulation = forecast_paths(self, steps, paths, drivers, given=given, until=until)
        wanted = simulation.within_horizon
        pieces: dict[str, list[Any]] = {target: [] for target in self.model._targets}
        for step, predictives in enumerate(simulation.run(_generator(seed))):
            rows = np.flatnonzero(wanted[:, step]) * simulation.steps + step
            for target, predictive in predictives.items():
                pieces[target].append((rows, predictive.summary(level)))
        results = {target: scattered(wanted.size, own) for target, own in pieces.items()}
        return future_table(self, simulation, results)

    def draws(
        self,
        steps: int | None = None,
        *,
        until: Time | None = None,
        count: int = 1000,
        seed: int | None = None,
        drivers: Drivers = None,
        given: Source | None = None,
    ) -> pd.DataFrame:
        """Simulate futures, each joint over steps, groups and responses.

        With the same seed, these are the paths that `forecast` summarises. Work out any quantity
        within each draw; its spread over the draws is its uncertainty. Groups share good and bad
        times as much as their past errors did.

        Parameters
        ----------
        steps : int, optional
            The number of time steps ahead of each group's last row.
        until : time, optional
            Instead of `steps`, the time to which every group is forecast: a number, a date, or a
            tuple such as ``(2030, 6)`` for a year and month.
        count : int, default 1000
            The number of futures.
        seed : int, optional
            Makes the simulation repeatable.
        drivers : table or mapping, optional
            The future of predictors that are not responses: a table, or
            ``{column: one value, or one for each step}``.
        given : table or path, optional
            Later rows, or a new group, from whose end the futures start without a refit.

        Returns
        -------
        pandas.DataFrame
            For each `draw`, group and step, the keys, `step` and `value`.

        Examples
        --------
        The chance of falling below 0.5 at any time in the next five steps:

        >>> import hiergp as hg
        >>> fit = hg.GPEDM(y="abundance", time="time", E=1).fit(hg.simulate.ricker(60))
        >>> draws = fit.draws(5, count=200, seed=1)
        >>> list(draws.columns)
        ['draw', 'time', 'step', 'value']
        >>> risk = (draws.groupby("draw")["value"].min() < 0.5).mean()
        """
        require_count("count", count)
        simulation = forecast_paths(self, steps, count, drivers, given=given, until=until)
        targets, wanted = self.model._targets, simulation.within_horizon
        keys = future_table(self, simulation, {target: {} for target in targets})
        job, remedy = f"A table of {count:,} draws", "Ask for fewer draws or steps."
        require_within_limit(count * len(keys), MAX_DRAWN_ROWS, job, "rows", remedy)
        require_memory(24.0 * count * keys.size, job, remedy)
        simulation.finish(_generator(seed))
        values = np.hstack([simulation.ahead(target)[:, wanted] for target in targets])
        draw, row = (index.ravel() for index in np.indices(values.shape))
        columns = {"draw": draw} | overflow_to_inf({"value": values.ravel()})
        table = with_keys(keys.take(row).reset_index(drop=True), columns)
        return table[[table.columns[-2], *table.columns[:-2], table.columns[-1]]]

    def skeleton(self, steps: int, *, drivers: Drivers = None) -> pd.DataFrame:
        """Iterate the fitted map without noise. This is not a forecast.

        Parameters
        ----------
        steps : int
            The number of time steps ahead.
        drivers : table or mapping, optional
            The future of predictors that are not responses: a table, or
            ``{column: one value, or one for each step}``.

        Returns
        -------
        pandas.DataFrame
            For each group and step, the keys, `step` and `value`.
        """
        simulation = forecast_paths(self, steps, 1, drivers)
        simulation.finish(None)
        results = {name: {"value": simulation.ahead(name).ravel()} for name in self.model._targets}
        return future_table(self, simulation, results)

    def jacobian(
        self,
        table: Source | None = None,
        *,
        held_out: Literal["loo", "lto"] | None = None,
        exclude: int = 0,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """Estimate interaction strengths: d(expected target) / d(source, some steps before).

        Parameters
        ----------
        table : table or path, optional
            The rows at whose states to take slopes. By default, the training rows.
        held_out : "loo" or "lto", optional
            Keep each training row, or all rows of its time, out of its own estimate.
        exclude : int, default 0
            With `held_out`, further time steps to hide on each side.
        level : float, default 0.95
            The probability of the central interval.

        Returns
        -------
        pandas.DataFrame
            For each state and lag, the target's keys, `target`, `source`, `lag`, the slope's
            summary in the data's units, and `p_positive`.

        Examples
        --------
        >>> import hiergp as hg
        >>> fit = hg.GPEDM(y="abundance", time="time", E=1).fit(hg.simulate.ricker(60))
        >>> fit.jacobian()[["target", "source", "lag"]].head(1)
              target     source  lag
        0  abundance  abundance    1
        """
        require_choice("held_out", held_out, (None, "loo", "lto"))
        if held_out and table is not None:
            raise SettingError("held_out applies to the training rows, so leave out the table.")
        rows, panel = (self._table, self._panel) if table is None else self._with_new_rows(table)
        holdout = Holdout(held_out, exclude) if held_out else None
        every = self._dynamics_for(panel).slopes(
            panel, np.flatnonzero(panel.row >= 0), level, holdout=holdout, training=table is None
        )
        keys = key_columns(self, rows)
        tables = [
            slope_rows(keys.iloc[panel.row[positions]], step_model, columns)
            for step_model, (positions, columns) in zip(self._step_models, every, strict=True)
        ]
        return pd.concat(tables, ignore_index=True)

    def nonlinearity(self, significance: float = 0.05) -> pd.DataFrame:
        """Test whether each response depends nonlinearly on the past.

        The null is a linear autoregression of the values, their roots, logs or normal scores, with
        each group's level, a trend and any season. Curved terms must improve on all of these.

        Parameters
        ----------
        significance : float, default 0.05
            The largest p-value that passes the test.

        Returns
        -------
        pandas.DataFrame
            For each response: the `rows` used and the `season` allowed for; the `scale` that is
            nearest to linear, the `predictor` that curves most there, and the share of the residual
            variance that its curve explains (`gain`); `p_value`, which is NaN if rows are too few;
            and `supported`.

        Examples
        --------
        >>> import hiergp as hg
        >>> fit = hg.SMap(y="abundance", time="time").fit(hg.simulate.ricker(50))
        >>> fit.nonlinearity()["supported"].to_dict()
        {'abundance': True}
        """
        season = self.model._season_length
        return nonlinearity_table(self._panel, self._step_models, season, significance)


def fit_model(
    fit_class: type[AnyEDMFit], model: LagModel, source: Source, options: dict[str, Any]
) -> AnyEDMFit:
    """Fit each of the model's responses. `options` are the arguments of its `fit`."""
    model = model._timed_by_index(source)
    data = model._training_data(source)
    step_models = model._fit_targets(data.panel, options)
    return fit_class(model, data, step_models, options, _synchronous=True)


def step_model_of(fit: EDMFit, target: str | None = None) -> Any:
    """The one-step model of a response, which need not be named if there is no other."""
    if target is None and len(fit._step_models) == 1:
        return fit._step_models[0]
    require_choice("target", target, fit.model._targets)
    return fit._step_models[fit.model._targets.index(str(target))]


def forecast_paths(
    fit: EDMFit,
    steps: int | None,
    paths: int,
    drivers: Drivers = None,
    *,
    given: Source | None = None,
    until: Time | None = None,
) -> ForecastPaths:
    """Paths past the end of the data, with their drivers set, that are ready to run."""
    if (steps is None) == (until is None):
        raise SettingError("Say how far to go: give either the number of steps, or until.")
    if until is None:
        require_count("steps", steps, most=MAX_STEPS)
    require_count("paths", paths)
    panel = fit._panel if given is None else fit._with_new_rows(given)[1]
    by_column = isinstance(drivers, Mapping) and fit._panel_index.axis.columns[0] not in drivers
    if drivers is not None and not by_column:
        panel = panel.joined(driver_rows(fit.model, fit._panel_index.groups, drivers))
    simulation = fit._dynamics_for(panel).forecast_paths(
        panel, steps, paths, _final_time(fit, until)
    )
    simulation.noise_correlations = fit._noise_correlations
    if by_column:
        set_drivers(simulation, cast(DriverValues, drivers))
    return simulation


def future_table(
    fit: EDMFit, simulation: ForecastPaths, results: Mapping[str, Columns]
) -> pd.DataFrame:
    """Keys and `step` for flat (groups, steps) results, as far as each group's horizon."""
    panel, wanted = simulation.panel, simulation.within_horizon
    group, offset = np.nonzero(wanted)
    ends, step = simulation.ends[group], offset + 1
    keys = panel.panel_index.keys(
        panel.group[ends], fit._panel_index.time_step.advance(panel.time[ends], step)
    )
    # A time column called `step` keeps its name.
    name = "steps_ahead" if "step" in keys else "step"
    blocks = {
        target: {name: step} | {column: values[wanted.ravel()] for column, values in own.items()}
        for target, own in results.items()
    }
    return by_target(keys, blocks)


def _generator(seed: int | None) -> np.random.Generator:
    require_count("seed", 0 if seed is None else seed, least=0)
    return np.random.default_rng(seed)


def _final_time(fit: EDMFit, until: Time | None) -> float:
    """`until` on the time axis, or NaN if it was not given."""
    if until is None:
        return np.nan
    axis = fit._panel_index.axis
    in_parts = isinstance(until, tuple | list) and 1 < len(until) == len(axis.columns)
    if in_parts or not pd.api.types.is_list_like(until):
        with suppress(DataError):
            if np.isfinite(time := axis.values(axis.table([until]))[0]):
                return float(time)
    kind = "date, such as '2030-06-01'" if axis.dated else f"number, like those in {axis.name!r}"
    raise SettingError(f"until must be one {kind}, not {until!r}.")


def key_columns(fit: EDMFit, table: Table) -> pd.DataFrame:
    frame, columns = table.frame, fit._panel_index.columns
    if list(frame.columns)[: len(columns)] == columns:  # as select() leaves them; far quicker
        return frame.iloc[:, : len(columns)]
    return frame[columns]
