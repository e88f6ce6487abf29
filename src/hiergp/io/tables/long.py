"""The rows of a long table that hold no measurements: dropped ones, and summaries."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from hiergp._utils.arrays import BoolArray, FloatArray
from hiergp.errors import DataError
from hiergp.io.tables.cells import CellFormat, as_arrow
from hiergp.io.tables.columns import ColumnRoles, locate
from hiergp.io.tables.numbers import numbers_where_possible
from hiergp.io.tables.options import matching, remedy, require_matches
from hiergp.io.tables.origin import quoted
from hiergp.io.tables.sheet import Sheet
from hiergp.io.tables.summaries import find_summaries, is_summary, is_summary_name

_MAX_ROWS = 20_000  # longer tables come from programs, which add no summaries
_LAST_ROWS = 3  # as for a mean, an sd and a count


def without_dropped_rows(sheet: Sheet, patterns: Sequence[str]) -> Sheet:
    """Without the rows that have a matching label in any column."""
    if not patterns:
        return sheet
    dropped, labels = np.zeros(len(sheet.cells), dtype=bool), []
    for _, column in sheet.cells.items():
        text = as_arrow(column).fill_null("").to_pandas()
        distinct = text.unique()
        dropped |= text.isin(distinct[matching(distinct, patterns)]).to_numpy()
        labels += list(distinct)
    require_matches("drop", patterns, labels)
    return sheet.without(dropped, "dropped")


def without_summary_rows(sheet: Sheet, roles: ColumnRoles, cell_format: CellFormat) -> Sheet:
    """Without series that sum up other series, and last rows that sum up the table."""
    if 2 < len(sheet.cells) <= _MAX_ROWS:
        sheet = sheet.without(_summary_series(sheet, roles, cell_format), "summaries of other rows")
        sheet = sheet.without(_closing_summaries(sheet, cell_format), "summaries of the table")
    cells = sheet.cells
    for row in range(2, len(cells))[-_LAST_ROWS:]:
        place, label = next(((i, c) for i, c in enumerate(cells.iloc[row]) if c), (0, ""))
        unique = is_summary_name(label) and (cells.iloc[:, place] == label).sum() == 1
        if unique and not matching([label], cell_format.real).any():
            raise summary_error(f"{sheet.where(np.array([row])).capitalize()} begins with", label)
    return sheet


def summary_error(start: str, label: object) -> DataError:
    return DataError(
        f"{start} {quoted(label)} and seems to sum up the others. Leave it out with "
        f"{remedy('drop', quoted(label))}, or if it is a measurement, add --real {quoted(label)}."
    )


def _summary_series(sheet: Sheet, roles: ColumnRoles, cell_format: CellFormat) -> BoolArray:
    found = locate(list(sheet.cells.columns), roles.names)
    labels, time, numbers = (
        sheet.cells.iloc[:, [found[name] for name in names if name in found]]
        for names in (roles.labels, roles.time, roles.numbers[:1])
    )
    if not (labels.empty or time.empty or numbers.empty):
        series, times = (
            pd.MultiIndex.from_frame(keys.astype(str), names=range(keys.shape[1])).factorize()[0]
            for keys in (labels, time)
        )
        shape = series.max() + 1, times.max() + 1
        if shape[0] * shape[1] <= 5 * len(series):  # the series share their times
            values = np.full(shape, np.nan)
            values[series, times] = numbers_where_possible(numbers.iloc[:, 0], cell_format)
            return _unless_real(find_summaries(values)[series], labels, cell_format)
    return np.zeros(len(sheet.cells), dtype=bool)


def _closing_summaries(sheet: Sheet, cell_format: CellFormat) -> BoolArray:
    cells = sheet.cells.iloc[:, :20]
    values: FloatArray = np.column_stack(
        [numbers_where_possible(column, cell_format) for _, column in cells.items()]
    )
    values = values[:, np.isnan(values).mean(axis=0) < 0.5]
    found = np.zeros(len(cells), dtype=bool)
    for row in range(3, len(cells))[-_LAST_ROWS:]:
        found[row] = is_summary(values[row], values[:row][~found[:row]])
    return _unless_real(found, cells, cell_format)


def _unless_real(rows: BoolArray, labels: pd.DataFrame, cell_format: CellFormat) -> BoolArray:
    for row in np.flatnonzero(rows):
        rows[row] = not matching(labels.iloc[row], cell_format.real).any()
    return rows
