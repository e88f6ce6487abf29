"""Tables in files."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from hiergp._utils.atomic import PathName
from hiergp._utils.memory import require_memory
from hiergp.errors import DataError, SettingError
from hiergp.io.tables.cells import CellFormat
from hiergp.io.tables.columns import ColumnRoles, Names, as_names, locate, require_found
from hiergp.io.tables.conversion import Converter, without_unit
from hiergp.io.tables.long import without_dropped_rows, without_summary_rows
from hiergp.io.tables.options import ReadOptions
from hiergp.io.tables.origin import SheetLayout
from hiergp.io.tables.sheet import Sheet, crop, under_header
from hiergp.io.tables.time_labels import names_a_time
from hiergp.io.tables.wide import wide_to_long

REAL_VALUES = "hiergp.real"
"""The key of a frame's `attrs` under which `read_table` passes `real` on to a model."""
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_PARQUET = (".parquet", ".pq")


@dataclass(frozen=True)
class TableFile(ReadOptions):
    """A file and how to read it. It is read once the names of the wanted columns are known."""

    path: Path
    on_read: Callable[[SheetLayout], object] | None = None

    def read(self, roles: ColumnRoles) -> tuple[Sheet, Converter]:
        """A long table of the cells as the file has them, and the means to convert them."""
        sheet = self._sheet(roles)
        if sheet.cells.empty:
            raise DataError(f"{self.path} has no rows of data. It needs a header and rows below.")
        sheet, converter = _prepared(sheet, roles, self)
        if self.on_read:
            self.on_read(sheet.layout)
        return sheet, converter

    def _sheet(self, roles: ColumnRoles) -> Sheet:
        path = self.path.expanduser()
        suffix = path.suffix.lower()
        if not path.exists():
            raise DataError(f"There is no file {self.path}. Check its name and folder.")
        if suffix in _PARQUET:
            sheet = Sheet(_read_parquet(path), None)
            return crop(sheet, self.cells) if self.cells else sheet
        # Bytes of memory for each byte of the file.
        expansion = 50 if suffix in (*_WORKBOOKS, ".gz") else 8
        require_memory(expansion * path.stat().st_size, f"Reading {path}", "Save it as Parquet.")
        if suffix in _WORKBOOKS:
            from hiergp.io.tables.excel import read_workbook

            sheet = read_workbook(path, roles, self.sheet)
        else:
            from hiergp.io.tables.csv import read_delimited

            whole = self.wide or self.cells is not None
            sheet = read_delimited(path, roles, self.encoding, whole)
            if not whole:
                return sheet
        if self.cells:
            sheet = crop(sheet, self.cells)
        return sheet if self.wide else under_header(sheet, roles.names)


def _prepared(sheet: Sheet, roles: ColumnRoles, options: ReadOptions) -> tuple[Sheet, Converter]:
    cell_format = CellFormat(
        options.dates, options.decimal, options.missing, sheet.likely_decimal, options.real
    )
    if options.wide:
        whole = _with_header_as_rows(sheet.cells) if sheet.lines is None else sheet
        sheet = wide_to_long(whole, roles, cell_format, options)
    else:
        sheet = without_dropped_rows(sheet, options.drop)
        if sheet.lines is not None:
            sheet = without_summary_rows(sheet, roles, cell_format)
    return sheet, Converter(sheet.where, cell_format, untyped=sheet.lines is not None)


def _with_header_as_rows(frame: pd.DataFrame) -> Sheet:
    """A frame as the sheet that it would be saved as."""
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(names=[name or "" for name in frame.index.names])
    header = frame.columns.to_frame().T.astype(object)
    header = header.mask(header.map(lambda cell: str(cell).startswith("Unnamed: ")), "")
    cells = np.vstack([header.to_numpy(), frame.astype(object).to_numpy()])
    return Sheet(pd.DataFrame(cells, dtype=object), np.arange(len(cells)) + 1)


def read_table(
    path: PathName | pd.DataFrame,
    *,
    sheet: str | int | None = None,
    cells: str | None = None,
    encoding: str | None = None,
    dates: Literal["dmy", "mdy", "ymd"] | None = None,
    decimal: Literal["point", "comma", ".", ","] | None = None,
    missing: str | float | Sequence[str | float] = (),
    real: str | float | Sequence[str | float] = (),
    text: Names = (),
    wide: tuple[str, str] | None = None,
    keep: Names = (),
    headings: Literal["times", "individuals"] | None = None,
    pick: str | float | Sequence[str | float] = (),
    drop: str | float | Sequence[str | float] = (),
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, OpenDocument or Parquet file as a long table.

    Models also take a path directly. A column becomes numbers or dates only if no two cells
    merge by it and none has a leading zero.

    Parameters
    ----------
    path : str, path or pandas.DataFrame
        The file. A frame is taken too, for `missing`, `real`, `drop` or `wide`.
    sheet : str or int, optional
        A workbook's sheet, by name or by number from 1. Needed if it has several tables.
    cells : str, optional
        The part of the sheet to read, such as ``"B3:K20"``, ``"3:20"`` or ``"B:K"``.
    encoding : str, optional
        The encoding of text that is not UTF-8, UTF-16 or Windows-1252.
    dates : "dmy", "mdy" or "ymd", optional
        The order of day, month and year, where 01/02/03 leaves it open.
    decimal : {"point", "comma", ".", ","}, optional
        The decimal mark, where 1,234 leaves it open.
    missing : str, float or sequence of them, optional
        Further spellings of a missing value, such as ``"ND"`` or ``-999``.
    real : str, float or sequence of them, optional
        Values such as 999 that are not codes for a missing value, and labels such as
        ``"Total"`` whose rows or columns are to be read although they seem to be no individuals.
    text : str or sequence of str, optional
        Columns that stay text in every case, such as IDs.
    wide : pair of str, optional
        For a sheet with a column for each individual or time: a name for its headings and a
        name for its cells.
    keep : str or sequence of str, optional
        With `wide`, the other variables: columns, or a name for the arms written above the
        headings or over blocks of rows.
    headings : "times" or "individuals", optional
        With `wide`, what the headings are, where the sheet leaves it open.
    pick : str, float or sequence of them, optional
        With `wide`, the headings of the only columns of measurements. ``*`` stands for any text.
    drop : str, float or sequence of them, optional
        Labels of rows, and with `wide` also headings of columns, to leave out. ``*`` stands for
        any text.

    Returns
    -------
    pandas.DataFrame
        The table. With `wide` it has a row for each cell, and ``attrs["layout"]`` says how the
        sheet was read.

    Raises
    ------
    DataError
        If the file is damaged, or could be read in more than one way.

    Warns
    -----
    UserWarning
        If rows or columns that hold no measurements, such as units or means, were left out.

    Examples
    --------
    >>> from pathlib import Path
    >>> import hiergp as hg
    >>> _ = Path("mice.csv").write_text(",Saline,Drug\\nday,m1,m2\\n0,101,98\\n7,190,122\\n")
    >>> hg.read_table("mice.csv", wide=("mouse", "volume"), keep=["day", "arm"])
       day     arm mouse  volume
    0    0  Saline    m1     101
    1    7  Saline    m1     190
    2    0    Drug    m2      98
    3    7    Drug    m2     122
    """
    if wide is not None and (len(as_names(wide)) != 2 or not keep):
        raise SettingError(
            'wide names the headings and the cells, and keep the other columns: wide=("mouse", '
            '"volume"), keep="day".'
        )
    options = ReadOptions(
        sheet=sheet,
        cells=cells,
        encoding=encoding,
        dates=dates,
        decimal={".": "point", ",": "comma"}.get(str(decimal), decimal),
        missing=_as_texts(missing),
        real=_as_texts(real),
        wide=wide is not None,
        headings=headings,
        pick=_as_texts(pick),
        drop=_as_texts(drop),
    )
    roles = ColumnRoles(labels=as_names(text), either=as_names(keep))
    if wide is not None:
        keep = tuple(dict.fromkeys(n for n in (*as_names(text), *as_names(keep)) if n not in wide))
        roles = _wide_roles(*wide, keep, headings)
    if isinstance(path, pd.DataFrame):
        read, converter = _prepared(Sheet(path.copy(), None), roles, options)
    else:
        read, converter = TableFile(Path(path), **asdict(options)).read(roles)
    frame = read.cells if wide is None else read.cells[[*as_names(keep), *wide]].copy()
    for name in roles.time:
        frame[name] = without_unit(frame[name], converter.cell_format)
    stated = ColumnRoles(as_names(text), numbers=roles.numbers, either=as_names(keep))
    _convert_columns(frame, stated, converter)
    if options.real:
        frame.attrs[REAL_VALUES] = options.real
    if read.layout.description:
        frame.attrs["layout"] = read.layout.description
    if left_out := [f"{reason} ({place})" for reason, _, place in read.layout.left_out]:
        message = f"{read.layout.description} Left out: {'; '.join(left_out)}."
        warnings.warn(message.strip(), stacklevel=2)
    return frame


def _as_texts(values: str | float | Sequence[str | float]) -> tuple[str, ...]:
    return tuple(map(str, np.atleast_1d(np.array(values, dtype=object))))


def _wide_roles(key: str, value: str, keep: tuple[str, ...], headings: str | None) -> ColumnRoles:
    """A model says which of its names are times. Here only the names themselves can."""
    times = [name for name in keep if names_a_time(name)]
    if headings == "times" or (headings is None and (names_a_time(key) or key == "t")):
        return ColumnRoles(keep, (key,), (value,))
    if not times and headings is None:
        return ColumnRoles(numbers=(value,), either=(key, *keep))
    time = (times or keep)[0]
    return ColumnRoles((key, *(name for name in keep if name != time)), (time,), (value,))


def _convert_columns(frame: pd.DataFrame, roles: ColumnRoles, converter: Converter) -> None:
    found = locate(list(frame.columns), roles.names)
    require_found(roles, found, list(frame.columns))
    stated = {found[name]: name for name in (*roles.labels, *roles.numbers)}
    for place, (_, column) in enumerate(list(frame.items())):
        if place in stated:
            frame.isetitem(place, converter.convert(column.rename(stated[place]), roles))
        elif converter.untyped:
            frame.isetitem(place, converter.guess(column))
        elif converter.cell_format.missing:
            frame.isetitem(place, converter.without_missing(column))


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
