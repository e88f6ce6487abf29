"""Dates as people write them. Where day and month could be swapped, the user must say."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hiergp._utils.arrays import BoolArray, FloatArray
from hiergp.errors import DataError
from hiergp.io.tables.cells import CellFormat, matches, non_missing, plain_characters
from hiergp.io.tables.origin import Locator

_MONTHS = "january february march april may june july august september october november december"
MONTH_NUMBERS = {
    name[:length]: number
    for number, name in enumerate(_MONTHS.split(), start=1)
    for length in (3, 4, len(name))
}
_ORDERS = ("dmy", "mdy", "ymd")
_ISO = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?\s*(?:Z|[-+]\d\d(?::?\d\d)?)?)?"
_OFFSET = r"(:\d\d(?:\.\d+)?)\s*(?:Z|[-+]\d\d(?::?\d\d)?)$"
COMPACT = r"(?:19|20)\d\d(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])?"
_WITHOUT_YEAR = r"\d\d?[-/ ](?:\d\d?|[A-Za-z]{3,9})"
_REWRITES = (
    (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]* *", ""),
    (r"(\d)(?:st|nd|rd|th)\b", r"\1"),
    (r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3"),
    (r"^(\d{4})(\d\d)$", r"\1-\2"),
    (r"^(\d\d?)([a-z]{3})(\d+)", r"\1-\2-\3"),
    (r"^(q[1-4])[-/ ]*(\d{4})$", r"\2\1"),
    *((rf"^(\d{{4}})[-/ ]*q{quarter}$", rf"\1-{3 * quarter - 2}") for quarter in (1, 2, 3, 4)),
    (r"^(\d{4})[-/. ]+(\d\d?|[a-z]+)$", r"\1-\2-1"),
    (r"^(\d\d?|[a-z]+)[-/., ]+(\d{4})$", r"\2-\1-1"),
    (r"^([a-z]+)-(\d\d)$", r"1-\1-\2"),
)
_PARTS = (
    r"^(?P<a>\d{1,4}|[a-z]+)[-/., ]+(?P<b>\d\d?|[a-z]+)[-/., ]+(?P<c>\d{1,4})\.?"
    r"(?:[t, ]+(?P<hour>\d\d?):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))? *"
    r"(?P<half>[ap]m)?(?:z|utc)?)?$"
)


def to_datetimes(
    column: pd.Series, where: Locator, cell_format: CellFormat, usual: str | None = None
) -> tuple[pd.Series, str | None]:
    """The dates, and the order of day and month if it mattered. `usual` breaks a tie."""
    coded = non_missing(column, cell_format).dictionary_encode()
    text, codes = coded.dictionary, coded.indices.fill_null(-1).to_numpy()
    dates, order = _iso(text), None
    if dates is None:
        candidates = _dates_by_order(text, cell_format.dates)
        order = _unambiguous_order(candidates, usual, column, codes, where)
        dates = pd.DatetimeIndex(candidates[order])
    dates = dates.take(codes, fill_value=pd.NaT) if len(dates) else [pd.NaT] * len(codes)
    return pd.Series(dates, column.index, name=column.name), order


def _iso(text: pa.Array) -> pd.DatetimeIndex | None:
    """The quick way for the usual spelling, and the only one that may carry a time zone."""
    if not matches(text, _ISO).all():
        return None
    local = pc.replace_substring_regex(text, _OFFSET, r"\1")
    try:
        dates = pd.DatetimeIndex(local.cast(pa.timestamp("ns")).to_numpy()).as_unit("us")
        if local.equals(text) or len(np.unique(dates - dates.normalize())) == 1:
            return dates  # daily readings keep their spacing when the clocks change
        return pd.DatetimeIndex(pd.to_datetime(text.to_pandas(), format="ISO8601", utc=True))
    except ValueError:
        return None


def _dates_by_order(text: pa.Array, order: str | None) -> dict[str, FloatArray]:
    """The dates by each order that could be meant; NaT where it gives none."""
    text = pc.utf8_lower(plain_characters(text))
    for pattern, replacement in _REWRITES:
        text = pc.replace_substring_regex(text, pattern, replacement)
    parts = pc.extract_regex(text, _PARTS)
    fields = dict(zip([field.name for field in parts.type], parts.flatten(), strict=True))
    time_of_day = _time_of_day(fields)
    return {
        each: _calendar_dates(fields, each) + time_of_day
        for each in ([order] if order else _ORDERS)
    }


def _calendar_dates(fields: dict[str, pa.Array], order: str) -> FloatArray:
    """A leading year or a month's name overrides `order` in its own cell."""
    tokens = [fields[name] for name in "abc"]
    named = np.array([matches(token, "[a-z]+") for token in tokens])
    digits = np.array([pc.utf8_length(token).fill_null(0).to_numpy() for token in tokens])
    places = np.tile([[order.index(part)] for part in "ymd"], len(tokens[0]))
    places[:, named[1] | (digits[2] == 4) & (order == "ymd")] = [[2], [1], [0]]
    places[:, named[0]] = [[2], [0], [1]]
    places[:, (digits[0] == 4) & ~named[0]] = [[0], [1], [2]]
    year, month, day = np.take_along_axis(np.array([_number(t) for t in tokens]), places, axis=0)
    year_digits = np.take_along_axis(digits, places, axis=0)[0]
    year = np.where(year_digits == 2, year + np.where(year < 50, 2000, 1900), year)
    valid = np.isin(year_digits, (2, 4)) & (named.sum(axis=0) < 2) & (month >= 1) & (month <= 12)
    start = np.where(valid, (year - 1970) * 12 + month - 1, 0).astype(int).astype("datetime64[M]")
    dates = start + (np.nan_to_num(day).astype(int) - 1) * np.timedelta64(1, "D")
    return np.where(
        valid & (dates.astype("datetime64[M]") == start), dates, np.datetime64("NaT", "D")
    )


def _time_of_day(fields: dict[str, pa.Array]) -> FloatArray:
    hour, minute, second = (np.nan_to_num(_number(fields[p])) for p in ("hour", "minute", "second"))
    hour = np.where(matches(fields["half"], ".m"), hour % 12, hour)
    seconds = 3600 * (hour + 12 * matches(fields["half"], "pm")) + 60 * minute + second
    return np.round(np.where(hour <= 24, seconds, np.nan) * 1e6).astype("timedelta64[us]")


def _number(tokens: pa.Array) -> FloatArray:
    """Digits, or the name of a month; NaN for anything else."""
    coded = tokens.fill_null("").dictionary_encode()
    values = [
        float(token) if token[:1].isdigit() else MONTH_NUMBERS.get(token, np.nan)
        for token in coded.dictionary.to_pylist()
    ]
    return np.array(values, dtype=float)[coded.indices.to_numpy()]


def _unambiguous_order(
    candidates: dict[str, FloatArray],
    usual: str | None,
    column: pd.Series,
    codes: FloatArray,
    where: Locator,
) -> str:
    def cells(distinct: BoolArray) -> str:
        return where.cells(column, distinct[codes] & (codes >= 0))

    fitting = {order: dates for order, dates in candidates.items() if not np.isnat(dates).any()}
    if not fitting:
        bad = min(map(np.isnat, candidates.values()), key=np.count_nonzero)
        if matches(non_missing(column, CellFormat()).drop_null(), _WITHOUT_YEAR).all():
            raise DataError(f"{cells(bad)}, which has no year. Write dates as 2024-01-31.")
        if bad.all():
            raise DataError(
                f"{cells(bad)}, which is neither a number nor a date. Write dates as 2024-01-31, "
                "and categories as numbers such as 0 and 1."
            )
        raise DataError(
            f"{cells(bad)}, which is not a date like the others. Write dates as 2024-01-31, or "
            "leave the cell out with --missing (in Python, missing= of hg.read_table)."
        )
    if usual in fitting:
        return usual
    # Nearly any 31/01/24 could be in 2031; that counts only if it brings the dates closer.
    if "ymd" in fitting and np.ptp(fitting["ymd"]) >= min(
        (np.ptp(dates) for order, dates in fitting.items() if order != "ymd"),
        default=np.timedelta64(10**8, "D"),
    ):
        del fitting["ymd"]
    (order, dates), *alternatives = fitting.items()
    for alternative, other in alternatives:
        if (differ := dates != other).any():
            this, that = (f"{pd.Timestamp(d[differ][0]):%d %B %Y}" for d in (dates, other))
            raise DataError(
                f"{cells(differ)}, which could be {this} or {that}. Say which with --dates "
                f"{order} or --dates {alternative} (in Python, dates= of hg.read_table, or "
                "convert the column with pandas.to_datetime)."
            )
    return order
