"""Where the table is on a sheet: its header, and the titles, units and notes around it."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from hiergp._utils.arrays import BoolArray, IntArray
from hiergp.errors import SettingError
from hiergp.io.tables.cells import CellFormat, as_arrow, matches, non_missing, to_labels, to_mask
from hiergp.io.tables.columns import normalised
from hiergp.io.tables.dates import MONTH_NUMBERS
from hiergp.io.tables.numbers import numeric_cells
from hiergp.io.tables.origin import Locator, SheetLayout

HEADER_WITHIN = 200  # lines: instruments write long preambles
_MAX_NOTES = 30  # lines under a table; more are taken for data
_MAX_UNIT_ROWS = 3  # as for a unit, a method and a code
_DATE_LIKE = r".*(?:\d[-/.:]\d|\d{4}|\d[- ]?[A-Za-z]{3,9}[- ]?\d|[A-Za-z]{3}[- ]\d\d).*"


class Sheet(NamedTuple):
    """Cells, and each row's line in the file. Until a header is found, columns count from 0."""

    cells: pd.DataFrame
    lines: IntArray | None
    likely_decimal: str = "point"
    layout: SheetLayout = SheetLayout()

    @property
    def where(self) -> Locator:
        return Locator(self.cells.index, self.lines, self.layout)

    def without(self, rows: BoolArray, reason: str | None = None) -> "Sheet":
        """The other rows. Those that go are counted under `reason`, if there is one."""
        if not rows.any():
            return self
        layout = self.layout.take(~rows)
        if reason:
            entry = (reason, int(rows.sum()), self.where(rows))
            layout = replace(layout, left_out=(*layout.left_out, entry))
        if self.lines is None:
            return self._replace(cells=self.cells[~rows], layout=layout)
        cells = self.cells[~rows].reset_index(drop=True)
        return Sheet(cells, self.lines[~rows], self.likely_decimal, layout)


def crop(sheet: Sheet, cells: str) -> Sheet:
    """The part of a whole sheet that a range such as B3:K20, 3:20 or B:K covers."""
    match = re.fullmatch(r"([A-Z]{0,3})(\d*):([A-Z]{0,3})(\d*)", cells.upper().replace("$", ""))
    if not match or sheet.lines is None:
        raise SettingError(f"cells must be a range of a sheet, such as 'B3:K20', not {cells!r}.")
    left, right = (
        sum((ord(letter) - 64) * 26**power for power, letter in enumerate(reversed(letters)))
        for letters in (match[1], match[3])
    )
    outside = (sheet.lines < int(match[2] or 0)) | (sheet.lines > float(match[4] or "inf"))
    inside = sheet.cells.iloc[:, max(left - 1, 0) : right or None]
    return sheet._replace(cells=inside).without(outside)


def under_header(sheet: Sheet, names: Sequence[str]) -> Sheet:
    """The table in a whole sheet."""
    top = sheet.cells.iloc[:HEADER_WITHIN].to_numpy().tolist()
    start, _ = find_header(top, names)
    body = sheet.without(np.arange(len(sheet.cells)) <= start)
    return with_header(top[start] if top else [], body)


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


def with_header(header: Sequence[Any], sheet: Sheet) -> Sheet:
    """Named columns and rows of data: no empty ones, units, repeated headers or notes."""
    cells = sheet.cells
    headings = to_labels(pd.Series(header, dtype=object)).fillna("").tolist()
    headings += [""] * (cells.shape[1] - len(headings))
    kept = [i for i, name in enumerate(headings) if name or _filled(cells.iloc[:, i]).any()]
    headings = [headings[i] for i in kept]
    sheet = sheet._replace(cells=cells.iloc[:, kept].set_axis(headings, axis=1))
    sheet = sheet.without(_rows_equal_to(sheet.cells, [""] * len(headings)))
    if len(headings) > 1:
        sheet = sheet.without(_rows_equal_to(sheet.cells, headings), "the header again")
    rows = np.arange(len(sheet.cells))
    sheet = sheet.without(rows >= _notes_start(sheet), "notes under the table")
    return sheet.without(rows[: len(sheet.cells)] < _unit_rows(sheet.cells), "units")


def _filled(column: pd.Series) -> BoolArray:
    return to_mask(pc.not_equal(as_arrow(column), ""))


def _rows_equal_to(cells: pd.DataFrame, texts: Sequence[str]) -> BoolArray:
    equal = np.ones(len(cells), dtype=bool)
    for (_, column), text in zip(cells.items(), texts, strict=True):
        if equal.any():
            equal[equal] = to_mask(pc.equal(as_arrow(column[equal]).fill_null(""), text))
    return equal


def _notes_start(sheet: Sheet) -> int:
    """Notes are the last rows, with text in their first cell alone.

    A short one could be an ID whose row is empty, so it must be set off by a blank row.
    """
    cells, start = sheet.cells, len(sheet.cells)
    for row in range(len(cells) - 1, max(len(cells) - _MAX_NOTES, 0), -1):
        first, *rest = (normalised(cell) for cell in cells.iloc[row].fillna(""))
        words = re.findall(r"[^\W\d]{2,}", first)
        symbols = not re.search(r"\w", first)
        if not rest or any(rest) or (set(words) <= MONTH_NUMBERS.keys() and not symbols):
            break
        prose = re.search(r"^[#*`]|: ", first) or len(words) > 3
        set_off = sheet.lines is not None and sheet.lines[row] > sheet.lines[row - 1] + 1
        if symbols or prose or set_off:
            start = row
    return start


def _unit_rows(cells: pd.DataFrame) -> int:
    """How many of the first rows have no number or date, and words over columns of numbers."""
    top = cells.iloc[: _MAX_UNIT_ROWS + 20]
    flat, cell_format = pd.Series(top.to_numpy().ravel(), dtype=object), CellFormat()
    text = non_missing(flat, cell_format)
    data = (numeric_cells(flat, cell_format)[0] | matches(text, _DATE_LIKE)).reshape(top.shape)
    if not data.any() or not 0 < (count := int(data.any(axis=1).argmax())) <= _MAX_UNIT_ROWS:
        return 0
    filled = to_mask(text.is_valid()).reshape(top.shape)
    numeric = data[count:].sum(axis=0) > filled[count:].sum(axis=0) / 2
    words = matches(text, r".*[\pL%°‰].*").reshape(top.shape)[:count, numeric].sum(axis=1)
    labels = filled[:count, ~numeric].sum(axis=1)
    # One word beside an ID, as in "m1,ND", is a reading.
    return count if ((words > 1) | (labels == 0) | ~filled[:count, 0]).all() else 0
