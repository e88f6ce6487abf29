"""How a column in the user's units relates to its standardised state."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import log_ndtr

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray
from hiergp._utils.records import Record
from hiergp.data.transforms import Transform
from hiergp.edm.gpedm.candidates import UNLOGGED_LOG_PRIOR
from hiergp.edm.gpedm.extrapolation import log_ceiling
from hiergp.edm.gpedm.state_space.likelihood import Score

_VERY_LOW_STATE = -3.0  # in sds, so about the lowest that a long series reaches
_OWN_SIZE_LOG_PRIOR = 1.0  # sites usually differ in size: odds of about 3 to 1
# Floors under a value that slopes are divided by: of an individual, and of the spread.
_LEAST_COUNT, _LEAST_ROOT = 0.01, 0.1
_POOLED_RECORD_QUANTILE = 0.9  # of the groups; the very highest would let one freak set all means
_ROUNDING = 1e-9
_CONSTANT_FROM = 5  # readings; fewer can be equal by chance


class Readings(NamedTuple):
    """One column at each step, in the user's units; NaN where it was not observed."""

    values: FloatArray
    cv: FloatArray | None = None
    """The known coefficient of variation at each step."""
    effort: FloatArray | None = None

    def take(self, rows: IntArray) -> "Readings":
        cv, effort = (None if part is None else part[rows] for part in (self.cv, self.effort))
        return Readings(self.values[rows], cv, effort)


@dataclass(frozen=True)
class Counting(Record, tag="counting"):
    """A reading is a Poisson count times `unit`; with `per_effort`, also divided by the effort."""

    unit: float = 1.0
    per_effort: bool = False

    def increment(self, effort: FloatArray | None) -> FloatArray | float:
        """What one more individual adds to a reading."""
        return self.unit / effort if self.per_effort and effort is not None else self.unit

    def exposure(self, effort: FloatArray | None) -> FloatArray | float:
        """The expected count for a true value of 1."""
        return (1.0 if effort is None else effort) / self.unit


@dataclass(frozen=True, eq=False)
class Scale(Record, tag="state_scale"):
    """state = (transform(true value) - centre) / spread. The last entries serve new groups."""

    transform: Transform
    centres: FloatArray
    spreads: FloatArray
    records: FloatArray
    """Each group's highest training reading, transformed, or what other groups suggest for it.

    Under local scaling it is -inf for a group that had no reading.
    """
    constant: BoolArray
    """Which groups never changed. They are left out of the fit, and stay at their record."""
    level_variance: float = 0.0
    """The variance of the groups' centres in the state's units; 0 if they share one."""
    counting: Counting | None = None

    @classmethod
    def of(
        cls,
        readings: Readings,
        group: IntArray,
        transform: Transform,
        counting: Counting | None = None,
        *,
        local: bool = False,
        drop_constant: bool = False,
    ) -> "Scale":
        """Groups of different size differ by a shift on the log scale, and else by a factor."""
        values = _rough_values(readings, transform, counting)
        seen, groups = ~np.isnan(values), group.max() + 1
        values, group = values[seen], group[seen]
        records, lowest = np.full((2, groups + 1), [[-np.inf], [np.inf]])
        np.maximum.at(records, group, values)
        np.minimum.at(lowest, group, values)
        constant = (records == lowest) & (
            np.bincount(group, minlength=groups + 1) >= _CONSTANT_FROM
        )
        if not drop_constant or counting or constant[group].all():
            constant[:] = False
        values, group = values[~constant[group]], group[~constant[group]]
        overall, sizes = values.std() or 1.0, np.bincount(group, minlength=groups + 1)
        if not local:
            centre, spread = np.array([[values.mean()], [overall]])
            records = _pooled_records(records, centre, constant | (sizes == 0), ~constant)
            return cls(transform, centre, spread, records, constant, 0.0, counting)
        centres = np.bincount(group, values, groups + 1) / np.maximum(sizes, 1)
        centres[sizes == 0] = centres[sizes > 0].mean()
        squares = np.bincount(group, (values - centres[group]) ** 2, groups + 1)
        pooled = np.sqrt(squares.sum() / max(len(values) - np.count_nonzero(sizes), 1))
        spreads = np.full(groups + 1, pooled if pooled > _ROUNDING * overall else overall)
        if transform.power != 0:
            own = np.sqrt(squares / np.maximum(sizes - 1, 1))
            varies = (sizes > 2) & (own > _ROUNDING * np.abs(centres))
            spreads[varies] = own[varies]
        between = float(centres[sizes > 0].var() / spreads[-1] ** 2)
        unread = constant | (sizes == 0)
        records = _pooled_records(records, centres, unread, ~unread)
        return cls(transform, centres, spreads, records, constant, 1 + between, counting)

    @property
    def local(self) -> bool:
        return self.level_variance > 0

    @property
    def log_spread(self) -> float:
        """The spread if the state is a logarithm, and else 0."""
        return float(self.spreads[-1]) if self.transform.power == 0 else 0.0

    def centre(self, group: IntArray) -> FloatArray:
        return self.centres.take(group, mode="clip")

    def spread(self, group: IntArray) -> FloatArray:
        return self.spreads.take(group, mode="clip")

    def lacks_centre(self, group: IntArray) -> BoolArray:
        """Which rows are of a group that needs its own centre, but had no training reading."""
        return self.local & np.isinf(self.records.take(group, mode="clip"))

    def is_constant(self, group: IntArray) -> BoolArray:
        return self.constant.take(group, mode="clip")

    def unscaled(self, state: FloatArray, group: IntArray) -> FloatArray:
        """The state as a transformed value."""
        varying = self.centre(group) + self.spread(group) * state
        return np.where(self.is_constant(group), self.records.take(group, mode="clip"), varying)

    def unscaled_change(self, change: FloatArray, group: IntArray) -> FloatArray:
        return np.where(self.is_constant(group), 0, self.spread(group) * change)

    def scaled(self, transformed: FloatArray, group: IntArray) -> FloatArray:
        return (transformed - self.centre(group)) / self.spread(group)

    def state_of(self, values: FloatArray, group: IntArray) -> FloatArray:
        """The states of true values. One that the transform cannot take is far below all data."""
        outside = self.transform.outside(values)
        states = self.scaled(self.transform.forward(np.where(outside, 1.0, values)), group)
        return np.where(outside, -1e3, states)

    def slope(self, state: FloatArray, group: IntArray) -> FloatArray:
        """d(true value) / d(state). It divides other slopes, so it is kept from vanishing."""
        spread, transformed = self.spread(group), self.unscaled(state, group)
        if self.counting is not None:
            transformed = np.maximum(transformed, math.log(_LEAST_COUNT * self.counting.unit))
        elif self.transform.power not in (0, 1):
            transformed = np.maximum(transformed, _LEAST_ROOT * spread)
        return spread * replace(self.transform, floored=False).inverse_slope(transformed) + 1e-300

    def expected_slope(
        self, state: FloatArray, group: IntArray, variance: FloatArray
    ) -> FloatArray:
        """d(expected true value) / d(state), where the state has noise of that variance."""
        spread, loc = self.spread(group), self.unscaled(state, group)
        if self.transform.power != 0:
            return spread * replace(self.transform, floored=False).inverse_slope(loc)
        sd = spread * np.sqrt(variance) + 1e-12
        below = log_ndtr((self.ceiling(loc, group) - loc) / sd - sd)
        return spread * np.exp(np.minimum(loc + sd**2 / 2 + below, 300))

    def ceiling(
        self, typical: FloatArray, group: IntArray, seen: FloatArray | float = -np.inf
    ) -> FloatArray:
        """The highest logarithm that a prediction about `typical` allows.

        `seen` is a record from since the training rows.
        """
        record = np.maximum(self.records.take(group, mode="clip"), seen)
        return log_ceiling(record, typical)

    def rough_states(self, readings: Readings, group: IntArray) -> FloatArray:
        """The readings on the state's scale, as if they had no error.

        A new row may hold one that the transform cannot take, such as a series' first zero.
        """
        states = self.scaled(_rough_values(readings, self.transform, self.counting), group)
        if self.counting is None:
            states = np.where(self.transform.outside(readings.values), _VERY_LOW_STATE, states)
        return np.where(self.is_constant(group), np.nan, states)

    def measurements(self, readings: Readings, group: IntArray) -> tuple[FloatArray, FloatArray]:
        """The `value` and `variance_or_offset` that `log_predictive_density` takes."""
        if self.counting is not None:
            counts = np.round(readings.values / self.counting.increment(readings.effort))
            return counts, np.log(self.counting.exposure(readings.effort)) + self.centre(group)
        return self.rough_states(readings, group), self.known_variance(readings.cv, group)

    def known_variance(self, cv: FloatArray | None, group: IntArray) -> FloatArray:
        """The variance that known CVs give, in the state's units.

        Off the log scale a CV is taken of the centre, since the error there is of constant size.
        """
        if cv is None:
            return np.zeros(len(group))
        if self.transform.power == 0:
            return np.log1p(cv**2) / self.spread(group) ** 2
        return (cv * self.transform.power * self.centre(group) / self.spread(group)) ** 2

    def log_jacobian(self, readings: Readings, group: IntArray, score: Score) -> float:
        """What turns the filter's log likelihood into one that all scales can be compared by.

        That is a density in the user's units, but for a zero the chance of less than half the least
        positive reading.
        """
        values, seen = readings.values, score.precision > 0
        positive, zero = seen & (values != 0), seen & (values == 0) & (np.nanmin(values) == 0)
        if self.counting is not None:
            increment = np.broadcast_to(self.counting.increment(readings.effort), len(values))
            return -float(np.log(increment[positive]).sum())
        dense = seen & ~zero
        slopes = self.transform.forward_slope(values[dense]) / self.spread(group[dense])
        if not zero.any():
            return float(np.log(slopes).sum())
        ends = np.array([0, np.min(values[positive], initial=np.nanmax(values)) / 2])
        width = np.ptp(self.transform.forward(ends)) / self.spread(group[zero])
        chance = log_ndtr((score.residual[zero] + width) * np.sqrt(score.precision[zero]))
        return float(np.log(slopes).sum() + (chance - score.log_density[zero]).sum())

    def earlier_records(self, readings: Readings, group: IntArray) -> FloatArray:
        """At each step, the group's highest reading before it, transformed; or -inf."""
        values = pd.Series(_rough_values(readings, self.transform, self.counting)).fillna(-np.inf)
        return values.groupby(group).cummax().groupby(group).shift(fill_value=-np.inf).to_numpy()

    def log_occam_factor(self, group: IntArray) -> float:
        """The price in evidence of taking each group's centre and spread from its own readings."""
        if not self.local:
            return 0.0
        codes, sizes = np.unique(group, return_counts=True)
        own = self.spread(codes) != self.spreads[-1]
        return -len(codes) / 2 - float(np.sum(1 + np.log(2 * sizes[own]) / 2))

    @property
    def log_probability(self) -> float:
        """Of this scale before the data, up to a constant.

        Abundances change by factors, and each site has a size of its own.
        """
        if self.transform.power != 0:
            return UNLOGGED_LOG_PRIOR
        return _OWN_SIZE_LOG_PRIOR if self.local else 0.0


def _pooled_records(
    records: FloatArray, centres: FloatArray, left_out: BoolArray, raised: BoolArray
) -> FloatArray:
    """A group that happens to have stayed low may yet rise as far above its centre as others."""
    rise = np.quantile((records - centres)[~left_out], _POOLED_RECORD_QUANTILE)
    return np.where(raised, np.maximum(records, centres + rise), records)


def _rough_values(
    readings: Readings, transform: Transform, counting: Counting | None
) -> FloatArray:
    """The transformed readings. Half an individual is added to a count, so that 0 has a log."""
    values = readings.values
    if counting is not None:
        counts = values / counting.increment(readings.effort)
        values = (counts + 0.5) / counting.exposure(readings.effort)
    with np.errstate(divide="ignore", invalid="ignore"):  # in new rows; see `rough_states`
        return transform.forward(values)
