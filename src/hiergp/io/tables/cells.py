"""Cells as text: missing values and IDs."""

import datetime
import re
import unicodedata
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from hiergp._utils.arrays import BoolArray

NOT_AVAILABLE = ("", "na", "n/a", "#n/a", "nan", "<na>")
_MISSING = (
    *NOT_AVAILABLE, "n.a.", "n.a", "#na", "#nv", "nat", "null", "none", "missing", "\\n",
    ".", "..", "-", "--", "---", "–", "—", "?",
)  # fmt: skip


@dataclass(frozen=True)
class CellFormat:
    """The user's reading options, and the decimal mark that the file suggests."""

    dates: str | None = None
    decimal: str | None = None
    missing: tuple[str, ...] = ()
    likely_decimal: str = "point"
    real: tuple[str, ...] = ()


def is_text(column: pd.Series) -> bool:
    return column.dtype != object and pd.api.types.is_string_dtype(column.dtype)


def as_arrow(column: pd.Series) -> pa.Array:
    """The cells as trimmed text; null where there is none."""
    all_text = is_text(column) or pd.api.types.infer_dtype(column) == "string"
    text = pa.array(column if all_text else column.map(_as_text), from_pandas=True)
    whole = text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text
    return pc.utf8_trim_whitespace(whole.cast(pa.large_string()))


def non_missing(column: pd.Series, cell_format: CellFormat) -> pa.Array:
    """The cells as trimmed text; null where they spell a missing value."""
    text = as_arrow(column)
    words = pa.array(
        [*_MISSING, *(word.strip().lower() for word in cell_format.missing)], text.type
    )
    return pc.if_else(pc.is_in(pc.utf8_lower(text), words), None, text)


def matches(text: pa.Array, pattern: str) -> BoolArray:
    """Which cells `pattern` matches from end to end."""
    return to_mask(pc.match_substring_regex(text, f"^(?:{pattern})$"))


def plain_characters(text: pa.Array) -> pa.Array:
    """With ASCII for typographic signs, spaces and digits. A superscript is not a digit."""
    if pc.all(pc.string_is_ascii(text)).as_py() is not False:
        return text
    text = pc.utf8_normalize(pc.replace_substring_regex(text, r"[\p{No}\p{Lm}⁺⁻]", "^"), "NFKC")
    return pc.replace_substring_regex(text, "[−–]", "-")


def to_mask(truths: pa.Array) -> BoolArray:
    return truths.fill_null(False).to_numpy(zero_copy_only=False)


def to_labels(column: pd.Series, missing: tuple[str, ...] = ("",)) -> pd.Series:
    """A file's IDs as text. Only an empty cell is missing: `NA` may be somebody's initials."""
    coded = as_arrow(column).dictionary_encode()
    names = coded.dictionary
    if not matches(names, r"[ -&(-~]*").all():
        names = pa.array(map(_normalised_label, names.to_pylist()), names.type)
    names = pc.if_else(pc.is_in(pc.utf8_lower(names), pa.array(missing, names.type)), None, names)
    return names.take(coded.indices).to_pandas().set_axis(column.index).rename(column.name)


def _normalised_label(label: str) -> str:
    """One spelling for labels that look the same, less the apostrophe that guards a formula."""
    label = unicodedata.normalize("NFC", label).replace("\xa0", " ")
    return re.sub(r"^'(?=[-=+@])", "", label.strip("\0\u200b\ufeff "))


def _as_text(value: Any) -> str | None:
    """A typed cell as a spreadsheet shows it."""
    if isinstance(value, str):
        return value
    if pd.isna(value) is True:
        return None
    if isinstance(value, float | np.floating):
        return str(value).removesuffix(".0")
    return value.isoformat() if isinstance(value, datetime.date) else str(value)
