"""Individuals, sites and arms: labels to codes that do not depend on the order of the rows."""

import re
import warnings
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype, is_numeric_dtype

from hiergp._utils.arrays import IntArray
from hiergp._utils.records import Record
from hiergp.data.table import Table
from hiergp.errors import DataError, FitWarning, in_words
from hiergp.io.tables.columns import normalised

MISSING = -1
_WHOLE_PART = re.compile(r"(?<!\d)(?<!\d\.)\d+")


@dataclass(frozen=True, eq=False)
class Groups(Record, tag="groups"):
    """The distinct values of the group columns. With no columns there is one group."""

    labels: pd.DataFrame
    """One row a group, in natural order (2 before 10), with the user's dtypes."""

    @classmethod
    def of(cls, table: Table, columns: tuple[str, ...]) -> "Groups":
        if not columns:
            return _ONE_GROUP
        distinct = table.frame[list(columns)].dropna().drop_duplicates().reset_index(drop=True)
        for column in columns:
            _warn_of_near_duplicates(distinct[column])
        keys = [key for column in columns for key in _sort_keys(distinct[column])]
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
        texts = [map(_name, column.tolist()) for _, column in self.labels.items()]
        return [", ".join(parts) for parts in zip(*texts, strict=True)]

    def codes(self, table: Table) -> IntArray:
        """Each row's group; MISSING where its label is missing or not one of these."""
        if not self.columns:
            return np.zeros(len(table), dtype=np.intp)
        known, given = zip(
            *(_comparable(self.labels[c], table.frame[c]) for c in self.columns), strict=True
        )
        if len(known) == 1:
            return _index(known[0]).get_indexer(_index(given[0]))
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


_ONE_GROUP = Groups(pd.DataFrame(index=range(1)))


def _index(labels: pd.Series) -> pd.Index:
    return pd.Index(labels, dtype=labels.dtype)


def _name(label: object) -> str:
    """A missing value turns whole IDs into floats, but mouse 7 is not called 7.0."""
    text = str(label)
    return text if isinstance(label, str) else text.removesuffix(".0").removesuffix(" 00:00:00")


def _warn_of_near_duplicates(column: pd.Series) -> None:
    """'North' and 'north.' may be one site or two, and only the user knows."""
    if is_numeric_dtype(column):
        return
    labels = pd.Series(column.astype(str).unique())
    keys = labels.map(normalised).astype(str).str.rstrip(".")
    if (duplicates := keys[keys.duplicated()]).size:
        alike = in_words([repr(label) for label in labels[keys == duplicates.iloc[0]]])
        message = (
            f"Column {column.name!r} has {alike}, which count as different. "
            "If they are the same, spell them alike."
        )
        warnings.warn(message, FitWarning, stacklevel=2)


def _sort_keys(labels: pd.Series) -> list[pd.Series]:
    """Categories keep their order; 2 comes before 10, and m2 before m10."""
    if isinstance(labels.dtype, pd.CategoricalDtype):
        return [labels.cat.codes]
    if is_numeric_dtype(labels):
        return [labels]
    text = labels.astype(str)
    padded = text.map(lambda label: _WHOLE_PART.sub(lambda digits: digits[0].zfill(20), label))
    return [pd.to_numeric(text, errors="coerce"), padded, text]


def _comparable(known: pd.Series, given: pd.Series) -> tuple[pd.Series, pd.Series]:
    """Labels from a file are text and those from a frame may not be: 7 must find '7'."""
    if known.dtype == given.dtype != object or (
        is_numeric_dtype(known) and is_numeric_dtype(given)
    ):
        return known, given
    known, given = known.astype(object), given.astype(object)
    known = _as_typed(known, given)
    return known, _as_typed(given, known)


def _as_typed(labels: pd.Series, others: pd.Series) -> pd.Series:
    """`labels`, with each text that spells a number, date or flag of `others` replaced by it."""
    if infer_dtype(others) == "string":
        return labels
    distinct = set(others.dropna())
    typed = {
        _canonical_value(_name(other)): other for other in distinct if not isinstance(other, str)
    }
    spellings: dict[object, str] = {}
    for text in labels.unique():
        if (
            not isinstance(text, str)
            or text in distinct
            or (key := _canonical_value(text)) not in typed
        ):
            continue
        if spellings.setdefault(key, text) != text:
            raise DataError(
                f"Column {labels.name!r} has numbers in one table and text in the other, where "
                f"{spellings[key]} and {text} are different IDs. Read the IDs as text."
            )
    values = {text: typed[key] for key, text in spellings.items()}
    replaced = [values.get(label, label) for label in labels]
    return pd.Series(replaced, labels.index, dtype=object, name=labels.name)


def _canonical_value(text: str) -> object:
    return Decimal(text) if re.fullmatch(r"-?\d+\.?\d*", text) else text.lower()
