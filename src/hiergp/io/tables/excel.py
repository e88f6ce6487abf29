"""Excel and OpenDocument workbooks. Cells keep their types."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    SheetVisibleEnum,
)

from hiergp._utils.memory import require_memory
from hiergp.errors import DataError, in_words
from hiergp.io.tables.columns import ColumnRoles, locate
from hiergp.io.tables.sheet import Sheet, find_header
from hiergp.io.tables.size_limits import require_unpackable


def read_workbook(path: Path, roles: ColumnRoles, sheet: str | int | None) -> Sheet:
    """Every cell of the sheet, with no header."""
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                unpacked = sum(member.file_size for member in archive.infolist())
            require_unpackable(path, unpacked, "Save the sheet as CSV.")
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            rows = _best_sheet(book, roles) if sheet is None else _rows(book, _named(book, sheet))
    except (CalamineError, zipfile.BadZipFile) as error:
        raise DataError(
            f"{path} cannot be read as a workbook ({error}). Save it again as .xlsx or .csv."
        ) from None
    return Sheet(pd.DataFrame(rows, dtype=object), np.arange(len(rows)) + 1)


def _named(book: CalamineWorkbook, sheet: str | int) -> str:
    names = book.sheet_names
    if isinstance(sheet, str) and (found := locate(names, [sheet])):
        return names[found[sheet]]
    if str(sheet).isdecimal() and 1 <= int(sheet) <= len(names):
        return names[int(sheet) - 1]
    listed = in_words([repr(name) for name in names], "or", most=12)
    raise DataError(f"There is no sheet {sheet!r}. Use {listed}, or a number from 1.")


def _best_sheet(book: CalamineWorkbook, roles: ColumnRoles) -> list[list[Any]]:
    """The one visible sheet that has the most of the wanted columns."""
    visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    sheets = {name: rows for name in visible if (rows := _rows(book, name))}
    found = {
        name: (find_header(rows, roles.names)[1], len(rows[0]) > 1)  # notes fill one column
        for name, rows in sheets.items()
    }
    best = [name for name in sheets if found[name] == max(found.values())]
    if len(best) > 1:
        raise DataError(
            f"The workbook has sheets {in_words([repr(name) for name in best], most=12)}. Choose "
            "one with --sheet (in Python, sheet= of hg.read_table)."
        )
    return sheets[best[0]] if best else []


def _rows(book: CalamineWorkbook, name: str) -> list[list[Any]]:
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # OpenDocument
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    if sheet.end is None:
        return []
    cells = (sheet.end[0] + 1) * (sheet.end[1] + 1)
    require_memory(100 * cells, f"Reading sheet {name!r}", "Save it as CSV.")
    rows = [
        [cell.value if isinstance(cell, CellError) else cell for cell in row]
        for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)
    ]
    # An ID that is merged down its rows belongs to each of them.
    for (top, left), (bottom, right) in merged:
        if left == right and top < len(rows) and left < len(rows[top]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    return rows
