"""What a neighbour method learns for one response: a library, settings and the size of errors."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.records import Record
from hiergp.data.lags import States, latest_own_lag
from hiergp.edm.holdout import Holdout
from hiergp.edm.one_step import OneStepModel
from hiergp.edm.smap.intervals import ErrorVariance, Estimate
from hiergp.edm.smap.library import NeighbourLibrary
from hiergp.predictive import Predictive

_MOST_LASTING = 0.9  # of a step's sd


class LocalFits(NamedTuple):
    """For each state, on the library's scale; NaN where no library row may be used."""

    value: FloatArray
    variance: FloatArray
    """Of the neighbours' responses about the local fit."""
    nearest: FloatArray
    """The distance to the nearest row."""
    slopes: FloatArray
    """(states, predictors); a method without slopes has no columns."""


class NeighbourMethod(Record, ABC):
    """A way to estimate from a library, with every setting decided."""

    quick_rows: ClassVar[int] = 500
    """The size of library whose every row it can estimate in a moment."""

    @abstractmethod
    def fits(
        self, library: NeighbourLibrary, states: States, holdout: Holdout | None
    ) -> LocalFits: ...

    def settings(self) -> dict[str, Any]:
        """What the summary shows."""
        return {}


@dataclass(frozen=True, eq=False)
class NeighbourOneStep(OneStepModel, tag="neighbour_one_step"):
    library: NeighbourLibrary
    method: NeighbourMethod
    errors: ErrorVariance
    validation: dict[str, float]
    """`exclude`, and the `rmse` and `r2` of leaving one out with that many steps hidden."""
    profiles: dict[str, dict[str, FloatArray]]
    """For each setting that was chosen: the `value`s tried, with their best `rmse` and `r2`."""

    in_sample: ClassVar[Holdout | None] = Holdout("loo")

    def predict(
        self, states: States, *, noise: bool = True, holdout: Holdout | None = None
    ) -> Predictive:
        """These methods cannot tell noise from their own bias: without noise, no interval."""
        fits = self._fits(states, holdout)
        sd = self.errors.sd(fits.variance, fits.nearest)
        estimate = self._estimate(states, fits.value, sd if noise else sd * np.nan)
        return estimate if holdout else self._unless_extinct(states, estimate)

    def along_paths(self, states: States, path: IntArray, path_noise: FloatArray) -> Predictive:
        """Part of an error is the rule's own, and recurs on a path instead of averaging out.

        That part grows with the distance to the library, over which a doubtful slope is carried.
        """
        value, sd, nearest = self._held_in_range(states)
        lasting = np.minimum(self.library.slope_doubt * nearest, _MOST_LASTING * sd)
        estimate = self._estimate(states, value + path_noise * lasting, np.sqrt(sd**2 - lasting**2))
        return self._unless_extinct(states, estimate)

    def point_prediction(self, states: States) -> FloatArray:
        estimate = self._estimate(states, *self._held_in_range(states)[:2])
        return self._unless_extinct(states, estimate).centre

    def _unless_extinct(self, states: States, estimate: Estimate) -> Estimate:
        """A group that died out stays so, unless its latest value shows that it is back."""
        extinction = self.library.extinction
        gone = extinction.covers(states)
        if not gone.any():
            return estimate
        if (own := latest_own_lag(self.lags, self.target)) is not None:
            gone &= np.isclose(states.values[:, own], extinction.level, rtol=1e-9, atol=0)
        level = self.library.transform.forward(np.array(extinction.level))
        loc = np.where(gone, level, estimate.loc)
        return replace(estimate, loc=loc, scale=estimate.scale * ~gone)

    def _fits(self, states: States, holdout: Holdout | None) -> LocalFits:
        """The fitted values, their figures and the Jacobian share one pass over the library."""
        if holdout == self.in_sample and self.library.holds_just(states):
            return self.left_out
        return self.method.fits(self.library, states, holdout)

    @cached_property
    def left_out(self) -> LocalFits:
        """The fit at each library row, from the others."""
        return self.method.fits(self.library, self.library.training_set, self.in_sample)

    def _held_in_range(self, states: States) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Off the attractor local slopes mean nothing, and would throw a path ever further."""
        fits = self.method.fits(self.library, states, None)
        value = np.clip(fits.value, *self.library.plausible_range(states))
        # No spread of the neighbours can make an error wider than a toss between the extremes.
        most = np.maximum(np.ptp(self.library.y) / 2, self.errors.sd(0 * value, fits.nearest))
        return value, np.minimum(self.errors.sd(fits.variance, fits.nearest), most), fits.nearest

    def _estimate(self, states: States, value: FloatArray, sd: FloatArray) -> Estimate:
        """From the library's scale to the user's units."""
        centre, spread = (part[:, -1] for part in self.library.units(states.group))
        floor = 0 if self.library.training_set.y.min() >= 0 else -np.inf
        loc, scale = (value * spread + centre)[None], (sd * spread)[None]
        return Estimate(loc, scale, self.library.transform, floor=floor)

    def slopes(self, states: States, *, holdout: Holdout | None = None) -> list[Predictive]:
        """Local slopes are smoothed by an unknown amount, so they have no interval."""
        value, _, _, slopes = self._fits(states, holdout)
        if not slopes.shape[1]:
            return super().slopes(states)
        spread = self.library.units(states.group)[1]
        slopes = slopes * spread[:, -1:] / spread[:, : slopes.shape[1]]
        if (transform := self.library.transform).power != 1:
            slopes *= transform.inverse_slope(self._estimate(states, value, value).loc).T
        return [Estimate(slope[None], np.full((1, len(states)), np.nan)) for slope in slopes.T]

    def refuses_new_groups(self) -> str | None:
        if len(self.library.centre) > 1:
            return "Local scaling needs each group's own mean and sd. Use scaling='global'."
        return None
