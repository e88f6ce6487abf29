"""The part of a specification that every lag model has: columns, lags and how they are learnt."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from hiergp.data.lags import Lag
from hiergp.data.panel import Layout, Panel
from hiergp.data.table import Names, Source, Table, as_names, select
from hiergp.embedding.rule import Rule
from hiergp.errors import SettingError, in_words, require_count
from hiergp.parallel import parallel_map
from hiergp.records import Record, as_call

MOST_PREDICTORS = 2000


@dataclass(frozen=True, kw_only=True, repr=False)
class Embedding(Record):
    """Which columns are read, and which of their lags make a state.

    y: the response, or several. time: its column or columns; None takes a frame's date index.
    x: columns that each give E lags (by default the responses), or {column: [lags]}.
    The lags are horizon, horizon + tau, ...; `horizon` defaults to `tau`.
    """

    y: Names
    time: Names | None = None
    group: Names | None = None
    x: Names | Mapping[str, int | Sequence[int]] | None = None
    E: int | str = "auto"
    tau: int = 1
    horizon: int | None = None

    def __post_init__(self) -> None:
        require_count("tau", self.tau)
        require_count("horizon", self.lead)
        if self.E != "auto":
            require_count("E", self.E)
        if isinstance(self.x, Mapping) and (self.E, self.tau, self.horizon) != ("auto", 1, None):
            raise SettingError("x lists its own lags, so leave out E, tau and horizon.")
        if not self.sources:
            raise SettingError("Name at least one column to take lags of.")
        for role, names in (("y", self.targets), ("x", self.sources)):
            if len(set(names)) < len(names):
                raise SettingError(f"{role} names a column twice: {in_words(names)}.")
        if keys := {*as_names(self.time), *as_names(self.group)} & set(self.targets):
            raise SettingError(f"{keys.pop()!r} cannot be both a response and the time or group.")
        if self.E != "auto" and int(self.E) * len(self.sources) > MOST_PREDICTORS:
            raise SettingError(f"A state may have at most {MOST_PREDICTORS:,} lags. Lower E.")
        if same := [x.column for x in self.lags(1) if x.lag == 0 and x.column in self.targets]:
            raise SettingError(f"{same[0]!r} is a response, so its lags must be at least 1.")

    __repr__ = as_call

    @property
    def targets(self) -> tuple[str, ...]:
        return as_names(self.y)

    @property
    def sources(self) -> tuple[str, ...]:
        listed = list(self.x) if isinstance(self.x, Mapping) else self.x
        return self.targets if listed is None else as_names(listed)

    @property
    def columns(self) -> tuple[str, ...]:
        """Every measured column that is read."""
        return tuple(dict.fromkeys([*self.targets, *self.sources]))

    @property
    def lead(self) -> int:
        """How many steps ahead a prediction looks."""
        if not isinstance(self.x, Mapping):
            return self.tau if self.horizon is None else self.horizon
        return min((lag.lag for lag in self.lags() if lag.lag > 0), default=1)

    @property
    def chooses_E(self) -> bool:
        return self.E == "auto" and not isinstance(self.x, Mapping)

    @property
    def regular(self) -> bool:
        """Whether times must fall on a regular step."""
        return True

    def lags(self, E: int | None = None) -> tuple[Lag, ...]:
        """The lags of each source in turn, for a given E or the specification's own."""
        if not isinstance(self.x, Mapping):
            back = range(int(self.E) if E is None else E)
            return tuple(Lag(x, self.lead + k * self.tau) for x in self.sources for k in back)
        lags = []
        for column, chosen in self.x.items():
            listed: Any = list(chosen) if np.iterable(chosen) else [chosen]
            for lag in listed or [None]:
                require_count(f"Each lag of {column!r}", lag, least=0)
            lags += [Lag(column, int(lag)) for lag in dict.fromkeys(listed)]
        return tuple(lags)

    def timed_by_index(self, source: Source) -> Self:
        """This, with the name of a date index as its time if it has none, so results keep it."""
        if self.time is None and _has_date_index(source) and isinstance(source.index.name, str):
            return replace(self, time=source.index.name)
        return self

    def read(self, source: Source, optional: Sequence[str] = ()) -> Table:
        """The columns that the specification names."""
        if self.time is None and _has_date_index(source):
            source = source.assign(time=source.index)
        labels, time = as_names(self.group), self.time_columns
        return select(source, numbers=self.columns, labels=labels, time=time, optional=optional)

    def place(self, source: Source) -> tuple[Table, Panel]:
        """Read a training table and place its rows in time."""
        if self.time is None and not isinstance(source, Table) and not _has_date_index(source):
            raise SettingError(
                "Name the time column with time=. Lags follow the time, never the row order."
            )
        table = self.read(source)
        layout = Layout.of(table, self.time_columns, as_names(self.group), regular=self.regular)
        return table, Panel.of(table, layout, self.columns)

    @property
    def time_columns(self) -> tuple[str, ...]:
        return as_names(self.time) or ("time",)


@dataclass(frozen=True, kw_only=True, repr=False)
class LagModel(Embedding, ABC):
    """An embedding with a way to learn a rule on it."""

    threads: ClassVar[bool] = False
    """Whether its work releases the GIL, so that threads share it better than processes."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.targets:
            raise SettingError("y must name at least one column.")

    @abstractmethod
    def learn(self, panel: Panel, target: str, start: Any = None, **options: Any) -> Rule:
        """Make every choice and estimate from `panel` alone.

        `start` is a rule learnt from earlier rows, which may serve as a warm start. `options`
        are the arguments of `fit`.
        """

    def learn_all(self, panel: Panel, options: Mapping[str, Any]) -> tuple[Rule, ...]:
        learn = partial(self.learn, panel, **options)
        return tuple(parallel_map(learn, self.targets, "Fitting", threads=self.threads))

    @property
    def season_length(self) -> float | None:
        """The steps in a seasonal cycle, which the linear baseline is also told."""
        return None


def _has_date_index(source: Source) -> bool:
    return isinstance(getattr(source, "index", None), pd.DatetimeIndex | pd.PeriodIndex)
