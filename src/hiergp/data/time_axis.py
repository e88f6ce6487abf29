"""Time columns as one number a row, and back. Dates count in days since 1970."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from os import PathLike
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype, is_timedelta64_dtype

from hiergp._utils.arrays import FloatArray
from hiergp._utils.records import Record
from hiergp.data.table import Table, select
from hiergp.errors import DataError, SettingError
from hiergp.io.tables.cells import CellFormat
from hiergp.io.tables.dates import MONTH_NUMBERS, to_datetimes
from hiergp.io.tables.reading import TableFile

Time: TypeAlias = float | str | date | np.datetime64 | tuple[float | str, ...]
"""A number or a date; a tuple where time has several columns."""

_DAY = pd.Timedelta(days=1)
_PART_LIMITS = {"year": 9999, "quarter": 4, "month": 12, "week": 53, "day": 31, "yearday": 366}
_SHORT_NAMES = {
    "quarter": {f"q{number}": number for number in range(1, 5)},
    "week": {f"w{number:0{width}}": number for number in range(1, 54) for width in (1, 2)},
}


@dataclass(frozen=True, eq=False)
class TimeAxis(Record, tag="time_axis"):
    """One column of numbers or dates; or a year with a month (and day), quarter, week or day."""

    template: pd.DataFrame
    """The time columns with no rows: it keeps their names and dtypes."""
    dated: bool
    wall_clock: bool = True
    """Whether dates with a time zone count in local time, as daily data do, or in UTC."""
    order: str | None = None
    """The order of day and month in dates that were text, for later ones that leave it open."""
    digits: str | None = None
    """The format of dates that are written as one whole number, such as 20240131 or 202401."""

    @classmethod
    def of(cls, table: Table, columns: tuple[str, ...]) -> "TimeAxis":
        if not 1 <= len(columns) <= 3:
            raise SettingError("time takes one column, or year and month, or year, month and day.")
        first = table.frame[columns[0]]
        dated = len(columns) > 1 or not (is_numeric_dtype(first) or is_timedelta64_dtype(first))
        template = pd.DataFrame({name: table.frame[name].array[:0] for name in columns})
        if len(columns) == 1 and (digits := _date_digits(first)):
            return cls(template, dated=True, digits=digits)
        if len(columns) > 1 or not dated:
            return cls(template, dated)
        dates, order = _dates(table, columns[0], None)
        if dates.dt.tz is None:
            return cls(template, dated, order=order)
        # Readings at one hour of the local day are evenly spaced only by the wall clock.
        daily = (dates.dt.hour * 60 + dates.dt.minute).nunique() == 1
        return cls(dates.iloc[:0].to_frame().reset_index(drop=True), dated, daily, order)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.template.columns)

    @property
    def name(self) -> str:
        return " and ".join(self.columns)

    def values(self, table: Table) -> FloatArray:
        """The time of each row, NaN where it is missing."""
        if len(self.columns) > 1:
            return to_days(self._assemble(table))
        column = table.frame[self.columns[0]]
        if is_timedelta64_dtype(column):
            return (column / _DAY).to_numpy(dtype=float, na_value=np.nan)
        if pd.isna(column.array).all():
            return np.full(len(column), np.nan)
        if self.digits and is_numeric_dtype(column):
            dates = _from_digits(column, self.digits)
            if (bad := (dates.isna() & column.notna()).to_numpy()).any():
                raise DataError(f"Column {self.name!r} has no real date in {table.where(bad)}.")
            return to_days(dates)
        if is_numeric_dtype(column) == self.dated:
            expected = "dates" if self.dated else "numbers"
            raise DataError(
                f"Column {self.name!r} held {expected} in the fit, but has "
                f"{column.dropna().iloc[0]} here. Give {expected} here too."
            )
        if not self.dated:
            return table.numbers(self.columns[0])
        dates, _ = _dates(table, self.columns[0], self.order)
        if self._zone is None:
            return to_days(dates.dt.tz_localize(None))
        if dates.dt.tz is None:
            dates = _in_zone(dates, self._zone)
        dates = dates.dt.tz_convert(self._zone if self.wall_clock else "UTC")
        return to_days(dates.dt.tz_localize(None))

    def table(self, times: Any) -> Table:
        """`times` as a user passes them to a fit: one time, a list, or a table with the columns."""
        if not (
            hasattr(times, "columns") or isinstance(times, Table | TableFile | Mapping | PathLike)
        ):
            listed = pd.Series(list(times) if pd.api.types.is_list_like(times) else [times])
            if len(self.columns) == 1:
                times = listed.reset_index(drop=True).to_frame(self.columns[0])
            elif len(listed) and isinstance(listed.iloc[0], tuple | list):
                times = pd.DataFrame(listed.tolist(), columns=list(self.columns))
            elif is_numeric_dtype(listed):
                raise DataError(f"Give times as dates, or as pairs of {self.name}.")
            else:
                dates, _ = _dates(Table(listed.to_frame(self.name)), self.name, None)
                times = self._split(dates.dt.tz_localize(None).reset_index(drop=True))
        return select(times, time=self.columns)

    def keys(self, values: FloatArray) -> pd.DataFrame:
        """The user's time columns at `values`. Dates that were text come back as dates."""
        if len(self.columns) > 1:
            return self._split(to_dates(values))
        dtype = self.template.dtypes.iloc[0]
        if is_timedelta64_dtype(dtype):
            column = pd.Series(pd.to_timedelta(values, unit="D").round("ms"))
        elif self.digits:
            column = to_dates(values).dt.strftime(self.digits).astype(dtype)
        elif not self.dated:
            column = pd.Series(values, dtype=float)
            if pd.api.types.is_integer_dtype(dtype) and (values == np.round(values)).all():
                limits = np.iinfo(getattr(dtype, "numpy_dtype", dtype))
                column = column.astype(
                    dtype if column.between(limits.min, limits.max).all() else int
                )
        elif isinstance(dtype, pd.PeriodDtype):
            column = to_dates(values).dt.to_period(dtype.freq)
        else:
            column = self._localised(to_dates(values))
            if dtype.kind == "M" and column.astype(dtype).astype(column.dtype).equals(column):
                column = column.astype(dtype)
        return column.to_frame(self.columns[0])

    def plotted(self, values: FloatArray) -> Any:
        """`values` as an axis should show them."""
        return to_dates(values).to_numpy() if self.dated else values

    @property
    def _zone(self) -> Any:
        return getattr(self.template.dtypes.iloc[0], "tz", None)

    def _localised(self, dates: pd.Series) -> pd.Series:
        if self._zone is None:
            return dates
        return _in_zone(dates, self._zone if self.wall_clock else "UTC").dt.tz_convert(self._zone)

    def _parts(self) -> tuple[str, ...]:
        """What each of several columns is. Only its name tells a quarter or week from a month."""
        if len(self.columns) == 3:
            return "year", "month", "day"
        name = self.columns[1].lower()
        words = {"quarter": "quarter", "qtr": "quarter", "season": "quarter", "week": "week"}
        words |= {"day": "yearday", "doy": "yearday"}
        return "year", next((part for word, part in words.items() if word in name), "month")

    def _assemble(self, table: Table) -> pd.Series:
        parts = {
            part: _calendar_part(table, column, part)
            for part, column in zip(self._parts(), self.columns, strict=True)
        }
        known = ~np.isnan(sum(parts.values()))
        whole = {part: np.where(known, values, 1).astype(int) for part, values in parts.items()}
        month = whole.get("month", 3 * whole.get("quarter", 1) - 2)
        start = ((whole["year"] - 1970) * 12 + month - 1).astype("datetime64[M]")
        day = np.timedelta64(1, "D")
        dates = start + (whole.get("day", whole.get("yearday", 1)) - 1) * day
        if "week" in whole:  # ISO week 1 is the one with 4 January
            dates = np.busday_offset(dates + 3 * day, whole["week"] - 1, "backward", weekmask="Mon")
        within = "datetime64[Y]" if "yearday" in whole else "datetime64[M]"
        inside = (
            (dates + 3 * day).astype("datetime64[Y]") if "week" in whole else dates.astype(within)
        )
        if (bad := inside != start.astype(inside.dtype)).any():
            raise DataError(
                f"Columns {self.name} give no real date in {table.where(bad)}. Mend it."
            )
        return pd.Series(dates.astype("datetime64[s]")).where(known)

    def _split(self, dates: pd.Series) -> pd.DataFrame:
        parts = self._parts()
        source = dates.dt.isocalendar() if "week" in parts else dates.dt
        columns = {}
        for part, (column, dtype) in zip(parts, self.template.dtypes.items(), strict=True):
            values = getattr(source, "day_of_year" if part == "yearday" else part)
            columns[column] = values.astype(dtype if is_numeric_dtype(dtype) else "int64")
        return pd.DataFrame(columns)


def to_days(dates: pd.Series) -> FloatArray:
    microseconds = dates.to_numpy(dtype="datetime64[us]")
    return np.where(np.isnat(microseconds), np.nan, microseconds.astype("int64") / 86400e6)


def to_dates(days: FloatArray) -> pd.Series:
    return pd.Series(np.round(np.asarray(days) * 86400e3).astype("datetime64[ms]"))


def _dates(table: Table, name: str, usual_order: str | None) -> tuple[pd.Series, str | None]:
    column = table.frame[name]
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.to_timestamp(), None
    if isinstance(column.dtype, pd.ArrowDtype):
        column = column.astype(object).infer_objects()
    if column.dtype.kind == "M":
        return column, None
    return to_datetimes(column, table.where, CellFormat(), usual_order)


def _date_digits(column: pd.Series) -> str | None:
    """A format under which every number is a date from 1800 to 2199. A count is never all such."""
    if not is_numeric_dtype(column) or not (column.to_numpy(float, na_value=0) > 1800e2).any():
        return None
    for digits, unit in (("%Y%m", 1e2), ("%Y%m%d", 1e4)):
        known = column.dropna().drop_duplicates()
        if (
            known.between(1800 * unit, 2200 * unit).all()
            and _from_digits(known, digits).notna().all()
        ):
            return digits
    return None


def _from_digits(column: pd.Series, digits: str) -> pd.Series:
    text = column.astype(float).astype(str).str.removesuffix(".0")
    return pd.to_datetime(text, format=digits, errors="coerce")


def _in_zone(dates: pd.Series, zone: Any) -> pd.Series:
    return dates.dt.tz_localize(zone, ambiguous=False, nonexistent="shift_forward")


def _calendar_part(table: Table, column: str, part: str) -> FloatArray:
    cells = table.frame[column]
    values = pd.to_numeric(cells, errors="coerce")
    if not is_numeric_dtype(cells):
        names = MONTH_NUMBERS if part == "month" else _SHORT_NAMES.get(part, {})
        values = values.fillna(cells.astype(str).str.strip(" .").str.lower().map(names))
    values = values.to_numpy(dtype=float, na_value=np.nan)
    valid = (
        (values == np.round(values)) & (values >= (part != "year")) & (values <= _PART_LIMITS[part])
    )
    if (bad := cells.notna().to_numpy() & ~valid).any():
        raise DataError(
            f"Column {column!r} should hold the {part}, up to {_PART_LIMITS[part]}, but has "
            f"{cells[bad].iloc[0]} ({table.where(bad)}). Give the time columns in the order "
            "year, month, day, or use one column of dates."
        )
    return values
