"""Finding the columns that the user names."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from hiergp.errors import DataError, SettingError, in_words, plural
from hiergp.io.tables.origin import quoted

Names: TypeAlias = str | Sequence[str]


@dataclass(frozen=True)
class ColumnRoles:
    """The columns that a model asks for, by what they should hold."""

    labels: tuple[str, ...] = ()
    time: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()
    either: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys([*self.labels, *self.time, *self.numbers, *self.either]))


def as_names(columns: Names | None) -> tuple[str, ...]:
    """One column name or several, as a tuple."""
    if columns is None:
        return ()
    names = (columns,) if isinstance(columns, str) or not np.iterable(columns) else tuple(columns)
    if not all(isinstance(name, str) for name in names):
        raise SettingError(f"Columns are named by text, not by {columns!r}.")
    return names


def normalised(heading: object) -> str:
    """A heading without its letter case and stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", str(heading)).casefold().split())


def locate(headings: Sequence[Any], names: Sequence[str]) -> dict[str, int]:
    """The position of each name that is there. An exact match beats one in another case."""
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for place, heading in enumerate(map(str, headings)):
        exact.setdefault(heading, []).append(place)
        if heading not in names:
            loose.setdefault(normalised(heading), []).append(place)
    found = {}
    for name in names:
        places = exact.get(name) or loose.get(normalised(name), [])
        if len(places) > 1:
            raise DataError(
                f"Columns {in_words([place + 1 for place in places])} are all called {name!r}. "
                "Rename all but one."
            )
        if places:
            found[name] = places[0]
    return found


def close_matches(name: str, headings: Sequence[Any]) -> list[str]:
    """The heading that `name` may be a misspelling of, if any."""
    spellings = {normalised(heading): str(heading) for heading in headings}
    return [spellings[key] for key in difflib.get_close_matches(normalised(name), spellings, n=1)]


def require_found(roles: ColumnRoles, found: Collection[str], headings: Sequence[Any]) -> None:
    absent = [name for name in roles.names if name not in found and name not in roles.optional]
    if not absent:
        return
    sentences = [f"There is no column {in_words([repr(name) for name in absent], 'or')}."]
    if guesses := [repr(guess) for name in absent for guess in close_matches(name, headings)]:
        sentences.append(f"Did you mean {in_words(guesses)}?")
    named = [heading for heading in headings if heading != ""]
    listed = in_words([quoted(heading) for heading in named], most=12)
    sentences.append(f"The table has {listed}." if named else "The table is empty.")
    if unheaded := [place + 1 for place, heading in enumerate(headings) if heading == ""]:
        sentences.append(
            f"No heading stands over {plural('column', len(unheaded))} {in_words(unheaded)}: if "
            f"that is {absent[0]!r}, write the name above it."
        )
    numbers = sum(bool(re.fullmatch(r"[-+.,\d]+", str(heading))) for heading in named)
    if numbers > len(named) / 2:
        sentences.append("If these are measurements, the table has no header row: add one.")
    if len(absent) > 1 and len(named) > 2 and set(absent) & set(roles.numbers):
        sentences.append(
            "If it has a column for each time or individual, add --wide (in Python, wide= of "
            "hg.read_table)."
        )
    raise DataError(" ".join(sentences))
