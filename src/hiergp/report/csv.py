"""Result tables as CSV in which no cell can run as a formula."""

import codecs
import csv
import io
from pathlib import Path
from typing import IO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.csv import WriteOptions
from pyarrow.csv import write_csv as write_rows

from hiergp.report.tables import index_to_columns

_FORMULA = r"^\s*[-=+@]|^[\t\r]"
_SIGNED_NUMBER = r"^[-+](\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$"


def write_csv(table: pd.DataFrame, target: Path | IO[bytes]) -> None:
    """UTF-8, with every digit. Text that a spreadsheet would run gets a leading apostrophe."""
    if isinstance(target, Path):
        write_csv(table, content := io.BytesIO())
        # Excel takes a file for UTF-8 only if it starts with a byte order mark.
        mark = b"" if content.getvalue().isascii() else codecs.BOM_UTF8
        target.write_bytes(mark + content.getvalue())
        return None
    table = index_to_columns(table)
    header = io.StringIO()
    names = _escape_formulas(pa.array([str(name) for name in table.columns], pa.string()))
    csv.writer(header).writerow(names.to_pylist())
    target.write(f"{header.getvalue()[:-2]}\n".encode())
    columns = [_cells(column) for _, column in table.items()]
    texts = [column for column in columns if pa.types.is_string(column.type)]
    quoted = any(pc.any(pc.match_substring_regex(text, '[",\r\n]')).as_py() for text in texts)
    options = WriteOptions(include_header=False, quoting_style="needed" if quoted else "none")
    return write_rows(pa.table(columns, names=names.to_pylist()), target, options)


def _cells(column: pd.Series) -> pa.Array:
    if column.dtype.kind in "iuf":
        return pa.array(column, from_pandas=True)
    text = pa.array(column.astype(str).where(column.notna()), from_pandas=True)
    return _escape_formulas(text.cast(pa.string()))


def _escape_formulas(text: pa.Array) -> pa.Array:
    formula = pc.and_not(
        pc.match_substring_regex(text, _FORMULA), pc.match_substring_regex(text, _SIGNED_NUMBER)
    )
    return pc.if_else(formula, pc.binary_join_element_wise("'", text, ""), text)
