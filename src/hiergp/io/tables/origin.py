"""Where a table's values stand in the user's file, so that messages can point to them."""

from dataclasses import dataclass, field, replace

import pandas as pd

from hiergp._utils.arrays import BoolArray, IntArray
from hiergp._utils.records import Record
from hiergp.errors import in_words, plural


@dataclass(frozen=True, eq=False)
class SheetLayout(Record, tag="sheet_layout"):
    """What the reader left out of a sheet and, for a wide one, how it was read."""

    left_out: tuple[tuple[str, int, str], ...] = ()
    """Reason, count and place of the rows or columns that hold no measurements."""
    description: str = ""
    value_name: str | None = None
    """The name that was given to the cells of a wide sheet."""
    headings: tuple[str, ...] = ()
    columns: IntArray | None = None
    """For each row of the long table, the position of its heading in `headings`."""
    header_lines: dict[str, int] = field(default_factory=dict)
    """For each name that was given to a row of headings, that row's line."""

    def take(self, rows: IntArray | BoolArray) -> "SheetLayout":
        return self if self.columns is None else replace(self, columns=self.columns[rows])


@dataclass(frozen=True, eq=False)
class Locator:
    """Names rows and cells as the user can find them."""

    index: pd.Index
    lines: IntArray | None = None
    layout: SheetLayout = field(default_factory=SheetLayout)

    def __call__(self, rows: IntArray | BoolArray) -> str:
        """'row 7' of a frame, 'lines 3 and 9' of a file, "line 3 under 'm2'" of a wide sheet."""
        columns = [] if self.layout.columns is None else pd.unique(self.layout.columns[rows])
        whole_lines = len(columns) == len(self.layout.headings)
        if whole_lines or not len(columns):
            return self._rows(rows)
        headings = in_words([quoted(self.layout.headings[column]) for column in columns], most=3)
        return f"{self._rows(rows)} under {headings}"

    def cells(self, column: pd.Series, bad: BoolArray) -> str:
        """The start of a message about cells: "Column 'size' has '<5' in lines 3 and 9"."""
        place = int(bad.argmax())
        first, heading = column.iloc[place], column.name
        if heading in self.layout.header_lines:
            return f"Line {self.layout.header_lines[heading]} has the heading {quoted(first)}"
        same = bad & (column == first).to_numpy(dtype=bool, na_value=False)
        if heading == self.layout.value_name and (columns := self.layout.columns) is not None:
            heading = self.layout.headings[columns[place]]
            same &= columns == columns[place]
        others = int(bad.sum() - same.sum())
        more = f" (and {others:,} more such {plural('cell', others)})" if others else ""
        return f"Column {heading!r} has {quoted(first)} in {self._rows(same)}{more}"

    def _rows(self, rows: IntArray | BoolArray) -> str:
        if self.lines is not None:
            return describe_lines(self.lines[rows])
        chosen = self.index[rows]
        return f"{plural('row', len(chosen))} {in_words(chosen)}"


def describe_lines(lines: IntArray) -> str:
    distinct = pd.unique(lines)
    return f"{plural('line', len(distinct))} {in_words(distinct)}"


def column_letter(position: int) -> str:
    """A spreadsheet's name for the column at `position`, from 0."""
    before, last = divmod(position, 26)
    return (column_letter(before - 1) if before else "") + chr(ord("A") + last)


def quoted(cell: object) -> str:
    text = str(cell)
    return repr(text if len(text) <= 40 else f"{text[:39]}…")
