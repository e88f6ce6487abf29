"""The part of a specification that every lag model has: its columns and their lags."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import count
from typing import Any, ClassVar, Literal, Self, TypeAlias, TypeGuard

import numpy as np
import pandas as pd

from hiergp._utils.records import Record, as_call
from hiergp.data.lags import Lag, training_set
from hiergp.data.panel import Panel, PanelIndex
from hiergp.data.table import Names, Source, Table, as_names, select
from hiergp.edm.one_step import OneStepModel
from hiergp.edm.outliers import Outliers, find_outliers, without_outliers
from hiergp.edm.panel_predictions import Dynamics
from hiergp.errors import SettingError, in_words, require_choice, require_count
from hiergp.parallel import parallel_map

MAX_PREDICTORS = 2000  # more is surely a slip, and would exhaust the memory

Predictors: TypeAlias = Names | Mapping[str, int | Literal["E"] | Sequence[int]]
"""Columns that each give E lags, or {column: its lags, or 'E'}."""


@dataclass(frozen=True, eq=False)
class TrainingData(Record, tag="training_data"):
    """The rows that a model is fitted to, as they were read and as placed in time."""

    table: Table
    panel_index: PanelIndex
    columns: tuple[str, ...]
    outliers: tuple[Outliers, ...] = ()
    """The values that were set aside, and are missing in `table`."""

    @cached_property
    def panel(self) -> Panel:
        return Panel.of(self.table, self.panel_index, self.columns)


@dataclass(frozen=True, kw_only=True, repr=False)
class Embedding(Record):
    """Which columns are read, and which of their lags make a state.

    y: the response, or several. time: its column or columns; None takes a frame's date index.
    x: columns that each give E lags (by default the responses), or {column: [lags] or 'E'}.
    The lags are horizon, horizon + tau, ...; `horizon` defaults to `tau`.
    """

    y: Names
    time: Names | None = None
    group: Names | None = None
    x: Predictors | None = None
    E: int | Literal["auto"] = "auto"
    tau: int = 1
    horizon: int | None = None
    keep_outliers: bool = False

    def __post_init__(self) -> None:
        require_count("tau", self.tau)
        require_count("horizon", self._lead)
        require_choice("keep_outliers", self.keep_outliers, (True, False))
        if self.E != "auto":
            require_count("E", self.E)
        spaced = (self.E, self.tau, self.horizon) != ("auto", 1, None)
        if spaced and self._listed and not self._embedded:
            raise SettingError("x lists its own lags, so leave out E, tau and horizon.")
        if not self._sources:
            raise SettingError("Name at least one column to take lags of.")
        for argument, names in (("y", self._targets), ("x", self._sources)):
            if len(set(names)) < len(names):
                raise SettingError(f"{argument} names a column twice: {in_words(names)}.")
        if keys := {*as_names(self.time), *as_names(self.group)} & set(self._targets):
            raise SettingError(f"{keys.pop()!r} cannot be both a response and the time or group.")
        if self.E != "auto" and int(self.E) * len(self._sources) > MAX_PREDICTORS:
            raise SettingError(f"A state may have at most {MAX_PREDICTORS:,} lags. Lower E.")
        if same := [x.column for x in self._lags(1) if x.lag == 0 and x.column in self._targets]:
            raise SettingError(f"{same[0]!r} is a response, so its lags must be at least 1.")

    __repr__ = as_call

    @property
    def _targets(self) -> tuple[str, ...]:
        return as_names(self.y)

    @property
    def _sources(self) -> tuple[str, ...]:
        listed = list(self.x) if isinstance(self.x, Mapping) else self.x
        return self._targets if listed is None else as_names(listed)

    @property
    def _embedded(self) -> tuple[str, ...]:
        """The sources that give E lags."""
        listed = self._listed
        return tuple(column for column in self._sources if column not in listed)

    @property
    def _columns(self) -> tuple[str, ...]:
        """Every measured column that is read."""
        return tuple(dict.fromkeys([*self._targets, *self._sources]))

    @property
    def _lead(self) -> int:
        """How many steps ahead a prediction looks."""
        if self._embedded:
            return self.tau if self.horizon is None else self.horizon
        return min((lag.lag for lag in self._lags() if lag.lag > 0), default=1)

    @property
    def _chooses_E(self) -> bool:
        return self.E == "auto" and bool(self._embedded)

    @property
    def _regular(self) -> bool:
        """Whether times must fall on a regular step."""
        return True

    def _lags(self, E: int | None = None) -> tuple[Lag, ...]:
        """The lags of each source in turn, for a given E or the specification's own."""
        steps = self._listed
        if embedded := self._embedded:
            lead, size = self._lead, int(self.E) if E is None else E
            usual = list(range(lead, lead + size * self.tau, self.tau))
            steps |= dict.fromkeys(embedded, usual)
        return tuple(Lag(column, lag) for column in self._sources for lag in steps[column])

    def _rows_by_E(self, panel: Panel, target: str, dimensions: Sequence[int]) -> list[int]:
        """How many rows have the response and all lags, for each of the rising `dimensions`."""
        widest = self._lags(dimensions[-1])
        rows = training_set(panel, target, widest)
        known = ~np.isnan(rows.values[~np.isnan(rows.y)].T)
        positions = {lag: position for position, lag in enumerate(widest)}
        return [
            int(known[[positions[x] for x in self._lags(E)]].all(axis=0).sum()) for E in dimensions
        ]

    def _dimension(self, lags: Iterable[Lag]) -> int:
        """The E that gave `lags`."""
        own = {lag.lag for lag in lags if lag.column == self._embedded[-1] and lag.dynamic}
        return next(E for E in count() if self._lead + E * self.tau not in own)

    @property
    def _listed(self) -> dict[str, list[int]]:
        """The lags of the columns for which `x` lists them."""
        listed = {}
        for column, chosen in self.x.items() if isinstance(self.x, Mapping) else ():
            if isinstance(chosen, str):
                require_choice(f"The lags of {column!r}, unless they are listed,", chosen, ("E",))
            else:
                lags: Any = list(chosen) if np.iterable(chosen) else [chosen]
                for lag in lags or [None]:
                    require_count(f"Each lag of {column!r}", lag, least=0)
                listed[column] = list(dict.fromkeys(map(int, lags)))
        return listed

    def _timed_by_index(self, source: Source) -> Self:
        """This, with the name of a date index as its time if it has none, so results keep it."""
        if self.time is None and _has_date_index(source) and isinstance(source.index.name, str):
            return replace(self, time=source.index.name)
        return self

    def _read(self, source: Source, optional: Sequence[str] = ()) -> Table:
        """The columns that the specification names."""
        if self.time is None and _has_date_index(source):
            source = source.assign(time=source.index)
        labels, time = as_names(self.group), self._time_columns
        return select(source, numbers=self._columns, labels=labels, time=time, optional=optional)

    def _training_data(self, source: Source) -> TrainingData:
        """Read a training table and place its rows in time."""
        if self.time is None and not isinstance(source, Table) and not _has_date_index(source):
            raise SettingError(
                "Name the time column with time=. Lags follow the time, never the row order."
            )
        table = self._read(source)
        panel_index = PanelIndex.of(
            table, self._time_columns, as_names(self.group), regular=self._regular
        )
        data = TrainingData(table, panel_index, self._columns)
        if self.keep_outliers or not (outliers := find_outliers(data.panel)):
            return data
        return replace(data, table=without_outliers(table, outliers), outliers=outliers)

    @property
    def _time_columns(self) -> tuple[str, ...]:
        return as_names(self.time) or ("time",)


@dataclass(frozen=True, kw_only=True, repr=False)
class LagModel(Embedding, ABC):
    """An embedding with a way to fit a one-step model on it."""

    _threads: ClassVar[bool] = False
    """Whether its work releases the GIL, so that threads share it better than processes."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self._targets:
            raise SettingError("y must name at least one column.")

    @abstractmethod
    def _fit_target(
        self, panel: Panel, target: str, start: Any = None, **options: Any
    ) -> OneStepModel:
        """Make every choice and estimate from `panel` alone.

        `start` is a one-step model fitted to earlier rows, which may serve as a warm start.
        `options` are the arguments of `fit`.
        """

    def _fit_targets(self, panel: Panel, options: Mapping[str, Any]) -> tuple[OneStepModel, ...]:
        fit = partial(self._fit_together, panel, starts=None, options=options)
        sets = parallel_map(fit, self._fitted_together(options), "Fitting", threads=self._threads)
        return tuple(step_model for step_models in sets for step_model in step_models)

    def _fitted_together(self, options: Mapping[str, Any]) -> list[tuple[str, ...]]:
        """The sets of responses that must be fitted at once."""
        return [(target,) for target in self._targets]

    def _fit_together(
        self, panel: Panel, targets: tuple[str, ...], starts: Any, options: Mapping[str, Any]
    ) -> tuple[OneStepModel, ...]:
        """Fit one of those sets. `starts` is None, or its one-step models from earlier rows."""
        pairs = zip(targets, starts or [None] * len(targets), strict=True)
        return tuple(self._fit_target(panel, target, start, **options) for target, start in pairs)

    def _dynamics(self, step_models: Sequence[OneStepModel]) -> Dynamics:
        return Dynamics(step_models, self._threads)

    @property
    def _season_length(self) -> float | None:
        """The steps in a seasonal cycle, which the linear baseline is also told."""
        return None


def _has_date_index(source: Source) -> TypeGuard[pd.DataFrame]:
    return isinstance(getattr(source, "index", None), pd.DatetimeIndex | pd.PeriodIndex)
