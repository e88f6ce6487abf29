"""Tables as people read them: rounded, and with the index as a column where it means something."""

import math
from typing import Any, NamedTuple

import pandas as pd
from pandas.api.types import is_bool_dtype, is_integer_dtype, is_numeric_dtype


class Shown(NamedTuple):
    """A table as text."""

    header: list[str]
    rows: list[list[str]]
    numeric: list[bool]
    omitted: int


def flat(table: pd.DataFrame) -> pd.DataFrame:
    """`table` with its index as leading columns, unless that only numbers the rows."""
    index = table.index
    if index.nlevels == 1 and index.name is None:
        if is_integer_dtype(index) or index.empty:
            return table
        table = table.rename_axis("name")
    return table.reset_index(allow_duplicates=True)


def shown(table: pd.DataFrame, most: int) -> Shown:
    """The first `most` rows of `table`."""
    head = flat(table.head(most))
    columns = [column for _, column in head.items()]
    return Shown(
        [str(name) for name in head.columns],
        [list(row) for row in zip(*map(_column, columns), strict=True)],
        [is_numeric_dtype(column) and not is_bool_dtype(column) for column in columns],
        len(table) - len(head),
    )


def _column(column: pd.Series) -> list[str]:
    if column.dtype.kind == "M":
        return column.astype(str).where(column.notna(), "").tolist()
    return [_cell(value, exact=column.name in ("r_hat", "pareto_k")) for value in column.tolist()]


def _cell(value: Any, exact: bool) -> str:
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, float):
        return str(value)
    if math.isnan(value):
        return ""
    if exact:  # these are judged against thresholds such as 1.01
        return f"{value:.3f}"
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e10 else f"{value:.4g}"
