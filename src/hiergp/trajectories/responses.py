"""Each individual's best response, and its category by mRECIST or by the sizes of RECIST 1.1.

mRECIST is that of Gao et al. (2015), Nature Medicine 21:1318, for volumes. RECIST 1.1 is that of
Eisenhauer et al. (2009), European Journal of Cancer 45:228, for sums of diameters.
"""

import re
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray
from hiergp.data.time_axis import Time
from hiergp.errors import require_between, require_choice
from hiergp.gp.hierarchical.inputs import CurveInputs, in_batches, padded, runs
from hiergp.predictive import summarise_draws
from hiergp.trajectories.design import Design
from hiergp.trajectories.posterior_curves import PosteriorCurves
from hiergp.trajectories.proportions import DRAWS, share_columns
from hiergp.trajectories.query import Columns, Query, joined, visit_means
from hiergp.trajectories.thresholds import require_one_sign

Criteria: TypeAlias = Literal["mrecist", "recist"]

CATEGORIES: dict[Criteria, tuple[str, ...]] = {
    "mrecist": ("mCR", "mPR", "mSD", "mPD", "NE"),
    "recist": ("CR", "PR", "SD", "PD", "NE"),
}
LIMITS: dict[Criteria, tuple[float, ...]] = {"mrecist": (-0.95, -0.5, 0.35), "recist": (-0.3, 0.2)}
"""The changes that part the categories."""
_COMPLETE, _PARTIAL, _STABLE, _PROGRESSIVE, _NOT_EVALUABLE = range(5)
_AVERAGE_LIMITS = (-0.4, -0.2, 0.3)
"""mRECIST's further limits, on the best average of all changes so far."""
_MRECIST_DAYS = 10  # the criteria count responses from this day on
_DAYS = {r"hour|\bhrs?\b": 1 / 24, r"week|\bwks?\b": 7, "month": 30.44, r"year|\byrs?\b": 365.25}
_ROUNDING = 1e-9  # so that 10 to 7 is a fall of 30%


@dataclass(frozen=True)
class ResponseRules:
    criteria: Criteria
    after: float
    """The time from baseline before which no visit counts as a response."""
    min_increase: float
    """The least rise, in the units of the readings, that RECIST calls progression."""
    measurable: float
    """A size below this has disappeared."""

    def assess(
        self, sizes: FloatArray, elapsed: FloatArray, real: BoolArray
    ) -> tuple[FloatArray, IntArray]:
        """The best change from baseline and the category, from (..., individuals, visits) sizes.

        The first visit is the baseline, and those that are not `real` are padding.
        """
        baseline, later = sizes[..., :1], real & (elapsed > 0)
        with np.errstate(divide="ignore", invalid="ignore"):
            change = np.where(baseline > 0, sizes / baseline - 1, np.nan)
        counted = later & (elapsed >= self.after)
        if self.criteria == "mrecist":
            # Who left early is judged by the last visit, which can only show progression.
            last = later & (elapsed == elapsed.max(axis=-1, keepdims=True))
            used = np.where(counted.any(axis=-1, keepdims=True), counted, last)
            average = change.cumsum(axis=-1) / np.arange(1, change.shape[-1] + 1)
            best, best_average = _lowest(change, used), _lowest(average, used)
            limits = zip(LIMITS["mrecist"], _AVERAGE_LIMITS, strict=True)
            reached = [(best < limit) & (best_average < other) for limit, other in limits]
            category = np.select(reached, [_COMPLETE, _PARTIAL, _STABLE], _PROGRESSIVE)
            evaluable = counted.any(axis=-1) | (category == _PROGRESSIVE)
        else:
            fall, rise = LIMITS["recist"]
            nadir = np.minimum.accumulate(sizes, axis=-1)
            progressed = later & (sizes >= (1 + rise - _ROUNDING) * nadir) & (sizes > nadir)
            progressed &= (sizes >= self.measurable) & (sizes - nadir >= self.min_increase)
            before = counted & (progressed.cumsum(axis=-1) == 0)
            best = _lowest(change, later & (progressed.cumsum(axis=-1) == progressed))
            reached = [
                _lowest(sizes, before) < self.measurable,
                _lowest(change, before) <= fall + _ROUNDING,
                before.any(axis=-1),
            ]
            category = np.select(reached, [_COMPLETE, _PARTIAL, _STABLE], _PROGRESSIVE)
            evaluable = before.any(axis=-1) | progressed.any(axis=-1)
        return best, np.where(evaluable & ~np.isnan(best), category, _NOT_EVALUABLE)


def default_after(criteria: Criteria, time_name: str) -> float:
    """mRECIST's ten days, in the unit that the name of the time column gives, or else in days."""
    if criteria == "recist":
        return 0.0
    name = time_name.lower().replace("_", " ")
    return _MRECIST_DAYS / next((days for unit, days in _DAYS.items() if re.search(unit, name)), 1)


@dataclass(frozen=True, eq=False)
class Responses:
    """Row 0 is by the readings; the others are by draws of the curves at the same visits."""

    query: Query
    rules: ResponseRules
    best: FloatArray
    category: IntArray

    @classmethod
    def of(
        cls,
        design: Design,
        curves: PosteriorCurves,
        criteria: Criteria,
        start: Time | None,
        after: float | None,
        min_increase: float,
        seed: int,
    ) -> "Responses":
        """From the arguments of `TrajectoryFit.responses`."""
        require_choice("criteria", criteria, list(CATEGORIES))
        require_one_sign(curves.resolved, "A response", "Fit the sizes, not their changes.")
        after = default_after(criteria, design.axis.name) if after is None else after
        for name, value in (("after", after), ("min_increase", min_increase)):
            if value != 0:
                require_between(name, value)
        rules = ResponseRules(criteria, after, min_increase, design.observations.least_measurable)
        query = Query.of_measured(design, curves)
        values, visits = visit_means(query.observations)
        starts, counts = from_baseline(visits, design.time_value(start))
        places = pd.Index(visits.individual[starts]).get_indexer(query.codes.individual)
        starts, counts = starts[places], counts[places]
        curves, rng = query.curves.thinned(12), np.random.default_rng(seed)
        best = np.empty((1 + DRAWS, len(places)))
        category = np.empty(best.shape, dtype=np.intp)
        for batch in in_batches(counts, lambda count: count * (DRAWS + 12 * count)):
            rows, real = padded(starts[batch], counts[batch])
            times = visits.time[rows]
            paths = curves.paths(query.take(batch).at(times), DRAWS, rng)[:DRAWS]
            sizes = np.concatenate([values[rows][None], paths])
            best[:, batch], category[:, batch] = rules.assess(sizes, times - times[:, :1], real)
        return cls(query, rules, best, category)

    def by_individual(self, level: float) -> Columns:
        names, observed = np.array(CATEGORIES[self.rules.criteria]), self.category[0]
        return summarise_draws(self.best[1:], level) | {
            "observed": self.best[0],
            "category": names[observed],
            "probability": (self.category[1:] == observed).mean(axis=0),
        }

    def by_arm(self, level: float) -> Columns:
        """For each arm and category."""
        parts = []
        for arm in range(self.query.curves.observations.arm_count):
            own = self.category[:, self.query.codes.arm == arm]
            counts, size = (own[..., None] == np.arange(5)).sum(axis=1), own.shape[1]
            observed = {"observed": counts[0] / size, "count": counts[0]}
            parts.append(share_columns(counts[1:], size, level) | observed)
        return joined(parts)


def from_baseline(visits: CurveInputs, start: float | None) -> tuple[IntArray, IntArray]:
    """Each individual's last visit up to `start`, or else its first; and how many from there."""
    starts, counts = runs(visits.individual)
    if start is None:
        return starts, counts
    skipped = np.maximum(np.add.reduceat(1 * (visits.time <= start), starts) - 1, 0)
    return starts + skipped, counts - skipped


def _lowest(values: FloatArray, used: BoolArray) -> FloatArray:
    """NaN where no visit is used."""
    return np.fmin.reduce(np.where(used, values, np.nan), axis=-1)
