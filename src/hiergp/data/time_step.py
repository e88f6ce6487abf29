"""The regular time step of a series: a number, days, or calendar months or years."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray
from hiergp._utils.records import Record
from hiergp.data.sampling_plan import (
    irregular_log_likelihood,
    planned_log_likelihood,
    steps_by_calendar,
    steps_by_gaps,
)
from hiergp.data.time_axis import to_dates
from hiergp.errors import plural

# How far, in steps, a gap or a visit may lie from the plan. A weekly gap may be 4 to 10 days.
_TOLERANCE = {None: 0.2, "gaps": 0.43, "calendar": 0.75}
_CALENDAR = {"year": ("datetime64[Y]", 365.25, 12), "month": ("datetime64[M]", 30.44, 1)}
_PLANS = {"day": (1, 3.5, 7, 14, 21, 28), "month": (0.5, 1, 2, 3, 4, 6, 12)}
_PLAN_NAMES = {
    ("day", 3.5): "twice weekly",
    ("day", 7): "weekly",
    ("day", 14): "fortnightly",
    ("month", 0.5): "twice monthly",
    ("month", 1): "monthly",
    ("month", 3): "quarterly",
    ("month", 12): "yearly",
}
_MIN_GAPS = 6  # fewer fit some plan by chance
_LOG_ODDS = np.log(20)  # by which a plan must beat irregular times, and any other reading
_MIN_UNBROKEN = 0.6  # the share of gaps that must be one step, since a fine plan fits any dates


@dataclass(frozen=True)
class TimeStep(Record, tag="time_step"):
    """Steps of `size` units from `origin`. Unless `regular`, times need not fall on them.

    Where times wander about a plan, `wander` says how they are matched to its steps: by the
    'gaps' between visits, or by the planned dates of a 'calendar'.
    """

    unit: str
    size: float
    origin: float
    regular: bool = True
    month_end: bool = False
    wander: Literal["gaps", "calendar"] | None = None

    @classmethod
    def of(cls, time: FloatArray, group: IntArray, *, dated: bool, regular: bool) -> "TimeStep":
        """Find the step of times that are sorted within sorted groups."""
        unit = _unit(time, group, regular) if dated else "number"
        ordinal = _ordinal(time, unit)
        gaps = _gaps(ordinal, group)
        size = 1.0 if not gaps.size else _typical_gap(gaps) if regular else np.median(gaps)
        month_end = unit in _CALENDAR and bool(to_dates(time).dt.is_month_end.all())
        step = cls(unit, float(size), float(ordinal.min()), regular, month_end)
        if not regular or unit == "year" or len(gaps) < _MIN_GAPS:
            return step
        if unit == "month":
            return _plan_of_months(step, time, group)
        whole_steps = np.abs(gaps / size - np.round(gaps / size)).max() < 1e-5
        # Whole steps of a day are no evidence of a daily plan, if most gaps are several days.
        if whole_steps and np.median(gaps) < 3 * size:
            return step
        if dated or (time % 1 == 0).all():
            return _best_plan(step, time, group)
        # Clock times, such as fractions of a day, where a few samples were early or late.
        plan, late = replace(step, wander="gaps"), step.steps(time, group)[1]
        return plan if 0 < late.mean() < 0.1 and not plan.steps(time, group)[1].any() else step

    def __str__(self) -> str:
        size, unit = self.size, self.unit
        if unit == "number":
            return f"{size:.6g}"
        if (unit, size) == ("month", 0.5):
            return "half a month"
        for smaller, factor in (("hour", 24), ("minute", 60), ("second", 60)):
            if size < 0.999:
                size, unit = size * factor, smaller
        rounded = f"{size:.4g}"
        return f"{rounded} {plural(unit, float(rounded))}"

    @property
    def description(self) -> str:
        """The step, and whether the times were read as a plan that they only roughly keep."""
        if self.wander is None:
            return str(self)
        name = _PLAN_NAMES.get((self.unit, self.size), "regular")
        return f"{self} (the times wander about a {name} plan, and are read as that plan)"

    def position(self, time: FloatArray) -> FloatArray:
        by_day = self.unit == "month" and self.wander is not None
        ordinal = _fractional_months(time) if by_day else _ordinal(time, self.unit)
        return (ordinal - self.origin) / self.size

    def steps(self, time: FloatArray, group: IntArray) -> tuple[FloatArray, BoolArray]:
        """Each sorted row's step, and whether it falls between steps."""
        if not self.regular:
            return self.position(time), np.zeros(len(time), dtype=bool)
        step, deviation = self._matched(time, group)
        return step, np.abs(deviation) > _TOLERANCE[self.wander]

    def advance(self, time: FloatArray, steps: IntArray) -> FloatArray:
        """Each time, so many steps later."""
        if self.unit not in _CALENDAR:
            return time + steps * self.size
        months = steps * self.size * _CALENDAR[self.unit][2]
        if self.wander and self.size < 1:
            whole, share = np.divmod(_fractional_months(time) + months, 1)
            return np.round(_month_start(whole) + share * _month_length(whole))
        month = _ordinal(time, "month")
        later = month + np.round(months)
        into_month = time - _month_start(month)
        last_day = _month_length(later) - 1 + into_month % 1
        return _month_start(later) + (last_day if self.month_end else into_month.clip(0, last_day))

    def _matched(self, time: FloatArray, group: IntArray) -> tuple[FloatArray, FloatArray]:
        match = steps_by_calendar if self.wander == "calendar" else steps_by_gaps
        return match(self.position(time), group)


def _plan_of_months(by_month: TimeStep, time: FloatArray, group: IntArray) -> TimeStep:
    """Calendar months, unless some visits have clearly strayed into the month before or after."""
    month = _ordinal(time, "month")
    gaps = _gaps(month, group)
    usual = np.median(gaps)
    if (gaps == usual).all() or to_dates(time).dt.day.nunique() == 1:
        return by_month
    plan = _best_plan(TimeStep("day", 1.0, float(time.min())), time, group)
    step, deviation = plan._matched(time, group)
    if not plan.wander or np.array_equal(_gaps(step, group) * by_month.size, gaps):
        return by_month
    day, later = time - _month_start(month), _follows_a_visit(time, group)
    planned = planned_log_likelihood(deviation[later] * _days(plan), _gaps(step, group))
    monthly = planned_log_likelihood((day - day.mean())[later], gaps)
    return plan if usual >= 2 or planned - monthly > _LOG_ODDS else by_month


def _best_plan(strict: TimeStep, time: FloatArray, group: IntArray) -> TimeStep:
    """The plan that the visits clearly keep to; or else a step by which to name those that do not.

    It must be much likelier than irregular times, and than any plan that counts steps otherwise.
    """
    within = _follows_a_visit(time, group)[1:]
    likelihoods, step_gaps, single_steps = {}, {}, {}
    for plan in [strict, *_candidate_plans(strict, time, group)]:
        step, deviation = plan._matched(time, group)
        on_step, gaps = np.abs(deviation) <= _TOLERANCE[plan.wander], np.diff(step)[within]
        if plan.wander != "calendar":
            single_steps[plan] = np.mean((gaps == 1) & on_step[1:][within])
        if plan.wander and gaps.min() > 0 and np.mean(gaps == 1) >= _MIN_UNBROKEN:
            likelihoods[plan] = planned_log_likelihood(deviation[1:][within] * _days(plan), gaps)
            step_gaps[plan] = gaps
    if likelihoods:
        best = max(likelihoods, key=likelihoods.__getitem__)
        rivals = [x for p, x in likelihoods.items() if (step_gaps[p] != step_gaps[best]).any()]
        rivals.append(irregular_log_likelihood(np.diff(time)[within]))
        if likelihoods[best] - max(rivals) > _LOG_ODDS and _fits(best, time, group):
            return best
    if _fits(strict, time, group):
        return strict
    closest = max(single_steps, key=single_steps.__getitem__)
    step, between = closest.steps(time, group)
    if not between.any() and np.diff(step)[within].all():  # it would pass, by its wide tolerance
        return replace(strict, size=_days(closest))
    return closest


def _follows_a_visit(time: FloatArray, group: IntArray) -> BoolArray:
    return np.append(False, (np.diff(group) == 0) & (np.diff(time) > 0))


def _fits(step: TimeStep, time: FloatArray, group: IntArray) -> bool:
    return not step.steps(time, group)[1].any()


def _candidate_plans(strict: TimeStep, time: FloatArray, group: IntArray) -> Iterator[TimeStep]:
    """The customary plans near the usual gap. Failing those, whole numbers of days."""
    gaps = _gaps(time, group)
    median = np.median(gaps)
    usual = gaps[gaps < 1.6 * median].mean()  # a longer gap may hold a missed visit
    customary = [
        replace(strict, unit=unit, size=float(size))
        for unit, sizes in _PLANS.items()
        for size in sizes
        if strict.unit == "day"
    ]
    # The usual gap of a short series can be this far from the plan's.
    plans = [plan for plan in customary if 0.85 < usual / _days(plan) < 1.2]
    if usual >= 4.5:  # under that, a day is too coarse a unit to wander in
        exact = {float(np.round(gap)) for gap in (usual, median)}
        near = [_days(plan) for plan in plans]
        plans += [replace(strict, size=n) for n in exact if all(abs(n / d - 1) > 0.1 for d in near)]
    for plan in plans:
        for wander in ("gaps", "calendar"):
            plan = replace(plan, origin=0.0, wander=wander)
            # Planned dates are where the visits cluster, and the first visit is step 0.
            position = plan.position(time)
            phase = np.angle(np.exp(2j * np.pi * position).mean()) / (2 * np.pi)
            yield replace(
                plan, origin=float((np.round(position.min() - phase) + phase) * plan.size)
            )


def _days(step: TimeStep) -> float:
    return step.size * (_CALENDAR[step.unit][1] if step.unit in _CALENDAR else 1)


def _unit(time: FloatArray, group: IntArray, regular: bool) -> str:
    """Months or years if each holds at most one visit, unless visits keep to a count of days."""
    gaps = _gaps(time, group)
    if not gaps.size or np.median(gaps) < 10:  # far too frequent for months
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
            # Nearly every period has its visit, or the visits are a period apart within a tenth.
            unbroken = np.mean(periods == 1) > 0.85 and len(gaps) > 10
            if unbroken or abs(np.median(gaps / periods) / days - 1) < 0.1:
                return unit
    return "day"


def _typical_gap(gaps: FloatArray) -> float:
    """The shortest gap that is common; a stray time must not halve the step."""
    if gaps.min() == gaps.max():
        return float(gaps[0])
    shortest = np.sort(gaps)[min(max(2, len(gaps) // 10), (len(gaps) - 1) // 2)]
    # Wide enough for rounded times, and short of the gaps of one and a half steps.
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
    dates = np.round(time * 86400e3).astype("datetime64[ms]")
    return np.where(np.isnat(dates), np.nan, dates.astype(_CALENDAR[unit][0]).astype(float))


def _fractional_months(time: FloatArray) -> FloatArray:
    month = _ordinal(time, "month")
    return month + (time - _month_start(month)) / _month_length(month)


def _month_start(month: FloatArray) -> FloatArray:
    first_day = np.nan_to_num(month).astype("int64").astype("datetime64[M]").astype("datetime64[D]")
    return first_day.astype(float)


def _month_length(month: FloatArray) -> FloatArray:
    return _month_start(month + 1) - _month_start(month)
