"""A user's table as a cohort, and later tables in its terms."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray
from hiergp.data.groups import MISSING
from hiergp.data.table import RESULT_COLUMNS, Source, Table, as_names, left_out, select, with_keys
from hiergp.data.time_axis import TimeAxis
from hiergp.data.transforms import Transform
from hiergp.errors import DataError, in_words
from hiergp.trajectories.individuals import Individuals
from hiergp.trajectories.likelihood import SolverOptions
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.selection import TrajectorySelector
from hiergp.trajectories.specification import TrajectorySettings

MOST_VISITS = 10_000
MOST_ARMS = 500
_LEAST_ROWS = 4


def read(model: TrajectorySettings, source: Source, optional: tuple[str, ...] = ()) -> Table:
    """The columns that the model names."""
    limit = [model.detection_limit] if isinstance(model.detection_limit, str) else []
    return select(
        source,
        labels=dict.fromkeys([*as_names(model.group), *as_names(model.arm)]),
        time=as_names(model.time),
        numbers=[model.y, *limit],
        either=as_names(model.covariates),
        optional=optional,
    )


@dataclass(frozen=True, eq=False)
class Rows:
    """A table with each row's time and individual, and a roster that knows them all."""

    table: Table
    roster: Individuals
    time: FloatArray
    codes: IntArray

    @cached_property
    def placed(self) -> BoolArray:
        """The rows for which a prediction can be made."""
        return ~np.isnan(self.time) & np.append(self.roster.complete, False)[self.codes]


@dataclass(frozen=True, eq=False)
class Design:
    model: TrajectorySettings
    table: Table

    @cached_property
    def axis(self) -> TimeAxis:
        return TimeAxis.of(self.table, as_names(self.model.time))

    @cached_property
    def rows(self) -> Rows:
        names = map(as_names, (self.model.group, self.model.arm, self.model.covariates))
        roster, codes = Individuals.of(self.table, *names)
        return Rows(self.table, roster, self.axis.values(self.table), codes)

    @property
    def roster(self) -> Individuals:
        return self.rows.roster

    @cached_property
    def cohort(self) -> Observations:
        return self.readings(self.rows)

    @property
    def span(self) -> tuple[float, float]:
        return self.cohort.times[0], self.cohort.times[-1]

    @property
    def origin(self) -> float:
        """What times count from where they are answers: zero, or for dates the earliest."""
        return self.span[0] if self.axis.dated else 0.0

    @cached_property
    def solving(self) -> SolverOptions:
        solver, inducing = self.model.solver, self.model.inducing
        if isinstance(inducing, tuple):
            return SolverOptions(solver, times=np.unique(self.times(list(inducing))[1]))
        return SolverOptions(solver, most=cast(int | None, inducing))

    @property
    def selector(self) -> TrajectorySelector:
        return TrajectorySelector(self.model, self.solving, self.axis.dated)

    def require_fit(self) -> None:
        """Refuse a table from which no curve can be learnt, or that is past the limits."""
        y, time = repr(self.model.y), repr(self.axis.name)
        with_keys(self.keys(self.table.take(np.arange(0))), dict.fromkeys(RESULT_COLUMNS, 0.0))
        usable = self.rows.placed & ~np.isnan(self.table.numbers(self.model.y))
        if usable.sum() < _LEAST_ROWS:
            lost = [f"{row.reason} in {row.rows}" for row in self.left_out().itertuples()]
            raise DataError(
                f"Only {usable.sum()} of {len(usable)} rows of {y} can be used"
                f"{f' ({in_words(lost)})' if lost else ''}. Give at least {_LEAST_ROWS}."
            )
        if self.cohort.censored.all():
            raise DataError(f"Every reading of {y} is at or below the detection limit. Check it.")
        for name, values in ((y, self.cohort.y), (time, self.cohort.times)):
            if np.ptp(values) == 0:
                raise DataError(f"Column {name} is the same in every row. Name one that varies.")
        self._require_size()
        self.roster.require_comparable_arms(self.cohort.follow_up[0])

    def rows_of(self, source: Source, roster: Individuals, *, readings: bool = False) -> Rows:
        """A later table. Arms and covariates may be left out for individuals in `roster`."""
        model = self.model
        optional = [*as_names(model.arm), *as_names(model.covariates)]
        optional = [name for name in optional if name not in as_names(model.group)]
        if readings:
            table = read(model, source, tuple(optional))
        else:
            labels = [*roster.individuals.columns, *roster.arms.columns]
            labels += [t.columns[0] for t in roster.traits[1:] if t.levels is not None]
            numbers = [t.columns[0] for t in roster.traits[1:] if t.levels is None]
            wanted = {"labels": dict.fromkeys(labels), "numbers": numbers, "optional": optional}
            table = select(source, time=self.axis.columns, **wanted)
        roster, codes = roster.extended(table)
        roster.require_complete(codes, table)
        return Rows(table, roster, self.axis.values(table), codes)

    def readings(self, rows: Rows, transform: Transform | None = None) -> Observations:
        """The usable rows, which must suit `transform`, or else the model's."""
        table, model = rows.table, self.model
        raw, limit = table.numbers(model.y), self._limits(table)
        used = np.flatnonzero(rows.placed & ~np.isnan(raw))
        if transform and model.transform == "auto" and (least := self.cohort.y.min()) > 0:
            # A scale that was chosen without zeros would put a later one infinitely far below.
            limit = np.where((raw == 0) & (limit <= 0) & (transform.power < 1 / 3), least, limit)
        y = np.maximum(raw, limit)[used]
        if transform is None and model.transform != "auto":
            transform = Transform.named(model.transform)
        if transform is not None and transform.outside(y).any():
            transform.require_domain(table.take(used[transform.outside(y)]), model.y)
        visits = rows.roster.sites(rows.time[used], rows.codes[used])
        counts = self.roster.enrolled, len(self.roster.arms)
        return Observations(visits, y, limit[used], used, *counts, bool((y < 0).any())).sorted()

    def keys(self, table: Table) -> pd.DataFrame:
        """The group, arm and time columns that `table` has."""
        names = [*as_names(self.model.group), *as_names(self.model.arm), *self.axis.columns]
        return table.frame[[name for name in dict.fromkeys(names) if name in table]]

    def times(self, times: Any) -> tuple[pd.DataFrame, FloatArray]:
        """Times as a user gives them: their key columns, and their values."""
        table = self.axis.table(times)
        values = self.axis.values(table)
        if not len(values) or np.isnan(values).any():
            raise DataError(f"Give one or more values of {self.axis.name}, with none missing.")
        return table.frame.reset_index(drop=True), values

    def moment(self, time: Any) -> float | None:
        """One time as a user gives it, if any."""
        if time is None:
            return None
        return float(self.times([time] if isinstance(time, tuple) else time)[1].max())

    def left_out(self) -> pd.DataFrame:
        rows, roster = self.rows, self.roster
        reasons = {
            f"no {self.model.y}": np.isnan(self.table.numbers(self.model.y)),
            f"no {self.axis.name}": np.isnan(rows.time),
            f"no {' or '.join(roster.individuals.columns)}": rows.codes == MISSING,
        }
        for trait, values in zip(roster.traits, roster.values.T, strict=True):
            reasons[f"no {' or '.join(trait.columns)}"] = np.isnan(np.append(values, 0)[rows.codes])
        return left_out(self.table, reasons)

    def _limits(self, table: Table) -> FloatArray:
        limit = self.model.detection_limit
        if isinstance(limit, str):
            return np.nan_to_num(table.numbers(limit), nan=-np.inf)
        return np.full(len(table), -np.inf if limit is None else float(limit))

    def _require_size(self) -> None:
        roster, counts = self.roster, np.bincount(self.cohort.visits.individual)
        if counts.max() > MOST_VISITS:
            raise DataError(
                f"{roster.individuals.names[counts.argmax()]!r} has {counts.max():,} rows, and the "
                f"limit for one individual is {MOST_VISITS:,}. Check the group column, or average "
                "neighbouring readings."
            )
        if len(roster.arms) > MOST_ARMS:
            raise DataError(
                f"Column {roster.traits[0].name} names {len(roster.arms):,} arms, and the limit is "
                f"{MOST_ARMS}. Check the arm column, or give it as a covariate."
            )
