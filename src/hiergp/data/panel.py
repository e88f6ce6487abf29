"""A table's rows placed in time: sorted by group and step, and found again by them."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray
from hiergp._utils.records import Record
from hiergp.data.groups import MISSING, Groups
from hiergp.data.table import Table
from hiergp.data.time_axis import TimeAxis
from hiergp.data.time_step import TimeStep
from hiergp.errors import DataError


@dataclass(frozen=True, eq=False)
class PanelIndex(Record, tag="panel_index"):
    """How rows are placed: the time columns, the groups and the step."""

    axis: TimeAxis
    groups: Groups
    time_step: TimeStep

    @classmethod
    def of(
        cls, table: Table, time: tuple[str, ...], group: tuple[str, ...], *, regular: bool = True
    ) -> "PanelIndex":
        axis, groups = TimeAxis.of(table, time), Groups.of(table, group)
        times, codes = axis.values(table), groups.codes(table)
        rows = _sorted_rows(times, codes)
        if len(rows) < 2:
            raise DataError(
                f"Column {axis.name!r} gives a time for {len(rows)} of {len(table)} rows. "
                "A series needs more rows than that."
            )
        return cls(
            axis, groups, TimeStep.of(times[rows], codes[rows], dated=axis.dated, regular=regular)
        )

    @property
    def columns(self) -> list[str]:
        return [*self.groups.columns, *self.axis.columns]

    def keys(self, group: IntArray, time: FloatArray) -> pd.DataFrame:
        """The user's key columns for rows that are not in their table."""
        return pd.concat([self.groups.keys(group), self.axis.keys(time)], axis=1)


@dataclass(frozen=True, eq=False)
class Panel:
    """The rows that have a time and a group, by group and step. `row` is their input order."""

    panel_index: PanelIndex
    columns: dict[str, FloatArray]
    group: IntArray
    time: FloatArray
    step: FloatArray
    row: IntArray

    @classmethod
    def of(cls, table: Table, panel_index: PanelIndex, columns: tuple[str, ...]) -> "Panel":
        """Place `table`. Groups that the index lacks join it; absent columns are all missing."""
        groups, codes = panel_index.groups.extended(table)
        times = panel_index.axis.values(table)
        rows = _sorted_rows(times, codes)
        values = {
            column: table.numbers(column)[rows] if column in table else np.full(len(rows), np.nan)
            for column in columns
        }
        step, between = panel_index.time_step.steps(times[rows], codes[rows])
        panel = cls(
            replace(panel_index, groups=groups), values, codes[rows], times[rows], step, rows
        )
        _require_on_step(table, panel_index, rows[between])
        _require_distinct(table, panel)
        return panel

    def __len__(self) -> int:
        return len(self.row)

    def take(self, chosen: Any) -> "Panel":
        columns = {name: values[chosen] for name, values in self.columns.items()}
        parts = (part[chosen] for part in (self.group, self.time, self.step, self.row))
        return Panel(self.panel_index, columns, *parts)

    def joined(self, table: Table) -> "Panel":
        """These rows and those of `table`, whose values win. `row` is -1 where `table` has none."""
        new = Panel.of(table, self.panel_index, tuple(self.columns))
        group, time = np.append(self.group, new.group), np.append(self.time, new.time)
        order = np.lexsort((time, group))
        step, between = self.panel_index.time_step.steps(time[order], group[order])
        if between.any():
            off_step = order[between | np.roll(between, -1)] - len(self)
            _require_on_step(table, self.panel_index, new.row[off_step[off_step >= 0]])
        first = (np.diff(step, prepend=np.nan) != 0) | (np.diff(group[order], prepend=-1) != 0)
        place = np.empty(len(order), dtype=np.intp)
        place[order] = np.cumsum(first) - 1
        old_place, new_place = place[: len(self)], place[len(self) :]
        columns = {name: np.full(first.sum(), np.nan) for name in self.columns}
        for name, merged in columns.items():
            given = ~np.isnan(new.columns[name])
            merged[old_place] = self.columns[name]
            merged[new_place[given]] = new.columns[name][given]
        row = np.full(first.sum(), -1)
        row[new_place] = new.row
        return Panel(
            new.panel_index, columns, group[order][first], time[order][first], step[first], row
        )

    def rank(self, group: IntArray, step: FloatArray) -> IntArray:
        """How many rows come before each (group, step)."""
        if group is self.group and step is self.step:
            return np.arange(len(self))
        return np.searchsorted(self._keys, sort_keys(group, step))

    def find(self, group: IntArray, step: FloatArray, guess: IntArray | None = None) -> IntArray:
        """The position of each (group, step), or -1. A right `guess` saves the search."""
        place = (self.rank(group, step) if guess is None else guess).clip(0, len(self) - 1)
        wrong = (self.group.take(place) != group) | (self.step.take(place) != step)
        found = np.where(wrong, -1, place)
        if guess is not None and (wrong := wrong & (step >= self.step.min(initial=0))).any():
            found[wrong] = self.find(group[wrong], step[wrong])
        return found

    def value(self, column: str, group: IntArray, step: FloatArray) -> FloatArray:
        """A column at each (group, step), NaN at a gap."""
        return np.append(self.columns[column], np.nan)[self.find(group, step)]

    def last(self, among: BoolArray) -> IntArray:
        """The position of each group's last row `among` those marked, for groups that have one."""
        marked = np.flatnonzero(among)
        return marked[np.diff(self.group[marked], append=-1) != 0]

    @cached_property
    def _keys(self) -> Any:
        return sort_keys(self.group, self.step)


def group_slices(panel: Panel) -> list[slice]:
    """The rows of each group that has any."""
    edges = [0, *np.flatnonzero(np.diff(panel.group)) + 1, len(panel)]
    return [slice(start, stop) for start, stop in pairwise(edges)]


def sort_keys(group: IntArray, step: FloatArray) -> Any:
    """Numbers that sort by group and then step, as complex ones do by real and imaginary part."""
    keys = np.empty(np.broadcast(group, step).shape, dtype=complex)
    keys.real, keys.imag = group, step
    return keys


def _sorted_rows(times: FloatArray, codes: IntArray) -> IntArray:
    rows = np.flatnonzero(~np.isnan(times) & (codes != MISSING))
    return rows[np.argsort(sort_keys(codes[rows], times[rows]), kind="stable")]


def _require_on_step(table: Table, panel_index: PanelIndex, off_step: IntArray) -> None:
    if not off_step.size:
        return
    name, rows = panel_index.axis.name, table.where(np.sort(off_step))
    if len(off_step) > max(len(table) / 3, 5):
        raise DataError(
            f"The times in {name!r} keep to no regular step: the closest is "
            f"{panel_index.time_step}, which does not fit {rows}. For uneven visits, GP-EDM has "
            "--variable-step (variable_step=True). Or number the visits, and use that as the time."
        )
    raise DataError(
        f"The times in {name!r} mostly advance by {panel_index.time_step}, but not in {rows}. "
        "Move those times onto the step or remove them; for uneven visits, GP-EDM has "
        "--variable-step (variable_step=True)."
    )


def _require_distinct(table: Table, panel: Panel) -> None:
    again = np.flatnonzero((np.diff(panel.step) == 0) & (np.diff(panel.group) == 0))
    if again.size:
        rows = np.unique(panel.row[np.append(again, again + 1)])
        scope = " within a group" if panel.panel_index.groups.columns else ""
        if (panel.time[again] != panel.time[again + 1]).all():
            raise DataError(
                f"The times in {panel.panel_index.axis.name!r} mostly advance by "
                f"{panel.panel_index.time_step}, but {table.where(rows)} share a step{scope}. Keep "
                "one row for each step; for uneven visits, GP-EDM has --variable-step "
                "(variable_step=True)."
            )
        raise DataError(
            f"A time in {panel.panel_index.axis.name!r} is repeated{scope} "
            f"({table.where(rows)}). Lags need one row for each time: average the repeats, "
            "add the month or day to the time, or name the column that tells the series apart as "
            "the group."
        )
