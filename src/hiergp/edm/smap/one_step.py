"""What a neighbour method learns for one response: a library, settings and the size of errors."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.records import Record
from hiergp.data.lags import States, latest_own_lag
from hiergp.data.panel import Panel
from hiergp.edm.leave_one_out import Holdout
from hiergp.edm.one_step import OneStepModel
from hiergp.edm.smap.extrapolation import Extrapolation
from hiergp.edm.smap.intervals import ErrorVariance, NeighbourPredictive
from hiergp.edm.smap.library import NeighbourLibrary
from hiergp.predictive import Predictive

_MAX_BIAS_FRACTION = 0.9  # of a step's sd: some must be left as noise, to smooth the mixture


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
    """The size of library whose every row it can estimate at little cost."""

    @abstractmethod
    def fits(self, library: NeighbourLibrary, states: States, holdout: Holdout | None) -> LocalFits:
        """The estimate at each state, from the library rows that `holdout` allows."""

    def leave_one_out(self, library: NeighbourLibrary) -> LocalFits:
        """The estimate at each library row from the others, computed once for each library."""
        cache = library.leave_one_out_cache
        if self not in cache:
            cache[self] = self.fits(library, library.training_set, Holdout("loo"))
        return cache[self]

    def settings(self) -> dict[str, Any]:
        """What the summary shows."""
        return {}


@dataclass(frozen=True, eq=False)
class NeighbourOneStep(OneStepModel, tag="neighbour_one_step"):
    library: NeighbourLibrary
    method: NeighbourMethod
    errors: ErrorVariance
    validation: dict[str, float]
    """`exclude`, and the `rmse` and `r2` of leaving one out with that many steps excluded."""
    profiles: dict[str, dict[str, FloatArray]]
    """For each setting that was chosen: the `value`s tried, with their best `rmse` and `r2`."""
    constant_levels: FloatArray | None = None
    """By group code, the response of each group that never changed, and else NaN."""
    damped: bool = True
    """False in fits of format 1, whose forecasts follow any linear fit, and may start negative."""

    in_sample: ClassVar[Holdout | None] = Holdout("loo")

    def predict(
        self, states: States, *, noise: bool = True, holdout: Holdout | None = None
    ) -> Predictive:
        """These methods cannot tell noise from their own bias: without noise, no interval."""
        fits = self._fits(states, holdout)
        sd = self.errors.sd(fits.variance, fits.nearest)
        estimate = self._estimate(states, fits.value, sd if noise else sd * np.nan)
        if holdout is None:  # leave-one-out keeps the published method's value, as in pyEDM
            estimate = self._floored(estimate)
        return self._unless_unchanging(states, estimate, held_out=holdout is not None)

    def first_step(self, states: States) -> Predictive:
        """Unlike `predict`, a forecast follows `Extrapolation` from its first step."""
        if not self.damped:
            return self.predict(states)
        fits = self.method.fits(self.library, states, None)
        sd = np.minimum(self.errors.sd(fits.variance, fits.nearest), self._largest_sd)
        return self._forecast(states, self._extrapolation.bounded(states, fits.value), sd)

    def along_paths(self, states: States, path: IntArray, path_noise: FloatArray) -> Predictive:
        """Part of an error is the method's bias, and recurs on a path instead of averaging out.

        That part grows with the distance to the library, over which a slope is extrapolated. A
        method without slopes would pull a wandering path back to the library, so it borrows them.
        """
        library = self.library
        value, variance, nearest, slopes = self.method.fits(library, states, None)
        if self.damped and not slopes.shape[1]:
            value = value + self._extrapolation.linear_excess(states)
        # A response within the observed range has an sd of at most half that range.
        max_sd = np.maximum(np.ptp(library.y) / 2, self.errors.sd(0 * value, nearest))
        sd = np.minimum(self.errors.sd(variance, nearest), max_sd.clip(max=self._largest_sd))
        bias_sd = np.minimum(library.slope_sd * nearest, _MAX_BIAS_FRACTION * sd)
        value = self._extrapolation.bounded(states, value) + path_noise * bias_sd
        return self._forecast(states, value, np.sqrt(sd**2 - bias_sd**2))

    def point_prediction(self, states: States) -> FloatArray:
        value = self._extrapolation.bounded(
            states, self.method.fits(self.library, states, None).value
        )
        return self._forecast(states, value, 0 * value).centre

    def for_groups_of(self, panel: Panel) -> "NeighbourOneStep":
        """Under local scaling, a group that the library lacks is scaled by its rows in `panel`."""
        known = np.ones(len(self.library.centre), dtype=bool)
        if len(known) > 1 and self.constant_levels is not None:
            known = np.isnan(self.constant_levels)
        if len(known) == 1 or known.sum() == len(panel.panel_index.groups):
            return self
        return replace(self, library=self.library.rescaled(panel, self.target, self.lags, known))

    def _unchanging_levels(self, states: States, *, held_out: bool) -> FloatArray:
        """The level of a group that is constant or died out, until its latest value leaves it."""
        levels = np.full(len(states), np.nan)
        if self.constant_levels is not None:
            levels = np.append(self.constant_levels, np.nan).take(states.group, mode="clip")
        if not held_out:
            levels[self.library.extinction.covers(states)] = self.library.extinction.level
        own_lag = latest_own_lag(self.lags, self.target)
        if own_lag is not None and not np.isnan(levels).all():
            levels[~np.isclose(states.values[:, own_lag], levels, rtol=1e-9, atol=0)] = np.nan
        return levels

    def _unless_unchanging(
        self, states: States, estimate: NeighbourPredictive, *, held_out: bool = False
    ) -> NeighbourPredictive:
        levels = self._unchanging_levels(states, held_out=held_out)
        if (changing := np.isnan(levels)).all():
            return estimate
        loc = np.where(changing, estimate.loc, self.library.transform.forward(levels))
        return replace(estimate, loc=loc, scale=estimate.scale * changing)

    def _fits(self, states: States, holdout: Holdout | None) -> LocalFits:
        """The fitted values, their figures and the Jacobian share one pass over the library."""
        if holdout == self.in_sample and self.library.has_same_states(states):
            return self.method.leave_one_out(self.library)
        return self.method.fits(self.library, states, holdout)

    @property
    def _largest_sd(self) -> float:
        """Errors were measured on unbounded values. A bounded one errs by at most the range."""
        return float(np.ptp(self.library.y)) if self.damped else np.inf

    @cached_property
    def _extrapolation(self) -> Extrapolation:
        own_lag = latest_own_lag(self.lags, self.target) if self.damped else None
        return Extrapolation(self.library, own_lag)

    def _forecast(self, states: States, value: FloatArray, sd: FloatArray) -> NeighbourPredictive:
        return self._unless_unchanging(states, self._floored(self._estimate(states, value, sd)))

    def _floored(self, estimate: NeighbourPredictive) -> NeighbourPredictive:
        """A local plane can pass below zero, where no abundance lies."""
        if self.damped and self.library.transform.power == 1:
            return replace(estimate, loc=np.maximum(estimate.loc, estimate.floor))
        return estimate

    def _estimate(self, states: States, value: FloatArray, sd: FloatArray) -> NeighbourPredictive:
        """From the library's scale to the user's units."""
        centre, response_scale = (
            part[:, -1] for part in self.library.centre_and_scale(states.group)
        )
        signed = self.constant_levels is not None and (self.constant_levels < 0).any()
        floor = -np.inf if signed or self.library.training_set.y.min() < 0 else 0
        loc, scale = (value * response_scale + centre)[None], (sd * response_scale)[None]
        return NeighbourPredictive(loc, scale, self.library.transform, floor=floor)

    def slopes(self, states: States, *, holdout: Holdout | None = None) -> list[Predictive]:
        """Local slopes are smoothed by an unknown amount, so they have no interval."""
        value, _, _, slopes = self._fits(states, holdout)
        if not slopes.shape[1]:
            return super().slopes(states)
        scale = self.library.centre_and_scale(states.group)[1]
        slopes = slopes * scale[:, -1:] / scale[:, : slopes.shape[1]]
        if (transform := self.library.transform).power != 1:
            slopes *= transform.inverse_slope(self._estimate(states, value, value).loc).T
        slopes[~np.isnan(self._unchanging_levels(states, held_out=True))] = 0
        return [
            NeighbourPredictive(slope[None], np.full((1, len(states)), np.nan))
            for slope in slopes.T
        ]

    def refuses_new_groups(self) -> str | None:
        if len(self.library.centre) > 1:
            return "Local scaling needs each group's own mean and sd."
        return None
