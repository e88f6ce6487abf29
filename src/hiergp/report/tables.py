"""Tables as people read them: rounded, and with the index as a column where it means something."""

import math
from typing import Any, NamedTuple

import pandas as pd
from pandas.api.types import is_bool_dtype, is_integer_dtype, is_numeric_dtype


class FormattedTable(NamedTuple):
    """A table as text."""

    header: list[str]
    rows: list[list[str]]
    numeric: list[bool]
    omitted: int


def index_to_columns(table: pd.DataFrame) -> pd.DataFrame:
    """`table` with its index as leading columns, unless that only numbers the rows."""
    index = table.index
    if index.nlevels == 1 and index.name is None:
        if is_integer_dtype(index) or index.empty:
            return table
        table = table.rename_axis("name")
    return table.reset_index(allow_duplicates=True)


def format_table(table: pd.DataFrame, max_rows: int) -> FormattedTable:
    """The first `max_rows` rows of `table`."""
    head = index_to_columns(table.head(max_rows))
    columns = [column for _, column in head.items()]
    return FormattedTable(
        [str(name) for name in head.columns],
        [list(row) for row in zip(*map(_format_column, columns), strict=True)],
        [is_numeric_dtype(column) and not is_bool_dtype(column) for column in columns],
        len(table) - len(head),
    )


def _format_column(column: pd.Series) -> list[str]:
    if column.dtype.kind == "M":
        return column.astype(str).where(column.notna(), "").tolist()
    return [
        _format_cell(value, three_decimals=column.name in ("r_hat", "pareto_k"))
        for value in column.tolist()
    ]


def _format_cell(value: Any, three_decimals: bool) -> str:
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return str(value)
    if math.isnan(value):
        return ""
    if three_decimals:  # these are judged against thresholds such as 1.01
        return f"{value:.3f}"
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e10 else f"{value:.4g}"
