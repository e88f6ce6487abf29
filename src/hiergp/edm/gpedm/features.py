"""From a state in the user's units to the numbers that the GP sees, before scaling."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp._utils.records import Record
from hiergp.data.lags import Lag, States
from hiergp.data.transforms import Transform
from hiergp.edm.baselines import seasonal_waves
from hiergp.edm.scaling import of_group

GROWTH, ESCAPEMENT_GROWTH, DIFFERENCE = "growth", "escapement_growth", "difference"


@dataclass(frozen=True, eq=False)
class Escapement(Record, tag="escapement"):
    """index - catchability x catch: the stock left after fishing, in units of the index."""

    index: str
    catch: str
    catchability: FloatArray
    """By group code, or one for all."""
    plausible_ratio: float = 1.0
    """The ratio of the highest to the lowest catchability that fits almost as well."""

    def pairs(self, lags: tuple[Lag, ...]) -> list[tuple[int, int]]:
        """The positions of each lag of the index and of the same lag of the catch."""
        own = [lag for lag in lags if lag.column == self.index]
        return [(lags.index(lag), lags.index(Lag(self.catch, lag.lag))) for lag in own]


@dataclass(frozen=True, eq=False)
class Features(Record, tag="inputs"):
    """The steps from a state to the GP's predictors: escapement, transforms and the season."""

    lags: tuple[Lag, ...]
    gp_lags: tuple[int, ...]
    """The positions of the lags that the GP sees. Others reach only the blended linear model."""
    response_lags: tuple[int, ...]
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
        lags = [self.lags[position] for position in self.gp_lags]
        names = [f"escapement_{lag.lag}" if lag.column == index else lag.name for lag in lags]
        return [*names, "season_sin", "season_cos"] if self.season else names

    @property
    def logs_lags(self) -> bool:
        """Whether the GP sees the logarithm of some response's lag."""
        return any(self.transforms[at].power == 0 for at in self.response_lags)

    def with_escapement(self, states: States) -> FloatArray:
        """The lags, with escapement in place of a fishery's index."""
        if self.escapement is None:
            return states.values
        values = states.values.copy()
        catchability = of_group(self.escapement.catchability, states.group)
        for index, catch in self.escapement.pairs(self.lags):
            values[:, index] = np.maximum(values[:, index] - catchability * values[:, catch], 0)
        return values

    def transformed(self, states: States) -> FloatArray:
        """`with_escapement`, through each lag's transform."""
        values = self.with_escapement(states).copy()
        for position, transform in self._active_transforms:
            values[:, position] = transform.forward(self.in_domain(transform, values, position))
        return values

    def transform_slopes(self, states: States) -> FloatArray:
        """The derivative of each lag's transform."""
        values, slopes = self.with_escapement(states), np.ones(states.values.shape)
        for position, transform in self._active_transforms:
            column = self.in_domain(transform, values, position)
            if transform.power < 1:  # a root is infinitely steep at zero
                column = np.where(column + transform.shift == 0, self.floors[position], column)
            slopes[:, position] = transform.forward_slope(column)
        return slopes

    def in_domain(self, transform: Transform, values: FloatArray, position: int) -> FloatArray:
        """One column of `values`, moved into the transform's domain."""
        column = values[:, position]
        return np.where(transform.outside(column), self.floors[position], column)

    def predictors(self, transformed: FloatArray, step: FloatArray) -> FloatArray:
        """The GP's columns. The season's have unit variance already."""
        x = transformed[:, self.gp_lags]
        if not self.season:
            return x
        return np.hstack([x, np.sqrt(2) * seasonal_waves(step, self.season)])

    @cached_property
    def _active_transforms(self) -> list[tuple[int, Transform]]:
        return [
            (at, transform) for at, transform in enumerate(self.transforms) if transform.power != 1
        ]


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
        if self.growth == GROWTH:
            return f"{self.transform} growth rate"
        return f"{self.transform} growth rate from escapement"

    def latest(self, features: Features, states: States) -> FloatArray:
        """The response's latest lag, transformed."""
        return self.transform.forward(features.in_domain(self.transform, states.values, self.base))

    def offset(self, features: Features, states: States) -> FloatArray:
        if self.growth is None:
            return np.zeros(len(states))
        return self.transform.forward(self._base(features, states))

    def offset_slope(self, features: Features, states: States) -> FloatArray:
        return self.transform.forward_slope(self._base(features, states))

    def _base(self, features: Features, states: States) -> FloatArray:
        if self.growth == GROWTH:
            return features.in_domain(self.transform, states.values, self.base)
        escaped = features.with_escapement(states)[:, self.base]
        # Unlike a zero in a survey, a catch that takes the whole stock does end it.
        return np.where(self.transform.outside(escaped), 1e-9 * features.floors[self.base], escaped)
