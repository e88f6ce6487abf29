"""Times that are written with words: 'Day 7', '7 d', 'size_2023-05-02', 'Jan'."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from hiergp.io.tables.columns import normalised
from hiergp.io.tables.dates import MONTH_NUMBERS

_UNITS = {
    "day": "d day days dpi dpt dat dia día dias días tag tage jour jours j giorno dag день 天 日",
    "week": "w wk wks week weeks woche semaine semana",
    "month": "mo month months monat mois mes",
    "year": "y yr year years jahr année año",
    "hour": "h hr hrs hour hours",
    "minute": "min minute minutes",
    "time": "t time times timepoint visit age date datum fecha quarter",
}
_UNIT_OF = {word: unit for unit, words in _UNITS.items() for word in words.split()}
_UNIT = "|".join(sorted(_UNIT_OF, key=len, reverse=True))
_LETTER = r"[^\W\d_]"
_MONTH = rf"(?<!{_LETTER})(?:{'|'.join(MONTH_NUMBERS)})(?!{_LETTER})"
_NUMBER = r"-?\d+(?:[.,]\d+)?(?:e[-+]\d+)?"
_SIZE_UNIT = re.compile(r"(?<=[cm]m)\^?[23](?!\d)")  # the 3 of mm3 is no time
_SPLIT_YEAR = re.compile(r"(\d{4})\s*[-/–]\s*(?:\d\d)?(\d\d)")
# In order of precedence. Each has the time in its one group.
_PATTERNS = [
    (kind, re.compile(pattern))
    for kind, pattern in (
        ("number", rf"^({_NUMBER})$"),
        ("date", r"((?:\d{4}[-/._]\d\d?[-/._]\d\d?|\d\d?[-/._]\d\d?[-/._]\d{2,4})(?:[t ]\d+:.*)?)"),
        ("number", rf"(?<!{_LETTER})(?:{_UNIT})[ _.=:+]*({_NUMBER})(?![-/]?\d)"),
        ("number", rf"(?<![\w/-])({_NUMBER})[ _]*(?:{_UNIT})(?!{_LETTER})"),
        ("date", rf"((?:\d+[-/ ._]*)?{_MONTH}(?:[-/ .,_]*\d+){{0,2}})"),
        ("date", r"(\d+(?:[-/:]\d+)+|\d{4}_\d\d$|\d{4}[- ]?q[1-4]|q[1-4][- ]?\d{4}|^q[1-4]$)"),
        ("number", rf"({_NUMBER})\D*$"),
    )
]


class TimeLabel(NamedTuple):
    time: str
    """The number or date alone."""
    words: tuple[str, ...]
    """The rest of the label, with one spelling for each unit of time."""
    dated: bool

    @property
    def explicit(self) -> bool:
        """Whether it says that it is a time, as 'Day 7' does and 'm7' does not."""
        return self.dated or any(word in _UNITS for word in self.words)

    @property
    def plain(self) -> bool:
        """Whether it holds nothing but a time and its unit."""
        return all(word in _UNITS for word in self.words)


def parse_time_label(label: str) -> TimeLabel | None:
    text = normalised(re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹]", "", label)).replace("−", "-")
    text = _SIZE_UNIT.sub("", text)
    remarks_removed = re.sub(r"\(.*?\)|\[.*?\]", "", text).strip()
    for candidate in (remarks_removed, text):
        for kind, pattern in _PATTERNS:
            if match := pattern.search(candidate):
                rest = f"{candidate[: match.start(1)]} {candidate[match.end(1) :]}"
                words = tuple(_UNIT_OF.get(word, word) for word in re.findall(r"[^\W_]+", rest))
                return TimeLabel(match[1].replace("_", "-"), words, kind == "date")
    return None


def label_times(labels: Sequence[TimeLabel]) -> list[str]:
    """The times of a set of labels. In 'Day-7', 'Day-14' the dash is no minus sign."""
    times = [label.time for label in labels]
    if all(label.words and not label.dated and label.time.startswith("-") for label in labels):
        sizes = [float(time[1:].replace(",", ".")) for time in times]
        if sizes[0] < sizes[-1]:
            return [time[1:] for time in times]
    return times


def first_years(labels: Sequence[str]) -> list[str] | None:
    """Winters or seasons such as '1999/00' as their first years, if all are of that form."""
    years = [
        match[1]
        for label in labels
        if (match := _SPLIT_YEAR.fullmatch(label)) and (int(match[1]) + 1) % 100 == int(match[2])
    ]
    return years if len(years) == len(labels) > 1 else None


def names_a_time(heading: str) -> bool:
    """Whether a heading such as 'Date' or 'Days after treatment' is that of a time column."""
    words = re.findall(r"[^\W_]+", normalised(heading))
    return not re.search(r"\d", heading) and any(len(w) > 2 and w in _UNIT_OF for w in words)
