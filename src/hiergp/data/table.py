"""The columns that a model names, taken from a frame or a file."""

import difflib
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from hiergp.arrays import BoolArray, FloatArray, IntArray
from hiergp.errors import DataError, SettingError, in_words
from hiergp.records import Record

Source: TypeAlias = Any
"""A pandas or polars frame, a path, or a `Table`."""

Names: TypeAlias = str | Sequence[str]

RESULT_COLUMNS = ("mean", "median", "sd", "lower", "upper")


def as_names(columns: Names | None) -> tuple[str, ...]:
    """One column name or several, as a tuple."""
    if columns is None:
        return ()
    names = (columns,) if isinstance(columns, str) or not np.iterable(columns) else tuple(columns)
    if not all(isinstance(name, str) for name in names):
        raise SettingError(f"Columns are named by text, not by {columns!r}.")
    return names


@dataclass(frozen=True, eq=False)
class Table(Record):
    """The named columns in input order. Key columns and the index are as the user gave them."""

    frame: pd.DataFrame
    lines: IntArray | None = None
    """Each row's line in the file, if there was one."""

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, column: str) -> bool:
        return column in self.frame.columns

    def take(self, rows: IntArray | BoolArray) -> "Table":
        return Table(self.frame.iloc[rows], None if self.lines is None else self.lines[rows])

    def numbers(self, column: str) -> FloatArray:
        """A column as floats, with NaN where it is missing."""
        return self.frame[column].to_numpy(dtype=float, na_value=np.nan)

    def where(self, rows: IntArray | BoolArray) -> str:
        """Rows as the user can find them: 'lines 3 and 9' of a file, 'row 7' of a frame."""
        noun, labels = ("row", self.frame.index) if self.lines is None else ("line", self.lines)
        chosen = labels[rows]
        return f"{noun}{'s' * (len(chosen) != 1)} {in_words(chosen.tolist())}"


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

    `numbers` become finite floats or NaN. `labels` (IDs) stay as they are, and are text when read
    from a file. `time` columns hold numbers or dates. `either` is for covariates: numbers if every
    cell is one, else labels. Names that are also in `optional` may be absent.
    """
    numbers = tuple(numbers)
    names = list(dict.fromkeys([*labels, *time, *numbers, *either]))
    if isinstance(source, Table):
        source = source.frame
    if isinstance(source, str | os.PathLike):
        source = pd.read_csv(source, dtype=dict.fromkeys(labels, str))
    for name in names:
        if name not in source.columns and name not in optional:
            close = difflib.get_close_matches(name, list(source.columns))
            raise DataError(f"There is no column {name!r}. Did you mean {close}?")
    return Table(source[[name for name in names if name in source.columns]].copy())


def with_keys(keys: pd.DataFrame, columns: dict[str, Any]) -> pd.DataFrame:
    """A result table: the user's key columns, then ours."""
    if clash := [repr(name) for name in columns if name in keys.columns]:
        raise DataError(f"Results have their own column {in_words(clash)}. Rename yours.")
    return keys.assign(**columns)


def left_out(table: Table, reasons: dict[str, BoolArray]) -> pd.DataFrame:
    """Unused rows, each counted under the first reason that applies: reason, count, rows."""
    counted = np.zeros(len(table), dtype=bool)
    entries = []
    for reason, applies in reasons.items():
        if (rows := applies & ~counted).any():
            entries.append((reason, int(rows.sum()), table.where(rows)))
            counted |= rows
    return pd.DataFrame(entries, columns=["reason", "count", "rows"])
