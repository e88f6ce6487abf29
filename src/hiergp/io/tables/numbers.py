"""Numbers as people write them: 1234.5, 1,234.5, 1.234,5 and 1 234,5."""

import re
from collections.abc import Iterable
from decimal import Decimal
from numbers import Real

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hiergp._utils.arrays import BoolArray, FloatArray
from hiergp.errors import DataError
from hiergp.io.tables.cells import (
    CellFormat,
    as_arrow,
    matches,
    non_missing,
    plain_characters,
    to_mask,
)
from hiergp.io.tables.options import remedy
from hiergp.io.tables.origin import Locator

_MARKS = {"point": (".", ","), "comma": (",", ".")}  # for decimals, and between thousands
_DECIMAL_REMEDY = "with --decimal point or --decimal comma (in Python, decimal= of hg.read_table)"
_HINTS = {
    r"[<≤].*": "For a reading below a limit, write the limit itself (and for trajectories give "
    "--detection-limit).",
    r"\([\d.,]+\)|[\d.,]+-": "A negative number needs a minus sign in front.",
    r"[>≥].*": "For a reading above a limit, write the limit itself.",
    r".*\d.*[⁰¹²³⁴⁵⁶⁷⁸⁹*†‡].*": "Remove a footnote's mark, and write 10³ as 1e3.",
    r"#.*[!?]": "It is the error of a spreadsheet's formula.",
}


def number_pattern(decimal: str) -> str:
    mark, group = _MARKS[decimal]
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+"
    return (
        rf"[-+]?(?:(?:(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?|(?i:inf|infinity))"
    )


def numeric_cells(column: pd.Series, cell_format: CellFormat) -> tuple[BoolArray, BoolArray]:
    """Which cells could be numbers, and which are neither that nor missing."""
    text = non_missing(column, cell_format)
    filled = to_mask(text.is_valid())
    numeric = matches(
        plain_characters(text), f"{number_pattern('point')}|{number_pattern('comma')}"
    )
    return numeric, filled & ~numeric


def numbers_where_possible(column: pd.Series, cell_format: CellFormat) -> FloatArray:
    """Each cell as a number or NaN, by the decimal mark that suits the most. Nothing is refused."""
    text = plain_characters(non_missing(column, cell_format))
    marks = [cell_format.decimal] if cell_format.decimal else [cell_format.likely_decimal, *_MARKS]
    valid = {mark: matches(text, number_pattern(mark)) for mark in dict.fromkeys(marks)}
    best = max(valid, key=lambda mark: valid[mark].sum())
    values = _with_decimal_mark(pc.if_else(valid[best], text, None), best)
    return np.where(np.isin(values, stated_numbers(cell_format.missing)), np.nan, values)


def stated_numbers(words: Iterable[str]) -> list[float]:
    """Those of the user's `words` that are numbers."""
    numbers = (pd.to_numeric(word.replace(",", "."), errors="coerce") for word in words)
    return [float(number) for number in numbers if pd.notna(number)]


def to_numbers(column: pd.Series, where: Locator, cell_format: CellFormat) -> pd.Series:
    """Text, or a mixture of text and numbers, as integers if all are whole, or else floats."""
    typed = np.zeros(len(column), dtype=bool)
    if column.dtype == object and pd.api.types.infer_dtype(column) != "string":
        typed = np.array([isinstance(cell, Real | Decimal) for cell in column], dtype=bool)
    text = non_missing(column.mask(typed) if typed.any() else column, cell_format)
    values = np.array(_parsed(text, column, where, cell_format))
    if typed.any():
        values[typed] = column[typed].astype(float)
    whole = (np.abs(values) < 2**53).all() and (values == np.round(values)).all()
    return pd.Series(values.astype("int64") if whole else values, column.index, name=column.name)


def _parsed(
    text: pa.Array, column: pd.Series, where: Locator, cell_format: CellFormat
) -> FloatArray:
    if (cell_format.decimal or cell_format.likely_decimal) == "point":
        try:
            return _floats(text)
        except pa.ArrowInvalid:
            pass
    text = plain_characters(text)
    return _with_decimal_mark(text, _decimal_mark(text, column, where, cell_format))


def _with_decimal_mark(text: pa.Array, decimal: str) -> FloatArray:
    mark, group = _MARKS[decimal]
    for separator in (group, " ", "'", "’"):
        text = pc.replace_substring(text, separator, "")
    return _floats(pc.replace_substring(text, mark, "."))


def _decimal_mark(
    text: pa.Array, column: pd.Series, where: Locator, cell_format: CellFormat
) -> str:
    """The one mark by which every cell is a number. Thousands are never taken on trust."""
    filled = to_mask(text.is_valid())
    allowed = [cell_format.decimal] if cell_format.decimal else list(_MARKS)
    invalid = {name: filled & ~matches(text, number_pattern(name)) for name in allowed}
    fitting = [name for name in allowed if not invalid[name].any()]
    if not fitting:
        raise _not_numbers(column, invalid, where)
    if len(fitting) == 1:
        return fitting[0]
    ambiguous = to_mask(pc.match_substring(text, _MARKS[cell_format.likely_decimal][1]))
    if ambiguous.any():
        raise DataError(
            f"{where.cells(column, ambiguous)}, where the mark could be a decimal "
            f"one or part the thousands. Name the decimal mark {_DECIMAL_REMEDY}."
        )
    return cell_format.likely_decimal


def _not_numbers(column: pd.Series, invalid: dict[str, BoolArray], where: Locator) -> DataError:
    bad = np.logical_and.reduce(list(invalid.values()))
    if not bad.any():
        name = min(invalid, key=lambda name: invalid[name].sum())
        return DataError(
            f"{where.cells(column, invalid[name])}, but its other numbers have a decimal "
            f"{name}. Use one decimal mark throughout."
        )
    mark = f" with a decimal {next(iter(invalid))}" if len(invalid) == 1 else ""
    start = f"{where.cells(column, bad)}, which is not a number{mark}."
    cell = str(column.iloc[int(bad.argmax())]).strip()
    if re.fullmatch(r"[-+]?[\d.,]+\s*%", cell):
        return DataError(f"{start} Remove the percent signs: write 5% as 5, or as 0.05.")
    start += "".join(f" {hint}" for pattern, hint in _HINTS.items() if re.fullmatch(pattern, cell))
    if bad[0] and bad.sum() == 1 and re.fullmatch(r"[^#\d]+[23]?\W?", cell):
        start += " If that row holds units, delete it."
    distinct = as_arrow(column[bad]).unique().to_pylist()
    options = " --missing ".join(repr(text[:60]) for text in distinct[:6])
    return DataError(f"{start} Correct it, or leave it out with {remedy('missing', options)}.")


def _floats(text: pa.Array) -> FloatArray:
    return text.cast(pa.float64()).to_numpy(zero_copy_only=False)
