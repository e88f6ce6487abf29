"""Which headings are times, and whether times run across a sheet or down it."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
import pandas as pd

from hiergp.errors import DataError, in_words
from hiergp.io.tables.columns import normalised
from hiergp.io.tables.options import remedy
from hiergp.io.tables.origin import quoted
from hiergp.io.tables.time_labels import TimeLabel, label_times, parse_time_label


class Evidence(IntEnum):
    """How much a row or column of labels looks like times, and not like IDs."""

    NONE = 0
    NUMBERED = 1  # m1, m2
    SERIAL = 2  # 1, 2, 3, or numbers in no order
    RISING = 3  # 3, 7, 10
    CLEAR = 4  # Day 3; dates; 0, 3, 7


def time_families(labels: Sequence[str]) -> list[dict[int, TimeLabel]]:
    """The labels that hold a time, by position, in sets with the same words, the largest first."""
    families: dict[tuple[object, ...], dict[int, TimeLabel]] = {}
    for place, text in enumerate(labels):
        if text and (label := parse_time_label(text)):
            families.setdefault((label.dated, *label.words), {})[place] = label
    # "Day 0", "3", "7"
    worded = [key for key, family in families.items() if key[1:] and _first(family).plain]
    if len(worded) == 1 and not worded[0][0] and (False,) in families:
        families[worded[0]] = dict(sorted((families.pop((False,)) | families[worded[0]]).items()))
    return sorted(families.values(), key=len, reverse=True)


def time_evidence(labels: Sequence[str], value_name: str | None) -> Evidence:
    return max((_evidence(f, value_name) for f in time_families(labels)), default=Evidence.NONE)


def time_columns(headings: Sequence[str], value_name: str | None, line: int) -> dict[int, str]:
    """The time of each column whose heading belongs to the one set that holds the measurements."""
    families = time_families(headings)
    several = [f for f in families if len(f) > 1 or _first(f).plain] or families
    named = [family for family in several if _mentions(family, value_name)]
    explicit = [family for family in several if _first(family).explicit or _first(family).plain]
    chosen = named or explicit or several
    if len(chosen) > 1:
        examples = [headings[next(iter(family))] for family in chosen]
        first = _first(chosen[0])
        pattern = normalised(examples[0]).replace(first.time, "*") if first.words else examples[0]
        option = "pick" if first.words else "drop"
        target = pattern if first.words else examples[1]
        raise DataError(
            f"Line {line} has times under several kinds of heading, such as "
            f"{in_words([quoted(example) for example in examples])}. Write them alike, or keep "
            f"one kind, as with {remedy(option, quoted(target))}."
        )
    family = chosen[0] if chosen else {}
    if not family:
        return {}
    times = dict(zip(family, label_times(list(family.values())), strict=True))
    before = min(family) - 1
    if before >= 0 and normalised(headings[before]) == "baseline" and not _first(family).dated:
        later = all(float(time.replace(",", ".")) > 0 for time in times.values())
        return {before: "0", **times} if later else times
    return times


def _evidence(family: dict[int, TimeLabel], value_name: str | None) -> Evidence:
    first = _first(family)
    if first.explicit or _mentions(family, value_name):
        return Evidence.CLEAR if len(family) > 1 else Evidence.SERIAL
    if first.words:
        return Evidence.NUMBERED if len(family) > 1 else Evidence.NONE
    numbers = pd.unique(np.array([float(x.time.replace(",", ".")) for x in family.values()]))
    steps = np.diff(numbers)
    if (steps == 1).all() or (steps <= 0).any():
        return Evidence.SERIAL
    return Evidence.CLEAR if numbers[0] <= 0 else Evidence.RISING


def _mentions(family: dict[int, TimeLabel], name: str | None) -> bool:
    words = normalised(name).replace("_", " ").split()
    return name is not None and set(words) <= set(_first(family).words)


def _first(family: dict[int, TimeLabel]) -> TimeLabel:
    return next(iter(family.values()))
