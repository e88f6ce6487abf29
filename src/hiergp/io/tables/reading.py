"""Tables in files."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd
import pyarrow as pa

from hiergp._utils.atomic import PathName
from hiergp._utils.memory import require_memory
from hiergp.errors import DataError, SettingError, require_choice
from hiergp.io.tables.cells import CellFormat
from hiergp.io.tables.columns import (
    ColumnRoles,
    Names,
    as_names,
    describe_rows,
    locate,
    require_found,
)
from hiergp.io.tables.conversion import Converter
from hiergp.io.tables.sheet import Sheet, wide_to_long

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")


@dataclass(frozen=True)
class TableFile:
    """A file and how to read it. It is read once the names of the wanted columns are known."""

    path: Path
    sheet: str | int | None = None
    dates: str | None = None
    decimal: str | None = None
    missing: tuple[str, ...] = ()
    wide: bool = False
    encoding: str | None = None

    def __post_init__(self) -> None:
        require_choice("dates", self.dates, ("dmy", "mdy", "ymd", None))
        require_choice("decimal", self.decimal, ("point", "comma", None))

    def read(self, roles: ColumnRoles) -> tuple[Sheet, Converter]:
        """The cells as the file has them, and the means to convert them."""
        sheet = self._sheet(roles)
        if sheet.cells.empty:
            raise DataError(f"{self.path} has no rows of data. It needs a header and rows below.")
        if self.wide:
            sheet = wide_to_long(sheet, roles)
        cell_format = CellFormat(self.dates, self.decimal, self.missing, sheet.likely_decimal)
        where = partial(describe_rows, sheet.cells.index, sheet.lines)
        return sheet, Converter(where, cell_format, untyped=sheet.lines is not None)

    def _sheet(self, roles: ColumnRoles) -> Sheet:
        path = self.path.expanduser()
        suffix = path.suffix.lower()
        if not path.exists():
            raise DataError(f"There is no file {self.path}. Check its name and folder.")
        if suffix in _PARQUET:
            return Sheet(_read_parquet(path), None)
        expansion = 50 if suffix in (*_WORKBOOKS, ".gz") else 8
        require_memory(expansion * path.stat().st_size, f"Reading {path}", "Save it as Parquet.")
        if suffix in _WORKBOOKS:
            from hiergp.io.tables.excel import read_workbook

            return read_workbook(path, roles, self.sheet)
        from hiergp.io.tables.csv import read_delimited

        return read_delimited(path, roles, self.encoding)


def read_table(
    path: PathName,
    *,
    sheet: str | int | None = None,
    dates: str | None = None,
    decimal: str | None = None,
    missing: str | float | Sequence[str | float] = (),
    text: Names = (),
    wide: tuple[str, str] | None = None,
    keep: Names = (),
    encoding: str | None = None,
) -> pd.DataFrame:
    """A CSV, TSV, Excel or Parquet file as a frame. Models also take a path directly.

    A column becomes numbers or dates only if no two cells merge by it and none has a leading
    zero; the columns in `text` always stay text. `sheet` is a name, or a number from 1. `dates`
    ("dmy", "mdy", "ymd") and `decimal` ("point", "comma") settle what the cells leave open.
    `missing` adds spellings of a missing value.

    `wide=("mouse", "volume"), keep="day"` turns a column for each mouse into a row for each
    reading: the headings go under the first name, and the cells under the second.
    """
    if wide is not None and (len(as_names(wide)) != 2 or not keep):
        raise SettingError(
            'wide names the headings and the cells, and keep the other columns: wide=("mouse", '
            '"volume"), keep="day".'
        )
    words = tuple(map(str, [missing] if isinstance(missing, str | int | float) else missing))
    decimal = {".": "point", ",": "comma"}.get(str(decimal), decimal)
    file = TableFile(Path(path), sheet, dates, decimal, words, wide is not None, encoding)
    key, value = ((), ()) if wide is None else (wide[:1], wide[1:])
    roles = ColumnRoles(labels=as_names(text), numbers=tuple(value), either=(*key, *as_names(keep)))
    (cells, _, _), converter = file.read(roles)
    found = locate(list(cells.columns), roles.names)
    require_found(roles, found, list(cells.columns))
    stated = {found[name]: name for name in (*roles.labels, *roles.numbers)}
    for place, (_, column) in enumerate(list(cells.items())):
        if place in stated:
            cells.isetitem(place, converter.convert(column.rename(stated[place]), roles))
        elif converter.untyped:
            cells.isetitem(place, converter.guess(column))
    return cells


def _read_parquet(path: Path) -> pd.DataFrame:
    from pyarrow import parquet

    try:
        if path.is_file():
            size = parquet.read_metadata(path)
            require_memory(16 * size.num_rows * size.num_columns, f"Reading {path}", "Split it.")
        frame = parquet.read_table(path).to_pandas(date_as_object=False)
    except pa.ArrowException as error:
        raise DataError(f"{path} cannot be read as Parquet: {error}") from None
    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return (frame.reset_index(named) if named else frame).reset_index(drop=True)
