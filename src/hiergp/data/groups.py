"""Individuals, sites and arms: labels to codes that do not depend on the order of the rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from hiergp.arrays import IntArray
from hiergp.data.table import Table
from hiergp.errors import DataError, in_words
from hiergp.records import Record

MISSING = -1


@dataclass(frozen=True, eq=False)
class Groups(Record):
    """The distinct values of the group columns. With no columns there is one group."""

    labels: pd.DataFrame
    """One row a group, in natural order (2 before 10), with the user's dtypes."""

    @classmethod
    def of(cls, table: Table, columns: tuple[str, ...]) -> "Groups":
        if not columns:
            return cls(pd.DataFrame(index=range(1)))
        distinct = table.frame[list(columns)].dropna().drop_duplicates().reset_index(drop=True)
        keys = []
        for column in columns:
            text = distinct[column].astype(str)
            keys += [pd.to_numeric(text, errors="coerce"), text]
        order = pd.concat(keys, axis=1, ignore_index=True).sort_values(list(range(len(keys)))).index
        return cls(distinct.iloc[order].reset_index(drop=True))

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.labels.columns)

    @cached_property
    def names(self) -> list[str]:
        """Each group as text, for messages, figures and parameter names."""
        if not self.columns:
            return ["all"]
        return [", ".join(row) for row in self.labels.astype(str).to_numpy()]

    def codes(self, table: Table) -> IntArray:
        """Each row's group; MISSING where its label is missing or not one of these."""
        if not self.columns:
            return np.zeros(len(table), dtype=np.intp)
        known, given = zip(
            *(_comparable(self.labels[c], table.frame[c]) for c in self.columns), strict=True
        )
        if len(known) == 1:
            return pd.Index(known[0]).get_indexer(given[0])
        return pd.MultiIndex.from_arrays(known).get_indexer(pd.MultiIndex.from_arrays(given))

    def extended(self, table: Table) -> tuple["Groups", IntArray]:
        """These groups followed by those that only `table` has, and the table's codes in them."""
        codes = self.codes(table)
        unseen = np.flatnonzero(codes == MISSING)
        if not unseen.size:
            return self, codes
        rows = table.take(unseen)
        new = Groups.of(rows, self.columns)
        new_codes = new.codes(rows)
        codes[unseen] = np.where(new_codes == MISSING, MISSING, new_codes + len(self))
        return Groups(pd.concat([self.labels, new.labels], ignore_index=True)), codes

    def code(self, label: object) -> int:
        """The code of one group as a user names it: its label, or a tuple for several columns."""
        values = label if isinstance(label, tuple) else (label,)
        if len(values) == len(self.columns):
            code = self.codes(Table(pd.DataFrame([values], columns=list(self.columns))))[0]
            if code != MISSING:
                return int(code)
        if label in self.names:
            return self.names.index(str(label))
        place = in_words([repr(column) for column in self.columns]) or "any group column"
        raise DataError(f"{label!r} is not in {place}. Use {in_words(self.names, 'or', most=8)}.")

    def keys(self, codes: IntArray) -> pd.DataFrame:
        """The user's group columns for `codes`."""
        return self.labels.iloc[codes].reset_index(drop=True)


def _comparable(known: pd.Series, given: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Labels from a file are text and those from a frame may be numbers: 7 must find '7'."""
    known, given = (
        s.astype(object).infer_objects() if not is_numeric_dtype(s) else s for s in (known, given)
    )
    if is_numeric_dtype(known) == is_numeric_dtype(given):
        return known, given
    text = given if is_numeric_dtype(known) else known
    numbers = pd.to_numeric(text, errors="coerce")
    spellings = text.groupby(numbers.to_numpy()).transform("nunique")
    if (spellings > 1).any():
        raise DataError(
            f"Column {text.name!r} has numbers in one table and text in the other, where "
            f"{in_words(text[spellings > 1].unique())} are different IDs. Read the IDs as text."
        )
    text = numbers.astype(object).where(numbers.notna(), text)
    return (known.astype(object), text) if is_numeric_dtype(known) else (text, given.astype(object))
