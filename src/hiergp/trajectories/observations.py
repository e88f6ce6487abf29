"""The usable readings of a study as sorted arrays."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray
from hiergp.gp.hierarchical.inputs import CurveInputs, runs

_BY_ROW = ("y", "limit", "upper_limit", "rows")
_SAMPLE_ROWS = 10_000  # enough to settle every choice, at about a second for a mode
_SAMPLE_VISITS = 100  # an individual's cost is cubic in its visits


@dataclass(frozen=True, eq=False)
class Observations:
    visits: CurveInputs
    y: FloatArray
    """In the user's units. A censored row holds its limit."""
    limit: FloatArray
    """The detection limit of each row, or -inf."""
    upper_limit: FloatArray
    """Likewise, or inf."""
    rows: IntArray
    """Each reading's position in the user's table."""
    individual_count: int
    """How many codes there are; a part of a cohort keeps the codes of the whole."""
    arm_count: int
    negative: bool
    """Whether any reading was below zero."""
    arm_names: tuple[str, ...] = ()
    level_names: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Any) -> "Observations":
        arrays = {name: getattr(self, name)[rows] for name in _BY_ROW}
        return replace(self, visits=self.visits.take(rows), **arrays)

    def sorted(self) -> "Observations":
        """In an order that does not depend on the table's."""
        visits = self.visits
        return self.take(
            np.lexsort(
                (self.upper_limit, self.limit, self.y, visits.time, visits.individual, visits.arm)
            )
        )

    def joined(self, other: "Observations") -> "Observations":
        arrays: Any = {
            name: np.append(getattr(self, name), getattr(other, name)) for name in _BY_ROW
        }
        return replace(self, visits=self.visits.joined(other.visits), **arrays).sorted()

    def for_individuals_in(self, other: "Observations") -> "Observations":
        return self.take(np.isin(self.visits.individual, other.visits.individual))

    @cached_property
    def readings(self) -> FloatArray:
        """(rows, 3): the individual, time and value, by which a reading is known in any table."""
        return np.column_stack([self.visits.individual, self.visits.time, self.y])

    def among(self, readings: FloatArray) -> BoolArray:
        """Which rows are one of `readings`."""
        found = np.isin(self.y, readings[:, 2])
        known = set(map(tuple, readings[np.isin(readings[:, 2], self.y[found])].tolist()))
        found[found] = [tuple(row) in known for row in self.readings[found].tolist()]
        return found

    def without(self, readings: FloatArray | None) -> "Observations":
        return self if readings is None else self.take(~self.among(readings))

    def as_read(self, values: FloatArray) -> FloatArray:
        """`values`, which end in an axis of rows, as the instrument would read them."""
        return np.clip(values, self.limit, self.upper_limit)

    @cached_property
    def below_limit(self) -> BoolArray:
        return self.y <= self.limit

    @cached_property
    def above_limit(self) -> BoolArray:
        return self.y >= self.upper_limit

    @cached_property
    def censored(self) -> BoolArray:
        return self.below_limit | self.above_limit

    @cached_property
    def times(self) -> FloatArray:
        """The distinct times, in order."""
        return np.unique(self.visits.time)

    @cached_property
    def visit(self) -> IntArray:
        """Each row's visit, numbered through the cohort. Replicates share one."""
        moved = (np.diff(self.visits.time) != 0) | (np.diff(self.visits.individual) != 0)
        return np.concatenate([[0], np.cumsum(moved)])

    @cached_property
    def visits_around(self) -> tuple[IntArray, IntArray]:
        """How many visits of its individual come before each row, and how many after."""
        starts, counts = runs(self.visits.individual)
        first, last = (self.visit[rows].repeat(counts) for rows in (starts, starts + counts - 1))
        return self.visit - first, last - self.visit

    @cached_property
    def follow_up(self) -> tuple[IntArray, FloatArray, FloatArray]:
        """The individuals who have readings, and the first and last time of each."""
        starts, counts = runs(self.visits.individual)
        time = self.visits.time
        return self.visits.individual[starts], time[starts], time[starts + counts - 1]

    @cached_property
    def last_times(self) -> list[FloatArray]:
        """For each arm, the time of each individual's last visit, in order."""
        arms = self.visits.arm[runs(self.visits.individual)[0]]
        return [np.sort(self.follow_up[2][arms == arm]) for arm in range(self.arm_count)]

    @cached_property
    def median_last_times(self) -> FloatArray:
        """For each arm, the median time of a last visit; NaN if it has no readings."""
        return np.array([np.median(ends) if len(ends) else np.nan for ends in self.last_times])

    @cached_property
    def usual_gap(self) -> float:
        """The median time between an individual's visits."""
        gaps = np.diff(self.visits.time)[np.diff(self.visits.individual) == 0]
        return float(np.median(gaps[gaps > 0])) if gaps.any() else float(np.ptp(self.times)) / 10

    @cached_property
    def usual_follow_up(self) -> float:
        """The median time from an individual's first visit to its last, if it has several."""
        lengths = self.follow_up[2] - self.follow_up[1]
        return float(np.median(lengths[lengths > 0]) if lengths.any() else np.ptp(self.times))

    @cached_property
    def least_measurable(self) -> float:
        """Where readings reach zero or a limit, the smallest that does not; otherwise -inf."""
        unseen = self.below_limit | (self.y == 0)
        return float(self.y[~unseen].min()) if 0 < unseen.mean() < 1 else -np.inf

    @cached_property
    def shares_baseline(self) -> bool:
        """Whether all start at one value, as changes from baseline do: it is no measurement."""
        first = runs(self.visits.individual)[0]
        return len(first) > 2 and np.ptp(self.y[first]) == 0 and not self.censored[first].any()

    def pseudo_residuals(self, z: FloatArray) -> tuple[IntArray, FloatArray]:
        """The rows between two others of their individual, and their pseudo-residuals.

        A pseudo-residual is the scaled distance of `z` from the line through its neighbours. With
        a smooth curve it has the noise's sd (Gasser et al. 1986). Flat runs are left out.
        """
        individual, time = self.visits.individual, self.visits.time
        rows = 1 + np.flatnonzero((individual[:-2] == individual[2:]) & (time[:-2] < time[2:]))
        share = (time[rows] - time[rows - 1]) / (time[rows + 1] - time[rows - 1])
        off = z[rows] - z[rows - 1] - share * (z[rows + 1] - z[rows - 1])
        return rows[off != 0], (off / np.sqrt(1 + share**2 + (1 - share) ** 2))[off != 0]

    def subsample(self) -> "Observations":
        """A part that is quick to fit: the whole, unless the cohort or some series is long.

        A long series keeps its latest visits, for fine detail, and evenly spaced earlier ones.
        """
        before, after = self.visits_around
        stride = (before + after) // _SAMPLE_VISITS + 1
        kept = (after < _SAMPLE_VISITS) | (before % stride == 0)
        step = int(kept.sum()) // _SAMPLE_ROWS + 1
        starts, counts = runs(self.visits.individual)
        if step > 1:
            # A golden-ratio sequence cannot fall into step with a pattern in the IDs.
            kept &= (np.arange(len(starts)) * 0.6180339887 % 1 < 1 / step).repeat(counts)
        return self if kept.all() else self.take(kept)
