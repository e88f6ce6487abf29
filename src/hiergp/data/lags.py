"""Lagged states. Lags follow the time column and stay inside a group."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal, Self

import numpy as np

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray
from hiergp._utils.records import Record
from hiergp.data.panel import Panel
from hiergp.errors import DataError, SettingError, in_words

INTERVAL = "Tdiff"


@dataclass(frozen=True)
class Lag(Record, tag="lag"):
    """One predictor of a lag model, of one `kind`.

    'step': `column`, `lag` steps before the target. 'trait': the group's one value of `column`.
    With variable steps, 'visit': `column`, `lag` complete visits before the target; and
    'interval': the time from that visit to the next. 'context' is like 'step', but only helps to
    tell states apart: a state that lacks it holds infinity there, and is still complete.
    """

    column: str
    lag: int
    kind: Literal["step", "trait", "visit", "interval", "context"] = "step"

    @property
    def name(self) -> str:
        return self.column if self.kind == "trait" else f"{self.column}_{self.lag}"

    @property
    def dynamic(self) -> bool:
        """Whether it is a measured state, with an entry in the Jacobian."""
        return self.kind in ("step", "visit")

    @property
    def stepped(self) -> bool:
        """Whether it is a column's value a fixed number of steps back."""
        return self.kind in ("step", "context")


@dataclass(frozen=True, eq=False)
class States(Record, tag="states"):
    """n states: `values` is (n, lags) in the user's units; `step` is that of the target."""

    values: FloatArray
    group: IntArray
    step: FloatArray

    def __len__(self) -> int:
        return len(self.step)

    @property
    def complete(self) -> BoolArray:
        complete = np.ones(len(self), dtype=bool)
        complete[np.flatnonzero(np.isnan(self.values)) // max(self.values.shape[1], 1)] = False
        return complete

    def take(self, rows: Any) -> Self:
        rows = np.arange(len(self))[rows]  # ndarray.take is much quicker than a mask on rows
        arrays = {f.name: getattr(self, f.name).take(rows, axis=0) for f in fields(self)}
        return replace(self, **arrays)

    def joined(self, other: Self) -> Self:
        pairs = {f.name: [getattr(self, f.name), getattr(other, f.name)] for f in fields(self)}
        return replace(self, **{name: np.concatenate(pair) for name, pair in pairs.items()})

    def with_response(self, y: FloatArray) -> "TrainingSet":
        return TrainingSet(self.values, self.group, self.step, y)


@dataclass(frozen=True, eq=False)
class TrainingSet(States, tag="training_set"):
    """States with the response that followed each."""

    y: FloatArray

    @property
    def complete(self) -> BoolArray:
        return super().complete & ~np.isnan(self.y)


def states_at(panel: Panel, lags: Sequence[Lag], group: IntArray, step: FloatArray) -> States:
    """The states that lead to each (group, step), with NaN where a lag is missing."""
    values = np.empty((len(step), len(lags)))
    here = panel.rank(group, step)
    places = {k: panel.find(group, step - k, here - k) for k in {x.lag for x in lags if x.stepped}}
    if visiting := [lag for lag in lags if lag.kind in ("visit", "interval")]:
        visits = complete_visits(panel, lags)
        back = np.arange(1, max(lag.lag for lag in visiting) + 1)
        earlier = visits.rank(group, step)[:, None] - back
        values[:, [lag in visiting for lag in lags]] = visit_values(
            visits, visiting, group, step, earlier
        )
    for position, lag in enumerate(lags):
        if lag.stepped:
            found = np.append(panel.columns[lag.column], np.nan)[places[lag.lag]]
            values[:, position] = found if lag.dynamic else np.where(np.isnan(found), np.inf, found)
        elif lag.kind == "trait":
            values[:, position] = traits(panel, lag.column)[group]
    return States(values, group, step)


def training_set(
    panel: Panel, target: str, lags: Sequence[Lag], *, gaps: bool = False
) -> TrainingSet:
    """One example for each row of the panel, complete or not.

    With `gaps`, also one for each absent time that a lag reaches, so that statistics of the lag
    columns are the same whether a missing row was left blank or left out.
    """
    group, step = panel.group, panel.step
    if gaps and panel.panel_index.time_step.regular:
        reach = max((lag.lag for lag in lags if lag.kind == "step"), default=0)
        absent = np.where(np.diff(group, append=-1) == 0, np.diff(step, append=0) - 1, 0)
        copies = 1 + np.minimum(absent, reach).astype(int)
        onward = np.arange(copies.sum()) - np.repeat(np.cumsum(copies) - copies, copies)
        group, step = np.repeat(group, copies), np.repeat(step, copies) + onward
    values = states_at(panel, lags, group, step).values
    return TrainingSet(values, group, step, panel.value(target, group, step))


def require_rows(panel: Panel, complete: int, target: str, lags: Sequence[Lag], least: int) -> None:
    if complete < least:
        raise DataError(
            f"Only {complete} of {len(panel)} rows have {target!r} and all of "
            f"{in_words([lag.name for lag in lags])} "
            f"(time step {panel.panel_index.time_step}); at least "
            f"{least} are needed. Use a longer series, fewer or shorter lags, or fill the gaps."
        )


def require_usable(
    panel: Panel, complete: TrainingSet, target: str, lags: Sequence[Lag], least: int
) -> None:
    """Refuse too few complete examples, and a response or predictor that never changes."""
    require_rows(panel, len(complete), target, lags, least)
    pairs = zip(lags, complete.values.T, strict=True)
    measured = [(lag.column, x) for lag, x in pairs if lag.kind not in ("interval", "context")]
    for column, values in [(target, complete.y), *measured]:
        if values[0] == values[-1] and np.ptp(values) == 0:
            raise DataError(
                f"Column {column!r} is constant: it is {values[0]:g} in all {len(values)} usable "
                "rows, so nothing can be learnt from it. Leave it out of the model."
            )


def latest_own_lag(lags: Sequence[Lag], target: str) -> int | None:
    """The position of the response's latest lag."""
    own = [lag for lag in lags if lag.column == target and lag.dynamic]
    return lags.index(min(own, key=lambda lag: lag.lag)) if own else None


def by_visit(lags: Sequence[Lag]) -> tuple[Lag, ...]:
    """The lags counted in visits rather than steps, then the intervals between the visits."""
    back = sorted({lag.lag for lag in lags} - {0})
    if not back or back != list(range(1, len(back) + 1)):
        raise SettingError(
            "With variable steps the lags must be 1, 2, ...: leave out tau and horizon."
        )
    visits = [replace(lag, kind="visit") if lag.lag else lag for lag in lags]
    return (*visits, *(Lag(INTERVAL, lag, "interval") for lag in back))


def complete_visits(panel: Panel, lags: Sequence[Lag]) -> Panel:
    """The rows at which every column that is lagged by visits was measured."""
    columns = {lag.column for lag in lags if lag.kind == "visit"}
    return panel.take(~np.isnan(sum(panel.columns[column] for column in columns)))


def visit_values(
    visits: Panel, lags: Sequence[Lag], group: IntArray, step: FloatArray, earlier: IntArray
) -> FloatArray:
    """Lags by visit, given the places in `visits` of each target's last, second last, ... visit."""
    earlier = np.maximum(earlier, -1)
    earlier = np.where(np.append(visits.group, -1)[earlier] == group[:, None], earlier, -1)
    steps = np.column_stack([step, np.append(visits.step, np.nan)[earlier]])
    values = np.column_stack(
        [
            (steps[:, lag.lag - 1] - steps[:, lag.lag]) * visits.panel_index.time_step.size
            if lag.kind == "interval"
            else np.append(visits.columns[lag.column], np.nan)[earlier[:, lag.lag - 1]]
            for lag in lags
        ]
    )
    values[earlier[:, -1] < 0] = np.nan
    return values


def traits(panel: Panel, column: str) -> FloatArray:
    """Each group's value of a column that describes groups."""
    values, groups = panel.columns[column], panel.panel_index.groups
    known = ~np.isnan(values)
    by_group = np.full(len(groups), np.nan)
    by_group[panel.group[known]] = values[known]
    if (differs := known & (values != by_group[panel.group])).any():
        names = [groups.names[code] for code in np.unique(panel.group[differs])]
        raise DataError(
            f"Column {column!r} describes groups but changes within {in_words(names)}. Give each "
            "group one value, or use the column as a predictor in x."
        )
    return by_group
