"""From a panel's columns and lags to the state-space model's inputs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.records import Record
from hiergp.data.lags import Lag, States, states_at
from hiergp.data.panel import Panel
from hiergp.edm.baselines import seasonal_waves
from hiergp.edm.gpedm.latent.timeline import Timeline
from hiergp.edm.gpedm.state_space.observed_series import History
from hiergp.edm.gpedm.state_space.scale import Readings, Scale
from hiergp.edm.gpedm.state_space.transitions import DRIVER

_MAX_HARMONICS = 6  # for monthly data this is one effect for each month


@dataclass(frozen=True)
class SurveyColumn(Record, tag="survey"):
    """A known CV or an effort: `column`, with `typical` where it has no value or is None."""

    typical: float
    column: str | None = None
    positive: bool = False
    """Whether a value of zero means that there was no survey."""

    def filled(self, values: FloatArray) -> FloatArray:
        return np.where(np.isnan(values) | (self.positive & (values <= 0)), self.typical, values)

    def along(self, panel: Panel, timeline: Timeline) -> FloatArray:
        if self.column is None:
            return np.full(len(timeline.step), self.typical)
        return self.filled(timeline.column(panel, self.column))


@dataclass(frozen=True, eq=False)
class Predictors(Record, tag="latent_predictors"):
    """The inputs are `lags`, and then the season's sines and cosines."""

    targets: tuple[str, ...]
    lags: tuple[Lag, ...]
    driver_scales: dict[str, Scale]
    season: float | None = None
    cv: SurveyColumn | None = None
    effort: SurveyColumn | None = None
    unused: tuple[int, ...] = ()
    """The positions of the lags that no response turned out to need."""

    @cached_property
    def harmonics(self) -> int:
        return max(min(int(self.season // 2), _MAX_HARMONICS), 1) if self.season else 0

    @cached_property
    def source(self) -> IntArray:
        known = {target: s for s, target in enumerate(self.targets)}
        return self._padded([known.get(lag.column, DRIVER) for lag in self.lags], DRIVER)

    @cached_property
    def lag(self) -> IntArray:
        return self._padded([lag.lag for lag in self.lags], 0)

    @cached_property
    def driver_log_spread(self) -> FloatArray:
        spreads = {column: scale.log_spread for column, scale in self.driver_scales.items()}
        return self._padded([spreads.get(lag.column, 0.0) for lag in self.lags], 0.0)

    @cached_property
    def driver_positions(self) -> list[int]:
        drivers = np.flatnonzero(self.source[: len(self.lags)] == DRIVER).tolist()
        return [k for k in drivers if k not in self.unused]

    @property
    def first_waves(self) -> tuple[int, ...]:
        """The positions of the sine and cosine of the season itself."""
        return (len(self.lags), len(self.lags) + self.harmonics) if self.season else ()

    def history(self, panel: Panel, timeline: Timeline) -> History:
        cv, effort = (
            None if x is None else x.along(panel, timeline) for x in (self.cv, self.effort)
        )
        readings = tuple(Readings(timeline.column(panel, y), cv, effort) for y in self.targets)
        lags = [self.lags[k] for k in self.driver_positions]
        drivers = self.drivers(states_at(panel, lags, timeline.group, timeline.step))
        return History(readings, timeline.age, timeline.group, drivers)

    def drivers(self, states: States) -> FloatArray:
        """All inputs, from the values of the drivers' lags. The responses' are left at 0."""
        inputs = np.zeros((len(states), len(self.source)))
        for k, values in zip(self.driver_positions, states.values.T, strict=True):
            inputs[:, k] = self.driver_scales[self.lags[k].column].state_of(values, states.group)
        if self.season:
            waves = seasonal_waves(states.step, self.season, self.harmonics)
            inputs[:, len(self.lags) :] = np.sqrt(2) * waves
        return inputs

    def _padded(self, values: list[int] | list[float], fill: float) -> FloatArray:
        return np.array([*values, *[fill] * (2 * self.harmonics)])
