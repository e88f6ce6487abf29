"""From a panel to each stock's arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray
from hiergp._utils.records import Record
from hiergp.data.lags import Lag, States, states_at
from hiergp.data.panel import Panel
from hiergp.edm.baselines import seasonal_waves
from hiergp.edm.gpedm.latent.timeline import Timeline


class StockRows(NamedTuple):
    """One stock on consecutive steps, in the user's units."""

    step: FloatArray
    position: IntArray
    latest_row: IntArray
    """These three are as in `Timeline`."""
    readings: FloatArray
    cv: FloatArray
    catch: FloatArray
    drivers: FloatArray
    """Standardised, with NaN where one is missing."""

    def take(self, chosen: slice) -> "StockRows":
        return StockRows(*(part[chosen] for part in self))

    @property
    def has_inputs(self) -> BoolArray:
        """Which steps follow another, have their drivers, and follow a catch or a gap in them."""
        caught_since = np.logical_or.accumulate(~np.isnan(self.catch[::-1]))[::-1]
        return np.append(False, caught_since[:-1]) & ~np.isnan(self.drivers).any(axis=1)


@dataclass(frozen=True, eq=False)
class StockInputs(Record, tag="stock_inputs"):
    """The columns that the model reads, and the scaling of its drivers."""

    index: str
    catch: str
    lags: tuple[Lag, ...]
    centres: FloatArray
    sds: FloatArray
    """Of each driver among `lags`."""
    season: float | None
    cv_column: str | None
    cv: float
    """The known CV of the index, where `cv_column` does not give one."""

    def places(self, column: str) -> list[int]:
        """Where the lags of the index or of the catch are among `lags`, the latest first."""
        own = [place for place, lag in enumerate(self.lags) if lag.column == column]
        return sorted(own, key=lambda place: self.lags[place].lag)

    @cached_property
    def depth(self) -> int:
        """The number of escapements that growth depends on."""
        return len(self.places(self.index))

    @cached_property
    def driver_places(self) -> list[int]:
        return [k for k, lag in enumerate(self.lags) if lag.column not in (self.index, self.catch)]

    @property
    def names(self) -> list[str]:
        """What growth depends on: each escapement, and then the columns of `drivers`."""
        names = [f"escapement_{lag + 1}" for lag in range(self.depth)]
        names += [self.lags[place].name for place in self.driver_places]
        return [*names, "season_sin", "season_cos"] if self.season else names

    def drivers(self, states: States) -> FloatArray:
        """The standardised drivers in `states`, and then the season's waves."""
        values = (states.values[:, self.driver_places] - self.centres) / self.sds
        if not self.season:
            return values
        return np.hstack([values, seasonal_waves(states.step, self.season)])

    def by_stock(self, panel: Panel) -> dict[int, StockRows]:
        """Every step from each stock's first index or catch on, by group code."""
        timeline = Timeline.of(panel, (self.index, self.catch))
        cv = np.full(len(timeline.step), self.cv)
        if self.cv_column:
            cv = np.nan_to_num(timeline.column(panel, self.cv_column), nan=self.cv)
        readings, catch = (timeline.column(panel, name) for name in (self.index, self.catch))
        drivers = self.drivers(states_at(panel, self.lags, timeline.group, timeline.step))
        rows = StockRows(
            timeline.step, timeline.position, timeline.latest_row, readings, cv, catch, drivers
        )
        codes, starts, counts = np.unique(timeline.group, return_index=True, return_counts=True)
        spans = map(slice, starts, starts + counts)
        return dict(zip(codes.tolist(), map(rows.take, spans), strict=True))
