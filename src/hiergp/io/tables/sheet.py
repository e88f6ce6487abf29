"""Where the table is on a sheet: its header, what surrounds it, and wide tables."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from hiergp._utils.arrays import IntArray
from hiergp.errors import DataError, in_words
from hiergp.io.tables.cells import as_arrow, to_labels, to_mask
from hiergp.io.tables.columns import ColumnRoles, locate, normalised, quoted
from hiergp.io.tables.dates import MONTH_NUMBERS

HEADER_WITHIN = 200
_MOST_NOTES = 30
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|mean|average|median|sd|sem)\W*")


class Sheet(NamedTuple):
    """The cells under the header, and each row's line in the file."""

    cells: pd.DataFrame
    lines: IntArray | None
    likely_decimal: str = "point"


def find_header(rows: Sequence[Sequence[Any]], names: Sequence[str]) -> tuple[int, int]:
    """The first row with the most of `names`, or else the first full one; and how many it has."""
    keys = set(map(normalised, names))
    texts = [[normalised(cell) for cell in row] for row in rows[:HEADER_WITHIN]]
    extents = [max((i + 1 for i, cell in enumerate(row) if cell), default=0) for row in texts]
    usual = _commonest([extent for extent in extents if extent])

    def score(place: int) -> tuple[int, bool, bool]:
        row = texts[place]
        # The corner above a column of row names is often empty.
        full = extents[place] >= usual and all(row[1:usual])
        headed = extents[place] >= usual and sum(map(bool, row)) > usual / 2
        textual = not any(re.fullmatch(r"[-+.,\d]+", cell) for cell in row)
        return len(keys.intersection(row)), full or (headed and textual), extents[place] > 0

    best = max(range(len(texts)), key=score, default=0)
    return best, score(best)[0] if texts else 0


def _commonest(widths: Sequence[int]) -> int:
    counts = Counter(widths)
    return max(counts, key=lambda width: (counts[width], width), default=0)


def trimmed_sheet(header: Sequence[Any], cells: pd.DataFrame, lines: IntArray) -> Sheet:
    """Named columns, without blank rows and without the empty columns that have no heading."""
    headings = to_labels(pd.Series(header, dtype=object)).fillna("").tolist()
    headings += [""] * (cells.shape[1] - len(headings))
    kept = [i for i, name in enumerate(headings) if name or _filled(cells.iloc[:, i]).any()]
    cells = cells.iloc[:, kept].set_axis([headings[i] for i in kept], axis=1)
    blank = np.arange(len(cells))
    for _, column in cells.items():
        blank = blank[~_filled(column if len(blank) == len(column) else column.iloc[blank])]
    if blank.size:
        cells, lines = cells.drop(index=blank).reset_index(drop=True), np.delete(lines, blank)
    end = _footnotes_start(cells, lines)
    cells, lines = cells.iloc[:end], lines[:end]
    _refuse_totals(cells, lines)
    return Sheet(cells, lines)


def wide_to_long(sheet: Sheet, roles: ColumnRoles) -> Sheet:
    """One row a cell. The two wanted names that are no columns go to the headings and cells."""
    headings = list(sheet.cells.columns)
    found = locate(headings, roles.names)
    key, value = _new_names(roles, found)
    spread = [place for place in range(len(headings)) if place not in found.values()]
    names = [str(headings[place]) for place in spread]
    _require_individuals(names)
    if key in roles.time:
        names = _without_common_word(names)
    rows = np.tile(np.arange(len(sheet.cells)), len(spread))
    cells = sheet.cells.iloc[rows, list(found.values())].reset_index(drop=True)
    cells[key] = pd.Series(names).repeat(len(sheet.cells)).reset_index(drop=True)
    if value is not None:
        cells[value] = pd.concat([sheet.cells.iloc[:, i] for i in spread], ignore_index=True)
    return sheet._replace(cells=cells, lines=None if sheet.lines is None else sheet.lines[rows])


def _new_names(roles: ColumnRoles, found: dict[str, int]) -> tuple[str, str | None]:
    """The name for the headings, and that for the cells, which a prediction may not need."""
    absent = [name for name in roles.names if name not in found]
    values = [name for name in absent if name in roles.numbers]
    keys = [name for name in absent if name not in values and name not in roles.optional]
    if len(keys) != 1 or len(values) != bool(roles.numbers):
        listed = in_words([repr(name) for name in absent])
        raise DataError(
            "A wide table needs two new names, one for its cells (--y) and one for its headings "
            "(--group or --time), and all other names must be its columns. Here "
            + (f"it has no column {listed}." if absent else "every name is a column already.")
        )
    return keys[0], next(iter(values), None)


def _require_individuals(headings: list[str]) -> None:
    if not headings or "" in headings:
        raise DataError("A wide table needs a heading over each column of measurements. Add it.")
    locate(headings, headings)  # refuses twins
    if totals := [quoted(name) for name in headings if _TOTAL.fullmatch(normalised(name))]:
        raise DataError(
            f"Column {in_words(totals)} seems to sum up the others, and would be read as one of "
            "them. Delete it, or rename it if it is one."
        )


def _without_common_word(headings: list[str]) -> list[str]:
    """'Day 0' and 'Day 7' as '0' and '7'."""
    split = [re.fullmatch(r"([^\W\d]+)[ _.]*(-?\d[\d.,]*)", heading) for heading in headings]
    parts = [match.groups() for match in split if match]
    if len(parts) == len(headings) and len({word.lower() for word, _ in parts}) == 1:
        return [number for _, number in parts]
    return headings


def _filled(column: pd.Series) -> Any:
    return to_mask(pc.not_equal(as_arrow(column), ""))


def _footnotes_start(cells: pd.DataFrame, lines: IntArray) -> int:
    """Notes are the last rows, set off by a blank one, with words in their first cell alone."""
    start = len(cells)
    for row in range(len(cells) - 1, max(len(cells) - _MOST_NOTES, 0), -1):
        first, *rest = (normalised(cell) for cell in cells.iloc[row].fillna(""))
        if not rest or any(rest) or set(re.findall(r"[^\W\d]{2,}", first)) <= MONTH_NUMBERS.keys():
            break
        if lines[row] > lines[row - 1] + 1:
            start = row
    return start


def _refuse_totals(cells: pd.DataFrame, lines: IntArray) -> None:
    for row in range(len(cells))[-3:]:
        texts = [normalised(cell) for cell in cells.iloc[row]]
        place = next(i for i, text in enumerate(texts) if text or i == len(texts) - 1)
        column = cells.iloc[:, place]
        if _TOTAL.fullmatch(texts[place]) and row > 1 and (column == column.iloc[row]).sum() == 1:
            raise DataError(
                f"Line {lines[row]} begins with {quoted(column.iloc[row])} and seems to sum up "
                "the rows above it. Delete it, so that it is not read as a measurement."
            )
