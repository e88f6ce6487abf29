"""How a forecast by a neighbour method may leave the range of the data.

The policy is *damped linear extrapolation*. Off the attractor a local fit means nothing, and would
make a path diverge. So a forecast stays in the range of the responses, except where one linear fit
to all rows leads further. That fit is followed past the latest value only in so far as it beats the
latest value on held-out rows. A trend can then go on, but a slope that rests on one outbreak cannot
compound.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hiergp._utils.arrays import FloatArray
from hiergp.data.lags import States
from hiergp.edm.smap.library import NeighbourLibrary

_MARGIN = 0.05  # of the range: a new value may set a modest record
_NEGLIGIBLE = 1e-8  # as a singular value or as 1 - leverage, this is only rounding error


@dataclass(frozen=True, eq=False)
class Extrapolation:
    """The policy for one library, on its scale.

    `own_lag` is the column of a state that holds the response's latest value. Without one, the
    linear fit is not damped.
    """

    library: NeighbourLibrary
    own_lag: int | None

    def bounded(self, states: States, value: FloatArray) -> FloatArray:
        """`value`, held within the responses' range as stretched by the damped linear fit."""
        lowest = highest = linear = self._linear(self.library.scaled(states))
        if self.own_lag is not None:
            latest = self._latest(states)
            damped = latest + self._skill * (linear - latest)
            lowest, highest = np.fmax(linear, damped), np.fmin(linear, damped)
        low, high = self.library.y.min(), self.library.y.max()
        margin = _MARGIN * (high - low)
        return np.clip(value, np.minimum(lowest, low) - margin, np.maximum(highest, high) + margin)

    def linear_excess(self, states: States) -> FloatArray:
        """What the linear fit adds for the part of a state beyond the library's range."""
        x, known = self.library.scaled(states), self.library.x
        return self._linear(x) - self._linear(x.clip(known.min(axis=0), known.max(axis=0)))

    def _linear(self, x: FloatArray) -> FloatArray:
        centre, slopes, _ = self._linear_fit
        return self.library.y.mean() + (x[:, : self.library.predictors] - centre) @ slopes

    def _latest(self, states: States) -> FloatArray:
        """The latest value on the response's scale; NaN where the transform cannot take it."""
        values = states.values[:, self.own_lag]
        values = np.where(self.library.transform.outside(values), np.nan, values)
        return self.library.responses(states.with_response(values))

    @cached_property
    def _skill(self) -> float:
        """The share of persistence's absolute error that the linear fit removes, or 0."""
        persistence = np.nanmean(np.abs(self.library.y - self._latest(self.library.training_set)))
        return max(1 - self._linear_fit[2] / persistence, 0) if persistence > 0 else 0.0

    @cached_property
    def _linear_fit(self) -> tuple[FloatArray, FloatArray, float]:
        """The predictors' means, the slopes, and the mean absolute error of leaving one out."""
        x, y = self.library.x[:, : self.library.predictors], self.library.y
        centre = x.mean(axis=0)
        x, y = x - centre, y - y.mean()
        inverse = np.linalg.pinv(x, rcond=_NEGLIGIBLE)
        slopes, leverage = inverse @ y, np.vecdot(x, inverse.T) + 1 / len(y)
        held_out_errors = (y - x @ slopes) / np.maximum(1 - leverage, _NEGLIGIBLE)
        return centre, slopes, np.mean(np.abs(held_out_errors))
