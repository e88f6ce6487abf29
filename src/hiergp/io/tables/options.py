"""What the user can say about how to read a table."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from hiergp._utils.arrays import BoolArray
from hiergp.errors import DataError, SettingError, require_choice
from hiergp.io.tables.columns import normalised


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The options of `read_table`, which describes them."""

    sheet: str | int | None = None
    cells: str | None = None
    encoding: str | None = None
    dates: str | None = None
    decimal: str | None = None
    missing: tuple[str, ...] = ()
    real: tuple[str, ...] = ()
    wide: bool = False
    headings: str | None = None
    pick: tuple[str, ...] = ()
    drop: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        require_choice("dates", self.dates, ("dmy", "mdy", "ymd", None))
        require_choice("decimal", self.decimal, ("point", "comma", None))
        require_choice("headings", self.headings, ("times", "individuals", None))
        if not self.wide and (self.pick or self.headings):
            raise SettingError("pick and headings are for wide tables. Add --wide (wide=).")


def remedy(option: str, value: object = "") -> str:
    """An option as a message offers it, for the command and for Python."""
    return f"{f'--{option} {value}'.strip()} (in Python, {option}= of hg.read_table)"


def matching(texts: Iterable[object], patterns: Sequence[str]) -> BoolArray:
    """Which texts are among `patterns`, in any letter case. A `*` stands for any text."""
    globs = [re.sub(r"[\[?]", r"[\g<0>]", normalised(pattern)) for pattern in patterns]
    return np.array(
        [any(fnmatchcase(normalised(text), glob) for glob in globs) for text in texts], dtype=bool
    )


def require_matches(option: str, patterns: Sequence[str], texts: Iterable[object]) -> None:
    distinct = set(texts) if patterns else set()
    for pattern in patterns:
        if not matching(distinct, [pattern]).any():
            raise DataError(f"--{option} {pattern!r} matches no heading or label. Check it.")
