"""Which rows and columns of one block hold the times, the labels and the measurements."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from hiergp._utils.arrays import BoolArray, IntArray
from hiergp.errors import DataError, in_words
from hiergp.io.tables.columns import ColumnRoles, normalised
from hiergp.io.tables.options import ReadOptions, matching, remedy
from hiergp.io.tables.origin import quoted
from hiergp.io.tables.time_labels import names_a_time, parse_time_label
from hiergp.io.tables.wide.grid import CellGrid, Cells
from hiergp.io.tables.wide.time_headings import Evidence, time_columns, time_evidence

_HEADER_REACH = 3  # rows of headings on either side of the names, as for arm, mouse and quantity
_SAMPLE_ROWS = 50  # enough to tell times from IDs
_OTHER_QUANTITIES = (
    "note", "notes", "comment*", "remark*", "*weight*", "dose", "dose (*", "temp", "temperature*",
    "p value", "p-value", "t test", "t-test", "ttest", "*tgi", "tgi (*", "t/c", "t/c (*",
)  # fmt: skip


@dataclass
class Layout:
    """Positions in a `CellGrid`. Measurements are where `rows` and `columns` cross."""

    grid: CellGrid
    header: int
    """The row that has the names, or failing that the headings."""
    start: int
    """The first row under all the headings."""
    named_columns: dict[str, list[int]]
    """A name has several columns where blocks stand side by side."""
    named_rows: dict[str, int]
    times: dict[int, str] | None
    """Each column's time, if times run across."""
    time_row: int
    rows: IntArray
    columns: IntArray

    @property
    def across(self) -> bool:
        return self.times is not None

    @property
    def key_columns(self) -> list[int]:
        return sorted({column for columns in self.named_columns.values() for column in columns})

    def heading(self, column: int) -> str:
        """The lowest heading over a column, or else its letter."""
        if self.start - 1 > max(self.time_row, self.header):  # a time, and a subheading
            both = " ".join(filter(None, self.grid.text[[self.time_row, self.start - 1], column]))
            return both or self.grid.text[self.header, column] or self.grid.letters[column]
        rows = [self.time_row, *range(self.start - 1, self.header - 1, -1)]
        return next(filter(None, self.grid.text[rows, column]), self.grid.letters[column])

    def spanning(self, row: int) -> Cells:
        """A row of the header, with each label repeated over the columns that it spans."""
        text = self.grid.text[row].copy()
        for columns in self.named_columns.values():
            if len(columns) == 1:  # a title, unless blocks stand side by side
                text[columns] = ""
        blank = (self.grid.text[self.header :] == "").all(axis=0)
        for block in np.split(np.arange(len(text)), np.flatnonzero(blank) + 1):
            labels = text[block][text[block] != ""]
            if len(labels) == 1:
                text[block] = labels[0]  # perhaps centred
        return fill_forward(text)


def fill_forward(text: Cells) -> Cells:
    return text[np.maximum.accumulate(np.where(text != "", np.arange(len(text)), 0))]


def find_layout(
    grid: CellGrid, header: int, roles: ColumnRoles, value_name: str | None, options: ReadOptions
) -> Layout:
    """The block's rows, and every column that could hold measurements."""
    names = [name for name in roles.names if name != value_name]
    places = _find_names(grid, header, names)
    corner = int((grid.text[header:] != "").any(axis=0).argmax())
    time_row = _time_row(grid, header, places, roles, value_name)
    across = _times_run_across(grid, header, time_row, corner, places, roles, value_name, options)
    named_columns, named_rows = {}, {}
    first_time = next((places[name][1][0] for name in roles.time if name in places), corner)
    for name, (row, positions) in places.items():
        if across:
            labels_row = name in roles.time and all(time in places for time in roles.time)
        else:
            labels_row = name not in roles.time and positions == [first_time] and bool(roles.time)
        if labels_row:
            named_rows[name] = row
        else:
            named_columns[name] = positions
    if not across and len(roles.time) == 1 and roles.time[0] not in places:
        heading = grid.text[header, corner]
        if not heading or any(places[name][0] == header for name in named_rows):
            named_columns[roles.time[0]] = [corner]
    last = max([header, *(row for row, _ in places.values())])
    start = max(last, time_row) + 1 if across else _body_start(grid, last, first_time)
    keys = [column for positions in named_columns.values() for column in positions]
    if across:
        start += _are_subheadings(grid, start, keys)
        _repeat_spanning_times(grid, time_row, start, keys)
    rows, columns = np.arange(start, len(grid)), np.arange(grid.text.shape[1])
    layout = Layout(
        grid, header, start, named_columns, named_rows, None, time_row if across else start - 1,
        rows, columns,
    )  # fmt: skip
    layout.columns = columns[~np.isin(columns, layout.key_columns)]
    if across:
        headings = np.where(np.isin(columns, layout.columns), grid.text[time_row], "")
        headings[~chosen_columns(layout, options)] = ""
        layout.times = time_columns(headings.tolist(), value_name, grid.lines[time_row])
    return layout


def _are_subheadings(grid: CellGrid, row: int, key_columns: list[int]) -> bool:
    """Whether a row under the times has only words, such as units or 'length' and 'width'."""
    if row >= len(grid) or not key_columns or grid.has_numbers(row):
        return False
    return all(grid.text[row, c] in ("", grid.text[row - 1, c]) for c in key_columns)


def _repeat_spanning_times(
    grid: CellGrid, time_row: int, start: int, key_columns: list[int]
) -> None:
    """Write each time over all of its columns.

    Those are the columns whose subheadings come again, or the columns of numbers with no heading
    if every time is followed by equally many.
    """
    headings = grid.text[time_row]
    subheadings = pd.Series(grid.text[start - 1] if start - 1 > time_row else [""] * len(headings))
    spanned = (subheadings.duplicated(keep=False) & (subheadings != "")).to_numpy()
    numeric = ~np.isnan(grid.values[start:]).all(axis=0)
    unheaded = np.asarray((grid.text[time_row:start] == "").all(axis=0) & numeric)
    filled = fill_forward(headings)
    timed = np.array([is_time(text) for text in filled])
    widths = pd.Series(unheaded[timed]).groupby(filled[timed]).sum()
    if len(widths) > 1 and widths.nunique() == 1:
        spanned = spanned | (unheaded & timed)
    spanned = spanned & ~np.isin(np.arange(len(headings)), key_columns)
    headings[spanned] = filled[spanned]


def chosen_columns(layout: Layout, options: ReadOptions) -> BoolArray:
    """Which of all the columns the user's `pick` and `drop` leave."""

    def under(patterns: tuple[str, ...]) -> BoolArray:
        found = np.zeros(layout.grid.text.shape[1], dtype=bool)
        for row in range(layout.start) if patterns else ():
            lowest = row == layout.time_row
            found |= matching(layout.grid.text[row] if lowest else layout.spanning(row), patterns)
        return found

    return (under(options.pick) if options.pick else True) & ~under(options.drop)


def measured_columns(layout: Layout) -> BoolArray:
    """Which of `layout.columns` hold measurements, and not notes, dates or row numbers."""
    if layout.times is not None:
        return np.isin(layout.columns, list(layout.times))
    grid, block = layout.grid, np.ix_(layout.rows, layout.columns)
    numeric = ~np.isnan(grid.values[block]).all(axis=0)
    empty = (grid.text[block] == "").all(axis=0)
    headed = grid.text[layout.time_row, layout.columns] != ""
    row_numbers = ~headed & (layout.columns < min(layout.key_columns, default=0))
    timed = [names_a_time(layout.heading(column)) for column in layout.columns]
    other = matching(grid.text[layout.time_row, layout.columns], _OTHER_QUANTITIES)
    if other.sum() >= len(other) / 2:  # then that is the quantity measured
        other[:] = False
    return (numeric | (empty & headed)) & ~row_numbers & ~np.array(timed, dtype=bool) & ~other


def is_time(text: str) -> bool:
    label = parse_time_label(text) if text else None
    return label is not None and label.plain


def _find_names(grid: CellGrid, header: int, names: list[str]) -> dict[str, tuple[int, list[int]]]:
    """The row and columns of each name in the header or, failing that, close to it."""
    near = range(max(header - _HEADER_REACH, 0), min(header + _HEADER_REACH + 1, len(grid)))
    places: dict[str, tuple[int, list[int]]] = {}
    for row in sorted(near, key=lambda row: abs(row - header)):
        is_title = row != header and (grid.text[row] != "").sum() == 1
        for name in names:
            if name not in places and not is_title and (columns := grid.find(row, name)):
                places[name] = row, columns
    return places


def _time_row(
    grid: CellGrid,
    header: int,
    places: dict[str, tuple[int, list[int]]],
    roles: ColumnRoles,
    value_name: str | None,
) -> int:
    """The row that would hold the times if they ran across."""
    labels = [c for name, (_, columns) in places.items() if name not in roles.time for c in columns]
    rows = [places[name][0] for name in roles.time if name in places] + [header]
    for row in range(header + 1, min(header + 3, len(grid))):
        if not labels or not set(grid.text[row, labels]) <= {"", *grid.text[header, labels]}:
            break
        rows.append(row)  # under a title such as "Days after treatment"
    rows += range(header - 1, max(header - 3, -1), -1)
    evidence = {row: time_evidence(grid.text[row].tolist(), value_name) for row in rows}
    row = next((row for row in rows if evidence[row] > Evidence.NUMBERED), header)
    days_under_dates = evidence.get(row + 1, 0) >= Evidence.RISING and not grid.has_numbers(row)
    return row + 1 if row >= header and days_under_dates else row


def _times_run_across(
    grid: CellGrid,
    header: int,
    time_row: int,
    corner: int,
    places: dict[str, tuple[int, list[int]]],
    roles: ColumnRoles,
    value_name: str | None,
    options: ReadOptions,
) -> bool:
    """The names decide, unless the cells speak against them: a corner can name either edge."""
    if options.headings:
        return options.headings == "times"
    absent = [name for name in roles.time if name not in places]
    if len(roles.time) > 1 or (absent and not roles.labels):
        return bool(absent)
    across = time_evidence(grid.text[time_row].tolist(), value_name)
    if not roles.time:
        return across == Evidence.CLEAR
    column = corner if absent else places[roles.time[0]][1][0]
    below = [text for text in grid.text[header + 1 : header + _SAMPLE_ROWS, column] if text]
    down = time_evidence(below, None)
    if absent and len({columns[0] for _, columns in places.values()} - {corner}):
        return True
    if not places:
        if across != down:
            return across > down
    else:
        named, other = (across, down) if absent else (down, across)
        if named <= Evidence.NUMBERED and other >= named + 2 + named:
            return not absent
        if other < named + 2:
            return bool(absent)
    headings = [quoted(cell) for cell in grid.text[time_row, column + 1 :] if cell]
    raise DataError(
        f"The times could be the headings in line {grid.lines[time_row]} "
        f"({in_words(headings, most=3)}) or the cells of column {grid.letters[column]} "
        f"({in_words([quoted(cell) for cell in below], most=3)}). Say what the headings are with "
        f"{remedy('headings', 'times or --headings individuals')}."
    )


def _body_start(grid: CellGrid, header: int, time_column: int) -> int:
    """Under the names there may be more headings: words, or IDs under the names of arms."""
    row = header + 1
    while row < len(grid) and not is_time(label := grid.text[row, time_column]):
        above = [cell for cell in grid.text[row - 1, time_column + 1 :] if cell]
        values = grid.values[row, time_column + 1 :]
        numbers = values[~np.isnan(values)]
        ids = len(set(above)) < len(numbers) and (numbers % 1 == 0).all()
        merged = normalised(label) == normalised(grid.text[header, time_column])
        if len(numbers) and not ids and not (label and merged):
            break
        row += 1
    return row
