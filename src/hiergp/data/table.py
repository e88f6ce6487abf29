"""The columns that a model names, taken from a frame or a file."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeAlias

import numpy as np
import pandas as pd

from hiergp._utils.arrays import BoolArray, FloatArray, IntArray
from hiergp._utils.records import Record
from hiergp.errors import DataError
from hiergp.io.tables.cells import CellFormat
from hiergp.io.tables.columns import (
    ColumnRoles,
    Names,
    as_names,
    close_matches,
    locate,
    require_found,
)
from hiergp.io.tables.conversion import Converter
from hiergp.io.tables.origin import Locator, SheetLayout
from hiergp.io.tables.reading import REAL_VALUES, TableFile

__all__ = [
    "RESULT_COLUMNS", "Names", "Source", "Table", "as_names", "keys_of", "left_out", "scattered",
    "select", "with_keys",
]  # fmt: skip


class ArrowFrame(Protocol):
    """A frame of polars, pyarrow or another library that speaks Arrow."""

    def __arrow_c_stream__(self, requested_schema: object = None) -> object: ...


RESULT_COLUMNS = ("mean", "median", "sd", "lower", "upper")


@dataclass(frozen=True, eq=False)
class Table(Record, tag="table"):
    """The named columns in input order. Key columns and the index are as the user gave them."""

    frame: pd.DataFrame
    lines: IntArray | None = None
    """Each row's line in the file, if there was one."""
    layout: SheetLayout = field(default_factory=SheetLayout)

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, column: str) -> bool:
        return column in self.frame.columns

    def take(self, rows: IntArray | BoolArray) -> "Table":
        lines = None if self.lines is None else self.lines[rows]
        return Table(self.frame.iloc[rows], lines, self.layout.take(rows))

    def numbers(self, column: str) -> FloatArray:
        """A column as floats, with NaN where it is missing."""
        values = self.frame[column]
        if isinstance(values.dtype, np.dtype) and values.dtype.kind in "fi":
            return np.asarray(values.values, dtype=float)  # nothing to fill, and ten times as quick
        return values.to_numpy(dtype=float, na_value=np.nan)

    @property
    def where(self) -> Locator:
        """`where(rows)` names rows as the user can find them: 'lines 3 and 9', 'row 7'."""
        return Locator(self.frame.index, self.lines, self.layout)


Source: TypeAlias = (
    pd.DataFrame | ArrowFrame | Mapping[str, object] | str | os.PathLike[str] | TableFile | Table
)
"""What a model reads: a frame, a dict of columns, or the path of a file."""


def select(
    source: Source,
    *,
    numbers: Iterable[str] = (),
    labels: Iterable[str] = (),
    time: Iterable[str] = (),
    either: Iterable[str] = (),
    optional: Iterable[str] = (),
) -> Table:
    """The named columns of `source`, under the names by which they were asked for.

    `numbers` become finite numbers or NaN. `labels` (IDs) stay as they are, and are text when read
    from a file. `time` columns hold numbers or dates (a frame's may still be text, for
    `TimeAxis` to read). `either` is for covariates: numbers if every
    cell is one, else labels. Names that are also in `optional` may be absent.
    """
    roles = ColumnRoles(*map(tuple, (labels, time, numbers, either, optional)))
    if isinstance(source, str | os.PathLike):
        source = TableFile(Path(source))
    if isinstance(source, TableFile):
        sheet, converter = source.read(roles)
        table = Table(sheet.cells, sheet.lines, sheet.layout)
    else:
        table = source if isinstance(source, Table) else Table(_as_pandas(source, roles))
        cell_format = CellFormat(real=table.frame.attrs.get(REAL_VALUES, ()))
        converter = Converter(table.where, cell_format, False, check_codes=table is not source)
    columns = _named_columns(table.frame, roles)
    converted = {name: converter.convert(column, roles) for name, column in columns.items()}
    frame = pd.DataFrame(converted, pd.RangeIndex(len(table)), copy=True)
    # pandas cannot group or sort by a name that is both a column and a level of the index.
    index = table.frame.index
    frame.index = index.set_names([None if name in columns else name for name in index.names])
    return Table(frame, table.lines, table.layout)


def _as_pandas(source: Any, roles: ColumnRoles) -> pd.DataFrame:
    if isinstance(source, pd.DataFrame):
        return source
    if isinstance(source, pd.Series):
        return source.to_frame()
    if isinstance(source, Mapping):
        try:
            return pd.DataFrame(source if any(map(np.ndim, source.values())) else [source])
        except ValueError as error:
            raise DataError(f"These columns make no table: {error}.") from None
    import narwhals

    frame = narwhals.from_native(source, pass_through=True)
    if not isinstance(frame, narwhals.DataFrame | narwhals.LazyFrame):
        raise DataError(
            f"The table must be a pandas or polars frame or a path, not {type(source).__name__}."
        )
    headings = frame.collect_schema().names()
    require_found(roles, found := locate(headings, roles.names), headings)
    return frame.lazy().select(*{headings[place] for place in found.values()}).collect().to_pandas()


def _named_columns(frame: pd.DataFrame, roles: ColumnRoles) -> dict[str, pd.Series]:
    """The wanted columns, numbered from 0. The index can stand in for those that are absent."""
    headings, index = list(frame.columns), frame.index
    found = {name: frame.iloc[:, i] for name, i in locate(headings, roles.names).items()}
    plain = isinstance(index, pd.RangeIndex) and index.equals(pd.RangeIndex(len(index)))
    if plain and [column.name for column in found.values()] == list(roles.names) == list(found):
        return found
    levels = [name or "" for name in index.names]
    absent = [name for name in roles.names if name not in found]
    found |= {name: index.get_level_values(i) for name, i in locate(levels, absent).items()}
    dated = isinstance(index, pd.DatetimeIndex | pd.PeriodIndex) and index.name is None
    if dated and len(roles.time) == 1 and not close_matches(roles.time[0], headings):
        found.setdefault(roles.time[0], index)
    require_found(roles, found, [*headings, *filter(None, levels)])
    return {
        name: pd.Series(found[name].array, dtype=found[name].dtype, name=name, copy=False)
        for name in roles.names
        if name in found
    }


def with_keys(keys: pd.DataFrame, columns: dict[str, Any]) -> pd.DataFrame:
    """A result table: the user's key columns, then ours.

    A key column with the name of one of ours gets a trailing underscore. `keys_of` undoes that.
    """
    named = {}
    for name, column in keys.items():
        if name in columns:
            while name in columns or name in keys.columns:
                name = f"{name}_"
        named[name] = column
    return pd.DataFrame(named | columns, index=keys.index)


def keys_of(result: pd.DataFrame, names: Sequence[str]) -> Table:
    """The key columns of a result table, under the user's names."""
    renamed = [name for name in names if f"{name}_" in result.columns and f"{name}_" not in names]
    stored = [f"{name}_" if name in renamed else name for name in names]
    return Table(result[stored].set_axis(list(names), axis=1))


def left_out(table: Table, reasons: dict[str, BoolArray]) -> pd.DataFrame:
    """Unused rows, each counted under the first reason that applies: reason, count, rows."""
    counted = np.zeros(len(table), dtype=bool)
    entries = list(table.layout.left_out)
    for reason, applies in reasons.items():
        if (rows := applies & ~counted).any():
            entries.append((reason, int(rows.sum()), table.where(rows)))
            counted |= rows
    return pd.DataFrame(entries, columns=["reason", "count", "rows"])


def scattered(
    size: int, pieces: Sequence[tuple[IntArray, Mapping[str, FloatArray]]]
) -> dict[str, Any]:
    """Columns of `size` rows from pieces that each fill some rows; NaN elsewhere."""
    columns: dict[str, Any] = {}
    for rows, piece in pieces:
        for name, values in piece.items():
            if name not in columns:
                columns[name] = np.full(size, np.nan)
            columns[name][rows] = values
    return columns
