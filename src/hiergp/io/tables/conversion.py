"""A column of any kind to what a model needs it to hold."""

import datetime
import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api.types import is_bool_dtype, is_complex_dtype, is_numeric_dtype

from hiergp.errors import DataError
from hiergp.io.tables.cells import (
    NOT_AVAILABLE,
    CellFormat,
    is_text,
    matches,
    non_missing,
    to_labels,
    to_mask,
)
from hiergp.io.tables.columns import ColumnRoles
from hiergp.io.tables.dates import COMPACT, to_datetimes
from hiergp.io.tables.missing_codes import find_missing_codes
from hiergp.io.tables.numbers import numeric_cells, stated_numbers, to_numbers
from hiergp.io.tables.origin import Locator
from hiergp.io.tables.time_labels import first_years, label_times, parse_time_label

_SAMPLE_SIZE = 1000  # cells that show a column's kind; all are checked when converted


@dataclass(frozen=True)
class Converter:
    """`untyped` cells come from a text file or a workbook; a frame's own types are respected."""

    where: Locator
    cell_format: CellFormat
    untyped: bool
    check_codes: bool = True

    def convert(self, column: pd.Series, roles: ColumnRoles) -> pd.Series:
        if isinstance(column.dtype, pd.SparseDtype):
            column = column.sparse.to_dense()
        if column.name in roles.numbers:
            return self.numbers(column)
        if column.name in roles.time:
            return self.time(column, alone=len(roles.time) == 1)
        if column.name in roles.labels:
            return to_labels(column) if self.untyped else column
        return self.either(column)

    def numbers(self, column: pd.Series) -> pd.Series:
        if is_bool_dtype(column) and not isinstance(column.dtype, pd.CategoricalDtype):
            return pd.Series(
                column.to_numpy(float, na_value=np.nan), column.index, name=column.name
            )
        if _is_temporal(column) or is_complex_dtype(column):
            raise DataError(
                f"Column {column.name!r} holds {column.dtype} values, and must hold plain numbers."
            )
        values = self._finite(column, self.cell_format)
        if codes := stated_numbers(self.cell_format.missing):
            values = values.mask(values.isin(codes))
        if self.check_codes:
            self._refuse_codes(column, values)
        return values

    def time(self, column: pd.Series, alone: bool) -> pd.Series:
        """Numbers or dates. A frame's dates stay as given, and so do the names of months."""
        column = _category_values(column)
        if (durations := _as_durations(column, self.cell_format)) is not None:
            return durations
        if _is_temporal(column):
            return column
        # --missing 0 is meant for measurements, not for day 0.
        words = tuple(word for word in self.cell_format.missing if not stated_numbers([word]))
        cell_format = replace(self.cell_format, missing=words)
        if alone and not is_numeric_dtype(column):
            column = without_unit(column, cell_format)
        if is_numeric_dtype(column) or not self._looks_dated(column, cell_format, alone):
            values = self._finite(column, cell_format)
            return _serial_dates(values) if self.untyped else values
        if not alone:
            return non_missing(column, cell_format).to_pandas().set_axis(column.index)
        if not self.untyped:
            return column
        self._refuse_half_converted(column)
        return to_datetimes(column, self.where, cell_format)[0]

    def either(self, column: pd.Series) -> pd.Series:
        if is_numeric_dtype(column):
            return column if is_bool_dtype(column) else self.numbers(column)
        if column.dtype != object and not is_text(column):
            return column
        numeric, other = numeric_cells(column, self.cell_format)
        # A few stray words among many numbers are typing errors, not the levels of a factor.
        typos = other.sum() < numeric.sum() / 4 and column[numeric].nunique() > 10
        if numeric.any() and (typos or not other.any()):
            return self.numbers(column)
        missing = (*NOT_AVAILABLE, *map(str.lower, self.cell_format.missing))
        return to_labels(column, missing) if self.untyped else column

    def guess(self, column: pd.Series) -> pd.Series:
        """Numbers or dates where nothing is lost by it, and otherwise text."""
        if (durations := _as_durations(column, self.cell_format)) is not None:
            return durations
        numeric, other = numeric_cells(column, self.cell_format)
        text = non_missing(column, self.cell_format)
        if not other.any() and not matches(text, r"\+?0\d+|\d{16,}|(?i:[-+]?inf.*)").any():
            values = self.numbers(column)
            if values.nunique() == len(text.filter(pa.array(values.notna())).unique()):
                return _serial_dates(values)
        elif not numeric.any():
            self._refuse_half_converted(column)
            try:
                return to_datetimes(column, self.where, self.cell_format)[0]
            except DataError:
                pass  # a model that is given this column as its time will say what is wrong
        return to_labels(column, ("", *map(str.lower, self.cell_format.missing)))

    def without_missing(self, column: pd.Series) -> pd.Series:
        """A typed column without the values that the user has called missing."""
        words = self.cell_format.missing
        return column.mask(column.isin([*words, *stated_numbers(words)]))

    def _finite(self, column: pd.Series, cell_format: CellFormat) -> pd.Series:
        column = _category_values(column)
        values = column if is_numeric_dtype(column) else to_numbers(column, self.where, cell_format)
        if (infinite := np.isinf(values.to_numpy(dtype=float, na_value=np.nan))).any():
            raise DataError(
                f"{self.where.cells(column, infinite)}, and a value cannot be infinite. "
                "Correct it, or leave the cell empty."
            )
        return values

    def _looks_dated(self, column: pd.Series, cell_format: CellFormat, alone: bool) -> bool:
        sample = column.iloc[:: len(column) // _SAMPLE_SIZE + 1]
        numeric, other = numeric_cells(sample, cell_format)
        if not (numeric.any() or other.any()) and len(sample) < len(column):
            numeric, other = numeric_cells(column, cell_format)
        if not alone:
            return bool(other.any())
        if numeric.any() and matches(non_missing(sample, cell_format).drop_null(), COMPACT).all():
            return bool(matches(non_missing(column, cell_format).drop_null(), COMPACT).all())
        return bool(other.sum() > numeric.sum())

    def _refuse_codes(self, column: pd.Series, values: pd.Series) -> None:
        numbers = values.to_numpy(dtype=float, na_value=np.nan)
        if codes := find_missing_codes(numbers, stated_numbers(self.cell_format.real)):
            cells = self.where.cells(column, numbers == codes[0])
            missing, real = (
                " ".join(f"--{option}={code:.15g}" for code in codes)
                for option in ("missing", "real")
            )
            raise DataError(
                f"{cells}, which stands apart from the other values and looks like a code for a "
                f"missing value. If it is one, add {missing}, and if not, {real} (in Python, "
                "missing= or real= of hg.read_table, which also takes a frame)."
            )

    def _refuse_half_converted(self, column: pd.Series) -> None:
        """A spreadsheet set to another country swaps the dates that it can, and leaves the rest."""
        if column.dtype != object or pd.api.types.infer_dtype(column) == "string":
            return
        days = [cell.day for cell in column if isinstance(cell, datetime.date)]
        left = matches(non_missing(column, self.cell_format), r"\d\d?[-/.]\d\d?[-/.]\d+.*")
        if days and max(days) <= 12 and left.any():
            raise DataError(
                f"{self.where.cells(column, left)} as text among true dates, so the "
                "spreadsheet may have swapped day and month in the others. Check them, and make "
                "every cell a date."
            )


def _category_values(column: pd.Series) -> pd.Series:
    """A categorical column as its values."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column
    return column.astype(object).infer_objects()


def _serial_dates(values: pd.Series) -> pd.Series:
    """A spreadsheet's day numbers, in a column called a date, as the dates that they stand for."""
    named = re.search(r"(?<![a-z])dat(e|um)(?![a-z])", str(values.name).lower())
    # These days run from 1927 to 2119.
    if not (named and values.dropna().between(10_000, 80_000).all()):
        return values
    return pd.to_datetime((values * 86400).round(), unit="s", origin="1899-12-30").dt.as_unit("us")


def _is_temporal(column: pd.Series) -> bool:
    return column.dtype.kind in "mM" or isinstance(column.dtype, pd.PeriodDtype)


def _as_durations(column: pd.Series, cell_format: CellFormat) -> pd.Series | None:
    """Durations from Arrow or a workbook, which gives those under a day as times of day."""
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind == "m":
        return pd.Series(pa.array(column).to_numpy(False), column.index, name=column.name)
    kinds = (datetime.timedelta, datetime.time)
    if column.dtype != object or not any(isinstance(c, kinds) for c in column[:_SAMPLE_SIZE]):
        return None
    cells = column.where(to_mask(non_missing(column, cell_format).is_valid()))
    if not all(isinstance(cell, kinds) for cell in cells.dropna()):
        return None
    return pd.to_timedelta(cells.map(lambda c: str(c) if isinstance(c, datetime.time) else c))


def without_unit(column: pd.Series, cell_format: CellFormat) -> pd.Series:
    """'Day 0' and 'Day 7' as '0' and '7', and '1999/00' as '1999'. Any other column as it is."""
    sample = non_missing(column[:_SAMPLE_SIZE], cell_format)
    if not matches(sample, r"\pL.*\d|\d.*\pL|\d{4} *[-/–] *\d+").any():
        return column
    coded = non_missing(column, cell_format).dictionary_encode()
    texts = coded.dictionary.to_pylist()
    if (times := first_years(texts) or _counts_of_one_unit(texts)) is None:
        return column
    numbers = pa.array(times).take(coded.indices)
    return numbers.to_pandas().set_axis(column.index).rename(column.name)


def _counts_of_one_unit(texts: list[str]) -> list[str] | None:
    labels = []
    for text in texts:
        label = parse_time_label(text)
        if label is None or label.dated or not label.plain:
            return None
        labels.append(label)
    return label_times(labels) if len({label.words for label in labels} - {()}) == 1 else None
