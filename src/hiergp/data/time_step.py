"""The regular time step of a series: a number, days, or calendar months or years."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray
from hiergp._utils.records import Record
from hiergp.data.time_axis import to_dates, to_days
from hiergp.errors import plural

# A visit a day early or late is still weekly. Gaps further from a whole step are refused.
_TOLERANCE = 0.2
_CALENDAR = {"year": ("datetime64[Y]", 365.25, 12), "month": ("datetime64[M]", 30.44, 1)}


@dataclass(frozen=True)
class TimeStep(Record, tag="time_step"):
    """Steps of `size` units from `origin`. Unless `regular`, times need not fall on them."""

    unit: str
    size: float
    origin: float
    regular: bool = True
    month_end: bool = False

    @classmethod
    def of(cls, time: FloatArray, group: IntArray, *, dated: bool, regular: bool) -> "TimeStep":
        """Find the step of times that are sorted within sorted groups."""
        unit = _unit(time, group, regular) if dated else "number"
        ordinal = _ordinal(time, unit)
        gaps = _gaps(ordinal, group)
        size = 1.0 if not gaps.size else _typical_gap(gaps) if regular else np.median(gaps)
        month_end = unit in _CALENDAR and bool(to_dates(time).dt.is_month_end.all())
        return cls(unit, float(size), float(ordinal.min()), regular, month_end)

    def __str__(self) -> str:
        size, unit = self.size, self.unit
        if unit == "number":
            return f"{size:.6g}"
        for smaller, factor in (("hour", 24), ("minute", 60), ("second", 60)):
            if size < 0.999:
                size, unit = size * factor, smaller
        rounded = f"{size:.4g}"
        return f"{rounded} {plural(unit, float(rounded))}"

    def position(self, time: FloatArray) -> FloatArray:
        return (_ordinal(time, self.unit) - self.origin) / self.size

    def steps(self, time: FloatArray, group: IntArray) -> tuple[FloatArray, BoolArray]:
        """Each sorted row's step, and whether it falls between steps.

        Gaps are rounded one by one, so that times written with few decimals do not drift, and
        groups need not be visited on the same days.
        """
        position = self.position(time)
        if not self.regular:
            return position, np.zeros(len(time), dtype=bool)
        first = np.diff(group, prepend=-1) != 0
        gaps = np.where(first, 0, np.diff(position, prepend=0))
        counted = np.cumsum(np.round(gaps))
        start = np.floor(position[first] + 0.49) - counted[first]
        return counted + start[np.cumsum(first) - 1], np.abs(gaps - np.round(gaps)) > _TOLERANCE

    def advance(self, time: FloatArray, steps: IntArray) -> FloatArray:
        """Each time, so many steps later."""
        if self.unit not in _CALENDAR:
            return time + steps * self.size
        month = _ordinal(time, "month")
        later = month + np.round(steps * self.size * _CALENDAR[self.unit][2])
        into_month = time - _month_start(month)
        last_day = _month_start(later + 1) - _month_start(later) - 1 + into_month % 1
        return _month_start(later) + (last_day if self.month_end else into_month.clip(0, last_day))


def _unit(time: FloatArray, group: IntArray, regular: bool) -> str:
    """Months or years if each holds at most one visit, unless visits keep to a count of days."""
    gaps = _gaps(time, group)
    if not gaps.size or np.median(gaps) < 10:
        return "day"
    dates = to_dates(time).dt
    same_day = dates.day.nunique() == 1 or dates.is_month_end.all()
    counted = gaps.min() >= 7 and (gaps % gaps.min() == 0).all()
    if not same_day and (not regular or counted):
        return "day"
    if same_day:
        return "year" if dates.month.nunique() == 1 else "month"
    for unit, (_, days, _) in _CALENDAR.items():
        periods = _gaps(_ordinal(time, unit), group)
        if len(periods) == len(gaps):
            unbroken = np.mean(periods == 1) > 0.85 and len(gaps) > 10
            if unbroken or abs(np.median(gaps / periods) / days - 1) < 0.1:
                return unit
    return "day"


def _typical_gap(gaps: FloatArray) -> float:
    """The shortest gap that is common; a stray time must not halve the step."""
    if gaps.min() == gaps.max():
        return float(gaps[0])
    shortest = np.sort(gaps)[min(max(2, len(gaps) // 10), (len(gaps) - 1) // 2)]
    alike = gaps[(gaps > shortest / 1.3) & (gaps < shortest * 1.45)]
    if np.ptp(alike) == 0:
        return float(alike[0])
    return float(np.round(alike.mean()) if (alike % 1 == 0).all() else alike.mean())


def _gaps(ordinal: FloatArray, group: IntArray) -> FloatArray:
    gaps = np.diff(ordinal)[np.diff(group) == 0]
    return gaps[gaps > 0]


def _ordinal(time: FloatArray, unit: str) -> FloatArray:
    if unit not in _CALENDAR:
        return time
    return to_dates(time).to_numpy().astype(_CALENDAR[unit][0]).astype(float)


def _month_start(month: FloatArray) -> FloatArray:
    return to_days(pd.Series(month.astype("int64").astype("datetime64[M]").astype("datetime64[s]")))
