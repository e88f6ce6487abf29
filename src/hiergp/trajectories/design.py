"""A study's design: the user's table as individuals, times and observations."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias, cast

import numpy as np
import pandas as pd

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray
from hiergp._utils.records import Record
from hiergp.data.groups import MISSING
from hiergp.data.table import Source, Table, as_names, left_out, select
from hiergp.data.time_axis import Time, TimeAxis
from hiergp.data.transforms import Transform
from hiergp.errors import DataError, SettingError, in_words
from hiergp.trajectories.cleaning import copied_rows, floor_of
from hiergp.trajectories.individuals import Individuals
from hiergp.trajectories.observations import Observations
from hiergp.trajectories.solver_options import SolverOptions

if TYPE_CHECKING:
    from hiergp.trajectories.model import TrajectoryGP


Times: TypeAlias = Time | Sequence[Time] | np.ndarray | pd.Series | pd.Index | pd.DataFrame

_GRID_SIZE = 101  # times in a curve's table: smooth in a figure, and at round shares of the span
MOST_VISITS = 10_000
MOST_ARMS = 500
_LEAST_ROWS = 4  # fewer cannot tell a curve from noise


def read(model: "TrajectoryGP", source: Source, optional: tuple[str, ...] = ()) -> Table:
    """The columns that the model names."""
    limits = [x for x in (model.detection_limit, model.upper_limit) if isinstance(x, str)]
    return select(
        source,
        labels=dict.fromkeys(
            [*as_names(model.group), *as_names(model.arm), *as_names(model.within)]
        ),
        time=as_names(model.time),
        numbers=[model.y, *limits],
        either=as_names(model.covariates),
        optional=optional,
    )


@dataclass(frozen=True, eq=False)
class CodedRows:
    """A table with each row's time and individual, and the individuals that the codes refer to."""

    table: Table
    individuals: Individuals
    time: FloatArray
    codes: IntArray

    @cached_property
    def predictable(self) -> BoolArray:
        """The rows for which a prediction can be made."""
        return ~np.isnan(self.time) & np.append(self.individuals.complete, False)[self.codes]


@dataclass(frozen=True, eq=False)
class Design(Record, tag="trajectory_design"):
    """A model's columns of the training table, which also code the rows of later tables."""

    model: "TrajectoryGP"
    table: Table
    format_1: bool = False
    """Whether the fit was saved in format 1, without implied levels, copies or apparent limits."""

    @cached_property
    def axis(self) -> TimeAxis:
        return TimeAxis.of(self.table, as_names(self.model.time))

    @cached_property
    def rows(self) -> CodedRows:
        names = map(as_names, (self.model.group, self.model.arm, self.model.covariates))
        individuals, codes = Individuals.of(self.table, *names)
        individuals = individuals.with_levels(
            self.table, codes, self._implied_levels(), as_names(self.model.within)
        )
        return CodedRows(self.table, individuals, self.axis.values(self.table), codes)

    @property
    def individuals(self) -> Individuals:
        return self.rows.individuals

    @cached_property
    def observations(self) -> Observations:
        return self.readings(self.rows)

    @cached_property
    def apparent_limits(self) -> tuple[float, float]:
        """The floor and the ceiling that the readings show, where the model names none."""
        model, rows = self.model, self.rows
        if self.format_1 or model.noise is not None:
            return -np.inf, np.inf
        used = self._usable(rows) & ~self._copies(rows)
        codes, time, y = rows.codes[used], rows.time[used], self.table.numbers(model.y)[used]
        return (
            floor_of(codes, time, y) if model.detection_limit is None else -np.inf,
            -floor_of(codes, time, -y) if model.upper_limit is None else np.inf,
        )

    @property
    def span(self) -> tuple[float, float]:
        return self.observations.times[0], self.observations.times[-1]

    @property
    def origin(self) -> float:
        """What times count from where they are answers: zero, or for dates the earliest."""
        return self.span[0] if self.axis.dated else 0.0

    @cached_property
    def solver_options(self) -> SolverOptions:
        solver, inducing = self.model.solver, self.model.inducing
        if isinstance(inducing, tuple):
            times = np.unique(self.times(list(inducing))[1])
            return SolverOptions(solver, times=times, format_1=self.format_1)
        default = self.model.population is None and not self.format_1
        return SolverOptions(solver, cast(int | None, inducing), None, self.format_1, default)

    def require_fit(self) -> None:
        """Refuse a table from which no curve can be learnt, or that is past the limits."""
        y, time = repr(self.model.y), repr(self.axis.name)
        usable = self._usable(self.rows) & ~self._copies(self.rows)
        if usable.sum() < _LEAST_ROWS:
            lost = [f"{row.reason} in {row.rows}" for row in self.left_out().itertuples()]
            reasons = f" ({in_words(lost)})" if lost else ""
            raise DataError(
                f"Only {usable.sum()} of {len(usable)} rows of {y} can be used"
                f"{reasons}. Give at least {_LEAST_ROWS}."
            )
        if self.observations.censored.all():
            below = self.observations.below_limit.any()
            limit = "below the detection limit" if below else "above the upper limit"
            raise DataError(f"Every reading of {y} is at or {limit}. Check it.")
        for name, values in ((y, self.observations.y), (time, self.observations.times)):
            if np.ptp(values) == 0:
                raise DataError(f"Column {name} is the same in every row. Name one that varies.")
        self._require_size()
        self.individuals.require_comparable_arms(self.observations.follow_up[0])

    def rows_of(
        self, source: Source, individuals: Individuals, *, readings: bool = False
    ) -> CodedRows:
        """A later table. Arms and covariates may be left out for those in `individuals`."""
        model = self.model
        optional = [*as_names(model.arm), *as_names(model.covariates), *as_names(model.within)]
        optional = [name for name in optional if name not in as_names(model.group)]
        if readings:
            table = read(model, source, tuple(optional))
        else:
            labels = [*individuals.ids.columns, *individuals.arms.columns, *as_names(model.within)]
            labels += [
                variable.columns[0]
                for variable in individuals.variables[1:]
                if variable.levels is not None
            ]
            numbers = [
                variable.columns[0]
                for variable in individuals.variables[1:]
                if variable.levels is None
            ]
            wanted = {"labels": dict.fromkeys(labels), "numbers": numbers, "optional": optional}
            table = select(source, time=self.axis.columns, **wanted)
        individuals, codes = individuals.extended(table)
        individuals.require_complete(codes, table)
        return CodedRows(table, individuals, self.axis.values(table), codes)

    def readings(self, rows: CodedRows, transform: Transform | None = None) -> Observations:
        """The usable rows, which must suit `transform`, or else the model's."""
        table, model = rows.table, self.model
        raw, (limit, upper) = table.numbers(model.y), self._limits(table)
        used = np.flatnonzero(self._usable(rows) & ~self._copies(rows))
        if transform and model.transform == "auto" and (least := self.observations.y.min()) > 0:
            # A scale that was chosen without zeros would put a later one infinitely far below.
            limit = np.where((raw == 0) & (limit <= 0) & (transform.power < 1 / 3), least, limit)
        y = np.clip(raw, limit, upper)[used]
        if transform is None and model.transform != "auto":
            transform = Transform.named(model.transform)
        if transform is not None and transform.outside(y).any():
            transform.require_domain(table.take(used[transform.outside(y)]), model.y)
        visits = rows.individuals.inputs(rows.time[used], rows.codes[used])
        individuals = self.individuals
        return Observations(
            visits,
            y,
            limit[used],
            upper[used],
            used,
            individuals.fitted_count,
            len(individuals.arms),
            bool((y < 0).any()),
            tuple(individuals.arms.names),
            tuple(level.name for level in individuals.levels),
        ).sorted()

    def keys(self, table: Table) -> pd.DataFrame:
        """The group, arm and time columns that `table` has."""
        names = [*as_names(self.model.group), *as_names(self.model.arm), *self.axis.columns]
        return table.frame[[name for name in dict.fromkeys(names) if name in table]]

    def times(self, times: Times) -> tuple[pd.DataFrame, FloatArray]:
        """Times as a user gives them: their key columns, and their values."""
        table = self.axis.table(times)
        values = self.axis.values(table)
        if not len(values) or np.isnan(values).any():
            raise DataError(f"Give one or more values of {self.axis.name}, with none missing.")
        return table.frame.reset_index(drop=True), values

    def time_value(self, time: Times | None) -> float | None:
        """One time as a user gives it, if any."""
        if time is None:
            return None
        return float(self.times([time] if isinstance(time, tuple) else time)[1].max())

    def times_or_grid(
        self, times: Times | None, end: float | None = None
    ) -> tuple[pd.DataFrame, FloatArray]:
        """`times`, or by default an even grid from the first visit to `end` or to the last."""
        if times is not None:
            return self.times(times)
        first, last = self.span
        grid = self.axis.keys(np.linspace(first, last if end is None else end, _GRID_SIZE))
        return self.times(grid.drop_duplicates())

    def end_time(self, until: Time | None) -> float | None:
        """The value of an `until` argument, which must follow the first visit."""
        end = self.time_value(until)
        if end is not None and end <= self.span[0]:
            raise SettingError(f"until must be later than the study's first visit, not {until!r}.")
        return end

    def left_out(self) -> pd.DataFrame:
        rows, individuals = self.rows, self.individuals
        reasons = {
            f"no {self.model.y}": np.isnan(self.table.numbers(self.model.y)),
            f"no {self.axis.name}": np.isnan(rows.time),
            f"no {' or '.join(individuals.ids.columns)}": rows.codes == MISSING,
        }
        for variable, values in zip(individuals.variables, individuals.values.T, strict=True):
            reasons[f"no {' or '.join(variable.columns)}"] = np.isnan(
                np.append(values, 0)[rows.codes]
            )
        return left_out(self.table, reasons | {"a copy of an earlier row": self._copies(rows)})

    def _implied_levels(self) -> list[tuple[str, ...]]:
        """The leading group columns, unless the model sets the individual kernel, or no levels."""
        model, group = self.model, as_names(self.model.group)
        refused = model.within is not None and not as_names(model.within)
        if self.format_1 or refused or model.individual is not None:
            return []
        return [group[:count] for count in range(1, len(group))]

    def _usable(self, rows: CodedRows) -> BoolArray:
        return rows.predictable & ~np.isnan(rows.table.numbers(self.model.y))

    def _copies(self, rows: CodedRows) -> BoolArray:
        copies, usable = np.zeros(len(rows.table), dtype=bool), self._usable(rows)
        if not self.format_1:
            y = rows.table.numbers(self.model.y)
            copies[usable] = copied_rows(rows.codes[usable], rows.time[usable], y[usable])
        return copies

    def _limits(self, table: Table) -> tuple[FloatArray, FloatArray]:
        """Of each row, below and above. A later reading beyond a pile was measured after all."""
        y, (floor, ceiling) = table.numbers(self.model.y), self.apparent_limits
        lower = _limit(table, self.model.detection_limit, np.where(y < floor, -np.inf, floor))
        upper = _limit(table, self.model.upper_limit, np.where(y > ceiling, np.inf, ceiling))
        if (crossed := lower >= upper).any():
            raise DataError(
                f"The detection limit is not below the upper limit ({table.where(crossed)}). "
                "Check both."
            )
        return lower, upper

    def _require_size(self) -> None:
        individuals, counts = self.individuals, np.bincount(self.observations.visits.individual)
        if counts.max() > MOST_VISITS:
            raise DataError(
                f"{individuals.ids.names[counts.argmax()]!r} has {counts.max():,} rows, and the "
                f"limit for one individual is {MOST_VISITS:,}. Check the group column, or average "
                "neighbouring readings."
            )
        if len(individuals.arms) > MOST_ARMS:
            raise DataError(
                f"Column {individuals.variables[0].name} names {len(individuals.arms):,} arms, and "
                f"the limit is {MOST_ARMS}. Check the arm column, or give it as a covariate."
            )


def _limit(table: Table, setting: float | str | None, otherwise: FloatArray) -> FloatArray:
    if isinstance(setting, str):
        return np.where(np.isnan(table.numbers(setting)), otherwise, table.numbers(setting))
    return otherwise if setting is None else np.full(len(table), float(setting))
