"""Gross errors, such as a slipped decimal point, which every lag model and CCM read as missing.

Populations do have outbreaks, so a value must fail in two ways. It lies further beyond the others
than even a power-law tail would put it (a test of the top spacing). And it leaves no trace:
the values beside it are ordinary, and so are the other groups at its time.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp._utils.records import Record
from hiergp.data.panel import Panel, group_slices
from hiergp.data.table import Table
from hiergp.errors import FitWarning

# Nearly every tail is lighter than a power law, so that test errs far less often than its level.
_LEVEL_IN_LOGS, _LEVEL = 0.02, 0.001
_FEWEST_VALUES = 12  # fewer have no tail to compare with
_TAIL_SHARE = 1 / 8  # of the values; a longer tail would reach into the bulk
_FEWEST_SPACINGS = 6  # fewer would leave the tail's scale unknown
_VALUES_PER_OUTLIER = 20  # anything commoner is a part of the process
# A series may open with a transient, such as an inoculum or an unfished stock, and has no earlier
# value to show it. So a first value must be off by nearly the factor of a slipped decimal point.
_FIRST_VALUE_FACTOR = 5
_MOST_NAMED = 5  # keeps the warning readable


@dataclass(frozen=True, eq=False)
class Outliers(Record, tag="outliers"):
    """The values of one column that were set aside, and their rows in the table."""

    column: str
    rows: IntArray
    values: FloatArray

    def describe(self, table: Table) -> str:
        """As in "Column 'a' has '18' in line 102", with a wide sheet's own heading."""
        cells = pd.Series("", index=range(len(table)), name=self.column, dtype=object)
        cells[self.rows] = [f"{value:.10g}" for value in self.values]
        marks = (np.arange(len(table)) == row for row in self.rows[:_MOST_NAMED])
        named = [table.where.cells(cells, mark) for mark in marks]
        if (others := len(self.rows) - len(named)) > 0:
            named.append(f"There {'is' if others == 1 else 'are'} {others:,} more in that column")
        return ". ".join(named)


def find_outliers(panel: Panel) -> tuple[Outliers, ...]:
    """The gross errors of each column that has any, within each group or among all."""
    groups = [rows for rows in group_slices(panel) if rows.stop - rows.start >= _FEWEST_VALUES]
    if sum(rows.stop - rows.start for rows in groups) < len(panel):
        groups.append(slice(0, len(panel)))  # short groups can only be judged by the others
    found = []
    for column, values in panel.columns.items():
        extreme = np.unique([rows.start + i for rows in groups for i in _extremes(values[rows])])
        if extreme.size and (wild := _isolated(panel, column, extreme)).size:
            wild = wild[np.argsort(panel.row[wild])]
            found.append(Outliers(column, panel.row[wild], values[wild]))
    return tuple(found)


def without_outliers(table: Table, outliers: Sequence[Outliers]) -> Table:
    """The table with those values missing. It warns, since the data are no longer as given."""
    frame = table.frame.copy()
    for each in outliers:
        values = table.numbers(each.column).copy()
        values[each.rows] = np.nan
        frame[each.column] = values
    warnings.warn(outlier_caution(table, outliers), FitWarning, stacklevel=2)
    return replace(table, frame=frame)


def outlier_caution(table: Table, outliers: Sequence[Outliers]) -> str:
    return (
        f"{'. '.join(each.describe(table) for each in outliers)}. A value so far from the rest, "
        "with no trace in those beside it, is most likely an error, and was read as missing. "
        "Correct it, or if it is real, give --keep-outliers (in Python, keep_outliers=True)."
    )


def _extremes(values: FloatArray) -> list[int]:
    """The positions of any few values that a wide gap parts from the rest, at either end."""
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) < _FEWEST_VALUES:
        return []
    # Amounts may have a power-law tail, which is exponential in logs.
    inner = distinct[_most_outliers(len(distinct)) :]  # low outliers must not hide high ones
    high = _count_beyond_gap(inner[::-1], in_logs=distinct[0] >= 0)
    low = _count_beyond_gap(-distinct[: len(distinct) - high], in_logs=False)
    if not high and not low:
        return []
    beyond = np.flatnonzero((values > distinct[-1 - high]) | (values < distinct[low]))
    few = len(beyond) <= _most_outliers(int(np.isfinite(values).sum()))
    return beyond.tolist() if few else []


def _count_beyond_gap(falling: FloatArray, *, in_logs: bool) -> int:
    """How many of these distinct values lie above the last gap that the tail below cannot explain.

    In an exponential tail, i times the ith spacing has one exponential distribution, so a
    spacing over the mean of k later ones has an F distribution. To count, a gap must also be wider
    than the whole range below it.
    """
    most, k = _most_outliers(len(falling)), max(int(_TAIL_SHARE * len(falling)), _FEWEST_SPACINGS)
    tail = falling[: most + k + 1]
    wide = -np.diff(tail[: most + 1]) > tail[1 : most + 1] - falling[-1]
    if not wide.any():
        return 0
    spacings = -np.diff(np.log(tail) if in_logs else tail)
    sums = np.cumsum(spacings * np.arange(1, len(spacings) + 1))
    level = _LEVEL_IN_LOGS if in_logs else _LEVEL
    wide &= spacings[:most] > (sums[k:] - sums[:-k]) * (level ** (-1 / k) - 1)
    return int(np.flatnonzero(wide)[-1]) + 1 if wide.any() else 0


def _most_outliers(count: int) -> int:
    return max(count // _VALUES_PER_OUTLIER, 2)


def _isolated(panel: Panel, column: str, extreme: IntArray) -> IntArray:
    """Those that last one step, are shared by no other group, and are followed by no crash."""
    values, group, step = panel.columns[column], panel.group[extreme], panel.step[extreme]
    adjacent = (np.diff(extreme) == 1) & (np.diff(group) == 0)
    lasting = np.append(adjacent, False) | np.append(False, adjacent)
    _, which, counts = np.unique(step, return_inverse=True, return_counts=True)
    after, crash = panel.value(column, group, step + 1), np.zeros(len(extreme), dtype=bool)
    transient = np.zeros(len(extreme), dtype=bool)
    for i, code in enumerate(group):
        first, end = np.searchsorted(panel.group, [code, code + 1])
        own = values[first:end]
        if extreme[i] == first and (later := np.abs(own[1:][~np.isnan(own[1:])])).size:
            low, high = later.min() / _FIRST_VALUE_FACTOR, later.max() * _FIRST_VALUE_FACTOR
            transient[i] = low < abs(own[0]) < high
        crash[i] = after[i] >= 0 and np.count_nonzero(own <= 2 * after[i]) == 1
    return extreme[~lasting & (counts[which] == 1) & ~crash & ~transient]
