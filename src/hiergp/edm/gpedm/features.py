"""From a state in the user's units to the numbers that the GP sees, before scaling."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.records import Record
from hiergp.data.lags import Lag, States
from hiergp.data.transforms import Transform
from hiergp.edm.baselines import seasonal_waves

GROWTH, ESCAPEMENT_GROWTH, DIFFERENCE = "growth", "escapement_growth", "difference"


def of_group(table: FloatArray, group: IntArray) -> FloatArray:
    """Each row's entry of a table by group code. The last entry serves all later codes."""
    return table[np.minimum(group, len(table) - 1)]


@dataclass(frozen=True, eq=False)
class Escapement(Record, tag="escapement"):
    """index - catchability x catch: the stock left after fishing, in units of the index."""

    index: str
    catch: str
    catchability: FloatArray
    """By group code, or one for all."""
    latitude: float = 1.0
    """The ratio of the highest to the lowest catchability that fits almost as well."""

    def pairs(self, lags: tuple[Lag, ...]) -> list[tuple[int, int]]:
        """The positions of each lag of the index and of the same lag of the catch."""
        own = [lag for lag in lags if lag.column == self.index]
        return [(lags.index(lag), lags.index(Lag(self.catch, lag.lag))) for lag in own]


@dataclass(frozen=True, eq=False)
class Inputs(Record, tag="inputs"):
    lags: tuple[Lag, ...]
    nonlinear: tuple[int, ...]
    """The positions of the lags that the GP sees. Others reach only the linear partner."""
    fed_back: tuple[int, ...]
    """The positions of the lags of responses, which a forecast supplies to itself."""
    transforms: tuple[Transform, ...]
    floors: FloatArray
    """What stands in for a value of zero or less where its logarithm is needed, for each lag."""
    season: float | None = None
    escapement: Escapement | None = None

    @cached_property
    def names(self) -> list[str]:
        """The GP's predictors."""
        index = self.escapement.index if self.escapement else None
        lags = [self.lags[position] for position in self.nonlinear]
        names = [f"escapement_{lag.lag}" if lag.column == index else lag.name for lag in lags]
        return names + ["season_sin", "season_cos"] * bool(self.season)

    def net(self, states: States) -> FloatArray:
        """The lags, with escapement in place of a fishery's index."""
        if self.escapement is None:
            return states.values
        values = states.values.copy()
        catchability = of_group(self.escapement.catchability, states.group)
        for index, catch in self.escapement.pairs(self.lags):
            values[:, index] = np.maximum(values[:, index] - catchability * values[:, catch], 0)
        return values

    def features(self, states: States) -> FloatArray:
        """`net`, through each lag's transform."""
        values = self.net(states).copy()
        for position, transform in self._transformed:
            values[:, position] = transform.forward(self.allowed(transform, values, position))
        return values

    def feature_slopes(self, states: States) -> FloatArray:
        """d feature / d net."""
        values, slopes = self.net(states), np.ones(states.values.shape)
        for position, transform in self._transformed:
            slopes[:, position] = transform.forward_slope(self.allowed(transform, values, position))
        return slopes

    def allowed(self, transform: Transform, values: FloatArray, position: int) -> FloatArray:
        """One column of `values`, moved into the transform's domain."""
        column = values[:, position]
        return np.where(transform.outside(column), self.floors[position], column)

    def predictors(self, features: FloatArray, step: FloatArray) -> FloatArray:
        """The GP's columns. The season's have unit variance already."""
        seen = features[:, self.nonlinear]
        if not self.season:
            return seen
        return np.hstack([seen, np.sqrt(2) * seasonal_waves(step, self.season)])

    @cached_property
    def _transformed(self) -> list[tuple[int, Transform]]:
        return [(place, each) for place, each in enumerate(self.transforms) if each.power != 1]


@dataclass(frozen=True)
class Response(Record, tag="response"):
    """The transformed response, less the same transform of one lag if it is a growth rate."""

    transform: Transform
    growth: str | None = None
    base: int = 0
    """The position of the lag that growth is measured from."""

    def __str__(self) -> str:
        if self.growth in (None, DIFFERENCE):
            return self.growth or str(self.transform)
        return f"{self.transform} growth rate{' from escapement' * (self.growth != GROWTH)}"

    def offset(self, inputs: Inputs, states: States) -> FloatArray:
        if self.growth is None:
            return np.zeros(len(states))
        return self.transform.forward(self._base(inputs, states))

    def offset_slope(self, inputs: Inputs, states: States) -> FloatArray:
        return self.transform.forward_slope(self._base(inputs, states))

    def _base(self, inputs: Inputs, states: States) -> FloatArray:
        if self.growth == GROWTH:
            return inputs.allowed(self.transform, states.values, self.base)
        escaped = inputs.net(states)[:, self.base]
        # Unlike a zero in a survey, a catch that takes the whole stock does end it.
        return np.where(self.transform.outside(escaped), 1e-9 * inputs.floors[self.base], escaped)
