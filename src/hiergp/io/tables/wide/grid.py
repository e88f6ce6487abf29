"""The cells of a sheet as arrays, and its blocks of rows."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from hiergp._utils.arrays import FloatArray, IntArray
from hiergp.errors import DataError, in_words
from hiergp.io.tables.cells import CellFormat, as_arrow
from hiergp.io.tables.columns import close_matches, normalised
from hiergp.io.tables.numbers import numbers_where_possible
from hiergp.io.tables.origin import column_letter, quoted
from hiergp.io.tables.sheet import HEADER_WITHIN, Sheet
from hiergp.io.tables.wide.time_headings import Evidence, time_evidence

Cells = NDArray[np.object_]


@dataclass(frozen=True, eq=False)
class CellGrid:
    """The rows of a sheet that are not blank. The first three arrays are (rows, columns)."""

    cells: Cells
    text: Cells
    """Trimmed, and "" for an empty cell."""
    values: FloatArray
    """NaN where a cell is not a number."""
    lines: IntArray
    letters: list[str]

    @classmethod
    def of(cls, sheet: Sheet, cell_format: CellFormat) -> "CellGrid":
        cells = sheet.cells.to_numpy(dtype=object)
        flat = pd.Series(cells.ravel(), dtype=object)
        text = as_arrow(flat).fill_null("").to_numpy(zero_copy_only=False).reshape(cells.shape)
        values = numbers_where_possible(flat, cell_format).reshape(cells.shape)
        letters = [column_letter(position) for position in sheet.cells.columns]
        values[np.isinf(values)] = np.nan
        return cls(cells, text, values, np.asarray(sheet.lines), letters).take(
            (text != "").any(axis=1)
        )

    def __len__(self) -> int:
        return len(self.lines)

    def take(self, rows: Any) -> "CellGrid":
        parts = self.cells[rows], self.text[rows], self.values[rows], self.lines[rows]
        return CellGrid(*parts, self.letters)

    def has_numbers(self, row: int) -> bool:
        return not np.isnan(self.values[row]).all()

    def find(self, row: int, name: str) -> list[int]:
        """The columns in which `row` has `name`. An exact match beats one in another case."""
        exact = np.flatnonzero(self.text[row] == name).tolist()
        key = normalised(name)
        return exact or [i for i, cell in enumerate(self.text[row]) if normalised(cell) == key]


def split_into_blocks(grid: CellGrid, names: list[str]) -> list[tuple[CellGrid, int]]:
    """Each table on the sheet with the titles above it, and the position of its header row.

    The header is the first row with the most of `names`. Where it comes again, a block starts.
    """
    top = range(min(len(grid), HEADER_WITHIN))
    keys = set(map(normalised, names))
    counts = [len(keys.intersection(map(normalised, grid.text[row]))) for row in top]
    grid, repeats = _with_titles_from_corners(grid, keys)
    if repeats:
        first, again = repeats[0], np.isin(np.arange(len(grid)), repeats)
    elif any(counts):
        first = int(np.argmax(counts))
        column = next(i for i, cell in enumerate(grid.text[first]) if normalised(cell) in keys)
        again = grid.text[:, column] == grid.text[first, column]
    else:
        return [(grid, _header_without_names(grid, names))]
    headers, starts = [first], [0]
    for row in (np.flatnonzero(again[1:] & ~again[:-1]) + 1).tolist():
        start = row
        while start > headers[-1] + 1 and not grid.has_numbers(start - 1):
            start -= 1
        if start > headers[-1] + 1:
            headers.append(row)
            starts.append(start)
    return [
        (grid.take(slice(start, stop)), header - start)
        for (start, stop), header in zip(pairwise([*starts, len(grid)]), headers, strict=True)
    ]


def _with_titles_from_corners(grid: CellGrid, keys: set[str]) -> tuple[CellGrid, list[int]]:
    """Where a row of times is repeated with no name in its corner, or another each time.

    Such a corner is the block's title, and moves to a row of its own. The positions of the rows of
    times are returned; none if the sheet is not of this kind.
    """
    corner = int((grid.text != "").any(axis=0).argmax())
    rest = grid.text[:, corner + 1 :]
    first = int(((rest != "").sum(axis=1) > 2).argmax())
    rows = np.flatnonzero((rest == rest[first]).all(axis=1))
    corners = set(map(normalised, grid.text[rows, corner]))
    named = corners <= keys or keys.intersection(map(normalised, rest[first]))
    if len(rows) < 2 or named or time_evidence(rest[first].tolist(), None) < Evidence.RISING:
        return grid, []
    name = next(iter(corners & keys), "")
    titled = rows[grid.text[rows, corner] != ""] if len(corners) > 1 else rows[:0]
    order = np.sort(np.append(np.arange(len(grid)), titled))
    grid, headers = grid.take(order), np.searchsorted(order, rows, side="right") - 1
    titles = np.searchsorted(order, titled)
    grid.text[titles, corner + 1 :], grid.values[titles] = "", np.nan
    grid.text[headers, corner] = name
    return grid, headers.tolist()


def _header_without_names(grid: CellGrid, names: list[str]) -> int:
    """The row above the first that has a label and numbers. Its corner must be empty."""
    corner = int((grid.text != "").any(axis=0).argmax())
    labelled = grid.text[:, corner] != ""
    data = labelled & ~np.isnan(grid.values[:, corner + 1 :]).all(axis=1)
    first = int(data.argmax())
    headed = first > 0 and (grid.text[first - 1, corner + 1 :] != "").any()
    if headed and not labelled[first - 1]:
        return first - 1
    row = first - 1 if headed else first
    cells = [cell for cell in grid.text[row] if cell]
    guesses = [repr(guess) for name in names for guess in close_matches(name, cells)]
    advice = f"Did you mean {in_words(guesses)}? " if guesses else ""
    raise DataError(
        f"The sheet has no header row with {in_words([repr(name) for name in names], 'or')}. "
        f"{advice}Line {grid.lines[row]} has {in_words([quoted(cell) for cell in cells])}. If "
        "these are headings, use the first as a name. If they are measurements, add a row of "
        "headings above them."
    )
